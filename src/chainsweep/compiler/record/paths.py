"""Run a function once for each way that its branches can go, and join the results.

Calls to a helper that branches, such as a prior for each parameter, would multiply the paths. So if
there are many, each helper that has no side effects is explored and joined within its own call.

A call that raises at some points only is a branch too, if a `try` is around it. With no `try` it
sets an error flag, which makes a density NaN there, and the caller then asks Python. A line in a
long loop does the same, once several of its failures have been seen to end in -inf.
"""

import ast
import dis
import functools
import inspect
import linecache
import math
import traceback
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import suppress
from contextvars import ContextVar
from types import CodeType, FunctionType, TracebackType
from typing import Any, cast

import numpy as np

from chainsweep.compiler.graph import tensors as t
from chainsweep.compiler.graph.nodes import CURRENT, Graph, Node, Untraceable, where
from chainsweep.compiler.graph.tensors import Tensor
from chainsweep.compiler.record.arrays import (
    DECIDE,
    Traced,
    as_tensor,
)
from chainsweep.compiler.record.branches import (
    FEW_PATHS,
    MAX_PATHS,
    MET,
    Paths,
    join_bodies,
    join_flat,
    join_outcomes,
)
from chainsweep.compiler.record.dispatch import THROUGH_SOURCE
from chainsweep.compiler.record.exceptions import (
    FAIL,
    EarlyReturn,
    as_body,
    catching_site,
    from_here,
)
from chainsweep.compiler.record.loop_code import STEP
from chainsweep.compiler.record.sandbox import (
    SANDBOX,
    Globals,
    IsLibrary,
    Sandbox,
    python_would_raise,
)

FEW_REJECTIONS = 8  # by one line, after which its failures set the error flag
# Where the user's function is defined, which is named if no one line of it is to blame.
ENTRY: ContextVar[str | None] = ContextVar("entry", default=None)
ATTEMPT: ContextVar["_Attempt"] = ContextVar("attempt")
MUTATORS = {"append", "extend", "insert", "pop", "popleft", "popitem", "remove", "clear", "sort"}
MUTATORS |= {"add", "update", "setdefault", "reverse", "discard", "send", "next", "setattr"}

# For each line whose failure was a branch, how often that ended in -inf or an exception.
Rejections = dict[Hashable, int]


def is_copied(names: Mapping[str, Any]) -> bool:
    """Whether some globals are those of a copy of the user's code."""
    package = str(names.get("__name__")).partition(".")[0]
    return isinstance(names, Globals) and package not in ("chainsweep", "numpy")


def place_of(error: BaseException) -> str | None:
    """The user's last line before an error."""
    frames = traceback.walk_tb(error.__traceback__)
    places = [f"{at.f_code.co_filename}, line {n}" for at, n in frames if is_copied(at.f_globals)]
    return places[-1] if places else None


def callee_of(error: BaseException) -> str:
    """The function that the user's code was calling at an error, as it is written there, or ""."""
    levels, level = list[TracebackType](), error.__traceback__
    while level:
        levels, level = [level] if is_copied(level.tb_frame.f_globals) else levels, level.tb_next
    with suppress(IndexError, SyntaxError, TypeError):  # it has no source, or no positions
        code = levels[0].tb_frame.f_code
        first, last, start, end = cast(Any, list(code.co_positions())[levels[0].tb_lasti // 2])
        lines = [line.encode() for line in linecache.getlines(code.co_filename)[first - 1 : last]]
        lines[-1] = lines[-1][:end]
        found = ast.parse(b"(" + b"".join(lines)[start:] + b")", mode="eval").body
        if isinstance(found, ast.Call) and isinstance(found.func, ast.Name | ast.Attribute):
            return ast.unparse(found.func)
    return ""


def _rejects(value: Node) -> bool:
    """Whether a log density is plainly -inf or NaN at every point."""
    terms = value.inputs if value.op == "add" else [value]  # the other may be a log Jacobian
    return any(x.is_number and not x.value > -math.inf for x in terms)


def _check_depth(graph: Graph, results: list[Tensor]) -> None:
    if any(node.depth > graph.depth for tensor in results for node in t.sources_of(tensor)):
        graph.refuse(
            "a value from within the step of a scan, or a solver's function, is used outside it; "
            "such a function must return all that it computes"
        )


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
    inner = [x for x in code.co_consts if isinstance(x, CodeType) and STEP not in x.co_name]
    return not MUTATORS.isdisjoint(code.co_names) or any(map(_has_effects, inner))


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
        self.paths = Paths(self._run, join_flat, FEW_PATHS if unjoinable is None else MAX_PATHS)
        self.raised: BaseException | None = None
        self.rejections = rejections
        self.error_flag = self.graph.zero  # these two belong to the current path
        self.failed_at: tuple[Hashable, Node] | None = None
        self.errors: list[Exception] = []  # that the error flag of a subprogram may stand for
        self.outer_flags: list[Node] = []  # the error flags of the calls around a subprogram
        self.is_caught = False  # whether a `try` is around that subprogram
        self.has_many_paths = False  # whether any subprogram has

    def _flag(self, condition: Node, error: Exception) -> None:
        """Set the error flag. Where the kind of error matters, it is the first one's number."""
        kinds = list(map(type, self.errors))
        matters = self.is_caught or EarlyReturn in (*kinds, type(error))
        if not kinds or (matters and type(error) not in kinds):
            self.errors.append(error)
        if len(self.errors) == 1:
            self.error_flag = self.error_flag | condition
        else:
            number = where(condition, 1 + [*kinds, type(error)].index(type(error)), 0.0)
            self.error_flag = where(self.error_flag, self.error_flag, number)

    def _fail(self, condition: Node, error: Exception) -> None:
        if condition is self.graph.zero:
            return
        if not condition.is_number:
            site, rejections = catching_site(within_body=True), self.rejections
            key: Any = site, type(error)
            is_branch = (
                site
                and rejections is not None
                and (
                    rejections.setdefault(key, 0) < FEW_REJECTIONS or condition in self.paths.taken
                )
            )
            if not is_branch and type(error) is not EarlyReturn:
                self._flag(condition, error)
                return
            if not DECIDE.get()(condition):
                return
            self.failed_at = (key, condition) if is_branch else None
        self.graph.failing = error
        raise error

    def _run(self) -> Tensor | None:
        graph, sandbox = self.graph, Sandbox(self.is_library, self._helper)
        self.error_flag, self.failed_at = graph.zero, None
        THROUGH_SOURCE.set(sandbox.run_copy)
        SANDBOX.set(sandbox)
        try:
            x = Traced(t.tensor_of(graph.input)[: self.size])
            values = _flattened(graph, from_here(sandbox.copy(self.function), x))
            result = np.append(values, t.entry_of(where(self.error_flag, math.nan, 0.0)))
        except (Exception, SystemExit) as error:
            if graph.failure is None and not python_would_raise(error):
                raise
            if graph.failure and not place_of(graph.failure):  # C code has put its own in its place
                raise graph.failure.with_traceback(error.__traceback__) from None
            result, self.raised = None, self.raised or error
        if graph.failure is not None:
            raise graph.failure
        # Only a path that ends with no branch after the failure shows what that leads to.
        last = next(reversed(self.paths.taken), None)
        if self.rejections and self.failed_at and self.failed_at[1] is last:
            count = FEW_REJECTIONS if result is None else _rejects(t.number_at(result[0]))
            self.rejections[self.failed_at[0]] += count
        return result

    def body(self, run: Callable[[], list[Tensor]]) -> tuple[list[Tensor], Node, list[Exception]]:
        """Run a subprogram along all its paths. Gives its results, error flag and errors."""
        graph, raised = self.graph, []

        def outcome() -> tuple[list[Tensor] | None, Node]:
            self.error_flag = graph.zero
            try:
                return as_body(run), self.error_flag
            except Exception as error:
                if graph.failure is not None or not python_would_raise(error):
                    raise
                raised.append(error)
                self._flag(graph.one, error)
                return None, self.error_flag

        self.outer_flags.append(self.error_flag)
        outer = self.failed_at, self.errors, self.is_caught, graph.in_handler
        self.errors = errors = list[Exception]()
        self.is_caught, graph.in_handler = bool(catching_site()), False
        paths, token = Paths(outcome, join_bodies, self.paths.limit), FAIL.set(self._fail)
        graph.depth += 1
        try:
            results, error_flag = paths.explore({})
            if results is None:
                graph.failing = raised[0]
                raise raised[0]
            _check_depth(graph, results)
        finally:
            graph.depth -= 1
            FAIL.reset(token)
            self.has_many_paths |= paths.count > FEW_PATHS
            self.error_flag = self.outer_flags.pop()
            self.failed_at, self.errors, self.is_caught, graph.in_handler = outer
        return results, error_flag, errors

    def _helper(self, function: FunctionType) -> Any:
        code, graph, unjoinable = function.__code__, self.graph, self.unjoinable
        if not ENTRY.get() and is_copied(function.__globals__):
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

            paths = Paths(run, join_outcomes, MAX_PATHS)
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
        ATTEMPT.set(self)
        FAIL.set(self._fail)
        if (results := self.paths.explore({})) is None:
            assert self.raised is not None
            raise self.raised
        _check_depth(self.graph, [results])
        return results, self.raised


def reached() -> Node:
    """The condition under which Python would get to the present point."""
    attempt = ATTEMPT.get()
    conditions = [x if way else ~x for met in MET.get() for x, way in met.items()]
    conditions += [~flag for flag in (*attempt.outer_flags, attempt.error_flag)]
    return functools.reduce(Node.__and__, conditions, attempt.graph.one)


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
        if first.paths.count <= FEW_PATHS and not first.has_many_paths:
            raise
        if first.graph.budget.is_trial:  # the branches may be those of a loop that can be rolled
            first.graph.budget.spend()
            raise
    unjoinable: set[CodeType] = set()
    while True:
        known = len(unjoinable)
        try:
            return _Attempt(function, size, is_library, unjoinable, rejections).results()
        except Untraceable:
            if len(unjoinable) == known:
                raise
