"""Ways to move many points at once that are known to leave a target invariant."""

import copy
import math
from typing import Protocol

import numpy as np

from chainsweep.compiler.simd.random import generator
from chainsweep.mcmc.checks.effort import call_seconds, seconds_each
from chainsweep.mcmc.checks.walk import Walk
from chainsweep.mcmc.pointwise import log_densities
from chainsweep.mcmc.targets.base import Target
from chainsweep.settings import Floats
from chainsweep.usercode.calling.hangs import progress

LOOKS, EXACT_LOOKS = 64, 128  # states of each chain that are compared, in each turn
STAGES, LONGEST_STAGE = 8, 128  # of tuning
ACCEPTANCE = 0.3


class ValidMove(Protocol):
    source: str  # completes "chains from ..."

    def begin(self, chains: int, steps: int) -> Floats:
        """A point for each chain. `steps` is the length of each later turn."""

    def turn(self, points: Floats) -> tuple[Floats, Floats]:
        """Move the points. Return them, and some that were visited: (look, chain, column)."""

    def seconds_per_step(self) -> float:
        """What a step of one chain is charged, with a share of `begin`."""


def observed(target: Target, indices: np.ndarray, points: Floats, lp: Floats) -> Floats:
    """The columns that are compared: some coordinates, then the log density."""
    return np.column_stack([target.transform().to_user(points)[:, indices], lp])


class Redrawing:
    """Replaces each point by an exact draw."""

    source = "exact draws of"

    def __init__(self, target: Target, indices: np.ndarray) -> None:
        self.target, self.indices, self.rng, self.looks = target, indices, generator("check"), 1

    def _draw(self, count: int) -> Floats:
        return self.target.draw(self.rng, count)

    def begin(self, chains: int, steps: int) -> Floats:
        self.looks = min(steps, EXACT_LOOKS)
        return self._draw(chains)

    def turn(self, points: Floats) -> tuple[Floats, Floats]:
        looks = []
        for _ in range(self.looks):
            points = self._draw(len(points))
            progress()
            looks.append(
                observed(self.target, self.indices, points, log_densities(self.target, points))
            )
        return points, np.array(looks)

    def seconds_per_step(self) -> float:
        rng = generator("timing")
        return seconds_each(
            lambda count: log_densities(self.target, self.target.draw(rng, count)),
            call_seconds(self.target) + 1e-8 * self.target.drawing_work,
        )


class Metropolis:
    """With a symmetric proposal."""

    def __init__(self, target: Target, indices: np.ndarray, start: Floats) -> None:
        self.target, self.indices, self.start = target, indices, start
        self.rng, self.steps = np.random.default_rng(0), 1

    def proposal(self, points: Floats) -> Floats:
        raise NotImplementedError

    def _step(self, points: Floats, lp: Floats) -> float:
        """Move the points in place, and return the share that were accepted."""
        proposed_lp = log_densities(self.target, proposed := self.proposal(points))
        accepted = proposed_lp - lp > -self.rng.exponential(size=len(lp))
        points[accepted], lp[accepted] = proposed[accepted], proposed_lp[accepted]
        progress()
        return accepted.mean()

    def turn(self, points: Floats) -> tuple[Floats, Floats]:
        points, lp, looks = points.copy(), log_densities(self.target, points), []
        for wanted in is_looked_at(self.steps):
            self._step(points, lp)
            if wanted:
                looks.append(observed(self.target, self.indices, points, lp))
        return points, np.array(looks)

    def seconds_per_step(self) -> float:
        timed = copy.copy(self)
        timed.rng = np.random.default_rng(0)  # so that timing leaves the check's own draws alone
        point, lp = self.start[None], log_densities(self.target, self.start[None])
        return 3 * seconds_each(
            lambda count: timed._step(point.repeat(count, 0), lp.repeat(count)),
            call_seconds(self.target),
        )


class RandomWalk(Metropolis):
    """Its Gaussian proposal is fitted to the points and then held fixed."""

    source = "a random walk on"

    def __init__(self, target: Target, indices: np.ndarray, walk: Walk) -> None:
        super().__init__(target, indices, walk.points[-1])
        self.scales, self.size = walk.scales, 1 / math.sqrt(target.dimension)
        self.correlating: Floats | None = None  # a Cholesky factor

    def proposal(self, points: Floats) -> Floats:
        noise = self.rng.standard_normal(points.shape)
        noise = noise if self.correlating is None else noise @ self.correlating.T
        return points + self.size * self.scales * noise

    def begin(self, chains: int, steps: int) -> Floats:
        self.steps, points = steps, np.tile(self.start, (chains, 1))
        lp = log_densities(self.target, points)
        for stage in range(STAGES):
            for _ in range(min(steps // 2, LONGEST_STAGE)):
                self.size *= math.exp(self._step(points, lp) - ACCEPTANCE)
            if stage < STAGES - 1:
                self._fit(points - points[0])
        return points

    def _fit(self, points: Floats) -> None:
        chains, d = points.shape
        if not (np.isfinite(scales := points.std(axis=0)) & (scales > 0)).all():
            return
        self.scales, self.size = scales, 2 / math.sqrt(d)
        if 1 < d <= chains // 4:
            self.correlating = np.linalg.cholesky(
                np.corrcoef((points / scales).T) + 1e-10 * np.eye(d)
            )


def is_looked_at(steps: int) -> np.ndarray:
    """Which steps of a turn count. Its first quarter lets a fault build up, and a state settle."""
    return np.isin(range(steps), np.linspace(steps // 4, steps - 1, LOOKS).round())


def takes_separate_values(start: Floats, ends: Floats) -> np.ndarray:
    """For each coordinate, whether independent chains from one start keep landing on one value."""
    moved = [column[column != first] for first, column in zip(start, ends.T, strict=True)]
    return np.array([0 < 2 * len(np.unique(values)) <= len(values) for values in moved])


class Resampling(Metropolis):
    """Gives one coordinate another value that it was seen to take, or swaps two coordinates.

    A discrete density seldom says which states exist, so they are learnt from the sampler's.
    """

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
