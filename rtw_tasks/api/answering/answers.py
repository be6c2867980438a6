"""What a model says about a clip."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np

from rtw_tasks.api.classifier import Classifier, Comparison
from rtw_tasks.api.models.description import Description, Reference
from rtw_tasks.arrays import Array
from rtw_tasks.maths.calibration import softmax
from rtw_tasks.streams import Features

BEST_CLASSES = 5
NEAREST = 3
FAR_LONGER = 5
SURE = 0.8
"""An answer with a smaller probability is uncertain."""


@dataclass
class Answer:
    video: str
    label: str | None = None
    probability: float | None = None
    """That the label is right. None for a model that had too few clips to hold any out."""
    uncertain: bool = True
    classes: list[dict[str, Any]] = field(default_factory=list)
    """The best, each with its `label`, `score` and `probability`."""
    nearest: list[dict[str, Any]] = field(default_factory=list)
    """The most similar references, each with its `video`, `label` and `similarity`."""
    error: str | None = None
    note: str | None = None
    unknown: bool = False
    """Whether the clip is unlike every reference. It is then also uncertain, and `label` is still the best class."""

    @property
    def verdict(self) -> str:
        if self.unknown:
            return f"unknown (closest to {self.label})"
        remarks = [] if self.probability is None else [f"{self.probability:.0%}"]
        remarks += ["uncertain"] if self.uncertain else []
        return f"{self.label} ({', '.join(remarks)})" if remarks else f"{self.label}"


def answers_for(names: list[str], queries: Features, classifier: Classifier, about: Description) -> list[Answer]:
    return answers_from(classifier.compare(queries), names, queries, classifier, about)


def answers_from(
    comparison: Comparison, names: list[str], queries: Features, classifier: Classifier, about: Description
) -> list[Answer]:
    are_unknown = classifier.novelty.are_unknown(queries).tolist() if classifier.novelty else [False] * len(queries)
    answers = []
    for row, (name, unknown) in enumerate(zip(names, are_unknown, strict=True)):
        classes = _best_classes(comparison.scores[row], classifier.temperature, about.classes)
        nearest = [
            {"video": reference.id, "label": reference.label, "similarity": similarity}
            for reference, similarity in islice(by_similarity(comparison, row, about), NEAREST)
        ]
        uncertain = unknown or not _is_sure(classes, about)
        best = classes[0]
        answers.append(Answer(name, best["label"], best["probability"], uncertain, classes, nearest, unknown=unknown))
    return answers


def by_similarity(comparison: Comparison, row: int, about: Description) -> Iterator[tuple[Reference, float]]:
    """The references that one query was compared with, the most similar first."""
    similarities = comparison.similarities[row]
    for column in np.argsort(-similarities, kind="stable"):
        yield about.references[comparison.positions[column]], round(float(similarities[column]), 4)


def note_on_length(seconds: float | None, about: Description) -> str | None:
    usual = about.clip_seconds
    if seconds and usual and seconds > max(FAR_LONGER * usual, usual + 10):
        return (
            f"It lasts {seconds:,.0f} s, and the references about {usual:,.1f} s. `rtw detect` finds the actions in it."
        )
    return None


def _best_classes(scores: Array, temperature: float | None, classes: list[str]) -> list[dict[str, Any]]:
    probabilities = softmax(scores[None].astype(float) / temperature)[0].round(4).tolist() if temperature else None
    return [
        {
            "label": classes[number],
            "score": round(float(scores[number]), 4),
            "probability": probabilities[number] if probabilities else None,
        }
        for number in np.argsort(-scores, kind="stable")[:BEST_CLASSES]
    ]


def _is_sure(classes: list[dict[str, Any]], about: Description) -> bool:
    if about.least_lead is not None:
        return classes[0]["score"] - classes[1]["score"] >= about.least_lead
    return (classes[0]["probability"] or 0) >= SURE
