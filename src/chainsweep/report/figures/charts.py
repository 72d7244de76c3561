"""The figures that a report draws from the summary: which panels each has, and its caption."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from chainsweep.report.comparison import BY_ERROR, Comparison
from chainsweep.report.figures import captions
from chainsweep.report.figures.sheets import Panel, by_target, held, numbered, pages, sheet
from chainsweep.report.figures.shortlist import by_coupling, by_error, by_ess, shortlist
from chainsweep.report.formatting import listed
from chainsweep.report.panels import accuracy, curves, knobs, pairs, ratios
from chainsweep.report.panels.marks import is_categorical
from chainsweep.report.typesetting.page import Chart
from chainsweep.report.typesetting.style import PAGE_WIDTH, widen
from chainsweep.report.view import View
from chainsweep.summary.overall import METHOD

MOST_TARGETS, MOST_POINTS = 8, 64  # side by side, across a page
HOLLOW = "Hollow markers are not trusted."
BEST_H = "at each sampler's best h or, where none is trusted, at the h with most ESS (hollow)"


def overview(view: View) -> Iterator[Chart]:
    whole, (view, rest) = view, shortlist(view, by_ess(view), "cells")
    shown = "Acceptance, ESS and hit time" if view.has_hits else "Acceptance and ESS"
    notes = f"{BEST_H}. {captions.bands(view, view.leading)} {held(view, *view.swept_within)}"
    notes += f" {rest}"
    if not view.targets:
        caption = f"{shown} against dimension, {notes}"
        yield sheet(view, "overview", caption, _overview_panels(view, "dimension"))
        return
    caption = f"{shown} on each target at its largest dimension, {notes}"
    caption += f" {captions.absences(whole, view)}"
    for count, part in enumerate(_pages_of_targets(view, "sampler"), 1):
        grid = _overview_panels(part, "target")
        yield sheet(part, numbered("overview", count), caption, grid, 1, **_wide(part))


def comparison(view: View) -> Iterator[Chart]:
    compared = Comparison(view)
    if not compared.leads or view.cells["method"].nunique() < 2:
        return
    by = compared.yardsticks[0]
    leaders = compared.ordered(by)[METHOD].rename("method")
    view, rest = shortlist(view, leaders, "error" if by == BY_ERROR else "comparison")
    measures = [ratios.MEASURES[each] for each in compared.yardsticks]
    if "error" in measures and compared.rows.query("not is_baseline")["method_ratio"].isna().all():
        measures = ["error"]
    meanings = {
        "ess": "Relative ESS is the method's over the baseline's, with two standard errors.",
        "error": "The speed-up is the baseline's calls to a low error over the method's, with an"
        " interval over seeds (95% if they are six or more), and is"
        " hollow if the truth is too rough.",
    }
    caption = (
        f"Each method at its best setting, relative to {compared.baseline}; higher is better."
        f" {' '.join(meanings[each] for each in measures)} An arrow marks a bound, a dotted bar an"
        " interval with no end, and a cross a method with no result, for the reason in the table."
        f" {held(view, *view.swept_within)} {rest}"
    )
    if not view.targets:
        grid = [partial(ratios.comparison, view, measure=measure) for measure in measures]
        yield sheet(view, "comparison", caption, grid, 2, ratios.method_rows(view))
        return
    caption += f" Each target is at its largest dimension. {captions.absences(compared.view, view)}"
    for count, part in enumerate(_pages_of_targets(view, "method"), 1):
        grid = [partial(ratios.comparison, part, measure=measure) for measure in measures]
        legend = ratios.method_rows(part.across("target"))
        yield sheet(part, numbered("comparison", count), caption, grid, 1, legend, **_wide(part))


def swept(view: View) -> Iterator[Chart]:
    keys = [key for key in view.swept_within if len(view.values(key)) > 1]
    view, rest = shortlist(view, by_ess(view), "cells")
    for count, key in enumerate(keys, 1):
        others = (other for other in view.swept_within if other != key)
        caption = f"The effect of {key}, {BEST_H}. {captions.bands(view, view.leading)}"
        caption += f" {held(view, *others)} {rest}"
        if view.targets:
            panel = partial(curves.efficiency, against=key)
            yield from by_target(view, f"swept_{count}", caption, panel, bool, "a sampler")
            continue
        if view.across(key).cells["dimension"].nunique() > 1:
            caption += f" The dimension changes with {key}."
        points = len(view.values(key)) * view.cells["sampler"].nunique()
        is_crowded = is_categorical(view.cells[key]) and points > MOST_POINTS / 4
        layout: dict[str, Any] = {"columns": 1, "page": PAGE_WIDTH} if is_crowded else {}
        yield sheet(view, f"swept_{count}", caption, _overview_panels(view, key), **layout)


def scaling(view: View) -> Iterator[Chart]:
    def is_fitted(measure: str, part: View) -> bool:
        return part.narrowed(*part.swept).cells[f"{curves.MEASURES[measure][0]}_fitted"].any()

    view, rest = shortlist(view, by_ess(view), "cells")
    caption = (
        "The best of each measure over h, against dimension: ESS and hit time over trusted cells,"
        " and jump distance wherever it is well measured. Lines are the fitted power laws, with"
        " their slopes at the side. The band is two standard errors either way."
        f" {held(view, *view.swept_within)} {rest}"
    )
    if not view.targets:
        measures = [measure for measure in curves.MEASURES if is_fitted(measure, view)]
        if grid := [partial(_scaling_panel, measure, view) for measure in measures]:
            yield sheet(view, "scaling", caption, grid)
        return
    yield from by_target(
        view,
        "dimension",
        f"ESS against dimension, {BEST_H}. {captions.bands(view, view.leading)}"
        f" {held(view, *view.swept_within)} {rest}",
        curves.efficiency,
        lambda part: part.narrowed(*part.swept).cells["dimension"].nunique() > 1,
        "a second dimension",
    )
    for measure in curves.MEASURES:
        name = "scaling" if measure == "ess" else f"scaling_{measure}"
        panel, shown = partial(_scaling_panel, measure), partial(is_fitted, measure)
        yield from by_target(view, name, caption, panel, shown, "two usable dimensions")


def tuning(view: View) -> Iterator[Chart]:
    def has_curve(part: View) -> bool:
        return _has_choice_of_h(part) and bool((_stepped(part)["mean_esjd"] > 0).any())

    if not has_curve(view):
        return
    view = view.where(sampler=_stepped(view)["sampler"].unique())
    with_choice = view.cells.drop(view.leading.index)["sampler"]  # these have a curve, so go first
    leaders = by_ess(view).sort_values(key=lambda labels: ~labels.isin(with_choice), kind="stable")
    view, rest = shortlist(view, leaders, "cells")
    per = None if view.targets else view.cost
    notes = f"{captions.error_bands(view)} {held(view, *view.swept_within)} {rest}"
    on_ess = f"{HOLLOW} {captions.arrows(view, view.cells)}"
    on_jumps = "Jump distance needs less mixing than ESS, and is hollow only if badly measured."
    if (view.cells["mean_esjd"] == 0).any():
        on_jumps += " A cross on the x axis is a jump of 0: no seed moved."
    kinds: dict[str, tuple[Any, str]] = {
        "tuning": (
            partial(curves.efficiency, against="h", per=per),
            f"Efficiency against h. {on_ess}",
        ),
        "tuning_acceptance": (
            partial(curves.efficiency, against="acceptance", per=per),
            f"Efficiency against acceptance. {on_ess}",
        ),
        "tuning_esjd": (
            curves.jump_distance,
            f"Jump distance against h. {on_jumps}",
        ),
    }
    if view.targets:
        for name, (panel, caption) in kinds.items():
            drawn = _stepped if name == "tuning_acceptance" else _with_h
            caption += f" {notes}"
            yield from by_target(view, name, caption, panel, has_curve, "a choice of h", drawn)
        return
    parts = _some_dimensions(view)
    caption = (
        "Efficiency against h and against acceptance, and jump distance"
        f" against h. {on_ess} {on_jumps} {notes}"
    )
    grid = [partial(panel, part) for panel, _ in kinds.values() for part in parts]
    yield sheet(view, "tuning", caption, grid, len(parts) if len(parts) > 1 else 3)


def hits(view: View) -> Iterator[Chart]:
    def has_curve(part: View) -> bool:
        return (part.cells["sustained_hit"] > 0).any() and (
            against != "h" or _has_choice_of_h(part)
        )

    view, rest = shortlist(view, by_ess(view), "cells")
    censored = (view.cells["censored share"] > 0).any()
    against = "h" if _has_choice_of_h(view) else "dimension"
    if not (has_curve(view) and (against == "h" or censored)):
        return
    if against == "h":
        view = view.where(sampler=view.cells.dropna(subset="h")["sampler"].unique())
    share = "The censored share is that of seeds with no such time; a median that is censored"
    share += " is drawn at the run's length, under an arrow."
    caption = (
        "The median time from which the criterion holds for a whole window, with its quartiles"
        f" over seeds. {share if censored else 'No seed is censored.'} {HOLLOW}"
        f" {captions.zeros(view)} {held(view, *view.swept_within)} {rest}"
    )
    kinds: dict[str, Any] = {"hit_times": curves.hit_times}
    kinds |= {"censored_share": curves.censored_share} if censored else {}
    if view.targets:
        lack = "a hit time above 0" + " and a choice of h" * (against == "h")
        for name, kind in kinds.items():
            panel = partial(kind, against=against)
            yield from by_target(view, name, caption, panel, has_curve, lack)
        return
    parts = _some_dimensions(view) if against == "h" else [view]
    grid = [partial(kind, part, against=against) for kind in kinds.values() for part in parts]
    yield sheet(view, "hit_times", caption, grid, max(len(parts), 2))


def coupling(view: View) -> Iterator[Chart]:
    if not view.is_coupled:
        return
    view, rest = shortlist(view, by_coupling(view), "coupling")
    for count, part in enumerate(view.targets.values() or [view], 1):
        row, caption = _coupling_panels(part)
        caption += " at the h with which each sampler converges soonest."
        caption += (
            f" {captions.error_bands(view) * (len(row) > 1)} {held(part, *part.swept)} {rest}"
        )
        yield sheet(part, numbered("coupling", count), caption, row, 2)


def _coupling_panels(view: View) -> tuple[list[Panel], str]:
    meeting, mixing = partial(pairs.meeting_times, view), partial(curves.mixing, view)
    if "mean_distance" in view.summary:
        caption = "The mean distance between coupled chains, and the rate at which it falls,"
        return [partial(pairs.convergence, view), mixing], caption
    if view.cells["mixing_time"].isna().all():
        return [meeting], "Meeting times,"
    bounds = (
        partial(pairs.convergence, view, curve=name) for name in ("tv_bound", "wasserstein_bound")
    )
    return [meeting, mixing, *bounds], (
        "Meeting times, the time at which the total variation bound falls to 0.25 (the grey"
        " line), and the L-lag upper bounds,"
    )


def errors(view: View) -> Iterator[Chart]:
    def curves_of(part: View) -> pd.DataFrame:
        return accuracy.most_accurate(part.narrowed(*part.problem_keys))

    view, rest = shortlist(view, by_error(view, "method"), "cells")
    seeds = (
        "The median over seeds and its quartiles" if view.summary.sizes["seed"] > 1 else "One seed"
    )
    caption = (
        "The largest squared error of a running mean or variance, in units of that quantity's"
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
    caption += f" {rest}"
    yield from _by_problem(view, "error", caption, accuracy.error, curves_of, "a known truth")


def biases(view: View) -> Iterator[Chart]:
    def points_of(part: View) -> pd.DataFrame:
        return part.narrowed(*part.problem_keys).cells.dropna(subset=["step", "squared_bias"])

    if not len(biased := view.cells[view.cells["biased"] == 1]):
        return
    view, lack = view.where(sampler=biased["sampler"].unique()), "a truth and a biased sampler"
    view, rest = shortlist(view, by_error(view, "sampler"), "cells")
    measured = [len(points_of(part)) for part in view.targets.values()]
    side_by_side = 1 < len(measured) <= MOST_TARGETS and {*measured} == {1}
    caption = (
        "The largest squared bias of a mean or a variance, on the same scale,"
        f" {'on each target' if side_by_side else 'against the step size used'}, with a 95%"
        " interval over seeds. A hollow marker over an arrow is only an upper bound, where the bias"
        f" cannot be told from noise, or the chains have not forgotten their start. {rest}"
    )
    if side_by_side:
        caption += f" Sweep h to see it against the step size. {held(view, *view.swept_within)}"
        yield sheet(view, "bias", caption, [partial(accuracy.bias_by_target, view)], **_wide(view))
    else:
        caption += f" {captions.truth(view)}"
        yield from _by_problem(view, "bias", caption, accuracy.bias, points_of, lack)


def _by_problem(
    view: View, name: str, caption: str, panel: Any, cells_of: Any, lack: str
) -> Iterator[Chart]:
    """A panel for each target, or else for a few dimensions, where `cells_of` finds any."""
    caption += f" {held(view, *view.swept_within)}"
    if view.targets:
        yield from by_target(
            view, name, caption, panel, lambda at: len(cells_of(at)), lack, cells_of
        )
    elif shown := [(at, cells) for at in _some_dimensions(view) if len(cells := cells_of(at))]:
        named = pd.concat(cells for _, cells in shown).sort_index()
        yield sheet(view, name, caption, [partial(panel, part) for part, _ in shown], legend=named)


def settings(view: View) -> Iterator[Chart]:
    """For each method with a knob other than h, its efficiency over its knobs."""
    samplers = view.cells.drop_duplicates("sampler")
    if (with_knobs := samplers[samplers["method"].duplicated(keep=False)]).empty:
        return
    view, count = view.where(sampler=with_knobs["sampler"]), 0
    part, rest = shortlist(view, by_ess(view).map(view.methods).rename("method"), "cells")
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
        return {*over} <= {*knobs.varied(part.narrowed(*part.problem_keys), method)}

    def panel(part: View, ax: Axes) -> None:
        knobs.knobs(part, ax, method, over, knobs.usual_measure(view))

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
    caption += f" {held(view, *view.swept_within)} {rest}"
    nobody = view.cells[:0]
    if view.targets:
        lack = "these settings"
        yield from by_target(view, name, caption, panel, has_knobs, lack, lambda _: nobody)
    elif grid := [partial(panel, part) for part in _some_dimensions(view) if has_knobs(part)]:
        yield sheet(view, name, caption, grid, legend=nobody)


def _overview_panels(view: View, against: str) -> list[Panel]:
    kinds: list[Any] = [curves.acceptance, curves.efficiency]
    if against == "target" and view.cost != "call" and view.cells["mean_ess_per_call"].count():
        kinds.insert(1, partial(curves.efficiency, per="call"))  # most targets are judged by this
    if view.has_hits:
        kinds.append(curves.hit_times)
    return [partial(kind, view, against=against) for kind in kinds]


def _pages_of_targets(view: View, kind: str) -> list[View]:
    """Each target has a point for every `sampler`, or for every `method`."""
    most = min(max(MOST_POINTS // view.cells[kind].nunique(), 1), MOST_TARGETS)
    return [view.where(target=page) for page in pages(list(view.targets), most)]


def _wide(view: View) -> dict[str, Any]:
    """The layout of panels that have targets side by side."""
    return {"height": 1.45, "page": min(PAGE_WIDTH, 2 + 1.5 * len(view.targets))}


def _scaling_panel(measure: str, view: View, ax: Axes) -> None:
    widen(ax, right=-0.42)
    curves.scaling(view, ax, measure)
    fits: list[Any] = [line for line in ax.lines if line.get_gid() == "fit"]
    fits.sort(key=lambda line: -line.get_xydata()[-1, 1])
    for count, line in enumerate(fits):
        up = 1 - (count + 0.5) / max(len(fits), 10)
        shared: dict[str, Any] = {"color": line.get_color(), "transform": ax.transAxes}
        ax.add_artist(Line2D([1.05], [up], marker=line.get_marker(), ms=3, clip_on=False, **shared))
        ax.text(1.1, up, str(line.get_label()).split()[-1], fontsize=7, va="center", **shared)


def _has_choice_of_h(view: View) -> bool:
    return len(view.cells) > len(view.leading)


def _stepped(view: View) -> pd.DataFrame:
    return view.cells.dropna(subset="step")


def _with_h(view: View) -> pd.DataFrame:
    return view.cells.dropna(subset="h")


def _some_dimensions(view: View) -> list[View]:
    """The smallest, the middle one and the largest."""
    view = view.narrowed(*view.swept)
    values = sorted(set(view.cells["dimension"]))
    chosen = sorted({values[0], values[len(values) // 2], values[-1]})
    return [view.where(dimension=dimension) for dimension in chosen]
