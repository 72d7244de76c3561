"""A method's efficiency over its knobs: the keys that are swept inside its entry, and h."""

import json
import math
from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.patches import Rectangle

from chainsweep.errors import InputError
from chainsweep.report.formatting import listed, written
from chainsweep.report.panels import marks
from chainsweep.report.panels.accuracy import by_accuracy
from chainsweep.report.panels.curves import is_at_floor, rates
from chainsweep.report.typesetting.style import (
    TICK_SIZE,
    literal,
    plain_log,
    room,
    short_number,
    widen,
    width,
)
from chainsweep.report.view import Row, View, records

MEASURES = ("ess", "error")
NUMBER_SIZE, LEAST_RANGE, MOST_ROW_LABELS = 6, 4, 12
BAR_ROOM = 0.5  # inches for a colour bar, drawn if the numbers do not fit in the squares


def knobs(
    view: View,
    ax: Axes,
    method: str | None = None,
    over: str | Sequence[str] | None = None,
    measure: str | None = None,
) -> None:
    """A heat map of one method over two of its knobs, or a curve over one. Darker is better.

    The best setting is framed, and untrusted ones are hatched. Unless h is an axis, each setting is
    at its best h. Any other knob is held at its value in the best setting, as the title says.
    """
    if "calls_to_low_error" not in view.summary:
        raise InputError("this summary has no errors of methods; run its experiment again")
    knobs_of = {each: varied(view, each) for each in view.cells["method"].unique()}
    # h has plots of its own, so it counts for less than another knob.
    method = method or max(knobs_of, key=lambda at: len(knobs_of[at]) - ("h" in knobs_of[at]) / 2)
    view = of_method(view, marks.one_of("method", method, list(knobs_of))).one_problem
    if not (offered := varied(view, method)):
        raise InputError(f"{method} has no knob with several values; give h or a key a list")
    axes = [over] if isinstance(over, str) else list(over or offered[:2])
    if len({marks.one_of("over", knob, offered) for knob in axes}) != len(axes) or len(axes) > 2:
        raise InputError(f"over: name one or two of {listed(offered)}")
    measure = marks.one_of("measure", measure or usual_measure(view), MEASURES)
    cells, quantity = _measured(view, measure, by_h="h" in axes)
    marks.name_problem(ax, cells)
    cells = _through_the_best(ax, cells, [knob for knob in offered if knob not in [*axes, "h"]])
    if len(axes) == 1:
        _curve(view, ax, cells.assign(sampler=method), axes[0], quantity)
    else:
        _heat_map(ax, cells, axes, quantity, is_less_better=measure == "error")


def of_method(view: View, method: str) -> View:
    return view.where(sampler=[at for at in view.values("sampler") if view.methods[at] == method])


def varied(view: View, method: str) -> list[str]:
    """A method's knobs that take several values, with h last."""
    settings = _settings(view.cells[view.cells["method"] == method])
    return [str(knob) for knob in settings if settings[knob].nunique() > 1]


def sections(offered: list[str]) -> list[tuple[str, ...]]:
    """Pairs of knobs to draw, so that each is in one. With two other knobs, h is not an axis."""
    if len(offered) <= 2:
        return [tuple(offered)]
    others = [knob for knob in offered if knob != "h"]
    if len(others) <= 3:
        return list(combinations(others, 2))
    return list(zip(others[::2], [*others[1::2], others[0]], strict=False))


def usual_measure(view: View) -> str:
    """Error for a biased method, since bias can raise ESS, or if most settings make it low."""
    calls = view.cells["calls_to_low_error"].dropna()
    mostly_low = view.summary["ranked_by_error"].any() and calls.median() < math.inf
    return "error" if len(calls) and (view.cells["biased"].any() or mostly_low) else "ess"


def _settings(cells: pd.DataFrame) -> pd.DataFrame:
    def plain(value: Any) -> Any:
        return value if type(value) in (int, float, str) else json.dumps(value)

    rows = [{key: plain(at) for key, at in json.loads(text).items()} for text in cells["knobs"]]
    return pd.DataFrame(rows, cells.index).assign(h=cells["h"])


def _measured(view: View, measure: str, by_h: bool) -> tuple[pd.DataFrame, str]:
    """The settings, best first, with their knobs as `knob NAME`; and what `value` is called."""
    cells = view.cells
    if measure == "error":
        cells = by_accuracy(cells) if by_h else by_accuracy(cells).drop_duplicates("sampler")
        quantity, ends = f"{view.unit.plural} to low error", ("", "_low", "_high")
        value, low, high = (cells[f"calls_to_low_error{end}"] / view.unit.size for end in ends)
        cells = cells.assign(trusted=value < math.inf, floored=False)
    else:
        cells, quantity = (
            cells if by_h else view.leading,
            f"ESS per {view.unit.per(view.cost).name}",
        )
        value, error, _ = rates(view, cells, view.cost, by_h)
        low, high = marks.log_band(value, error)
        cells = cells.assign(floored=is_at_floor(view, cells))
        order = ["trusted", f"mean_ess_per_{view.cost}"]
        cells = cells.sort_values(order, ascending=False, kind="stable")
    cells = cells.assign(value=value, low=low, high=high)
    cells["run cost"] = cells["usual calls"] / view.unit.size
    cells["framed"] = cells["trusted"] & (np.arange(len(cells)) == 0)
    return cells.join(_settings(cells).add_prefix("knob ")), quantity


def _through_the_best(ax: Axes, cells: pd.DataFrame, held: list[str]) -> pd.DataFrame:
    """Keep the cells whose `held` knobs are as in the best one, and say so in the title."""
    values = {knob: cells[f"knob {knob}"].iloc[0] for knob in held}
    for knob, value in values.items():
        cells = cells[cells[f"knob {knob}"] == value]
    if values:
        text = ", ".join(f"{knob} = {written(value)}" for knob, value in values.items())
        ax.set_title(f"{ax.get_title()}\n{literal(text, room(ax) + 0.2)}")
    return cells.sort_index()


def _curve(view: View, ax: Axes, cells: pd.DataFrame, knob: str, quantity: str) -> None:
    cells = cells.rename(columns={f"knob {knob}": f"{knob} "})  # a knob may share a column's name
    censored = cells["value"] == math.inf
    value = cells["value"].where(cells["value"] > 0).mask(censored, cells["run cost"])
    band = [cells[end].mask(cells[end] == math.inf, cells["run cost"]) for end in ("low", "high")]
    x = marks.draw(view, ax, cells, f"{knob} ", value, band, censored, cells["floored"])
    best = cells["framed"]
    ax.plot(x[best], value[best], "s", ms=9, mfc="none", mec="black", mew=0.8, gid="best")
    marks.finish_log(ax, quantity, "nothing is measured")


def _heat_map(
    ax: Axes, cells: pd.DataFrame, axes: list[str], quantity: str, is_less_better: bool
) -> None:
    (columns, across), (rows, up) = (_places(cells[f"knob {knob}"]) for knob in axes)
    squares = records(cells.assign(across=across, up=up))
    texts = list(map(_text, squares))
    fits = max(width(text, NUMBER_SIZE) for text in texts) < 0.95 * room(ax) / len(columns)
    fits = fits and len(rows) <= MOST_ROW_LABELS
    if not fits and ax.figure.get_layout_engine() is None:
        widen(ax, right=-BAR_ROOM)
    marks.label_slots(ax, list(map(written, columns)))
    every = math.ceil(len(rows) / MOST_ROW_LABELS)
    labels = [literal(written(value), 0.36, TICK_SIZE) for value in rows[::every]]
    ax.set_yticks(range(0, len(rows), every), labels)
    ax.set_xlabel(literal(axes[0], room(ax)))
    ax.set(ylabel=literal(axes[1]), ylim=(-0.5, len(rows) - 0.5))
    ax.set_title(f"{ax.get_title()}\n{quantity}")
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)

    grid = np.full((len(rows), len(columns)), math.nan)
    grid[up, across] = cells["value"].where((cells["value"] > 0) & (cells["value"] < math.inf))
    is_empty = np.isnan(grid).all()
    low, high = (1.0, 1.0) if is_empty else (np.nanmin(grid), np.nanmax(grid))
    # A least range, so that differences which are mere noise do not span every shade.
    ends = (low, max(high, low * LEAST_RANGE))
    norm = LogNorm(*(ends if is_less_better else (min(low, high / LEAST_RANGE), high)))
    shades = colormaps["Blues_r" if is_less_better else "Blues"]
    mesh = ax.pcolormesh(
        *(np.arange(n + 1) - 0.5 for n in grid.T.shape), grid, cmap=shades, norm=norm
    )

    for square, text in zip(squares, texts, strict=True):
        value = grid[square["up"], square["across"]]
        shade = (1, 1, 1, 1) if math.isnan(value) else shades(norm(value))
        _mark_square(ax, square, text if fits else "", shade)
    if not fits and not is_empty:
        bar = ax.figure.colorbar(mesh, cax=ax.inset_axes((1.02, 0, 0.04, 1)), ax=ax)
        bar.ax.set_yscale(plain_log())
    elif not fits:
        marks.say_empty(ax, "nothing is measured")


def _places(values: pd.Series) -> tuple[list[Any], np.ndarray]:
    """A knob's values, rising if they are numbers, and each row's position among them."""
    codes, distinct = pd.factorize(
        values, sort=pd.api.types.is_numeric_dtype(values), use_na_sentinel=False
    )
    return distinct.tolist(), codes


def _text(square: Row) -> str:
    if math.isnan(value := square["value"]):
        return "failed" if square["failed_seeds"] else "–"
    if value == math.inf:
        return f">{short_number(square['run cost'])}"
    return "≤" * square["floored"] + short_number(value) if value else "stuck"


def _mark_square(ax: Axes, square: Row, text: str, shade: Any) -> None:
    x, y, is_dark = square["across"], square["up"], shade[1] < 0.55
    outline: dict[str, Any] = {"xy": (x - 0.5, y - 0.5), "width": 1, "height": 1, "fill": False}
    if not square["trusted"]:
        ax.add_artist(Rectangle(**outline, hatch="///", ec="0.65", lw=0, gid="untrusted"))
    if square["framed"]:
        for colour, thickness in ("white", 3), ("black", 1.5):
            frame = Rectangle(**outline, ec=colour, lw=thickness, clip_on=False, zorder=4)
            ax.add_artist(frame).set_gid("best")
    if text:
        plain = None if square["trusted"] else {"fc": shade, "lw": 0, "pad": 0.8}
        ink = "white" if is_dark else "black"
        ax.text(x, y, text, ha="center", va="center", size=NUMBER_SIZE, color=ink, bbox=plain)
