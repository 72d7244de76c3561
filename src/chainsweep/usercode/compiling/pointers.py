"""A target's function that Numba compiled, behind the pointer that traced ones have.

Samplers then need no compiling when it is edited. An exception cannot pass through a C function,
so a call that fails is made again from Python, which raises it with the user's function named.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from chainsweep.compiler.emit.layout import HEADER
from chainsweep.compiler.function import CompiledFunction, keep_alive
from chainsweep.compiler.jit import specialise
from chainsweep.compiler.simd.lanes import FLOAT, WORD
from chainsweep.settings import Floats

# After its header, the workspace has these two addresses, and whether the result is a number.
IN_PYTHON, CALL, IS_NUMBER = HEADER, HEADER + 1, HEADER + 2
_VECTOR = types.float64[::1]
_FLOATS = FLOAT.as_pointer()
_ENTRY = ir.FunctionType(FLOAT, [_FLOATS, WORD, _FLOATS, WORD, _FLOATS])


def _into(call: Any, out: Floats, x: Floats) -> None:
    call.into(out, (x,))


def _vector(context: Any, builder: ir.IRBuilder, data: ir.Value, length: ir.Value) -> ir.Value:
    array = context.make_array(_VECTOR)(context, builder)
    context.populate_array(
        array, data=data, shape=[length], strides=[WORD(8)], itemsize=WORD(8), meminfo=None
    )
    return array._getvalue()


def _define_entry(context: Any, module: ir.Module, kind: Any, name: str) -> ir.Function:
    entry = ir.Function(module, _ENTRY, name)
    entry.linkage = "internal"
    builder = ir.IRBuilder(entry.append_basic_block())
    x, n, out, m, workspace = entry.args

    def word(at: int) -> ir.Value:
        return builder.bitcast(builder.load(builder.gep(workspace, [WORD(at)])), WORD)

    call = builder.load(builder.inttoptr(word(CALL), context.get_value_type(kind).as_pointer()))
    number = cgutils.alloca_once_value(builder, FLOAT(0.0))
    is_number = builder.icmp_unsigned("!=", word(IS_NUMBER), WORD(0))
    place = builder.select(is_number, number, out), builder.select(is_number, WORD(1), m)
    signature = types.none(kind, _VECTOR, _VECTOR)
    status, _ = context.call_internal_no_propagate(
        builder,
        context.compile_subroutine(builder, _into, signature, caching=False).fndesc,
        signature,
        [call, _vector(context, builder, *place), _vector(context, builder, x, n)],
    )
    with cgutils.if_unlikely(builder, status.is_error):
        builder.ret(builder.call(builder.inttoptr(word(IN_PYTHON), entry.type), entry.args))
    builder.ret(builder.load(number))
    return entry


@intrinsic
def _exposed(typing: Any, call: Any, room: Any) -> Any:
    """Copy a `Call` to `room`, if it fits. Give the entry's address, and the bytes needed."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        array = context.make_array(room)(context, builder, values[1])
        size = WORD(context.get_abi_sizeof(values[0].type))
        with builder.if_then(builder.icmp_signed("<=", size, builder.mul(array.nitems, WORD(8)))):
            builder.store(values[0], builder.bitcast(array.data, values[0].type.as_pointer()))
        entry = _define_entry(context, builder.module, call, f"{builder.function.name}.entry")
        address = builder.ptrtoint(entry, WORD)
        return context.make_tuple(builder, signature.return_type, [address, size])

    return types.UniTuple(types.int64, 2)(call, room), emit


def _expose(call: Any, room: Floats) -> Any:
    return _exposed(call, room)


def behind_pointer(call: Any, in_python: CompiledFunction, is_number: bool) -> CompiledFunction:
    """Let any sampler call a compiled function of x.

    `call` comes from `compiled`, and `in_python` is a callback that makes the same call.
    `is_number` says that it is a log density, and not a function with a vector of results.
    """
    expose = specialise(_expose, call, np.empty(0))
    room = np.empty(expose(call, np.empty(0))[1] // 8 + 1)
    address, _ = expose(call, room)
    field = "value_address" if is_number else "vector_address"
    workspace = np.concatenate([in_python.workspace, np.empty(3)])
    workspace.view(np.int64)[HEADER:] = getattr(in_python, field), room.ctypes.data, is_number
    keep_alive(workspace, (call, room, in_python))
    return in_python._replace(workspace=workspace, **{field: address})
