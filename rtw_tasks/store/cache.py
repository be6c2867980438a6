"""Copies of remote files on this node's disk, shared by all of the user's processes there.

    with cache.local_copy(entry.location, entry.key, settings.cluster.cache_gb) as location:
        ...

An entry is two files: the copy, and a receipt with its checksum. Locks are `flock`s, which end with their process.
Whoever uses a copy holds a shared lock on it, which keeps it from being evicted. Whoever checks or fetches it also
holds the receipt's lock, so that of many who want it at once, one fetches and the others wait.
"""

import fcntl
import os
import shutil
import warnings
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from time import time_ns
from typing import IO

from platformdirs import user_cache_path

from rtw_tasks import files
from rtw_tasks.hashing import digest

_RECEIPT = ".crc"
_LEDGER = ".bytes"
"""It holds the entries' total size, so that the folder is listed only when it is full."""
_ENTRY_BYTES = 8192
"""What an entry takes on disk besides its content: the receipt, and the rest of the copy's last block."""
_QUICK_TO_CHECK = 256 << 10
_SHARE_KEPT = 0.9
"""Of the bound, after an eviction."""


def folder() -> Path:
    return user_cache_path("rtw-video") / "files"


@contextmanager
def local_copy(location: str, version: str, cache_gb: float, content: bytes | None = None) -> Iterator[str]:
    """The path of a checked copy of a remote file. It stays until the block ends, and has no suffix.

    `version` must change whenever the file's content does: an `Entry.key` will do. A process that has just written
    the file gives its `content`, which then need not be fetched.

    It gives `location` itself for a local file or a folder of frames, where `cache_gb` is 0, and where the cache
    cannot be written. Fetching fails as `files.read_bytes` does.
    """
    if not (files.is_url(location) and cache_gb) or location.endswith("/"):
        yield location
        return
    path = folder() / digest(location, version)
    with ExitStack() as stack:
        try:
            _make_private(path.parent)
            copy = stack.enter_context(_in_use(path))
            with _locked(path.with_suffix(_RECEIPT), fcntl.LOCK_EX) as receipt:
                if receipt.read() != _checksum(path):
                    chunks = files.read_chunks(location) if content is None else [content]
                    _fill(path, receipt, chunks, round(cache_gb * 1e9))
            os.utime(copy.fileno(), ns=(time_ns(), os.fstat(copy.fileno()).st_mtime_ns))
            nearest = str(path)
        except OSError as error:
            if error.errno is None:  # From `files`: the remote file is missing.
                raise
            warnings.warn(f"nothing is cached in {path.parent}: {error.strerror}", stacklevel=1)
            nearest = location
        yield nearest


def fetch(location: str, version: str, cache_gb: float, content: bytes | None = None) -> None:
    """Make the copy now, for later."""
    with local_copy(location, version, cache_gb, content):
        pass


def distrust(location: str, version: str) -> None:
    """Have the file fetched again when it is next wanted."""
    with suppress(OSError):
        (folder() / digest(location, version)).with_suffix(_RECEIPT).write_bytes(b"")


def _make_private(path: Path) -> None:
    path.mkdir(0o700, parents=True, exist_ok=True)
    status = path.stat()
    if status.st_uid != os.getuid():
        raise PermissionError(0, "the folder belongs to another user")
    if status.st_mode & 0o077:
        path.chmod(0o700)


@contextmanager
def _locked(path: Path, kind: int) -> Iterator[IO[bytes]]:
    """The file is made if need be."""
    with os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600), "r+b", buffering=0) as file:
        fcntl.flock(file, kind)
        try:
            yield file
        finally:
            fcntl.flock(file, fcntl.LOCK_UN)  # Closing is not enough where a forked child has the file too.


@contextmanager
def _in_use(path: Path) -> Iterator[IO[bytes]]:
    while True:
        with _locked(path, fcntl.LOCK_SH) as copy:
            if os.fstat(copy.fileno()).st_nlink:  # Or it was evicted while this process waited for the lock.
                yield copy
                return


def _checksum(path: Path) -> bytes:
    """A task may want a few rows of a large file, so a process reads that only once for as long as it is unchanged."""
    status = path.stat()
    checksum = _remembered_checksum if status.st_size > _QUICK_TO_CHECK else _remembered_checksum.__wrapped__
    return checksum(path, status.st_ino, status.st_mtime_ns, status.st_size)


@lru_cache(1 << 15)
def _remembered_checksum(path: Path, inode: int, modified: int, size: int) -> bytes:
    crc = 0
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            crc = zlib.crc32(chunk, crc)
    return b"%d %d" % (size, crc)


def _fill(path: Path, receipt: IO[bytes], chunks: Iterable[bytes], limit: int) -> None:
    """The receipt comes last, so a copy that was cut short has none."""
    _rewrite(receipt, b"")
    size = crc = 0
    with path.open("wb") as copy:
        for chunk in chunks:
            with _room(path.parent, len(chunk) + (0 if size else _ENTRY_BYTES), limit):
                size, crc = size + len(chunk), zlib.crc32(chunk, crc)
                copy.truncate(size)  # An eviction that lists the folder now counts the chunk.
            copy.write(chunk)
    _rewrite(receipt, b"%d %d" % (size, crc))


@contextmanager
def _room(cache: Path, n_bytes: int, limit: int) -> Iterator[None]:
    """Make room for more bytes. The cache never takes more than half of the space that it finds on its disk."""
    with _locked(cache / _LEDGER, fcntl.LOCK_EX) as ledger:
        recorded = ledger.read()
        used = int(recorded) if recorded.isdigit() else _evict(cache, limit)
        limit = min(limit, (used + shutil.disk_usage(cache).free) // 2)
        if used + n_bytes > limit:
            used = _evict(cache, int(_SHARE_KEPT * limit) - n_bytes)
        _rewrite(ledger, b"%d" % (used + n_bytes))
        yield


def _evict(cache: Path, most: int) -> int:
    """Remove the entries that were used longest ago, except those in use. Returns the bytes that remain."""
    copies = {path: path.stat() for path in cache.iterdir() if "." not in path.name}
    used = sum(status.st_size + _ENTRY_BYTES for status in copies.values())
    for path in sorted(copies, key=lambda path: copies[path].st_atime_ns):
        if used <= most:
            break
        with suppress(BlockingIOError), _locked(path, fcntl.LOCK_EX | fcntl.LOCK_NB):
            path.with_suffix(_RECEIPT).unlink(missing_ok=True)
            path.unlink()
            used -= copies[path].st_size + _ENTRY_BYTES
    return used


def _rewrite(file: IO[bytes], text: bytes) -> None:
    file.seek(0)
    file.truncate()
    file.write(text)
