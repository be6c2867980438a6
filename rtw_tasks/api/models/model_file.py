"""MODEL: one safetensors file, with a description as JSON and no pickle."""

from pathlib import Path

from rtw_tasks import files
from rtw_tasks.api.models import format_1
from rtw_tasks.api.models.model import Model
from rtw_tasks.arrays import safetensors_header
from rtw_tasks.errors import RTWError
from rtw_tasks.store.arrays import pack, unpack
from rtw_tasks.store.store import write_atomically

VERSION = 2
_MAGIC = "rtw_model_version"
_MARK = f'"{_MAGIC}"'.encode()


def write_model(model: Model, path: str | Path) -> None:
    write_atomically(check_target(path), pack(model.to_arrays(), {_MAGIC: str(VERSION)}))


def check_target(path: str | Path) -> str:
    """A model may replace another, but nothing else."""
    location = files.absolute(path)
    if files.exists(location) and not is_model(location):
        raise RTWError(f"{location} exists and is not a model; choose another name")
    return location


def is_model(location: str) -> bool:
    """The mark comes first in a safetensors header, and is looked for also where the rest is damaged."""
    return _MARK in next(files.read_chunks(location), b"")[:64]


def read_model(path: str | Path) -> Model:
    location = files.absolute(path)
    if not is_model(location):
        raise RTWError(f"{location} is not a model; `rtw fit` makes one")
    data = files.read_bytes(location)
    try:
        version = int(safetensors_header(data)[0]["__metadata__"][_MAGIC])
        if version > VERSION:
            raise RTWError(f"{location} has format {version}, and this release reads {VERSION}; upgrade rtw-video")
        arrays = unpack(data) or {}
        return format_1.migrate(arrays) if version == 1 else Model.from_arrays(arrays)
    except (ValueError, KeyError, TypeError):
        raise RTWError(f"{location} is damaged; fit it again") from None
