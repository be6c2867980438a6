"""A step in its context: each stream's leading directions, averaged over spans of time before and after it."""

from collections.abc import Iterable
from typing import Self

import numpy as np
import torch
from torch import Tensor

from rtw_tasks.arrays import Array, blocks
from rtw_tasks.records import Record

DIMENSIONS = 96
SHRINKAGE = 16
Spans = tuple[tuple[int, int], ...]
"""In steps from the step itself, with the end left out."""
_BEFORE = ((-96, -40), (-40, -18), (-18, -8), (-8, -3), (-3, 0))
SPANS: Spans = (*_BEFORE, (-1, 2), *((1 - stop, 1 - start) for start, stop in reversed(_BEFORE)))
REACHES = (slice(3, -3), slice(2, -2), slice(None))
"""The spans that a detector may use: those within 2, 4.5 or 24 seconds."""
USUAL_LENGTHS = (0.5, 1.5)
_STEPS_AT_ONCE = 4096
_ROUNDING = 0.002


class Projection(Record):
    """Onto one stream's leading directions, partly whitened."""

    mean: np.ndarray
    directions: np.ndarray
    usual_lengths: tuple[float, float] = (1, 1)
    """A step with a length between these gets the length 1, and others stay short or long. (1, 1) changes none."""

    @classmethod
    def fit(cls, samples: Iterable[Array]) -> Self:
        """From blocks of steps (n, d)."""
        steps = torch.from_numpy(np.concatenate(list(samples))).float()
        mean = steps.mean(0)
        energies, vectors = torch.linalg.eigh(((steps - mean).T @ (steps - mean)).double() / len(steps))
        energies, vectors = energies[-DIMENSIONS:].clamp(min=0), vectors[:, -DIMENSIONS:]
        gains = (energies + SHRINKAGE * energies.mean() + 1e-12).rsqrt()
        # A step's expected squared length becomes 1, so that all streams are on one scale.
        gains /= (energies * gains**2).sum().clamp(min=1e-6).sqrt()
        return cls(mean=mean.numpy(), directions=(vectors * gains).float().numpy(), usual_lengths=USUAL_LENGTHS)

    def __call__(self, steps: Array) -> Array:
        """(T, d) -> float16 (T, dimensions)."""
        mean, directions = torch.from_numpy(self.mean), torch.from_numpy(self.directions)
        parts = []
        for block in blocks(len(steps), _STEPS_AT_ONCE):
            projected = (torch.from_numpy(steps[block]).float() - mean) @ directions
            parts.append(projected / projected.norm(dim=1, keepdim=True).clamp(*self.usual_lengths))
        return torch.cat(parts).clamp(-1e3, 1e3).half().numpy()

    def is_blank(self, projected: Array) -> Array:
        """For each step, whether its features were all zero, as the motion stream's are for a picture of one colour."""
        blank = self(np.zeros((1, len(self.mean)), np.float32))
        candidates = np.flatnonzero(np.abs(projected[:, -1] - blank[0, -1]) < _ROUNDING)
        is_blank = np.zeros(len(projected), bool)
        is_blank[candidates] = (np.abs(projected[candidates] - blank) < _ROUNDING).all(1)
        return is_blank


def in_context(projected: Array, steps: Array, spans: Spans) -> Tensor:
    """(T, d), and n of its steps in order -> (n, spans · d). A span that lies outside has the nearest step."""
    bounds = np.array(spans)
    starts = np.clip(steps[:, None] + bounds[:, 0], 0, len(projected) - 1)
    stops = np.clip(steps[:, None] + bounds[:, 1], starts + 1, len(projected))
    first = starts.min()
    sums = torch.from_numpy(projected[first : stops.max()]).double().cumsum(0)
    sums = torch.cat([sums.new_zeros(1, sums.shape[1]), sums])
    totals = (sums[stops - first] - sums[starts - first]).float()
    return (totals / torch.from_numpy(stops - starts)[:, :, None]).flatten(1)
