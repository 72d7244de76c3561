"""A cell's chains from Python, with no results folder."""

from collections import ChainMap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import xarray as xr

from chainsweep import diagnostics
from chainsweep.diagnostics.limits import LEAST_ESS
from chainsweep.errors import InputError
from chainsweep.experiment.grid import Grid, build_grid
from chainsweep.experiment.lengths import cheap_doublings
from chainsweep.experiment.limits import check_length, run_bytes
from chainsweep.mcmc.chain.chain import growing_trace
from chainsweep.mcmc.chain.probes import MOST_PROBES
from chainsweep.mcmc.chain.replay import new_chain
from chainsweep.mcmc.chain.run import Run, Setup
from chainsweep.mcmc.chain.runner import RecordingRunner
from chainsweep.mcmc.chain.trace import Trace
from chainsweep.mcmc.checks import agreement
from chainsweep.pipeline.display.terminal import say
from chainsweep.settings import as_list
from chainsweep.summary.remaking import replicate_tree, tree_of_chains
from chainsweep.summary.trees import add_predictions
from chainsweep.sweep.dask.heartbeat import if_compiling


def sample(experiment: Mapping[str, Any] | None = None, /, **keys: Any) -> xr.DataTree:
    """Run the chains of one cell in this process, and return exactly their draws in a sweep.

    Parameters
    ----------
    experiment
        Keys as a dict, as `run` takes them. Those given by name replace them.
    **keys
        `target`, and `sampler`, which is one entry of `samplers`; functions and arrays may stand
        in them as for `run`. Then `seed`, which is 0 by default, or `seeds`, a count or a list.
        Then other keys of an experiment file, with single values: `dimension`, `h`, `burn_in`,
        `draws`, `start`, `record` and `criteria`. `replicate` gives that one fit of a simulation
        study, with the study's seeds and lengths.

    Returns
    -------
    xarray.DataTree
        The draws in ArviZ's layout, with a chain for each seed. Its attributes hold what was
        counted, such as `acceptance`: with several seeds, as a list. Nothing is judged. With no
        length given, `nuts` on a costly target stops at a bulk ESS of 400, or at 10,000 draws.

    Raises
    ------
    chainsweep.errors.InputError
        If a key cannot be used, or calls for a sweep, as `h: search` and `extend` do.
    """
    if not isinstance(experiment, Mapping | None):
        raise InputError(f"expected a dict, or `target=` and `sampler=`, got {experiment!r:.60}")
    given = {"criteria": [], **_as_in_a_file(experiment or {}), **_as_in_a_file(keys)}
    if (replicate := given.pop("replicate", None)) is not None:
        given["replicates"] = [replicate]
    elif "replicates" in given:
        raise InputError("replicates: `sample` makes one fit, so give its number as `replicate`")
    grid = build_grid(given if "replicates" in given else {"seeds": [0], **given}, Path.cwd())
    _refuse_sweep(grid)
    if grid.study:
        return replicate_tree(grid, 0, grid.study.replicates[0])
    setup, seeds = _longest(grid), grid.axes["seed"]
    check_length(setup)
    _check_memory(setup, len(seeds))
    if foreseen := setup.notice:
        say(foreseen)
    with if_compiling(say, f"Compiling {setup.sampler.title}, for later calls too."):
        made = agreement.with_fallback(grid.setups, lambda: _compared_chains(grid))
    setup = _longest(grid)
    if (found := setup.notice) and found != foreseen:
        say(found)
    tree = tree_of_chains(setup, seeds, made)
    if grid.simulations:
        _predict(grid, setup, made, tree)
    measures = [chain.measures() for chain, _ in made]
    for name, first in ChainMap(*measures).items():
        tree.attrs[name] = first if len(seeds) == 1 else [each.get(name) for each in measures]
    tree.attrs["biased"] = setup.sampler.biased
    return tree


def _refuse_sweep(grid: Grid) -> None:
    if swept := [name for name, values in grid.axes.items() if len(values) > 1 and name != "seed"]:
        raise InputError(f"{', '.join(swept)}: `sample` takes single values; use `run` for a sweep")
    if grid.searched:
        raise InputError("h: `search` takes a sweep, so use `run`; or give a number, or `auto`")
    if grid.extend:
        raise InputError("extend: `sample` judges no chain, so use `run`; or raise `draws`")


def _check_memory(setup: Setup, seeds: int) -> None:
    """Running out would end the caller's process, with all else that it holds."""
    if (needed := seeds * run_bytes(setup)) > (memory := psutil.virtual_memory().total):
        raise InputError(
            f"the chains need {needed:,} bytes, but this machine's memory is {memory:,}. Use `run`,"
            f" which stores them; or lower `seeds`, `{setup.length_key}` or `record.coordinates`"
        )


def _as_in_a_file(keys: Mapping[str, Any]) -> dict[str, Any]:
    given = {key: value for key, value in keys.items() if value is not None}
    for key in {"sampler", "seed"} & given.keys():
        if f"{key}s" in given:
            raise InputError(f"{key}s: give either this or `{key}`")
        given[f"{key}s"] = as_list(given.pop(key))
    return given


def _predict(
    grid: Grid, setup: Setup, made: list[tuple[RecordingRunner, Trace]], tree: xr.DataTree
) -> None:
    from chainsweep.sweep.predicting import Predictions, spacing_of  # it needs the tracer

    draws, walkers = min(len(trace.lp) for _, trace in made), made[0][0].walkers
    spacing = spacing_of(setup, len(made) * draws // walkers)
    rows = np.stack([at.values[: draws : spacing * walkers, : setup.columns] for _, at in made])
    found = Predictions(setup, grid.simulations[0], rows, spacing, grid.most_predicted)
    parameters = setup.target.transform().parameters
    arrays = dict(found.arrays(r_eff=None))
    add_predictions(tree, arrays, grid.axes["seed"], parameters.outline() if parameters else "")
    for note in found.facts["notes"]:
        say(note)


def _compared_chains(grid: Grid) -> list[tuple[RecordingRunner, Trace]]:
    """Run the chains, and compare a user's compiled code with plain Python before and after."""
    setup, is_users = _longest(grid), bool(agreement.users_parts(*grid.setups))
    has_x = len(setup.recorded.of_x) == setup.target.dimension
    chains = []
    for seed in grid.axes["seed"]:
        agreement.compare_at_start(run := Run(setup, grid.cells[0].step, seed))
        chains.append(new_chain(run, probed=is_users and not has_x))
    pauses = [grid.setups[0].draws << times for times in range(grid.most_doublings(0))]
    for traces in zip(*(growing_trace(chain, pauses) for chain in chains), strict=True):
        if len(traces[0].lp) in pauses and _are_enough(chains, traces):
            break
    made = list(zip(chains, traces, strict=True))
    for chain, trace in made if is_users else ():
        states = chain.states()
        if has_x:
            spaced = trace.values[:: len(trace.values) // MOST_PROBES + 1]  # as many as a sweep has
            states = setup.target.transform().from_user(spaced[:, np.argsort(setup.indices)])
        agreement.compare_at_states(setup, states, chain.step_size, float(chain.seconds))
    return made


def _longest(grid: Grid) -> Setup:
    return grid.setup_of(grid.cells[0]._replace(doublings=grid.most_doublings(0)))


def _are_enough(chains: list[RecordingRunner], traces: Sequence[Trace]) -> bool:
    """Whether a fit that names no length can stop here."""
    setup, draws = chains[0].setup, len(traces[0].lp)
    gradients = float(np.mean([chain.measures()["gradient_calls"] for chain in chains]))
    if cheap_doublings(setup.with_length(draws), gradients / draws):
        return False
    columns = (np.stack([at.values[:, k] for at in traces]) for k in range(setup.columns))
    return not any(diagnostics.ess_bulk(x) < LEAST_ESS for x in columns if np.ptp(x) > 0)
