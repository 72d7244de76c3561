"""Traced code for the values that are stored with each draw, held to the library's own."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from chainsweep.compiler.errors import TraceError
from chainsweep.compiler.function import CompiledFunction
from chainsweep.compiler.program import compile_values
from chainsweep.compiler.recording import Recording
from chainsweep.models.library.comparing import PROBES, trial_points
from chainsweep.models.support import spaced
from chainsweep.settings import Floats
from chainsweep.usercode.compiling.solver_error import has_solver

# A mismatch at a trial point costs little, but a later one makes all the runs again.
AT_FIRST, LATER = 1e-6, 1e-3

Values = Callable[[Floats], Floats]


class TracedValues(NamedTuple):
    function: CompiledFunction
    by_library: Values

    def agree_at(self, x: Floats, tolerance: float) -> bool:
        self.function.values(x, out := np.empty(self.function.outputs))
        wanted = self.by_library(x)
        floor = tolerance**2 * np.abs(wanted).max(where=np.isfinite(wanted), initial=0)
        return out.shape == wanted.shape and np.allclose(out, wanted, tolerance, floor, True)

    def agree_among(self, states: Floats) -> bool:
        return all(self.agree_at(x, LATER) for x in spaced(states, PROBES))


def traced_values(record: Callable[[], Recording], by_library: Values) -> TracedValues | None:
    """None if they need a solver, since two right solvers differ."""
    try:
        if has_solver(recording := record()):
            return None
        found = TracedValues(compile_values(recording, by_library), by_library)
    except TraceError:
        return None
    return found if all(found.agree_at(x, AT_FIRST) for x in trial_points(recording.size)) else None
