"""The statistics of a cell across its seeds. A worker computes them for the manifest."""

from collections import defaultdict
from typing import Any

import numpy as np

from chainsweep.diagnostics.estimates import split_rhat
from chainsweep.diagnostics.meeting import contraction, lag_bounds
from chainsweep.diagnostics.moments import VARIANCE, pooled_moments
from chainsweep.errors import DamagedRunError
from chainsweep.mcmc.chain.start import start_of
from chainsweep.mcmc.checks.agreement import verify
from chainsweep.settings import Floats
from chainsweep.store.runs import CellFiles
from chainsweep.sweep import coordinates
from chainsweep.sweep.dask.heartbeat import beat
from chainsweep.sweep.errors import cell_errors
from chainsweep.sweep.job import Work
from chainsweep.sweep.pooling import pooled_columns, pooled_unrecorded
from chainsweep.sweep.problems import exact_answers, solve
from chainsweep.sweep.statistics import ess_of_coordinates
from chainsweep.usercode.calling.hangs import reporting_progress

COMPARED = {"probes/mean", "probes/variance", "probes/moments", "probes/state", "coupling/distance"}


def across_seeds(work: Work, item: tuple[int, list[str]]) -> dict[str, Any] | None:
    """The item is a cell's number and its finished runs. None if one is no longer whole."""
    cell, run_ids = item
    setup, seeds = work.grid.setup_of(work.grid.cells[cell]), work.grid.axes["seed"]
    reference = work.grid.references.get(work.grid.cells[cell].setup)
    files = CellFiles(list(map(work.results.run_path, run_ids)))
    verify(setup)
    solve(setup.target, work.results)
    shared_start = len(run_ids) > 1 and _share_a_start(work, cell, set(run_ids))
    # A discrete coordinate may all but always have one value, if chains from afar agree on it.
    may_rest = setup.target.discrete and len(run_ids) > 1 and not shared_start
    try:
        measures, extras = _read_small_parts(files)
        result = pooled_columns(files, setup.recorded.index, may_rest)
        errors = cell_errors(setup, reference, work.results, files)
    except (DamagedRunError, FileNotFoundError) as error:
        if isinstance(error, DamagedRunError) and error.path:
            work.results.set_aside(error.path)
        return None

    means, variances = (np.concatenate(extras[f"probes/{name}"]) for name in ("mean", "variance"))
    everywhere = split_rhat(means, variances, min(run["probes"] for run in measures) // 2)
    everywhere[may_rest & (np.ptp(means, axis=0) == 0) & ~variances.any(axis=0)] = 1
    result |= {"rhat_all": everywhere.max(), "rhat_all_index": everywhere.argmax()}
    if setup.coupling and len(files) == len(seeds):  # no pair is ever dropped
        distances = extras["coupling/distance"]
        if setup.coupling.contracts:
            result |= contraction(distances) | {"contraction_norm": measures[0]["norm"]}
        else:
            times = np.array([run["meeting_time"] for run in measures], float)
            result |= lag_bounds(times, distances, measures[0]["lag"])

    tables, (answers, exact) = extras["probes/moments"], exact_answers(setup, work.results)
    found, states = pooled_moments(tables), np.concatenate(extras["probes/state"] or [np.empty(0)])
    ess = np.array([ess_of_coordinates(table, may_rest) for table in tables])
    ess *= [[not run["stuck"]] for run in measures]
    against_exact = coordinates.against_reference(found, exact)
    if errors.get("reference_mean_z", 0) < against_exact.get("reference_mean_z", 0):
        errors |= against_exact
    with reporting_progress(beat):
        against_density = coordinates.against_density(found, setup.target, states)
    return {
        **result,
        **answers,
        **coordinates.slowest_unrecorded(ess, setup.indices, run_ids),
        **pooled_unrecorded(ess, tables, setup.indices),
        **coordinates.uneven_scales(ess, np.mean([table[VARIANCE] for table in tables], axis=0)),
        **against_exact | errors,
        **against_density,
        "shared_start": shared_start,
    }


def _share_a_start(work: Work, cell: int, run_ids: set[str]) -> bool:
    runs = (work.grid.run(cell, seed) for seed in work.grid.axes["seed"])
    starts = (start_of(run) for run in runs if run.run_id in run_ids)
    first = next(starts)
    return all(np.array_equal(first, start) for start in starts)


def _read_small_parts(files: CellFiles) -> tuple[list[Any], dict[str, list[Floats]]]:
    measures, extras = [], defaultdict(list)
    for run in files:
        measures.append(run.attributes["measures"])
        for name in COMPARED & run.nodes.keys():
            extras[name].append(run.extra(name))
    return measures, extras
