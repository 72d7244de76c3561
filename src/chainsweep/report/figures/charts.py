"""The figures that a report draws from the summary: which panels each has, and its caption."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from chainsweep.report.comparison import BY_ERROR, BY_ESS, MethodComparison
from chainsweep.report.figures import captions, sheets
from chainsweep.report.figures.sheets import Panel, Quantity, panel_per_problem, shortlist
from chainsweep.report.formatting import listed
from chainsweep.report.panels import accuracy, curves, knobs, pairs, profiles, ratios
from chainsweep.report.panels.marks import is_categorical
from chainsweep.report.typesetting.page import Chart
from chainsweep.report.typesetting.style import widen
from chainsweep.report.view import View
from chainsweep.summary.bare import METHOD

HOLLOW = "Hollow markers are not trusted."
BEST_H = "at each sampler's best h or, where none is trusted, at the h with most ESS (hollow)"
RATIO_MEANINGS = {
    BY_ESS: "Relative ESS is the method's over the baseline's, with two standard errors.",
    BY_ERROR: "The speed-up is the baseline's cost to a low error over the method's, with an"
    " interval over seeds (95% if they are six or more), and is hollow if the truth is too rough.",
}


def overview(view: View) -> Iterator[Chart]:
    part, rest = shortlist(view, sheets.by_ess(view))
    shown = "Acceptance, ESS and hit time" if part.has_hits else "Acceptance and ESS"
    caption = f"{shown} against {view.problem_axis}, {BEST_H}. {captions.bands(part, part.leading)}"
    kinds: list[Any] = [curves.acceptance, curves.efficiency, *[curves.hit_times] * part.has_hits]
    if len(part.targets) > 1 and part.cost != "call" and part.cells["mean_ess_per_call"].count():
        kinds.insert(1, partial(curves.efficiency, per="call"))  # most targets are judged by this
    row = [partial(kind, against=view.problem_axis) for kind in kinds]
    caption += f" {rest} {captions.targets(view, part)}"
    yield from sheets.problems_on_x_axis(part, "overview", caption, row)


def profile(view: View) -> Iterator[Chart]:
    compared = MethodComparison(view)
    if not compared.spread_leads or view.cells["method"].nunique() < 2:
        return
    by = compared.measures[0]
    leaders = compared.ordered(by)[METHOD].rename("method")
    part, rest = shortlist(view, leaders, "error" if by == BY_ERROR else "comparison", None)
    caption = (
        "Left, a performance profile: the share of problems on which a method is within a factor"
        " of the best, among those where any has a result. A curve starts at the share that its"
        " method wins, and ends at the share that it solves. Right, each method's ratios to"
        f" {compared.baseline} in order, where both have a result. Higher is better. {rest}"
    )
    kinds = profiles.profile, profiles.spread
    grid = [(partial(kind, measure=at.key), part) for at in compared.measures for kind in kinds]
    yield sheets.figure(part, "profile", caption, grid, ratios.method_rows(part, by), columns=2)


def comparison(view: View) -> Iterator[Chart]:
    compared = MethodComparison(view)
    if not compared.leads or view.cells["method"].nunique() < 2:
        return
    by, measures = compared.measures[0], compared.measures
    leaders = compared.ordered(by)[METHOD].rename("method")
    part, rest = shortlist(view, leaders, "error" if by == BY_ERROR else "comparison")
    if BY_ERROR in measures and compared.rows.query("not is_baseline")["method_ratio"].isna().all():
        measures = [BY_ERROR]
    caption = (
        f"Each method at its best setting, relative to {compared.baseline}; higher is better."
        f" {' '.join(RATIO_MEANINGS[each] for each in measures)} An arrow marks a bound, a dotted"
        " bar an interval with no end, and a cross a method with no result, for the reason in the"
        f" table. {rest} {captions.targets(view, part)}"
    )
    row = [partial(ratios.comparison, measure=each.key) for each in measures]
    legend = partial(ratios.method_rows, by=by)
    yield from sheets.problems_on_x_axis(part, "comparison", caption, row, legend, "method")


def swept(view: View) -> Iterator[Chart]:
    keys = [key for key in view.swept_within if len(view.values(key)) > 1]
    for count, key in enumerate(keys, 1):
        part, rest = shortlist(view, sheets.by_ess(view), free=key)
        caption = f"The effect of {key}, {BEST_H}. {captions.bands(part, part.leading)} {rest}"
        if any(at.across(key).cells["dimension"].nunique() > 1 for at in part.targets.values()):
            caption += f" The dimension changes with {key}."
        quantities = [
            Quantity("", partial(curves.acceptance, against=key)),
            Quantity(f"swept_{count}", partial(curves.efficiency, against=key)),
            Quantity("", partial(curves.hit_times, against=key), lambda at: at.has_hits),
        ]
        points = len(part.values(key)) * part.cells["sampler"].nunique()
        is_crowded = is_categorical(part.cells[key]) and points > sheets.MOST_POINTS / 4
        yield from panel_per_problem(part, quantities, caption, "a sampler", False, is_crowded)


def scaling(view: View) -> Iterator[Chart]:
    def has_dimensions(part: View) -> bool:
        return part.narrowed(*part.swept).cells["dimension"].nunique() > 1

    def is_fitted(measure: str, part: View) -> bool:
        return part.narrowed(*part.swept).cells[f"{curves.MEASURES[measure][0]}_fitted"].any()

    view, rest = shortlist(view, sheets.by_ess(view))
    if view.problem_axis != "dimension":  # or else the overview shows this
        caption = f"ESS against dimension, {BEST_H}. {captions.bands(view, view.leading)} {rest}"
        ess = Quantity("dimension", curves.efficiency, has_dimensions)
        yield from panel_per_problem(view, [ess], caption, "a second dimension")
    caption = (
        "The best of each measure over h, against dimension: ESS and hit time over trusted cells,"
        " and jump distance wherever it is well measured. Lines are the fitted power laws, with"
        f" their slopes at the side. The band is two standard errors either way. {rest}"
    )
    quantities = [
        Quantity(name, partial(_scaling_panel, measure), partial(is_fitted, measure))
        for measure, name in [("ess", "scaling"), ("esjd", "scaling_esjd"), ("hit", "scaling_hit")]
    ]
    yield from panel_per_problem(view, quantities, caption, "two usable dimensions", False)


def tuning(view: View) -> Iterator[Chart]:
    def has_curve(part: View) -> bool:
        return part.has_choice_of_h and bool((having("step", part)["mean_esjd"] > 0).any())

    def having(column: str, part: View) -> pd.DataFrame:
        return part.cells.dropna(subset=column)

    if not has_curve(view):
        return
    view = view.where(sampler=having("step", view)["sampler"].unique())
    with_choice = view.cells.drop(view.leading.index)["sampler"]  # these have a curve, so go first
    leaders = sheets.by_ess(view).sort_values(
        key=lambda labels: ~labels.isin(with_choice), kind="stable"
    )
    view, rest = shortlist(view, leaders)
    on_ess = f"{HOLLOW} {captions.arrows(view, view.cells)}"
    on_jumps = "Jump distance needs less mixing than ESS, and is hollow only if badly measured."
    if (view.cells["mean_esjd"] == 0).any():
        on_jumps += " A cross on the x axis is a jump of 0: no seed moved."
    with_h, with_step = partial(having, "h"), partial(having, "step")
    by_h, by_rate = (partial(curves.efficiency, against=x) for x in ("h", "acceptance"))
    rate_title, jump_title = "Efficiency against acceptance.", "Jump distance against h."
    quantities = [
        Quantity("tuning", by_h, has_curve, "Efficiency against h.", on_ess, with_h),
        Quantity("tuning_acceptance", by_rate, has_curve, rate_title, on_ess, with_step),
        Quantity("tuning_esjd", curves.jump_distance, has_curve, jump_title, on_jumps, with_h),
    ]
    notes = f"{captions.error_bands(view)} {rest}"
    yield from panel_per_problem(view, quantities, notes, "a choice of h")


def hits(view: View) -> Iterator[Chart]:
    def has_curve(part: View) -> bool:
        return (part.cells["sustained_hit"] > 0).any() and (part.has_choice_of_h or not by_h)

    view, rest = shortlist(view, sheets.by_ess(view))
    by_h, censored = view.has_choice_of_h, (view.cells["censored share"] > 0).any()
    if not (has_curve(view) and (by_h or censored)):
        return
    if by_h:
        view = view.where(sampler=view.cells.dropna(subset="h")["sampler"].unique())
    share = "The censored share is that of seeds with no such time; a median that is censored"
    share += " is drawn at the run's length, under an arrow."
    caption = (
        "The median time from which the criterion holds for a whole window, with its quartiles"
        f" over seeds. {share if censored else 'No seed is censored.'} {HOLLOW}"
        f" {captions.zeros(view)} {rest}"
    )
    quantities = [
        Quantity(panel.__name__, partial(panel, against="h" if by_h else "dimension"), has_curve)
        for panel in [curves.hit_times, *[curves.censored_share] * bool(censored)]
    ]
    lack = "a hit time above 0" + " and a choice of h" * by_h
    yield from panel_per_problem(view, quantities, caption, lack, by_dimension=by_h)


def coupling(view: View) -> Iterator[Chart]:
    if not view.is_coupled:
        return
    view, rest = shortlist(view, sheets.in_turns(view.fastest), "coupling")
    for count, part in enumerate(view.targets.values(), 1):
        row, caption = _coupling_panels(part)
        caption += " at the h with which each sampler converges soonest."
        caption += f" {captions.error_bands(view) * (len(row) > 1)} {rest}"
        grid = [(panel, part) for panel in row]
        name = sheets.numbered("coupling", count)
        yield sheets.figure(part, name, caption, grid, part.cells, columns=2)


def _coupling_panels(view: View) -> tuple[list[Panel], str]:
    if "mean_distance" in view.summary:
        caption = "The mean distance between coupled chains, and the rate at which it falls,"
        return [pairs.convergence, curves.mixing], caption
    if view.cells["mixing_time"].isna().all():
        return [pairs.meeting_times], "Meeting times,"
    bounds = (partial(pairs.convergence, curve=name) for name in ("tv_bound", "wasserstein_bound"))
    return [pairs.meeting_times, curves.mixing, *bounds], (
        "Meeting times, the time at which the total variation bound falls to 0.25 (the grey"
        " line), and the L-lag upper bounds,"
    )


def errors(view: View) -> Iterator[Chart]:
    def curves_of(part: View) -> pd.DataFrame:
        return accuracy.most_accurate(part.one_problem)

    view, rest = shortlist(view, sheets.by_error(view, "method"))
    has_seeds = view.summary.sizes["seed"] > 1
    seeds = "The median over seeds and its quartiles" if has_seeds else "One seed"
    caption = (
        f"The {view.error_measure}, in units of that quantity's"
        f" variance, against cost. {seeds}, for each method at the setting that reaches the dotted"
        " line soonest, or else ends nearest to it. A hollow marker on the x axis is what its"
        f" burn-in and tuning cost beforehand. {captions.truth(view)}"
    )
    best = accuracy.most_accurate(view)
    if (best["final_squared_error"] > accuracy.LARGEST_ERROR / 2).any():
        caption += " An arrow at the top is a method whose error ends near 100 or above it."
    if len(view.cells) > len(best):
        caption += " These seeds also chose the setting, so the table's costs are the fairer ones."
    if callless := list(view.cells[view.cells["usual calls"] == 0]["method"].unique()):
        caption += f" Making no calls, {listed(callless, len(callless))} cannot be shown."
    error = Quantity("error", accuracy.error, lambda at: len(curves_of(at)), legend=curves_of)
    yield from panel_per_problem(view, [error], f"{caption} {rest}", "a known truth")


def biases(view: View) -> Iterator[Chart]:
    def points_of(part: View) -> pd.DataFrame:
        return part.one_problem.cells.dropna(subset=["step", "squared_bias"])

    if not len(biased := view.cells[view.cells["biased"] == 1]):
        return
    view = view.where(sampler=biased["sampler"].unique())
    view, rest = shortlist(view, sheets.by_error(view, "sampler"))
    measured = [len(points_of(part)) for part in view.targets.values()]
    side_by_side = 1 < len(measured) <= sheets.MOST_TARGETS and {*measured} == {1}
    caption = (
        "The largest squared bias of a mean or a variance, on the same scale,"
        f" {'on each target' if side_by_side else 'against the step size used'}, with a 95%"
        " interval over seeds. A hollow marker over an arrow is only an upper bound, where the bias"
        f" cannot be told from noise, or the chains have not forgotten their start. {rest}"
    )
    if side_by_side:
        caption += " Sweep h to see it against the step size."
        yield from sheets.problems_on_x_axis(view, "bias", caption, [accuracy.biases])
    else:
        bias = Quantity("bias", accuracy.bias, lambda at: len(points_of(at)), legend=points_of)
        caption += f" {captions.truth(view)}"
        yield from panel_per_problem(view, [bias], caption, "a truth and a biased sampler")


def settings(view: View) -> Iterator[Chart]:
    """For each method with a knob other than h, its efficiency over its knobs."""
    samplers = view.cells.drop_duplicates("sampler")
    if (with_knobs := samplers[samplers["method"].duplicated(keep=False)]).empty:
        return
    view, count = view.where(sampler=with_knobs["sampler"]), 0
    part, rest = shortlist(view, sheets.by_ess(view).map(view.methods).rename("method"))
    for method in part.cells["method"].unique():
        if (offered := knobs.varied(part, method)) in ([], ["h"]):
            continue
        own = knobs.of_method(part, method)
        for over in knobs.sections(offered):
            count += 1
            yield from _knob_charts(own, f"knobs_{count}", method, over, offered, rest)


def _knob_charts(
    view: View, name: str, method: str, over: tuple[str, ...], offered: list[str], rest: str
) -> Iterator[Chart]:
    def has_knobs(part: View) -> bool:
        return {*over} <= {*knobs.varied(part.one_problem, method)}

    caption = f"{method} over {listed(over)}" + ", at the best h" * ("h" in {*offered} - {*over})
    caption += ". The best setting is framed."
    if len(over) == 1:
        caption += f" {captions.error_bands(view)} {HOLLOW}"
        caption += f" {captions.arrows(view, view.cells)}"
    else:
        caption += (
            " Darker is better, within each panel. A hatched setting is not trusted, or never"
            " reached a low error; ≤ marks an ESS too small to measure."
        )
    if others := [knob for knob in offered if knob not in (*over, "h")]:
        caption += f" Only the best setting's {listed(others)} is shown, as each title says."
    panel = partial(knobs.knobs, method=method, over=over, measure=knobs.usual_measure(view))
    quantity = Quantity(name, panel, has_knobs, legend=lambda part: part.cells[:0])
    yield from panel_per_problem(view, [quantity], f"{caption} {rest}", "these settings")


def _scaling_panel(measure: str, view: View, ax: Axes) -> None:
    """`curves.scaling`, with each slope written beside the panel."""
    widen(ax, right=-0.42)
    curves.scaling(view, ax, measure)
    fits: list[Any] = [line for line in ax.lines if line.get_gid() == "fit"]
    fits.sort(key=lambda line: -line.get_xydata()[-1, 1])
    for count, line in enumerate(fits):
        up = 1 - (count + 0.5) / max(len(fits), 10)
        shared: dict[str, Any] = {"color": line.get_color(), "transform": ax.transAxes}
        ax.add_artist(Line2D([1.05], [up], marker=line.get_marker(), ms=3, clip_on=False, **shared))
        ax.text(1.1, up, str(line.get_label()).split()[-1], fontsize=7, va="center", **shared)
