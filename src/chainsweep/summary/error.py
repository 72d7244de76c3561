"""Each cell's error against cost, over its seeds."""

import numpy as np
import xarray as xr

from chainsweep.diagnostics.error import ROUGHEST_TRUTH, cost_to_low_error, median_interval
from chainsweep.summary.known import Known, at_positions


def calls_to_low_error(errors: xr.Variable, costs: xr.Variable) -> xr.Variable:
    """The cost from which each curve of `errors`, along the dim `cost`, stays low."""
    return xr.apply_ufunc(cost_to_low_error, errors, costs, input_core_dims=[["cost"], ["cost"]])


def error(summary: Known) -> dict[str, xr.Variable]:
    """The summary's variables on each cell's error."""
    return over_seeds(summary["squared_error"], summary["cost_value"]) | {
        "tuning_calls": summary["burn_in_calls"].median("seed"),
        "truth_too_rough": _roughness(summary) > ROUGHEST_TRUTH,
    }


def over_seeds(errors: xr.Variable, costs: xr.Variable) -> dict[str, xr.Variable]:
    """The median error curve of the seeds that ran, and its cost to a low error with an interval.

    The curve ends where the cheapest run does.
    """
    ran = errors.notnull().any("cost")
    errors = errors.where((errors.notnull() | ~ran).all("seed"))
    ordered, count = (
        errors.copy(data=np.sort(errors.values, errors.get_axis_num("seed"))),
        ran.sum("seed"),
    )
    dropped = xr.apply_ufunc(np.vectorize(lambda n: median_interval(int(n)), otypes=[int]), count)

    def curve(position: xr.Variable) -> xr.Variable:
        return at_positions(ordered, "seed", position.clip(min=0))

    median = (curve((count - 1) // 2) + curve(count // 2)) / 2
    low, high = (calls_to_low_error(curve(at), costs) for at in (dropped, count - 1 - dropped))
    return {
        "median_squared_error": median,
        "calls_to_low_error": calls_to_low_error(median, costs),
        "calls_to_low_error_low": low.where(count > 1),
        "calls_to_low_error_high": high.where(count > 1),
    }


def _roughness(summary: Known) -> xr.Variable:
    """The truth's own squared error: as stated, or the bias that all sound samplers share."""
    sound = summary["trusted"] & (summary["biased"] == 0) & (summary["truth"] == "reference")
    shown = (summary["squared_bias"] - 2 * summary["squared_bias_se"]).where(sound)
    # A short run shows no bias for want of draws, so only the most precise cells count.
    precision = summary["squared_bias_se"].where(shown.notnull())
    best = shown.where(precision <= 4 * precision.min(["sampler", "h"])).min(["sampler", "h"])
    stated = summary["truth_error"]
    return stated.where(~(best > stated), best)
