"""The change in accuracy since an earlier run, on the test clips that both runs share."""

from typing import NamedTuple

import pandas as pd

from rtw_tasks.store.tables import RTW_COLUMNS, TableFile

# A pass at a time, so that a large sweep's predictions are never in memory together.
_PASS = ["method", "seed", *RTW_COLUMNS[:4]]
_CELL = ["fraction", *RTW_COLUMNS[4:]]


class Change(NamedTuple):
    since: str
    n_shared: int
    points: pd.Series
    """By name and fraction, as a mean over seeds."""

    @property
    def largest_drop(self) -> float:
        return -self.points.min()


def compare(results: pd.DataFrame, now: TableFile, before: TableFile, since: str) -> Change | None:
    """A clip is shared when it has the same id and label in both."""
    columns = [*_CELL, "video_id", "label", "predicted"]
    parts = []
    for where in results[_PASS].drop_duplicates().to_dict("records"):
        ours, theirs = (file.read(columns, where).dropna(subset="label") for file in (now, before))
        both = ours.merge(theirs, on=[*_CELL, "video_id", "label"], suffixes=("", "_before"))
        gain = (both["predicted"] == both["label"]).astype(int) - (both["predicted_before"] == both["label"]).astype(
            int
        )
        cells = both.assign(gain=gain).groupby(_CELL)["gain"].agg(["sum", "size"])
        parts.append(cells.reset_index().assign(**where))
    found = results.merge(pd.concat(parts), on=_PASS + _CELL)
    if found.empty:
        return None
    totals = found.groupby(["name", "fraction"], sort=False)[["sum", "size"]].sum()
    return Change(since, int(found["size"].max()), 100 * totals["sum"] / totals["size"])
