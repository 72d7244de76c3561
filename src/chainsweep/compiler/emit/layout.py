"""Where things lie in a program's one block of memory: data, tables of indices and scratch.

No constant is written into the machine code, so other data of the same shape use the same code.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chainsweep.compiler.graph import tensors as t
from chainsweep.compiler.graph.nodes import NOT_LOOPS, Node, refuse
from chainsweep.compiler.graph.tensors import Indices, Tensor
from chainsweep.compiler.simd.vectors import zeros

LANES = 8
HEADER = 8  # the first words are the caller's; see `function`
SHARPENED, BLEW_UP = HEADER, HEADER + 1  # flags to and from the solvers; see `tolerances`
MAX_WORDS = 2**29


class MemoryMap:
    """Hands out offsets, counted in words of 8 bytes."""

    def __init__(self) -> None:
        self.size = BLEW_UP + 1
        self._offsets: dict[Any, int] = {}
        self._contents: list[tuple[int, Any]] = []

    def reserve(self, size: int) -> int:
        """Room for a number, or for a vector that SIMD instructions may run over the end of."""
        start = self.size
        if size > 1:
            start += -start % LANES
            size += LANES - 1
            if size > 500:  # long vectors that are read together should not share cache sets
                size += (LANES - size) % (2 * LANES)
        self.size = start + size
        if self.size > MAX_WORDS:
            refuse(f"its arrays take more than {8 * MAX_WORDS // 2**30} GiB; {NOT_LOOPS}")
        return start

    def scratch(self, size: int) -> int:
        """Room that routines share, since each needs it only during its own call."""
        if ("scratch", size) not in self._offsets:
            self._offsets["scratch", size] = self.reserve(size)
        return self._offsets["scratch", size]

    def _keep(self, words: Tensor) -> int:
        start = self.reserve(len(words))
        self._contents.append((start, words))
        return start

    def offset(self, node: Node) -> int:
        if node.op == "slice":
            return self.offset(node.inputs[0]) + node.value
        if node not in self._offsets:
            start = self._offsets[node] = self.reserve(node.size)
            if node.op == "constant":
                self._contents.append((start, _padded(node.value) if node.size > 1 else node.value))
        return self._offsets[node]

    def placed(self, op: str) -> dict[Node, int]:
        """The offsets of the nodes of one operation that the code reads or writes."""
        return {at: start for at, start in self._offsets.items() if getattr(at, "op", "") == op}

    def locate(self, tensor: Tensor, offset: Callable[[Node], int]) -> Indices:
        """The offset of each entry, given those of nodes. Constant entries are given a place."""
        offsets, varying = np.empty(len(tensor), np.int64), t.varying(tensor)
        if sources := t.sources_of(tensor):
            ids, places = t.split(tensor[varying])
            starts = np.zeros(sources[-1].id - sources[0].id + 1, np.int64)
            starts[[node.id - sources[0].id for node in sources]] = list(map(offset, sources))
            offsets[varying] = starts[ids - sources[0].id] + places
        if not varying.all():
            words, which = np.unique(tensor[~varying].view(np.int64), return_inverse=True)
            if (key := words.tobytes()) not in self._offsets:
                self._offsets[key] = self._keep(words.view(np.float64))
            offsets[~varying] = self._offsets[key] + which
        return offsets

    def table(self, indices: Indices) -> int:
        """Keep indices as 32-bit integers."""
        content = _padded(indices).astype(np.int32).tobytes()
        if ("table", content) not in self._offsets:
            self._offsets["table", content] = self._keep(np.frombuffer(content))
        return self._offsets["table", content]

    def memory(self) -> NDArray[np.float64]:
        memory = zeros(self.size + 4 * LANES)
        for start, words in self._contents:
            memory[start : start + np.size(words)] = words
        return memory


def _padded(vector: NDArray[Any]) -> NDArray[Any]:
    """Spare lanes repeat the last entry, so that they meet no slow or invalid case of their own."""
    return np.append(vector, np.full(-len(vector) % LANES, vector[-1]))
