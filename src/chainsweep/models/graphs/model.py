"""The `Model` of a PyMC or NumPyro model."""

import math
import pickle
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chainsweep.compiler.any_data import stand_ins
from chainsweep.compiler.callbacks import callback, vector_callback
from chainsweep.compiler.errors import TraceError
from chainsweep.compiler.function import CompiledFunction
from chainsweep.compiler.graph.cost import work_of
from chainsweep.compiler.packing import Packing
from chainsweep.compiler.recording import Recording, record
from chainsweep.compiler.simd.random import Random, variates
from chainsweep.compiler.simd.ziggurat import UNIFORM
from chainsweep.errors import InputError
from chainsweep.models.graphs.graph import ModelGraph
from chainsweep.models.graphs.simulator import GraphSimulator
from chainsweep.models.graphs.variables import SHAPE, GraphParameters
from chainsweep.models.library.model import LibraryModel
from chainsweep.models.model import Extras, Model, OnAnyData
from chainsweep.models.parameters.constraints import by_name, shaped_values
from chainsweep.models.simulator import Values
from chainsweep.settings import Floats, plain
from chainsweep.usercode.calling.faults import NumericalError
from chainsweep.usercode.calling.function import UserFunction
from chainsweep.usercode.inspection.libraries import is_library
from chainsweep.usercode.loading.code import CodeOnDisk, UserCode

LIBRARY_WORK = 200_000  # a guess at the operations that one call of a library is worth


@dataclass(frozen=True, eq=False, kw_only=True)
class GraphModel(LibraryModel):
    """`loading.users_model` builds it."""

    title: str
    keys: Mapping[str, Any] = field()  # which has no default here
    on_disk: CodeOnDisk
    route: str  # its library
    pickled: bytes  # its graph, so that no process imports the library before it has to
    fingerprint: str
    parameters: GraphParameters
    names: Mapping[str, str]  # the library's, by those in the trace
    centre: Floats | None
    no_gradient: str
    observed: tuple[str, ...]  # the names of its observed variables
    factors: tuple[str, ...]  # as `ModelGraph` has them
    again: Callable[["GraphModel", Values], Model]  # builds it with other data
    user: UserCode | None = None  # only if a user's simulator replaces some of its arguments

    @property
    def dimension(self) -> int:  # type: ignore[override]
        return self.parameters.dimension

    @property
    def library(self) -> str:
        return self.route

    @property
    def definition(self) -> Any:
        return [self.fingerprint, self.parameters.outline(), plain(self.centre)]

    @cached_property
    def graph(self) -> ModelGraph:
        return pickle.loads(self.pickled)

    def _guarded(self, function: Callable[..., Any]) -> UserFunction:
        folder = str(self.on_disk.path.parent) if self.on_disk.path else None
        return UserFunction(self.title, np.errstate(all="ignore")(function), {}, folder, True)

    @cached_property
    def _library_in(self) -> Callable[[int], UserFunction]:
        """PyTensor's functions serve one thread."""
        options = not self.no_gradient, not self.traced
        return cache(lambda thread: self._guarded(self.graph.density(*options)))

    def by_library(self) -> CompiledFunction:
        function, gradient = self._library_in(threading.get_ident()), list[Any]()

        def log_density(x: Floats) -> float:
            try:
                value, *gradient[:] = function(x)
            except NumericalError:
                return math.nan
            return float(value)

        pointer = callback(log_density, None if self.no_gradient else lambda x: gradient[0])
        return pointer._replace(inputs=self.dimension, outputs=self.dimension)

    @cached_property
    def _values_in(self) -> Callable[[int, tuple[str, ...]], CompiledFunction]:
        return cache(lambda thread, names: self._compiled_values(names))

    def _compiled_values(self, names: Sequence[str]) -> CompiledFunction:
        """Some variables' entries, end to end: by the tracer if it agrees, else by the library."""
        own = [self.names[name] for name in names]

        def by_library(is_hot: bool) -> Callable[[Floats], Floats]:
            function = self._guarded(self.graph.values(own, is_hot))
            return lambda x: np.concatenate([[], *function(x)], axis=None)

        def recording() -> Recording:
            return record(self.graph.on_tracer(own, {}), self.dimension, is_library)

        traced = self.traced_values(names, recording, by_library(is_hot=False))
        return traced or vector_callback(by_library(is_hot=True))

    def entries(self, x: Floats) -> Floats:
        function = self._values_in(threading.get_ident(), tuple(self.parameters.by_name))
        function.values(x, out := np.empty(self.parameters.size))
        return out

    def expand(self, x: Floats) -> dict[str, Any]:
        return by_name(self.parameters, self.entries(x))

    @cached_property
    def _shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: tuple(keys[SHAPE]) for name, keys in self.parameters.variables.items()}

    def _recorder(self, positions: NDArray[np.int64]) -> tuple[CompiledFunction, Any, bool]:
        """See `Extras`. A deterministic value is worked out only if it is wanted."""
        sizes = [*map(math.prod, self._shapes.values())]
        owners = np.repeat(np.arange(len(sizes)), sizes)
        is_kept = np.isin(np.arange(len(sizes)), owners[positions])
        is_kept[: len(self.parameters.by_name)] = True
        names = tuple(name for name, kept in zip(self._shapes, is_kept, strict=True) if kept)
        places = np.cumsum(is_kept[owners]) - 1
        return self._values_in(threading.get_ident(), names), places[positions], False

    @np.errstate(all="ignore")
    def _unconstrain(self, values: Mapping[Any, Any], rest: Floats) -> Floats:
        given = shaped_values(self.parameters, values)
        x = self.graph.freed({self.names[name]: value for name, value in given.items()}, rest)
        found = self.expand(x)
        for name in filter(given.__contains__, self.parameters.by_name):
            is_free = np.isfinite(x[self.parameters.free[name]]).all()
            if not (is_free and np.allclose(found[name], given[name], rtol=1e-4, atol=1e-6)):
                raise InputError(f"{name} must lie strictly inside its support")
        return x

    def _start(self, rng: Random, count: int) -> Floats:
        """As PyMC's: within 1 of the initial point in each free coordinate."""
        uniform = variates(rng, UNIFORM, count * self.dimension).reshape(count, -1)
        return np.asarray(self.centre) + 2 * uniform - 1

    def _work(self) -> float:
        return work_of(self.traced.graph) if self.traced else LIBRARY_WORK

    @cached_property
    def extras(self) -> Extras:  # type: ignore[override]
        derived = {k: at for k, at in self._shapes.items() if k not in self.parameters.by_name}
        extras = Extras(
            parameters=(self.parameters, self.entries),
            unconstrain=self._unconstrain,
            monitor=derived,
            recorder=self._recorder,
            explain_nan=self.explain_nan,
            work=self._work,
        )
        if self.observed:
            parameters = {name: self.names[name] for name in self.parameters.by_name}
            own = GraphSimulator(lambda: self.graph, self._guarded, parameters, self.parameters)
            extras["simulator"] = own.simulator(self.observed, self.factors)
        if self.centre is not None:
            extras["start"] = self._start
        if self.no_gradient:
            extras["no_gradient"] = lambda: self.no_gradient
        return extras

    @property
    def data_names(self) -> Collection[str]:
        return {*self.observed, *(self.graph.simulated if self.user else ())}

    def with_data(self, data: Values) -> Model:
        return self.again(self, data)

    def on_any_data(self, data: Packing, monitored: Sequence[str]) -> OnAnyData:
        def recording(names: list[str] | None) -> Recording:
            try:
                function = self.graph.on_tracer(names, data.examples())
            except Exception as error:  # as when NumPy is given what JAX does not yet know
                raise TraceError(str(error).partition("\n")[0], None) from error
            return record(
                lambda x: function(x, *stand_ins(data).values()), self.dimension, is_library
            )

        names = [self.names[name] for name in (*self.parameters.by_name, *monitored)]
        return OnAnyData(recording(None), recording(names))
