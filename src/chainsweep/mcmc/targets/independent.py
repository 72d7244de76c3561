"""Targets with independent coordinates that are not normal: heavy, skewed or with two modes."""

import math
from typing import Any

import numpy as np
import scipy  # it loads `special` at the first use, which planning never makes
from pydantic import Field

from chainsweep.compiler.simd import ieee
from chainsweep.compiler.simd.elementary import circle
from chainsweep.compiler.simd.random import Random, variates
from chainsweep.compiler.simd.ziggurat import LAPLACE, UNIFORM
from chainsweep.mcmc.targets.traced import Marginals, TracedTarget
from chainsweep.settings import Floats, Number


class StudentT(TracedTarget):
    """Independent coordinates from Student's t."""

    name = "student_t"

    # Below the limit, exact draws would overflow.
    df: Number = Field(5.0, ge=0.1, le=1e12, description="Degrees of freedom.")

    def potential(self, x: Floats) -> Any:
        return (self.df + 1) / 2 * np.sum(np.log1p(x**2 * (1 / self.df)))

    def standard_draws(self, rng: Random, count: int) -> Floats:
        """One coordinate of a bivariate t, whose radius has a closed-form quantile."""
        exponential = abs(variates(rng, LAPLACE, count, self.dimension))
        radius = np.sqrt(self.df * ieee.expm1(2 * exponential / self.df))
        return radius * circle(variates(rng, UNIFORM, count, self.dimension))[0]

    def marginals(self) -> Marginals:
        df = self.df
        variance = df / (df - 2) if df > 2 else math.inf
        fourth = 3 * variance * df / (df - 4) if df > 4 else math.inf
        return Marginals(0.0 if df > 1 else math.nan, variance, fourth)


class SkewNormal(TracedTarget):
    """Independent coordinates with density 2 φ(x) Φ(shape x)."""

    name = "skew_normal"

    shape: Number = Field(4.0, ge=-1e6, le=1e6, description="The slant; 0 gives a normal.")

    def potential(self, x: Floats) -> Any:
        return np.sum(x**2 / 2 - scipy.special.log_ndtr(self.shape * x))

    def standard_draws(self, rng: Random, count: int) -> Floats:
        x = self.normals(rng, count)
        return np.where(self.normals(rng, count) < self.shape * x, x, -x)

    def marginals(self) -> Marginals:
        mean = self.shape * math.sqrt(2 / math.pi / (1 + self.shape**2))
        variance = 1 - mean**2
        return Marginals(mean, variance, 3 * variance**2 + 2 * (math.pi - 3) * mean**4)


class Hyperbolic(TracedTarget):
    """Independent coordinates with a smooth peak and exponential tails."""

    name = "hyperbolic"

    delta: Number = Field(0.1, ge=1e-12, le=1e6, description="Smooths the peak at 0.")

    def potential(self, x: Floats) -> Any:
        return np.sum(np.sqrt(self.delta + x**2))

    def standard_draws(self, rng: Random, count: int) -> Floats:
        """By rejection from a Laplace law, whose potential is a tangent to this one."""
        size, kept = count * self.dimension, np.empty(0)
        slope = 1 / math.sqrt(1 + math.sqrt(self.delta))
        intercept = math.sqrt(self.delta * (1 - slope * slope))
        while len(kept) < size:
            tried, allowed = variates(rng, LAPLACE, 2, size - len(kept) + 64)
            x = tried / slope
            excess = np.sqrt(self.delta + x * x) - (intercept + abs(tried))
            kept = np.append(kept, x[excess <= abs(allowed)])
        return kept[:size].reshape(count, self.dimension)

    def marginals(self) -> Marginals:
        root = math.sqrt(self.delta)
        first, second, third = scipy.special.kve([1, 2, 3], root)
        return Marginals(0.0, root * second / first, 3 * self.delta * third / first)


class Mixture(TracedTarget):
    """Two standard normals, moved apart along the first axis to either side of 0."""

    name = "mixture"

    separation: Number = Field(8.0, ge=0, le=1e6, description="Between the two centres.")
    weight: Number = Field(0.2, gt=0, lt=1, description="The mass of the upper component.")

    def potential(self, x: Floats) -> Any:
        half, (lower, upper) = self.separation / 2, ieee.log([1 - self.weight, self.weight])
        first = np.logaddexp(lower - (x[0] + half) ** 2 / 2, upper - (x[0] - half) ** 2 / 2)
        return np.sum(x[1:] ** 2) / 2 - first

    def standard_draws(self, rng: Random, count: int) -> Floats:
        x = self.normals(rng, count)
        x[:, 0] += self.separation * ((variates(rng, UNIFORM, count) < self.weight) - 0.5)
        return x

    def marginals(self) -> Marginals:
        gap, share = self.separation, self.weight * (1 - self.weight)
        variance = 1 + share * gap**2
        fourth = 3 * variance**2 + share * (1 - 6 * share) * gap**4
        pairs = [gap * (self.weight - 0.5), 0], [variance, 1], [fourth, 3]
        return Marginals(*np.repeat(pairs, [1, self.dimension - 1], axis=1))
