"""What a run shows in Prefect: its log, each stage's progress, and the main tables."""

import logging
from uuid import UUID

from prefect import get_run_logger
from prefect.artifacts import create_progress_artifact, create_table_artifact, update_progress_artifact

from rtw_tasks.errors import RTWError
from rtw_tasks.stages.progress import Progress
from rtw_tasks.stages.run import Run


class PrefectProgress(Progress):
    def __init__(self) -> None:
        self._bars: dict[str, UUID] = {}

    def say(self, line: str) -> None:
        logger = get_run_logger()
        if logger.isEnabledFor(logging.INFO):
            logger.info("%s", line)
        else:
            super().say(line)

    def update(self, stage: str, share: float, line: str) -> None:
        super().update(stage, share, line)
        if stage not in self._bars:
            self._bars[stage] = create_progress_artifact(0, description=stage)  # type: ignore[assignment]
        update_progress_artifact(self._bars[stage], 100 * share)

    def finish(self, stage: str) -> None:
        if bar := self._bars.pop(stage, None):
            update_progress_artifact(bar, 100)


def publish(run: Run) -> None:
    """Write the report, show its tables, and fail the run if accuracy fell too far."""
    from rtw_tasks.report.page import write_report
    from rtw_tasks.report.summary import Summary
    from rtw_tasks.report.terminal import show

    with run.stage("report", "pages") as stage:
        summary = Summary(run.store, run.record)
        page = write_report(summary)
        for table in summary.main_tables():
            create_table_artifact(table.records(), key=table.key, description=table.title)
        stage.done = 1
    show(summary, page)
    get_run_logger().info("The report is %s", page)
    limit = run.settings.max_drop
    if limit is not None and summary.change and (drop := summary.change.largest_drop) > limit:
        raise RTWError(
            f"top-1 fell by {drop:.1f} points since run {summary.change.since}, more than max_drop ({limit:g})"
        )
