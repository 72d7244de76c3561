"""Record what a Python function computes, without differentiating or compiling it."""

import contextlib
import contextvars
import gc
import traceback
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from types import FrameType
from typing import Any, TypeVar

import numpy as np

from chainsweep.compiler.errors import TraceError
from chainsweep.compiler.graph.frozen import FrozenGraph, freeze
from chainsweep.compiler.graph.nodes import BUDGET, NOT_LOOPS, GraphBudget, Untraceable
from chainsweep.compiler.operations.python import answer
from chainsweep.compiler.record import integers, solvers  # noqa: F401, for their rows
from chainsweep.compiler.record.branches import TOO_MANY_PATHS
from chainsweep.compiler.record.loop_advice import Advice, long_loop
from chainsweep.compiler.record.paths import (
    ENTRY,
    Rejections,
    callee_of,
    explore,
    is_copied,
    place_of,
)
from chainsweep.compiler.record.primitives import CALLS
from chainsweep.compiler.record.rolling import Roller
from chainsweep.compiler.record.sandbox import RECODE, IsLibrary, python_would_raise
from chainsweep.compiler.record.scans import record_scan
from chainsweep.compiler.record.solvers.callers import LEFT_TO_SCIPY, Line
from chainsweep.compiler.scanning import RECORDER

Result = TypeVar("Result")

SHORT_NODES, SHORT_ENTRIES = 8000, 2**24  # what is unrolled without a look at its loops
LOOP: contextvars.ContextVar[Advice | None] = contextvars.ContextVar("loop")


@dataclass(frozen=True)
class Recording:
    """What a function computes. It can be pickled, and compiles to the same bits in any process.

    The `hash` is of the operations and constants that reach the results, and of the condition under
    which the function raises. No name, file or line number enters it. The order in which operations
    were first met does, since it decides the last bits of the gradient.
    """

    hash: str
    size: int  # of the argument
    outputs: int  # how many numbers it gives
    may_raise: bool  # at some points; there the recording does not say what happens
    raised: TraceError | None = field(compare=False)  # names an exception that was seen to escape
    uncaught: TraceError | None = field(compare=False)  # why an `except` counts as raising instead
    place: str | None = field(compare=False)  # the file and line where the function is defined
    graph: FrozenGraph = field(compare=False, repr=False)  # its last output is NaN where it raises
    # The hash does not cover a primitive's code, and a pickle leaves out what makes its calls.
    has_primitives: bool = False
    written_vjps: tuple[str, ...] = ()  # the titles of those that have one
    answer: Callable[..., None] | None = field(default=None, compare=False, repr=False)
    loop: Advice | None = field(default=None, compare=False)  # if it is too long to compile
    # The lines whose solvers involve only data, and so were run by SciPy at the user's tolerances.
    left_to_scipy: frozenset[Line] = field(default=frozenset(), compare=False)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"answer": None}


def record(function: Callable[[Any], Any], size: int, is_library: IsLibrary) -> Recording:
    """Record a function of one vector, or raise a `TraceError`.

    It may return a number, or any array, list, tuple or dict of numbers. It is run on a copy of all
    that it reaches, so the originals are left as they were. `is_library` takes a module's globals,
    and says whether to leave its code as it is; other code sees stand-ins for NumPy and its like.
    """
    return in_own_context(lambda: _record_scans(partial(_record, function, size, is_library)))


def _record_scans(attempt: Callable[[], Recording]) -> Recording:
    """A step that cannot be recorded once for all rows may yet be traced row by row."""
    RECORDER.set(record_scan)
    try:
        return _record_loops(attempt)
    except (Untraceable, Exception) as error:
        frames = traceback.walk_tb(error.__traceback__)
        if all(frame.f_code is not record_scan.__code__ for frame, _ in frames):
            raise
        found = _explained(error)
        cause = found.cause.replace("depends on the parameters", "changes from step to step")
        refusal = TraceError(cause, found.place)
    RECORDER.set(None)
    try:
        return _record_loops(attempt)
    except (Untraceable, Exception):
        raise refusal from None


def _record_loops(attempt: Callable[[], Recording]) -> Recording:
    """Unroll Python's loops if they are short. Else make scans of them, or failing that unroll."""

    def advise(frames: Iterable[tuple[FrameType, int]]) -> None:
        users = [(x.f_code, line) for x, line in frames if is_copied(x.f_globals)]
        LOOP.set(long_loop(users, roller.reasons))

    def within(budget: GraphBudget, rolls: bool = False) -> Recording:
        BUDGET.set(budget)
        RECODE.set(roller if rolls else None)
        try:
            found = attempt()
        except (Untraceable, Exception) as error:
            if budget.spent_at:
                advise(budget.spent_at[::-1])
            elif str(error) == TOO_MANY_PATHS:
                advise(traceback.walk_tb(error.__traceback__))
            raise
        if short.spent_at:  # its code may yet prove too long
            advise(short.spent_at[::-1])
        return replace(found, loop=LOOP.get())

    short, full, roller = GraphBudget(SHORT_NODES, SHORT_ENTRIES, True), GraphBudget(), Roller()
    with _unless(lambda: short.spent_at):
        return within(short)
    with _unless(lambda: roller.has_tried and not full.spent_at):
        return within(full, rolls=True)
    return within(full)


@contextlib.contextmanager
def _unless(is_retried: Callable[[], Any]) -> Iterator[None]:
    """Let a failure pass on, unless there is another way to try."""
    try:
        yield
    except (Untraceable, Exception):
        if not is_retried():
            raise


def _record(function: Callable[[Any], Any], size: int, is_library: IsLibrary) -> Recording:
    rejections: Rejections = {}
    uncaught = None
    CALLS.set({})
    LEFT_TO_SCIPY.set({})
    try:
        outputs, raised = explore(function, size, is_library, rejections)
    except (Untraceable, Exception) as error:
        if not rejections or (BUDGET.get().is_trial and BUDGET.get().spent_at):
            raise
        uncaught = _explained(error)  # which costs nothing if no chain ever meets that `except`
        outputs, raised = explore(function, size, is_library, None)
    graph, cause = freeze(size, outputs), f"it may raise {type(raised).__name__}"
    calls = [call for _, call in CALLS.get().values()]
    return Recording(
        hash=graph.hash(),
        size=size,
        outputs=len(outputs) - 1,
        may_raise=bool(outputs[-1] != 0),
        raised=None if raised is None else TraceError(cause, place_of(raised)),
        uncaught=uncaught,
        place=ENTRY.get(),
        graph=graph,
        left_to_scipy=frozenset(line for line, is_left in LEFT_TO_SCIPY.get().items() if is_left),
        has_primitives=bool(calls),
        written_vjps=tuple(dict.fromkeys(call.title for call in calls if call.vjp)),
        answer=partial(answer, calls) if calls else None,
    )


def _explained(error: BaseException) -> TraceError:
    cause, place = str(error), place_of(error)
    if isinstance(error, MemoryError):
        cause = f"its arrays take too much memory; {NOT_LOOPS}"
    if cause.endswith(NOT_LOOPS):
        if loop := LOOP.get():
            place = loop[0]
            cause = cause.replace(NOT_LOOPS, loop[1])
        return TraceError(cause, place or ENTRY.get())
    if cause == TOO_MANY_PATHS and (loop := LOOP.get()):
        cause = f"{cause}; {loop[1]}"
    if not isinstance(error, Untraceable):
        cause = f"{type(error).__name__}: {cause}"
        if not (place and python_would_raise(error)):
            cause = f"the tracer cannot follow this code ({cause})"
    if (callee := callee_of(error)) and callee.rpartition(".")[2] not in cause:
        cause = f"in the call of {callee:.60}, {cause}"
    return TraceError(cause, place or ENTRY.get())


def in_own_context(work: Callable[[], Result], recording: Recording | None = None) -> Result:
    """Do some work on a graph or a recording, and turn any failure into a `TraceError`."""
    collecting = gc.isenabled()
    context = contextvars.copy_context()
    context.run(np.seterr, all="ignore")
    context.run(ENTRY.set, recording.place if recording else None)
    context.run(LOOP.set, recording.loop if recording else None)
    gc.disable()  # every node lasts to the end, so collections would only add a quarter to the time
    try:
        return context.run(work)
    except TraceError:
        raise
    except (Untraceable, Exception, SystemExit) as error:
        raise context.run(_explained, error) from error
    finally:
        if collecting:
            gc.enable()
