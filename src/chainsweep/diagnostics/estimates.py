"""ESS, MCSE and R-hat, as Vehtari et al. (2021) define them: arxiv.org/abs/1903.08008.

If any draw is not finite the result is NaN. Chains that are all stuck, as a sweep defines it, have
an ESS of 0, and an infinite MCSE and R-hat. An ESS from N draws is capped at N log10(N).
"""

import itertools
import math
import warnings
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from chainsweep.compiler.jit import jit, jit_noalloc
from chainsweep.diagnostics import ranks
from chainsweep.diagnostics.autocovariance import effective_size, lags_by_fft, moments
from chainsweep.diagnostics.run_lengths import (
    FEWEST_STAYS,
    RunLengths,
    folded,
    sorted_run_lengths,
    stretch_starts,
)
from chainsweep.errors import InputError
from chainsweep.settings import Floats

MIN_DRAWS = 10  # with fewer, Geyer's sum is empty and the ESS does not depend on the draws
MAX_DRAWS = 2**32 - 1  # positions are held in 32 bits
COLUMN_STATISTICS = (
    "posterior_mean", "posterior_sd", "q05", "q50", "q95", "mcse", "ess_bulk", "ess_tail",
)  # fmt: skip
LEVELS = np.array([0.05, 0.5, 0.95])


def ess_bulk(draws: ArrayLike) -> float:
    """The effective sample size of the rank-normalised draws.

    Parameters
    ----------
    draws
        An array of (chain, draw), or one chain, of at least 10 draws.
    """
    return _size(draws, lambda chains: effective_size(_scores_and_quantiles(halves_of(chains))[0]))


def ess_tail(draws: ArrayLike) -> float:
    """The smaller ESS of the 5% and 95% quantiles. `draws` is as for `ess_bulk`."""

    def smaller(chains: Floats) -> float:
        low, _, high = quantiles_of(sorted_run_lengths(chains), chains.size)
        return _tail_size(chains, low, high)

    return _size(draws, smaller)


def ess_mean(draws: ArrayLike) -> float:
    """The effective sample size of the mean. `draws` is as for `ess_bulk`."""
    return _size(draws, ess_of_mean)


def mcse_mean(draws: ArrayLike) -> float:
    """The Monte Carlo standard error of the mean. `draws` is as for `ess_bulk`."""
    return _judged(_users_chains(draws), lambda chains: mean_sd_mcse(chains)[2], math.inf)


def rhat(draws: ArrayLike) -> float:
    """Rank-normalised split R-hat: the larger of that of the draws and of their spread.

    `draws` is as for `ess_bulk`.
    """
    return _judged(_users_chains(draws), _rank_rhat, math.inf)


def _users_chains(draws: ArrayLike, callers: int = 1) -> Floats:
    chains = _chains(draws)
    if len(chains) > chains.shape[1]:
        warnings.warn(
            f"the axes are read as (chain, draw), so these are {len(chains):,} chains of"
            f" {chains.shape[1]:,} draws; transpose an array of (draw, chain) or (draw, walker)",
            stacklevel=2 + callers,
        )
    return chains


def _judged(chains: Floats, estimate: Callable[[Floats], float], if_stuck: float) -> float:
    if not np.isfinite(chains).all():
        return math.nan
    for chain in chains:
        stays = np.diff(stretch_starts(chain[None])).astype(float)
        if len(chain) ** 2 >= FEWEST_STAYS * (stays * stays).sum():
            return estimate(chains)
    return if_stuck


def _size(draws: ArrayLike, estimate: Callable[[Floats], float]) -> float:
    chains = _users_chains(draws, callers=2)
    size, used = _judged(chains, estimate, 0.0), len(chains) * (chains.shape[1] // 2 * 2)
    if math.isclose(size, used * math.log10(used)):
        warnings.warn(
            f"the draws are strongly antithetic, so the ESS is capped at N log10(N) = {size:,.0f}",
            stacklevel=3,
        )
    return size


def split_ess(chains: Floats) -> float:
    """The ESS of the mean, of values that can be squared."""
    return effective_size(halves_of(chains))


def ess_of_mean(chains: Floats) -> float:
    """`ess_mean` with no test of being stuck: a function of a moving chain may seldom change."""
    chains, unit = rescaled(chains)
    return split_ess(chains) if math.isfinite(unit) else math.nan


def _rank_rhat(chains: Floats) -> float:
    encoded = sorted_run_lengths(halves := halves_of(chains))
    return rhat_of_sorted(encoded, ranks.normal_scores(encoded, halves.size), halves)


def rhat_of_sorted(bulk: RunLengths, scores: Floats, halves: Floats) -> float:
    """`rhat` with no test of being stuck, from the halves' stretches and their normal scores."""
    if len(bulk.values) == len(halves):
        return math.inf
    # The median is rounded as R rounds it, since that decides whether the middle draws tie.
    middle = ranks.at_ranks(bulk.values, bulk.lengths, halves.size / 2 - np.array([1.0, 0.0]))
    spread, of_bulk = folded(*bulk, (middle / 2).sum()), _rhat_of_scores(bulk, scores, halves)
    if spread.values[0] == spread.values[-1]:  # two values, equally common: nothing to compare
        return of_bulk
    return max(of_bulk, _rhat_of_scores(spread, ranks.normal_scores(spread, halves.size), halves))


def split_rhat(means: Floats, variances: Floats, length: int) -> Floats:
    """Classic R-hat, from moments as (half-chain, coordinate), each of `length` draws."""
    within, between = np.mean(variances, axis=0), np.var(means, axis=0, ddof=1)
    ratio = np.divide(between, within, out=np.full_like(within, np.inf), where=within != 0)
    return np.sqrt(ratio + (length - 1) / length)


def autocorrelation(chain: ArrayLike, lags: int) -> Floats:
    """The autocorrelations from lag 0. A constant chain has 1 at every lag.

    Parameters
    ----------
    chain
        The draws of one chain.
    lags
        The last lag wanted.
    """
    row, unit = rescaled(_chains(chain))
    if len(row) > 1:
        raise InputError(f"expected one chain, got an array of shape {row.shape}")
    if not 0 <= lags < row.size:
        raise InputError(f"lags must be from 0 to {row.size - 1}, got {lags}")
    if not math.isfinite(unit):
        return np.full(lags + 1, np.nan)
    products = itertools.chain.from_iterable(lags_by_fft(row, moments(row)[0]))
    sums = np.fromiter(products, float, lags + 1)
    return sums / sums[0] if sums[0] else np.ones(lags + 1)


def table_statistics(columns: ArrayLike) -> Floats:
    """From (quantity, draw) to each quantity's COLUMN_STATISTICS, with no test of being stuck."""
    table = [_statistics(row[None]) for row in _chains(columns)]
    return np.array(table).reshape(-1, len(COLUMN_STATISTICS))


def _statistics(chain: Floats) -> tuple[float, ...]:
    mean, sd, mcse = mean_sd_mcse(chain)
    if math.isnan(mean):
        return (math.nan,) * len(COLUMN_STATISTICS)
    scores, quantiles = _scores_and_quantiles(halves_of(chain))
    bulk = effective_size(scores)
    del scores
    if chain.size % 2:  # the middle draw counts in a quantile
        quantiles = quantiles_of(sorted_run_lengths(chain), chain.size)
    low, median, high = quantiles
    return mean, sd, low, median, high, mcse, bulk, _tail_size(chain, low, high)


def _chains(draws: ArrayLike) -> Floats:
    try:
        chains = np.atleast_2d(np.asarray(draws, dtype=float))
    except (TypeError, ValueError) as error:
        raise InputError(f"draws must be an array of numbers: {error}") from None
    if chains.ndim != 2 or len(chains) == 0:
        raise InputError(f"draws must have the shape (chain, draw) or (draw,), got {chains.shape}")
    if chains.shape[1] < MIN_DRAWS:
        raise InputError(f"a chain needs at least {MIN_DRAWS} draws, got {chains.shape[1]}")
    if chains.size > MAX_DRAWS:
        raise InputError(f"at most {MAX_DRAWS} draws can be judged at once, got {chains.size}")
    return np.require(chains, requirements=["C", "A", "W"])  # any other kind would be compiled anew


def halves_of(chains: np.ndarray) -> np.ndarray:
    """Split each chain in two, without the middle draw of an odd number."""
    half, odd = divmod(chains.shape[1], 2)
    return (np.delete(chains, half, axis=1) if odd else chains).reshape(-1, half)


def rescaled(chains: Floats) -> tuple[Floats, float]:
    """Draws scaled so that they can be squared, and the scale: finite if every draw is."""
    largest = _largest_magnitude(np.ascontiguousarray(chains, float))
    if not math.isfinite(largest):
        return chains, math.nan
    if largest == 0 or 1e-100 < largest < 1e100:
        return chains, 1.0
    return chains / largest, largest


@jit
def _largest_magnitude(chains: Floats) -> float:
    """NaN if any is. Magnitudes rise with their bits, and integers are compared in SIMD."""
    bits, largest = chains.view(np.int64), np.zeros(1, np.int64)
    for i in range(len(bits)):
        found = largest[0]
        for t in range(bits.shape[1]):
            found = max(found, bits[i, t] & (2**63 - 1))
        largest[0] = found
    return largest.view(np.float64)[0]


def mean_sd_mcse(
    chains: Floats, ess: Callable[[Floats], float] = split_ess
) -> tuple[float, float, float]:
    chains, unit = rescaled(chains)
    if math.isnan(unit):
        return math.nan, math.nan, math.nan
    means, variances = moments(chains.reshape(1, -1))
    sd, size = unit * math.sqrt(variances[0]), ess(chains)
    return unit * means[0], sd, sd / math.sqrt(size) if size else math.inf


def quantiles_of(encoded: RunLengths, draws: int) -> list[float]:
    return ranks.at_ranks(encoded.values, encoded.lengths, (draws - 1) * LEVELS).tolist()


def _scores_and_quantiles(halves: Floats) -> tuple[Floats, list[float]]:
    encoded = sorted_run_lengths(halves)
    return ranks.scores_of(halves, encoded), quantiles_of(encoded, halves.size)


def _tail_size(chains: Floats, low: float, high: float) -> float:
    halves = halves_of(chains)
    below = np.empty(halves.shape)
    _mark_below(halves, low, below)
    lower = effective_size(below)
    # Nothing exceeds the upper quantile where the largest value is common, as in a 0-1 chain.
    is_constant = _mark_below(halves, high, below) == below.size
    return min(lower, float(below.size) if is_constant else effective_size(below))


@jit_noalloc
def _mark_below(halves: Floats, level: float, out: Floats) -> int:
    """Write 1 for each draw up to the level, and else 0. Return how many those are."""
    count = 0
    for i in range(len(halves)):
        for t in range(halves.shape[1]):
            out[i, t] = halves[i, t] <= level
            count += halves[i, t] <= level
    return count


def _rhat_of_scores(encoded: RunLengths, scores: Floats, halves: Floats) -> float:
    means, variances = ranks.row_moments(scores, encoded.lengths, encoded.starts, *halves.shape)
    return float(split_rhat(means, variances, halves.shape[1]))
