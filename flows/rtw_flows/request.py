"""A flow's arguments, checked before any server starts."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from rtw_tasks.datasets.loading import check_usable, load_dataset
from rtw_tasks.datasets.manifest import Dataset
from rtw_tasks.encoders.base import Encoder
from rtw_tasks.errors import RTWError
from rtw_tasks.files import absolute
from rtw_tasks.pipeline.idle_settings import idle_settings
from rtw_tasks.settings.loading import load_settings, own_values
from rtw_tasks.settings.schema import Settings
from rtw_tasks.store.store import Store

if TYPE_CHECKING:
    from rtw_tasks.api.answering.batch import Batch


class RunRequest(NamedTuple):
    command: str
    settings: Settings
    dataset: Dataset
    store: Store
    encoders: list[Encoder]
    """With their weights."""
    arguments: dict[str, Any]
    """The flow's, for Prefect to show."""
    batch: "Batch | None" = None
    """For `predict`."""

    def shared_locations(self) -> dict[str, str]:
        """What every node must be able to see."""
        locations = {f"the store {self.store.url}": self.store.marker}
        if entry := next((entry for entry in self.dataset.entries if entry.key), None):
            locations[f"the data {self.dataset.location}"] = entry.location
        for encoder in self.encoders:
            if encoder.weights and (checkpoint := encoder.weights.location):
                locations[f"the checkpoint {checkpoint}"] = checkpoint
        return locations


def check_request(command: str, data: str, store: str, config: str, overrides: Sequence[str]) -> RunRequest:
    settings, dataset, encoders = check_experiment(command, data, store, config, overrides)
    opened = Store.create(store)
    encoders = [encoder.with_weights() for encoder in encoders]
    if command == "evaluate" and (settings.episodes.count or settings.splits.count):
        from rtw_tasks.pipeline.stages.draws import check_draws

        check_draws(settings, dataset, encoders)
    arguments = {"data": dataset.location, "store": opened.url, "config": config, "overrides": list(overrides)}
    return RunRequest(command, settings, dataset, opened, encoders, arguments)


def check_experiment(
    command: str, data: str, store: str, config: str, overrides: Sequence[str]
) -> tuple[Settings, Dataset, list[Encoder]]:
    """The checks that write nothing. The encoders are still without their weights."""
    settings = load_settings(config, overrides)
    _check_store(store)
    dataset = load_dataset(data, settings)
    check_usable(dataset, settings, train=command == "evaluate", test=command == "evaluate")
    encoders = settings.encoders_for([entry.clip for entry in dataset.entries])
    if command == "evaluate":
        dataset.notes += idle_settings(own_values(config, overrides), settings, dataset, encoders)
    return settings, dataset, encoders


def check_prediction(model: str, data: str, store: str, mode: str, overrides: Sequence[str]) -> RunRequest:
    from rtw_tasks.api.answering.batch import Batch
    from rtw_tasks.api.videos import dataset_to_predict

    _check_store(store)
    batch = Batch.of(model, mode)
    settings = batch.model.settings(overrides)
    dataset, opened = dataset_to_predict(data, settings), Store.create(store)
    arguments = {"model": batch.location, "data": dataset.location, "store": opened.url, "mode": mode}
    arguments_shown: dict[str, Any] = arguments | {"overrides": list(overrides)}
    return RunRequest("predict", settings, dataset, opened, batch.model.encoders(settings), arguments_shown, batch)


def _check_store(store: str) -> None:
    if "/runtime_resources/working_dir_files/" in absolute(store):
        raise RTWError(f"--store {store}: give an absolute path or a URL, as Ray deletes a job's working folder")
