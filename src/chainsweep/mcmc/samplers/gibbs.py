"""Hans' Gibbs sampler for the Lasso. A step draws every coordinate from its conditional law.

That law is proportional to exp(-alpha x²/2 + beta x - penalty |x|): two half-line normals.
"""

import math
from typing import Any, NamedTuple

from chainsweep.compiler.jit import inline, kernel
from chainsweep.compiler.simd.random import Random
from chainsweep.compiler.simd.vectors import add_scaled, aligned, dot, zeros
from chainsweep.compiler.simd.ziggurat import LAPLACE
from chainsweep.mcmc.protocols import LassoForm
from chainsweep.mcmc.samplers.base import Sampler
from chainsweep.mcmc.state import Outcome, Point, State, decided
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

    def evaluate(self, density: LassoDensity, state: State, point: Point) -> None:
        point.lp[0] = density.log_density(point.x)  # for the trace alone, so it is not charged

    def step(self, density: LassoDensity, state: State, h: float, rng: Random) -> Outcome:
        old, new, residual = state.current.x, state.proposed.x, self.residual
        for row in range(len(residual)):
            residual[row] = density.data[row] - dot(old, density.matrix[row])
        for j in range(len(old)):
            beta = dot(residual, self.columns[j]) + self.alphas[j] * old[j]
            new[j] = draw_conditional(self.alphas[j], beta, density.penalty, rng)
            add_scaled(residual, residual, old[j] - new[j], self.columns[j])
        self.evaluate(density, state, state.proposed)
        return decided(True)


class Gibbs(Sampler):
    """Coordinate-wise Gibbs for the Lasso."""

    name = "gibbs"
    has_step = False
    needs = (LassoForm,)

    def kernel(self, target: Any) -> Any:
        matrix = target.density().matrix
        return CoordinateStep(aligned(matrix.T), (matrix * matrix).sum(axis=0), zeros(len(matrix)))

    def work(self, target: Target) -> float:
        return 4 * target.work + 300 * target.dimension
