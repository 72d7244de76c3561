"""What every target is: settings that build a density and a transform, and a list of features."""

from collections.abc import Collection
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

from chainsweep.compiler.simd.elementary import exp
from chainsweep.compiler.simd.random import Random, generator, variates
from chainsweep.compiler.simd.ziggurat import NORMAL
from chainsweep.errors import InputError
from chainsweep.mcmc.protocols import Density, Feature, GaussianPart, KnownMoments, Minorant
from chainsweep.mcmc.transform import Transform
from chainsweep.models.simulator import Simulator, Values
from chainsweep.settings import Count, Floats, Index, Number, Part, keys_of, validated

if TYPE_CHECKING:
    from chainsweep.models.model import Model

LARGEST_DIMENSION = 10_000_000
LARGEST_MATRIX = 200_000_000  # entries
LOG_CONCAVITY = {Feature.LOG_CONCAVE, Feature.MODE, Feature.RADIAL_LAW}  # the first gives the rest


class Target(Part):
    features: ClassVar[set[Feature]] = {Feature.GRADIENT, Feature.EXACT_DRAWS}
    functions: ClassVar[tuple[str, ...]] = ()  # what its density's `monitor` gives
    vector_keys: ClassVar[frozenset[str]] = frozenset()  # where a list is not a sweep
    ray_is_expensive: ClassVar[bool] = False  # whether a point on a ray costs a whole density
    cheaper_in_eigenbasis: ClassVar[bool] = False
    least_dimension: ClassVar[int] = 1
    largest_dimension: ClassVar[int] = LARGEST_DIMENSION

    dimension: Count = 0

    @model_validator(mode="after")
    def _settle_dimension(self) -> Self:
        implied = self.implied_dimension()
        if implied and self.dimension not in (0, implied):
            raise ValueError(f"dimension is {self.dimension}, but the target's data give {implied}")
        if not (implied or self.dimension):
            raise ValueError("dimension: this key is required, since the target does not fix it")
        self.__dict__["dimension"] = implied or self.dimension
        if self.dimension < self.least_dimension:
            raise ValueError(
                f"dimension: {self.name} needs {self.least_dimension} or more, got {self.dimension}"
            )
        if self.dimension > self.largest_dimension:
            raise ValueError(
                f"dimension {self.dimension:,} is past the limit of {self.largest_dimension:,}"
            )
        return self

    @property
    def model(self) -> "Model | None":
        """The user's, unless the target is built in."""
        return None

    @property
    def compiled_by(self) -> str:
        return "built-in"

    def implied_dimension(self) -> int | None:
        """The dimension that the data fix, once their shapes are found to agree."""
        return None

    def density(self, eigenbasis: bool = False) -> Density:
        """In the eigenbasis of Q if asked, and otherwise in the target's own space."""
        raise NotImplementedError

    def transform(self, eigenbasis: bool = False) -> Transform:
        """From the space of that density to the user's coordinates."""
        return Transform(self.dimension)

    def offers(self, feature: Feature) -> bool:
        return feature in self.features

    def require(self, feature: Feature, asker: str, hint: str = "") -> None:
        """Refuse a setting that needs a feature which the target lacks."""
        if not self.offers(feature):
            lack = f"which {self.title} lacks{self.explain_lack(feature)}"
            raise InputError(f"{asker} needs {feature}, {lack}{hint}")

    def explain_lack(self, feature: Feature) -> str:
        """The end of a message which says that it lacks a feature."""
        return ""

    @property
    def states_its_gradient(self) -> bool:
        """Whether it has one that is not automatic, and so does not depend on a route."""
        return self.offers(Feature.GRADIENT)

    def value_of(self, key: str) -> Any:
        """One of its keys, for a user's sampler that names it. None if it has no such key."""
        field = type(self).model_fields.get(key)
        return getattr(self, key) if field and field.description else None

    def mode(self) -> Floats:
        raise NotImplementedError

    def gaussian_part(self) -> GaussianPart:
        raise NotImplementedError

    @property
    def precision_is_diagonal(self) -> bool:
        """Whether Q is, in the target's own space."""
        return True

    def shift(self) -> float:
        """The precision that Gamma typically adds to Q, if it offers `KNOWN_GAMMA`."""
        return 0.0

    @property
    def c_gamma(self) -> float:
        """The Lipschitz constant of Q⁻¹ grad Gamma, likewise."""
        return 0.0

    def minorant(self) -> Minorant | None:
        return None

    def known_moments(self) -> KnownMoments:
        return KnownMoments()

    def draw(self, rng: Random, count: int) -> Floats:
        """Independent exact draws, one a row."""
        raise NotImplementedError

    @property
    def drawing_work(self) -> float:
        """About how many random numbers an exact draw takes."""
        return self.dimension

    def obstacle_to_drawing(self) -> str | None:
        return None if self.offers(Feature.EXACT_DRAWS) else f"{self.title} has no exact draws"

    def simulator(self) -> Simulator:
        """How it draws true values and data without a user's help."""
        return Simulator()

    @property
    def data_names(self) -> Collection[str]:
        """What `with_data` can replace."""
        return {"A", "y"} & type(self).model_fields.keys()

    def with_data(self, data: Values) -> "Target":
        given = {key: getattr(self, key) for key in self.model_fields_set}
        return validated(type(self), given | data)

    def solve(self) -> dict[str, Floats]:
        """What is costly to work out, such as a basis. A sweep does it once and stores it."""
        return {}

    @cached_property
    def solution(self) -> dict[str, Floats]:
        return self.solve()

    def adopt(self, solution: dict[str, Floats]) -> None:
        self.__dict__["solution"] = solution

    def release(self) -> None:
        """Forget what was worked out, which may be large."""
        for name in self.__dict__.keys() - {*keys_of(type(self)), "settings"}:
            del self.__dict__[name]

    @property
    def default_start(self) -> str:
        return "far"

    def own_start(self, rng: Random) -> Floats:
        raise NotImplementedError

    def into_support(self, x: Floats) -> Floats:
        """x, or a point in its direction if the density is 0 there."""
        return x

    def explain_nan(self, x: Floats) -> str:
        """Where in the target's code a NaN arises at x, if that can be said."""
        return ""

    def function_shapes(self) -> dict[str, tuple[int, ...]]:
        """What its density's `monitor` writes, end to end: any named parameters, then functions."""
        return dict.fromkeys(self.functions, ())

    def functions_always_recorded(self) -> tuple[str, ...]:
        return ()

    def optional_functions(self) -> dict[str, int]:
        """The sizes of those that are recorded by default only if they are small enough."""
        return {}

    def recording(
        self, density: Density, positions: np.ndarray
    ) -> tuple[Density, np.ndarray, bool]:
        """A density whose `monitor` gives some of its values, their places, and if it is random."""
        return density, positions, False

    @property
    def has_solver(self) -> bool:
        return False

    @property
    def discrete(self) -> bool:
        """Whether some coordinates take separate values, so that only a user's moves suit it."""
        return False

    @cached_property
    def from_user(self) -> bool:
        """Whether the user gave its code, data or diagonal, so that coordinates may differ."""
        return self.implied_dimension() is not None

    @property
    def work(self) -> float:
        """The operations in an evaluation: a count of them all, or a guess at the leading ones."""
        return self.dimension

    @property
    def leading_work(self) -> float:
        """`work` on the scale of a guess, which is what estimates of time go by."""
        return self.work


def check_system(matrix: Floats, data: Floats | None) -> int:
    """Return the number of unknowns in A x = y."""
    if matrix.ndim != 2:
        raise ValueError(f"A: expected a matrix (a list of rows), got shape {matrix.shape}")
    if data is not None and np.atleast_1d(data.squeeze()).shape != matrix.shape[:1]:
        raise ValueError(f"A has {len(matrix)} rows, but y has shape {data.shape}")
    if matrix.size > LARGEST_MATRIX:
        raise ValueError(f"A has {matrix.size:,} entries; the limit is {LARGEST_MATRIX:,}")
    return matrix.shape[1]


class Scaled(Target):
    """The law of `scales()` times a draw from the target's standard form."""

    later_keys = frozenset({"first_scale", "scale_spread", "problem_seed"})

    # The limits keep fourth moments finite.
    first_scale: Number = Field(
        1.0, ge=1e-20, le=1e20, description="Multiplies the first coordinate."
    )
    scale_spread: Number = Field(
        0.0, ge=0, le=10, description="Multiplies each coordinate by exp(this × a fixed normal)."
    )
    problem_seed: Index = Field(0, description="Seeds the random scales, and any rotation.")

    @property
    def is_scaled(self) -> bool:
        return self.first_scale != 1 or self.scale_spread > 0

    def scales(self) -> Floats:
        """One for each coordinate. Targets with the same keys and dimension share them."""
        scales = np.ones(self.dimension)
        if self.scale_spread:
            rng = generator(["scales", self.problem_seed])
            scales = exp(self.scale_spread * variates(rng, NORMAL, self.dimension))
        scales[0] *= self.first_scale
        return scales
