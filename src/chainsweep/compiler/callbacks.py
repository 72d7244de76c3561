"""Plain Python behind the pointer of a `CompiledFunction`, for what cannot be compiled."""

import ctypes
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding

from chainsweep.compiler.emit import machine
from chainsweep.compiler.emit.layout import HEADER
from chainsweep.compiler.function import CompiledFunction, Vector, keep_alive

Function = Callable[[Vector], Any]
Answer = Callable[[Vector, Vector], Any]  # of x and `out`

# The workspace holds the addresses of these, after those of the two Python functions.
_PYTHON = [
    "PyGILState_Ensure",
    "PyGILState_Release",
    "PyObject_CallFunction",
    "PyFloat_AsDouble",
    "Py_DecRef",
]
_FIRST = 3

# A callback of ctypes would print an exception and go on, even one from Ctrl-C. This leaves it set.
_ENTRY = """
define double @NAME(ptr %x, i64 %n, ptr %out, i64 %m, ptr %workspace) {
LOADS
  %state = call i32 %PyGILState_Ensure()
  %result = call ptr (ptr, ptr, ...) %PyObject_CallFunction(
    ptr %callable, ptr @format, ptr %x, i64 %n, ptr %out, i64 %m)
  %failed = icmp eq ptr %result, null
  br i1 %failed, label %raised, label %returned
returned:
  %value = call double %PyFloat_AsDouble(ptr %result)
  call void %Py_DecRef(ptr %result)
  call void %PyGILState_Release(i32 %state)
  ret double %value
raised:
  store double 1.0, ptr %workspace
  call void %PyGILState_Release(i32 %state)
  ret double 0.0
}
"""


def _entry(name: str, slot: int) -> str:
    slots = {"callable": slot} | {name: at for at, name in enumerate(_PYTHON, _FIRST)}
    loads = (
        f"%{name}.at = getelementptr ptr, ptr %workspace, i64 {at}\n"
        f"%{name} = load ptr, ptr %{name}.at"
        for name, at in slots.items()
    )
    return _ENTRY.replace("NAME", name).replace("LOADS", "\n".join(loads))


_FORMAT = '\n@format = constant [5 x i8] c"nnnn\\00"'
_TEXT = _FORMAT + _entry("value", 1) + _entry("vector", 2)

# An entry `guarded`, which calls `vector`, and then Python if that has returned NaN.
GUARD = (
    _FORMAT
    + _entry("python", 2)
    + """
define double @guarded(ptr %x, i64 %n, ptr %out, i64 %m, ptr %workspace) {
  %status = call double @vector(ptr %x, i64 %n, ptr %out, i64 %m, ptr %workspace)
  %raises = fcmp uno double %status, 0.0
  br i1 %raises, label %ask, label %done
ask:
  call double @python(ptr %x, i64 %n, ptr %out, i64 %m, ptr %workspace)
  br label %done
done:
  ret double %status
}
"""
)


def _view(address: int, length: int) -> Vector:
    return np.frombuffer((ctypes.c_double * length).from_address(address))  # type: ignore[call-overload]


def _on_arrays(function: Answer) -> Callable[..., float]:
    """It gets a copy of x, and `out` itself."""
    return lambda x, n, out, m: function(_view(x, n).copy(), _view(out, m)) or 0.0


def _in_python(*callables: Callable[..., float] | None) -> CompiledFunction:
    """These are `value` and `vector`. Each gets the addresses and lengths of x and `out`."""
    python = [ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p) for name in _PYTHON]
    workspace = np.zeros(HEADER)
    workspace.view(np.uint64)[1:] = [
        *map(id, callables),
        *(pointer.value or 0 for pointer in python),
    ]
    keep_alive(workspace, callables)
    addresses = (machine.address(_TEXT, name) for name in ("value", "vector"))
    return CompiledFunction(next(addresses), next(addresses), -1, -1, workspace)


def callback(
    log_density: Callable[[Vector], Any], gradient: Callable[[Vector], Any] | None = None
) -> CompiledFunction:
    """Let compiled code call a density in plain Python. Its exceptions reach the outer caller.

    Where the log density is -inf or NaN, `gradient` is not called, and the gradient is zero.
    """

    def value_and_grad(x: Vector, out: Vector) -> float:
        if gradient is None:
            raise TypeError("this density has no gradient")
        result = float(log_density(x.copy()))
        out[:] = gradient(x) if result > -math.inf else 0.0
        return result

    return _in_python(
        lambda x, n, out, m: float(log_density(_view(x, n).copy())), _on_arrays(value_and_grad)
    )


def _writing(function: Function) -> Callable[..., float]:
    def write(x: Vector, out: Vector) -> float:
        result = function(x)
        out[:] = np.concatenate([[], *result], axis=None) if isinstance(result, list) else result
        return math.nan

    return _on_arrays(write)


def vector_callback(function: Function) -> CompiledFunction:
    """Let compiled code call a Python function through `values`. It gives a vector or a list."""
    return _in_python(lambda *_: math.nan, _writing(function))


@functools.cache
def symbol() -> str:
    """The name under which a module can call the `answer` that is in its workspace."""
    binding.add_symbol(name := "chainsweep.python", machine.address(_TEXT, "value"))
    return name


def connect(workspace: Vector, answer: Answer | None, in_python: Function | None = None) -> None:
    """Fill in a module's header. `symbol` then calls `answer`, and `GUARD` calls `in_python`."""
    header = _in_python(answer and _on_arrays(answer), in_python and _writing(in_python)).workspace
    workspace[:HEADER] = header
    keep_alive(workspace, header)
