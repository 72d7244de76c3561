"""A chain may try several starts early in burn-in, and leave one that led it to a trap.

A try is dropped only if another has found vastly more mass. So seeds still fall into every mode
that matters, where R-hat can see them.
"""

from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np

from chainsweep.mcmc.metric import LowRank, Metric, shape_of

TRIES = 6  # if a solver makes traps likely, or a shortened burn-in leaves little time to escape
FEWEST_STEPS = 75  # of a try
# In units of log mass. Each coordinate adds to the error of a normal approximation.
MARGIN, MARGIN_BY_COORDINATE = 10.0, 0.5
PATIENCE = 4  # a try that is still climbing is credited with so many times its latest rise


class Prospect(NamedTuple):
    log_mass: float  # of the region that a try has reached, up to a constant
    rise: float  # of its log density


def length_of_a_try(boundaries: Sequence[int]) -> int:
    """It ends with a window, so that its metric is fresh."""
    return next(time for time in boundaries if time >= FEWEST_STEPS)


def prospect(lp: Sequence[float], metric: Metric) -> Prospect:
    """From the log density at each step. The metric's determinant gives the region's volume."""
    *_, earlier, later = (float(part.mean()) for part in np.array_split(lp, 8))
    scale, _, variances = shape_of(cast(LowRank, metric))
    return Prospect(later + np.log(scale).sum() + np.log(variances).sum() / 2, later - earlier)


def first_hopeful(prospects: Sequence[Prospect], dimension: int) -> int:
    bar = max(each.log_mass for each in prospects) - MARGIN - MARGIN_BY_COORDINATE * dimension
    hopes = (each.log_mass + PATIENCE * max(each.rise, 0) for each in prospects)
    return next(at for at, hope in enumerate(hopes) if not hope < bar)
