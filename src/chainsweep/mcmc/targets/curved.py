"""Targets whose width or direction changes from place to place, so that no one metric fits."""

import math
from typing import Any

import numpy as np
from pydantic import Field

from chainsweep.compiler.simd.elementary import exp
from chainsweep.compiler.simd.random import Random
from chainsweep.mcmc.targets.traced import Marginals, WarpedNormal
from chainsweep.settings import Floats, Number


class Funnel(WarpedNormal):
    """Neal's funnel: the first coordinate is normal, and is the log variance of the others."""

    name = "funnel"
    least_dimension = 2

    sigma: Number = Field(3.0, ge=1e-6, le=10, description="The sd of the log variance.")

    def potential(self, x: Floats) -> Any:
        v, rest = x[0], x[1:]
        return ((v / self.sigma) ** 2 + len(rest) * v + np.exp(-v) * np.sum(rest**2)) / 2

    def standard_draws(self, rng: Random, count: int) -> Floats:
        x = self.normals(rng, count)
        x[:, 0] *= self.sigma
        x[:, 1:] *= exp(x[:, :1] / 2)
        return x

    def marginals(self) -> Marginals:
        s, counts = self.sigma**2, [1, self.dimension - 1]
        variance, fourth = [s, math.exp(s / 2)], [3 * s * s, 3 * math.exp(2 * s)]
        return Marginals(0.0, np.repeat(variance, counts), np.repeat(fourth, counts))


class Banana(WarpedNormal):
    """A normal whose first coordinate has sd 10, and whose second is bent along a parabola."""

    name = "banana"
    least_dimension = 2

    curvature: Number = Field(0.03, ge=-1e3, le=1e3, description="Of the parabola.")

    def _bend(self, first: Any) -> Any:
        return self.curvature * (first * first - 100)

    def potential(self, x: Floats) -> Any:
        return ((x[0] / 10) ** 2 + (x[1] - self._bend(x[0])) ** 2 + np.sum(x[2:] ** 2)) / 2

    def standard_draws(self, rng: Random, count: int) -> Floats:
        x = self.normals(rng, count)
        x[:, 0] *= 10
        x[:, 1] += self._bend(x[:, 0])
        return x

    def marginals(self) -> Marginals:
        c, counts = (100 * self.curvature) ** 2, [1, 1, self.dimension - 2]
        variance, fourth = [100, 1 + 2 * c, 1], [30_000, 3 + 12 * c + 60 * c * c, 3]
        return Marginals(0.0, np.repeat(variance, counts), np.repeat(fourth, counts))


class Rosenbrock(WarpedNormal):
    """Independent pairs: a is N(1, 1) and b is normal about a². All the a's come first."""

    name = "rosenbrock"

    variance: Number = Field(0.1, ge=1e-12, le=1e12, description="Across each pair's ridge.")

    def implied_dimension(self) -> None:
        if self.dimension % 2:
            raise ValueError(
                f"dimension: rosenbrock is made of pairs, so it must be even, got {self.dimension}"
            )

    def potential(self, x: Floats) -> Any:
        a, b = x.reshape(2, -1)
        return np.sum((a - 1) ** 2 + (b - a**2) ** 2 * (1 / self.variance)) / 2

    def standard_draws(self, rng: Random, count: int) -> Floats:
        z, noise = np.hsplit(self.normals(rng, count), 2)
        return np.hstack([z + 1, (z + 1) ** 2 + math.sqrt(self.variance) * noise])

    def marginals(self) -> Marginals:
        spread = 6 + self.variance  # a² is a noncentral chi-square, with cumulants 2, 6, 32, 240
        pairs = [1.0, 2.0], [1.0, spread], [3.0, 240 + 3 * spread**2]
        return Marginals(*np.repeat(pairs, self.dimension // 2, axis=1))
