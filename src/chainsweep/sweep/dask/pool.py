"""Mapping a function over many items on a Dask client, with one task for each batch of them."""

import math
import pickle
import queue
import secrets
import socket
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import cloudpickle
import numpy as np
from distributed import Client, Future, KilledWorker, get_worker
from numpy.typing import NDArray

from chainsweep.errors import ClusterError, DiskFullError
from chainsweep.sweep.dask.calls import AnyPool, Calls, ItemFailure, Outcomes, timed_out
from chainsweep.sweep.dask.config import TRIES, UNUSABLE, MapOptions
from chainsweep.sweep.dask.private import write_private
from chainsweep.sweep.dask.supervisor import run_batch

BATCH_SECONDS = (0.1, 2.0)  # the least and the most; a task costs Dask some milliseconds
MOST_ITEMS = 256  # in a batch
LIKELY_WORKERS = 16  # at least, in a user's cluster, which may grow
CHECK_SECONDS = 0.5  # between checks on the cluster
FETCH_SECONDS = 20.0  # for a result to arrive, before other results get their turn
SLEEP_SECONDS = 5.0  # for which an unusable Dask worker is kept from taking another batch
KILLED = ItemFailure(
    f"its worker died {TRIES} times (a crash, too little memory, or too short a walltime)",
    f"{TRIES} times in a row, its worker died before it reached a new checkpoint. "
    "logs/dask.log may tell more, and on a queue the jobs' logs.",
)


@dataclass
class Pool(AnyPool):
    """Workers, ready for one map after another."""

    client: Client
    options: MapOptions  # whose `work` is the private folder, until a map puts its file there
    size: int | None  # the most workers there will be; None in a user's cluster
    notify: Callable[[str], None]
    # Given the number of usable Dask workers and any fault of the others, raises if all is lost.
    check: Callable[[int, str], None]

    def make(self, calls: Calls) -> Outcomes:
        file = self.options.work / f"chainsweep_{secrets.token_hex(8)}"
        write_private(file, cloudpickle.dumps(partial(calls.work, calls.shared)))
        mapping = _Map(self, calls, self.options._replace(work=file, timeout=self.timeout))
        try:
            yield from mapping.outcomes()
        finally:
            if self.client.status == "running":
                self.client.unsubscribe_topic(file.name)
            for future in mapping.pending:
                future.release()
            file.unlink(missing_ok=True)


def batches(indices: Sequence[int], costs: NDArray[np.float64], workers: int) -> list[list[int]]:
    """Group items, longest first, in batches that shrink so that all workers end together."""
    left = sorted(indices, key=lambda index: (costs[index], -index))
    total, groups = costs[left].sum(), []
    while left:
        seconds = np.clip(total / (2 * workers), *BATCH_SECONDS)
        most = min(MOST_ITEMS, math.ceil(len(left) / workers))
        group = [left.pop()]
        cost = costs[group[0]]
        while len(group) < most and cost + costs[left[-1]] <= seconds:
            cost += costs[left[-1]]
            group.append(left.pop())
        total -= cost
        groups.append(group)
    return groups


def _task() -> Callable[[bytes], bytes]:
    """A nested function is pickled by value, so Dask can load this one without chainsweep."""

    def task(call: bytes) -> bytes:
        try:
            return pickle.dumps(pickle.loads(call)())
        except ChildProcessError:
            raise
        except Exception as error:
            cause, worker = str(error), get_worker()
            if isinstance(error, ImportError | AttributeError):
                cause = f"it lacks chainsweep, or has another version ({cause})"
            return pickle.dumps((worker.address, str(worker.name), socket.gethostname(), cause))

    return task


class _Map:
    """One map under way. Dask has all its batches, and queues, places and retries them."""

    def __init__(self, pool: Pool, calls: Calls, options: MapOptions) -> None:
        self.pool, self.client, self.calls, self.options = pool, pool.client, calls, options
        self.pending: dict[Future, list[int]] = {}
        self.inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()  # finished futures, and notices
        self.positions: Counter[int] = Counter()  # of checkpoints, when Dask last gave up
        self.suspects: list[int] = []  # items that were running when whole jobs died
        self.alone: set[int] = set()  # suspects that have been retried with nothing else running
        self.faults: dict[str, str] = {}  # by the address of an unusable Dask worker
        self.sleepers: list[Future] = []
        self.workers = 0

    def outcomes(self) -> Outcomes:
        self.client.subscribe_topic(self.options.work.name, lambda event: self.inbox.put(event[1]))
        self.check()
        self.submit(*batches(range(len(self.calls.items)), self.calls.costs, self.workers))
        due = time.monotonic() + CHECK_SECONDS
        while self.pending or self.suspects:
            if not self.pending:
                self.alone.add(self.suspects[-1])
                self.submit([self.suspects.pop()])
            with suppress(queue.Empty):
                if isinstance(news := self.inbox.get(timeout=CHECK_SECONDS), Future):
                    yield from self.collect(news)
                else:
                    self.calls.announce(self.pool.notify, *news)
            if time.monotonic() >= due:
                self.check()
                due = time.monotonic() + CHECK_SECONDS

    def submit(self, *groups: list[int]) -> None:
        """Dask keeps the order of these batches, and puts them before any that it has already."""
        calls = []
        for indices in groups:
            items = pickle.dumps([self.calls.items[index] for index in indices])
            calls.append(pickle.dumps(partial(run_batch, self.options, indices, items)))
        name, now = self.options.work.name, time.monotonic_ns()
        futures = self.client.map(
            _task(), calls, key=name, pure=False, priority=now, retries=TRIES - 1
        )
        for future, indices in zip(futures, groups, strict=True):
            self.pending[future] = indices
            future.add_done_callback(self.inbox.put)

    def collect(self, future: Future) -> Outcomes:
        """Yield a finished task's outcomes, and submit again whatever it left undone."""
        indices = self.pending[future]
        try:
            found = pickle.loads(future.result(FETCH_SECONDS))
        except TimeoutError:  # the Dask worker that holds it is frozen, or has gone
            future.add_done_callback(self.inbox.put)
            return
        except (KilledWorker, ChildProcessError) as error:
            yield from self.after_deaths(indices, isinstance(error, KilledWorker))
        except (CancelledError, OSError):
            self.check()
            raise ClusterError("Dask's scheduler has dropped the sweep's tasks") from None
        else:
            if isinstance(found, tuple):
                self.avoid(*found)
                self.submit(indices)
            else:
                yield from self.unpack(indices, found)
        del self.pending[future]
        future.release()

    def unpack(self, indices: list[int], found: list[bytes]) -> Outcomes:
        if left := indices[len(found) :]:  # the first may have crashed, so it goes by itself
            self.submit(left[:1], *batches(left[1:], self.calls.costs, self.workers))
        for index, pickled in zip(indices, found, strict=False):
            outcome = pickle.loads(pickled) if pickled else timed_out(self.options.timeout)
            if isinstance(outcome, DiskFullError):
                raise outcome
            yield index, outcome

    def after_deaths(self, indices: list[int], of_whole_jobs: bool) -> Outcomes:
        """Dask has given up. A new checkpoint earns more retries, so a chain outlives its jobs."""
        for index in indices:
            position = self.calls.progress(self.calls.items[index])
            if position > self.positions[index] or len(indices) > 1:
                self.positions[index] = position
                self.alone.discard(index)
                self.submit([index])
            elif of_whole_jobs and index not in self.alone:  # another item may be at fault
                self.suspects.append(index)
            else:
                yield index, KILLED

    def avoid(self, address: str, name: str, host: str, cause: str) -> None:
        """Keep batches from an unusable Dask worker. If it is in a job, `fleet` replaces that."""
        fault = f"the worker at {address}, on {host}, cannot be used: {cause}"
        if address not in self.faults:
            self.client.log_event(UNUSABLE, (name, cause))
            if not self.pool.size:
                self.pool.notify(f"Going on without one worker: {fault}")
        self.faults[address] = fault
        # A user's worker is not ours to close, and naming the others would stop adaptive scaling.
        options: dict[str, Any] = {"workers": [address], "priority": math.inf, "pure": False}
        self.sleepers.append(self.client.submit(time.sleep, SLEEP_SECONDS, **options))
        self.check()

    def check(self) -> None:
        threads = None
        with suppress(OSError):
            threads = self.client.nthreads() if self.client.status == "running" else None
        faults = [self.faults[address] for address in threads or () if address in self.faults]
        self.pool.check(len(threads or ()) - len(faults), faults[0] if faults else "")
        if threads is None:
            raise ClusterError("lost the connection to Dask's scheduler")
        self.workers = self.pool.size or max(sum(threads.values()), LIKELY_WORKERS)
        self.sleepers = [future for future in self.sleepers if faults and not future.done()]
