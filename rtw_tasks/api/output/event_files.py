"""The files of `rtw detect --out`: a manifest, a Parquet table, or subtitles."""

import posixpath
from collections import Counter
from collections.abc import Sequence

import pyarrow as pa

from rtw_tasks.api.answering.batch import EVENT_COLUMNS
from rtw_tasks.api.output.correctable import path_from, refuse_corrected, write_correctable
from rtw_tasks.api.output.targets import prepare_output
from rtw_tasks.report.events import Examined
from rtw_tasks.report.sheets import to_file
from rtw_tasks.report.subtitles import to_webvtt
from rtw_tasks.store.store import Store, check_writable

SUFFIXES = (".csv", ".parquet", ".vtt")
_COLUMNS = {"video": pa.string()} | EVENT_COLUMNS


class EventFiles:
    """People correct these files by hand, so one is replaced only while it is just as it was written."""

    def __init__(self, out: str, recordings: Sequence[str], inputs: Sequence[str], store: Store) -> None:
        """Refuses what could not be written. `recordings` and `inputs` are locations."""
        self._store, self._name = store, out
        self._location = prepare_output("--out", out, SUFFIXES, inputs)
        self._subtitles = _subtitle_locations(self._location, recordings) if out.lower().endswith(".vtt") else {}
        for target in self._subtitles.values() or [self._location]:
            refuse_corrected(store, target, "detect")
        for target in {posixpath.dirname(target): target for target in self._subtitles.values()}.values():
            check_writable(target)

    def write(self, recordings: Sequence[Examined]) -> list[str]:
        """Returns the locations that were written. With nothing readable, earlier events are worth more than none."""
        readable = [recording for recording in recordings if not recording.detection.error]
        if self._subtitles:
            contents = {self._subtitles[location]: to_webvtt(detection.events) for location, detection, _ in readable}
        else:
            contents = {self._location: self._table(readable)} if readable else {}
        for target, content in contents.items():
            write_correctable(self._store, target, content, "detect")
        return list(contents)

    def _table(self, recordings: Sequence[Examined]) -> bytes:
        folder = posixpath.dirname(self._location)
        rows = [
            {"video": path_from(folder, location)} | event._asdict()
            for location, detection, _ in recordings
            for event in detection.events
        ]
        return to_file(self._name, _COLUMNS, rows)


def _subtitle_locations(out: str, recordings: Sequence[str]) -> dict[str, str]:
    """By recording. Of several, day1/a.mp4 gets day1/a.events.vtt for events.vtt, as players look for such names."""
    if len(recordings) == 1:
        return {recordings[0]: out}
    folder, _, name = out.rpartition("/")
    rooted = [posixpath.normpath("/" + location.replace("://", "/").lstrip("/")) for location in recordings]
    shared = posixpath.commonpath([posixpath.dirname(path) for path in rooted])
    paths = [posixpath.relpath(path, shared) for path in rooted]
    stems = [posixpath.splitext(path)[0] for path in paths]
    uses = Counter(stem.casefold() for stem in stems)
    return {
        location: f"{folder}/{stem if uses[stem.casefold()] == 1 else path}.{name}"
        for location, path, stem in zip(recordings, paths, stems, strict=True)
    }
