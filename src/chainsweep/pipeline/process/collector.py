"""Python's garbage collector, which by default takes much of a short command's time."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

COLLECT_EVERY = 50_000  # objects; imports and large grids make many, and few are garbage


@contextmanager
def seldom_collecting() -> Iterator[None]:
    """Raise the collector's threshold within the block, and then restore it."""
    usual = gc.get_threshold()
    is_frequent = 0 < usual[0] < COLLECT_EVERY  # if not, the caller or another thread has set it
    if is_frequent:
        gc.set_threshold(COLLECT_EVERY)
    try:
        yield
    finally:
        if is_frequent:
            gc.set_threshold(*usual)
