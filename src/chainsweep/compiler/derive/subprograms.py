"""Derivatives of a subprogram, as further nodes of its body."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from chainsweep.compiler.derive.reverse import Cotangents, unbounded_among
from chainsweep.compiler.graph import tensors as t
from chainsweep.compiler.graph.nodes import CURRENT, Node
from chainsweep.compiler.graph.subprograms import Subprogram, joined
from chainsweep.compiler.graph.tensors import Tensor


class Pullback(NamedTuple):
    """The cotangents of a subprogram's `entries`, and those of the outer entries `targets`."""

    arguments: Tensor
    targets: Tensor
    outer: Tensor


def swept(
    program: Subprogram,
    bar: Tensor,
    masked: bool,
    keeps_table: Callable[[Cotangents, Node], bool] = lambda *_: False,
) -> tuple[Cotangents, list[Node]]:
    """Pass `bar` back from the results. Lists the arguments and outer nodes that it reaches.

    If `masked`, a zero in `bar` gives zeros even where a slope is NaN. What reaches the outer table
    of a lookup goes on to that table's entries, unless it is kept.
    """
    graph, given, read = CURRENT.get(), set(program.arguments), program.reads()
    unknown = {x.inputs[0] if x.op == "slice" else x for x in read}.union(read)
    cotangents = Cotangents(graph, unbounded_among(program.body(), unknown))

    def is_end(node: Node) -> bool:
        if node.depth == program.depth:
            return node in given
        return node.op != "table" or keeps_table(cotangents, node)

    cotangents.distribute(program.results, bar, graph.one, masked)
    return cotangents, [node for node in cotangents.sweep(is_end) if node.op != "constant"]


def pullback(program: Subprogram, bar: Tensor, masked: bool = False) -> Pullback:
    """The product of a flat tensor and the Jacobian. With `masked`, zero times NaN is zero."""
    cotangents, ends = swept(program, bar, masked)
    bars = {node: cotangents.dense(node) for node in ends}
    arguments = joined(bars.get(x, np.zeros(x.size)) for x in program.arguments)
    outer = [node for node in bars if node.depth < program.depth]
    targets, tensor = joined(map(t.tensor_of, outer)), joined(bars[node] for node in outer)
    used = tensor.view(np.int64) != 0
    return Pullback(arguments, targets[used], tensor[used])


def jacobian(program: Subprogram) -> Pullback:
    """The same with a row for each result, by as many reverse passes. No target is listed twice."""
    rows = [pullback(program, unit) for unit in np.eye(len(program.results))]
    words = np.unique(joined(row.targets for row in rows).view(np.int64))
    outer = [
        t.accumulate(row.outer, np.searchsorted(words, row.targets.view(np.int64)), len(words))
        for row in rows
    ]
    arguments = np.array([row.arguments for row in rows])
    return Pullback(arguments, words.view(np.float64), np.array(outer))
