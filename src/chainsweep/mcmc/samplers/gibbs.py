"""Gibbs samplers for the Lasso.

Hans' draws every coordinate in turn from its conditional law. That is proportional to
exp(-alpha x²/2 + beta x - penalty |x|): two half-line normals.

Park and Casella's writes the Laplace prior as a normal with a random variance. A step draws the
variances given x, then x given them, by the method of Bhattacharya, Chakraborty and Mallick, which
solves a system only as large as the number of rows of A.
"""

import math
from typing import Any, NamedTuple

from chainsweep.compiler.jit import inline, kernel
from chainsweep.compiler.simd.random import Random
from chainsweep.compiler.simd.vectors import add_product, add_scaled, aligned, dot, multiply, zeros
from chainsweep.compiler.simd.ziggurat import LAPLACE
from chainsweep.mcmc.protocols import Feature
from chainsweep.mcmc.samplers.base import Sampler
from chainsweep.mcmc.state import Outcome, State, decided
from chainsweep.mcmc.targets.base import Target
from chainsweep.mcmc.targets.lasso import LassoDensity
from chainsweep.settings import Floats


@inline
def _half_line_mass(u: float) -> float:
    """2 exp(u²/2) Phi(u). It only decides a sign, so the C library's last bit is harmless."""
    if u > -35.0:
        return math.exp(0.5 * min(u * u, 1400.0)) * math.erfc(-u / math.sqrt(2.0))
    v = 1.0 / (u * u)
    return math.sqrt(2.0 / math.pi) / -u * (1.0 - v * (1.0 - v * (3.0 - v * (15.0 - 105.0 * v))))


@inline
def _positive_normal(u: float, rng: Random) -> float:
    """Draw from N(u, 1) given that it is positive."""
    rate = 0.5 * (math.sqrt(u * u + 4.0) - u)
    while True:
        if u > 0.0:
            v = u + rng.normal()
            if v > 0.0:
                return v
        else:
            v = rng.exponential() / rate
            miss = v - 1.0 / rate  # as u + rate = 1/rate
            if 0.5 * miss * miss < rng.exponential():
                return v


@inline
def draw_conditional(alpha: float, beta: float, penalty: float, rng: Random) -> float:
    if alpha == 0.0:
        return rng.stock[LAPLACE, rng.reserve(LAPLACE, 1)] / penalty
    root = math.sqrt(alpha)
    up, down = (beta - penalty) / root, (-beta - penalty) / root
    mass_up = _half_line_mass(up)
    positive = rng.uniform() * (mass_up + _half_line_mass(down)) < mass_up
    return _positive_normal(up if positive else down, rng) / (root if positive else -root)


@kernel
class CoordinateStep(NamedTuple):
    columns: Floats
    alphas: Floats
    residual: Floats  # scratch

    def step(self, density: LassoDensity, state: State, h: float, rng: Random) -> Outcome:
        old, new, residual = state.current.x, state.proposed.x, self.residual
        for row in range(len(residual)):
            residual[row] = density.data[row] - dot(old, density.matrix[row])
        for j in range(len(old)):
            beta = dot(residual, self.columns[j]) + self.alphas[j] * old[j]
            new[j] = draw_conditional(self.alphas[j], beta, density.penalty, rng)
            add_scaled(residual, residual, old[j] - new[j], self.columns[j])
        state.proposed.lp[0] = density.log_density(state.proposed.x)  # for the trace; not charged
        return decided(True)


class Gibbs(Sampler):
    """Coordinate-wise Gibbs for the Lasso."""

    name = "gibbs"
    has_step = False
    needs = (Feature.LASSO,)

    def kernel(self, target: Any) -> Any:
        matrix = target.density().matrix
        return CoordinateStep(aligned(matrix.T), (matrix * matrix).sum(axis=0), zeros(len(matrix)))

    def work(self, target: Target) -> float:
        return 4 * target.work + 300 * target.dimension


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
        state.proposed.lp[0] = density.log_density(state.proposed.x)  # for the trace; not charged
        return decided(True)


class MixtureGibbs(Gibbs):
    """Gibbs on the Lasso's scale-mixture form."""

    name = "mixture_gibbs"

    def kernel(self, target: Any) -> MixtureStep:
        rows, dimension = target.density().matrix.shape
        return MixtureStep(zeros(dimension), zeros(dimension), zeros(rows, rows), zeros(rows))

    def work(self, target: Target) -> float:
        return target.work**2 / target.dimension + 100 * target.dimension
