"""How a run ends in the terminal."""

from rtw_tasks.report.summary import Summary
from rtw_tasks.report.table import print_table


def show(summary: Summary, page: str) -> None:
    for table in summary.main_tables():
        print_table(table)
    if not summary.n_test:
        print("\nThe test clips have no labels, so there are predictions and no accuracy.")
    print(f"\nRun:         {summary.record.run_id}")
    print(f"Results:     {summary.store.location('results')}")
    print(f"Predictions: {summary.store.location('predictions')}")
    print(f"Report:      {page}", flush=True)
