"""The report's plots, as functions of a summary and an optional matplotlib axis.

    ax = chainsweep.plots.efficiency(summary, against="h", dimension=100)

Each returns the axis. A keyword that names an axis of the summary (`sampler`, `target`,
`dimension`, `h` or a swept key) keeps that value or list of values. Where a plot needs one value,
it takes the largest dimension and the first of anything else. Hollow markers are not trusted.
"""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

import xarray as xr
from matplotlib.axes import Axes

from chainsweep.errors import InputError
from chainsweep.report.panels import accuracy, chains, curves, pairs, profiles, ratios
from chainsweep.report.panels import knobs as knob_panels
from chainsweep.report.study import panels as study
from chainsweep.report.study.view import StudyView
from chainsweep.report.typesetting.style import PAGE_WIDTH, WIDEST_PANEL, add_legend, journal_style
from chainsweep.report.view import View, records
from chainsweep.settings import unknown
from chainsweep.store.results import Results
from chainsweep.store.vocabulary import is_study

OF_A_STUDY = "`calibration`, `coverage`, `estimates` and `performance`"
_PARAMETERS = {
    "summary": "An experiment's summary, as `chainsweep.run` returns it.",
    "ax": "The axis to draw on, which is returned. Default: that of a new figure.",
    "against": "What the x axis shows: `dimension`, `h`, `acceptance`, `target` or a swept key.",
    "per": "`step`, `call` or `second`. Default: `call`, or `second` if a sampler makes no calls.",
    "measure": "Which quantity is drawn.",
    "method": "A sampler's label without its swept keys. Default: the one with most knobs.",
    "over": 'One knob or two, such as `("steps", "h")`. Default: the method\'s first two.',
    "curve": "Which to draw. Default: `mean_distance` if the summary has it, or else `tv_bound`.",
    "name": "The recorded quantity. Default: the first.",
    "results": "The results folder, from which the runs are read.",
    "where": "The value or values to keep of `sampler`, `target`, `dimension`, `h` or a swept key.",
}


def _public(panel: Callable[..., None], draw: Callable[..., None] | None = None) -> Any:
    draw = draw or panel
    _, _, *options = inspect.signature(draw).parameters.values()

    def plot(summary: xr.Dataset, ax: Axes | None = None, **where: Any) -> Axes:
        settings = {option.name: where.pop(option.name, option.default) for option in options}
        if is_study(summary):
            raise InputError(f"this is a simulation study's summary; its plots are {OF_A_STUDY}")
        view = View(summary)
        if wrong := [key for key in where if key not in view.cell_keys]:
            raise InputError(unknown("keyword", wrong[0], [*settings, *view.cell_keys]))
        view = view.where(**where)
        across = settings.get("against") == "target" or panel is ratios.comparison
        page = min(max(WIDEST_PANEL, len(view.targets) if across else 0), PAGE_WIDTH)
        return _drawn(lambda ax: draw(view, ax, **settings), ax, page)

    return _documented(plot, panel, options)


def _of_a_study(panel: Callable[..., None]) -> Any:
    _, _, *options = inspect.signature(panel).parameters.values()

    def plot(summary: xr.Dataset, ax: Axes | None = None, **where: Any) -> Axes:
        if not is_study(summary):
            raise InputError("this needs an experiment with `replicates`")
        settings = {option.name: where.pop(option.name, option.default) for option in options}
        view = StudyView(summary).where(**where)
        return _drawn(lambda ax: panel(view, ax, **settings), ax, WIDEST_PANEL)

    return _documented(plot, panel, options)


def _drawn(draw: Callable[[Axes], None], ax: Axes | None, page: float) -> Axes:
    if ax is not None:
        draw(ax)
        add_legend(ax, may_grow=False)
        return ax
    from matplotlib import pyplot  # so that a notebook shows it; reports never pay for this

    # Made outside the style, which would undo what pyplot sets to show figures in a notebook.
    figure = pyplot.figure(figsize=(page, 2.6), dpi=150, facecolor="w", layout="constrained")
    with journal_style():
        draw(ax := figure.add_subplot())
        add_legend(ax, may_grow=True)
    return ax


def _documented(plot: Any, panel: Callable[..., None], options: list[inspect.Parameter]) -> Any:
    *fixed, rest = (signature := inspect.signature(plot)).parameters.values()
    keywords = [option.replace(kind=option.KEYWORD_ONLY) for option in options]
    plot.__signature__ = signature.replace(parameters=[*fixed, *keywords, rest])
    plot.__name__ = plot.__qualname__ = panel.__name__
    entries = (f"{each.name}\n    {_PARAMETERS[each.name]}" for each in (*fixed, *keywords, rest))
    plot.__doc__ = "\n".join([inspect.getdoc(panel) or "", "\nParameters\n----------", *entries])
    return plot


def _from_runs(panel: Callable[[chains.Chains, Axes], None]) -> Any:
    def draw(view: View, ax: Axes, results: str | Path = "results") -> None:
        [cell] = records(view.narrowed(*view.setup_keys).leading)  # of the first sampler
        panel(chains.read_chains(view, cell, Results(Path(results))), ax)

    return _public(panel, draw)


acceptance = _public(curves.acceptance)
efficiency = _public(curves.efficiency)
jump_distance = _public(curves.jump_distance)
hit_times = _public(curves.hit_times)
censored_share = _public(curves.censored_share)
scaling = _public(curves.scaling)
comparison = _public(ratios.comparison)
profile = _public(profiles.profile)
spread = _public(profiles.spread)
error = _public(accuracy.error)
bias = _public(accuracy.bias)
knobs = _public(knob_panels.knobs)
mixing = _public(curves.mixing)
meeting_times = _public(pairs.meeting_times)
convergence = _public(pairs.convergence)
marginal = _public(chains.marginal)
trace = _from_runs(chains.trace)
autocorrelation = _from_runs(chains.autocorrelation)
ranks = _from_runs(chains.ranks)
radial = _from_runs(chains.radial)
calibration = _of_a_study(study.calibration)
coverage = _of_a_study(study.coverage)
estimates = _of_a_study(study.estimates)
performance = _of_a_study(study.performance)
