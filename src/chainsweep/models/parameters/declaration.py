"""A model's `parameters`, checked, and the names of their entries.

A chain moves in *free* coordinates, which have no constraints. Each free coordinate has a
*partner*: the entry of its parameter that it chiefly decides, and whose name it takes. Other
entries, such as the last of a simplex or the diagonal of a Cholesky factor, have no partner.
"""

import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from chainsweep.errors import InputError, within
from chainsweep.settings import Floats, as_list, canonical_name, to_whole, unknown

KEYS = ("shape", "lower", "upper", "constraint")
CONSTRAINTS = ("ordered", "simplex", "correlation_cholesky")
TAKEN_NAMES = ("chain", "draw", "dimension", "rng", "lp")
# Another language's variable cannot be refused for its name, so it gets a final underscore.
TAKEN_IN_A_TRACE = ("chain", "draw", "walker", "norm2")
MOST_ENTRIES = 10_000_000
ENDLESS = 1e150  # a bound beyond this, such as the largest float, stands for none


def entry_name(name: str, shape: tuple[int, ...], entry: int, origin: int = 0) -> str:
    """Such as `sigma`, `beta[0]` or `L[1, 0]`, for a position in the flattened array."""
    if not shape:
        return name
    return f"{name}[{', '.join(str(at + origin) for at in np.unravel_index(entry, shape))}]"


@dataclass(frozen=True, eq=False)
class Parameter:
    """One entry of `parameters`. A bound is a number or has the parameter's shape."""

    origin: ClassVar[int] = 0  # what its printed indices count from

    name: str
    shape: tuple[int, ...]
    lower: Floats
    upper: Floats
    constraint: str | None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def partners(self) -> NDArray[np.int64]:
        """The flat position of each free coordinate's partner."""
        entries = np.arange(self.size).reshape(self.shape)
        if self.constraint == "simplex":
            return entries[..., :-1].ravel()
        if self.constraint == "correlation_cholesky":
            return entries[..., *np.tril_indices(self.shape[-1], -1)].ravel()
        return entries.ravel()

    def entry(self, position: int) -> str:
        return entry_name(self.name, self.shape, position, self.origin)


class Parameters:
    """All of a model's parameters, in the order declared, from a dict of `KEYS` for each name."""

    origin = Parameter.origin

    def __init__(self, declared: object) -> None:
        if not isinstance(declared, Mapping) or not declared:
            example = '{"beta": {"shape": 4}, "sigma": {"lower": 0}}'
            raise InputError(f"expected a dict such as {example}, got {declared!r:.60}")
        self.by_name = {name: self._read(name, keys) for name, keys in declared.items()}
        self.size = sum(each.size for each in self)
        if self.size > MOST_ENTRIES:
            raise InputError(f"{self.size:,} entries are past the limit of {MOST_ENTRIES:,}")
        ends = np.cumsum([len(each.partners) for each in self]).tolist()
        self.dimension: int = ends[-1]
        self.free = dict(zip(self.by_name, map(slice, [0, *ends], ends), strict=False))

    @staticmethod
    def _read(name: Any, keys: Any) -> Parameter:
        return _parameter(name, keys)

    def __iter__(self) -> Iterator[Parameter]:
        return iter(self.by_name.values())

    def name(self, index: int) -> str:
        """The name of a free coordinate."""
        each = next(each for each in self if index < self.free[each.name].stop)
        return each.entry(each.partners[index - self.free[each.name].start])

    @property
    def partners(self) -> NDArray[np.int64]:
        """Where each free coordinate's partner lies among the entries of all the parameters."""
        firsts = np.cumsum([0, *(each.size for each in self)])
        return np.concatenate([each.partners + at for each, at in zip(self, firsts, strict=False)])

    def outline(self) -> str:
        """The declaration without its bounds, as JSON: all that naming a coordinate takes."""
        return json.dumps({p.name: {"shape": p.shape, "constraint": p.constraint} for p in self})


def _parameter(name: Any, keys: Any) -> Parameter:
    if not (isinstance(name, str) and name.isidentifier()) or name.startswith("__"):
        raise InputError(f"{name!r:.40} cannot name a function's argument; rename it")
    with within(name):
        if name in TAKEN_NAMES:
            raise InputError("this name is taken; use another")
        if not isinstance(keys, Mapping):
            raise InputError(f"expected a dict, such as {{}} for a real number, got {keys!r:.40}")
        for key in keys:
            if key not in KEYS:
                raise InputError(unknown("key", key, KEYS))
        given = keys.get("constraint")
        constraint = None if given is None else canonical_name(str(given))
        if constraint not in (None, *CONSTRAINTS):
            raise InputError(unknown("constraint", given, CONSTRAINTS))
        lower, upper = _bound(keys, "lower", -math.inf), _bound(keys, "upper", math.inf)
        shape = _shape(keys.get("shape", max(lower.shape, upper.shape)), constraint)
        found = Parameter(
            name, shape, _fit("lower", lower, shape), _fit("upper", upper, shape), constraint
        )
        _check_bounds(found)
    return found


def _shape(given: Any, constraint: str | None) -> tuple[int, ...]:
    try:
        shape = tuple(map(to_whole, as_list(given)))  # type: ignore[call-overload]
    except (ValueError, TypeError):
        shape = (0,)
    if min(shape, default=1) < 1:
        raise InputError(f"shape: expected whole numbers of 1 or more, got {given!r:.40}")
    if constraint == "correlation_cholesky":
        shape = shape * 2 if len(shape) == 1 else shape
        if not shape or shape[-1] != shape[-2] or shape[-1] < 2:
            raise InputError(f"shape: a Cholesky factor is square, of 2 rows or more, not {shape}")
    elif constraint and (not shape or (constraint == "simplex" and shape[-1] < 2)):
        raise InputError(f"shape: `{constraint}` needs a vector of 2 or more entries, not {shape}")
    if math.prod(shape) > MOST_ENTRIES:
        raise InputError(f"shape: {shape} is past the limit of {MOST_ENTRIES:,} entries")
    return shape


def _bound(keys: Mapping[str, Any], key: str, absent: float) -> Floats:
    given = absent if keys.get(key) is None else keys[key]
    try:
        bound = np.array(given, float)
    except (ValueError, TypeError, OverflowError):
        hint = "; to bound it by another parameter, sample their difference or ratio"
        raise InputError(
            f"{key}: expected numbers, got {given!r:.40}{hint * isinstance(given, str)}"
        ) from None
    if np.isnan(bound).any():
        raise InputError(f"{key}: expected numbers, got NaN")
    return np.where(bound * np.sign(absent) > ENDLESS, absent, bound)


def _fit(key: str, bound: Floats, shape: tuple[int, ...]) -> Floats:
    try:
        full = np.broadcast_to(bound, shape)
    except ValueError:
        raise InputError(f"{key}: its shape {bound.shape} does not fit the shape {shape}") from None
    return np.array(full.flat[0] if (bound == full.flat[0]).all() else full)


def _check_bounds(each: Parameter) -> None:
    lower, upper = np.broadcast_arrays(each.lower, each.upper)
    if (is_empty := lower >= upper).any():
        at = int(is_empty.argmax())
        place = f" for {each.entry(at)}" if lower.ndim else ""
        raise InputError(
            f"lower ({lower.flat[at]:g}) must be below upper ({upper.flat[at]:g}){place}"
        )
    if each.constraint == "ordered" and lower.ndim:
        raise InputError("the bounds of an ordered vector must be single numbers")
    if each.constraint not in (None, "ordered") and np.isfinite([lower, upper]).any():
        raise InputError(f"`{each.constraint}` sets its own bounds; remove `lower` and `upper`")
