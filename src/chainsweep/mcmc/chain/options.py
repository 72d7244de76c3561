"""The keys `start`, `record`, `criteria` and `coupling`."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, cast

import numpy as np
from pydantic import BeforeValidator, Field, PlainValidator, WithJsonSchema, model_validator

from chainsweep.compiler.simd.elementary import coarse
from chainsweep.diagnostics.concentration import concentration_level
from chainsweep.diagnostics.meeting import CONTRACTING
from chainsweep.errors import InputError
from chainsweep.mcmc.protocols import Feature
from chainsweep.mcmc.targets.base import Target
from chainsweep.models.parameters.declaration import Parameters
from chainsweep.settings import (
    Count,
    Floats,
    Positive,
    Settings,
    as_list,
    as_name,
    canonical_name,
    to_array,
    to_whole,
    unknown,
)

NAMED_STARTS = ("far", "stationary", "mode")
USUAL_COORDINATES, USERS_COORDINATES, NAMED_COORDINATES = 16, 200, 1000
OPTIONAL_ENTRIES = 3000  # of a Stan program's transformed parameters and generated quantities


def is_word(value: object, word: str) -> bool:
    return isinstance(value, str) and canonical_name(value) == word


def _to_start(value: object) -> str | Floats | dict[str, Floats]:
    if isinstance(value, Mapping):
        return {str(name): _to_values(name, entry) for name, entry in value.items()}
    if isinstance(value, str) and value[:1].isalpha():
        if canonical_name(value) not in NAMED_STARTS:
            raise ValueError(unknown("start", value, NAMED_STARTS))
        return canonical_name(value)
    start = to_array(value)
    if start.squeeze().ndim > 1:
        raise ValueError(f"expected a number or a vector, got shape {start.shape}")
    return start.ravel() if start.ndim else start


def _to_values(name: str, value: object) -> Floats:
    try:
        return to_array(value)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None


def _to_coordinates(value: object) -> str | int | tuple[int, ...] | frozenset[str]:
    if is_word(value, "all"):
        return "all"
    names: Any = as_list(value)
    if names and all(isinstance(name, str) and name.isidentifier() for name in names):
        return frozenset(names)
    if not isinstance(value, list | tuple | range | np.ndarray):
        if (count := to_whole(value)) < 1:
            raise ValueError(
                f"expected a count of 1 or more, a list of indices or `all`, got {count}"
            )
        return count
    indices = tuple(map(to_whole, value))
    if not indices or min(indices) < 0 or len(set(indices)) < len(indices):
        raise ValueError("expected distinct indices, counted from 0")
    return indices


def _to_lags(value: Any) -> str | int | tuple[str | int, ...]:
    if not (lags := tuple(dict.fromkeys(map(_to_lag, cast(list, as_list(value)))))):
        raise ValueError("expected a lag, or a list of them, got an empty list")
    return lags if len(lags) > 1 else lags[0]


def _to_lag(value: object) -> str | int:
    if not is_word(value, "auto") and to_whole(value) < 0:
        raise ValueError(f"expected `auto` or a whole number from 0, got {value!r}")
    return "auto" if is_word(value, "auto") else to_whole(value)


def _any_of(*kinds: str) -> WithJsonSchema:
    return WithJsonSchema({"type": list(kinds)})


Start = Annotated[Any, PlainValidator(_to_start), _any_of("string", "number", "array", "object")]
Coordinates = Annotated[Any, PlainValidator(_to_coordinates), _any_of("string", "integer", "array")]


@functools.lru_cache(1024)
def _evenly_spaced(dimension: int, count: int) -> np.ndarray:
    return np.linspace(0, dimension - 1, count).round().astype(np.int64)


def _spread_over(parameters: Parameters, count: int) -> np.ndarray:
    """The smallest parameters whole, and an equal share of what is left for each of the others."""
    places, parts = sorted(parameters.free.values(), key=lambda at: at.stop - at.start), []
    for left, place in zip(range(len(places), 0, -1), places, strict=True):
        size = place.stop - place.start
        parts.append(place.start + _evenly_spaced(size, min(size, math.ceil(count / left))))
        count -= len(parts[-1])
    return np.sort(np.concatenate(parts))


def _of_names(parameters: Parameters | None, names: frozenset[str]) -> np.ndarray:
    if not parameters:
        raise InputError(
            f"record.coordinates: expected a count, a list of indices or `all`, got {min(names)!r};"
            " names need a target that declares its `parameters`"
        )
    if wrong := names - parameters.free.keys():
        raise InputError(f"record.coordinates: {unknown('parameter', min(wrong), parameters.free)}")
    return np.r_[*(place for name, place in parameters.free.items() if name in names)]


def usual_functions(target: Target) -> dict[str, int]:
    """The sizes of the optional functions that are recorded unasked: the smallest that fit."""
    sizes, room, kept = target.optional_functions(), OPTIONAL_ENTRIES, set()
    for name in sorted(sizes, key=sizes.__getitem__):
        if (room := room - sizes[name]) >= 0:
            kept.add(name)
    return {name: size for name, size in sizes.items() if name in kept}


class Record(Settings):
    """What is stored of each draw."""

    coordinates: Coordinates | None = Field(
        None,
        description="A count (evenly spaced), a list of indices or of parameters' names, or `all`."
        " Default 16; 200 when you gave the target's code, data or diagonal; 1,000 with named"
        " parameters.",
    )
    thin: Count = Field(1, description="Store every so many steps.")
    functions: Annotated[tuple[str, ...], BeforeValidator(as_list)] = Field(
        (),
        description="`norm2`, which is |x|², and those that the target offers. For Stan, the"
        " transformed parameters and generated quantities; default: the smallest, up to 3,000"
        " entries.",
    )

    def updated_by(self, other: "Record") -> "Record":
        changes = {key: getattr(other, key) for key in other.model_fields_set}
        return self.model_copy(update=changes) if changes else self

    def indices(self, target: Target) -> np.ndarray:
        dimension, wanted = target.dimension, self.coordinates
        parameters = target.transform().parameters
        if isinstance(wanted, frozenset):
            return _of_names(parameters, wanted)
        if isinstance(wanted, tuple):
            if max(wanted) >= dimension:
                raise InputError(
                    f"record.coordinates: index {max(wanted)} is outside dimension {dimension};"
                    " they count from 0"
                )
            return np.array(wanted)
        if parameters and wanted != "all":
            return _spread_over(parameters, wanted or NAMED_COORDINATES)
        usual = USERS_COORDINATES if target.from_user else USUAL_COORDINATES
        count = dimension if wanted == "all" else min(wanted or usual, dimension)
        return _evenly_spaced(dimension, count)

    def function_names(self, target: Target) -> tuple[str, ...]:
        always = target.functions_always_recorded()
        # The length of the free coordinates would say nothing in the user's units.
        offered = (*always, *target.optional_functions())
        if not target.transform().parameters:
            offered = ("norm2", *target.function_shapes())
        for name in self.functions:
            if name not in offered:
                raise InputError(f"record.functions: {unknown('function', name, offered)}")
        chosen = self.functions if "functions" in self.model_fields_set else usual_functions(target)
        return tuple(dict.fromkeys([*chosen, *always]))

    def notice(self, target: Target) -> str | None:
        """Tell of the functions that are left out, unless the user has chosen."""
        usual, sizes = usual_functions(target), target.optional_functions()
        if "functions" in self.model_fields_set or usual == sizes:
            return None
        large = (f"{name} ({size:,} entries)" for name, size in sizes.items() if name not in usual)
        return (
            f"{target.title}: too large to be stored unasked: {', '.join(large)}. To choose, list"
            " those that you want, as `record: {functions: [...]}`"
        )


class Criterion(Settings):
    """A test of convergence, checked at every step."""

    name: Annotated[Literal["radial", "user"], BeforeValidator(as_name)] = Field(
        description="`radial`, or `user` for the `criterion(x)` in your target's file."
    )
    label: str | None = Field(None, exclude=True, description="Its name in the results.")
    q: Positive | None = Field(None, description="The radial level. Default: P(q, d) = 0.001.")
    window: Count = Field(100, description="Steps in a row that make a sustained hit.")

    @model_validator(mode="before")
    @classmethod
    def _allow_bare_name(cls, given: Any) -> Any:
        return given if isinstance(given, Mapping | cls) else {"name": given}

    def level(self, target: Target) -> float:
        """The radial level q, or 0 for the user's criterion."""
        feature = Feature.LOG_CONCAVE if self.name == "radial" else Feature.CRITERION
        target.require(feature, f"criteria: {self.name}")
        if self.name == "user":
            if self.q is not None:
                raise InputError("criteria: q: only the radial criterion has a level")
            return 0.0
        if target.dimension < 2:
            raise InputError("criteria: radial needs dimension 2 or more")
        return self.q or default_level(target.dimension)


def criterion_labels(criteria: Sequence[Criterion]) -> list[str]:
    """A criterion goes by its name, and by its level too where two would share that."""
    plain = [criterion.label or criterion.name for criterion in criteria]
    return [
        f"{label}(q={c.q:.12g})" if plain.count(label) > 1 and c.q and not c.label else label
        for label, c in zip(plain, criteria, strict=True)
    ]


@functools.cache
def default_level(dimension: int) -> float:
    return float(coarse(concentration_level(dimension)))


def has_radial_mode(target: Target) -> bool:
    return target.offers(Feature.LOG_CONCAVE) and target.dimension >= 2


def default_criteria(target: Target) -> tuple[Criterion, ...]:
    return _criteria_named(radial=has_radial_mode(target), user=target.offers(Feature.CRITERION))


@functools.cache
def _criteria_named(**wanted: bool) -> tuple[Criterion, ...]:
    return tuple(Criterion.model_validate(name) for name in wanted if wanted[name])


class Coupling(Settings):
    """Run a coupled pair of chains in each run, to measure convergence."""

    kind: Annotated[
        Literal["auto", "reflection", "two_scale", "synchronous", "gcrn"], BeforeValidator(as_name)
    ] = Field("auto", description="`auto`, `reflection`, `two_scale`, `synchronous` or `gcrn`.")
    lag: Annotated[Any, PlainValidator(_to_lags), _any_of("string", "integer", "array")] = Field(
        "auto",
        description="How far the first chain leads, or a list. `auto` takes it from a pilot.",
    )
    max_steps: Count = Field(
        100_000, le=10_000_000, description="A pair that has not met by this time is censored."
    )

    @property
    def contracts(self) -> bool:
        """Whether the chains draw together but never meet."""
        return self.kind in CONTRACTING
