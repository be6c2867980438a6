"""Names for the rows and columns of results."""

import pandas as pd

from rtw_tasks.methods import METHODS
from rtw_tasks.methods.parameters import all_parameters
from rtw_tasks.store.tables import variant_columns

_LAST = ("top_k", "videos_per_subspace")
"""They vary fastest down a table, as in the paper's."""


def named(results: pd.DataFrame) -> pd.DataFrame:
    """Stored results in the tables' order, with a `name` of the method and of all that varies within it."""
    columns = sorted(variant_columns(results), key=lambda column: (column in _LAST, column != "streams"))
    varying = results.groupby("method")[columns].nunique() > 1
    shown = {method: without_echo([c for c in columns if row[c]]) for method, row in varying.iterrows()}
    names = [
        " ".join([row["method"], *(_setting(column, row[column]) for column in shown[row["method"]])])
        for row in results.to_dict("records")
    ]
    ranked = results.assign(name=names, order=results["method"].map(method_number))
    if "fraction" in ranked:
        ranked = ranked.sort_values("fraction", ascending=False, kind="stable")
    return ranked.sort_values(["order", "method", *columns]).drop(columns="order")


def without_echo(varying: list[str]) -> list[str]:
    """Where `rtw_plus.reads` is swept, the column `streams` only repeats it."""
    return [column for column in varying if column != "streams" or "reads" not in varying]


def method_number(method: str) -> int:
    """A store may hold results of a method that this installation lacks."""
    return list(METHODS).index(method) if method in METHODS else len(METHODS)


def _setting(column: str, value: object) -> str:
    return f"on {value}" if column == "streams" else f"{parameter_symbol(column)}={value_text(value)}"


def parameter_symbol(column: str) -> str:
    return all_parameters()[column].symbol if column in all_parameters() else column


def value_text(value: object) -> str:
    """With enough digits that two values of a sweep do not share a name."""
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def fraction_name(fraction: float) -> str:
    if fraction == 1:
        return "Full data"
    return f"1/{1 / fraction:.0f} data" if abs(1 / fraction - round(1 / fraction)) < 1e-9 else f"{fraction:g} of data"


def encoders_name(results: pd.DataFrame) -> str:
    backbones = dict.fromkeys(name for joined in results["backbone"] for name in joined.split("+") if name)
    if not backbones:
        return f"Streams: {results['streams'].iloc[0]}"
    tuned = results["backbone_fraction"]
    if tuned.nunique() > 1 and (tuned == results["fraction"]).all():
        protocol = "fine-tuned on each fraction (backbone_fraction = fraction)"
    else:
        protocol = f"{'trained on these labels' if tuned.max() else 'frozen'} (backbone_fraction {tuned.max():g})"
    return f"{' and '.join(backbones)}, {protocol}"
