"""Share the code of a Python loop's iterations, which a trace has unrolled.

A long stretch of operations on single numbers is cut where a rolling hash of them is least. The
cuts thus depend on the operations alone, and fall at the same places in every iteration. Segments
that are alike become one function, which finds its operands and results through a table.
"""

import bisect
import itertools
import zlib
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

from chainsweep.compiler.emit.instructions import Instructions, is_literal
from chainsweep.compiler.emit.schedule import ScalarStep, Step, nodes_of
from chainsweep.compiler.graph.nodes import Node

SHORTEST, LONGEST = 60, 260  # nodes in a segment


class Segment(NamedTuple):
    """Its table lists the places of what it reads, and then of what it stores."""

    steps: list[ScalarStep]
    read: list[Node]
    stored: list[Node]
    form: Hashable  # equal for segments that can share their code


def _cut(steps: list[ScalarStep]) -> Iterator[list[ScalarStep]]:
    hashes, rolling = [], 0
    for step in steps:  # a step is shifted out of the hash after 32 more
        rolling = (2 * rolling + zlib.crc32(step[0].op.encode())) & 0xFFFFFFFF
        hashes.append(rolling)
    start, before = 0, [0, *itertools.accumulate(map(len, steps))]
    while before[-1] - before[start] > LONGEST:
        first, last = (bisect.bisect(before, before[start] + n) - 1 for n in (SHORTEST, LONGEST))
        end = min(range(last, first, -1), key=lambda at: hashes[at - 1])
        yield steps[start:end]
        start = end
    yield steps[start:]


def _segment(steps: list[ScalarStep], last_user: dict[Node, Node | None]) -> Segment:
    own = {node: at for at, node in enumerate(itertools.chain(*steps))}
    read: dict[Node, int] = {}
    wiring = [
        own[x] if x in own else repr(x.value) if is_literal(x) else ~read.setdefault(x, len(read))
        for node in own
        for x in node.inputs
    ]
    stored = [node for node in own if last_user[node] not in own]
    operations = tuple((step[0].op, len(step)) for step in steps)
    return Segment(steps, list(read), stored, (operations, *wiring, *map(own.get, stored)))


def share(steps: list[Step], outputs: Iterable[Node]) -> list[Step | Segment]:
    """The same steps, with those that recur gathered into segments."""
    last_user: dict[Node, Node | None] = {
        source: node for step in steps for node in nodes_of(step) for source in node.inputs
    }
    last_user |= dict.fromkeys(outputs)
    parts: list[Step | Segment] = []
    for scalar, stretch in itertools.groupby(steps, lambda step: type(step) is ScalarStep):
        batches: list = list(stretch)
        if scalar and len(batches) > SHORTEST // 2:
            parts += [_segment(piece, last_user) for piece in _cut(batches)]
        else:
            parts += batches
    repeats = Counter(part.form for part in parts if isinstance(part, Segment))
    shared: list[Step | Segment] = []
    for part in parts:
        rare = isinstance(part, Segment) and repeats[part.form] == 1
        shared += part.steps if isinstance(part, Segment) and rare else [part]
    return shared


def write(segment: Segment, called: set[str]) -> str:
    """The text of a segment's function, from its parameters on."""
    rows = {node: at for at, node in enumerate(segment.read + segment.stored)}

    def place(node: Node) -> str:
        row = block.put(f"getelementptr i32, ptr %table, i64 {rows[node]}")
        offset = block.put(f"load i32, ptr {row}")
        return block.put(f"getelementptr double, ptr %memory, i32 {offset}")

    block = Instructions(1, lambda node: block.put(f"load double, ptr {place(node)}"), called)
    for step in segment.steps:
        block.compute_all(step)
        for node in step:
            if node in rows:
                value = block.number(node)
                block.lines.append(f"store double {value}, ptr {place(node)}")
    return "\n".join(["(ptr %memory, ptr %table) ATTRIBUTES {", *block.lines, "ret void\n}"])
