"""Each method at its best setting, relative to the baseline."""

import math

import pandas as pd
from matplotlib.axes import Axes

from chainsweep.errors import InputError
from chainsweep.report.comparison import BY_ERROR, BY_ESS, MethodComparison, Yardstick
from chainsweep.report.panels import marks
from chainsweep.report.typesetting.style import GREY
from chainsweep.report.view import View, records
from chainsweep.summary.bare import METHOD

MEASURES = {by.key: by for by in (BY_ESS, BY_ERROR)}


def comparison(view: View, ax: Axes, measure: str | None = None) -> None:
    """Each method at its best setting over the baseline, on each target or else at each dimension.

    By `ess` per call, or by `error`: the baseline's calls to a low error over the method's. Above
    the line is better. A cross on the x axis is a method with no result.
    """
    by = chosen_measure(view, measure)
    rows = method_rows(view.across(against := view.problem_axis), by)
    ratio = rows["the ratio"]
    if by == BY_ESS:
        band = marks.log_band(ratio, rows["method_ratio_se"])
    else:
        low, high = rows["method_error_ratio_low"], rows["method_error_ratio_high"]
        band = [low.mask(low == 0, ratio), high.mask(high == math.inf, ratio)]
    marks.name_problem(ax, rows, against)
    x = marks.draw(view, ax, rows, against, ratio, band, rows["at least"], rows["at most"])
    marks.finish_log(
        ax, f"relative ESS per {view.unit.name}" if by == BY_ESS else "speed-up to low error", ""
    )
    if ratio.count():
        ax.axhline(1, color="black", linewidth=0.6, zorder=1)
        bottom, top = ax.get_ylim()
        ax.set_ylim(min(bottom, 0.5), max(top, 2))
    if by == BY_ERROR:
        _open_ends(view, ax, rows.assign(x=x))
    _mark_gaps(view, ax, rows.assign(x=x), by)


def chosen_measure(view: View, measure: str | None) -> Yardstick:
    methods = MethodComparison(view)
    if not methods.exists:
        raise InputError("this needs a whole summary, whose samplers are then chosen by keyword")
    return MEASURES[marks.one_of("measure", measure or methods.measures[0].key, [*MEASURES])]


def method_rows(view: View, by: Yardstick) -> pd.DataFrame:
    """A row for each of the view's methods and problems, with the columns that `draw` needs."""
    keys, rows = view.problem_keys, MethodComparison(view).with_ratios(by)
    problems = view.cells.drop_duplicates(keys)[[*keys, "problem order"]]
    biased = view.cells.groupby("method", sort=False)[["biased"]].max()
    rows = rows.merge(problems, on=keys).join(biased, METHOD, how="inner")
    trusted = ~rows["truth_too_rough"] | (by == BY_ESS)
    return rows.assign(sampler=rows[METHOD], trusted=trusted, **{"is uncompiled": False})


def _open_ends(view: View, ax: Axes, rows: pd.DataFrame) -> None:
    """Where some seeds are censored an interval may have no end, and is dotted to the edge."""
    known, (bottom, top) = marks.styles(view), ax.get_ylim()
    for end, limit, edge in ("low", 0, bottom), ("high", math.inf, top):
        if len(at := rows[rows[f"method_error_ratio_{end}"] == limit]):
            colours = [known[method]["color"] for method in at["sampler"]]
            ax.vlines(at["x"], at["the ratio"], edge, colours, ":", linewidth=0.8, zorder=1.8)


def _mark_gaps(view: View, ax: Axes, rows: pd.DataFrame, by: Yardstick) -> None:
    """A cross for each method with no result, and a note where that leaves nothing to compare."""
    known, edge = marks.styles(view), ax.get_xaxis_transform()
    for row in records(rows[rows["the ratio"].isna() & ~(rows[by.result] < math.inf)]):
        colour = known[row["sampler"]]["color"]
        marks.on_edge(ax, row["x"], 0, "no result", color=colour, marker="x", ms=4)
    for _, problem in rows.groupby("problem order"):
        if not problem["the ratio"].count():
            place = problem["x"].mean(), 0.8
            ax.text(*place, "no ratio", transform=edge, ha="center", size=6.5, color=GREY)
