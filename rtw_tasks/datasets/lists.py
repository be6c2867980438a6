"""The header-less `path label` and `folder frames label` lists of VideoMAE, MMAction2 and TSM."""

import re
from collections.abc import Iterator

from rtw_tasks.datasets.listing import VIDEO_SUFFIXES, Source, read_text
from rtw_tasks.datasets.manifest import SPLIT_NAMES, Manifest
from rtw_tasks.datasets.rows import Row, to_manifest
from rtw_tasks.datasets.table import HEADER_WITHIN, header_size
from rtw_tasks.errors import RTWError
from rtw_tasks.settings.schema import DataSettings

_LIST_SUFFIXES = (".txt", ".csv", ".tsv", ".list")
_SUFFIX = "|".join(map(re.escape, VIDEO_SUFFIXES))
_FORMS = (
    re.compile(rf"(?P<video>[^,;\t|]+?(?:{_SUFFIX}))[ \t,;]+(?:\d+[ \t]+(?=\d+$))?(?P<label>[^,;\t|]+)", re.IGNORECASE),
    re.compile(r"(?P<video>[^,;|]+?)[ \t]+\d+[ \t]+(?P<label>\d+)"),
    re.compile(r"(?P<video>[^,;|\s]+)[ \t]+(?P<label>\d+)"),
)


def read_file(source: Source, settings: DataSettings) -> Manifest | None:
    """One list is the whole data set, whatever its name."""
    return _read(source, {source.name: ""}) if source.name.lower().endswith(_LIST_SUFFIXES) else None


def read_folder(source: Source, settings: DataSettings) -> Manifest | None:
    """A list for each split, such as train.csv and val.csv."""
    names = [name for name in source.names if name.lower().endswith(_LIST_SUFFIXES)]
    return _read(source, {name: split for name in names if (split := _split(name))})


def _read(source: Source, splits: dict[str, str]) -> Manifest | None:
    lines = {name: read_text(f"{source.folder}/{name}").splitlines() for name in splits}
    lines = {name: text for name, text in lines.items() if _is_list(text)}
    if not lines:
        return None
    if len({splits[name] for name in lines}) < len(lines):
        raise RTWError(f"{source.folder} holds several lists for one split ({', '.join(lines)}); keep one of each")
    rows = (row for name, text in lines.items() for row in _rows(f"{source.folder}/{name}", text, splits[name]))
    return to_manifest("list files", source.folder, rows)


def _split(name: str) -> str:
    return next((SPLIT_NAMES[word] for word in re.split(r"[^a-z]+|list", name.lower()) if word in SPLIT_NAMES), "")


def _match(line: str) -> re.Match[str] | None:
    return next(filter(None, (form.fullmatch(line.strip()) for form in _FORMS)), None)


def _rows(location: str, lines: list[str], split: str) -> Iterator[Row]:
    for number, line in enumerate(lines, 1):
        if match := _match(line):
            yield Row(f"{location}, row {number}", match["video"], match["label"], split)
        elif line.strip():
            raise RTWError(f"{location}, row {number}: expected 'path label' or 'folder frames label'")


def _is_list(lines: list[str]) -> bool:
    """A title such as "Clips 2026" fits a form too, so a header anywhere near the top rules a list out."""
    top = [line for line in lines[:HEADER_WITHIN] if line.strip()]
    return bool(top and _match(top[0])) and not any(header_size(re.split(r"[,;\t|]", line)) > 1 for line in top)
