"""A value with its Stan type, and the one door through which arithmetic on it is done.

Its entries are one of the tracer's tensors, in which a NaN may name what depends on the
parameters. So NumPy may move entries freely, but only `computed` may do sums with them. Integers
are held as floats too. The first axis is over the turns that run side by side, and has length 1
if they all share the value.
"""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np

from chainsweep.compiler.graph import tensors as t
from chainsweep.compiler.graph.tensors import Tensor
from chainsweep.compiler.record.arrays import Traced, as_tensor

Formula = Callable[..., Any]

RANKS = {"int": 0, "real": 0, "vector": 1, "row_vector": 1, "matrix": 2}
AWAITED = t.TAG + 1  # tags an entry that must wait for an earlier turn; see `recursions.py`
# Takes a formula whose operands have such entries, and gives entries that stand for its result.
DEFER: ContextVar[Callable[..., Tensor] | None] = ContextVar("defer", default=None)


class Untranslatable(Exception):
    """Its text says why."""


class RandomNumbers(Untranslatable):
    """They are what a program asks for."""


class StanValue(NamedTuple):
    kind: str  # a key of RANKS
    entries: Tensor

    @property
    def shape(self) -> tuple[int, ...]:
        return self.entries.shape[1:]

    @property
    def depth(self) -> int:
        """How many of its axes are those of an array."""
        return self.entries.ndim - 1 - RANKS[self.kind]


def scalar(number: float, kind: str = "real") -> StanValue:
    return StanValue(kind, np.array([number], float))


def awaited(tensor: Tensor) -> Any:
    return tensor.view(np.int64) >> 48 == AWAITED


def is_known(tensor: Tensor) -> bool:
    """Whether the data decide all its entries."""
    if tensor.size == 1 and (entry := tensor.item()) == entry:
        return True
    tags = tensor.view(np.int64) >> 48
    return not ((tags == t.TAG) | (tags == AWAITED)).any()


def computed(formula: Formula, *operands: Tensor) -> Tensor:
    """Apply NumPy code that treats each turn alone."""
    if (defer := DEFER.get()) and any(awaited(x).any() for x in operands):
        return defer(formula, operands)
    return as_tensor(formula(*[x if is_known(x) else Traced(x) for x in operands]))


def applied(kind: str, formula: Formula, *values: StanValue) -> StanValue:
    return StanValue(kind, computed(formula, *(x.entries for x in values)))


def whole_numbers(value: StanValue, use: str) -> Any:
    if not is_known(value.entries):
        raise Untranslatable(f"{use} depends on the parameters")
    if np.isnan(value.entries).any():
        raise Untranslatable(f"{use} has been given no value")
    return value.entries.astype(np.int64)


def spread(tensor: Tensor, count: int) -> Tensor:
    """With a row for each of so many turns."""
    return tensor if len(tensor) == count else np.broadcast_to(tensor, (count, *tensor.shape[1:]))


def taken(tensor: Tensor, rows: Any) -> Tensor:
    """The rows of some turns, or of all for None."""
    return tensor if rows is None or len(tensor) == 1 else tensor[rows]


def side_by_side(tensors: Sequence[Tensor]) -> list[Tensor]:
    return [spread(x, max(map(len, tensors))) for x in tensors]


def aligned(tensors: Sequence[Tensor]) -> list[Tensor]:
    """Containers of one shape, and numbers with the axes to broadcast against them."""
    shapes = {x.shape[1:] for x in tensors if x.ndim > 1}
    if not shapes:
        return list(tensors)
    if len(shapes) > 1:
        raise Untranslatable(f"the sizes {' and '.join(map(str, sorted(shapes)))} do not match")
    ones = (1,) * len(shapes.pop())
    return [x if x.ndim > 1 else x.reshape(-1, *ones) for x in tensors]


def entrywise(formula: Formula, *values: StanValue, whole: bool = False) -> StanValue:
    """Apply a formula to each entry. With `whole`, integers give an integer."""
    kind = max((x.kind for x in values), key=lambda kind: (RANKS[kind], kind != "int"))
    entries = computed(formula, *aligned([x.entries for x in values]))
    return StanValue("real" if kind == "int" and not whole else kind, entries)


class Ragged(Exception):
    """A size differs between turns. Those with equal `groups` may run side by side."""

    def __init__(self, groups: Any, turns: Any = None) -> None:
        self.groups, self.turns = groups, turns


def size_of(value: StanValue) -> int:
    sizes = whole_numbers(value, "a size")
    if len(sizes) > 1 and sizes.min() < sizes.max():
        raise Ragged(sizes)
    return int(sizes[0])
