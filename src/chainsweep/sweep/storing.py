"""Storing a run with its statistics, and reusing one that is stored."""

import math
from typing import Any

import numpy as np

from chainsweep.diagnostics.blocking import mean_and_error
from chainsweep.diagnostics.moments import SLOPE
from chainsweep.errors import DamagedRunError
from chainsweep.mcmc.chain.moments import moment_table, sample_size
from chainsweep.mcmc.chain.probes import MOST_PROBES
from chainsweep.mcmc.chain.run import Run, Setup
from chainsweep.settings import Floats
from chainsweep.store.results import Results
from chainsweep.store.runs import Draws, StoredRun, X, columns, write_run
from chainsweep.sweep.problems import solve
from chainsweep.sweep.statistics import STATISTICS_VERSION, run_statistics


def store_run(
    run: Run,
    results: Results,
    draws: Draws,
    extras: dict[str, Floats],
    attributes: dict[str, Any],
    replace: bool = False,
) -> None:
    """`attributes` has the run's `measures`, and the `versions` and `cpu` that made it."""
    index, discrete = run.setup.recorded.index, run.setup.target.discrete
    statistics = run_statistics(draws, index, extras, attributes["measures"]["stuck"], discrete)
    attributes = attributes | {"id": run.run_id, "settings": run.settings, "statistics": statistics}
    with results.new_run(run.run_id, replace) as file:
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
                store_run(run, results, stored, extras, stored.attributes, replace=True)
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
