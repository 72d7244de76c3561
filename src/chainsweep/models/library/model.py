"""The rule for all such models: trace the density, compare with the library, else call that."""

import math
import threading
from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, fields, replace
from functools import cache, cached_property, partial
from typing import Any, Self

import numpy as np

from chainsweep.compiler.callbacks import callback
from chainsweep.compiler.function import CompiledFunction
from chainsweep.compiler.program import compile_density
from chainsweep.compiler.recording import Recording
from chainsweep.models.density import UserDensity, user_density
from chainsweep.models.library.comparing import LibraryComparer, Mismatch, is_negligible
from chainsweep.models.library.derived import TracedValues, Values, traced_values
from chainsweep.models.model import Compiled, Model
from chainsweep.settings import Floats, digest
from chainsweep.usercode.compiling.comparison import describe_point, distinct
from chainsweep.usercode.compiling.fallback import (
    TRACER,
    CompileError,
    Fallback,
    FallbackError,
    Routed,
    compile_with_fallback,
)
from chainsweep.usercode.compiling.solver_error import has_solver

DENSITY = "log_density"
NUMBERS = np.ndarray, float


@dataclass(frozen=True, eq=False, kw_only=True)
class LibraryModel(Model):
    """A subclass gives `title`, `dimension`, `expand` and the three abstract members below.

    Only its fields are pickled.
    """

    recording: Recording | str  # of the log density; text says why it cannot be traced
    ruled_out: tuple[Fallback, ...] = ()

    @property
    @abstractmethod
    def library(self) -> str:
        """Its name in messages and in `compiled_by`."""

    @property
    @abstractmethod
    def definition(self) -> Any:
        """Its code and data, and the library's version, in a form that `digest` takes."""

    @abstractmethod
    def by_library(self) -> CompiledFunction:
        """The library's own log density and gradient, for this thread."""

    def explain_nan(self, x: Floats) -> str:
        """Why the library gives no density at a point, if that is known."""
        arrays = {key: np.asarray(at) for key, at in self.keys.items() if isinstance(at, NUMBERS)}
        blank = (key for key, at in arrays.items() if at.dtype.kind == "f" and np.isnan(at).any())
        return "; ".join(f"{key} has a blank or a NaN" for key in blank)

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @property
    def traced(self) -> Recording | None:
        """Its recording, if that is in use."""
        return None if self.ruled_out or isinstance(self.recording, str) else self.recording

    @cached_property
    def identity(self) -> str:  # type: ignore[override]
        return digest([self.definition, self.traced and self.traced.hash])

    def after(self, fallback: Fallback) -> Self:
        return replace(self, ruled_out=(*self.ruled_out, fallback))

    def function(self) -> Compiled:
        if self.traced:
            return Compiled(self._density, TRACER)
        reason = self.ruled_out[0].reason if self.ruled_out else self.recording
        notice = f"{self.title} cannot be traced, so {self.library} runs it, which is slower"
        return Compiled(self._density, self.library, f"{notice}: {reason}")

    def compare(self, points: Iterable[Floats], states: Floats | None = None) -> Fallback | None:
        if not self.traced:
            return None
        function, _, fallbacks = self._routed
        if fallbacks:  # the recording is in its identity, so it cannot be dropped unsaid
            return fallbacks[0]._replace(owner=self.identity)
        mismatch = self._comparer(function).at(points, states)
        return self._fallback(mismatch) or self._compare_values(states)

    @cached_property
    def _values(self) -> dict[tuple[int, Hashable], TracedValues | None]:
        """By thread and by name."""
        return {}

    def traced_values(
        self, name: Hashable, record: Callable[[], Recording], by_library: Values
    ) -> CompiledFunction | None:
        """Compile some of what is stored with a draw, if it can be traced and the library agrees.

        The library answers wherever the recording raises.
        """
        if (key := (threading.get_ident(), name)) not in self._values:
            self._values[key] = traced_values(record, by_library) if self.traced else None
        return found.function if (found := self._values[key]) else None

    def _compare_values(self, states: Floats | None) -> Fallback | None:
        own = (at for (thread, _), at in self._values.items() if thread == threading.get_ident())
        if states is None or all(each.agree_among(states) for each in own if each):
            return None
        reason = f"its derived quantities differ between {self.library} and traced code"
        return Fallback(DENSITY, TRACER, reason, owner=self.identity)

    @cached_property
    def _routed_in(self) -> Callable[[int], Routed[CompiledFunction]]:
        """Pointers serve one thread."""

        def compare(route: str, function: CompiledFunction) -> Fallback | None:
            return self._fallback(self._comparer(function).at_trial_points())

        def routed(thread: int) -> Routed[CompiledFunction]:
            routes, last = {TRACER: self._compiled}, self.by_library()
            return compile_with_fallback(DENSITY, routes, last, compare, self.ruled_out)

        return cache(routed)

    @property
    def _routed(self) -> Routed[CompiledFunction]:
        return self._routed_in(threading.get_ident())

    def _compiled(self) -> CompiledFunction:
        if isinstance(self.recording, str):
            raise CompileError(self.recording)
        return compile_density(self.recording)

    def _comparer(self, traced: CompiledFunction) -> LibraryComparer:
        return LibraryComparer(self.by_library(), traced, has_solver(self.recording))

    def _density(self) -> UserDensity:
        density = user_density(self.dimension, self._routed.function)
        ask = partial(self._second_opinion, density.highest)
        return density._replace(second_opinion=callback(ask))

    def _second_opinion(self, highest: Floats, x: Floats) -> float:
        """The library's log density where the route's own is +inf or NaN."""
        # Where our solver gives up, the library's may take seconds to do the same.
        is_asked = np.isfinite(x).all() and not (self.traced and has_solver(self.traced))
        lp = self.by_library().log_density(x) if is_asked else math.nan
        if not math.isfinite(lp):  # +inf comes of a parameter that has rounded onto its bound
            return math.nan if lp == math.inf else lp
        if is_negligible(lp, highest[0], len(x)):
            return -math.inf  # no chain would go there, so the NaN costs nothing
        if fallback := self.compare([x]):
            raise FallbackError(fallback)
        return math.nan

    def _fallback(self, mismatch: Mismatch | None) -> Fallback | None:
        if not mismatch:
            return None
        x, (by_library, traced, wrong, _) = mismatch
        assert by_library is not None and traced is not None and wrong is not None
        what = f"the gradient for {self._name(wrong - 1)}" if wrong else "the relative log density"
        one, other = distinct(by_library[wrong], traced[wrong])
        cause = f" ({why})" if (why := self.explain_nan(x)) else ""
        reason = (
            f"at {describe_point(self.expand(x)):.200}, {what} is {one} by {self.library}{cause},"
            f" and {other} by traced code"
        )
        return Fallback(DENSITY, TRACER, reason, owner=self.identity)

    def _name(self, coordinate: int) -> str:
        named = self.extras.get("parameters")
        return named[0].name(coordinate) if named else f"x[{coordinate}]"
