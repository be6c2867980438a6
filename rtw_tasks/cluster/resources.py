"""What the cluster has, and what one worker asks of it."""

import math
from typing import Any, NamedTuple

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from rtw_tasks import files
from rtw_tasks.cluster.autoscaler import await_group, can_grow
from rtw_tasks.cluster.session import is_embedded
from rtw_tasks.errors import RTWError
from rtw_tasks.settings.schema import Settings

# Each CPU worker holds a model, so a large node gets wider workers and not more of them.
WORKERS_PER_NODE = 8


class Slot(NamedTuple):
    """One worker's share."""

    cpus: int
    gpus: int
    available: int
    """How many such workers the nodes hold now; 0 while the autoscaler has yet to bring one."""


def live_nodes() -> list[dict[str, Any]]:
    return [node for node in ray.nodes() if node["Alive"]]


def on_node(node: dict[str, Any]) -> NodeAffinitySchedulingStrategy:
    """A task runs there, unless the node has gone."""
    return NodeAffinitySchedulingStrategy(node["NodeID"], soft=True)


def count_gpus() -> int:
    """Those that a worker can take, which needs a core beside it. Ray counts Apple Silicon as one."""
    return sum(int(min(node["Resources"].get(kind, 0) for kind in ("GPU", "CPU"))) for node in live_nodes())


def choose_slot(settings: Settings) -> Slot:
    """A GPU wherever there is one or one may come, unless the device is `cpu`."""
    if settings.device != "cpu" and (count_gpus() or can_grow()):
        return gpu_slot()
    if settings.device in ("cuda", "mps"):
        where = "this machine has no GPU" if is_embedded() else "the cluster has no GPU and no autoscaler (v2)"
        raise RTWError(f"device is {settings.device}, but {where}; set device=auto to run on CPUs")
    return cpu_slot(settings.cluster.cpus_per_worker)


def gpu_slot() -> Slot:
    return Slot(1, 1, count_gpus())


def cpu_slot(width: int | None = None) -> Slot:
    cpus = [int(node["Resources"].get("CPU", 0)) for node in live_nodes()]
    width = width or math.ceil(min(filter(None, cpus), default=1) / WORKERS_PER_NODE)
    if width > max(cpus) and not can_grow():
        raise RTWError(f"a worker needs {width} CPUs (cluster.cpus_per_worker), and no node has more than {max(cpus)}")
    return Slot(width, 0, sum(count // width for count in cpus))


def ensure_room(slot: Slot, count: int, seconds: float) -> None:
    """Ray Train would wait for ever for a group that cannot be whole, and keep the nodes that it has."""
    if count > slot.available:
        if not can_grow():
            raise RTWError(f"finetune.workers is {count}, and the cluster has room for {slot.available}")
        await_group(slot.cpus, slot.gpus, count, seconds)


def cpus_per_gpu() -> int:
    """On the node that runs this task."""
    here = ray.get_runtime_context().get_node_id()
    resources = next(node["Resources"] for node in live_nodes() if node["NodeID"] == here)
    return max(1, int(resources.get("CPU", 1) / resources.get("GPU", 1)))


def check_visible(locations: dict[str, str]) -> None:
    """Fail unless every node can see each location, given under what to call it."""

    def unseen() -> str | None:
        try:
            return next((f"{name} is not visible" for name, url in locations.items() if not files.exists(url)), None)
        except RTWError as error:
            return f"{error}, as seen"

    task = ray.remote(num_cpus=0)(unseen)
    nodes = [] if is_embedded() else live_nodes()
    answers = ray.get([task.options(scheduling_strategy=on_node(node)).remote() for node in nodes])
    for node, answer in zip(nodes, answers, strict=True):
        if answer:
            raise RTWError(
                f"{answer} from the node {node['NodeManagerAddress']}; use S3 or a mount that all nodes share"
            )
