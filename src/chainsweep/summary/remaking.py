"""A replicate's draws, which a study does not store, made again in this process."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import xarray as xr

from chainsweep.errors import InputError, StoreError
from chainsweep.experiment.grid import Grid
from chainsweep.experiment.load import load_experiment, remembered
from chainsweep.mcmc.chain.run import Setup
from chainsweep.mcmc.chain.runner import RecordingRunner
from chainsweep.mcmc.chain.trace import Trace
from chainsweep.models.simulator import Values
from chainsweep.store.manifests import CellRecord, Manifest, results_around
from chainsweep.store.owners import read_owner
from chainsweep.store.predictions import OBSERVED, dims_of
from chainsweep.summary.trees import as_tree
from chainsweep.sweep.job import layout_of
from chainsweep.sweep.study.plan import plan_of
from chainsweep.sweep.study.replicates import Replicator


def stored_replicate(
    folder: Path, manifest: Manifest, cell: CellRecord, number: int
) -> xr.DataTree:
    """It runs the experiment's code, which must be as it was."""
    owner = read_owner(folder)
    experiment = remembered(folder)
    if not (experiment and experiment.text == manifest["text"]):
        if not (owner and owner.file):
            raise StoreError(
                f"a replicate's draws are made again from the experiment's file, and {folder} has"
                f" none; give its keys to `chainsweep.sample`, with `replicate={number}`"
            )
        experiment = load_experiment(owner.file)
    plan = plan_of(experiment, results_around(folder, manifest))
    for position, own in enumerate(plan.manifest["cells"]):
        if own["runs"] == cell["runs"]:
            return replicate_tree(experiment.grid, position, number)
    raise StoreError(
        f"{experiment.file}, or its code or data, has changed since {folder} was made from it, so"
        " its draws would be others; run it again"
    )


def replicate_tree(grid: Grid, cell: int, number: int) -> xr.DataTree:
    """With its data and true values. An exception in its code is raised, for a debugger."""
    if type(number) is not int or number < 0:
        raise InputError(f"replicate: expected a whole number from 0, got {number!r:.40}")
    replicator = Replicator(grid, cell)
    truth = replicator.simulation.truth(replicator.simulator, number)
    _, data, chains, _ = replicator.replicate(number, truth, [None, None])
    traces = (trace.part(0, rows) for trace, rows in zip(chains.traces, chains.rows, strict=True))
    made = list(zip(chains.chains, traces, strict=True))
    tree = tree_of_chains(chains.chains[0].setup, grid.axes["seed"], made)
    tree[OBSERVED], tree["true_values"] = _named(data), _named(truth)
    doubt = chains.doubt()
    tree.attrs |= {
        **chains.totals(),
        "replicate": number,
        "trusted": int(not doubt),
        "trust_reason": doubt,
    }
    return tree


def _named(values: Values) -> xr.Dataset:
    return xr.Dataset(
        {k: (dims_of(f"{OBSERVED}/{k}", np.ndim(at)), at) for k, at in values.items()}
    )


def tree_of_chains(
    setup: Setup, seeds: Sequence[int], made: list[tuple[RecordingRunner, Trace]]
) -> xr.DataTree:
    """Under a budget chains differ in length, and all are cut to the shortest."""
    draws = min(len(trace.lp) for _, trace in made)
    layout = layout_of(made[0][0])._replace(width=setup.columns, draws=draws)
    chains = [
        {strip.array: part for strip, part in layout.split(*trace.part(0, draws)).items()}
        | chain.warmup()
        for chain, trace in made
    ]
    arrays = {
        path: np.stack([each[path] for each in chains]) if chains[1:] else first[None]
        for path, first in chains[0].items()
    }
    parameters = setup.target.transform().parameters
    labels = setup.recorded.index, setup.recorded.names, parameters.outline() if parameters else ""
    return as_tree(arrays, layout, seeds, *labels)
