"""A model's estimates, from the pooled draws of each problem's leading cell."""

import math
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from chainsweep.prose import counted
from chainsweep.report import ranking
from chainsweep.report.formatting import clipped, estimate, listed, number, resolved
from chainsweep.report.tables.samplers import tabulated
from chainsweep.report.typesetting.plain_text import aligned, spare_width, wrapped
from chainsweep.report.typesetting.table import Table
from chainsweep.report.view import Row, View, records
from chainsweep.store import vocabulary as words
from chainsweep.store.results import Results
from chainsweep.store.runs import CellFiles

LONG_ARRAY = 10
MOST_PROBLEMS, FEW_PROBLEMS, MOST_ROWS = 24, 3, 12  # in the terminal; more problems get half
# The summary has these as `pooled_NAME`, and the CSV without the prefix.
PLAIN = ["posterior_mean", "mcse", "posterior_sd", "q05", "q50", "q95", "ess_bulk"]
PLAIN += ["ess_of_squares", "rhat"]
TAILS = ["pooled_tail_shape", "heavy_tailed_mean", "heavy_tailed_sd"]


def has_column_names(view: View) -> bool:
    indices, names = (view.summary[name].values.ravel() for name in words.LABELS)
    pairs = zip(indices, names, strict=True)
    return not all(math.isnan(index) or name == f"x[{index:.0f}]" for index, name in pairs)


def by_problem(view: View, results: Results, of_model: bool) -> list[pd.DataFrame]:
    """For each problem, a row for each recorded quantity of a model, or else for each coefficient.

    Long arrays and constants come last, so that they do not push the other rows out of sight.
    """
    leaders = ranking.ranked(view).dropna(subset="acceptance").drop_duplicates(view.problem_keys)
    parts = []
    for cell in records(leaders):
        rows = _pooled(view, cell, results)
        rows = rows if of_model else rows.dropna(subset="coordinate_index")
        variables = rows["name"].str.partition("[")[0]
        is_long = variables.map(variables.value_counts()) > LONG_ARRAY
        is_long |= (variables == "x") & (len(rows) > MOST_ROWS)  # monitored values go first
        is_long |= (rows["posterior_sd"] == 0) & rows["coordinate_index"].isna()
        parts.append(rows.assign(**{"is long": is_long}).sort_values("is long", kind="stable"))
    return parts


def _pooled(view: View, cell: Row, results: Results) -> pd.DataFrame:
    index, names = (view.runs(cell, label) for label in words.LABELS)
    count = np.count_nonzero(names != "")
    found = {name: view.runs(cell, name) for name in words.POOLED}
    if np.isnan(found["heavy_tailed_mean"]).all():  # the runs were stored without it
        from chainsweep.sweep.pooling import pooled_columns  # Numba is slow to import

        runs = view.runs(cell, "run_id")[np.isfinite(view.runs(cell, "acceptance"))]
        found = pooled_columns(CellFiles(list(map(results.run_path, runs))), index[:count])
    columns = {name: found[f"pooled_{name}"] for name in PLAIN} | {at: found[at] for at in TAILS}
    columns |= {"name": names, "coordinate_index": index}
    rows = pd.DataFrame(cell | {name: values[:count] for name, values in columns.items()})
    return rows.assign(mcse=rows["mcse"].mask(rows["heavy_tailed_mean"] == 1))


def _columns(row: Row) -> Row:
    """Each number gets enough digits to resolve the width of its interval."""
    width, sd = row["q95"] - row["q05"], row["posterior_sd"]
    spread = width / 3 or sd
    mean, low, median, high = (
        resolved(row[name], spread) for name in ("posterior_mean", "q05", "q50", "q95")
    )
    if row["heavy_tailed_mean"] == 1:
        mean = resolved(row["posterior_mean"], spread, is_rough=True) + "‡"
    elif 0 < row["mcse"] < math.inf:
        mean = estimate(row["posterior_mean"], row["mcse"])
    return {
        "mean": mean,
        "sd": resolved(sd, sd, is_rough=True) + "‡" if row["heavy_tailed_sd"] == 1 else number(sd),
        "median": median,
        "90% interval": f"{low} to {high}",
        "ESS": number(row["ess_bulk"]),
        "R-hat": ranking.rhat(row),
        "trusted": ranking.trust(row),
    }


def _heavy_tails(rows: pd.DataFrame) -> str:
    heavy = rows[rows["heavy_tailed_sd"] == 1].sort_values("pooled_tail_shape", ascending=False)
    shapes = [
        f"{row['pooled_tail_shape']:.2f} for {clipped(row['name'])}"
        for row in records(heavy.drop_duplicates("name"))
    ]
    return (
        "‡ marks a mean or sd that is unreliable, since a tail is too heavy: Pareto k is"
        f" {listed(shapes, 4)}. The median and the interval stand."
    ) * bool(shapes)


def table(view: View, parts: list[pd.DataFrame], of_model: bool, shown: Collection[Any]) -> Table:
    """The page has only the targets that are `shown`, and the CSV all."""
    name, key = ("estimates", "name") if of_model else ("coefficients", "coefficient")
    rows = pd.concat(parts).sort_values("is long", kind="stable")
    rows[key] = rows["name"]
    sizes = ["dimension"] if len(view.values("dimension")) > 1 else []
    keys = [key, *view.swept, *sizes, "sampler", "h"]
    caption = (
        "The posterior in its own units, from all the seeds' draws in the ranking's first cell."
        f" ± is the Monte Carlo standard error, and ESS the bulk ESS. {_heavy_tails(rows)}"
    )
    saved = [*PLAIN, *TAILS, "trusted"]
    on_page = rows[rows["target"].isin(shown)] if view.has_target_list else rows
    on_page = on_page if len(on_page) else rows
    [whole] = tabulated(name, caption.strip(), on_page, keys, saved, _columns)
    # To save width, the page omits keys that do not tell its rows apart.
    omitted = [key for key in sizes if key not in _distinguishing_keys(view)]
    omitted += ["sampler"] * (len(view.samplers) == 1)
    display = whole.printed().drop(columns=omitted)
    data = rows[whole.data.columns]
    return replace(whole, data=data, display=display, keys=whole.keys - len(omitted))


def _distinguishing_keys(view: View) -> list[str]:
    """The keys that tell the problems apart. The dimension may follow from the others."""
    problems = view.cells.drop_duplicates(view.problem_keys)
    repeats = problems.duplicated(view.swept).any() if view.swept else len(problems) > 1
    return view.problem_keys if repeats else view.swept


def terminal_lines(view: View, parts: list[pd.DataFrame]) -> list[str]:
    """The first rows of each problem, under its name if there may be others."""
    most = MOST_ROWS if len(parts) <= FEW_PROBLEMS else MOST_ROWS // 2
    keys, lines = _distinguishing_keys(view), []
    for part in parts[:MOST_PROBLEMS]:
        shown = part.head(most)
        lines += wrapped(f"{clipped(view.describe(records(shown)[0], *keys))}:") if keys else []
        lines += [*_aligned(shown), *wrapped(" ".join(_notes(part, shown))), ""]
    if more := len(parts[MOST_PROBLEMS:]):
        lines += [f"The report has the estimates of {counted(more, 'more problem')}.", ""]
    return lines


def _aligned(rows: pd.DataFrame) -> list[str]:
    """The median is given where a mean may not do. Long numbers lose their commas, but no digit."""
    printed = pd.DataFrame(map(_columns, records(rows)))
    printed = printed if _heavy_tails(rows) else printed.drop(columns="median")
    if spare_width(printed.assign(name=rows["name"].to_numpy())) < 0:
        printed = printed.replace(",", "", regex=True)
    return aligned(printed.assign(name=list(map(clipped, rows["name"])))[["name", *printed]])


def _notes(part: pd.DataFrame, shown: pd.DataFrame) -> Iterator[str]:
    if heavy := _heavy_tails(shown):
        yield heavy
    if more := len(part) - len(shown):
        yield f"The report has {counted(more, 'more estimate')}."
    recorded, dimension = part["coordinate_index"].count(), part["dimension"].iloc[0]
    if recorded < dimension:
        yield f"Of {dimension:,} coordinates {recorded:,} are stored; see `record.coordinates`."
