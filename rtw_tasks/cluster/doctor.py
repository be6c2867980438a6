"""Running `rtw doctor`'s checks on every node of a cluster."""

import time
from collections.abc import Iterator
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from rtw_tasks.cluster.autoscaler import NoNodeTypeError, await_worker
from rtw_tasks.cluster.process import NEW_PROCESS
from rtw_tasks.cluster.resources import Slot, choose_slot, cpus_per_gpu, live_nodes
from rtw_tasks.errors import RTWError, first_line
from rtw_tasks.lazy import torch
from rtw_tasks.pipeline.checks.finding import Finding
from rtw_tasks.pipeline.checks.machine import Checkup, check_access, check_work
from rtw_tasks.settings.schema import Settings


def check_nodes(checkup: Checkup) -> Iterator[tuple[str, list[Finding]]]:
    """Each node's findings, under its name. A cluster that is scaled to zero is first made to start a worker."""
    try:
        slot = _slot_that_is_there(checkup.settings)
    except RTWError as error:
        yield "The cluster", [Finding("workers", False, str(error))]
        slot = None
    nodes = live_nodes()
    tasks = [_submit(checkup, node, slot) for node in nodes]
    deadline = time.monotonic() + checkup.settings.cluster.wait_seconds
    for node, task in zip(nodes, tasks, strict=True):
        cpus, gpus = (node["Resources"].get(kind, 0) for kind in ("CPU", "GPU"))
        yield f"{node['NodeManagerAddress']} ({cpus:g} CPUs, {gpus:g} GPUs)", _findings(task, deadline)


def _slot_that_is_there(settings: Settings) -> Slot:
    slot = choose_slot(settings)
    try:
        if not slot.available:
            await_worker(slot.cpus, slot.gpus, settings.cluster.wait_seconds)
    except NoNodeTypeError:
        if settings.device != "auto":
            raise
        return _slot_that_is_there(settings.model_copy(update={"device": "cpu"}))
    return slot


def _submit(checkup: Checkup, node: dict[str, Any], slot: Slot | None) -> Any:
    """A node that could hold a worker is checked from such a worker's place."""
    resources = node["Resources"]
    if slot and (resources.get("CPU", 0) < slot.cpus or resources.get("GPU", 0) < slot.gpus):
        slot = None
    share: dict[str, Any] = {"num_cpus": slot.cpus, "num_gpus": slot.gpus} if slot else {"num_cpus": 0}
    here = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
    task: Any = ray.remote(max_calls=1, max_retries=0, runtime_env=NEW_PROCESS)(_check)
    return task.options(scheduling_strategy=here, **share).remote(checkup, slot)


def _check(checkup: Checkup, slot: Slot | None) -> list[Finding]:
    findings = check_access(checkup)
    if slot:
        torch.set_num_threads(cpus_per_gpu() if slot.gpus else slot.cpus)
        findings += check_work(checkup, bool(slot.gpus))
    return findings


def _findings(task: Any, deadline: float) -> list[Finding]:
    if not ray.wait([task], timeout=max(0, deadline - time.monotonic()))[0]:
        return [Finding("worker", False, "no answer within cluster.wait_seconds; does another job hold this node?")]
    try:
        return ray.get(task)
    except RayError as error:
        cause = error.cause if isinstance(error, RayTaskError) else error
        return [Finding("worker", False, f"the checks could not run: {first_line(cause)}")]
