"""U(x) = |x|²/2 + Psi(x), with the bounded Psi(x) = omega (1 - cos(√2 x₀))/2."""

import math
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from chainsweep.compiler.jit import inline, kernel
from chainsweep.compiler.simd.elementary import cos, sin
from chainsweep.compiler.simd.random import Random, variates
from chainsweep.compiler.simd.vectors import multiply, squared_norm
from chainsweep.compiler.simd.ziggurat import LAPLACE, NORMAL
from chainsweep.mcmc.protocols import (
    ExactDraws,
    ExactFourthMoments,
    ExactMoments,
    Feature,
    LinearGamma,
    LogConcave,
    RadialLaw,
)
from chainsweep.mcmc.targets.gaussian import CentredGaussianPart
from chainsweep.settings import Floats, NonNegative

ROOT_2 = math.sqrt(2)


@inline
def _psi(omega: float, first: Any) -> Any:
    return 0.5 * omega * (1.0 - cos(ROOT_2 * first))


@kernel
class PerturbedDensity(NamedTuple):
    omega: float

    def log_density(self, x: Floats) -> float:
        return -self.potential_on_ray(self.ray(x), x, 1.0)

    def value_and_grad(self, x: Floats, out: Floats) -> float:
        self.gradient(x, out)
        return self.log_density(x)

    def gradient(self, x: Floats, out: Floats) -> None:
        multiply(out, -1.0, x)
        out[0] -= self.omega / ROOT_2 * sin(ROOT_2 * x[0])

    def ray(self, x: Floats) -> float:
        return 0.5 * squared_norm(x)

    def potential_on_ray(self, ray: float, x: Floats, r: float) -> float:
        return ray * r * r + _psi(self.omega, r * x[0])


class PerturbedGaussian(CentredGaussianPart):
    """A standard Gaussian with a bounded ripple in its first coordinate."""

    name = "perturbed_gaussian"
    features = CentredGaussianPart.features | {
        LinearGamma,
        ExactDraws,
        ExactMoments,
        ExactFourthMoments,
    }

    omega: NonNegative = Field(1.0, le=1e6, description="The height of the ripple.")

    def offers(self, feature: type[Feature]) -> bool:
        if feature in (LogConcave, RadialLaw):
            return self.omega <= 1
        return super().offers(feature)

    def density(self, eigenbasis: bool = False) -> PerturbedDensity:
        return PerturbedDensity(self.omega)

    def draw(self, rng: Random, count: int) -> Floats:
        draws, firsts = variates(rng, NORMAL, count, self.dimension), np.empty(0)
        while len(firsts) < count:
            tried = variates(rng, NORMAL, count + 64)
            kept = abs(variates(rng, LAPLACE, len(tried))) >= _psi(self.omega, tried)
            firsts = np.append(firsts, tried[kept])
        draws[:, 0] = firsts[:count]
        return draws

    def _even_moments(self, order: int, of_a_normal: float) -> Floats:
        grid, moments = np.linspace(-9, 9, 100_001), np.full(self.dimension, of_a_normal)
        weights = np.exp(-(grid**2) / 2 - _psi(self.omega, grid))
        moments[0] = np.average(grid**order, weights=weights)
        return moments

    def exact_moments(self) -> tuple[Floats, Floats]:
        return self.mode(), np.sqrt(self._even_moments(2, 1.0))

    def exact_fourth_moments(self) -> Floats:
        return self._even_moments(4, 3.0)
