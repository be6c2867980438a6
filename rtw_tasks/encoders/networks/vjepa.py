"""Frames to V-JEPA 2's streams."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor
from torch.nn.functional import avg_pool2d, layer_norm

from rtw_tasks.arrays import Array
from rtw_tasks.compute import Compute
from rtw_tasks.encoders.base import Steps
from rtw_tasks.encoders.networks.fast_vjepa import Rotation, encoder_layer, pooler_layer
from rtw_tasks.encoders.networks.layers import as_features, overlapped
from rtw_tasks.errors import RTWError, first_line
from rtw_tasks.memory import BlockSize
from rtw_tasks.video.frames import FrameSize, Sample

# Every V-JEPA 2 model was trained with ImageNet's statistics.
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
DEPTHS = {"vjepa_middle": 1 / 2, "vjepa_late": 3 / 4}
"""After which share of the layers a stream is read."""
GRID = 2
_CHANNELS_AVERAGED = GRID**2
BATCH_TOKENS = {"cpu": 1, "mps": 4096, "cuda": 65_536}
_BYTES_A_CHANNEL = 64
"""Of each token, inside a layer."""
_BYTES_A_PIXEL = 40
"""While the frames are normalised."""


class VJepaNetwork:
    def __init__(self, folder: Path, size: int, n_frames: int, crop: bool, compute: Compute) -> None:
        self.frame_size, self._compute = FrameSize((size, size), n_frames, crop), compute
        encoder, pooler = _load(folder, compute.device)
        config = encoder.config
        if size % config.patch_size or n_frames % config.tubelet_size:
            raise RTWError(
                f"this V-JEPA model takes {config.tubelet_size} frames and {config.patch_size} pixels at a time"
            )
        self._n_frames = n_frames
        self._grid = (n_frames // config.tubelet_size, size // config.patch_size, size // config.patch_size)
        n_tokens = int(np.prod(self._grid))
        bytes_each = _BYTES_A_CHANNEL * n_tokens * config.hidden_size + _BYTES_A_PIXEL * n_frames * size**2
        self._blocks = BlockSize(BATCH_TOKENS[compute.device] // n_tokens, bytes_each, compute.device)
        self.batch_size = self._blocks.size
        rows, head_width = self.batch_size * n_tokens, config.hidden_size // config.num_attention_heads
        rotation = Rotation.of(self._grid, head_width, compute.dtype, compute.device)
        self._embed, self._norm = encoder.embeddings, encoder.layernorm
        # Each layer is let go as soon as it is converted, so that the weights are not in memory twice.
        self._layers = [
            encoder_layer(encoder.layer.pop(0), compute.dtype, rows, rotation) for _ in range(len(encoder.layer))
        ]
        self._pooler = pooler
        self._pooler_layers = (
            [pooler_layer(layer, compute.dtype, rows) for layer in pooler.self_attention_layers] if pooler else []
        )
        self._mean, self._std = (255 * torch.tensor(values, device=compute.device) for values in (MEAN, STD))

    def encode(self, clips: Iterable[Sample]) -> Iterator[dict[str, Steps]]:
        """A clip with too few frames repeats some."""
        times: deque[Array | None] = deque()

        def batches(clips: Iterator[Sample]) -> Iterator[Array]:
            while batch := list(islice(clips, self.batch_size)):
                chosen = []
                for clip in batch:
                    kept = np.linspace(0, len(clip.frames) - 1, self._n_frames).round().astype(int)
                    times.append(None if clip.times is None else clip.times[kept].reshape(self._grid[0], -1).mean(1))
                    chosen.append(clip.frames[kept])
                yield np.stack(chosen)

        for streams in overlapped(batches(iter(clips)), self._start, self._fetch):
            for number in range(len(streams["vjepa"])):
                own_times = times.popleft()
                yield {name: Steps(values[number], own_times) for name, values in streams.items()}

    def features(self, frames: Array) -> dict[str, Array]:
        """uint8 (B, frames, size, size, 3) -> float16 (B, steps, d) for each stream."""
        return self._fetch(self._start(frames))

    def _start(self, frames: Array) -> list[dict[str, Tensor]]:
        return list(self._blocks.map(lambda block: self._forward(frames[block]), len(frames)))

    def _fetch(self, blocks: list[dict[str, Tensor]]) -> dict[str, Array]:
        return {name: np.concatenate([as_features(b[name], self._compute) for b in blocks]) for name in blocks[0]}

    @torch.no_grad()
    def _forward(self, frames: Array) -> dict[str, Tensor]:
        pictures = (torch.from_numpy(frames).to(self._compute.device) - self._mean) / self._std
        tokens, streams = self._embed(pictures.permute(0, 1, 4, 2, 3)).contiguous(), {}
        for depth, layer in enumerate(self._layers, 1):
            tokens = layer(tokens)
            for name, share in DEPTHS.items():
                if depth == max(1, round(share * len(self._layers))):
                    streams[name] = self._on_a_grid(tokens)
        streams["vjepa"] = self._pooled(self._norm(tokens))
        return {name: values.half() for name, values in streams.items()}

    def _on_a_grid(self, tokens: Tensor) -> Tensor:
        """Each step's mean token in each quarter of the picture. Channels are averaged in fours, to keep the width."""
        normal = layer_norm(tokens, tokens.shape[-1:]).view(-1, *self._grid[1:], tokens.shape[-1])
        side = self._grid[1]
        if side == 1:
            normal, side = normal.expand(-1, GRID, GRID, -1), GRID
        # The quarters of an odd side share its middle row. Adaptive pooling would do the same, but not on Apple GPUs.
        cells = avg_pool2d(normal.permute(0, 3, 1, 2), (side + 1) // 2, stride=side // 2).permute(0, 2, 3, 1)
        return cells.reshape(len(tokens), self._grid[0], -1, _CHANNELS_AVERAGED).mean(-1)

    def _pooled(self, tokens: Tensor) -> Tensor:
        """The pooler's query, put to each step's tokens alone. Without a pooler, their mean."""
        for layer in self._pooler_layers:
            tokens = layer(tokens)
        by_step = tokens.view(len(tokens) * self._grid[0], -1, tokens.shape[-1])
        if self._pooler is None:
            pooled = by_step.mean(1)
        else:
            with self._compute.autocast():
                queries = self._pooler.query_tokens.expand(len(by_step), -1, -1)
                pooled = self._pooler.cross_attention_layer(queries, by_step)[0]
        return pooled.view(len(tokens), self._grid[0], -1)


def _load(folder: Path, device: str) -> tuple[Any, Any]:
    """The encoder, and the attentive pooler if the model was trained to classify."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    classifies = "VJEPA2ForVideoClassification" in (
        transformers.VJEPA2Config.from_pretrained(folder).architectures or ()
    )
    kind: Any = transformers.VJEPA2ForVideoClassification if classifies else transformers.VJEPA2Model
    try:
        model, loading = kind.from_pretrained(folder, dtype=torch.float32, output_loading_info=True)
    except Exception as error:
        raise RTWError(f"{folder} cannot be loaded as V-JEPA 2: {first_line(error)}") from None
    if absent := [name for name in loading["missing_keys"] if "predictor" not in name]:  # They would be left random.
        raise RTWError(f"{folder} cannot be loaded as V-JEPA 2: it lacks {min(absent)}")
    model.eval().requires_grad_(False)
    return (
        (model.vjepa2.encoder.to(device), model.pooler.to(device)) if classifies else (model.encoder.to(device), None)
    )
