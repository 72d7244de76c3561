"""Turn a schedule into the text of an LLVM module.

The code is cut into short functions, which pass numbers to each other through memory. That runs
as fast as one long function, and keeps the time to compile linear in its length.
"""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from chainsweep.compiler.emit import loops, routines, segments
from chainsweep.compiler.emit.instructions import Instructions, literal
from chainsweep.compiler.emit.layout import MemoryMap
from chainsweep.compiler.emit.schedule import Loop, ScalarStep, Step, nodes_of, schedule
from chainsweep.compiler.emit.segments import Segment
from chainsweep.compiler.graph import tensors as t
from chainsweep.compiler.graph.nodes import NOT_LOOPS, Node, refuse
from chainsweep.compiler.graph.operation import Control
from chainsweep.compiler.graph.tensors import Indices, Tensor

CHUNK_LINES = 400
MAX_LINES = 200_000  # which LLVM compiles in about five seconds
LONG_PROGRAM = 1500  # steps; beyond it the value alone reuses the gradient's code
FEW_LOOPS = 24  # up to this many are inlined

POINTERS = "ptr noalias %x, ptr noalias %out, ptr noalias %memory"
DECLARATIONS = [
    f"declare {kind} @llvm.{name}.{suffix}({kind})"
    for name in ("fabs", "sqrt")
    for kind, suffix in [("double", "f64"), (loops.VECTOR, "v8f64")]
] + ["declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)"]


class ModuleWriter:
    """The entry points of one program, which share their memory and their loops."""

    def __init__(self, size: int, outputs: int) -> None:
        self.size, self.outputs, self.layout = size, outputs, MemoryMap()
        self.called: set[str] = set()  # the text of each function and routine
        self.chunks: list[Instructions] = []
        self.entries: list[str] = []
        self.bodies: dict[str, str] = {}  # the text of each subprogram, and its name
        self.shared: dict[str, int] = {}  # the text of each loop and segment, and its number
        self.segment_texts: dict[Hashable, str] = {}
        self.uses: Counter[int] = Counter()
        self.lines = 0

    def define(self, name: str, chunks: Sequence[int], result: Node | None) -> None:
        """Add an entry point that runs some chunks, and returns a number that they stored."""
        lines = [f"call void @chunk{at}(ptr %x, ptr %out, ptr %memory)" for at in chunks]
        if result is None:
            lines.append(f"ret double {literal(math.nan)}")
        else:
            lines.append(
                f"%at = getelementptr double, ptr %memory, i64 {self.layout.offset(result)}"
            )
            lines += ["%result = load double, ptr %at", "ret double %result"]
        parameters = "ptr %x, i64 %n, ptr %out, i64 %m, ptr %memory"
        self.entries.append("\n".join([f"define double @{name}({parameters}) #0 {{", *lines, "}"]))

    def function(self, parameters: str, lines: Sequence[str]) -> str:
        """Name a function that returns nothing, and add it if it is new."""
        text = "\n".join([f"({parameters}) #0 {{", *lines, "ret void\n}"])
        if text not in self.bodies:
            self.bodies[text] = f"body{len(self.bodies)}"
            self.count(len(lines))
        return self.bodies[text]

    def count(self, lines: int) -> None:
        self.lines += lines
        if self.lines > MAX_LINES:
            refuse(f"its code would be too long to compile quickly; {NOT_LOOPS}")

    def name_for(self, text: str) -> str:
        """The function with this text, which is about to be called."""
        if text not in self.shared:
            self.shared[text] = len(self.shared)
            self.count(text.count("\n"))
        self.uses[self.shared[text]] += 1
        return f"shared{self.shared[text]}"

    def text(self) -> str:
        few = self.uses.total() <= FEW_LOOPS
        parts = ["\n".join(sorted(self.called)), *self.entries]
        parts += [f"define internal void @{name}{text}" for text, name in self.bodies.items()]
        parts += [line for line in DECLARATIONS if line.split("@")[1].split("(")[0] not in parts[0]]
        for text, number in self.shared.items():
            inlining = "alwaysinline" if few and self.uses[number] <= 2 else "noinline"
            rest = text.replace("ATTRIBUTES", f"{inlining} #0")
            parts.append(f"define internal void @shared{number}{rest}")
        for at, chunk in enumerate(self.chunks):
            inlining = "alwaysinline" if len(self.chunks) <= 2 else "noinline"
            head = f"define internal void @chunk{at}({POINTERS}) {inlining} #0 {{"
            parts += [head, *chunk.lines, "ret void\n}"]
        return "\n".join([*parts, "attributes #0 = { nounwind }"])


class EntryWriter:
    """Writes an entry point. A number is stored only once something asks for its address."""

    def __init__(self, module: ModuleWriter, block: Instructions | None = None) -> None:
        self.module, self.layout = module, module.layout
        self.unstored: dict[Node, Instructions] = {}
        self.chunks: list[int] = []
        self.input_copied = False
        self.scheduled: set[Node] = set()  # all that this function computes
        self.kept: dict[Node, Any] = {}  # what an operation has left for its derivative
        if block is None:
            self.start_chunk()
        else:
            self.block = block

    def plan(self, steps: list[Step]) -> None:
        """Say what is to come, so that an operation can keep what its derivative will need."""
        self.scheduled.update(*map(nodes_of, steps))

    def start_chunk(self) -> None:
        self.block = Instructions(1, self.load, self.module.called)
        self.chunks.append(len(self.module.chunks))
        self.module.chunks.append(self.block)

    def pointer(self, offset: int, base: str = "%memory") -> str:
        return self.block.put(f"getelementptr double, ptr {base}, i64 {offset}")

    def copy(self, target: str, source: str, size: int) -> None:
        operands = f"ptr align 8 {target}, ptr align 8 {source}, i64 {8 * size}, i1 false"
        self.block.lines.append(f"call void @llvm.memcpy.p0.p0.i64({operands})")

    def offset(self, node: Node) -> int:
        """Where a node lies in memory. It is stored there now, if it was not yet."""
        offset, source = self.layout.offset(node), node.inputs[0] if node.op == "slice" else node
        if (home := self.unstored.pop(node, None)) is not None:
            value = home.number(node)
            place = home.put(f"getelementptr double, ptr %memory, i64 {offset}")
            home.lines.append(f"store double {value}, ptr {place}")
        elif source.op == "input" and not self.input_copied:  # loops may read past x's end
            self.input_copied = True
            self.copy(self.pointer(self.layout.offset(source)), "%x", self.module.size)
        return offset

    def load(self, node: Node) -> str:
        if node.op == "slice" and node.inputs[0].op == "input":
            return self.block.put(f"load double, ptr {self.pointer(node.value, '%x')}")
        return self.block.put(f"load double, ptr {self.pointer(self.offset(node))}")

    def table(self, indices: Indices) -> str:
        return "ptr " + self.pointer(self.layout.table(indices))

    def table_of(self, tensor: Tensor) -> str:
        """A table of where the entries lie in memory."""
        return self.table(self.layout.locate(tensor, self.offset))

    def call(self, name: str, arguments: Sequence[str]) -> None:
        self.block.lines.append(f"call void @{name}({', '.join(arguments)})")

    def routine(self, name: str, code: Callable[..., None], arguments: Sequence[Any]) -> None:
        """Call a routine. Each argument is LLVM's text, such as `i64 3`, or is a tuple of such."""
        kinds = tuple(x[:3] if type(x) is str else tuple(y[:3] for y in x) for x in arguments)
        self.module.called.update(routines.routine_text(name, code, kinds))
        self.call(name, routines.flattened(arguments))

    def address(self, node: Node, start: int = 0) -> str:
        return "ptr " + self.pointer(self.offset(node) + start)

    def argument(self, kind: str, node: Node) -> str:
        if kind == "number":
            return f"double {self.block.number(node)}"
        return self.table_of(node.value) if kind == "table" else self.address(node)

    def step(self, step: Step | Segment) -> None:
        if len(self.block.lines) > CHUNK_LINES:
            self.module.count(len(self.block.lines) if self.chunks else 0)
            self.start_chunk()
        if isinstance(step, Loop):
            text = (loop := loops.LoopWriter(step, self.module.called)).text()
            passed = [self.argument(*argument) for argument in loop.arguments]
            self.call(self.module.name_for(text), ["ptr %memory", f"i64 {step.size}", *passed])
        elif isinstance(step, Segment):
            texts = self.module.segment_texts
            if step.form not in texts:
                texts[step.form] = segments.write(step, self.module.called)
            table = self.table(np.array([*map(self.offset, step.read + step.stored)]))
            self.call(self.module.name_for(texts[step.form]), ["ptr %memory", table])
        elif isinstance(step, ScalarStep):
            self.block.compute_all(step)
            self.unstored |= dict.fromkeys(step, self.block)
        elif isinstance(step.operation, Control):
            step.operation.code(self, step)
        else:
            self.routine(step.op, step.operation.code, step.operation.arguments(self, step))

    def run(self, steps: list[Step], outputs: Sequence[Node]) -> None:
        """Write steps, after which only `outputs` are read."""
        self.plan(steps)
        for step in segments.share(steps, outputs):
            self.step(step)

    def finish(self, name: str, value: Node | None) -> None:
        """Make an entry point of all that has been written."""
        if value is not None:
            self.offset(value)
        self.module.define(name, self.chunks, value)

    def output(self, tensor: Tensor, out: str = "%out") -> None:
        """Write entries to an address: run by run if the runs are few, and otherwise by a table."""
        starts = t.run_starts(tensor).tolist()
        if len(starts) > t.FEW:
            passed = [f"ptr {out}", "ptr %memory", self.table_of(tensor), f"i64 {len(tensor)}"]
            self.routine("pick", _pick, passed)
            return
        for start, end in zip(starts, [*starts[1:], len(tensor)], strict=False):
            first, target = t.number_at(tensor[start]), self.pointer(start, out)
            if end - start == 1:
                self.block.lines.append(f"store double {self.block.number(first)}, ptr {target}")
            else:
                self.copy(target, self.pointer(self.offset(first)), end - start)


def _pick(b: Any, out: Any, memory: Any, table: Any, size: Any) -> None:
    with routines.counted(b, 0, size) as (k,):
        out[k] = memory[table.index(k)]


def density(size: int, value: Node, gradient: Tensor) -> ModuleWriter:
    """A module with the entry points `value` and `vector`, which also writes the gradient."""
    module, outputs = ModuleWriter(size, size), [value, *t.sources_of(gradient)]
    steps, writer = schedule(outputs), EntryWriter(module)
    if len(steps) > LONG_PROGRAM:
        source = value.inputs[0] if value.op == "slice" else value
        ready = next((at + 1 for at, step in enumerate(steps) if source in nodes_of(step)), 0)
        rest = steps[ready:]
        later = [x for step in rest for node in nodes_of(step) for x in node.inputs]
        writer.plan(rest)
        writer.run(steps[:ready], outputs + later)
        writer.finish("value", value)
        writer.start_chunk()
    else:
        writer.run(schedule([value]), [value])
        writer.finish("value", value)
        writer, rest = EntryWriter(module), steps
    writer.run(rest, outputs)
    writer.output(gradient)
    writer.finish("vector", value)
    return module


def values(size: int, results: Tensor, returned: Node) -> ModuleWriter:
    """A module whose `vector` writes the results and returns a number. Its `value` is NaN."""
    module, outputs = ModuleWriter(size, len(results)), [returned, *t.sources_of(results)]
    writer = EntryWriter(module)
    writer.finish("value", None)
    writer.start_chunk()
    writer.run(schedule(outputs), outputs)
    writer.output(results)
    writer.finish("vector", returned)
    return module
