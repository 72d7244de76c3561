"""A sampler's `monitor(state)`: numbers of its own, which each step returns as its statistics.

The state is flattened into one vector, so that the function can be traced like a density.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload

from chainsweep.compiler.callbacks import vector_callback
from chainsweep.compiler.function import CompiledFunction, with_own_workspace
from chainsweep.compiler.jit import INLINED, kernel
from chainsweep.compiler.program import compile_values
from chainsweep.compiler.recording import record
from chainsweep.compiler.simd.random import Random
from chainsweep.compiler.simd.vectors import zeros
from chainsweep.errors import ChainError
from chainsweep.mcmc.protocols import Density
from chainsweep.mcmc.samplers.base import Statistic
from chainsweep.mcmc.state import Outcome, State, as_tuple
from chainsweep.settings import Floats
from chainsweep.usercode.calling.faults import MisuseError, NumericalError
from chainsweep.usercode.calling.function import UserFunction, named_shapes
from chainsweep.usercode.calling.marshalling import read_only
from chainsweep.usercode.compiling.comparison import compared, fractional
from chainsweep.usercode.compiling.fallback import TRACER, Fallback, compile_with_fallback
from chainsweep.usercode.inspection.libraries import is_library

MOST_NUMBERS = 32


def monitored_statistics(
    monitor: UserFunction, state: Sequence[np.ndarray]
) -> tuple[Statistic, ...]:
    """Name its numbers from one call. An array gives `rate_0`, `rate_1` and so on."""
    if any(part.dtype.kind == "c" for part in state):
        raise MisuseError(f"{monitor.title} needs a state of real numbers, not complex ones")
    values = monitor(tuple(map(read_only, state)))
    if not isinstance(values, dict) or not values:
        raise MisuseError(
            f"{monitor.title} must give a dict, such as {{'step': state[0][0]}}, not {values!r:.40}"
        )
    names = named_shapes(monitor.title, values, ["walker"], flat=True)
    if len(names) > MOST_NUMBERS:
        raise MisuseError(
            f"{monitor.title} is limited to {MOST_NUMBERS} numbers; give a mean or a few entries"
            f" of {max(values, key=lambda key: np.size(values[key]))}"
        )
    meaning = "the mean after burn-in of `{}`, from the sampler's `monitor`"
    statistic = partial(Statistic, averaged=True, kept_in_burn_in=True)
    return tuple(statistic(at, "float64", f"monitored_{at}", meaning.format(at)) for at in names)


def flatten(state: Sequence[np.ndarray], out: Floats) -> None:
    at = 0
    for part in state:
        out[at : (at := at + part.size)] = part.ravel()


@overload(flatten, jit_options=INLINED, strict=False)
def _compiled_flatten(state, out):  # type: ignore[no-untyped-def]
    def each(state, out):  # type: ignore[no-untyped-def]
        for at in range(state[0].size):
            out[at] = state[0].flat[at]
        flatten(state[1:], out[state[0].size :])

    return each if len(state) else lambda state, out: None


@kernel
class MonitoredStep(NamedTuple):
    inner: Any
    function: CompiledFunction
    flat_state: Floats  # these two are scratch
    numbers: Floats
    like: tuple[float, ...]  # a tuple's length is part of its type

    def step(self, density: Density, state: State, h: float, rng: Random) -> Outcome:
        outcome = self.inner.step(density, state, h, rng)
        flatten(state.memory.own, self.flat_state)
        self.function.values(self.flat_state, self.numbers)
        return Outcome(
            outcome.accepted, outcome.log_ratio, False, as_tuple(self.numbers, self.like)
        )


class CompiledMonitor(NamedTuple):
    function: CompiledFunction  # of the flattened state
    shapes: list[tuple[int, ...]]  # of the state's arrays

    def around(self, inner: Any, count: int) -> MonitoredStep:
        function, size = with_own_workspace(self.function), sum(map(math.prod, self.shapes))
        return MonitoredStep(inner, function, zeros(size), zeros(count), (0.0,) * count)


def _parts(flat: Any, shapes: Sequence[tuple[int, ...]]) -> tuple[Any, ...]:
    parts, at = [], 0
    for shape in shapes:
        parts.append(flat[at : (at := at + math.prod(shape))].reshape(shape))
    return tuple(parts)


@np.errstate(all="ignore")
def compile_monitor(
    monitor: UserFunction, state: Sequence[np.ndarray], count: int
) -> CompiledMonitor:
    """Trace a monitor of `count` numbers, or else call back into Python. `state` is an example."""
    shapes, types = [part.shape for part in state], [part.dtype for part in state]
    flatten(state, example := zeros(sum(part.size for part in state)))

    def in_python(flat: Floats) -> Floats:
        parts = tuple(map(np.ndarray.astype, _parts(flat, shapes), types))
        try:
            return monitor.keep(np.empty(count), monitor(parts))
        except NumericalError:  # such as a rate before anything was tried
            return np.full(count, math.nan)

    def by_tracer() -> CompiledFunction:
        function = partial(monitor.function, **monitor.keywords)
        recording = record(lambda flat: function(_parts(flat, shapes)), len(example), is_library)
        return compile_values(recording)

    def compare(route: str, traced: CompiledFunction) -> Fallback | None:
        def values(flat: Floats) -> Floats:
            traced.values(flat, out := zeros(count))
            return out

        try:  # the example often holds only zeros, so a state of other whole numbers is tried too
            for flat in example, np.resize(np.arange(2.0, 9.0), len(example)):
                if (found := compared(in_python, values, flat, fractional(flat))).wrong is not None:
                    return Fallback("monitor", route, found.values())
        except (ChainError, ValueError) as error:
            return Fallback("monitor", route, str(error))
        return None

    callback = vector_callback(in_python)
    routed = compile_with_fallback("monitor", {TRACER: by_tracer}, callback, compare)
    return CompiledMonitor(routed.function, shapes)
