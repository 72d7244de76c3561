"""Barker's proposal: y = x + √h √M z, after each entry of z has had its sign chosen.

With g = √h √M' grad log π(x), entry i keeps its sign with probability 1/(1 + exp(-z_i g_i)).
"""

import math
from typing import Any, NamedTuple

from chainsweep.compiler.jit import kernel
from chainsweep.compiler.simd.elementary import exp, log
from chainsweep.compiler.simd.lanes import where
from chainsweep.compiler.simd.loops import elementwise, summed
from chainsweep.compiler.simd.random import Random
from chainsweep.compiler.simd.vectors import zeros
from chainsweep.compiler.simd.ziggurat import NORMAL, UNIFORM
from chainsweep.mcmc.protocols import Density, Feature
from chainsweep.mcmc.samplers.base import Preconditionable
from chainsweep.mcmc.state import Outcome, State, find_value_and_grad, metropolis
from chainsweep.mcmc.targets.base import Target
from chainsweep.settings import Floats


@elementwise
def _signed(z: Any, g: Any, u: Any) -> Any:
    return where(u * (1.0 + exp(-z * g)) < 1.0, z, -z)


@summed
def _log_ratio(z: Any, before: Any, after: Any) -> Any:
    out, back = -z * before, z * after
    # log(1 + e^t) = max(t, 0) + log(1 + e^-|t|), which cannot overflow
    rest = log((1.0 + exp(-abs(out))) / (1.0 + exp(-abs(back))))
    return 0.5 * (out + abs(out) - back - abs(back)) + rest


@kernel
class BarkerStep(NamedTuple):
    before: Floats  # scratch, for g at each end
    after: Floats

    def step(self, density: Density, state: State, h: float, rng: Random) -> Outcome:
        current, proposed, d = state.current, state.proposed, len(self.before)
        first, second = rng.reserve(NORMAL, d), rng.reserve(UNIFORM, d)
        z, u = rng.stock[NORMAL][first : first + d], rng.stock[UNIFORM][second : second + d]
        state.metric.add_kick(self.before, 0.0, math.sqrt(h), current.grad)
        _signed(z, z, self.before, u)
        state.metric.add_jump(proposed.x, current.x, math.sqrt(h), z)
        find_value_and_grad(density, state, proposed)
        state.metric.add_kick(self.after, 0.0, math.sqrt(h), proposed.grad)
        return metropolis(state, _log_ratio(z, self.before, self.after), rng.exponential())


class Barker(Preconditionable):
    """Livingstone and Zanella's gradient sampler, which forgives a step size that is too large."""

    name = "barker"
    needs = (Feature.GRADIENT,)
    keeps_grad = True
    optimal_acceptance = 0.574

    def kernel(self, target: Target) -> BarkerStep:
        return BarkerStep(zeros(target.dimension), zeros(target.dimension))
