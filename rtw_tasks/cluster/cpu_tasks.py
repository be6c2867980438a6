"""Units of work on CPUs, as plain Ray tasks."""

import logging
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, TypeVar

import ray

from rtw_tasks.cluster.process import RETRIES, call, fetch
from rtw_tasks.cluster.resources import Slot
from rtw_tasks.errors import DamagedError
from rtw_tasks.pipeline.workers import Task

T = TypeVar("T")
U = TypeVar("U")

_remote_call: Any = ray.remote(max_retries=RETRIES)(call)


def submit(slot: Slot, task: Task[T, U], unit: T, **options: Any) -> "ray.ObjectRef[U]":
    return _remote_call.options(**{"name": task.__name__, "num_cpus": slot.cpus} | options).remote(slot, task, unit)


def map_units(slot: Slot, task: Task[T, U], units: Sequence[T], most_at_once: int) -> Iterator[tuple[T, U]]:
    """Tasks beyond the cluster's room wait in Ray's queue, which makes the autoscaler add nodes.

    No task is cancelled after an error or an interrupt, as cancelling one just when it starts can abort the driver.
    They end with the session.
    """
    waiting = iter(units)
    running: dict[Any, T] = {}
    try:
        while True:
            for unit in islice(waiting, most_at_once - len(running)):
                running[submit(slot, task, unit)] = unit
            if not running:
                return
            for reference in ray.wait(list(running), timeout=1)[0]:
                yield running.pop(reference), fetch(reference)
    except DamagedError:
        # The run goes on with a repair, which must have the store to itself.
        if running:
            logging.getLogger(__name__).warning("A stored file is damaged. The repair waits for the queued tasks.")
            ray.wait(list(running), num_returns=len(running))
        raise
