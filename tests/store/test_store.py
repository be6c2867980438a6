from datetime import timedelta

import numpy as np
import pytest

from rtw_tasks import RTWError
from rtw_tasks.errors import DamagedError
from rtw_tasks.hashing import digest
from rtw_tasks.settings.schema import Settings
from rtw_tasks.store.arrays import read_arrays, write_arrays
from rtw_tasks.store.features import Features, failure_row, feature_row, read_index, write_shard
from rtw_tasks.store.gc import unused_folders
from rtw_tasks.store.runs import RunRecord, now
from rtw_tasks.store.store import Store
from tests.support.reference import walks


@pytest.fixture
def store(tmp_path):
    return Store.create(tmp_path / "my [store]")


def test_any_clips_come_back_in_any_order_also_through_the_disk(store, monkeypatch):
    monkeypatch.setattr("rtw_tasks.store.features.IN_MEMORY_BYTES", 1000)
    monkeypatch.setattr("rtw_tasks.store.features.GROUPS_AT_ONCE", 2)
    rng = np.random.default_rng(0)
    clips = walks(rng, rng.integers(1, 30, 150))
    for part in (range(100), range(100, 150)):
        write_shard(store, "f", [feature_row(str(at), str(at), clips[at]) for at in part])
    index, wanted = read_index(store, "f", 60), rng.integers(0, 150, 40)
    with Features(store, [index[str(at)] for at in wanted]) as features:
        assert all(np.array_equal(got, clips[at]) for got, at in zip(features, wanted, strict=True))


def test_the_first_shard_wins_and_a_timeout_is_retried_when_raised(store):
    first, second = walks(np.random.default_rng(0), [3, 4])
    write_shard(
        store,
        "f",
        [feature_row("a", "a", first), failure_row("b", "b", "slow", 60), failure_row("c", "c", "bad", None)],
    )
    write_shard(store, "f", [feature_row("a", "a", second)])
    assert (read_index(store, "f", 60)["a"].n_frames, read_index(store, "f", 60)["b"]) == (3, "slow")
    assert read_index(store, "f", 61).keys() == {"a", "c"}


def test_a_flipped_bit_is_noticed_and_its_file_removed(store):
    (clip,) = walks(np.random.default_rng(0), [200])
    write_shard(store, "f", [feature_row("a", "a", clip)])
    write_arrays(store, "g/a", {"clip": clip})
    stored = read_index(store, "f", 60)["a"]
    for path, read in ((stored.shard, lambda: Features(store, [stored])), ("g/a", lambda: read_arrays(store, "g/a"))):
        data = bytearray(store.read(path))
        data[5000] ^= 1
        store.write(path, bytes(data))
        with pytest.raises(DamagedError):
            read()
    assert store.names("f") == store.names("g") == []


def test_a_newer_or_unwritable_store_is_refused(store, tmp_path):
    store.write("rtw-store-version", b"99\n")
    with pytest.raises(RTWError, match="has format 99"):
        Store.create(store.url)
    with pytest.raises(RTWError, match="Not a directory"):
        Store.create(store.marker + "/below")
    with pytest.raises(RTWError, match="is not a store"):
        Store.open(tmp_path)


def test_gc_keeps_what_recent_and_running_runs_name(store):
    for name, status, days in (
        ("recent", "finished", 1),
        ("old", "finished", 5),
        ("running", "running", 5),
        ("dead", "running", 50),
    ):
        record = RunRecord.start("evaluate", "", Settings())
        record.folders, record.status, record.updated_at = [f"features/{digest(name)}"], status, now() - timedelta(days)
        store.write(f"runs/{record.run_id}.json", record.model_dump_json().encode())
        for kind in ("features", "weights", "results"):
            store.write(f"{kind}/{digest(name)}/file", b"x")
    for own in ("models/mine/file", "runs/notes.json"):
        store.write(own, b"x")
    assert set(unused_folders(store, keep_days=3)) == {f"features/{digest(name)}" for name in ("dead", "old")}
