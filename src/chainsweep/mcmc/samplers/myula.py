"""The Moreau-Yosida unadjusted Langevin algorithm for the Lasso. It is biased at every h.

y = x - (h/2) (grad misfit + clip(x/lam, ±penalty)) + √h z, and y is always taken.
"""

import math
from typing import Any, NamedTuple

from pydantic import Field

from chainsweep.compiler.jit import kernel
from chainsweep.compiler.simd.loops import elementwise
from chainsweep.compiler.simd.random import Random
from chainsweep.compiler.simd.ziggurat import NORMAL
from chainsweep.errors import InputError
from chainsweep.mcmc.protocols import LassoForm
from chainsweep.mcmc.samplers.base import Sampler
from chainsweep.mcmc.samplers.proximal_mala import clip, find_value_and_smooth_grad
from chainsweep.mcmc.state import Outcome, Point, State, decided
from chainsweep.mcmc.targets.base import Target
from chainsweep.mcmc.targets.lasso import LassoDensity
from chainsweep.settings import Positive


@elementwise
def _advance(x: Any, grad: Any, h: Any, lam: Any, penalty: Any, spread: Any, z: Any) -> Any:
    return x - 0.5 * h * (clip(x / lam, penalty) - grad) + spread * z


@kernel
class UnadjustedStep(NamedTuple):
    lam: float  # 0 means that it equals h

    def evaluate(self, density: LassoDensity, state: State, point: Point) -> None:
        find_value_and_smooth_grad(density, state, point)

    def step(self, density: LassoDensity, state: State, h: float, rng: Random) -> Outcome:
        x, grad = state.current.x, state.current.grad
        at = rng.reserve(NORMAL, len(x))
        z, lam = rng.stock[NORMAL][at : at + len(x)], self.lam if self.lam > 0 else h
        _advance(state.proposed.x, x, grad, h, lam, density.penalty, math.sqrt(h), z)
        self.evaluate(density, state, state.proposed)
        return decided(True)


class Myula(Sampler):
    """Unadjusted Langevin on a smoothed Lasso. Biased."""

    name = "myula"
    needs = (LassoForm,)
    keeps_grad = True
    biased = True

    lam: Positive | None = Field(None, description="How far the l1 norm is smoothed. Default h.")

    def check(self, target: Target, step: float | None) -> None:
        super().check(target, step)
        lipschitz = target.viewed_as(LassoForm).lipschitz
        if step is not None and step * lipschitz >= 4:
            raise InputError(f"h: myula diverges here unless h < {4 / lipschitz:.4g}, got {step:g}")

    def kernel(self, target: Target) -> UnadjustedStep:
        return UnadjustedStep(self.lam or 0.0)
