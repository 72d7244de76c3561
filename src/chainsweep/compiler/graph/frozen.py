"""A graph as plain data, which can be hashed, pickled and made into a graph again.

Only the nodes that some outputs depend on are kept. They keep their order, which decides the order
of the additions in a gradient, and are numbered afresh.
"""

import hashlib
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from chainsweep.compiler.graph import tensors as t
from chainsweep.compiler.graph.nodes import CURRENT, Graph, Node, content_of
from chainsweep.compiler.graph.tensors import Tensor


class NodeId(NamedTuple):
    """Takes the place of a node inside another node's `value`."""

    id: int


class FrozenArray(NamedTuple):
    content: bytes
    dtype: str
    shape: tuple[int, ...]

    def __repr__(self) -> str:
        return f"{self.dtype}{self.shape}:{hashlib.sha256(self.content).hexdigest()}"


class FrozenGraph(NamedTuple):
    size: int  # of the input
    rows: tuple[tuple[str, tuple[int, ...], int, Any], ...]  # op, inputs, size and value
    outputs: FrozenArray

    def hash(self) -> str:
        return hashlib.sha256(repr(tuple(self)).encode()).hexdigest()


def _mapped(function: Callable[[Any], Any], value: Any) -> Any:
    """Apply a function to the leaves of nested tuples."""
    if not isinstance(value, tuple) or isinstance(value, NodeId | FrozenArray):
        return function(value)
    items = [_mapped(function, item) for item in value]
    return getattr(value, "_make", tuple)(items)


def _mentioned(value: Any) -> Iterator[Node]:
    if isinstance(value, Node):
        yield value
    elif isinstance(value, tuple):
        for item in value:
            yield from _mentioned(item)
    elif isinstance(value, np.ndarray) and value.dtype == np.float64:
        yield from t.sources_of(value)


def freeze(size: int, outputs: Tensor) -> FrozenGraph:
    """The part of the current graph that some outputs, or their derivatives, depend on."""
    graph = CURRENT.get()
    first = graph.input.id + 1  # every graph starts with the same nodes
    kept = {*graph.nodes[:first], *t.sources_of(outputs)}
    for node in reversed(graph.nodes):
        if node in kept:
            kept.update(node.inputs)
            if node.value is not None and node.op not in ("constant", "slice"):
                kept.update(_mentioned(node.value))
    nodes = [node for node in graph.nodes if node in kept]
    ids = {node: at for at, node in enumerate(nodes)}
    shifts = np.zeros(len(graph.nodes), np.int64)
    shifts[[node.id for node in nodes]] = [(node.id - ids[node]) << t.PLACE_BITS for node in nodes]

    def frozen(leaf: Any) -> Any:
        if isinstance(leaf, Node):
            return NodeId(ids[leaf])
        if not isinstance(leaf, np.ndarray):
            return int(leaf) if isinstance(leaf, np.integer) else leaf if leaf == leaf else math.nan
        if t.varies(leaf):
            leaf, varying = leaf.copy(), t.varying(leaf)
            leaf.view(np.int64)[varying] -= shifts[t.split(leaf[varying])[0]]
        return FrozenArray(content_of(leaf), leaf.dtype.str, leaf.shape)

    rows = [
        (
            node.op,
            tuple([ids[x] for x in node.inputs]),
            int(node.size),
            None if node.value is None else _mapped(frozen, node.value),
        )
        for node in nodes[first:]
    ]
    return FrozenGraph(int(size), tuple(rows), frozen(outputs))


def thaw(frozen: FrozenGraph) -> Tensor:
    """Make a new graph, which becomes the current one, and return its outputs."""
    CURRENT.set(graph := Graph(frozen.size))
    nodes = graph.nodes

    def thawed(leaf: Any) -> Any:
        if isinstance(leaf, FrozenArray):
            return np.ndarray(leaf.shape, leaf.dtype, leaf.content)
        return nodes[leaf.id] if isinstance(leaf, NodeId) else leaf

    for op, inputs, size, value in frozen.rows:
        value = None if value is None else _mapped(thawed, value)
        graph.node(op, tuple([nodes[at] for at in inputs]), size, value)
    return thawed(frozen.outputs)
