"""What runs inside a worker."""

import ctypes
import hashlib
import os
import pickle
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from chainsweep.errors import ClusterError, DiskFullError, StoreError
from chainsweep.sweep.dask.calls import ItemFailure
from chainsweep.sweep.dask.heartbeat import on_compiling, reporting
from chainsweep.sweep.dask.journal import Journal
from chainsweep.sweep.dask.private import one_line
from chainsweep.usercode.calling.hangs import Interrupted

PACKAGE = Path(__file__).parents[2]

_one_at_a_time = threading.Lock()
_at_work: list[int] = []  # the thread that holds that lock
_loaded: dict[Path, tuple[Callable[[Any, Any], Any], Any]] = {}


Failure = ItemFailure


def raised(error: BaseException) -> Failure:
    """The outcome of an item whose `error` is being handled."""
    accidental = isinstance(error.__cause__ or error, MemoryError | OSError | StoreError)
    return Failure(one_line(error), traceback.format_exc(), accidental)


def timed_out(seconds: float) -> Failure:
    """The outcome of an item that was silent for these `seconds`."""
    return Failure(
        f"it made no progress for {seconds:g} s (`timeout`)",
        "It finished no block of steps in that time, not counting any spent compiling. Look for "
        "a loop or a call that never ends, or raise `timeout` if one step may take so long.",
    )


class Order(NamedTuple):
    """What all the batches of one map have in common."""

    parcel: Path  # holds the function and its shared data, which a worker loads once
    results: Path
    version: str | None  # the driver's `source_hash`, if workers may have another
    beat_seconds: float


@contextmanager
def turn() -> Iterator[None]:
    """Wait until no other thread is making a run: runs share their target's buffers."""
    with _one_at_a_time:
        _at_work.append(threading.get_ident())
        try:
            yield
        finally:
            _at_work.clear()


def interrupt() -> None:
    """Raise Interrupted in this process's run, when it next executes a line of Python."""
    for thread in _at_work:
        ctypes.pythonapi.PyThreadState_SetAsyncExc(
            ctypes.c_ulong(thread), ctypes.py_object(Interrupted)
        )


@cache
def source_hash() -> str:
    """Identify this copy of chainsweep, more finely than its version number does."""
    bundle = PACKAGE / "bundle"  # the examples, which a wheel has here and a checkout has not
    sources = sorted(path for path in PACKAGE.rglob("[!.]*.py") if bundle not in path.parents)
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]


def run_batch(order: Order, journal: Journal, items: Sequence[Any], patience: float) -> None:
    """Work on items in turn.

    Parameters
    ----------
    order
        The work to do.
    journal
        Receives each outcome, with the seconds that it took, and the beats in between.
    items
        What to work on.
    patience
        Seconds after which no further item is started.
    """
    _check_worker(order)
    with turn(), reporting(partial(journal.write, "beat"), order.beat_seconds):
        # If Dask runs a batch again after a death, the driver must first count that death.
        if journal.read() or not journal.write("beat", True):
            return
        work, shared = _load(order.parcel)
        journal.write("loaded")
        start = last = time.monotonic()
        for item in items:
            with on_compiling(partial(journal.write, "compiling")):
                outcome = _attempt(work, shared, item)
            seconds, last = time.monotonic() - last, time.monotonic()
            if not journal.write("outcome", (outcome, seconds)) or last - start > patience:
                break
        journal.write("end")


def _check_worker(order: Order) -> None:
    if order.version and order.version != source_hash():
        raise ClusterError(
            f"it runs another version of chainsweep, from {PACKAGE} "
            f"(source hash {source_hash()}; the driver's is {order.version})"
        )
    if not (os.access(order.parcel, os.R_OK) and os.access(order.results, os.W_OK)):
        raise ClusterError(
            f"it cannot see or write to {order.results}; "
            "the results folder must be shared, under the same path and user"
        )


def _load(parcel: Path) -> tuple[Callable[[Any, Any], Any], Any]:
    if parcel not in _loaded:
        for finished in [path for path in _loaded if not path.exists()]:
            del _loaded[finished]
        _loaded[parcel] = pickle.loads(parcel.read_bytes())
    return _loaded[parcel]


def _attempt(work: Callable[[Any, Any], Any], shared: Any, item: Any) -> bytes:
    try:
        return pickle.dumps(work(shared, item))
    except DiskFullError:
        raise
    except BaseException as error:
        return pickle.dumps(raised(error))
