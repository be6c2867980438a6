"""`rtw evaluate --dry-run`: the work that a run would do, with its disk and time. It writes and starts nothing."""

import os
from collections.abc import Sequence
from contextlib import suppress

from huggingface_hub import constants as hub_constants
from rich.filesize import decimal
from tqdm import tqdm

from rtw_flows.request import check_experiment
from rtw_tasks import files
from rtw_tasks.compute import Compute, resolve
from rtw_tasks.encoders.base import Encoder
from rtw_tasks.encoders.hub import NotDownloadedError
from rtw_tasks.errors import RTWError
from rtw_tasks.pipeline.dry_run import MissingWork, ReadOnlyStore, dry_run
from rtw_tasks.pipeline.estimates import NOT_DOWNLOADED
from rtw_tasks.pipeline.precision import steady_compute
from rtw_tasks.pipeline.stages.draws import check_draws
from rtw_tasks.report.table import Table, print_table
from rtw_tasks.settings.schema import Settings
from rtw_tasks.store.runs import readable_records


def show_missing_work(data: str, store: str, config: str, overrides: Sequence[str]) -> None:
    settings, dataset, encoders = check_experiment("evaluate", data, store, config, overrides)
    opened = ReadOnlyStore(files.absolute(store))
    if files.exists(opened.marker):
        ReadOnlyStore.open(store)  # Refuses a later format.
    encoders = list(map(_with_weights_at_hand, encoders))
    check_draws(settings, dataset, encoders)
    compute = _likely_compute(settings, opened)
    work, notes = dry_run(settings, dataset, opened, encoders, compute)

    print(f"{len(dataset.train):,} training and {len(dataset.test):,} test clips, on {', '.join(compute)}.")
    for note in notes:
        print(note)
    for encoder in encoders:
        if encoder.weights == NOT_DOWNLOADED:
            print(
                f"The weights of the encoder {encoder.section} are not downloaded yet, so all its features count as "
                "missing, and their size is unknown. A trial with --set limit=1 fetches them."
            )
    print_table(_table(work))
    print("\nThis was a dry run: nothing was written.")


def _with_weights_at_hand(encoder: Encoder) -> Encoder:
    was_offline, hub_constants.HF_HUB_OFFLINE = hub_constants.HF_HUB_OFFLINE, True
    try:
        return encoder.with_weights()
    except NotDownloadedError:
        return encoder.with_weights(NOT_DOWNLOADED)
    finally:
        hub_constants.HF_HUB_OFFLINE = was_offline


def _likely_compute(settings: Settings, store: ReadOnlyStore) -> Compute:
    """A real run asks a worker. Where that is not this machine, the store's latest run stands in for it."""
    if not os.environ.get("RAY_ADDRESS"):
        with suppress(RTWError):
            own = resolve(settings.device, settings.precision)
            return steady_compute([own], store) if settings.precision == "auto" else own
    device, precision = "cuda" if settings.device == "auto" else settings.device, "bfloat16"
    for record in readable_records(store).values():
        if record.hardware and settings.device in ("auto", record.hardware["device"]):
            device, precision = record.hardware["device"], record.hardware["precision"]
    return Compute(device, precision if settings.precision == "auto" else settings.precision)


def _table(work: list[MissingWork]) -> Table:
    rows = [
        [row.stage, row.unit, f"{row.missing:,}", f"{row.stored:,}", _disk([row.n_bytes]), _time([row.seconds])]
        for row in work
    ]
    rows.append(["In all", "", "", "", _disk([row.n_bytes for row in work]), _time([row.seconds for row in work])])
    caption = "Disk and time are estimates. A time needs a run in this store that did like work on like hardware."
    return Table(
        "dry-run", "Work to do", ["Stage", "Counted in", "Missing", "Stored", "Disk", "Time"], rows, caption, 2
    )


def _disk(parts: list[float | None]) -> str:
    return _total(parts, decimal(round(sum(filter(None, parts)))))


def _time(parts: list[float | None]) -> str:
    return _total(parts, tqdm.format_interval(round(sum(filter(None, parts)))))


def _total(parts: list[float | None], known_sum: str) -> str:
    if None not in parts:
        return known_sum
    return f"over {known_sum}" if any(parts) else "unknown"
