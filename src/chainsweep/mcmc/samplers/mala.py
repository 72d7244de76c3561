"""The Metropolis-adjusted Langevin algorithm: y = x + (h/2) M grad log π(x) + √h √M z."""

import math
from typing import NamedTuple

from chainsweep.compiler.jit import kernel
from chainsweep.mcmc.protocols import Density, Feature
from chainsweep.mcmc.samplers.base import Evaluator, Preconditionable, ValueAndGradient
from chainsweep.mcmc.samplers.gaussian_proposal import GaussianStep
from chainsweep.mcmc.state import Point, State
from chainsweep.mcmc.targets.base import Target
from chainsweep.settings import Floats


@kernel
class LangevinProposal(NamedTuple):
    """MALA, EI-MALA and pCN differ only in these two fields."""

    drift: Evaluator
    damping: float  # the variance is h - damping h²: 0 for Euler's scheme, 1/4 for the exact one

    def evaluate(self, density: Density, state: State, point: Point) -> None:
        self.drift.evaluate(density, state, point)

    def spread(self, h: float) -> float:
        return math.sqrt(h - self.damping * h * h)

    def propose(self, state: State, h: float, z: Floats) -> None:
        x, grad = state.current.x, state.current.grad
        state.metric.langevin_jump(state.proposed.x, x, grad, 0.5 * h, self.spread(h), z)

    def log_proposal_ratio(self, state: State, h: float, z: Floats) -> float:
        before, after = state.current.grad, state.proposed.grad
        return state.metric.langevin_log_ratio(before, after, 0.5 * h / self.spread(h), z)


class Mala(Preconditionable):
    """The Metropolis-adjusted Langevin algorithm."""

    name = "mala"
    needs = (Feature.GRADIENT,)
    keeps_grad = True
    optimal_acceptance = 0.574
    commutes_with_rotation = True
    shares = "noise"

    def kernel(self, target: Target) -> GaussianStep:
        return GaussianStep(LangevinProposal(ValueAndGradient(), 0.0))
