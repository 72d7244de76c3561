"""The operation behind `scan`. Its derivative is a second recursion, from the last row back."""

from typing import Any

import numpy as np

from chainsweep.compiler.derive.reverse import Cotangents, Scattered, Term
from chainsweep.compiler.derive.subprograms import swept
from chainsweep.compiler.emit.recursions import write_backward, write_forward
from chainsweep.compiler.graph import tensors as t
from chainsweep.compiler.graph.cost import cost_of
from chainsweep.compiler.graph.nodes import Node, immutable, where
from chainsweep.compiler.graph.operation import Control
from chainsweep.compiler.graph.recursions import Recursion, Rows
from chainsweep.compiler.graph.subprograms import Subprogram, joined
from chainsweep.compiler.graph.tensors import Tensor
from chainsweep.compiler.operations.matrices import place

Carries = dict[Node, tuple[Tensor, Tensor]]  # each argument's first value, and its next


def rows_of(matrix: Tensor) -> Rows:
    source, (start, stride, _) = place(matrix, by_rows=True)
    return Rows(source, start, stride)


def recursion(
    depth: int, carries: Carries, rows: dict[Node, Rows], outputs: list[Tensor], length: int
) -> Recursion:
    program = Subprogram((*carries, *rows), np.empty(0), depth)
    program = program.giving(*(following for _, following in carries.values()), *outputs)
    first = immutable(joined(first for first, _ in carries.values()))
    return Recursion(program, first, tuple(rows.values()), tuple(map(len, outputs)), length)


def _is_sparse(inner: Cotangents, node: Node) -> bool:
    """Whether a step reads little of a table, so that its cotangents are best listed by place."""
    return sum(len(part.tensor) for part in inner.scattered[node]) < node.size


class _Backward:
    """The recursion that carries cotangents back, and adds up those of the outer entries.

    Its last carry has the cotangents of `targets`. Its outputs are those of the rows in `read`, and
    then cotangents and their places for each of `tables`.
    """

    def __init__(self, forward: Recursion, bar: Tensor, masked: bool) -> None:
        program, (last_bars, output_bars) = forward.program, forward.parts(bar, forward.length)
        self.program, self.rows = program, forward.read
        handed = [self._argument(x.size) for x in forward.carried]
        seeds = joined([*(tensor for _, tensor in handed), *map(self._seed, output_bars)])
        inner, ends = swept(program, seeds, masked, keeps_table=_is_sparse)
        listed = [(x, part) for x in ends if x.op == "table" for part in inner.scattered[x]]
        bars = {x: inner.dense(x) for x in ends if x.op != "table"}
        self.carries: Carries = {
            argument: (last, bars.get(x, np.zeros(x.size)))
            for x, (argument, _), last in zip(forward.carried, handed, last_bars, strict=True)
        }
        outer = [self._add_up(x, bars[x]) for x in bars if x.depth < program.depth]
        read = [x for x, rows in forward.read.items() if x in bars and rows.source.op != "constant"]
        self.targets, self.read = joined([forward.first, *outer]), [self.rows[x] for x in read]
        self.tables = [table for table, _ in listed]
        outputs: list[Any] = [
            *(bars[x] for x in read),
            *(x for _, part in listed for x in part[:2]),
        ]
        self.recursion = recursion(program.depth, self.carries, self.rows, outputs, forward.length)

    def _argument(self, size: int) -> tuple[Node, Tensor]:
        self.program, tensor = self.program.extended(size)
        return self.program.arguments[-1], tensor

    def _seed(self, bars: Tensor) -> Tensor:
        """What a step takes from the cotangents of an output. Those of a sum are all the same."""
        if (bars.view(np.int64) == bars[0].view(np.int64)).all():
            return bars[0]
        argument, tensor = self._argument(bars.shape[1])
        self.rows[argument] = rows_of(bars)
        return tensor

    def _add_up(self, node: Node, bar: Tensor) -> Tensor:
        """Carry the sum of an outer node's cotangents. Gives the entries that have any."""
        terms = bar[used := bar.view(np.int64) != 0]
        for piece in terms.reshape(-1, 1) if t.is_unrolled(terms.shape) else [terms]:
            argument, before = self._argument(len(piece))
            self.carries[argument] = np.zeros(len(piece)), t.add(before, piece)
        return t.tensor_of(node)[used]

    def form(self) -> tuple[object, ...]:
        return self.recursion.program.arguments, self.targets.tobytes(), self.read, self.tables


def _vjp(cotangents: Cotangents, node: Node) -> None:
    """A step may make a NaN that nothing uses, such as the last carry. But masks take a third of
    the time, so the masked recursion is run only after the unmasked one has given a NaN.
    """
    (bar, _, guard, _), length, one = cotangents.as_tensor(node), node.value.length, node.graph.one
    quick, backward = (_Backward(node.value, bar, masked) for masked in (False, True))
    tries = [x.recursion for x in (quick, backward) if x.form() == backward.form()]
    inputs = dict.fromkeys([node, *(x for each in tries for x in each.inputs())])
    result = node.graph.node("scan_reverse", tuple(inputs), tries[0].size, tuple(tries))
    sums, stacked = backward.recursion.parts(t.tensor_of(result), length)
    cotangents.distribute(backward.targets, joined(sums), guard, masked=True)
    matrices = iter(stacked)
    for (source, start, stride), matrix in zip(backward.read, matrices, strict=False):
        if source.size == matrix.size > t.SHORT and (start, stride) == (0, matrix.shape[1]):
            cotangents.terms[source].append(Term(one, t.vector_at(matrix.ravel()), guard, True))
        else:
            places = np.add.outer(start + stride * np.arange(length), np.arange(matrix.shape[1]))
            cotangents.distribute(t.tensor_of(source)[places.ravel()], matrix.ravel(), guard, True)
    for table in backward.tables:
        terms = t.elementwise(lambda x: where(guard, x, 0.0), next(matrices).ravel())
        traced: Any = next(matrices).ravel()  # as a table's places are
        cotangents.scattered[table].append(Scattered(terms, traced, one, True))


def _cost(node: Node) -> int:
    return node.value.length * cost_of(node.value.program.body())


Control("scan", vjp=_vjp, code=write_forward, unbounded=True, cost=_cost)
# Its first input is a scan, and its value is recursions that are tried until one gives no NaN.
Control("scan_reverse", code=write_backward, unbounded=True)
