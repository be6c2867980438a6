"""Class folders: `<class>/<clip>`, with or without split folders above them."""

from rtw_tasks.datasets.listing import Source, clips_in, video_key
from rtw_tasks.datasets.manifest import SPLIT_NAMES, Manifest, Spellings, Video, examples, nfc, tidy
from rtw_tasks.errors import RTWError
from rtw_tasks.settings.schema import DataSettings


def read(source: Source, settings: DataSettings) -> Manifest | None:
    clips = clips_in(source.tree)
    has_splits = any(SPLIT_NAMES.get(name.partition("/")[0].lower()) == "train" for name in clips)
    spellings = Spellings()
    videos, left_out = [], []
    for path, stamp in sorted(clips.items()):
        name, is_frames = path.rstrip("/"), path.endswith("/")
        parts = name.split("/")
        split = SPLIT_NAMES.get(parts.pop(0).lower()) if has_splits else None
        label = spellings.check(tidy(parts[0]), f"{source.folder}/{name}") if len(parts) > 1 else None
        # Pictures outside a clip's own folder are covers or thumbnails.
        if (has_splits and not (split and parts)) or (not label and is_frames and split in (None, "train")):
            left_out.append(name or ".")
        elif split == "train" and not label:
            raise RTWError(f"{source.folder}/{name}: a training clip must be in a folder named after its class")
        else:
            key = video_key(f"{source.folder}/{name}", stamp)
            videos.append(Video(_text(name), f"{source.folder}/{path}", key, label, split))
    if not videos:
        return None
    notes = [f"Left out, as not a clip in a class folder: {examples(left_out)}."] if left_out else []
    return Manifest("class folders", videos, notes=notes)


def _text(name: str) -> str:
    try:
        name.encode()
    except UnicodeEncodeError:
        raise RTWError(f"{name!r}: the file's name is not valid UTF-8; rename it") from None
    return nfc(name)
