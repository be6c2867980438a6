"""rtw detect"""

import json
import sys
from contextlib import redirect_stdout
from dataclasses import asdict
from functools import partial
from pathlib import PurePosixPath

from rtw_tasks import files
from rtw_tasks.api.answering.given_recordings import gather
from rtw_tasks.api.answering.surveying import survey
from rtw_tasks.api.models.model_file import read_model
from rtw_tasks.api.output.correctable import is_uncorrected
from rtw_tasks.api.output.event_files import EventFiles
from rtw_tasks.api.output.targets import prepare_output
from rtw_tasks.report.events import Survey
from rtw_tasks.report.table import print_table
from rtw_tasks.report.timeline import timeline_page
from rtw_tasks.store.store import Store, write_atomically


def main(
    model: str,
    videos: list[str],
    as_json: bool = False,
    out: str | None = None,
    report: str | None = None,
    store: str | None = None,
    overrides: list[str] | None = None,
) -> int:
    """Exits with 1 when a recording was unreadable, after answering for the rest."""
    fitted = read_model(model)
    settings, opened = fitted.settings(overrides or ()), Store.create_or_cached(store)
    given = gather(videos, settings, partial(is_uncorrected, opened))
    inputs = [files.absolute(model), *given.inputs]
    event_files = EventFiles(out, list(given.files), inputs, opened) if out is not None else None
    page = prepare_output("--report", report, (".html",), inputs) if report is not None else None

    found = survey(fitted, settings, opened, given)
    if as_json:
        print(json.dumps(_as_records(found), indent=2))
    with redirect_stdout(sys.stderr if as_json else sys.stdout):
        _print_tables(found, with_events=not (as_json or out))
        for location in event_files.write(found.recordings) if event_files else ():
            print(f"Events: {location}")
        if page:
            html = timeline_page(found, PurePosixPath(model).name, settings.video)
            write_atomically(page, html.encode(errors="backslashreplace"))
            print(f"Timelines: {page}")
    return int(any(recording.detection.error for recording in found.recordings))


def _as_records(found: Survey) -> list[dict[str, object]]:
    detections = (recording.detection for recording in found.recordings)
    return [asdict(own) | {"events": [event._asdict() for event in own.events]} for own in detections]


def _print_tables(found: Survey, with_events: bool) -> None:
    if with_events:
        print_table(found.event_table())
    if found.seconds:
        print_table(found.class_table())
    if f1_table := found.f1_table():
        print_table(f1_table)
    print(flush=True)
    for remark in found.remarks():
        print(remark, file=sys.stderr)
