"""Indices that depend on the parameters: how they are made, and how they read and set arrays.

Such an index is an ordinary traced value whose entries are whole numbers. It has no slope.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from chainsweep.compiler.graph.nodes import CURRENT, refuse
from chainsweep.compiler.graph.tensors import Tensor, varies
from chainsweep.compiler.operations import lookups
from chainsweep.compiler.record.arrays import (
    Traced,
    TracedSelection,
    as_tensor,
    asarray,
    entrywise,
    is_logical,
    is_traced,
    traced,
)
from chainsweep.compiler.record.dispatch import FAILURES, apply_ufunc, fail_where, run_handler
from chainsweep.compiler.record.library.numpy_functions import choose, clip, move
from chainsweep.compiler.record.library.reductions import largest, smallest
from chainsweep.compiler.record.library.signatures import handles, takes_complex
from chainsweep.compiler.record.views import following
from chainsweep.compiler.record.wrappers import plain

MOST_ASSIGNED = 256


def _axes_of(parts: tuple[Any, ...], ndim: int) -> list[int]:
    """The axis at which each part of an index starts."""
    widths = [0 if x is None or x is ... else np.ndim(x) if is_logical(x) else 1 for x in parts]
    widths = [ndim - sum(widths) if x is ... else n for x, n in zip(parts, widths, strict=True)]
    return np.cumsum([0, *widths[:-1]]).tolist()


def gathered(array: Any, *parts: Any) -> Any:
    """`array[parts]`, for indices that are in range and not negative. NumPy lays out the result."""
    tensor = as_tensor(array)
    if not is_traced(parts):
        return traced(tensor[plain(parts)], is_logical(array))
    axes = _axes_of(parts, tensor.ndim)
    varying = {at: asarray(x) for at, x in enumerate(parts) if is_traced(x)}
    zeros = [np.zeros(varying[k].shape, int) if k in varying else x for k, x in enumerate(parts)]
    zeros = plain(zeros)
    places = np.arange(tensor.size).reshape(tensor.shape)[tuple(zeros)]
    for at, index in varying.items():
        before, after = tensor.shape[: axes[at]], tensor.shape[axes[at] + 1 :]
        steps = as_tensor(index * math.prod(after)).reshape(-1, *[1] * len(after))
        spread = np.broadcast_to(steps, (*before, index.size, *after))
        each = np.arange(index.size).reshape(index.shape)
        places = places + traced(spread[(*zeros[:at], each, *zeros[at + 1 :])])
    return traced(lookups.lookup(tensor, as_tensor(places)), is_logical(array))


def _check_range(index: Any, size: int) -> None:
    outside = np.logical_not((index >= -size) & (index < size))
    fail_where(outside, IndexError(f"an index is out of bounds for an axis with size {size}"))


def _from_start(index: Any, size: int) -> Any:
    return choose(index < 0, index + size, index)


def item(array: Traced, index: Any) -> Any:
    """`array[index]`, which raises `IndexError` where Python would."""
    parts = list(index) if isinstance(index, tuple) else [index]
    examples = tuple(0 if is_traced(x) else x for x in parts)
    for at, axis in enumerate(_axes_of(examples, array.ndim)):
        if is_traced(parts[at]):
            if is_logical(parts[at]):
                refuse("a mask depends on the parameters, and is not of the array's own shape")
            part, size = asarray(parts[at]), array.shape[axis]
            if not CURRENT.get().in_handler:
                _check_range(part, size)
            parts[at] = _from_start(part, size)
    masked = any(type(x) is TracedSelection for x in parts)
    if masked and len(parts) != array.ndim:
        refuse("rows are picked by indices that a mask on the parameters has cut")

    result = run_handler("an index", entrywise, functools.partial(gathered, array), *parts)
    is_view = type(result) is Traced and not any(isinstance(x, Traced) and x.ndim for x in parts)
    return viewed(array, *parts) if is_view else result


def viewed(array: Traced, *parts: Any) -> Traced:
    """As `gathered`, but a write to the array or to the result reaches the other."""

    def write(copy: Tensor) -> None:
        array[parts] = Traced(copy, is_logical(array))

    tensor = following(array.tensor, lambda: gathered(array, *parts).tensor, write)
    return Traced(tensor, is_logical(array))


def replaced(array: Traced, index: Any, value: Any) -> Any:
    """What `array[index] = value` leaves. Each entry that it sets costs a pass over the array."""
    if array.size > MOST_ASSIGNED:
        refuse(
            f"an array of over {MOST_ASSIGNED} entries is assigned to "
            "by an index that depends on the parameters"
        )
    every = np.arange(float(array.size)).reshape(array.shape)
    places = as_tensor(item(Traced(every), index))
    entries = as_tensor(asarray(value) != 0 if is_logical(array) else value)
    for place, entry in np.broadcast(places, np.broadcast_to(entries, places.shape)):
        array = choose(traced(place) == every, traced(entry, is_logical(array)), array)
    return array


setattr(Traced, "_looked_up", item)  # noqa: B010
setattr(Traced, "_replaced", replaced)  # noqa: B010


@handles(np.take)
@takes_complex
def take(a: Any, indices: Any, axis: int | None = None, *, mode: str = "raise") -> Any:
    if not is_traced(indices):
        return move(np.take, a, indices, axis, mode=mode)
    a, indices = asarray(a).ravel() if axis is None else asarray(a), asarray(indices) * 1
    axis = normalize_axis_index(axis or 0, a.ndim)
    size = a.shape[axis]
    by_mode = {"raise": indices, "clip": clip(indices, 0, size - 1), "wrap": indices % size}
    return item(a, (*[slice(None)] * axis, by_mode[mode])).copy()


@handles(np.take_along_axis)
@takes_complex
def take_along_axis(arr: Any, indices: Any, axis: int | None = -1) -> Any:
    if not is_traced(indices):
        return move(np.take_along_axis, arr, indices, axis)
    arr = asarray(arr).ravel() if axis is None else asarray(arr)
    parts: list[Any] = list(np.indices(arr.shape, sparse=True))
    parts[axis or 0] = indices
    return item(arr, tuple(parts))


def _taken(
    _: Any, a: Any, indices: Any, axis: Any = None, out: Any = None, mode: str = "raise"
) -> None:
    if is_traced(indices) and mode == "raise":
        _check_range(asarray(indices), asarray(a).size if axis is None else asarray(a).shape[axis])


FAILURES["numpy.take"] = _taken
FAILURES["numpy.take_along_axis"] = lambda y, arr, indices, axis=-1: _taken(y, arr, indices, axis)


@handles(np.searchsorted)
def searchsorted(a: Any, v: Any, side: str = "left") -> Any:
    if side not in ("left", "right") or asarray(a).ndim != 1:
        raise ValueError("its side is unknown, or its table is not a vector")
    found = entrywise(lambda x: traced(lookups.search(as_tensor(a), as_tensor(x), side)), v)
    return found if is_traced(found) else found.astype(int)  # as in an empty table


@handles(np.digitize)
def digitize(x: Any, bins: Any, right: bool = False) -> Any:
    bins, side = asarray(bins), "left" if right else "right"
    falling = bins[-1] < bins[0]
    found = searchsorted(choose(falling, bins[::-1], bins), x, side)
    return choose(falling, len(bins) - found, found)


@handles(np.argsort)
def argsort(a: Any, axis: int | None = -1) -> Any:
    tensor = as_tensor(a).reshape(-1) if axis is None else as_tensor(a)
    return traced(np.apply_along_axis(_order, axis or 0, tensor))


def _order(line: Tensor) -> Tensor:
    return lookups.order(line) if varies(line) else np.argsort(line, kind="stable").astype(float)


def _place_of(extreme: Callable[..., Any]) -> Callable[..., Any]:
    def first_place(a: Any, axis: int | None = None, *, keepdims: Any = False) -> Any:
        a = asarray(a)
        places = np.arange(a.size).reshape(a.shape) if axis is None else np.indices(a.shape)[axis]
        is_extreme = (a == extreme(a, axis, keepdims=True)) | apply_ufunc("isnan", a)
        return smallest(choose(is_extreme, places, a.size), axis, keepdims=keepdims)

    return first_place


handles(np.argmax)(_place_of(largest))
handles(np.argmin)(_place_of(smallest))
