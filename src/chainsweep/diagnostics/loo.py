"""Leave-one-out cross-validation by importance sampling, in bounded memory.

ArviZ smooths the weights (Vehtari, Gelman and Gabry, 2017). That takes all the draws of an
observation at once, so with many observations it is done only where a few weights stand out.
"""

import math
import warnings
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from chainsweep.settings import Floats

MOST_ENTRIES = 2**25  # held at once
ALWAYS_SMOOTHED = 4096  # observations, with the most uneven weights
EVEN = 10.0  # no weight is over so many times their mean, so smoothing would change nothing
AT_ONCE = 2**21  # entries that ArviZ is given

Passes = Callable[[], Iterable[Floats]]  # gives each draw's pointwise log likelihood, in order


class Pointwise(NamedTuple):
    elpd: Floats
    fitted: Floats  # the log predictive density, with the observation left in
    pareto_k: Floats  # NaN if the weights needed no smoothing


def k_limit(draws: int) -> float:
    """Above it an estimate is unreliable (Vehtari and others, 2024)."""
    return min(1 - 1 / math.log10(max(draws, 11)), 0.7)


def total_and_error(pointwise: Floats) -> tuple[float, float]:
    return float(pointwise.sum()), float(pointwise.std() * math.sqrt(len(pointwise)))


@np.errstate(all="ignore")
def leave_one_out(passes: Passes, draws: int, count: int, r_eff: float) -> Pointwise:
    """For `count` observations. `r_eff` is the ESS for each draw."""
    found, chosen = Pointwise(*np.full((3, count), math.nan)), np.arange(count)
    room = max(MOST_ENTRIES // draws, 1)
    if count > max(room, ALWAYS_SMOOTHED):
        unevenness = _unsmoothed(passes, draws, found)
        wanted = max(np.count_nonzero(unevenness > EVEN), min(ALWAYS_SMOOTHED, room))
        chosen = np.sort(np.argsort(-unevenness, kind="stable")[:wanted])
    for some in np.array_split(chosen, math.ceil(len(chosen) / room)):
        terms = np.empty((draws, len(some)))
        for row, each in zip(terms, passes(), strict=True):
            row[:] = each if len(some) == count else each[some]
        for part in np.array_split(np.arange(len(some)), math.ceil(terms.size / AT_ONCE)):
            for out, values in zip(found, _smoothed(terms.T[part], r_eff), strict=True):
                out[some[part]] = values
    return found


def _unsmoothed(passes: Passes, draws: int, out: Pointwise) -> Floats:
    """Fill in plain estimates. Return each observation's largest weight over their mean."""
    first = None
    densities, weights, largest = np.zeros((3, len(out.elpd)))
    for terms in passes():
        first = terms if first is None else first
        weight = np.exp(first - terms)
        densities += 1 / weight
        weights += weight
        np.maximum(largest, weight, out=largest)
    out.elpd[:] = first - np.log(weights / draws)
    out.fitted[:] = first + np.log(densities / draws)
    return np.where(np.isfinite(out.elpd + out.fitted), draws * largest / weights, math.inf)


def _smoothed(terms: Floats, r_eff: float) -> Pointwise:
    """From a row for each observation."""
    from arviz_stats.base import array_stats  # it takes a second to import

    log_weights, k = np.full_like(terms, -math.log(terms.shape[1])), np.full(len(terms), math.nan)
    for at in np.flatnonzero(np.isfinite(terms).all(1) & (np.ptp(terms, axis=1) > 0)):
        with warnings.catch_warnings(action="ignore"):
            try:
                log_weights[at], k[at] = array_stats.psislw(terms[at], r_eff=r_eff)
            except ValueError:  # its largest weights are all equal, as on few states
                log_weights[at] = -terms[at] - _log_sum(-terms[at])
    fitted = _log_sum(terms) - math.log(terms.shape[1])
    return Pointwise(_log_sum(terms + log_weights), fitted, k)


def _log_sum(logs: Floats) -> Floats:
    top = logs.max(axis=-1, keepdims=True)
    return (top + np.log(np.exp(logs - top).sum(axis=-1, keepdims=True)))[..., 0]
