"""A plain timm ViT's class token, for less work than the model's own forward pass takes."""

from typing import Any

import torch
from timm.layers import Attention, Mlp
from timm.models.vision_transformer import Block, VisionTransformer
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention


def is_plain_vit(model: Any) -> bool:
    return (
        type(model) is VisionTransformer
        and model.global_pool == "token"
        and model.attn_pool is None
        and all(
            (type(block), type(block.attn), type(block.mlp)) == (Block, Attention, Mlp)
            and getattr(block.attn, "gate", None) is None
            for block in list[Any](model.blocks)
        )
    )


class PackedLinear(nn.Module):
    """A linear layer whose weights are laid out for oneDNN once, and not at each call. It can absorb a GELU."""

    def __init__(self, linear: nn.Linear, rows: int, gelu: bool = False) -> None:
        super().__init__()
        self._weight = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), rows)
        self._bias = linear.bias
        self._after: tuple[str, list[float], str] = ("gelu", [], "none") if gelu else ("none", [], "")

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(inputs.contiguous(), self._weight, self._bias, *self._after)


class FastViT(nn.Module):
    """Takes over the model, which must already be on its device and in its precision."""

    def __init__(self, model: Any, batch_size: int) -> None:
        super().__init__()
        self.model = model
        weight = model.patch_embed.proj.weight
        on_cpu = weight.device.type == "cpu"
        # On a CPU, two products and a softmax take half the time of the fused kernel at a ViT's few hundred tokens.
        self._fused_attention = not on_cpu or weight.dtype != torch.bfloat16
        if on_cpu and weight.dtype != torch.float16 and torch.backends.cpu.get_cpu_capability().startswith("AVX"):
            for block in model.blocks:
                _pack(block, batch_size * (model.patch_embed.num_patches + model.num_prefix_tokens))

    def forward(self, pictures: Tensor) -> Tensor:
        model = self.model
        tokens = model.norm_pre(model._pos_embed(model.patch_embed(pictures)))
        for block in model.blocks:
            attention = block.attn
            qkv = attention.qkv(block.norm1(tokens)).unflatten(-1, (3, attention.num_heads, -1))
            queries, keys, values = qkv.permute(2, 0, 3, 1, 4)
            if block is model.blocks[-1]:  # Only the class token is read after the last block.
                tokens, queries = tokens[:, :1], queries[:, :, :1]
            attended = self._attend(attention.q_norm(queries), attention.k_norm(keys), values)
            tokens = tokens + block.ls1(attention.proj(attention.norm(attended.transpose(1, 2).flatten(2))))
            tokens = tokens + block.ls2(block.mlp(block.norm2(tokens)))
        return model.fc_norm(model.norm(tokens[:, 0]))

    def _attend(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        if self._fused_attention:
            return scaled_dot_product_attention(queries, keys, values)
        return ((queries * keys.shape[-1] ** -0.5) @ keys.contiguous().mT).softmax(-1) @ values


def _pack(block: Any, rows: int) -> None:
    attention, mlp = block.attn, block.mlp
    gelu = type(mlp.act).__name__ == "GELU" and getattr(mlp.act, "approximate", "none") == "none"
    attention.qkv, attention.proj = PackedLinear(attention.qkv, rows), PackedLinear(attention.proj, rows)
    mlp.fc1, mlp.fc2 = PackedLinear(mlp.fc1, rows, gelu), PackedLinear(mlp.fc2, rows)
    if gelu:
        mlp.act = nn.Identity()
