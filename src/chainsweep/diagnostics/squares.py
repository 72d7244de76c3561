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
from chainsweep.diagnostics.estimates import rescaled, split_ess
from chainsweep.diagnostics.run_lengths import sorted_run_lengths
from chainsweep.settings import Floats

MOST_KURTOSIS = 10  # an exponential has 9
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
        encoded = sorted_run_lengths(chains)
        scores = ranks.normal_scores(encoded, chains.size) ** 2
        squares = ranks.in_draw_order(scores, encoded.starts, chains.size).reshape(chains.shape)
    return size(squares) if spread > CONSTANT else math.nan


@jit
def _standardised_squares(chains: Floats, mean: float, variance: float) -> Floats:
    squares, precision = np.empty(chains.shape), 1 / variance
    for i in range(len(chains)):
        for t in range(chains.shape[1]):
            squares[i, t] = (chains[i, t] - mean) * (chains[i, t] - mean) * precision
    return squares
