"""LLVM's text for one fused loop.

A loop takes eight entries at a time on every CPU. Its last iteration may run past the end, into
room that the layout leaves, and there the spare lanes are kept out of the sums. So the order of a
sum depends on its length alone. The length and all operands are arguments, so that loops which
differ only in those share their code.
"""

from chainsweep.compiler.emit.instructions import Instructions, literal
from chainsweep.compiler.emit.layout import LANES
from chainsweep.compiler.emit.schedule import Loop
from chainsweep.compiler.graph.nodes import Node
from chainsweep.compiler.graph.operation import Gather, Reduction

VECTOR, HALF = f"<{LANES} x double>", f"<{LANES // 2} x double>"


def _fold(block: Instructions, op: Reduction, vector: str, lanes: int) -> str:
    """Combine the upper half of the lanes with the lower half."""
    whole, half = f"<{lanes} x double>", lanes // 2
    low, high = (
        block.put(
            f"shufflevector {whole} {vector}, {whole} poison, "
            f"<{half} x i32> <{', '.join(f'i32 {lane}' for lane in range(at, at + half))}>"
        )
        for at in (0, half)
    )
    return op.code(block, low, high, half)


def _splat(block: Instructions, kind: str, name: str) -> str:
    vector = f"<{LANES} x {kind}>"
    first = block.put(f"insertelement {vector} poison, {kind} {name}, i32 0")
    return block.put(
        f"shufflevector {vector} {first}, {vector} poison, <{LANES} x i32> zeroinitializer"
    )


class LoopWriter:
    """After `text`, `arguments` lists what a call must pass, following the memory and length."""

    def __init__(self, loop: Loop, called: set[str]) -> None:
        self.loop, self.called = loop, called
        self.arguments: dict[tuple[str, Node], str] = {}
        self.reductions = [node for node in loop.nodes if isinstance(node.operation, Reduction)]
        self.entry = Instructions(LANES, str, called, "e")
        self.spread: dict[Node, str] = {}

    def argument(self, kind: str, node: Node) -> str:
        """Name a node's `number`, the `address` of its entries, or the `table` of a gather."""
        return self.arguments.setdefault((kind, node), f"%a{len(self.arguments)}")

    def iteration(
        self, prefix: str, at: str, totals: list[str], last: bool
    ) -> tuple[Instructions, list[str]]:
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

        block, updated = Instructions(LANES, fetch, self.called, prefix), list[str]()
        if last and totals:
            left = block.put(f"uitofp i64 {block.put(f'sub i64 %n, {at}')} to double")
            lanes = ", ".join(f"double {literal(lane)}" for lane in range(LANES))
            inside = block.put(f"fcmp ogt {VECTOR} {_splat(block, 'double', left)}, <{lanes}>")
        for node in self.loop.nodes:
            if isinstance(op := node.operation, Reduction):
                terms = block.number(node.inputs[0])
                if last:
                    terms = block.select(inside, terms, block.literal(op.neutral))
                half = _fold(block, op, terms, LANES)  # which halves the registers held
                updated.append(op.code(block, totals[len(updated)], half, LANES // 2))
                continue
            if isinstance(op, Gather):
                table = f"getelementptr i32, ptr {self.argument('table', node)}, i64 {at}"
                block.numbers[node] = op.code(block, block.put(table))
            else:
                block.compute(node)
            if node in self.loop.stored:
                value = block.number(node)
                block.lines.append(f"store {VECTOR} {value}, ptr {entries(node)}, align 8")
        return block, updated

    def text(self) -> str:
        """The loop's function, from its parameters on."""
        starts = [f"splat (double {literal(node.operation.neutral)})" for node in self.reductions]
        running = [f"%total{k}" for k in range(len(starts))]
        # Only a loop with sums needs a last iteration of its own.
        ragged = bool(starts) and self.loop.size % LANES > 0
        body, totals = self.iteration("b", "%at", running, last=False)
        phis = [
            f"{name} = phi {HALF} [{start}, %entry], [{total}, %body]"
            for name, start, total in zip(running, starts, totals, strict=True)
        ]
        end = Instructions(LANES, str, self.called, "z")
        if ragged:
            end, totals = self.iteration("z", "%next", totals, last=True)
        for node, total in zip(self.reductions, totals, strict=True):
            op = node.operation
            single = _fold(end, op, _fold(end, op, total, LANES // 2), LANES // 4)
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
