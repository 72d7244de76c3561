"""The samplers in order, with the marks that keep a number from being misread."""

import math
import re

import pandas as pd

from chainsweep.report.formatting import MISSING, clipped, estimate, number, written
from chainsweep.report.view import Row, View, unit_of

MARKS = {
    r"≥ \d.*": "≥ marks a lower bound, since thinning hides some of the ESS.",
    r".*\d†": "† marks uncompiled runs, whose seconds do not compare.",
    r"> [\d,]+": "> marks a time that most seeds did not reach.",
    r"≤ [\d,]+": "≤ marks the hit time of another library's sampler, whose burn-in is not seen.",
    r"\([\d.e+-]+\)": "An h in brackets is not trusted, but had the most ESS.",
    r"[\d.e+-]+ edge": "An h marked edge is at an end of its grid.",
}


def ranked(view: View, table: pd.DataFrame | None = None) -> pd.DataFrame:
    """Sort by problem, largest dimension first; then by rank, with untrusted and biased last."""
    table = view.leading if table is None else table
    order = {key: pd.Index(view.values(key)).get_indexer(table[key]) for key in view.swept}
    order |= {"dimension": -table["dimension"]}
    order |= {name: table[name] for name in ("biased", "rank", "rank_by_seconds")}
    order |= {"is_best": ~table["is_best"]}
    return table.loc[pd.DataFrame(order, table.index).sort_values(list(order)).index]


def label(row: Row) -> str:
    """A sampler's label on one line, and marked if biased."""
    name = clipped(" ".join(row["sampler"].split()))
    return f"{name} (biased)" if row["biased"] else name


def place(row: Row) -> str:
    if math.isnan(row["rank"]) and not math.isnan(row["rank_by_seconds"]):
        return f"{number(row['rank_by_seconds'])} by seconds"
    return number(row["rank"])


def best_h(row: Row) -> str:
    if math.isnan(row["h"]):
        return MISSING if math.isnan(row["step"]) else f"auto {number(row['step'])}"
    if not row["is_best"]:
        return f"({written(row['h'])})"
    return written(row["h"]) + (" edge" if row["best_h_at_edge"] else "")


def efficiency(row: Row, per: str, kind: str = "best", error: bool = True) -> str:
    """ESS per unit of cost. `kind` is "best" for the best h, cross-fitted, or "mean" for a cell."""
    size = unit_of(row).per(per).size
    value, spread = (size * row[f"{kind}_ess_per_{per}{end}"] for end in ("", "_se"))
    if not error:
        value, spread = float(f"{value:.3g}"), math.nan
    text = estimate(value, spread, row[f"{kind}_is_lower_bound"])
    return f"{text}†" if per == "second" and row["is uncompiled"] and text != MISSING else text


def total_ess(row: Row) -> str:
    return estimate(row["total_ess"], at_least=row["mean_is_lower_bound"])


def rhat(row: Row) -> str:
    return f"{row['rhat']:.3f}" if row["rhat"] < 10 else number(row["rhat"])


def hit_time(row: Row) -> str:
    if row["sustained_hit"] == math.inf:
        return f"> {number(row['burn_in'] + row['usual draws'])}"
    return "≤ " * row["hit is bound"] + number(row["sustained_hit"])


def pair_result(row: Row) -> Row:
    name = "contraction_rate" if "contraction_rate" in row else "mixing_time"
    return {name.replace("_", " "): estimate(row[name], row[f"{name}_se"])}


def trust(row: Row) -> str:
    if row["trusted"]:
        return "yes"
    counts = {state: row[f"{state}_seeds"] for state in ("failed", "stuck", "pending")}
    troubles = ", ".join(f"{number(count)} {state}" for state, count in counts.items() if count)
    return f"no: {troubles}" if troubles else "no"


def marks_in(table: pd.DataFrame) -> list[str]:
    """What the marks in a table of text mean."""
    text = "\n".join(map(str, table.to_numpy().ravel()))
    return [meaning for mark, meaning in MARKS.items() if re.search(f"(?m)^{mark}$", text)]


def without_empty_columns(rows: list[Row]) -> pd.DataFrame:
    table = pd.DataFrame(rows)
    return table.loc[:, ~table.isin([MISSING, ""]).all()]
