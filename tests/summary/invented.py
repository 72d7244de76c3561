"""Summaries with invented numbers, whose answers are known beforehand."""

import numpy as np
import xarray as xr

from chainsweep.store.vocabulary import ACROSS_SEEDS, ANSWERS, PER_SAMPLER, POOLED
from chainsweep.summary.aggregate import with_answers

CELL = ("sampler", "dimension", "h")
SETUP, RUN = CELL[:2], (*CELL, "seed")
FLAWLESS = {
    RUN: {"status": "ok", "step": 1, "acceptance": 0.5, "esjd": 1, "ess": 1000, "seconds": 2}
    | {"mean_lp": -5, "mcse_lp": 0.1, "ess_lp": 1e9, "radial_mean": 0.5, "radial_ess": 1000}
    | {"density_calls": 10_000, "gradient_calls": 0, "compiled": 1}
    | {"cpu": "one", "run_id": "", "divergences": 0, "ess_unrecorded": np.nan}
    | {"nan_count": 0, "nan_lost_moves": 0, "nan_place": ""}
    | {"walkers": 1, "draws_made": 10_000, "burn_in_calls": 100},
    (*RUN, "coordinate"): {"posterior_mean": 0, "posterior_sd": 2, "mcse": 0.1, "ess_bulk": 1000}
    | {"nonfinite_draws": 0, "ess_of_squares": np.nan},
    (*CELL, "coordinate"): dict.fromkeys(POOLED, np.nan),
    (*RUN, "cost"): {"squared_error": np.nan},
    (*RUN, "criterion"): {"sustained_hit": 10, "last_exit": np.inf},
    CELL: dict.fromkeys(ACROSS_SEEDS, np.nan)
    | {"rhat_column": 0, "rhat": 1, "rhat_all": 1, "rhat_all_index": 0}
    | {"plateau_place": "", "wall_place": ""},
    SETUP: {"burn_in": 100, "draws": 10_000, "thin": 1, "biased": 0, "runs_once": 0}
    | {"exact_lp": -5, "exact_lp_se": 0, "largest_step": np.inf, "failed_check": ""}
    | {"sampler_title": "", "parameters": "", "target_title": "", "absent_reason": ""}
    | {"budget": np.nan, "truth": "", "truth_error": np.nan}
    | {"sampler_options": '{"preconditioned": false}'},
    ("sampler",): {"method": "", "knobs": "{}"},
    (*SETUP, "coordinate"): {"exact_mean": 0, "exact_sd": 2, "coordinate_name": ""}
    | {"coordinate_index": 0},
}


def flawless(**axes):
    """A grid in which every run is the same, and good."""
    usual = {"sampler": ["a"], "dimension": [10], "h": [1.0], "seed": range(4)}
    axes = usual | {"coordinate": range(2), "criterion": ["radial"], "cost": []} | axes
    summary = xr.Dataset(coords=axes)
    for dims, values in FLAWLESS.items():
        shape = [len(axes[dim]) for dim in dims]
        for name, value in values.items():
            summary[name] = dims, np.full(shape, value, object if isinstance(value, str) else float)
    summary["coordinate_name"][:] = [f"x[{at}]" for at in axes["coordinate"]]
    summary["sampler_title"][:] = summary["method"][:] = summary["sampler"]
    summary["coordinate_index"][:] = axes["coordinate"]
    return summary.set_coords(["coordinate_name", "coordinate_index"])


def on_targets(summary, targets):
    """The same grid on each of several targets."""
    swept = summary.drop_vars(list(PER_SAMPLER)).expand_dims(target=targets)
    swept = swept.transpose(*CELL, "target", ...).copy(deep=True)
    return swept.assign(summary[list(PER_SAMPLER)].data_vars)


def answered(summary, **changes):
    """Each change is broadcast as NumPy does, or by name if it has dims."""
    summary = summary.copy(deep=True)
    for name, values in changes.items():
        summary[name][...] = values
    if "draws" in changes and "draws_made" not in changes:
        summary["draws_made"][...] = summary["draws"]
    return with_answers(summary)


def along(dim, values):
    return xr.DataArray(np.array(values), dims=dim)


def as_repeated_sweeps(summary, seeds):
    """Deal a sweep's seeds out into many small sweeps, which lie along a dim `repeat`."""
    runs = summary.drop_vars([*ANSWERS, "seed"]).rename(seed="run")
    dealt = xr.DataArray(np.arange(runs.sizes["run"]).reshape(-1, seeds), dims=["repeat", "seed"])
    runs = runs.isel(run=dealt)
    once = [name for name in runs if "repeat" not in runs[name].dims and name not in PER_SAMPLER]
    runs = runs.assign(runs[once].expand_dims(repeat=len(dealt)))
    return with_answers(runs.transpose("sampler", "dimension", "h", "repeat", ...))
