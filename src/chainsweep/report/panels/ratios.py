"""Each method at its best setting, relative to the baseline.

The panel's docstring also heads that of its function in `plots`.
"""

import math

import pandas as pd
from matplotlib.axes import Axes

from chainsweep.errors import InputError
from chainsweep.report.comparison import BY_ERROR, BY_ESS, Comparison
from chainsweep.report.panels.marks import (
    draw,
    finish_log,
    log_band,
    name_problem,
    on_edge,
    one_of,
    styles,
)
from chainsweep.report.typesetting.style import GREY
from chainsweep.report.view import View, records
from chainsweep.summary.overall import METHOD

MEASURES = {BY_ESS: "ess", BY_ERROR: "error"}
# As `draw` takes them: the values, their band, which are lower bounds, and which upper.
Ratios = tuple[pd.Series, list[pd.Series], pd.Series, pd.Series]


def comparison(view: View, ax: Axes, measure: str | None = None) -> None:
    """Each method at its best setting over the baseline, on each target or else at each dimension.

    By `ess` per call, or by `error`: the baseline's calls to a low error over the method's. Above
    the line is better. A cross on the x axis is a method with no result.
    """
    methods = Comparison(view)
    if not methods.exists:
        raise InputError("this needs a whole summary, whose samplers are then chosen by keyword")
    measure = one_of("measure", measure or MEASURES[methods.yardsticks[0]], [*MEASURES.values()])
    against = "target" if "target" in view.swept else "dimension"
    rows = method_rows(view.across(against))
    if measure == "ess":
        ratios, own, title = _by_ess(rows), rows["method_ess_per_call"], "relative ESS per call"
    else:
        rows = rows.assign(trusted=~rows["truth_too_rough"])
        ratios, own = _by_error(rows), rows["method_calls_to_low_error"]
        title = "speed-up to low error"
    name_problem(ax, rows, against)
    rows = rows.assign(x=draw(view, ax, rows, against, *ratios), ratio=ratios[0], own=own)
    finish_log(ax, title, "")
    if ratios[0].count():
        ax.axhline(1, color="black", linewidth=0.6, zorder=1)
        bottom, top = ax.get_ylim()
        ax.set_ylim(min(bottom, 0.5), max(top, 2))
    if measure == "error":
        _open_ends(view, ax, rows)
    _mark_gaps(view, ax, rows, measure)


def method_rows(view: View) -> pd.DataFrame:
    """A row for each of the view's methods and problems, with the baseline's result beside it."""
    keys, rows = view.problem_keys, Comparison(view).rows
    results = ["method_calls_to_low_error", "method_run_calls", "method_is_lower_bound"]
    baseline = rows[rows["is_baseline"]].set_index(keys)[results].add_prefix("baseline ")
    problems = view.cells.drop_duplicates(keys)[[*keys, "problem order"]]
    marks = view.cells.groupby("method", sort=False)[["biased"]].max()
    rows = rows.merge(problems, on=keys).join(baseline, on=keys).join(marks, METHOD, how="inner")
    unmarked = {"trusted": True, "is uncompiled": False}  # only seconds depend on compiling
    return rows.assign(sampler=rows[METHOD], **unmarked)


def _by_ess(rows: pd.DataFrame) -> Ratios:
    """Where thinning hides some of the ESS of both, nothing is known of their ratio."""
    is_rival = ~rows["is_baseline"]
    above, below = (rows[f"{whose}method_is_lower_bound"] & is_rival for whose in ("", "baseline "))
    value = rows["method_ratio"].mask(above & below)
    return value, log_band(value, rows["method_ratio_se"]), above, below


def _by_error(rows: pd.DataFrame) -> Ratios:
    """A cost that is censored is over the run's, which bounds the ratio if the other is known."""
    own, base = rows["method_calls_to_low_error"], rows["baseline method_calls_to_low_error"]
    above, below = (base == math.inf) & (own < math.inf), (own == math.inf) & (base < math.inf)
    value = rows["method_error_ratio"].mask(above, rows["baseline method_run_calls"] / own)
    value = value.mask(below, base / rows["method_run_calls"])
    low, high = rows["method_error_ratio_low"], rows["method_error_ratio_high"]
    return value, [low.mask(low == 0, value), high.mask(high == math.inf, value)], above, below


def _open_ends(view: View, ax: Axes, rows: pd.DataFrame) -> None:
    """Where some seeds are censored an interval may have no end, and is dotted to the edge."""
    known, (bottom, top) = styles(view), ax.get_ylim()
    for end, limit, edge in ("low", 0, bottom), ("high", math.inf, top):
        if len(at := rows[rows[f"method_error_ratio_{end}"] == limit]):
            colours = [known[method]["color"] for method in at["sampler"]]
            ax.vlines(at["x"], at["ratio"], edge, colours, ":", linewidth=0.8, zorder=1.8)


def _mark_gaps(view: View, ax: Axes, rows: pd.DataFrame, measure: str) -> None:
    """A cross for each method with no result, and a note where that leaves nothing to compare."""
    known, edge = styles(view), ax.get_xaxis_transform()
    for row in records(rows[rows["ratio"].isna() & ~(rows["own"] < math.inf)]):
        colour = known[row["sampler"]]["color"]
        on_edge(ax, row["x"], 0, "no result", color=colour, marker="x", ms=4)
    for _, problem in rows.groupby("problem order"):
        if not problem["ratio"].count():
            outcomes = {*problem["method_error_outcome"]} if measure == "error" else set()
            note = "no truth" if "no truth" in outcomes else "no result for\nthe baseline"
            if "censored" in outcomes and "ok" not in outcomes:
                note = "no error\nbecame low"
            ax.text(
                problem["x"].mean(), 0.8, note, transform=edge, ha="center", va="center",
                size=6.5, color=GREY,
            )  # fmt: skip
