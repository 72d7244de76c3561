"""A user's `Model`, as a target."""

import copy
import math
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property, partial
from operator import attrgetter
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import Field, InstanceOf

from chainsweep.compiler.simd.random import Random
from chainsweep.compiler.simd.rotation import Rotation
from chainsweep.compiler.simd.vectors import aligned, zeros
from chainsweep.errors import ChainError
from chainsweep.mcmc.protocols import Density, Feature, GaussianPart
from chainsweep.mcmc.targets.base import Target
from chainsweep.mcmc.transform import Transform, rotated_density
from chainsweep.mcmc.user_part import UserPart
from chainsweep.models.model import Model
from chainsweep.models.python.loading import python_model
from chainsweep.models.support import moved_inside
from chainsweep.settings import Floats, validated
from chainsweep.usercode.compiling.fallback import Fallback, FallbackError
from chainsweep.usercode.loading.code import Origin

EXTRAS: dict[Feature, str] = {  # what a model needs among its `extras`, for each feature
    Feature.GAUSSIAN_PART: "precision",
    Feature.EXACT_DRAWS: "draw",
    Feature.CRITERION: "criterion",
    Feature.LOG_CONCAVE: "log_concave",
    Feature.MODE: "log_concave",
    Feature.RADIAL_LAW: "log_concave",
}


def _from_model(name: str) -> Any:
    """An attribute or a method that a target takes from its model as it is."""
    return property(attrgetter(f"model.{name}"))


class UserTarget(UserPart, Target):
    version = 2
    ray_is_expensive = True

    source: InstanceOf[Model] = Field(exclude=True)

    title: ClassVar[Any] = _from_model("title")
    source_hash: ClassVar[Any] = _from_model("source_hash")
    discrete: ClassVar[Any] = _from_model("discrete")
    work: ClassVar[Any] = _from_model("work")
    value_of: ClassVar[Any] = _from_model("value_of")
    compiled_by: ClassVar[Any] = _from_model("compiled_by")
    obstacle_to_compiling: ClassVar[Any] = _from_model("obstacle_to_compiling")
    notice: ClassVar[Any] = _from_model("notice")

    @property
    def model(self) -> Model:
        return self.source

    @cached_property
    def identity(self) -> dict[str, Any]:
        return {"dimension": self.dimension, "arguments": dict(self.model.settings)}

    @property
    def code(self) -> str:
        return f"{self.version} {self.model.identity}"

    def after(self, fallback: Fallback) -> Self:
        new = {"source": self.model.after(fallback), "fallbacks": (*self.fallbacks, fallback)}
        return type(self)(**self._fields() | new)

    def release(self) -> None:
        super().release()
        self.__dict__["source"] = copy.copy(self.model)  # which leaves out compiled code

    @property
    def precision_is_diagonal(self) -> bool:
        return "dense precision" not in self.model.extras

    @property
    def drawing_work(self) -> float:
        return (10_000 if self.model.parameters else 1000) + self.dimension  # a call in Python

    @property
    def states_its_gradient(self) -> bool:
        return bool(self.model.written_gradient)

    def implied_dimension(self) -> int:
        return self.model.dimension

    def offers(self, feature: Feature) -> bool:
        if feature is Feature.GRADIENT:
            return not self.model.obstacle_to_gradient()
        return EXTRAS.get(feature) in self.model.extras

    def explain_lack(self, feature: Feature) -> str:
        return f", since {self.model.obstacle_to_gradient()}" if feature is Feature.GRADIENT else ""

    def explain_nan(self, x: Floats) -> str:
        return self.model.python.explain_nan(x) if self.model.python else ""

    def check_integers(self, states: Floats) -> None:
        if self.model.python:
            self.model.python.check_integers(states)

    def function_shapes(self) -> dict[str, tuple[int, ...]]:
        named = {each.name: each.shape for each in self.model.parameters or ()}
        return named | self.model.monitored

    def functions_always_recorded(self) -> tuple[str, ...]:
        return tuple(self.model.monitored)

    @property
    def default_start(self) -> str:
        if "start" in self.model.extras:
            return "own"
        return "stationary" if self.discrete and self.offers(Feature.EXACT_DRAWS) else "far"

    def own_start(self, rng: Random) -> Floats:
        return self.model.vectors("start", rng, 1)[0]

    def draw(self, rng: Random, count: int) -> Floats:
        return self.model.vectors("draw", rng, count)

    @cached_property
    def _inside(self) -> Floats | None:
        return next(filter(partial(_is_inside, self.density()), self.model.guesses()), None)

    def into_support(self, x: Floats) -> Floats:
        """Move towards a guess rather than the mode, which may lie in a corner."""
        density = self.density()
        if density.log_density(x) > -math.inf or self._inside is None:
            return x
        return moved_inside(x, self._inside, partial(_is_inside, density))

    def solve(self) -> dict[str, Floats]:
        solution = self.model.gaussian_part() if self.offers(Feature.GAUSSIAN_PART) else {}
        return solution | ({"mode": self._searched_mode()} if self.offers(Feature.MODE) else {})

    def _searched_mode(self) -> Floats:
        from chainsweep.mcmc.targets.mode_search import find_mode  # SciPy's is slow to import

        density = self.model.density()
        mode = find_mode(density, self.offers(Feature.GRADIENT), self.model.guesses())
        if mode is None:
            density.log_density(next(self.model.guesses()))  # it may raise, which says more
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
        density = self.model.density()._replace(centre=aligned(self.mode()))
        if self.precision_is_diagonal or not eigenbasis:
            return density
        return rotated_density(density, self.transform(eigenbasis).rotation)

    def transform(self, eigenbasis: bool = False) -> Transform:
        rotation, model = None, self.model
        if eigenbasis and not self.precision_is_diagonal:
            rotation = Rotation(aligned(self.solution["left"]), aligned(self.solution["right"]))
        return Transform(
            self.dimension, rotation, parameters=model.parameters, entries=model.entries
        )


def _is_inside(density: Density, x: Floats) -> bool:
    with suppress(ChainError), np.errstate(all="ignore"):  # no chain need ever go there
        return density.log_density(x) > -math.inf
    return False


def user_target(
    source: Model | Origin, keys: Mapping[str, Any], dimension: int | None, reader: object = None
) -> UserTarget:
    """A target from a model, or from Python code with its keys. `reader` is as for `UserCode`."""
    model = source if isinstance(source, Model) else python_model(source, keys, dimension, reader)
    user = model.python.user if model.python else None
    if user and "dimension" in user.keys:  # it only sizes the parameters
        dimension = None
    given = {"source": model, "user": user, "dimension": dimension or model.dimension}
    return validated(UserTarget, given)
