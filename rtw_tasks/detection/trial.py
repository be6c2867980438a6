"""Choosing how far the detector looks and how much each stream counts, by trials on a sample of the steps."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from rtw_tasks.arrays import Array
from rtw_tasks.detection.context import REACHES, SPANS
from rtw_tasks.detection.regression import SHARPNESS, Moments, squared_distances
from rtw_tasks.maths.search import Point, minimise

STEPS, LANDMARKS, FOLDS = 3000, 400, 4
PRIOR_DOUBLINGS = 1.5
STEPS_WORTH_ONE = 20
"""Neighbouring steps say much the same, so this many count as one against the prior of equal shares."""


class Trial:
    """Stretches of time are held out in turn.

    `contexts` has (steps, all spans · d) for each stream, and `counts` says how many steps each one stands for.
    """

    def __init__(self, contexts: Sequence[Tensor], targets: Tensor, counts: Tensor) -> None:
        self._contexts = [context.unflatten(1, (len(SPANS), -1)) for context in contexts]
        self._targets, self._counts = targets, counts
        self._landmarks = torch.linspace(0, len(targets) - 1, min(LANDMARKS, len(targets))).long()
        self._can_judge = len(targets) >= 10 * FOLDS

    def best_reach(self) -> slice:
        """Far spans help where actions keep to an order, and only mislead where they do not."""
        if not self._can_judge:
            return REACHES[0]
        return min(REACHES, key=lambda reach: self._error(self._distances(reach).mean(-1)))

    def best_shares(self, reach: slice) -> Array:
        """Each stream's most probable share of the distance between two steps."""
        doublings: Point = (0.0,) * len(self._contexts)
        if len(self._contexts) > 1 and self._can_judge:
            distances = self._distances(reach)
            evidence = min(len(self._targets), float(self._counts.sum()) / STEPS_WORTH_ONE)

            def surprise(doublings: Point) -> float:
                error = self._error(distances @ distances.new_tensor(_shares(doublings)))
                return evidence * np.log(error) + np.square(doublings).sum() / (2 * PRIOR_DOUBLINGS**2)

            doublings = minimise(surprise, doublings, steps=(1.0,))
        return _shares(doublings)

    def sizes(self, reach: slice) -> Array:
        """Each stream's mean squared length."""
        totals = [float(self._counts @ context[:, reach].square().sum((1, 2))) for context in self._contexts]
        return np.maximum(1e-6, np.array(totals) / float(self._counts.sum()))

    def _distances(self, reach: slice) -> Tensor:
        """(steps, landmarks, streams), squared and with all streams on one scale."""
        contexts = (context[:, reach].flatten(1) for context in self._contexts)
        distances = torch.stack([squared_distances(own, own[self._landmarks]) for own in contexts], dim=-1)
        return distances / distances.new_tensor(self.sizes(reach))

    def _error(self, distances: Tensor) -> float:
        kernel, targets, landmarks = (-SHARPNESS * distances).exp(), self._targets, self._landmarks
        fold_of = torch.arange(len(targets)) * FOLDS // len(targets)
        error = 1e-9
        for fold in range(FOLDS):
            train, kept = fold_of != fold, fold_of[landmarks] != fold
            moments = Moments(int(kept.sum()), targets.shape[1], "cpu")
            moments.add(kernel[train][:, kept], targets[train], torch.ones(int(train.sum())))
            weights, offsets = moments.solve(kernel[landmarks[kept]][:, kept])
            error += float((kernel[~train][:, kept].double() @ weights + offsets - targets[~train]).square().sum())
        return error


def _shares(doublings: Point) -> Array:
    weights = 2 ** np.array(doublings)
    return weights / weights.sum()
