"""What each release stored must open in every later one. The fixtures are never written again."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from rtw_flows.cli import main
from rtw_tasks import VideoClassifier
from rtw_tasks.api.models.model_file import read_model
from rtw_tasks.compute import Compute
from rtw_tasks.hashing import digest_bytes
from rtw_tasks.store.arrays import read_arrays
from rtw_tasks.store.features import FeatureRow, StreamFolder
from rtw_tasks.store.sequences import StoredClips
from rtw_tasks.store.store import Store
from rtw_tasks.streams import Features
from tests.support.in_process import evaluate

FIXTURES = Path(__file__).parent / "fixtures"
TABLES = ("results", "predictions", "failures", "attention")
every_release = pytest.mark.parametrize("release", sorted(FIXTURES.iterdir()), ids=lambda path: path.name)


@every_release
def test_a_stored_run_opens_whole(release, tmp_path):
    root = shutil.copytree(release / "store", tmp_path / "store")
    assert all(len(pd.read_parquet(root / table)) for table in TABLES)
    store = Store.open(root)
    for folder in store.names("features"):
        rows = [row for row in StreamFolder(store, f"features/{folder}").index.values() if isinstance(row, FeatureRow)]
        with StoredClips([""] * len(rows), {"stream": rows}).open(store) as features:
            assert [digest_bytes(sequence.tobytes()) for sequence in features.sequences] == [r.digest for r in rows]
        assert len(rows) == 8
    assert all(read_arrays(store, str(path.relative_to(root))) for path in root.rglob("*.safetensors"))
    shutil.rmtree(root / "reports")
    assert main(["report", "--store", str(root)]) == 0
    assert "train/far/empty.webm" in next(root.glob("reports/*.html")).read_text()


@every_release
def test_an_old_store_takes_a_new_run_and_pandas_shows_both(release, pristine, tiny, tmp_path):
    root = shutil.copytree(release / "store", tmp_path / "store")
    before = {table: pd.read_parquet(root / table) for table in TABLES}
    (old_run,) = set(before["results"]["run_id"])
    new_run = evaluate(pristine, root, *tiny, "rtw_plus.ridge=[0.1, 3]", report=True)
    for table, old_rows in before.items():
        rows = pd.read_parquet(root / table)
        assert list(rows) == list(pd.read_parquet(root / table / f"{new_run}.parquet"))
        pd.testing.assert_frame_equal(rows.query("run_id == @old_run")[list(old_rows)], old_rows, check_dtype=False)
    results = pd.read_parquet(root / "results")
    assert results.notna().all(axis=None)
    ridges = results.query("method == 'rtw_plus'").groupby("run_id")["ridge"].agg(set).to_dict()
    assert ridges == {old_run: {0.1}, new_run: {0.1, 3}}
    assert json.loads(results["preprocessing"].iloc[0])["backbone"]["image_size"] == 32
    assert main(["report", "--store", str(root), "--run", old_run]) == 0
    shutil.copytree(release / "store/results", root / "results", dirs_exist_ok=True)  # As from a backup.
    evaluate(pristine, root, *tiny)
    assert list(pd.read_parquet(root / "results")) == list(results)


@every_release
def test_a_model_gives_the_answer_that_it_gave(release, tmp_path):
    (then,) = json.loads((release / "answer.json").read_text())
    VideoClassifier.load(release / "rtw_plus.rtw").save(tmp_path / "saved again.rtw")
    for path in (release / "rtw_plus.rtw", tmp_path / "saved again.rtw"):
        (now,) = VideoClassifier.load(path).classify([release / "near.webm"])
        assert (now.label, now.uncertain) == (then["label"], then["uncertain"])
        for part, name, value in (("classes", "label", "score"), ("nearest", "video", "similarity")):
            expected = {entry[name]: entry[value] for entry in then[part]}
            assert {entry[name]: entry[value] for entry in getattr(now, part)} == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize("method", ["rtw", "dtw"])
def test_a_nearest_neighbour_model_of_format_1_gives_its_scores(method):
    release = FIXTURES / "format-1"
    model, sequence = read_model(release / f"{method}.rtw"), np.load(release / "near.npy")
    # That release drew a query's frames from its bytes.
    query = Features({"backbone": [sequence]}, [digest_bytes(sequence.tobytes())])
    scores = dict(zip(model.description.classes, model.restore_classifier(Compute()).scores(query)[0], strict=True))
    then = json.loads((release / "neighbours.json").read_text())[method]
    assert scores == pytest.approx({entry["label"]: entry["score"] for entry in then}, abs=1e-4)


def test_a_model_of_time_ranges_finds_the_events_that_it_found():
    release = FIXTURES / "format-2"
    (detection,) = VideoClassifier.load(release / "ranges.rtw").detect([release / "take.webm"])
    then = json.loads((release / "events.json").read_text())
    assert [event.label for event in detection.events] == [event["label"] for event in then] != []
    times = [[event["start"], event["end"]] for event in then]
    np.testing.assert_allclose([event[:2] for event in detection.events], times, atol=0.3)
