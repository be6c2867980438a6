"""A model put to labelled DATA: an answer for each clip, and how many of them are right."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from rtw_tasks.api.answering.answers import Answer
from rtw_tasks.api.answering.prediction import SharedModel, classify_extracted
from rtw_tasks.api.models.description import Description
from rtw_tasks.api.models.model import Model
from rtw_tasks.api.results import Judged, Results, count_results
from rtw_tasks.api.videos import dataset_to_predict
from rtw_tasks.clips import Clip
from rtw_tasks.datasets.listing import Source
from rtw_tasks.datasets.loading import load_manifest
from rtw_tasks.datasets.manifest import Dataset, Entry, Manifest, examples
from rtw_tasks.datasets.splits import HOLDOUT, divide
from rtw_tasks.encoders.base import Encoder
from rtw_tasks.pipeline.run import Run
from rtw_tasks.pipeline.stages.extract import extract_entries
from rtw_tasks.report.plurals import count_of
from rtw_tasks.settings.schema import Settings


@dataclass
class Answered:
    """A model's answers for some clips and, where those have labels, how good the answers are."""

    clips: list[Clip | None]
    """None for one that was not found."""
    answers: list[Answer]
    labels: list[str | None] = field(default_factory=list)
    """The true ones. Empty where no clip has one."""
    counted: list[bool] = field(default_factory=list)
    results: Results | None = None
    """None where no readable clip could be counted."""
    notes: list[str] = field(default_factory=list)
    """Which clips were answered, and which of those were not counted."""


def clips_to_test(data: str, settings: Settings) -> Dataset:
    """The data's test split, or all of its clips if it has none. They are the data set's `test`."""
    location, manifest = load_manifest(data, settings)
    train, test, split = divide(manifest.entries, settings.data)
    if split == HOLDOUT:
        train, test = [], manifest.entries + _unlisted(data, manifest, settings)
    train, test = (sorted(side, key=lambda entry: entry.id) for side in (train, test))
    return Dataset(location, manifest.layout, [], train, test, split, manifest.notes, manifest.label_files)


def _unlisted(data: str, manifest: Manifest, settings: Settings) -> list[Entry]:
    """The clips of a folder that its labels leave out. Beside time ranges they would be recordings, and not clips."""
    source = Source(data)
    if source.is_file or not source.clips or any(entry.clip.has_range for entry in manifest.entries):
        return []
    ids, locations = {entry.id for entry in manifest.entries}, {entry.location for entry in manifest.entries}
    in_folder = dataset_to_predict(data, settings).entries
    return [entry for entry in in_folder if entry.id not in ids and entry.location not in locations]


def answer_and_count(run: Run, model: Model, encoders: list[Encoder], data: str) -> Answered:
    """For the test clips of the run's data set, which the user gave as `data`."""
    about, entries = model.description, run.dataset.test
    extracted = extract_entries(run, encoders, entries)
    answers = classify_extracted(run, model, SharedModel(model, encoders), entries, extracted)
    for entry, answer in zip(entries, answers, strict=True):
        answer.video = _name(entry, run.dataset, data)
    answered = Answered([entry.clip if entry.key else None for entry in entries], answers)
    if run.dataset.test_split != HOLDOUT:
        answered.notes.append(f"This is the {run.dataset.test_split} split, with {_clips(len(entries))}.")
    if not any(entry.label for entry in entries):
        return answered

    contents = {entry: row.content for entry, row in next(iter(extracted.rows.values())).items()}
    seen = _among_references(run.dataset.entries, contents, about)
    classes = set(about.classes)
    answered.labels = [entry.label for entry in entries]
    answered.counted = [entry.label in classes and entry not in seen for entry in entries]
    if all(answer.error for answer, counted in zip(answers, answered.counted, strict=True) if counted):
        answered.counted = [False] * len(entries)  # Unreadable clips alone say nothing of the model.
    answered.notes += _notes_on_counting(entries, answers, seen, about)
    judged = [
        Judged(
            video=answer.video,
            label=label,
            taken_for=answer.label,
            probability=answer.probability,
            sure=not answer.uncertain,
        )
        for answer, label, counted in zip(answers, answered.labels, answered.counted, strict=True)
        if counted and label
    ]
    if judged:
        sizes = Counter(answered.labels)
        surest_first = sorted(judged, key=lambda clip: -(clip.probability or 0))
        answered.results = count_results(surest_first, {name: sizes[name] for name in about.classes if sizes[name]})
    return answered


def _name(entry: Entry, dataset: Dataset, data: str) -> str:
    """A file in the folder that was given is named by its path from there, and any other clip by its id."""
    below = entry.location.removeprefix(f"{dataset.location}/")
    return entry.id if entry.clip.has_range or below == entry.location else f"{data.rstrip('/')}/{below.rstrip('/')}"


def _among_references(entries: Sequence[Entry], contents: dict[Entry, str], about: Description) -> set[Entry]:
    """Those that are a reference, overlap one in time, or are a copy of one."""
    reference_contents = {reference.content for reference in about.references if reference.content}
    by_location = defaultdict(list)
    for reference in about.references:
        if reference.clip:
            by_location[reference.location].append(reference.clip)
    return {
        entry
        for entry in entries
        if contents.get(entry) in reference_contents
        or any(_overlap(entry.clip, clip) for clip in by_location[entry.location])
    }


def _overlap(*clips: Clip) -> bool:
    return max(clip.start or 0 for clip in clips) < min(math.inf if clip.end is None else clip.end for clip in clips)


def _notes_on_counting(entries: list[Entry], answers: list[Answer], seen: set[Entry], about: Description) -> list[str]:
    classes, reference_files = set(about.classes), {reference.location for reference in about.references}
    # Another time range of a reference's recording is a new clip, but of the same group.
    beside_references = {entry for entry in entries if entry.location in reference_files}
    seen_groups = {entry.group for entry in seen | beside_references}
    own = [entry.id for entry in entries if entry in seen]
    new = [(entry, answer) for entry, answer in zip(entries, answers, strict=True) if entry not in seen]
    unlabelled = [entry.id for entry, _ in new if not entry.label]
    foreign = [(entry, answer) for entry, answer in new if entry.label and entry.label not in classes]
    counted = [(entry, answer) for entry, answer in new if entry.label in classes]

    notes = []
    if own:
        notes.append(
            f"Not counted: {_clips(len(own))} that the model was fitted on, as such or as a copy ({examples(own)})."
        )
    if unlabelled:
        notes.append(f"Not counted: {_clips(len(unlabelled))} without a label ({examples(unlabelled)}).")
    if foreign:
        names = examples({entry.label or "" for entry, _ in foreign})
        n_unknown = sum(answer.unknown for _, answer in foreign)
        notes.append(
            f"Not counted: {_clips(len(foreign))} of classes that the model was not given ({names}). "
            f"It called {n_unknown:,} of them unknown."
        )
    if related := {entry.group for entry, _ in counted if entry.group and entry.group in seen_groups}:
        notes.append(f"The accuracy may be too high: the model was fitted on other clips of {examples(related)}.")
    if counted and not any(reference.content for reference in about.references):
        notes.append("This model knows its references only by location, so any that were moved or copied are counted.")
    if n_failed := sum(bool(answer.error) for _, answer in counted):
        treatment = "Counted as wrong" if n_failed < len(counted) else "Not counted"
        notes.append(f"{treatment}: {_clips(n_failed)} that could not be read.")
    if n_unknown := sum(answer.unknown for _, answer in counted):
        notes.append(f"Counted by the closest class: {_clips(n_unknown)} that the model called unknown.")
    return notes


def _clips(count: int) -> str:
    return count_of(count, "clip")
