"""Leave in a recursion only what must wait for the step before.

Arithmetic on a row alone is done for all rows beforehand, and arithmetic that only reaches an
output is done afterwards, both in SIMD loops. A carry that counts the steps becomes a row, and one
that only adds up terms becomes an output that is summed. So the logarithms of a likelihood leave
the loop, and whatever involves only data is computed while recording.
"""

import functools
import operator
from collections.abc import Sequence

import numpy as np

from chainsweep.compiler.graph import tensors as t
from chainsweep.compiler.graph.nodes import CURRENT, Node, needed, with_slopes
from chainsweep.compiler.graph.operation import Elementwise
from chainsweep.compiler.graph.recursions import Rows
from chainsweep.compiler.graph.tensors import Tensor
from chainsweep.compiler.operations import lookups
from chainsweep.compiler.operations.recursions import Carries, recursion, rows_of

MAX_MOVED = 2**25  # entries of all the vectors that take the place of numbers in the loop
# The operations that pass a running total on, and which of their operands hold it.
ADDING = (
    ("add", True, False),
    ("add", False, True),
    ("subtract", True, False),
    ("where", False, True, True),
)


def _roots(tensors: Sequence[Tensor]) -> list[Node]:
    """The nodes that some flat tensors are made of."""
    each = [[t.number_at(x[0])] if len(x) == 1 else t.sources_of(x) for x in tensors]
    return [node for nodes in each for node in nodes]


class Fission:
    """One scan. Its carries, rows and outputs are each a single number or a long vector."""

    def __init__(self, depth: int, carries: Carries, rows: dict[Node, Tensor], length: int) -> None:
        self.depth, self.carries, self.rows, self.length = depth, dict(carries), dict(rows), length
        self.last: dict[Node, Tensor] = {}
        self.columns: dict[Node, Node] = {}  # the values of a number at all the steps

    def run(self, outputs: list[Tensor]) -> tuple[dict[Node, Tensor], list[Tensor]]:
        """The last value of each carry, and a matrix of rows for each output."""
        self._count_steps()
        sums = self._take_sums(outputs) if t.SHORT < self.length <= MAX_MOVED // 4 else {}
        stacked = self._stacked([*outputs, *(t.tensor_of(term) for _, term in sums.values())])
        for argument, terms in zip(sums, stacked[len(outputs) :], strict=True):
            self.last[argument] = t.add(sums[argument][0], t.reduce("sum", terms.ravel(), [0]))
        return self.last, stacked[: len(outputs)]

    def _body(self, roots: Sequence[Node]) -> list[Node]:
        return needed(roots, lambda node: node.depth < self.depth)

    def _following(self) -> list[Tensor]:
        return [following for _, following in self.carries.values()]

    def _count_steps(self) -> None:
        for argument, (first, following) in list(self.carries.items()):
            node = t.number_at(following[0])
            if argument.size > 1 or t.varies(first) or node.op not in ("add", "subtract"):
                continue
            a, b = node.inputs
            a, b = (b, a) if node.op == "add" and a.is_number else (a, b)
            if a is argument and b.is_number and self.length <= MAX_MOVED // 4:
                change = b.value if node.op == "add" else -b.value
                counts = np.cumsum(np.append(first, np.full(self.length, change)))
                self.rows[argument], self.last[argument] = counts[:-1, None], counts[-1:]
                del self.carries[argument]

    def _take_sums(self, outputs: list[Tensor]) -> dict[Node, tuple[Tensor, Node]]:
        """Remove the carries that are plain sums. Gives the first value and the term of each."""
        # A bit for each carry that a node depends on.
        bits = {argument: 1 << at for at, argument in enumerate(self.carries)}
        for node in self._body(_roots([*self._following(), *outputs])):
            bits[node] = functools.reduce(
                operator.or_, [bits.get(x, 0) for x in node.inputs], bits.get(node, 0)
            )
        seen = 0  # by an output, or by another carry
        readers = [(bits[x], following) for x, (_, following) in self.carries.items()]
        for own, tensor in readers + [(0, output) for output in outputs]:
            for node in _roots([tensor]):
                seen |= bits.get(node, 0) & ~own
        sums = {}
        for argument, (first, following) in list(self.carries.items()):
            if argument.size == 1 and not seen & bits[argument]:
                users = [node for node in bits if bits[node] & bits[argument]]
                if term := _increments(argument, users).get(t.number_at(following[0])):
                    sums[argument] = first, term
                    del self.carries[argument]
        return sums

    def _parts(self, node: Node) -> Sequence[Node] | None:
        """What a number is made of, if it can be made for all the steps at once."""
        if node.size > 1 or self.length <= t.SHORT:
            return None
        if node.op == "identity":
            return [*node.inputs, *(x for pair in node.value for x in pair)]
        if isinstance(node.operation, Elementwise) and node.value is None:
            return node.inputs
        source = node.inputs[0] if node.op == "slice" else node
        if source in self.rows:
            return ()
        if source.op == "lookup" and source.inputs[0].depth < self.depth:
            return source.inputs[1:] if source.inputs[1].size == 1 else None
        return None

    def _column(self, node: Node) -> Node:
        """A number at all the steps, once that is known of its parts."""
        graph, source = node.graph, node.inputs[0] if node.op == "slice" else node
        if source in self.rows:
            return t.vector_at(self.rows[source][:, node.value if node is not source else 0].copy())
        parts = [self.columns.get(x, x) for x in self._parts(node) or ()]
        if node.op == "identity":
            return with_slopes(parts[0], *zip(parts[1::2], parts[2::2], strict=True))
        if source.op != "lookup":
            return graph.apply(node.op, *parts)
        table, places = np.atleast_1d(source.inputs[0].value), t.tensor_of(parts[0])
        if t.varies(places):
            return t.vector_at(lookups.lookup(table[:-1], places))
        inside = (places >= 0) & (places < len(table))
        return t.vector_at(table[np.where(inside, places, -1).astype(int)])

    def _walk(self, roots: Sequence[Node], ends: set[Node]) -> list[Node]:
        """The numbers behind some others, as far as parts are known or `ends` are met."""
        found, waiting = set(), list(roots)
        while waiting:
            if (node := waiting.pop()) not in found and node.depth == self.depth:
                found.add(node)
                waiting += () if node in ends else self._parts(node) or ()
        return sorted(found, key=lambda node: node.id)

    def _stacked(self, outputs: list[Tensor]) -> list[Tensor]:
        numbers = _roots([x for x in outputs if len(x) == 1])
        inside = [*self._following(), *(x for x in outputs if len(x) > 1)]
        whole = self._body([*numbers, *_roots(inside)])
        early: set[Node] = set()  # what depends on no carry
        for node in self._walk(whole, set()):
            parts = self._parts(node)
            if parts is not None and all(x in early or x.depth < self.depth for x in parts):
                early.add(node)
        waited = set(self._body(_roots(inside))) - early
        late = self._walk(numbers, waited)
        handed = [x for x in late if x in waited or self._parts(x) is None]
        if self.length * len(early.union(late).difference(handed)) > MAX_MOVED:
            early, late = set(), []
            handed = [x for x in dict.fromkeys(numbers) if x.depth == self.depth]
        results = [*inside[len(self.carries) :], *map(t.tensor_of, handed)]
        stacked = self._recur(results, early)
        vectors = iter(stacked)
        for node, matrix in zip(handed, stacked[len(results) - len(handed) :], strict=True):
            self.columns[node] = t.vector_at(matrix.ravel())
        self._fill(late)
        return [
            next(vectors) if len(x) > 1 else self._entries(t.number_at(x[0]))[:, None]
            for x in outputs
        ]

    def _entries(self, node: Node) -> Tensor:
        return t.tensor_of(self.columns.get(node, node), self.length)

    def _fill(self, nodes: list[Node]) -> None:
        for node in nodes:
            if node not in self.columns:
                self.columns[node] = self._column(node)

    def _recur(self, outputs: list[Tensor], early: set[Node]) -> list[Tensor]:
        """Add the recursion itself, which reads the `early` numbers as rows."""
        roots = _roots([*self._following(), *outputs])
        if not self.carries and not outputs:
            return []
        body = needed(roots, lambda node: node.depth < self.depth or node in early)
        read = {x for node in body for x in node.inputs}.union(roots)
        given = sorted(read & early - self.rows.keys(), key=lambda node: node.id)
        self._fill(self._walk(given, set()))
        # A derivative may look behind a given number, so the rows that it came from stay too.
        rows = {x: rows_of(self.rows[x]) for x in self._body(roots) if x in self.rows}
        rows |= {x: Rows(self.columns[x], 0, int(self.columns[x].size > 1)) for x in given}
        forward = recursion(self.depth, self.carries, rows, outputs, self.length)
        node = CURRENT.get().node("scan", forward.inputs(), forward.size, forward)
        last, stacked = forward.parts(t.tensor_of(node), self.length)
        self.last |= zip(self.carries, last, strict=True)
        return stacked


def _increments(total: Node, users: list[Node]) -> dict[Node, Node]:
    """What is added to `total` in each node that depends on it, for those that only add."""
    added, is_user = {total: total.graph.zero}, set(users).__contains__
    for node in users:
        form = node.op, *map(is_user, node.inputs)
        if node.size == 1 and form in ADDING and all(x in added for x in node.inputs if is_user(x)):
            added[node] = node.graph.apply(node.op, *(added.get(x, x) for x in node.inputs))
    return added
