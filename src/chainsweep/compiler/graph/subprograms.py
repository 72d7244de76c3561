"""A function inside an operation, such as the step of a loop or the right side of an ODE.

Its body lies in the same graph as all else, and starts from `argument` nodes. An argument has a
`depth`, the number of bodies around it, and any other node is as deep as its deepest input. So what
does not depend on the arguments is an ordinary outer node, which is computed once, beforehand.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from chainsweep.compiler.graph import tensors as t
from chainsweep.compiler.graph.nodes import CURRENT, Node, immutable, needed
from chainsweep.compiler.graph.operation import InMemory
from chainsweep.compiler.graph.tensors import Tensor

# Its value is its depth and its number. Bodies of one depth never run at once, so they share these.
InMemory("argument", unbounded=True)


def joined(tensors: Iterable[Tensor]) -> Tensor:
    """The entries of some tensors, flat and in order."""
    return np.concatenate([np.empty(0), *tensors], axis=None)


class Subprogram(NamedTuple):
    """It is kept in the `value` of a node, whose inputs must include its `operands`."""

    arguments: tuple[Node, ...]  # a node of the body that is listed here is given, not computed
    results: Tensor  # flat
    depth: int

    def extended(self, *shape: int) -> tuple["Subprogram", Tensor]:
        """The same with a further argument, and that argument. A small array is many numbers."""
        graph, size = CURRENT.get(), math.prod(shape)
        first = 1 + max([x.value[1] for x in self.arguments if x.op == "argument"], default=0)
        sizes = [1] * size if t.is_unrolled(shape) else [size]
        new = [graph.node("argument", (), n, (self.depth, at)) for at, n in enumerate(sizes, first)]
        tensor = joined(map(t.tensor_of, new)).reshape(shape)
        return self._replace(arguments=(*self.arguments, *new)), tensor

    def giving(self, *results: Tensor) -> "Subprogram":
        return self._replace(results=immutable(joined(results)))

    def entries(self) -> Tensor:
        """Those of all the arguments."""
        return joined(map(t.tensor_of, self.arguments))

    def body(self) -> list[Node]:
        """The nodes that each call computes, in order."""
        given = set(self.arguments)
        return needed(t.sources_of(self.results), lambda x: x.depth < self.depth or x in given)

    def reads(self) -> list[Node]:
        """The arguments and the outer nodes that a call needs."""
        body = self.body()
        read = {x for node in body for x in node.inputs}.union(t.sources_of(self.results))
        return sorted(read.difference(body), key=lambda node: node.id)

    def operands(self) -> tuple[Node, ...]:
        """The outer nodes that a call needs."""
        return tuple(node for node in self.reads() if node.depth < self.depth)
