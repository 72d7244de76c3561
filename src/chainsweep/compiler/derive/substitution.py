"""Compute part of a graph again, from another value of one of its nodes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from chainsweep.compiler.graph import tensors as t
from chainsweep.compiler.graph.frozen import _mapped
from chainsweep.compiler.graph.nodes import Node, immutable, needed
from chainsweep.compiler.graph.tensors import Tensor


def between(old: Node, tensor: Tensor, is_held: Callable[[Node], bool]) -> list[Node]:
    """The nodes through which a tensor depends on `old`, other than by way of held ones."""
    bodies = [x for x in old.graph.nodes[old.id :] if x.depth > old.depth]
    found = {old: None}
    for node in needed([*t.sources_of(tensor), *bodies], lambda x: x.id <= old.id):
        if not found.keys().isdisjoint(node.inputs) and (
            node.depth > old.depth or not is_held(node)
        ):
            found[node] = None
    return list(found)[1:]


def substituted(tensor: Tensor, old: Node, new: Node, nodes: list[Node]) -> Tensor:
    """A tensor, with some nodes copied so that they read `new` in place of `old`."""
    graph, copies = old.graph, {old: new}
    shifts = np.zeros(len(graph.nodes), np.int64)
    shifts[old.id] = (new.id - old.id) << t.PLACE_BITS

    def renamed(leaf: Any) -> Any:
        if isinstance(leaf, np.ndarray) and t.varies(leaf):
            leaf, varying = leaf.copy(), t.varying(leaf)
            leaf.view(np.int64)[varying] += shifts[t.split(leaf[varying])[0]]
            return immutable(leaf)
        return copies.get(leaf, leaf) if isinstance(leaf, Node) else leaf

    for node in nodes:
        inputs, value = _mapped(renamed, (node.inputs, node.value))
        copies[node] = graph.node(node.op, inputs, node.size, value)
        shifts[node.id] = (copies[node].id - node.id) << t.PLACE_BITS
    return renamed(tensor)
