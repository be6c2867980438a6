"""How `rtw_plus` compares the clips of one stream: retimed, whitened, and through four views."""

from __future__ import annotations

import math
from typing import Self

import numpy as np
from pydantic import Field

from rtw_tasks import maths
from rtw_tasks.arrays import blocks
from rtw_tasks.compute import Compute
from rtw_tasks.lazy import torch
from rtw_tasks.records import Record
from rtw_tasks.streams import Sequences

BLOCK = 240
_MIN_SPREAD = 2e-3
_STANDARDISE_ON = 1000


class ViewRecipe(Record):
    """One set of values for all data. A fitted model carries its own, so a later change leaves that model alone."""

    steps: int = 16
    by_change: float = 0.8
    min_width: int = 64
    """Narrower steps would span their whole space, so neighbouring ones are joined, as in a TE feature."""
    shrinkage: float = 8
    motion_dim: int = 6
    motion_power: float = 0.75
    path_dim: int = 4
    path_width: float = 0.25
    view_weights: dict[str, float] = Field(default={"subspace": 1, "path": 1, "motion": 1, "motion_path": 0.5})

    def retimed(self, sequences: Sequences, compute: Compute) -> torch.Tensor:
        """(B, steps, d)."""
        joined = min(self.steps, math.ceil(self.min_width / sequences[0].shape[1]))
        precise = (torch.from_numpy(sequence).float().numpy() for sequence in sequences)
        steps = np.stack(
            [maths.steps.retime(sequence, self.steps + joined - 1, self.by_change) for sequence in precise]
        )
        return torch.from_numpy(steps).to(compute.device).unfold(1, joined, 1).flatten(2)


class Viewer(Record):
    """What turns a sequence into its views."""

    recipe: ViewRecipe
    mean: np.ndarray
    whitener: np.ndarray

    def views(self, sequences: Sequences, compute: Compute) -> dict[str, torch.Tensor]:
        recipe = self.recipe
        mean, whitener = (torch.from_numpy(array).to(compute.device) for array in (self.mean, self.whitener))
        steps = (recipe.retimed(sequences, compute) - mean) @ whitener
        smoother = maths.steps.smoother(recipe.steps, recipe.path_width, recipe.path_dim).to(compute.device)
        views = {}
        views["subspace"], views["path"] = maths.views.subspace_and_path(steps, 0, recipe.steps, smoother)
        views["motion"], views["motion_path"] = maths.views.subspace_and_path(
            maths.views.motion(steps), recipe.motion_power, recipe.motion_dim, smoother
        )
        return {name: views[name] for name in recipe.view_weights}


class Landmarks(Record):
    """One stream of the references that clips are compared with."""

    viewer: Viewer
    views: dict[str, np.ndarray]
    """In float16."""
    scales: dict[str, float]
    """Each view's share of the similarity."""

    @classmethod
    def fit(cls, recipe: ViewRecipe, sequences: Sequences, compute: Compute) -> tuple[Self, torch.Tensor]:
        """Also gives their own kernel."""
        parts = [sequences[block] for block in blocks(len(sequences), BLOCK)]
        mean, whitener = maths.views.fit_whitening((recipe.retimed(part, compute) for part in parts), recipe.shrinkage)
        viewer = Viewer(recipe=recipe, mean=mean.cpu().numpy(), whitener=whitener.cpu().numpy())
        encoded = [{name: view.half() for name, view in viewer.views(part, compute).items()} for part in parts]
        stored = {name: torch.cat([views.pop(name) for views in encoded]).cpu().numpy() for name in recipe.view_weights}
        kernel, scales = torch.zeros((), device=compute.device), {}
        for name, view in cls(viewer=viewer, views=stored, scales={}).on_device(compute).items():
            similarities = maths.views.compare_among(view)
            spread = maths.ridge.spread(similarities[:_STANDARDISE_ON, :_STANDARDISE_ON])
            scales[name] = recipe.view_weights[name] / max(_MIN_SPREAD, spread)
            kernel = kernel + scales[name] * similarities
        total = sum(scales.values())
        shares = {name: scale / total for name, scale in scales.items()}
        return cls(viewer=viewer, views=stored, scales=shares), kernel / total

    def on_device(self, compute: Compute) -> dict[str, torch.Tensor]:
        dtype = compute.product_dtype(self.viewer.recipe.steps * len(self.viewer.mean))
        return {name: torch.from_numpy(view).to(compute.device, dtype) for name, view in self.views.items()}

    def similarities(self, sequences: Sequences, on_device: dict[str, torch.Tensor], compute: Compute) -> torch.Tensor:
        """(clips, landmarks), from −1 to 1."""
        views = self.viewer.views(sequences, compute)
        scaled = [scale * maths.views.compare(views[name], on_device[name]) for name, scale in self.scales.items()]
        return torch.stack(scaled).sum(0)

    def kernel(self, compute: Compute) -> torch.Tensor:
        views = self.on_device(compute)
        scaled = [scale * maths.views.compare_among(views[name]) for name, scale in self.scales.items()]
        return torch.stack(scaled).sum(0)
