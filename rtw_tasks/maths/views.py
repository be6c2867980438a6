"""Four views of a clip's whitened steps, and how alike two clips are in each."""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.nn.functional import normalize

from rtw_tasks.arrays import blocks
from rtw_tasks.maths.similarity import similarity
from rtw_tasks.maths.steps import directions, whitener

_REFERENCES_AT_ONCE = 240
_REFERENCES_ON_A_CPU = 60
"""Larger products are given fresh memory by the system each time, which takes as long as computing them."""


def motion(steps: Tensor) -> Tensor:
    """(B, T, d) less each clip's mean. That of a still clip is zero, and not what rounding leaves."""
    moving = steps - steps.mean(1, keepdim=True)
    return moving * (moving.norm(dim=(1, 2), keepdim=True) > 1e-4 * steps.norm(dim=(1, 2), keepdim=True))


def fit_whitening(blocks: Iterable[Tensor], shrinkage: float) -> tuple[Tensor, Tensor]:
    """Blocks (B, T, d) -> the mean (d,), and the (d, d) matrix that whitens the covariance within clips."""
    means, scatter = [], torch.zeros(())
    for steps in blocks:
        means.append(steps.mean(1))
        moving = motion(steps).flatten(0, 1)
        scatter = scatter + moving.T @ moving
    return torch.cat(means).mean(0), whitener(scatter, shrinkage)


def subspace_and_path(steps: Tensor, power: float, dim: int, smoother: Tensor) -> tuple[Tensor, Tensor]:
    """(B, T, d) -> a subspace (B, dim, d) and a path (B, D), each scaled so that a clip's similarity to itself is 1.

    A subspace forgets signs and order. The path keeps both.
    """
    basis, rotation = directions(normalize(steps.flatten(1), eps=1e-30).view_as(steps), power)
    leading = basis[:, :dim]
    size = (leading @ leading.mT).norm(dim=(1, 2), keepdim=True).sqrt()
    return leading / size.clamp(min=1e-30), normalize((smoother @ rotation @ basis).flatten(1), dim=1)


def compare(queries: Tensor, references: Tensor) -> Tensor:
    """Two sets of subspaces or of paths -> (Q, P) in float32."""
    queries = queries.to(references.dtype)
    if queries.ndim == 2:
        return (queries @ references.T).float()
    dim = references.shape[1]
    parts = references.split(_REFERENCES_ON_A_CPU if references.is_cpu else _REFERENCES_AT_ONCE)
    return dim * torch.cat([similarity(queries, part, dim) for part in parts], dim=1)


def compare_among(views: Tensor) -> Tensor:
    """As `compare(views, views)`, for half the work."""
    kernel = views.new_empty((len(views), len(views)), dtype=torch.float32)
    for block in blocks(len(views), _REFERENCES_AT_ONCE):
        kernel[: block.stop, block] = compare(views[: block.stop], views[block])
        kernel[block, : block.start] = kernel[: block.start, block].T
    return kernel
