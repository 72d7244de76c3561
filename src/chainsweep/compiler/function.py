"""A function behind a pointer, so that compiled code is the same for every user's density.

Machine code behind it has the C signature

    double f(double *x, int64 n, double *out, int64 m, double *workspace)

and says that it has left a Python exception set by making `workspace[0]` nonzero.
"""

import ctypes
import functools
import weakref
from typing import Any, NamedTuple, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import intrinsic, overload
from numpy.typing import NDArray

from chainsweep.compiler.jit import INLINED, Function, kernel
from chainsweep.compiler.simd.lanes import FLOAT, WORD
from chainsweep.compiler.simd.vectors import zeros

Vector = NDArray[np.float64]

_POINTER, _LENGTH = ctypes.c_void_p, ctypes.c_int64
# A PYFUNCTYPE keeps the GIL, and raises any exception that the callee has left set.
_FROM_PYTHON = ctypes.PYFUNCTYPE(ctypes.c_double, _POINTER, _LENGTH, _POINTER, _LENGTH, _POINTER)


def _call(address: int, x: Vector, out: Vector, workspace: Vector) -> float:
    """The call from Python, where x and `out` need not be contiguous or of float64."""
    x, result = np.ascontiguousarray(x, np.float64), np.ascontiguousarray(out, np.float64)
    try:
        value = _FROM_PYTHON(address)(
            x.ctypes.data, len(x), result.ctypes.data, len(result), workspace.ctypes.data
        )
    finally:
        workspace[0] = 0.0
    if result is not out:
        out[:] = result
    return value


@intrinsic
def _call_pointer(typing: Any, address: Any, x: Any, out: Any, workspace: Any) -> Any:
    if any(kind.layout != "C" or kind.dtype != types.float64 for kind in (x, out)):
        return None

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        x, out, workspace = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args[1:], values[1:], strict=True)
        )
        pointer = FLOAT.as_pointer()
        kind = ir.FunctionType(FLOAT, [pointer, WORD, pointer, WORD, pointer])
        callee = builder.inttoptr(values[0], kind.as_pointer())
        value = builder.call(callee, [x.data, x.nitems, out.data, out.nitems, workspace.data])
        failed = builder.fcmp_unordered("!=", builder.load(workspace.data), FLOAT(0.0))
        with cgutils.if_unlikely(builder, failed):
            builder.store(FLOAT(0.0), workspace.data)
            context.call_conv.return_exc(builder)
        return value

    return types.float64(address, x, out, workspace), emit


@overload(_call, jit_options=INLINED)
def _call_compiled(address, x, out, workspace):  # type: ignore[no-untyped-def]
    return lambda address, x, out, workspace: _call_pointer(address, x, out, workspace)


def _unlisted(method: Function) -> Function:
    """Hide a method from `kernel`, where its name would shadow other NamedTuples' fields."""
    return cast(Function, functools.partialmethod(method))


@kernel
class CompiledFunction(NamedTuple):
    """A density, or a function with a vector of results.

    Its addresses mean nothing in another process, and one thread at a time may use its workspace.
    """

    value_address: int
    vector_address: int  # also writes the gradient or the results
    inputs: int  # the lengths of x and of `out`, or -1 if they are not fixed
    outputs: int
    workspace: Vector

    def log_density(self, x: Vector) -> float:
        if 0 <= self.inputs != len(x):
            raise ValueError("x does not have the length that the function was compiled for")
        return _call(self.value_address, x, self.workspace, self.workspace)

    def value_and_grad(self, x: Vector, out: Vector) -> float:
        if 0 <= self.inputs != len(x) or len(out) < self.outputs:
            raise ValueError("x or out does not have the length that the function was compiled for")
        return _call(self.vector_address, x, out, self.workspace)

    def gradient(self, x: Vector, out: Vector) -> None:
        self.value_and_grad(x, out)

    @_unlisted
    def values(self, x: Vector, out: Vector) -> None:
        """Write the results of a function that is not a density."""
        self.value_and_grad(x, out)


@infer_getattr
class _Values(AttributeTemplate):
    """Gives compiled code `values` on this one class. It is the same call as `gradient`."""

    key = types.NamedTuple

    def generic_resolve(self, kind: Any, name: str) -> Any:
        if name == "values" and kind.instance_class is CompiledFunction:
            return self.context.resolve_getattr(kind, "gradient")
        return None


def keep_alive(workspace: Vector, needed: Any) -> None:
    """Hold on to an object for as long as a workspace exists."""
    weakref.finalize(workspace, lambda _: None, needed).atexit = False


def with_own_workspace(function: CompiledFunction) -> CompiledFunction:
    """A copy of a function that another thread can call at the same time."""
    workspace = zeros(len(function.workspace))
    workspace[1:] = function.workspace[1:]
    keep_alive(workspace, function.workspace)
    return function._replace(workspace=workspace)
