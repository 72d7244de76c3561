"""Methods over many problems at once."""

import numpy as np
from matplotlib.axes import Axes

from chainsweep.report.comparison import BY_ERROR, BY_ESS
from chainsweep.report.panels import marks
from chainsweep.report.panels.ratios import chosen_measure, method_rows
from chainsweep.report.typesetting.style import plain_log
from chainsweep.report.view import View

NAMES = {BY_ESS: "ESS per {}", BY_ERROR: "{}s to low error"}


def profile(view: View, ax: Axes, measure: str | None = None) -> None:
    """A performance profile: the share of problems where a method is within a factor of the best.

    By `ess` per call, or by calls to a low `error`. Higher is better. A curve starts at the share
    that its method wins, and ends at the share on which it has a result.
    """
    rows = method_rows(view, by := chosen_measure(view, measure))
    costs = rows[by.result] if by == BY_ERROR else 1 / rows[by.result]
    costs = costs.where(rows["trusted"] & np.isfinite(costs))
    least = costs.groupby(rows["problem title"]).transform("min")
    count, factors = rows["problem title"][least.notna()].nunique(), costs / least
    if not count:
        marks.say_empty(ax, "no result")
        return
    end = 1.5 * max(factors.max(), 2)
    for at, style in marks.by_sampler(view, rows):
        own = np.sort(factors[at].dropna().to_numpy())
        x = np.r_[1, own[own > 1], end]
        shares = own.searchsorted(x, "right") / count
        ax.step(x, shares, where="post", markevery=[0], clip_on=False, **style)
    ax.set_xscale(plain_log())
    ax.set(xlim=(1, end), ylim=(0, 1.03), yticks=[0, 0.5, 1], ylabel=f"share of {count:,} problems")
    ax.set_xlabel(f"factor from the best, in {NAMES[by].format(view.unit.name)}")


def spread(view: View, ax: Axes, measure: str | None = None) -> None:
    """Each method's ratios to the baseline, in increasing order. Above the line is better.

    By `ess` per call, or by calls to a low `error`. It has the problems where both have a result.
    """
    rows = method_rows(view, by := chosen_measure(view, measure))
    ratios = rows["the ratio"].where(rows["is measured"])
    for at, style in marks.by_sampler(view, rows[~rows["is_baseline"]]):
        own = np.sort(ratios[at].dropna().to_numpy())
        style["markersize"] = 2.5
        ax.plot((np.arange(len(own)) + 0.5) / len(own), own, **style)
    ax.set(xlim=(0, 1), xticks=[0, 0.25, 0.5, 0.75, 1], xlabel="quantile over problems")
    marks.finish_log(
        ax, f"relative ESS per {view.unit.name}" if by == BY_ESS else "speed-up", "no ratio"
    )
    if ratios.count():
        ax.axhline(1, color="black", linewidth=0.6, zorder=1)
