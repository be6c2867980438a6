"""Which classes are taken for which: the worst pairs, and a matrix that `templates/clips.html` draws."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from rtw_tasks.report.table import Table

MOST_CLASSES = 30


class Row(NamedTuple):
    label: str
    counts: list[int]
    """For each class that is shown."""
    total: int
    """Of its clips, also those that were taken for a class that is not shown."""


class Matrix(NamedTuple):
    rows: list[Row]
    n_hidden: int
    """Classes that are left out."""


def confusion_matrix(counts: Counter[tuple[str, str]], classes: Sequence[str]) -> Matrix:
    """`counts` are by true class and answer. Of too many classes, those with the most confusions are shown."""
    totals: Counter[str] = Counter()
    confusions: Counter[str] = Counter()
    for (label, answer), count in counts.items():
        totals[label] += count
        if answer != label:
            confusions.update({label: count, answer: count})
    present = [label for label in classes if totals[label] or confusions[label]]
    chosen = set(sorted(present, key=lambda label: -confusions[label])[:MOST_CLASSES])
    shown = [label for label in present if label in chosen]
    rows = [Row(label, [counts[label, answer] for answer in shown], totals[label]) for label in shown]
    return Matrix(rows, len(present) - len(shown))


def confused_pairs(title: str, mistakes: Counter[tuple[str, str]], sizes: Mapping[str, int], most: int) -> Table:
    """`mistakes` are by true class and answer, and `sizes` has each class's number of clips."""
    rows = [
        [label, taken_for, f"{count:,}", f"{count / sizes[label]:.0%}"]
        for (label, taken_for), count in mistakes.most_common(most)
    ]
    return Table("confused", title, ["Class", "Taken for", "Clips", "Of its class"], rows, text_columns=2)
