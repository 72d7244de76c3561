"""Whether directions gain more than they cost. Work is counted and never timed, so draws repeat.

On a normal, a path must be about as long as the target is wide, and a leapfrog's energy error goes
as its length⁴ times Σ 1/variance². So the leapfrogs in an effective draw go as a *width* times a
*stiffness*, the fourth root of that sum, and the steps of a sampler that diffuses as the square of
this product. A few extreme directions change it greatly. A few out of many alike hardly do.

The unit of work is that of `compiler/graph/cost.py`.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from chainsweep.mcmc.targets.base import Target
from chainsweep.settings import Floats
from chainsweep.usercode.compiling.fallback import NUMBA, PYTHON

SAMPLER_WORK, FIXED_WORK = 6, 1200  # beside a call of the density: for each coordinate, and in all
DIRECTION_WORK = 2  # for each coordinate, in a call
# In low dimension all directions fit in the fastest cache. And the metric can be right in every
# one, which gains more than is reckoned here, since paths then cross the whole target in step.
LOW_DIMENSION, LOW_DISCOUNT = 64, 5
UNTRACED_FACTOR, UNTRACED_WORK = 10, 100_000  # code that cannot be counted is taken to be dear
NEGLIGIBLE = 0.1  # as a share of the work, since a gain is not known so finely


class Prices(NamedTuple):
    call: float  # of the density, with the sampler's own work under a diagonal metric
    direction: float  # what each adds to that
    reach: float  # see `Sampler.reach`

    def are_negligible(self, rank: int) -> bool:
        return (rank + 1) * self.direction <= NEGLIGIBLE * self.call


def prices_on(target: Target, reach: float) -> Prices:
    d, work = target.dimension, target.work
    if target.compiled_by in (NUMBA, PYTHON):  # alike, since a run's name does not say which
        work = UNTRACED_FACTOR * work + UNTRACED_WORK
    if target.cheaper_in_eigenbasis:  # which a learnt metric leaves, so each call turns the point
        work += DIRECTION_WORK * target.transform(True).rotation.left.size
    direction = DIRECTION_WORK * d / (LOW_DISCOUNT if d <= LOW_DIMENSION else 1)
    return Prices(work + SAMPLER_WORK * d + FIXED_WORK, direction, reach)


def search_work(rows: int, dimension: int, searched: int) -> int:
    """Of seeking directions among so many points, in a subspace of dimension `searched`."""
    n = min(searched, dimension, rows)
    return rows * dimension * (50 + 5 * n) + n * n * (6 * dimension + 30 * n)


class Spectrum(NamedTuple):
    """Variances along some axes, in units of the scales, and sums over all other directions."""

    draws: Floats
    gradients: Floats
    shares: Floats  # the most that each axis explains of any one coordinate's variance
    stubborn: float  # the largest variance of a coordinate once all the wide axes are kept
    other_draws: float  # Σ variance
    other_draws_squared: float  # Σ variance²
    other_gradients_squared: float


def paying(
    spectrum: Spectrum, ratio: Floats, ranked: NDArray[np.intp], most: int, prices: Prices
) -> NDArray[np.intp]:
    """At most `most` of the `ranked` axes: those that give an effective draw for the least work.

    Keeping an axis multiplies the metric's variance along it by its `ratio`. Any number of the
    first narrow ones may be kept, with any number of the first wide ones.
    """
    narrow, wide = ranked[ratio[ranked] < 1], ranked[ratio[ranked] > 1]
    neither = np.ones(len(ratio), bool)
    neither[ranked] = False

    def over_choices(combine: np.ufunc, dropped: Floats, kept: Floats) -> Floats:
        """Combine a term from each axis. Entry (i, j) keeps i narrow axes and j wide ones."""
        sides = []
        for group in narrow, wide:
            first, last = np.zeros((2, len(group) + 1))
            first[1:], last[1:] = kept[group], dropped[group[::-1]]
            sides.append(combine(combine.accumulate(first), combine.accumulate(last)[::-1]))
        return combine(combine.outer(*sides), combine.reduce(dropped[neither], initial=0.0))

    x, g, shares, stubborn, other_x, other_xx, other_gg = spectrum
    new_x, new_g = x / ratio, g * ratio
    squared_stiffness = np.sqrt(over_choices(np.add, g * g, new_g * new_g) + other_gg)
    # A coordinate mixes as the mean of the variances that make it up, each weighted by its share.
    # The width is that of a usual coordinate, or of one that a single axis holds back.
    usual = (over_choices(np.add, x * x, x * new_x) + other_xx) / (x.sum() + other_x)
    slowest = np.maximum(usual, over_choices(np.maximum, shares * x, shares * new_x))
    slowest = np.maximum(slowest, stubborn)
    # Beyond the length of a path it moves by diffusion, so shorter paths can do harm.
    squared_path = np.minimum(slowest, prices.reach * prices.reach * usual)
    calls = slowest * np.sqrt(squared_stiffness / np.maximum(squared_path, 1 / squared_stiffness))

    rank = np.add.outer(np.arange(len(narrow) + 1), np.arange(len(wide) + 1))
    work = calls * (prices.call + prices.direction * (rank + (rank > 0)))  # the first costs double
    work[-1, -1] *= 1 - NEGLIGIBLE  # so that all are kept unless fewer are clearly better
    i, j = divmod(np.argmin(np.where(rank <= most, work, np.inf)), len(wide) + 1)
    return np.concatenate([narrow[:i], wide[:j]])
