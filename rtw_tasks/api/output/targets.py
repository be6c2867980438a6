"""Where a command may write. It never replaces what it reads."""

import os
from collections.abc import Iterable
from pathlib import Path

from rtw_tasks import files
from rtw_tasks.errors import RTWError
from rtw_tasks.store.store import check_writable


def check_output(path: str | Path, inputs: Iterable[str]) -> str:
    """Returns its location. `inputs` are locations, and that of a folder of frames ends with a slash."""
    location = files.absolute(path)
    for source in inputs:
        if source.endswith("/") and _same(location.rpartition("/")[0], source.rstrip("/")):
            raise RTWError(
                f"{path} is among the frames in {source}, which would change that clip; choose another folder"
            )
        if _same(location, source):
            raise RTWError(f"{path} is also an input, and would be overwritten; choose another name")
    return location


def prepare_output(option: str, path: str, suffixes: tuple[str, ...], inputs: Iterable[str] = ()) -> str:
    """As `check_output`, before the long work whose result goes there."""
    if not path.lower().endswith(suffixes):
        raise RTWError(f"{option} {path}: the name must end with {' or '.join(suffixes)}")
    location = check_output(path, inputs)
    if not files.is_url(location) and Path(location).is_dir():
        raise RTWError(f"{option} {path} is a folder; give the name of a file")
    check_writable(location)
    return location


def _same(first: str, second: str) -> bool:
    """Also through a link, or in another letter case where the file system ignores it."""
    try:
        return first == second or os.path.samefile(first, second)  # noqa: PTH121
    except OSError:
        return False
