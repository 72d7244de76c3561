"""ESS per step, call, gradient and second, for each run and over each cell's seeds."""

from typing import Any

import numpy as np
import xarray as xr

from chainsweep.summary.bare import BareSummary, at_positions


def costs(summary: BareSummary) -> dict[str, xr.Variable]:
    calls = summary["density_calls"] + summary["gradient_calls"]
    return {
        "step": summary["draws_made"],
        "call": calls.where(calls > 0),
        "gradient": summary["gradient_calls"].where(summary["gradient_calls"] > 0),
        "second": summary["seconds"],
    }


def _columns(recorded: xr.Variable, lp: xr.Variable, unrecorded: xr.Variable) -> xr.Variable:
    parts = recorded.values, lp.values[..., None], unrecorded.values[..., None]
    return xr.Variable([*lp.dims, "column"], np.concatenate(parts, axis=-1))


def worst_mean(rates: xr.Variable) -> tuple[xr.Variable, xr.Variable]:
    """The smallest of the columns' means over seeds, and its standard error.

    The mean of each run's smallest would be biased down, the more so the shorter the run.
    """
    worst = at_positions(rates, "column", rates.mean("seed").fillna(np.inf).argmin("column"))
    return worst.mean("seed"), worst.std("seed", ddof=1) / worst.count("seed") ** 0.5


def is_lower_bound(summary: BareSummary, ess: xr.Variable, draws: xr.Variable) -> xr.Variable:
    """Whether thinning hides some ESS, as it does when the stored draws are nearly independent."""
    walkers = summary["walkers"].max(set(summary["walkers"].dims) - set(ess.dims)).fillna(1)
    return (ess > walkers * (draws // summary["thin"]) / 2) & (summary["thin"] > 1)


def efficiency(summary: BareSummary) -> dict[str, Any]:
    """Among the variables, `column_ess` is each run's ESS for each `column`.

    The columns are what is recorded, `lp`, and the slowest unrecorded coordinate. A coordinate's
    ESS is that of its squared deviation, if that is the smaller over the cell's seeds.
    """
    bulk, squares = summary["ess_bulk"], summary["ess_of_squares"]
    is_slower = squares.notnull() & ((squares - bulk).sum("seed") < 0)
    ess = _columns(bulk.where(~is_slower, squares), summary["ess_lp"], summary["ess_unrecorded"])
    recorded = xr.ufuncs.fmin(summary["pooled_ess_bulk"], summary["pooled_ess_of_squares"])
    pooled = _columns(recorded, summary["pooled_ess_lp"], summary["total_ess_unrecorded"])
    pooled = pooled.fillna(ess.sum("seed", min_count=1))  # until the seeds have been compared
    answers = {"column_ess": ess, "slowest_column": pooled.fillna(np.inf).argmin("column")}
    for unit, cost in costs(summary).items():
        answers[f"ess_per_{unit}"] = summary["ess"] / cost
        answers[f"mean_ess_per_{unit}"], answers[f"mean_ess_per_{unit}_se"] = worst_mean(ess / cost)
    mean_ess = answers["mean_ess_per_step"] * summary["draws"]
    return answers | {
        "total_ess": pooled.min("column"),
        "ess_is_lower_bound": is_lower_bound(summary, summary["ess"], summary["draws_made"]),
        "mean_is_lower_bound": is_lower_bound(summary, mean_ess, summary["draws"]),
    }
