"""The layers of a V-JEPA 2 model from `transformers`, for less work than its own forward pass takes.

Queries, keys and values come from one product, and the rotary positions from tables that are made once. Those tables
also avoid two traps: the library takes their grid from the config's `crop_size`, and their angles in the input's dtype.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from rtw_tasks.encoders.networks.layers import Projection, attend


class Rotation(NamedTuple):
    """(tokens, 1, 1, 2, head width / 2) each. The axis of 2 holds a head's even channels, and then its odd ones."""

    cosines: Tensor
    sines: Tensor

    @classmethod
    def of(cls, grid: tuple[int, int, int], head_width: int, dtype: torch.dtype, device: str) -> "Rotation":
        """A third of a head's channels turn with each of time, row and column, and any that are left do not turn."""
        n_frequencies = head_width // 6
        frequencies = 10_000 ** -(torch.arange(n_frequencies) / n_frequencies)
        positions = torch.cartesian_prod(*map(torch.arange, grid))
        # The weights were trained with the frequencies repeated end to end, and not pair by pair.
        angles = (positions[:, :, None] * frequencies.repeat(2)).flatten(1)
        angles = pad(angles, (0, head_width - angles.shape[1])).view(len(positions), 1, 1, -1, 2).mT
        sines = angles.sin() * torch.tensor([[-1.0], [1.0]])
        return cls(angles.cos().to(device, dtype).contiguous(), sines.to(device, dtype).contiguous())


class Layer(nn.Module):
    """Only the products run in `dtype`. The residual stream stays in float32."""

    def __init__(
        self,
        norms: tuple[nn.Module, nn.Module],
        attention: list[nn.Linear],
        mlp: Any,
        heads: int,
        dtype: torch.dtype,
        rows: int,
        rotation: Rotation | None,
    ) -> None:
        """`attention` has the projections of queries, keys, values and the result. `rows` is the usual input size."""
        super().__init__()
        self.norm1, self.norm2 = norms
        self._heads, self._rotation = heads, rotation
        *inputs, output = attention
        self.qkv = Projection(_joined(inputs, heads, split_pairs=rotation is not None), dtype, rows)
        self.merge = Projection(output, dtype, rows)
        is_gelu = type(mlp.activation).__name__ == "GELUActivation"
        activation = nn.Identity() if is_gelu else mlp.activation
        self.mlp = nn.Sequential(
            Projection(mlp.fc1, dtype, rows, is_gelu), activation, Projection(mlp.fc2, dtype, rows)
        )

    def forward(self, tokens: Tensor) -> Tensor:
        """(B, tokens, width), changed in place."""
        qkv = self.qkv(self.norm1(tokens)).unflatten(-1, (3, self._heads, -1))
        queries_and_keys, values = qkv[:, :, :2], qkv[:, :, 2]
        if self._rotation:
            halves = queries_and_keys.unflatten(-1, (2, -1))
            turned = torch.addcmul(halves * self._rotation.cosines, halves.flip(-2), self._rotation.sines)
            queries_and_keys = turned.flatten(-2)
        queries, keys = queries_and_keys.permute(2, 0, 3, 1, 4)
        tokens += self.merge(attend(queries, keys, values.transpose(1, 2)).transpose(1, 2).flatten(2))
        tokens += self.mlp(self.norm2(tokens))
        return tokens


def encoder_layer(layer: Any, dtype: torch.dtype, rows: int, rotation: Rotation) -> Layer:
    own = layer.attention
    projections = [own.query, own.key, own.value, own.proj]
    return Layer((layer.norm1, layer.norm2), projections, layer.mlp, own.num_attention_heads, dtype, rows, rotation)


def pooler_layer(layer: Any, dtype: torch.dtype, rows: int) -> Layer:
    own = layer.self_attn
    projections = [own.q_proj, own.k_proj, own.v_proj, own.out_proj]
    return Layer((layer.layer_norm1, layer.layer_norm2), projections, layer.mlp, own.num_heads, dtype, rows, None)


def _joined(projections: list[nn.Linear], heads: int, split_pairs: bool) -> nn.Linear:
    """With `split_pairs`, each head of the queries and keys gives its even channels first. Their products stay."""
    width = projections[0].out_features
    rows = torch.arange(3 * width, device=projections[0].weight.device)
    if split_pairs:
        pairs_by_head = rows[: 2 * width].view(2 * heads, -1, 2)  # Of the queries, and then of the keys.
        rows[: 2 * width] = pairs_by_head.mT.flatten()
    weights: list[Tensor] = [layer.weight for layer in projections]
    joined = nn.Linear(width, 3 * width, device="meta")
    biases: list[Tensor] = [
        layer.weight.new_zeros(width) if layer.bias is None else layer.bias for layer in projections
    ]
    joined.weight = nn.Parameter(torch.cat(weights)[rows], requires_grad=False)
    joined.bias = nn.Parameter(torch.cat(biases)[rows], requires_grad=False)
    return joined
