"""The test behind the check of invariance, and how small a bias it can see.

It compares ranks, which have no scale and are bounded, so that a mean over the chains is close to
normal.
"""

import math
from typing import NamedTuple

import numpy as np

from chainsweep.settings import Floats

LEVEL = 5e-7  # of each one-sided test. A check has at most 156
FALSE_ALARMS = "under 1 in 10,000"
POWER = 2.0  # standard errors past the limit, at which a bias is seen nine times in ten or more
LEAST_SEEN = 0.3  # the share of a bias that must build up, and fade, within a turn
LARGEST_BOUND = 0.5  # past which ranks no longer change in proportion to a bias


class Bounds(NamedTuple):
    """The least bias that would be seen in each coordinate; infinite if there is no telling."""

    mean: float  # in standard deviations
    variance: float  # relative


class RankTest:
    """Compares each turn of a sampler with the valid move's turns before and after it.

    `turns` alternate, with the valid move's first and last. Each holds the states that were looked
    at, as (look, chain, column). They are ranked among those of `baseline`, one more valid turn.
    """

    def __init__(self, baseline: Floats, turns: list[Floats]) -> None:
        self.baseline = np.sort(baseline.reshape(-1, baseline.shape[-1]), axis=0)
        ranks = [self._ranks(looks) for looks in turns]
        self.means = np.array([each.mean(axis=0) for each in ranks])  # (turn, chain, kind, column)
        self.ends = np.array([each[-1] for each in ranks])
        right, tried = self.means[::2], self.means[1::2].mean(axis=0)
        shifts = tried - np.array([right[:-1].mean(axis=0), right[1:].mean(axis=0)])
        self.chains, self.shifts = len(tried), shifts.mean(axis=1)
        self.spreads = shifts.std(axis=1, ddof=1) + 1e-8

    def _ranks(self, looks: Floats) -> Floats:
        """Each rank, and its distance from the middle one, along a new axis before the last."""
        # Discrete values tie, and rounding must not break the ties.
        ties = 1e-9 * np.ptp(np.quantile(self.baseline, [0.01, 0.99], axis=0), axis=0)
        columns = map(np.searchsorted, (self.baseline + ties).T, np.moveaxis(looks, -1, 0))
        ranks = np.stack(list(columns), axis=-1) / len(self.baseline)
        return np.stack([ranks, abs(ranks - 0.5)], axis=-2)

    def fault(self) -> tuple[int, int, float] | None:
        """Of what differs most: whether it is a spread, its column, and its standard errors."""
        ratio = self.shifts[1] / self.shifts[0]
        scores = abs(self.shifts / self.spreads).min(axis=0) * math.sqrt(self.chains)
        scores = np.where((ratio > 0.5) & (ratio < 2), scores, 0)
        kind, column = np.unravel_index(scores.argmax(), scores.shape)
        return (
            (int(kind), int(column), scores.max()) if scores.max() > _limit(self.chains) else None
        )

    def bounds(self, chains: int) -> Bounds:
        """For a test with so many chains. The last column, the log density, is left out.

        Tilting the law by z or by z² moves its mean or variance, and a mean rank by its slope on z
        or z². A chain that remembers where its turn began shows only part of that.
        """
        z = (self.baseline - self.baseline.mean(axis=0)) / self.baseline.std(axis=0)
        slopes = _slope(np.stack([z, z * z], axis=1), self._ranks(self.baseline))
        seen = np.ones_like(slopes)
        for first in 0, 1:  # the sampler's turns, and then the valid move's
            pairs = self.ends[first:-1:2], self.means[first + 1 :: 2]
            seen *= 1 - np.nan_to_num(_slope(*map(np.concatenate, pairs))).clip(0, 1)
        errors = self.spreads.max(axis=0) / math.sqrt(chains)
        least = (_limit(chains) + POWER) * errors / abs(slopes * seen)
        least = np.where((seen > LEAST_SEEN) & (least < LARGEST_BOUND), least, math.inf)
        varies = np.ptp(self.baseline[:, :-1], axis=0) > 0
        worst = least[:, :-1][:, varies].max(axis=1) if varies.any() else [math.inf] * 2
        return Bounds(*worst)


def _limit(chains: int) -> float:
    from scipy.special import stdtrit

    return stdtrit(chains - 1, 1 - LEVEL)


def _slope(x: Floats, y: Floats) -> Floats:
    """Of the regression of y on x, along the first axis."""
    return ((x - x.mean(axis=0)) * y).mean(axis=0) / x.var(axis=0)
