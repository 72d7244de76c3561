"""Panels that show a statistic of each sampler against dimension, h, acceptance or a swept key."""

import math

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from chainsweep.report.panels import marks
from chainsweep.report.view import View

COSTS = ("step", "call", "second")
MEASURES = {  # the prefix of the summary's fit, the variable that is fitted, and the axis label
    "ess": ("scaling", "best_ess_per_step", "ESS per step"),
    "esjd": ("esjd", "best_esjd", "mean squared jump"),
    "hit": ("hit", "best_hit", "least hit time (steps)"),
}
# However little a chain moves, its ESS is estimated at over 1, and a true ESS of 2 at about 5.
FLOOR_ESS = 10


def acceptance(view: View, ax: Axes, against: str = "dimension") -> None:
    """The mean acceptance rate against `dimension`, `h`, `target` or a swept key."""
    cells = _along(view, ax, against)
    marks.draw(view, ax, cells, against, cells["acceptance"])
    ax.set(ylabel="acceptance", ylim=(-0.04, 1.04), yticks=[0, 0.5, 1])


def efficiency(view: View, ax: Axes, against: str = "dimension", per: str | None = None) -> None:
    """ESS per `step`, `call` or `second`. Under 10 a run, it is drawn only as an upper bound."""
    per = marks.one_of("per", per or view.cost, COSTS)
    cells = _along(view, ax, against)
    value, error, bound = rates(view, cells, per, by_h=against in ("h", "acceptance"))
    band, floored = marks.log_band(value, error), is_at_floor(view, cells)
    x = marks.draw(
        view, ax, cells, against, value.where(value > 0), band, bound & ~floored, floored
    )
    marks.mark_zeros(view, ax, cells, x, value)
    marks.finish_log(ax, f"ESS per {view.unit.per(per).name}", "no effective draws")


def is_at_floor(view: View, cells: pd.DataFrame) -> pd.Series:
    """Whether the runs are too short for their ESS to be more than a rough upper bound."""
    ess = cells["total_ess"] / view.finished_seeds(cells)
    return (ess > 0) & (ess < FLOOR_ESS) & ~cells["trusted"]


def jump_distance(view: View, ax: Axes, against: str = "h") -> None:
    """The mean squared jump of a step: hollow if it is not well measured, and a cross if 0."""
    cells = _along(view, ax, against)
    if against in view.problem_keys:  # the h that jumps furthest need not have the most ESS
        value, is_measured, band = cells["best_esjd"], cells["best_esjd"].notna(), None
    else:
        value, is_measured = cells["mean_esjd"], cells["esjd_is_measured"]
        band = marks.log_band(value, cells["mean_esjd_se"])
    cells = cells.assign(trusted=is_measured)
    x = marks.draw(view, ax, cells, against, value.where(value > 0), band)
    marks.mark_zeros(view, ax, cells, x, value)
    marks.finish_log(ax, "mean squared jump", "no jump is measured")


def hit_times(view: View, ax: Axes, against: str = "dimension") -> None:
    """The median sustained hit time and its quartiles. 0 is drawn at 1, censored at the end."""
    cells = _along(view, ax, against)
    end = cells["burn_in"] + cells["usual draws"]
    value, *band = (
        cells[name].mask(cells[name] == math.inf, end).clip(lower=1)
        for name in ("sustained_hit", "hit low", "hit high")
    )
    shown = value if (cells["sustained_hit"] > 0).any() else value * math.nan
    band = [edge.where(shown.notna()) for edge in band]
    bounds = cells["sustained_hit"] == math.inf, cells["hit is bound"]
    marks.draw(view, ax, cells, against, shown, band, *bounds)
    marks.finish_log(
        ax, "hit time (steps)", "every median is 0" if value.count() else "no hit times"
    )


def censored_share(view: View, ax: Axes, against: str = "dimension") -> None:
    """The share of seeds that never sustained a hit."""
    cells = _along(view, ax, against)
    marks.draw(view, ax, cells, against, cells["censored share"])
    ax.set(ylabel="censored share", ylim=(-0.04, 1.04), yticks=[0, 0.5, 1])


def scaling(view: View, ax: Axes, measure: str = "ess") -> None:
    """The best `ess` per step, `esjd` or `hit` time against dimension, with a fitted power law."""
    prefix, name, title = MEASURES[marks.one_of("measure", measure, tuple(MEASURES))]
    cells = _along(view, ax, "dimension")
    if measure == "esjd":
        cells = cells.assign(trusted=cells[name].notna())
    x, value = cells["dimension"], cells[name].where((cells[name] > 0) & (cells[name] < math.inf))
    band = marks.log_band(value, cells[f"{name}_se"]) if measure == "ess" else None
    bound = cells["best_is_lower_bound"] & (measure == "ess")
    marks.draw(view, ax, cells, "dimension", value, band, bound, linestyle="none")
    for rows, style in marks.by_sampler(view, cells[cells[f"{prefix}_fitted"]]):
        exponent = cells[f"{prefix}_exponent"][rows[0]]
        # A least-squares line passes through the mean of its points.
        height = np.exp(np.log(value[rows] / x[rows] ** exponent).mean())
        style.update(label=f"slope {exponent:z.2f}".replace("-", "−"), markevery=[], gid="fit")
        ax.plot(x[rows], height * x[rows] ** exponent, **style)
    marks.finish_log(ax, title, "no trusted value")


def mixing(view: View, ax: Axes) -> None:
    """Each sampler's least mixing time, or its greatest contraction rate, against dimension."""
    name, view = view.pair_measure, view.narrowed(*view.swept)
    cells = view.fastest.sort_index().assign(
        trusted=True
    )  # trust is about single chains, not pairs
    value = cells[name].where((cells[name] > 0) & (cells[name] < math.inf))
    marks.name_problem(ax, cells, "dimension")
    marks.draw(view, ax, cells, "dimension", value, marks.log_band(value, cells[f"{name}_se"]))
    marks.finish_log(ax, name.replace("_", " "), "no finite value")


def _along(view: View, ax: Axes, against: str) -> pd.DataFrame:
    """The cells to draw: every h of one problem, or the best h of several."""
    marks.one_of("against", against, ("h", "acceptance", *view.problem_keys))
    if against in view.problem_keys:
        cells = view.across(against).leading
        marks.name_problem(ax, cells, against)
        return cells
    cells = view.one_problem.cells
    marks.name_problem(ax, cells)
    return cells.dropna(subset="h" if against == "h" else "step")


def rates(view: View, cells: pd.DataFrame, per: str, by_h: bool) -> list[pd.Series]:
    """ESS per unit of cost, its error, and whether it is a lower bound.

    Unless every h is shown (`by_h`), the best cell's comes from seeds that did not choose it.
    """
    held_out = cells["is_best"] & (not by_h)
    value, error, is_bound = (
        cells[f"best_{name}"].where(held_out, cells[f"mean_{name}"])
        for name in (f"ess_per_{per}", f"ess_per_{per}_se", "is_lower_bound")
    )
    size = view.unit.per(per).size
    return [size * value, size * error, is_bound]
