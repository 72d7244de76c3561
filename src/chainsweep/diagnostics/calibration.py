"""Whether ranks are uniform, by the band of Säilynoja, Bürkner and Vehtari (2022).

A rank is among `RANKED_DRAWS` draws. The statistic γ is the least two-sided tail probability of the
number of ranks under each cut. Its law is worked out exactly here, so no p-value is simulated.
"""

import functools
import math

import numpy as np
from numpy.typing import NDArray

from chainsweep.settings import Floats

RANKED_DRAWS = 99
CUTS = np.arange(1, RANKED_DRAWS + 1) / (RANKED_DRAWS + 1)  # the chance of a rank under each
FALSE_ALARMS = 0.05
TINY = (
    1e-11  # below it the sum of the cuts' chances stands for a p-value, which rounding would hide
)
CLEAR_Z = 2.0

Counts = NDArray[np.int64]


def rank_of(truth: Floats, draws: Floats, uniform: Floats) -> Floats:
    """For each row of draws, how many are below the truth. `uniform` numbers split the ties."""
    below, ties = (draws < truth[:, None]).sum(1), (draws == truth[:, None]).sum(1)
    is_known = ~np.isnan(truth) & ~np.isnan(draws).any(1)
    return np.where(is_known, below + np.floor(uniform * (ties + 1)), math.nan)


def counts_under_cuts(ranks: Floats) -> Counts:
    return np.bincount(ranks.astype(int), minlength=RANKED_DRAWS + 1).cumsum()[:-1]


def _tails(counts: Counts, total: int) -> tuple[Floats, Floats]:
    """The chances of so few ranks under each cut, and of so many."""
    from scipy.special import bdtr  # slow to import, and planning needs only the constants

    return bdtr(counts, total, CUTS), bdtr(total - counts, total, 1 - CUTS)


def gamma(ranks: Floats) -> float:
    return float(2 * np.min(_tails(counts_under_cuts(ranks), len(ranks))))


def band(statistic: float, total: int) -> tuple[Counts, Counts]:
    """The least and the most ranks under each cut that leave γ above a value."""
    low, high = np.zeros(RANKED_DRAWS, int), np.full(RANKED_DRAWS, total)
    for _ in range(total.bit_length()):
        middle = (low + high) // 2
        is_inside = 2 * _tails(middle, total)[0] > statistic * (1 + 1e-9)
        low, high = (
            np.where(is_inside, low, np.minimum(middle + 1, high)),
            np.where(is_inside, middle, high),
        )
    return low, total - low[::-1]


def p_value(statistic: float, total: int) -> float:
    """The chance that so many uniform ranks have a γ no larger.

    The counts in the bins are independent Poissons, given their total. Paths that leave the band
    are dropped at each cut.
    """
    from scipy.special import gammaln

    if statistic < TINY:
        return statistic * RANKED_DRAWS

    def poisson(counts: Counts, mean: float) -> Floats:
        return np.exp(counts * math.log(mean) - mean - gammaln(counts + 1))

    mean = total / (RANKED_DRAWS + 1)
    least = max(math.floor(mean - 10 * mean**0.5), 0)
    step = poisson(np.arange(least, math.ceil(mean + 10 * mean**0.5 + 30)), mean)
    (lows, highs), first, chances = band(statistic, total), 0, np.ones(1)
    for low, high in zip([*lows, total], [*highs, total], strict=True):
        chances, first = np.convolve(chances, step), first + least
        chances, first = chances[max(low - first, 0) : max(high + 1 - first, 0)], max(low, first)
        if not len(chances):
            return 1.0
    return float(np.clip(1 - chances[0] / poisson(np.array(total), total), statistic / 2, 1))


@functools.cache
def critical_gamma(level: float, total: int) -> float:
    """Ranks are not uniform, at this level, if their γ is no larger."""
    low, high = math.log(level / RANKED_DRAWS), math.log(2.0)
    for _ in range(20):
        middle = (low + high) / 2
        low, high = (middle, high) if p_value(math.exp(middle), total) <= level else (low, middle)
    return math.exp(low)


def fault_of(ranks: Floats) -> str:
    """How the posteriors err, from the ranks' mean and spread, whichever is further off."""
    centred = (ranks - RANKED_DRAWS / 2) / (RANKED_DRAWS + 1)
    shift = centred.sum() * math.sqrt(12 / len(ranks))
    spread = (centred**2 - 1 / 12).sum() * math.sqrt(180 / len(ranks))
    if max(abs(shift), abs(spread)) < CLEAR_Z:
        return "misshapen"
    # A shift piles ranks at one end, which also raises their spread.
    if 1.5 * abs(shift) >= abs(spread):
        return "too low" if shift > 0 else "too high"
    return "too narrow" if spread > 0 else "too wide"
