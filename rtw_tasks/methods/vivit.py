"""The baseline: ViViT's temporal Transformer, trained on stored features."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import count
from typing import TYPE_CHECKING, Annotated

import numpy as np
from pydantic import Field

from rtw_tasks.arrays import Array, Checkpoints, evenly_spaced
from rtw_tasks.lazy import torch
from rtw_tasks.memory import BlockSize
from rtw_tasks.methods.base import FitSummary, Part
from rtw_tasks.methods.fitted import Fitted
from rtw_tasks.records import Record
from rtw_tasks.settings.values import Count, Positive
from rtw_tasks.streams import Features, References
from rtw_tasks.vivit.settings import NetworkSettings
from rtw_tasks.vivit.views import spread_views, view_frames

if TYPE_CHECKING:
    from rtw_tasks.vivit.model import TemporalTransformer

_STATISTICS_CLIPS = 1000
_SMALLEST_BATCH = 16
_CLIPS_SCORED_AT_ONCE = {"cpu": 8, "cuda": 256}
_BYTES_A_CHANNEL = 64
"""Of each token, inside a layer."""


class Trained(Record):
    feature_width: int
    n_classes: int
    weights: dict[str, np.ndarray]
    """The network's state dict."""
    losses: list[float]


class ViViT(Fitted, NetworkSettings):
    state_type = Trained
    ignores_offset = True
    scoring_parameters = frozenset({"views"})

    views: Annotated[Count, Field(le=100)] = 10
    """Views whose logits are averaged at test."""
    epochs: Count = 30
    """Passes over the training set."""
    min_steps: Count = 100
    """A small set trains for at least this many steps."""
    batch_size: Annotated[Count, Field(le=8192)] = 256
    """Largest batch; a small set gets an eighth of its size."""
    learning_rate: Positive = 5e-4
    """Peak learning rate."""

    def schedule(self, n_clips: int) -> tuple[int, int]:
        """The number of steps, and of clips in each."""
        batch = min(self.batch_size, max(_SMALLEST_BATCH, n_clips // 8))
        return max(self.min_steps, self.epochs * n_clips // batch), batch

    def fit(self, references: References, checkpoints: Checkpoints | None = None) -> Trained:
        from rtw_tasks.vivit.checkpoints import to_arrays
        from rtw_tasks.vivit.model import TemporalTransformer
        from rtw_tasks.vivit.training import TrainingPlan, batch_indices, train

        sequences, labels = references.features.sequences, references.labels
        rates = {"": self.learning_rate}
        training = TrainingPlan(*self.schedule(len(labels)), rates, self.weight_decay, self.label_smoothing, self.seed)

        def batches(first: int) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
            for step in count(first):
                indices = batch_indices(len(labels), training, step)
                positions = np.random.default_rng([self.seed, step, 1]).random(len(indices))
                views = [self.view(sequences[i], position) for i, position in zip(indices, positions, strict=True)]
                yield torch.from_numpy(np.stack(views)), torch.from_numpy(labels[indices])

        sample = np.stack([self.view(sequences[i], 0.5) for i in evenly_spaced(len(labels), _STATISTICS_CLIPS)])
        spread, mean = torch.std_mean(torch.from_numpy(sample).flatten(0, 1).float(), dim=0, correction=0)
        feature_width, n_classes = sample.shape[2], int(labels.max()) + 1
        with torch.random.fork_rng(devices=[0] if self.compute.device == "cuda" else []):
            torch.manual_seed(self.seed)
            network = TemporalTransformer(feature_width, n_classes, self)
            network.mean, network.scale = mean, spread + 0.01 * spread.mean() + 1e-12
            losses = train(network, batches, training, self.compute, checkpoints)
        weights = to_arrays(network.state_dict())
        return Trained(feature_width=feature_width, n_classes=n_classes, weights=weights, losses=losses.tolist())

    def state_bytes(self, part: Part, widths: Sequence[int]) -> int:
        width = self.width or widths[0]
        weights_a_layer = 4 * width * self.heads * self.head_width + 8 * width**2
        return 4 * (self.layers * weights_a_layer + width * (width + len(part.classes)))

    def summary(self, state: Trained) -> FitSummary:
        return FitSummary(losses=state.losses)

    def view(self, sequence: Array, position: float) -> Array:
        return sequence[view_frames(len(sequence), position, self)]

    def network(self, state: Trained) -> TemporalTransformer:
        from rtw_tasks.vivit.model import TemporalTransformer

        with torch.random.fork_rng(devices=[]):
            network = TemporalTransformer(state.feature_width, state.n_classes, self)
        network.load_state_dict({name: torch.tensor(array) for name, array in state.weights.items()}, assign=True)
        return network.to(self.compute.device).eval()

    def score(self, state: Trained, queries: Features) -> Array:
        """The logits, averaged over evenly spread views."""
        network, device = self.network(state), self.compute.device

        def of_block(block: slice) -> torch.Tensor:
            views = [steps[spread_views(len(steps), self.views, self)] for steps in queries.sequences[block]]
            logits = network(self.tensor(np.concatenate(views))).float()
            return logits.unflatten(0, (-1, self.views)).mean(1)

        bytes_each = _BYTES_A_CHANNEL * self.views * self.frames * (self.width or state.feature_width)
        with torch.no_grad(), self.compute.autocast():
            scores = BlockSize(_CLIPS_SCORED_AT_ONCE[device], bytes_each, device).map(of_block, len(queries))
            return torch.cat(list(scores)).cpu().numpy()
