"""A copy of a user's code and objects, in which libraries are reached through stand-ins.

Nothing is patched, and nothing of the user's is written to. A function is copied with globals that
copy each name when it is first read; a class with its methods; an object with its attributes.
"""

import builtins
import copy
import functools
import inspect
import random
import sys
import traceback
from abc import ABCMeta
from collections import deque
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from types import (
    CellType,
    CodeType,
    FunctionType,
    GetSetDescriptorType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

import numpy as np

from chainsweep.compiler.graph import tensors as t
from chainsweep.compiler.graph.nodes import BUDGET, CURRENT, Untraceable, refuse
from chainsweep.compiler.record.arrays import Traced, is_traced, wrapped
from chainsweep.compiler.record.dispatch import is_raised_on_purpose
from chainsweep.compiler.record.stand_ins import (
    BUILTINS,
    SPECIAL,
    Distribution,
    FunctionStandIn,
    Noise,
    TableConstructor,
    is_scipys,
    vectorised,
)
from chainsweep.compiler.record.wrappers import (
    ATOMS,
    Wrapper,
    deep,
    is_table,
    plain,
    stand_in_for,
    stood_in,
)

NUMERICAL = ("numpy", "scipy", "math", "cmath", "random", "pylab", "pandas")
HEAP_TYPE = 1 << 9  # CPython's flag for a class that was made at run time
GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
# Uninitialised memory might hold the tensors of an earlier trace.
SUBSTITUTES: dict[Any, Any] = {np.empty: np.zeros, np.empty_like: np.zeros_like}

IsLibrary = Callable[[Mapping[str, Any]], bool]
# Takes the code of a user's function and its new globals, and gives the code to run in its place.
RECODE: ContextVar[Callable[..., CodeType] | None] = ContextVar("recode", default=None)
SANDBOX: ContextVar["Sandbox"] = ContextVar("sandbox")  # that of the path being run


class Globals(dict[str, Any]):
    """A module's names, each copied when it is first read."""

    def __init__(self, copy: Callable[[Any], Any], original: dict[str, Any]) -> None:
        known: dict[str, Any] = {
            key: original[key] for key in ("__name__", "__package__", "__spec__") if key in original
        }
        importer = original.get("__builtins__", builtins)
        importer = vars(importer) if isinstance(importer, ModuleType) else importer

        def import_copy(name: str, _: Any = None, *args: Any, **kwargs: Any) -> Any:
            return copy(importer.get("__import__", __import__)(name, original, *args, **kwargs))

        super().__init__(known, __builtins__=BUILTINS | {"__import__": import_copy})
        self.copied, self.original = copy, original

    def __missing__(self, name: str) -> Any:
        value = self[name] = self.copied(self.original[name])
        return value


def python_would_raise(error: BaseException) -> bool:
    """False for an error that may be the fault of a stand-in."""
    *_, (last, _) = traceback.walk_tb(error.__traceback__)
    if error is CURRENT.get().failing or str(error) == "math domain error":
        return True
    if isinstance(last.f_globals, Globals) and is_raised_on_purpose(error):
        return True
    return isinstance(error, ArithmeticError | np.linalg.LinAlgError | Warning | SystemExit)


class ModuleStandIn(Wrapper):
    """A module whose attributes are those of its `Globals`."""

    __slots__ = ("_module", "_names")

    def __init__(self, module: ModuleType, names: Globals) -> None:
        object.__setattr__(self, "_module", module)
        object.__setattr__(self, "_names", names)

    def unwrapped(self) -> ModuleType:
        return self._module

    def __getattr__(self, name: str) -> Any:
        if name not in self._names:  # by getattr, since a package may load its parts lazily
            self._names[name] = self._names.copied(getattr(self._module, name))
        return self._names[name]

    def __setattr__(self, name: str, value: Any) -> None:
        self._names[name] = value


def _package(value: Any) -> str:
    owner = getattr(value, "__self__", None)
    name = getattr(value, "__module__", None) or type(value if owner is None else owner).__module__
    return str(name).partition(".")[0]


class Sandbox:
    """One copy of all that a function reaches.

    `is_library` is as for `record`, and `decorate` is applied to each copy of a user's function.
    """

    def __init__(self, is_library: IsLibrary, decorate: Callable[[FunctionType], Any]) -> None:
        self.is_library = lambda names: not isinstance(names, Globals) and is_library(names)
        self.decorate = decorate
        self._copies: dict[int, tuple[Any, Any]] = {}  # with the original, whose id must last
        self._originals: dict[int, Any] = {}  # by the id of each copy
        self._globals: dict[int, Globals] = {}
        self._unfilled: list[tuple[CellType, CellType]] = []

    def copy(self, value: Any) -> Any:
        result = self._copy(value)
        while self._unfilled:  # last, since a method's closure may hold its own class
            variable, original = self._unfilled.pop()
            if original != CellType():
                variable.cell_contents = self._copy(original.cell_contents)
        return result

    def run_copy(self, function: FunctionType, /, *args: Any, **kwargs: Any) -> Any:
        """Call a copy of a library's function."""
        try:
            return self.copy([self._function(function)])[0](*args, **kwargs)
        except (Untraceable, Exception) as error:  # whose cause lies in code the user never saw
            if python_would_raise(error) or BUDGET.get().spent_at:
                raise
            CURRENT.get().failure = None
            refuse(f"the function {function.__name__} is not covered")

    def original(self, value: Any, owner: str) -> Any:
        """A value as it would be outside the trace, so that `owner` can use it after that ends."""

        def restored(leaf: Any) -> Any:
            if is_traced(leaf):
                refuse(
                    f"{owner} gets a value that depends on the parameters, but not as an argument"
                )
            if isinstance(leaf, Traced):
                return leaf.unwrapped().copy()
            if isinstance(leaf, FunctionType) and id(leaf) not in self._originals:
                return made_outside(leaf) if isinstance(leaf.__globals__, Globals) else leaf
            if isinstance(leaf, functools.partial):
                function, *args = deep(restored, (leaf.func, *leaf.args))
                return functools.partial(function, *args, **deep(restored, leaf.keywords))
            if isinstance(leaf, MethodType):
                return MethodType(restored(leaf.__func__), restored(leaf.__self__))
            return self._originals.get(id(leaf), plain(leaf))

        @functools.cache
        def made_outside(function: Any) -> FunctionType:
            cells = tuple(CellType() for _ in function.__closure__ or ())
            result = FunctionType(function.__code__, function.__globals__.original, closure=cells)
            unfilled.extend(zip(cells, function.__closure__ or (), strict=True))
            result.__defaults__ = deep(restored, function.__defaults__)
            result.__kwdefaults__ = deep(restored, function.__kwdefaults__)
            return result

        unfilled: list[tuple[CellType, CellType]] = []  # last, since a function may hold itself
        result = deep(restored, value)
        for cell, inside in unfilled:
            cell.cell_contents = (
                deep(restored, inside.cell_contents) if inside != CellType() else None
            )
        return result

    def _keep(self, original: Any, result: Any) -> Any:
        self._copies[id(original)], self._originals[id(result)] = (original, result), original
        return result

    def _copy(self, value: Any) -> Any:
        if type(value) in ATOMS or isinstance(value, Wrapper | np.generic):
            return value
        if id(value) in self._copies:
            return self._copies[id(value)][1]
        return SPECIAL.get(id(value)) or self._keep(value, self._make(value))

    def _make(self, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return self._array(value)
        if isinstance(value, ModuleType):
            if value.__name__.partition(".")[0] in NUMERICAL or not self.is_library(vars(value)):
                return ModuleStandIn(value, self._names(vars(value)))
            return value
        if isinstance(value, type):
            if value.__module__.startswith("scipy.interpolate"):
                return FunctionStandIn(value)
            makes_tables = stand_in_for(value.__module__) and hasattr(value, "shape")
            return TableConstructor(value) if makes_tables else self._class(value)
        if isinstance(value, FunctionType) and self._is_users_function(value):
            return self._function(value)
        if self._is_users(type(value)) or isinstance(value, SimpleNamespace):
            return self._object(value)
        if isinstance(value, list | tuple | dict | set | deque):
            return self._container(value, type(value))
        if isinstance(value, GENERATORS) or isinstance(getattr(value, "__self__", 0), GENERATORS):
            return Noise()
        if isinstance(value, MethodType):
            return self._method(value)
        return self._library_object(value)

    def _library_object(self, value: Any) -> Any:
        if isinstance(value, functools.partial):
            return functools.partial(
                *self._copy([value.func, *value.args]), **self._copy(value.keywords)
            )
        if isinstance(value, staticmethod | classmethod):
            return type(value)(self._copy(value.__func__))
        if isinstance(value, property):
            return property(*self._copy([value.fget, value.fset, value.fdel]))
        if isinstance(value, functools.cached_property):
            return property(self._copy(value.func))
        if isinstance(value, np.vectorize):
            return vectorised(self._copy(value.pyfunc))
        if isinstance(value, np.lib.npyio.NpzFile):
            return self._copy(dict(value))
        if is_table(value):
            return wrapped(copy.copy(value))
        if is_scipys(value):
            return Distribution.of(value)
        if hasattr(value, "py_func"):  # compiled by Numba
            return self._copy(value.py_func)
        if hasattr(value, "cache_clear"):
            return self._copy(value.__wrapped__)
        if callable(value) and _package(value) in NUMERICAL:
            return FunctionStandIn(SUBSTITUTES.get(value, value) if value.__hash__ else value)
        return stood_in(value)

    def _array(self, array: np.ndarray) -> Any:
        own = np.array(array) if isinstance(array, np.memmap) else array.copy()
        for part in (own.real, own.imag) if own.dtype.kind == "c" else [own]:
            if type(part) is np.ndarray and t.varies(part):
                part[t.varying(part)] = np.nan
        return wrapped(own)

    def _names(self, original: dict[str, Any]) -> Globals:
        if id(original) not in self._globals:
            self._globals[id(original)] = Globals(self.copy, original)
        return self._globals[id(original)]

    def _closure_variable(self, original: CellType) -> CellType:
        if id(original) not in self._copies:
            self._unfilled.append((self._keep(original, CellType()), original))
        return self._copies[id(original)][1]

    def _function(self, function: FunctionType) -> FunctionType:
        if isinstance(getattr(inspect.unwrap(function), "__globals__", None), Globals):
            return function
        closure = tuple(map(self._closure_variable, function.__closure__ or ()))
        users = self._is_users_function(function)
        decorator = users and self.is_library(function.__globals__)
        names = function.__globals__ if decorator else self._names(function.__globals__)
        recode = RECODE.get() if users and not decorator else None
        code = recode(function.__code__, names) if recode else function.__code__
        result = FunctionType(code, names, function.__name__, None, closure)
        outer = self._keep(function, self.decorate(result)) if users else result
        vars(outer).update(self._copy(vars(function)) if users else {})
        result.__defaults__ = self._copy(function.__defaults__)
        result.__kwdefaults__ = self._copy(function.__kwdefaults__)
        return outer

    def _method(self, method: MethodType) -> Any:
        owner = self._copy(method.__self__)
        if isinstance(function := method.__func__, FunctionType):
            if self._is_users_function(function):
                return MethodType(self._copy(function), owner)
            if owner is not method.__self__:
                return getattr(owner, function.__name__)
        return self._library_object(method)

    def _is_users_function(self, function: FunctionType) -> bool:
        """A library's decorator, such as `np.errstate`, does not hide a user's function."""
        inner = getattr(inspect.unwrap(function), "__globals__", function.__globals__)
        return not self.is_library(function.__globals__) or not self.is_library(inner)

    def _is_users(self, kind: type) -> bool:
        """Whether to copy a class. Its methods' globals decide, if its module does not."""
        if type(kind) not in (type, ABCMeta) or issubclass(kind, BaseException):
            return False
        module = sys.modules.get(kind.__module__)
        if module is not None and not self.is_library(vars(module)):
            return True
        methods = [x for x in vars(kind).values() if isinstance(x, FunctionType)]
        if module is None:
            return bool(kind.__flags__ & HEAP_TYPE) and all(
                not self.is_library(x.__globals__) for x in methods
            )
        return any(
            not self.is_library(x.__globals__) for x in methods if "__file__" in x.__globals__
        )

    def _class(self, kind: type) -> type:
        if not self._is_users(kind):
            return kind
        made = ("__slots__", "__module__", "__orig_bases__")
        bases = plain(self._copy(kind.__bases__))
        members = {name: value for name, value in vars(kind).items() if name in made}
        result = self._keep(kind, type(kind)(kind.__name__, bases, members))
        for name, value in vars(kind).items():
            automatic = isinstance(value, MemberDescriptorType | GetSetDescriptorType)
            if name not in (*made, "_abc_impl") and not automatic:
                describes = name.startswith("__") and not callable(value)
                setattr(result, name, value if describes else self._copy(value))
        return result

    def _object(self, value: Any) -> Any:
        kind = self._copy(type(value))
        if isinstance(value, list | tuple | dict | set):
            result = self._container(value, kind)
        else:
            base = next(x for x in kind.__mro__ if not x.__flags__ & HEAP_TYPE)  # the first in C
            result = self._keep(value, base.__new__(kind))
        if hasattr(value, "__dict__"):
            vars(result).update({name: self._copy(x) for name, x in vars(value).items()})
        for ancestor in type(value).__mro__:
            for name, slot in vars(ancestor).items() if "__slots__" in vars(ancestor) else ():
                if isinstance(slot, MemberDescriptorType) and hasattr(value, name):
                    object.__setattr__(result, name, self._copy(getattr(value, name)))
        return result

    def _container(self, value: Any, kind: Any) -> Any:
        if isinstance(value, tuple):
            if kind is type(value) and kind is not tuple and not hasattr(kind, "_make"):
                return value
            return tuple.__new__(kind, map(self._copy, value))
        result = self._keep(value, copy.copy(value) if kind is type(value) else kind.__new__(kind))
        if isinstance(value, dict):
            for key, item in value.items():
                result[key] = self._copy(item)
        elif kind is not type(value) or not ATOMS.issuperset(map(type, value)):
            result.clear()
            (result.update if isinstance(value, set) else result.extend)(map(self._copy, value))
        return result
