"""Class folders: `<class>/<clip>`, with or without split folders above or below them."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from typing import NamedTuple

from rtw_tasks import files
from rtw_tasks.clips import Clip
from rtw_tasks.datasets.label_files import FORMATS, tables_and_sidecars
from rtw_tasks.datasets.listing import CLIP_SUFFIXES, Source, file_key
from rtw_tasks.datasets.manifest import Entry, Manifest, Spellings, examples, manifest_advice, nfc, tidy
from rtw_tasks.datasets.split_names import SPLIT_NAMES, split_folders, words
from rtw_tasks.errors import RTWError
from rtw_tasks.settings.sections import DataSettings
from rtw_tasks.video.frames import IMAGE_SUFFIXES

LAYOUT = "class folders"
_EXPECTED = (*CLIP_SUFFIXES, *IMAGE_SUFFIXES, *FORMATS, ".md", ".srt", ".aae")
_CONTAINER = re.compile(r"(raw)?(videos?|clips?|frames?|images?|rgb|flow|depth|data|dataset|raw|mp4|avi)")
_PART = re.compile(r"(split|fold|part|batch|shard|chunk)\d+|trainval|holdout|heldout|unlabell?ed|predict|inference")


class Place(NamedTuple):
    """Where a clip lies."""

    split: str | None
    label: str | None
    below_class: list[str]
    """The rest of its path, which ends with its own name."""


def read(source: Source, settings: DataSettings) -> Manifest | None:
    tables, sidecars = tables_and_sidecars(source)
    unread = tables or sidecars
    try:
        places = place_clips(source.clips)
    except RTWError as error:
        beside = f"; no clips' labels could be read from {examples(unread)}" if unread else ""
        raise RTWError(f"{source.folder}: {error}{beside}. {manifest_advice(source.clips)}") from None
    spellings, entries = Spellings(), []
    for path, place in places.items():
        name = path.rstrip("/")
        location = files.check_name(f"{source.folder}/{name}")
        label = spellings.check(tidy(place.label), location) if place.label else None
        key = file_key(location, source.clips[path])
        entries.append(Entry(nfc(name), Clip(f"{source.folder}/{path}"), key, label, place.split))
    left_out = [name for name in source.tree if "/" in name and not name.lower().endswith(_EXPECTED)]
    left_out += [path.rstrip("/") for path in source.clips if path not in places]
    notes = []
    if left_out:
        notes.append(f"Not a clip in a class folder, so neither learned from nor counted: {examples(left_out)}.")
    if tables:
        notes.append(f"The classes are the folders' names, as no clips' labels were found in {examples(tables)}.")
    return Manifest(LAYOUT, entries, notes=notes, label_files=unread) if entries else None


def place_clips(clips: Collection[str]) -> dict[str, Place]:
    """The split and class of each clip that has a place. Refuses folders that are something else than classes."""
    paths = {path: path.rstrip("/").split("/") for path in sorted(clips)}
    level, splits = _split_level(list(paths.values()))
    places = {}
    for path, parts in paths.items():
        split = splits.get(parts.pop(level)) if splits and len(parts) > level + 1 else None
        label = parts.pop(0) if len(parts) > 1 else None
        # Pictures outside a clip's own folder are covers or thumbnails.
        if (splits and not split) or (path.endswith("/") and not label and split in (None, "train")):
            continue
        if split == "train" and not label:
            raise RTWError(f"{path}: a training clip must be in a folder named after its class")
        places[path] = Place(split, label, parts)
    classes = {place.label for place in places.values() if place.label}
    _refuse_wrapper(places, classes)
    if len(classes) == 1 and not splits and _is_container(min(classes)):  # Such as videos/: clips without labels.
        return {path: place._replace(label=None) for path, place in places.items()}
    _refuse_names(classes, splits_are_known=bool(splits))
    _refuse_same_subfolders(places, classes)
    return places


def _split_level(paths: list[list[str]]) -> tuple[int, dict[str, str]]:
    """How deep the split folders are, and their splits. A folder `train` that directly holds clips is none."""
    for level in (0, 1):
        splits = split_folders({parts[level] for parts in paths if len(parts) > level + 1})
        deep = {parts[level] for parts in paths if len(parts) > 2}
        has_training = any(splits.get(name) == "train" for name in deep)
        if has_training or (deep and deep <= splits.keys()):
            return level, _one_folder_each(splits)
    return 0, {}


def _one_folder_each(splits: dict[str, str]) -> dict[str, str]:
    """`test` outranks `test_old` and `val` outranks `eval`, but nothing tells `videos_train` from `frames_train`."""
    plain_names = SPLIT_NAMES.keys() - {"eval", "evaluation"}
    plainly_named = {name: split for name, split in splits.items() if name.lower() in plain_names}
    others = {name: split for name, split in splits.items() if split not in plainly_named.values()}
    for split, count in Counter(others.values()).items():
        if count > 1:
            rivals = [name for name in others if others[name] == split]
            raise RTWError(f"several folders could be the {split} split ({examples(rivals)}); keep one")
    return plainly_named | others


def _is_container(name: str) -> bool:
    return _CONTAINER.fullmatch("".join(words(name))) is not None


def _refuse_wrapper(places: dict[str, Place], classes: set[str]) -> None:
    """An unpacked archive is often one folder deeper than it seems, or is there twice, and would be read as a class."""
    subfolders = {place.below_class[0] for place in places.values() if place.below_class[0] != place.label}
    for name in sorted(classes):
        if len(classes) == 1 or _is_container(name) or name in subfolders:
            paths = [path.rstrip("/").split("/") for path, place in places.items() if place.label == name]
            if all(parts[0] == name and len(parts) > 2 for parts in paths):
                raise RTWError(f"clips are in folders within {name!r}; give that folder as DATA")


def _refuse_names(classes: set[str], splits_are_known: bool) -> None:
    if classes and all(map(_is_container, classes)):
        raise RTWError(f"the folders are not named after classes: {examples(classes)}")
    split_like = {*split_folders(classes), *(name for name in classes if _PART.fullmatch("".join(words(name))))}
    lower_case = {name.lower() for name in split_like}
    is_vehicle = lower_case == {"train"} and len(classes) > 1
    is_verdict = lower_case == {"valid"} and "invalid" in map(str.lower, classes)
    is_among_real_classes = splits_are_known and split_like < classes
    if split_like and not (is_vehicle or is_verdict or is_among_real_classes):
        raise RTWError(f"folders named like splits cannot be classes: {examples(split_like)}")


def _refuse_same_subfolders(places: dict[str, Place], classes: set[str]) -> None:
    """In `anna/wave/1.mp4` and `ben/wave/1.mp4`, nothing tells whether people or gestures are the classes."""
    holders = defaultdict(list)
    for path, place in places.items():
        name = place.below_class[0].casefold()
        # Folders of frames are clips, and clips are often numbered alike in every class.
        is_named_clip = path.endswith("/") and not re.search(r"\d", name)
        if place.label and (len(place.below_class) > 1 or is_named_clip):
            holders[name].append(place.label)
    # One person may have missed a gesture, so most is enough. A lone videos/ in each class hides nothing.
    shared = [name for name in holders if len(set(holders[name])) > max(1, len(classes) / 2)]
    hold_most_clips = 2 * sum(len(holders[name]) for name in shared) > len(places)
    if hold_most_clips and not (len(holders) == 1 and _is_container(shared[0])):
        raise RTWError(
            f"the folders {examples(classes)} hold the same subfolders ({examples(shared)}), "
            "so either could be the classes"
        )
