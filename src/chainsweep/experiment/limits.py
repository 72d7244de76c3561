"""How large an experiment may be. Each limit is checked before anything that large is built."""

from chainsweep.diagnostics import MIN_DRAWS
from chainsweep.errors import InputError
from chainsweep.mcmc.chain.run import Setup

LIMITS = {
    "runs in the grid": 2_000_000,
    "fits in the study": 5_000_000,
    "pairs of a sampler and a target": 200_000,
    "stored draws in one run": 100_000_000,
    "bytes in one run": 20 * 10**9,
    "bytes in all runs": 100 * 10**12,
    "runs times recorded coordinates": 40_000_000,
    "fits times recorded coordinates": 40_000_000,
}
RUN_OVERHEAD = 18_000  # bytes of metadata


def check_limit(what: str, amount: int, remedy: str) -> None:
    if amount > LIMITS[what]:
        raise InputError(f"{amount:,} {what} is past the limit of {LIMITS[what]:,}; {remedy}")


def run_bytes(setup: Setup) -> int:
    """A run's size before compression, which shrinks only repeated draws."""
    probes = 8 * (19 * setup.target.dimension + min(setup.draws, 2000))
    draws = _stored_draws(setup) * (8 * (setup.columns + len(setup.sampler.statistics)) + 9)
    return draws + probes + 200 * setup.columns + RUN_OVERHEAD


def _stored_draws(setup: Setup) -> int:
    return setup.likely_draws // setup.record.thin


def check_run(setup: Setup) -> None:
    if _stored_draws(setup) < MIN_DRAWS:
        thinned = f" thinned by {setup.record.thin}" if setup.record.thin > 1 else ""
        raise InputError(
            f"{setup.length_key}: {setup.length}{' calls' * bool(setup.budget)}{thinned} is too few"
            f" for an ESS, which needs {MIN_DRAWS} stored draws"
        )
    check_length(setup)


def check_length(setup: Setup) -> None:
    remedy = f"lower `{setup.length_key}` or `record.coordinates`, or raise `record.thin`"
    check_limit("stored draws in one run", _stored_draws(setup), remedy)
    check_limit("bytes in one run", run_bytes(setup), remedy)
