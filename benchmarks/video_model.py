"""V-JEPA 2 against `transformers`, and what each preset costs for a clip."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import transformers

from benchmarks.decoding import cost
from benchmarks.support import rtw, stages, write_clip
from benchmarks.timing import against, seconds
from rtw_tasks import VideoClassifier, read_video
from rtw_tasks.compute import resolve
from rtw_tasks.encoders.networks.vjepa import MEAN, STD
from rtw_tasks.encoders.vjepa import VJepa
from rtw_tasks.settings.sections import VideoSettings

COMPUTE = resolve()
N_CLIPS = 4
SIZE = VJepa().image_size


@torch.no_grad()
def library_features(model, frames):
    """The pooler's query on each step's tokens, from the library's own layers."""
    pictures = (torch.from_numpy(frames) / 255 - torch.tensor(MEAN)) / torch.tensor(STD)
    tokens = model.vjepa2(pictures.permute(0, 3, 1, 2)[None].to(model.device), skip_predictor=True).last_hidden_state
    for layer in model.pooler.self_attention_layers:
        tokens = layer(tokens, None)[0]
    steps = tokens.view(len(frames) // 2, -1, tokens.shape[2])
    return model.pooler.cross_attention_layer(model.pooler.query_tokens.expand(len(steps), -1, -1), steps)[0][
        :, 0
    ].cpu()


def library_model(size):
    return transformers.VJEPA2ForVideoClassification.from_pretrained(VJepa().name, crop_size=size).to(COMPUTE.device)


def library_loop(paths, size, out):
    """With autocast where the hardware has a smaller precision, and otherwise in float32."""
    model = library_model(size)
    with COMPUTE.autocast():
        features = [library_features(model, read_video(path, size=size, max_frames=16)) for path in paths]
    pd.DataFrame({"features": [steps.half().numpy().tobytes() for steps in features]}).to_parquet(out)


def measure():
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        paths = [write_clip(root / f"clips/{number}.webm", 320, 240, 35, 25, number) for number in range(N_CLIPS)]
        for size in (128, SIZE):
            frames = read_video(paths[0], size=size, max_frames=16)
            ours = VJepa(image_size=size).with_weights().load(VideoSettings(), COMPUTE).features(frames[None])["vjepa"]
            cosines = torch.cosine_similarity(
                torch.tensor(ours[0]).float(), library_features(library_model(size), frames)
            )
            yield (
                f"V-JEPA's least cosine to the library's float32, at {size} pixels",
                f"{cosines.min():.5f}",
                COMPUTE.precision,
            )

        rtw("extract", root / "clips", "--store", root / "store", overrides=["encoders=vjepa"])
        rate = 60 * N_CLIPS / stages(root / "store")["extract"]["seconds"]
        theirs = 60 * N_CLIPS / seconds(lambda: library_loop(paths, SIZE, root / "plain"), 1, warm=False)
        cells = against(rate, "clips", **{f"transformers_in_{COMPUTE.precision}": theirs})
        yield f"`rtw extract`, V-JEPA at {SIZE} pixels", cells[0].replace("/s", "/min"), cells[1]

        times = {}
        presets = {
            "default": ["default"],
            "backbone": ["laptop", ["encoders=backbone"]],
            "laptop": ["laptop"],
            "accurate": ["accurate"],
        }
        for name, arguments in presets.items():
            classifier = VideoClassifier(*arguments)
            classifier.fit([np.zeros((1, 32, 32, 3), np.uint8)], ["a"])  # It loads the networks.
            times[name] = cost(lambda c=classifier: c.classify(paths[:2]), 1).processor_seconds / 2
            classifier.close()
        for name, other in (("laptop", "backbone"), ("accurate", "default")):
            rival = "`laptop` without its motion stream" if other == "backbone" else "`default`"
            yield (
                f"Processor time of `{name}` for a clip of 35 frames",
                f"{times[name]:.1f} s",
                f"{times[name] / times[other]:.2f}× that of {rival}",
            )
