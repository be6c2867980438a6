"""`rtw detect` from start to end on a new recording, against that recording's length."""

import tempfile
from pathlib import Path

from benchmarks.long_recordings import repeated
from benchmarks.support import rtw, write_clip

CLIP_SECONDS, FPS = 16, 25
# The preset, its overrides, and how often the recording repeats the clip.
CASES = (("laptop", [], 40), ("laptop", ["backbone.recording_rate=1"], 40), ("accurate", [], 10))


def measure():
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        clip = write_clip(root / "clip.mp4", 640, 360, CLIP_SECONDS * FPS, FPS)
        labels, model = root / "labels.csv", root / "model.rtw"
        labels.write_text("video,start,end,label\nclip.mp4,2,5,a\nclip.mp4,9,13,b\n")
        for number, (preset, overrides, times) in enumerate(CASES):
            store, length = ("--store", root / f"store {number}"), times * CLIP_SECONDS
            rtw("fit", labels, "--out", model, "--config", preset, *store, overrides=overrides)
            seen = rtw("detect", model, repeated(clip, root / "recording.mp4", times), *store)
            cores = seen.processor_seconds / seen.seconds
            yield (
                f"`rtw detect` with `{' '.join([preset, *overrides])}`, on {length} s of 360p",
                f"{seen.seconds:.0f} s, with {cores:.1f} cores busy",
                f"{length / seen.seconds:.1f}× real time",
            )
