"""A valid move for a discrete target that has no exact draws.

Its density seldom says which states exist, so they are learnt from where the sampler goes.
"""

import numpy as np

from chainsweep.mcmc.checks.valid_moves import Metropolis
from chainsweep.mcmc.targets.base import Target
from chainsweep.settings import Floats

LARGEST_DIMENSION = 2048


def takes_separate_values(start: Floats, ends: Floats) -> np.ndarray:
    """For each coordinate, whether independent chains from one start keep landing on one value."""
    moved = [column[column != first] for first, column in zip(start, ends.T, strict=True)]
    return np.array([0 < 2 * len(np.unique(values)) <= len(values) for values in moved])


class Resampling(Metropolis):
    """Gives one coordinate another value that it was seen to take, or swaps two coordinates."""

    source = "a Metropolis walk on"

    def __init__(self, target: Target, indices: np.ndarray, seen: Floats, swaps: bool) -> None:
        self.seen, self.swaps = np.concatenate(seen), swaps
        super().__init__(target, indices, self.seen[-1])
        self.varying = np.flatnonzero(np.ptp(self.seen, axis=0))
        self.values = [np.unique(column) for column in self.seen.T]
        is_whole = (self.seen == self.seen.round()).all(axis=0)
        self.is_discrete = is_whole | takes_separate_values(seen[0, 0], seen[-1])

    def begin(self, chains: int, steps: int) -> Floats:
        self.steps = steps
        return self.turn(self.seen[-chains:])[0]

    def proposal(self, points: Floats) -> Floats:
        proposed, (k, other) = points.copy(), self.rng.choice(self.varying, 2)
        if self.swaps:
            proposed[:, [k, other]] = points[:, [other, k]]
        elif self.is_discrete[k]:  # symmetric, since a value that was never seen is left alone
            new = self.rng.choice(self.values[k], len(points))
            proposed[:, k] = np.where(np.isin(points[:, k], self.values[k]), new, points[:, k])
        else:
            proposed[:, k] += self.seen[:, k].std() * self.rng.standard_normal(len(points))
        return proposed


def resampling(target: Target, indices: np.ndarray, seen: Floats) -> Resampling | None:
    """None if the states obey a constraint that its moves would break.

    `seen` is (round, chain, coordinate), and begins with the start that all chains share.
    """
    states = np.concatenate(seen)
    varying = states[:, np.ptp(states, axis=0) > 0]
    if not varying.size:
        return None
    constraints = varying.shape[1] - np.linalg.matrix_rank(
        np.atleast_2d(np.corrcoef(varying.T)), 1e-9
    )
    is_shuffle = not np.ptp(np.sort(varying, axis=1), axis=0).any()
    return Resampling(target, indices, seen, is_shuffle) if constraints == is_shuffle else None
