"""A model's answers in words, for the terminal and the page."""

from rtw_tasks.api.answering.answers import Answer
from rtw_tasks.api.answering.testing import Answered
from rtw_tasks.api.models.description import Description
from rtw_tasks.api.output.summary import accuracy_lines, sure_line
from rtw_tasks.report.table import Table

SHOWN = 3


def answer_table(answers: list[Answer]) -> Table:
    rows = []
    for answer in answers:
        classes = ("{score:5.2f} {label}".format(**best) for best in answer.classes[:SHOWN])
        nearest = ("{similarity:4.2f} {video} ({label})".format(**reference) for reference in answer.nearest)
        rows.append([answer.video, outcome_of(answer), "\n".join(classes), "\n".join(nearest)])
    return Table("answers", "", ["Video", "Class", "Best classes", "Nearest references"], rows, text_columns=4)


def outcome_of(answer: Answer) -> str:
    return f"unreadable: {answer.error}" if answer.error else answer.verdict


def result_lines(answered: Answered, about: Description) -> list[str]:
    if answered.results:
        return [*answered.notes, *accuracy_lines("Accuracy", answered.results), sure_line(answered.results, about)]
    if answered.labels:
        return [*answered.notes, "No accuracy: that takes new, readable clips of the model's classes."]
    return answered.notes
