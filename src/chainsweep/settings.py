"""The base class of all settings, their hash, and numbers as people type them."""

import hashlib
import json
import math
from collections.abc import Iterable, Mapping
from decimal import Decimal, InvalidOperation
from difflib import get_close_matches
from functools import cache, cached_property
from numbers import Integral, Real
from typing import Annotated, Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    ValidationError,
    WithJsonSchema,
    model_validator,
)

from chainsweep.errors import InputError

Floats = NDArray[np.float64]
SettingsT = TypeVar("SettingsT", bound=BaseModel)


def to_number(value: object) -> float:
    """Read 0.5, "1e-3" or "-1/3" as a finite float."""
    if isinstance(value, bool) or not isinstance(value, (float, int, str, Real)):  # Real is slow
        raise ValueError(f"expected a number, got {value!r:.60}")
    try:
        if isinstance(value, str):
            top, slash, bottom = value.replace("−", "-").partition("/")
            number = float(top) / (float(bottom) if slash else 1.0)
        else:
            number = float(value)
    except (ValueError, ArithmeticError):
        hint = " (write decimals with a point, no thousands mark, and lists in [brackets])"
        raise ValueError(f"expected a number, got {value!r:.60}" + hint) from None
    if not math.isfinite(number):
        raise ValueError(f"expected a finite number, got {value!r}")
    return number + 0.0  # -0.0 and 0.0 are one setting


def to_whole(value: object) -> int:
    """Read 10, 10.0 or "1e5" as an int, exactly even past 2^53."""
    number = to_number(value)
    if isinstance(value, (int, Integral)):
        return int(value)
    if not number.is_integer():
        raise ValueError(f"expected a whole number, got {value!r}")
    try:
        return int(Decimal(str(value)))
    except InvalidOperation:
        return int(number)


def to_array(value: object) -> Floats:
    """Read a number, nested lists or an array as a finite float array."""
    if isinstance(value, np.ndarray) and value.dtype.kind in "fiu":
        array = np.asarray(value, dtype=float, order="C")  # shared by the targets of a sweep
    elif isinstance(value, (list, tuple, np.ndarray)):
        rows = [to_number(row) if np.isscalar(row) else to_array(row) for row in value]
        if len({np.shape(row) for row in rows}) > 1:
            raise ValueError("the rows differ in length")
        array = np.array(rows, dtype=float)
    else:
        return np.array(to_number(value))
    if array.size == 0:
        raise ValueError("expected numbers, got an empty list")
    if not np.isfinite(array).all():
        raise ValueError("expected finite numbers only")
    return np.asarray(array)


def has_long_integers(array: np.ndarray) -> bool:
    """Whether floats would round some of an array's integers, such as ids of 18 digits."""
    return array.dtype.kind in "iu" and bool(((array > 2**53) | (array < -(2**53))).any())


Number = Annotated[float, BeforeValidator(to_number)]
Positive = Annotated[float, Field(gt=0), BeforeValidator(to_number)]
NonNegative = Annotated[float, Field(ge=0), BeforeValidator(to_number)]
Count = Annotated[int, Field(ge=1), BeforeValidator(to_whole)]
Index = Annotated[int, Field(ge=0), BeforeValidator(to_whole)]
Array = Annotated[
    Floats,
    PlainValidator(to_array),
    WithJsonSchema({"type": ["number", "array", "string", "object"]}),
]


def as_list(value: object) -> object:
    """Take a single value for a list of one."""
    return list(value) if isinstance(value, list | tuple | range | np.ndarray) else [value]


def canonical_name(text: str) -> str:
    """Spell `EI-MALA` as `ei_mala`."""
    return "_".join(text.lower().replace("-", " ").split())


def as_name(value: object) -> object:
    return canonical_name(value) if isinstance(value, str) else value


def unknown(kind: str, word: object, known: Iterable[str]) -> str:
    """Say that a word is unknown, and suggest the nearest."""
    spellings = {name.lower(): name for name in known}
    nearest = get_close_matches(str(word).lower(), spellings, n=1)
    if nearest:
        return f"unknown {kind} {word!r}; did you mean {spellings[nearest[0]]!r}?"
    return f"unknown {kind} {word!r}; known: {', '.join(spellings.values()) or 'none'}"


_JSON_SCALARS = {int, float, str, bool, type(None)}


def plain(value: Any) -> Any:
    """Turn settings into JSON's types. A large array becomes its shape and checksum."""
    if type(value) in _JSON_SCALARS:
        return value
    if isinstance(value, np.ndarray):
        return _plain_array(value)
    if isinstance(value, Settings):
        return value.identity
    if isinstance(value, complex):
        return {"real": value.real, "imag": value.imag}
    if isinstance(value, np.generic):
        return value.tolist()
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value


def _plain_array(array: np.ndarray) -> Any:
    if array.dtype.kind not in "biufc":  # text or dates, perhaps with NaN for a blank
        array = array.astype(str)
    elif array.dtype != bool:
        array = np.asarray(array + 0)  # -0.0 is 0.0
    if array.size <= 64:
        return plain(array.tolist()) if array.dtype.kind == "c" else array.tolist()
    return {"shape": array.shape, "sha256": hashlib.sha256(array.tobytes()).hexdigest()}


_CANONICAL = json.JSONEncoder(sort_keys=True, default=plain)


def digest(value: Any) -> str:
    """Hash a value to 32 hex digits, whatever the order of its keys."""
    return hashlib.sha256(_CANONICAL.encode(value).encode()).hexdigest()[:32]


class Settings(BaseModel):
    """Immutable settings that refuse an unknown key and suggest the nearest."""

    model_config = ConfigDict(frozen=True, defer_build=True)
    # Keys that are hashed only when not at their default, so that adding one renames no run.
    later_keys: ClassVar[frozenset[str]] = frozenset()

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        known = keys_of(cls)
        for key in given if isinstance(given, (dict, Mapping)) else ():
            if key not in known:
                raise ValueError(unknown("key", key, known))
        return given

    @property
    def identity(self) -> dict[str, Any]:
        """The settings in JSON's types, defaults included but for those of `later_keys`."""
        return {
            key: value
            for key, omitted in _naming_keys(type(self))
            if (value := plain(getattr(self, key))) != omitted
        }


@cache
def keys_of(model: type[Settings]) -> tuple[str, ...]:
    """A class's keys, cached, since asking pydantic each time would slow a large grid."""
    return tuple(model.model_fields)


@cache
def _naming_keys(model: type[Settings]) -> list[tuple[str, Any]]:
    """The keys of an `identity`, each with the value at which it is left out."""
    return [
        (key, plain(field.default) if key in model.later_keys else object())
        for key, field in model.model_fields.items()
        if not field.exclude
    ]


class Part(Settings):
    """A target or a sampler. Its settings seed a run's noise; with its code they name the run."""

    name: ClassVar[str]
    version: ClassVar[int] = 1  # raise it when the same settings give other draws
    is_built_in: ClassVar[bool] = True

    @cached_property
    def settings(self) -> dict[str, Any]:
        return {"name": self.name, **self.identity}

    @property
    def code(self) -> int | str:
        return self.version

    @property
    def title(self) -> str:
        """What messages call it."""
        return self.name

    def obstacle_to_compiling(self) -> str | None:
        """Why some of its code runs as plain Python, if some does."""
        return None

    def notice(self) -> str | None:
        """What its user should be told of how it runs."""
        return self.obstacle_to_compiling()


def validated(model: type[SettingsT], given: object, where: str = "") -> SettingsT:
    """Build settings, or raise an InputError that names the place, the key and the cause."""
    try:
        return model.model_validate(given)
    except ValidationError as error:
        first = error.errors(include_url=False)[0]
        key = "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in first["loc"])
        if first["type"] == "value_error":
            cause = str(first["ctx"]["error"])
        elif first["type"] == "missing":
            cause = "this key is required"
        else:
            cause = f"{first['msg'][0].lower()}{first['msg'][1:]}, got {first['input']!r:.60}"
        raise InputError(": ".join(filter(None, [where, key.lstrip("."), cause]))) from None
