"""The flows: one Prefect task a stage, with Ray tasks inside it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from prefect import flow, task
from prefect.cache_policies import NO_CACHE
from prefect.runtime import deployment

from rtw_flows.artifacts import PrefectProgress, publish
from rtw_flows.request import RunRequest, check_prediction, check_request
from rtw_tasks.cluster.resources import check_visible
from rtw_tasks.cluster.session import ray_session
from rtw_tasks.cluster.workers import RayWorkers
from rtw_tasks.errors import RTWError
from rtw_tasks.files import expand_home, is_url
from rtw_tasks.pipeline import evaluation
from rtw_tasks.pipeline.run import Run, recorded
from rtw_tasks.pipeline.workers import Workers

T = TypeVar("T")


@flow(name="evaluate", persist_result=False)
def evaluate(data: str, store: str, config: str = "default", overrides: list[str] = []) -> str:  # noqa: B006
    """Evaluate every method on labelled clips, doing only the work that the store lacks. Returns the run's id.

    Args:
        data: SSv2, class folders or a manifest, as a path or URL.
        store: Where features and results are kept, as a path or URL.
        config: A preset's name or a YAML file.
        overrides: Settings as KEY=VALUE.
    """
    return _run(check_request("evaluate", data, _lasting(store), config, overrides))


@flow(name="extract", persist_result=False)
def extract(data: str, store: str, config: str = "default", overrides: list[str] = []) -> str:  # noqa: B006
    """Store the features of the clips. Returns their folder, with a line for each stream."""
    return _run(check_request("extract", data, _lasting(store), config, overrides))


@flow(name="predict", persist_result=False)
def predict(model: str, data: str, store: str, mode: str = "auto", overrides: list[str] = []) -> str:  # noqa: B006
    """Put a model to every new file of a folder. Returns where the table of answers or events is.

    Args:
        model: A file that `rtw fit` made, as a path or URL.
        data: A folder of recordings or clips, or a manifest, as a path or URL.
        store: Where features and the tables are kept, as a path or URL.
        mode: `classify`, `detect`, or `auto` to detect with a model that was fitted on time ranges.
        overrides: Settings as KEY=VALUE, for the device, the precision and the cluster.
    """
    return _run(check_prediction(model, data, _lasting(store), mode, overrides))


def run_checked(request: RunRequest, workers: Workers) -> str:
    """For the command line, which has listed the data and started the workers while Prefect was still loading."""

    @flow(name=request.command, persist_result=False)
    def checked(**shown_arguments: Any) -> str:
        return _BODIES[request.command](request, workers)

    return checked(**request.arguments)


def _lasting(store: str) -> str:
    if deployment.id and not (is_url(store) or expand_home(store).is_absolute()):
        raise RTWError(f"store={store}: give an absolute path or a URL, as a deployment runs in a temporary folder")
    return store


def _run(request: RunRequest) -> str:
    with ray_session():
        return _BODIES[request.command](request, RayWorkers(request.settings, request.store))


def _evaluate(request: RunRequest, workers: Workers) -> str:
    with _running(request, workers) as run:
        evaluation.evaluate(run, request.encoders, _as_task)
        _as_task("report", publish, run)
    return run.record.run_id


def _extract(request: RunRequest, workers: Workers) -> str:
    with _running(request, workers) as run:
        folders = _as_task("extract", evaluation.extract, run, request.encoders).folders
    return "\n".join(map(run.store.location, folders.values()))


def _predict(request: RunRequest, workers: Workers) -> str:
    from rtw_tasks.api.answering import batch

    assert request.batch
    with _running(request, workers) as run:
        return batch.predict(run, request.batch, request.encoders, _as_task)


_BODIES = {"evaluate": _evaluate, "extract": _extract, "predict": _predict}


@contextmanager
def _running(request: RunRequest, workers: Workers) -> Iterator[Run]:
    _ = workers.compute  # Waits for the first worker of a cluster scaled to zero, so that its node is checked too.
    check_visible(request.shared_locations())
    with recorded(request.command, request.settings, request.dataset, request.store, workers, PrefectProgress()) as run:
        yield run


def _as_task(name: str, stage: Callable[..., T], *arguments: Any) -> T:
    # In a closure, as Prefect would walk through arguments and results that hold every video of the data set.
    results = []
    task(name=name, cache_policy=NO_CACHE, persist_result=False)(lambda: results.append(stage(*arguments)))()
    return results[0]
