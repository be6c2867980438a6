"""`rtw predict`: a model's answers or events for all of DATA, kept as tables in the store."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from typing import Any, Literal, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from rtw_tasks import files
from rtw_tasks.api.answering.prediction import SharedModel, classify_entries, detect_in_files
from rtw_tasks.api.models.model import Model
from rtw_tasks.api.models.model_file import read_model
from rtw_tasks.datasets.loading import check_failures
from rtw_tasks.datasets.manifest import Entry, examples
from rtw_tasks.encoders.base import Encoder
from rtw_tasks.errors import DamagedError, RTWError
from rtw_tasks.hashing import digest_bytes
from rtw_tasks.pipeline import keys
from rtw_tasks.pipeline.run import Run
from rtw_tasks.pipeline.stages.extract import MOST_NOTES
from rtw_tasks.report.events import notes_on
from rtw_tasks.store.arrays import SUFFIX, write_arrays
from rtw_tasks.store.store import METADATA, Store
from rtw_tasks.store.tables import TableFile, write_table

Mode = Literal["classify", "detect"]

EVENT_COLUMNS = {"start": pa.float64(), "end": pa.float64(), "label": pa.string(), "probability": pa.float64()}
_ORIGIN = dict.fromkeys(("model", "dataset", "video", "key"), pa.string())
_CLASS = pa.struct({"label": pa.string(), "score": pa.float64(), "probability": pa.float64()})
_NEAREST = pa.struct({"video": pa.string(), "label": pa.string(), "similarity": pa.float64()})
_COLUMNS = {
    "answers": {
        **{"label": pa.string(), "probability": pa.float64(), "uncertain": pa.bool_(), "unknown": pa.bool_()},
        **{"error": pa.string(), "note": pa.string(), "classes": pa.list_(_CLASS), "nearest": pa.list_(_NEAREST)},
    },
    "events": EVENT_COLUMNS,
    "recordings": {"duration": pa.float64(), "n_events": pa.int64(), "error": pa.string(), "note": pa.string()},
}
SCHEMAS = {name: pa.schema(_ORIGIN | columns, metadata=METADATA) for name, columns in _COLUMNS.items()}
TABLES: dict[Mode, tuple[str, ...]] = {"classify": ("answers",), "detect": ("events", "recordings")}
"""The last of each has a row for every file that is done."""


class Batch(NamedTuple):
    model: Model
    location: str
    """The model's."""
    digest: str
    mode: Mode

    @classmethod
    def of(cls, path: str, mode: str) -> "Batch":
        if mode not in ("auto", *TABLES):
            raise RTWError(f"mode is {mode!r}; it must be auto, classify or detect")
        location = files.absolute(path)
        model = read_model(location)
        chosen: Mode = "detect" if mode == "detect" or (mode == "auto" and model.detector) else "classify"
        return cls(model, location, digest_bytes(files.read_bytes(location)), chosen)


def predict(run: Run, batch: Batch, encoders: list[Encoder], call: Callable[..., Any]) -> str:
    """Only for the files that the tables lack. Returns the location of the main table's file."""
    name = keys.predictions_name(batch.location, run.dataset.location, batch.mode)
    entries = run.dataset.entries
    if batch.mode == "detect":
        entries = list(dict.fromkeys(entry.whole_file() for entry in entries))
    key_of = {entry.id: keys.prediction_key(batch.digest, entry, run.workers.compute) for entry in entries}
    kept = _still_valid(run.store, name, TABLES[batch.mode], set(key_of.values()))
    done = set(kept[TABLES[batch.mode][-1]]["key"].to_pylist())
    new = [entry for entry in entries if key_of[entry.id] not in done]
    run.progress.say(f"predict: {len(new):,} of {len(entries):,} files are new")
    rows = call(batch.mode, _rows, run, batch, encoders, new) if new else {table: [] for table in kept}
    for table, old in kept.items():
        origin = {"model": batch.location, "dataset": run.dataset.location}
        fresh = pa.Table.from_pylist(
            [origin | row | {"key": key_of[row["video"]]} for row in rows[table]], SCHEMAS[table]
        )
        write_table(run.store, table, name, SCHEMAS[table], [pa.concat_tables([old, fresh]).sort_by("video")])
    failures = {row["video"]: row["error"] for row in rows[TABLES[batch.mode][-1]] if row["error"]}
    location = run.store.location(f"{TABLES[batch.mode][0]}/{name}.parquet")
    if failures:
        run.note(f"Unreadable: {examples(failures)}. The results of all other files are in {location}")
    check_failures(failures, len(entries), run.settings)
    return location


def _still_valid(store: Store, name: str, tables: tuple[str, ...], wanted: set[str]) -> dict[str, pa.Table]:
    """The stored rows of the files that are unchanged and were readable."""
    with suppress(DamagedError):
        stored = {}
        for table in tables:
            with TableFile(store, table, name).open() as file:
                stored[table] = file.read()
        if all(stored[table].schema.equals(SCHEMAS[table]) for table in tables):
            index = stored[tables[-1]]
            if "events" in stored:
                index = _with_all_their_events(index, stored["events"])
            readable = index.filter(index["error"].is_null())["key"].to_pylist()
            valid = pa.array(wanted.intersection(readable), pa.string())
            return {table: rows.filter(pc.is_in(rows["key"], valid)) for table, rows in stored.items()}
    return {table: SCHEMAS[table].empty_table() for table in tables}


def _with_all_their_events(recordings: pa.Table, events: pa.Table) -> pa.Table:
    """The two tables disagree after a run that was killed between writing them."""
    stored = Counter(events["key"].to_pylist())
    expected = zip(recordings["key"].to_pylist(), recordings["n_events"].to_pylist(), strict=True)
    return recordings.filter(pa.array([stored[key] == count for key, count in expected], pa.bool_()))


def _rows(run: Run, batch: Batch, encoders: list[Encoder], entries: list[Entry]) -> dict[str, list[dict[str, Any]]]:
    shared = _share(run, batch, encoders)
    if batch.mode == "classify":
        return {"answers": list(map(asdict, classify_entries(run, batch.model, shared, entries)))}
    detections = detect_in_files(run, batch.model, shared, entries)
    for note in notes_on(detections)[:MOST_NOTES]:
        run.note(note)
    return {
        "events": [{"video": found.video} | event._asdict() for found in detections for event in found.events],
        "recordings": [asdict(found) | {"n_events": len(found.events)} for found in detections],
    }


def _share(run: Run, batch: Batch, encoders: list[Encoder]) -> SharedModel:
    """Through the store, as the model is too large to go with every task, and other nodes may not see its file."""
    folder = f"models/{batch.digest}"
    run.record.use(run.store, [folder])
    path = f"{folder}/model{SUFFIX}"
    write_arrays(run.store, path, batch.model.model_copy(update={"own_weights": {}}).to_arrays())
    shared = []
    for encoder in encoders:
        if encoder.weights and encoder.weights.content:
            weights_path = f"{folder}/{encoder.section}.weights"
            run.store.write(weights_path, encoder.weights.content)
            encoder = encoder.with_weights(
                encoder.weights._replace(content=None, location=run.store.location(weights_path))
            )
        shared.append(encoder)
    return SharedModel(path, shared)
