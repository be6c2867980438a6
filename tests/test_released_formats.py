"""What each release stored must open in every later one. The fixtures are never written again."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from rtw_flows.cli import main
from rtw_tasks import VideoClassifier
from rtw_tasks.store.arrays import read_arrays
from rtw_tasks.store.features import Clip, Features, read_index
from rtw_tasks.store.store import Store
from rtw_tasks.store.tables import SCHEMAS

pytestmark = pytest.mark.parametrize(
    "release", sorted((Path(__file__).parent / "fixtures").iterdir()), ids=lambda path: path.name
)


def test_a_stored_run_opens_whole(release, tmp_path):
    root = shutil.copytree(release / "store", tmp_path / "store")
    for table, schema in SCHEMAS.items():
        rows = pd.read_parquet(root / table)
        assert (len(rows) > 0, list(rows)) == (True, schema.names)
    store = Store.open(root)
    (folder,) = store.names("features")
    clips = [clip for clip in read_index(store, f"features/{folder}", 60).values() if isinstance(clip, Clip)]
    with Features(store, clips) as features:
        assert [clip.shape[1] for clip in features] == [64] * 8
    assert all(read_arrays(store, str(path.relative_to(root))) for path in root.rglob("*.safetensors"))
    shutil.rmtree(root / "reports")
    assert main(["report", "--store", str(root)]) == 0
    assert "train/far/empty.webm" in next(root.glob("reports/*.html")).read_text()


def test_a_model_gives_the_answer_that_it_gave(release):
    (then,) = json.loads((release / "answer.json").read_text())
    (now,) = VideoClassifier.load(release / "rtw_plus.rtw").classify([release / "near.webm"])
    assert (now.label, now.nearest[0]["video"]) == (then["label"], then["nearest"][0]["video"])
    assert now.classes[0]["score"] == pytest.approx(then["classes"][0]["score"], abs=0.02)
