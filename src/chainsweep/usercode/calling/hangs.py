"""Naming code that hangs, and interrupting it where it runs in the user's own process."""

import ctypes
import faulthandler
import math
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from types import FrameType
from typing import Any

from chainsweep.errors import InputError
from chainsweep.usercode.inspection.libraries import in_library

STALL_SECONDS = 30.0  # without progress, after which code is named
STUCK_SECONDS = 10.0  # for interrupted code to reach its next line of Python
DEBUGGERS = ("bdb", "_pydevd_bundle")  # pdb and its kin; PyCharm and VS Code
UNTIMED = ("importlib", "_frozen_importlib", "numba.core.compiler")  # imports and compiling

Notify = Callable[[str], None]
_trial_timeout: ContextVar[float | None] = ContextVar("trial_timeout", default=None)
_report: ContextVar[Callable[[], object]] = ContextVar("report", default=bool)


class Interrupted(BaseException):
    """Raised in code that has hung."""


class Watchdog:
    """Counts time without progress in ticks, so that time spent suspended does not count."""

    def __init__(self, timeout: float | None, notify: Notify) -> None:
        self.timeout, self.notify = timeout or math.inf, notify
        self.interval = min(self.timeout / 10, 1.0)  # between ticks
        self.seconds, self.warned = 0.0, False

    def reset(self, allowance: float = 0.0) -> None:
        """Note progress, after which `allowance` seconds are not counted."""
        self.seconds = -allowance

    def tick(self, name: str) -> bool:
        """Count one interval. Warn of a stall once, and return whether the time is up."""
        self.seconds += self.interval
        if self.seconds > STALL_SECONDS and not self.warned:
            self.warned, fate = True, f"It fails at {self.timeout:g} s."
            if self.timeout == math.inf:
                fate = "Set `timeout` in the experiment to make it fail."
            self.notify(f"{name} has made no progress for {STALL_SECONDS:g} s. {fate}")
        return self.seconds > self.timeout + self.interval


@contextmanager
def interrupting(watchdog: Watchdog, name_of: Callable[[list[FrameType]], str]) -> Iterator[None]:
    """Raise Interrupted within the block when the watchdog's time is up.

    At each tick, `name_of` is given this thread's frames, innermost first, and names the code.
    """
    over, thread = threading.Event(), threading.get_ident()

    def watch() -> None:
        while not over.wait(watchdog.interval):
            frames = [frame for frame, _ in traceback.walk_stack(sys._current_frames()[thread])]
            if any(_belongs(frame, DEBUGGERS) for frame in frames):
                watchdog.reset()
            if watchdog.tick(name := name_of(frames)):
                raise_in_thread = ctypes.pythonapi.PyThreadState_SetAsyncExc
                raise_in_thread(ctypes.c_ulong(thread), ctypes.py_object(Interrupted))
                if not over.wait(STUCK_SECONDS):
                    watchdog.notify(f"{name} has timed out, in a call that cannot be interrupted.")
                return

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        over.set()
        watcher.join()


def _belongs(frame: FrameType, modules: tuple[str, ...]) -> bool:
    return str(frame.f_globals.get("__name__")).startswith(modules)


@contextmanager
def _setting(variable: ContextVar[Any], value: Any) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def progress() -> None:
    """Say that the user's code has answered, in long work that might otherwise seem to hang."""
    _report.get()()


def reporting_progress(report: Callable[[], object]) -> AbstractContextManager[None]:
    """Within the block, `progress` calls `report`, such as a worker's heartbeat."""
    return _setting(_report, report)


def trial_timeout(seconds: float | None) -> AbstractContextManager[None]:
    """Set the limit of `naming_hangs` within the block. None sets no limit, and 0 no watch."""
    return _setting(_trial_timeout, math.inf if seconds is None else seconds)


@contextmanager
def naming_hangs(subject: str) -> Iterator[None]:
    """Raise an InputError if one call of a user's function, or one loading, outlasts the limit.

    Code that cannot be interrupted ends the process instead, with `faulthandler`'s traceback.
    """
    if not (timeout := _trial_timeout.get()):
        yield
        return
    watchdog = Watchdog(timeout, partial(print, file=sys.stderr))
    callers = {frame for frame, _ in traceback.walk_stack(sys._getframe())}
    call, name = None, subject

    def name_of(frames: list[FrameType]) -> str:
        nonlocal call, name
        if timeout < math.inf:  # its timer needs no GIL, and so fires if these ticks stop
            faulthandler.dump_traceback_later(timeout + 2 * STUCK_SECONDS, file=2, exit=True)
        frames = [frame for frame in frames if frame not in callers]
        users = [frame for frame in frames if not in_library(frame.f_code.co_filename)]
        called = frames[: frames.index(users[0])] if users else []
        if not users or users[-1] is not call or any(_belongs(at, UNTIMED) for at in called):
            watchdog.reset()
        if users:
            call, code = users[-1], users[0].f_code
            place = f"{Path(code.co_filename).name}, line {users[0].f_lineno}"
            name = f"{subject.rstrip(',')}, in {code.co_name} ({place}),"
        return name

    with ExitStack() as stack:
        if timeout < math.inf:
            stack.callback(faulthandler.cancel_dump_traceback_later)
        name_of([])
        try:
            with trial_timeout(0), interrupting(watchdog, name_of):
                yield
        except Interrupted:
            raise InputError(f"{name} made no progress for {timeout:g} s (`timeout`)") from None
