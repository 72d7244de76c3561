"""The log density: its terms, and the conditions under which Stan rejects a point.

Both are only listed as the program runs. In the end those from the same statement are joined, so
that even a loop that was unrolled has its likelihood worked out on whole arrays.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from chainsweep.compiler.graph import tensors as t
from chainsweep.compiler.graph.tensors import Tensor
from chainsweep.models.stan.translation.turns import Turns
from chainsweep.models.stan.translation.values import (
    Formula,
    Untranslatable,
    computed,
    is_known,
)


class Summand(NamedTuple):
    """The first two axes of its operands broadcast to `shape`, and it is summed over them."""

    formula: Formula
    operands: Sequence[Tensor]
    mask: Tensor | None
    shape: tuple[int, int]
    is_check: bool  # then the formula says where all is well
    line: int


def itself(x: Any) -> Any:
    return x


def _joined(parts: Sequence[Summand]) -> Summand:
    if len(parts) == 1:
        return parts[0]

    def joined(tensors: Sequence[Any]) -> Tensor:
        if all(x.shape[:2] == (1, 1) and x.tobytes() == tensors[0].tobytes() for x in tensors):
            return tensors[0]
        core, pairs = tensors[0].shape[2:], zip(tensors, parts, strict=True)
        full = [np.broadcast_to(x, at.shape + core).reshape(-1, *core) for x, at in pairs]
        return np.concatenate(full)[None]

    return parts[0]._replace(
        operands=[joined(x) for x in zip(*(part.operands for part in parts), strict=True)],
        mask=None if parts[0].mask is None else joined([part.mask for part in parts]),
        shape=(1, sum(math.prod(part.shape) for part in parts)),
    )


def _total(part: Summand) -> Tensor:
    """For a check, how often it fails."""
    terms = computed(part.formula, *part.operands)
    terms = computed(np.logical_not, terms) if part.is_check else terms
    if part.mask is not None:
        terms = computed(lambda mask, x: np.where(mask, x, 0.0), part.mask, terms)
    copies = math.prod(part.shape) // terms.size
    return computed(lambda x: np.sum(x) * copies, terms).reshape(1)


class LogDensity:
    def __init__(self) -> None:
        self.summands: list[Summand] = []
        self.line = 0  # that of the statement being run

    def add(
        self, turns: Turns, formula: Formula, *operands: Tensor, is_check: bool = False
    ) -> None:
        shape = turns.count, np.broadcast_shapes((1,), *(x.shape[1:2] for x in operands))[0]
        if shape[1]:
            mask = None if (mask := turns.mask) is None else mask[:, None]
            self.summands.append(Summand(formula, operands, mask, shape, is_check, self.line))

    def require(self, turns: Turns, formula: Formula, *operands: Tensor) -> None:
        if not all(map(is_known, operands)) or not np.all(formula(*operands)):
            self.add(turns, formula, *operands, is_check=True)

    def rewrite(self, first: int, change: Callable[[Tensor], Tensor]) -> None:
        """Change the entries of the summands from some place on."""
        self.summands[first:] = [
            x._replace(
                operands=list(map(change, x.operands)),
                mask=None if x.mask is None else change(x.mask),
            )
            for x in self.summands[first:]
        ]

    def totals(self) -> tuple[Tensor, Tensor]:
        """The sum of the terms, and the number of checks that fail."""
        groups: dict[Hashable, list[Summand]] = {}
        for x in self.summands:
            cores = tuple(operand.shape[2:] for operand in x.operands)
            groups.setdefault((x.line, x.formula, cores, x.mask is None), []).append(x)
        sums = [np.zeros(1)], [np.zeros(1)]
        for parts in groups.values():
            self.line, is_check = parts[0].line, parts[0].is_check
            sums[is_check].append(total := _total(_joined(parts)))
            if is_known(total) and (total.item() if is_check else not math.isfinite(total.item())):
                raise Untranslatable("this rejects every point")
        terms, failures = (t.reduce("sum", np.concatenate(x), [0]).reshape(1) for x in sums)
        return terms, failures

    def value(self) -> Tensor:
        return computed(lambda x, bad: np.where(bad > 0, -np.inf, x), *self.totals())
