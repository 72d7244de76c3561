"""Evaluate the density directly for tuning, where the chain's own draws would take too long.

Every call is charged to burn-in.
"""

import math
from typing import NamedTuple

import numpy as np

from chainsweep.mcmc.pointwise import gradients, log_densities
from chainsweep.mcmc.state import DENSITY_CALLS, GRADIENT_CALLS, State
from chainsweep.mcmc.targets.base import Target
from chainsweep.settings import Floats

ROUNDS = 16
LEAST_FACTOR, GREATEST_FACTOR = 1e-3, 30.0  # by which a round changes a width
ENTRIES = 2**20  # of the points that are held at once
NUDGE = 1e-4  # of a width, for a difference quotient
HOPELESS = -1e4  # a start with less log density than this, for each coordinate, is taken uphill
CLIMBS, TRIALS = 30, 60
SUFFICIENT = 0.25  # of the gain that the gradient promises, as in Armijo's rule


class Prober(NamedTuple):
    target: Target
    state: State

    def values(self, points: Floats) -> Floats:
        """The log density at each row, with -inf for NaN."""
        self.state.counts[DENSITY_CALLS] += len(points)
        return np.fmax(log_densities(self.target, points), -np.inf)

    def along_axes(self, x: Floats, axes: np.ndarray, offsets: Floats) -> Floats:
        """The log density at x, moved along each of some axes in turn by its offset."""
        values, batch = np.empty(len(axes)), ENTRIES // len(x) + 1
        for first in range(0, len(axes), batch):
            part = slice(first, first + batch)
            points = np.tile(x, (len(axes[part]), 1))
            points[np.arange(len(points)), axes[part]] += offsets[part]
            values[part] = self.values(points)
        return values

    def widths(self, axes: np.ndarray, guess: Floats) -> Floats:
        """Return the density's width along some axes, from the current point.

        A width is a distance over which the log density bends by about 1. For a normal it is the
        standard deviation given the other coordinates. Where none is found, the guess stands.
        """
        x, lp = self.state.current.x, self.state.current.lp[0]
        wanted = max(1.0, 1e-8 * abs(lp))  # a smaller bend would be lost in rounding
        found, left, reach = guess.copy(), np.arange(len(axes)), guess * math.sqrt(wanted)
        short, long = np.zeros(len(axes)), np.full(len(axes), np.inf)  # they bracket the answer
        for _ in range(ROUNDS):
            both_ways = np.tile(axes[left], 2), np.concatenate([reach, -reach])
            drops = lp - self.along_axes(x, *both_ways).reshape(2, -1)
            # Beside a wall, the open side alone decides.
            bend = np.where(np.isinf(drops).any(axis=0), 2 * drops.min(axis=0), drops.sum(axis=0))
            factor = np.sqrt(wanted / abs(bend))
            short, long = np.where(factor > 1, reach, short), np.where(factor > 1, long, reach)
            near = (factor > 0.25) & (factor < 4)
            done = near | (long < 2.5 * short)
            found[left[done]] = (reach * np.where(near, factor, 1.0) / math.sqrt(wanted))[done]
            if done.all():
                break
            reach = reach * np.clip(factor, LEAST_FACTOR, GREATEST_FACTOR)
            inside = (1.5 * short < reach) & (1.5 * reach < long)
            reach = np.where(inside, reach, np.sqrt(short * long))
            left, reach, short, long = (each[~done] for each in (left, reach, short, long))
        return found

    def difference_gradients(self, points: Floats, widths: Floats) -> Floats:
        """The gradient at each row, by forward differences."""
        d = points.shape[1]
        ahead = np.maximum(points + NUDGE * widths, np.nextafter(points, np.inf))
        moved = np.where(np.eye(d + 1, d, dtype=bool), ahead[:, None], points[:, None])
        values = self.values(moved.reshape(-1, d)).reshape(-1, d + 1)
        return (values[:, :d] - values[:, d:]) / (ahead - points)

    def climb(self) -> None:
        """Take a hopeless start uphill, until the sampler can do the rest.

        Where the log density is -1e100, a sampler's tests are lost in rounding, and the energy
        that it gains on the way in throws it far out on the other side.
        """
        point = self.state.current
        floor = HOPELESS * len(point.x)
        for _ in range(CLIMBS):
            if point.lp[0] >= floor:
                return
            x, lp = self._uphill(floor)
            if not lp - point.lp[0] > -floor:  # only a constant makes it look hopeless
                return
            if len(point.grad):
                if not np.isfinite(grad := gradients(self.target, x[None])).all():
                    return
                point.grad[:] = grad[0]
                self.state.counts[GRADIENT_CALLS] += 1
            point.x[:], point.lp[0] = x, lp

    def _uphill(self, floor: float) -> tuple[Floats, float]:
        """Search along the gradient, first as far as a linear log density would need to reach 0."""
        point = self.state.current
        x, grad, lp = point.x, point.grad, point.lp[0]
        if len(grad) == 0:
            nudges = np.maximum(abs(x), 1e-3) * 1e-7
            grad = (self.along_axes(x, np.arange(len(x)), nudges) - lp) / nudges
            grad[np.isinf(grad)] = 0  # at a wall
        direction = grad / abs(grad).max()
        step = direction * (-lp / (direction * grad).sum())
        best = x, lp
        if not np.isfinite(step).all():
            return best
        promised = -lp
        for _ in range(TRIALS):
            (value,) = self.values((x + step)[None])
            # A constant in the log density makes the first step too long. It might still gain a
            # little by leaping the posterior, and land where the likelihood is flat.
            if value > best[1] and (best[0] is not x or value - lp > SUFFICIENT * promised):
                best, step = (x + step, value), 2 * step
            elif best[0] is x:
                step, promised = step / 3, promised / 3
            if best[0] is not x and (value < best[1] or value >= floor):
                break
        return best
