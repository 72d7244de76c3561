"""Langevin proposals with M = Q⁻¹ and the variance that is exact for the Gaussian part.

Preconditioned Crank-Nicolson drifts along that part's gradient alone:

    y = mu + (1 - h/2)(x - mu) + √(h - h²/4) Q^-½ z.

With U = x'Qx/2 + Gamma + Psi, Durmus and Moulines' exponential-integrator MALA proposes

    y = (1 - h/2) x - (h/2) Q⁻¹ grad Gamma + √(h - h²/4) Q^-½ z.
"""

import math
from typing import Any, ClassVar, NamedTuple

import numpy as np
from pydantic import Field

from chainsweep.compiler.jit import kernel
from chainsweep.compiler.simd.loops import elementwise
from chainsweep.mcmc.metric import Metric, diagonal
from chainsweep.mcmc.protocols import Density, Feature
from chainsweep.mcmc.samplers.base import Sampler, ValueAndGradient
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
    needs: ClassVar[tuple[Feature, ...]] = (Feature.GAUSSIAN_PART,)
    keeps_grad = True
    optimal_acceptance = 0.234
    commutes_with_rotation = True
    largest_step = 2.0
    shares = "noise"

    def kernel(self, target: Target) -> GaussianStep:
        drift = GaussianDrift(*target.gaussian_part())
        return GaussianStep(LangevinProposal(drift, 0.25))


class EiMala(Pcn):
    """MALA with an exponential integrator for the Gaussian part."""

    name = "ei_mala"
    needs = (Feature.GAUSSIAN_PART, Feature.GRADIENT)
    optimal_acceptance = 0.574

    shifted: bool = Field(False, description="Move the prior's typical precision from Gamma to Q.")

    def check(self, target: Target, step: float | None) -> None:
        super().check(target, step)
        if self.shifted:
            target.require(Feature.KNOWN_GAMMA, "shifted: this")

    def metric(self, target: Target) -> Metric:
        shift = target.shift() if self.shifted else 0.0
        return diagonal(1 / np.sqrt(target.gaussian_part().precision + shift))

    def kernel(self, target: Target) -> GaussianStep:
        if target.offers(Feature.LINEAR_GAMMA):  # Psi's gradient is never used, which leaves pCN
            return super().kernel(target)
        return GaussianStep(LangevinProposal(ValueAndGradient(), 0.25))

    def c_gamma(self, target: Target) -> float:
        covered = target.offers(Feature.KNOWN_GAMMA) and not self.shifted
        return target.c_gamma if covered else math.nan
