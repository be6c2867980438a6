"""What the methods get wrong. Each function takes the labelled predictions of some methods, by their names."""

from collections import Counter

import pandas as pd

from rtw_tasks.report.confusion import confused_pairs
from rtw_tasks.report.table import Table

CONFUSED_PAIRS = 15
UNREADABLE = "(unreadable)"
_WHICH = "Each method has its first settings and seed, at the largest fraction."

Predictions = dict[str, pd.DataFrame]


def per_class(predictions: Predictions) -> Table:
    """Hardest first, for the first method."""
    right = [(rows["predicted"] == rows["label"]).groupby(rows["label"]) for rows in predictions.values()]
    shares, sizes = pd.concat([100 * hits.mean() for hits in right], axis=1, ignore_index=True), right[0].size()
    rows = [
        [label, f"{sizes[label]:,}", *(f"{share:.0f}" for share in row)]
        for label, row in shares.sort_values(0, kind="stable").iterrows()
    ]
    header = ["Class", "Clips", *predictions]
    return Table("classes", "Top-1 for each class (%)", header, rows, f"Hardest first. {_WHICH}")


def confused(predictions: Predictions) -> Table:
    """For the first method."""
    name, rows = next(iter(predictions.items()))
    pairs = rows[rows["predicted"] != rows["label"]].value_counts(["label", "predicted"])
    sizes = rows["label"].value_counts().to_dict()
    return confused_pairs(f"Most confused pairs: {name}", Counter(pairs.to_dict()), sizes, CONFUSED_PAIRS)


def wrong_clips(predictions: Predictions) -> Table:
    """Of the clips that all of them have."""
    columns = {}
    for name, rows in predictions.items():
        wrong_answers = rows["predicted"].fillna(UNREADABLE).where(rows["predicted"] != rows["label"])
        columns[name] = wrong_answers.set_axis(pd.MultiIndex.from_frame(rows[["video_id", "label"]]))
    answers = pd.concat(columns, axis=1, join="inner").sort_index()
    n_wrong = answers.notna().sum(axis=1).sort_values(ascending=False, kind="stable")
    answers = answers.loc[n_wrong.index[n_wrong > 0]].fillna("")
    cells = [[*clip, *row] for clip, row in zip(answers.index, answers.to_numpy().tolist(), strict=True)]
    header = ["Clip", "Label", *predictions]
    caption = (
        "A cell has the wrong answer, and is empty where the answer is right. The clips that most methods miss come "
        f"first: check their labels. {_WHICH}"
    )
    return Table("wrong", "Clips with a wrong answer", header, cells, caption, len(header))
