"""ESS and Monte Carlo error for an ensemble, whose walkers need not be independent.

The estimate of a mean is the mean over time of the walkers' average, so its error is that of this
one series, however the walkers depend on each other (Goodman and Weare 2010, section 3). That
series cannot show that the walkers have failed to mix among themselves, as treating them as
separate chains does. So both errors are found, and the larger is taken.
"""

import math

import numpy as np

from chainsweep.diagnostics import ranks
from chainsweep.diagnostics.blocking import mean_and_error
from chainsweep.diagnostics.estimates import COLUMN_STATISTICS, LEVELS, ess_of_mean
from chainsweep.diagnostics.run_lengths import sorted_run_lengths
from chainsweep.settings import Floats

FORGETTING = 3  # effective draws of each walker, below which it still remembers its start
FORGOTTEN = 0.25  # a correlation between the walkers' first and last draws that is as good as none
FAR = 3.3  # interquartile ranges, or 4.5 standard deviations of a normal
STRAY = 5  # times as long as the usual walker ever stays on one side of the median


@np.errstate(all="ignore")
def ensemble_ess(walkers: Floats) -> float:
    """The effective sample size of the mean, from one quantity's draws as (walker, draw)."""
    separately = ess_of_mean(walkers := np.ascontiguousarray(walkers, float))
    if len(walkers) == 1 or not separately > 0:
        return separately
    scaled = (centred := walkers - walkers[0, 0]) / abs(centred).max()
    if len(walkers) > walkers.shape[1]:  # too few lags for Geyer's sum, but many means to compare
        separately = min(separately, len(walkers) * scaled.var() / scaled.mean(axis=1).var(ddof=1))
    if separately < FORGETTING * len(walkers):  # their spread may be only that of their starts
        return max(min(separately, _ess_of_short_chains(scaled)), separately / len(walkers))
    average = scaled.mean(axis=0)
    together = ess_of_mean(average[None]) * scaled.var() / average.var()
    return min(separately, together) if together > 0 else separately  # else the walkers cancel


def _ess_of_short_chains(walkers: Floats) -> float:
    """The ESS of many short chains, from a lower bound on how fast their correlation decays.

    It stops decaying if chains keep to their own modes. Chains that are still on their way drift,
    and the bias that this implies counts as error.
    """
    count, length = walkers.shape
    z = (walkers - walkers.mean()) / walkers.std()
    first, middle, last = z[:, 0], z[:, length // 2], z[:, -1]
    halfway, remaining = (np.mean(first * later) / first.var() for later in (middle, last))
    size = math.inf
    if not remaining + 2 / math.sqrt(count) < FORGOTTEN:
        fall = _lower_bound(first * (middle - last) / first.var())
        size = -count * math.log1p(-fall / halfway) if 0 < fall < halfway else 0.0
    changes = last - first, (last**2 - first**2) / 2  # in the mean and in the standard deviation
    bias = max(0, *(_lower_bound(sign * each) for each in changes for sign in (1, -1))) / (
        1 - remaining
    )
    return 1 / (1 / size + bias**2) if size else 0.0


def _lower_bound(values: Floats) -> float:
    """A lower confidence bound on the mean: two standard errors below it."""
    return float(values.mean() - 2 * values.std() / math.sqrt(len(values)))


def has_stray_walker(walkers: Floats) -> bool:
    """Whether one keeps to one side of the median for half the run, while the others cross freely.

    One such walker can spoil every mean, yet it is too small a share of the draws to move R-hat.
    `walkers` holds one quantity's draws, as (walker, draw).
    """
    above, times = walkers > np.median(walkers), np.arange(1, walkers.shape[1])
    crossed = np.maximum.accumulate(times * (above[:, 1:] != above[:, :-1]), axis=1)
    longest = (times - crossed).max(axis=1, initial=0) + 1
    # In a short run a walker counts as stray only if it stays beyond all that the others reach.
    low, median, high = np.quantile(walkers, [0.25, 0.5, 0.75])
    distances, crosses = abs(walkers - median), longest < walkers.shape[1]
    reach = max(distances[crosses].max(initial=0), FAR * (high - low))
    if crosses.mean() > 0.5 and (distances.min(axis=1) > reach).any():
        return True
    # The longest of many stays is longer by chance, the more so beside those of a short run.
    factor = max(STRAY, math.log(1e6 * walkers.size) / math.log(max(walkers.shape[1] / 2, 2)))
    return bool(longest.max() > max(walkers.shape[1] / 2, factor * np.median(longest)))


def ensemble_statistics(columns: Floats, walkers: int) -> Floats:
    """The COLUMN_STATISTICS of several quantities, as an array of (quantity, statistic).

    A quantity's row in `columns` holds every walker's first draw, then the second, and so on.
    """
    return np.array([_statistics(row.reshape(-1, walkers).T.copy()) for row in columns])


@np.errstate(all="ignore")
def _statistics(walkers: Floats) -> tuple[float, ...]:
    if not np.isfinite(walkers).all():
        return (math.nan,) * len(COLUMN_STATISTICS)
    unit = float(abs(walkers).max()) or 1.0  # so that nothing overflows when it is squared
    mean, sd = unit * (walkers / unit).mean(), unit * (walkers / unit).std(ddof=1)
    low, median, high = np.quantile(walkers, LEVELS)
    scores = ranks.scores_of(walkers, sorted_run_lengths(walkers))
    size, bulk = ensemble_ess(walkers), ensemble_ess(scores)
    upper = walkers.size if (walkers <= high).all() else ensemble_ess(walkers <= high)
    mcse = sd / math.sqrt(size) if size else math.inf
    return mean, sd, low, median, high, mcse, bulk, min(ensemble_ess(walkers <= low), upper)


def ensemble_mean_and_error(rows: Floats) -> tuple[Floats, Floats]:
    """Each column's mean and MCSE, from roughly centred values as (draw, walker, column)."""
    if (walkers := rows.shape[1]) == 1:
        return mean_and_error(rows[:, 0])
    mean, together = mean_and_error(rows.mean(axis=1))
    return mean, np.maximum(together, rows.mean(axis=0).std(axis=0, ddof=1) / math.sqrt(walkers))
