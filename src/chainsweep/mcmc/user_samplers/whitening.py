"""`preconditioned: auto` for a user's sampler, whose code knows of no metric.

It is run on w, where x = centre + A w, so that the target it sees is close to a standard normal.
The state's `memory` holds the centre, then w and the gradient there, then the sampler's own.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np

from chainsweep.compiler.jit import inline, kernel
from chainsweep.compiler.simd.random import Random
from chainsweep.compiler.simd.vectors import copy, squared_distance, zeros
from chainsweep.mcmc.adaptation.stage import DRAWS
from chainsweep.mcmc.adaptation.windowed import WindowedAdaptation
from chainsweep.mcmc.metric import Diagonal, LowRank, Metric, whitened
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
from chainsweep.mcmc.user_samplers.steps import evaluate_start
from chainsweep.settings import Floats


@kernel
class WhitenedDensity(NamedTuple):
    density: Density
    metric: Metric
    centre: Floats
    x: Floats  # scratch
    sloped_x: Floats  # the last point whose gradient was worked out, and that gradient
    sloped_grad: Floats

    def log_density(self, x: Floats) -> float:
        self.metric.add_jump(self.x, self.centre, 1.0, x)
        return self.density.log_density(self.x)

    def gradient(self, x: Floats, out: Floats) -> None:
        self.metric.add_jump(self.sloped_x, self.centre, 1.0, x)
        self.density.gradient(self.sloped_x, self.sloped_grad)
        self.metric.add_kick(out, 0.0, 1.0, self.sloped_grad)


@inline
def _seen_by_sampler(state: State, spare: State) -> State:
    current = Point(state.memory[1], state.memory[2], state.current.lp)
    proposed = Point(spare.proposed.x, spare.proposed.grad, state.proposed.lp)
    return State(current, proposed, spare.metric, spare.counts, spare.nan_moves, state.memory[3:])


@kernel
class WhitenedStep(NamedTuple):
    inner: Any
    spare: State  # all of it is scratch

    def evaluate(self, density: Density, state: State, point: Point) -> None:
        evaluate_start(density, point)

    def step(self, density: Density, state: State, h: float, rng: Random) -> Outcome:
        seen, centre = _seen_by_sampler(state, self.spare), state.memory[0]
        proposed, sloped = state.proposed, self.spare.current
        view = WhitenedDensity(density, state.metric, centre, proposed.x, sloped.x, proposed.grad)
        sloped.x[0] = math.nan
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
            if len(proposed.grad) and squared_distance(proposed.x, sloped.x) != 0.0:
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
    return state._replace(memory=(zeros(len(x)), x, grad, *own.memory))


class Rewhitening:
    """An adaptation after whose every fit the sampler starts afresh, in the new coordinates.

    Parameters
    ----------
    inner
        What fits the metric.
    density
        The target's.
    start_afresh
        Is given the density and the state as the sampler sees them, and the step size.
    """

    def __init__(
        self,
        inner: WindowedAdaptation,
        density: Density,
        start_afresh: Callable[[Density, State, float], None],
    ) -> None:
        self.inner, self.density, self.start_afresh = inner, density, start_afresh
        self.learner = inner.learner

    def next_fit(self, time: int) -> int | None:
        return self.inner.next_fit(time)

    @np.errstate(all="ignore")
    def fit(self, time: int, state: State) -> None:
        x, grad, _ = state.current
        centre, w, whitened_grad = state.memory[:3]
        mean = self.learner.stage.means[DRAWS, 1].copy()
        self.inner.fit(time, state)
        centre[:] = mean if time > 1 else x
        w[:] = whitened(cast(LowRank, state.metric), x - centre)
        whitened_grad[:] = math.nan  # which marks it as not worked out

        seen = _seen_by_sampler(state, new_state(w, Diagonal(), len(grad) > 0))
        scratch = zeros(len(x)), zeros(len(x)), zeros(len(grad))
        view = cast(Density, WhitenedDensity(self.density, state.metric, centre, *scratch))
        self.start_afresh(view, seen, self.learner.step_size())
        state.counts[:NANS] += seen.counts[:NANS]

    def checkpoint_arrays(self) -> list[np.ndarray]:
        return self.inner.checkpoint_arrays()
