"""How a panel lays out its x axis, and draws each sampler's values with their uncertainty."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.path import Path

from chainsweep.errors import InputError
from chainsweep.report.formatting import tidied, written
from chainsweep.report.typesetting.style import (
    GREY,
    TICK_SIZE,
    literal,
    plain_log,
    room,
    sampler_styles,
    tick_label,
    width,
    words,
)
from chainsweep.report.view import Row, View
from chainsweep.settings import Floats

MOST_TICKS, MOST_MARKERS = 5, 40
TICK_GAP = 0.03  # inches between two labels
STACKED = 0.045  # of a panel's height, between markers on its edge
UPRIGHT_LABEL = 0.1, 1.5  # inches: the width of a rotated label's line, and its greatest length
# Markers for bounds. They have a stem, so that nobody takes them for a sampler's triangle.
ARROW_UP = Path([(0, 0), (0, 1), (-0.3, 0.65), (0, 1), (0.3, 0.65), (0, 1)])
ARROW_DOWN = Path(-np.asarray(ARROW_UP.vertices))


def styles(view: View) -> dict[Any, dict[str, Any]]:
    """The colour and marker of each sampler and method. A method has those of its first setting."""
    firsts = {method: sampler for sampler, method in reversed(view.methods.items())}
    leaders = set(firsts.values())
    by_label = sampler_styles(sorted(view.methods, key=lambda sampler: sampler not in leaders))
    return {method: by_label[sampler] for method, sampler in firsts.items()} | by_label


def by_sampler(view: View, cells: pd.DataFrame) -> Iterator[tuple[pd.Index, dict[str, Any]]]:
    """Each sampler's rows, and the keywords that draw and label it."""
    known = styles(view)
    for sampler, rows in cells.groupby("sampler", sort=False).groups.items():
        row = {"sampler": sampler, "biased": cells["biased"][rows[0]]}
        label = legend_label(row | {"is uncompiled": cells["is uncompiled"][rows].any()})
        yield rows, known[sampler] | {"label": label, "linestyle": "--" if row["biased"] else "-"}


def legend_label(row: Row) -> str:
    notes = " (biased)" * bool(row["biased"]) + " (uncompiled)" * bool(row["is uncompiled"])
    return literal(tidied(row["sampler"])) + notes


def name_problem(ax: Axes, cells: pd.DataFrame, *varied: str) -> None:
    """Title a panel with its cells' target and dimension, unless these are among its axes."""
    parts: list[str] = []
    if "target" in cells and "target" not in varied:
        parts += map(tidied, cells["target"].unique())
    if len(cells) and not {"target", "dimension"} & {*varied}:
        ends = dict.fromkeys(map(str, cells["dimension"].agg(["min", "max"])))
        parts.append(f"{'d =' if parts else 'dimension'} {' to '.join(ends)}")
    if parts:
        ax.set_title(literal(", ".join(parts), room(ax) + 0.2))


def _place(ax: Axes, cells: pd.DataFrame, against: str) -> pd.Series:
    """Set up the x axis for a column, and return each cell's place along it."""
    x, values = cells[against], cells[against].unique().tolist()
    if against != "target":
        ax.set_xlabel(literal(against, room(ax)))
    if against == "acceptance":
        ax.set(xlim=(-0.04, 1.04), xticks=[0, 0.5, 1])
        return x
    if is_categorical(x):
        return _side_by_side(ax, cells, against)
    if min(values) > 0:
        ax.set_xscale(plain_log())
        margin = (max(values) / min(values)) ** 0.06
        ax.set_xlim(min(values) / margin, max(values) * margin)
        if len(values) <= MOST_TICKS:
            _tick_each(ax, sorted(values))
    return x


def _tick_each(ax: Axes, values: list[float]) -> None:
    """Put a logarithmic x axis's ticks at some values, if their labels stay well apart."""
    labels = [tick_label(float(written(value))) for value in values]
    widths, gaps = np.array([width(label, TICK_SIZE) for label in labels]), np.diff(np.log(values))
    inches = room(ax) * gaps / np.ptp(np.log(ax.get_xlim()))
    if gaps.min() > 0.2 * gaps.sum() and all(inches > (widths[1:] + widths[:-1]) / 2 + TICK_GAP):
        ax.set_xticks(values, labels)


def is_categorical(x: pd.Series) -> bool:
    return x.nunique() <= 1 or not pd.api.types.is_numeric_dtype(x) or x.dtype == bool


def _side_by_side(ax: Axes, cells: pd.DataFrame, against: str) -> pd.Series:
    """A slot for each value, in which each sampler has a place of its own."""
    slots = cells.drop_duplicates(against).sort_values("problem order", kind="stable")
    values, labels = slots[against].tolist(), [tidied(written(at)) for at in slots[against]]
    if against == "target" or (against != "dimension" and slots["dimension"].nunique() > 1):
        labels = [f"{label}, d = {d}" for label, d in zip(labels, slots["dimension"], strict=True)]
    label_slots(ax, labels)
    for slot in range(1, len(values), 2):
        ax.axvspan(slot - 0.5, slot + 0.5, color="0.95", linewidth=0, zorder=0)
    samplers = cells["sampler"].unique()
    side = dict(zip(samplers, np.linspace(-0.45, 0.45, len(samplers) + 2)[1:-1], strict=True))
    return cells[against].map(values.index).astype(float) + cells["sampler"].map(side).astype(float)


def label_slots(ax: Axes, labels: Sequence[str]) -> None:
    """Label the places 0, 1, ... of the x axis: level if the words fit, and otherwise upright."""
    count = max(len(labels), 1)
    slot = room(ax) / count
    pieces = (word.strip() for label in labels for word in words(label))
    is_level = slot > 0.75 or all(width(piece, TICK_SIZE) < 0.92 * slot for piece in pieces)
    across, length = UPRIGHT_LABEL
    texts = [literal(label, 0.92 * slot if is_level else length, TICK_SIZE) for label in labels]
    lines = max((text.count("\n") + 1 for text in texts), default=1)
    every = 1 if is_level else math.ceil(lines * across / slot)
    ax.set_xticks(range(0, len(labels), every), texts[::every], rotation=0 if is_level else 90)
    ax.set_xlim(-0.5, count - 0.5)


def log_band(value: pd.Series, error: pd.Series) -> list[pd.Series]:
    """Two standard errors of the logarithm either way, so that it fits a logarithmic axis."""
    factor = np.exp(2 * error / value.where(value > 0))
    return [value / factor, value * factor]


def draw(
    view: View,
    ax: Axes,
    cells: pd.DataFrame,
    against: str,
    y: pd.Series,
    band: list[pd.Series] | None = None,
    at_least: pd.Series | None = None,
    at_most: pd.Series | None = None,
    **overrides: Any,
) -> pd.Series:
    """Draw each sampler's values against a column of its cells. Untrusted cells are hollow.

    Points are joined only if that column holds numbers. `band` has the lower and upper limits of
    `y`. Values marked `at_least` or `at_most` get an arrow, and the second kind is left out of the
    line and the band. `overrides` go to `plot`. Return each row's place on the x axis.
    """
    x, is_apart = _place(ax, cells, against), is_categorical(cells[against])
    if is_apart:
        overrides["linestyle"] = "none"
    bounds = (np.zeros(len(cells)) if each is None else each for each in (at_least, at_most))
    table = np.array([x, y, cells["trusted"], *bounds, *(band or [])], float)
    for rows, style in by_sampler(view, cells):
        columns = table[:, cells.index.get_indexer(rows)]
        across, up, trusted, above, below, *edges = columns[:, np.argsort(columns[0])]
        colour, size = style["color"], 4 if len(rows) <= MOST_MARKERS else 1.5
        measured, *edges = (np.where(below == 1, np.nan, values) for values in (up, *edges))
        if edges:
            _shade(ax, across, edges[0], edges[1], colour, is_apart)
        ax.plot(across, measured, markevery=trusted == 1, markersize=size, **style | overrides)
        marks = {"color": colour, "linestyle": "none", "markeredgewidth": 0.8}
        if (hollow := (trusted == 0) | (below == 1)).any():
            ax.plot(across[hollow], up[hollow], marker=style["marker"], ms=size, mfc="w", **marks)
        for arrow, where in (ARROW_UP, above == 1), (ARROW_DOWN, below == 1):
            if where.any():
                ax.plot(across[where], up[where], marker=arrow, ms=16, zorder=1.9, **marks)
    return x


def _shade(ax: Axes, x: Floats, low: Floats, high: Floats, colour: str, is_apart: bool) -> None:
    """A band along each stretch of a line, and a bar at each point that stands alone."""
    known = np.isfinite(low) & np.isfinite(high)
    neighbours = np.pad(known, 1)
    alone = known & (is_apart | ~(neighbours[:-2] | neighbours[2:]))
    if (known & ~alone).any():
        ax.fill_between(x, low, high, color=colour, alpha=0.18, linewidth=0)
    if alone.any():
        ax.vlines(x[alone], low[alone], high[alone], color=colour, linewidth=0.8, zorder=1.8)


def on_edge(ax: Axes, x: float, height: float, gid: str, **style: Any) -> None:
    """A marker whose height is a share of the panel's, for what has no place on the y axis."""
    place: dict[str, Any] = {"transform": ax.get_xaxis_transform(), "clip_on": False, "zorder": 3}
    ax.add_artist(Line2D([x], [height], gid=gid, **place | style))


def mark_zeros(view: View, ax: Axes, cells: pd.DataFrame, x: pd.Series, y: pd.Series) -> None:
    """A logarithmic axis has no 0, so crosses stand on the x axis, stacked if they coincide."""
    known, zeros = styles(view), x[y == 0]
    for row, below in zeros.groupby(zeros).cumcount().items():
        colour = known[cells["sampler"][row]]["color"]
        on_edge(ax, x[row], STACKED * below, "zero", color=colour, marker="x", ms=4)


def finish_log(ax: Axes, title: str, if_empty: str) -> None:
    """Make the y axis logarithmic, or say why nothing is drawn."""
    ax.set_ylabel(title)
    if any(np.isfinite(line.get_ydata()).any() for line in ax.lines if line.get_gid() != "zero"):
        ax.set_yscale(plain_log())
        ax.margins(y=0.12)
    else:
        say_empty(ax, if_empty)


def say_empty(ax: Axes, message: str) -> None:
    ax.text(0.5, 0.5, message, transform=ax.transAxes, ha="center", va="center", color=GREY)
    ax.set_yticks([])


def one_of(option: str, value: str, offered: Sequence[str]) -> str:
    if value not in offered:
        raise InputError(f"{option}: expected one of {', '.join(offered)}, got {value!r}")
    return value
