"""Reaching a path or URL through fsspec, with retries where the network is involved."""

import re
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import fsspec
from fsspec.implementations.local import LocalFileSystem

from rtw_tasks.errors import RTWError, StorageError, first_line

T = TypeVar("T")
U = TypeVar("U")

RETRY_SECONDS = 60.0
CHUNK_BYTES = 8 << 20
_CREDENTIALS = re.compile(r"://[^/]*@|^https?://.*\?", re.IGNORECASE)


def is_url(location: str) -> bool:
    return re.match(r"[A-Za-z][A-Za-z0-9+]+://", location) is not None


def redacted(location: str) -> str:
    """The location without the parts that may hold a secret."""
    return re.sub(r"://[^/]*@", "://", location).split("?")[0] if is_url(location) else location


def absolute(location: str | Path) -> str:
    """The form that is stored and sent to workers, which therefore must hold no credential."""
    location = str(location).removeprefix("file://")
    if not location:
        raise RTWError("an empty path was given")
    if not is_url(location):
        return str(Path(location).expanduser().resolve())
    if _CREDENTIALS.search(location):
        raise RTWError(f"{redacted(location)}: a URL may not hold credentials; give them in the environment")
    return location.rstrip("/")


def filesystem(location: str) -> tuple[fsspec.AbstractFileSystem, str]:
    if not is_url(location):  # Not through url_to_fs, which reads "::" in a file's name as a chain of protocols.
        return LocalFileSystem(), location
    try:
        # A cached listing would hide what other processes write.
        fs, path = fsspec.url_to_fs(location, use_listings_cache=False)
    except (ValueError, ImportError) as error:
        raise RTWError(f"{redacted(location)}: {first_line(error)}") from None
    return fs, path


def _is_transient(error: Exception) -> bool:
    lasting = (FileNotFoundError, PermissionError, IsADirectoryError, NotImplementedError)
    return not isinstance(error, lasting) and "Credential" not in type(error).__name__


def attempt(location: str, action: Callable[[fsspec.AbstractFileSystem, str], T]) -> T:
    """Run `action(fs, path)`. A missing file raises FileNotFoundError, any other failure StorageError."""
    fs, path = filesystem(location)
    deadline, pause = time.monotonic() + RETRY_SECONDS, 0.5
    while True:
        try:
            return action(fs, path)
        except FileNotFoundError:
            raise FileNotFoundError(f"{redacted(location)}: not found") from None
        except Exception as error:
            if not (is_url(location) and _is_transient(error) and time.monotonic() < deadline):
                reason = getattr(error, "strerror", None) or first_line(error)
                culprit = str(getattr(error, "filename", ""))
                where = culprit if culprit.startswith(location) else redacted(location)
                raise StorageError(f"{where}: {reason.replace(location, 'this URL')}") from None
        time.sleep(pause)
        pause = min(2 * pause, 8)


def read_bytes(location: str) -> bytes:
    return attempt(location, lambda fs, path: fs.cat_file(path))


def read_chunks(location: str) -> Iterator[bytes]:
    """A file of any size in bounded memory. A small file takes one request."""
    if location.startswith(("http://", "https://")):  # Not every web server answers a range request.
        with attempt(location, lambda fs, path: fs.open(path, block_size=0)) as stream:
            yield from iter(lambda: attempt(location, lambda fs, path: stream.read(CHUNK_BYTES)), b"")
        return
    start = 0
    while True:
        # One byte more than a chunk tells whether to go on: S3 refuses a range that starts at the end.
        data = attempt(location, lambda fs, path, at=start: fs.cat_file(path, start=at, end=at + CHUNK_BYTES + 1))  # type: ignore[misc]
        yield data[:CHUNK_BYTES]
        if len(data) <= CHUNK_BYTES:
            return
        start += CHUNK_BYTES


def exists(location: str) -> bool:
    try:
        attempt(location, lambda fs, path: fs.info(path))
    except FileNotFoundError:
        return False
    return True


def in_threads(function: Callable[[T], U], items: Iterable[T]) -> list[U]:
    """Map over storage requests, whose time is mostly waiting."""
    with ThreadPoolExecutor(16) as pool:
        return list(pool.map(function, items))
