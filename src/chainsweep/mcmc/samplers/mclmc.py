"""Microcanonical Langevin Monte Carlo (Robnik, De Luca, Silverstein and Seljak). It is biased.

The chain moves at unit speed, and the gradient only turns its velocity. A step has the length
√(h d), so that h is a coordinate's squared jump, as it is for the other samplers.
"""

import math
from functools import partial
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import Field

from chainsweep.compiler.jit import kernel
from chainsweep.compiler.simd.elementary import exp
from chainsweep.compiler.simd.loops import summed
from chainsweep.compiler.simd.random import Random, generator, variates
from chainsweep.compiler.simd.vectors import aligned, copy, multiply, zeros
from chainsweep.compiler.simd.ziggurat import NORMAL
from chainsweep.mcmc.adaptation.base import Adaptation
from chainsweep.mcmc.adaptation.path_length import DecoherenceTuner
from chainsweep.mcmc.protocols import Density
from chainsweep.mcmc.samplers.base import Preconditioning, StepSize, or_auto
from chainsweep.mcmc.samplers.isokinetic import Isokinetic, refuse_a_line
from chainsweep.mcmc.samplers.unadjusted import Unadjusted, unadjusted_outcome
from chainsweep.mcmc.state import Outcome, State
from chainsweep.mcmc.targets.base import Target
from chainsweep.settings import Floats, Positive


@partial(summed, stores=1)
def _blend_and_square(a: Any, x: Any, b: Any, y: Any) -> Any:
    blend = a * x + b * y
    return blend, blend * blend


class MclmcMemory(NamedTuple):
    decoherence: Floats  # one length, which tuning may change
    velocity: Floats


@kernel
class IsokineticStep(NamedTuple):
    motion: Isokinetic

    def step(self, density: Density, state: State, h: float, rng: Random) -> Outcome:
        end, kept, d = state.proposed, state.memory.velocity, len(self.motion.velocity)
        length = math.sqrt(h * d)
        persistence = exp(-length / state.memory.decoherence[0])
        spread, at = math.sqrt((1.0 - persistence * persistence) / d), rng.reserve(NORMAL, d)
        square = _blend_and_square(kept, persistence, kept, spread, rng.stock[NORMAL][at : at + d])
        multiply(kept, 1.0 / math.sqrt(square), kept)

        copy(self.motion.velocity, kept)
        kinetic = self.motion.travel(density, state, state.current, length, 1)
        outcome = unadjusted_outcome(state, kinetic + state.current.lp[0] - end.lp[0])
        if outcome.accepted:
            copy(kept, self.motion.velocity)
        else:  # reversing the velocity keeps the distribution right beside a wall
            multiply(kept, -1.0, kept)
        return outcome


class Mclmc(Unadjusted):
    """Microcanonical Langevin Monte Carlo, with no Metropolis test. Biased."""

    name = "mclmc"
    steps_per_draw = 2
    reach = math.inf

    preconditioned: Preconditioning = "auto"
    decoherence: Annotated[float | Literal["auto"], or_auto(Positive, "a positive number")] = Field(
        "auto",
        description="The distance L over which the velocity is forgotten. `auto` is √d times the"
        " target's width.",
    )

    def check(self, target: Target, step: float | None) -> None:
        super().check(target, step)
        refuse_a_line(self.name, target)

    def adaptation(self, target: Target, step: StepSize, burn_in: int) -> Adaptation:
        adaptation = super().adaptation(target, step, burn_in)
        if self.decoherence != "auto":
            return adaptation
        return adaptation.plus(DecoherenceTuner(target.dimension))

    def init(self, target: Target, density: Density, x: Floats, h: float, key: Any) -> State:
        state, root_d = super().init(target, density, x, h, key), math.sqrt(len(x))
        length = root_d if self.decoherence == "auto" else self.decoherence
        velocity = aligned(variates(generator([key, "velocity"]), NORMAL, len(x)) / root_d)
        return state._replace(memory=MclmcMemory(np.array([length]), velocity))

    def kernel(self, target: Target) -> IsokineticStep:
        return IsokineticStep(Isokinetic(zeros(target.dimension), zeros(target.dimension)))

    def work(self, target: Target) -> float:
        return 2 * super().work(target)
