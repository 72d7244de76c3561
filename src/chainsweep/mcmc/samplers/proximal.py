"""Langevin samplers for the Lasso that treat the l1 norm by its proximal map.

Proximal MALA proposes y = soft(x - (h/2) grad misfit, h penalty/2) + √h z. The Moreau-Yosida
unadjusted Langevin algorithm always takes y = x - (h/2) (grad misfit + clip(x/lam, ±penalty)) +
√h z, and so is biased at every h.
"""

import math
from typing import Any, NamedTuple

from pydantic import Field

from chainsweep.compiler.jit import inline, kernel
from chainsweep.compiler.simd.lanes import where
from chainsweep.compiler.simd.loops import elementwise, summed
from chainsweep.compiler.simd.random import Random
from chainsweep.compiler.simd.ziggurat import NORMAL
from chainsweep.errors import InputError
from chainsweep.mcmc.protocols import Feature
from chainsweep.mcmc.samplers.base import Sampler
from chainsweep.mcmc.samplers.gaussian_proposal import GaussianStep
from chainsweep.mcmc.state import Outcome, Point, State, charge_gradient, decided
from chainsweep.mcmc.targets.base import Target
from chainsweep.mcmc.targets.lasso import LassoDensity
from chainsweep.settings import Floats, Positive


def clip(x: Any, bound: Any) -> Any:
    return where(x > bound, bound, where(x < -bound, -bound, x))


def _mean(x: Any, grad: Any, h: Any, penalty: Any) -> Any:
    descended = x + 0.5 * h * grad
    return descended - clip(descended, 0.5 * h * penalty)


@elementwise
def _propose(x: Any, grad: Any, h: Any, penalty: Any, spread: Any, z: Any) -> Any:
    return _mean(x, grad, h, penalty) + spread * z


@summed
def _log_ratio(x: Any, y: Any, grad_y: Any, h: Any, penalty: Any, z: Any) -> Any:
    back = x - _mean(y, grad_y, h, penalty)
    return 0.5 * z * z - back * back * (0.5 / h)


@inline
def find_value_and_smooth_grad(density: LassoDensity, state: State, point: Point) -> None:
    point.lp[0] = density.value_and_smooth_grad(point.x, point.grad)
    charge_gradient(state)


@kernel
class ProximalProposal(NamedTuple):
    penalty: float

    def evaluate(self, density: LassoDensity, state: State, point: Point) -> None:
        find_value_and_smooth_grad(density, state, point)

    def spread(self, h: float) -> float:
        return math.sqrt(h)

    def propose(self, state: State, h: float, z: Floats) -> None:
        x, grad = state.current.x, state.current.grad
        _propose(state.proposed.x, x, grad, h, self.penalty, self.spread(h), z)

    def log_proposal_ratio(self, state: State, h: float, z: Floats) -> float:
        y, grad_y = state.proposed.x, state.proposed.grad
        return _log_ratio(state.current.x, y, grad_y, h, self.penalty, z)


class ProximalMala(Sampler):
    """MALA with a proximal step for the l1 norm."""

    name = "proximal_mala"
    needs = (Feature.LASSO,)
    keeps_grad = True
    optimal_acceptance = 0.45
    shares = "noise"

    def kernel(self, target: Any) -> GaussianStep:
        return GaussianStep(ProximalProposal(target.penalty))


@elementwise
def _advance(x: Any, grad: Any, h: Any, lam: Any, penalty: Any, spread: Any, z: Any) -> Any:
    return x - 0.5 * h * (clip(x / lam, penalty) - grad) + spread * z


@kernel
class UnadjustedStep(NamedTuple):
    lam: float  # 0 means that it equals h

    def step(self, density: LassoDensity, state: State, h: float, rng: Random) -> Outcome:
        x, grad = state.current.x, state.current.grad
        at = rng.reserve(NORMAL, len(x))
        z, lam = rng.stock[NORMAL][at : at + len(x)], self.lam if self.lam > 0 else h
        _advance(state.proposed.x, x, grad, h, lam, density.penalty, math.sqrt(h), z)
        find_value_and_smooth_grad(density, state, state.proposed)
        return decided(True)


class Myula(Sampler):
    """Unadjusted Langevin on a smoothed Lasso. Biased."""

    name = "myula"
    needs = (Feature.LASSO,)
    keeps_grad = True
    biased = True

    lam: Positive | None = Field(None, description="How far the l1 norm is smoothed. Default h.")

    def check(self, target: Any, step: float | None) -> None:
        super().check(target, step)
        lipschitz = target.lipschitz
        if step is not None and step * lipschitz >= 4:
            raise InputError(f"h: myula diverges here unless h < {4 / lipschitz:.4g}, got {step:g}")

    def kernel(self, target: Target) -> UnadjustedStep:
        return UnadjustedStep(self.lam or 0.0)

    def evaluator(self, target: Any) -> ProximalProposal:
        return ProximalProposal(target.penalty)
