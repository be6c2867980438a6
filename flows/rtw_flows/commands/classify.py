"""rtw classify"""

import json
import sys
from contextlib import redirect_stdout
from dataclasses import asdict

from rtw_tasks import files
from rtw_tasks.api.answering.given_clips import clip_of, read_given
from rtw_tasks.api.answering.testing import Answered
from rtw_tasks.api.models.description import Description
from rtw_tasks.api.output.answer_sheet import AnswerSheet
from rtw_tasks.api.output.answer_tables import answer_table, result_lines
from rtw_tasks.api.output.summary import print_confusions, results_by_class
from rtw_tasks.api.output.targets import prepare_output
from rtw_tasks.api.video_classifier import VideoClassifier
from rtw_tasks.report.table import print_table
from rtw_tasks.store.store import Store


def main(
    model: str,
    videos: list[str],
    as_json: bool,
    out: str | None,
    report: str | None,
    store: str | None,
    overrides: list[str],
) -> int:
    """Exits with 1 when a clip was unreadable, after answering for the rest."""
    classifier = VideoClassifier.load(model, overrides, store)
    about, model_location = classifier.description, files.absolute(model)
    given = read_given(videos, about, classifier.settings)
    inputs = [model_location, files.absolute(given.data)] if given.data else [model_location]
    sheet = None if out is None else AnswerSheet(out, inputs, Store.create_or_cached(store))
    page = None if report is None else prepare_output("--report", report, (".html",), inputs)
    if given.note:
        print(given.note, file=sys.stderr)

    if given.data:
        answered = classifier.test(given.data)
    else:
        answered = Answered(list(map(clip_of, given.videos)), classifier.classify(given.videos))
    if sheet:
        sheet.write(answered)
    if as_json:
        print(json.dumps([asdict(answer) for answer in answered.answers], indent=2))
    elif not sheet:
        print_table(answer_table(answered.answers))
    with redirect_stdout(sys.stderr if as_json else sys.stdout):
        _print_remarks(answered, about, with_errors=bool(sheet))
        if sheet:
            print(f"Answers: {sheet.location}")
        if page:
            from rtw_tasks.api.output.pages import write_answers_page

            write_answers_page(answered, about, model_location.rpartition("/")[2], classifier.settings.video, page)
            print(f"Report: {page}")
    return int(any(answer.error for answer in answered.answers))


def _print_remarks(answered: Answered, about: Description, with_errors: bool) -> None:
    if answered.results:
        print_table(results_by_class(answered.results))
        print_confusions(answered.results)
    lines = [f"{answer.video}: {answer.note}" for answer in answered.answers if answer.note]
    if with_errors:
        lines += [f"Unreadable: {answer.video}: {answer.error}" for answer in answered.answers if answer.error]
    if lines := lines + result_lines(answered, about):
        print("", *lines, sep="\n")
