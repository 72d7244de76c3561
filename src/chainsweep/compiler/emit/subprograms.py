"""Write a subprogram as a function, which shares the memory of the program around it."""

from chainsweep.compiler.emit.instructions import Instructions
from chainsweep.compiler.emit.module import LONG_PROGRAM, EntryWriter
from chainsweep.compiler.emit.schedule import schedule
from chainsweep.compiler.graph import tensors as t
from chainsweep.compiler.graph.nodes import Node
from chainsweep.compiler.graph.subprograms import Subprogram


class BodyWriter(EntryWriter):
    """Writes a body into `head`, straight-line code that calls further chunks if it is long."""

    def __init__(self, caller: EntryWriter, program: Subprogram) -> None:
        self.caller, self.program = caller, program
        self.head = Instructions(1, self.load, caller.module.called)
        super().__init__(caller.module, self.head)

    def offset(self, node: Node) -> int:
        return self.caller.offset(node) if node.depth < self.program.depth else super().offset(node)

    def load(self, node: Node) -> str:
        return self.block.put(f"load double, ptr {self.pointer(self.offset(node))}")

    def hold(self, argument: Node, name: str) -> None:
        """Take an argument that is a number from a register."""
        self.head.numbers[argument], self.unstored[argument] = name, self.head

    def read(self, argument: Node, pointer: str) -> None:
        """Take an argument from an address."""
        if argument.size == 1:
            self.hold(argument, self.head.put(f"load double, ptr {pointer}"))
        else:
            self.copy(self.pointer(self.offset(argument)), pointer, argument.size)

    def compute(self) -> None:
        """Write the body, once it has its arguments. Then `head` can read the results."""
        outputs = t.sources_of(self.program.results)
        steps = schedule(outputs, self.program.body())
        self.plan(steps)
        if len(steps) > LONG_PROGRAM:
            self.run(steps, outputs)
        else:  # segments would make it shorter, but slower
            for step in steps:
                self.step(step)
        self.block = self.head
        for at in self.chunks:
            self.call(f"chunk{at}", ["ptr null", "ptr null", "ptr %memory"])


def define(caller: EntryWriter, program: Subprogram) -> str:
    """The address of `void f(double *arguments, double *results, double *memory)`, for a routine.

    The arguments and the results are flat, and need no room past their ends.
    """
    writer, start, used = BodyWriter(caller, program), 0, set(program.reads())
    for argument in program.arguments:
        if argument in used:
            writer.read(argument, writer.pointer(start, "%x"))
        start += argument.size
    writer.compute()
    writer.output(program.results)
    return "ptr @" + caller.module.function("ptr %x, ptr %out, ptr %memory", writer.head.lines)
