"""The file of `rtw classify --out`: a row for each clip. It is itself a manifest."""

import posixpath
from collections.abc import Iterable
from typing import Any

import pyarrow as pa

from rtw_tasks import files
from rtw_tasks.api.answering.answers import Answer
from rtw_tasks.api.answering.testing import Answered
from rtw_tasks.api.output.correctable import path_from, refuse_corrected, write_correctable
from rtw_tasks.api.output.targets import prepare_output
from rtw_tasks.clips import Clip
from rtw_tasks.report.sheets import to_file
from rtw_tasks.store.store import Store

SUFFIXES = (".csv", ".parquet")
_COLUMNS = {
    "video": pa.string(),
    "label": pa.string(),
    "probability": pa.float64(),
    "uncertain": pa.bool_(),
    "unknown": pa.bool_(),
    "error": pa.string(),
    "runner_up": pa.string(),
    "runner_up_probability": pa.float64(),
    "nearest": pa.string(),
    "nearest_label": pa.string(),
    "nearest_similarity": pa.float64(),
    "note": pa.string(),
}
_COLUMNS_WITH_RANGES = {"start": pa.float64(), "end": pa.float64()}
_COLUMNS_WITH_LABELS = {"true_label": pa.string(), "counted": pa.bool_()}

Row = dict[str, Any]


class AnswerSheet:
    def __init__(self, out: str, inputs: Iterable[str], store: Store) -> None:
        """Refuses what could not be written. `inputs` are locations."""
        self.location = prepare_output("--out", out, SUFFIXES, inputs)
        self._store, self._name = store, out
        refuse_corrected(store, self.location, "classify")

    def write(self, answered: Answered) -> None:
        columns = dict(_COLUMNS)
        if any(clip and clip.has_range for clip in answered.clips):
            columns |= _COLUMNS_WITH_RANGES
        rows = [
            _answer_cells(answer) | self._clip_cells(clip)
            for answer, clip in zip(answered.answers, answered.clips, strict=True)
        ]
        if answered.labels:
            columns |= _COLUMNS_WITH_LABELS
            for row, label, counted in zip(rows, answered.labels, answered.counted, strict=True):
                row.update(true_label=label, counted=counted)
        write_correctable(self._store, self.location, to_file(self._name, columns, rows), "classify")

    def _clip_cells(self, clip: Clip | None) -> Row:
        """Nothing for a clip that was not found, which keeps the name that it was given."""
        if clip is None:
            return {}
        video = path_from(posixpath.dirname(self.location), files.redacted(clip.location).rstrip("/"))
        return {"video": video} | ({} if clip.end is None else {"start": clip.start, "end": clip.end})


def _answer_cells(answer: Answer) -> Row:
    runner_up = answer.classes[1] if len(answer.classes) > 1 else {}
    nearest = answer.nearest[0] if answer.nearest else {}
    return {
        "video": answer.video,
        "label": answer.label,
        "probability": answer.probability,
        "uncertain": answer.uncertain,
        "unknown": answer.unknown,
        "error": answer.error,
        "runner_up": runner_up.get("label"),
        "runner_up_probability": runner_up.get("probability"),
        "nearest": nearest.get("video"),
        "nearest_label": nearest.get("label"),
        "nearest_similarity": nearest.get("similarity"),
        "note": answer.note,
    }
