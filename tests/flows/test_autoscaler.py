"""Ray's real autoscaler, with its provider that makes nodes on this machine."""

import json

import pytest

from tests.support.commands import assert_same, free_port, last_record, predictions, run, sets
from tests.support.ray_head import ray_head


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
                "resources": {"CPU": 1, "GPU": 1, "object_store_memory": 10**8},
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
    with ray_head("--num-cpus=0", f"--autoscaling-config={tmp_path / 'cluster.json'}", port=port, **variables) as head:
        yield head


def test_a_cluster_grows_from_zero(from_zero, undisturbed, pristine, every_method, tmp_path):
    arguments = ("rtw", "evaluate", pristine, "--store", tmp_path / "store", *sets(*every_method))
    assert "no node type" in run(*arguments, "--set", "cluster.cpus_per_worker=64", code=1, **from_zero.env)
    # Its GPUs exist only on paper. That torch is the one to say so shows that the run waited for such a node.
    assert "torch finds no such device" in run(*arguments, "--set", "device=cuda", code=1, **from_zero.env)
    run(*arguments, "--set", "device=auto", **from_zero.env)
    assert last_record(tmp_path / "store")["hardware"]["device"] == "cpu"
    assert_same(predictions(tmp_path / "store"), undisturbed)
    assert sum(process.name() == "raylet" for process in from_zero.family()) == 3
