"""A driver for a cluster that starts without nodes and can grow to two with two GPUs each. It writes what it saw.

python -m tests.support.gpu_cluster DATA STORE OUT.json OVERRIDE...
"""

import json
import os
import sys
import time
from pathlib import Path
from unittest.mock import patch

import psutil
import ray

from rtw_flows.request import check_request
from rtw_tasks.cluster import gpu_processes
from rtw_tasks.cluster import workers as ray_workers
from rtw_tasks.cluster.doctor import check_nodes
from rtw_tasks.cluster.gpu_processes import GpuProcesses
from rtw_tasks.cluster.resources import ensure_room, gpu_slot
from rtw_tasks.cluster.session import ray_session
from rtw_tasks.compute import Compute, resolve_gpu
from rtw_tasks.errors import RTWError
from rtw_tasks.pipeline import evaluation
from rtw_tasks.pipeline.checks.machine import Checkup, releases, token_in
from rtw_tasks.pipeline.progress import Progress
from rtw_tasks.pipeline.run import recorded
from rtw_tasks.settings.loading import load_settings


def refusal(work):
    try:
        work()
    except RTWError as error:
        return str(error)
    return "nothing was refused"


def check_pretend_gpu(wanted, worker):
    """Gives the process a pretend GPU for the rest of its life."""
    from tests.support.pretend_cuda import pretend_cuda

    worker.card = pretend_cuda()
    worker.card.__enter__()
    return resolve_gpu(*wanted)


def place(unit, worker):
    """The first four units wait for one another, so the cluster has to grow."""
    folder, number = unit
    Path(folder, f"place {number}").touch()
    while len(list(Path(folder).glob("place *"))) < 4:
        time.sleep(0.05)
    return ray.get_runtime_context().get_node_id(), os.environ["CUDA_VISIBLE_DEVICES"], os.getpid()


def lose_the_node_once(unit, worker):
    folder, number = unit
    if number == 0 and not Path(folder, "lost").exists():
        Path(folder, "lost").touch()
        next(parent for parent in psutil.Process().parents() if parent.name() == "raylet").kill()
        time.sleep(60)
    return number


def crash(unit, worker):
    os._exit(1)


def no_check(subject, worker):
    pass


class ProcessWithoutTorch:
    """It starts in a fifth of the time."""

    def call(self, slot, task, unit):
        return task(unit, None)


def note_the_gpu(folder, worker):
    Path(folder, f"trains on {os.environ['CUDA_VISIBLE_DEVICES']}").touch()


def holding_a_gpu(task):
    def and_whether_it_holds_a_gpu(unit, worker):
        return task(unit, worker), bool(ray.get_gpu_ids())

    and_whether_it_holds_a_gpu.__name__ = task.__name__
    return and_whether_it_holds_a_gpu


def evaluate(request, workers):
    """Returns whether each stage's tasks held a GPU."""
    held, real_map = {}, workers.map
    with recorded("evaluate", request.settings, request.dataset, request.store, workers, Progress()) as run:

        def watched_map(task, units):
            for unit, (result, has_gpu) in real_map(holding_a_gpu(task), units):
                held[list(run.record.stages)[-1]] = has_gpu
                yield unit, result

        with patch.object(workers, "map", watched_map):
            evaluation.evaluate(run, request.encoders)
    return held


def with_one_node(request, folder):
    too_wide = load_settings("default", ["device=cpu", "cluster.cpus_per_worker=64"])
    seen = {"too wide": refusal(lambda: ray_workers.RayWorkers(too_wide).compute)}
    seen["unusable"] = refusal(lambda: ray_workers.RayWorkers(request.settings).compute)
    with token_in(request.store) as token:
        seen["doctor"] = dict(check_nodes(Checkup(request.settings, [], releases(), token)))
    with patch.object(ray_workers, "_check_gpu", check_pretend_gpu):
        workers = ray_workers.RayWorkers(request.settings, request.store)
    seen["GPUs held by stage"] = evaluate(request, workers)
    workers._gpus._have_starting(1)  # This process now holds a GPU that the group needs.
    workers.compute = Compute("mps")  # NCCL needs real cards.
    workers.together(note_the_gpu, folder, 2)
    return seen


def growing_and_failing(folder):
    units = [(folder, number) for number in range(8)]
    gpus = GpuProcesses(gpu_slot(), no_check, None, spare=8)
    seen = {"places": [result for _ in range(3) for _, result in gpus.map(place, units)]}
    seen["units done despite a lost node"] = [result for _, result in gpus.map(lose_the_node_once, units)]
    seen["too many"] = refusal(lambda: ensure_room(gpu_slot(), 5, seconds=1))
    with patch.object(gpu_processes, "RETRIES", 1):
        seen["crashing"] = refusal(lambda: list(gpus.map(crash, [0])))
    return seen


def main(data, store, out, *overrides):
    request = check_request("evaluate", data, store, "default", [*overrides, "device=auto"])
    folder = str(Path(out).parent)
    with ray_session():
        with patch.object(ray_workers, "SPARE_GPU_PROCESSES", 0):
            seen = with_one_node(request, folder)
        with patch.object(gpu_processes, "GpuProcess", ProcessWithoutTorch):
            seen |= growing_and_failing(folder)
    Path(out).write_text(json.dumps(seen))


if __name__ == "__main__":
    main(*sys.argv[1:])
