"""Bringing a stored run up to the present format and statistics, with no sampling."""

import math
from collections.abc import Iterator
from time import process_time
from typing import Any

import numpy as np

from chainsweep.diagnostics.blocking import mean_and_error
from chainsweep.diagnostics.moments import SLOPE
from chainsweep.errors import InputError
from chainsweep.mcmc.chain.moments import moment_table, sample_size
from chainsweep.mcmc.chain.probes import MOST_PROBES
from chainsweep.mcmc.chain.run import Setup
from chainsweep.mcmc.user_part import UserPart
from chainsweep.settings import Floats
from chainsweep.store.runs import LP, StoredRun, Strip, X, columns
from chainsweep.usercode.loading.fingerprint import LOOSE

# How many of a run's draws are evaluated again in Python, and for how long.
FEWEST_DRAWS, MOST_DRAWS, MOST_SECONDS = 8, 300, 1.0
TOLERANCE = 1e-3  # in the log density: too little to move an estimate, and far more than rounding


def format_1_suffices(setup: Setup) -> bool:
    """Whether a run in format 1 holds enough. It has no table of moments and no statistics."""
    return len(setup.indices) == setup.target.dimension and not setup.sampler.statistics


def upgraded(stored: StoredRun, setup: Setup) -> tuple[dict[str, Any], dict[str, Floats]] | None:
    """Its measures and extras as they are now made. None if only sampling again can give them."""
    measures, extras = stored.attributes["measures"], stored.extras
    if not gives_stored_lp(setup, stored):
        return None
    if stored.attributes["format_version"] > 1:
        # Where steps diverged, a table without the rows that show a funnel cannot be judged.
        lacks_slopes = setup.target.from_user and len(extras["probes/moments"]) <= SLOPE
        return None if lacks_slopes and measures["divergences"] else (measures, extras)
    if not format_1_suffices(setup) or measures["nan_count"]:  # where its NaNs lay is unknown
        return None
    # A gradient is now charged with its density.
    charged = max(measures["density_calls"], measures["gradient_calls"])
    added = {"density_calls": charged, "divergences": 0, "nan_lost_moves": 0.0}
    return measures | added, extras | _moments_from_draws(stored, setup)


@np.errstate(all="ignore")
def gives_stored_lp(setup: Setup, stored: StoredRun) -> bool:
    """Whether a user's target, run as plain Python, has the log density that a run recorded.

    An earlier release may have compiled it wrongly, or have left its data out of the run's name.
    Format 1 did, and its draws cannot vouch for the data of a monitor or a criterion.
    """
    target: Any = setup.target
    if not isinstance(setup.target, UserPart):
        return True
    [lp], is_whole = columns(stored, Strip(LP)), len(setup.indices) == target.dimension
    is_unnamed = stored.attributes["format_version"] == 1
    if is_unnamed and (not is_whole or {"monitor", "criterion"} & {*target.user.functions()}):
        return False
    if not is_whole:  # a few whole states are kept, but not where they lie among the draws
        values = map(target.plain_log_density, stored.extra("probes/state"))
        return all(abs(today - lp.mean()) <= 2 * np.ptp(lp) + TOLERANCE for today in values)
    # Spread over the run however early the time runs out, with its extremes first.
    rows = [lp.argmin(), lp.argmax(), *np.random.default_rng(0).integers(len(lp), size=MOST_DRAWS)]
    deadline, tolerance = process_time() + MOST_SECONDS, LOOSE if is_unnamed else TOLERANCE
    for count, (x, then) in enumerate(zip(_states(setup, stored, rows), lp[rows], strict=True)):
        today = then if x is None else target.plain_log_density(x)
        if not np.isclose(today, then, rtol=1e-12, atol=tolerance):
            return False
        if count >= FEWEST_DRAWS and process_time() > deadline:
            break
    return True


def _states(setup: Setup, stored: StoredRun, rows: list[Any]) -> Iterator[Floats | None]:
    """Some draws in the target's space, of a run that records every coordinate."""
    transform, unknown = setup.target.transform(), np.full(setup.target.dimension, math.nan)
    recorded = np.concatenate([columns(stored, at)[:, rows] for at in stored.layout.places()])
    if transform.parameters:
        entries = recorded[: transform.parameters.size]
    else:
        entries = recorded[np.argsort(setup.indices)]
    for given in entries.T:
        try:
            yield transform.given_point(given, unknown)
        except InputError:  # it was rounded onto a bound
            yield None


def _moments_from_draws(stored: StoredRun, setup: Setup) -> dict[str, Floats]:
    target, draws = setup.target, stored.layout.draws
    stride = math.ceil(draws / min(MOST_PROBES, sample_size(target.dimension)))
    strips = (strip for strip in stored.layout.strips() if strip.array == X)
    recorded = np.concatenate([columns(stored, strip)[:, ::stride].copy() for strip in strips])
    sample = target.transform().from_user(recorded[np.argsort(setup.indices)].T)
    shift, error = mean_and_error(sample - sample[0])
    return moment_table(target, sample, sample[0] + shift, error, sample.var(axis=0))
