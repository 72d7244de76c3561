"""How a run shows that it is making progress, or that Numba is compiling for it."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache, partial
from typing import Any

from numba.core import event

from chainsweep.sweep.dask.config import COMPILE_SECONDS


class _Heartbeat(event.Listener):
    """Reports beats at most once an `interval`, and the start and end of compiling at once."""

    def __init__(self, report: Callable[[float], object], interval: float) -> None:
        self.report, self.interval = report, interval
        self.due, self.depth = time.monotonic() + interval, 0

    def on_start(self, _: Any) -> None:
        self.depth += 1
        if self.depth == 1:
            self.report(COMPILE_SECONDS)

    def on_end(self, _: Any) -> None:
        self.depth = max(self.depth - 1, 0)
        if not self.depth:
            self.report(0)


_heartbeat = _Heartbeat(bool, math.inf)


def beat() -> None:
    """Show progress. A run calls this after each block of steps."""
    if (now := time.monotonic()) >= _heartbeat.due:
        _heartbeat.due = now + _heartbeat.interval
        _heartbeat.report(0)


@contextmanager
def reporting(report: Callable[[float], object], interval: float) -> Iterator[None]:
    """Call `report` at this process's beats, with the extra seconds that the next may take."""
    global _heartbeat
    _heartbeat = _Heartbeat(report, interval)
    try:
        with event.install_listener("numba:compiler_lock", _heartbeat):
            yield
    finally:
        _heartbeat.due = math.inf


class _OnCompile(event.Listener):
    def __init__(self, report: Callable[[], object]) -> None:
        self.report = report

    def on_start(self, _: Any) -> None:
        self.report()

    def on_end(self, _: Any) -> None:
        pass


def if_compiling(notify: Callable[[str], None], message: str) -> AbstractContextManager[Any]:
    """Give `notify` the `message` once, if Numba misses its cache within the block."""
    return event.install_listener("numba:compile", _OnCompile(cache(partial(notify, message))))
