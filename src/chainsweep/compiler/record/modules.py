"""Stand-ins for modules, and for the functions of numerical libraries."""

import builtins
import traceback
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from chainsweep.compiler.graph.nodes import CURRENT, refuse
from chainsweep.compiler.record.arrays import is_traced, wrapped
from chainsweep.compiler.record.dispatch import dispatch, is_raised_on_purpose
from chainsweep.compiler.record.library import failures, scipy_functions  # noqa: F401, for its rows
from chainsweep.compiler.record.stand_ins import BUILTINS
from chainsweep.compiler.record.wrappers import Wrapper, deep, is_table, plain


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


class FunctionStandIn(Wrapper):
    """A numerical library's function or callable object."""

    def __init__(self, real: Any) -> None:
        self._real = real
        scipy_functions.register(real)

    def unwrapped(self) -> Any:
        return self._real

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return dispatch(self._real, *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._real, name)
        return FunctionStandIn(found) if callable(found) else wrapped(found)


class TableConstructor(FunctionStandIn):
    """A class of tables, which is handed whatever depends on the parameters as objects."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        def as_objects(leaf: Any) -> Any:
            if not is_traced(leaf):
                return plain(leaf)
            if is_table(leaf):
                refuse(f"a {self._real.__name__} is made of a table that depends on the parameters")
            return leaf.__array__() if leaf.ndim else leaf

        return wrapped(self._real(*deep(as_objects, args), **deep(as_objects, kwargs)))


def package_of(value: Any) -> str:
    owner = getattr(value, "__self__", None)
    name = getattr(value, "__module__", None) or type(value if owner is None else owner).__module__
    return str(name).partition(".")[0]
