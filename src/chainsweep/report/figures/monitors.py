"""What users' samplers monitor of themselves, against time, through burn-in and after it."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from chainsweep.prose import counted
from chainsweep.report.figures.sheets import numbered
from chainsweep.report.panels.chains import TRACE_POINTS, first_runs, in_shades
from chainsweep.report.panels.marks import say_empty, styles
from chainsweep.report.typesetting.page import Chart
from chainsweep.report.typesetting.style import (
    GREY,
    literal,
    make_room,
    panels,
    plain_log,
    room,
    value_ticks,
)
from chainsweep.report.view import Row, View, records
from chainsweep.settings import Floats
from chainsweep.store.results import Results
from chainsweep.store.runs import WARMUP, WARMUP_DRAW, StoredRun, Strip, columns

MOST_FIGURES = 12
WIDE_RANGE = 100  # a ratio of values past which the scale is logarithmic
LEAST_BURN_IN = 0.4  # of a panel's width
PREFIX = "monitored_"  # of the summary's variables


def charts(view: View, results: Results) -> Iterator[Chart]:
    """A figure for each sampler that has a `monitor`, on each target at its largest dimension."""
    if not any(str(name).startswith(PREFIX) for name in view.summary.data_vars):
        return
    parts = (part.one_problem for part in view.targets.values())
    cells = [cell for part in parts for cell in records(part.leading) if _names(view, cell)]
    more = len(cells[MOST_FIGURES:])
    for count, cell in enumerate(cells[:MOST_FIGURES], 1):
        caption = (
            f"What {cell['sampler']} monitors of itself, for up to four seeds in shades of its"
            f" colour, at {view.describe(cell, *view.problem_keys, 'h')}."
        )
        caption += " Burn-in is shaded, and stretched if it is short." * bool(cell["burn_in"])
        if more and count == MOST_FIGURES:
            caption += f" The traces have {counted(more, 'more cell')} like this."
        yield Chart(numbered("monitors", count), caption, partial(_figure, view, cell, results))


def _names(view: View, cell: Row) -> list[str]:
    """The monitored numbers for which some seed of the cell has a mean."""
    offered = (str(name) for name in view.summary.data_vars if str(name).startswith(PREFIX))
    return [at.removeprefix(PREFIX) for at in offered if not np.isnan(view.runs(cell, at)).all()]


def _figure(view: View, cell: Row, results: Results) -> Figure:
    runs = first_runs(view, cell, results)
    seeds = [{name: read_series(run, name) for name in run.layout.statistics} for run in runs]
    names = list(dict.fromkeys([*_names(view, cell), *seeds[0]]))
    figure, axes = panels(len(names), 2 if len(names) in (1, 2, 4) else 3, height=1.2)
    for name, ax in zip(names, axes, strict=True):
        colour = styles(view)[cell["sampler"]]["color"]
        monitor([seed[name] for seed in seeds], cell["burn_in"], colour, ax)
        title = value_ticks(ax.yaxis, name) if ax.get_yscale() == "linear" else name
        ax.set_title(literal(title, room(ax)))
    make_room(figure)
    return figure


def read_series(run: StoredRun, name: str) -> Floats:
    """Two rows, steps and values: a few hundred from burn-in, and as many from the draws."""
    settings, warmup = run.attributes["settings"], run.warmup
    [after] = columns(run, Strip(f"sample_stats/{name}"))
    parts: list[Any] = [
        (warmup.get(WARMUP_DRAW, np.empty(0)) + 1, warmup.get(f"{WARMUP}{name}", np.empty(0))),
        (settings["burn_in"] + settings["thin"] * np.arange(1, len(after) + 1), after),
    ]
    thinned = [np.array(part)[:, :: len(part[0]) // TRACE_POINTS + 1] for part in parts]
    return np.hstack(thinned)


def monitor(seeds: list[Floats], burn_in: float, colour: str, ax: Axes) -> None:
    """One monitored number against the step, with burn-in shaded."""
    values = np.concatenate([values for _, values in seeds])
    if not (values := values[np.isfinite(values)]).size:
        say_empty(ax, "never a number")
        return
    for seed, shade in in_shades(colour, seeds):
        ax.plot(*seed, color=shade, linewidth=0.7)
    ax.axvspan(0, burn_in, color=GREY, alpha=0.12, linewidth=0)
    _steps_axis(ax, float(burn_in), float(max(steps[-1] for steps, _ in seeds)))
    if 0 < WIDE_RANGE * values.min() < values.max():
        ax.set_yscale(plain_log())


def _steps_axis(ax: Axes, burn_in: float, last: float) -> None:
    """Linear on each side of the end of burn-in."""
    steps = [-last, 0, burn_in, last, 2 * last]
    places = [-1, 0, max(burn_in / last, LEAST_BURN_IN * (burn_in > 0)), 1, 2]
    scale = partial(np.interp, xp=steps, fp=places), partial(np.interp, xp=places, fp=steps)
    ax.set_xscale("function", functions=scale)
    ax.set(xlabel="step", xlim=(0, last), xticks=[0, burn_in, *[last] * (burn_in < 0.8 * last)])
    ax.xaxis.set_major_formatter(lambda step, _: EngFormatter(sep="")(float(f"{step:.3g}")))
