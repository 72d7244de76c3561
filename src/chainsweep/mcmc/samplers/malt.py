"""Metropolis-adjusted Langevin trajectories (Riou-Durand and Vogrinc).

A path is that of HMC, but between two leapfrogs the momentum v becomes p v + √(1 - p²) z, where
p = exp(-friction √h). The test leaves out the energy that this brings in.
"""

import math
from functools import partial
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field

from chainsweep.compiler.jit import kernel
from chainsweep.compiler.simd.loops import summed
from chainsweep.compiler.simd.random import Random
from chainsweep.compiler.simd.vectors import add_scaled, copy, squared_norm, zeros
from chainsweep.compiler.simd.ziggurat import NORMAL
from chainsweep.mcmc.adaptation.base import Adaptation
from chainsweep.mcmc.adaptation.path_length import (
    LEAPFROGS,
    PERSISTENCE,
    PathLengthTuner,
    PathRule,
    new_plan,
)
from chainsweep.mcmc.protocols import Density
from chainsweep.mcmc.samplers.base import StepSize, or_auto
from chainsweep.mcmc.samplers.hmc import (
    DIVERGING,
    N_STEPS,
    OVERFLOWING,
    SelfTuningHmc,
    glide,
    judge_path,
)
from chainsweep.mcmc.state import Outcome, State
from chainsweep.mcmc.targets.base import Target
from chainsweep.settings import Count, Floats, NonNegative

TYPICAL_LEAPFROGS = 8


@partial(summed, stores=1, outputs=2)
def _refresh(momentum: Any, kick: Any, persistence: Any, spread: Any, z: Any) -> Any:
    """End a leapfrog, refresh, and begin the next. Sum the squares on each side of the refresh."""
    arrived = momentum + kick
    fresh = persistence * arrived + spread * z
    return fresh + kick, arrived * arrived, fresh * fresh


class MaltMemory(NamedTuple):
    plan: Floats  # of a path, as `path_length.py` lays it out


@kernel
class LangevinPathStep(NamedTuple):
    """Both fields are scratch."""

    momentum: Floats
    half_kick: Floats

    def step(self, density: Density, state: State, h: float, rng: Random) -> Outcome:
        end, momentum, half_kick = state.proposed, self.momentum, self.half_kick
        plan, length, d = state.memory.plan, math.sqrt(h), len(momentum)
        leapfrogs, persistence = int(plan[LEAPFROGS]), plan[PERSISTENCE]
        spread = math.sqrt(1.0 - persistence * persistence)
        at = rng.reserve(NORMAL, d)
        z = rng.stock[NORMAL][at : at + d]
        before = previous = after = fresh = squared_norm(z)
        copy(end.x, state.current.x)
        state.metric.add_kick(momentum, z, 0.5 * length, state.current.grad)
        taken = 0
        while taken < leapfrogs and after < OVERFLOWING:
            glide(density, state, length, momentum)
            state.metric.add_kick(half_kick, 0.0, 0.5 * length, end.grad)
            taken, previous, left_with = taken + 1, after, fresh
            if taken < leapfrogs:
                at = rng.reserve(NORMAL, d)
                z = rng.stock[NORMAL][at : at + d]
                arrived, fresh = _refresh(momentum, momentum, half_kick, persistence, spread, z)
            else:
                add_scaled(momentum, momentum, 1.0, half_kick)
                arrived = squared_norm(momentum)
            after += arrived - left_with  # so it changes only by the leapfrogs' work
        path = judge_path(density, state, rng, before, previous, after)
        statistics = 1.0 * path.diverged, 1.0 * taken
        return Outcome(path.accepted, path.log_ratio, path.diverged, statistics)


class Malt(SelfTuningHmc):
    """Metropolis-adjusted Langevin trajectories: HMC with friction, which cannot resonate."""

    name = "malt"
    steps_per_draw = 2
    reach = math.inf
    statistics = (DIVERGING, N_STEPS)

    steps: Annotated[
        int | Literal["auto"],
        or_auto(Annotated[Count, Field(le=10**6)], "a whole number from 1 to 1,000,000"),
    ] = Field("auto", description="Leapfrogs in a path. `auto` spans twice the target's width.")
    friction: Annotated[float | Literal["auto"], or_auto(NonNegative, "a number from 0 up")] = (
        Field("auto", description="How fast momentum is forgotten. `auto` is 1 over that width.")
    )

    @property
    def rule(self) -> PathRule:
        return PathRule(
            -1 if self.steps == "auto" else self.steps,
            -1.0 if self.friction == "auto" else self.friction,
        )

    def adaptation(self, target: Target, step: StepSize, burn_in: int) -> Adaptation:
        adaptation = super().adaptation(target, step, burn_in)
        return adaptation.plus(PathLengthTuner(target.dimension, adaptation.search, self.rule))

    def init(self, target: Target, density: Density, x: Floats, h: float, key: Any) -> State:
        state = super().init(target, density, x, h, key)
        return state._replace(memory=MaltMemory(new_plan(self.rule, h)))

    def kernel(self, target: Target) -> LangevinPathStep:
        return LangevinPathStep(zeros(target.dimension), zeros(target.dimension))

    def work(self, target: Target) -> float:
        return (TYPICAL_LEAPFROGS if self.steps == "auto" else self.steps) * super().work(target)
