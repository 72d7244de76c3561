"""A user's `Model`, as a target."""

import copy
import math
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np
from pydantic import Field, InstanceOf

from chainsweep.compiler.callbacks import vector_callback
from chainsweep.compiler.simd.random import Random
from chainsweep.compiler.simd.rotation import Rotation, rotated, singular_basis
from chainsweep.compiler.simd.vectors import aligned, zeros
from chainsweep.errors import ChainError
from chainsweep.mcmc.protocols import Density, Feature, GaussianPart
from chainsweep.mcmc.targets.base import Target
from chainsweep.mcmc.transform import Transform, rotated_density
from chainsweep.mcmc.user_part import UserPart
from chainsweep.models.model import Model
from chainsweep.models.simulator import Simulator, Values
from chainsweep.models.support import guesses, moved_inside
from chainsweep.settings import Floats, plain, validated
from chainsweep.usercode.compiling.fallback import FallbackError
from chainsweep.usercode.loading.code import CodeOnDisk

COUNTED_PER_LEADING = 6  # a traced model's operations that take as long as one guessed at
EXTRAS: dict[Feature, str] = {  # what a model needs among its `extras`, for each feature
    Feature.GAUSSIAN_PART: "precision",
    Feature.EXACT_DRAWS: "draw",
    Feature.CRITERION: "criterion",
    Feature.LOG_CONCAVE: "log_concave",
    Feature.MODE: "log_concave",
    Feature.RADIAL_LAW: "log_concave",
}


class UserTarget(UserPart, Target):
    version = 2
    ray_is_expensive = True

    source: InstanceOf[Model] = Field(exclude=True)  # as it was before any fallback

    @cached_property
    def model(self) -> Model:
        return reduce(lambda model, fallback: model.after(fallback), self.fallbacks, self.source)

    @property
    def title(self) -> str:
        return self.source.title

    @cached_property
    def identity(self) -> dict[str, Any]:
        keys = self.user.settings if self.user else plain(self.source.keys)
        return {"dimension": self.dimension, "arguments": keys}

    @property
    def code(self) -> str:
        return f"{self.version} {self.model.identity}"

    @cached_property
    def source_hash(self) -> str:
        return self.source.python.source_hash if self.source.python else self.source.identity

    @property
    def on_disk(self) -> CodeOnDisk | None:
        return super().on_disk or self.source.on_disk

    def release(self) -> None:
        super().release()
        self.__dict__["source"] = copy.copy(self.source)  # which leaves out compiled code

    def value_of(self, key: str) -> Any:
        return self.user.value_of(key) if self.user else self.source.keys.get(key)

    @property
    def compiled_by(self) -> str:
        return self.model.function().route

    def obstacle_to_compiling(self) -> str | None:
        return self.model.function().obstacle

    def notice(self) -> str | None:
        return self.model.function().notice

    @property
    def discrete(self) -> bool:
        return self.model.extras.get("discrete", False)

    @property
    def has_solver(self) -> bool:
        return self.model.extras.get("has_solver", False)

    @property
    def precision_is_diagonal(self) -> bool:
        return not self.model.extras.get("dense_precision")

    @cached_property
    def work(self) -> float:
        if count := self.model.extras.get("work"):
            return count()
        arrays = (value for value in self.source.keys.values() if isinstance(value, np.ndarray))
        return 300 + 10 * self.dimension + sum(array.size for array in arrays)

    @property
    def leading_work(self) -> float:
        return self.work / COUNTED_PER_LEADING if "work" in self.model.extras else self.work

    @property
    def drawing_work(self) -> float:
        return (10_000 if "parameters" in self.model.extras else 1000) + self.dimension  # in Python

    @property
    def states_its_gradient(self) -> bool:
        return "written_gradient" in self.model.extras

    def implied_dimension(self) -> int:
        return self.source.dimension

    def offers(self, feature: Feature) -> bool:
        if feature is Feature.GRADIENT:
            return "no_gradient" not in self.model.extras
        return bool(self.model.extras.get(EXTRAS.get(feature, "")))

    def explain_lack(self, feature: Feature) -> str:
        explain = feature is Feature.GRADIENT and self.model.extras["no_gradient"]
        return f", since {explain()}" if explain else ""

    def explain_nan(self, x: Floats) -> str:
        if self.model.python:
            return self.model.python.explain_nan(x)
        return self.model.extras["explain_nan"](x) if "explain_nan" in self.model.extras else ""

    def check_integers(self, states: Floats) -> None:
        if self.model.python:
            self.model.python.check_integers(states)

    def _expanded(self, x: Floats) -> dict[str, Any]:
        return {name: value for name, value in self.model.expand(x).items() if name != "x"}

    @cached_property
    def _monitored(self) -> dict[str, tuple[int, ...]]:
        if "monitor" in self.model.extras:
            return self.model.extras["monitor"]
        return {name: np.shape(at) for name, at in self._expanded(zeros(self.dimension)).items()}

    def function_shapes(self) -> dict[str, tuple[int, ...]]:
        return {at.name: at.shape for at in self.transform().parameters or ()} | self._monitored

    def functions_always_recorded(self) -> tuple[str, ...]:
        return () if "recorder" in self.model.extras else tuple(self._monitored)

    def optional_functions(self) -> dict[str, int]:
        shapes = self._monitored if "recorder" in self.model.extras else {}
        return {name: math.prod(shape) for name, shape in shapes.items()}

    def recording(self, density: Any, positions: np.ndarray) -> tuple[Density, np.ndarray, bool]:
        if "recorder" not in self.model.extras:
            return super().recording(density, positions)
        function, positions, is_random = self.model.extras["recorder"](positions)
        return density._replace(monitor_function=function), positions, is_random

    @property
    def default_start(self) -> str:
        if "start" in self.model.extras:
            return "own"
        return "stationary" if self.discrete and self.offers(Feature.EXACT_DRAWS) else "far"

    def own_start(self, rng: Random) -> Floats:
        return self.model.extras["start"](rng, 1)[0]

    def draw(self, rng: Random, count: int) -> Floats:
        return self.model.extras["draw"](rng, count)

    def simulator(self) -> Simulator:
        return self.model.extras.get("simulator", Simulator())

    @property
    def data_names(self) -> Collection[str]:
        return self.source.data_names

    def with_data(self, data: Values) -> "UserTarget":
        return user_target(self.source.with_data(data), None)

    def guesses(self) -> Iterator[Floats]:
        own = self.model.extras.get("start"), self.model.extras.get("draw")
        return guesses(self.dimension, filter(None, own))

    @cached_property
    def _inside(self) -> Floats | None:
        return next(filter(partial(_is_inside, self.density()), self.guesses()), None)

    def into_support(self, x: Floats) -> Floats:
        """Move towards a guess rather than the mode, which may lie in a corner."""
        density = self.density()
        if density.log_density(x) > -math.inf or self._inside is None:
            return x
        return moved_inside(x, self._inside, partial(_is_inside, density))

    def solve(self) -> dict[str, Floats]:
        solution = self._in_eigenbasis() if self.offers(Feature.GAUSSIAN_PART) else {}
        return solution | ({"mode": self._searched_mode()} if self.offers(Feature.MODE) else {})

    def _in_eigenbasis(self) -> dict[str, Floats]:
        """Its precision Q and mean in the eigenbasis of Q, with the rotation if Q is dense."""
        precision, mean = self.model.extras["precision"]()
        if precision.ndim == 1:
            return {"precision": precision, "mean": mean}
        try:
            roots, to_user = singular_basis(aligned(np.linalg.cholesky(precision).T))
        except np.linalg.LinAlgError:
            raise ChainError(f"precision of {self.title} is not positive definite") from None
        return {"precision": roots**2, "mean": rotated(to_user.inverse(), mean)} | to_user._asdict()

    def _searched_mode(self) -> Floats:
        from chainsweep.mcmc.targets.mode_search import find_mode  # SciPy's is slow to import

        density = self.model.function().density()
        mode = find_mode(density, self.offers(Feature.GRADIENT), self.guesses())
        if mode is None:
            density.log_density(next(self.guesses()))  # it may raise, which says more
            raise ChainError(
                f"log_density of {self.title} is not finite at any point tried in search of"
                " its mode; define start(dimension, rng)"
            )
        if fallback := self.model.compare([mode]):
            raise FallbackError(fallback._replace(owner=self.source_hash))
        return mode

    def gaussian_part(self) -> GaussianPart:
        parts = (aligned(self.solution[key], self.dimension) for key in GaussianPart._fields)
        return GaussianPart(*parts)

    def mode(self) -> Floats:
        return self.solution["mode"] if self.offers(Feature.MODE) else zeros(self.dimension)

    def density(self, eigenbasis: bool = False) -> Density:
        density = self.model.function().density()._replace(centre=aligned(self.mode()))
        if "monitor" not in self.model.extras:
            monitor = vector_callback(lambda x: list(self._expanded(x).values()))
            density = density._replace(monitor_function=monitor)
        if self.precision_is_diagonal or not eigenbasis:
            return density
        return rotated_density(density, self.transform(eigenbasis).rotation)

    def transform(self, eigenbasis: bool = False) -> Transform:
        parameters, entries = self.model.extras.get("parameters", (None, np.asarray))
        rotation = None
        if eigenbasis and not self.precision_is_diagonal:
            rotation = Rotation(aligned(self.solution["left"]), aligned(self.solution["right"]))
        freeing = self.model.extras.get("unconstrain")
        return Transform(
            self.dimension, rotation, parameters=parameters, entries=entries, freeing=freeing
        )


def _is_inside(density: Density, x: Floats) -> bool:
    with suppress(ChainError), np.errstate(all="ignore"):  # no chain need ever go there
        return density.log_density(x) > -math.inf
    return False


def user_target(model: Model, dimension: int | None) -> UserTarget:
    """`dimension` is the experiment's, if it has one."""
    user = model.python.user if model.python else None
    if user and "dimension" in user.keys:  # it only sizes the parameters
        dimension = None
    given = {"source": model, "user": user, "dimension": dimension or model.dimension}
    return validated(UserTarget, given)
