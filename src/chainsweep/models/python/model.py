"""A `Model` that is written in Python, with NumPy and SciPy."""

import math
import threading
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass, fields, replace
from functools import cache, cached_property, partial
from typing import Any, Self, cast

import numpy as np

from chainsweep.compiler.any_data import stand_ins
from chainsweep.compiler.errors import TraceError
from chainsweep.compiler.function import CompiledFunction
from chainsweep.compiler.graph.cost import work_of
from chainsweep.compiler.packing import Packing
from chainsweep.compiler.recording import Recording
from chainsweep.models.model import Compiled, Extras, Model, OnAnyData
from chainsweep.models.parameters.constraints import by_name
from chainsweep.models.python.functions import (
    DENSITY,
    GRADIENT,
    JOINT,
    entries,
    function_of_x,
    recorded_later,
    stated_gaussian,
)
from chainsweep.models.python.routes import Routes
from chainsweep.models.python.simulator import with_simulated
from chainsweep.models.python.trials import Answers, Trials
from chainsweep.models.simulator import Values
from chainsweep.models.support import spaced
from chainsweep.settings import Floats, digest
from chainsweep.usercode.calling.function import UserFunction
from chainsweep.usercode.compiling.fallback import NUMBA, PYTHON, TRACER, Fallback, Routed
from chainsweep.usercode.compiling.solver_error import has_solver
from chainsweep.usercode.loading.code import DRAWING, UserCode

NEVER_TRACED = (*DRAWING, "precision", "mean")
WAY_OUT = "wrap what cannot be traced in chainsweep.primitive(function, vjp=derivative)"


def _rounded(answer: Floats | None) -> list[str] | None:
    """A sample of its entries without their last digits, which another CPU may round otherwise."""
    return None if answer is None else [f"{at:.9e}" for at in spaced(answer.ravel(), 200)]


@dataclass(frozen=True, eq=False)
class PythonModel(Trials, Model):
    """`loading.model_of_code` builds it. Workers are sent its recordings, with their constants."""

    stated: frozenset[str]  # the names of its `Extras` that only its code can tell
    recordings: dict[str, Recording | str]  # by function; text says why it cannot be traced
    answers: Answers  # as the driver found them
    again: Callable[[UserCode], Model]  # builds it from its code with other keys
    ruled_out: tuple[Fallback, ...] = ()

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def _is_traced(self, name: str) -> bool:
        """Whether it has a recording that no chain has ruled out."""
        rivals = (name, DENSITY) if name == JOINT else (name,)
        is_ruled_out = any(each.function in rivals for each in self.ruled_out)
        return isinstance(self.recordings[name], Recording) and not is_ruled_out

    @property
    def _from_source(self) -> tuple[str, ...] | None:
        """The functions that no recording stands for. None if a chain calls one: all then count."""
        is_recorded = all(
            self._is_traced(name) and not (recording.uncaught or recording.has_primitives)
            for name, recording in cast(dict[str, Recording], self.recordings).items()
        )
        return NEVER_TRACED if is_recorded else None

    def _hash(self, source: object, ruled_out: Iterable[Fallback]) -> str:
        traced = {name: getattr(each, "hash", "") for name, each in self.recordings.items()}
        declared = [astuple(each) for each in self.parameters or ()]
        kind = self.dimension, self.discrete, sorted(self.stated), [*self.monitored.items()]
        routes = sorted((each.function, each.route, each.keeps_gradient) for each in ruled_out)
        return digest([traced, source, declared, kind, self.user.settings, routes])

    @cached_property
    def identity(self) -> str:  # type: ignore[override]
        """Code that is not traced also counts by its answers, which show a library's settings."""
        source = self.user.hash_of(names) if (names := self._from_source) else self.user.digest
        answers = {at: [*map(_rounded, self.answers.get(at, ()))] for at in names or self.answers}
        return self._hash([source, answers], self.ruled_out)

    @cached_property
    def source_hash(self) -> str:
        return self._hash(self.user.digest, ())

    def after(self, fallback: Fallback) -> Self:
        return replace(self, ruled_out=(*self.ruled_out, fallback))

    @property
    def python(self) -> Self:  # type: ignore[override]
        return self

    @cached_property
    def _routes_of(self) -> Callable[[int], Routes]:
        return cache(lambda thread: Routes(self))

    @property
    def _routes(self) -> Routes:
        return self._routes_of(threading.get_ident())

    def entries(self, x: Floats) -> Floats:
        (function := self._routes.entries).values(x, out := np.empty(function.outputs))
        return out

    def expand(self, x: Floats) -> dict[str, Any]:
        return by_name(self.parameters, self.entries(x)) if self.parameters else {"x": x}

    @property
    def title(self) -> str:  # type: ignore[override]
        return self.user.title

    @property
    def keys(self) -> Mapping[str, Any]:  # type: ignore[override]
        return self.user.keys

    @property
    def written_gradient(self) -> str:
        return next((name for name in (GRADIENT, JOINT) if name in self.recordings), "")

    def _stated_by(self, trials: Trials) -> Any:
        stated: Any = {name: partial(trials.vectors, name) for name in DRAWING}
        stated["precision"] = partial(stated_gaussian, trials.user, self.dimension)
        return {name: stated.get(name, True) for name in self.stated}

    @cached_property
    def extras(self) -> Extras:  # type: ignore[override]
        extras = self._stated_by(self)
        extras |= {"monitor": self.monitored, "discrete": self.discrete}
        extras["has_solver"] = has_solver(self.recordings[DENSITY])
        if self.parameters:
            extras["parameters"] = self.parameters, self.entries
        if self.written_gradient:
            extras["written_gradient"] = self.written_gradient
        elif self._why_not_differentiated:
            extras["no_gradient"] = self._explain_no_gradient
        elif titles := cast(Recording, self.recordings[DENSITY]).written_vjps:
            extras["written_gradient"] = f"the gradient through the vjp of {' and '.join(titles)}"
        if all(map(self._is_traced, names := {DENSITY, self.written_gradient or DENSITY})):
            graphs = [cast(Recording, self.recordings[name]).graph for name in names]
            extras["work"] = lambda: max(map(work_of, graphs))
        return extras

    def _untraced(self) -> dict[str, Routed[CompiledFunction]]:
        """Only these are compiled to learn their route, so planning compiles nothing traced."""
        return {name: self._routes[name] for name in self.recordings if not self._is_traced(name)}

    def function(self) -> Compiled:
        """Its route is the slower of the density's and the gradient's."""
        names = DENSITY, self.written_gradient
        routes = {routed.route for name, routed in self._untraced().items() if name in names}
        route = next((route for route in (PYTHON, NUMBA) if route in routes), TRACER)
        obstacle = self._describe_route(PYTHON)
        notices = obstacle or self._describe_route(NUMBA), self.user.why_rerun(self._from_source)
        notice = "\n".join(filter(None, notices)) or None
        return Compiled(self._routes.density, route, notice, obstacle)

    @property
    def _why_not_differentiated(self) -> str:
        for each in self.ruled_out:
            if (each.function, each.route) == (DENSITY, TRACER) and not each.keeps_gradient:
                return each.reason
        return recording if isinstance(recording := self.recordings[DENSITY], str) else ""

    def _explain_no_gradient(self) -> str:
        if all(self.answer(DENSITY, x) is None for x in self.points):
            return f"log_density fails: {self.explain_nan(self.points[0])}"
        return (
            f"log_density cannot be traced: {self._why_not_differentiated}. Rewrite that,"
            f" {WAY_OUT}, define grad_log_density, or use a sampler such as rwm"
        )

    def _describe_route(self, route: str) -> str | None:
        """Tell of the first function that takes it, if any does."""
        for name, (_, taken, fallbacks) in self._untraced().items():
            if taken != route:
                continue
            # Why Numba got it wrong says more than why it was not traced.
            is_late = fallbacks[-1].owner and isinstance(self.recordings[name], str)
            reason = fallbacks[-1 if is_late else 0].reason
            reason += ". Its gradient stays compiled" * fallbacks[0].keeps_gradient
            reason += f". To keep the rest traced, {WAY_OUT}" * (reason == self.recordings[name])
            title = self.functions[name].title
            if route == PYTHON:
                return f"{title} is not compiled, so it runs as slower Python: {reason}"
            loss = " and gives no gradient" * (name == DENSITY and "no_gradient" in self.extras)
            how = f"Numba compiles it, which takes longer{loss}"
            return f"{title} cannot be traced, so {how}: {reason}"
        return None

    def compare(self, points: Iterable[Floats], states: Floats | None = None) -> Fallback | None:
        self._routes.comparer.insist_on(self.answers)
        return self._routes.compare(points, states)

    @property
    def data_names(self) -> Collection[str]:
        whole = self.keys.get("data")
        return {*self.user.all_arguments(), *(whole if isinstance(whole, dict) else ())}

    def with_data(self, data: Values) -> Model:
        return self.again(replace(with_simulated(self.user, data), named=()))

    def on_any_data(self, data: Packing, monitored: Sequence[str]) -> OnAnyData:
        for name in filter(self.has, ("parameters", "dimension")):
            if taken := self.user.arguments(name).keys() & {*data.forms, "data"}:
                raise TraceError(f"{name} takes {min(taken)}", None)

        def trials(values: Values) -> Trials:
            user = with_simulated(self.user, values)
            return Trials(user, self.parameters, self.dimension, self.discrete, self.monitored)

        def function(name: str, x: Any) -> tuple[UserFunction, tuple[Any, ...]]:
            user = with_simulated(self.user, stand_ins(data))
            if name != "entries":
                return function_of_x(user, name, self.parameters, self.dimension), (x,)
            return UserFunction(name, partial(entries, self.parameters), {}, None, False), (x,)  # type: ignore[arg-type]

        def recording(name: str) -> Recording:
            return recorded_later(partial(function, name), self.dimension, self.user.code.folder)

        def in_python(values: Values, x: Floats) -> float:
            return math.nan if (lp := trials(values).answer(DENSITY, x)) is None else lp[0]

        gives = "monitor" if self.has("monitor") else "entries" * bool(self.parameters)
        return OnAnyData(
            recording(DENSITY),
            recording(gives) if gives else None,
            lambda values: self._stated_by(trials(values)),
            in_python,
        )

    def automatic_gradient(self, x: Floats) -> Floats | None:
        """A second gradient, to hold a written one against."""
        if not (self.written_gradient and (function := self._routes.differentiated)):
            return None
        function.gradient(x, out := np.empty(len(x)))
        return out
