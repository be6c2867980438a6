"""From kernels to class scores. All that is chosen here is chosen on held-out scores."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rtw_tasks.arrays import Array
from rtw_tasks.maths import ridge
from rtw_tasks.maths.calibration import can_be_held_out, fit_offsets_and_temperature, fit_temperature
from rtw_tasks.maths.search import Point, minimise

MOST_HELD_OUT = 2048
MOST_FOR_WEIGHTS = 1024
PRIOR_DOUBLINGS = 1.5
"""The standard deviation of a stream's weight about its prior, before any held-out clip is seen."""
_LEAST_VARIANCE = 1e-5
"""Less is what rounding leaves."""


class ReadOut(NamedTuple):
    """Scores are `similarities @ weights + offsets`."""

    weights: Array
    offsets: Array
    temperature: float | None
    """None where no clip could be held out."""


def fit_read_out(
    kernel: Tensor,
    similarities: Callable[[Array], Tensor],
    labels: Array,
    groups: Array,
    penalty: float,
    others: Iterable[ridge.Sums] = (),
) -> ReadOut:
    """The first M references are the landmarks, with the (M, M) `kernel`. The `others` sum up all the rest.

    `similarities` gives those of the rest to the landmarks. It is asked only for positions in `held_out_rows`.
    """
    n_landmarks, sizes = len(kernel), np.bincount(labels)
    targets = torch.eye(len(sizes), device=kernel.device)
    regression = ridge.Regression(kernel, targets[labels[:n_landmarks].tolist()], others, penalty)
    weights, offsets = regression.weights.cpu().numpy(), regression.offsets.cpu().numpy()

    rows, split_groups = _rows_to_hold_out(labels, groups)
    usable = can_be_held_out(labels, split_groups)[rows]
    if len(sizes) < 2 or not usable.any():
        return ReadOut(weights, offsets, None)
    landmarks, others_held = rows[rows < n_landmarks], rows[rows >= n_landmarks]
    inputs = [kernel[landmarks], *([similarities(others_held)] if len(others_held) else [])]
    held_out = regression.held_out(rows, torch.cat(inputs), targets[labels[rows]], split_groups[rows]).cpu().numpy()
    calibration = fit_offsets_and_temperature(held_out[usable], labels[rows][usable], sizes)
    temperature: float | None = calibration.temperature
    # The clips of a class that is all one group vouch for each other, which must not make the answers look sure.
    independent = can_be_held_out(labels, groups)[rows] & (np.bincount(groups)[groups[rows]] <= MOST_HELD_OUT)
    if (independent != usable).any():
        scores = held_out[independent] + calibration.offsets
        temperature = fit_temperature(scores, labels[rows][independent]) if independent.any() else None
    return ReadOut(weights, (offsets + calibration.offsets).astype(np.float32), temperature)


def held_out_rows(labels: Array, groups: Array) -> Array:
    """The positions of the references that a read-out is calibrated on."""
    return _rows_to_hold_out(labels, groups)[0]


def _rows_to_hold_out(labels: Array, groups: Array) -> tuple[Array, Array]:
    """The positions of the first whole groups that fit, and a number for every reference's group.

    Where a class is all one group, or a group is too large, the clips are held out one at a time. That still shows
    where a class's boundary lies.
    """
    alone = ~can_be_held_out(labels, groups) | (np.bincount(groups)[groups] > MOST_HELD_OUT)
    split_groups = np.where(alone, groups.max() + 1 + np.arange(len(groups)), groups)
    numbers, first_rows, sizes = np.unique(split_groups, return_index=True, return_counts=True)
    order = np.argsort(first_rows)
    chosen = numbers[order][sizes[order].cumsum() <= MOST_HELD_OUT]
    return np.flatnonzero(np.isin(split_groups, chosen)), split_groups


class Mix(NamedTuple):
    kernel: Tensor
    shares: Array
    """Of the kernel's variance, for each stream."""
    factors: Array
    """Of each stream's own kernel. They sum to 1."""


def mix_streams(kernels: Sequence[Tensor], priors: Array, labels: Array, groups: Array, penalty: float) -> Mix:
    """A stream that is the same for all clips gets no share, unless all streams are."""
    variances = np.array([variance(kernel) for kernel in kernels])
    used = np.flatnonzero((variances > _LEAST_VARIANCE) | (variances.max() <= _LEAST_VARIANCE)).tolist()
    shares = np.zeros(len(kernels))
    shares[used] = weigh_streams([kernels[number] for number in used], priors[used], labels, groups, penalty)
    factors = shares / variances
    factors /= factors.sum()
    mixed = factors[0].item() * kernels[0]
    for factor, kernel in zip(factors[1:].tolist(), kernels[1:], strict=True):
        mixed += factor * kernel
    return Mix(mixed, shares, factors)


def weigh_streams(kernels: Sequence[Tensor], priors: Array, labels: Array, groups: Array, penalty: float) -> Array:
    """Each stream's share of the kernel: the most probable, given its prior and the held-out clips' labels.

    With few clips the shares stay near the priors, and with many the held-out log loss decides.
    """
    trial = _Trial(kernels, labels, groups, penalty)
    if len(kernels) == 1 or not trial.is_possible:
        return priors / priors.sum()

    def shares(doublings: Point) -> Array:
        weights = priors * 2 ** np.array(doublings)
        return weights / weights.sum()

    def surprise(doublings: Point) -> float:
        return trial.total_loss(shares(doublings)) + np.square(doublings).sum() / (2 * PRIOR_DOUBLINGS**2)

    return shares(minimise(surprise, [0.0] * len(kernels), steps=(1.0,)))


def accuracies_alone(kernels: Sequence[Tensor], labels: Array, groups: Array, penalty: float) -> list[float | None]:
    """The held-out accuracy of each stream by itself, in percent."""
    trial = _Trial(kernels, labels, groups, penalty)
    return [trial.accuracy(shares) if trial.is_possible else None for shares in np.eye(len(kernels))]


def variance(kernel: Tensor) -> float:
    """Of the clips in the kernel's feature space. Divided by it, the kernels of all streams are on one scale."""
    return max(_LEAST_VARIANCE, (kernel.diagonal().mean() - kernel.mean()).item())


class _Trial:
    """Held-out scores of the first clips, for any mix of the streams."""

    def __init__(self, kernels: Sequence[Tensor], labels: Array, groups: Array, penalty: float) -> None:
        first = slice(MOST_FOR_WEIGHTS)
        self._kernels = torch.stack([kernel[first, first] / variance(kernel) for kernel in kernels], dim=-1)
        self._labels = np.unique(labels[first], return_inverse=True)[1]
        self._groups, self._penalty = groups[first], penalty
        self._usable = can_be_held_out(self._labels, self._groups)
        self.is_possible = self._labels.any() and self._usable.any()

    def total_loss(self, shares: Array) -> float:
        return self._calibrated(shares)[1] * self._usable.sum()

    def accuracy(self, shares: Array) -> float:
        return 100 * float((self._calibrated(shares)[0].argmax(1) == self._labels[self._usable]).mean())

    def _calibrated(self, shares: Array) -> tuple[Array, float]:
        sizes, kernel = np.bincount(self._labels), self._kernels @ self._kernels.new_tensor(shares)
        targets = torch.eye(len(sizes), device=kernel.device)[self._labels]
        scores = ridge.held_out_scores(kernel, targets, self._groups, self._penalty).cpu().numpy()[self._usable]
        calibration = fit_offsets_and_temperature(scores, self._labels[self._usable], sizes)
        return scores + calibration.offsets, calibration.loss
