"""Ridge regression with a Gaussian kernel, through landmarks."""

import torch
from torch import Tensor

RIDGE = 1.0
SHARPNESS = 0.5
"""The kernel is exp(-SHARPNESS · squared distance), for contexts whose mean squared length is 1."""


def squared_distances(first: Tensor, second: Tensor) -> Tensor:
    return torch.addmm(first.square().sum(1, keepdim=True) + second.square().sum(1), first, second.T, alpha=-2)


def kernel(contexts: Tensor, landmarks: Tensor) -> Tensor:
    """Both have been scaled by the root of SHARPNESS."""
    return (-squared_distances(contexts, landmarks)).exp()


class Moments:
    """The weighted sums that a regression needs. Their size does not grow with the steps."""

    def __init__(self, n_landmarks: int, n_classes: int, device: str) -> None:
        self._products = torch.zeros(1 + n_landmarks, 1 + n_landmarks + n_classes, dtype=torch.float64, device=device)

    def add(self, similarities: Tensor, targets: Tensor, counts: Tensor) -> None:
        inputs = torch.cat([similarities.new_ones(len(similarities), 1), similarities], dim=1).double()
        self._products.addmm_(inputs.T * counts, torch.cat([inputs, targets], dim=1))

    def solve(self, own_kernel: Tensor) -> tuple[Tensor, Tensor]:
        """Weights (M, C) and offsets (C,)."""
        scatter, right = self._products.clone().tensor_split([len(self._products)], dim=1)
        scatter[1:, 1:] += RIDGE * own_kernel
        scatter.diagonal()[1:] += 1e-3  # Landmarks of a still stretch are all alike.
        solution = torch.linalg.solve(scatter, right)
        return solution[1:], solution[0]
