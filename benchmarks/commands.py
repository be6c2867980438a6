"""What a user waits for besides the networks: each command on a few clips, and on many files of features."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.kernels import random_clips
from benchmarks.support import SMALL, rtw, write_clip
from benchmarks.timing import seconds
from rtw_tasks import RTWClassifier
from rtw_tasks.torch_internals import cpu_has_bfloat16

PROGRAM = Path(sys.executable).with_name("rtw")
BARE_SCRIPT = f"""
import timm, torch
model = timm.create_model({SMALL!r}, pretrained=True, num_classes=0).eval()
with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16, enabled={cpu_has_bfloat16()}):
    [model(batch) for batch in torch.rand(90, 3, 224, 224).split(8)]
"""


def timed(*command):
    return seconds(lambda: subprocess.run(list(map(str, command)), check=True, capture_output=True))


def on_few_clips(root):
    data, store, model = root / "data", ("--store", root / "store"), root / "model.rtw"
    small = ("--set", f"backbone.name={SMALL}")
    for at in range(12):
        write_clip(data / f"{at % 3}/{at}.webm", 427, 240, 16, 12, at)
    first = rtw("evaluate", data, *store, *small)
    yield "`rtw evaluate`, from the command to the first decoding", f"{first.first_decoder:.1f} s", ""
    yield from timed_once(
        "on 12 clips with stored features",
        ("evaluate", data, *store, *small),
        ("fit", data, "--out", model, "--config", "default", *store, *small),
        ("predict", model, data, *store),
    )
    clip = write_clip(root / "clip.mp4", 1280, 720, 90, 30)
    ours, bare = timed(PROGRAM, "classify", model, clip), timed(sys.executable, "-c", BARE_SCRIPT)
    versus = f"{ours / bare:.2f}× the time of a bare timm script with autocast ({bare:.1f} s)"
    yield "`rtw classify`, ViT-S, one 3-second 720p clip", f"{ours:.1f} s", versus
    yield from timed_once("on that clip", ("explain", model, clip, "--out", root / "why.png"))
    yield from timed_once("on those 12 clips", ("inspect", data), ("report", *store), ("runs", *store))


def on_many_files(root, count=10_000):
    data, store, model = root / "arrays", ("--store", root / "large store"), root / "large.rtw"
    rng = np.random.default_rng(0)
    looks = rng.normal(size=(100, 16, 64))
    for at in range(count):
        folder = data / f"class {at % len(looks)}"
        folder.mkdir(parents=True, exist_ok=True)
        steps = looks[at % len(looks)] + 4 * rng.normal(size=looks.shape[1:])
        np.save(folder / f"{at}.npy", steps.astype(np.float16))
    one_method = ("--set", "methods=rtw_plus")
    yield from timed_once(
        f"on {count:,} files of features in 100 classes",
        ("inspect", data),
        ("evaluate", data, *store, *one_method, "--dry-run"),
        ("extract", data, *store),
        ("evaluate", data, *store, *one_method),
        ("report", *store),
        ("fit", data, "--out", model, *store),
        ("classify", model, data, *store, "--out", root / "answers.csv"),
        ("predict", model, data, *store),
        ("gc", *store),
    )


def timed_once(situation, *commands):
    for command in commands:
        name = command[0] + " --dry-run" * ("--dry-run" in command)
        yield f"`rtw {name}` {situation}", f"{rtw(*command).seconds:.1f} s", ""


def measure():
    yield "`rtw --help`", f"{timed(PROGRAM, '--help'):.2f} s", ""
    with tempfile.TemporaryDirectory() as folder:
        yield from on_few_clips(Path(folder))
        yield from on_many_files(Path(folder))
    for count in (50, 2000):
        clips, labels, queries = random_clips(count), np.arange(count) % 10, random_clips(count // 2, 1)
        for method in ("rtw_plus", "rtw"):
            model = RTWClassifier(method)
            taken = seconds(lambda m=model, x=clips, y=labels, q=queries: m.fit(x, y).predict(q), 1)
            yield f"`RTWClassifier({method!r})`, fit on {count:,} and predict {len(queries):,}", f"{taken:.2f} s", ""
