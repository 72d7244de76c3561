"""U(x) = sum(precision x²)/2."""

from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
from pydantic import Field

from chainsweep.compiler.jit import kernel
from chainsweep.compiler.simd.loops import elementwise, summed
from chainsweep.compiler.simd.random import Random, variates
from chainsweep.compiler.simd.vectors import aligned, weighted_square, zeros
from chainsweep.compiler.simd.ziggurat import NORMAL
from chainsweep.mcmc.protocols import (
    Differentiable,
    ExactDraws,
    ExactFourthMoments,
    ExactMeanLp,
    ExactMoments,
    GaussianPart,
    KnownGamma,
    KnownMode,
    LogConcave,
    Minorant,
    Minorised,
    RadialLaw,
    WithGaussianPart,
)
from chainsweep.mcmc.targets.base import Target
from chainsweep.mcmc.targets.scaled import Scaled
from chainsweep.settings import Array, Floats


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

    features = frozenset({Differentiable, WithGaussianPart, KnownGamma, KnownMode, Minorised})
    precision_is_diagonal: ClassVar[bool] = True
    c_gamma: ClassVar[float] = 0.0

    def diagonal(self) -> Floats | float:
        return 1.0

    def gaussian_part(self) -> GaussianPart:
        return GaussianPart(aligned(self.diagonal(), self.dimension), self.mode())

    def mode(self) -> Floats:
        return zeros(self.dimension)

    def shift(self) -> float:
        return 0.0

    def minorant(self) -> Minorant:
        return Minorant(self.diagonal(), 0.0)

    @property
    def drawing_work(self) -> float:
        return self.dimension


class Gaussian(Scaled, CentredGaussianPart):
    """Independent centred normal coordinates."""

    name = "gaussian"
    features = CentredGaussianPart.features | {
        LogConcave,
        RadialLaw,
        ExactDraws,
        ExactMoments,
        ExactFourthMoments,
        ExactMeanLp,
    }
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

    def exact_moments(self) -> tuple[Floats, Floats]:
        return self.mode(), 1 / np.sqrt(self.gaussian_part().precision)

    def exact_fourth_moments(self) -> Floats:
        return 3 / self.gaussian_part().precision ** 2

    def exact_mean_lp(self) -> float:
        return -self.dimension / 2

    @property
    def from_user(self) -> bool:
        return self.precision.ndim > 0
