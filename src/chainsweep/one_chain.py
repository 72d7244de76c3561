"""A cell's chains from Python, with no results folder."""

from collections import ChainMap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import xarray as xr

from chainsweep import diagnostics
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
from chainsweep.summary.traces import as_tree
from chainsweep.summary.trust import LEAST_ESS
from chainsweep.sweep.dask.heartbeat import if_compiling
from chainsweep.sweep.job import layout_of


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
        `draws`, `start`, `record` and `criteria`.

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
    given = {"criteria": [], "seeds": [0], **_as_in_a_file(experiment or {}), **_as_in_a_file(keys)}
    grid = build_grid(given, Path.cwd())
    _refuse_sweep(grid)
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
    tree = _tree(setup, seeds, made)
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


def _tree(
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
