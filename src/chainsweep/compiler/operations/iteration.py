"""What the operations share whose routine calls a subprogram many times: ODEs, roots, integrals."""

from collections import defaultdict
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from chainsweep.compiler.derive.subprograms import pullback
from chainsweep.compiler.emit.layout import MemoryMap
from chainsweep.compiler.emit.module import EntryWriter
from chainsweep.compiler.emit.subprograms import define
from chainsweep.compiler.graph import tensors as t
from chainsweep.compiler.graph.cost import cost_of
from chainsweep.compiler.graph.nodes import CURRENT, Node, where
from chainsweep.compiler.graph.subprograms import Subprogram, joined
from chainsweep.compiler.graph.tensors import Tensor
from chainsweep.compiler.operations.lookups import lookup

COMPARISONS = {"less", "less_equal"}
ROUNDINGS = {"floor", "ceil", "trunc", "rint"}
SEARCHES = {"search_left", "search_right"}

_scratch: WeakKeyDictionary[MemoryMap, dict[Any, int]] = WeakKeyDictionary()


class SolverCall:
    """Gathers the arguments of one call of a solver's routine.

    Solvers of one depth never run at once, so they share their scratch. The numbers that a
    subprogram closes over are copied there too. So a Python loop over subjects gives subprograms
    with the same text, which is compiled once.
    """

    def __init__(self, writer: EntryWriter, node: Node) -> None:
        self.writer, self.module, self.depth = writer, writer.module, node.value[0][0].depth
        self._slots: dict[Node, int] = {}

    def _reserve(self, name: Any, size: int) -> int:
        known, key = _scratch.setdefault(self.module.layout, {}), (self.depth, name, size)
        if key not in known:
            known[key] = self.module.layout.reserve(max(size, 1))
        return known[key]

    def scratch(self, name: str, size: int) -> str:
        return "ptr " + self.writer.pointer(self._reserve(name, size))

    def offset(self, operand: Node) -> int:
        """Where a subprogram finds an outer node."""
        writer = self.writer
        if operand.size > 1:
            return writer.offset(operand)
        if operand not in self._slots:
            slot = self._slots[operand] = self._reserve(len(self._slots), 1)
            writer.copy(writer.pointer(slot), writer.pointer(writer.offset(operand)), 1)
        return self._slots[operand]

    def function(self, program: Subprogram) -> str:
        return define(self, program)  # type: ignore[arg-type]


def solver_node(
    op: str, given: list[Node], programs: list[Subprogram], size: int, *rest: Any
) -> Node:
    """Add a call whose inputs start with `given`. Its value is the programs and then the rest."""
    operands = dict.fromkeys(node for program in programs for node in program.operands())
    return CURRENT.get().node(op, (*given, *operands), max(size, 2), (tuple(programs), *rest))


def work_of_calls(node: Node, calls: int) -> int:
    """The `cost` of a solver that calls its subprogram about so often."""
    program = node.value[0][0]
    return calls * (cost_of(program.body()) + 40 * len(program.results) + 40)


class Backward(NamedTuple):
    """From the arguments and a cotangent, to those of the arguments and the `targets`."""

    program: Subprogram
    targets: Tensor


def backward(program: Subprogram, results: Tensor, masked: bool = False) -> Backward:
    longer, bar = program.extended(len(results)) if len(results) else (program, results)
    back = pullback(program.giving(results), bar, masked)
    return Backward(longer.giving(back.arguments, back.outer), back.targets)


def _switch_nodes(program: Subprogram) -> list[Node]:
    """The nodes at whose changes the results may jump. A mere maximum or minimum is left out."""
    body, users = program.body(), defaultdict(list)
    for node in body:
        for source in node.inputs:
            users[source].append(node)

    def only_picks(test: Node, sides: set[Node]) -> bool:
        return bool(users[test]) and all(
            only_picks(user, sides)
            if user.op == "logical_or"
            else user.op == "where" and {*user.inputs[1:]} == sides
            for user in users[test]
        )

    return [
        node
        for node in body
        if node.op in ROUNDINGS | SEARCHES
        or (node.op in COMPARISONS and not only_picks(node, {*node.inputs}))
    ]


def switches(program: Subprogram) -> Tensor:
    """Whole numbers that stay the same for as long as a subprogram's results are continuous."""
    return joined(map(_entries, _switch_nodes(program)))


def margins(program: Subprogram) -> Tensor:
    """For each switch, a smooth value that passes some constant just where the switch changes."""
    return joined(map(_margin, _switch_nodes(program)))


def _entries(switch: Node) -> Tensor:
    return t.tensor_of(switch)[: switch.inputs[1].size if switch.op in SEARCHES else None]


def _margin(switch: Node) -> Tensor:
    if switch.op in COMPARISONS:
        return t.tensor_of(switch.inputs[0] - switch.inputs[1])
    x, edges = t.tensor_of(switch.inputs[-1]), switch.inputs[0]
    if switch.op in ROUNDINGS or edges.op == "constant":
        return x

    def from_nearer(x: Node, below: Node, above: Node) -> Node:
        return x - where((above - x < x - below) | ~(below <= x), above, below)

    places = (t.add(_entries(switch), np.array(shift)) for shift in (-1.0, 0.0))
    return t.elementwise(from_nearer, x, *(lookup(edges.value[:-1], at) for at in places))
