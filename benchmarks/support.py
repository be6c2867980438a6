"""Clips to time, and the `rtw` command under observation."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
import psutil
from PIL import Image

SMALL = "vit_small_patch16_224.augreg_in21k"


def write_clip(path, width, height, n_frames, fps, seed=0):
    """A detailed scene that pans, so that decoding it costs what a camera's clip does."""
    path.parent.mkdir(parents=True, exist_ok=True)
    coarse = np.random.default_rng(seed).integers(0, 255, (height // 12, width // 12, 3), np.uint8)
    scene = np.asarray(Image.fromarray(coarse).resize((width + 256, height), Image.Resampling.BICUBIC))
    codec, options = (
        ("libvpx-vp9", {"cpu-used": "8", "deadline": "realtime"})
        if path.suffix == ".webm"
        else ("libx264", {"preset": "veryfast"})
    )
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, fps, options=options | {"crf": "23"})
        stream.width, stream.height, stream.pix_fmt = width, height, "yuv420p"
        for at in range(n_frames):
            left = abs(3 * at % 512 - 256)
            container.mux(
                stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(scene[:, left : left + width]), "rgb24"))
            )
        container.mux(stream.encode())
    return path


class Observed(NamedTuple):
    seconds: float
    processor_seconds: float
    first_decoder: float | None
    driver_gb: float
    worker_gb: float


def rtw(*arguments, overrides=()):
    """Peak memory is resident size, which counts shared libraries too."""
    command = [Path(sys.executable).with_name("rtw"), *arguments, *(f"--set={each}" for each in overrides)]
    start, driver, worker, decoding = time.perf_counter(), 0, 0, None
    used_before = _childrens_processor_seconds()
    with tempfile.TemporaryFile("w+") as log, psutil.Popen(list(map(str, command)), stdout=log, stderr=log) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                children = process.children(recursive=True)
                driver = max(driver, process.memory_info().rss)
                worker = max([worker, *(child.memory_info().rss for child in children)])
                if decoding is None and any("rtw_tasks.video.child" in child.cmdline() for child in children):
                    decoding = time.perf_counter() - start
            with suppress(psutil.TimeoutExpired):
                process.returncode = process.wait(0.2)
        log.seek(0)
        if process.returncode:
            raise subprocess.SubprocessError(log.read())
    used = _childrens_processor_seconds() - used_before
    return Observed(time.perf_counter() - start, used, decoding, driver / 1e9, worker / 1e9)


def _childrens_processor_seconds():
    times = os.times()
    return times.children_user + times.children_system


def stages(store):
    """Of the store's latest run."""
    return json.loads(max(Path(store).glob("runs/*.json")).read_text())["stages"]
