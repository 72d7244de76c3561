"""The Dask task: hand a batch to this thread's worker process, and watch it."""

import os
import signal
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import Connection

from distributed import get_worker

from chainsweep.errors import ClusterError
from chainsweep.sweep.dask import forkserver
from chainsweep.sweep.dask.config import COMPILE_SECONDS, CRASHES, TRIES, MapOptions
from chainsweep.usercode.calling.hangs import Watchdog

# Waking for each short item would add a tenth to its cost, so sleep while this many are left.
NAP_ITEMS, NAP_SECONDS = 16, 0.05

_idle: dict[int, tuple[Connection, int]] = {}  # each thread's idle worker, and its pid


def run_batch(options: MapOptions, indices: Sequence[int], items: bytes) -> list[bytes]:
    """Return pickled outcomes for the first of the pickled `items`; b"" if one timed out.

    A worker that crashes or hangs is replaced. A crash in a batch of one is raised as
    ChildProcessError, so that Dask retries it. Any other exception means that the node is unusable.
    """
    for _ in range(TRIES):
        options.check_folders()
        # The folder is listed, since NFS would remember the file as absent.
        if options.marker(get_worker().address) in options.work.parent.iterdir():
            raise ClusterError(CRASHES)
        if (outcomes := _supervise(options, indices, items)) is not None:
            return outcomes
    raise ClusterError("its workers keep dying as they load the data; is memory short?")


def _supervise(options: MapOptions, indices: Sequence[int], items: bytes) -> list[bytes] | None:
    """Follow the replies of `tasks.serve`. Return None if the worker died before any item began."""

    def tell(message: str) -> None:
        index = indices[min(len(outcomes), len(indices) - 1)]
        get_worker().log_event(options.work.name, (index, message))

    outcomes: list[bytes] = []
    thread, loaded, watchdog = threading.get_ident(), False, Watchdog(options.timeout, tell)
    idle = _idle.pop(thread, None)
    connection, pid = idle or (forkserver.fork(options.preload), 0)
    watchdog.reset(COMPILE_SECONDS)
    try:
        connection.send((options, items, watchdog.interval))
        while True:
            while not connection.poll(watchdog.interval):
                options.check_folders()  # which also stops a run whose map has ended
                if watchdog.tick("{}"):
                    tell("{} has timed out.")
                    return [*outcomes, b""]
            match connection.recv():
                case "pid", number:
                    pid = number
                case "unusable", cause:
                    raise ClusterError(cause)
                case "beat", allowance:
                    loaded = True
                    watchdog.reset(allowance)
                case "notice", message:
                    tell(message)
                case "result" | "failure" as kind, outcome:
                    if kind == "failure":
                        options.check_folders()  # if the node lost them, the item is not at fault
                    outcomes.append(outcome)
                    watchdog.reset()
                    if len(indices) - len(outcomes) > NAP_ITEMS and not connection.poll():
                        time.sleep(NAP_SECONDS)
                case "end", _:
                    _idle[thread] = connection, pid
                    return outcomes
    except (EOFError, ConnectionError):
        pid = 0  # it has gone, and another process may take its number
        if loaded and len(indices) == 1 and not outcomes:
            raise ChildProcessError(get_worker().address) from None
        return outcomes if loaded else None
    finally:
        if thread not in _idle:
            connection.close()
            with suppress(ProcessLookupError):
                if pid:
                    os.kill(pid, signal.SIGKILL)
