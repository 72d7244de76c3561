"""The one walk over all that a user's functions can reach: code, globals, closures and objects."""

import copyreg
import functools
import inspect
import io
import logging
import os
import random
import re
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from ctypes import CDLL
from pathlib import PurePath
from types import FunctionType, MappingProxyType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from chainsweep.errors import InputError
from chainsweep.usercode.inspection.bytecode import (
    ATTRIBUTE,
    GLOBAL,
    enclosed,
    instructions,
    mentions,
)
from chainsweep.usercode.inspection.libraries import is_users

PACKAGE = "_chainsweep_user_"  # users' modules live under this name and a number
ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes})
GENERATORS = (np.random.RandomState, np.random.Generator, np.random.BitGenerator, random.Random)
# Objects that give a function no value.
INERT = (type(threading.Lock()), type(threading.RLock()), logging.Logger)
WRAPPERS = ("functools", "numba", "jax", "jaxlib")  # whose wrappers hold only caches of their own
OPAQUE = "opaque"  # the label of an object whose contents cannot be seen
MUTATORS = {"append", "extend", "insert", "add", "update", "setdefault", "pop", "remove", "clear"}
SHARED_RANDOMNESS = "runs would then depend on each other; draw from the `rng` argument alone"
SHARED_STATE = "runs would then depend on each other; a sampler keeps what changes in `state`"

Skip = Callable[[Any], bool]  # says which values not to look inside


class Visit(NamedTuple):
    value: Any
    label: str  # what it is, apart from its parts
    parts: list[Any]  # the values directly inside it, or used by it


def walk(roots: Iterable[Any], skip: Skip | None = None) -> Iterator[Visit]:
    """Visit once each value that the roots lead to, in an order that is the same in any process.

    Numbers and text appear only as parts. The first node is the list of the roots.
    """
    queue, seen = [list(roots)], set()
    for value in queue:
        label, parts = ("skipped", []) if skip and skip(value) else _opened(value)
        yield Visit(value, label, parts)
        for part in parts:
            # Whether equal tuples are one object is up to Python, so each is visited anew.
            if type(part) is tuple or (type(part) not in ATOMS and id(part) not in seen):
                seen.add(id(part))
                queue.append(part)


def reached(roots: Iterable[Any], skip: Skip | None = None) -> list[Any]:
    """The values that `walk` visits."""
    return [node.value for node in walk(roots, skip)]


def is_any_object(value: Any) -> bool:
    """For `skip`: an instance, as opposed to code, an array or a container."""
    data = tuple, list, dict, set, frozenset, deque, np.ndarray, np.generic, *GENERATORS
    code = FunctionType, MethodType, type, ModuleType, property, functools.partial
    return not (isinstance(value, data + code) or _wraps(value))


def is_librarys_object(value: Any) -> bool:
    """For `skip`: an instance that may keep caches and scratch arrays of a library's own."""
    is_own = is_users(type(value)) or isinstance(value, SimpleNamespace)
    return is_any_object(value) and not (is_own or _is_table(value) or _is_sparse(value))


def _is_table(value: Any) -> bool:
    kind = type(value)
    return package_of(kind) == "pandas" and hasattr(kind, "to_numpy") and hasattr(kind, "ndim")


def _is_sparse(value: Any) -> bool:
    return package_of(type(value)) == "scipy" and hasattr(type(value), "tocoo")


def _opened(value: Any) -> tuple[str, list[Any]]:
    """A value's label and parts."""
    kind = type(value)
    if value is os.environ or value is sys.modules or isinstance(value, INERT):
        return kind.__name__, []
    if kind in (tuple, list):
        return kind.__name__, list(value)
    if kind in (dict, MappingProxyType, np.lib.npyio.NpzFile):
        return "dict", [*value.keys(), *value.values()]
    if kind in (set, frozenset):
        return "set", sorted(value, key=lambda item: re.sub(r" at 0x\w+", "", repr(item)))
    if isinstance(value, FunctionType):
        return _function(value)
    if isinstance(value, type | ModuleType):
        return _namespace(value)
    if isinstance(value, np.ndarray):
        return _array(value)
    if isinstance(value, np.number | np.bool_):
        return f"{value.dtype} {value.tobytes().hex()}", []
    if isinstance(value, property):
        return "property", [value.fget, value.fset]
    if isinstance(value, functools.cached_property):
        return "property", [value.func]
    if _wraps(value):
        return kind.__name__, [value.__wrapped__]
    return _special(value) or _pickled(value)


def _wraps(value: Any) -> bool:
    is_known = type(value) in (staticmethod, classmethod) or package_of(type(value)) in WRAPPERS
    return is_known and hasattr(value, "__wrapped__")


def package_of(value: Any) -> str:
    """The top-level package of a module, class or function."""
    name = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "")
    return str(name).partition(".")[0]


def home_of(value: Any) -> ModuleType | None:
    """The module that defines a function or class. f2py's functions do not say, so it is sought."""
    if type(value).__name__ != "fortran":
        return sys.modules.get(getattr(value, "__module__", "")) if callable(value) else None
    for module in sys.modules.copy().values():
        names = getattr(module, "__dict__", {})
        if str(names.get("__file__")).endswith(".so") and id(value) in map(id, names.values()):
            return module
    return None


def _by_name(kind: str, values: Mapping[str, Any], *others: Any) -> tuple[str, list[Any]]:
    names = sorted(values)
    return f"{kind} {names}", [*(values[name] for name in names), *others]


def _function(function: FunctionType) -> tuple[str, list[Any]]:
    code, defaults = function.__code__, [function.__defaults__, function.__kwdefaults__]
    if is_users(function):
        used = dict(mentions(function))
        if used.get("globals") is globals and package_of(function).startswith(PACKAGE):
            used["globals"] = sys.modules.get(function.__module__, globals)
        return _by_name("function", used, *defaults, dict(vars(function)))
    if code.co_qualname.startswith("singledispatch."):  # it also holds a cache of weak references
        return "singledispatch", [vars(function).get("registry")]
    # A library's function counts by its name. One made by a call, as `grad(f)` is, holds values.
    home = sys.modules.get(function.__module__)
    is_importable = getattr(home, function.__name__, None) is function and not is_users(home)
    label = f"{function.__globals__.get('__name__')}.{code.co_qualname}"
    is_made = "<locals>" in code.co_qualname and not is_importable
    return label, [enclosed(function), *defaults] * is_made


def _namespace(value: type | ModuleType) -> tuple[str, list[Any]]:
    if not is_users(value):
        return f"{package_of(value)} {getattr(value, '__qualname__', value.__name__)}", []
    defined = {
        name: item
        for name, item in vars(value).items()
        if not name.startswith(("__", "_abc_")) or isinstance(item, FunctionType | staticmethod)
        if not name.startswith("__annotate")  # Python 3.14's, which holds the class's line number
        if not isinstance(item, ModuleType) or is_users(item)
    }
    return _by_name("namespace", defined, *getattr(value, "__bases__", ()), type(value))


def _array(array: np.ndarray) -> tuple[str, list[Any]]:
    parts: list[Any] = [type(array)]
    if isinstance(array, np.ma.MaskedArray):
        parts += [np.ma.getmaskarray(array), np.asarray(array.fill_value)]
    elif not isinstance(array, np.memmap):
        parts.append(getattr(array, "__dict__", None))  # a subclass's, such as a unit
    if array.dtype.hasobject:
        parts += np.asarray(array).ravel().tolist()
    return f"{array.dtype} {array.shape}", parts


def _special(value: Any) -> tuple[str, list[Any]] | None:
    """For objects of which pickle would keep too little, or also what differs from load to load."""
    kind = type(value)
    if value is np.random.rand.__self__:  # type: ignore[attr-defined]
        return "global generator", []  # SciPy's distributions hold it; drawing from it is refused
    if isinstance(value, PurePath):
        return "path", [str(value)]
    if value is sys.stdout or value is sys.stderr or _is_output(value):
        return "output", []
    if isinstance(value, CDLL):
        return "native library", [value._name]
    if kind.__name__ == "fortran" and (home := home_of(value)):  # as SciPy's LAPACK routines are
        return f"{home.__name__.rpartition('.')[2]} {getattr(value, '__name__', '')}", []
    if isinstance(value, np.vectorize):
        return "vectorize", [value.pyfunc, value.otypes, value.excluded, value.signature]
    # Splines keep scratch memory that was never filled, and trees keep their nodes' addresses.
    scipys = {base.__name__ for base in kind.__mro__ if package_of(base) == "scipy"}
    if "UnivariateSpline" in scipys:
        rest = {name: at for name, at in vars(value).items() if name not in ("_data", "_eval_args")}
        return "spline", [kind, value.get_knots(), value.get_coeffs(), value.get_residual(), rest]
    if "BarycentricInterpolator" in scipys:  # it multiplies its weights' factors in random order
        rest = {name: at for name, at in vars(value).items() if name != "wi"}
        return "polynomial", [kind, np.float32(value.wi / np.abs(value.wi).max()), rest]
    if "cKDTree" in scipys:
        rest = getattr(value, "__dict__", {})
        return "tree", [kind, value.data, value.indices, value.leafsize, value.boxsize, rest]
    if _is_sparse(value):
        return kind.__name__, [value.shape, value.tocoo().data, *value.tocoo().coords]
    if _is_table(value):
        own = {
            name: item for name, item in getattr(value, "__dict__", {}).items() if name[0] != "_"
        }
        labels = [getattr(value, name, None) for name in ("index", "columns", "name", "attrs")]
        if value.ndim == 2:
            return "table", [*(column.array for _, column in value.items()), *labels, own]
        return "column", [value.dtype, value.to_numpy(), *labels, own]
    return None


def _is_output(value: Any) -> bool:
    return isinstance(value, io.IOBase) and not value.closed and not value.readable()


def _pickled(value: Any) -> tuple[str, list[Any]]:
    """Any other object counts by what pickle would keep of it."""
    # The user's own `__getstate__` may leave out attributes that the code does use.
    own = [type(value), object.__getstate__(value)] if is_users(type(value)) else []
    with suppress(Exception):
        registered = copyreg.dispatch_table.get(type(value))  # as for a ufunc
        recipe = registered(value) if registered else value.__reduce_ex__(4)
        if not isinstance(recipe, str):
            return "object", [
                *own,
                *(list(at) if isinstance(at, Iterator) else at for at in recipe),
            ]
        if not recipe.endswith("(vectorized)"):  # np.frompyfunc's, which hides its function
            return recipe, [*own, getattr(value, "__wrapped__", None)]
    return OPAQUE, [*own, type(value)]


def users_functions(values: Iterable[Any]) -> list[FunctionType]:
    return [value for value in values if isinstance(value, FunctionType) and is_users(value)]


def input_names(function: Any) -> tuple[str, ...]:
    """Those in its signature. Empty if it has none, or is no function."""
    with suppress(TypeError, ValueError):
        return tuple(inspect.signature(function).parameters)
    return ()


def names_in(roots: Iterable[Any]) -> set[str]:
    """The global and attribute names in all the user's functions that the roots reach."""
    steps = (instructions(function.__code__) for function in users_functions(reached(roots)))
    return {step.argval for each in steps for step in each if step.opname in GLOBAL + ATTRIBUTE}


def refuse_shared_state(function: FunctionType, title: str) -> None:
    where = f"{title}: {function.__name__}"
    for step in instructions(function.__code__):
        nonlocal_name = step.opname == "STORE_DEREF" and step.argval in enclosed(function)
        if nonlocal_name or step.opname in ("STORE_GLOBAL", "DELETE_GLOBAL"):
            raise InputError(f"{where} changes the global variable {step.argval}: {SHARED_STATE}")
    for name, value in mentions(function):
        owner = getattr(value, "__self__", value)
        if isinstance(owner, GENERATORS) or value is np.random.seed:
            raise InputError(f"{where} uses the global generator {name}: {SHARED_RANDOMNESS}")
        if isinstance(owner, list | dict | set) and getattr(value, "__name__", "") in MUTATORS:
            raise InputError(f"{where} changes a global variable with {name}: {SHARED_STATE}")
