"""Whether more workers can come, and waiting for them."""

import time
from collections.abc import Callable
from typing import Any

import ray
from ray.exceptions import TaskUnschedulableError

from rtw_tasks.cluster import internals
from rtw_tasks.cluster.session import is_embedded
from rtw_tasks.errors import RTWError


class NoNodeTypeError(RTWError):
    """The autoscaler cannot add a node that a worker would fit on."""


def _ask(question: Callable[[], Any]) -> Any:
    """As a task, since a driver on Ray Client cannot read the cluster's state itself."""
    return ray.get(ray.remote(num_cpus=0)(question).remote())


def can_grow() -> bool:
    return not is_embedded() and _ask(internals.has_autoscaler)


def _nothing() -> None:
    pass


def resources_of(cpus: int, gpus: int) -> dict[str, float]:
    """As Ray names them."""
    return {"CPU": cpus, "GPU": gpus} if gpus else {"CPU": cpus}


def await_group(cpus: int, gpus: int, count: int, seconds: float) -> None:
    """Until there is room for this many workers at once. Beyond the autoscaler's largest size, there never is."""
    group = ray.util.placement_group([resources_of(cpus, gpus)] * count)
    try:
        if not group.wait(seconds):
            raise RTWError(
                f"finetune.workers is {count}, and so many did not come within cluster.wait_seconds ({seconds:g} s); "
                "can the cluster grow that far?"
            )
    finally:
        ray.util.remove_placement_group(group)


def await_worker(cpus: int, gpus: int, seconds: float) -> None:
    """Until a task that asks for these resources has run."""
    request = resources_of(cpus, gpus)
    deadline = time.monotonic() + seconds
    task = ray.remote(num_cpus=cpus, num_gpus=gpus)(_nothing).remote()
    refusal = NoNodeTypeError(f"a worker needs {request}, and the autoscaler has no node type that it can add for that")
    try:
        while not ray.wait([task], timeout=2)[0]:
            if request in _ask(internals.refused_requests):
                ray.cancel(task)  # Safe only because it cannot start: see `cpu_tasks.map_units`.
                raise refusal
            if time.monotonic() > deadline:
                raise RTWError(f"no worker came within cluster.wait_seconds ({seconds:g} s)")
        ray.get(task)
    except TaskUnschedulableError:
        raise refusal from None
