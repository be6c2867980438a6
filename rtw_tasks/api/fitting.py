"""Labelled clips to a model, through the flow's own extraction in a plain loop."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from rtw_tasks.api.classifier import Classifier
from rtw_tasks.api.learning_curve import measure_curve
from rtw_tasks.api.models.description import Description, DetectionSummary, RecordedWeights, Reference
from rtw_tasks.api.models.model import Model, first_method
from rtw_tasks.api.novelty import Novelty
from rtw_tasks.api.validation import CrossValidation, summarise
from rtw_tasks.clips import Clip
from rtw_tasks.compute import resolve
from rtw_tasks.datasets.loading import check_usable
from rtw_tasks.datasets.manifest import Dataset
from rtw_tasks.datasets.splits import HOLDOUT
from rtw_tasks.detection.learning import learn
from rtw_tasks.encoders.base import Encoder, FileEncoder
from rtw_tasks.encoders.choice import streams_of
from rtw_tasks.errors import RTWError
from rtw_tasks.groups import related_groups
from rtw_tasks.hashing import digest
from rtw_tasks.methods.base import Method
from rtw_tasks.pipeline.labelled_recordings import StoredRecordings
from rtw_tasks.pipeline.progress import Progress
from rtw_tasks.pipeline.run import recorded
from rtw_tasks.pipeline.stages.extract import extract_features
from rtw_tasks.pipeline.workers import InProcess
from rtw_tasks.report.plurals import count_of
from rtw_tasks.settings.schema import Settings
from rtw_tasks.store.store import Store
from rtw_tasks.streams import Features, References


def fit_dataset(
    dataset: Dataset, settings: Settings, encoders: list[Encoder], store: str | Path | None, with_curve: bool = False
) -> Model:
    """On every labelled clip, except those that the data itself sets aside for testing."""
    entries, left_out, notes = dataset.train, dataset.test, list(dataset.notes)
    if dataset.test_split == HOLDOUT:
        entries = sorted((entry for entry in dataset.entries if entry.label), key=lambda entry: entry.id)
        # Something happens in a range without a label, so it must not be learned as background.
        left_out = [entry for entry in dataset.entries if not entry.label and entry.clip.has_range]
    else:
        notes.append(
            f"The {dataset.test_split} split, with {count_of(len(left_out), 'clip')}, is left out; "
            "`rtw classify` tests on it."
        )
    dataset = replace(dataset, train=entries, test=[], notes=notes)
    check_usable(dataset, settings, train=True, test=False)
    opened = Store.create_or_cached(store)
    encoders = [encoder.with_weights() for encoder in encoders]
    workers = InProcess(resolve(settings.device, settings.precision))
    with recorded("fit", settings, dataset, opened, workers, Progress()) as run:
        with workers:
            extracted = extract_features(run, encoders)
        readable = extracted.readable(entries)
        if not readable:
            raise RTWError("no clip is readable")
        clips = extracted.clips(readable)
        references = [
            Reference(id=entry.id, label=entry.label or "", content=row.content, **entry.clip._asdict())
            for entry, row in zip(readable, clips.first_rows, strict=True)
        ]
        groups = related_groups([entry.group for entry in readable], [row.content for row in clips.first_rows])
        with clips.open(run.store) as features:
            model = fit_features(features, references, groups, settings, encoders, dataset.classes, with_curve)
        about = model.description
        about.unreadable = {entry.id: extracted.failures[entry] for entry in entries if entry in extracted.failures}
        if dataset.test_split != HOLDOUT:
            about.test_clips = {digest(*entry.clip): entry.id for entry in left_out}
        seconds = [_seconds(entry.clip, row.duration) for entry, row in zip(readable, clips.first_rows, strict=True)]
        about.clip_seconds = median(filter(None, seconds)) if any(seconds) else None
        if dataset.has_ranges:
            with run.stage("detect", "detectors") as stage:
                recordings = StoredRecordings.of(extracted, entries, not_to_use=left_out + dataset.set_aside)
                device = workers.compute.after_extraction().device
                detector, tallies, assumptions = learn(*recordings.load(run.store, streams_of(encoders), device))
                stage.done = 1
            shares = {stream: 100 * share for stream, share in detector.scorer.shares.items()}
            about.detection = DetectionSummary(tallies=tallies, shares=shares, assumptions=assumptions)
            model = model.model_copy(update={"detector": detector.to_arrays()})
    return model


def _seconds(clip: Clip, duration: float | None) -> float | None:
    end = duration if clip.end is None else clip.end
    return None if end is None else end - (clip.start or 0)


def fit_features(
    features: Features,
    references: list[Reference],
    groups: Sequence[int],
    settings: Settings,
    encoders: list[Encoder],
    class_order: Sequence[str] = (),
    with_curve: bool = False,
) -> Model:
    method = first_method(settings, resolve(settings.device, settings.precision), encoders)
    if method.max_steps:
        method.check_lengths(features.ids, list(map(len, features.only(method.inputs).sequences)))
    if isinstance(encoders[0], FileEncoder):
        encoders[0].check_together(features.sequences)
        method.check_offset(features.sequences)
    present = {reference.label for reference in references}
    classes = [name for name in class_order if name in present] + sorted(present.difference(class_order))
    numbers = {name: number for number, name in enumerate(classes)}
    labels = np.array([numbers[reference.label] for reference in references])
    labelled = References(features, labels, np.array(groups))
    novelty = Novelty.fit(labelled, method.inputs)
    classifier = replace(Classifier.fit(method, labelled), novelty=novelty)
    cross_validation = CrossValidation(classifier, labelled)
    held_out = cross_validation.hold_out(Progress().each("cross-validate", cross_validation.splits, "folds"))
    validation = summarise(cross_validation, held_out, classes) if held_out else None
    if held_out and validation and with_curve:
        validation.learning_curve = measure_curve(cross_validation, held_out)
    if held_out and classifier.temperature is None:
        classifier = replace(classifier, temperature=held_out.temperature())
    own_weights = {encoder.section: data for encoder in encoders if (data := encoder.weights_to_embed())}
    description = Description(
        settings=_settings_to_keep(settings, method, encoders),
        weights={
            encoder.section: RecordedWeights(
                digest=weights.digest,
                revision=weights.revision,
                tuned_on=weights.tuned_on,
                location=None if encoder.section in own_weights else weights.location,
            )
            for encoder in encoders
            if (weights := encoder.weights)
        },
        versions={encoder.section: encoder.version for encoder in encoders},
        widths={stream: sequences[0].shape[1] for stream, sequences in features.streams.items()},
        classes=classes,
        references=references,
        streams=method.summary(classifier.states[0]).streams,
        validation=validation,
    )
    embedded = {name: np.frombuffer(data, np.uint8) for name, data in own_weights.items()}
    return Model(description=description, classifier=classifier.saved(), own_weights=embedded)


def _settings_to_keep(settings: Settings, method: Method, encoders: list[Encoder]) -> dict[str, Any]:
    """Every one that decides its answers, also where it is the default, since a later release may have another."""
    sections = {"video": settings.video.model_dump(), method.name: method.model_dump()}
    sections |= {encoder.section: encoder.settings_without_weights() for encoder in encoders}
    general = {
        "methods": [method.name],
        "encoders": [encoder.section for encoder in encoders],
        "stream": settings.stream and settings.stream[:1],
        "seeds": [method.seed],
        "precision": settings.precision,
    }
    return general | {f"{section}.{name}": value for section, own in sections.items() for name, value in own.items()}
