"""A model put to many files through a store: features first, and then answers or events, on any workers."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from typing import NamedTuple

from rtw_tasks.api.answering.answers import Answer, answers_for, note_on_length
from rtw_tasks.api.models.model import Model
from rtw_tasks.api.videos import KnownClips
from rtw_tasks.arrays import blocks
from rtw_tasks.compute import Compute
from rtw_tasks.datasets.manifest import Dataset, Entry
from rtw_tasks.detection.windows import joined, windows_of
from rtw_tasks.encoders.base import Encoder
from rtw_tasks.errors import RTWError
from rtw_tasks.pipeline.recordings import find_durations
from rtw_tasks.pipeline.run import Run, recorded_here
from rtw_tasks.pipeline.stages.detect import find_events
from rtw_tasks.pipeline.stages.extract import Extracted, extract_entries
from rtw_tasks.pipeline.workers import Worker
from rtw_tasks.recordings import Detection, Event, is_background
from rtw_tasks.settings.schema import Settings
from rtw_tasks.store.arrays import read_arrays
from rtw_tasks.store.features import FailureRow
from rtw_tasks.store.sequences import StoredClips
from rtw_tasks.store.store import Store

CLIPS_IN_A_TASK = 512
MUCH_UNFAMILIAR = 0.05
"""From this share of a recording's time on, the user is told of it."""
FITTED_ON_CLIPS = (
    "the model was fitted on trimmed clips and has seen no background, so the times are rough, and it may find actions "
    "where nothing happens; fit on time ranges for better events"
)


class SharedModel(NamedTuple):
    """How workers get a model: as it is within one process, or else from the store."""

    source: Model | str
    encoders: list[Encoder]


class PredictUnit(NamedTuple):
    store: Store
    model: Model | str
    compute: Compute
    clips: StoredClips
    positions: list[int]
    """Of its clips among all."""


def classify_entries(run: Run, model: Model, shared: SharedModel, entries: Sequence[Entry]) -> list[Answer]:
    """An answer for each, which is named by its id."""
    extracted = extract_entries(run, shared.encoders, entries, forgiving=True)
    return classify_extracted(run, model, shared, entries, extracted)


def classify_extracted(
    run: Run, model: Model, shared: SharedModel, entries: Sequence[Entry], extracted: Extracted
) -> list[Answer]:
    answers = [Answer(entry.id, error=_failure(entry, model, extracted)) for entry in entries]
    usable = []
    for position, entry in enumerate(entries):
        if not answers[position].error:
            shapes = {stream: (rows[entry].n_steps, rows[entry].width) for stream, rows in extracted.rows.items()}
            answers[position].error = model.misfit(shapes)
        if not answers[position].error:
            usable.append(position)
    known, units = KnownClips(model.description), []
    for positions in (usable[block] for block in blocks(len(usable), CLIPS_IN_A_TASK)):
        rows = extracted.clips([entries[position] for position in positions]).rows
        clips = StoredClips([known.id_of(entries[position].clip) for position in positions], rows)
        units.append(PredictUnit(run.store, shared.source, run.workers.compute, clips, positions))
    with run.stage("classify", "clips"):
        for unit, results in run.results("classify", classify_clips, units, lambda unit: len(unit.clips), len(usable)):
            for position, answer in zip(unit.positions, results, strict=True):
                entry = entries[position]
                duration = None if entry.clip.has_range else next(iter(extracted.rows.values()))[entry].duration
                answer.video, answer.note = entry.id, note_on_length(duration, model.description)
                answers[position] = answer
    return answers


def _failure(entry: Entry, model: Model, extracted: Extracted) -> str | None:
    return model.not_a_video(entry.location) or extracted.failures.get(entry)


def classify_clips(unit: PredictUnit, worker: Worker) -> list[Answer]:
    model = _model(unit, worker)
    with unit.clips.open(unit.store) as queries:
        return answers_for(unit.clips.ids, queries, model.restore_classifier(unit.compute), model.description)


def detect_in_process(
    model: Model, settings: Settings, encoders: list[Encoder], store: Store, files: list[Entry]
) -> list[Detection]:
    """As `detect_in_files`, in a run of its own that needs no servers."""
    dataset = Dataset("recordings", "files", [], [], files, "", [])
    with recorded_here("detect", settings, dataset, store) as run:
        return detect_in_files(run, model, SharedModel(model, encoders), files)


def detect_in_files(run: Run, model: Model, shared: SharedModel, files: Sequence[Entry]) -> list[Detection]:
    """A detection for each whole file, which is named by its id."""
    if shared.encoders[0].suffixes:
        raise RTWError(f"the model was fitted on {shared.encoders[0].suffixes[0]} files, so it cannot read recordings")
    if not model.detector:
        return list(_detect_in_windows(run, model, shared, files))
    extracted = extract_entries(run, shared.encoders, files, forgiving=True)
    detections = [Detection(file.id, error=_failure(file, model, extracted)) for file in files]
    units = [
        PredictUnit(run.store, shared.source, run.workers.compute, extracted.clips([file]), [position])
        for position, file in enumerate(files)
        if file not in extracted.failures
    ]
    with run.stage("detect", "recordings"):
        for unit, detection in run.results("detect", detect_events, units, lambda unit: 1, len(units)):
            detections[unit.positions[0]] = detection
    return detections


def detect_events(unit: PredictUnit, worker: Worker) -> Detection:
    detector, (stored,) = _model(unit, worker).restore_detector(), unit.clips.first_rows
    events, unfamiliar_share = find_events(detector, unit.store, unit.clips, unit.compute.after_extraction().device)
    assert stored.duration is not None
    duration = round(stored.duration, 3)
    events = [event._replace(end=min(event.end, duration)) for event in events if event.start < duration]
    notes = [stored.note] if stored.note else []
    if unfamiliar_share >= MUCH_UNFAMILIAR:
        notes.append(f"{unfamiliar_share:.0%} of the time is blank or unfamiliar, and counts as background")
    return Detection(unit.clips.ids[0], duration, events, note="; ".join(notes) or None)


def _detect_in_windows(run: Run, model: Model, shared: SharedModel, files: Sequence[Entry]) -> Iterator[Detection]:
    durations = find_durations(run, (file for file in files if file.key), None, forgiving=True)
    windows = {
        file: [file._replace(clip=clip) for clip in windows_of(file.location, duration, model.description.clip_seconds)]
        for file, duration in durations.items()
        if not isinstance(duration, FailureRow)
    }
    entries = [window for own in windows.values() for window in own]
    answers = dict(zip(entries, classify_entries(run, model, shared, entries), strict=True))
    for file in files:
        duration = durations.get(file, FailureRow("the file was not found", retry=True))
        if isinstance(duration, FailureRow):
            yield Detection(file.id, error=duration.reason)
        elif error := next((answers[window].error for window in windows[file] if answers[window].error), None):
            yield Detection(file.id, duration, error=error)
        else:
            events = joined([_as_event(window, answers[window]) for window in windows[file]])
            yield Detection(file.id, round(duration, 3), events, note=FITTED_ON_CLIPS)


def _as_event(window: Entry, answer: Answer) -> Event | None:
    _, start, end = window.clip
    assert start is not None and end is not None and answer.label is not None
    # A model without probabilities calls every answer uncertain, and would find nothing.
    is_doubtful = answer.uncertain and answer.probability is not None
    if answer.unknown or is_doubtful or is_background(answer.label):
        return None
    return Event(start, end, answer.label, answer.probability)


def _model(unit: PredictUnit, worker: Worker) -> Model:
    path = unit.model
    if isinstance(path, Model):
        return path
    return worker.keep(path, lambda: nullcontext(Model.from_arrays(read_arrays(unit.store, path))))
