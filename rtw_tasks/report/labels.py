"""Names for the rows and columns of results."""

import pandas as pd

from rtw_tasks.settings.schema import METHODS
from rtw_tasks.store.tables import RTW_COLUMNS

SYMBOLS = dict(zip(RTW_COLUMNS, ("R", "L", "m", "r", "k", "r_c"), strict=True))


def named(results: pd.DataFrame) -> pd.DataFrame:
    """In the tables' order, with a `name` of the method and of the settings that vary within it."""
    varying = results.groupby("method")[RTW_COLUMNS].nunique() > 1
    names = [
        " ".join([row["method"], *(f"{SYMBOLS[c]}={row[c]}" for c in RTW_COLUMNS if varying.loc[row["method"], c])])
        for row in results.to_dict("records")
    ]
    order = results["method"].map({name: at for at, name in enumerate(METHODS)})
    ranked = results.assign(name=names, order=order)
    return ranked.sort_values(["order", *RTW_COLUMNS, "fraction"], ascending=[True] * 7 + [False], kind="stable")


def fraction_name(fraction: float) -> str:
    if fraction == 1:
        return "Full data"
    return f"1/{1 / fraction:.0f} data" if abs(1 / fraction - round(1 / fraction)) < 1e-9 else f"{fraction:g} of data"


def backbone_name(results: pd.DataFrame) -> str:
    tuned = results["backbone_fraction"]
    if tuned.nunique() > 1:
        protocol = "fine-tuned on each fraction (backbone_fraction = fraction)"
    else:
        protocol = f"{'fine-tuned' if tuned.iloc[0] else 'frozen'} (backbone_fraction {tuned.iloc[0]:g})"
    return f"{results['backbone'].iloc[0]}, {protocol}"
