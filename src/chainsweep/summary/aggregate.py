"""An experiment's summary and its table of runs."""

import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from chainsweep.diagnostics.moments import Moments, pooled_moments
from chainsweep.store import vocabulary as words
from chainsweep.store.manifests import Manifest
from chainsweep.store.packing import labels_along, packed, unpacked
from chainsweep.store.results import RUNS_TABLE, Results
from chainsweep.store.runs import StoredRun
from chainsweep.store.spreadsheets import write_csv
from chainsweep.store.summaries import write_summary
from chainsweep.summary.accuracy import accuracy, jumps
from chainsweep.summary.agreement import ReadMoments
from chainsweep.summary.assemble import assemble
from chainsweep.summary.bare import METHOD, BareSummary, renamed
from chainsweep.summary.best import best
from chainsweep.summary.error import error
from chainsweep.summary.loo import compared_by_loo, has_loo
from chainsweep.summary.measures import efficiency
from chainsweep.summary.methods import methods
from chainsweep.summary.scaling import scaling
from chainsweep.summary.study.aggregate import fits_table, summarise_study
from chainsweep.summary.trust import trust


def summarise(manifest: Manifest, results: Results) -> xr.Dataset:
    if "study" in manifest:
        return summarise_study(manifest, results)
    summary = _with_admissible_steps(assemble(manifest, results))
    summary = with_answers(summary, partial(_read_moments, results))
    if has_loo(manifest):
        summary = compared_by_loo(summary, manifest, results)
    meanings = words.MEANINGS | (words.LOO if has_loo(manifest) else {})
    for name in summary.data_vars:
        attrs = summary.variables[name].attrs
        attrs["description"] = meanings.get(str(name)) or attrs["description"]
    return unpacked(summary)


def _read_moments(results: Results, run_ids: tuple[str, ...]) -> Moments | None:
    tables = []
    for run_id in run_ids:
        with StoredRun(results.run_path(run_id)) as run:
            tables.append(run.extra("probes/moments"))
    return pooled_moments(tables) if all(map(len, tables)) else None


def with_answers(summary: xr.Dataset, read_moments: ReadMoments = lambda _: None) -> xr.Dataset:
    """A summary with all that is worked out from its runs, in place of any earlier answers."""
    summary = summary.drop_dims(METHOD, errors="ignore")
    # A swept key must not clash with a name used on the way.
    swept = {dim: f"swept {dim}" for dim in summary.dims if dim not in words.AXES}
    bare = BareSummary(
        {name: renamed(values, swept) for name, values in summary.variables.items()},
        {swept.get(dim, dim): size for dim, size in summary.sizes.items()},
    )
    for dim in "sampler", "dimension", "h", "criterion", "cost":
        bare[f"{dim}_value"] = renamed(labels_along(summary, dim), swept)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # NaN and inf are meant
        judge = partial(trust, read_moments=read_moments)
        for step in _basics, efficiency, accuracy, judge, jumps, error:
            bare |= step(bare)
        answers, held_out = best(bare)
        bare |= answers
        bare |= scaling(bare, held_out) | methods(bare, summary.attrs.get("baseline", ""))
    order, own = (METHOD, *bare["status"].dims, ...), {new: old for old, new in swept.items()}
    found = {name: bare[name].transpose(*order, missing_dims="ignore") for name in words.ANSWERS}
    return summary.assign({name: renamed(values, own) for name, values in found.items()})


def _basics(summary: BareSummary) -> dict[str, xr.Variable]:
    """What several later steps ask of each cell."""
    step, statuses = summary["step"].median("seed"), ("failed", "pending", "stuck")
    return {f"{each}_seeds": (summary["status"] == each).sum("seed") for each in statuses} | {
        "in_grid": summary["status"].isel(seed=0) != "absent",
        "median_step": step,
        "cell_h": step.where(summary["runs_once"] == 1, summary["h_value"]),  # tuned, or as given
        "least_calls": (summary["density_calls"] + summary["gradient_calls"]).min("seed"),
    }


def save(summary: xr.Dataset, folder: Path) -> None:
    summary = packed(summary)
    write_csv(folder / RUNS_TABLE, (fits_table if words.is_study(summary) else runs_table)(summary))
    write_summary(folder, summary)


def runs_table(summary: xr.Dataset) -> pd.DataFrame:
    """One row a run. A sampler that runs once for every h has an empty h."""
    dims, arrays = summary["status"].dims, summary.variables
    columns = {str(name): arrays[name] for name in summary.data_vars if arrays[name].dims == dims}
    for name in words.PER_CRITERION:
        for at, label in enumerate(summary["criterion"].values):
            suffix = f"[{label}]" if summary.sizes["criterion"] > 1 else ""
            columns[name + suffix] = arrays[name].isel(criterion=at)
    columns |= {name: arrays[name] for name in ("trusted", "biased", "runs_once")}
    labels = {dim: labels_along(summary, dim) for dim in dims}
    sizes = arrays["status"].sizes
    table = pd.DataFrame(
        {name: array.set_dims(sizes).values.ravel() for name, array in (labels | columns).items()}
    )
    table = table[table["status"] != "absent"]
    table.loc[table["runs_once"] == 1, "h"] = np.nan
    return table.drop_duplicates(list(dims)).drop(columns="runs_once")


def _with_admissible_steps(summary: xr.Dataset) -> xr.Dataset:
    c_gamma = summary["c_gamma"].values
    for at in zip(*np.nonzero(np.isfinite(c_gamma)), strict=True):
        from chainsweep.theory import admissible_steps  # SciPy is slow to import, and seldom needed

        limits = admissible_steps(c_gamma[at])
        summary["h_admissible"].values[at], summary["h_admissible_sharp"].values[at] = limits
    return summary
