"""How much disk and time some missing work will take."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from typing import NamedTuple

import numpy as np

from rtw_tasks.clips import Clip
from rtw_tasks.compute import resolve
from rtw_tasks.encoders.base import Encoder, Weights
from rtw_tasks.hashing import shuffled
from rtw_tasks.pipeline.plan import Plan
from rtw_tasks.recordings import PIECE_SECONDS, STEP_RATE
from rtw_tasks.settings.loading import differing_settings
from rtw_tasks.settings.sections import VideoSettings
from rtw_tasks.store.arrays import missing
from rtw_tasks.store.features import FeatureRow, StreamFolder
from rtw_tasks.store.runs import RunRecord
from rtw_tasks.store.store import Store

NOT_DOWNLOADED = Weights("not downloaded")
"""Stands for weights that a dry run would have had to fetch."""

SAMPLE_CLIPS = 16
SAMPLE_SECONDS = 5
DRAW_BYTES = 20
_PREDICTION_BYTES = 35
_PIECE_STEPS = PIECE_SECONDS * STEP_RATE


class Shape(NamedTuple):
    """Of a stream's usual row."""

    n_steps: float
    width: int
    dtype: str

    @classmethod
    def of(cls, shapes: Sequence["Shape"]) -> "Shape":
        return shapes[0]._replace(n_steps=float(np.mean([shape.n_steps for shape in shapes])))

    @classmethod
    def guessed(cls, on_grid: bool) -> "Shape":
        """Good enough to plan with."""
        return cls(_PIECE_STEPS if on_grid else 16, 768, "float16")

    @property
    def n_bytes(self) -> float:
        """With the time of each step."""
        return self.n_steps * (self.width * np.dtype(self.dtype).itemsize + 8)


def shapes_in_store(streams: Mapping[str, StreamFolder], clip_keys: Iterable[str]) -> dict[str, Shape]:
    """For each stream that has some of these clips."""
    shapes = {}
    for name, stream in streams.items():
        rows = [row for key in clip_keys if isinstance(row := stream.index.get(key), FeatureRow)]
        if rows:
            shapes[name] = Shape.of([Shape(row.n_steps, row.width, row.dtype) for row in rows])
    return shapes


def shapes_by_encoding(encoders: Sequence[Encoder], clips: Sequence[Clip], video: VideoSettings) -> dict[str, Shape]:
    """From a few clips, encoded here and thrown away. Of a recording's piece, a second shows the width."""
    encoders = [encoder for encoder in encoders if encoder.weights != NOT_DOWNLOADED]
    if not encoders:
        return {}
    from rtw_tasks.encoders.extractor import Extractor

    on_grid, seen = encoders[0].on_grid, defaultdict(list)
    deadline = float("inf")
    with closing(Extractor(encoders, video, resolve(), cores=1)) as extractor:
        for clip in shuffled(clips, "sample", lambda clip: clip.location)[:SAMPLE_CLIPS]:
            (outcome,) = extractor.extract([Clip(clip.location, 0, 1) if on_grid else clip])
            if isinstance(outcome, Exception):
                continue
            for name, (values, _) in outcome.streams.items():
                seen[name].append(Shape(_PIECE_STEPS if on_grid else len(values), values.shape[1], values.dtype.name))
            deadline = min(deadline, time.monotonic() + SAMPLE_SECONDS)
            if on_grid or time.monotonic() > deadline:
                break
    return {name: Shape.of(shapes) for name, shapes in seen.items()}


def bytes_of_plan(store: Store, plan: Plan) -> Counter[str]:
    """By stage, of the fitted states, scores and predictions that the store lacks."""
    sizes: dict[str, tuple[str, int]] = {}
    total: Counter[str] = Counter()
    for one_pass in plan.passes:
        total["aggregate"] += _PREDICTION_BYTES * len(one_pass.rows) * len(plan.test)
        for fit in one_pass.fits:
            if fit.path:
                widths = [rows[0].width for rows in fit.clips.rows.values()]
                sizes[fit.path] = fit.method.fit_stage, fit.method.state_bytes(fit.part, widths)
            for bucket in one_pass.buckets:
                n_scores = len(fit.part.trials) * len(bucket.clips) * len(fit.part.classes)
                sizes[bucket.scores_path(fit)] = "score", 4 * n_scores
    for path in missing(store, list(sizes)):
        stage, n_bytes = sizes[path]
        total[stage] += n_bytes
    return total


def seconds(stage: str, planned: RunRecord, earlier: Sequence[RunRecord]) -> float | None:
    """At the rate of the finished run that did the most work of the same kind. None where there is none."""
    alike = [
        record.stages[stage]
        for record in earlier
        if record.status == "finished" and stage in record.stages and _same_kind(stage, planned, record)
    ]
    busiest = max(alike, key=lambda past: past.done, default=None)
    return planned.stages[stage].done * busiest.seconds / busiest.done if busiest and busiest.done else None


def _same_kind(stage: str, planned: RunRecord, past: RunRecord) -> bool:
    """Whether a unit of this stage's work should take as long in both."""
    if any(past.hardware.get(name) != planned.hardware[name] for name in ("device", "precision")):
        return False
    if past.stages[stage].unit != planned.stages[stage].unit or past.streams.keys() != planned.streams.keys():
        return False
    matters = {"video", *planned.settings["encoders"]}
    if stage != "extract":
        matters |= {"methods", stage, *planned.settings["methods"]}
    differing = set(differing_settings(planned.settings, past.settings))
    differing -= {"episodes.count", "splits.count", "splits.first_seed", "backbone.checkpoint", "vjepa.checkpoint"}
    return not any(name.partition(".")[0] in matters for name in differing)
