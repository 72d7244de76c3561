"""A graph as plain data, which can be hashed, pickled and made into a graph again.

Only the nodes that some outputs depend on are kept. They keep their order, which decides the order
of the additions in a gradient, and are numbered afresh.
"""

import functools
import hashlib
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from chainsweep.compiler.graph import tensors as t
from chainsweep.compiler.graph.nodes import CURRENT, Graph, Node, content_of
from chainsweep.compiler.graph.tensors import Tensor

FIRST_ROW = 4  # the id of its first row, since every graph starts with three numbers and the input


@dataclass(frozen=True)
class NodeId:
    """Takes the place of a node inside another node's `value`."""

    id: int


@dataclass(frozen=True)
class FrozenArray:
    dtype: str
    shape: tuple[int, ...]
    hash: str
    content: bytes = field(repr=False, compare=False)


# Equal arrays are one object, so that many recordings of the same data hold and pickle one copy.
_arrays: WeakValueDictionary[str, FrozenArray] = WeakValueDictionary()


@dataclass(frozen=True)
class FrozenGraph:
    size: int  # of the input
    rows: tuple[tuple[str, tuple[int, ...], int, Any], ...]  # op, inputs, size and value
    outputs: FrozenArray

    def hash(self) -> str:
        return _hash(repr(self).encode())


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _mapped(function: Callable[[Any], Any], value: Any) -> Any:
    """Apply a function to the leaves of nested tuples, which may be named."""
    if isinstance(value, tuple):
        return tuple.__new__(type(value), [_mapped(function, item) for item in value])
    return function(value)


def named_in(value: Any) -> list[int]:
    """The ids of the nodes in a row's value."""
    if isinstance(value, tuple):
        return [at for item in value for at in named_in(item)]
    return [value.id] if isinstance(value, NodeId) else []


def freeze(size: int, outputs: Tensor) -> FrozenGraph:
    """The part of the current graph that some outputs, or their derivatives, depend on."""
    graph = CURRENT.get()
    kept = {*graph.nodes[:FIRST_ROW], *t.sources_of(outputs)}

    def keep(leaf: Any) -> None:
        if isinstance(leaf, Node):
            kept.add(leaf)
        elif isinstance(leaf, np.ndarray) and t.varies(leaf):
            kept.update(t.sources_of(leaf))

    for node in reversed(graph.nodes):
        if node in kept:
            kept.update(node.inputs)
            _mapped(keep, node.value)
    nodes = [node for node in graph.nodes if node in kept]
    ids = {node: at for at, node in enumerate(nodes)}
    shifts = np.zeros(len(graph.nodes), np.int64)
    shifts[[node.id for node in nodes]] = [(node.id - ids[node]) << t.PLACE_BITS for node in nodes]

    hash_once = functools.cache(_hash)

    def frozen(leaf: Any) -> Any:
        if leaf is None or isinstance(leaf, Node):
            return leaf and NodeId(ids[leaf])
        if not isinstance(leaf, np.ndarray):
            number = leaf.item() if isinstance(leaf, np.generic) else leaf
            return number if number == number else math.nan  # all NaNs have one repr
        if t.varies(leaf):  # its entries name nodes by their old ids
            leaf, varying = leaf.copy(), t.varying(leaf)
            leaf.view(np.int64)[varying] -= shifts[t.split(leaf[varying])[0]]
        content = content_of(leaf)
        array = FrozenArray(leaf.dtype.name, leaf.shape, hash_once(content), content)
        return _arrays.setdefault(repr(array), array)

    rows = [
        (
            node.op,
            tuple([ids[x] for x in node.inputs]),
            int(node.size),
            _mapped(frozen, node.value),
        )
        for node in nodes[FIRST_ROW:]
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
        graph.node(op, tuple([nodes[at] for at in inputs]), size, _mapped(thawed, value))
    return thawed(frozen.outputs)
