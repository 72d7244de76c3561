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
from pathlib import Path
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
QUEUED_BATCHES = 4  # for each worker, at least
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
    has_jobs: bool  # whether a queue can give it workers on other nodes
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
        worker, began = get_worker(), time.monotonic()
        try:
            found = pickle.loads(call)()
        except ChildProcessError:
            raise
        except Exception as error:
            cause = str(error)
            if isinstance(error, ImportError | AttributeError):
                cause = f"it lacks chainsweep, or has another version ({cause})"
            found = str(worker.name), socket.gethostname(), cause
        return pickle.dumps((worker.address, time.monotonic() - began, found))

    return task


class _Map:
    """One map under way. Dask queues, places and retries its batches."""

    def __init__(self, pool: Pool, calls: Calls, options: MapOptions) -> None:
        self.pool, self.client, self.calls, self.options = pool, pool.client, calls, options
        self.unsent: Sequence[int] = range(len(calls.items))
        self.ratios: list[float] = []  # of each finished batch's time to its estimated cost
        self.pending: dict[Future, list[int]] = {}
        self.inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()  # finished futures, and notices
        self.positions: Counter[int] = Counter()  # of checkpoints, when Dask last gave up
        self.died_on: dict[int, Path] = {}  # the `marker` of the node where an item first failed
        self.held: list[int] = []  # items whose next tries wait until nothing else is running
        self.holds: Counter[int] = Counter()  # how often each was held
        self.faults: dict[str, str] = {}  # by the address of an unusable Dask worker
        self.usable: list[str] = []  # the addresses of the others
        self.sleepers: list[Future] = []
        self.workers = 0

    def outcomes(self) -> Outcomes:
        self.client.subscribe_topic(self.options.work.name, lambda event: self.inbox.put(event[1]))
        due = 0.0
        while self.unsent or self.pending or self.held:
            if time.monotonic() >= due:
                self.check()
                due = time.monotonic() + CHECK_SECONDS
            self.feed()
            with suppress(queue.Empty):
                if isinstance(news := self.inbox.get(timeout=CHECK_SECONDS), Future):
                    yield from self.collect(news)
                else:
                    self.calls.announce(self.pool.notify, *news)

    def feed(self) -> None:
        """Give Dask more: a wave of batches, sized by the times of the last, or the held items."""
        if self.unsent and len(self.pending) < (least := QUEUED_BATCHES * self.workers):
            costs = self.calls.costs * np.median(self.ratios[-least:] or 1.0)
            groups, count = batches(self.unsent, costs, self.workers), max(least, len(self.ratios))
            self.submit(*groups[:count], priority=0)
            self.unsent = [index for group in groups[count:] for index in group]
        elif not self.pending:  # held items go on together on other nodes, or else one alone
            for index in [index for index in self.held if index in self.died_on] or self.held[:1]:
                if index in self.died_on and self.pool.has_jobs:
                    write_private(self.died_on[index], b"")  # so `fleet` moves that node's jobs
                self.held.remove(index)
                self.holds[index] += 1
                self.submit([index])

    def submit(self, *groups: list[int], **options: Any) -> None:
        """Dask keeps the order of these batches, and by default puts them before any others."""
        calls = []
        for indices in groups:
            items = pickle.dumps([self.calls.items[index] for index in indices])
            calls.append(pickle.dumps(partial(run_batch, self.options, indices, items)))
        options = {"priority": time.monotonic_ns(), "retries": TRIES - 1} | options
        futures = self.client.map(_task(), calls, key=self.options.work.name, pure=False, **options)
        for future, indices in zip(futures, groups, strict=True):
            self.pending[future] = indices
            future.add_done_callback(self.inbox.put)

    def collect(self, future: Future) -> Outcomes:
        """Yield a finished task's outcomes, and submit again whatever it left undone."""
        indices = self.pending[future]
        try:
            address, seconds, found = pickle.loads(future.result(FETCH_SECONDS))
        except TimeoutError:  # the Dask worker that holds it is frozen, or has gone
            future.add_done_callback(self.inbox.put)
            return
        except KilledWorker as error:
            yield from self.after_deaths(indices, error.last_worker.address, of_whole_jobs=True)
        except ChildProcessError as error:
            yield from self.after_deaths(indices, str(error), of_whole_jobs=False)
        except (CancelledError, OSError):
            self.check()
            raise ClusterError("Dask's scheduler has dropped the sweep's tasks") from None
        else:
            if isinstance(found, tuple):
                self.avoid(address, *found)
                self.submit(indices)
            else:
                self.ratios.append(seconds / self.calls.costs[indices].sum())
                yield from self.unpack(indices, found, self.options.marker(address))
        del self.pending[future]
        future.release()

    def unpack(self, indices: list[int], found: list[bytes], node: Path) -> Outcomes:
        if left := indices[len(found) :]:  # the first may have crashed, so it goes by itself
            self.submit(left[:1], *batches(left[1:], self.calls.costs, self.workers))
        for index, pickled in zip(indices, found, strict=False):
            if (other := self.died_on.get(index, node)) != node and not other.exists():
                write_private(other, b"")
                self.pool.notify(f"Going on without {other.stem}: runs crash there, not elsewhere.")
            outcome = pickle.loads(pickled) if pickled else timed_out(self.options.timeout)
            if isinstance(outcome, DiskFullError):
                raise outcome
            yield index, outcome

    def after_deaths(self, indices: list[int], address: str, of_whole_jobs: bool) -> Outcomes:
        """Dask has given up. More tries come with a new checkpoint, and on a second node."""
        node = self.options.marker(address)
        others = [other for other in self.usable if self.options.marker(other) != node]
        for index in indices:
            position = self.calls.progress(self.calls.items[index])
            if position > self.positions[index] or len(indices) > 1:
                self.positions[index], self.holds[index] = position, 0
                self.died_on.pop(index, None)
                self.submit([index])
            elif of_whole_jobs and not self.holds[index]:  # another item may be at fault
                self.held.append(index)
            elif (is_first := self.died_on.setdefault(index, node) == node) and others:
                self.submit([index], workers=others, allow_other_workers=True)
            elif is_first and self.pool.has_jobs and self.holds[index] < 1 + of_whole_jobs:
                self.held.append(index)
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
        self.usable = [address for address in threads or () if address not in self.faults]
        self.pool.check(len(self.usable), faults[0] if faults else "")
        if threads is None:
            raise ClusterError("lost the connection to Dask's scheduler")
        self.workers = self.pool.size or max(sum(threads.values()), LIKELY_WORKERS)
        self.sleepers = [future for future in self.sleepers if faults and not future.done()]
