"""The decorators that compiled code is written with.

| decorator     | for                                   | called from Python |
|---------------|---------------------------------------|--------------------|
| `jit`         | array routines that allocate          | compiled           |
| `jit_noalloc` | array routines that do not            | compiled           |
| `inline`      | functions inlined into their callers  | plain Python       |
| `kernel`      | NamedTuples whose methods are called  | plain Python       |

Only `jit` code uses Numba's reference counting, so nothing else may allocate or return an array.
In low dimension the counting would cost more than a whole step of a sampler.
"""

import functools
import inspect
import warnings
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba import types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.errors import NumbaWarning
from numba.extending import overload_method, register_jitable

from chainsweep.compiler.cache import dispatcher, source_hash

Function = TypeVar("Function", bound=Callable[..., Any])
Class = TypeVar("Class", bound=type)

INLINED = {"forceinline": True, "_nrt": False, "no_cfunc_wrapper": True}
_method_names: set[str] = set()
_specialised: dict[Any, Any] = {}


def _package_hash(module: str) -> str | None:
    """None for code from outside the package, which is never cached.

    The decorators call this on import, so that the hash is of the source that is running.
    """
    return source_hash(module) if module.startswith("chainsweep.") else None


def jit(function: Function, allocates: bool = True) -> Function:
    return cast(Function, dispatcher(function, _package_hash(function.__module__), _nrt=allocates))


def jit_noalloc(function: Function) -> Function:
    return jit(function, allocates=False)


def inline(function: Function) -> Function:
    _package_hash(function.__module__)
    return cast(Function, register_jitable(error_model="numpy", **INLINED)(function))


def kernel(cls: Class) -> Class:
    """Let compiled code call the methods of a NamedTuple.

    Methods that share a name must share their parameters' names, and no field may have it.
    """
    _package_hash(cls.__module__)
    for name, method in vars(cls).items():
        if inspect.isfunction(method) and not name.startswith("_") and name not in _method_names:
            _method_names.add(name)
            _declare_method(name, method)
    return cls


def _declare_method(name: str, example: Callable[..., Any]) -> None:
    @functools.wraps(example)  # Numba reads the signature
    def select(self: Any, *args: Any, **kwargs: Any) -> Any:
        return getattr(self.instance_class, name, None)

    options = INLINED | {"error_model": "numpy"}
    overload_method(types.BaseNamedTuple, name, jit_options=options, strict=False)(select)


def specialise(function: Function, *arguments: Any) -> Function:
    """Compile a function for the types of these arguments, and call it with no others."""
    key = function, _kind(arguments)
    if key not in _specialised:
        _specialised[key] = _compile(function, tuple(map(numba.typeof, arguments)))
    return cast(Function, _specialised[key])


def _kind(value: Any) -> Any:
    """A key that differs wherever Numba's types differ, and takes a tenth of the time to find."""
    if isinstance(value, tuple):
        return type(value), *map(_kind, value)
    if isinstance(value, np.ndarray):
        flags = value.flags
        return value.dtype, value.ndim, flags.c_contiguous, flags.f_contiguous, flags.writeable
    if type(value) is int:  # which is unsigned only if it must be
        return int, value >> 63 > 0
    return float if isinstance(value, float) else numba.typeof(value)


def _compile(function: Callable[..., Any], signature: tuple[types.Type, ...]) -> Any:
    # A class made at run time has its own `code_hash`, which is None if it cannot be hashed.
    hashes = [_package_hash(function.__module__)]
    for cls in _classes(signature):
        hashes += [_package_hash(cls.__module__), getattr(cls, "code_hash", cls.__module__)]
    code_hash = None if None in hashes else f"{hashes}{signature}"
    with global_compiler_lock, warnings.catch_warnings():  # Numba's advice is no use to a user
        warnings.filterwarnings("ignore", "Cannot cache compiled|.* is faster on", NumbaWarning)
        return dispatcher(function, code_hash, _nrt=False).compile(signature)


def _classes(members: Any) -> Iterator[type]:
    for member in members:
        if isinstance(member, types.BaseNamedTuple):
            yield member.instance_class
        if isinstance(member, types.BaseTuple):
            yield from _classes(member)
