"""The figures of a report that read stored draws: marginals, and a look inside the best cells."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from chainsweep.prose import counted
from chainsweep.report.figures.sheets import held, numbered
from chainsweep.report.formatting import tidied, written
from chainsweep.report.panels import chains, marginals
from chainsweep.report.panels.marks import legend_label
from chainsweep.report.ranking import ranked
from chainsweep.report.typesetting.fonts import literal
from chainsweep.report.typesetting.page import Chart
from chainsweep.report.typesetting.style import (
    LEFT,
    PAGE_WIDTH,
    RIGHT,
    make_room,
    panels,
    room,
    widen,
)
from chainsweep.report.view import Row, View, records
from chainsweep.store.results import Results

CELLS_PER_FIGURE, MOST_CELLS, MOST_MARGINALS = 4, 12, 20


def posteriors(views: Sequence[View], results: Results) -> Iterator[Chart]:
    """A figure of marginals for each view, which holds one target."""
    for count, view in enumerate(views, 1):
        cells = marginals.shown_cells(view)
        if names := marginals.shown_names(view, cells[0], MOST_MARGINALS) if cells else []:
            keys = (
                key for key in view.problem_keys if key == "target" or len(view.values(key)) > 1
            )
            caption = (
                "Marginal posteriors from each method's best cell, over up to four seeds. The"
                f" outermost 0.2% of the draws on each side are left out. {held(view, *keys)}"
            )
            draw = partial(_marginals, view, cells, names, results)
            yield Chart(numbered("marginals", count), caption.strip(), draw)


def _marginals(view: View, cells: list[Row], names: list[str], results: Results) -> Figure:
    legend = {
        legend_label(cell) + " (not trusted)" * (not cell["trusted"]): Line2D(
            [], [], **marginals.outline_style(view, cells, cell)
        )
        for cell in cells
    }
    rows = math.ceil(len(names) / 5)
    figure, axes = panels(len(names), math.ceil(len(names) / rows), legend, height=0.75)
    for name, ax in zip(names, axes, strict=True):
        widen(ax, left=0.45)
        marginals.histograms(view, cells, name, results, ax)
    make_room(figure)
    return figure


def best_cells(view: View, results: Results) -> Iterator[Chart]:
    """Several panels for each sampler or, on each of several targets, a trace for each method."""
    if len(view.targets) > 1:
        yield from _traces_by_target(view, results)
        return
    cells, more = _best(view, "sampler")
    kinds = [chains.trace, chains.autocorrelation, chains.ranks]
    caption = (
        "The slowest recorded coordinate in each sampler's best cell, for up to four seeds in"
        " shades of its colour: the thinned trace, the autocorrelation, and the histogram of ranks,"
        " which is flat if the seeds agree (a single seed is cut in two)."
    )
    if view.summary["radial_mean"].notnull().any():
        kinds.append(chains.radial)
        caption += " Last is the radial transform U, which is uniform under the target."
    caption = f"{caption}{more} {held(view, *view.swept)}".strip()
    for count, first in enumerate(range(0, len(cells), CELLS_PER_FIGURE), 1):
        draw = partial(_inside, view, cells[first : first + CELLS_PER_FIGURE], results, kinds)
        yield Chart(f"chains_{count}", caption, draw)


def _traces_by_target(view: View, results: Results) -> Iterator[Chart]:
    for count, part in enumerate(view.targets.values(), 1):
        cells, more = _best(part.narrowed(*part.problem_keys), "method")
        caption = (
            "The thinned trace of the slowest recorded coordinate in each method's best cell, for"
            f" up to four seeds in shades of its colour.{more} {held(part, *part.problem_keys)}"
        )
        if cells:
            yield Chart(f"chains_{count}", caption, partial(_traces, part, cells, results))


def _best(view: View, key: str) -> tuple[list[Row], str]:
    """The first cell of each sampler or method in the ranking, and a note of any left out."""
    table = ranked(view.narrowed(*view.swept)).dropna(subset="acceptance")
    table = table.sort_values("is_best", ascending=False, kind="stable").drop_duplicates(key)
    more = len(table[MOST_CELLS:])
    note = f" The ranking has {counted(more, f'more {key}')}." if more else ""
    return records(table.head(MOST_CELLS)), note


def _inside(view: View, cells: list[Row], results: Results, kinds: list[Any]) -> Figure:
    figure, axes = panels(len(cells) * len(kinds), len(kinds), height=0.95)
    for cell, first in zip(cells, range(0, len(axes), len(kinds)), strict=True):
        stored = chains.read_chains(view, cell, results)
        for kind, ax in zip(kinds, axes[first:], strict=False):
            widen(ax, left=0 if kind is chains.trace else 0.16)
            kind(stored, ax)
        title = _title(cell, f"dimension = {cell['dimension']}")
        axes[first].set_title(literal(title, PAGE_WIDTH - LEFT - RIGHT), loc="left")
    make_room(figure)
    return figure


def _traces(view: View, cells: list[Row], results: Results) -> Figure:
    heading = literal(f"{tidied(cells[0]['target'])}, d = {cells[0]['dimension']}")
    figure, axes = panels(len(cells), 3, {heading: Line2D([], [], linestyle="none")}, height=0.75)
    for cell, ax in zip(cells, axes, strict=True):
        chains.trace(chains.read_chains(view, cell, results), ax)
        ax.set_title(literal(_title(cell), room(ax) + 0.2))
    make_room(figure)
    return figure


def _title(cell: Row, *marks: str) -> str:
    notes = {
        f"h = {written(cell['h'])}": not math.isnan(cell["h"]),
        "biased": cell["biased"],
        "uncompiled": cell["is uncompiled"],
        "not trusted": not cell["trusted"],
    }
    details = ", ".join([*marks, *(note for note, applies in notes.items() if applies)])
    return tidied(cell["sampler"]) + f": {details}" * bool(details)
