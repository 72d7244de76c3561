"""LLVM's text for a recursion, forward and backward.

Going forward, each step puts on a *tape* what going backward would find costly or impossible to
compute again. If that tape would be long, only checkpoints of the carry are kept, and the stretch
after each is run again when its turn comes; if those are many, the stretches have checkpoints too.
A step gives the same bits each time that it is run, so none of this changes the gradient.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from chainsweep.compiler.emit.instructions import Instructions
from chainsweep.compiler.emit.layout import LANES
from chainsweep.compiler.emit.loops import VECTOR
from chainsweep.compiler.emit.module import EntryWriter
from chainsweep.compiler.emit.subprograms import BodyWriter
from chainsweep.compiler.graph import tensors as t
from chainsweep.compiler.graph.nodes import Node
from chainsweep.compiler.graph.operation import Routine
from chainsweep.compiler.graph.recursions import Recursion
from chainsweep.compiler.graph.subprograms import Subprogram

TAPE_WORDS = 2**23  # 64 MiB for a tape and its checkpoints,
TAPE_STEPS = 64  # or the room of this many steps if that is more


class _Tape(NamedTuple):
    places: dict[Node, int]  # of each node at the first step of a stretch
    width: int  # of one step
    levels: list[tuple[int, int]]  # the steps between checkpoints, and their place; finest first
    plain: str  # the function that runs steps forward with no tape, if there are checkpoints


def _loop(
    writer: EntryWriter,
    stride: int,
    backward: bool,
    around: tuple[Sequence[str], Sequence[str], Sequence[str]] = ((), (), ()),
) -> str:
    """A function that runs a writer's code for `%t` in `range(%start, %stop, stride)`.

    `%k` counts from the start. `around` has the lines before the loop, its phis, and those after.
    """
    before, phis, after = around
    first, final, change = ("%last", "0", -1) if backward else ("0", "%last", 1)
    return writer.module.function("ptr noalias %memory, i64 %start, i64 %stop", [
        "entry:", *before,
        "%length = sub i64 %stop, %start",
        "%span = sub i64 %length, 1",
        f"%last = udiv i64 %span, {stride}",
        "br label %body",
        "body:", f"%k = phi i64 [{first}, %entry], [%next, %body]", *phis,
        f"%past = mul i64 %k, {stride}",
        "%t = add i64 %start, %past",
        *writer.block.lines,
        f"%next = add i64 %k, {change}",
        f"%more = icmp ne i64 %k, {final}",
        "br i1 %more, label %body, label %done",
        "done:", *after,
    ])  # fmt: skip


def _row(writer: EntryWriter, offset: int, stride: int, counter: str = "%t") -> str:
    distance = writer.block.put(f"mul i64 {counter}, {stride}")
    return writer.block.put(f"getelementptr double, ptr {writer.pointer(offset)}, i64 {distance}")


def _steps(caller: EntryWriter, node: Node, recursion: Recursion, tape: _Tape | None) -> str:
    """A function that runs a stretch of steps. Between calls the carry rests in its arguments."""
    program, backward, taped = recursion.program, node.op != "scan", tape.places if tape else {}
    if backward:
        whole = program._replace(arguments=(*program.arguments, *taped))
    else:
        whole = program.giving(program.results, *map(t.tensor_of, taped))
    writer, used = BodyWriter(caller, whole), set(whole.reads())
    numbers = [x for x in recursion.carried if x.size == 1]
    for at, argument in enumerate(numbers):
        writer.hold(argument, f"%carry{at}")
    for argument, (source, start, stride) in recursion.read.items():
        if argument in used:
            writer.read(argument, _row(writer, caller.offset(source) + start, stride))
    if tape and backward:
        for kept in filter(used.__contains__, taped):
            writer.read(kept, _row(writer, taped[kept], tape.width, "%k"))
    writer.compute()
    if tape and not backward:
        for kept, place in taped.items():
            writer.output(t.tensor_of(kept), _row(writer, place, tape.width, "%k"))
    following, outputs = recursion.parts(program.results, 1)
    place = caller.offset(node) + len(recursion.first)
    for (output,) in outputs:
        writer.output(output, _row(writer, place, len(output)))
        place += recursion.length * len(output)
    carry = dict(zip(recursion.carried, following, strict=True))
    before, phis, after = [], [], []
    for at, argument in enumerate(numbers):
        name = writer.block.number(t.number_at(carry.pop(argument)[0]))
        home = caller.layout.offset(argument)
        before.append(f"%home{at} = getelementptr double, ptr %memory, i64 {home}")
        before.append(f"%first{at} = load double, ptr %home{at}")
        phis.append(f"%carry{at} = phi double [%first{at}, %entry], [{name}, %body]")
        after.append(f"store double {name}, ptr %home{at}")
    _replace_vectors(writer, carry)
    return _loop(writer, 1, backward, (before, phis, after))


def _replace_vectors(writer: EntryWriter, carry: dict[Node, t.Tensor]) -> None:
    """Overwrite carried vectors. Any that is made of the old ones is first put aside."""
    aside = {}
    for argument, tensor in carry.items():
        if not carry.keys().isdisjoint(t.sources_of(tensor)):
            aside[argument] = writer.pointer(writer.layout.reserve(argument.size))
            writer.output(tensor, aside[argument])
    for argument, tensor in carry.items():
        home = writer.pointer(writer.offset(argument))
        if argument in aside:
            writer.copy(home, aside[argument], argument.size)
        else:
            writer.output(tensor, home)


def _holds_subprogram(value: Any) -> bool:
    nested = isinstance(value, tuple) and any(map(_holds_subprogram, value))
    return nested or isinstance(value, Subprogram)


def _is_worth_keeping(node: Node) -> bool:
    """An operation with a subprogram is run again, since it may have a tape of its own."""
    if isinstance(node.operation, Routine):
        return not _holds_subprogram(node.value)
    return node.operation.is_call or (node.size == 1 and node.op in ("divide", "sqrt"))


def _tape(writer: EntryWriter, node: Node, reverses: list[Node]) -> _Tape:
    forward: Recursion = node.value
    known = [*forward.carried, *filter(_is_worth_keeping, forward.program.body())]
    read: set[Node] = set()
    for program in (each.program for reverse in reverses for each in reverse.value):
        read.update(program._replace(arguments=(*program.arguments, *known)).reads())
    kept = [x for x in known if x in read]
    width, state = sum(x.size for x in kept), len(forward.first)
    room, count, fan = max(TAPE_WORDS, TAPE_STEPS * max(width, state)), 0, forward.length
    while fan * (width + count * state) > room and fan > 4:
        count += 1
        fan = math.ceil(forward.length ** (1 / (count + 1)))
        fan += fan ** (count + 1) < forward.length
    places, place = {}, writer.layout.reserve(fan * width)
    for x in kept:
        places[x], place = place, place + x.size
    levels = [(fan**at, writer.layout.reserve(fan * state)) for at in range(1, count + 1)]
    return _Tape(places, width, levels, _steps(writer, node, forward, None) if levels else "")


def _stretches(
    caller: EntryWriter, node: Node, level: tuple[int, int], backward: bool, *functions: str
) -> str:
    """A function that calls others on each stretch, once it has saved or restored the carry."""
    writer = EntryWriter(caller.module, Instructions(1, str, caller.module.called))
    (stride, place), put = level, writer.block.put
    for argument in node.value.carried:
        home = writer.pointer(writer.layout.offset(argument))
        saved = _row(writer, place, len(node.value.first), "%k")
        writer.copy(*((home, saved) if backward else (saved, home)), argument.size)
        place += argument.size
    end = put(f"add i64 %t, {stride}")
    end = put(f"select i1 {put(f'icmp slt i64 {end}, %stop')}, i64 {end}, i64 %stop")
    for name in functions:
        writer.call(name, ["ptr %memory", "i64 %t", f"i64 {end}"])
    return _loop(writer, stride, backward)


def _run(writer: EntryWriter, node: Node, recursion: Recursion, function: str) -> None:
    """Call a function on all the steps, from the first carry, and keep the last."""
    homes, start = {}, 0
    for argument in recursion.carried:
        homes[argument] = start, writer.pointer(writer.layout.offset(argument))
        writer.output(recursion.first[start : start + argument.size], homes[argument][1])
        start += argument.size
    writer.call(function, ["ptr %memory", "i64 0", f"i64 {recursion.length}"])
    for argument, (start, home) in homes.items():
        writer.copy(writer.pointer(writer.offset(node) + start), home, argument.size)


def write_forward(writer: EntryWriter, node: Node) -> None:
    reverses = [x for x in writer.scheduled if x.op == "scan_reverse" and x.inputs[0] is node]
    tape = writer.kept[node] = _tape(writer, node, reverses) if reverses else None
    if tape and tape.levels:
        _run(writer, node, node.value, _stretches(writer, node, tape.levels[-1], False, tape.plain))
    else:
        _run(writer, node, node.value, _steps(writer, node, node.value, tape))


def _undoing(writer: EntryWriter, node: Node, recursion: Recursion) -> str:
    """A function that goes back through all the steps."""
    forward = node.inputs[0]
    tape: _Tape = writer.kept[forward]
    undo = _steps(writer, node, recursion, tape)
    for finer, level in zip([None, *tape.levels], tape.levels, strict=False):
        if finer is None:
            again = _steps(writer, forward, forward.value, tape)
        else:
            again = _stretches(writer, forward, finer, False, tape.plain)
        undo = _stretches(writer, forward, level, True, again, undo)
    return undo


def write_backward(writer: EntryWriter, node: Node) -> None:
    first, *others = node.value
    _run(writer, node, first, _undoing(writer, node, first))
    for recursion in others:
        retry = BodyWriter(writer, recursion.program)
        _run(retry, node, recursion, _undoing(writer, node, recursion))
        name = writer.module.function("ptr %memory, ptr %result", [
            "entry:", "br label %search",
            "search:", "%at = phi i64 [0, %entry], [%next, %search]",
            f"%found = phi <{LANES} x i1> [zeroinitializer, %entry], [%any, %search]",
            "%place = getelementptr double, ptr %result, i64 %at",
            f"%entries = load {VECTOR}, ptr %place, align 8",
            f"%nan = fcmp uno {VECTOR} %entries, %entries",
            f"%any = or <{LANES} x i1> %found, %nan",
            f"%next = add i64 %at, {LANES}",
            f"%more = icmp ult i64 %next, {node.size}",
            "br i1 %more, label %search, label %decide",
            "decide:", f"%bits = bitcast <{LANES} x i1> %any to i{LANES}",
            f"%failed = icmp ne i{LANES} %bits, 0",
            "br i1 %failed, label %retry, label %done",
            "retry:", *retry.block.lines, "br label %done", "done:",
        ])  # fmt: skip
        writer.call(name, ["ptr %memory", writer.address(node)])
