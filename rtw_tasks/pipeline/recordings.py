"""The features of time ranges. Each recording is extracted whole, in pieces, and a range is a slice of them."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from rtw_tasks.datasets.manifest import Entry
from rtw_tasks.datasets.ranges.times import OVERSHOOT
from rtw_tasks.encoders.base import Encoder
from rtw_tasks.errors import RTWError, clip_failures
from rtw_tasks.pipeline import keys
from rtw_tasks.pipeline.extraction import Job, do_missing
from rtw_tasks.pipeline.run import Run
from rtw_tasks.recordings import pieces_of
from rtw_tasks.store.features import FailureRow, FeatureRow, StreamFolder
from rtw_tasks.store.sequences import Excerpt
from rtw_tasks.video.reader import probe_all

RowsByStream = dict[str, dict[Entry, Excerpt | FailureRow]]


def extract_ranges(
    run: Run, encoders: list[Encoder], streams: dict[str, StreamFolder], entries: Collection[Entry], forgiving: bool
) -> RowsByStream:
    """For entries whose files exist, and for each of those files as a whole."""
    ranges = by_file(entries)
    durations = find_durations(run, ranges, next(iter(streams.values())), forgiving)
    jobs = {}
    for file, duration in durations.items():
        if not isinstance(duration, FailureRow):
            refuse_late_times(ranges[file], duration)
            pieces = (file._replace(clip=piece) for piece in pieces_of(file.location, duration))
            jobs[file] = [Job(keys.clip_key(piece), file.id, piece.clip) for piece in pieces]
    do_missing(run, encoders, streams, [job for file_jobs in jobs.values() for job in file_jobs])

    rows: RowsByStream = {name: {} for name in streams}
    for name, stream in streams.items():
        for file, duration in durations.items():
            whole = duration if isinstance(duration, FailureRow) else _joined([stream.index[j.key] for j in jobs[file]])
            for entry in ranges[file]:
                rows[name][entry] = (
                    whole.between(entry.clip.start, entry.clip.end) if isinstance(whole, Excerpt) else whole
                )
            rows[name][file] = whole
    return rows


def by_file(entries: Iterable[Entry]) -> dict[Entry, list[Entry]]:
    ranges = defaultdict(list)
    for entry in entries:
        ranges[entry.whole_file()].append(entry)
    return ranges


def find_durations(
    run: Run, whole_files: Iterable[Entry], stream: StreamFolder | None, forgiving: bool = False
) -> dict[Entry, float | FailureRow]:
    """In seconds. A recording whose first piece is in the stream is not opened again."""
    durations: dict[Entry, float | FailureRow] = {}
    unknown = []
    for file in whole_files:
        first_piece = file._replace(clip=pieces_of(file.location, 0)[0])
        row = stream.index.get(keys.clip_key(first_piece)) if stream else None
        if isinstance(row, FeatureRow) and row.duration:
            durations[file] = row.duration
        else:
            unknown.append(file)
    return durations | probe_durations(unknown, run.settings.video.timeout, forgiving)


def probe_durations(
    whole_files: Collection[Entry], timeout: float, forgiving: bool = False
) -> dict[Entry, float | FailureRow]:
    """A bad video gives a failure. If it is `forgiving`, so does a file that cannot be fetched."""
    probes = probe_all([file.location for file in whole_files], timeout, clip_failures(forgiving))
    durations: dict[Entry, float | FailureRow] = {}
    for file, probe in zip(whole_files, probes, strict=True):
        if isinstance(probe, Exception):
            durations[file] = FailureRow(str(probe), retry=True)
        elif probe.duration is None:
            durations[file] = FailureRow("a folder of frames has no clock, so no time in it can be found", retry=False)
        else:
            durations[file] = probe.duration
    return durations


def checked_durations(entries: Iterable[Entry], timeout: float, forgiving: bool = False) -> dict[Entry, float]:
    """Of the entries' readable files. A range that lies past the end of its file is refused."""
    ranges, durations = by_file(entries), {}
    for file, duration in probe_durations(ranges, timeout, forgiving).items():
        if not isinstance(duration, FailureRow):
            refuse_late_times(ranges[file], duration)
            durations[file] = duration
    return durations


def refuse_late_times(entries: list[Entry], duration: float) -> None:
    """Also refuses ends that are later than rounding explains. Cut short, such a range would still cover the rest."""
    for entry in entries:
        if (start := entry.clip.start) and start >= duration:
            raise RTWError(
                f"{entry.origin or entry.id}: the start, {start:g} s, is past the end of {entry.whole_file().id}, "
                f"which lasts {duration:g} s; are the times in seconds?"
            )
    for entry in entries:
        if (end := entry.clip.end) and end > duration + OVERSHOOT:
            raise RTWError(
                f"{entry.origin or entry.id}: the end, {end:g} s, is past the end of {entry.whole_file().id}, "
                f"which lasts {duration:g} s; write a time in seconds, or as minutes:seconds"
            )


def _joined(pieces: list[FeatureRow | FailureRow]) -> Excerpt | FailureRow:
    failure = next((piece for piece in pieces if isinstance(piece, FailureRow)), None)
    return failure or Excerpt.of([piece for piece in pieces if isinstance(piece, FeatureRow)])
