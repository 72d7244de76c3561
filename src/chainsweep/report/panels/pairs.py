"""Panels for coupled pairs, in each sampler's fastest cell at the largest dimension."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from chainsweep.diagnostics.meeting import MIXED
from chainsweep.errors import InputError
from chainsweep.report.panels.marks import by_sampler, name_problem, one_of, say_empty
from chainsweep.report.typesetting.style import GREY, plain_log
from chainsweep.report.view import Row, View, records

CURVES = {
    "tv_bound": "total variation bound",
    "wasserstein_bound": "Wasserstein bound",
    "mean_distance": "mean distance",
}


def meeting_times(view: View, ax: Axes) -> None:
    """The share of coupled pairs that have yet to meet, against the steps after the lag."""
    for cell, style in _fastest_cells(view, ax, "meeting_time"):
        times = view.runs(cell, "meeting_time") - view.runs(cell, "lag")
        times = np.sort(times[~np.isnan(times)])
        if times.size:
            met = np.maximum(times[times < math.inf], 1)
            apart = 1 - np.arange(len(met) + 1) / len(times)
            ax.plot([1, *met], apart, drawstyle="steps-post", markevery=[-1], **style)
    ax.set(xlabel="steps after the lag", ylabel="share not met", ylim=(-0.04, 1.04))
    ax.set_xscale(plain_log())
    ax.set_xlim(0.8, max(ax.get_xlim()[1], 10))


def convergence(view: View, ax: Axes, curve: str | None = None) -> None:
    """`tv_bound`, `wasserstein_bound` or `mean_distance` against time, with two standard errors."""
    curve = curve or ("mean_distance" if "mean_distance" in view.summary else "tv_bound")
    one_of("curve", curve, tuple(CURVES))
    for cell, style in _fastest_cells(view, ax, curve):
        time, value = view.summary["time"].values, view.runs(cell, curve)
        if curve == "mean_distance":
            value = np.where(value > 0, value, np.nan)
        elif np.isfinite(value).all():
            spread = 2 * view.runs(cell, f"{curve}_se")
            band = np.maximum(value - spread, 0), value + spread
            ax.fill_between(time, *band, color=style["color"], alpha=0.18, linewidth=0)
        if np.isfinite(value[1:]).any():
            ax.plot(time, value, markevery=0.3, **style)
    ax.set(xlabel="step", ylabel=CURVES[curve])
    if not ax.lines:
        say_empty(ax, "no finite value")
    elif curve == "mean_distance":
        ax.set_yscale(plain_log())
    else:
        ax.set_xscale(plain_log())
        ax.set_xlim(1, max(time[-1], 10))
        if curve == "tv_bound":
            ax.axhline(MIXED, color=GREY, linewidth=0.5)


def _fastest_cells(view: View, ax: Axes, needed: str) -> Iterator[tuple[Row, dict[str, Any]]]:
    view = view.one_problem
    cells = view.fastest.sort_index()
    if needed not in view.summary:
        raise InputError(f"this experiment's kind of coupling gives no `{needed}`")
    name_problem(ax, cells)
    for rows, style in by_sampler(view, cells):
        yield records(cells.loc[rows])[0], style
