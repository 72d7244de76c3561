"""Code that is given as Python objects, in place of a file: how it is named and sent to workers."""

import copyreg
import functools
import hashlib
import inspect
import io
import pickle
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, suppress
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np

from chainsweep.errors import InputError
from chainsweep.usercode.inspection.introspection import (
    GENERATORS,
    code_digest,
    enclosed,
    instructions,
    is_users,
    mentions,
)

ATOMS = (type(None), bool, int, float, complex, str, bytes)
CACHED = type(functools.cache(len))
WRAPPERS = ("functools", "numba", "jax", "jaxlib")  # whose wrappers hold only caches of their own


class Members:
    """What a file would define.

    Parameters
    ----------
    members
        Functions and constants, by the names that a file would give them.
    title
        What messages and labels call it.
    """

    def __init__(self, members: Mapping[str, Any], title: str) -> None:
        self.members, self.title = dict(members), title
        # Taken now, since a trial call may leave something behind in an object.
        self.digest, self._modules = _survey(sorted(self.members.items()))

    def takes(self, key: str) -> bool:
        """Whether any of its functions has a parameter of this name."""
        for member in self.members.values():
            with suppress(TypeError, ValueError):
                if key in inspect.signature(member).parameters:
                    return True
        return False

    @functools.cached_property
    def parcel(self) -> bytes:
        """The members, with what they use of the user's modules, which a worker may lack."""
        with ExitStack() as undo:
            for name in self._modules - cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(sys.modules[name])
                undo.callback(cloudpickle.unregister_pickle_by_value, sys.modules[name])
            try:
                _Pickler(file := io.BytesIO()).dump(self.members)
            except Exception as error:  # an object's own __reduce__ may raise anything
                raise InputError(
                    f"{self.title} cannot be sent to workers, for something that it uses: {error}."
                    " Make that inside the function, or give workers=0"
                ) from None
        return file.getvalue()

    def __getstate__(self) -> dict[str, Any]:
        return {"title": self.title, "digest": self.digest, "parcel": self.parcel}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, members=pickle.loads(state["parcel"]))


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CACHED) and is_users(value.__wrapped__):  # it would go by name alone
            return _cached, (value.__wrapped__, value.cache_parameters())
        return super().reducer_override(value)


def _cached(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    return functools.lru_cache(**options)(function)


def _survey(root: Any) -> tuple[str, set[str]]:
    """Hash all the code and values that something leads to, alike in every process.

    Also return the names of the user's own modules on the way.
    """
    state, modules = hashlib.sha256(), set()
    values, seen = [root], dict[int, int]()
    for value in values:
        if type(value) in ATOMS:
            state.update(f"{hex(value) if type(value) is int else ascii(value)};".encode())
        elif id(value) in seen:
            state.update(f"again {seen[id(value)]};".encode())
        else:
            if type(value) is not tuple:  # whether equal tuples are one object is up to Python
                seen[id(value)] = len(seen)
            label, parts = _opened(value)
            state.update(f"{label} {len(parts)};".encode())
            values += parts
            if isinstance(value, FunctionType | type | ModuleType):
                modules.add(value.__name__ if isinstance(value, ModuleType) else value.__module__)
    return state.hexdigest(), set(filter(_is_own_source, modules))


def _is_own_source(name: str | None) -> bool:
    module = sys.modules.get(name or "")
    file = getattr(module, "__file__", None) or ""
    return name != "__main__" and file.endswith(".py") and is_users(module)


def _opened(value: Any) -> tuple[str, list[Any]]:
    """What a value is in itself, and the values inside it."""
    kind = type(value)
    package = kind.__module__.partition(".")[0]
    if kind in (tuple, list):
        return kind.__name__, list(value)
    if kind is dict:
        return "dict", list(value.items())
    if kind in (set, frozenset):
        return "set", sorted(_survey(item)[0] for item in value)
    if isinstance(value, FunctionType):
        return _function(value)
    if isinstance(value, type | ModuleType):
        return _namespace(value)
    if isinstance(value, np.ndarray):
        return _array(value)
    if isinstance(value, GENERATORS):  # SciPy's distributions hold one, and none may be drawn from
        return "generator", []
    if isinstance(value, property):
        return "property", [value.fget, value.fset]
    if isinstance(value, functools.cached_property):
        return "property", [value.func]
    if kind in (staticmethod, classmethod) or (
        package in WRAPPERS and hasattr(value, "__wrapped__")
    ):
        return kind.__name__, [value.__wrapped__]
    # These two keep caches that come and go.
    if package == "pandas" and hasattr(kind, "to_numpy"):
        if np.ndim(value) == 2:
            return "table", list(value.items())
        labels = getattr(value, "index", None), getattr(value, "name", None)
        return "column", [value.dtype, value.to_numpy(), *labels]
    if package == "scipy" and hasattr(kind, "tocoo"):
        return kind.__name__, [value.shape, value.tocoo().data, *value.tocoo().coords]
    return _reduced(value)


def _function(function: FunctionType) -> tuple[str, list[Any]]:
    """A library's function counts by its name, and by what it wraps, as `grad(f)` does."""
    code, held = function.__code__, [enclosed(function), function.__defaults__]
    if not is_users(function):
        is_made = "<locals>" in code.co_qualname and not _is_importable(function)
        return f"{function.__module__}.{code.co_qualname}", held * is_made
    names = (at.argval for at in instructions(code) if at.opname in ("LOAD_GLOBAL", "LOAD_NAME"))
    scope = {name: function.__globals__[name] for name in names if name in function.__globals__}
    imported = [item for _, item in mentions(function, False) if isinstance(item, ModuleType)]
    return code_digest(code), [*held, function.__kwdefaults__, vars(function), scope, imported]


def _is_importable(value: Any) -> bool:
    home = sys.modules.get(value.__module__)
    return getattr(home, value.__name__, None) is value and _is_library(value.__module__)


def _is_library(module: str) -> bool:
    return module in sys.modules and module != "__main__" and not is_users(sys.modules[module])


def _namespace(value: type | ModuleType) -> tuple[str, list[Any]]:
    name = value.__name__ if isinstance(value, ModuleType) else value.__module__
    if _is_library(name):
        return f"{name}.{getattr(value, '__qualname__', '')}", []
    defined = [
        (key, item)
        for key, item in vars(value).items()
        if not key.startswith(("__", "_abc_")) or inspect.isfunction(item)
        if not key.startswith("__annotate")  # Python 3.14's, which reaches the class's line number
    ]
    return "namespace", [*defined, getattr(value, "__bases__", ())]


def _array(array: np.ndarray) -> tuple[str, list[Any]]:
    label, parts = f"{type(array).__name__} {array.dtype} {array.shape}", list[Any]()
    if isinstance(array, np.ma.MaskedArray):
        parts.append(np.ma.getmaskarray(array))
    if (plain := np.asarray(array)).dtype.hasobject:
        return label, [*parts, plain.tolist()]
    return f"{label} {hashlib.sha256(plain.tobytes()).hexdigest()}", parts


def _reduced(value: Any) -> tuple[str, list[Any]]:
    """Any other object counts by what pickle would keep of it."""
    with suppress(Exception):
        registered = copyreg.dispatch_table.get(type(value))  # as for a ufunc
        recipe: Iterable[Any] = registered(value) if registered else value.__reduce_ex__(4)
        if isinstance(recipe, str):
            return recipe, []
        return "object", [list(at) if hasattr(at, "__next__") else at for at in recipe]
    return re.sub(r" at 0x\w+", "", repr(value)), [type(value), getattr(value, "__dict__", None)]
