"""Reverse-mode differentiation, which adds the nodes of the gradient to a graph.

The side of a `where` that is not taken may hold NaN, and zero times NaN is NaN. So each term of a
cotangent carries the condition under which it counts, its *guard*, which is applied only where
different guards meet. A density that lies wholly behind one `if` pays almost nothing for it.

A row that is left out, or whose infinity is flattened as in 1 / (1 + inf), has a cotangent of zero.
Such a term is *masked*: its zeros stay zero, whatever slope they are multiplied by.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Callable, Container, Iterable
from typing import Any, NamedTuple

import numpy as np

from chainsweep.compiler.graph import tensors as t
from chainsweep.compiler.graph.nodes import Graph, GraphBudget, Node, call, needed, where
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


def _term(value: Node, guard: Node, masked: bool) -> Term:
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
    return _term(sum((s * v for s, v in others), scale * vector), guard, masked)


def _add(terms: list[Term]) -> Term:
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
    return _term(sum((term.dense() for term in others), first.dense()), one, masked)


def _guarded(tensor: Tensor, guard: Node) -> Tensor:
    if guard is guard.graph.one:
        return tensor
    return t.elementwise(lambda x: where(guard, x, 0.0), tensor)


def unbounded_among(nodes: list[Node], known: Iterable[Node] = ()) -> set[Node]:
    """The nodes that may be infinite or NaN at a finite point. No polynomial of finite data is."""
    found = set(known)
    for node in nodes:
        unbounded = node.operation.unbounded
        source = unbounded(node) if callable(unbounded) else unbounded
        if source or not (node.operation.is_logical or found.isdisjoint(node.inputs)):
            found.add(node)
    return found


class _Received(dict[Node, list[Any]]):
    """What each node has been given. The first gift puts it on a heap, the latest node on top."""

    def __init__(self, waiting: list[int]) -> None:
        self.waiting = waiting

    def __missing__(self, node: Node) -> list[Any]:
        heapq.heappush(self.waiting, -node.id)
        return self.setdefault(node, [])


class Cotangents:
    """The cotangents that have reached each node so far."""

    def __init__(self, graph: Graph, unbounded: set[Node]) -> None:
        self.graph, self.unbounded = graph, unbounded
        self._waiting: list[int] = []
        self.terms: dict[Node, list[Term]] = _Received(self._waiting)
        self.scattered: dict[Node, list[Scattered]] = _Received(self._waiting)

    def sweep(self, is_end: Callable[[Node], bool]) -> list[Node]:
        """Pass all cotangents back as far as some nodes, and list those that they reach."""
        ends, last = [], None
        while self._waiting:
            node = self.graph.nodes[-heapq.heappop(self._waiting)]
            if node is not last and (node in self.terms or node in self.scattered):
                if is_end(node):
                    ends.append(node)
                elif node.operation.vjp:
                    node.operation.vjp(self, node)
            last = node
        return ends[::-1]

    def give(self, node: Node, term: Term, size: int) -> None:
        """Hand a term from an operation of some size to one of its operands."""
        if node.op != "constant":
            self.terms[node].append(term.summed(size) if node.size < size else term)

    def distribute(self, targets: Tensor, tensor: Tensor, guard: Node, masked: bool) -> None:
        """Add each entry of a flat tensor to the cotangent of the matching target."""
        used = t.varying(targets) & (tensor.view(np.int64) != 0)
        tensor, (ids, places) = tensor[used], t.split(targets[used])
        sources = t.sources_of(targets[used])
        numbers = [node for node in sources if node.size == 1]
        if numbers:
            known = np.array([node.id for node in numbers])
            chosen = np.isin(ids, known)
            sums = t.accumulate(tensor[chosen], np.searchsorted(known, ids[chosen]), len(numbers))
            for node, entry in zip(numbers, sums.tolist(), strict=True):
                self.terms[node].append(_term(t.number_at(entry), guard, masked))
        vectors = [node for node in sources if node.size > 1]
        order = np.argsort(ids, kind="stable")
        ids = ids[order]
        for node in vectors:
            part = order[slice(*np.searchsorted(ids, [node.id, node.id + 1]))]
            self.scattered[node].append(Scattered(tensor[part], places[part], guard, masked))

    def as_scattered(self, term: Term, size: int) -> Scattered:
        if term.guard.size > 1:
            term = _term(term.dense(), self.graph.one, masked=True)
        tensor = t.tensor_of(term.scale * term.vector, size)
        return Scattered(tensor, np.arange(size), term.guard, term.masked)

    def join(self, parts: list[Scattered], size: int, guarded: bool = True) -> Scattered:
        """Add scattered cotangents. Unless `guarded`, the result has no guard left."""
        guard, one = parts[0].guard, self.graph.one
        if not guarded or any(part.guard is not guard for part in parts):
            guard = one
            parts = [
                Scattered(
                    _guarded(x.tensor, x.guard), x.places, one, x.masked or x.guard is not one
                )
                for x in parts
            ]
        places = np.concatenate([part.places for part in parts])
        tensor = t.accumulate(np.concatenate([part.tensor for part in parts]), places, size)
        solid = np.zeros(size, bool)
        for part in parts:
            solid[part.places] |= not part.masked
        return Scattered(tensor, np.arange(size), guard, not solid.all())

    def as_term(self, node: Node) -> Term:
        """Take a node's whole cotangent, as a term."""
        terms = self.terms.pop(node, [])
        if parts := self.scattered.pop(node, None):
            tensor, _, guard, masked = self.join(parts, node.size)
            terms.append(_term(t.vector_at(tensor), guard, masked))
        return _add(terms)

    def as_tensor(self, node: Node, guarded: bool = True) -> Scattered:
        """Take a node's whole cotangent, entry by entry."""
        parts = self.scattered.pop(node, [])
        if terms := self.terms.pop(node, None):
            whole = self.as_scattered(_add(terms), node.size)
            if not parts and guarded:
                return whole
            parts.append(whole)
        return self.join(parts, node.size, guarded)

    def dense(self, node: Node) -> Tensor:
        """Take a node's whole cotangent, with no guard left."""
        if node in self.scattered:
            return self.as_tensor(node, guarded=False).tensor
        return t.tensor_of(self.as_term(node).dense(), node.size)

    def finite(self, tensor: Tensor) -> Tensor:
        """Replace NaN and infinity by zero. They can have reached only results that are unused."""
        result = np.where(t.finite_or_varying(tensor), tensor, 0.0)
        if self.unbounded.isdisjoint(t.sources_of(tensor)):
            return result
        return t.elementwise(lambda x: where(abs(x) < math.inf, x, 0.0), result)

    def chain(self, node: Node, slopes: Iterable[Any], flattened: Container[Node]) -> None:
        """Pass a node's cotangent on, given pairs of an operand and the slope by it.

        A slope is a node, a number, None, or a tuple of factors, which keeps those that are single
        numbers out of the loops. `flattened` holds the operands that may be infinite where the node
        is not, as in exp(-inf).
        """
        term = self.as_term(node)
        for operand, slope in slopes:
            if slope is not None and operand.op != "constant":
                part = term
                for factor in slope if isinstance(slope, tuple) else (slope,):
                    part = part.times(factor)
                if operand in self.unbounded and operand in flattened:
                    part = part._replace(masked=True)
                self.give(operand, part, node.size)


def chain_rule(slopes: Callable[..., list[Any]], flattens: bool = False) -> Callable[..., None]:
    """The VJP of an elementwise operation, from `slopes(result, *operands)`, one for each."""

    def vjp(cotangents: Cotangents, y: Node) -> None:
        pairs = zip(y.inputs, slopes(y, *y.inputs), strict=True)
        cotangents.chain(y, pairs, y.inputs if flattens else ())

    return vjp


def gradient(output: Node) -> Tensor:
    """The derivative of a number by the graph's input."""
    graph = output.graph
    graph.budget = GraphBudget(2**t.ID_BITS, 3 * graph.budget.entries)
    cotangents = Cotangents(graph, unbounded_among(needed([output])))
    cotangents.terms[output].append(Term(graph.one, graph.one, graph.one))
    if not cotangents.sweep(lambda node: node is graph.input):
        return np.zeros(graph.input.size)
    return cotangents.as_tensor(graph.input, guarded=False).tensor
