"""Record a call of a `primitive`: split its arguments, and learn the shapes of its results."""

import contextvars
import math
import warnings
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from types import CellType, FunctionType, MethodType
from typing import Any

import numpy as np

from chainsweep.compiler.graph import tensors as t
from chainsweep.compiler.graph.nodes import refuse
from chainsweep.compiler.operations.python import PythonCall, Shape, send, split
from chainsweep.compiler.record.arrays import as_tensor, asarray, is_traced, traced, wrapped
from chainsweep.compiler.record.exceptions import FAIL
from chainsweep.compiler.record.paths import reached
from chainsweep.compiler.record.sandbox import SANDBOX, Globals
from chainsweep.compiler.record.wrappers import ATOMS

# Those of the recording that is being made, by a key that is equal for equal calls.
CALLS: contextvars.ContextVar[dict[Hashable, tuple[int, PythonCall]]]
CALLS = contextvars.ContextVar("calls")


def record_call(
    function: Any, vjp: Any, shape: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]
) -> Any:
    title = f"the primitive {getattr(function, '__name__', type(function).__name__)}"
    varying = {at: asarray(x) for at, x in enumerate(arguments) if is_traced(x)}
    fixed = tuple(None if at in varying else x for at, x in enumerate(arguments))
    original = partial(SANDBOX.get().original, owner=title)
    given = function, vjp, fixed, keywords
    function, vjp, fixed, keywords = original(given)
    if not varying:
        return wrapped(_untraced(partial(function, *fixed, **keywords)))
    kinds = {at: (x.shape, x.dtype) for at, x in varying.items()}
    if (key := _key((given, kinds, shape), original)) not in (calls := CALLS.get()):
        call = PythonCall(title, function, vjp, fixed, keywords, kinds)
        calls[key] = len(calls), _with_shapes(call, original(shape))
    number, call = calls[key]
    message = [np.array([number, 0.0, t.entry_of(reached())]), *map(as_tensor, varying.values())]
    found = send(np.concatenate(message, axis=None), sum(map(math.prod, call.results)))
    FAIL.get()(t.number_at(found[-1]), RuntimeError(f"{title} has raised an exception"))
    results = tuple(traced(part.copy()) for part in split(found, call.results))
    return results if call.gives_tuple else results[0]


def _untraced(work: Callable[[], Any]) -> Any:
    """Outside the trace's context, a primitive that it calls is a plain function."""
    return contextvars.Context().run(np.errstate(all="ignore")(work))


def _key(value: Any, original: Callable[[Any], Any], outer: tuple[Any, ...] = ()) -> Hashable:
    """Each path through a model has its own copies, and makes its inner functions anew."""
    if isinstance(value, FunctionType) and isinstance(value.__globals__, Globals):
        cells = [x.cell_contents for x in value.__closure__ or () if x != CellType()]
        held = () if value in outer else (cells, value.__defaults__, value.__kwdefaults__)
        return value.__code__, _key(held, original, (*outer, value))
    if isinstance(value, Mapping | list | tuple):
        items = value.items() if isinstance(value, Mapping) else value
        return tuple(_key(item, original, outer) for item in items)
    if isinstance(value, partial):
        return _key((value.func, value.args, value.keywords), original, outer)
    if isinstance(value, MethodType):
        return _key((value.__func__, value.__self__), original, outer)
    if isinstance(value := original(value), np.ndarray):
        return value.shape, value.dtype, value.tobytes()
    if type(value) in ATOMS or isinstance(value, np.generic):
        return type(value).__name__, value
    return id(value)  # the call holds the object, so that no other gets its id


def _examples(shape: Shape) -> Iterator[np.ndarray]:
    """Arguments that most functions take: inside (0, 1), and positive definite if square."""
    size, is_square = math.prod(shape), len(shape) > 1 and shape[-1] == shape[-2]
    rising = np.linspace(0.3, 0.7, size).reshape(shape)
    yield 0.9 * np.eye(shape[-1]) + np.full(shape, 0.1) if is_square else rising
    yield np.full(shape, 1 / (shape or [2])[-1])  # shares of a whole
    yield 2 + 10 * rising


def _with_shapes(call: PythonCall, stated: Any) -> PythonCall:
    if stated is not None:
        shapes = stated if (gives_tuple := isinstance(stated, list)) else [stated]
        results = [np.broadcast_shapes(shape) for shape in shapes]
        return replace(call, results=results, gives_tuple=gives_tuple)
    failure = None
    for parts in zip(*(_examples(shape) for shape, _ in call.traced.values()), strict=True):
        arguments = call.given(np.concatenate(parts, axis=None))
        try:
            with warnings.catch_warnings(action="ignore"):
                result = _untraced(partial(call.function, *arguments, **call.keywords))
        except Exception as error:
            failure = failure or f"{type(error).__name__}: {error}"
            continue
        arrays = list(map(np.asarray, result if isinstance(result, tuple) else [result]))
        if any(x.dtype.kind not in "biuf" or not x.size for x in arrays):
            refuse(f"{call.title} must give real numbers, but gave {result!r:.60}")
        shapes = [x.shape for x in arrays]
        return replace(call, results=shapes, gives_tuple=isinstance(result, tuple))
    return refuse(f"{call.title} fails on made-up arguments ({failure}); give its result's `shape`")
