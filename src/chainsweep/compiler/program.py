"""From a recording to machine code: differentiate, schedule, emit."""

from collections.abc import Callable
from typing import Any

from chainsweep.compiler import callbacks
from chainsweep.compiler.derive import reverse
from chainsweep.compiler.emit import machine
from chainsweep.compiler.emit import module as emit
from chainsweep.compiler.errors import TraceError
from chainsweep.compiler.function import CompiledFunction, keep_alive
from chainsweep.compiler.graph import tensors as t
from chainsweep.compiler.graph.frozen import FrozenGraph, thaw
from chainsweep.compiler.operations import ode
from chainsweep.compiler.recording import Recording, in_own_context

Function = Callable[[Any], Any]


def compile_density(recording: Recording) -> CompiledFunction:
    """Compile a function that gives one number, with its gradient. It is NaN where Python raises.

    Raises a `TraceError` if the code or its arrays would be too large.
    """
    if recording.outputs != 1:
        raise TraceError(f"it returns {recording.outputs} numbers, not one", recording.place)
    return in_own_context(lambda: loaded(density_module(recording.graph), recording), recording)


def compile_values(recording: Recording, in_python: Function | None = None) -> CompiledFunction:
    """Compile a function whose `values` writes all its results, flattened and in order.

    Where the function raises, `in_python` is called for the vector of results, or the exception.
    Without it such a function is refused, since a NaN among its results would pass unseen.
    """
    if recording.raised and not in_python:
        raise TraceError(recording.raised.cause, recording.raised.place)

    def build() -> CompiledFunction:
        return loaded(values_module(recording.graph), recording, in_python)

    return in_own_context(build, recording)


def density_module(graph: FrozenGraph) -> emit.ModuleWriter:
    size, (value, alarm) = graph.size, map(t.number_at, thaw(graph))
    return emit.density(size, ode.rejecting(value + alarm), reverse.gradient(value)[:size])


def values_module(graph: FrozenGraph) -> emit.ModuleWriter:
    outputs = thaw(graph)
    return emit.values(graph.size, outputs[:-1], t.number_at(outputs[-1]))


def loaded(
    module: emit.ModuleWriter, recording: Recording, in_python: Function | None = None
) -> CompiledFunction:
    """Its machine code lasts as long as its workspace does."""
    text, workspace, entry = module.text(), module.layout.memory(), "vector"
    callbacks.connect(workspace, recording.answer, in_python)
    if recording.may_raise and in_python:
        text, entry = text + callbacks.GUARD, "guarded"
    code, (value, vector) = machine.load(text, "value", entry)
    keep_alive(workspace, code)
    return CompiledFunction(value, vector, recording.size, module.outputs, workspace)
