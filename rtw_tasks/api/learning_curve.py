"""Whether more clips would help: the same cross-validation, with fewer references to learn from."""

import math
from statistics import fmean

import numpy as np

from rtw_tasks.api.models.description import CurvePoint
from rtw_tasks.api.validation import CrossValidation, HeldOut
from rtw_tasks.arrays import Array
from rtw_tasks.intervals import Z
from rtw_tasks.streams import References

SHARES = (1 / 8, 1 / 4, 1 / 2)


def measure_curve(validation: CrossValidation, with_all: HeldOut) -> list[CurvePoint]:
    """Every class keeps a clip, so all points are measured on the same held-out clips."""
    n_all = fmean(len(train) for train, _ in validation.splits)
    right_by_size: dict[float, Array] = {}
    for share in SHARES:
        splits = [
            (_share_of_each_class(validation.references, train, share, seed=fold), test)
            for fold, (train, test) in enumerate(validation.splits)
        ]
        size = fmean(len(train) for train, _ in splits)
        if size < n_all and size not in right_by_size and (held_out := validation.hold_out(splits)):
            right_by_size[size] = held_out.are_right()
    right_by_size[n_all] = with_all.are_right()

    groups = validation.references.groups[with_all.positions]
    points: list[CurvePoint] = []
    before: Array | None = None
    for size, right in right_by_size.items():
        interval = None if before is None else gain_interval(before, right, groups)
        points.append(CurvePoint(n_clips=size, accuracy=100 * right.mean(), gain_interval=interval))
        before = right
    return points


def _share_of_each_class(references: References, positions: Array, share: float, seed: int) -> Array:
    """A group is used up before the next is begun, as someone who had recorded less would have fewer groups."""
    turn_of_group = np.random.default_rng(seed).permutation(references.groups.max() + 1)
    in_turn = positions[np.argsort(turn_of_group[references.groups[positions]], kind="stable")]
    labels = references.labels[in_turn]
    by_class = (in_turn[labels == label] for label in np.unique(labels))
    return np.sort(np.concatenate([members[: math.ceil(share * len(members))] for members in by_class]))


def gain_interval(before: Array, after: Array, groups: Array) -> tuple[float, float]:
    """In points, from which of the same clips were right.

    One imagined gain and one loss keep a few clips that agree from looking conclusive. Where the clips of a group
    change together, they are less evidence than as many unrelated ones.
    """
    changes = np.append(after.astype(float) - before, [1, -1])
    deviations = changes - changes.mean()
    with_imagined = np.append(groups, groups.max() + np.array([1, 2]))
    spread = max(np.linalg.norm(deviations), np.linalg.norm(np.bincount(with_imagined, deviations)))
    error = float(spread) / len(changes)
    return 100 * (changes.mean() - Z * error), 100 * (changes.mean() + Z * error)
