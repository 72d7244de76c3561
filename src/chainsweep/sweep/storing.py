"""Storing a run with its statistics, and using a stored one: as it is, or to lengthen it."""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from chainsweep._version import __version__
from chainsweep.diagnostics.blocking import mean_and_error
from chainsweep.diagnostics.moments import SLOPE
from chainsweep.errors import DamagedRunError, NewerFormatError
from chainsweep.mcmc.chain.chain import Chain
from chainsweep.mcmc.chain.moments import moment_table, sample_size
from chainsweep.mcmc.chain.probes import MOST_PROBES
from chainsweep.mcmc.chain.run import Run, Setup
from chainsweep.mcmc.chain.runner import RecordingRunner
from chainsweep.mcmc.chain.trace import Trace
from chainsweep.settings import Floats
from chainsweep.store.cache import note_length, noted_lengths
from chainsweep.store.checkpoints import packed, unpack
from chainsweep.store.results import Results
from chainsweep.store.runs import ENDING, Draws, StoredRun, X, columns, write_run
from chainsweep.sweep.problems import solve
from chainsweep.sweep.statistics import STATISTICS_VERSION, run_statistics

# A chain's final state may take megabytes, so it is not stored for a run quicker than this.
LEAST_SECONDS = 0.6
LARGEST_ENDING = 2**30  # bytes


def store_run(
    run: Run, results: Results, draws: Draws, extras: dict[str, Floats], attributes: dict[str, Any]
) -> None:
    """`attributes` has the run's `measures`, and the `versions` and `cpu` that made it."""
    index, discrete = run.setup.recorded.index, run.setup.target.discrete
    statistics = run_statistics(draws, index, extras, attributes["measures"]["stuck"], discrete)
    attributes = attributes | {"id": run.run_id, "settings": run.settings, "statistics": statistics}
    with results.new_run(run.run_id, replace=isinstance(draws, StoredRun)) as file:
        write_run(file, draws, run.setup.indices, extras, attributes)


def reuse_run(run: Run, results: Results) -> bool:
    """Verify a stored run, and recompute its statistics if they are old. False if it must be made.

    A run that cannot be reused is moved out of the way, and not deleted.
    """
    try:
        with StoredRun(results.run_path(run.run_id)) as stored:
            stored.verify()
            if stored.attributes["statistics"]["version"] == STATISTICS_VERSION:
                return True
            solve(run.setup.target, results)
            if (extras := _complete_extras(stored, run.setup)) is not None:
                store_run(run, results, stored, extras, stored.attributes)
                return True
        results.supersede(run.run_id)
    except FileNotFoundError:
        pass
    except DamagedRunError:
        results.set_aside(results.run_path(run.run_id))
    return False


def _complete_extras(stored: StoredRun, setup: Setup) -> dict[str, Floats] | None:
    """All the arrays that statistics need beside the draws. None if only sampling gives them."""
    extras = stored.extras
    if stored.attributes.get("is_incomplete"):
        return None
    if "probes/moments" not in extras:
        has_every_coordinate = len(setup.indices) == setup.target.dimension
        return extras | _moments_from_draws(stored, setup) if has_every_coordinate else None
    # Divergences on a user's data are judged by the rows of the table that show a funnel.
    lacks_slopes = setup.target.from_user and len(extras["probes/moments"]) <= SLOPE
    return None if lacks_slopes and stored.attributes["measures"]["divergences"] else extras


def _moments_from_draws(stored: StoredRun, setup: Setup) -> dict[str, Floats]:
    target, draws = setup.target, stored.layout.draws
    stride = math.ceil(draws / min(MOST_PROBES, sample_size(target.dimension)))
    strips = (strip for strip in stored.layout.strips() if strip.array == X)
    recorded = np.concatenate([columns(stored, strip)[:, ::stride].copy() for strip in strips])
    sample = target.transform().from_user(recorded[np.argsort(setup.indices)].T)
    shift, error = mean_and_error(sample - sample[0])
    return moment_table(target, sample, sample[0] + shift, error, sample.var(axis=0))


def ending(chain: RecordingRunner, results: Results, is_wanted: bool) -> dict[str, Any]:
    """What a finished chain's file should hold, so that a longer run can go on from it."""
    setup = chain.setup
    is_built_in = setup.target.is_built_in and setup.sampler.is_built_in  # so its speed is known
    is_quick = is_built_in and setup.likely_steps * setup.step_seconds <= LEAST_SECONDS
    if not isinstance(chain, Chain) or (is_quick and not is_wanted):
        return {}
    arrays = chain.untimed_arrays()
    if sum(getattr(array, "nbytes", 0) for array in arrays) > LARGEST_ENDING:
        return {}
    note_length(results, setup.lineage, setup.length)
    return {ENDING: packed(arrays)}


def shorter_run(run: Run, results: Results) -> StoredRun | None:
    """The longest stored run that this one can go on from, with its file closed again."""
    setup = run.setup
    lengths = (n for n in noted_lengths(results, setup.lineage) if n < setup.length)
    for length in sorted(lengths, reverse=True):
        path = results.run_path(run._replace(setup=setup.with_length(length)).run_id)
        with suppress(FileNotFoundError, DamagedRunError, NewerFormatError), StoredRun(path) as old:
            # Another release may keep other arrays.
            if ENDING in old.nodes and old.attributes["versions"]["chainsweep"] == __version__:
                old.verify()
                return old
    return None


def take_over(chain: RecordingRunner, shorter: StoredRun | None) -> Iterator[Trace]:
    """Put a new chain where a shorter run ended, and yield its draws, as if made afresh."""
    if not (shorter and isinstance(chain, Chain)):
        return
    with StoredRun(shorter.path) as stored:
        unpack(stored.extra(ENDING), chain.untimed_arrays())
        measures = stored.attributes["measures"]
        chain.seconds[...] = measures["seconds"]
        chain.burn_in_seconds[...] = measures["burn_in_seconds"]
        statistics = (each.name for each in chain.setup.sampler.statistics)
        yield from map(Trace._make, stored.rows(statistics))
