"""Points of a target at which to examine its code, found with no gradient and at any scale."""

import math
from typing import NamedTuple

import numpy as np

from chainsweep.errors import ChainError
from chainsweep.mcmc.checks.effort import cpu_seconds
from chainsweep.mcmc.protocols import Density
from chainsweep.settings import Floats
from chainsweep.usercode.calling.hangs import progress

KEPT_PASSES = (3, 12, 50, 120, 140, 160, 180, 200)  # over the axes: early ones, then settled ones
MOST_AXES = 64
GROW, SHRINK = 2.0, 0.6  # which balance where 42% of moves are accepted
FIRST_STEP, LONGEST_STEP = 0.1, 1e12


class Walk(NamedTuple):
    points: list[Floats]  # in order, and empty if the start is outside the support
    scales: Floats  # roughly, of each coordinate at the last point


def safe_log_density(density: Density, x: Floats) -> float:
    """NaN for an exception, since whether a chain meets it is another matter."""
    progress()
    try:
        return float(density.log_density(x))
    except ChainError:
        return math.nan


@np.errstate(all="ignore")
def walk(density: Density, start: Floats, seconds: float) -> Walk:
    """Metropolis steps along one axis at a time, each of which finds its own scale.

    After so many CPU `seconds` it stops early.
    """
    rng, deadline = np.random.default_rng(0), cpu_seconds() + seconds
    x, scales = np.array(start, float), np.full(len(start), FIRST_STEP)
    axes, points = rng.permutation(len(x))[:MOST_AXES], []
    if not math.isfinite(lp := safe_log_density(density, x)):
        return Walk([], scales)
    for count in range(1, KEPT_PASSES[-1] + 1):
        jumps, thresholds = rng.standard_normal(len(axes)), rng.exponential(size=len(axes))
        for k, jump, threshold in zip(axes, jumps, thresholds, strict=True):
            if is_late := cpu_seconds() > deadline:
                break
            before, x[k] = x[k], x[k] + scales[k] * jump
            if (proposed := safe_log_density(density, x)) - lp > -threshold:
                lp, scales[k] = proposed, min(scales[k] * GROW, LONGEST_STEP)
            else:
                x[k], scales[k] = before, scales[k] * SHRINK
        if is_late or count in KEPT_PASSES:
            points.append(x.copy())
        if is_late:
            break
    scales[np.setdiff1d(range(len(x)), axes)] = np.median(scales[axes])
    return Walk(points, scales)
