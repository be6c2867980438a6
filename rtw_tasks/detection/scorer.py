"""A score for each step and class, learned from a sample of the labelled steps."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from rtw_tasks.arrays import Array, blocks
from rtw_tasks.detection import trial
from rtw_tasks.detection.context import SPANS, Spans, in_context
from rtw_tasks.detection.regression import SHARPNESS, Moments, kernel
from rtw_tasks.records import Record

LANDMARKS = 1500
MOST_STEPS = 60_000
"""Of more labelled time than this, a sample is used, in which rare classes keep all their steps."""
UNFAMILIAR = 0.02
"""A step is unlike all that was learned if its kernel with every landmark is below this. About 0.7 is usual."""
_BLOCK = 2048

Projected = Mapping[str, Array]
"""One recording: (steps, dimensions) by stream."""


class Lesson(NamedTuple):
    """One recording to learn from."""

    streams: Projected
    steps: Array
    """The watched ones."""
    targets: Array
    """(those steps, classes)."""


class Scorer(Record):
    spans: Spans
    shares: dict[str, float]
    """Each stream's share of the distance between two steps."""
    scales: dict[str, float]
    landmarks: np.ndarray
    weights: np.ndarray
    offsets: np.ndarray

    @classmethod
    def fit(cls, lessons: Sequence[Lesson], device: str) -> Self:
        sampler, names = _Sampler(lessons), list(lessons[0].streams)
        block_contexts, block_targets, block_counts = zip(*sampler.draw(trial.STEPS, SPANS), strict=True)
        contexts = [torch.cat(parts) for parts in zip(*block_contexts, strict=True)]
        trials = trial.Trial(contexts, torch.cat(block_targets), torch.cat(block_counts))
        reach = trials.best_reach()
        spans, shares = SPANS[reach], trials.best_shares(reach)
        scales = np.sqrt(SHARPNESS * shares / trials.sizes(reach)).tolist()

        def scaled(contexts: list[Tensor]) -> Tensor:
            return torch.cat([scale * context for scale, context in zip(scales, contexts, strict=True)], 1).to(device)

        landmarks = torch.cat([scaled(block.contexts) for block in sampler.draw(LANDMARKS, spans)]).half().float()
        moments = Moments(len(landmarks), lessons[0].targets.shape[1], device)
        for block in sampler.draw(MOST_STEPS, spans):
            moments.add(kernel(scaled(block.contexts), landmarks), block.targets.to(device), block.counts.to(device))
        weights, offsets = moments.solve(kernel(landmarks, landmarks))
        return cls(
            spans=spans,
            shares=dict(zip(names, shares.tolist(), strict=True)),
            scales=dict(zip(names, scales, strict=True)),
            landmarks=landmarks.half().cpu().numpy(),
            weights=weights.cpu().numpy(),
            offsets=offsets.cpu().numpy(),
        )

    def scores(self, streams: Projected, device: str) -> tuple[Array, Array]:
        """(steps, classes): about how likely each class is to be going on. They may stray below 0 and above 1.

        Also gives whether each step is unfamiliar. The scores of such a step are little more than the offsets.
        """
        landmarks, weights = (torch.from_numpy(array).to(device) for array in (self.landmarks, self.weights))
        steps, landmarks = np.arange(len(streams[next(iter(self.scales))])), landmarks.float()
        # Filled in place: small results that are kept between large temporaries stop their memory from being reused.
        scores, nearest = np.empty((len(steps), len(self.offsets)), np.float32), np.empty(len(steps), np.float32)
        for block in blocks(len(steps), _BLOCK):
            contexts = [
                scale * in_context(streams[name], steps[block], self.spans) for name, scale in self.scales.items()
            ]
            similarities = kernel(torch.cat(contexts, dim=1).to(device), landmarks)
            scores[block] = (similarities.double() @ weights).cpu().numpy() + self.offsets
            nearest[block] = similarities.amax(1).cpu().numpy()
        return scores, nearest < UNFAMILIAR


class _Steps(NamedTuple):
    contexts: list[Tensor]
    """By stream."""
    targets: Tensor
    counts: Tensor
    """How many steps each one stands for."""


class _Sampler:
    """Draws steps, evenly spread in time, so that every combination of classes gets a fair part."""

    def __init__(self, lessons: Sequence[Lesson]) -> None:
        self._lessons = lessons
        packed = np.concatenate([np.packbits(lesson.targets, axis=1) for lesson in lessons])
        self._kinds = np.unique(packed.view(f"V{packed.shape[1]}")[:, 0], return_inverse=True)[1]

    def draw(self, most: int, spans: Spans) -> Iterator[_Steps]:
        """In blocks."""
        sizes = np.bincount(self._kinds)
        taken = _apportion(sizes, most)
        counts = np.zeros(len(self._kinds), np.float32)
        for kind in np.flatnonzero(taken):
            middles = (np.arange(taken[kind]) + 0.5) * sizes[kind] / taken[kind]
            counts[np.flatnonzero(self._kinds == kind)[middles.astype(int)]] = sizes[kind] / taken[kind]
        ends = np.cumsum([len(lesson.steps) for lesson in self._lessons])
        for lesson, own_counts in zip(self._lessons, np.split(counts, ends[:-1]), strict=True):
            chosen = np.flatnonzero(own_counts)
            for rows in (chosen[block] for block in blocks(len(chosen), _BLOCK)):
                contexts = [in_context(projected, lesson.steps[rows], spans) for projected in lesson.streams.values()]
                targets = torch.from_numpy(lesson.targets[rows]).float()
                yield _Steps(contexts, targets, torch.from_numpy(own_counts[rows]))


def _apportion(sizes: Array, most: int) -> Array:
    """How many to take of each kind: about `most` in all, by the square roots of the sizes, and none twice."""
    low, high = 0.0, float(sizes.max())
    for _ in range(40):
        middle = (low + high) / 2
        low, high = (middle, high) if np.minimum(sizes, middle * np.sqrt(sizes)).sum() <= most else (low, middle)
    return np.minimum(sizes, low * np.sqrt(sizes)).round().astype(int)
