import safetensors.torch
import timm
import torch


def tiny_overrides(path, seed=0):
    torch.manual_seed(seed)
    model = timm.create_model("test_vit.r160_in1k", img_size=32)
    for name, parameter in model.named_parameters():
        if name.endswith(("qkv.weight", "proj.weight", "pos_embed")):  # Enough for the class token to see the picture.
            parameter.data.mul_(5)
    safetensors.torch.save_file(model.state_dict(), path)
    return [
        "backbone.name=test_vit.r160_in1k",
        f"backbone.checkpoint={path}",
        "backbone.image_size=32",
        "precision=float32",
        "device=cpu",
        "fractions=[1, 0.5]",
        "rtw.videos_per_subspace=[1, 2]",
        "vivit={layers: 2, heads: 4, head_width: 8, min_steps: 20, epochs: 1}",
    ]
