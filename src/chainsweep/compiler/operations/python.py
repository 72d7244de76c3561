"""The operation behind `primitive`: a call of plain Python, and of its derivative.

Its one operand is a message: which of the recording's calls it is, whether the VJP is wanted,
whether Python would get there at all, the arguments' entries, and then any cotangent.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from llvmlite import ir

from chainsweep.compiler import callbacks
from chainsweep.compiler.derive.reverse import Cotangents
from chainsweep.compiler.emit.module import EntryWriter
from chainsweep.compiler.graph import tensors as t
from chainsweep.compiler.graph.nodes import CURRENT, Node, immutable, refuse, where
from chainsweep.compiler.graph.operation import Routine
from chainsweep.compiler.graph.tensors import Tensor
from chainsweep.errors import ChainError

Shape = tuple[int, ...]

CALL, REVERSE, REACHED, ENTRIES = range(4)  # the places in a message
PYTHON_WORK = 250_000  # what a call of plain Python is counted as
STEP = 1e-5  # of a central difference, relative to the entry


@dataclass(frozen=True)
class PythonCall:
    """A primitive, with those of its arguments that depend on no parameter."""

    title: str
    function: Callable[..., Any]
    vjp: Callable[..., Any] | None
    arguments: tuple[Any, ...]  # None where one is traced
    keywords: Mapping[str, Any]
    traced: Mapping[int, tuple[Shape, np.dtype]]  # by position
    results: Sequence[Shape] = ()
    gives_tuple: bool = False

    def given(self, entries: Tensor) -> list[Any]:
        """All the arguments, with new arrays of some entries for those that are traced."""
        arguments, parts = (
            list(self.arguments),
            split(entries, [x for x, _ in self.traced.values()]),
        )
        for (at, (_, dtype)), part in zip(self.traced.items(), parts, strict=True):
            arguments[at] = part.astype(dtype)[()]
        return arguments

    def values(self, entries: Tensor) -> Tensor:
        result = self.function(*self.given(entries), **self.keywords)
        parts = [np.asarray(x, float) for x in (result if self.gives_tuple else [result])]
        if (shapes := [x.shape for x in parts]) != list(self.results):
            raise ChainError(f"{self.title} gave the shapes {shapes}, not {list(self.results)}")
        return np.concatenate(parts, axis=None)

    def pull_back(self, entries: Tensor, cotangent: Tensor) -> Tensor:
        if self.vjp is None:
            return self._by_differences(entries, cotangent)
        bars = tuple(x[()] for x in split(cotangent, self.results))
        arguments = self.given(entries)
        found = self.vjp(bars if self.gives_tuple else bars[0], *arguments, **self.keywords)
        if len(arguments) == 1 and not (isinstance(found, tuple | list) and len(found) == 1):
            found = [found]
        if not isinstance(found, tuple | list) or len(found) != len(arguments):
            raise ValueError(f"it must give a tuple of {len(arguments)}, one for each argument")
        parts = [_summed_to(found[at], shape, at) for at, (shape, _) in self.traced.items()]
        return np.concatenate(parts, axis=None)

    def _by_differences(self, entries: Tensor, cotangent: Tensor) -> Tensor:
        slopes, used = np.empty(len(entries)), cotangent != 0
        for at, entry in enumerate(entries):
            above, below = entries.copy(), entries.copy()
            above[at], below[at] = entry + np.array([STEP, -STEP]) * (abs(entry) or 1.0)
            change = self.values(above)[used] - self.values(below)[used]
            slopes[at] = np.sum(cotangent[used] * change) / (above[at] - below[at])
        return slopes


def split(entries: Tensor, shapes: Sequence[Shape]) -> list[Tensor]:
    parts, start = [], 0
    for shape in shapes:
        parts.append(entries[start : (start := start + math.prod(shape))].reshape(shape))
    return parts


def _summed_to(derivative: Any, shape: Shape, position: int) -> Tensor:
    """A derivative by an argument that was broadcast is summed back to its shape."""
    if derivative is None:
        raise ValueError(f"it gave None for argument {position + 1}, which depends on a parameter")
    array = np.asarray(derivative, float)
    extra = array.ndim - len(shape)
    if array.shape == shape or array.size == math.prod(shape) == 1:
        return array
    if extra < 0 or any(n not in (1, m) for n, m in zip(shape, array.shape[extra:], strict=True)):
        raise ValueError(
            f"it gave the shape {array.shape} for argument {position + 1}, not {shape}"
        )
    return array.sum((*range(extra), *(extra + k for k, n in enumerate(shape) if n == 1)))


def answer(calls: Sequence[PythonCall], message: Tensor, out: Tensor) -> None:
    """Write a call's results, and then whether it failed; or else its arguments' cotangents."""
    call, entries = calls[int(message[CALL])], message[ENTRIES:]
    out[:] = 0.0
    if not message[REACHED]:
        return
    if not message[REVERSE]:
        try:
            out[:-1] = math.nan if np.isnan(entries).any() else call.values(entries)
        except ChainError:
            raise
        except Exception:  # the density is NaN, so the whole model is asked why, in Python
            out[:-1], out[-1] = math.nan, 1.0
        return
    entries, cotangent = np.split(entries, [len(out) - 1])
    try:
        if cotangent.any():
            out[:-1] = math.nan if np.isnan(message).any() else call.pull_back(entries, cotangent)
    except (ArithmeticError, np.linalg.LinAlgError):
        out[:-1] = math.nan
    except Exception as error:
        raise ChainError(f"the vjp of {call.title}: {type(error).__name__}: {error}") from error


def send(message: Tensor, size: int) -> Tensor:
    """Record a call that gives so many numbers, and then its flag of failure."""
    graph = CURRENT.get()
    node = graph.node("call_python", (t.gather(message),), size + 1, immutable(message))
    return t.tensor_of(node)


def _vjp(cotangents: Cotangents, node: Node) -> None:
    message, (bar, _, guard, masked) = node.value, cotangents.as_tensor(node)
    if message[REVERSE]:
        refuse("a second derivative of a primitive is not covered")
    failed = t.number_at(t.tensor_of(node)[-1])
    is_wanted = t.number_at(message[REACHED]) & guard & ~failed
    entries, head = message[ENTRIES:], [message[CALL], 1.0, t.entry_of(is_wanted)]
    bars = send(np.concatenate([head, entries, bar[:-1]]), len(entries))[:-1]
    if masked:  # an entry that is not used may have made NaN of its zero cotangent
        bars = t.elementwise(lambda x: where(abs(x) < math.inf, x, 0.0), bars)
    cotangents.distribute(entries, bars, guard, masked)


def _arguments(writer: EntryWriter, node: Node) -> list[Any]:
    (message,) = node.inputs
    sizes = f"i64 {message.size}", f"i64 {node.size}"
    return [writer.address(message), sizes[0], writer.address(node), sizes[1], "ptr %memory"]


def _code(builder: ir.IRBuilder, *arguments: Any) -> None:
    values = [argument.value for argument in arguments]
    kind = ir.FunctionType(ir.DoubleType(), [value.type for value in values])
    raised = builder.load(values[-1])  # after an exception, Python must not be called again
    with builder.if_then(builder.fcmp_ordered("==", raised, raised.type(0.0))):
        builder.call(ir.Function(builder.module, kind, callbacks.symbol()), values)


Routine(
    "call_python",
    vjp=_vjp,
    code=_code,
    arguments=_arguments,
    unbounded=True,
    cost=lambda node: PYTHON_WORK,
)
