"""The detector: fitting it, cross-validating it, and finding events with it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from rtw_tasks.arrays import Array, evenly_spaced
from rtw_tasks.detection.context import Projection
from rtw_tasks.detection.decoding import Track, tracks_of
from rtw_tasks.detection.labels import Labelled
from rtw_tasks.detection.scorer import Lesson, Projected, Scorer
from rtw_tasks.recordings import STEP_RATE, Event
from rtw_tasks.records import Record
from rtw_tasks.streams import Features, Stream

FOLDS = 4
_STEPS_FOR_PROJECTIONS = 20_000
_ENOUGH_BLANK_STEPS = 10 * STEP_RATE


class Recording(NamedTuple):
    streams: Projected
    labels: Labelled
    group: int


class Findings(NamedTuple):
    events: list[Event]
    unfamiliar_share: float
    """Of the recording's time: what is blank or unlike all that was learned, and so was taken as background."""


class Detector(Record):
    classes: list[str]
    projections: dict[str, Projection]
    scorer: Scorer
    tracks: list[Track]
    knows_blank: bool
    """Whether it learned from enough blank pictures to judge them. They may be a class, such as lights off."""

    def project(self, streams: Mapping[str, Array]) -> Projected:
        """Any steps of a recording. A long one is best projected piece by piece, and then joined."""
        return {name: projection(streams[name]) for name, projection in self.projections.items()}

    def detect(self, streams: Projected, device: str = "cpu") -> list[Event]:
        return self.examine(streams, device).events

    def examine(self, streams: Projected, device: str = "cpu") -> Findings:
        scores, is_unfamiliar = self.scorer.scores(streams, device)
        if not self.knows_blank:
            is_unfamiliar |= _is_blank(self.projections, streams)
        scores[is_unfamiliar] = 0
        events = sorted(
            Event(start / STEP_RATE, stop / STEP_RATE, self.classes[number], round(probability, 2))
            for track in self.tracks
            for start, stop, number, probability in track.find(scores)
            # A chain that has never seen background may not stay in it, even where all scores are zero.
            if is_unfamiliar[start:stop].mean() < 0.5
        )
        return Findings(events, float(is_unfamiliar.mean()))


class Fitter(NamedTuple):
    """What all fits on some recordings share. None of it depends on the labels' times."""

    classes: list[str]
    projections: dict[str, Projection]
    device: str

    @classmethod
    def of(cls, recordings: Features, streams: Sequence[Stream], classes: list[str], device: str) -> Self:
        most = max(1, _STEPS_FOR_PROJECTIONS // len(recordings))
        projections = {
            stream.name: Projection.fit(
                steps[evenly_spaced(len(steps), most)] for steps in recordings.streams[stream.name]
            )
            for stream in streams
        }
        return cls(classes, projections, device)

    def project(self, recordings: Features) -> list[Projected]:
        return [
            {name: projection(recordings.streams[name][position]) for name, projection in self.projections.items()}
            for position in range(len(recordings))
        ]

    def fit(self, recordings: Sequence[Recording]) -> Detector:
        lessons, stretches = [], []
        for streams, labels, _ in recordings:
            if len(steps := np.flatnonzero(labels.watched)):
                lessons.append(Lesson(streams, steps, labels.targets(self.classes)[steps]))
                stretches += np.split(lessons[-1].targets, np.flatnonzero(np.diff(steps) > 1) + 1)
        scorer = Scorer.fit(lessons, self.device)
        blank_steps = sum(_is_blank(self.projections, lesson.streams)[lesson.steps].sum() for lesson in lessons)
        return Detector(
            classes=self.classes,
            projections=self.projections,
            scorer=scorer,
            tracks=tracks_of(stretches),
            knows_blank=bool(blank_steps >= _ENOUGH_BLANK_STEPS),
        )

    def held_out_events(self, recordings: Sequence[Recording]) -> list[list[Event]]:
        """For each recording, what a detector finds in its watched time without having learned from it."""
        found: list[list[Event]] = [[] for _ in recordings]
        for inside in _folds(recordings):
            others = [r._replace(labels=r.labels.within(~steps)) for r, steps in zip(recordings, inside, strict=True)]
            if not any(recording.labels.watched.any() for recording in others):
                continue
            detector = self.fit(others)
            for events, (streams, labels, _), steps in zip(found, recordings, inside, strict=True):
                if steps.any():
                    events += filter(labels.within(steps).is_watched, detector.detect(streams, self.device))
        return list(map(sorted, found))


def _is_blank(projections: Mapping[str, Projection], streams: Projected) -> Array:
    return np.any([projection.is_blank(streams[name]) for name, projection in projections.items()], axis=0)


def is_split_in_time(recordings: Sequence[Recording]) -> bool:
    """With one group, the folds are stretches of time."""
    return len({recording.group for recording in recordings}) < 2


def _folds(recordings: Sequence[Recording]) -> Iterator[list[Array]]:
    """For each fold, which steps of each recording it holds. Groups take turns, in their order."""
    if is_split_in_time(recordings):
        watched = np.concatenate([recording.labels.watched for recording in recordings])
        fold_of_step = np.minimum(FOLDS - 1, watched.cumsum() * FOLDS // watched.sum())
        folds = np.split(fold_of_step, np.cumsum([len(recording.labels.watched) for recording in recordings])[:-1])
    else:
        turns = {group: turn for turn, group in enumerate(dict.fromkeys(r.group for r in recordings))}
        folds = [np.full(len(r.labels.watched), turns[r.group] % FOLDS, np.int8) for r in recordings]
    for fold in range(max(steps.max() for steps in folds) + 1):
        yield [steps == fold for steps in folds]
