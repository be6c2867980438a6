"""Rows that name clips, from any kind of list, into checked videos."""

import posixpath
import re
from collections.abc import Iterable
from typing import NamedTuple

from rtw_tasks import files
from rtw_tasks.datasets.listing import locate
from rtw_tasks.datasets.manifest import SPLIT_NAMES, Manifest, Spellings, Video, examples, nfc, tidy
from rtw_tasks.errors import RTWError


class Row(NamedTuple):
    where: str
    """File and row, for messages."""
    video: str
    label: str = ""
    split: str = ""
    group: str = ""


def to_manifest(layout: str, folder: str, rows: Iterable[Row]) -> Manifest:
    rows = list(rows)
    has_splits = any(row.split.strip() for row in rows)
    spellings = Spellings()
    seen: dict[tuple[str, str | None], tuple[Video, str]] = {}
    repeated = set()
    for row in rows:
        video = _video(row, folder, has_splits)
        if video.label:
            spellings.check(video.label, row.where)
        first, where = seen.setdefault((video.location, video.split), (video, row.where))
        if first.label != video.label:
            raise RTWError(f"{row.where}: {video.id} is labelled {video.label!r}, but {first.label!r} at {where}")
        if first is not video:
            repeated.add(video.id)
    found = locate({location for location, _ in seen})
    videos = []
    for video, where in seen.values():
        location, key = found.get(video.location, (video.location, None))
        if key is None and video.label is None:
            raise RTWError(f"{where}: {video.id!r} has no label and is not a file; if it is a remark, remove it")
        videos.append(video._replace(location=location, key=key))
    notes = [f"Listed more than once, and used once: {examples(repeated)}."] if repeated else []
    return Manifest(layout, videos, notes=notes)


def _video(row: Row, folder: str, has_splits: bool) -> Video:
    name, label, split = row.video.strip().replace("\\", "/"), tidy(row.label), tidy(row.split).lower()
    if not name:
        raise RTWError(f"{row.where}: no video is named")
    if has_splits and split not in SPLIT_NAMES:
        raise RTWError(f"{row.where}: the split is {row.split!r}; write train, validation or test")
    if SPLIT_NAMES.get(split) == "train" and not label:
        raise RTWError(f"{row.where}: a training clip needs a label")
    if re.match(r"[A-Za-z]:/", name):
        raise RTWError(f"{row.where}: {row.video} is a path on a Windows drive; write it relative to this file")
    if files.is_url(name):
        name = location = files.absolute(name)
    else:
        name = posixpath.normpath(name)
        scheme, separator, path = folder.rpartition("://")
        location = name if name.startswith("/") else scheme + separator + posixpath.normpath(f"{path}/{name}")
    group = tidy(row.group).casefold()
    return Video(nfc(name), location, None, label or None, SPLIT_NAMES.get(split), group or None)
