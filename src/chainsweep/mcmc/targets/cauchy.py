"""U(x) = sum log(1 + x²)."""

import math
from typing import Any, NamedTuple

from chainsweep.compiler.jit import kernel
from chainsweep.compiler.simd.elementary import log
from chainsweep.compiler.simd.loops import elementwise, summed
from chainsweep.compiler.simd.random import Random, variates
from chainsweep.compiler.simd.vectors import zeros
from chainsweep.compiler.simd.ziggurat import NORMAL
from chainsweep.mcmc.protocols import Feature, KnownMoments
from chainsweep.mcmc.targets.base import Target
from chainsweep.settings import Floats


@summed
def _potential(x: Any, r: Any) -> Any:
    return log(1.0 + (r * x) * (r * x))


@elementwise
def _gradient(x: Any) -> Any:
    return -2.0 * x / (1.0 + x * x)


@kernel
class CauchyDensity(NamedTuple):
    dimension: int

    def log_density(self, x: Floats) -> float:
        return -_potential(x, 1.0)

    def value_and_grad(self, x: Floats, out: Floats) -> float:
        self.gradient(x, out)
        return self.log_density(x)

    def gradient(self, x: Floats, out: Floats) -> None:
        _gradient(out, x)

    def ray(self, x: Floats) -> None:
        return None

    def potential_on_ray(self, ray: None, x: Floats, r: float) -> float:
        return _potential(x, r)


class Cauchy(Target):
    """Independent standard Cauchy coordinates."""

    name = "cauchy"
    features = Target.features | {Feature.MODE, Feature.RADIAL_LAW}
    ray_is_expensive = True

    def density(self, eigenbasis: bool = False) -> CauchyDensity:
        return CauchyDensity(self.dimension)

    def draw(self, rng: Random, count: int) -> Floats:
        top, bottom = variates(rng, NORMAL, 2, count, self.dimension)
        return top / bottom

    def mode(self) -> Floats:
        return zeros(self.dimension)

    def known_moments(self) -> KnownMoments:
        return KnownMoments(fourth=math.inf, lp=-self.dimension * math.log(4))

    @property
    def work(self) -> float:
        return 10 * self.dimension
