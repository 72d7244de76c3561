"""Run a function once for each way that its branches can go, and join the results.

Calls to a helper that branches, such as a prior for each parameter, would multiply the paths. So if
there are many, each helper that has no side effects is explored and joined within its own call.

A call that raises at some points only is a branch too, if a `try` is around it. With no `try` it
sets an error flag, which makes a density NaN there, and the caller then asks Python. A line in a
long loop does the same, once several of its failures have been seen to end in -inf.
"""

import dis
import functools
import inspect
import math
import traceback
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextvars import ContextVar
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from chainsweep.compiler.graph import tensors as t
from chainsweep.compiler.graph.nodes import CURRENT, Graph, Node, Untraceable, where
from chainsweep.compiler.graph.tensors import Tensor
from chainsweep.compiler.record.arrays import (
    DECIDE,
    Number,
    Traced,
    as_python,
    as_tensor,
    is_logical,
    is_native,
)
from chainsweep.compiler.record.dispatch import THROUGH_SOURCE, run_handler
from chainsweep.compiler.record.exceptions import FAIL, catching_site, from_here
from chainsweep.compiler.record.library.numpy_functions import choose
from chainsweep.compiler.record.sandbox import Globals, IsLibrary, Sandbox, python_would_raise

FEW_PATHS, MAX_PATHS = 16, 256
MAX_WORK = 600_000  # operations, over all paths

MAX_REPEATS = 20_000
FEW_REJECTIONS = 8  # by one line, after which its failures set the error flag
# Where the user's function is defined, which is named if no one line of it is to blame.
ENTRY: ContextVar[str | None] = ContextVar("entry", default=None)
MUTATORS = {"append", "extend", "insert", "pop", "popleft", "popitem", "remove", "clear", "sort"}
MUTATORS |= {"add", "update", "setdefault", "reverse", "discard", "send", "next", "setattr"}

# For each line whose failure was a branch, how often that ended in -inf or an exception.
Rejections = dict[Hashable, int]


def _is_copied(names: Mapping[str, Any]) -> bool:
    """Whether some globals are those of a copy of the user's code."""
    package = str(names.get("__name__")).partition(".")[0]
    return isinstance(names, Globals) and package not in ("chainsweep", "numpy")


def place_of(error: BaseException) -> str | None:
    """The user's last line before an error."""
    frames = traceback.walk_tb(error.__traceback__)
    places = [f"{at.f_code.co_filename}, line {n}" for at, n in frames if _is_copied(at.f_globals)]
    return places[-1] if places else None


def _rejects(value: Node) -> bool:
    """Whether a log density is plainly -inf or NaN at every point."""
    terms = value.inputs if value.op == "add" else [value]  # the other may be a log Jacobian
    return any(x.is_number and not x.value > -math.inf for x in terms)


def _flattened(graph: Graph, result: Any) -> Tensor:
    if isinstance(result, Mapping):
        result = list(result.values())
    if isinstance(result, list | tuple):
        return np.concatenate([np.empty(0), *(_flattened(graph, part) for part in result)])
    if result is None or isinstance(result, str):
        graph.refuse(f"it returns {result!r}, which is not a number")
    return as_tensor(result).flatten()


@functools.lru_cache(maxsize=1024)
def _has_effects(code: CodeType) -> bool:
    """Whether code may change what outlives its call, other than by arithmetic on an array."""
    for step in dis.get_instructions(code):
        changes = step.opname.startswith(("STORE_", "DELETE_")) and "FAST" not in step.opname
        if changes and not (step.opname == "STORE_DEREF" and step.argval in code.co_cellvars):
            return True
    inner = [x for x in code.co_consts if isinstance(x, CodeType)]
    return not MUTATORS.isdisjoint(code.co_names) or any(map(_has_effects, inner))


def _join_flat(condition: Node, chosen: Tensor | None, otherwise: Tensor | None) -> Tensor | None:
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


def _join_outcomes(condition: Node, chosen: Any, otherwise: Any) -> tuple[Any, Node]:
    """Join two outcomes of a helper. Each is its result and the error flag."""
    error_flag = where(condition, chosen[1], otherwise[1])
    return _join_values(condition, chosen[0], otherwise[0]), error_flag


class _Paths:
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
                condition.graph.refuse(
                    f"branches on the parameters make too many paths (at most {MAX_PATHS}); "
                    "choose with np.where, or put the branch in a top-level helper function"
                )
        return self.taken.setdefault(condition, True)

    def explore(self, taken: dict[Node, bool]) -> Any:
        """Take the true side of each new branch, and then go back for the others."""
        known, token, self.taken = len(taken), DECIDE.set(self._decide), taken
        try:
            result = self.run()
        finally:
            DECIDE.reset(token)
        while len(taken) > known:
            condition, _ = taken.popitem()
            result = self.join(condition, result, self.explore(taken | {condition: False}))
        return result


class _Attempt:
    """One try at recording a function in a new graph.

    It adds to `unjoinable` the helpers that cannot be joined within their calls; with None, it
    joins none. It also adds to `rejections`; with None, every failure sets the error flag.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        size: int,
        is_library: IsLibrary,
        unjoinable: set[CodeType] | None,
        rejections: Rejections | None,
    ) -> None:
        self.function, self.size, self.is_library, self.unjoinable = (
            function,
            size,
            is_library,
            unjoinable,
        )
        self.graph = Graph(size)
        self.paths = _Paths(self._run, _join_flat, FEW_PATHS if unjoinable is None else MAX_PATHS)
        self.raised: BaseException | None = None
        self.rejections = rejections
        self.error_flag = self.graph.zero  # these two belong to the current path
        self.failed_at: tuple[Hashable, Node] | None = None

    def _fail(self, condition: Node, error: Exception) -> None:
        if condition is self.graph.zero:
            return
        if not condition.is_number:
            site, rejections = catching_site(), self.rejections
            key: Any = site, type(error)
            is_branch = (
                site
                and rejections is not None
                and (
                    rejections.setdefault(key, 0) < FEW_REJECTIONS or condition in self.paths.taken
                )
            )
            if not is_branch:
                self.error_flag = self.error_flag | condition
                return
            if not DECIDE.get()(condition):
                return
            self.failed_at = key, condition
        self.graph.failing = error
        raise error

    def _run(self) -> Tensor | None:
        graph, sandbox = self.graph, Sandbox(self.is_library, self._helper)
        self.error_flag, self.failed_at = graph.zero, None
        THROUGH_SOURCE.set(sandbox.run_copy)
        try:
            x = Traced(t.tensor_of(graph.input)[: self.size])
            values = _flattened(graph, from_here(sandbox.copy(self.function), x))
            result = np.append(values, t.entry_of(where(self.error_flag, math.nan, 0.0)))
        except (Exception, SystemExit) as error:
            if graph.failure is None and not python_would_raise(error):
                raise
            result, self.raised = None, self.raised or error
        if graph.failure is not None:
            raise graph.failure
        # Only a path that ends with no branch after the failure shows what that leads to.
        last = next(reversed(self.paths.taken), None)
        if self.rejections and self.failed_at and self.failed_at[1] is last:
            count = FEW_REJECTIONS if result is None else _rejects(t.number_at(result[0]))
            self.rejections[self.failed_at[0]] += count
        return result

    def _helper(self, function: FunctionType) -> Any:
        code, graph, unjoinable = function.__code__, self.graph, self.unjoinable
        if not ENTRY.get() and _is_copied(function.__globals__):
            ENTRY.set(f"{code.co_filename}, line {code.co_firstlineno}")
        if unjoinable is None:
            return function
        impure = inspect.isgeneratorfunction(function) or _has_effects(code)

        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            given = (*args, *kwargs.values())
            unsafe = impure or any(isinstance(x, Iterator | FunctionType) for x in given)
            graph.effects += unsafe
            if unsafe or code in unjoinable:
                return function(*args, **kwargs)
            before, error_flag = graph.effects, self.error_flag

            def run() -> tuple[Any, Node]:
                self.error_flag = error_flag
                return function(*args, **kwargs), self.error_flag

            paths = _Paths(run, _join_outcomes, MAX_PATHS)
            try:
                result, self.error_flag = paths.explore({})
                if paths.count == 1 or graph.effects == before:
                    return result
            except (Exception, SystemExit):
                if paths.count == 1:
                    raise
            unjoinable.add(code)
            return graph.refuse("a helper's paths cannot be joined")

        return call

    def results(self) -> tuple[Tensor, BaseException | None]:
        CURRENT.set(self.graph)
        FAIL.set(self._fail)
        if (results := self.paths.explore({})) is None:
            assert self.raised is not None
            raise self.raised
        return results, self.raised


def explore(
    function: Callable[..., Any], size: int, is_library: IsLibrary, rejections: Rejections | None
) -> tuple[Tensor, BaseException | None]:
    """Run a function along all its paths. Its graph becomes current.

    Returns its flattened results, followed by a number that is NaN where it raises and otherwise
    0, and the exception of the first path that raises.
    """
    first = _Attempt(function, size, is_library, None, rejections)
    try:
        return first.results()
    except Untraceable:
        if first.paths.count <= FEW_PATHS:
            raise
    unjoinable: set[CodeType] = set()
    while True:
        known = len(unjoinable)
        try:
            return _Attempt(function, size, is_library, unjoinable, rejections).results()
        except Untraceable:
            if len(unjoinable) == known:
                raise
