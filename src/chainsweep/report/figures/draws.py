"""The figures of a report that read stored draws: marginals, and a look inside the best cells."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from matplotlib.figure import Figure

from chainsweep.prose import counted
from chainsweep.report.figures.sheets import held, numbered
from chainsweep.report.formatting import tidied, written
from chainsweep.report.panels import chains
from chainsweep.report.panels.marks import legend_label
from chainsweep.report.ranking import ranked
from chainsweep.report.typesetting.page import Chart
from chainsweep.report.typesetting.style import literal, make_room, panels, room, widen
from chainsweep.report.view import Row, View, records
from chainsweep.store.results import Results

ROWS, COLUMNS = 4, 3  # of a figure of chains
MOST_CELLS, MOST_MARGINALS = 12, 20


def posteriors(views: Sequence[View], results: Results) -> Iterator[Chart]:
    """A figure of marginals for each view, which holds one target."""
    for count, view in enumerate(views, 1):
        cells = chains.shown_cells(view)
        if names := chains.shown_names(view, cells[0], MOST_MARGINALS) if cells else []:
            keys = (
                key for key in view.problem_keys if key == "target" or len(view.values(key)) > 1
            )
            caption = (
                "Marginal posteriors from each method's best cell, over up to four seeds. The"
                f" outermost 0.2% of the draws on each side are left out. {held(view, *keys)}"
            )
            draw = partial(_marginals, view, cells, names, results)
            yield Chart(numbered("marginals", count), caption, draw)


def _marginals(view: View, cells: list[Row], names: list[str], results: Results) -> Figure:
    legend = {}
    for cell in cells:
        label = legend_label(cell) + " (not trusted)" * (not cell["trusted"])
        legend[label] = chains.outline_style(view, cells, cell)
    rows = math.ceil(len(names) / 5)
    figure, axes = panels(len(names), math.ceil(len(names) / rows), legend, height=0.75)
    for name, ax in zip(names, axes, strict=True):
        widen(ax, left=0.45)
        chains.marginal_histograms(view, cells, name, results, ax)
    make_room(figure)
    return figure


def best_cells(view: View, results: Results) -> Iterator[Chart]:
    """Several panels for each sampler or, with several targets, only a trace for each method."""
    key, kinds, shown = "method", [chains.trace], "the thinned trace."
    if len(view.targets) == 1:
        key, kinds = "sampler", [chains.trace, chains.autocorrelation, chains.ranks]
        shown = (
            "the thinned trace, the autocorrelation, and the histogram of ranks, which is flat if"
            " the seeds agree (a single seed is cut in two)."
        )
        if view.has("radial_mean"):
            kinds.append(chains.radial)
            shown += " Last is the radial transform U, which is uniform under the target."
    count, per_figure = 0, ROWS * max(COLUMNS // len(kinds), 1)
    for part in view.targets.values():
        fixed = view.swept if key == "sampler" else view.problem_keys
        table = ranked(part.narrowed(*fixed)).dropna(subset="acceptance")
        table = table.sort_values("is_best", ascending=False, kind="stable").drop_duplicates(key)
        cells, more = records(table.head(MOST_CELLS)), len(table[MOST_CELLS:])
        caption = (
            f"The slowest recorded coordinate in each {key}'s best cell, for up to four seeds in"
            f" shades of its colour: {shown} {held(part, *fixed)}"
        ) + f" The ranking has {counted(more, f'more {key}')}." * bool(more)
        for first in range(0, len(cells), per_figure):
            count += 1
            draw = partial(_chains, part, cells[first : first + per_figure], results, kinds)
            yield Chart(f"chains_{count}", caption, draw)


def _chains(view: View, cells: list[Row], results: Results, kinds: list[Any]) -> Figure:
    heading = {literal(tidied(at)): {"linestyle": "none"} for at in view.targets if at}
    figure, axes = panels(len(cells) * len(kinds), max(len(kinds), COLUMNS), heading, height=0.9)
    for cell, first in zip(cells, range(0, len(axes), len(kinds)), strict=True):
        stored = chains.read_chains(view, cell, results)
        for kind, ax in zip(kinds, axes[first:], strict=False):
            widen(ax, left=0 if kind is chains.trace else 0.16)
            kind(stored, ax)
        inches = sum(map(room, axes[first : first + len(kinds)]))
        axes[first].set_title(literal(_title(cell), inches), loc="left")
    make_room(figure)
    return figure


def _title(cell: Row) -> str:
    notes = {
        f"d = {cell['dimension']}": True,
        f"h = {written(cell['h'])}": not math.isnan(cell["h"]),
        "biased": cell["biased"],
        "uncompiled": cell["is uncompiled"],
        "not trusted": not cell["trusted"],
    }
    details = ", ".join(note for note, applies in notes.items() if applies)
    return f"{tidied(cell['sampler'])}: {details}"
