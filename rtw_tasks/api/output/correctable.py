"""Files of answers that people correct by hand, and then fit a model on."""

from rtw_tasks import files
from rtw_tasks.errors import RTWError
from rtw_tasks.hashing import digest_bytes
from rtw_tasks.store.store import Store, write_atomically


def refuse_corrected(store: Store, location: str, command: str) -> None:
    """A file may be replaced only while it is empty, or just as it was written."""
    if files.exists(location) and (content := files.read_bytes(location)) and not _has_receipt(store, content):
        raise RTWError(
            f"{location} is not as `rtw {command}` wrote it with this store, so it may hold your corrections; "
            "choose another name, or remove it"
        )


def write_correctable(store: Store, location: str, content: bytes, command: str) -> None:
    refuse_corrected(store, location, command)  # It may have been edited while the work went on.
    store.write(_receipt(content), b"")
    write_atomically(location, content)


def is_uncorrected(store: Store, location: str) -> bool:
    return _has_receipt(store, files.read_bytes(location))


def path_from(folder: str, location: str) -> str:
    """As a manifest in the folder names the clip: relative where it lies below, and otherwise in full."""
    path = location.removeprefix(f"{folder}/")
    # At the start of a cell, a space would be dropped, and a spreadsheet would take = or - for a formula.
    return path if path[:1].isalnum() else location


def _has_receipt(store: Store, content: bytes) -> bool:
    return files.exists(store.location(_receipt(content)))


def _receipt(content: bytes) -> str:
    """An empty file in the store, which says that this content was written."""
    return f"written/{digest_bytes(content)}"
