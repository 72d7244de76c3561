"""One program for all data of the same shapes.

The data are recorded as a `given` node, whose entries are unknown. Whatever depends on them alone,
such as `X.T @ X` or `gammaln(y + 1)`, goes to a second program, run once for each data set.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from chainsweep.compiler.emit import module as emit
from chainsweep.compiler.emit.layout import LANES
from chainsweep.compiler.function import CompiledFunction, with_own_workspace
from chainsweep.compiler.graph import tensors as t
from chainsweep.compiler.graph.frozen import FIRST_ROW, FrozenGraph, named_in, thaw
from chainsweep.compiler.graph.nodes import CURRENT
from chainsweep.compiler.packing import Packing
from chainsweep.compiler.program import Function, loaded
from chainsweep.compiler.record.arrays import Traced
from chainsweep.compiler.recording import Recording, in_own_context

GIVEN = "given"


def stand_ins(data: Packing) -> dict[str, Any]:
    """Data that are yet to be given, for a function that is being recorded."""
    node = CURRENT.get().node(GIVEN, (), max(data.size, 2))
    values = data.unpacked(Traced(t.tensor_of(node)))
    return {name: at != 0 if data.forms[name][1] == "b" else at for name, at in values.items()}


class AnyDataProgram:
    """A recording with `stand_ins`, compiled. `write` is one of `program.py`'s modules."""

    def __init__(
        self,
        recording: Recording,
        write: Callable[[FrozenGraph], emit.ModuleWriter],
        in_python: Function | None = None,
    ) -> None:
        def build() -> None:
            main = write(_hoisted(recording.graph))
            needed = main.layout.placed(GIVEN)
            self._main = loaded(main, recording, in_python)

            thaw(recording.graph)  # in which each of those has its formula
            nodes, first = CURRENT.get().nodes, 0
            places, sources = [np.empty(0, int)], [np.empty(0, int)]
            for (
                node,
                offset,
            ) in needed.items():  # spare lanes repeat the last entry, as a constant's
                lanes = np.arange(node.size + -node.size % LANES * (node.size > 1))
                places.append(offset + lanes)
                sources.append(first + np.minimum(lanes, node.size - 1))
                first += node.size
            self._places, self._sources = np.concatenate(places), np.concatenate(sources)
            results = np.concatenate([[0.0], *(t.tensor_of(nodes[at.id]) for at in needed)])
            prepare = emit.values(recording.size, results, nodes[0])
            self._raw = [*prepare.layout.placed(GIVEN).values()]
            self._prepare = loaded(prepare, recording)._replace(inputs=-1)

        in_own_context(build, recording)

    def given(self, data: np.ndarray) -> CompiledFunction:
        """The function for these data, which are `Packing.packed`."""
        prepare, function = self._prepare, with_own_workspace(self._main)
        for offset in self._raw:
            prepare.workspace[offset : offset + len(data)] = data
        prepare.values(data[:0], results := np.empty(prepare.outputs))
        function.workspace[self._places] = results[1:][self._sources]
        return function


def _hoisted(graph: FrozenGraph) -> FrozenGraph:
    """With a `given` node in the place of each that depends on the data and not on x."""
    varying, given, rows = {FIRST_ROW - 1}, set[int](), []
    for at, row in enumerate(graph.rows, FIRST_ROW):
        op, inputs, size, value = row
        read = {*inputs, *named_in(value)}
        if op == "argument" or not varying.isdisjoint(read):
            varying.add(at)
        elif op == GIVEN or not given.isdisjoint(read):
            given.add(at)
        rows.append((GIVEN, (), size, at) if at in given and op != "slice" else row)
    return replace(graph, rows=tuple(rows))
