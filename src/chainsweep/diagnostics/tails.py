"""How heavy the tails of some draws are, and whether their mean and sd can then be believed.

The draws beyond a high threshold follow a generalised Pareto law, whose shape k leaves finite only
the moments of order under 1/k. It is fitted as in Vehtari et al. (2024): arxiv.org/abs/1507.02646.
"""

import math
from functools import partial

import numpy as np

from chainsweep.compiler.jit import jit
from chainsweep.diagnostics.ranks import at_ranks
from chainsweep.diagnostics.run_lengths import RunLengths
from chainsweep.settings import Floats

MEAN_LIMIT = 0.5  # past it the variance is infinite, so the mean has no standard error
SD_LIMIT = 0.35  # the squares have twice the shape, and past 0.7 no run is long enough for a mean
SIGNIFICANT = 4.0  # standard errors above an exponential tail's shape, which is 0
FEWEST_VALUES, MOST_VALUES = 10, 200  # in a fit


def heavier_tail(encoded: RunLengths, draws: int, ess: float) -> tuple[float, bool, bool]:
    """The heavier tail's shape, NaN if too few values differ, and if it spoils the mean and sd.

    Each tail is fitted to enough draws to hold 3√ESS effective ones.
    """
    ess = min(max(ess, 1.0), draws)
    share = min(3 / math.sqrt(ess), 0.2)
    noise = 1 / math.sqrt(share * ess)  # of a shape near 0
    shapes, believed = [], 0.0
    for side in -1, 1:
        fit = partial(_shape_of_tail, encoded, draws, side)
        shapes.append(near := fit(share))
        if near > max(SD_LIMIT, SIGNIFICANT * noise):
            # Beside a spike or a minor mode a tail only looks heavy, and lightens further out.
            far = fit(share / 3)
            if far < near / 2:
                far = np.fmin(far, fit(share / 9) - 2 * noise)
            believed = np.fmax(believed, np.minimum(near, far + 2 * noise))
    return np.fmax.reduce(shapes), bool(believed > MEAN_LIMIT), bool(believed > SD_LIMIT)


def _shape_of_tail(encoded: RunLengths, draws: int, side: int, share: float) -> float:
    """Fit one tail. A long one is thinned to evenly spaced quantiles, to save logarithms."""
    length = math.ceil(share * draws)
    step = max(length / MOST_VALUES, 1.0)
    depths = np.append(np.arange((step - 1) / 2, length, step), length)  # from the extreme
    # `at_ranks` needs a draw above each rank.
    ranks = depths if side < 0 else np.minimum(draws - 1 - depths[::-1], draws - 1 - 1e-6)
    return pareto_shape(side * at_ranks(encoded.values, encoded.lengths, ranks)[::side])


@jit
def pareto_shape(values: Floats) -> float:
    """Zhang and Stephens' (2009) estimate, from a threshold and the rising values beyond it."""
    first, distinct = len(values), 0
    for i in range(len(values) - 1, 0, -1):
        if values[i] > values[0]:  # ties with the threshold are no part of the tail
            first, distinct = i, distinct + (values[i] > values[i - 1])
    if distinct < FEWEST_VALUES:
        return math.nan
    count = len(values) - first
    excesses, quartile = np.empty(count), values[first + int(count / 4 + 0.5) - 1] - values[0]
    for i in range(count):
        excesses[i] = (values[first + i] - values[0]) / quartile

    # Average the rate, which is the shape over the scale, by its profile likelihood on a grid.
    points = 30 + int(math.sqrt(count))
    best, total, weighted = -math.inf, 0.0, 0.0
    for j in range(points):
        rate = (math.sqrt(points / (j + 0.5)) - 1) / 3 - 1 / excesses[-1]
        shape = _mean_log(excesses, rate)
        likelihood = count * (math.log(rate / shape) - shape - 1)
        if likelihood > best:
            shrink, best = math.exp(best - likelihood), likelihood
            total, weighted = total * shrink, weighted * shrink
        if likelihood > -math.inf:
            weight = math.exp(likelihood - best)
            total, weighted = total + weight, weighted + weight * rate
    return _mean_log(excesses, weighted / total)


@jit
def _mean_log(excesses: Floats, rate: float) -> float:
    total = 0.0
    for excess in excesses:
        total += math.log1p(rate * excess)
    return total / len(excesses)
