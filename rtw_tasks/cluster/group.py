"""Data-parallel training on Ray Train."""

import logging
import socket
import tempfile
from typing import TypeVar

import ray
import ray.train
from ray.train.collective import broadcast_from_rank_zero

from rtw_tasks.cluster.autoscaler import resources_of
from rtw_tasks.cluster.internals import trainer_type
from rtw_tasks.cluster.process import NEW_PROCESS, RETRIES, call
from rtw_tasks.cluster.resources import Slot
from rtw_tasks.errors import RTWError
from rtw_tasks.pipeline.workers import Task

T = TypeVar("T")


def run_group(task: Task[T, None], unit: T, slot: Slot, backend: str, embedded: bool) -> None:
    """After the loss of a worker the group starts again, and the task resumes from its own checkpoint."""

    def on_each_worker() -> None:
        import torch.distributed as dist

        logging.getLogger("timm").setLevel(logging.WARNING)
        _join_group(backend, embedded)
        call(slot, task, unit)
        dist.barrier()
        dist.destroy_process_group()

    trainer = trainer_type(has_api_server=not embedded)(
        on_each_worker,
        scaling_config=ray.train.ScalingConfig(
            num_workers=slot.available,
            use_gpu=bool(slot.gpus),
            resources_per_worker=resources_of(slot.cpus, slot.gpus),
        ),
        run_config=ray.train.RunConfig(
            storage_path=tempfile.gettempdir(),
            worker_runtime_env=NEW_PROCESS if slot.gpus else None,  # type: ignore[call-arg]  # Typed as Train v1.
            failure_config=ray.train.FailureConfig(max_failures=RETRIES),
        ),
    )
    try:
        trainer.fit()
    except ray.train.TrainingFailedError as error:
        causes = getattr(error, "worker_failures", {}).values()
        raise next((cause for cause in causes if isinstance(cause, RTWError)), error) from None


def _join_group(backend: str, embedded: bool) -> None:
    """As TorchTrainer does, except that it would listen on every interface."""
    import torch.distributed as dist

    context = ray.train.get_context()
    rank, size = context.get_world_rank(), context.get_world_size()
    store: dist.Store
    if embedded:  # Through a file, as even on loopback a TCP store asks the name server about its peers.
        store = dist.FileStore(broadcast_from_rank_zero(tempfile.mkstemp()[1] if rank == 0 else None), size)
    else:
        listener = socket.create_server((ray.util.get_node_ip_address(), 0)) if rank == 0 else None
        host, port = broadcast_from_rank_zero(listener.getsockname() if listener else None)
        descriptor = listener.detach() if listener else None
        store = dist.TCPStore(host, port, size, is_master=rank == 0, master_listen_fd=descriptor)
    dist.init_process_group(backend, store=store, rank=rank, world_size=size)
