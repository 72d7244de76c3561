"""The CPU time of this thread, which other work on the machine does not add to."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload
from numpy.typing import NDArray

CLOCK = time.CLOCK_THREAD_CPUTIME_ID
_clock_gettime = types.ExternalFunction("clock_gettime", types.intc(types.intc, types.voidptr))
_thread = threading.local()


def working_seconds() -> float:
    """This thread's CPU time, less what it has spent `off_the_clock`."""
    return time.thread_time() - getattr(_thread, "excused", 0.0)


@contextmanager
def off_the_clock() -> Iterator[None]:
    """For compiling and loading code, which only the first run of a process pays for."""
    began = working_seconds()
    try:
        yield
    finally:
        _thread.excused = time.thread_time() - began


def cpu_nanoseconds(scratch: NDArray[np.int64]) -> int:
    """`scratch` has room for two numbers, since compiled steps may not allocate."""
    return time.thread_time_ns()


@overload(cpu_nanoseconds)
def _compiled_cpu_nanoseconds(scratch: Any) -> Any:
    def read(scratch: Any) -> Any:
        _clock_gettime(CLOCK, scratch.ctypes.data)
        return scratch[0] * 1_000_000_000 + scratch[1]

    return read
