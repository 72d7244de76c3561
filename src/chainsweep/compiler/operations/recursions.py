"""The operation behind `scan`. Its derivative is a second recursion, from the last row back."""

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


class _Backward:
    """Builds the recursion that carries cotangents, and sums those of the outer nodes."""

    def __init__(self, forward: Recursion) -> None:
        self.program, self.rows = forward.program, forward.read

    def argument(self, size: int) -> tuple[Node, Tensor]:
        self.program, tensor = self.program.extended(size)
        return self.program.arguments[-1], tensor

    def seed(self, bars: Tensor) -> Tensor:
        """What a step takes from the cotangents of an output. Those of a sum are all the same."""
        if (bars.view(np.int64) == bars[0].view(np.int64)).all():
            return bars[0]
        argument, tensor = self.argument(bars.shape[1])
        self.rows[argument] = rows_of(bars)
        return tensor

    def total(self, term: Tensor, carries: Carries) -> None:
        """Add a term up over the steps."""
        for piece in term.reshape(-1, 1) if t.is_unrolled(term.shape) else [term]:
            argument, before = self.argument(len(piece))
            carries[argument] = np.zeros(len(piece)), t.add(before, piece)


def _is_sparse(inner: Cotangents, node: Node) -> bool:
    """Whether a step reads little of a table, so that its cotangents are best listed by place."""
    return sum(len(part.tensor) for part in inner.scattered[node]) < node.size


def _vjp(cotangents: Cotangents, node: Node) -> None:
    forward: Recursion = node.value
    program, length, one = forward.program, forward.length, node.graph.one
    (bar, _, guard, _), backward = cotangents.as_tensor(node), _Backward(forward)
    last_bars, output_bars = forward.parts(bar, length)
    handed = [backward.argument(x.size) for x in forward.carried]
    seeds = joined([*(tensor for _, tensor in handed), *map(backward.seed, output_bars)])
    # A step may make a NaN that nothing uses, such as the last carry, so all are masked.
    inner, ends = swept(program, seeds, masked=True, keeps_table=_is_sparse)
    tables = [x for x in ends if x.op == "table"]
    bars = {x: inner.dense(x) for x in ends if x not in tables}

    carries: Carries = {
        argument: (last, bars.get(x, np.zeros(x.size)))
        for x, (argument, _), last in zip(forward.carried, handed, last_bars, strict=True)
    }
    targets = [forward.first]
    for x in bars:
        if x.depth < program.depth:
            used = bars[x].view(np.int64) != 0
            targets.append(t.tensor_of(x)[used])
            backward.total(bars[x][used], carries)
    read = {x: rows for x, rows in forward.read.items() if rows.source.op != "constant"}
    read = {x: rows for x, rows in read.items() if x in bars}
    listed = [(x, part) for x in tables for part in inner.scattered[x]]
    outputs = [*(bars[x] for x in read), *(x for _, part in listed for x in part[:2])]

    reverse = recursion(program.depth, carries, backward.rows, outputs, length)
    sums, stacked = reverse.parts(t.tensor_of(reverse.node("scan_reverse", node)), length)
    cotangents.distribute(joined(targets), joined(sums), guard, masked=True)
    for (source, start, stride), matrix in zip(read.values(), stacked, strict=False):
        if source.size == matrix.size > t.SHORT and (start, stride) == (0, matrix.shape[1]):
            cotangents.terms[source].append(Term(one, t.vector_at(matrix.ravel()), guard, True))
        else:
            places = np.add.outer(start + stride * np.arange(length), np.arange(matrix.shape[1]))
            cotangents.distribute(t.tensor_of(source)[places.ravel()], matrix.ravel(), guard, True)
    for at, (table, _) in enumerate(listed):
        terms, places = (x.ravel() for x in stacked[len(read) + 2 * at :][:2])
        terms = t.elementwise(lambda x: where(guard, x, 0.0), terms)
        cotangents.scattered[table].append(Scattered(terms, places, one, True))


def _cost(node: Node) -> int:
    return node.value.length * cost_of(node.value.program.body())


Control("scan", vjp=_vjp, code=write_forward, unbounded=True, cost=_cost)
Control("scan_reverse", code=write_backward, unbounded=True, cost=_cost)  # its first input: a scan
