"""Whether more workers can come, and waiting for the first."""

import time
from collections.abc import Callable
from typing import Any

import ray
from ray.autoscaler.v2.utils import is_autoscaler_v2
from ray.core.generated.autoscaler_pb2 import GetClusterStatusReply  # type: ignore[attr-defined]
from ray.experimental.internal_kv import internal_kv_get_gcs_client

from rtw_tasks.cluster.session import is_embedded
from rtw_tasks.errors import RTWError


def _ask(question: Callable[[], Any]) -> Any:
    """As a task, since a driver on Ray Client cannot read the cluster's state itself."""
    return ray.get(ray.remote(num_cpus=0)(question).remote())


def _has_autoscaler() -> bool:
    return is_autoscaler_v2(fetch_from_server=True)


def _refused_requests() -> list[dict[str, float]]:
    status = GetClusterStatusReply.FromString(internal_kv_get_gcs_client().get_cluster_status(timeout_s=30))
    return [dict(request.resources_bundle) for request in status.autoscaling_state.infeasible_resource_requests]


def can_grow() -> bool:
    return not is_embedded() and _ask(_has_autoscaler)


def await_worker(task: Any, cpus: int, gpus: int, seconds: float) -> None:
    """Until a task that asks for these resources has run."""
    request = {"CPU": cpus} | ({"GPU": gpus} if gpus else {})
    deadline = time.monotonic() + seconds
    while not ray.wait([task], timeout=2)[0]:
        if request in _ask(_refused_requests):
            raise RTWError(f"a worker needs {request}, and the autoscaler has no node type that it can add for that")
        if time.monotonic() > deadline:
            raise RTWError(f"no worker came within cluster.wait_seconds ({seconds:g} s)")
