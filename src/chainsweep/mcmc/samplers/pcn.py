"""Preconditioned Crank-Nicolson: y = mu + (1 - h/2)(x - mu) + √(h - h²/4) Q^-½ z.

That is a Langevin proposal with M = Q⁻¹ which drifts along the Gaussian part's gradient alone.
"""

from typing import Any, NamedTuple

from chainsweep.compiler.jit import kernel
from chainsweep.compiler.simd.loops import elementwise
from chainsweep.mcmc.protocols import Density, WithGaussianPart
from chainsweep.mcmc.samplers.base import Sampler
from chainsweep.mcmc.samplers.gaussian_proposal import GaussianStep
from chainsweep.mcmc.samplers.mala import LangevinProposal
from chainsweep.mcmc.state import Point, State, find_value
from chainsweep.mcmc.targets.base import Target
from chainsweep.settings import Floats


@elementwise
def _gaussian_gradient(x: Any, precision: Any, mean: Any) -> Any:
    return precision * (mean - x)


@kernel
class GaussianDrift(NamedTuple):
    precision: Floats
    mean: Floats

    def evaluate(self, density: Density, state: State, point: Point) -> None:
        find_value(density, state, point)
        _gaussian_gradient(point.grad, point.x, self.precision, self.mean)


class Pcn(Sampler):
    """Preconditioned Crank-Nicolson, which leaves the Gaussian part invariant."""

    name = "pcn"
    needs = (WithGaussianPart,)
    keeps_grad = True
    optimal_acceptance = 0.234
    commutes_with_rotation = True
    largest_step = 2.0
    shares = "noise"

    def kernel(self, target: Target) -> GaussianStep:
        gaussian = target.viewed_as(WithGaussianPart).gaussian_part()
        drift = GaussianDrift(gaussian.precision, gaussian.mean)
        return GaussianStep(LangevinProposal(drift, 0.25))
