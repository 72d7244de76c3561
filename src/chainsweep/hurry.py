"""For our short-lived processes, whose start and end are much of a short sweep."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

COLLECT_EVERY = 1_000_000  # objects; at its usual pace the collector slows every import


@contextmanager
def hurried() -> Iterator[None]:
    """Collect garbage seldom, and on success end the process without unloading anything."""
    gc.set_threshold(COLLECT_EVERY)
    try:
        yield
    except SystemExit as end:
        if end.code:
            raise
    sys.stdout.flush()
    os._exit(0)


@contextmanager
def uncollected() -> Iterator[None]:
    """Pause the garbage collector, which finds little among imports but searches them often."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
