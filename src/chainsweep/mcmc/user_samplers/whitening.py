"""`preconditioned: auto` for a user's sampler, whose code knows of no metric.

It is run on w, where x = centre + A w, so that the target it sees is close to a standard normal.
"""

import math
from typing import Any, NamedTuple, cast

from chainsweep.compiler.jit import inline, kernel
from chainsweep.compiler.simd.random import Random
from chainsweep.compiler.simd.vectors import copy, squared_distance, zeros
from chainsweep.mcmc.adaptation.base import Adaptation, Boundary, Tuner
from chainsweep.mcmc.adaptation.window import DRAWS, SECOND_HALF
from chainsweep.mcmc.metric import Diagonal, Metric, whitened
from chainsweep.mcmc.protocols import Density
from chainsweep.mcmc.state import (
    DENSITY_CALLS,
    GRADIENT_CALLS,
    NANS,
    Outcome,
    Point,
    State,
    new_state,
    note_nan_at,
)
from chainsweep.mcmc.user_samplers.steps import UserMemory, call_init
from chainsweep.settings import Floats
from chainsweep.usercode.loading.code import UserCode


class WhitenedMemory(NamedTuple):
    centre: Floats
    w: Floats  # the current point as the sampler sees it, and the gradient there
    grad: Floats
    inner: UserMemory


@kernel
class WhitenedDensity(NamedTuple):
    density: Density
    metric: Metric
    centre: Floats
    x: Floats  # scratch
    grad_x: Floats  # the last x at which the gradient was computed, and that gradient
    grad: Floats

    def log_density(self, x: Floats) -> float:
        self.metric.add_jump(self.x, self.centre, 1.0, x)
        return self.density.log_density(self.x)

    def gradient(self, x: Floats, out: Floats) -> None:
        self.metric.add_jump(self.grad_x, self.centre, 1.0, x)
        self.density.gradient(self.grad_x, self.grad)
        self.metric.add_kick(out, 0.0, 1.0, self.grad)


@inline
def _seen_by_sampler(state: State, spare: State) -> State:
    memory = state.memory
    current = Point(memory.w, memory.grad, state.current.lp)
    proposed = Point(spare.proposed.x, spare.proposed.grad, state.proposed.lp)
    return State(current, proposed, spare.metric, spare.counts, spare.nan_moves, memory.inner, ())


@kernel
class WhitenedStep(NamedTuple):
    inner: Any
    spare: State  # all of it is scratch

    def step(self, density: Density, state: State, h: float, rng: Random) -> Outcome:
        seen, centre = _seen_by_sampler(state, self.spare), state.memory.centre
        proposed, last_graded = state.proposed, self.spare.current
        view = WhitenedDensity(
            density, state.metric, centre, proposed.x, last_graded.x, proposed.grad
        )
        last_graded.x[0] = math.nan
        for kind in range(len(seen.counts)):
            seen.counts[kind] = 0
        outcome = self.inner.step(view, seen, h, rng)

        state.counts[DENSITY_CALLS] += seen.counts[DENSITY_CALLS]
        state.counts[GRADIENT_CALLS] += seen.counts[GRADIENT_CALLS]
        for nan in range(seen.counts[NANS]):
            w = seen.nan_moves[nan % len(seen.nan_moves), 1]
            state.metric.add_jump(proposed.x, centre, 1.0, w)
            note_nan_at(state, proposed.x)
        if outcome.accepted:
            state.metric.add_jump(proposed.x, centre, 1.0, seen.proposed.x)
            if len(proposed.grad) and squared_distance(proposed.x, last_graded.x) != 0.0:
                density.gradient(proposed.x, proposed.grad)  # for tuning, so it is not charged
            copy(seen.current.x, seen.proposed.x)
            copy(seen.current.grad, seen.proposed.grad)
        return outcome


def whitened_kernel(inner: Any, dimension: int, with_grad: bool) -> WhitenedStep:
    return WhitenedStep(inner, new_state(zeros(dimension), Diagonal(), with_grad))


def whitened_state(own: State, metric: Metric) -> State:
    """The chain's state, from the sampler's own at the start, where w is x."""
    x, grad, lp = own.current
    state = new_state(x, metric, len(grad) > 0)
    state.current.grad[:], state.current.lp[:] = grad, lp
    return state._replace(memory=WhitenedMemory(zeros(len(x)), x, grad, own.memory))


class Rewhitening(Tuner):
    """After each fit of the metric, move the centre and start the sampler afresh."""

    def __init__(self, adaptation: Adaptation, density: Density, user: UserCode) -> None:
        super().__init__()
        [self.window], self.search = adaptation.windows, adaptation.search
        self.density, self.user = density, user

    def fit(self, boundary: Boundary, state: State) -> None:
        x, grad, memory = state.current.x, state.current.grad, state.memory
        memory.centre[:] = x if boundary.is_first else self.window.means[DRAWS, SECOND_HALF]
        memory.w[:] = whitened(state.metric, x - memory.centre)
        memory.grad[:] = math.nan  # which marks it as not computed

        seen = _seen_by_sampler(state, new_state(memory.w, Diagonal(), len(grad) > 0))
        scratch = zeros(len(x)), zeros(len(x)), zeros(len(grad))
        view = cast(Density, WhitenedDensity(self.density, state.metric, memory.centre, *scratch))
        fresh = call_init(self.user, view, seen, self.search.step_size())
        for old, new in zip(seen.memory.own, fresh, strict=True):
            old[...] = new
        for kind in DENSITY_CALLS, GRADIENT_CALLS:
            state.counts[kind] += seen.counts[kind]
