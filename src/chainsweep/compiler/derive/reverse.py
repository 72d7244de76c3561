"""Reverse-mode differentiation, which adds the nodes of the gradient to a graph.

The side of a `where` that is not taken may hold NaN, and zero times NaN is NaN. So a cotangent
carries the condition under which it counts, and that is applied only where cotangents with
different conditions meet. A density that lies wholly behind one `if` pays almost nothing for it.

A row that is left out, or whose infinity is flattened as in 1 / (1 + inf), has a cotangent of zero.
That zero counts as such a condition, so it stays zero whatever slope it is multiplied by.
"""

import math
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from chainsweep.compiler.derive import vjps as derivatives
from chainsweep.compiler.graph import cells as c
from chainsweep.compiler.graph.cells import Cells, Indices
from chainsweep.compiler.graph.nodes import LOGIC, Node, call, needed, where


class Term(NamedTuple):
    """A part of a node's cotangent: `scale` times `vector` where `guard` holds, and else zero.

    The scale is a number. Kept apart, it lets the reverse pass join the forward pass's loop even
    if it depends on that loop's sums. With `holes`, a zero marks an entry that may not be finite.
    """

    scale: Node
    vector: Node
    guard: Node
    holes: bool = False

    def times(self, factor: Any) -> "Term":
        is_node = isinstance(factor, Node)
        risky = is_node and not (factor.op == "constant" and np.isfinite(factor.value).all())
        scale, vector, guard, holes = self.guarded() if self.holes and risky else self
        if is_node and factor.size > 1:
            return Term(scale, vector * factor, guard, holes)
        return Term(scale * factor, vector, guard, holes)

    def guarded(self) -> "Term":
        """The same, with its holes made part of its guard."""
        scale, vector, guard, _ = self
        used = call("not_equal", vector if vector.size > 1 else scale, 0.0)
        return Term(scale, vector, guard & used)

    def summed(self, size: int) -> "Term":
        """What it gives to a number that was broadcast to `size` entries."""
        scale, vector, guard, holes = self
        graph = scale.graph
        if guard.size == 1:
            return Term(scale * graph.reduce("sum", vector, size), graph.one, guard, holes)
        total = graph.reduce("sum", where(guard, vector, 0.0), size)
        return Term(scale * total, graph.one, call("not_equal", total, 0.0))

    def dense(self) -> Node:
        return where(self.guard, self.scale * self.vector, 0.0)


class Scattered(NamedTuple):
    """Cotangents for some places of a vector. The guard is a single number."""

    cells: Cells
    places: Indices
    guard: Node
    holes: bool


def _term(value: Node, guard: Node, holes: bool) -> Term:
    one = value.graph.one
    return Term(value, one, guard, holes) if value.size == 1 else Term(one, value, guard, holes)


def _add_alike(terms: list[Term]) -> Term:
    """Add terms that have the same guard, with few operations on vectors."""
    if len(terms) == 1:
        return terms[0]
    guard, holes = terms[0].guard, all(term.holes for term in terms)
    scales: dict[Node, Node] = {}
    for scale, vector, *_ in terms:
        scales[vector] = scales[vector] + scale if vector in scales else scale
    vectors: dict[Node, Node] = {}
    for vector, scale in scales.items():
        vectors[scale] = vectors[scale] + vector if scale in vectors else vector
    (scale, vector), *others = vectors.items()
    if not others and vector.size > 1:
        return Term(scale, vector, guard, holes)
    return _term(sum((s * v for s, v in others), scale * vector), guard, holes)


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
    holes = all(term.holes or term.guard is not one for term in groups)
    return _term(sum((term.dense() for term in others), first.dense()), one, holes)


def _guarded(cells: Cells, guard: Node) -> Cells:
    if guard is guard.graph.one:
        return cells
    return c.elementwise(lambda x: where(guard, x, 0.0), cells)


def _unbounded(nodes: list[Node]) -> set[Node]:
    """Those that may be infinite or NaN at an ordinary point, as no polynomial of data is."""
    found: set[Node] = set()
    for node in nodes:
        if node.op == "constant":
            source = not (
                np.isfinite(node.value).all() if node.size > 1 else math.isfinite(node.value)
            )
        elif node.op in ("gather", "scatter"):
            cells = node.value if node.op == "gather" else node.value[0]
            source = not (np.isfinite(cells) | c.varying(cells)).all()
        elif node.op == "divide":
            source = node.inputs[1].op != "constant" or not np.all(node.inputs[1].value)
        else:
            source = node.op in derivatives.UNBOUNDED
        if source or (node.op not in LOGIC and not found.isdisjoint(node.inputs)):
            found.add(node)
    return found


def _flattens(node: Node, operand: Node) -> bool:
    """Whether a node may be finite where an operand is not, as exp(-inf) is, with slope 0."""
    if node.op == "divide":
        return operand is node.inputs[1]
    return node.op not in derivatives.STRICT


class _Pass:
    """The cotangents that have reached each node so far."""

    def __init__(self, output: Node) -> None:
        self.graph = graph = output.graph
        self.unbounded = _unbounded(needed([output]))
        self.terms: dict[Node, list[Term]] = defaultdict(list)
        self.scattered: dict[Node, list[Scattered]] = defaultdict(list)
        self.terms[output].append(Term(graph.one, graph.one, graph.one))

    def give(self, node: Node, term: Term, size: int) -> None:
        """Hand a term from an operation of some size to one of its operands."""
        if node.op != "constant":
            self.terms[node].append(term.summed(size) if node.size < size else term)

    def distribute(self, targets: Cells, cells: Cells, guard: Node, holes: bool) -> None:
        """Hand each of some cells to the entry that the matching target names."""
        used = c.varying(targets) & (cells.view(np.int64) != 0)
        cells, (ids, places) = cells[used], c.split(targets[used])
        sources = c.sources_of(targets[used])
        numbers = [node for node in sources if node.size == 1]
        if numbers:
            known = np.array([node.id for node in numbers])
            chosen = np.isin(ids, known)
            sums = c.accumulate(cells[chosen], np.searchsorted(known, ids[chosen]), len(numbers))
            for node, cell in zip(numbers, sums.tolist(), strict=True):
                self.terms[node].append(_term(c.number_at(cell), guard, holes))
        vectors = [node for node in sources if node.size > 1]
        order = np.argsort(ids, kind="stable")
        ids = ids[order]
        for node in vectors:
            part = order[slice(*np.searchsorted(ids, [node.id, node.id + 1]))]
            self.scattered[node].append(Scattered(cells[part], places[part], guard, holes))

    def as_scattered(self, term: Term, size: int) -> Scattered:
        if term.guard.size > 1:
            term = _term(term.dense(), self.graph.one, holes=True)
        cells = c.cells_of(term.scale * term.vector, size)
        return Scattered(cells, np.arange(size), term.guard, term.holes)

    def join(self, parts: list[Scattered], size: int, guarded: bool = True) -> Scattered:
        """Add scattered cotangents. Unless `guarded`, the result has no guard left."""
        guard, one = parts[0].guard, self.graph.one
        if not guarded or any(part.guard is not guard for part in parts):
            guard = one
            parts = [
                Scattered(_guarded(x.cells, x.guard), x.places, one, x.holes or x.guard is not one)
                for x in parts
            ]
        places = np.concatenate([part.places for part in parts])
        cells = c.accumulate(np.concatenate([part.cells for part in parts]), places, size)
        solid = np.zeros(size, bool)
        for part in parts:
            solid[part.places] |= not part.holes
        return Scattered(cells, np.arange(size), guard, not solid.all())

    def as_term(self, node: Node) -> Term:
        terms = self.terms.pop(node, [])
        if parts := self.scattered.pop(node, None):
            cells, _, guard, holes = self.join(parts, node.size)
            terms.append(_term(c.vector_at(cells), guard, holes))
        return _add(terms)

    def as_cells(self, node: Node, guarded: bool = True) -> Scattered:
        parts = self.scattered.pop(node, [])
        if terms := self.terms.pop(node, None):
            whole = self.as_scattered(_add(terms), node.size)
            if not parts and guarded:
                return whole
            parts.append(whole)
        return self.join(parts, node.size, guarded)

    def finite(self, cells: Cells) -> Cells:
        """With zero for NaN and infinity. Those can have reached only results that are not used."""
        result = np.where(np.isfinite(cells) | c.varying(cells), cells, 0.0)
        if self.unbounded.isdisjoint(c.sources_of(cells)):
            return result
        return c.elementwise(lambda x: where(abs(x) < math.inf, x, 0.0), result)

    def visit(self, node: Node) -> None:
        """Pass a node's cotangent on to its operands."""
        op, inputs = node.op, node.inputs
        if op in derivatives.ELEMENTWISE:
            self.chain(node, zip(inputs, derivatives.ELEMENTWISE[op](node, *inputs), strict=True))
        elif op == "identity":
            self.chain(node, node.value)
        elif op == "where":
            term, (condition, chosen, otherwise) = self.as_term(node), inputs
            for side, taken in (chosen, condition), (otherwise, ~condition):
                if side.op != "constant":
                    self.give(side, term._replace(guard=term.guard & taken), node.size)
        elif op == "sum":
            term = self.as_term(node)
            self.terms[inputs[0]].append(term.guarded() if term.holes else term)
        elif op == "max":  # ties share it equally
            term, largest = self.as_term(node), call("equal", inputs[0], node)
            term = term.times(1.0 / self.graph.reduce("sum", largest, largest.size))
            self.terms[inputs[0]].append(term._replace(guard=term.guard & largest))
        elif op == "slice":
            part = self.as_cells(node)
            self.scattered[inputs[0]].append(part._replace(places=part.places + node.value))
        elif op in ("gather", "scatter"):
            cells, _, guard, holes = self.as_cells(node)
            targets, groups = node.value if op == "scatter" else (node.value, slice(None))
            self.distribute(targets, cells[groups], guard, holes)
        elif op in derivatives.ROUTINES:
            cells, _, guard, holes = self.as_cells(node)
            y, operands = c.cells_of(node), node.value.operands
            if holes and op == "matmul":  # whose rule multiplies by the operands
                operands = map(self.finite, operands)
            elif holes and op != "cholesky":  # and a solve's by its result
                y = self.finite(y)
            results = derivatives.ROUTINES[op](cells, y, *operands)
            for operand, result in zip(node.value.operands, results, strict=True):
                if result is not None:
                    self.distribute(operand.reshape(-1), result.reshape(-1), guard, holes)

    def chain(self, node: Node, slopes: Any) -> None:
        term = self.as_term(node)
        for operand, slope in slopes:
            if slope is not None and operand.op != "constant":
                part = term
                for factor in slope if isinstance(slope, tuple) else (slope,):
                    part = part.times(factor)
                if operand in self.unbounded and _flattens(node, operand):
                    part = part._replace(holes=True)
                self.give(operand, part, node.size)


def gradient(output: Node) -> Cells:
    """The cells of the derivative of a number by the graph's input."""
    graph, backward = output.graph, _Pass(output)
    graph.limit = 2**c.ID_BITS
    for node in graph.nodes[output.id : graph.input.id : -1]:
        if node in backward.terms or node in backward.scattered:
            backward.visit(node)
    if graph.input not in backward.terms and graph.input not in backward.scattered:
        return np.zeros(graph.input.size)
    return backward.as_cells(graph.input, guarded=False).cells
