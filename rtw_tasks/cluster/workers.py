"""A run's workers on Ray: which device and precision they use, and where each unit of work goes."""

import logging
from collections.abc import Iterator, Sequence
from functools import cached_property
from importlib import import_module
from typing import Any, TypeVar

import ray

from rtw_tasks.cluster import cpu_tasks
from rtw_tasks.cluster.autoscaler import NoNodeTypeError, await_worker, can_grow
from rtw_tasks.cluster.gpu_processes import GpuProcesses
from rtw_tasks.cluster.placement import needs_gpu
from rtw_tasks.cluster.process import RETRIES, fetch
from rtw_tasks.cluster.resources import Slot, choose_slot, cpu_slot, ensure_room, gpu_slot, live_nodes, on_node
from rtw_tasks.cluster.session import is_embedded
from rtw_tasks.compute import Compute, UnusableDeviceError, resolve, resolve_gpu
from rtw_tasks.pipeline.precision import steady_compute
from rtw_tasks.pipeline.workers import Task, Worker
from rtw_tasks.settings.schema import Settings
from rtw_tasks.store.store import Store

T = TypeVar("T")
U = TypeVar("U")

# What waits beyond the work that is running: the autoscaler's signal to grow, and a bound on the driver's memory.
SPARE_TASKS = 256
SPARE_GPU_PROCESSES = 64


def _lead_group(task: Task[Any, None], unit: Any, slot: Slot, backend: str, embedded: bool) -> None:
    from rtw_tasks.cluster.group import run_group  # Ray Train is slow to import, and most runs do without it.

    run_group(task, unit, slot, backend, embedded)


def _check_gpu(wanted: tuple[str, str], worker: Worker) -> Compute:
    try:
        return resolve_gpu(*wanted)
    except UnusableDeviceError as error:
        raise UnusableDeviceError(f"on {ray.util.get_node_ip_address()}, {error}") from None


def _check_cpu(precision: str, worker: Worker) -> Compute:
    return resolve("cpu", precision)


def _warm_up(module: str, worker: Worker) -> None:
    import_module(module)


class RayWorkers:
    """With the run's `store`, `precision=auto` keeps to the precision that the store's earlier runs chose."""

    def __init__(self, settings: Settings, store: Store | None = None) -> None:
        self._settings, self._store = settings, store
        self._slot = slot = choose_slot(settings)
        # Workers start and import while the driver is still starting Prefect and planning.
        self._gpus: GpuProcesses | None = None
        if slot.gpus:
            spare = SPARE_GPU_PROCESSES if can_grow() else 1
            self._gpus = GpuProcesses(slot, _check_gpu, (settings.device, settings.precision), spare)
        else:
            network = "rtw_tasks.encoders.networks.embedding"
            self._warming = [cpu_tasks.submit(slot, _warm_up, network) for _ in range(slot.available)]
            self._checks = self._check_cpus()

    @property
    def count(self) -> int:
        return max(1, self._slot.available)

    @cached_property
    def compute(self) -> Compute:
        """Decided once, on the workers: the driver may have other hardware."""
        preferred = self._survey_gpus() or self._survey_cpus()
        return steady_compute(preferred, self._store) if self._settings.precision == "auto" else preferred[0]

    def _survey_gpus(self) -> list[Compute]:
        """Nothing where the run is to use CPUs."""
        if not self._gpus:
            return []
        try:
            if not self._slot.available:
                await_worker(self._slot.cpus, self._slot.gpus, self._settings.cluster.wait_seconds)
                self._slot = gpu_slot()
            return self._gpus.survey()
        except (NoNodeTypeError, UnusableDeviceError) as error:
            self._gpus.end_all()
            if isinstance(error, UnusableDeviceError) and not is_embedded():  # A cluster's GPUs are paid for.
                raise UnusableDeviceError(f"{error}; device=cpu runs without the GPUs") from None
            if self._settings.device != "auto":
                raise
            logging.getLogger(__name__).warning(f"Running on CPUs: {error}.")
        self._gpus, self._slot, self._checks = None, cpu_slot(self._settings.cluster.cpus_per_worker), []
        return []

    def _survey_cpus(self) -> list[Compute]:
        if not self._slot.available:
            self._slot, self._checks = self._await_cpu_slot(), []
        return list(map(fetch, self._checks or self._check_cpus()))

    def _await_cpu_slot(self) -> Slot:
        """Once a node has room for it."""
        cluster = self._settings.cluster
        slot = cpu_slot(cluster.cpus_per_worker)
        if slot.available:
            return slot
        await_worker(slot.cpus, 0, cluster.wait_seconds)
        return cpu_slot(cluster.cpus_per_worker)

    def _check_cpus(self) -> list[Any]:
        """One check on each node that could hold a worker."""
        nodes = [node for node in live_nodes() if node["Resources"].get("CPU", 0) >= self._slot.cpus]
        # Another job may be holding a node's CPUs. Where there is none, the check uses a process that is warm.
        options = [{} if is_embedded() else {"num_cpus": 0, "scheduling_strategy": on_node(node)} for node in nodes]
        return [cpu_tasks.submit(self._slot, _check_cpu, self._settings.precision, **own) for own in options]

    def map(self, task: Task[T, U], units: Sequence[T]) -> Iterator[tuple[T, U]]:
        compute = self.compute
        if not self._gpus:
            spare = 0 if is_embedded() else SPARE_TASKS  # One machine has no autoscaler to signal.
            return cpu_tasks.map_units(self._slot, task, units, 2 * self.count + spare)
        if needs_gpu(task, compute):
            return self._gpus.map(task, units)
        self._gpus.end_all()
        slot = self._await_cpu_slot()
        # No more than there is room for, or the autoscaler would add GPU nodes for the sake of their CPUs.
        return cpu_tasks.map_units(slot, task, units, max(1, slot.available))

    def together(self, task: Task[T, None], unit: T, count: int) -> None:
        backend = self.compute.group_backend
        if self._gpus:
            self._gpus.end_all()
        cluster = self._settings.cluster
        ensure_room(gpu_slot() if self._gpus else cpu_slot(cluster.cpus_per_worker), count, cluster.wait_seconds)
        # Led from a task, as a driver on Ray Client cannot lead Ray Train itself.
        lead = ray.remote(num_cpus=0, max_retries=RETRIES)(_lead_group)
        fetch(lead.remote(task, unit, self._slot._replace(available=count), backend, is_embedded()))
