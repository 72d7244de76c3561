"""ESS per step, call, gradient and second, for each run and over each cell's seeds."""

from typing import Any

import numpy as np
import xarray as xr

from chainsweep.summary.known import Known, at_positions


def costs(summary: Known) -> dict[str, xr.Variable]:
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


def column_ess(summary: Known) -> xr.Variable:
    """The ESS of each `column`: what is recorded, `lp`, and the slowest unrecorded coordinate.

    A coordinate's is that of its squared deviation, if that is the smaller over the cell's seeds.
    """
    bulk, squares = summary["ess_bulk"], summary["ess_of_squares"]
    is_slower = (squares - bulk).sum("seed") < 0
    recorded = bulk.where(~(squares.notnull() & is_slower), squares)
    return _columns(recorded, summary["ess_lp"], summary["ess_unrecorded"])


def total_ess(summary: Known) -> xr.Variable:
    """Each column's ESS in the pooled draws. Until the seeds have been compared, their sum."""
    recorded = xr.ufuncs.fmin(summary["pooled_ess_bulk"], summary["pooled_ess_of_squares"])
    pooled = _columns(recorded, summary["pooled_ess_lp"], summary["total_ess_unrecorded"])
    return pooled.fillna(column_ess(summary).sum("seed", min_count=1))


def worst_mean(rates: xr.Variable) -> tuple[xr.Variable, xr.Variable]:
    """The smallest of the columns' means over seeds, and its standard error.

    The mean of each run's smallest would be biased down, the more so the shorter the run.
    """
    worst = at_positions(rates, "column", rates.mean("seed").fillna(np.inf).argmin("column"))
    return worst.mean("seed"), worst.std("seed", ddof=1) / worst.count("seed") ** 0.5


def is_lower_bound(summary: Known, ess: xr.Variable, draws: xr.Variable) -> xr.Variable:
    """Whether thinning hides some ESS, as it does when the stored draws are nearly independent."""
    walkers = summary["walkers"].max(set(summary["walkers"].dims) - set(ess.dims)).fillna(1)
    return (ess > walkers * (draws // summary["thin"]) / 2) & (summary["thin"] > 1)


def efficiency(summary: Known) -> dict[str, Any]:
    ess = column_ess(summary)
    answers = {
        f"{status}_seeds": (summary["status"] == status).sum("seed")
        for status in ("failed", "pending", "stuck")
    }
    for unit, cost in costs(summary).items():
        answers[f"ess_per_{unit}"] = summary["ess"] / cost
        answers[f"mean_ess_per_{unit}"], answers[f"mean_ess_per_{unit}_se"] = worst_mean(ess / cost)
    mean_ess = answers["mean_ess_per_step"] * summary["draws"]
    return answers | {
        "total_ess": total_ess(summary).min("column"),
        "ess_is_lower_bound": is_lower_bound(summary, summary["ess"], summary["draws_made"]),
        "mean_is_lower_bound": is_lower_bound(summary, mean_ess, summary["draws"]),
    }
