"""LLVM's text for one fused loop.

A loop takes eight entries at a time on every CPU. Its last turn may run over the end, into room
that the layout leaves, and there the spare lanes are kept out of the sums. So the order of a sum
depends on its length alone. The length and all operands are arguments, so that loops which differ
only in those share their code.
"""

import math
from typing import NamedTuple

from chainsweep.compiler.emit.instructions import Block, literal
from chainsweep.compiler.emit.layout import LANES
from chainsweep.compiler.emit.schedule import REDUCTIONS, Loop
from chainsweep.compiler.graph.nodes import Node

VECTOR, HALF = f"<{LANES} x double>", f"<{LANES // 2} x double>"
NEUTRAL = {"sum": 0.0, "max": -math.inf}


class Argument(NamedTuple):
    """A node's `number`, the `address` of its entries, or the `table` that it is gathered by."""

    kind: str
    node: Node


def _fold(block: Block, op: str, vector: str, lanes: int) -> str:
    """Combine the upper half of the lanes with the lower half."""
    whole, half = f"<{lanes} x double>", lanes // 2
    low, high = (
        block.put(
            f"shufflevector {whole} {vector}, {whole} poison, "
            f"<{half} x i32> <{', '.join(f'i32 {lane}' for lane in range(at, at + half))}>"
        )
        for at in (0, half)
    )
    return _combine(block, op, low, high, half)


def _combine(block: Block, op: str, a: str, b: str, lanes: int) -> str:
    kind, flag = f"<{lanes} x double>", f"<{lanes} x i1>"
    if op == "sum":
        return block.put(f"fadd {kind} {a}, {b}")
    larger, nan = block.put(f"fcmp oge {kind} {a}, {b}"), block.put(f"fcmp uno {kind} {a}, {a}")
    keep = block.put(f"or {flag} {larger}, {nan}")
    return block.put(f"select {flag} {keep}, {kind} {a}, {kind} {b}")


def _splat(block: Block, kind: str, name: str) -> str:
    vector = f"<{LANES} x {kind}>"
    first = block.put(f"insertelement {vector} poison, {kind} {name}, i32 0")
    return block.put(
        f"shufflevector {vector} {first}, {vector} poison, <{LANES} x i32> zeroinitializer"
    )


class _Writer:
    def __init__(self, loop: Loop, called: set[tuple[str, int]]) -> None:
        self.loop, self.called = loop, called
        self.arguments: dict[Argument, str] = {}
        self.reductions = [node for node in loop.nodes if node.op in REDUCTIONS]
        self.entry = Block(LANES, str, called, "e")
        self.spread: dict[Node, str] = {}

    def argument(self, kind: str, node: Node) -> str:
        return self.arguments.setdefault(Argument(kind, node), f"%a{len(self.arguments)}")

    def turn(self, prefix: str, at: str, totals: list[str], last: bool) -> tuple[Block, list[str]]:
        """The code for eight entries, and the names of the running totals after it."""

        def entries(node: Node) -> str:
            return block.put(
                f"getelementptr double, ptr {self.argument('address', node)}, i64 {at}"
            )

        def fetch(node: Node) -> str:
            if node.size > 1:
                return block.put(f"load {VECTOR}, ptr {entries(node)}, align 8")
            if node not in self.spread:
                self.spread[node] = _splat(self.entry, "double", self.argument("number", node))
            return self.spread[node]

        block, updated = Block(LANES, fetch, self.called, prefix), list[str]()
        if last and totals:
            left = block.put(f"uitofp i64 {block.put(f'sub i64 %n, {at}')} to double")
            lanes = ", ".join(f"double {literal(lane)}" for lane in range(LANES))
            inside = block.put(f"fcmp ogt {VECTOR} {_splat(block, 'double', left)}, <{lanes}>")
        for node in self.loop.nodes:
            if node.op in REDUCTIONS:
                terms = block.number(node.inputs[0])
                if last:
                    terms = block.select(inside, terms, block.literal(NEUTRAL[node.op]))
                half = _fold(block, node.op, terms, LANES)  # which halves the registers held
                updated.append(_combine(block, node.op, totals[len(updated)], half, LANES // 2))
                continue
            if node.op == "gather":
                block.numbers[node] = self.gather(block, node, at)
            else:
                block.compute(node)
            if node in self.loop.stored:
                value = block.number(node)
                block.lines.append(f"store {VECTOR} {value}, ptr {entries(node)}, align 8")
        return block, updated

    def gather(self, block: Block, node: Node, at: str) -> str:
        table = block.put(f"getelementptr i32, ptr {self.argument('table', node)}, i64 {at}")
        vector = "poison"
        for lane in range(LANES):
            index = block.put(
                f"load i32, ptr {block.put(f'getelementptr i32, ptr {table}, i64 {lane}')}"
            )
            entry = block.put(f"getelementptr double, ptr %memory, i32 {index}")
            number = block.put(f"load double, ptr {entry}")
            vector = block.put(f"insertelement {VECTOR} {vector}, double {number}, i32 {lane}")
        return vector

    def text(self) -> str:
        starts = [f"splat (double {literal(NEUTRAL[node.op])})" for node in self.reductions]
        running = [f"%total{k}" for k in range(len(starts))]
        # Only a loop with sums needs a last turn of its own.
        ragged = bool(starts) and self.loop.size % LANES > 0
        body, totals = self.turn("b", "%at", running, last=False)
        phis = [
            f"{name} = phi {HALF} [{start}, %entry], [{total}, %body]"
            for name, start, total in zip(running, starts, totals, strict=True)
        ]
        end = Block(LANES, str, self.called, "z")
        if ragged:
            end, totals = self.turn("z", "%next", totals, last=True)
        for node, total in zip(self.reductions, totals, strict=True):
            single = _fold(end, node.op, _fold(end, node.op, total, LANES // 2), LANES // 4)
            end.lines.append(f"store <1 x double> {single}, ptr {self.argument('address', node)}")
        parameters = "".join(
            f", {'double' if kind == 'number' else 'ptr'} {name}"
            for (kind, _), name in self.arguments.items()
        )
        return "\n".join([
            f"(ptr %memory, i64 %n{parameters}) ATTRIBUTES {{",
            "entry:", *self.entry.lines,
            f"%end = and i64 %n, {-LANES if ragged else -1}",
            "br label %body",
            "body:", "%at = phi i64 [0, %entry], [%next, %body]", *phis, *body.lines,
            f"%next = add i64 %at, {LANES}",
            "%more = icmp ult i64 %next, %end",
            "br i1 %more, label %body, label %done",
            "done:", *end.lines, "ret void\n}",
        ])  # fmt: skip


def write(loop: Loop, called: set[tuple[str, int]]) -> tuple[str, list[Argument]]:
    """The text of a loop's function from its parameters on, and what to pass after the length.

    Parameters
    ----------
    loop
        What it computes.
    called
        Gains the name and width of each function that it calls.
    """
    writer = _Writer(loop, called)
    return writer.text(), list(writer.arguments)
