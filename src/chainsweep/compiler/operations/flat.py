"""How a routine on flat arrays is defined, whose body is one of those in `compiler/linalg/`."""

import ctypes
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from chainsweep.compiler.derive.reverse import Cotangents
from chainsweep.compiler.emit import machine
from chainsweep.compiler.emit.module import EntryWriter
from chainsweep.compiler.emit.routines import routine_text
from chainsweep.compiler.graph import tensors as t
from chainsweep.compiler.graph.nodes import CURRENT, Node, immutable
from chainsweep.compiler.graph.operation import Routine
from chainsweep.compiler.graph.tensors import Tensor
from chainsweep.compiler.operations.matrices import place


class Reversal(NamedTuple):
    """What a flat routine's VJP is given, before the operands."""

    bar: Tensor  # the cotangent of the result
    node: Node
    arguments: tuple[Any, ...]  # with a node in place of each tensor
    finite: Callable[[Tensor], Tensor]  # as for `matrix_routine`
    cotangents: Cotangents
    cost: int


def flat_routine(
    name: str, code: Callable[..., None], vjp: Callable[..., Sequence[Tensor | None]] | None = None
) -> Callable[..., Node]:
    """Define a routine, and return `record(size, cost, *arguments, operands)`, which calls it.

    `size` counts its result and its scratch space. Each argument is a tensor, a node, a table of
    integers or an integer. `vjp(reversal, *operands)` gives the cotangent of each operand. These
    need not be arguments: a solver reads a factor, but is differentiated by the matrix.
    """

    def record(size: int, cost: int, *arguments: Any, operands: Sequence[Tensor] = ()) -> Node:
        passed = tuple(map(_passed, arguments))
        inputs = tuple(x for x in passed if isinstance(x, Node))
        if all(x.op == "constant" for x in inputs):
            return _stored(_evaluated(name, code, size, passed))
        value = tuple(map(immutable, operands)), passed, int(cost)
        return CURRENT.get().node(name, inputs, max(int(size), 2), value)

    def pass_on(cotangents: Cotangents, node: Node) -> None:
        assert vjp is not None
        (bar, _, guard, masked), (operands, arguments, cost) = (
            cotangents.as_tensor(node),
            node.value,
        )
        finite = cotangents.finite if masked else np.asarray
        bars = vjp(Reversal(bar, node, arguments, finite, cotangents, cost), *operands)
        for operand, result in zip(operands, bars, strict=True):
            if result is not None:
                cotangents.distribute(operand.reshape(-1), result.reshape(-1), guard, masked)

    Routine(
        name,
        vjp=vjp and pass_on,
        code=code,
        arguments=_arguments,
        unbounded=True,
        cost=lambda node: node.value[2],
    )
    return record


def leading(node: Node, *shape: int) -> Tensor:
    """The first entries of a routine's result."""
    size = int(np.prod(shape))
    return t.tensor_of(node.graph.slice(node, 0, size), size).reshape(shape)


def _stored(tensor: Tensor) -> Node:
    """A node that starts with a tensor's entries."""
    node, (start, *_) = place(tensor.reshape(1, -1), by_rows=True)
    return node.graph.slice(node, start, tensor.size) if start else node


def _passed(argument: Any) -> Any:
    if isinstance(argument, np.ndarray):
        return _stored(argument) if argument.dtype == np.float64 else immutable(argument)
    return argument if isinstance(argument, Node) else int(argument)


def _arguments(writer: EntryWriter, node: Node) -> list[str]:
    def text(argument: Any) -> str:
        if isinstance(argument, Node):
            return writer.address(argument)
        return f"i64 {argument}" if isinstance(argument, int) else writer.table(argument)

    return list(map(text, (node, *node.value[1])))


def _evaluated(name: str, code: Callable[..., None], size: int, passed: tuple[Any, ...]) -> Tensor:
    """Run a routine on constants, so that a constant matrix is factorised only once."""
    out = np.zeros(size)
    given = [np.asarray(x.value) if isinstance(x, Node) else x for x in passed]
    given = [out, *(x.astype(np.int32) if np.ndim(x) and x.dtype.kind == "i" else x for x in given)]
    kinds = tuple("i64" if isinstance(x, int) else "ptr" for x in given)
    text = "\n".join(routine_text(name, code, kinds)).replace("define internal", "define")
    function = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * len(given))(machine.address(text, name))
    function(*(x if isinstance(x, int) else x.ctypes.data for x in given))
    return out
