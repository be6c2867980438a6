"""The baseline: ViViT's temporal Transformer, trained on stored features."""

from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rtw_tasks.arrays import Array, Arrays, Checkpoints, Clips, blocks, evenly_spaced
from rtw_tasks.methods.base import Fitted
from rtw_tasks.vivit.model import TemporalTransformer
from rtw_tasks.vivit.training import Recipe, batch_indices, to_arrays, to_tensors, train
from rtw_tasks.vivit.views import spread_views, view_frames

_STATISTICS_CLIPS = 1000
_SMALLEST_BATCH = 16


class ViViT(Fitted):
    def identity(self) -> list[Any]:
        return [*super().identity(), self.seed, self.settings.vivit.model_dump()]

    def recipe(self, n_clips: int) -> Recipe:
        vivit = self.settings.vivit
        batch = min(vivit.batch_size, max(_SMALLEST_BATCH, n_clips // 8))
        steps = max(vivit.min_steps, vivit.epochs * n_clips // batch)
        return Recipe(steps, batch, {"": vivit.learning_rate}, vivit.weight_decay, vivit.label_smoothing, self.seed)

    def fit(self, clips: Clips, keys: Sequence[int], labels: Array, checkpoints: Checkpoints | None = None) -> Arrays:
        recipe = self.recipe(len(clips))

        def batches(first: int) -> Iterator[list[tuple[Tensor, Tensor]]]:
            for step in count(first):
                indices = batch_indices(len(clips), recipe, step)
                positions = np.random.default_rng([self.seed, step, 1]).random(len(indices))
                views = [self.view(clips[index], at) for index, at in zip(indices, positions, strict=True)]
                yield [(torch.from_numpy(np.stack(views)), torch.from_numpy(labels[indices]))]

        sample = torch.from_numpy(
            np.stack([self.view(clips[at], 0.5) for at in evenly_spaced(len(clips), _STATISTICS_CLIPS)])
        )
        spread, mean = torch.std_mean(sample.flatten(0, 1).float(), dim=0, correction=0)
        with torch.random.fork_rng(devices=[0] if self.compute.device == "cuda" else []):
            torch.manual_seed(self.seed)
            model = TemporalTransformer(sample.shape[2], int(labels.max()) + 1, self.settings.vivit)
            model.mean, model.scale = mean, spread + 0.01 * spread.mean() + 1e-12
            losses = train(model, batches, recipe, self.compute, checkpoints)
        return to_arrays(model.state_dict(), "model.") | {"losses": losses}

    def view(self, clip: Array, position: float) -> Array:
        return clip[view_frames(len(clip), position, self.settings.vivit)]

    def model(self, state: Arrays) -> TemporalTransformer:
        with torch.device("meta"):
            model = TemporalTransformer(len(state["model.mean"]), len(state["model.head.3.bias"]), self.settings.vivit)
        model.load_state_dict(to_tensors(state, "model."), assign=True)
        return model.to(self.compute.device).eval()

    @torch.no_grad()
    def score(self, state: Arrays, clips: Clips) -> Array:
        """The logits, averaged over evenly spread views."""
        model, vivit, scores = self.model(state), self.settings.vivit, []
        with self.compute.autocast():
            for some in blocks(len(clips), 8 if self.compute.device == "cpu" else 256):
                views = np.concatenate([clip[spread_views(len(clip), vivit)] for clip in clips[some]])
                scores.append(model(self.tensor(views)).float().unflatten(0, (-1, vivit.views)).mean(1))
        return torch.cat(scores).cpu().numpy()
