"""LLVM's text for elementwise operations, on single numbers or on SIMD lanes.

Text is several times quicker to make than llvmlite's objects, and a Python loop unrolls into tens
of thousands of instructions. None has a fast-math flag, so LLVM neither fuses nor reorders them.
"""

import math
import struct
from collections.abc import Callable, Sequence

from chainsweep.compiler.emit.schedule import BATCH
from chainsweep.compiler.graph.nodes import LOGIC, Node

BINARY = {"add": "fadd", "subtract": "fsub", "multiply": "fmul", "divide": "fdiv"}
COMPARISONS = {"less": "olt", "less_equal": "ole", "equal": "oeq", "not_equal": "une"}
INTRINSICS = {"absolute": "fabs", "sqrt": "sqrt"}
LITERALS = (0.0, 1.0, -1.0, 0.5, -0.5, 2.0, math.inf, -math.inf)  # all else is read from memory


def literal(number: float) -> str:
    return "0x" + struct.pack(">d", number).hex()


def is_literal(node: Node) -> bool:
    return node.is_number and (node.value in LITERALS or math.isnan(node.value))


class Block:
    """Straight-line code, which remembers the name that it gave to each node.

    Parameters
    ----------
    lanes
        The width of its values; 1 for plain numbers.
    fetch
        Gives the name of a node that was computed elsewhere.
    called
        Gains the name and width of each function that is called.
    prefix
        Starts every name.
    """

    def __init__(
        self,
        lanes: int,
        fetch: Callable[[Node], str],
        called: set[tuple[str, int]],
        prefix: str = "v",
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
        (self.flags if node.op in LOGIC else self.numbers)[node] = self._result(node)

    def compute_all(self, batch: Sequence[Node]) -> None:
        """Single numbers. Several calls of a function become one, on lanes."""
        if len(batch) == 1:
            self.compute(batch[0])
            return
        kind, operands = f"<{BATCH} x double>", []
        for column in zip(*(node.inputs for node in batch), strict=True):
            vector = "splat (double 0.5)"  # which is no function's edge
            for lane, name in enumerate(list(map(self.number, column))):
                vector = self.put(f"insertelement {kind} {vector}, double {name}, i32 {lane}")
            operands.append(f"{kind} {vector}")
        self.called.add((batch[0].op, BATCH))
        results = self.put(f"call {kind} @{batch[0].op}.{BATCH}({', '.join(operands)})")
        for lane, node in enumerate(batch):
            self.numbers[node] = self.put(f"extractelement {kind} {results}, i32 {lane}")

    def _result(self, node: Node) -> str:
        op, inputs, kind = node.op, node.inputs, self.float
        if op == "where":
            return self.select(self.truth(inputs[0]), *map(self.number, inputs[1:]))
        if op == "logical_not":
            true = "true" if self.lanes == 1 else "splat (i1 true)"
            return self.put(f"xor {self.flag} {self.truth(inputs[0])}, {true}")
        if op in ("logical_and", "logical_or"):
            flags = ", ".join(map(self.truth, inputs))
            return self.put(f"{op.removeprefix('logical_')} {self.flag} {flags}")
        names = [self.number(x) for x in inputs]
        if op in BINARY:
            return self.put(f"{BINARY[op]} {kind} {names[0]}, {names[1]}")
        if op in COMPARISONS:
            return self.put(f"fcmp {COMPARISONS[op]} {kind} {names[0]}, {names[1]}")
        if op == "negative":
            return self.put(f"fneg {kind} {names[0]}")
        if op == "identity":
            return names[0]
        if op in INTRINSICS:
            callee = f"llvm.{INTRINSICS[op]}.{'' if self.lanes == 1 else f'v{self.lanes}'}f64"
        else:
            self.called.add((op, self.lanes))
            callee = f"{op}.{self.lanes}"
        return self.put(f"call {kind} @{callee}({', '.join(f'{kind} {x}' for x in names)})")
