"""Files from the Hugging Face hub, through its cache."""

import logging
import sys
import time
from http import HTTPStatus
from pathlib import Path
from urllib.request import getproxies

from huggingface_hub import errors, get_hf_file_metadata, hf_hub_download, hf_hub_url, try_to_load_from_cache

from rtw_tasks.errors import RTWError, first_line

PAUSES_SECONDS = (1, 2, 4, 8, 15, 30)
"""Between the attempts at one file."""
_WORTH_A_WORD_BYTES = 1_000_000
_TOKEN = "set HF_TOKEN on every node"


class NotDownloadedError(RTWError):
    """A file is not in the cache, and the hub may not be asked."""


def cached(repository: str, file: str, revision: str | None) -> Path | None:
    try:
        path = try_to_load_from_cache(repository, file, revision=revision)
    except errors.HFValidationError:
        return None
    return Path(path) if isinstance(path, str) else None


def fetch(repository: str, file: str, revision: str | None, way_out: str) -> Path:
    """`way_out` tells the user how to do without the hub."""
    if path := cached(repository, file, revision):
        return path
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    pauses = iter(PAUSES_SECONDS)
    has_answered = revision is not None  # A revision came from the hub, perhaps to another node of this run.
    while True:
        try:
            # This fails at once where there is no network. The download would retry first.
            size = get_hf_file_metadata(hf_hub_url(repository, file, revision=revision)).size or 0
            has_answered = True
            if size > _WORTH_A_WORD_BYTES:
                print(f"Downloading {repository} ({size / 1e6:,.0f} MB), once.", file=sys.stderr)
            return Path(hf_hub_download(repository, file, revision=revision))
        except Exception as error:
            # The download wraps whatever kept it from the hub in a complaint about its cache.
            cause = (error.__cause__ if isinstance(error, errors.LocalEntryNotFoundError) else None) or error
        failure = f"cannot download {repository} from the Hugging Face hub"
        if reason := _lasting_reason(cause, file, revision):
            kind = NotDownloadedError if isinstance(cause, errors.OfflineModeIsEnabled) else RTWError
            raise kind(f"{failure}: {reason}, or {way_out}")
        status = _status(cause)
        failure += f" (HTTP {status})" if status else f" ({first_line(cause)[:120]})"
        pause = next(pauses, None) if status or has_answered else None
        if pause is None:
            raise RTWError(f"{failure}; {'try again later' if status else _network_advice()}, or {way_out}")
        print(f"For now, rtw {failure}. Trying again in {pause} s.", file=sys.stderr)
        time.sleep(pause)


def revision_of(path: str | Path) -> str:
    """The cache keeps each commit's files in a folder named after it."""
    return next(folder.name for folder in Path(path).parents if folder.parent.name == "snapshots")


def _lasting_reason(error: BaseException, file: str, revision: str | None) -> str | None:
    """The cause and its remedy, where another attempt would end the same way."""
    status = _status(error)
    match error:
        case errors.OfflineModeIsEnabled():
            return "it is not in this machine's cache, and HF_HUB_OFFLINE is set; unset that"
        case errors.GatedRepoError():
            return f"the model is gated; accept its terms on its page there and {_TOKEN}"
        case errors.RepositoryNotFoundError() | errors.HFValidationError():
            return f"it has no public model of that name; check the name, {_TOKEN} if the model is private"
        case errors.RevisionNotFoundError():
            return f"it no longer has the recorded commit {revision}; start again from its present weights"
        case errors.EntryNotFoundError():
            return f"the model has no {file}; choose another"
        case _ if status == HTTPStatus.UNAUTHORIZED:
            return "it refuses the token; renew HF_TOKEN"
        case _ if status and status < 500 and status not in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS):
            return f"the request was refused (HTTP {status}); check the token's permissions and any proxy"
        case OSError(errno=int(), strerror=problem):  # The network's errors are not of this class.
            return f"its cache cannot be written ({problem}); set HF_HOME to a folder with room"
    return None


def _status(error: BaseException) -> int | None:
    return error.response.status_code if isinstance(error, errors.HfHubHTTPError) else None


def _network_advice() -> str:
    proxies = [f"{scheme.upper()}_PROXY" for scheme in ("http", "https", "all") if scheme in getproxies()]
    return "check " + " and ".join(["the network", *proxies])
