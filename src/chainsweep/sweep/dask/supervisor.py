"""The Dask task: hand a batch to this thread's worker process, and watch it."""

import os
import signal
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from chainsweep.errors import ClusterError
from chainsweep.sweep.dask import forkserver
from chainsweep.sweep.dask.config import COMPILE_SECONDS, TRIES
from chainsweep.usercode.calling.hangs import Watchdog


class MapOptions(NamedTuple):
    """What all the batches of one map have in common."""

    work: Path  # holds the pickled function with its data, and is removed when the map ends
    results: Path
    version: str | None  # the driver's `source_hash`, if workers may have another
    preload: tuple[str, ...]
    timeout: float | None

    def check_folders(self) -> None:
        if not (os.access(self.work, os.R_OK) and os.access(self.results, os.W_OK)):
            raise ClusterError(
                f"it cannot see or write to {self.results}; "
                "the results folder must be shared, under the same path and user"
            )


class _Worker:
    """A process that runs `tasks.serve`."""

    def __init__(self, preload: Sequence[str]) -> None:
        self.connection, self.pid = forkserver.fork(preload), 0

    def run(
        self, options: MapOptions, items: bytes, outcomes: list[bytes], tell: Callable[[str], None]
    ) -> None:
        """Append an outcome for each item that it gets to, and b"" for the one in progress."""
        watchdog = Watchdog(options.timeout, tell)
        watchdog.reset(COMPILE_SECONDS)
        self.connection.send((options, items, watchdog.interval))
        while True:
            while not self.connection.poll(watchdog.interval):
                options.check_folders()  # which also stops a run whose map has ended
                if watchdog.tick("{}"):
                    raise TimeoutError
            match self.connection.recv():
                case "pid", pid:
                    self.pid = pid
                case "unusable", cause:
                    raise ClusterError(cause)
                case "loaded", _:
                    outcomes.append(b"")
                    watchdog.reset()
                case "beat", allowance:
                    watchdog.reset(allowance)
                case "notice", message:
                    tell(message)
                case "result" | "failure" as kind, outcome:
                    if kind == "failure":
                        options.check_folders()  # if the node lost them, the item is not at fault
                    outcomes.insert(-1, outcome)
                    watchdog.reset()
                case "end", _:
                    del outcomes[-1]
                    return

    def kill(self) -> None:
        self.connection.close()
        with suppress(ProcessLookupError):
            if self.pid:
                os.kill(self.pid, signal.SIGKILL)


_workers: dict[int, _Worker] = {}  # by thread, between batches


def run_batch(options: MapOptions, indices: Sequence[int], items: bytes) -> list[bytes]:
    """Return pickled outcomes for the first of the pickled `items`; b"" if one timed out.

    A worker that crashes or hangs is replaced. A crash in a batch of one is raised as
    ChildProcessError, so that Dask retries it. Any other exception means that the node is unusable.
    """
    from distributed import get_worker

    outcomes: list[bytes] = []

    def tell(message: str) -> None:
        index = indices[min(max(len(outcomes), 1), len(indices)) - 1]
        get_worker().log_event(options.work.name, (index, message))

    for attempt in range(TRIES):
        options.check_folders()
        worker = _workers.pop(threading.get_ident(), None) or _Worker(options.preload)
        try:
            worker.run(options, items, outcomes, tell)
        except TimeoutError:
            tell("{} has timed out.")
            return (outcomes or [b""])[: len(indices)]
        except (EOFError, ConnectionError):
            worker.pid = 0  # it has gone, and another process may take its number
            if len(outcomes) == len(indices) == 1:
                raise ChildProcessError("the worker died") from None
            if outcomes:
                return outcomes[:-1]
            time.sleep(0.1 * attempt)
        else:
            _workers[threading.get_ident()] = worker
            return outcomes
        finally:
            if threading.get_ident() not in _workers:
                worker.kill()
    raise ClusterError("its workers keep dying as they load the data; is memory short?")
