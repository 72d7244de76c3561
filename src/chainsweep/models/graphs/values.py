"""What the evaluators of all graphs share.

A value is a NumPy array of its own type if it is constant. Otherwise it is the tracer's stand-in,
which holds doubles or booleans, so a whole number that depends on the parameters is a double.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from chainsweep.compiler.graph.nodes import CURRENT, refuse, with_slopes
from chainsweep.compiler.record.arrays import asarray, elementwise, is_logical, is_traced
from chainsweep.compiler.record.dispatch import dispatch, run_handler
from chainsweep.compiler.record.stand_ins import FunctionStandIn
from chainsweep.compiler.record.wrappers import plain

Rule = Callable[..., Any]


def applied(name: str, rule: Rule, *operands: Any, **options: Any) -> Any:
    """Follow a rule. As in the libraries, a failed factorisation gives NaN and raises nothing."""
    graph = CURRENT.get()
    outer, graph.in_handler = graph.in_handler, False  # so that the innermost operation is named
    try:
        return run_handler(f"the operation {name}", lambda: rule(*operands, **options))
    finally:
        graph.in_handler = outer


def not_covered(name: str) -> NoReturn:
    refuse(f"the operation {name} is not covered")


def call(function: Rule, *args: Any, **options: Any) -> Any:
    """Call a function of NumPy's or SciPy's that would not notice a stand-in by itself."""
    return FunctionStandIn(function)(*args, **options)


def namesakes(module: Any, names: str) -> dict[str, Rule]:
    """For each of some words, the module's function of that name in lower case."""
    return {name: getattr(module, name.lower()) for name in names.split()}


def typed(value: Any, dtype: Any) -> Any:
    """A result in the type that its graph gives it. One that varies is never cut to 32 bits."""
    if not is_traced(value):
        return np.asarray(plain(value)).astype(dtype, copy=False)
    value, kind = asarray(value), np.dtype(dtype).kind
    if kind == "b":
        return value if is_logical(value) else value != 0
    if kind == "c":
        return value.astype(complex)
    return value.astype(float) if is_logical(value) else value


def converted(value: Any, dtype: Any) -> Any:
    is_cut = is_traced(value) and np.dtype(dtype).kind in "iu" and not is_logical(value)
    return typed(np.trunc(value) if is_cut else value, dtype)


def without_slope(value: Any) -> Any:
    if not is_traced(value) or is_logical(value):
        return value
    return elementwise(with_slopes, value)


def joined(values: Sequence[Any]) -> Any:
    """Their entries, end to end."""
    return np.concatenate([np.ravel(value) for value in values])


def item(array: Any, index: Any) -> Any:
    return (asarray(array) if is_traced(index) else array)[index]


def places_of(array: Any) -> Any:
    return np.arange(math.prod(array.shape)).reshape(array.shape)


def scattered(array: Any, places: Any, updates: Any, adds: bool) -> Any:
    """A copy, with updates put or added at flat places. Those at -1 are dropped."""
    flat, updates = np.ravel(array), np.ravel(np.broadcast_to(updates, np.shape(places)))
    places = np.ravel(places)
    if is_traced(places):
        hits = places == np.arange(len(flat))[:, None]
        if adds:
            result = flat + np.where(hits, updates, 0).sum(1)
        else:
            last = np.where(hits, np.arange(len(places)), 0).max(1)
            result = np.where(hits.any(1), item(updates, last) if last.size else updates, flat)
        return np.reshape(result, array.shape)
    places = np.asarray(plain(places), np.int64)
    places, updates = places[places >= 0], updates[places >= 0]
    if adds and len(np.unique(places)) < len(places):
        result = flat + dispatch(np.bincount, places, updates, len(flat))
    else:
        order = np.arange(len(flat))
        order[places] = len(flat) + np.arange(len(places))
        result = np.concatenate([flat, flat[places] + updates if adds else updates])[order]
    return np.reshape(result, array.shape)


def batched(rule: Rule, operands: Sequence[Any], lead: int) -> list[Any]:
    """Follow a rule, which gives a list, for each place in the operands' first `lead` axes."""
    shape = np.broadcast_shapes(*(x.shape[:lead] for x in operands))
    operands = [np.broadcast_to(x, shape + x.shape[lead:]) for x in operands]
    results = [rule(*(x[at] for x in operands)) for at in np.ndindex(shape)]
    return [
        np.reshape(np.stack(column), shape + np.shape(column[0]))
        for column in zip(*results, strict=True)
    ]
