"""What `rtw detect` is given: recordings, folders of them, and DATA with labelled time ranges."""

import os
import posixpath
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from rtw_tasks import files
from rtw_tasks.api.videos import Video, entries_of
from rtw_tasks.clips import Clip
from rtw_tasks.datasets import label_files
from rtw_tasks.datasets.listing import VIDEO_SUFFIXES, Source, file_key, locate
from rtw_tasks.datasets.loading import load_manifest
from rtw_tasks.datasets.manifest import Entry, Manifest, answers_advice, examples
from rtw_tasks.errors import RTWError
from rtw_tasks.settings.schema import Settings

_NO_VIDEOS = "the folder holds no videos"


@dataclass
class GivenRecordings:
    """Everything is by the recording's location."""

    files: dict[str, Entry] = field(default_factory=dict)
    """Each once, in order, with its name as the user would write it."""
    errors: dict[str, str] = field(default_factory=dict)
    """For those of the files that could not be reached."""
    ranges: dict[str, dict[tuple[Clip, str | None], Entry]] = field(default_factory=lambda: defaultdict(dict))
    """By their times and label, as the same ones may be given twice: as a folder, and as its manifest."""
    label_files: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def inputs(self) -> list[str]:
        return [*self.files, *self.label_files]

    def add(self, name: str, location: str, key: str | None) -> None:
        self.files.setdefault(location, Entry(name, Clip(location), key))


def gather(videos: Sequence[str], settings: Settings, is_uncorrected: Callable[[str], bool]) -> GivenRecordings:
    """`is_uncorrected` tells a model's own events, which are no labels where they are merely found in a folder."""
    given, single_files = GivenRecordings(), []
    for video in videos:
        location = files.absolute(video, keep_link=True)
        if location.lower().endswith(label_files.FORMATS):
            _add_manifest(given, video, load_manifest(video, settings)[1])
            continue
        try:
            source = Source(video)
            if source.is_file:
                given.add(video, location, None)
                single_files.append(location)
                continue
            has_videos = _add_videos(given, video, source)
            has_labels = _add_labels(given, video, source, settings, is_uncorrected)
            if not (has_videos or has_labels):
                raise RTWError(_NO_VIDEOS)
        except RTWError as error:
            given.add(video, location, None)
            given.errors[location] = str(error).removeprefix(f"{location}: ")
    for location, (_, key) in locate(single_files).items():
        given.files[location] = given.files[location]._replace(key=key)
    return given


def recordings_of(videos: Sequence[Video]) -> tuple[list[Entry], dict[str, str]]:
    """Each file, with a folder's videos in its place, and by location why some cannot be read. No labels are read."""
    recordings, errors = [], {}
    for entry in entries_of(videos):
        in_folder = GivenRecordings()
        try:
            is_folder = entry.key is None and not (source := Source(entry.id)).is_file
            if is_folder and not _add_videos(in_folder, entry.id, source):
                raise RTWError(_NO_VIDEOS)
        except RTWError as error:
            errors[entry.location] = str(error).removeprefix(f"{entry.location}: ")
        recordings += list(in_folder.files.values()) or [entry]
        errors |= in_folder.errors
    return recordings, errors


def _add_videos(given: GivenRecordings, name: str, folder: Source) -> bool:
    """All that the folder holds, also those that its labels leave out. Returns whether there are any."""
    paths = sorted(path for path in folder.tree if path.lower().endswith(VIDEO_SUFFIXES))
    for path in paths:
        location = f"{folder.location}/{path}"
        try:
            given.add(posixpath.join(name, path), files.check_name(location), file_key(location, folder.tree[path]))
        except RTWError as error:
            shown = os.fsencode(posixpath.join(name, path)).decode(errors="backslashreplace")
            given.add(shown, location, None)
            given.errors[location] = str(error).rpartition(": ")[2]
    return bool(paths)


def _add_labels(
    given: GivenRecordings, name: str, folder: Source, settings: Settings, is_uncorrected: Callable[[str], bool]
) -> bool:
    """Returns whether the folder has labelled time ranges. The events do not depend on them, so faults are notes."""
    try:
        if all(is_uncorrected(f"{folder.location}/{path}") for path in label_files.find(folder)):
            answers = label_files.answer_files(folder, folder.tree)
            if corrected := [path for path in answers if not is_uncorrected(f"{folder.location}/{path}")]:
                given.notes.append(f"{answers_advice(posixpath.join(name, path) for path in corrected)}.")
            return False
        manifest = load_manifest(name, settings)[1]
    except RTWError as error:
        given.notes.append(f"The labels in {name} are not used. {error}")
        return False
    if not any(entry.clip.has_range for entry in manifest.entries):
        return False
    given.notes.append(f"The labels in {name} are those of {examples(manifest.label_files)}.")
    _add_manifest(given, name, manifest)
    return True


def _add_manifest(given: GivenRecordings, data: str, manifest: Manifest) -> None:
    source = Source(data)
    folder_name = posixpath.dirname(data) if source.is_file else data
    given.label_files += [source.location, *(f"{source.folder}/{path}" for path in manifest.label_files)]
    given.notes += manifest.notes
    for entry in manifest.entries:
        path = entry.whole_file().id
        given.add(path if files.is_url(path) else posixpath.join(folder_name, path), entry.location, entry.key)
        if entry.clip.has_range:
            given.ranges[entry.location].setdefault((entry.clip, entry.label), entry)
