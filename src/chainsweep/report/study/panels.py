"""A study's plots, each on one axis, with a line for each cell of a view."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from chainsweep.diagnostics import calibration as ranks
from chainsweep.errors import InputError
from chainsweep.report.formatting import listed, written
from chainsweep.report.study.tables import TITLES, headline
from chainsweep.report.study.view import StudyView
from chainsweep.report.typesetting.style import (
    GREY,
    Style,
    literal,
    plain_log,
    room,
    sampler_styles,
)

BAND: Style = {"color": GREY, "alpha": 0.2, "linewidth": 0}
GUIDE: Style = {"color": GREY, "linewidth": 0.6, "linestyle": ":"}
CURVE: Style = {"marker": ""}
GUIDES = {"power": 0.05, "coverage": 0.95, "bias": 0}
DRAWN_REPLICATES = 100


def lines(view: StudyView, *ignored: str) -> list[tuple[StudyView, dict[str, Any]]]:
    """The cells of each line, which differ only in some keys, and the keywords that draw it."""
    groups = {view.describe(group.cells[0], *ignored): group for group in view.groups(*ignored)}
    styles = sampler_styles(groups)
    return [(group, styles[label] | {"label": literal(label)}) for label, group in groups.items()]


def calibration(view: StudyView, ax: Axes, name: str | None = None) -> None:
    """The ECDF of the true values' ranks less the uniform's, with its simultaneous band."""
    judged = [cell for cell in view.cells if cell.is_judged]
    if not judged:
        raise InputError(f"calibration is not judged: {view.cells[0]['calibration_reason']}")
    name, bands = view.chosen(name, [*{k: 0 for at in judged for k in at.ranks()}]), set()
    cuts = np.r_[0, ranks.CUTS, 1]
    for group, style in lines(view):
        if not (cell := group.cells[0]).is_judged or (own := cell.ranks().get(name)) is None:
            continue
        counts = ranks.counts_under_cuts(own)
        ax.plot(cuts, np.r_[0, counts / len(own), 1] - cuts, **style | CURVE)
        bands.add((float(cell["critical_gamma"]), len(own)))
    critical, count = min(bands, key=lambda band: band[1])
    ax.fill_between(
        cuts, *(np.r_[0, at / count, 1] - cuts for at in ranks.band(critical, count)), **BAND
    )
    ax.set(xlabel="rank of the true value", ylabel="ECDF − uniform", xlim=(0, 1))
    ax.set_title(literal(name.removeprefix("the "), room(ax)))


def coverage(view: StudyView, ax: Axes, name: str | None = None) -> None:
    """The coverage of central intervals against their level, in two Monte Carlo errors of it."""
    name, levels, count = view.chosen(name, view.quantities()), np.linspace(0, 1, 101), 1
    for group, style in lines(view):
        cell = group.cells[0]
        if name in cell.columns and len(
            tails := np.sort(cell["truth_tail"][cell.done, cell.columns[name]])
        ):
            count = len(tails)
            ax.plot(
                levels,
                1 - tails.searchsorted((1 - levels) / 2 - 1e-12) / count,
                **style | CURVE,
            )
    spread = 2 * np.sqrt(levels * (1 - levels) / count)
    ax.fill_between(levels, levels - spread, levels + spread, **BAND)
    ax.set(xlabel="level", ylabel="coverage", xlim=(0, 1), ylim=(0, 1.02))
    ax.set_title(literal(name, room(ax)))


def estimates(view: StudyView, ax: Axes, name: str | None = None) -> None:
    """The first cell's posterior means and 90% intervals, against the truth or in order."""
    name = view.chosen(name, view.quantities())
    cell = next(cell for cell in view.cells if name in cell.columns and cell.done.any())
    rows = np.flatnonzero(cell["trusted"] if cell["trusted"].any() else cell.done)[
        :DRAWN_REPLICATES
    ]
    names = "true_value", "posterior_mean", "q05", "q95"
    truth, mean, low, high = (cell[each][rows, cell.columns[name]] for each in names)
    x = truth if np.ptp(truth) else mean.argsort().argsort() + 1
    holds = (low <= truth) & (truth <= high)
    for chosen, style in zip((holds, ~holds), sampler_styles(range(2)).values(), strict=True):
        ax.vlines(x[chosen], low[chosen], high[chosen], style["color"], linewidth=0.5, alpha=0.5)
        ax.plot(x[chosen], mean[chosen], linestyle="", markersize=1.8, **style)
    ax.plot(*(at[x.argsort()] for at in (x, truth)), color="black", linewidth=0.6)
    ax.set(xlabel="true value" if np.ptp(truth) else "replicate, in order", ylabel="estimate")
    ax.set_title(literal(name, room(ax)))


def performance(
    view: StudyView, ax: Axes, measure: str = "power", against: str = "", name: str | None = None
) -> None:
    """`power`, `coverage`, `bias` or `rmse` against a swept number, within two standard errors."""
    keys, name = view.numeric_keys, view.chosen(name, view.quantities())
    if measure not in TITLES:
        raise InputError(f"measure: choose among {listed(TITLES)}, not {measure}")
    if (against := against or "".join(keys[:1])) not in keys:
        raise InputError(f"against: choose among the swept numbers: {listed(keys) or 'none'}")
    for group, style in lines(view, against):
        cells = [cell for cell in group.cells if name in cell.columns]
        y, error = (
            np.array([headline(cell[measure + end])[cell.columns[name]] for cell in cells])
            for end in ("", "_se")
        )
        ax.errorbar([cell.place[against] for cell in cells], y, 2 * error, elinewidth=0.6, **style)
    values = sorted({cell.place[against] for cell in view.cells})
    if values[0] > 0 and values[-1] >= 8 * values[0]:
        ax.set_xscale(plain_log())
        if measure == "rmse":
            ax.set_yscale(plain_log())
    if len(values) <= 5:
        ax.set_xticks(values, [*map(written, values)])
    if measure in GUIDES:
        ax.axhline(GUIDES[measure], **GUIDE)
    if measure == "power":
        ax.set_ylim(0, 1.03)
    ax.set(xlabel=literal(against), ylabel=TITLES[measure])
    ax.set_title(literal(name, room(ax)))
