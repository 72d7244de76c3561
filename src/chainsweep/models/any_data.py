"""A model that is compiled once for all the data sets of a simulation study."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from chainsweep.compiler.any_data import AnyDataProgram
from chainsweep.compiler.callbacks import callback
from chainsweep.compiler.function import CompiledFunction
from chainsweep.compiler.packing import Packing
from chainsweep.compiler.program import density_module, values_module
from chainsweep.errors import ChainError
from chainsweep.models.density import UserDensity, user_density
from chainsweep.models.model import Compiled, Extras, Model
from chainsweep.models.parameters.constraints import by_name
from chainsweep.models.simulator import Values
from chainsweep.settings import Floats
from chainsweep.usercode.compiling.fallback import TRACER

KEPT = ("unconstrain", "start", "dense_precision", "log_concave", "discrete", "has_solver")
# Between two ways to work out a log density. Solvers differ by their tolerances.
TOLERANCE, WITH_A_SOLVER = 1e-7, 1e-3


class SharedCode:
    """For data that differ from a model's own only in the entries of `varying`.

    It has none of the model's diagnoses. So a data set that meets any trouble should be given to
    `Model.with_data` instead.
    """

    def __init__(
        self, model: Model, varying: Packing, monitored: Mapping[str, tuple[int, ...]]
    ) -> None:
        self.model, self.varying = model, varying
        self.recorded = found = model.on_any_data(varying, [*monitored])
        self.density = AnyDataProgram(found.density, density_module)
        self.values = found.values and AnyDataProgram(found.values, values_module, raising)
        self.tolerance = WITH_A_SOLVER if model.extras.get("has_solver") else TOLERANCE
        self._no_opinion = callback(lambda x: math.nan)
        self._extras: Any = {key: at for key, at in model.extras.items() if key in KEPT}
        work = model.extras["work"]()
        self._extras |= {"monitor": dict(monitored), "work": lambda: work}

    def with_data(self, data: Values) -> Model:
        packed, model = self.varying.packed(data), self.model
        function = self.density.given(packed)
        values = self.values.given(packed) if self.values else function
        extras = self._extras | self.recorded.restated(data)
        extras.pop("criterion", None)
        if named := model.extras.get("parameters"):
            extras["parameters"] = named[0], lambda x: results(values, x)[: named[0].size]
        own: Any = {"second_opinion": self._no_opinion, "monitor_function": values}
        return _Given(
            model.title,
            model.dimension,
            model.identity,
            lambda: user_density(model.dimension, function)._replace(**own),
            {**model.keys, **data},
            extras,
        )

    def is_right(self, given: Model, data: Values, x: Floats) -> bool:
        """Whether it agrees with the model's source at a point, if that is quick to see."""
        if not (in_python := self.recorded.in_python):
            return True
        return agree(
            [given.function().density().log_density(x)], [in_python(data, x)], self.tolerance
        )


@dataclass(frozen=True, eq=False)
class _Given(Model):
    title: str
    dimension: int
    identity: str
    density: Callable[[], UserDensity]
    keys: Mapping[str, Any] = field()
    extras: Extras = field()

    def function(self) -> Compiled:
        return Compiled(self.density, TRACER)

    def expand(self, x: Floats) -> dict[str, Any]:
        named = self.extras.get("parameters")
        return by_name(named[0], named[1](x)) if named else {"x": x}


def results(function: CompiledFunction, x: Floats) -> Floats:
    function.values(x, out := np.empty(function.outputs))
    return out


def raising(x: Floats) -> Floats:
    """Stands for the source, where a recording says only that it raises."""
    raise ChainError("its code raises")


def agree(first: Iterable[float], second: Iterable[float], tolerance: float = TOLERANCE) -> bool:
    one, other = np.asarray(first), np.asarray(second)
    if one.shape != other.shape:
        return False
    floor = tolerance * np.abs(other).max(where=np.isfinite(other), initial=1)
    return bool(
        ((one == other) | (abs(one - other) <= floor) | (np.isnan(one) & np.isnan(other))).all()
    )
