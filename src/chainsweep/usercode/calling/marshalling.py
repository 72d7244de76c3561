"""What goes into a user's function and what comes out, alike in Python and in compiled code."""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload, overload_method, register_model
from numba.np.numpy_support import as_dtype
from numba.np.random.generator_core import NumPyRandomGeneratorTypeModel

from chainsweep.compiler.jit import INLINED
from chainsweep.compiler.simd.fusion import is_vector
from chainsweep.compiler.simd.vectors import copy
from chainsweep.usercode.calling.faults import ShapeError
from chainsweep.usercode.calling.normals import LONG, long_normals

COUNTED = {"_nrt": True, "error_model": "numpy"}  # with reference counts, so it may allocate
WRONG_SHAPE = "gave a result of the wrong shape"


def read_only(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.flags.writeable = False
    return view


class _Generator(types.NumPyRandomGeneratorType):
    """Numba's generator, with the forms of `integers` that it lacks, and our long normals."""


register_model(_Generator)(NumPyRandomGeneratorTypeModel)


@overload_method(_Generator, "integers", jit_options=COUNTED)
def _integers(rng, low, high=None, size=None, dtype=np.int64, endpoint=False):  # type: ignore[no-untyped-def]
    def between(rng, low, high=None, size=None, dtype=np.int64, endpoint=False):  # type: ignore[no-untyped-def]
        if high is None:
            return _as_numbas(rng).integers(0, low, size, dtype, endpoint)
        return _as_numbas(rng).integers(low, high, size, dtype, endpoint)

    return between


@overload_method(_Generator, "standard_normal", jit_options=COUNTED)
def _standard_normal(rng, size=None):  # type: ignore[no-untyped-def]
    if not _is_length(size):
        return lambda rng, size=None: _as_numbas(rng).standard_normal(size)

    def vector(rng, size=None):  # type: ignore[no-untyped-def]
        count = _length(size)
        return long_normals(rng, count) if count >= LONG else _as_numbas(rng).standard_normal(size)

    return vector


@overload_method(_Generator, "normal", jit_options=COUNTED)
def _normal(rng, loc=0.0, scale=1.0, size=None):  # type: ignore[no-untyped-def]
    if not _is_length(size) or any(isinstance(kind, types.Array) for kind in (loc, scale)):
        return lambda rng, loc=0.0, scale=1.0, size=None: _as_numbas(rng).normal(loc, scale, size)

    def vector(rng, loc=0.0, scale=1.0, size=None):  # type: ignore[no-untyped-def]
        numbers = rng.standard_normal(size)
        if loc != 0 or scale != 1:
            for at in range(len(numbers)):
                numbers[at] = loc + scale * numbers[at]
        return numbers

    return vector


def _is_length(size: Any) -> bool:
    is_single = isinstance(size, types.UniTuple) and len(size) == 1
    return isinstance(size.dtype if is_single else size, types.Integer)


def _length(size: Any) -> int:
    raise NotImplementedError


@overload(_length)
def _compiled_length(size):  # type: ignore[no-untyped-def]
    return (lambda size: size[0]) if isinstance(size, types.UniTuple) else (lambda size: size)


@intrinsic
def _as_numbas(context: Any, rng: Any) -> Any:
    return types.NumPyRandomGeneratorType("NumPyRandomGeneratorType")(rng), _lend


@intrinsic
def lent(context: Any, values: Any) -> Any:
    """A call's inputs as borrowed values: the first is read-only, and none is reference-counted.

    Counting would cost an atomic operation for each array at each call.
    """
    rest = [
        _Generator("Generator") if isinstance(kind, types.NumPyRandomGeneratorType) else kind
        for kind in values.types[1:]
    ]
    return types.BaseTuple.from_types([values[0].copy(readonly=True), *rest])(values), _lend


def _lend(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    def uncounted(kind: Any, result: Any, value: Any) -> Any:
        if isinstance(kind, types.BaseTuple):
            parts = map(uncounted, kind, result, cgutils.unpack_tuple(builder, value, len(kind)))
            return context.make_tuple(builder, result, list(parts))
        if isinstance(kind, types.Array | types.NumPyRandomGeneratorType | types.UnicodeType):
            fields = cgutils.create_struct_proxy(kind)(context, builder, value)
            fields.meminfo = cgutils.get_null_value(fields.meminfo.type)
            return fields._getvalue()
        return value

    return uncounted(signature.args[0], signature.return_type, arguments[0])


@intrinsic
def _is_lent(context: Any, array: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        fields = cgutils.create_struct_proxy(array)(context, builder, arguments[0])
        return cgutils.is_null(builder, fields.meminfo)

    return types.boolean(array), emit


def store(out: Any, value: Any) -> None:
    """Copy a result into an array, or a tuple of results into a tuple of arrays."""
    if isinstance(out, tuple):
        value = () if value is None and not out else value  # a sampler with no state
        if not isinstance(value, tuple | list) or len(value) != len(out):
            raise ShapeError(f"gave {_described(value)} where a tuple of {len(out)} was expected")
        # A result may be the very array that an earlier one is stored in.
        copies = [item.copy() if isinstance(item, np.ndarray) else item for item in value]
        for place, item in zip(out, copies, strict=True):
            store(place, item)
    else:
        array = _as_array(value)
        fits = array.shape == out.shape or array.squeeze().shape == out.squeeze().shape
        if not (fits and (array.dtype == out.dtype or _casts(array.dtype, out.dtype))):
            wanted = "one number" if out.size == 1 and out.dtype == float else _described(out)
            raise ShapeError(f"gave {_described(value)} where {wanted} was expected")
        out[...] = array.reshape(out.shape)


def as_vector(value: Any, scratch: np.ndarray) -> np.ndarray:
    """A point as a vector like `scratch`, which is used only if the point has another form."""
    store(scratch, value)
    return scratch


@overload(as_vector, jit_options=INLINED, strict=False)
def _compiled_as_vector(value, scratch):  # type: ignore[no-untyped-def]
    def itself(value, scratch):  # type: ignore[no-untyped-def]
        if len(value) != len(scratch):
            raise ShapeError(WRONG_SHAPE)
        return value

    return itself if is_vector(value) else as_vector


def _casts(given: np.dtype, wanted: np.dtype) -> bool:
    return np.can_cast(given, wanted, "same_kind")


def _as_array(value: Any) -> np.ndarray:
    try:
        if isinstance(value, dict) and value:
            return np.concatenate([_as_array(part).ravel() for part in value.values()])
        return np.asarray([] if isinstance(value, dict) else value)
    except ValueError:
        raise ShapeError("gave parts of different shapes where numbers were expected") from None


def _described(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"an array of shape {value.shape} and type {value.dtype}"
    if isinstance(value, tuple | list | dict):
        return f"a {type(value).__name__} of {len(value)}"
    return f"{value!r:.40}"


@overload(store, jit_options=COUNTED)
def _compiled_store(out, value):  # type: ignore[no-untyped-def]
    """None makes compiling fail, so the function runs in Python, where `store` names the fault."""
    if isinstance(out, types.BaseTuple):
        value = types.Tuple(()) if value == types.none else value
        if not isinstance(value, types.BaseTuple) or len(value) != len(out):
            return None
        if len(out) == 0:
            return lambda out, value: None
        arrays = [isinstance(kind, types.Array) for kind in value]
        return _store_apart if arrays[0] and any(arrays[1:]) else _store_each
    if isinstance(value, types.DictType):
        return lambda out, value: store(out, list(value.values()))
    if isinstance(value, types.LiteralStrKeyDict):
        return lambda out, value: store(out, value.values())
    if isinstance(value, types.BaseTuple | types.List):
        return lambda out, value: store(out, np.array(value))
    entry = getattr(value, "dtype", value)
    is_number = isinstance(entry, types.Number | types.Boolean)
    if not (is_number and _casts(as_dtype(types.unliteral(entry)), as_dtype(out.dtype))):
        return None
    if not isinstance(value, types.Array):
        return _store_number
    if value.ndim == 0:
        return lambda out, value: store(out, value.item())
    if is_vector(out) and is_vector(value):
        return _store_floats
    if value.ndim == out.ndim:
        return _store_array
    return _store_vector if out.ndim == 1 else None


def _store_each(out, value):  # type: ignore[no-untyped-def]
    store(out[0], value[0])
    store(out[1:], value[1:])


def _store_apart(out, value):  # type: ignore[no-untyped-def]
    first = value[0].copy() if _is_lent(value[0]) else value[0]  # a new array is none of `out`
    store(out[1:], value[1:])
    store(out[0], first)


def _store_number(out, value):  # type: ignore[no-untyped-def]
    if out.size != 1:
        raise ShapeError(WRONG_SHAPE)
    out.flat[0] = value


def _store_vector(out, value):  # type: ignore[no-untyped-def]
    if max(value.shape) != value.size:  # so it is no single row or column
        raise ShapeError(WRONG_SHAPE)
    store(out, value.flatten())


def _store_floats(out, value):  # type: ignore[no-untyped-def]
    if len(out) != len(value):
        raise ShapeError(WRONG_SHAPE)
    copy(out, value)


def _store_array(out, value):  # type: ignore[no-untyped-def]
    if out.shape != value.shape:
        raise ShapeError(WRONG_SHAPE)
    for index in np.ndindex(out.shape):
        out[index] = value[index]
