"""Clips to streams of features."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from rtw_tasks.datasets.loading import check_failures, copies_in_test
from rtw_tasks.datasets.manifest import Entry, examples
from rtw_tasks.encoders.base import Encoder
from rtw_tasks.errors import RTWError
from rtw_tasks.pipeline import keys
from rtw_tasks.pipeline.extraction import Job, do_missing, open_streams
from rtw_tasks.pipeline.recordings import checked_durations, extract_ranges
from rtw_tasks.pipeline.run import Run
from rtw_tasks.store.features import FailureRow, StreamFolder
from rtw_tasks.store.sequences import StoredClips, StoredSequence

MOST_NOTES = 5

RowsByStream = Mapping[str, Mapping[Entry, StoredSequence | FailureRow]]


@dataclass
class Extracted:
    encoders: list[Encoder]
    folders: dict[str, str]
    """By stream."""
    rows: dict[str, dict[Entry, StoredSequence]]
    """By stream, for every readable clip and, where the clips are time ranges, for their whole files too."""
    failures: dict[Entry, str]

    def readable(self, entries: Iterable[Entry]) -> list[Entry]:
        return [entry for entry in entries if entry not in self.failures]

    def clips(self, entries: Sequence[Entry]) -> StoredClips:
        rows = {stream: [by_entry[entry] for entry in entries] for stream, by_entry in self.rows.items()}
        return StoredClips([entry.id for entry in entries], rows)


def extract_features(run: Run, encoders: list[Encoder]) -> Extracted:
    """Of the run's data set."""
    # Stored in the order in which it is read back: references by class, and queries by bucket.
    entries = sorted(run.dataset.train, key=lambda entry: entry.label or "")
    entries += sorted(run.dataset.test, key=lambda entry: keys.bucket_hash(entry.id))
    extracted = extract_entries(run, encoders, entries)
    for rows in extracted.rows.values():
        _check_widths(rows)
    _account(run, extracted)
    return extracted


def extract_entries(run: Run, encoders: list[Encoder], entries: Sequence[Entry], forgiving: bool = False) -> Extracted:
    """A recording that cannot be fetched ends the run, as it would change what is learned or measured.

    Where each file only gets an answer, be `forgiving`: it then costs that answer alone.
    """
    on_grid, present = encoders[0].on_grid, [entry for entry in entries if entry.key]
    with run.stage("extract", "pieces" if on_grid else "videos"):
        streams = open_streams(run, encoders)
        outcomes: RowsByStream
        if on_grid:
            outcomes = extract_ranges(run, encoders, streams, present, forgiving)
        else:
            outcomes = _extract_clips(run, encoders, streams, present)
    failures = {entry: "the file was not found" for entry in entries if not entry.key}
    rows = {}
    for name, by_entry in outcomes.items():
        failures |= {entry: row.reason for entry in present if isinstance(row := by_entry[entry], FailureRow)}
        rows[name] = {entry: row for entry, row in by_entry.items() if not isinstance(row, FailureRow)}
    return Extracted(encoders, {name: stream.folder for name, stream in streams.items()}, rows, failures)


def _extract_clips(
    run: Run, encoders: list[Encoder], streams: dict[str, StreamFolder], entries: Sequence[Entry]
) -> RowsByStream:
    clip_keys = {entry: keys.clip_key(entry) for entry in entries}
    # A model of trimmed clips takes time ranges as clips.
    first_stream = next(iter(streams.values()))
    new_ranges = (entry for entry in entries if entry.clip.has_range and first_stream.lacks(clip_keys[entry]))
    checked_durations(new_ranges, run.settings.video.timeout, forgiving=True)
    jobs = {key: Job(key, entry.id, entry.clip) for entry, key in clip_keys.items()}
    do_missing(run, encoders, streams, list(jobs.values()))
    return {name: {entry: stream.index[key] for entry, key in clip_keys.items()} for name, stream in streams.items()}


def _check_widths(rows: dict[Entry, StoredSequence]) -> None:
    """Only files of the user's own features can differ."""
    widths = Counter(row.width for row in rows.values()).most_common()
    if len(widths) > 1:
        usual = widths[0][0]
        entry, row = next((entry, row) for entry, row in rows.items() if row.width != usual)
        raise RTWError(
            f"{entry.id} has the shape ({row.n_steps}, {row.width}), and others have the width {usual}; "
            "every clip must be (N, d), with time first and the same d"
        )


def _account(run: Run, extracted: Extracted) -> None:
    """Record what failed, and tell of what only the features show."""
    from rtw_tasks.store.tables import write_rows  # pandas need not hold up the first frame.

    failures, run_id = extracted.failures, run.record.run_id
    failure_rows = [
        {"run_id": run_id, "video_id": entry.id, "split": split, "reason": failures[entry]}
        for split, entries in (("train", run.dataset.train), ("test", run.dataset.test))
        for entry in entries
        if entry in failures
    ]
    write_rows(run.store, "failures", run_id, failure_rows)
    if failures:
        run.note(f"Unreadable: {examples({entry.id for entry in failures})}.")
    first_stream = next(iter(extracted.rows.values()))
    ids_by_note = defaultdict(set)
    for entry, row in first_stream.items():
        if row.note:
            ids_by_note[row.note].add(entry.whole_file().id)
    for note in sorted(ids_by_note)[:MOST_NOTES]:
        run.note(f"In {examples(ids_by_note[note])}, {note}.")
    if other_ids := [clip_id for note in sorted(ids_by_note)[MOST_NOTES:] for clip_id in ids_by_note[note]]:
        run.note(f"Also damaged but readable: {examples(other_ids)}.")
    if copies := copies_in_test(run.dataset, {entry: row.content for entry, row in first_stream.items()}):
        run.note(copies)
    check_failures({entry.id: reason for entry, reason in failures.items()}, len(run.dataset.entries), run.settings)
