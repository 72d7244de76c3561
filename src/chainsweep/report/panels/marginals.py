"""Histograms of the posterior, one recorded quantity at a time."""

from itertools import chain, groupby, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from chainsweep.errors import InputError
from chainsweep.report import ranking
from chainsweep.report.panels.chains import first_runs
from chainsweep.report.panels.marks import legend_label, say_empty, styles
from chainsweep.report.typesetting.fonts import literal
from chainsweep.report.typesetting.style import room, value_ticks
from chainsweep.report.view import Row, View, records
from chainsweep.settings import Floats, unknown
from chainsweep.store.results import Results

MOST_SAMPLERS, MOST_DRAWS, BINS = 4, 50_000, 40
DASHES = ("-", (0, (4, 1.5)), (0, (1, 1)), (0, (4, 1, 1, 1)))  # for print without colour
TAIL = 0.002  # left out at each end, so that one far draw does not squeeze the rest


def shown_cells(view: View) -> list[Row]:
    """The best cells of the ranking's first few methods, on one problem."""
    table = ranking.ranked(view.narrowed(*view.problem_keys)).dropna(subset="acceptance")
    return records(table[~table["sampler"].map(view.methods).duplicated()].head(MOST_SAMPLERS))


def shown_names(view: View, cell: Row, most: int) -> list[str]:
    """Quantities that vary, in their own order. If too many do, the first few of each variable."""
    varies = (view.runs(cell, "ess_bulk") > 0).any(axis=0)
    names = view.runs(cell, "coordinate_name")[varies].tolist()
    variables = [list(own) for _, own in groupby(names, lambda name: name.partition("[")[0])]
    chosen = set([*filter(None, chain(*zip_longest(*variables)))][:most])
    return [name for name in names if name in chosen]


def marginal(view: View, ax: Axes, name: str = "", results: str | Path = "results") -> None:
    """The marginal posterior of one quantity, such as `beta[0]`, for up to four methods."""
    if not (cells := shown_cells(view)):
        raise InputError("no run has finished, so there is nothing to draw")
    known = [each for cell in cells for each in view.runs(cell, "coordinate_name") if each]
    if (name := name or known[0]) not in known:
        raise InputError(unknown("name", name, known))
    histograms(view, cells, name, Results(Path(results)), ax)


def histograms(view: View, cells: list[Row], name: str, results: Results, ax: Axes) -> None:
    """Draw a histogram for each cell: the first filled, the others in outline."""
    drawn = [(cell, x) for cell in cells if len(x := _draws(view, cell, name, results))]
    low, high = np.quantile(drawn[0][1], [TAIL, 1 - TAIL]) if drawn else (0, 0)
    edges = np.linspace(low, high, BINS + 1)
    ax.set_xlabel(literal(name, room(ax)))
    if not (np.diff(edges) > 0).all():
        return say_empty(ax, "it does not vary")
    for count, (cell, draws) in enumerate(drawn):
        share = np.histogram(draws, edges)[0] / len(draws)
        outline = np.repeat(edges, 2), np.pad(np.repeat(share, 2), 1)
        style = outline_style(view, cells, cell)
        ax.plot(*outline, label=legend_label(cell), **style)
        if count == 0:
            ax.fill(*outline, color=style["color"], alpha=0.25, linewidth=0)
    ax.set(yticks=[], ylim=(0, None))
    ax.spines["left"].set_visible(False)
    ax.locator_params("x", nbins=3)
    ax.set_xlabel(literal(value_ticks(ax.xaxis, name), room(ax)))
    return None


def outline_style(view: View, cells: list[Row], cell: Row) -> dict[str, Any]:
    dashes = DASHES[[each["sampler"] for each in cells].index(cell["sampler"])]
    return {"color": styles(view)[cell["sampler"]]["color"], "linestyle": dashes, "linewidth": 0.8}


def _draws(view: View, cell: Row, name: str, results: Results) -> Floats:
    parts = [np.empty(0)]
    for position in np.flatnonzero(view.runs(cell, "coordinate_name") == name)[:1]:
        for run in first_runs(view, cell, results):
            column = run.column(position, every_walker=True).reshape(run.layout.steps, -1)
            parts.append(column[:: -(-column.size // MOST_DRAWS)].flatten())
    draws = np.concatenate(parts)
    return draws[np.isfinite(draws)]
