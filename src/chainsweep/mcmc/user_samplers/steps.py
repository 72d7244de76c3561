"""A user's sampler in the loop: its first state, its kernels, and the `target` that it is given."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import overload_method
from numpy.typing import NDArray

from chainsweep.compiler.jit import INLINED, inline, kernel
from chainsweep.compiler.simd.loops import elementwise, summed
from chainsweep.compiler.simd.random import Random, seed_sequence
from chainsweep.compiler.simd.vectors import copy, zeros
from chainsweep.mcmc.metric import Diagonal
from chainsweep.mcmc.protocols import Density
from chainsweep.mcmc.state import (
    DENSITY_CALLS,
    GRADIENT_CALLS,
    Outcome,
    Point,
    State,
    decided,
    metropolis,
    new_state,
    note_nan,
)
from chainsweep.settings import Floats
from chainsweep.usercode.calling.faults import MisuseError
from chainsweep.usercode.calling.marshalling import COUNTED, as_vector, read_only
from chainsweep.usercode.calling.normals import SamplerGenerator
from chainsweep.usercode.loading.code import UserCode

# A point is charged once, when the sampler first asks about it. Its density may be known before
# that, since the trace needs it, and such a call is not the sampler's.
CURRENT_CHARGED, PROPOSED_CHARGED, PROPOSED_KNOWN, PROPOSED_FINITE = range(4)

MOST_CHARGED = 1e12
BAD_CHARGE = "target.charge takes a number of calls, from 0 to 10¹²"


class UserMemory(NamedTuple):
    rng: np.random.Generator  # the one that the user's functions are given
    flags: NDArray[np.bool_]  # indexed by the four names above
    owed: Floats  # the part of a call that `charge` has yet to count
    own: tuple[np.ndarray, ...]  # the user's `state`


@summed
def _distance(a: Any, b: Any) -> Any:
    return abs(a - b)


@partial(summed, stores=1)
def _copy_and_check(x: Any) -> Any:
    """Gives 0 if x is finite, and otherwise NaN."""
    return x, x - x


@inline
def _is_same(a: Floats, b: Floats) -> bool:
    """The first entries or the addresses usually decide, with no pass over the vectors."""
    return a[0] == b[0] and (a.ctypes.data == b.ctypes.data or _distance(a, b) == 0.0)


@inline
def _forget_proposal(state: State) -> None:
    flags = state.memory.flags
    flags[PROPOSED_CHARGED] = flags[PROPOSED_KNOWN] = False
    if len(state.proposed.grad):
        state.proposed.grad[0] = math.nan  # which marks a gradient as not computed


@inline
def _visit(state: State, y: Floats) -> None:
    """Make y the proposal, keeping whatever is known of it."""
    is_finite = True
    if not _is_same(y, state.proposed.x):
        is_finite = _copy_and_check(state.proposed.x, y) == 0.0
        _forget_proposal(state)
    state.memory.flags[PROPOSED_FINITE] = is_finite


@inline
def _proposed_lp(density: Density, state: State) -> float:
    proposed, flags = state.proposed, state.memory.flags
    if not flags[PROPOSED_KNOWN]:
        proposed.lp[0] = density.log_density(proposed.x) if flags[PROPOSED_FINITE] else math.nan
        flags[PROPOSED_KNOWN] = True
        if math.isnan(proposed.lp[0]):
            note_nan(state)
    return proposed.lp[0]


@inline
def _charge(state: State, flag: int) -> None:
    flags = state.memory.flags
    state.counts[DENSITY_CALLS] += not flags[flag]
    flags[flag] = True


@kernel
class TargetView(NamedTuple):
    """Remembers its answers at the current point and at the last other point asked about."""

    density: Density
    state: State
    asked: Floats  # scratch

    def log_density(self, x: Floats) -> float:
        if self.locate(x):
            return self.state.current.lp[0]
        return _proposed_lp(self.density, self.state)

    def charge(self, calls: float) -> None:
        if not 0 <= calls < MOST_CHARGED:
            raise MisuseError(BAD_CHARGE)
        owed = self.state.memory.owed
        whole = int(owed[0] + calls)
        self.state.counts[DENSITY_CALLS] += whole
        owed[0] = (owed[0] + calls) - whole

    def locate(self, x: Floats) -> bool:
        """Charge for x, and return whether it is the current point. If not, it is the proposal."""
        asked = as_vector(x, self.asked)
        is_current = _is_same(asked, self.state.current.x)
        if not is_current:
            _visit(self.state, asked)
        _charge(self.state, CURRENT_CHARGED if is_current else PROPOSED_CHARGED)
        return is_current

    def _grad_log_density(self, x: Floats) -> Floats:
        point: Point = self.state.current if self.locate(x) else self.state.proposed
        if math.isnan(point.grad[0]):
            self.density.gradient(point.x, point.grad)
            self.state.counts[GRADIENT_CALLS] += 1
        grad = np.empty(len(point.grad))
        copy(grad, point.grad)  # faster than `.copy()`
        return grad

    @property
    def grad_log_density(self) -> Any:
        return self._grad_log_density


# Unlike a kernel's other methods this one returns an array, so it must count references.
@overload_method(
    types.BaseNamedTuple, "grad_log_density", jit_options=INLINED | COUNTED, strict=False
)
def _grad_log_density(self: Any, x: Floats) -> Any:
    return TargetView._grad_log_density


@summed
def _squared_scores(x: Any, centre: Any, sd: Any) -> Any:
    score = (x - centre) / sd
    return score * score


@elementwise
def _gradient(x: Any, centre: Any, sd: Any) -> Any:
    return (centre - x) / (sd * sd)


@kernel
class TrialDensity(NamedTuple):
    """A normal law with independent coordinates, on which a user's sampler is tried out."""

    centre: Floats
    sd: Floats

    def log_density(self, x: Floats) -> float:
        return -0.5 * _squared_scores(x, self.centre, self.sd)

    def value_and_grad(self, x: Floats, out: Floats) -> float:
        self.gradient(x, out)
        return self.log_density(x)

    def gradient(self, x: Floats, out: Floats) -> None:
        _gradient(out, x, self.centre, self.sd)


@kernel
class ProposeStep(NamedTuple):
    user_call: Any
    destination: Floats  # these three are scratch
    asked: Floats
    number: Floats

    def step(self, density: Density, state: State, h: float, rng: Random) -> Outcome:
        _forget_proposal(state)  # or a resumed chain, which lacks it, would be charged otherwise
        inputs = state.current.x, h, TargetView(density, state, self.asked), state.memory.rng
        self.user_call.into((self.destination, self.number), inputs)
        _visit(state, self.destination)
        _charge(state, PROPOSED_CHARGED)  # the Metropolis test is part of the sampler
        threshold = rng.exponential()
        if math.isnan(_proposed_lp(density, state)):
            return decided(False)
        return metropolis(state, self.number[0], threshold)


@kernel
class TransitionStep(NamedTuple):
    user_call: Any
    destination: Floats
    asked: Floats

    def step(self, density: Density, state: State, h: float, rng: Random) -> Outcome:
        _forget_proposal(state)
        x, view = state.current.x, TargetView(density, state, self.asked)
        flags, kept = state.memory.flags, state.memory.own
        self.user_call.into((self.destination, kept), (x, kept, h, view, state.memory.rng))
        if _is_same(self.destination, x):
            return decided(False)
        _visit(state, self.destination)
        accepted = _proposed_lp(density, state) > -math.inf
        if accepted:
            flags[CURRENT_CHARGED] = flags[PROPOSED_CHARGED]
        return decided(accepted)


def first_state(
    user: UserCode, keeps_grad: bool, density: Density, x: Floats, h: float, key: Any
) -> State:
    rng = SamplerGenerator(np.random.PCG64(seed_sequence(key)))
    memory = UserMemory(rng, flags=np.arange(4) == CURRENT_CHARGED, owed=zeros(1), own=())
    state = new_state(x, Diagonal(), keeps_grad)._replace(memory=memory)
    start = state.current
    start.lp[0] = density.log_density(start.x)
    if keeps_grad and start.lp[0] > -math.inf:
        density.gradient(start.x, start.grad)
    return state._replace(memory=memory._replace(own=call_init(user, density, state, h)))


def call_init(user: UserCode, density: Density, state: State, h: float) -> tuple[np.ndarray, ...]:
    if "init" not in user.functions():
        return ()
    x = state.current.x
    init = user.function("init", len(x))
    own = init(read_only(x), h, TargetView(density, state, zeros(len(x))), state.memory.rng)
    if not isinstance(own, tuple) or not all(map(_holds_numbers, own)):
        raise MisuseError(
            f"{init.title} must give a tuple of arrays, such as (momentum, np.zeros(1)),"
            f" not {own!r:.60}"
        )
    return tuple(np.array(part, order="C") for part in own)


def _holds_numbers(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "biufc"
