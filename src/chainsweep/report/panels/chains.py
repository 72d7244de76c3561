"""Panels that read a cell's stored draws: traces, autocorrelations, ranks and marginals."""

from collections.abc import Iterator, Sequence
from itertools import chain, groupby, zip_longest
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.ticker import EngFormatter

from chainsweep.errors import InputError
from chainsweep.report import ranking
from chainsweep.report.panels.marks import legend_label, say_empty, styles
from chainsweep.report.typesetting.style import GREY, literal, room, value_ticks, width
from chainsweep.report.view import Row, View, open_run, records
from chainsweep.settings import Floats, unknown
from chainsweep.store.results import Results
from chainsweep.store.runs import StoredRun

Item = TypeVar("Item")
MOST_SEEDS, TRACE_POINTS, RANKED_DRAWS, BINS = 4, 400, 20_000, 10
LONGEST_NAME = 0.95  # inches beside a trace; a longer name goes under it
MOST_DRAWS = 2**20  # of a longer chain, evenly spaced ones are kept
MOST_SAMPLERS, MARGINAL_DRAWS, MARGINAL_BINS = 4, 50_000, 40
DASHES = ("-", (0, (4, 1.5)), (0, (1, 1)), (0, (4, 1, 1, 1)))  # for print without colour
TAIL = 0.002  # left out at each end, so that one far draw does not squeeze the rest


class Chains(NamedTuple):
    """The slowest recorded coordinate of a cell's first few finished seeds.

    Of an ensemble, it is the first walker's.
    """

    name: str
    draws: list[Floats]  # of each seed; under a budget their lengths differ
    spacing: int  # steps between draws
    steps_per_ess: float
    radial_cdf: Floats
    colour: str


def in_shades(colour: str, seeds: Sequence[Item]) -> list[tuple[Item, Floats]]:
    """Each seed's item with a colour, paler for each further one. The first comes last, on top."""
    full = np.array(to_rgb(colour))
    return [(seed, full + (1 - full) * 0.22 * at) for at, seed in enumerate(seeds)][::-1]


def _finished(view: View, cell: Row) -> np.ndarray:
    """The positions of a cell's seeds whose draws are stored."""
    return np.flatnonzero(np.isin(view.runs(cell, "status"), ["ok", "stuck"]))


def first_runs(view: View, cell: Row, results: Results) -> Iterator[StoredRun]:
    """A cell's first few finished runs. Each is open until the next is asked for."""
    for run_id in view.runs(cell, "run_id")[_finished(view, cell)[:MOST_SEEDS]]:
        with open_run(results, run_id) as run:
            yield run


def read_chains(view: View, cell: Row, results: Results) -> Chains:
    if len(finished := _finished(view, cell)) == 0:
        raise InputError(f"{view.describe(cell, *view.cell_keys)} has no finished run to draw")
    ess = view.runs(cell, "ess_bulk")[finished].mean(axis=0)
    ess[0] = 0 if np.isnan(ess).all() else ess[0]  # a discrete chain may never move
    position, columns, radial = int(np.nanargmin(ess)), [], []
    stride = -(-int(cell["draws"] // cell["thin"]) // MOST_DRAWS)
    for run in first_runs(view, cell, results):
        columns.append(run.column(position)[::stride].copy())
        radial.append(run.extra("probes/radial_cdf"))
    return Chains(
        view.runs(cell, "coordinate_name")[position],
        columns,
        int(cell["thin"]) * stride,
        cell["usual draws"] * cell["walkers"] / max(ess[position], 1),
        np.concatenate(radial),
        styles(view)[cell["sampler"]]["color"],
    )


def trace(chains: Chains, ax: Axes) -> None:
    """Thinned traces of a cell's slowest recorded coordinate, for up to four seeds."""
    length = max(map(len, chains.draws))
    for draws, shade in in_shades(chains.colour, chains.draws):
        kept = np.arange(0, len(draws), -(-length // TRACE_POINTS))
        ax.plot((kept + 1) * chains.spacing, draws[kept], color=shade, linewidth=0.5)
    _steps_axis(ax, length * chains.spacing, "step after burn-in")
    if width(literal(name := value_ticks(ax.yaxis, chains.name))) <= LONGEST_NAME:
        ax.set_ylabel(literal(name))
    else:
        ax.set_xlabel(literal(f"step after burn-in, for {name}", room(ax)))


def autocorrelation(chains: Chains, ax: Axes) -> None:
    """The autocorrelation of a cell's slowest recorded coordinate, for up to four seeds."""
    length = min(map(len, chains.draws))
    last = min(max(round(3 * chains.steps_per_ess / chains.spacing), 10), length // 2)
    lags = np.unique(np.linspace(0, last, 100).round().astype(int))
    curves = [correlations(draws, lags) for draws in chains.draws]
    for curve, shade in in_shades(chains.colour, curves):
        ax.plot(lags * chains.spacing, curve, color=shade, linewidth=0.9)
    ax.axhline(0, color=GREY, linewidth=0.5)
    _steps_axis(ax, max(last, 1) * chains.spacing, "lag (steps)")
    ax.set(
        ylabel="autocorrelation", ylim=(min(np.min(curves) - 0.05, -0.1), 1.05), yticks=[0, 0.5, 1]
    )


def correlations(draws: Floats, lags: np.ndarray) -> Floats:
    """As `diagnostics.autocorrelation` at a few lags, which spares a second of importing Numba."""
    centred = draws - draws[0]  # exactly 0 for a chain that never moves
    centred = centred / max(np.abs(centred).max(), 1e-300)
    centred -= centred.mean()
    sums = np.array([np.einsum("t,t", centred[: len(draws) - k], centred[k:]) for k in lags])
    return sums / sums[0] if sums[0] > 0 else np.ones(len(lags))


def ranks(chains: Chains, ax: Axes) -> None:
    """For up to four seeds, a histogram of ranks among all their draws: flat if they agree.

    A single seed is cut in two.
    """
    stride = -(-max(map(len, chains.draws)) // RANKED_DRAWS)
    parts = [draws[::stride] for draws in chains.draws]
    if len(parts) == 1 and len(parts[0]) > 1:
        parts = np.array_split(parts[0], 2)
    ordered = np.sort(np.concatenate(parts))
    # Tied draws share their middle rank.
    places = [
        (ordered.searchsorted(draws) + ordered.searchsorted(draws, "right")) / (2 * len(ordered))
        for draws in parts
    ]
    _uniform_histograms(ax, places, chains.colour, "rank")


def radial(chains: Chains, ax: Axes) -> None:
    """A histogram of the radial transform U over up to four seeds: flat under the target."""
    values = chains.radial_cdf[np.isfinite(chains.radial_cdf)]
    if values.size:
        _uniform_histograms(ax, [values], chains.colour, "radial transform U")
    else:
        say_empty(ax, "no radial law")


def _uniform_histograms(ax: Axes, samples: list[Floats], colour: str, title: str) -> None:
    edges, top = np.linspace(0, 1, BINS + 1), 2.0
    for sample, shade in in_shades(colour, samples):
        density = np.histogram(sample, edges, density=True)[0]
        ax.plot(edges, [*density, density[-1]], drawstyle="steps-post", color=shade, linewidth=0.9)
        top = max(top, 1.05 * density.max())
    ax.axhline(1, color=GREY, linewidth=0.5, zorder=1)
    ax.set(xlabel=title, ylabel="density", xlim=(0, 1), ylim=(0, top), xticks=[0, 0.5, 1])
    ax.locator_params("y", nbins=3, integer=True)


def _steps_axis(ax: Axes, last: float, title: str) -> None:
    ax.set(xlabel=title, xlim=(0, last))
    ax.locator_params("x", nbins=2, integer=True)
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))


def shown_cells(view: View) -> list[Row]:
    """The best cells of the ranking's first few methods, on one problem."""
    table = ranking.ranked(view.one_problem).dropna(subset="acceptance")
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
    marginal_histograms(view, cells, name, Results(Path(results)), ax)


def marginal_histograms(
    view: View, cells: list[Row], name: str, results: Results, ax: Axes
) -> None:
    """Draw a histogram for each cell: the first filled, the others in outline."""
    drawn = [(cell, x) for cell in cells if len(x := _draws(view, cell, name, results))]
    low, high = np.quantile(drawn[0][1], [TAIL, 1 - TAIL]) if drawn else (0, 0)
    edges = np.linspace(low, high, MARGINAL_BINS + 1)
    ax.set_xlabel(literal(name, room(ax)))
    if not (np.diff(edges) > 0).all():
        say_empty(ax, "it does not vary")
        return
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


def outline_style(view: View, cells: list[Row], cell: Row) -> dict[str, Any]:
    dashes = DASHES[[each["sampler"] for each in cells].index(cell["sampler"])]
    return {"color": styles(view)[cell["sampler"]]["color"], "linestyle": dashes, "linewidth": 0.8}


def _draws(view: View, cell: Row, name: str, results: Results) -> Floats:
    parts = [np.empty(0)]
    for position in np.flatnonzero(view.runs(cell, "coordinate_name") == name)[:1]:
        for run in first_runs(view, cell, results):
            column = run.column(position, every_walker=True).reshape(run.layout.steps, -1)
            parts.append(column[:: -(-column.size // MARGINAL_DRAWS)].flatten())
    draws = np.concatenate(parts)
    return draws[np.isfinite(draws)]
