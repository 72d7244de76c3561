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


def reached(
    program: Subprogram,
    bar: Tensor,
    masked: bool,
    stops_at: Callable[[Node], bool] = lambda node: False,
) -> dict[Node, Tensor]:
    """The cotangent of each argument and outer node that gets one from `bar`, that of the results.

    If `masked`, a zero in `bar` gives zeros even where a slope is NaN.
    """
    graph, given, read = CURRENT.get(), set(program.arguments), program.reads()
    unknown = {x.inputs[0] if x.op == "slice" else x for x in read}.union(read)
    cotangents = Cotangents(graph, unbounded_among(program.body(), unknown))
    cotangents.distribute(program.results, bar, graph.one, masked)
    ends = cotangents.sweep(lambda x: x.depth < program.depth or x in given or stops_at(x))
    return {node: cotangents.dense(node) for node in ends if node.op != "constant"}


def pullback(program: Subprogram, bar: Tensor, masked: bool = False) -> Pullback:
    """The product of a flat tensor and the Jacobian."""
    bars = reached(program, bar, masked)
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
