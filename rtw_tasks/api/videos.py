"""Videos as a caller gives them."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from rtw_tasks import files
from rtw_tasks.api.classifier import NAMELESS
from rtw_tasks.api.models.description import Description
from rtw_tasks.arrays import Array
from rtw_tasks.clips import Clip
from rtw_tasks.datasets import listing
from rtw_tasks.datasets.listing import file_key, locate
from rtw_tasks.datasets.loading import load_manifest
from rtw_tasks.datasets.manifest import Dataset, Entry, nfc
from rtw_tasks.encoders.extractor import Source
from rtw_tasks.errors import RTWError
from rtw_tasks.hashing import digest
from rtw_tasks.settings.schema import Settings
from rtw_tasks.video.images import check_array
from rtw_tasks.video.reader import clip_location

Video = str | Path | Clip | Array
"""A file, a folder of frames or a URL; a time range of one; or uint8 frames (N, height, width, 3)."""


def as_list(videos: Iterable[Video]) -> list[Video]:
    if isinstance(videos, str | Path | Clip) or (isinstance(videos, np.ndarray) and videos.ndim == 4):
        raise RTWError("give a list of videos, also for one")
    return list(videos)


def source_of(video: Video) -> Source:
    if isinstance(video, np.ndarray):
        return check_array(video)
    return (
        video._replace(location=clip_location(video.location))
        if isinstance(video, Clip)
        else Clip(clip_location(video))
    )


def name_of(video: Video, position: int) -> str:
    if isinstance(video, np.ndarray):
        return f"array {position}"
    return files.redacted(str(video.location if isinstance(video, Clip) else video))


def entries_of(videos: Sequence[Video]) -> list[Entry]:
    """For files that go through a store, each named as it was given. One that is missing has no key."""
    if not all(isinstance(video, str | Path) for video in videos):
        raise RTWError("give recordings as paths or URLs; an array of frames has no clock")
    locations = [files.absolute(str(video), keep_link=True) for video in videos]
    located = locate(set(locations))
    spelled = (located.get(location, (location, None)) for location in locations)
    return [Entry(str(video), Clip(location), key) for video, (location, key) in zip(videos, spelled, strict=True)]


def dataset_to_predict(data: str, settings: Settings) -> Dataset:
    """All the clips in a folder, however it is laid out, or those that a manifest lists."""
    source = listing.Source(data)
    if source.is_file:
        entries = load_manifest(data, settings)[1].entries
    else:
        locations = {path: f"{source.folder}/{path}" for path in sorted(source.clips)}
        entries = [
            Entry(
                nfc(path.rstrip("/")),
                Clip(files.check_name(location)),
                file_key(location.rstrip("/"), source.clips[path]),
            )
            for path, location in locations.items()
        ]
    if not entries:
        raise RTWError(f"{source.location}: no clips found")
    return Dataset(source.location, "files", [], [], list({entry.id: entry for entry in entries}.values()), "", [])


class KnownClips:
    """The clips of the data set that a model was fitted on. They keep their ids, and so their draws."""

    def __init__(self, about: Description) -> None:
        references = {digest(*reference.clip): reference.id for reference in about.references if reference.clip}
        self._ids = references | about.test_clips

    def id_of(self, video: Video) -> str:
        if isinstance(video, np.ndarray):
            return NAMELESS
        given, start, end = video if isinstance(video, Clip) else Clip(str(video))
        spellings = [given]
        if not files.is_url(given):
            spellings = [os.path.abspath(given), files.absolute(given, keep_link=True), files.absolute(given)]  # noqa: PTH100
        known = (self._ids.get(digest(location + slash, start, end)) for location in spellings for slash in ("", "/"))
        return next(filter(None, known), NAMELESS)
