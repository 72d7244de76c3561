"""Methods, each at its best setting, compared on each problem and over all of them.

A method is the samplers that one entry's swept keys make. Its knobs and h are chosen together, just
as `best.py` chooses h alone, so that a method gains no luck from being tried at many settings.
"""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from chainsweep.summary import measures
from chainsweep.summary.best import places
from chainsweep.summary.best_error import BY_ERROR, at_least_error, can_be_judged
from chainsweep.summary.known import Known, is_among, largest_at, renamed
from chainsweep.summary.measures import Choice, choose, held_out_mean
from chainsweep.summary.overall import METHOD, overall

DEFAULT_BASELINE = "nuts"
UNUSABLE = ("absent", "failed", "pending", "untrusted")  # the outcomes that have a reason


class Methods:
    """Lays all the cells of each method along `h`, so that choosing an h chooses a setting too."""

    def __init__(self, summary: Known) -> None:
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

    def at(self, values: xr.Variable, position: xr.Variable) -> xr.Variable:
        return self(values).isel(h=position)

    def marks(self, position: xr.Variable) -> xr.Variable:
        """Whether each cell is at its method's position."""
        numbers = np.arange(self.cells["sampler"] * self.cells["h"])
        cells = xr.Variable(("sampler", "h"), numbers.reshape(self.cells["sampler"], -1))
        return self.of_samplers(self.at(cells, position)) == cells

    def of_samplers(self, values: xr.Variable) -> xr.Variable:
        return values.isel({METHOD: xr.Variable("sampler", self.codes)})


def methods(summary: Known, named_baseline: str) -> dict[str, Any]:
    """The summary's variables on methods. The file's `baseline` may be empty."""
    grouped = Methods(summary)
    baseline = _baseline(named_baseline, summary, grouped)
    is_run = summary["status"].isel(seed=0) != "absent"
    is_posed = (is_run.any("h") | (summary["absent_reason"] != "")).any("sampler")
    has_truth = (summary["truth"] != "").any("sampler")
    is_rough = summary["truth_too_rough"].any("sampler")
    by_ess, efficiency = _by_ess(summary, grouped, is_run, baseline)
    by_error, error = _by_error(summary, grouped, is_run, baseline)
    outcome = error["method_error_outcome"]
    error["method_error_outcome"] = outcome.where(has_truth | (outcome == "absent"), "no truth")
    is_judged = has_truth & ~is_rough

    costs = error["method_calls_to_low_error"]
    ranks = places(efficiency["method_ess_per_call"], METHOD)
    budgets = summary["budget"].fillna(0).where(is_run.any("h"))
    error_ranks = _error_places(costs, error["method_last_error"], budgets).where(is_judged)
    error_leads = bool(summary["budget"].notnull().any() and (is_judged & costs.notnull()).any())

    # The best setting by the leading measure; else by the other one; else that with the most ESS.
    setting = largest_at(grouped(summary["total_ess"].fillna(-1).where(is_run, -2)), "h")
    nearest = grouped.at(summary["best_h_reason"], setting)
    for choice in (by_ess, by_error) if error_leads else (by_error, by_ess):
        setting = choice.on_all.where(choice.trusted.any("h"), setting)
    is_best_setting = grouped.marks(setting).any("h") & is_run.any("h")
    answers = {
        METHOD: xr.Variable(METHOD, np.array(grouped.names, object)),
        "is_baseline": xr.Variable(METHOD, np.arange(len(grouped.names)) == baseline),
        "ranked_by_error": xr.Variable(METHOD, np.full(len(grouped.names), error_leads)),
        "is_best_setting": is_best_setting,
        "is_best_by_error": grouped.marks(by_error.on_all) & can_be_judged(summary),
        "method_reason": nearest.where(is_among(efficiency["method_outcome"], UNUSABLE), ""),
        "method_rank": ranks,
        "method_error_rank": error_ranks,
    }
    ranked = overall(ranks, efficiency["method_outcome"], is_posed)
    answers |= {f"overall_{name}": values for name, values in ranked.items()}
    ranked = overall(error_ranks, error["method_error_outcome"], is_posed & is_judged)
    answers |= {f"overall_error_{name}": values for name, values in ranked.items()}
    return answers | efficiency | error


def _baseline(named: str, summary: Known, grouped: Methods) -> int:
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


def _outcome(
    summary: Known, grouped: Methods, is_run: xr.Variable, **found: xr.Variable
) -> xr.Variable:
    """The first word that fits any of a method's cells. `found` come before the usual ones."""
    words = {name.replace("_", " "): cells for name, cells in found.items()}
    words |= {"pending": summary["pending_seeds"] > 0}
    words |= {"untrusted": is_run & (summary["failed_seeds"] == 0), "failed": is_run}
    fits = [grouped(cells).any("h") for cells in words.values()]
    first = np.select([each.values for each in fits], list(words), "absent")
    return fits[0].copy(data=first.astype(object))


def _setting(summary: Known, grouped: Methods, choice: Choice) -> tuple[Any, Any]:
    """The sampler and the h that are best on all seeds."""
    label = choice.of_cell(grouped(summary["sampler_value"].astype(object))).fillna("")
    return label, choice.of_cell(grouped(measures.h_of_cells(summary)))


def _by_ess(
    summary: Known, grouped: Methods, is_run: xr.Variable, baseline: int
) -> tuple[Choice, dict[str, Any]]:
    exact = summary["trusted"] & (summary["biased"] == 0)
    counts = exact & summary["mean_ess_per_call"].notnull()
    measure = measures.ess_per_call(summary)
    measure = measure._replace(values=grouped(measure.values))
    choice = choose(measure, grouped(counts))
    mean, error = held_out_mean(choice, measure, measures.chances(choice, measure))
    all_biased = ~(grouped(is_run & (summary["biased"] == 0)).any("h")) & grouped(is_run).any("h")
    outcome = _outcome(summary, grouped, is_run, ok=counts, no_calls=exact)

    base, base_error = mean.isel({METHOD: baseline}), error.isel({METHOD: baseline})
    ratio_error = mean / base * xr.ufuncs.hypot(error / mean, base_error / base)
    ratio_error[{METHOD: baseline}] = 0 * base  # it is 1 exactly
    label, h = _setting(summary, grouped, choice)
    return choice, {
        "method_sampler": label,
        "method_h": h,
        "method_ess_per_call": mean,
        "method_ess_per_call_se": error,
        "method_is_lower_bound": choice.of_cell(grouped(summary["mean_is_lower_bound"])) == 1,
        "method_ratio": mean / base,
        "method_ratio_se": ratio_error,
        "method_outcome": outcome.where(~all_biased, "biased"),
    }


def _by_error(
    summary: Known, grouped: Methods, is_run: xr.Variable, baseline: int
) -> tuple[Choice, dict[str, Any]]:
    if grouped.has_knobs:
        choice, found = at_least_error(summary, grouped)
    else:  # each sampler is a method, and its h has been chosen already
        own = {"sampler": METHOD}
        position = renamed(summary["best_error_position"], own)
        choice = Choice(grouped(can_be_judged(summary)), position, position)
        found = {name: renamed(summary[f"best_{name}"], own) for name in BY_ERROR}
    calls, low, high = (found[name] for name in BY_ERROR[:3])
    finished = is_run & (summary["failed_seeds"] + summary["pending_seeds"] == 0)
    no_calls = finished & (measures.run_calls(summary) == 0)
    outcome = _outcome(summary, grouped, is_run, ok=can_be_judged(summary), no_calls=no_calls)
    outcome = outcome.where(outcome != "untrusted", "too short").where(calls != np.inf, "censored")

    # Each side of the ratio's interval adds, in squares and on a log scale, the sides of the two.
    ratio = calls.isel({METHOD: baseline}) / calls
    ratio = ratio.where((ratio > 0) & (ratio < np.inf))
    below, above = xr.ufuncs.log(calls / low), xr.ufuncs.log(high / calls)
    down = xr.ufuncs.hypot(above, below.isel({METHOD: baseline}))
    up = xr.ufuncs.hypot(below, above.isel({METHOD: baseline}))
    down[{METHOD: baseline}] = up[{METHOD: baseline}] = 0
    label, h = _setting(summary, grouped, choice)
    return choice, {f"method_{name}": values for name, values in found.items()} | {
        "method_error_sampler": label,
        "method_error_h": h,
        "method_error_ratio": ratio,
        "method_error_ratio_low": ratio * xr.ufuncs.exp(-down),
        "method_error_ratio_high": ratio * xr.ufuncs.exp(up),
        "method_error_outcome": outcome,
    }
