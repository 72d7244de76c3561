"""Record and compile a test's function in one call."""

import dataclasses

from chainsweep.compiler.derive.reverse import chain_rule
from chainsweep.compiler.graph.operation import OPERATIONS
from chainsweep.compiler.program import compile_density, compile_values
from chainsweep.compiler.recording import record
from chainsweep.usercode.inspection.libraries import is_library


def trace(function, size, gradient=True, in_python=None):
    recording = record(function, size, is_library)
    return compile_density(recording) if gradient else compile_values(recording, in_python)


def break_slope(monkeypatch, name):
    """Give an elementwise operation a wrong derivative, for one test."""
    monkeypatch.setitem(OPERATIONS, name, OPERATIONS[name])
    dataclasses.replace(OPERATIONS[name], vjp=chain_rule(lambda y, x: [y]))
