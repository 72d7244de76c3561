"""How a run shows that it is making progress, or that Numba is compiling for it."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache, partial
from typing import Any

from numba.core import event

from chainsweep.sweep.dask.config import COMPILE_SECONDS


class _Listener(event.Listener):
    """Calls `report` with True as a Numba event starts, and False as it ends, but not if nested."""

    def __init__(self, report: Callable[[bool], object]) -> None:
        self.report, self.depth = report, 0

    def on_start(self, _: Any) -> None:
        self.depth += 1
        if self.depth == 1:
            self.report(True)

    def on_end(self, _: Any) -> None:
        self.depth = max(self.depth - 1, 0)
        if not self.depth:
            self.report(False)


_report: Callable[[float], object] = bool
_interval, _due = math.inf, math.inf


def beat() -> None:
    """Show progress. A run calls this after each block of steps."""
    global _due
    if (now := time.monotonic()) >= _due:
        _due = now + _interval
        _report(0)


@contextmanager
def reporting(report: Callable[[float], object], interval: float) -> Iterator[None]:
    """Report beats at most once an `interval`, with the extra seconds that the next may take."""
    global _report, _interval, _due
    _report, _interval, _due = report, interval, time.monotonic() + interval
    compiling = _Listener(lambda starts: report(COMPILE_SECONDS * starts))
    try:
        with event.install_listener("numba:compiler_lock", compiling):
            yield
    finally:
        _due = math.inf


def if_compiling(notify: Callable[[str], None], message: str) -> AbstractContextManager[Any]:
    """Give `notify` the `message` once, if Numba misses its cache within the block."""
    once = cache(partial(notify, message))
    return event.install_listener("numba:compile", _Listener(lambda _: once()))
