"""Whether the score identities can be expected to hold along an axis.

E[g] = 0 and E[(x - c) g] = -1 for the gradient g of the log density come from integrating by
parts. They fail for right draws too if the density jumps, or is cut off at an edge.
"""

import math

import numpy as np

from chainsweep.errors import ChainError
from chainsweep.mcmc.pointwise import boundary, gradients, log_densities
from chainsweep.mcmc.targets.base import Target
from chainsweep.settings import Floats

# Offsets along a line in standard deviations, dense near the state, whose own scale may be finer.
OFFSETS = 8 * np.sinh(np.linspace(-9, 9, 201)) / np.sinh(9)
NEGLIGIBLE = 9.0  # a fall in log density beyond which nothing matters
MARGIN = 1e-3  # in standard deviations: a density that is still high this near an edge is cut off
NEAR_AN_EDGE = 2.0  # where the density vanishes, rare huge gradients skew the mean's error
SMALLEST_JUMP = 0.02  # in log density


@np.errstate(all="ignore")
def allowance_along(target: Target, states: Floats, axis: int, sd: float) -> float:
    """By what factor right draws may exceed the limit on z, from the line through each state.

    It is 1 for a smooth density, and infinite where the identities do not hold.
    """
    direction = sd * np.eye(1, target.dimension, axis)[0]
    try:
        return max((_allowance(target, state, direction) for state in states), default=1.0)
    except ChainError:  # the user's code raises beyond some edge
        return math.inf


def _allowance(target: Target, state: Floats, direction: Floats) -> float:
    points = state + OFFSETS[:, None] * direction
    lp = log_densities(target, points)
    inside, matters = np.isfinite(lp), lp[len(lp) // 2] - NEGLIGIBLE

    def at(x: Floats) -> float:
        return log_densities(target, x[None])[0]

    for k in np.flatnonzero(inside[1:] != inside[:-1]):
        inward, inner, outer = (-1, k, k + 1) if inside[k] else (1, k + 1, k)
        edge, _ = boundary(lambda x: math.isfinite(at(x)), points[inner], points[outer])
        if at(edge + inward * MARGIN * direction) > matters:
            return math.inf

    derivatives = np.full(len(lp), np.nan)
    derivatives[inside] = gradients(target, points[inside]) @ direction
    gaps = np.diff(OFFSETS)
    unexplained = np.abs(np.diff(lp) - gaps * (derivatives[1:] + derivatives[:-1]) / 2)
    # A kink between two points can explain a gap times the change in the derivative.
    jumps = unexplained > SMALLEST_JUMP + gaps * np.abs(np.diff(derivatives))
    if (jumps & (np.maximum(lp[1:], lp[:-1]) > matters)).any():
        return math.inf
    return 1.0 if inside.all() else NEAR_AN_EDGE
