"""What a figure shows of a sweep: which samplers, and how its panels cover the problems."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from chainsweep.report.formatting import listed, written
from chainsweep.report.panels.accuracy import by_accuracy
from chainsweep.report.panels.marks import by_sampler
from chainsweep.report.ranking import ranked
from chainsweep.report.typesetting.page import Chart
from chainsweep.report.typesetting.style import COLOURS, PAGE_WIDTH, PANEL_HEIGHT, make_room, panels
from chainsweep.report.view import View

MOST_DRAWN = 24  # with more samplers than this, a figure shows only as many as there are colours
Panel = Callable[[View, Axes], None]
Item = TypeVar("Item")
MOST_ROWS, SMALL_PANEL = 4, 1.35  # with a panel for each target: rows a figure, and their inches
MOST_PICTURED = 24  # with more targets than this, only a few have figures of their own
MOST_TARGETS, MOST_POINTS = 8, 64  # along one x axis


def shortlist(
    view: View, leaders: pd.Series, table: str = "cells", free: str | None = ""
) -> tuple[View, str]:
    """The part of a view that a figure draws, and the caption's note on what it leaves out.

    `leaders` are the labels, best first, in a Series named `sampler` or `method`. `table` has them
    all. The note also gives the value shown of each swept key, except `free`; None frees all.
    """
    note = held(view, *(key for key in view.swept_within if free not in (key, None)))
    kind = str(leaders.name)
    if (total := view.cells[kind].nunique()) <= MOST_DRAWN:
        return view, note
    chosen = leaders.unique()[: len(COLOURS)]
    samplers = view.cells[view.cells[kind].isin(chosen)]["sampler"].unique()
    part = view.where(sampler=samplers)
    part.methods = {sampler: view.methods[sampler] for sampler in samplers}  # for new colours
    return part, (
        f"{note} Only the {len(chosen)} leading {kind}s are shown; the table `{table}` also"
        f" has the other {total - len(chosen):,}."
    )


def pictured(view: View) -> tuple[View, str]:
    """The part that figures show target by target, and a sentence on it if it is not the whole."""
    if len(view.targets) <= MOST_PICTURED:
        return view, ""
    sizes = view.cells.groupby("target")["dimension"].max().sort_values(kind="stable")
    chosen = {*sizes.index[np.linspace(0, len(sizes) - 1, MOST_TARGETS).round().astype(int)]}
    return view.where(target=[name for name in view.targets if name in chosen]), (
        f"Figures and estimates of single targets show {len(chosen)} of the {len(sizes):,}, from"
        " the smallest to the largest. The other tables have all, and so does every CSV;"
        " `chainsweep.plots` draws any."
    )


def by_ess(view: View) -> pd.Series:
    """The samplers as they are ranked, and the untrusted by their ESS."""
    cells = view.leading.sort_values("total_ess", ascending=False, kind="stable")
    return in_turns(ranked(view, cells))


def by_error(view: View, kind: str) -> pd.Series:
    """Each `sampler` or each `method`, by how soon it reaches a low error."""
    return in_turns(by_accuracy(view.cells).drop_duplicates([kind, *view.problem_keys]), kind)


def in_turns(cells: pd.DataFrame, kind: str = "sampler") -> pd.Series:
    """The labels of ranked cells: every problem's first, then every problem's second, ...

    The largest dimension goes first. Each method has a setting before any has two.
    """
    places = cells.groupby("problem order").cumcount()
    cells = cells.iloc[np.lexsort([-cells["dimension"], places])].drop_duplicates("sampler")
    return cells[kind].iloc[
        np.argsort(cells.groupby("method").cumcount().to_numpy(), kind="stable")
    ]


class Quantity(NamedTuple):
    """What `panel_per_problem` draws for each problem."""

    name: str  # of its own figure; with "", it is drawn only for a single target
    panel: Panel
    applies: Callable[[View], Any] = bool  # whether a problem has anything to draw
    title: str = ""  # the caption's first sentence
    notes: str = ""
    legend: Callable[[View], pd.DataFrame] = lambda part: part.cells  # the cells that it draws


def panel_per_problem(
    view: View,
    quantities: Sequence[Quantity],
    notes: str,
    lack: str,
    by_dimension: bool = True,
    is_crowded: bool = False,
) -> Iterator[Chart]:
    """Figures that repeat a panel over the problems.

    With a list of targets, each quantity has its own figure with a panel for each target. The
    caption names the targets that are left out, for want of `lack`. With one target, the quantities
    share a figure, in which `by_dimension` gives each a row of three dimensions.
    """
    if view.has_target_list:
        figures = {each.name: [each] for each in quantities if each.name}
        problems, height = list(view.targets.values()), SMALL_PANEL
    else:
        figures = {next(each.name for each in quantities if each.name): list(quantities)}
        problems, height = _three_dimensions(view) if by_dimension else [view], PANEL_HEIGHT
    for name, group in figures.items():
        pairs = [(each, part) for each in group for part in problems if each.applies(part)]
        shown = list(dict.fromkeys(part for _, part in pairs))
        sentences = dict.fromkeys([*(at.title for at in group), *(at.notes for at in group), notes])
        caption = " ".join([*sentences, _left_out(view, shown, lack)])
        for count, page in enumerate(pages(shown, MOST_ROWS * (1 if is_crowded else 3)), 1):
            grid = [(each, part) for each, part in pairs if part in page]
            legend = pd.concat(each.legend(part) for each, part in grid)
            legend = legend.sort_index(ignore_index=True)
            layout = {"columns": 2 if len(page) in (2, 4) else 3, "height": height}
            layout |= {"columns": 1, "page": PAGE_WIDTH} if is_crowded else {}
            drawn = [(each.panel, part) for each, part in grid]
            yield figure(view, numbered(name, count), caption, drawn, legend, **layout)


def problems_on_x_axis(
    view: View,
    name: str,
    caption: str,
    row: Sequence[Panel],
    legend: Callable[[View], pd.DataFrame] = lambda part: part.cells,
    points: str = "sampler",
) -> Iterator[Chart]:
    """Figures whose x axis is `view.problem_axis`, with a point for each `sampler` or `method`."""
    most = min(max(MOST_POINTS // view.cells[points].nunique(), 1), MOST_TARGETS)
    for count, page in enumerate(pages(list(view.targets.values()), most), 1):
        part = view.keeping(pd.concat(each.cells for each in page).sort_index())
        wide = {"columns": 1, "height": 1.45, "page": min(PAGE_WIDTH, 2 + 1.5 * len(page))}
        grid, layout = [(panel, part) for panel in row], wide if view.has_target_list else {}
        yield figure(part, numbered(name, count), caption, grid, legend(part), **layout)


def figure(
    view: View,
    name: str,
    caption: str,
    grid: Sequence[tuple[Panel, View]],
    legend: pd.DataFrame,
    **layout: Any,
) -> Chart:
    """One figure, whose legend names the samplers of some cells. `layout` goes to `panels`."""

    def draw() -> Figure:
        styles = {style["label"]: style for _, style in by_sampler(view, legend)}
        drawn, axes = panels(len(grid), legend=styles, **layout)
        for (panel, part), ax in zip(grid, axes, strict=True):
            panel(part, ax)
        if len(view.targets) == 1:
            _share_ranges(axes)
        make_room(drawn)
        return drawn

    return Chart(name, caption, draw)


def _three_dimensions(view: View) -> list[View]:
    """The smallest, the middle one and the largest."""
    view = view.narrowed(*view.swept)
    values = sorted(set(view.cells["dimension"]))
    chosen = sorted({values[0], values[len(values) // 2], values[-1]})
    return [view.where(dimension=dimension) for dimension in chosen]


def _left_out(view: View, shown: list[View], lack: str) -> str:
    targets = view.values("target") if view.has_target_list else []
    others = [target for target in targets if view.targets.get(target) not in shown]
    return f"Left out, for want of {lack}: {listed(others, len(others))}." if others else ""


def pages(items: list[Item], most: int) -> list[list[Item]]:
    """The fewest pages that hold the items, about equally filled."""
    count = math.ceil(len(items) / most)
    ends = [math.ceil(len(items) * page / count) for page in range(1, count + 1)]
    return [items[start:end] for start, end in zip([0, *ends], ends, strict=False)]


def numbered(name: str, count: int) -> str:
    return name if count == 1 else f"{name}_{count}"


def held(view: View, *keys: str) -> str:
    """A sentence that says which value of each of these axes a figure shows."""
    part = view.narrowed(*keys)
    values = listed((f"{key} = {written(part.values(key)[0])}" for key in keys), len(keys))
    return f"Shown for {values}." if keys else ""


def _share_ranges(axes: list[Axes]) -> None:
    """Panels of the same quantity get the same range, so that they can be compared."""
    drawn = [ax for ax in axes if ax.get_yscale() == "log"]
    limits = {ax: ax.get_ylim() for ax in drawn}
    for ax in drawn:
        alike = [limits[other] for other in drawn if other.get_ylabel() == ax.get_ylabel()]
        ax.set_ylim(min(map(min, alike)), max(map(max, alike)))
