"""`nuts` with its default metric beside the diagonal one: ESS per CPU second, with tuning.

    python benchmarks/metrics.py            # every model
    python benchmarks/metrics.py NAME ...   # some of them

The two take turns to run chains, until a model has had its share of the time. Compiling is left
out. Each pair has the same random numbers, so its draws are the same unless a direction is kept in
some window. A column's bulk ESS is summed over the chains. The smallest is noisy where it is small,
so the median column's is given too. Standard errors are by the jackknife over pairs.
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
from chainsweep.mcmc.chain.run import Run

BURN_IN, DRAWS = 1000, 1000
SECONDS, FEWEST_PAIRS, MOST_PAIRS = 12, 3, 32  # for each model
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


class PairedRun(Run):
    """A run whose random numbers do not depend on its sampler."""

    def noise_key(self, purpose):
        return [purpose, self.seed]


class Outcome(NamedTuple):
    ess: np.ndarray  # of each column
    seconds: float
    gradients: int
    directions: int
    last_draw: bytes


def outcome_of(run):
    chain = Chain(PairedRun(*run), probed=False)
    trace = whole_trace(chain)
    columns = trace.values[:, : run.setup.columns].T
    with warnings.catch_warnings(action="ignore"):  # that antithetic draws have a capped ESS
        ess = np.array([ess_bulk(column) if np.ptp(column) else np.nan for column in columns])
    measures, state = chain.measures(), chain.state
    seconds = float(chain.seconds + chain.burn_in_seconds)
    gradients = measures["gradient_calls"] + measures["burn_in_gradients"]
    return Outcome(ess, seconds, gradients, state.metric.rank[0], state.current.x.tobytes())


def rates(outcomes):
    """The smallest and the median ESS, per second."""
    ess = sum(each.ess for each in outcomes)
    return np.nanquantile(ess, [0, 0.5]) / sum(each.seconds for each in outcomes)


def ratios(pairs):
    default, diagonal = zip(*pairs, strict=True)
    return rates(default) / rates(diagonal)


def microseconds(outcomes):
    """For each leapfrog, with its share of tuning."""
    return 1e6 * sum(each.seconds for each in outcomes) / sum(each.gradients for each in outcomes)


def pairs_on(keys):
    samplers = [{"name": "nuts", "preconditioned": each} for each in ("auto", "diagonal")]
    keys = {"burn_in": BURN_IN, "draws": DRAWS, "record": {"coordinates": "all"}, **keys}
    brief = build_grid({"samplers": samplers[0], **keys, "burn_in": 200, "draws": 10}, SHARED)
    whole_trace(Chain(brief.run(0, 0), probed=False))  # loads the code that tuning calls
    grids = [build_grid({"samplers": sampler, **keys}, SHARED) for sampler in samplers]
    pairs, end = [], time.process_time() + SECONDS
    while len(pairs) < (MOST_PAIRS if time.process_time() < end else FEWEST_PAIRS):
        pairs.append([outcome_of(grid.run(0, len(pairs))) for grid in grids])
    return pairs


def described(pairs):
    count, (smallest, median) = len(pairs), ratios(pairs)
    without_one = [ratios(pairs[:k] + pairs[k + 1 :]) for k in range(count)]
    errors = np.std(without_one, axis=0) * np.sqrt(count - 1)
    default, diagonal = zip(*pairs, strict=True)
    same = sum(a.last_draw == b.last_draw for a, b in pairs)
    return (
        f"{smallest:.2f} ± {errors[0]:.2f}× by the smallest ESS ({rates(default)[0]:,.1f} a"
        f" second), {median:.2f} ± {errors[1]:.2f}× by the median;"
        f" {np.mean([each.directions for each in default]):.1f} directions;"
        f" {microseconds(default):.2f} µs a leapfrog against {microseconds(diagonal):.2f};"
        f" the same draws in {same} of {count} pairs"
    )


def compare(keys):
    try:
        return described(pairs_on(keys))
    except InputError as error:
        return f"refused: {error}"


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
