"""rtw report"""

from rtw_tasks.errors import RTWError
from rtw_tasks.report.page import write_report
from rtw_tasks.report.summary import Summary
from rtw_tasks.report.terminal import show
from rtw_tasks.store.runs import RunRecord
from rtw_tasks.store.store import Store
from rtw_tasks.store.tables import finished_runs


def main(store: str, run: str | None) -> None:
    opened = Store.open(store)
    runs = finished_runs(opened)
    if not runs:
        raise RTWError(f"{opened.url} has no finished run")
    if run and run not in runs:
        raise RTWError(f"{opened.url} has no finished run {run!r}; the latest is {runs[-1]}")
    summary = Summary(opened, RunRecord.load(opened, run or runs[-1]))
    show(summary, write_report(summary))
