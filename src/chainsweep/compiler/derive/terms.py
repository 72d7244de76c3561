"""A cotangent as a sum of terms, each with the condition under which it counts.

The side of a `where` that is not taken may hold NaN, and zero times NaN is NaN. So a term carries
its condition, the *guard*, which is applied only where terms with different guards meet. A density
that lies wholly behind one `if` pays almost nothing for it.

A row that is left out, or whose infinity is flattened as in 1 / (1 + inf), has a cotangent of zero.
Such a term is *masked*: its zeros stay zero, whatever slope they are multiplied by.
"""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from chainsweep.compiler.graph.nodes import Node, call, where
from chainsweep.compiler.graph.tensors import Indices, Tensor


class Term(NamedTuple):
    """A part of a node's cotangent: `scale` times `vector` where `guard` holds, and else zero.

    The scale is a number. Kept apart, it lets the reverse pass join the forward pass's loop even
    if it depends on that loop's sums.
    """

    scale: Node
    vector: Node
    guard: Node
    masked: bool = False

    def times(self, factor: Any) -> "Term":
        is_node = isinstance(factor, Node)
        if not is_node and factor == 1.0:
            return self
        risky = is_node and not (factor.op == "constant" and np.isfinite(factor.value).all())
        scale, vector, guard, masked = self.guarded() if self.masked and risky else self
        if is_node and factor.size > 1:
            return Term(scale, vector * factor, guard, masked)
        return Term(scale * factor, vector, guard, masked)

    def guarded(self) -> "Term":
        """The same, with its mask made part of its guard."""
        scale, vector, guard, _ = self
        used = call("not_equal", vector if vector.size > 1 else scale, 0.0)
        return Term(scale, vector, guard & used)

    def summed(self, size: int) -> "Term":
        """What it gives to a number that was broadcast to `size` entries."""
        scale, vector, guard, masked = self
        graph = scale.graph
        if guard.size == 1:
            return Term(scale * graph.reduce("sum", vector, size), graph.one, guard, masked)
        total = graph.reduce("sum", where(guard, vector, 0.0), size)
        return Term(scale * total, graph.one, call("not_equal", total, 0.0))

    def dense(self) -> Node:
        return where(self.guard, self.scale * self.vector, 0.0)


class Scattered(NamedTuple):
    """Cotangents for some places of a vector. The guard is a single number."""

    tensor: Tensor
    places: Indices
    guard: Node
    masked: bool


def term_of(value: Node, guard: Node, masked: bool) -> Term:
    one = value.graph.one
    return Term(value, one, guard, masked) if value.size == 1 else Term(one, value, guard, masked)


def _add_alike(terms: list[Term]) -> Term:
    """Add terms that have the same guard, with few operations on vectors."""
    if len(terms) == 1:
        return terms[0]
    guard, masked = terms[0].guard, all(term.masked for term in terms)
    scales: dict[Node, Node] = {}
    for scale, vector, *_ in terms:
        scales[vector] = scales[vector] + scale if vector in scales else scale
    vectors: dict[Node, Node] = {}
    for vector, scale in scales.items():
        vectors[scale] = vectors[scale] + vector if scale in vectors else vector
    (scale, vector), *others = vectors.items()
    if not others and vector.size > 1:
        return Term(scale, vector, guard, masked)
    return term_of(sum((s * v for s, v in others), scale * vector), guard, masked)


def add_terms(terms: list[Term]) -> Term:
    if len(terms) == 1:
        return terms[0]
    by_guard = defaultdict(list)
    for term in terms:
        by_guard[term.guard].append(term)
    first, *others = groups = [_add_alike(alike) for alike in by_guard.values()]
    if not others:
        return first
    one = first.scale.graph.one
    masked = all(term.masked or term.guard is not one for term in groups)
    return term_of(sum((term.dense() for term in others), first.dense()), one, masked)
