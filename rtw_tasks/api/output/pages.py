"""The pages that `rtw fit` and `rtw classify` write with `--report`."""

from collections import Counter
from typing import NamedTuple

from rtw_tasks.api.answering.testing import Answered
from rtw_tasks.api.models.description import Description, Reference
from rtw_tasks.api.output import summary
from rtw_tasks.api.output.answer_tables import outcome_of, result_lines
from rtw_tasks.api.output.filmstrips import filmstrips
from rtw_tasks.api.results import Judged, Results
from rtw_tasks.clips import Clip
from rtw_tasks.report.confusion import Matrix, confusion_matrix
from rtw_tasks.report.html import render_page
from rtw_tasks.report.streams import stream_table
from rtw_tasks.report.table import Table
from rtw_tasks.settings.sections import VideoSettings
from rtw_tasks.store.store import write_atomically

MOST_CARDS = 48
"""In one gallery."""
MOST_CONFUSIONS = 15
MOST_ROWS = 2000


class Card(NamedTuple):
    clip: Clip | None
    title: str
    text: str


class Gallery(NamedTuple):
    key: str
    title: str
    about: str
    all_cards: list[Card]

    @property
    def cards(self) -> list[Card]:
        return self.all_cards[:MOST_CARDS]


def write_fit_page(about: Description, name: str, video: VideoSettings, location: str) -> None:
    """`name` is the model's."""
    validation, references = about.validation, {reference.id: reference for reference in about.references}
    doubted = summary.doubted_labels(validation) if validation else []
    suspects = Gallery(
        "suspects",
        "Labels that look wrong",
        "A model that had not seen these clips took each for another class. The most doubtful come first. "
        "Some are only hard, so watch a clip before you change its label.",
        [Card(references[clip.video].clip, clip.video, _mistake(clip)) for clip in doubted],
    )
    examples = Gallery(
        "examples",
        "What the classes look like",
        "A clip of each class, for comparison: where that is known, the one whose label is least in doubt.",
        [Card(reference.clip, reference.label, reference.id) for reference in _typical_references(about)],
    )
    curve = validation.learning_curve if validation else []
    page = render_page(
        "fit.html",
        name=name,
        headline=summary.headline(about),
        lines=summary.validation_lines(about),
        suspects=suspects if validation else None,
        examples=examples,
        unreadable=_unreadable(about) if about.unreadable else None,
        strips=filmstrips([card.clip for card in suspects.cards + examples.cards], video),
        **_confusions(validation, about),
        curve=curve,
        curve_verdict=summary.curve_verdict(curve) if curve else None,
        classes=summary.class_table(about)._replace(title="Classes"),
        streams=stream_table(about.streams, "What each stream contributed") if about.streams else None,
        detection=summary.detection_table(about.detection) if about.detection else None,
        assumptions=about.detection.assumptions if about.detection else [],
    )
    _write(page, location)


def write_answers_page(answered: Answered, about: Description, name: str, video: VideoSettings, location: str) -> None:
    results, answers = answered.results, answered.answers
    clips = {answer.video: clip for answer, clip in zip(answers, answered.clips, strict=True)}
    readable = sorted((answer for answer in answers if not answer.error), key=lambda answer: answer.probability or 0)
    cards: dict[str, list[Card]] = {"unknown": [], "uncertain": [], "sure": []}
    for answer in readable:
        kind = "unknown" if answer.unknown else "uncertain" if answer.uncertain else "sure"
        cards[kind].append(Card(clips[answer.video], answer.video, f"{answer.verdict}. {answer.note or ''}"))
    mistakes = [clip for clip in results.mistakes if clip.taken_for] if results else []
    wrong = [Card(clips[clip.video], clip.video, _mistake(clip)) for clip in mistakes]
    galleries = [
        Gallery("wrong", "Wrong answers", "The surest come first. Check their labels too.", wrong),
        Gallery("unknown", "Unknown", "These are unlike every clip that the model was fitted on.", cards["unknown"]),
        Gallery("uncertain", "Uncertain", "The least probable come first.", cards["uncertain"]),
        Gallery("sure", "Sure", "The least probable come first.", cards["sure"]),
    ]
    counts = {kind: len(own) for kind, own in reversed(cards.items())} | {"unreadable": len(answers) - len(readable)}
    page = render_page(
        "answers.html",
        name=name,
        headline=summary.headline(about),
        lines=[
            f"Answers: {', '.join(f'{count:,} {kind}' for kind, count in counts.items() if count)}.",
            *result_lines(answered, about),
        ],
        galleries=[gallery for gallery in galleries if gallery.cards],
        strips=filmstrips([card.clip for gallery in galleries for card in gallery.cards], video),
        **_confusions(results, about),
        classes=summary.results_by_class(results)._replace(title="Classes") if results else _answer_counts(answered),
        answers=_all_answers(answered),
    )
    _write(page, location)


def _unreadable(about: Description) -> Table:
    rows = [[clip_id, reason] for clip_id, reason in about.unreadable.items()]
    return Table("unreadable", "Unreadable clips", ["Clip", "Reason"], rows, "The model was fitted without these.", 2)


def _mistake(clip: Judged) -> str:
    probability = "" if clip.probability is None else f" ({clip.probability:.0%})"
    return f"Labelled {clip.label}, taken for {clip.taken_for}{probability}."


def _typical_references(about: Description) -> list[Reference]:
    trust = {clip_id: rank for rank, clip_id in enumerate(about.validation.suspects if about.validation else [])}
    by_trust = sorted(about.references, key=lambda reference: trust.get(reference.id, -1))
    most_trusted = {reference.label: reference for reference in by_trust}
    return [most_trusted[label] for label in about.classes]


def _confusions(results: Results | None, about: Description) -> dict[str, Matrix | Table | None]:
    if results is None:
        return {"matrix": None, "confused": None}
    right = Counter({(result.label, result.label): result.n_right for result in results.classes})
    return {
        "matrix": confusion_matrix(right + results.confusions, about.classes),
        "confused": summary.confusion_table(results, MOST_CONFUSIONS) if results.confusions else None,
    }


def _answer_counts(answered: Answered) -> Table:
    known = [answer for answer in answered.answers if answer.label and not answer.unknown]
    sure = Counter(answer.label for answer in known if not answer.uncertain)
    counts = Counter(answer.label for answer in known).most_common()
    rows = [[f"{label}", f"{count:,}", f"{sure[label]:,}"] for label, count in counts]
    return Table("classes", "Classes", ["Class", "Clips", "Sure"], rows, "Unknown clips are left out.")


def _all_answers(answered: Answered) -> Table:
    header, rows = ["Video", "Answer"], [[answer.video, outcome_of(answer)] for answer in answered.answers]
    if answered.labels:
        header.append("Label")
        for row, label in zip(rows, answered.labels, strict=True):
            row.append(label or "")
    caption = f"The first {MOST_ROWS:,} of {len(rows):,}; --out writes them all." if len(rows) > MOST_ROWS else ""
    return Table("answers", "All answers", header, rows[:MOST_ROWS], caption, len(header))


def _write(page: str, location: str) -> None:
    write_atomically(location, page.encode(errors="backslashreplace"))
