"""The Metropolis-adjusted microcanonical sampler (Robnik, Cohn-Gordon and Seljak, 2025).

A path sets out at unit speed in a random direction. Its steps have the length √(h d), as MCLMC's
do, and their number is uniform, so that its length has the mean L. Its energy error is tested.
"""

import math
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import Field

from chainsweep.compiler.jit import kernel
from chainsweep.compiler.simd.random import Random
from chainsweep.compiler.simd.vectors import multiply, squared_norm, zeros
from chainsweep.compiler.simd.ziggurat import NORMAL
from chainsweep.mcmc.adaptation.base import Adaptation
from chainsweep.mcmc.adaptation.path_length import MOST_LEAPFROGS, MeanPathTuner
from chainsweep.mcmc.protocols import Density
from chainsweep.mcmc.samplers.base import StepSize, or_auto
from chainsweep.mcmc.samplers.hmc import (
    DIVERGING,
    N_STEPS,
    SelfTuningHmc,
    TargetAcceptance,
)
from chainsweep.mcmc.samplers.isokinetic import Isokinetic, refuse_a_line
from chainsweep.mcmc.state import Outcome, State, metropolis
from chainsweep.mcmc.targets.base import Target
from chainsweep.settings import Floats, Positive

# At unit speed nothing flies off, so a path that fails has a far smaller error than in HMC.
DIVERGENT_ERROR = 15.0
TYPICAL_GRADIENTS = 8


class MamsMemory(NamedTuple):
    path: Floats  # L, and the most steps that a path may take; tuning changes both


@kernel
class MicrocanonicalPath(NamedTuple):
    motion: Isokinetic

    def step(self, density: Density, state: State, h: float, rng: Random) -> Outcome:
        d, path = len(self.motion.velocity), state.memory.path
        length, at = math.sqrt(h * d), rng.reserve(NORMAL, d)
        z = rng.stock[NORMAL][at : at + d]
        multiply(self.motion.velocity, 1.0 / math.sqrt(squared_norm(z)), z)
        steps = 1 + int(rng.uniform() * min(max(2 * path[0] / length - 1, 0.0), path[1]))
        kinetic = self.motion.travel(density, state, state.current, length, steps)
        test = metropolis(state, -kinetic, rng.exponential())
        # Leaving the support is no divergence. Nor is a NaN density, which is judged as a NaN.
        diverged = -test.log_ratio > DIVERGENT_ERROR and state.proposed.lp[0] > -math.inf
        return Outcome(test.accepted, test.log_ratio, diverged, (1.0 * diverged, 1.0 * steps))


class Mams(SelfTuningHmc):
    """Microcanonical Hamiltonian Monte Carlo with a Metropolis test, and so exact."""

    name = "mams"
    steps_per_draw = 2
    reach = math.inf
    statistics = (DIVERGING, N_STEPS)

    target_acceptance: TargetAcceptance = 0.9
    length: Annotated[float | Literal["auto"], or_auto(Positive, "a positive number")] = Field(
        "auto", description="The mean length L of a path. `auto` learns it in burn-in."
    )

    def check(self, target: Target, step: float | None) -> None:
        super().check(target, step)
        refuse_a_line(self.name, target)

    def adaptation(self, target: Target, step: StepSize, burn_in: int) -> Adaptation:
        adaptation = super().adaptation(target, step, burn_in)
        if self.length != "auto":
            return adaptation
        return adaptation.plus(MeanPathTuner(target.dimension, burn_in))

    def init(self, target: Target, density: Density, x: Floats, h: float, key: Any) -> State:
        length = math.sqrt(len(x)) if self.length == "auto" else self.length
        state = super().init(target, density, x, h, key)
        return state._replace(memory=MamsMemory(np.array([length, MOST_LEAPFROGS])))

    def kernel(self, target: Target) -> MicrocanonicalPath:
        return MicrocanonicalPath(Isokinetic(zeros(target.dimension), zeros(target.dimension)))

    def work(self, target: Target) -> float:
        return TYPICAL_GRADIENTS * super().work(target)
