"""What all stand-ins share: how to find them among a call's arguments, and to unwrap them."""

import functools
from collections.abc import Callable
from types import BuiltinMethodType
from typing import Any

import numpy as np

NUMBERS = frozenset({float, int, np.float64, np.int64})
ATOMS = NUMBERS | {bool, str, type(None)}
TABLES: dict[str, Any] = {}  # the stand-in for the objects of a package, by the package's name
BY_CLASS_NAME: dict[str, Any] = {}  # the same for a class written in C, which names no package


class Wrapper:
    """Stands for an object that a library must be given in its own form."""

    __slots__ = ()

    def unwrapped(self) -> Any:
        raise NotImplementedError


class Labelled(Wrapper):
    """Stands for a table, whose labels and blanks give it other rules than an array's."""

    traced_values: Any = None  # its entries, if they depend on the parameters

    def meet(self, function: Any, *args: Any, **kwargs: Any) -> Any:
        """Call a library's function on arguments, among which are this and a parameter."""
        raise NotImplementedError


@functools.cache
def stand_in_for(module: str) -> Callable[[Any], Labelled] | None:
    """The stand-in for the objects of a module, if they are tables."""
    return next((TABLES[name] for name in TABLES if f"{module}.".startswith(f"{name}.")), None)


def stood_in(value: Any) -> Any:
    """The stand-in for a library's object, or for a method of one. Anything else is left alone."""
    owner = value.__self__ if type(value) is BuiltinMethodType else value
    stand_in = stand_in_for(type(value).__module__) or BY_CLASS_NAME.get(type(owner).__name__)
    if stand_in is None:
        return value
    return stand_in(value) if owner is value else getattr(stand_in(owner), value.__name__)


def is_table(value: Any) -> bool:
    return isinstance(value, Labelled) or stand_in_for(type(value).__module__) is not None


def deep(function: Callable[[Any], Any], value: Any) -> Any:
    """Apply a function to the leaves of nested lists, tuples and dicts."""
    kind = type(value)
    if kind is dict:
        return {key: deep(function, item) for key, item in value.items()}
    if not isinstance(value, list | tuple):
        return function(value)
    if ATOMS.issuperset(map(type, value)):
        return value
    items = [deep(function, item) for item in value]
    if hasattr(kind, "_make"):
        return kind._make(items)
    return kind(items) if kind in (list, tuple) else value


def plain(value: Any) -> Any:
    """A value that depends on no parameter, as a library expects it."""
    return deep(lambda leaf: leaf.unwrapped() if isinstance(leaf, Wrapper) else leaf, value)
