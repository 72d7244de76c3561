"""`nuts` with its default metric beside the diagonal one: ESS per CPU second, with tuning.

    python benchmarks/metrics.py            # every model, and the low-rank products
    python benchmarks/metrics.py NAME ...   # some models, or `products`

The two take turns to run chains, in pairs with the same random numbers, until their ratio is clear
or a model has had its share of the time. Compiling is left out. A column's bulk ESS is summed
over the chains. The smallest is noisy where it is small, so the median column's is given too.
Standard errors are by the jackknife over pairs.
"""

import sys
import time
import timeit
import warnings
from typing import NamedTuple

import numpy as np
from languages import DATA, SHARED
from scipy import stats
from threadpoolctl import threadpool_limits

from chainsweep.compiler.jit import specialise
from chainsweep.compiler.simd.vectors import aligned
from chainsweep.diagnostics import ess_bulk
from chainsweep.experiment.grid import build_grid
from chainsweep.mcmc.chain.chain import Chain, whole_trace
from chainsweep.mcmc.chain.run import Run
from chainsweep.mcmc.metric import Shape, low_rank, reshape

LENGTH = 1000  # of burn-in, and of the draws
DEAR = "epidemic_renewal", "kalman", "kronecker_gp"  # these get half of it
LEAST_SECONDS, MOST_SECONDS = 3, 35  # for each model
AIM, CLEAR = 0.8, 4  # a ratio so many standard errors from the aim needs no more chains
SIZES = (400, 40), (1500, 12), (4000, 64), (65_536, 4)  # of a metric: dimension and directions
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
    for name in ("kidiq", "diamonds", "eight_schools") if SHARED.exists() else ():
        found[name] = {"target": {"name": f"posteriors/{name}.py", "data": f"data/{DATA[name]}"}}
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


def outcome_of(run):
    chain = Chain(PairedRun(*run), probed=False)
    trace = whole_trace(chain)
    columns = trace.values[:, : run.setup.columns].T
    with warnings.catch_warnings(action="ignore"):  # that antithetic draws have a capped ESS
        ess = np.array([ess_bulk(column) if np.ptp(column) else np.nan for column in columns])
    measures = chain.measures()
    seconds = float(chain.seconds + chain.burn_in_seconds)
    gradients = measures["gradient_calls"] + measures["burn_in_gradients"]
    return Outcome(ess, seconds, gradients, chain.state.metric.rank[0])


def rates(outcomes):
    """The smallest and the median ESS, per second."""
    ess = sum(each.ess for each in outcomes)
    return np.nanquantile(ess, [0, 0.5]) / sum(each.seconds for each in outcomes)


def ratios(pairs):
    default, diagonal = zip(*pairs, strict=True)
    return rates(default) / rates(diagonal)


def errors(pairs):
    without_one = [ratios(pairs[:k] + pairs[k + 1 :]) for k in range(len(pairs))]
    return np.std(without_one, axis=0) * np.sqrt(len(pairs) - 1)


def microseconds(outcomes):
    """For each leapfrog, with its share of tuning."""
    return 1e6 * sum(each.seconds for each in outcomes) / sum(each.gradients for each in outcomes)


def is_enough(pairs, seconds):
    if seconds > MOST_SECONDS:
        return len(pairs) >= 2
    if seconds < LEAST_SECONDS or len(pairs) < 5:
        return False
    return all(abs(ratios(pairs) - AIM) > CLEAR * errors(pairs))


def pairs_on(keys, length):
    samplers = [{"name": "nuts", "preconditioned": each} for each in ("auto", "diagonal")]
    keys = {"burn_in": length, "draws": length, "record": {"coordinates": "all"}, **keys}
    brief = build_grid({"samplers": samplers[0], **keys, "burn_in": 200, "draws": 10}, SHARED)
    whole_trace(Chain(brief.run(0, 0), probed=False))  # loads the code that tuning calls
    grids = [build_grid({"samplers": sampler, **keys}, SHARED) for sampler in samplers]
    pairs, start = [], time.process_time()
    while not is_enough(pairs, time.process_time() - start):
        pairs.append([outcome_of(grid.run(0, len(pairs))) for grid in grids])
    return pairs


def model_row(name, keys):
    pairs = pairs_on(keys, LENGTH // 2 if name in DEAR else LENGTH)
    default, diagonal = zip(*pairs, strict=True)
    smallest, median = map("{:.2f} ± {:.2f}".format, ratios(pairs), errors(pairs))
    return {
        "Model": f"`{name}`",
        "By the smallest ESS": smallest,
        "By the median": median,
        "Directions": f"{np.mean([each.directions for each in default]):.0f}",
        "µs a leapfrog": f"{microseconds(default):.2f}",
        "With `diagonal`": f"{microseconds(diagonal):.2f}",
        "Pairs": str(len(pairs)),
    }


def stretch(metric, z, out, repeats):
    for _ in range(repeats):
        metric.stretched(z, out)


@threadpool_limits.wrap(1)
def product_row(dimension, rank):
    """The metric's product with a vector, beside BLAS reading as many numbers once."""
    rows = np.linalg.qr(rng.normal(size=(dimension, rank)))[0].T
    metric, repeats = low_rank(dimension, rank), 10**8 // rows.size
    reshape(metric, Shape(np.ones(dimension), rows, np.full(rank, 2.0)))
    arguments = metric, aligned(rng.normal(size=dimension)), aligned(0.0, dimension), repeats
    compiled, flat = specialise(stretch, *arguments), metric.directions.ravel()

    def best(call, number):
        return min(timeit.repeat(call, timer=time.process_time, number=number, repeat=7)) / repeats

    ours, reading = best(lambda: compiled(*arguments), 1), best(lambda: flat.dot(flat), repeats)
    return {
        "Directions × dimension": f"{rank} × {dimension:,}",
        "µs a product": f"{1e6 * ours:.1f}",
        "GB/s": f"{rows.nbytes / ours / 1e9:.0f}",
        "Against one reading": f"{ours / reading:.1f}×",
    }


def rows(names):
    known = problems()
    if unknown := set(names) - {*known, "products"}:
        sys.exit(f"expected some of {', '.join(known)}, products; got {', '.join(unknown)}")
    for name in names or [*known, "products"]:
        if name == "products":
            yield from (product_row(*size) for size in SIZES)
        else:
            yield model_row(name, known[name])


def measure():
    cells = (list(row.items()) for row in rows([]))
    return [(label, "; ".join(map(": ".join, rest))) for (_, label), *rest in cells]


if __name__ == "__main__":
    headings = None
    for row in rows(sys.argv[1:]):
        if headings != (headings := list(row)):
            print(f"\n| {' | '.join(row)} |\n|---|" + "--:|" * (len(row) - 1))
        print(f"| {' | '.join(row.values())} |", flush=True)
