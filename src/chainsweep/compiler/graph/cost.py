"""How much work a graph is, as a count of operations: the same on any CPU, unlike a time.

The unit is a multiplication and an addition on one entry of a long vector. The count is of the
value alone, and the gradient takes about as much again. An operation whose work does not follow
from the sizes of its operands gives a `cost` in its record.
"""

import contextvars
from collections.abc import Iterable

from chainsweep.compiler.graph.frozen import FrozenGraph, thaw
from chainsweep.compiler.graph.nodes import CURRENT, Node
from chainsweep.compiler.graph.operation import Gather, InMemory, Reduction, Routine

SCALAR = 4  # an operation on a single number gains nothing from SIMD
CALL = 10  # an elementary function, on one entry
PYTHON_WORK = 250_000  # what a call of plain Python is counted as


def cost_of(nodes: Iterable[Node]) -> int:
    """The work of computing each of some nodes once."""
    return sum(int((node.operation.cost or _usual_cost)(node)) for node in nodes)


def work_of(frozen: FrozenGraph) -> int:
    """The work of computing a whole graph."""

    def count() -> int:
        thaw(frozen)
        return cost_of(CURRENT.get().nodes)

    return contextvars.copy_context().run(count)


def _usual_cost(node: Node) -> int:
    operation = node.operation
    if isinstance(operation, InMemory):
        return 0
    if isinstance(operation, Routine):
        return SCALAR * (node.size + sum(source.size for source in node.inputs))
    if isinstance(operation, Reduction):
        return node.inputs[0].size
    each = CALL if operation.is_call else SCALAR if isinstance(operation, Gather) else 1
    return each * max(node.size, SCALAR)
