"""Finding the files of a V-JEPA 2 model. This imports neither torch nor `transformers`."""

import hashlib
import json
import re
from pathlib import Path
from typing import Any

from rtw_tasks import files
from rtw_tasks.encoders import hub
from rtw_tasks.encoders.base import Weights, plain_class_name
from rtw_tasks.errors import RTWError
from rtw_tasks.hashing import digest, digest_bytes

_CONFIG, _WEIGHTS = "config.json", "model.safetensors"
_WAY_OUT = "set vjepa.checkpoint to a folder with its files"


def find_weights(name: str, checkpoint: str | None) -> Weights:
    location = files.absolute(checkpoint) if checkpoint else None
    config_path = Path(location, _CONFIG) if location else hub.fetch(name, _CONFIG, None, _WAY_OUT)
    config = _read_config(config_path, location or name)  # Before the weights, as those of a wrong model may be large.
    revision = None if location else hub.revision_of(config_path)
    classes = frozenset(map(plain_class_name, config.get("id2label", {}).values()))
    return Weights(_digest(_folder(name, location, revision)), location, revision, trained_classes=classes)


def _read_config(path: Path, source: str) -> dict[str, Any]:
    refusal = f"{source} is not a V-JEPA 2 model"
    try:
        config = json.loads(path.read_bytes())
    except OSError as error:
        raise RTWError(f"{refusal}: {path}: {error.strerror}; give a folder with {_CONFIG} and {_WEIGHTS}") from None
    except ValueError:
        raise RTWError(f"{refusal}: its {_CONFIG} is not valid JSON") from None
    if not isinstance(config, dict) or config.get("model_type") != "vjepa2":
        raise RTWError(f"{refusal}: the model_type in its {_CONFIG} is not 'vjepa2'")
    return config


def folder_of(name: str, weights: Weights) -> Path:
    folder = _folder(name, weights.location, weights.revision)
    if _digest(folder) != weights.digest:
        raise RTWError(f"the weights of {weights.location or name} here are not the ones that were recorded")
    return folder


def _folder(name: str, location: str | None, revision: str | None) -> Path:
    if location:
        return Path(location)
    hub.fetch(name, _CONFIG, revision, _WAY_OUT)
    return hub.fetch(name, _WEIGHTS, revision, _WAY_OUT).parent


def _digest(folder: Path) -> str:
    try:
        # The hub's cache links a large file to its SHA-256, which spares reading gigabytes. That name may be a link
        # in turn, to a hash of another kind that depends on how the file was downloaded.
        path = folder / _WEIGHTS
        checksum = path.readlink().name if path.is_symlink() and path.exists() else ""
        if not re.fullmatch("[0-9a-f]{64}", checksum):
            with path.open("rb") as file:
                checksum = hashlib.file_digest(file, "sha256").hexdigest()
        return digest(checksum, digest_bytes((folder / _CONFIG).read_bytes()))
    except OSError as error:
        raise RTWError(f"vjepa.checkpoint: {error.filename}: {error.strerror}") from None
