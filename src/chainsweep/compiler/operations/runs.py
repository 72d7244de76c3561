"""A vector that is a few long runs of others, as `np.roll` or a boundary condition makes.

It means what a `gather` does, but is copied run by run, which is several times faster.
"""

from chainsweep.compiler.emit.module import EntryWriter
from chainsweep.compiler.graph.nodes import Node
from chainsweep.compiler.graph.operation import OPERATIONS, Control
from chainsweep.compiler.operations import structural  # noqa: F401, for its gather


def _code(writer: EntryWriter, node: Node) -> None:
    writer.output(node.value, writer.pointer(writer.offset(node)))


_gather = OPERATIONS["gather"]
Control("runs", vjp=_gather.vjp, code=_code, unbounded=_gather.unbounded, cost=lambda y: y.size)
