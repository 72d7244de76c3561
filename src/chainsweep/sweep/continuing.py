"""Continuing a stored run to a greater length. The draws are those of a run made afresh."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from chainsweep._version import __version__
from chainsweep.errors import DamagedRunError, NewerFormatError
from chainsweep.mcmc.chain.chain import Chain
from chainsweep.mcmc.chain.run import Run
from chainsweep.mcmc.chain.runner import RecordingRunner
from chainsweep.mcmc.chain.trace import Trace
from chainsweep.store.cache import note_length, noted_lengths
from chainsweep.store.checkpoints import packed, unpack
from chainsweep.store.results import Results
from chainsweep.store.runs import ENDING, StoredRun

# A chain's final state may take megabytes, so it is not stored for a run quicker than this.
LEAST_SECONDS = 0.6
LARGEST_ENDING = 2**30  # bytes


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
    note_length(results, setup.lineage, setup.draws)
    return {ENDING: packed(arrays)}


def shorter_run(run: Run, results: Results) -> StoredRun | None:
    """The longest stored run that this one can go on from, with its file closed again."""
    setup = run.setup
    lengths = (n for n in noted_lengths(results, setup.lineage) if n < setup.draws)
    for length in sorted(lengths, reverse=True):
        path = results.run_path(run._replace(setup=setup.with_length(length)).run_id)
        with suppress(FileNotFoundError, DamagedRunError, NewerFormatError), StoredRun(path) as old:
            # Another release may keep other arrays.
            if old.has(ENDING) and old.attributes["versions"]["chainsweep"] == __version__:
                old.verify()
                return old
    return None


def take_over(chain: RecordingRunner, shorter: StoredRun | None) -> Iterator[Trace]:
    """Put a new chain where a shorter run ended, and yield that run's draws."""
    if not (shorter and isinstance(chain, Chain)):
        return
    with StoredRun(shorter.path) as stored:
        unpack(stored.extra(ENDING), chain.untimed_arrays())
        measures = stored.attributes["measures"]
        chain.seconds[...] = measures["seconds"]
        chain.burn_in_seconds[...] = measures["burn_in_seconds"]
        statistics = (each.name for each in chain.setup.sampler.statistics)
        yield from map(Trace._make, stored.rows(statistics))
