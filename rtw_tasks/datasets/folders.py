"""Class folders: `<class>/<clip>`, with or without split folders above or below them."""

from rtw_tasks.datasets.listing import VIDEO_SUFFIXES, Source, clips_in, video_key
from rtw_tasks.datasets.manifest import SPLIT_NAMES, Manifest, Spellings, Video, examples, nfc, tidy
from rtw_tasks.errors import RTWError
from rtw_tasks.settings.schema import DataSettings
from rtw_tasks.video.frames import IMAGE_SUFFIXES

_EXPECTED = (*VIDEO_SUFFIXES, *IMAGE_SUFFIXES, ".txt", ".md", ".csv", ".json", ".xml", ".srt", ".aae")


def read(source: Source, settings: DataSettings) -> Manifest | None:
    clips = clips_in(source.tree)
    paths = {path: path.rstrip("/").split("/") for path in sorted(clips)}
    _refuse_wrapper(source, list(paths.values()))
    level = _split_level(list(paths.values()))
    spellings, videos = Spellings(), []
    left_out = [name for name in source.tree if "/" in name and not name.lower().endswith(_EXPECTED)]
    for path, parts in paths.items():
        name = path.rstrip("/")
        location = f"{source.folder}/{name}"
        split = SPLIT_NAMES.get(parts.pop(level).lower()) if level is not None and len(parts) > level + 1 else None
        label = spellings.check(tidy(parts[0]), location) if len(parts) > 1 else None
        # Pictures outside a clip's own folder are covers or thumbnails.
        if (level is not None and not split) or (path.endswith("/") and not label and split in (None, "train")):
            left_out.append(name or ".")
        elif split == "train" and not label:
            raise RTWError(f"{location}: a training clip must be in a folder named after its class")
        else:
            videos.append(Video(_text(name), f"{source.folder}/{path}", video_key(location, clips[path]), label, split))
    notes = [f"Left out, as not a clip in a class folder: {examples(left_out)}."] if left_out else []
    return Manifest("class folders", videos, notes=notes) if videos else None


def _split_level(paths: list[list[str]]) -> int | None:
    """How deep the split folders are. A folder `train` that directly holds clips is a class."""
    trained = ((level, parts) for level in (0, 1) for parts in paths if len(parts) > 2)
    return next((level for level, parts in trained if SPLIT_NAMES.get(parts[level].lower()) == "train"), None)


def _refuse_wrapper(source: Source, paths: list[list[str]]) -> None:
    """An unpacked archive is often one folder deeper than it seems, and would be read as a single class."""
    tops = {parts[0] for parts in paths}
    if len(tops) == 1 and min(map(len, paths)) > 2 and SPLIT_NAMES.get(paths[0][0].lower()) != "train":
        raise RTWError(f"{source.folder}: all clips are in folders within {paths[0][0]!r}; give that folder as DATA")


def _text(name: str) -> str:
    try:
        name.encode()
    except UnicodeEncodeError:
        raise RTWError(f"{name!r}: the file's name is not valid UTF-8; rename it") from None
    return nfc(name)
