"""`rtw fit` and `rtw classify` with the preset `laptop`: on many clips, and on a busy machine."""

import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from benchmarks.support import rtw, stages, write_clip
from benchmarks.timing import against
from rtw_tasks.files import in_threads
from rtw_tasks.torch_internals import cpu_has_bfloat16

N_CLIPS, N_CLASSES = 500, 20
N_FRAMES = 16 if cpu_has_bfloat16() else 4
"""So that the network takes as long on either kind of processor."""


@contextmanager
def busy_cores():
    spinners = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(os.cpu_count())]
    try:
        yield
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()


def measure():
    with tempfile.TemporaryDirectory() as folder:
        data, store, model = (Path(folder, name) for name in ("data", "store", "model.rtw"))

        def add_clip(number):
            return write_clip(data / f"class {number % N_CLASSES}/{number}.mp4", 320, 240, N_FRAMES, 25, number)

        def fit():
            return rtw("fit", data, "--out", model, "--store", store, "--config", "laptop")

        paths = in_threads(add_clip, range(N_CLIPS))
        rtw("extract", data, "--store", store, "--config", "laptop", overrides=["device=cpu"])
        extract_rate = N_CLIPS / stages(store)["extract"]["seconds"]
        add_clip(N_CLIPS)
        yield f"`rtw fit` after one clip was added to {N_CLIPS}", f"{fit().seconds:.1f} s", ""

        rate = N_CLIPS / rtw("classify", model, *paths).seconds
        what = f"`rtw classify` of {N_CLIPS} clips of {N_FRAMES} frames, from start to end"
        yield what, *against(rate, "clips", the_stage_extract=extract_rate)

        for name, command in (("fit", fit), ("classify", lambda: rtw("classify", model, *paths[:20]))):
            quiet = command().processor_seconds
            with busy_cores():
                busy = command().processor_seconds
            what = f"Processor time of `rtw {name}` beside a busy process for each core"
            yield what, f"{busy:.1f} s", f"{busy / quiet:.2f}× that on a quiet machine"
