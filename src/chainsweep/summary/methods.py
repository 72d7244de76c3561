"""Methods, each at its best setting, compared on each problem and over all of them.

A method is the samplers that one entry's swept keys make. Its knobs and h are chosen together, just
as `best.py` chooses h alone, so that a method gains no luck from being tried at many settings.
"""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from chainsweep.store.vocabulary import UNKNOWN_DIMENSION
from chainsweep.summary import measures
from chainsweep.summary.bare import METHOD, BareSummary, largest_at, renamed
from chainsweep.summary.best import places
from chainsweep.summary.error import at_least_error
from chainsweep.summary.measures import Choice, held_out_mean

DEFAULT_BASELINE = "nuts"
FEW_PROBLEMS = 8  # which can be taken in one by one
Answers = dict[str, Any]
UNUSABLE = ("absent", "failed", "pending", "untrusted")  # the outcomes that have a reason


class Methods:
    """Lays all the cells of each method along `h`, so that choosing an h chooses a setting too."""

    def __init__(self, summary: BareSummary) -> None:
        self.codes, self.names = pd.factorize(summary["method"].values)
        members = [np.flatnonzero(self.codes == code) for code in range(len(self.names))]
        most = max(map(len, members))
        # A method with fewer settings repeats them, which changes no choice.
        samplers = np.repeat([np.resize(at, most) for at in members], summary.sizes["h"], axis=1)
        self.layout = {
            "sampler": xr.Variable((METHOD, "cell"), samplers),
            "h": xr.Variable("cell", np.tile(np.arange(summary.sizes["h"]), most)),
        }
        self.has_knobs, self.cells = most > 1, summary["trusted"].sizes

    def __call__(self, values: xr.Variable) -> xr.Variable:
        """Values of cells, or of setups, with the dims `method_name` and `h`."""
        whole = values.set_dims({**self.cells, **values.sizes})
        return renamed(whole.isel(self.layout), {"cell": "h"})

    def marks(self, position: xr.Variable) -> xr.Variable:
        """Whether each cell is at its method's position."""
        numbers = np.arange(self.cells["sampler"] * self.cells["h"])
        cells = xr.Variable(("sampler", "h"), numbers.reshape(self.cells["sampler"], -1))
        chosen = self(cells).isel(h=position)
        return chosen.isel({METHOD: xr.Variable("sampler", self.codes)}) == cells


def methods(summary: BareSummary, named_baseline: str) -> Answers:
    """The summary's variables on methods. The file's `baseline` may be empty."""
    grouped = Methods(summary)
    baseline = _baseline(named_baseline, summary, grouped)
    is_run = summary["in_grid"]
    is_posed = (is_run.any("h") | (summary["absent_reason"] != "")).any("sampler")
    is_posed = is_posed & (summary["dimension_value"] != UNKNOWN_DIMENSION)
    has_truth = (summary["truth"] != "").any("sampler")
    by_ess, efficiency = _by_ess(summary, grouped, baseline)
    by_error, error = _by_error(summary, grouped, baseline)
    outcome = error["method_error_outcome"]
    error["method_error_outcome"] = outcome.where(has_truth | (outcome == "absent"), "no truth")
    is_judged = has_truth & ~summary["truth_too_rough"].any("sampler")

    costs = error["method_calls_to_low_error"]
    ranks = places(efficiency["method_ess_per_call"], METHOD)
    budgets = summary["budget"].fillna(0).where(is_run.any("h"))
    error_ranks = _error_places(costs, error["method_last_error"], budgets).where(is_judged)
    error_leads = bool(summary["budget"].notnull().any() and (is_judged & costs.notnull()).any())
    error_leads &= int(is_posed.sum()) <= max(FEW_PROBLEMS, 2 * int(has_truth.sum()))

    # The best setting by the leading measure; else by the other one; else that with the most ESS.
    setting = largest_at(grouped(summary["total_ess"].fillna(-1).where(is_run, -2)), "h")
    nearest = grouped(summary["best_h_reason"]).isel(h=setting)
    for choice in (by_ess, by_error) if error_leads else (by_error, by_ess):
        setting = choice.on_all.where(choice.trusted.any("h"), setting)
    is_best_setting = grouped.marks(setting).any("h") & is_run.any("h")
    is_unusable = xr.DataArray(efficiency["method_outcome"]).isin(UNUSABLE).variable
    labels = grouped(summary["sampler_value"].astype(object))
    answers = {
        METHOD: xr.Variable(METHOD, np.array(grouped.names, object)),
        "is_baseline": xr.Variable(METHOD, np.arange(len(grouped.names)) == baseline),
        "ranked_by_error": xr.Variable(METHOD, np.full(len(grouped.names), error_leads)),
        "is_best_setting": is_best_setting,
        "is_best_by_error": grouped.marks(by_error.on_all) & summary["has_every_curve"],
        "method_reason": nearest.where(is_unusable, ""),
        "method_sampler": by_ess.of_cell(labels).fillna(""),
        "method_error_sampler": by_error.of_cell(labels).fillna(""),
        "method_rank": ranks,
        "method_error_rank": error_ranks,
    }
    ranked = overall(ranks, efficiency["method_outcome"], is_posed)
    answers |= {f"overall_{name}": values for name, values in ranked.items()}
    ranked = overall(error_ranks, error["method_error_outcome"], is_posed & is_judged)
    answers |= {f"overall_error_{name}": values for name, values in ranked.items()}
    return answers | efficiency | error


def _baseline(named: str, summary: BareSummary, grouped: Methods) -> int:
    """The method of that name; or else the first that is `nuts`, whatever its label."""
    names, titles = list(grouped.names), summary["sampler_title"]
    if named in names:
        return names.index(named)
    is_default = (titles == DEFAULT_BASELINE).any(set(titles.dims) - {"sampler"}).values
    codes = grouped.codes[is_default].tolist() or [0]
    return next((code for code in codes if names[code] == DEFAULT_BASELINE), codes[0])


def _error_places(costs: xr.Variable, last_errors: xr.Variable, budgets: xr.Variable) -> Any:
    """Rank methods by their cost to a low error. Those that never reached one come last.

    Among those, the last errors decide, if all had the same budget.
    """
    is_low = costs < np.inf
    least, most = budgets.min("sampler"), budgets.max("sampler")
    comparable = (costs == np.inf) & (least == most) & (least > 0)
    later = places(-last_errors.where(comparable), METHOD) + is_low.sum(METHOD)
    return places(-costs.where(is_low), METHOD).fillna(later)


def _outcome(summary: BareSummary, grouped: Methods, **found: xr.Variable) -> xr.Variable:
    """The first word that fits any of a method's cells. `found` come before the usual ones."""
    is_run = summary["in_grid"]
    words = {name.replace("_", " "): cells for name, cells in found.items()}
    words |= {"pending": summary["pending_seeds"] > 0}
    words |= {"untrusted": is_run & (summary["failed_seeds"] == 0), "failed": is_run}
    fits = [grouped(cells).any("h") for cells in words.values()]
    first = np.select([each.values for each in fits], list(words), "absent")
    return fits[0].copy(data=first.astype(object))


def _by_ess(summary: BareSummary, grouped: Methods, baseline: int) -> tuple[Choice, Answers]:
    exact = summary["trusted"] & (summary["biased"] == 0)
    counts = exact & summary["mean_ess_per_call"].notnull()
    measure = measures.ess_per_call(summary)
    measure = measure._replace(values=grouped(measure.values))
    choice = measure.choose(grouped(counts))
    mean, error = held_out_mean(choice, measure, measures.chances(choice, measure))
    is_run = grouped(summary["in_grid"])
    all_biased = ~(is_run & grouped(summary["biased"] == 0)).any("h") & is_run.any("h")
    outcome = _outcome(summary, grouped, ok=counts, no_calls=exact)

    base, base_error = mean.isel({METHOD: baseline}), error.isel({METHOD: baseline})
    ratio_error = mean / base * xr.ufuncs.hypot(error / mean, base_error / base)
    ratio_error[{METHOD: baseline}] = 0 * base  # it is 1 exactly
    return choice, {
        "method_h": choice.of_cell(grouped(summary["cell_h"])),
        "method_ess_per_call": mean,
        "method_ess_per_call_se": error,
        "method_is_lower_bound": choice.of_cell(grouped(summary["mean_is_lower_bound"])) == 1,
        "method_ratio": mean / base,
        "method_ratio_se": ratio_error,
        "method_outcome": outcome.where(~all_biased, "biased"),
    }


def _by_error(summary: BareSummary, grouped: Methods, baseline: int) -> tuple[Choice, Answers]:
    """Each sampler's best h by error, and each method's best setting."""
    choice, found = at_least_error(summary)
    answers = {f"best_{name}": values for name, values in found.items()}
    if grouped.has_knobs:
        choice, found = at_least_error(summary, grouped)
    else:  # each sampler is a method, and to choose again would be slow
        choice = Choice(*(renamed(part, {"sampler": METHOD}) for part in choice))
        found = {name: renamed(values, {"sampler": METHOD}) for name, values in found.items()}
    answers |= {f"method_{name}": values for name, values in found.items()}
    calls, low, high = (found[f"calls_to_low_error{end}"] for end in ("", "_low", "_high"))
    finished = summary["in_grid"] & (summary["failed_seeds"] + summary["pending_seeds"] == 0)
    no_calls = finished & (summary["least_calls"] == 0)
    outcome = _outcome(summary, grouped, ok=summary["has_every_curve"], no_calls=no_calls)
    outcome = outcome.where(outcome != "untrusted", "too short").where(calls != np.inf, "censored")

    # Each side of the ratio's interval adds, in squares and on a log scale, the sides of the two.
    ratio = calls.isel({METHOD: baseline}) / calls
    ratio = ratio.where((ratio > 0) & (ratio < np.inf))
    below, above = xr.ufuncs.log(calls / low), xr.ufuncs.log(high / calls)
    down = xr.ufuncs.hypot(above, below.isel({METHOD: baseline}))
    up = xr.ufuncs.hypot(below, above.isel({METHOD: baseline}))
    down[{METHOD: baseline}] = up[{METHOD: baseline}] = 0
    return choice, answers | {
        "method_error_ratio": ratio,
        "method_error_ratio_low": ratio * xr.ufuncs.exp(-down),
        "method_error_ratio_high": ratio * xr.ufuncs.exp(up),
        "method_error_outcome": outcome,
    }


def overall(places: xr.Variable, outcomes: xr.Variable, counts: xr.Variable) -> Answers:
    """Each method's `rank`, `mean_place` and number of `failures`, over the problems in `counts`.

    `places` start from 1. They are NaN where a method has no result, and `outcomes` say why.
    Averaging only where it has one would reward it for failing where it is weak, so it takes last
    place there. Its own mean place then cannot fall, and no rival's can rise.
    """
    problems, places = list(counts.dims), places.where(counts)
    has_result = places.notnull().any(problems)
    is_outsider = (outcomes == "biased") | (outcomes == "no calls")  # the measure does not apply
    competes = (has_result | ~is_outsider.any(problems)) & has_result.any()
    filled = places.fillna(competes.sum()).where(counts & competes)
    # Every target weighs the same, however many dimensions it was run at.
    mean = filled.mean("dimension").mean([dim for dim in problems if dim != "dimension"]).round(9)
    failures = (counts & (places.isnull() | (outcomes == "censored"))).sum(problems).where(competes)
    rival, rival_failures = (renamed(each, {METHOD: "rival"}) for each in (mean, failures))
    ahead = (rival < mean) | ((rival == mean) & (rival_failures < failures))
    return {
        "rank": (1 + ahead.sum("rival")).where(competes),
        "mean_place": mean,
        "failures": failures,
    }
