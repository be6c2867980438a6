"""What an evaluation would have to do, found by planning it on a store that cannot be changed."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import IO, NamedTuple, NoReturn, TypeVar

from rtw_tasks.compute import Compute
from rtw_tasks.datasets.manifest import Dataset, Entry
from rtw_tasks.encoders.backbone import Backbone
from rtw_tasks.encoders.base import Encoder, Weights
from rtw_tasks.hashing import digest
from rtw_tasks.pipeline import estimates, keys
from rtw_tasks.pipeline.evaluation import planned_stages
from rtw_tasks.pipeline.extraction import open_streams
from rtw_tasks.pipeline.plan import Plan
from rtw_tasks.pipeline.progress import Progress
from rtw_tasks.pipeline.recordings import by_file, find_durations, refuse_late_times
from rtw_tasks.pipeline.run import Run
from rtw_tasks.pipeline.stages.extract import Extracted
from rtw_tasks.pipeline.stages.finetune import Round, finetune, rounds
from rtw_tasks.pipeline.stored_features import stored_sequence
from rtw_tasks.pipeline.workers import Task
from rtw_tasks.recordings import pieces_of
from rtw_tasks.settings.schema import Settings
from rtw_tasks.store.features import FailureRow, FeatureRow, StreamFolder
from rtw_tasks.store.runs import RunRecord, StageRecord, readable_records
from rtw_tasks.store.sequences import StoredSequence
from rtw_tasks.store.store import Store

T = TypeVar("T")
U = TypeVar("U")


class ReadOnlyStore(Store):
    """It need not exist."""

    def write(self, path: str, data: bytes | IO[bytes]) -> None:
        pass

    def remove(self, path: str) -> None:
        pass


class MissingWork(NamedTuple):
    stage: str
    unit: str
    missing: int
    stored: int
    n_bytes: float | None
    seconds: float | None
    """Either is None where nothing gives an estimate."""


class _Counted(Exception):
    """Ends a stage at the point where it would start to work."""


class _NoWorkers(NamedTuple):
    compute: Compute
    count: int = 1  # type: ignore[assignment]

    def map(self, task: Task[T, U], units: Sequence[T]) -> Iterator[tuple[T, U]]:
        return iter(())

    def together(self, task: Task[T, None], unit: T, count: int) -> NoReturn:
        raise _Counted


class _Silence(Progress):
    def say(self, line: str) -> None:
        pass


@dataclass
class _CountingRun(Run):
    """In its record, `done` is the work that is missing."""

    n_bytes: Counter[str] = field(default_factory=Counter)
    of_unknown_size: set[str] = field(default_factory=set)

    def results(
        self, name: str, task: Task[T, U], units: Sequence[T], size: Callable[[T], int], needed: int
    ) -> Iterator[tuple[T, U]]:
        self.count(name, sum(map(size, units)), needed)
        raise _Counted

    def count(self, name: str, missing: int, needed: int) -> None:
        self.record.stages[name].done += missing
        self.record.stages[name].reused += needed - missing


def dry_run(
    settings: Settings, dataset: Dataset, store: ReadOnlyStore, encoders: list[Encoder], compute: Compute
) -> tuple[list[MissingWork], list[str]]:
    """Each stage's work, and the notes that the run would give."""
    record = RunRecord.start("evaluate", dataset.location, settings)
    record.notes, record.hardware = list(dataset.notes), compute._asdict()
    run = _CountingRun(settings, dataset, store, record, _NoWorkers(compute), _Silence())
    for this_round in rounds(settings):
        _count_round(run, encoders, this_round)
    run.n_bytes.update({name: estimates.DRAW_BYTES * s.done for name, s in record.stages.items() if s.unit == "draws"})
    earlier = list(readable_records(store).values())
    work = []
    for name, stage in record.stages.items():
        n_bytes = None if name in run.of_unknown_size and stage.done else run.n_bytes[name]
        seconds = estimates.seconds(name, record, earlier) if stage.done else 0
        work.append(MissingWork(name, stage.unit, stage.done, stage.reused, n_bytes, seconds))
    return work, record.notes


def _count_round(run: _CountingRun, pretrained: list[Encoder], this_round: Round) -> None:
    extracted = _count_features(run, _count_tuning(run, pretrained, this_round), pretrained)
    plan = Plan(run, extracted, this_round.fractions, this_round.seeds)
    for stage in planned_stages(run, this_round).values():
        with suppress(_Counted):
            stage(run, plan)
    run.n_bytes.update(estimates.bytes_of_plan(run.store, plan))
    run.record.stages.setdefault("aggregate", StageRecord(unit="results"))
    n_results = sum(len(one_pass.rows) for one_pass in plan.passes)
    run.count("aggregate", n_results, n_results)


def _count_tuning(run: _CountingRun, pretrained: list[Encoder], this_round: Round) -> list[Encoder]:
    """The round's encoders. A backbone that is yet to be tuned gets weights that match nothing stored."""
    with suppress(_Counted):
        return finetune(run, pretrained, this_round) if this_round.tune_on else pretrained
    run.count("finetune", 1, 1)
    encoders = []
    for encoder in pretrained:
        if isinstance(encoder, Backbone):
            if encoder.weights == estimates.NOT_DOWNLOADED:
                run.of_unknown_size.add("finetune")
            else:
                run.n_bytes["finetune"] += len(encoder.read_weights())
            encoder = encoder.with_weights(Weights(digest(this_round), tuned_on=this_round.tune_on))
        encoders.append(encoder)
    return encoders


def _count_features(run: _CountingRun, encoders: list[Encoder], pretrained: list[Encoder]) -> Extracted:
    """As extraction would give them, with a made-up row of the usual shape for each that is missing."""
    on_grid, streams = encoders[0].on_grid, open_streams(run, encoders)
    failures = {entry: "" for entry in run.dataset.entries if not entry.key}
    entries = [entry for entry in run.dataset.entries if entry.key]
    durations: dict[Entry, float] = {}
    if on_grid:
        ranges = by_file(entries)
        for file, found in find_durations(run, ranges, next(iter(streams.values()))).items():
            if not isinstance(found, FailureRow):
                refuse_late_times(ranges[file], found)
                durations[file] = found
        parts = [file._replace(clip=c) for file, time in durations.items() for c in pieces_of(file.location, time)]
    clips = {keys.clip_key(part): part.clip for part in (parts if on_grid else entries)}
    absent = {name: [key for key in clips if stream.lacks(key)] for name, stream in streams.items()}
    run.record.stages.setdefault("extract", StageRecord(unit="pieces" if on_grid else "videos"))
    run.count("extract", len(set().union(*absent.values())), len(clips))

    shapes = estimates.shapes_in_store(streams, clips)
    unseen = [encoder for encoder in pretrained if any(stream.name not in shapes for stream in encoder.streams())]
    shapes |= estimates.shapes_by_encoding(unseen, list(clips.values()), run.settings.video)
    rows: dict[str, dict[Entry, StoredSequence]] = {}
    for name, stream in streams.items():
        if name not in shapes:
            run.of_unknown_size |= {"extract", "train"}
        shape = shapes.get(name, estimates.Shape.guessed(on_grid))
        run.n_bytes["extract"] += round(len(absent[name]) * shape.n_bytes)
        _add_made_up_rows(stream, absent[name], shape)
        rows[name] = {}
        for entry in (*entries, *durations):
            duration = durations.get(entry.whole_file())
            if _is_unreadable(entry, duration, stream) or (on_grid and duration is None):
                failures[entry] = ""
            else:
                rows[name][entry] = stored_sequence(entry, duration, stream.index.__getitem__)  # type: ignore[arg-type]
    return Extracted(encoders, {name: stream.folder for name, stream in streams.items()}, rows, failures)


def _add_made_up_rows(stream: StreamFolder, absent: list[str], shape: estimates.Shape) -> None:
    for key in absent:
        content = digest(stream.folder, key)
        stream.index[key] = FeatureRow("", 0, round(shape.n_steps), shape.width, shape.dtype, content, content, None)


def _is_unreadable(entry: Entry, duration: float | None, stream: StreamFolder) -> bool:
    clips = [entry.clip] if duration is None else pieces_of(entry.location, duration)
    return any(isinstance(stream.index.get(keys.clip_key(entry._replace(clip=clip))), FailureRow) for clip in clips)
