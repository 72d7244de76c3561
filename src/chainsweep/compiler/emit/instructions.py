"""LLVM's text for elementwise operations, on single numbers or on SIMD lanes.

Text is several times quicker to make than llvmlite's objects, and a Python loop unrolls into tens
of thousands of instructions. None has a fast-math flag, so LLVM neither fuses nor reorders them.
"""

import math
import struct
from collections.abc import Callable, Sequence

from chainsweep.compiler.emit.routines import function_text
from chainsweep.compiler.emit.schedule import BATCH
from chainsweep.compiler.graph.nodes import Node

LITERALS = (0.0, 1.0, -1.0, 0.5, -0.5, 2.0, math.inf, -math.inf)  # all else is read from memory


def literal(number: float) -> str:
    return "0x" + struct.pack(">d", number).hex()


def is_literal(node: Node) -> bool:
    return node.is_number and (node.value in LITERALS or math.isnan(node.value))


class Instructions:
    """Straight-line code, which remembers the name that it gave to each node.

    `lanes` is 1 for plain numbers. `fetch` names a node that was computed elsewhere, `called` gains
    the text of each function that is called, and `prefix` starts every name.
    """

    def __init__(
        self, lanes: int, fetch: Callable[[Node], str], called: set[str], prefix: str = "v"
    ) -> None:
        self.lanes, self.fetch, self.called, self.prefix = lanes, fetch, called, prefix
        self.float, self.flag = (
            kind if lanes == 1 else f"<{lanes} x {kind}>" for kind in ("double", "i1")
        )
        self.lines: list[str] = []
        self.numbers: dict[Node, str] = {}
        self.flags: dict[Node, str] = {}

    def put(self, instruction: str) -> str:
        """Add an instruction, and return the name of its result."""
        name = f"%{self.prefix}{len(self.lines)}"
        self.lines.append(f"{name} = {instruction}")
        return name

    def literal(self, number: float) -> str:
        return literal(number) if self.lanes == 1 else f"splat (double {literal(number)})"

    def select(self, flag: str, chosen: str, otherwise: str) -> str:
        kind = self.float
        return self.put(f"select {self.flag} {flag}, {kind} {chosen}, {kind} {otherwise}")

    def number(self, node: Node) -> str:
        if node not in self.numbers:
            if node in self.flags:
                name = self.select(self.flags[node], self.literal(1.0), self.literal(0.0))
            else:
                name = self.literal(node.value) if is_literal(node) else self.fetch(node)
            self.numbers[node] = name
        return self.numbers[node]

    def truth(self, node: Node) -> str:
        if node not in self.flags:
            self.flags[node] = self.put(
                f"fcmp une {self.float} {self.number(node)}, zeroinitializer"
            )
        return self.flags[node]

    def compute(self, node: Node) -> None:
        operation = node.operation
        (self.flags if operation.is_logical else self.numbers)[node] = operation.code(self, node)

    def compute_all(self, batch: Sequence[Node]) -> None:
        """Compute single numbers. Several calls of one function become one call, on lanes."""
        if len(batch) == 1:
            self.compute(batch[0])
            return
        kind, operands = f"<{BATCH} x double>", []
        for column in zip(*(node.inputs for node in batch), strict=True):
            vector = "splat (double 0.5)"  # an ordinary argument for the spare lanes
            for lane, name in enumerate(list(map(self.number, column))):
                vector = self.put(f"insertelement {kind} {vector}, double {name}, i32 {lane}")
            operands.append(f"{kind} {vector}")
        results = self.put(f"call {kind} @{self._define(batch[0], BATCH)}({', '.join(operands)})")
        for lane, node in enumerate(batch):
            self.numbers[node] = self.put(f"extractelement {kind} {results}, i32 {lane}")

    def call(self, callee: str, node: Node) -> str:
        operands = ", ".join(f"{self.float} {self.number(x)}" for x in node.inputs)
        return self.put(f"call {self.float} @{callee}({operands})")

    def call_function(self, node: Node) -> str:
        """The code of an operation that is a function of the SIMD library."""
        return self.call(self._define(node, self.lanes), node)

    def _define(self, node: Node, lanes: int) -> str:
        self.called.update(function_text(node.op, node.operation.evaluate, lanes))
        return f"{node.op}.{lanes}"
