"""A `Model` that is written in Python, with NumPy and SciPy."""

import threading
from collections.abc import Callable, Iterable
from dataclasses import astuple, dataclass, fields, replace
from functools import cache, cached_property
from typing import Any, Self, cast

import numpy as np

from chainsweep.compiler.function import CompiledFunction
from chainsweep.compiler.graph.cost import work_of
from chainsweep.compiler.recording import Recording
from chainsweep.compiler.simd.rotation import rotated, singular_basis
from chainsweep.compiler.simd.vectors import aligned
from chainsweep.errors import ChainError
from chainsweep.models.density import UserDensity
from chainsweep.models.model import Model
from chainsweep.models.parameters.constraints import by_name
from chainsweep.models.python.functions import DENSITY, JOINT, source_of, stated_gaussian
from chainsweep.models.python.routes import Routes
from chainsweep.models.python.trials import Trials
from chainsweep.settings import Floats, digest
from chainsweep.usercode.compiling.fallback import NUMBA, PYTHON, TRACER, Fallback, Routed
from chainsweep.usercode.loading.code import REQUIRED

NEVER_TRACED = ("start", "draw", "precision", "mean")


@dataclass(frozen=True, eq=False, kw_only=True)
class PythonModel(Trials, Model):  # type: ignore[override]
    """`loading.python_model` builds it. Workers are sent its recordings, with their constants."""

    extras: frozenset[str]
    recordings: dict[str, Recording | str]  # by function; text says why it cannot be traced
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
            self._is_traced(name) and not getattr(recording, "uncaught", None)
            for name, recording in self.recordings.items()
        )
        return NEVER_TRACED if is_recorded else None

    def _hash(self, source: str, ruled_out: Iterable[Fallback]) -> str:
        traced = {name: getattr(each, "hash", "") for name, each in self.recordings.items()}
        declared = [astuple(each) for each in self.parameters or ()]
        kind = self.dimension, self.discrete, sorted(self.extras), [*self.monitored.items()]
        routes = sorted((each.function, each.route, each.keeps_gradient) for each in ruled_out)
        return digest([traced, source, declared, kind, self.settings, routes])

    @cached_property
    def identity(self) -> str:  # type: ignore[override]
        source = self.user.hash_of(names) if (names := self._from_source) else self.user.digest
        return self._hash(source, self.ruled_out)

    @cached_property
    def source_hash(self) -> str:
        return self._hash(self.user.digest, ())

    def after(self, fallback: Fallback) -> Self:
        return replace(self, ruled_out=(*self.ruled_out, fallback))

    @property
    def python(self) -> Trials:  # type: ignore[override]
        return self

    @cached_property
    def _routes_of(self) -> Callable[[int], Routes]:
        return cache(lambda thread: Routes(self))

    @property
    def _routes(self) -> Routes:
        return self._routes_of(threading.get_ident())

    def function(self) -> Routed[CompiledFunction]:
        return self._routes[DENSITY]

    def density(self) -> UserDensity:
        return self._routes.density()

    def entries(self, x: Floats) -> Floats:
        (function := self._routes.entries).values(x, out := np.empty(function.outputs))
        return out

    def expand(self, x: Floats) -> dict[str, Any]:
        return by_name(self.parameters, self.entries(x)) if self.parameters else {"x": x}

    @property
    def title(self) -> str:  # type: ignore[override]
        return self.user.title

    @cached_property
    def settings(self) -> dict[str, Any]:  # type: ignore[override]
        return self.user.settings

    @cached_property
    def work(self) -> float:
        if all(map(self._is_traced, names := {DENSITY, self.written_gradient or DENSITY})):
            return max(work_of(cast(Recording, self.recordings[name]).graph) for name in names)
        arrays = (value for value in self.user.keys.values() if isinstance(value, np.ndarray))
        return super().work + sum(array.size for array in arrays)

    def value_of(self, key: str) -> Any:
        user = self.user
        if key in user.keys:
            return user.keys[key]
        if user.data and (key == "data" or user.data.has(key)):
            return user.data.whole() if key == "data" else user.data.entry(key)
        default = user.arguments(source_of(user, DENSITY)).get(key)
        return None if default is REQUIRED else default

    def gaussian_part(self) -> dict[str, Floats]:
        precision, mean = stated_gaussian(self.user, self.dimension)
        if precision.ndim == 1:
            return {"precision": precision, "mean": mean}
        try:
            roots, to_user = singular_basis(aligned(np.linalg.cholesky(precision).T))
        except np.linalg.LinAlgError:
            raise ChainError(f"precision of {self.title} is not positive definite") from None
        return {
            "precision": roots**2,
            "mean": rotated(to_user.inverse(), mean),
            **to_user._asdict(),
        }

    def _untraced(self) -> dict[str, Routed[CompiledFunction]]:
        """Only these are compiled to learn their route, so planning compiles nothing traced."""
        return {name: self._routes[name] for name in self.recordings if not self._is_traced(name)}

    @property
    def compiled_by(self) -> str:
        """The slower route of the density's and the gradient's."""
        names = DENSITY, self.written_gradient
        routes = {routed.route for name, routed in self._untraced().items() if name in names}
        return next((route for route in (PYTHON, NUMBA) if route in routes), TRACER)

    def obstacle_to_gradient(self) -> str:
        if self.written_gradient:
            return ""
        reason = recording if isinstance(recording := self.recordings[DENSITY], str) else ""
        for each in self.ruled_out:
            if (each.function, each.route) == (DENSITY, TRACER) and not each.keeps_gradient:
                reason = each.reason
        if reason and all(self.answer(DENSITY, x) is None for x in self.points):
            return f"log_density fails: {self.explain_nan(self.points[0])}"
        return reason and (
            f"log_density cannot be traced: {reason}. Rewrite that, define grad_log_density, or"
            " use a sampler such as rwm"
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
            title = self.functions[name].title
            if route == PYTHON:
                return f"{title} is not compiled, so it runs as slower Python: {reason}"
            loss = " and gives no gradient" * bool(name == DENSITY and self.obstacle_to_gradient())
            how = f"Numba compiles it, which takes longer{loss}"
            return f"{title} cannot be traced, so {how}: {reason}"
        return None

    def obstacle_to_compiling(self) -> str | None:
        return self._describe_route(PYTHON)

    def notice(self) -> str | None:
        route = self._describe_route(PYTHON) or self._describe_route(NUMBA)
        return "\n".join(filter(None, [route, self.user.why_rerun(self._from_source)])) or None

    def compare(self, points: Iterable[Floats], states: Floats | None = None) -> Fallback | None:
        self.insist_on_same_answers()
        return self._routes.compare(points, states)

    def automatic_gradient(self, x: Floats) -> Floats | None:
        if not (self.written_gradient and (function := self._routes.differentiated)):
            return None
        function.gradient(x, out := np.empty(len(x)))
        return out
