"""Write a routine's body as a Numba function, which suits algorithms that branch and iterate.

    @native
    def _running_sum(out, vector, size):        # the `code` of a `Routine`, less the builder
        out, vector = array_at(out, size), array_at(vector, size)
        ...

Each argument is an address of float64, an int64, or a tuple of those. The function is compiled once
for all programs, and cached. It may call `inline` and `jit_noalloc` functions and the SIMD library.
It must not allocate or raise: scratch space is an argument, and a failure gives NaN.
"""

import functools
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from chainsweep.compiler.emit.routines import ADDRESS, Index, flattened
from chainsweep.compiler.jit import jit_noalloc
from chainsweep.compiler.simd.lanes import WORD


def _numba_type(argument: Index | list[Index]) -> types.Type:
    if isinstance(argument, list):
        return types.BaseTuple.from_types(list(map(_numba_type, argument)))
    return types.int64 if argument.value.type == WORD else types.CPointer(types.float64)


def native(function: Callable[..., None]) -> Callable[..., None]:
    dispatcher: Any = jit_noalloc(function)

    @functools.wraps(function)
    def code(builder: ir.IRBuilder, *arguments: Any) -> None:
        signature = tuple(map(_numba_type, arguments))
        dispatcher.compile(signature)
        result = dispatcher.overloads[signature]
        name = result.fndesc.llvm_func_name
        binding.add_symbol(name, result.library.get_pointer_to_function(name))
        # Numba's convention: places for a result and an exception come first, and tuples are flat.
        values = [builder.alloca(ADDRESS), builder.alloca(ADDRESS)]
        values += [argument.value for argument in flattened(arguments)]
        kind = ir.FunctionType(ir.IntType(32), [value.type for value in values])
        builder.call(ir.Function(builder.module, kind, name), values)

    return code


def _viewer(dtype: types.Type) -> Any:
    """Numba's own `carray` needs reference counts."""

    @intrinsic
    def view(typing: Any, address: Any, shape: Any) -> Any:
        ndim = len(shape) if isinstance(shape, types.BaseTuple) else 1
        kind = types.Array(dtype, ndim, "C")

        def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
            sides = cgutils.unpack_tuple(builder, values[1]) if ndim > 1 else [values[1]]
            strides = [size := WORD(dtype.bitwidth // 8)]
            for side in sides[:0:-1]:
                strides.insert(0, builder.mul(strides[0], side))
            array = context.make_array(kind)(context, builder)
            data = builder.bitcast(values[0], array.data.type)
            context.populate_array(
                array, data=data, shape=sides, strides=strides, itemsize=size, meminfo=None
            )
            return array._getvalue()

        return kind(address, types.UniTuple(types.int64, ndim) if ndim > 1 else types.int64), emit

    return view


# Each takes an address, and a length or a tuple of two or more. `table_at` reads `writer.table`.
array_at, table_at = _viewer(types.float64), _viewer(types.int32)
