"""rtw inspect"""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from statistics import median

from rtw_tasks.api.models.model_file import is_model
from rtw_tasks.api.output.inspection import print_model
from rtw_tasks.api.output.range_summary import range_table
from rtw_tasks.arrays import Array
from rtw_tasks.compute import Compute
from rtw_tasks.datasets.listing import Source
from rtw_tasks.datasets.loading import check_failures, check_usable, copies_in_test, load_dataset
from rtw_tasks.datasets.manifest import Dataset, Entry
from rtw_tasks.datasets.splits import HOLDOUT, in_hash_order
from rtw_tasks.encoders.extractor import Extractor
from rtw_tasks.hashing import digest_bytes
from rtw_tasks.pipeline.progress import Progress
from rtw_tasks.pipeline.recordings import checked_durations
from rtw_tasks.report.table import Table, print_table
from rtw_tasks.settings.loading import load_settings
from rtw_tasks.settings.schema import Settings
from rtw_tasks.video.reader import DecoderPool, request_for

MOST_DECODED = 2000
SIZE = (32, 32)


def main(data: str, config: str, overrides: list[str], every: bool) -> None:
    source = Source(data)
    if source.is_file and (is_model(source.location) or source.name.lower().endswith(".rtw")):
        print_model(source.location)
    else:
        _inspect_data(data, load_settings(config, overrides), every)


def _inspect_data(data: str, settings: Settings, every: bool) -> None:
    dataset = load_dataset(data, settings)
    print(
        f"{dataset.layout}: {len(dataset.classes):,} classes, {len(dataset.train):,} training clips, "
        f"{len(dataset.test):,} test clips ({dataset.test_split})"
    )
    if dataset.test_split == HOLDOUT:
        print("The data has no split of its own. `rtw evaluate` draws this one, and `rtw fit` uses all the clips.")
    train, test = (Counter(entry.label for entry in side) for side in (dataset.train, dataset.test))
    labels = dict.fromkeys([*dataset.classes, *test])
    rows = [[label or "(no label)", f"{train[label]:,}", f"{test[label]:,}"] for label in labels]
    print_table(Table("classes", "", ["Class", "Train", "Test"], rows))
    for note in dataset.notes:
        print(note)
    check_usable(dataset, settings, train=False, test=False)
    if dataset.has_ranges:
        _check_ranges(dataset, settings)
    _decode(dataset, settings, None if every else MOST_DECODED)


def _check_ranges(dataset: Dataset, settings: Settings) -> None:
    """Unreadable recordings are left for decoding to name."""
    entries = [entry for entry in dataset.entries + dataset.set_aside if entry.key]
    if durations := checked_durations(entries, settings.video.timeout):
        print_table(range_table(entries, durations))
        print()


def _decode(dataset: Dataset, settings: Settings, most: int | None) -> None:
    entries = in_hash_order((entry for entry in dataset.entries if entry.key), "inspect")[:most]
    failures, notes, lengths, looks = {}, {}, [], {}
    with Progress().track("decode", len(entries), "videos") as advance:
        for entry, outcome in zip(entries, _read(entries, settings), strict=True):
            if isinstance(outcome, Exception):
                failures[entry.id] = f"{entry.origin}: {outcome}" if entry.clip.has_range else str(outcome)
            else:
                steps, clip_notes = outcome
                lengths.append(len(steps))
                looks[entry] = digest_bytes(steps.tobytes())
                if clip_notes:
                    notes[entry.id] = "; ".join(clip_notes)
            advance(1)
    print(f"Decoded {len(lengths):,} of {len(dataset.entries):,} clips", end="")
    if lengths:
        print(f"; these settings use {min(lengths)} to {max(lengths)} frames, {median(lengths):g} typically", end="")
    print(".")
    for video_id, reason in sorted(failures.items()):
        print(f"Unreadable: {video_id}: {reason}")
    for video_id, note in sorted(notes.items()):
        print(f"Damaged but readable: {video_id}: {note}")
    if copies := copies_in_test(dataset, looks):
        print(copies)
    check_failures(failures, len(entries), settings)


def _read(entries: list[Entry], settings: Settings) -> Iterator[tuple[Array, tuple[str, ...]] | Exception]:
    """Each clip's small frames and the decoder's notes, or its features where it is not a video. No network runs."""
    clips = [entry.clip for entry in entries]
    encoder, *_ = settings.encoders_for(clips)
    if encoder.suffixes:
        with closing(Extractor([encoder], settings.video, Compute(), 1)) as extractor:
            for parsed in extractor.extract(clips):
                yield parsed if isinstance(parsed, Exception) else (next(iter(parsed.streams.values())).values, ())
        return
    request = request_for(settings.video, SIZE)
    with DecoderPool(min(16, os.cpu_count() or 1), settings.video.timeout) as pool:
        for decoded in pool.read((clip.location, request._replace(start=clip.start, end=clip.end)) for clip in clips):
            yield decoded if isinstance(decoded, Exception) else (decoded.frames, decoded.notes)
