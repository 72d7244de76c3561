"""The values of an entry's keys, as a user's functions receive them."""

import os
from contextlib import suppress
from numbers import Integral
from typing import Any, Protocol, runtime_checkable

import numpy as np

from chainsweep.errors import InputError
from chainsweep.settings import digest, has_long_integers, plain, to_array, to_number


@runtime_checkable
class DataFile(Protocol):
    """The value of a `data` key, whose entries serve as further keys."""

    def has(self, name: str) -> bool: ...

    def entry(self, name: str) -> Any: ...

    def whole(self) -> Any:
        """What a function receives if it names `data` itself."""

    def lacks(self, name: str) -> str:
        """Say that there is no such entry."""


def refuse_object(key: str, value: Any) -> None:
    """A key is stored with each run, as JSON."""
    try:
        digest(None if isinstance(value, np.ndarray) else plain(value))
    except (TypeError, ValueError):
        raise InputError(
            f"{key}: expected numbers or text, got {value!r:.40}. A function may use any other"
            " object as a global variable"
        ) from None


def as_argument(value: Any) -> Any:
    """Text such as "1/3" becomes a number, and a list of numbers an array."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Integral) and not isinstance(value, bool):
        return int(value)
    if not isinstance(value, np.ndarray | DataFile):
        with suppress(ValueError):
            if not isinstance(value, list | tuple):
                return to_number(value)
            floats, typed = to_array(value), np.array(value)
            return typed if has_long_integers(typed) else floats
    return value
