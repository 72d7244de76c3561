"""Park and Casella's Gibbs sampler: the Laplace prior is a normal with a random variance.

A step draws the variances given x, then x given them, by the method of Bhattacharya,
Chakraborty and Mallick, which solves a system only as large as the number of rows of A.
"""

import math
from typing import Any, NamedTuple

from chainsweep.compiler.jit import inline, kernel
from chainsweep.compiler.simd.random import Random
from chainsweep.compiler.simd.vectors import add_product, dot, multiply, zeros
from chainsweep.mcmc.samplers.gibbs import Gibbs
from chainsweep.mcmc.state import Outcome, Point, State, decided
from chainsweep.mcmc.targets.base import Target
from chainsweep.mcmc.targets.lasso import LassoDensity
from chainsweep.settings import Floats


@inline
def _draw_variance(size: float, rng: Random) -> float:
    """The reciprocal of an inverse Gaussian of mean 1/size and shape 1, safe at size 0."""
    z = rng.normal()
    larger = size + 0.5 * z * z + abs(z) * math.sqrt(size + 0.25 * z * z)
    return larger if rng.uniform() * (larger + size) <= larger else size * size / larger


@kernel
class MixtureStep(NamedTuple):
    variances: Floats  # all four are scratch
    weighted: Floats
    factor: Floats
    solution: Floats

    def evaluate(self, density: LassoDensity, state: State, point: Point) -> None:
        point.lp[0] = density.log_density(point.x)  # for the trace alone, so it is not charged

    def step(self, density: LassoDensity, state: State, h: float, rng: Random) -> Outcome:
        matrix, penalty, x = density.matrix, density.penalty, state.proposed.x
        factor, w = self.factor, self.solution
        for j in range(len(x)):
            size = penalty * abs(state.current.x[j])
            self.variances[j] = _draw_variance(size, rng) / (penalty * penalty)
            x[j] = math.sqrt(self.variances[j]) * rng.normal()
        for i in range(len(w)):  # Cholesky's factor of A D A' + I, and the forward substitution
            multiply(self.weighted, self.variances, matrix[i])
            row = factor[i]
            for k in range(i + 1):
                rest = dot(self.weighted, matrix[k]) - dot(row[:k], factor[k][:k])
                row[k] = rest / factor[k, k] if k < i else math.sqrt(1.0 + max(rest, 0.0))
            right = density.data[i] - dot(x, matrix[i]) - rng.normal()
            w[i] = (right - dot(row[:i], w[:i])) / row[i]
        for i in range(len(w) - 1, -1, -1):
            w[i] /= factor[i, i]
            add_product(w[:i], w[:i], -w[i], 1.0, factor[i][:i])
            add_product(x, x, w[i], self.variances, matrix[i])
        self.evaluate(density, state, state.proposed)
        return decided(True)


class MixtureGibbs(Gibbs):
    """Gibbs on the Lasso's scale-mixture form."""

    name = "mixture_gibbs"

    def kernel(self, target: Any) -> MixtureStep:
        rows, dimension = target.density().matrix.shape
        return MixtureStep(zeros(dimension), zeros(dimension), zeros(rows, rows), zeros(rows))

    def work(self, target: Target) -> float:
        return target.work**2 / target.dimension + 100 * target.dimension
