"""The Gaussian U(x) = sum(precision x²)/2, and the perturbed one U(x) = |x|²/2 + Psi(x).

The ripple Psi(x) = omega (1 - cos(√2 x₀))/2 is bounded.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from chainsweep.compiler.jit import inline, kernel
from chainsweep.compiler.simd.elementary import cos, sin
from chainsweep.compiler.simd.loops import elementwise, summed
from chainsweep.compiler.simd.random import Random, variates
from chainsweep.compiler.simd.vectors import aligned, multiply, squared_norm, weighted_square, zeros
from chainsweep.compiler.simd.ziggurat import LAPLACE, NORMAL
from chainsweep.mcmc.protocols import Feature, GaussianPart, KnownMoments, Minorant
from chainsweep.mcmc.targets.base import LOG_CONCAVITY, Scaled, Target
from chainsweep.settings import Array, Floats, NonNegative

ROOT_2 = math.sqrt(2)


@elementwise
def _gradient(precision: Any, x: Any) -> Any:
    return -precision * x


@partial(summed, stores=1)
def _gradient_and_square(precision: Any, x: Any) -> Any:
    grad = -precision * x
    return grad, grad * x


@kernel
class GaussianDensity(NamedTuple):
    precision: Any  # a vector, or one number, which leaves more of the cache to the chain

    def log_density(self, x: Floats) -> float:
        return -self.ray(x)

    def value_and_grad(self, x: Floats, out: Floats) -> float:
        return 0.5 * _gradient_and_square(out, self.precision, x)

    def gradient(self, x: Floats, out: Floats) -> None:
        _gradient(out, self.precision, x)

    def ray(self, x: Floats) -> float:
        return 0.5 * weighted_square(x, self.precision)

    def potential_on_ray(self, ray: float, x: Floats, r: float) -> float:
        return ray * r * r


class CentredGaussianPart(Target):
    """The methods shared by targets with a diagonal Q, a mode at 0 and no Gamma."""

    features = Target.features | {Feature.MODE, Feature.GAUSSIAN_PART, Feature.KNOWN_GAMMA}

    def diagonal(self) -> Floats | float:
        return 1.0

    def gaussian_part(self) -> GaussianPart:
        return GaussianPart(aligned(self.diagonal(), self.dimension), self.mode())

    def mode(self) -> Floats:
        return zeros(self.dimension)

    def minorant(self) -> Minorant:
        return Minorant(self.diagonal(), 0.0)


class Gaussian(Scaled, CentredGaussianPart):
    """Independent centred normal coordinates."""

    name = "gaussian"
    features = CentredGaussianPart.features | LOG_CONCAVITY
    vector_keys = frozenset({"precision"})

    precision: Array = Field(1.0, validate_default=True, description="A number, or a diagonal.")

    def implied_dimension(self) -> int | None:
        if self.precision.squeeze().ndim > 1 or min(self.precision.flat) <= 0:
            raise ValueError("precision: expected a positive number, or a list of them")
        return self.precision.size if self.precision.ndim else None

    def diagonal(self) -> Floats:
        precision = self.precision.ravel()
        return precision / self.scales() ** 2 if self.is_scaled else precision

    def density(self, eigenbasis: bool = False) -> GaussianDensity:
        if self.precision.ndim or self.is_scaled:
            return GaussianDensity(self.gaussian_part().precision)
        return GaussianDensity(float(self.precision))

    def draw(self, rng: Random, count: int) -> Floats:
        return variates(rng, NORMAL, count, self.dimension) / np.sqrt(self.diagonal())

    def known_moments(self) -> KnownMoments:
        precision, mean = self.gaussian_part()
        return KnownMoments(mean, 1 / np.sqrt(precision), 3 / precision**2, -self.dimension / 2)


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
    features = CentredGaussianPart.features | {Feature.LINEAR_GAMMA}

    omega: NonNegative = Field(1.0, le=1e6, description="The height of the ripple.")

    def offers(self, feature: Feature) -> bool:
        if feature in (Feature.LOG_CONCAVE, Feature.RADIAL_LAW):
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

    def known_moments(self) -> KnownMoments:
        variance, fourth = self._even_moments(2, 1.0), self._even_moments(4, 3.0)
        return KnownMoments(self.mode(), np.sqrt(variance), fourth)
