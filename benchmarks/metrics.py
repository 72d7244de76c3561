"""`nuts` with its default metric beside the diagonal one: ESS per CPU second, with tuning.

    python benchmarks/metrics.py            # every model
    python benchmarks/metrics.py NAME ...   # some of them

The two take turns to run chains, until a model has had its share of the time. Compiling is left
out. A column's bulk ESS is summed over the chains. The smallest is noisy where it is small, so the
median column's is given too.
"""

import sys
import time
import warnings
from typing import NamedTuple

import numpy as np
from posteriors import DATA, SHARED
from scipy import stats

from chainsweep.diagnostics import ess_bulk
from chainsweep.errors import InputError
from chainsweep.experiment.grid import build_grid
from chainsweep.mcmc.chain.chain import Chain, whole_trace

BURN_IN, DRAWS = 1000, 1000
SECONDS, MOST_CHAINS = 12, 16  # for each model
LEVELS = 1500

rng = np.random.default_rng(0)
SERIES = np.cumsum(0.3 * rng.normal(size=LEVELS)) + rng.normal(size=LEVELS)


def given_levels(levels, log_scales):
    """The likelihood, and half-normal priors on the scales of the walk and of the noise."""
    scales = np.exp(log_scales)
    prior = stats.norm.logpdf(scales).sum() + log_scales.sum()
    return prior + stats.norm.logpdf(SERIES, levels, scales[1]).sum()


def centred_walk(x):
    return stats.norm.logpdf(np.diff(x[2:]), 0, np.exp(x[0])).sum() + given_levels(x[2:], x[:2])


def noncentred_walk(x):
    return stats.norm.logpdf(x[2:]).sum() + given_levels(np.exp(x[0]) * np.cumsum(x[2:]), x[:2])


def problems():
    """The keys of each model's experiment, by name."""
    found = {
        walk.__name__: {"target": walk, "dimension": LEVELS + 2}
        for walk in (centred_walk, noncentred_walk)
    }
    for file in sorted(SHARED.glob("models/*.py")):
        data = file.with_suffix(".json")
        keys = {"data": str(data)} if data.exists() else {}
        found[file.stem] = {"target": {"name": str(file), **keys}} | (
            {} if keys else {"dimension": 256}
        )
    for name, data in DATA.items() if SHARED.exists() else ():
        found[name] = {"target": {"name": f"posteriors/{name}.py", "data": f"data/{data}"}}
    return found


class Outcome(NamedTuple):
    ess: np.ndarray  # of each column
    seconds: float
    directions: int


def outcome_of(run):
    chain = Chain(run, probed=False)
    trace = whole_trace(chain)
    columns = trace.values[:, : run.setup.columns].T
    with warnings.catch_warnings(action="ignore"):  # that antithetic draws have a capped ESS
        ess = np.array([ess_bulk(column) if np.ptp(column) else np.nan for column in columns])
    return Outcome(ess, float(chain.seconds + chain.burn_in_seconds), chain.state.metric.rank[0])


def rates(outcomes):
    """The smallest and the median ESS, per second."""
    ess, seconds, _ = zip(*outcomes, strict=True)
    return np.nanquantile(sum(ess), [0, 0.5]) / sum(seconds)


def compare(keys):
    samplers = [{"name": "nuts", "preconditioned": each} for each in ("auto", "diagonal")]
    keys = {"burn_in": BURN_IN, "draws": DRAWS, "record": {"coordinates": "all"}, **keys}
    try:
        grids = [build_grid({"samplers": sampler, **keys}, SHARED) for sampler in samplers]
        default, diagonal = [[outcome_of(grid.run(0, 0))] for grid in grids]
    except InputError as error:
        return f"refused: {error}"
    end = time.process_time() + SECONDS - default[0].seconds - diagonal[0].seconds
    while len(default) < MOST_CHAINS and time.process_time() < end:
        for grid, outcomes in zip(grids, (default, diagonal), strict=True):
            outcomes.append(outcome_of(grid.run(0, len(outcomes))))
    smallest, median = rates(default) / rates(diagonal)
    return (
        f"{smallest:.2f}× by the smallest ESS ({rates(default)[0]:,.1f} a second), {median:.2f}× by"
        f" the median; {np.mean([each.directions for each in default]):.0f} directions;"
        f" {len(default)} chains"
    )


def rows(names):
    known = problems()
    if unknown := set(names) - set(known):
        sys.exit(f"expected some of {', '.join(known)}; got {', '.join(unknown)}")
    for name in names or known:
        yield f"`{name}`", compare(known[name])


def measure():
    return list(rows([]))


if __name__ == "__main__":
    for label, result in rows(sys.argv[1:]):
        print(f"{label}: {result}", flush=True)
