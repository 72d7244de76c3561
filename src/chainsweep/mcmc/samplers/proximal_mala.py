"""Proximal MALA for the Lasso: y = soft(x - (h/2) grad misfit, h penalty/2) + √h z."""

import math
from typing import Any, NamedTuple

from chainsweep.compiler.jit import inline, kernel
from chainsweep.compiler.simd.lanes import where
from chainsweep.compiler.simd.loops import elementwise, summed
from chainsweep.mcmc.protocols import LassoForm
from chainsweep.mcmc.samplers.base import Sampler
from chainsweep.mcmc.samplers.gaussian_proposal import GaussianStep
from chainsweep.mcmc.state import Point, State, charge_gradient
from chainsweep.mcmc.targets.base import Target
from chainsweep.mcmc.targets.lasso import LassoDensity
from chainsweep.settings import Floats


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
    needs = (LassoForm,)
    keeps_grad = True
    optimal_acceptance = 0.45
    shares = "noise"

    def kernel(self, target: Target) -> GaussianStep:
        return GaussianStep(ProximalProposal(target.viewed_as(LassoForm).penalty))
