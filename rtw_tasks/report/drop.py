"""The `max_drop` check."""

import shlex
from typing import NamedTuple

from rtw_tasks.datasets.manifest import examples
from rtw_tasks.report.baseline import TableCell
from rtw_tasks.report.change import Change, changes
from rtw_tasks.report.labels import fraction_name
from rtw_tasks.report.summary import Summary


class DropCheck(NamedTuple):
    failure: str | None
    """Why the run must fail."""
    unchecked: str | None
    """A note on the cells that had nothing to be compared with."""


def check_drop(summary: Summary, max_drop: float) -> DropCheck:
    compared = changes(summary.store, summary.history, summary.predictions, summary.history.baselines)
    reason = "No earlier run that passed on this data has the same method, parameters, fraction, seed and test clips."
    if not compared:
        reason = reason if summary.n_test else "The test clips have no labels."
        return DropCheck(None, f"max_drop was not checked, as there is nothing to compare with. {reason}")
    cells = set(zip(summary.results["name"], summary.results["fraction"], strict=True))
    left_out = cells - {change.cell for change in compared}
    unchecked = f"max_drop was not checked for {examples(map(_cell_name, left_out))}. {reason}" if left_out else None
    worst = min(compared, key=lambda change: change.points)
    return DropCheck(_failure(summary, worst, max_drop) if -worst.points > max_drop else None, unchecked)


def _cell_name(cell: TableCell) -> str:
    name, fraction = cell
    return f"{name}, {fraction_name(fraction).lower()}"


def _failure(summary: Summary, change: Change, max_drop: float) -> str:
    earlier = summary.history.earlier
    is_baseline = (earlier["run_id"] == change.since) & (earlier["name"] == change.cell[0])
    differences = earlier.loc[is_baseline, "differences"].iloc[0]
    other_settings = f"; that run had another {differences}" if differences else ""
    accept = shlex.join(["rtw", "accept", "--store", summary.store.url, "--run", summary.record.run_id])
    return (
        f"top-1 fell by {-change.points:.1f} points since run {change.since}, more than max_drop ({max_drop:g}), "
        f"for {_cell_name(change.cell)}, on {change.n_shared:,} shared test clips{other_settings}. "
        f"If that is expected: {accept}"
    )
