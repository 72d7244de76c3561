"""NumPy's functions that make, move or choose the entries of traced arrays.

A function of NumPy's that is written in Python, and has no handler anywhere, is traced through
its own source.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from chainsweep.compiler.graph import nodes as graph
from chainsweep.compiler.graph import tensors as t
from chainsweep.compiler.record.arrays import (
    Traced,
    asarray,
    elementwise,
    entries_of,
    from_parts,
    is_complex,
    is_logical,
    is_traced,
    parts_of,
    traced,
)
from chainsweep.compiler.record.dispatch import apply_ufunc, dispatch
from chainsweep.compiler.record.library.signatures import handles, takes_complex
from chainsweep.compiler.record.wrappers import deep, plain


@takes_complex
def move(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Let a function that only moves entries act on the tensors themselves."""
    if kwargs.get("order") in ("A", "K") and function in (np.ravel, np.reshape):
        raise ValueError(f"it has order={kwargs['order']!r}")  # its memory order may differ

    booleans = []

    def unwrap(leaf: Any) -> Any:
        booleans.append(isinstance(leaf, Traced) and leaf.logical)
        return entries_of(leaf) if is_traced(leaf) else plain(leaf)

    def example(leaf: Any) -> Any:
        return np.zeros(leaf.shape, asarray(leaf).dtype) if is_traced(leaf) else plain(leaf)

    def wrap(leaf: Any, like: Any) -> Any:
        if isinstance(leaf, list | tuple):
            return type(leaf)(map(wrap, leaf, like))
        if not isinstance(leaf, np.ndarray | np.inexact):
            return leaf
        if leaf.dtype not in (float, complex):
            raise TypeError(f"a parameter would be rounded to {leaf.dtype}")
        if is_complex(leaf) and t.varies(np.asarray(-leaf.imag)):  # a tag's sign has been flipped
            raise TypeError("it conjugates complex entries")
        if like.dtype == bool and function in (np.insert, np.pad):  # which cast what they add
            return traced(leaf) != 0
        return traced(leaf, like.dtype == bool)

    result = function(*deep(unwrap, args), **deep(unwrap, kwargs))
    # Tensors are all floats, so it takes a second call to show which results are booleans.
    like = function(*deep(example, args), **deep(example, kwargs)) if any(booleans) else result
    return wrap(result, like)


_function: Any
for _function in (
    *(np.reshape, np.ravel, np.transpose, np.matrix_transpose, np.swapaxes, np.moveaxis),
    *(np.squeeze, np.expand_dims, np.atleast_1d, np.atleast_2d, np.atleast_3d, np.broadcast_to),
    *(np.flip, np.fliplr, np.flipud, np.roll, np.tile, np.repeat, np.copy, np.real),
    *(np.insert, np.delete, np.append, np.full, sliding_window_view),
    *(np.diag, np.diagonal, np.diagflat, np.tril, np.triu, np.shape, np.ndim, np.size),
    *(np.concatenate, np.stack, np.hstack, np.vstack, np.dstack, np.column_stack, np.block),
    *(np.split, np.array_split, np.hsplit, np.vsplit, np.unstack, np.imag),
):
    handles(_function)(functools.partial(move, _function))
for _function in np.isposinf, np.isneginf, np.i0:
    handles(_function)(functools.partial(apply_ufunc, _function.__name__))


@handles(np.broadcast_arrays)
@takes_complex
def broadcast_arrays(*args: Any) -> tuple[Any, ...]:
    shape = np.broadcast_shapes(*(dispatch(np.shape, x) for x in args))
    return tuple(dispatch(np.broadcast_to, x, shape) for x in args)


@handles(np.rot90)
def rot90(m: Any, k: int = 1, axes: Any = (0, 1)) -> Any:
    return move(np.rot90, m, plain(k), axes)  # which would take a traced k for 3


@handles(np.pad)
@takes_complex
def pad(array: Any, pad_width: Any, mode: str = "constant", constant_values: Any = 0.0) -> Any:
    if mode not in ("constant", "edge", "wrap", "reflect", "symmetric"):
        raise ValueError(f"it has the mode {mode}")
    options = {"constant_values": constant_values} if mode == "constant" else {}
    return move(np.pad, array, pad_width, mode, **options)


@handles(np.asarray, np.asanyarray, np.asarray_chkfinite)
@takes_complex
def as_type(a: Any, dtype: Any = None, order: Any = None, copy: bool | None = None) -> Any:
    a = asarray(a)
    if dtype is not None and np.dtype(plain(dtype)) not in (a.dtype, np.dtype(object)):
        return a.astype(dtype)
    return a.copy() if copy else a


@handles(np.array)
@takes_complex
def array(a: Any, dtype: Any = None, *, copy: Any = True, order: Any = None, ndmin: int = 0) -> Any:
    a = as_type(a, dtype, copy=copy)
    return a.reshape((1,) * (ndmin - a.ndim) + a.shape)


handles(np.ascontiguousarray, np.asfortranarray)(functools.partial(array, copy=False, ndmin=1))


@handles(np.full_like)
@takes_complex
def full_like(a: Any, fill: Any, dtype: Any = None, order: Any = None, shape: Any = None) -> Any:
    a = a if isinstance(a, Traced) else asarray(a) if is_traced(a) else np.asarray(plain(a))
    return dispatch(np.full, a.shape if shape is None else shape, fill, dtype or a.dtype)


handles(np.zeros_like)(functools.partial(full_like, fill=0))
handles(np.ones_like)(functools.partial(full_like, fill=1))


@handles(np.result_type)
@takes_complex
def result_type(*args: Any) -> Any:
    return np.result_type(*(asarray(x).dtype if is_traced(x) else plain(x) for x in args))


@handles(np.copyto)
@takes_complex
def copyto(dst: Any, src: Any, *, where: Any = True) -> None:
    dst[...] = choose(where, src, dst)


@handles(np.where)
@takes_complex
def choose(condition: Any, x: Any, y: Any) -> Any:
    if is_complex((x, y)):
        return from_parts(*map(functools.partial(choose, condition), parts_of(x), parts_of(y)))
    logical = is_logical(x) and is_logical(y)
    return elementwise(graph.where, condition, x, y, logical=logical)


@handles(np.select)
@takes_complex
def select(condlist: Any, choicelist: Any, default: Any = 0.0) -> Any:
    for condition, choice in zip(condlist[::-1], choicelist[::-1], strict=True):
        default = choose(condition, choice, default)
    return default


@handles(np.clip)
def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    for name, bounds in ("maximum", (a_min, min)), ("minimum", (a_max, max)):
        for bound in bounds:
            a = a if bound is None else apply_ufunc(name, a, bound)
    return a


@handles(np.nan_to_num)
def nan_to_num(
    x: Any, copy: Any = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    x, largest = asarray(x), np.finfo(float).max
    if is_logical(x):
        return x.copy() if copy else x
    infinite = [largest if posinf is None else posinf, -largest if neginf is None else neginf]
    result = select([x != x, x == math.inf, x == -math.inf], [nan, *infinite], x)
    if copy or not x.ndim:
        return result
    x[...] = result
    return x


@handles(np.round, np.around)
def round_(a: Any, decimals: int = 0) -> Any:
    return apply_ufunc("rint", asarray(a) * 10.0**decimals) / 10.0**decimals
