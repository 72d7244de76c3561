"""Panels that compare the samplers with the truth."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from chainsweep.diagnostics.error import LOW_ERROR
from chainsweep.errors import InputError
from chainsweep.report.panels import marks
from chainsweep.report.typesetting.style import GREY, plain_log
from chainsweep.report.view import Row, View, records
from chainsweep.summary.scaling import student
from chainsweep.summary.trust import LEAST_ESS

LARGEST_ERROR = 100  # ten standard deviations; a chain further off would flatten the others
MARKERS_PER_CURVE = 4


def error(view: View, ax: Axes) -> None:
    """The median `squared_error` against cost, with its quartiles, for each method at its best.

    The dotted line is a low error, and errors in the grey region are within the truth's own. A
    hollow marker on the x axis is what tuning cost, before that cost. An arrow at the top is a
    method whose error ends near the panel's limit of 100, or above it.
    """
    view = _one_problem(view, ax)
    cells, costs = most_accurate(view), view.summary["cost"].values / view.unit.size
    lines = list(marks.by_sampler(view, cells))
    for count, (rows, style) in enumerate(lines):
        [cell] = records(cells.loc[rows])
        _error_curve(view, ax, cell, costs, style, stagger=(count + 0.5) / len(lines))
    marks.finish_log(ax, "squared error", "no error is measured")
    ax.set_xlabel(f"{view.unit.plural} after burn-in")
    if not lines:
        return
    ax.set_xscale(plain_log())
    _low_error_line(ax, highest=LARGEST_ERROR)
    _truths_floor(ax, cells)
    _tuning_costs(ax, cells["tuning_calls"] / view.unit.size, lines)


def most_accurate(view: View) -> pd.DataFrame:
    """On each problem, each method's cell that reaches a low error soonest, or else ends nearest.

    The column `sampler` then holds the method, and `best setting` the sampler.
    """
    cells = by_accuracy(view.cells.dropna(subset="calls_to_low_error"))
    cells = cells.drop_duplicates(["method", *view.problem_keys]).sort_index()
    names = {"sampler": cells["method"], "best setting": cells["sampler"]}
    return cells.assign(**names, **{"is uncompiled": False})  # only seconds depend on compiling


def by_accuracy(cells: pd.DataFrame) -> pd.DataFrame:
    """Sort cells by error: the summary's best first, then others, in case `where` dropped it."""
    order = ["is_best_by_error", "calls_to_low_error", "final_squared_error"]
    return cells.sort_values(order, ascending=[False, True, True], kind="stable")


def _error_curve(
    view: View, ax: Axes, cell: Row, costs: np.ndarray, style: dict[str, Any], stagger: float
) -> None:
    place = cell | {"sampler": cell["best setting"]}
    median, runs = (view.runs(place, name) for name in ("median_squared_error", "squared_error"))
    known = ~np.isnan(median)
    # Skip costs below one step's: they show the error after a whole step, flattering an ensemble.
    known &= costs >= min(
        cell["usual calls"] / view.unit.size / cell["usual draws"], costs[known][-1]
    )
    runs = runs[~np.isnan(runs).all(axis=1)][:, known]
    if len(runs) > 1:
        quartiles = np.quantile(np.minimum(runs, 1e300), [0.25, 0.75], axis=0)
        ax.fill_between(costs[known], *quartiles, color=style["color"], alpha=0.15, linewidth=0)
    marked = (np.arange(MARKERS_PER_CURVE) + stagger) / MARKERS_PER_CURVE * known.sum()
    style = style | {"markevery": marked.astype(int).tolist(), "markersize": 3.5}
    ax.plot(costs[known], median[known], **style)
    if median[known][-1] > LARGEST_ERROR / 2:  # the panel shows little or none of it
        x = costs[known][min(int((0.6 + 0.4 * stagger) * known.sum()), known.sum() - 1)]
        colour = style["color"]
        marks.on_edge(ax, x, 0.93, "above", color=colour, marker=marks.ARROW_UP, ms=14, mew=0.8)
        marks.on_edge(ax, x, 0.93, "above", color=colour, marker=style["marker"], ms=3.5)


def _tuning_costs(ax: Axes, tuning: pd.Series, lines: list[Any]) -> None:
    """Markers stand on the x axis, and are stacked where they would cover one another."""
    costs = [(tuning[rows[0]], style) for rows, style in lines]
    costs = [(cost, style) for cost, style in costs if cost > 0]
    ends = [*ax.get_xlim(), *(cost * factor for cost, _ in costs for factor in (0.8, 1.25))]
    ax.set_xlim(min(ends), max(ends))
    near = 0.04 * math.log(max(ends) / min(ends))
    for count, (cost, style) in enumerate(costs):
        below = sum(abs(math.log(cost / other)) < near for other, _ in costs[:count])
        hollow = {"marker": style["marker"], "ms": 3.5, "mfc": "w", "mew": 0.8}
        marks.on_edge(ax, cost, marks.STACKED * below, "tuning", color=style["color"], **hollow)


def bias(view: View, ax: Axes) -> None:
    """`squared_bias` against the step size used, with its 95% interval over seeds.

    Where it cannot be told from noise, from the truth's own error or from a chain's start, the
    interval's upper end is drawn over an arrow, and is left out of the line.
    """
    biases(_one_problem(view, ax), ax, "step size")


def biases(view: View, ax: Axes, against: str = "target") -> None:
    """As `bias`, or with the targets side by side, for samplers that have one step size on each."""
    view = view.across("target") if against == "target" else view
    cells = view.cells.dropna(subset=["step", "squared_bias"])
    # `squared_bias_se` is how far the square rises when the bias rises by its standard error.
    size = cells["squared_bias"] ** 0.5
    standard_error = (size**2 + cells["squared_bias_se"]) ** 0.5 - size
    reach = student(view.finished_seeds(cells) - 1) * standard_error
    floor = cells["truth_error"].fillna(0)
    low, high = (size - reach).clip(lower=0) ** 2, (size + reach) ** 2
    # A chain that has not mixed is still biased by its start, whatever its step size.
    is_noise = ~(low > floor) | (cells["total_ess"] < LEAST_ESS)
    value = cells["squared_bias"].mask(is_noise, np.maximum(high, floor))
    rounded = cells["step"].map(lambda h: float(f"{h:.3g}"))  # a tuned h may label a tick
    cells = cells.assign(**{"trusted": True, "step size": rounded})  # no marker is hollow
    marks.draw(view, ax, cells, against, value, [low, high], at_most=is_noise)
    marks.finish_log(ax, "squared bias", "it needs two seeds\nand a step size")
    if value.count():
        _low_error_line(ax)
        if against != "target":  # each of which has a floor of its own
            _truths_floor(ax, cells)


def _one_problem(view: View, ax: Axes) -> View:
    view = view.one_problem
    if (view.cells["truth"] == "").all():
        raise InputError("this needs a target with exact moments, exact draws or a `reference`")
    marks.name_problem(ax, view.cells)
    return view


def _low_error_line(ax: Axes, highest: float = math.inf) -> None:
    ax.axhline(LOW_ERROR, color="black", linewidth=0.7, linestyle=":", zorder=1)
    low, high = ax.get_ylim()
    ax.set_ylim(min(low, LOW_ERROR / 2), min(max(high, 2 * LOW_ERROR), highest))


def _truths_floor(ax: Axes, cells: pd.DataFrame) -> None:
    bottom, floor = ax.get_ylim()[0], cells["truth_error"].max()
    if floor > bottom:
        ax.axhspan(bottom, floor, color="0.88", linewidth=0, zorder=0, gid="floor")
    if cells["truth_too_rough"].any():
        place: dict[str, Any] = {"transform": ax.transAxes, "ha": "right", "va": "top"}
        ax.text(1, 1, "the truth is too rough", color=GREY, fontsize=7, **place)
