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
from chainsweep.compiler.simd.elementary import exp, log
from chainsweep.compiler.simd.loops import elementwise, summed
from chainsweep.compiler.simd.random import Random, generator, variates
from chainsweep.compiler.simd.vectors import aligned, copy, multiply, zeros
from chainsweep.compiler.simd.ziggurat import NORMAL
from chainsweep.errors import InputError
from chainsweep.mcmc.adaptation.base import Adaptation
from chainsweep.mcmc.adaptation.path_length import DecoherenceTuner
from chainsweep.mcmc.protocols import Density
from chainsweep.mcmc.samplers.base import Preconditioning, StepSize, or_auto
from chainsweep.mcmc.samplers.unadjusted import Unadjusted, unadjusted_outcome
from chainsweep.mcmc.state import Outcome, State, find_value_and_grad
from chainsweep.mcmc.targets.base import Target
from chainsweep.settings import Floats, Positive

OUTER = 0.1931833275037836  # the share of a step's turn at each end: McLachlan's least-error choice


@elementwise
def _blend(a: Any, x: Any, b: Any, y: Any) -> Any:
    return a * x + b * y


@partial(summed, stores=1)
def _blend_and_square(a: Any, x: Any, b: Any, y: Any) -> Any:
    blend = a * x + b * y
    return blend, blend * blend


@partial(summed, outputs=2)
def _square_and_dot(force: Any, velocity: Any) -> Any:
    return force * force, force * velocity


class MclmcMemory(NamedTuple):
    decoherence: Floats  # one length, which tuning may change
    velocity: Floats


@kernel
class IsokineticStep(NamedTuple):
    """Both fields are scratch."""

    velocity: Floats
    force: Floats

    def step(self, density: Density, state: State, h: float, rng: Random) -> Outcome:
        end, kept, d = state.proposed, state.memory.velocity, len(self.velocity)
        length = math.sqrt(h * d)
        persistence = exp(-length / state.memory.decoherence[0])
        spread, at = math.sqrt((1.0 - persistence * persistence) / d), rng.reserve(NORMAL, d)
        square = _blend_and_square(kept, persistence, kept, spread, rng.stock[NORMAL][at : at + d])
        multiply(kept, 1.0 / math.sqrt(square), kept)

        copy(self.velocity, kept)
        kinetic, start = 0.0, state.current
        for stage in range(3):
            kinetic += self.steer(
                state, start.grad, length * (1 - 2 * OUTER if stage == 1 else OUTER)
            )
            if stage == 2 or not math.isfinite(kinetic):
                break
            state.metric.add_jump(end.x, start.x, 0.5 * length, self.velocity)
            find_value_and_grad(density, state, end)
            if not end.lp[0] > -math.inf:
                break
            start = end
        outcome = unadjusted_outcome(state, kinetic + state.current.lp[0] - end.lp[0])
        if outcome.accepted:
            copy(kept, self.velocity)
        else:  # reversing the velocity keeps the distribution right beside a wall
            multiply(kept, -1.0, kept)
        return outcome

    def steer(self, state: State, grad: Floats, length: float) -> float:
        """Turn the velocity as a fixed gradient does over a length. Return the energy gained."""
        velocity, force, freedom = self.velocity, self.force, len(self.velocity) - 1
        state.metric.add_kick(force, 0.0, 1.0, grad)
        square, along = _square_and_dot(force, velocity)
        if square == 0.0:
            return 0.0
        if square == math.inf:
            return math.inf
        size = math.sqrt(square)
        cosine, rapidity = min(max(along / size, -1.0), 1.0), length * size / freedom
        fade = exp(-rapidity)  # cosh and sinh are written in this, so that nothing overflows
        norm = 1.0 + cosine + (1.0 - cosine) * fade * fade
        pull = (1.0 - fade) * (1.0 + fade + cosine * (1.0 - fade))
        _blend(velocity, 2.0 * fade / norm, velocity, pull / (norm * size), force)
        return freedom * (rapidity + log(0.5 * norm))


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
        if target.dimension < 2:
            raise InputError("mclmc needs 2 dimensions or more, since on a line it cannot turn")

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
        return IsokineticStep(zeros(target.dimension), zeros(target.dimension))

    def work(self, target: Target) -> float:
        return 2 * super().work(target)
