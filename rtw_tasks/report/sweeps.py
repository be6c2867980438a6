"""One method's sweep: its settings from best to worst, and what each parameter did."""

from collections import defaultdict
from functools import cached_property

import numpy as np
import pandas as pd

from rtw_tasks.report.labels import fraction_name, parameter_symbol, value_text, without_echo
from rtw_tasks.report.paired import group_names
from rtw_tasks.report.table import Table
from rtw_tasks.store.tables import TableFile, variant_columns

HALVINGS = 200


class SweepResults:
    def __init__(self, results: pd.DataFrame, predictions: TableFile, groups: pd.Series) -> None:
        """`results` are named, and those of one method with several variants."""
        self.results, self._predictions, self._groups = results, predictions, groups
        self.method: str = results["method"].iloc[0]
        self.key = f"sweep-{self.method.replace('_', '-')}"
        self.parameters = _swept(results.drop_duplicates("name").drop(columns="name"))
        top1 = results.pivot_table("top1", "name", "fraction", sort=False).sort_index(axis=1, ascending=False)
        self.top1 = top1.sort_values(list(top1), ascending=False, kind="stable")
        """Means over the seeds: a row for each name, best first, and a column for each fraction, largest first."""

    def table(self) -> Table:
        values = self.results.drop_duplicates("name").set_index("name")[self.parameters].to_dict("index")
        rows = [
            [*map(value_text, values[name].values()), *(f"{top1:.2f}" for top1 in by_fraction)]
            for name, by_fraction in self.top1.iterrows()
        ]
        header = [*map(parameter_symbol, self.parameters), *map(fraction_name, self.top1.columns)]
        title = f"Sweep of {self.method}: top-1 (%), best first"
        text_columns = int(self.parameters[0] in ("streams", "reads"))
        return Table(self.key, title, header, rows, " ".join(self.remarks), text_columns)

    @cached_property
    def remarks(self) -> list[str]:
        columns = [*self.parameters, "fraction", "seed", "video_id", "label", "predicted"]
        answers = self._predictions.read(columns, {"method": self.method}).dropna(subset="label")
        at_largest_fraction = answers[answers["fraction"] == self.top1.columns[0]]
        return [self._optimism(at_largest_fraction), *self._without_effect(answers)]

    def _optimism(self, answers: pd.DataFrame) -> str:
        remark = (
            f"The best of {len(self.top1):,} settings of {self.method}, {self.top1.iloc[0, 0]:.2f}, is optimistic, "
            "because the test clips chose it."
        )
        video_numbers, video_ids = pd.factorize(answers["video_id"])
        group_numbers = pd.factorize(group_names(video_ids, self._groups))[0][video_numbers]
        is_right = answers["predicted"] == answers["label"]
        by_cell = is_right.groupby([*(answers[name] for name in self.parameters), group_numbers])
        n_right = by_cell.sum().unstack().to_numpy()
        if n_right.shape[1] < 2:
            return remark
        fair = 100 * right_when_chosen_on_the_other_half(n_right) / (len(answers) / len(n_right))
        return f"{remark} Choosing on half of them and scoring on the other half gives {fair:.2f}."

    def _without_effect(self, answers: pd.DataFrame) -> list[str]:
        hashes = pd.util.hash_pandas_object(answers[["fraction", "seed", "video_id", "predicted"]], index=False)
        signatures = hashes.groupby([answers[name] for name in self.parameters]).sum()
        remarks = []
        for name in self.parameters:
            alike = defaultdict(list)
            for value, own in signatures.groupby(level=name):
                alike[tuple(own)].append(value_text(value))
            setting = "stream" if name == "streams" else f"{self.method}.{name}"
            for values in alike.values():
                if len(values) > 1:
                    among = "" if len(alike) == 1 else f" among {', '.join(values)}"
                    remarks.append(f"{setting} had no effect{among}: every test clip gets the same answer.")
        return remarks


def right_when_chosen_on_the_other_half(n_right: np.ndarray) -> float:
    """(variants, groups) -> right answers in all, when each half of the groups gets the variant best on the other."""
    rng, n_groups = np.random.default_rng(0), n_right.shape[1]
    in_first_half = rng.permuted(np.tile(np.arange(n_groups) % 2, (HALVINGS, 1)), axis=1).astype(float)
    first, second, halvings = in_first_half @ n_right.T, (1 - in_first_half) @ n_right.T, np.arange(HALVINGS)
    return float(np.mean(first[halvings, second.argmax(1)] + second[halvings, first.argmax(1)]))


def _swept(variants: pd.DataFrame) -> list[str]:
    """The columns that vary. One that only follows an earlier one, as the default r follows m, is left out."""
    swept: list[str] = []
    varying = [name for name in variant_columns(variants) if variants[name].nunique() > 1]
    for name in without_echo(varying):
        follows = any(variants.groupby(other)[name].nunique().max() == 1 for other in swept)
        if not follows:
            swept.append(name)
    return swept
