"""Cross-validation: how often a classifier is right, and how far its probabilities can be trusted."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold

from rtw_tasks.api.answering.answers import SURE
from rtw_tasks.api.classifier import Classifier
from rtw_tasks.api.models.description import Validation
from rtw_tasks.api.results import Judged, count_results
from rtw_tasks.arrays import Array
from rtw_tasks.maths.calibration import fit_temperature, softmax
from rtw_tasks.methods.base import FoldScorer
from rtw_tasks.streams import References

FOLDS = 5
GROUP_DOUBT = 0.5
"""How much it counts against a label that the clip's own group contradicts it."""

Split = tuple[Array, Array]
"""The positions of the references to fit on, and of those to score."""


@dataclass
class HeldOut:
    """The answers for the clips that could be counted, each from a classifier that was fitted without its fold."""

    positions: Array
    """Among the references."""
    labels: Array
    scores: Array
    """(n, classes). Minus infinity marks a class that had no clip outside the fold."""
    folds: Array
    temperatures: dict[int, float | None]
    """Of each fold's classifier."""

    def are_right(self) -> Array:
        return self.scores.argmax(1) == self.labels

    def leads(self) -> Array:
        """By how much each clip's own class leads the best other one. It is negative for a wrong answer."""
        is_own = np.arange(self.scores.shape[1]) == self.labels[:, None]
        return self.scores[is_own] - np.where(is_own, -np.inf, self.scores).max(1)

    def temperature(self) -> float:
        return fit_temperature(self.scores, self.labels)

    def probabilities(self) -> Array:
        """A fold whose classifier has no temperature takes that of the other folds' answers, and never its own."""
        probabilities = np.zeros_like(self.scores)
        for fold, temperature in self.temperatures.items():
            inside = self.folds == fold
            if temperature is None and not inside.all():
                temperature = fit_temperature(self.scores[~inside], self.labels[~inside])
            if temperature is not None:
                probabilities[inside] = softmax(self.scores[inside] / temperature)
        return probabilities


class CrossValidation:
    """Folds of the references that a classifier was fitted on. Each group stays within one fold."""

    def __init__(self, classifier: Classifier, references: References) -> None:
        self.references = references
        self.splits = _splits(references)
        self._classifier = classifier

    def hold_out(self, splits: Iterable[Split]) -> HeldOut | None:
        """None where no clip can be counted."""
        labels = self.references.labels
        scores = np.full((len(labels), labels.max() + 1), -np.inf)
        folds, temperatures = np.full(len(labels), -1), {}
        for fold, (train, test) in enumerate(splits):
            classes = np.unique(labels[train])
            test = test[np.isin(labels[test], classes)]
            if len(test) and len(classes) > 1:
                scores[np.ix_(test, classes)], temperatures[fold] = self._score_fold(train, test)
                folds[test] = fold
        counted = np.flatnonzero(folds >= 0)
        if not len(counted):
            return None
        return HeldOut(counted, labels[counted], scores[counted], folds[counted], temperatures)

    def support(self, held_out: HeldOut) -> Array:
        """For each held-out clip, how well the others bear out its label. The lowest is the most doubtful.

        It is its class's lead, less what it trails by once the rest of its group has a say. A group can only count
        against a label, since all of a group may be labelled wrongly.
        """
        _, labels, groups = self.references
        leads_within = np.zeros(len(labels))
        if len(set(groups)) < len(groups):
            each_alone = self.references._replace(groups=np.arange(len(labels)))
            if within := self.hold_out(_splits(each_alone)):
                leads_within[within.positions] = within.leads()
        return held_out.leads() + GROUP_DOUBT * np.minimum(0, leads_within[held_out.positions])

    @cached_property
    def _score_fold(self) -> FoldScorer:
        return self._classifier.method.fold_scorer(self._classifier.states[0], self.references) or self._fit_and_score

    def _fit_and_score(self, train: Array, test: Array) -> tuple[Array, float | None]:
        classifier = Classifier.fit(self._classifier.method, self.references.subset(train))
        return classifier.scores(self.references.features.subset(test)), classifier.temperature


def hold_out(classifier: Classifier, references: References) -> HeldOut | None:
    validation = CrossValidation(classifier, references)
    return validation.hold_out(validation.splits)


def _splits(references: References) -> list[Split]:
    _, labels, groups = references
    n_folds = min(FOLDS, len(set(groups)), np.bincount(labels).max())
    if n_folds < 2 or not labels.any():
        return []
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # Of classes with fewer clips than folds.
        return list(StratifiedGroupKFold(n_folds, shuffle=True, random_state=0).split(labels, labels, groups))


def summarise(validation: CrossValidation, held_out: HeldOut, classes: list[str]) -> Validation:
    references = validation.references
    best, probabilities = held_out.scores.argmax(1), held_out.probabilities().max(1)
    judged = [
        Judged(
            video=references.features.ids[held_out.positions[row]],
            label=classes[held_out.labels[row]],
            taken_for=classes[best[row]],
            probability=round(float(probabilities[row]), 4) or None,
            sure=probabilities[row] >= SURE,
        )
        for row in np.argsort(validation.support(held_out), kind="stable")
    ]
    sizes = dict(zip(classes, np.bincount(references.labels).tolist(), strict=True))
    return Validation(
        **dict(count_results(judged, sizes)), folds=len(held_out.temperatures), suspects=[clip.video for clip in judged]
    )
