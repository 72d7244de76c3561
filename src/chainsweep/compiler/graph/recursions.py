"""A loop that stays a loop: a subprogram that is run once for each row of some arrays."""

from typing import NamedTuple

import numpy as np

from chainsweep.compiler.graph import tensors as t
from chainsweep.compiler.graph.nodes import Node
from chainsweep.compiler.graph.subprograms import Subprogram
from chainsweep.compiler.graph.tensors import Tensor


class Rows(NamedTuple):
    """Where an argument lies at step t: in an outer node, from `start + t * stride` on."""

    source: Node
    start: int
    stride: int


class Recursion(NamedTuple):
    """The value of a node, whose entries are the last carry and then each output's rows.

    The arguments of its program are the carry, and then one for each of `rows`. The results are the
    next carry, and then one output of each of the `widths`.
    """

    program: Subprogram
    first: Tensor  # the carry at the start
    rows: tuple[Rows, ...]
    widths: tuple[int, ...]
    length: int

    @property
    def carried(self) -> tuple[Node, ...]:
        return self.program.arguments[: len(self.program.arguments) - len(self.rows)]

    @property
    def read(self) -> dict[Node, Rows]:
        return dict(zip(self.program.arguments[len(self.carried) :], self.rows, strict=True))

    @property
    def size(self) -> int:
        """That of its node, which is a vector."""
        return max(2, len(self.first) + self.length * sum(self.widths))

    def inputs(self) -> tuple[Node, ...]:
        read = [*t.sources_of(self.first), *self.program.operands(), *(x.source for x in self.rows)]
        return tuple(dict.fromkeys(read))

    def parts(self, flat: Tensor, length: int) -> tuple[list[Tensor], list[Tensor]]:
        """Cut entries into the carry of each argument, and a matrix of rows for each output."""
        sizes = [*(x.size for x in self.carried), *(length * width for width in self.widths)]
        *pieces, _ = np.split(flat, np.cumsum(sizes, dtype=int))
        count = len(self.carried)
        return pieces[:count], [piece.reshape(length, -1) for piece in pieces[count:]]
