"""The graph that a trace records: nodes that are numbers or flat vectors, and nothing else.

Equal nodes are one node, so a function that is run once for each of its branches records what they
share only once. Arrays with shapes are built on this in `tensors.py`.
"""

import sys
import traceback
from collections.abc import Callable, Hashable, Iterable
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, NoReturn

import numpy as np

from chainsweep.compiler.graph.operation import OPERATIONS

MAX_NODES = 150_000  # that a function may record; its gradient adds more
MAX_ENTRIES = 2**26
TOO_LARGE = f"an array has more than {MAX_ENTRIES:,} entries"
NOT_LOOPS = "use arrays or chainsweep.scan, not long loops"
FEW_NODES = 200  # so few may be of any size


class Untraceable(BaseException):
    """Ends a trace. It is not an `Exception`, so that a user's `except` does not catch it."""


@dataclass
class GraphBudget:
    """What the graphs of one recording may hold. A gather's entries count eight times."""

    nodes: int = field(default_factory=lambda: MAX_NODES)
    entries: int = 2**29
    is_trial: bool = False  # whether long loops will be rolled once it is spent
    spent_at: list[tuple[FrameType, int]] | None = None  # the running lines, innermost first

    def spend(self) -> None:
        self.spent_at = list(traceback.walk_stack(sys._getframe()))


BUDGET: ContextVar[GraphBudget] = ContextVar("budget")


def _operator(op: str, reflected: bool = False) -> Callable[..., "Node"]:
    if reflected:
        return lambda self, other: self.graph.apply(op, other, self)
    return lambda self, *other: self.graph.apply(op, self, *other)


class Node:
    """One step of a calculation, by the operation named `op`. Its operators record more steps."""

    __slots__ = ("depth", "graph", "id", "inputs", "op", "operation", "size", "value")

    def __init__(
        self, graph: "Graph", op: str, inputs: tuple["Node", ...], size: int, value: Any
    ) -> None:
        self.graph, self.id = graph, len(graph.nodes)
        self.op, self.inputs, self.size, self.value = op, inputs, size, value
        self.operation: Any = OPERATIONS[op]
        self.depth: int = value[0] if op == "argument" else 0  # see `subprograms.py`
        for source in inputs:
            if source.depth > self.depth:
                self.depth = source.depth

    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", reflected=True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", reflected=True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", reflected=True)
    __lt__, __gt__ = _operator("less"), _operator("less", reflected=True)
    __le__, __ge__ = _operator("less_equal"), _operator("less_equal", reflected=True)
    __and__, __or__ = _operator("logical_and"), _operator("logical_or")
    __neg__, __abs__ = _operator("negative"), _operator("absolute")
    __invert__ = _operator("logical_not")

    @property
    def is_number(self) -> bool:
        """Whether it is a single constant."""
        return self.op == "constant" and self.size == 1


def content_of(array: np.ndarray) -> bytes:
    """The bytes of an array. Those of an immutable one are not copied."""
    base: Any = array
    while isinstance(base, np.ndarray):
        base = base.base
    is_whole = type(base) is bytes and len(base) == array.nbytes and array.flags.c_contiguous
    return base if is_whole else array.tobytes()


def immutable(array: np.ndarray) -> np.ndarray:
    return np.ndarray(array.shape, array.dtype, content_of(array))


def _key(value: Any) -> Hashable:
    if type(value) is float:
        return value if value and value == value else repr(value)  # -0.0 is not 0.0
    if isinstance(value, tuple):
        return tuple(map(_key, value))
    return content_of(value) if type(value) is np.ndarray else value


class Graph:
    """The nodes of one trace, each after its inputs."""

    def __init__(self, size: int) -> None:
        self.nodes: list[Node] = []
        self._known: dict[Hashable, Node] = {}
        self.failure: Untraceable | None = None
        self.failing: Exception | None = None  # the last error that we raised on Python's behalf
        self.budget, self.entries = BUDGET.get(GraphBudget()), 0
        self.work = 0  # nodes asked for, new or not, and weighted by their size
        self.in_handler = False  # whether the tracer's own code is computing, and not the user's
        self.depth = 0  # how many subprograms are being recorded, one within another
        self.effects = 0  # assignments so far, and calls that may have made some
        self.views: dict[int, list[Any]] = {}  # see `record/views.py`
        self.zero, self.one, self.minus_one = map(self.constant, (0.0, 1.0, -1.0))
        self.input = self.node("input", (), max(size, 2))  # size 1 would mean a number

    def refuse(self, cause: str) -> NoReturn:
        """End the trace. The first cause is kept, in case something swallows the exception."""
        self.failure = self.failure or Untraceable(cause)
        raise self.failure

    def _overspent(self, cause: str) -> NoReturn:
        self.budget.spend()
        self.refuse(f"{cause}; {NOT_LOOPS}")

    def node(self, op: str, inputs: tuple[Node, ...], size: int, value: Any = None) -> Node:
        """Find or add a node. Its `value` is a number, node or array, or nested tuples of those."""
        self.work += 1 + size // 2000
        found = self._known.get(name := (op, inputs, size, None if value is None else _key(value)))
        if found is None:
            if size > MAX_ENTRIES:
                self.refuse(TOO_LARGE)
            self.entries += 0 if op == "slice" else 8 * size if op in ("gather", "runs") else size
            if len(self.nodes) >= self.budget.nodes:
                self._overspent(f"it takes more than {self.budget.nodes:,} operations")
            if self.entries > self.budget.entries and len(self.nodes) > FEW_NODES:
                self._overspent("its arrays take too much memory")
            found = self._known[name] = Node(self, op, inputs, size, value)
            self.nodes.append(found)
        return found

    def constant(self, number: Any) -> Node:
        return self.node("constant", (), 1, float(number))

    def data(self, vector: Any) -> Node:
        """A copy of a constant vector; one that repeats a single value becomes that number."""
        first, last = vector[0], vector[-1]
        if (first == last and (vector == first).all()) or (last != last and np.isnan(vector).all()):
            return self.constant(first)
        return self.node("constant", (), len(vector), immutable(np.asarray(vector, np.float64)))

    def slice(self, source: Node, start: int, size: int) -> Node:
        if size == source.size:
            return source
        if source.op == "slice":
            source, start = source.inputs[0], source.value + start
        if source.op == "constant":
            return self.data(source.value[start : start + size])
        return self.node("slice", (source,), size, start)

    def apply(self, op: str, *operands: Any) -> Node:
        """An elementwise operation on nodes or numbers."""
        inputs = tuple([x if type(x) is Node else self.constant(x) for x in operands])
        operation: Any = OPERATIONS[op]
        size, varies = 1, False
        for x in inputs:
            size = x.size if x.size > size else size
            varies = varies or x.op != "constant"
        if not varies:
            result = operation.evaluate(*[x.value for x in inputs])
            return self.constant(result) if size == 1 else self.data(result)
        if operation.simplify and (simpler := operation.simplify(self, *inputs)) is not None:
            return simpler
        return self.node(op, inputs, size)

    def reduce(self, op: str, terms: Node, size: int) -> Node:
        """The `sum` or `max` of `size` terms. A number stands for that many copies of itself."""
        if terms.size == 1:
            return terms * size if op == "sum" else terms
        if terms.op == "constant":
            return self.constant(getattr(terms.value, op)())
        if terms.op == "negative" and op == "sum":
            return -self.reduce(op, terms.inputs[0], size)
        if terms.op == "where" and terms.inputs[0].size == 1:
            condition, *sides = terms.inputs
            return where(condition, *(self.reduce(op, side, size) for side in sides))
        return self.node(op, (terms,), 1)


CURRENT: ContextVar[Graph] = ContextVar("graph")


def refuse(cause: str) -> NoReturn:
    """End the trace that is being made."""
    CURRENT.get().refuse(cause)


def call(op: str, *operands: Any) -> Node:
    """An elementwise operation in the trace that is being made."""
    return CURRENT.get().apply(op, *operands)


def where(condition: Node, chosen: Any, otherwise: Any) -> Node:
    return condition.graph.apply("where", condition, chosen, otherwise)


def needed(outputs: Iterable[Node], is_given: Callable[[Node], bool] | None = None) -> list[Node]:
    """Some nodes and all that they are computed from, in order, back to any that are given."""
    found, waiting = set(), list(outputs)
    while waiting:
        if (node := waiting.pop()) not in found and not (is_given and is_given(node)):
            found.add(node)
            waiting += node.inputs
    return sorted(found, key=lambda node: node.id)


def with_slopes(value: Node, *slopes: tuple[Node, Node]) -> Node:
    """`value`, whose derivative by each listed node is given, and by any other is zero."""
    if value.op == "constant":
        return value
    size = max([value.size, *(x.size for x, _ in slopes)])
    return value.graph.node("identity", (value,), size, slopes)
