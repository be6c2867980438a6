"""Ray's real autoscaler, with its provider that makes nodes on this machine. Their GPUs exist only on paper."""

import json
import sys

import numpy as np
import pytest

from rtw_tasks.cluster import workers
from rtw_tasks.cluster.autoscaler import NoNodeTypeError
from rtw_tasks.cluster.resources import Slot
from rtw_tasks.compute import UnusableDeviceError
from rtw_tasks.settings.loading import load_settings
from tests.support.commands import assert_same, free_port, last_record, predictions, run
from tests.support.environment import ROOT
from tests.support.in_process import evaluate
from tests.support.ray_head import ray_head
from tests.support.reference import orderings

PATH = f"{ROOT}:{ROOT}/flows"


@pytest.fixture
def from_zero(tmp_path):
    port = free_port()
    config = {
        "cluster_name": "test",
        "max_workers": 2,
        "provider": {
            "type": "external",
            "module": "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider",
            "launch_multiple": True,
            "gcs_address": f"127.0.0.1:{port}",
            "use_node_id_as_ip": True,
            "disable_node_updaters": True,
            "disable_launch_config_check": True,
        },
        "auth": {},
        "file_mounts": {},
        "cluster_synced_files": [],
        "idle_timeout_minutes": 5,
        **{f"{kind}_commands": [] for kind in ("initialization", "setup", "head_setup", "worker_setup")},
        **{f"{kind}_start_ray_commands": [] for kind in ("head", "worker")},
        "head_node_type": "ray.head.default",
        "available_node_types": {
            "ray.head.default": {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
            "gpu": {
                "resources": {"CPU": 2, "GPU": 2, "object_store_memory": 10**8},
                "node_config": {},
                "min_workers": 0,
                "max_workers": 2,
            },
        },
    }
    (tmp_path / "cluster.json").write_text(json.dumps(config))
    head_id = "fffffffffffffffffffffffffffffffffffffffffffffffffff00000"
    variables = {"RAY_FAKE_CLUSTER": 1, "RAY_enable_autoscaler_v2": 1, "AUTOSCALER_UPDATE_INTERVAL_S": 1}
    variables |= {"RAY_OVERRIDE_NODE_ID_FOR_TESTING": head_id, "RAY_CLOUD_INSTANCE_ID": head_id}
    variables |= {"RAY_health_check_period_ms": 1000, "PYTHONPATH": PATH}
    with ray_head("--num-cpus=0", f"--autoscaling-config={tmp_path / 'cluster.json'}", port=port, **variables) as head:
        yield head


@pytest.fixture
def arrays(tmp_path):
    """Clips that need no backbone, which takes every new process seconds to import."""
    for number, (clip, label) in enumerate(zip(*orderings(np.random.default_rng(0), 4), strict=True)):
        folder = tmp_path / "data" / ("test" if number % 4 == 3 else "train") / f"order {label}"
        folder.mkdir(parents=True, exist_ok=True)
        np.save(folder / f"{number}.npy", clip)
    return tmp_path / "data"


def test_a_cluster_grows_from_zero_and_each_process_keeps_its_gpu(from_zero, arrays, tmp_path):
    overrides = ["methods=rtw,rtw_plus", "fractions=1", "precision=float32"]
    driver = (sys.executable, "-m", "tests.support.gpu_cluster", arrays, tmp_path / "store", tmp_path / "seen.json")
    run(*driver, *overrides, PYTHONPATH=PATH, **from_zero.env)
    seen = json.loads((tmp_path / "seen.json").read_text())

    assert "no node type" in seen["too wide"]
    # That torch is the one to complain shows that `auto` waited for a node with a GPU, and did not settle for its CPUs.
    assert "on 127.0.0.1, torch" in seen["unusable"]
    assert "device=cpu" in seen["unusable"]
    assert {node: [finding[:2] for finding in findings] for node, findings in seen["doctor"].items()} == {
        "127.0.0.1 (0 CPUs, 0 GPUs)": [["release", True], ["store", True]],
        "127.0.0.1 (2 CPUs, 2 GPUs)": [["release", True], ["store", True], ["device", False]],
    }
    assert {path.name for path in tmp_path.glob("trains on *")} == {"trains on 0", "trains on 1"}

    places = [tuple(place) for place in seen["places"]]
    assert len({(node, gpu) for node, gpu, _ in places}) == len({pid for _, _, pid in places}) == len(set(places)) == 4
    assert sorted(seen["units done despite a lost node"]) == list(range(8))
    assert "finetune.workers is 5, and so many did not come" in seen["too many"]
    assert "lost its worker" in seen["crashing"]

    assert last_record(tmp_path / "store")["hardware"]["device"] == "cuda"
    assert {stage for stage, held in seen["GPUs held by stage"].items() if held} == {"extract", "train", "score"}
    assert {"build", "aggregate"} < seen["GPUs held by stage"].keys()
    evaluate(arrays, tmp_path / "plain", *overrides, "device=cpu")
    assert_same(predictions(tmp_path / "store"), predictions(tmp_path / "plain"))


@pytest.mark.parametrize("error", [NoNodeTypeError("no node type has a GPU"), UnusableDeviceError("an old driver")])
def test_only_auto_settles_for_cpus_and_it_says_why(servers, monkeypatch, caplog, error):
    def fail(*_):
        raise error

    monkeypatch.setattr(workers, "choose_slot", lambda settings: Slot(cpus=1, gpus=1, available=0))
    monkeypatch.setattr(workers, "await_worker", fail)
    with pytest.raises(type(error)):
        _ = workers.RayWorkers(load_settings("default", ["device=cuda"])).compute
    on_cpus = workers.RayWorkers(load_settings("default", ["device=auto"]))
    assert on_cpus.compute.device == "cpu"
    assert f"Running on CPUs: {error}." in caplog.messages
    assert list(on_cpus.map(lambda unit, worker: 2 * unit, [21])) == [(21, 42)]
