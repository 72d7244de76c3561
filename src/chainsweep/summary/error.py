"""Each cell's error against cost, and the cell that reaches a low error soonest."""

from collections.abc import Callable
from functools import partial

import numpy as np
import xarray as xr

from chainsweep.diagnostics.error import COSTS, ROUGHEST_TRUTH, cost_to_low_error, median_interval
from chainsweep.settings import Floats
from chainsweep.summary.bare import BareSummary, at_positions, renamed, repeated
from chainsweep.summary.measures import Choice, Measure


def error(summary: BareSummary) -> dict[str, xr.Variable]:
    """The summary's variables on each cell's error."""
    curve, calls, low, high = _over_seeds(summary["squared_error"], summary["cost_value"])
    return {
        "median_squared_error": curve,
        "calls_to_low_error": calls,
        "calls_to_low_error_low": low,
        "calls_to_low_error_high": high,
        "tuning_calls": summary["burn_in_calls"].median("seed"),
        "truth_too_rough": _roughness(summary) > ROUGHEST_TRUTH,
        # Only such a cell competes, since losing the worst seed would improve the median.
        "has_every_curve": summary["squared_error"].notnull().any("cost").all("seed"),
    }


def _over_seeds(errors: xr.Variable, costs: xr.Variable) -> tuple[xr.Variable, ...]:
    """The median error curve of the seeds that ran, and its cost to a low error with two limits.

    The curve ends where the cheapest run does.
    """
    ran = errors.notnull().any("cost")
    errors, count = errors.where((errors.notnull() | ~ran).all("seed")), ran.sum("seed")
    ordered = errors.copy(data=np.sort(errors.values, errors.get_axis_num("seed")))
    dropped = xr.apply_ufunc(np.vectorize(lambda n: median_interval(int(n)), otypes=[int]), count)

    def curve(position: xr.Variable) -> xr.Variable:
        return at_positions(ordered, "seed", position.clip(min=0))

    median = (curve((count - 1) // 2) + curve(count // 2)) / 2
    calls, low, high = (
        xr.apply_ufunc(cost_to_low_error, each, costs, input_core_dims=[["cost"], ["cost"]])
        for each in (median, curve(dropped), curve(count - 1 - dropped))
    )
    return median, calls, low.where(count > 1), high.where(count > 1)


def _roughness(summary: BareSummary) -> xr.Variable:
    """The truth's own squared error: as stated, or the bias that all sound samplers share."""
    sound = summary["trusted"] & (summary["biased"] == 0) & (summary["truth"] == "reference")
    shown = (summary["squared_bias"] - 2 * summary["squared_bias_se"]).where(sound)
    # A short run shows no bias for want of draws, so only the most precise cells count.
    precision = summary["squared_bias_se"].where(shown.notnull())
    best = shown.where(precision <= 4 * precision.min(["sampler", "h"])).min(["sampler", "h"])
    stated = summary["truth_error"]
    return stated.where(~(best > stated), best)


def at_least_error(
    summary: BareSummary, arranged: Callable[[xr.Variable], xr.Variable] = lambda cells: cells
) -> tuple[Choice, dict[str, xr.Variable]]:
    """Choose along `h`, once the cells are `arranged`, the one that reaches a low error soonest.

    Its cost is measured on seeds that had no part in choosing it. A fault or a bias shows in the
    error itself, so every finished cell competes, trusted or not.
    """
    costs, errors = summary["cost_value"], arranged(summary["squared_error"])
    slowness = partial(_slowness, costs=costs.values)
    measure = Measure(renamed(errors, {"cost": "column"}), slowness, -1)
    choice = measure.choose(arranged(summary["has_every_curve"]))
    curve, calls, low, high = _over_seeds(choice.of_runs(errors), costs)
    # Where settings nearly tie, the choice adds noise that the seeds' scatter does not show.
    in_sample = choice.of_cell(arranged(summary["calls_to_low_error"]))
    limit = arranged(summary["budget"].fillna(summary["least_calls"]))
    return choice, {
        "error_h": choice.of_cell(arranged(summary["cell_h"])),
        "calls_to_low_error": calls,
        "calls_to_low_error_low": xr.ufuncs.minimum(low, in_sample),
        "calls_to_low_error_high": xr.ufuncs.maximum(high, in_sample),
        "tuning_calls": choice.of_cell(arranged(summary["tuning_calls"])),
        "run_calls": choice.of_runs(repeated(limit, seed=summary.sizes["seed"])).min("seed"),
        "last_error": xr.apply_ufunc(_last_known, curve, input_core_dims=[["cost"]]),
    }


def _last_known(curves: Floats) -> Floats:
    """Each curve's last value that is not NaN. An ensemble's curve also begins with NaNs."""
    position = np.arange(1, curves.shape[-1] + 1)
    is_last = position == (position * ~np.isnan(curves)).max(-1, keepdims=True, initial=0)
    return np.fmax.reduce(np.where(is_last, curves, np.nan), axis=-1, initial=np.nan)


def _slowness(errors: Floats, costs: Floats) -> Floats:
    """Calls to a low error, from (seed, cost). The last error breaks ties, censored ones too."""
    median = np.median(errors, axis=-2)
    last = _last_known(median)
    calls = np.minimum(cost_to_low_error(median, costs), 2.0 * COSTS[-1])
    return calls * (1 + np.arctan(np.log1p(last)) / 100)  # less than the costs' spacing
