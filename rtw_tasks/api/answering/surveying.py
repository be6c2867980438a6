"""A model put to the recordings that a user gives, and compared with their labels where they have any."""

import math

from rtw_tasks.api.answering.given_recordings import GivenRecordings
from rtw_tasks.api.answering.prediction import detect_in_process
from rtw_tasks.api.models.model import Model
from rtw_tasks.datasets.manifest import examples
from rtw_tasks.detection.labels import Labelled, as_far_as_labelled
from rtw_tasks.errors import RTWError
from rtw_tasks.pipeline.labelled_recordings import labels_of
from rtw_tasks.pipeline.recordings import refuse_late_times
from rtw_tasks.recordings import STEP_RATE, Detection, event_classes
from rtw_tasks.report.events import Examined, Survey
from rtw_tasks.settings.schema import Settings
from rtw_tasks.store.store import Store


def survey(model: Model, settings: Settings, store: Store, given: GivenRecordings) -> Survey:
    found = detect_in_process(model, settings, model.encoders(settings), store, list(given.files.values()))
    detections = dict(zip(given.files, found, strict=True))
    for location, error in given.errors.items():
        detections[location].error = error
    labels, notes = _labels(given, detections)
    learned_from = {reference.location for reference in model.description.references}
    if seen := [own.name for location, own in labels.items() if location in learned_from]:
        notes.append(f"The model was fitted on {examples(seen)}, so F1 is higher than on new recordings.")
    recordings = [Examined(location, detection, labels.get(location)) for location, detection in detections.items()]
    return Survey(event_classes(model.description.classes), recordings, given.notes + notes)


def _labels(given: GivenRecordings, detections: dict[str, Detection]) -> tuple[dict[str, Labelled], list[str]]:
    """By location, with what was assumed of them. Labels that cannot be right are no reason to lose the events."""
    labels, notes = {}, []
    for location, distinct in given.ranges.items():
        detection, ranges = detections[location], list(distinct.values())
        if detection.error or not detection.duration or not any(entry.label for entry in ranges):
            continue
        try:
            refuse_late_times(ranges, detection.duration)
            labels[location] = labels_of(detection.video, ranges, math.ceil(detection.duration * STEP_RATE))
        except RTWError as error:
            notes.append(f"The labels of {detection.video} are not used. {error}")
    trimmed, parts = as_far_as_labelled(list(labels.values()))
    if parts:
        notes.append(f"Labelling seems to cover only a part, so this time is not counted: {examples(parts)}.")
    return dict(zip(labels, trimmed, strict=True)), notes
