"""NumPy's functions that combine the entries along an axis of a traced array."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view

from chainsweep.compiler.graph import nodes as graph
from chainsweep.compiler.graph import tensors as t
from chainsweep.compiler.operations import matrices
from chainsweep.compiler.record.arrays import (
    TracedSelection,
    as_tensor,
    asarray,
    elementwise,
    is_logical,
    traced,
)
from chainsweep.compiler.record.dispatch import apply_ufunc, dispatch
from chainsweep.compiler.record.library.numpy_functions import broadcast_arrays, choose
from chainsweep.compiler.record.library.signatures import handles
from chainsweep.compiler.record.ufuncs import bounded_exp
from chainsweep.compiler.record.wrappers import plain

MAX_SORTED = 32


def _axes(axis: Any, ndim: int) -> tuple[int, ...]:
    return tuple(range(ndim)) if axis is None else normalize_axis_tuple(plain(axis), ndim)


def _reduction(op: str, neutral: float) -> Callable[..., Any]:
    def reduce(
        a: Any, axis: Any = None, *, keepdims: Any = False, initial: Any = None, where: Any = True
    ) -> Any:
        if type(a) is TracedSelection:
            a, axis = a.filled(neutral), None
        tensor = as_tensor(a if where is True else choose(where, a, neutral))
        axes = _axes(axis, tensor.ndim)
        result = t.reduce(op, tensor, axes)
        reduced = traced(np.expand_dims(result, axes) if keepdims else result)
        return reduced if initial is None else elementwise(t.COMBINE[op], reduced, initial)

    return reduce


total = handles(np.sum)(_reduction("sum", 0.0))
product = handles(np.prod)(_reduction("prod", 1.0))
_largest = _reduction("max", -math.inf)


def _extreme(sign: float) -> Callable[..., Any]:
    def extreme(
        a: Any, axis: Any = None, *, keepdims: Any = False, initial: Any = None, where: Any = True
    ) -> Any:
        start = None if initial is None else sign * initial
        result = sign * _largest(
            sign * asarray(a), axis, keepdims=keepdims, initial=start, where=where
        )
        return result != 0 if is_logical(a) else result

    return extreme


largest = handles(np.max, np.amax)(_extreme(1.0))
smallest = handles(np.min, np.amin)(_extreme(-1.0))


@handles(np.count_nonzero)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: Any = False, where: Any = True) -> Any:
    return total(a if is_logical(a) else asarray(a) != 0, axis, keepdims=keepdims, where=where)


@handles(np.any)
def any_(a: Any, axis: Any = None, **options: Any) -> Any:
    return count_nonzero(a, axis, **options) > 0


@handles(np.all)
def all_(a: Any, axis: Any = None, **options: Any) -> Any:
    return count_nonzero(apply_ufunc("logical_not", a), axis, **options) < 1


def _count(a: Any, axis: Any, keepdims: Any, where: Any) -> Any:
    if where is not True:
        return total(dispatch(np.broadcast_to, where, a.shape), axis, keepdims=keepdims)
    return a.size if axis is None else math.prod(a.shape[at] for at in _axes(axis, a.ndim))


@handles(np.mean)
def mean(a: Any, axis: Any = None, *, keepdims: Any = False, where: Any = True) -> Any:
    sums = total(a, axis, keepdims=keepdims, where=where)
    return sums / _count(asarray(a), axis, keepdims, where)


@handles(np.var)
def var(
    a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: Any = False, where: Any = True
) -> Any:
    a = asarray(a)
    squares = (a - mean(a, axis, keepdims=True, where=where)) ** 2
    freedom = dispatch(np.maximum, _count(a, axis, keepdims, where) - ddof, 0)
    return total(squares, axis, keepdims=keepdims, where=where) / freedom


@handles(np.std)
@functools.wraps(var)
def std(*args: Any, **options: Any) -> Any:
    return var(*args, **options) ** 0.5


@handles(np.nansum)
@functools.wraps(total)
def nansum(a: Any, *args: Any, **options: Any) -> Any:
    return total(choose(apply_ufunc("isnan", a), 0.0, a), *args, **options)


@handles(np.nanmean)
def nanmean(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    known = ~apply_ufunc("isnan", a)
    return nansum(a, axis, keepdims=keepdims) / total(known, axis, keepdims=keepdims)


@handles(np.allclose)
def allclose(a: Any, b: Any, **options: Any) -> Any:
    return all_(dispatch(np.isclose, a, b, **options))  # NumPy's own would branch


@handles(np.trace)
def trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    return total(asarray(a).diagonal(offset, axis1, axis2), -1)


def _running(name: str, a: Any, axis: int | None = None) -> Any:
    """The partial results of a ufunc's reduction."""
    if axis is None:
        a, axis = asarray(a).ravel(), 0
    tensor = np.moveaxis(as_tensor(a), axis, -1)
    if name == "add" and tensor.shape[-1] > t.SHORT and tensor.size:
        result = matrices.cumsum(tensor.reshape(-1, tensor.shape[-1])).reshape(tensor.shape)
        return traced(np.moveaxis(result, -1, axis))
    logical = name.startswith(("logical", "bitwise")) or (
        is_logical(a) and name in ("maximum", "minimum")
    )
    layers = traced(np.moveaxis(tensor, -1, 0))
    layers = layers != 0 if logical else layers
    partial = list(itertools.accumulate(layers, functools.partial(apply_ufunc, name)))
    return traced(np.moveaxis(as_tensor(partial), 0, axis), logical)


handles(np.cumsum)(functools.partial(_running, "add"))
handles(np.cumprod)(functools.partial(_running, "multiply"))
handles(np.ufunc.accumulate)(lambda ufunc, a, axis=0: _running(ufunc.__name__, a, axis))


def shift_for_exp(a: Any, axis: Any) -> Any:
    """The largest entries, or zero where they are not finite. It cancels, so it has no slope."""

    def shift(top: graph.Node) -> graph.Node:
        return graph.with_slopes(graph.where(abs(top) < math.inf, top, 0.0))

    return elementwise(shift, largest(a, axis, keepdims=True))


def logsumexp(a: Any, axis: Any = None, b: Any = None, keepdims: bool = False) -> Any:
    if b is not None:
        a, b = broadcast_arrays(a, b)
        a = choose(b == 0, -math.inf, a)
    tensor = as_tensor(a)
    axes = _axes(axis, tensor.ndim)
    if b is None and len(axes) == 1 and tensor.shape[axes[0]] == 2:  # one exponential, not two
        result = apply_ufunc("logaddexp", *map(traced, np.split(tensor, 2, axes[0])))
    else:
        shift = shift_for_exp(a, axes)
        terms = elementwise(bounded_exp, traced(tensor) - shift)
        result = apply_ufunc("log", total(terms if b is None else terms * b, axes, keepdims=True))
        result = result + shift
    return result if keepdims else traced(as_tensor(result).squeeze(axes))


REDUCTIONS: dict[np.ufunc, Any] = {np.add: np.sum, np.multiply: np.prod, np.maximum: np.max}
REDUCTIONS |= {np.minimum: np.min, np.logical_and: np.all, np.logical_or: np.any}


@handles(np.ufunc.reduce)
def ufunc_reduce(ufunc: np.ufunc, a: Any, axis: Any = 0, **options: Any) -> Any:
    if ufunc is np.logaddexp:
        return logsumexp(a, axis, **options)
    if ufunc not in REDUCTIONS:
        raise TypeError(f"only that of logaddexp, {', '.join(x.__name__ for x in REDUCTIONS)} is")
    return dispatch(REDUCTIONS[ufunc], a, axis, **options)


@handles(np.ufunc.outer)
def ufunc_outer(ufunc: np.ufunc, a: Any, b: Any) -> Any:
    a, b = asarray(a), asarray(b)
    return apply_ufunc(ufunc.__name__, a.reshape(a.shape + (1,) * b.ndim), b)


@handles(np.bincount)
def bincount(x: Any, weights: Any, minlength: int = 0) -> Any:
    groups = np.asarray(plain(x), np.int64)
    return traced(
        t.accumulate(as_tensor(weights), groups, len(np.bincount(groups, None, minlength)))
    )


@handles(np.ufunc.at)
def add_at(ufunc: np.ufunc, a: Any, indices: Any, b: Any) -> None:
    if ufunc not in (np.add, np.subtract):
        raise TypeError("only add.at and subtract.at are")
    groups = np.arange(a.size).reshape(a.shape)[plain(indices)]
    terms = np.broadcast_to(as_tensor(b), groups.shape)
    sums = t.accumulate(terms.reshape(-1), groups.reshape(-1), a.size).reshape(a.shape)
    a[...] = apply_ufunc(ufunc.__name__, a, traced(sums))


@handles(np.ufunc.reduceat)
def reduceat(ufunc: np.ufunc, a: Any, indices: Any) -> Any:
    a, starts = asarray(a), np.asarray(plain(indices))
    if ufunc is not np.add or a.ndim != 1 or (np.diff(starts) <= 0).any():
        raise TypeError("only add.reduceat along a vector, at rising indices, is")
    lengths = np.diff(starts, append=len(a))
    return bincount(np.repeat(np.arange(len(starts)), lengths), a[starts[0] :])


@handles(np.sort)
def sort(a: Any, axis: int | None = -1) -> Any:
    """By exchanges of neighbours, which need no branch."""
    if axis is None:
        a, axis = asarray(a).ravel(), 0
    layers = list(traced(np.moveaxis(as_tensor(a), axis, 0)))
    if len(layers) > MAX_SORTED:
        raise ValueError(f"it has more than {MAX_SORTED} entries")
    for turn in range(len(layers)):
        for at in range(turn % 2, len(layers) - 1, 2):
            low, high = layers[at : at + 2]
            swap = (high < low) | (low != low)
            layers[at : at + 2] = choose(swap, high, low), choose(swap, low, high)
    return traced(np.moveaxis(as_tensor(layers), 0, axis), is_logical(a))


@handles(np.median)
def median(a: Any, axis: Any = None) -> Any:
    tensor = as_tensor(a)
    axes = _axes(axis, tensor.ndim)
    tensor = np.moveaxis(tensor, axes, range(len(axes)))
    ordered = sort(traced(tensor.reshape(-1, *tensor.shape[len(axes) :])), 0)
    middle = mean(ordered[[(len(ordered) - 1) // 2, len(ordered) // 2]], 0)
    return choose(ordered[-1] != ordered[-1], math.nan, middle)


@handles(np.linspace)
def linspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True) -> Any:
    shares = np.linspace(0, 1, num, endpoint)
    start = asarray(start)
    return start + ufunc_outer(np.multiply, shares, asarray(stop) - start)


def sums_of_products(tensor: t.Tensor, *factors: Any) -> Any:
    """The stand-in for such sums. If all the factors are booleans, NumPy's sum is an `or`."""
    return traced(tensor) != 0 if is_logical(factors) else traced(tensor)


@handles(np.convolve)
def convolve(a: Any, v: Any, mode: str = "full") -> Any:
    short, long = sorted((as_tensor(a), as_tensor(v)), key=len)
    windows = sliding_window_view(np.pad(long, len(short) - 1), len(short))
    cut = {"full": 0, "same": (len(short) - 1) // 2, "valid": len(short) - 1}[mode]
    length = {"full": len(windows), "same": len(long), "valid": len(long) - cut}[mode]
    sums = matrices.matmul(windows[cut : cut + length], short[::-1, None])[:, 0]
    return sums_of_products(sums, a, v)
