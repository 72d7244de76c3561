"""The cell that reaches a low error soonest, and its cost on seeds that had no part in choosing it.

A fault or a bias shows in the error itself, so every finished cell competes, trusted or not.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from chainsweep.diagnostics.error import COSTS, cost_to_low_error
from chainsweep.settings import Floats
from chainsweep.summary.error import over_seeds
from chainsweep.summary.known import Known, renamed, repeated
from chainsweep.summary.measures import Choice, Measure, choose, h_of_cells, run_calls

BY_ERROR = (
    *("calls_to_low_error", "calls_to_low_error_low", "calls_to_low_error_high"),
    *("tuning_calls", "run_calls"),
    "last_error",  # for the order of censored methods, and kept only for methods
)


def can_be_judged(summary: Known) -> xr.Variable:
    """Whether every seed has an error curve. Losing the worst seed would improve the median."""
    return summary["squared_error"].notnull().any("cost").all("seed")


def best_error(summary: Known) -> dict[str, Any]:
    """The summary's variables on each setup's best h by error."""
    choice, found = at_least_error(summary)
    return {f"best_{name}": values for name, values in found.items()} | {
        "best_error_h": choice.of_cell(h_of_cells(summary)),
        "best_error_position": choice.on_all,  # for later steps, and kept only for methods
    }


def at_least_error(
    summary: Known, arranged: Callable[[xr.Variable], xr.Variable] = lambda cells: cells
) -> tuple[Choice, dict[str, xr.Variable]]:
    """The choice along `h`, once the cells are `arranged`, and the variables of `BY_ERROR`."""
    costs, errors = summary["cost_value"], arranged(summary["squared_error"])
    measure = Measure(
        renamed(errors, {"cost": "column"}), partial(_slowness, costs=costs.values), -1
    )
    choice = choose(measure, arranged(can_be_judged(summary)))
    held_out = over_seeds(choice.of_runs(errors), costs)
    calls, low, high = (held_out[name] for name in BY_ERROR[:3])
    # Where settings nearly tie, the choice adds noise that the seeds' scatter does not show.
    in_sample = choice.of_cell(arranged(summary["calls_to_low_error"]))
    ends = xr.ufuncs.minimum(low, in_sample), xr.ufuncs.maximum(high, in_sample)
    tuning = choice.of_cell(arranged(summary["tuning_calls"]))
    limit = summary["budget"].fillna(run_calls(summary))
    shortest = choice.of_runs(repeated(arranged(limit), seed=summary.sizes["seed"])).min("seed")
    last = xr.apply_ufunc(_last_known, held_out["median_squared_error"], input_core_dims=[["cost"]])
    return choice, dict(zip(BY_ERROR, (calls, *ends, tuning, shortest, last), strict=True))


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
