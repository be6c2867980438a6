"""From files to Parquet. Each side's time includes loading its model, and not starting Ray."""

import logging
import os
import tempfile
from pathlib import Path

import av
import numpy as np
import pandas as pd
import timm
import torch

from benchmarks import backbone
from benchmarks.support import SMALL, rtw, stages, write_clip
from benchmarks.timing import against, seconds
from rtw_tasks.cluster.session import ray_session
from rtw_tasks.encoders.backbone import Backbone
from rtw_tasks.torch_internals import cpu_has_bfloat16

BASE = Backbone().name
N_CLIPS = 48 if cpu_has_bfloat16() else 16  # So that it takes a few minutes in either case.
N_FRAMES = 45


class PlainExtractor:
    """As a competent user would write it, with the same choice of frames as ours."""

    def __init__(self, name, autocast):
        self.model, self.autocast = timm.create_model(name, pretrained=True, num_classes=0).eval(), autocast

    def features(self, path):
        with av.open(str(path)) as container:
            container.streams.video[0].thread_type = "AUTO"
            frames = np.stack([f.to_ndarray(width=224, height=224, format="rgb24") for f in container.decode(video=0)])
        frames = frames[np.linspace(0, len(frames) - 1, min(128, len(frames))).round().astype(int)]
        pictures = torch.from_numpy(frames).permute(0, 3, 1, 2) / 127.5 - 1
        with (
            torch.inference_mode(),
            torch.autocast("cpu", torch.bfloat16, enabled=self.autocast and cpu_has_bfloat16()),
        ):
            return torch.cat([self.model(batch) for batch in pictures.split(8)]).half().numpy().tobytes()

    def __call__(self, batch):
        return {"features": np.array([self.features(path) for path in batch["item"]], object)}


def plain_loop(name, autocast, paths, out):
    extractor = PlainExtractor(name, autocast)
    pd.DataFrame({"features": [extractor.features(path) for path in paths]}).to_parquet(out)


def ray_data(paths, out):
    with ray_session():
        import ray.data

        logging.getLogger("ray.data").setLevel(logging.ERROR)
        ray.data.DataContext.get_current().enable_progress_bars = False
        clips = ray.data.from_items(list(map(str, paths)), override_num_blocks=len(paths))
        pool = ray.data.ActorPoolStrategy(size=os.cpu_count())
        mapped = clips.map_batches(
            PlainExtractor, fn_constructor_args=(BASE, True), batch_size=1, compute=pool, num_cpus=1
        )
        # Its actors hold every core, so the writing asks for none.
        return seconds(lambda: mapped.write_parquet(str(out), ray_remote_args={"num_cpus": 0}), 1, warm=False)


def ours(data, store, name):
    rtw("extract", data, "--store", store, overrides=[f"backbone.name={name}", "device=cpu"])
    return stages(store)["extract"]["seconds"]


def measure():
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        paths = [write_clip(root / f"ssv2/{at}.webm", 427, 240, N_FRAMES, 12, at) for at in range(N_CLIPS)]
        rate = N_CLIPS * N_FRAMES / ours(root / "ssv2", root / "store", BASE)
        rivals = {
            "the_model_alone": backbone.model_rate(backbone.embedder()),
            "Ray_Data_with_autocast": N_CLIPS * N_FRAMES / ray_data(paths, root / "ray"),
            "a_float32_loop": 4
            * N_FRAMES
            / seconds(lambda: plain_loop(BASE, False, paths[:4], root / "plain"), 1, False),
        }
        yield f"`rtw extract`, ViT-B, {N_CLIPS} clips like SSv2's", *against(rate, "frames", **rivals)
        for name, size in (("1080p", (1920, 1080)), ("4K", (3840, 2160))):
            clip = write_clip(root / f"{name}/0.mp4", *size, 180, 60)
            paths = [clip, *(clip.with_name(f"{at}.mp4") for at in range(1, 6))]
            for path in paths[1:]:
                path.hardlink_to(clip)
            theirs = seconds(lambda paths=paths: plain_loop(SMALL, True, paths, root / "plain"), 1, False)
            rate = 60 * len(paths) / ours(root / name, root / "store", SMALL)
            cells = against(rate, "clips", a_loop_with_autocast=60 * len(paths) / theirs)
            yield f"`rtw extract`, ViT-S, 3-second {name} clips at 60 fps", cells[0].replace("/s", "/min"), cells[1]
