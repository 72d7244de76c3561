"""A chain's state, a step's outcome, the counting of calls, and the Metropolis test."""

import math
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
from numba.extending import overload
from numpy.typing import NDArray

from chainsweep.compiler.jit import INLINED, inline
from chainsweep.compiler.simd.loops import summed
from chainsweep.compiler.simd.random import Random
from chainsweep.compiler.simd.vectors import aligned, copy, zeros
from chainsweep.mcmc.metric import Metric
from chainsweep.mcmc.protocols import Density
from chainsweep.settings import Floats

# The entries of `State.counts`. A gradient counts as a density call and a gradient call.
DENSITY_CALLS, GRADIENT_CALLS, NANS = range(3)
NAN_EXAMPLES, NAN_ENTRIES = 32, 4096  # fewer examples are kept in high dimension


class Point(NamedTuple):
    x: Floats
    grad: Floats  # what the sampler drifts along; empty if it has no drift
    lp: Floats  # the log density, alone in an array so that it can change


class State(NamedTuple):
    current: Point
    proposed: Point
    metric: Metric
    counts: NDArray[np.int64]
    nan_moves: Floats  # both ends of the latest moves that met a NaN: (example, 2, dimension)
    memory: Any = ()  # the sampler's own NamedTuple, of the arrays that last from step to step
    ladder: Any = ()  # under tempering, the `Ladder` of all the rungs


class Outcome(NamedTuple):
    """What a step returns."""

    accepted: bool
    log_ratio: float  # of the Metropolis test, even one that is skipped; else 0 or -inf
    diverged: bool
    statistics: tuple[float, ...]  # only to be recorded, in the order of `Sampler.statistics`


@inline
def write_statistics(outcome: Outcome, row: Floats, start: int) -> None:
    values = (0.0, *outcome.statistics)  # Numba cannot index an empty tuple
    for k in range(1, len(values)):
        row[start + k - 1] = values[k]


def as_tuple(values: Floats, like: tuple[float, ...]) -> tuple[float, ...]:
    """A compiled tuple's length is part of its type, so `like` is a tuple of the right length."""
    return tuple(values.tolist())


@overload(as_tuple, jit_options=INLINED, strict=False)
def _as_tuple_by_halves(values: Any, like: Any) -> Any:
    half = len(like) // 2
    if half == 0:
        return lambda values, like: (values[0],)
    return lambda values, like: as_tuple(values, like[:half]) + as_tuple(values[half:], like[half:])


def new_state(x: Floats, metric: Metric, with_grad: bool) -> State:
    d = len(x)
    current, proposed = (Point(aligned(x), zeros(d * with_grad), zeros(1)) for _ in range(2))
    nan_moves = zeros(min(NAN_ENTRIES // d + 1, NAN_EXAMPLES), 2, d)
    return State(current, proposed, metric, np.zeros(3, np.int64), nan_moves)


@inline
def charge_gradient(state: State) -> None:
    state.counts[DENSITY_CALLS] += 1
    state.counts[GRADIENT_CALLS] += 1


@inline
def find_value(density: Density, state: State, point: Point) -> None:
    point.lp[0] = density.log_density(point.x)
    state.counts[DENSITY_CALLS] += 1


@inline
def find_value_and_grad(density: Density, state: State, point: Point) -> None:
    point.lp[0] = density.value_and_grad(point.x, point.grad)
    state.counts[DENSITY_CALLS] += 1
    state.counts[GRADIENT_CALLS] += point.lp[0] > -math.inf  # outside the support there is none


@inline
def note_nan_at(state: State, y: Floats) -> None:
    """Count a move to y that met a NaN, and keep it as an example."""
    ends = state.nan_moves[state.counts[NANS] % len(state.nan_moves)]
    for k in range(ends.shape[1]):
        ends[0, k], ends[1, k] = state.current.x[k], y[k]
    state.counts[NANS] += 1


@inline
def note_nan(state: State) -> None:
    note_nan_at(state, state.proposed.x)


@inline
def metropolis(state: State, log_proposal_ratio: float, threshold: float) -> Outcome:
    """The threshold is an exponential draw. A NaN rejects, and is counted."""
    log_ratio = state.proposed.lp[0] - state.current.lp[0] + log_proposal_ratio
    if math.isnan(log_ratio):
        log_ratio = -math.inf
        if state.proposed.lp[0] != -math.inf:
            note_nan(state)
    return Outcome(log_ratio > -threshold, log_ratio, False, ())


@inline
def decided(accepted: bool) -> Outcome:
    """The outcome of a step that has no Metropolis test."""
    return Outcome(accepted, 0.0 if accepted else -math.inf, False, ())


@partial(summed, stores=1)
def _copy_and_measure(x: Any, y: Any) -> Any:
    return y, (x - y) * (x - y)


@inline
def move(state: State) -> float:
    """Go to the proposal, and return the squared length of the jump."""
    current, proposed = state.current, state.proposed
    jump = _copy_and_measure(current.x, current.x, proposed.x)
    copy(current.grad, proposed.grad)
    current.lp[0] = proposed.lp[0]
    return jump


def arrays_in(value: Any) -> list[Any]:
    """The arrays and NumPy generators in nested tuples, in order."""
    if isinstance(value, tuple):
        return [array for part in value for array in arrays_in(part)]
    return [value] if isinstance(value, np.ndarray | np.random.Generator) else []


def restart_from(state: State, fresh: State) -> None:
    """Overwrite the point and the sampler's memory. The metric, counts and generators stay."""
    old, new = (arrays_in((each.current, each.memory, each.ladder)) for each in (state, fresh))
    for array, values in zip(old, new, strict=True):
        if isinstance(array, np.ndarray):
            array[...] = values


def checkpoint_arrays(state: State, rng: Random) -> list[Any]:
    """All that a checkpoint must hold for the next step to be the same."""
    own = arrays_in((state.current, state.counts, state.nan_moves, state.memory, state.ladder))
    return [*own, *map(np.asarray, cast(tuple, state.metric)), rng.streams, rng.stock, rng.used]
