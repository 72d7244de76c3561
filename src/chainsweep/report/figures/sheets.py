"""Panels gathered into figures, so that no listed target is left out without a word."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from chainsweep.report.formatting import listed, written
from chainsweep.report.panels.marks import by_sampler
from chainsweep.report.typesetting.page import Chart
from chainsweep.report.typesetting.style import make_room, panels
from chainsweep.report.view import View

Panel = Callable[[Axes], None]
Item = TypeVar("Item")
MOST_PANELS, SMALL_PANEL = 12, 1.35


def sheet(
    view: View,
    name: str,
    caption: str,
    grid: Sequence[Panel],
    columns: int = 3,
    legend: pd.DataFrame | None = None,
    **layout: Any,
) -> Chart:
    """One figure.

    Parameters
    ----------
    view : View
        What it shows.
    name, caption : str
        Its files' name, and its caption.
    grid : sequence of functions
        Each draws a panel on the axis that it is given.
    columns : int
        How many panels are in a row.
    legend : DataFrame, optional
        Cells whose samplers the legend names. Default: all the view's.
    **layout
        Further arguments of `style.panels`.
    """

    def draw() -> Figure:
        named = by_sampler(view, view.cells if legend is None else legend)
        handles = {style["label"]: Line2D([], [], **style) for _, style in named}
        figure, axes = panels(len(grid), columns, handles, **layout)
        for panel, ax in zip(grid, axes, strict=True):
            panel(ax)
        if len(view.targets) <= 1:
            _share_ranges(axes)
        make_room(figure)
        return figure

    return Chart(name, " ".join(caption.split()), draw)


def by_target(
    view: View,
    name: str,
    caption: str,
    panel: Callable[[View, Axes], None],
    shown: Callable[[View], Any],
    lack: str,
    legend: Callable[[View], pd.DataFrame] = lambda part: part.cells,
) -> Iterator[Chart]:
    """Figures with a panel for each listed target.

    Parameters
    ----------
    view : View
        What they show.
    name, caption : str
        The first figure's name, and the caption of each.
    panel : function
        Draws one target's part of the view on an axis.
    shown : function
        Whether a target's part has anything to draw.
    lack : str
        What the other targets lack, for the caption that names them.
    legend : function
        From a part to the cells whose samplers the legend names.
    """
    parts = {target: part for target, part in view.targets.items() if shown(part)}
    if others := [target for target in view.values("target") if target not in parts]:
        caption += f" Left out, for want of {lack}: {listed(others, len(others))}."
    for count, page in enumerate(pages(list(parts.values()), MOST_PANELS), 1):
        grid = [partial(panel, part) for part in page]
        named = pd.concat(map(legend, page)).sort_index()
        columns = 2 if len(page) in (2, 4) else 3
        yield sheet(view, numbered(name, count), caption, grid, columns, named, height=SMALL_PANEL)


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
