"""What all the runs on one problem share: its solution, its exact answers, a coupling's lag."""

import math
from collections import OrderedDict
from contextlib import suppress
from typing import Any

import numpy as np

from chainsweep.compiler.simd.random import generator
from chainsweep.diagnostics.error import Truth
from chainsweep.diagnostics.moments import Measurement, Moments
from chainsweep.errors import ChainError
from chainsweep.mcmc.chain.pair import pilot_lag
from chainsweep.mcmc.chain.run import Run, Setup
from chainsweep.mcmc.pointwise import log_densities
from chainsweep.mcmc.protocols import Feature
from chainsweep.mcmc.targets.base import Target
from chainsweep.settings import Floats, digest
from chainsweep.store.cache import CacheKey, Kind, cached
from chainsweep.store.results import Results
from chainsweep.sweep.dask.heartbeat import beat
from chainsweep.sweep.statistics import STATISTICS_VERSION

KEPT_IN_MEMORY = 8
EXACT_DRAWS = (200, 10_000)  # as many as EXACT_WORK pays for, within these limits
EXACT_WORK = 10_000_000
HEAVY_KURTOSIS = 30


# By the id of each target that was solved lately: that target, and its exact values once needed.
_solved: OrderedDict[int, tuple[Target, dict[str, Floats]]] = OrderedDict()


def problem_key(target: Target) -> str:
    return digest([target.settings, target.code])


def solve(target: Target, results: Results) -> None:
    """Give a target its cached solution, and free that of the target used least recently."""
    if id(target) not in _solved:
        target.adopt(cached(results, CacheKey(Kind.SOLUTION, problem_key(target)), target.solve))
        _solved[id(target)] = target, {}
        beat()
    _solved.move_to_end(id(target))
    if len(_solved) > KEPT_IN_MEMORY:
        _solved.popitem(last=False)[1][0].release()


def coupling_lag(run: Run, results: Results) -> int:
    coupling = run.setup.coupling
    assert coupling
    if coupling.lag != "auto":
        return coupling.lag
    if coupling.contracts:
        return 0
    decisive = [run.setup.settings[key] for key in ("sampler", "code", "start", "coupling")]
    key = CacheKey(Kind.LAG, problem_key(run.setup.target), digest([run.step, decisive]))
    return int(cached(results, key, lambda: {"lag": pilot_lag(run)})["lag"])


def exact_answers(setup: Setup, results: Results) -> tuple[dict[str, Any], Moments]:
    """What the summary shows of exact values, and the reference for every coordinate."""
    target, known = setup.target, _exact(setup.target, results)
    (lp, lp_error), mean, variance = known["lp"], known["mean"], known["variance"]
    answers = {"exact_lp": lp, "exact_lp_se": lp_error}
    for name, (value, error), power in ("exact_mean", mean, 1), ("exact_sd", variance, 0.5):
        closed_form = np.where(error == 0, value, np.nan)  # which only built-in targets have
        answers[name] = (closed_form**power * target.transform().units)[setup.recorded.of_x]
    # With heavy tails a sample misses the draws that hold the variance, and understates its error.
    error = np.where(known["fourth"][0] > HEAVY_KURTOSIS * variance[0] ** 2, np.inf, variance[1])
    return answers, Moments(Measurement(*mean), Measurement(variance[0], error))


@np.errstate(all="ignore")
def exact_truth(target: Target, results: Results) -> Truth:
    """The true moments of every coordinate in the target's space, from formulas or exact draws."""
    known = _exact(target, results)
    (mean, mean_error), (variance, variance_error) = known["mean"], known["variance"]
    square_variance = known["fourth"][0] - variance * variance
    error = np.fmax(mean_error**2 / variance, variance_error**2 / square_variance)
    return Truth(mean, variance, square_variance, error)


def truth_in_loop(target: Target, results: Results) -> Truth | None:
    """The truth that a chain measures itself against as it goes, if there is one.

    Sums of squares cannot be rotated. So if some samplers work in a rotated basis, there is none,
    and every sampler's error is computed afterwards from its recorded coordinates.
    """
    if target.offers(Feature.GAUSSIAN_PART) and len(target.transform(True).rotation.left):
        return None
    return truth if (truth := exact_truth(target, results)).is_known else None


def _exact(target: Target, results: Results) -> dict[str, Floats]:
    solve(target, results)
    _, known = _solved[id(target)]
    if not known:
        key = CacheKey(Kind.MOMENTS, problem_key(target), STATISTICS_VERSION)
        known |= cached(results, key, lambda: _moments(target))
    return known


@np.errstate(invalid="ignore")
def _moments(target: Target) -> dict[str, Floats]:
    """Each quantity's value and error: from a closed form, else from exact draws, else NaN."""
    mean, sd, fourth, lp = target.known_moments()
    mean, sd, fourth = (np.full(target.dimension, each) for each in (mean, sd, fourth))
    values = {"lp": np.array(lp), "mean": mean, "variance": sd * sd, "fourth": fourth}
    known = {name: np.stack([value, 0 * abs(value)]) for name, value in values.items()}
    if any(np.isnan(value).any() for value in values.values()) and not target.obstacle_to_drawing():
        with suppress(ChainError):  # a fault in the user's exact draws, which `check` reports
            for name, estimate in _from_exact_draws(target).items():
                known[name] = np.where(np.isnan(known[name]), estimate, known[name])
    return known


def _from_exact_draws(target: Target) -> dict[str, Any]:
    rng = generator(["exact", target.settings])
    count = int(np.clip(EXACT_WORK / target.drawing_work, *EXACT_DRAWS))
    batch = EXACT_WORK // target.dimension
    lp, sums = np.empty(count), np.zeros((3, target.dimension))
    for at in range(0, count, batch):
        points = target.draw(rng, min(batch, count - at))
        lp[at : at + batch] = log_densities(target, points)
        beat()
        if at == 0:
            centre = points.mean(axis=0)
        squares = (points - centre) ** 2
        sums += [(points - centre).sum(axis=0), squares.sum(axis=0), (squares**2).sum(axis=0)]
    first, second, fourth = sums / count
    return {
        "lp": (lp.mean(), lp.std(ddof=1) / math.sqrt(count)),
        "mean": (centre + first, np.sqrt(second / count)),
        "variance": (second - first**2, np.sqrt((fourth - second**2) / count)),
        "fourth": (fourth, np.full_like(fourth, np.nan)),
    }
