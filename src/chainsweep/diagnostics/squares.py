"""The ESS of squared deviations, which says how well the spread is known.

An antithetic chain jumps from one side of the mean to the other, at much the same distance. So it
can find the mean far faster than independent draws would, and the spread far more slowly.
"""

import math
from collections.abc import Callable

import numpy as np

from chainsweep.compiler.jit import jit
from chainsweep.diagnostics import ranks
from chainsweep.diagnostics.autocovariance import moments
from chainsweep.diagnostics.ensembles import ensemble_mean_and_error
from chainsweep.diagnostics.estimates import rescaled, split_ess
from chainsweep.diagnostics.moments import ESS, MEAN, VARIANCE
from chainsweep.diagnostics.run_lengths import sorted_run_lengths
from chainsweep.settings import Floats

MOST_KURTOSIS = 10  # an exponential has 9
MOST_BATCH_KURTOSIS = 30  # a normal's square has 15, and its means over batches less
CONSTANT = 1e-12  # a variance of squares, relative to their squared mean, that is only rounding


def ess_of_squares(chains: Floats, size: Callable[[Floats], float] = split_ess) -> float:
    """NaN if the squares do not vary, as those of balanced spins do not, or are not finite.

    With heavy tails a few draws would decide it, so their normal scores are squared instead.
    """
    chains, unit = rescaled(chains)
    (mean,), (variance,) = moments(chains.reshape(1, -1))
    if math.isnan(unit) or not variance > 0:
        return math.nan
    squares = _standardised_squares(chains, mean, variance)
    (spread,) = moments(squares.reshape(1, -1))[1]
    if spread + 1 > MOST_KURTOSIS:
        squares = ranks.scores_of(chains, sorted_run_lengths(chains)) ** 2
    return size(squares) if spread > CONSTANT else math.nan


@np.errstate(all="ignore")
def cover_squares(table: Floats, sample: Floats, batches: Floats) -> None:
    """Lower each ESS in a run's table of moments to that of the coordinate's squared deviation.

    `sample` holds spaced states, and `batches` the means of those squares, give or take a constant,
    over equal stretches of the whole run. Both are (time, walker, coordinate). If a few batches
    stand out, the sample may have missed the draws behind them, so the ESS is left as it is.
    """
    unit = table[VARIANCE]
    spread = ((sample - table[MEAN]) ** 2 / unit).var(axis=(0, 1))
    batches = (batches - batches.mean(axis=(0, 1))) / unit
    error, powers = ensemble_mean_and_error(batches)[1], batches * batches
    second, fourth = powers.mean(axis=(0, 1)), (powers * powers).mean(axis=(0, 1))
    counts = (spread > CONSTANT) & (fourth < MOST_BATCH_KURTOSIS * second * second)
    np.fmin(table[ESS], np.maximum(spread, second) / (error * error), out=table[ESS], where=counts)


@jit
def _standardised_squares(chains: Floats, mean: float, variance: float) -> Floats:
    squares, precision = np.empty(chains.shape), 1 / variance
    for i in range(len(chains)):
        for t in range(chains.shape[1]):
            squares[i, t] = (chains[i, t] - mean) * (chains[i, t] - mean) * precision
    return squares
