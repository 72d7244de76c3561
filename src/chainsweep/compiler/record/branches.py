"""Walk all the paths through one call, and join their results by `where`."""

import functools
import math
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import numpy as np

from chainsweep.compiler.graph import tensors as t
from chainsweep.compiler.graph.nodes import Node, Untraceable, where
from chainsweep.compiler.graph.tensors import Tensor
from chainsweep.compiler.record.arrays import (
    DECIDE,
    Number,
    Traced,
    as_python,
    is_logical,
    is_native,
)
from chainsweep.compiler.record.dispatch import run_handler
from chainsweep.compiler.record.library.numpy_functions import choose

FEW_PATHS, MAX_PATHS = 16, 256
MAX_WORK = 600_000  # operations, over all paths
MAX_REPEATS = 20_000
TOO_MANY_PATHS = (
    f"branches on the parameters make too many paths (at most {MAX_PATHS}); choose with np.where, "
    "or put the branch in a top-level helper function or in the step of a chainsweep.scan"
)

# The branches that led here, and the way that each went: a dict for each call that is explored.
MET: ContextVar[tuple[dict[Node, bool], ...]] = ContextVar("met", default=())


def join_flat(condition: Node, chosen: Tensor | None, otherwise: Tensor | None) -> Tensor | None:
    """Join the results of two paths. None stands for a path that raises."""
    if chosen is None and otherwise is None:
        return None
    if chosen is not None and otherwise is not None and len(chosen) != len(otherwise):
        raise Untraceable("its branches return different numbers of values")
    sides = [np.array([math.nan]) if x is None else x for x in (chosen, otherwise)]
    return t.elementwise(lambda a, b: where(condition, a, b), *sides)


def _join_values(condition: Node, chosen: Any, otherwise: Any) -> Any:
    sides = chosen, otherwise
    if chosen is otherwise:
        return chosen
    if type(chosen) is type(otherwise) is tuple:
        return tuple(_join_values(condition, *pair) for pair in zip(*sides, strict=True))
    numeric = all(isinstance(x, Traced | int | float | np.number | np.bool_) for x in sides)
    if not numeric or np.shape(chosen) != np.shape(otherwise):
        raise ValueError("they differ in kind")
    if not is_logical(sides) and all(np.result_type(x).kind in "iu" for x in sides):
        raise ValueError("whole numbers may be meant as indices")
    joined = run_handler("if", choose, Number(condition, logical=True), chosen, otherwise)
    return as_python(joined, any(map(is_native, sides)))


def join_outcomes(condition: Node, chosen: Any, otherwise: Any) -> tuple[Any, Node]:
    """Join two outcomes of a helper. Each is its result and the error flag."""
    error_flag = where(condition, chosen[1], otherwise[1])
    return _join_values(condition, chosen[0], otherwise[0]), error_flag


def join_bodies(condition: Node, chosen: Any, otherwise: Any) -> tuple[list[Tensor] | None, Node]:
    """Join two outcomes of a subprogram. Each is its results, None if it raises, and its flag."""
    (left, _), (right, _) = chosen, otherwise
    error_flag = where(condition, chosen[1], otherwise[1])
    if left is None or right is None:
        return right if left is None else left, error_flag
    if [x.shape for x in left] != [x.shape for x in right]:
        condition.graph.refuse("the branches of a function return arrays of different shapes")
    choice = functools.partial(t.elementwise, functools.partial(where, condition))
    return list(map(choice, left, right)), error_flag


class Paths:
    """The paths through one call."""

    def __init__(self, run: Callable[[], Any], join: Callable[..., Any], limit: int) -> None:
        self.run, self.join, self.limit, self.count = run, join, limit, 1
        self.taken: dict[Node, bool] = {}
        self.repeats = 0  # of conditions already decided, since the last new one

    def _decide(self, condition: Node) -> bool:
        if condition.op == "logical_not":
            return not self._decide(condition.inputs[0])
        self.repeats = (self.repeats + 1) * (condition in self.taken)
        if self.repeats > MAX_REPEATS:
            condition.graph.refuse("a loop on the parameters does not end")
        if condition not in self.taken:
            self.count += 1
            if self.count > self.limit or condition.graph.work > MAX_WORK:
                condition.graph.refuse(TOO_MANY_PATHS)
        return MET.get()[-1].setdefault(condition, self.taken.setdefault(condition, True))

    def explore(self, taken: dict[Node, bool]) -> Any:
        """Take the true side of each new branch, and then go back for the others."""
        known, token, self.taken = len(taken), DECIDE.set(self._decide), taken
        met = MET.set((*MET.get(), {}))
        try:
            result = self.run()
        finally:
            MET.reset(met)
            DECIDE.reset(token)
        while len(taken) > known:
            condition, _ = taken.popitem()
            result = self.join(condition, result, self.explore(taken | {condition: False}))
        return result
