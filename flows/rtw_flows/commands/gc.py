"""rtw gc"""

import sys

from rtw_tasks.errors import RTWError
from rtw_tasks.store.gc import unused_folders
from rtw_tasks.store.store import Store


def main(store: str, keep_days: float, yes: bool) -> None:
    if not keep_days >= 0:
        raise RTWError("--keep-days cannot be negative")
    opened = Store.open(store)
    sizes = {folder: opened.size(folder) for folder in unused_folders(opened, keep_days)}
    for folder, size in sizes.items():
        print(f"{size / 1e6:12,.1f} MB  {folder}")
    print(
        f"{len(sizes)} folders, {sum(sizes.values()) / 1e6:,.1f} MB, unused by any run of the last {keep_days:g} days."
    )
    if not sizes:
        return
    if not (yes or (sys.stdin.isatty() and input("Remove them? [y/N] ").strip().lower() in ("y", "yes"))):
        print("Nothing was removed; --yes removes them.")
        return
    # Looked up again, as a run may have started while the question was open.
    removed = [folder for folder in unused_folders(opened, keep_days) if folder in sizes]
    for folder in removed:
        opened.remove(folder)
    print(f"Removed {len(removed)} folders.")
