"""A finished run, read back from the store and laid out as tables."""

from collections.abc import Iterator
from functools import cached_property
from itertools import chain, combinations, pairwise
from typing import Any

import pandas as pd

from rtw_tasks.datasets import demo
from rtw_tasks.datasets.ssv2 import LAYOUT
from rtw_tasks.intervals import wilson
from rtw_tasks.report import paper
from rtw_tasks.report.baseline import History, TableCell
from rtw_tasks.report.change import changes, labelled_predictions
from rtw_tasks.report.draws import draws_table, is_few_shot_benchmark
from rtw_tasks.report.events import MATCHING
from rtw_tasks.report.labels import encoders_name, fraction_name, named
from rtw_tasks.report.paired import Difference, Hits, Pairing, paired_table
from rtw_tasks.report.plurals import count_of
from rtw_tasks.report.sweeps import SweepResults
from rtw_tasks.report.table import Table
from rtw_tasks.store.runs import RunRecord, run_ids
from rtw_tasks.store.store import Store
from rtw_tasks.store.tables import TableFile

MOST_SETTINGS = 10
DRAW_TABLES = ("episodes", "splits")
MEASURES = {
    "cosine": "Cosine",
    "cosine_chance": "  by chance",
    "pearson": "Pearson",
    "pearson_chance": "  by chance",
    "cosine_signed": "Cosine, signed",
}


class Summary:
    def __init__(self, store: Store, record: RunRecord) -> None:
        self.store, self.record = store, record
        self.history = History(store, record)
        self.results = self.history.results
        self.n_test = int(self.results["n_test"].iloc[0])
        self.is_ssv2 = record.layout == LAYOUT and len(record.classes) == paper.N_CLASSES
        self.predictions = TableFile(store, "predictions", record.run_id)
        self.attention = TableFile(store, "attention", record.run_id).read()
        self.failures = TableFile(store, "failures", record.run_id).read()

    @property
    def kind_of_data(self) -> str:
        is_demo = self.record.layout == LAYOUT and self.record.classes == demo.CLASSES
        return demo.DESCRIPTION if is_demo else self.record.layout

    @cached_property
    def has_accuracy(self) -> bool:
        return bool(self.n_test) and not is_few_shot_benchmark(self.store, self.record)

    def _optional_table(self, table: str) -> TableFile | None:
        run_id = self.record.run_id
        return TableFile(self.store, table, run_id) if run_id in run_ids(self.store, table) else None

    @cached_property
    def groups(self) -> pd.Series:
        """By `video_id`, for the test clips that have one."""
        if not (clips := self._optional_table("clips")):
            return pd.Series(dtype=str)
        return clips.read(["video_id", "group"], {"split": "test"}).dropna().set_index("video_id")["group"]

    @cached_property
    def draws(self) -> dict[str, pd.DataFrame]:
        """The named rows of those of `DRAW_TABLES` that the run has."""
        return {kind: named(file.read()) for kind in DRAW_TABLES if (file := self._optional_table(kind))}

    @cached_property
    def draw_tables(self) -> list[Table]:
        return [draws_table(kind, rows) for kind, rows in self.draws.items()]

    @cached_property
    def sweeps(self) -> dict[str, SweepResults]:
        by_method = self.results.groupby("method", sort=False)
        swept = {method: rows for method, rows in by_method if rows["name"].nunique() > 1 and self.n_test}
        return {method: SweepResults(rows, self.predictions, self.groups) for method, rows in swept.items()}

    @cached_property
    def names(self) -> dict[str, list[str]]:
        """Each method's rows of Table 2: its first settings, and then the others from best to worst.

        The paper's own sweep, over r_c, keeps the paper's order.
        """
        names = {}
        for method, rows in self.results.groupby("method", sort=False):
            sweep, first = self.sweeps.get(method), self.headline.loc[method, "name"]
            if sweep and sweep.parameters != ["videos_per_subspace"]:
                names[method] = [first, *sweep.top1.index.drop(first)]
            else:
                names[method] = list(rows["name"].unique())
        return names

    def with_first_settings(self, results: pd.DataFrame) -> pd.DataFrame:
        return results[results["name"].isin(self.headline["name"])]

    @cached_property
    def headline(self) -> pd.DataFrame:
        """A row for each method: its first settings and seed at the largest fraction, and not its best on test."""
        as_stored = self.results[self.results["fraction"] == self.results["fraction"].max()].sort_index()
        first = as_stored.drop_duplicates("method").set_index("method", drop=False)
        return first.loc[self.record.settings["methods"]]

    def headline_predictions(self) -> dict[str, pd.DataFrame]:
        return {row["name"]: self.labelled_predictions(row) for row in self.headline.to_dict("records")}

    def labelled_predictions(self, result: dict[str, Any]) -> pd.DataFrame:
        """Those behind one row of the results."""
        return labelled_predictions(self.predictions, {column: result[column] for column in self.history.trial_columns})

    @cached_property
    def hits(self) -> dict[str, dict[float, Hits]]:
        """For each name of the headline, and each fraction."""
        hits = {}
        for row in self.headline.to_dict("records"):
            variant = {name: row[name] for name in self.history.trial_columns if name not in ("fraction", "seed")}
            answers = self.predictions.read(["fraction", "seed", "video_id", "label", "predicted"], variant)
            by_fraction = answers.dropna(subset="label").groupby("fraction")
            hits[row["name"]] = {fraction: Hits.of(rows) for fraction, rows in by_fraction}
        return hits

    @property
    def fractions(self) -> list[float]:
        return sorted(set(self.results["fraction"]), reverse=True)

    def main_tables(self) -> list[Table]:
        accuracy = [self.accuracy("top1"), self.paired_methods(largest_only=True)] if self.has_accuracy else []
        tables = [*accuracy, *self.draw_tables, self.detection_table(), self.table_1()]
        tables += [self.change_table] if self.has_accuracy else []
        return [table for table in tables if table]

    def _grid(self, texts: dict[TableCell, str]) -> tuple[list[str], list[list[str]]]:
        """Table 2's layout, with a gap where a cell has no text."""
        names, fractions = chain.from_iterable(self.names.values()), self.fractions
        rows = [[name, *(texts.get((name, fraction), "") for fraction in fractions)] for name in names]
        return ["Method", *map(fraction_name, fractions)], rows

    def _abridged(self, table: Table) -> Table:
        """A table with Table 2's layout, without the tail of a long sweep."""
        tails = {name for names in self.names.values() for name in names[MOST_SETTINGS:]} - {*self.headline["name"]}
        if not tails:
            return table
        rows = [row for row in table.rows if row[0] not in tails]
        remark = f"This leaves out {count_of(len(tails), 'setting')}; `rtw report --export` writes them all."
        return table._replace(rows=rows, caption=f"{table.caption} {remark}".strip(), unabridged=table)

    def training_clips(self) -> dict[float, str]:
        """For each fraction. Seeds differ where one of them draws an unreadable clip."""
        bounds = self.results.groupby("fraction")["n_train"].agg(["min", "max"])
        return {f: f"{low:,}" if low == high else f"{low:,}–{high:,}" for f, low, high in bounds.itertuples()}

    def accuracy(self, measure: str) -> Table:
        cells = self.results.groupby(["name", "fraction"])[measure]
        header, rows = self._grid(cells.agg(_mean_and_spread).to_dict())
        rows.append(["Training clips", *map(self.training_clips().__getitem__, self.fractions)])
        if self.is_ssv2 and measure == "top1":
            header += [f"Paper, {fraction_name(fraction).lower()}" for fraction in paper.TABLE_2_FRACTIONS]
            variants = self.results.itertuples()
            in_paper = {ours.name: paper.TABLE_2.get((ours.method, ours.videos_per_subspace)) for ours in variants}
            for row in rows:
                figures = in_paper.get(row[0])
                row += [f"{figure:.2f}" for figure in figures] if figures else [""] * 3
        if measure != "top1":
            return self._abridged(Table(f"table-2-{measure}", "Top-5 accuracy (%)", header, rows))
        caption = " ".join(self._accuracy_remarks())
        return self._abridged(Table("table-2-top1", "Table 2: top-1 accuracy (%)", header, rows, caption))

    def _accuracy_remarks(self) -> Iterator[str]:
        margin = wilson(50, self.n_test)[1] - 50
        test_clips = count_of(self.n_test, "test clip")
        yield f"{encoders_name(self.results)}. {test_clips}: 95% intervals are up to ±{margin:.1f}."
        if (n_seeds := self.results["seed"].nunique()) > 1:
            yield f"Means of {n_seeds} seeds; ± is their standard deviation, which leaves out that uncertainty."
        counts = self.training_clips()
        for larger, smaller in pairwise(self.fractions):
            if counts[larger] == counts[smaller]:
                yield f"The fractions {larger:g} and {smaller:g} round to the same training clips."
        for method, sweep in self.sweeps.items():
            first = self.headline.loc[method, "name"]
            yield f"In the chart and the paired tests, {method} has its first settings: {first}."
            yield from sweep.remarks

    def paired_methods(self, largest_only: bool = False) -> Table | None:
        """Every two methods, each with its first settings."""
        pairings = [
            Pairing(a, b, fraction, Difference.between(self.hits[a][fraction], self.hits[b][fraction], self.groups))
            for fraction in self.fractions[: 1 if largest_only else None]
            for a, b in combinations(self.headline["name"], 2)
        ]
        return paired_table("Is one method better?", pairings, self.n_test) if pairings else None

    def detection_table(self) -> Table | None:
        """For a run on time ranges."""
        file = self._optional_table("detection")
        if file is None or (rows := file.read()).empty:
            return None
        fractions = sorted(set(rows["fraction"]), reverse=True)
        f1 = rows.groupby(["label", "fraction"])["f1"].mean().fillna(0)
        minutes = rows.groupby("fraction")["labelled_minutes"].mean()
        cells = [
            [label or "All classes", f"{n_true:,}", *(f"{f1.get((label, fraction), 0):.0f}" for fraction in fractions)]
            for label, n_true in rows.groupby("label")["n_true"].max().items()
        ]
        header = ["Class", "Events", *(f"{fraction_name(f)} ({minutes[f]:,.1f} min)" for f in fractions)]
        caption = f"In the test recordings, from a fraction of the labelled time. {MATCHING}"
        return Table("detection", "Finding events: F1 (%)", header, cells, caption)

    def table_1(self) -> Table | None:
        if self.attention.empty:
            return None
        values = [(name, self.attention[column].tolist()) for column, name in MEASURES.items()]
        if self.is_ssv2 and len(self.attention) == len(paper.TABLE_1):
            values.append(("Cosine, paper", list(paper.TABLE_1)))
        rows = [[name, *(f"{value:.2f}" for value in (*row, sum(row) / len(row)))] for name, row in values]
        header = ["Angle", *(f"u{angle}" for angle in self.attention["angle"]), "Mean"]
        first = self.attention.iloc[0]
        caption = (
            f"{count_of(first['n_videos'], 'test clip')}, backbone_fraction {first['backbone_fraction']:g}. "
            "Chance is the same pairing with the frames shuffled."
        )
        return Table("table-1", "Table 1: RTW attention against self-attention", header, rows, caption)

    @cached_property
    def change_table(self) -> Table | None:
        """Each cell against the latest of its baselines."""
        latest = {cell: run_ids[:1] for cell, run_ids in self.history.baselines.items()}
        compared = changes(self.store, self.history, self.predictions, latest)
        if not compared:
            return None
        shared_by_run = {change.since: change.n_shared for change in compared}
        caption = " ".join(
            f"Since run {run_id}, on the {count_of(n_shared, 'test clip')} that both share."
            for run_id, n_shared in shared_by_run.items()
        )
        texts = {change.cell: f"{change.points:+.2f}" for change in compared}
        return self._abridged(Table("change", "Change in top-1 (points)", *self._grid(texts), caption))

    def stages(self) -> Table:
        rows = [
            [name, stage.unit, f"{stage.done:,}", f"{stage.reused:,}", f"{stage.seconds:,.1f}"]
            for name, stage in self.record.stages.items()
            if name != "report"
        ]
        return Table("stages", "Time per stage", ["Stage", "Counted in", "Done", "Reused", "Seconds"], rows, "", 2)


def _mean_and_spread(by_seed: pd.Series) -> str:
    """Without a spread where the seeds agree, as "± 0.00" would look like certainty."""
    return f"{by_seed.mean():.2f}" + (f" ± {by_seed.std():.2f}" if by_seed.nunique() > 1 else "")
