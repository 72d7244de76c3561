"""A model's functions behind C pointers, each by the fastest route that agrees with Python.

The tracer comes first, and gives a gradient too. Then comes Numba, and last a callback into Python.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from chainsweep.compiler.callbacks import callback, vector_callback
from chainsweep.compiler.errors import TraceError
from chainsweep.compiler.function import CompiledFunction
from chainsweep.compiler.program import compile_density, compile_values
from chainsweep.compiler.recording import Recording
from chainsweep.compiler.simd.vectors import zeros
from chainsweep.errors import ChainError
from chainsweep.models.density import JOINED, SEPARATE, UserDensity, user_density
from chainsweep.models.parameters.constraints import constrain
from chainsweep.models.python.comparing import Comparer, Mismatch
from chainsweep.models.python.functions import DENSITY, GRADIENT, JOINT, recorded
from chainsweep.models.python.trials import is_finite
from chainsweep.models.python.wrappers import chain_rule, compiled_entries, for_numba
from chainsweep.settings import Floats
from chainsweep.usercode.calling.crashes import naming_crashes
from chainsweep.usercode.calling.faults import NumericalError
from chainsweep.usercode.calling.marshalling import read_only
from chainsweep.usercode.compiling.fallback import (
    NUMBA,
    PYTHON,
    TRACER,
    CompileError,
    Fallback,
    FallbackError,
    Routed,
    compile_with_fallback,
)
from chainsweep.usercode.compiling.mismatch import first_difference
from chainsweep.usercode.compiling.numba_route import compiled
from chainsweep.usercode.compiling.pointers import behind_pointer
from chainsweep.usercode.compiling.solver_error import with_solvers
from chainsweep.usercode.diagnosis.accidents import accidents
from chainsweep.usercode.inspection.syntax import quoted

if TYPE_CHECKING:
    from chainsweep.models.python.model import PythonModel


class Routes:
    """Each function is compiled when first needed. The pointers serve one thread."""

    def __init__(self, model: "PythonModel") -> None:
        self.model = model
        self.comparer = Comparer(model, with_solvers(model.recordings))
        self._functions: dict[str, Routed[CompiledFunction]] = {}

    def __getitem__(self, name: str) -> Routed[CompiledFunction]:
        if name not in self._functions:
            routes = {TRACER: partial(self._traced, name), NUMBA: partial(self._by_numba, name)}

            def compare(route: str, function: CompiledFunction) -> Fallback | None:
                mismatch = self.comparer.at_trial_points({name: Routed(function, route)})
                return mismatch and self._fallback(mismatch)

            with naming_crashes(self.model.title):
                self._functions[name] = compile_with_fallback(
                    name, routes, self._in_python(name), compare, self._ruled_out_for(name)
                )
        return self._functions[name]

    def _ruled_out_for(self, name: str) -> list[Fallback]:
        """A route that gets the density wrong gets `value_and_grad` wrong too."""
        inherited = self[DENSITY].fallbacks if name == JOINT else ()
        return [*(each._replace(function=JOINT) for each in inherited), *self.model.ruled_out]

    def _traced(self, name: str) -> CompiledFunction:
        if isinstance(recording := self.model.recordings[name], str):
            raise CompileError(recording)
        try:
            if recording.has_primitives and not recording.answer:  # they did not come with it
                again = recorded(self.model.functions[name], self.model.dimension)
                recording = replace(recording, answer=again.answer)
            if name == DENSITY:
                return compile_density(recording)
            return compile_values(recording, partial(self._python_values, name))
        except TraceError as error:  # without its line, which may move while the reason is stored
            raise CompileError(error.cause) from None

    def _by_numba(self, name: str) -> CompiledFunction:
        plain, example = for_numba(self.model, name), self.model.example(name, self.model.points[0])
        call = compiled(plain, self.model.user.code.files_hash, example)
        again = self._callback(name, partial(self._repeat_failed_call, name, call))
        return behind_pointer(call, again, name == DENSITY)

    def _repeat_failed_call(self, name: str, call: Any, x: Floats) -> Floats:
        try:
            call.entry(out := np.empty(self.model.size(name)), (x,))
        except NumericalError as error:
            if not self.model.functions[name].may_give_nan:
                raise
            # Numba can neither tell one kind of exception from another, nor free arrays after one.
            kind = type(error.__cause__).__name__
            reason = f"it raises {kind}, which only Python can take for NaN"
            fallback = Fallback(name, NUMBA, reason, owner=self.model.source_hash)
            raise FallbackError(fallback) from error
        return out

    def _in_python(self, name: str) -> CompiledFunction:
        if name == DENSITY and any(each.keeps_gradient for each in self.model.ruled_out):
            return callback(self.comparer.density_or_nan, self._refuse_gradient)
        return self._callback(name, partial(self._python_values, name))

    def _python_values(self, name: str, x: Floats) -> Floats:
        self.model.functions[name].into(out := np.empty(self.model.size(name)), (x,))
        return out

    def _callback(self, name: str, function: Callable[[Floats], Floats]) -> CompiledFunction:
        if name == DENSITY:
            return callback(lambda x: function(x)[0], self._refuse_gradient)
        return vector_callback(function)

    def _refuse_gradient(self, x: Floats) -> Floats:
        title, reason = self.model.functions[DENSITY].title, self[DENSITY].fallbacks[0].reason
        raise ChainError(f"{title} has no automatic gradient: {reason}")

    @cached_property
    def differentiated(self) -> CompiledFunction | None:
        """The traced density, if its gradient is right, whether or not its value is."""
        if (routed := self[DENSITY]).route == TRACER:
            return routed.function
        return self._traced(DENSITY) if routed.fallbacks[0].keeps_gradient else None

    @cached_property
    def entries(self) -> CompiledFunction:
        assert self.model.parameters
        return compiled_entries(self.model.parameters, with_jacobian=False)

    @cached_property
    def _chain_rule(self) -> CompiledFunction:
        assert self.model.parameters
        return chain_rule(self.model.parameters, self.model.size(self.model.written_gradient))

    def density(self) -> UserDensity:
        d, is_named = self.model.dimension, bool(self.model.parameters)
        pointers = {name: self[name].function for name in self.model.functions}
        density = user_density(d, own := pointers[DENSITY])
        density = density._replace(
            second_opinion=callback(partial(self._second_opinion, density.highest)),
            criterion_function=pointers.get("criterion", own),
            monitor_function=pointers.get("monitor") or (self.entries if is_named else own),
        )
        if name := self.model.written_gradient:
            return density._replace(
                form=SEPARATE if name == GRADIENT else JOINED,
                gradient_function=pointers[name],
                is_named=is_named,
                chain_rule=self._chain_rule if is_named else own,
                joined=zeros(2, (d + self.model.size(name)) * (is_named or name == JOINT)),
            )
        if self[DENSITY].route != TRACER and self.differentiated:
            return density._replace(form=SEPARATE, gradient_function=self.differentiated)
        return density

    def _second_opinion(self, highest: Floats, x: Floats) -> float:
        """Python's log density where the compiled one is +inf or NaN."""
        lp = self.comparer.density_or_nan(x) if np.isfinite(x).all() else math.nan
        if lp == math.inf:
            faults = accidents(function := self.model.functions[DENSITY], x)
            if any(fault.startswith(("overflow", "underflow")) for fault in faults):
                return math.nan  # as far out, where a path flies in burn-in
            cause = f", after {faults[0]}" if faults else ""
            raise ChainError(
                f"{function.title} gave +inf at {self.model.describe(x)}{cause}, which no chain"
                " could ever leave"
            )
        if self.comparer.is_negligible(lp, highest[0]):
            return -math.inf  # no chain would go there, so the NaN costs nothing
        if not math.isfinite(lp):
            return lp
        for mismatch in self.comparer.mismatches(self._compiled([DENSITY]), [x]):
            raise FallbackError(self._fallback(mismatch))
        return math.nan

    def _compiled(self, names: Iterable[str]) -> dict[str, Routed[CompiledFunction]]:
        return {name: self[name] for name in names if self[name].route != PYTHON}

    def compare(self, points: Iterable[Floats], states: Floats | None) -> Fallback | None:
        """See `Model.compare`."""
        for name, recording in self.model.recordings.items():
            # A recording stands for its function in the identity, so it cannot be dropped unsaid.
            dropped = self[name].fallbacks[:1] if isinstance(recording, Recording) else ()
            if dropped and dropped[0] not in self._ruled_out_for(name):
                return dropped[0]._replace(owner=self.model.source_hash)
        if not (functions := self._compiled(self.model.recordings)):
            return None
        with naming_crashes(self.model.title):
            mismatch = self.comparer.at(functions, points, states)
            return mismatch and self._fallback(mismatch)

    def _fallback(self, mismatch: Mismatch) -> Fallback:
        """Its reason has the point, both values and the line."""
        name, route, x, found, answer = mismatch
        # If the tracer has only lost a wall, the two agree inside it, so its gradient is right.
        is_wall = name == DENSITY and route == TRACER and not is_finite(found.python)
        if name == DENSITY:  # show it as the user's function gives it: without the Jacobian
            jacobian = constrain(self.model.parameters, x)[1] if self.model.parameters else 0.0
            sides = self.model.answer(name, x), answer
            python, answer = (side if side is None else side - jacobian for side in sides)
            found = found._replace(python=python, compiled=answer)
        reason = f"at {self.model.describe(x)}, {found.values()}{self._cause(mismatch)}"
        reason = quoted(reason, self.model.user.sources)
        return Fallback(name, route, reason, is_wall, self.model.source_hash)

    def _cause(self, mismatch: Mismatch) -> str:
        name, route, x, _, answer = mismatch
        try:
            with np.errstate(all="ignore"):
                self.model.functions[name](read_only(x))
        except ChainError as error:
            return f", since {error}"
        uncaught: TraceError | None = getattr(self.model.recordings[name], "uncaught", None)
        if route == TRACER and uncaught and not is_finite(answer):
            place = f" ({Path(uncaught.place).name})" if uncaught.place else ""
            return f", since an `except` there cannot be traced: {uncaught.cause}{place}"
        plain = self.model.functions[name] if route == TRACER else for_numba(self.model, name)
        return first_difference(plain, self.model.example(name, x), route == TRACER)
