"""Mapping a function over many items on a Dask client, whatever becomes of the workers."""

import dataclasses
import itertools
import pickle
import secrets
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cloudpickle
from distributed import Client, KilledWorker

from chainsweep.errors import ClusterError, DiskFullError
from chainsweep.sweep.dask import heartbeat
from chainsweep.sweep.dask.backlog import TRIES, Backlog, Batch
from chainsweep.sweep.dask.calls import AnyPool, Calls, Outcomes
from chainsweep.sweep.dask.heartbeat import CompileNotices, Pulse
from chainsweep.sweep.dask.journal import Journal
from chainsweep.sweep.dask.private import one_line, publish
from chainsweep.sweep.dask.tasks import Failure, Order, interrupt, run_batch, timed_out

LOOK_SECONDS = 0.5
RESTART_SECONDS = 10.0  # for a nanny to replace a worker that has hung
KILLED = Failure(
    f"its worker died {TRIES} times (a crash, too little memory, or too short a walltime)",
    f"{TRIES} times in a row, its worker died before it reached a new checkpoint. "
    "The experiment's logs/dask.log may tell more, and on a queue the jobs' logs.",
)


@dataclass
class Pool(AnyPool):
    """Workers, ready for one map after another."""

    client: Client
    folder: Path  # private, and seen by the workers
    results: Path
    version: str | None  # of the source that workers must have
    size: int | None  # the most workers there will be; None if they are borrowed
    timeout: float | None
    notify: Callable[[str], None]
    attend: Callable[[int], None]  # given the number of workers, raises if the cluster has failed
    hung: list[Any] = field(default_factory=list)  # futures, kept so Dask knows a worker is busy

    def with_timeout(self, seconds: float | None) -> "Pool":
        return dataclasses.replace(self, timeout=seconds)

    def make(self, calls: Calls) -> Outcomes:
        backlog = Backlog(calls.costs, lambda index: calls.progress(calls.items[index]))
        parcel = self.folder / f"chainsweep-{secrets.token_hex(8)}"
        publish(parcel, cloudpickle.dumps((calls.work, calls.shared)))
        order = Order(parcel, self.results, self.version, Pulse(self.timeout).interval)
        mapping = _Map(self, order, calls.items, backlog, calls.name)
        try:
            yield from mapping
        finally:
            for task in list(mapping.tasks):
                mapping.drop(task)
            parcel.unlink(missing_ok=True)


class _Call:
    """Runs a function as it is unpickled, so that a scheduler need not have chainsweep."""

    def __init__(self, function: Callable[..., Any], *args: Any) -> None:
        self.call = function, args

    def __reduce__(self) -> tuple[Any, ...]:
        return self.call


@dataclass(eq=False)
class _Task:
    """A batch that Dask has been given, and what its journal has said so far."""

    batch: Batch
    journal: Journal
    future: Any
    pulse: Pulse
    left: list[int]  # the items without an outcome; once `loaded`, the first is in hand
    meant_for: str | None  # the worker that Dask was asked to prefer
    done: list[int] = field(default_factory=list)
    seconds: float = 0.0
    started: bool = False
    loaded: bool = False
    ended: bool = False
    worker: str | None = None
    submitted: float = field(default_factory=time.monotonic)


class _Map:
    """One map under way. Dask holds about two batches for each worker, and places them."""

    def __init__(
        self,
        pool: Pool,
        order: Order,
        items: Sequence[Any],
        backlog: Backlog,
        describe: Callable[[int], str],
    ) -> None:
        self.pool, self.order, self.items = pool, order, items
        self.backlog, self.describe = backlog, describe
        self.compiling = CompileNotices(pool.notify, describe)
        self.tasks: list[_Task] = []
        self.outcomes: list[tuple[int, Any]] = []
        self.numbers, self.changed = itertools.count(), threading.Event()
        self.workers = self.deaths_loading = 0
        self.named: set[int] = set()
        self.postponed: list[int] = []
        self.jam_seconds, self.last_flow = 4 * LOOK_SECONDS, time.monotonic()

    def __iter__(self) -> Iterator[tuple[int, Any]]:
        next_look = 0.0
        while self.backlog or self.tasks or self.postponed:
            self.changed.clear()
            if time.monotonic() >= next_look or self.pool.client.status != "running":
                self.look()
                # Each look reads every journal, perhaps from a file server.
                next_look = time.monotonic() + max(LOOK_SECONDS, len(self.tasks) / 100)
            for task in [task for task in self.tasks if task.future.done()]:
                self.settle(task)
            self.fill()
            outcomes, self.outcomes = self.outcomes, []
            yield from outcomes
            if self.tasks:
                self.changed.wait(LOOK_SECONDS)

    def fill(self) -> None:
        size = max(self.pool.size or 1, self.workers)
        while len(self.tasks) < size + self.workers:
            # An item may take its neighbours down with it, so last tries are made one at a time.
            on_trial = any(task.batch.last_try and not task.pulse.stalled for task in self.tasks)
            if batch := self.backlog.take(size, not on_trial):
                self.submit(batch)
            elif self.postponed and all(task.started and not task.left[1:] for task in self.tasks):
                self.submit(Batch([self.postponed.pop(0)]))
            else:
                break

    def submit(self, batch: Batch, worker: str | None = None) -> None:
        number = next(self.numbers)
        journal = Journal(Path(f"{self.order.parcel}-{number}"))
        items = [self.items[index] for index in batch.indices]
        call = pickle.dumps(_Call(run_batch, self.order, journal, items, batch.patience))
        key = (self.order.parcel.name, number)
        placement = {"workers": [worker], "allow_other_workers": True} if worker else {}
        future = self.pool.client.submit(pickle.loads, call, key=key, priority=-number, **placement)
        future.add_done_callback(lambda _: self.changed.set())
        pulse = Pulse(self.pool.timeout)
        self.tasks.append(_Task(batch, journal, future, pulse, batch.indices[:], worker))

    def drop(self, task: _Task) -> None:
        """Forget a task. Without its journal, a worker starts no more of its items."""
        self.tasks.remove(task)
        task.journal.path.unlink(missing_ok=True)
        if task.future not in self.pool.hung:
            task.future.release()

    def read(self, task: _Task) -> None:
        for kind, value in task.journal.read():
            task.started = True
            task.pulse.hear(kind == "compiling" or (kind == "beat" and value))
            if kind == "loaded":
                task.loaded, self.deaths_loading = True, 0
            elif kind == "outcome" and task.left:
                task.done.append(task.left.pop(0))
                self.outcomes.append((task.done[-1], pickle.loads(value[0])))
                task.seconds += value[1]
            elif kind == "compiling" and task.left:
                self.compiling.hear(task.left[0])
            elif kind == "end":
                task.ended = True

    def settle(self, task: _Task) -> None:
        """Take back what is left of a batch that has ended, or whose worker has died."""
        self.read(task)
        error = task.future.exception() if task.future.status == "error" else None
        if isinstance(error, DiskFullError):
            raise error
        if error and not isinstance(error, KilledWorker):
            raise _unfit(error, list(self.holdings()))
        self.drop(task)
        if task.ended:
            self.backlog.learn(task.done, task.seconds)
        elif not task.loaded:
            self.deaths_loading += 1
            if self.deaths_loading > 2 * TRIES * max(self.pool.size or 1, self.workers):
                raise ClusterError("workers keep dying as they load the data; is memory short?")
        elif task.left and not self.backlog.forgives(task.left[0]):
            self.outcomes.append((task.left.pop(0), KILLED))
        self.backlog.take_back(task.left)

    def look(self) -> None:
        """Attend to what Dask cannot know: which batches are stalled, or wait behind a long run."""
        for task in self.tasks:
            self.read(task)
        held = self.holdings()
        holders = {key: worker for worker, keys in held.items() for key in keys}
        idle = [worker for worker, keys in held.items() if not keys]
        for task in list(self.tasks):
            holder = holders.get(task.future.key)
            if task.meant_for and task.meant_for not in held and not holder:
                # If every worker went at once, Dask would offer it to none that arrives later.
                self.settle(task)
            elif not task.started:
                task.pulse.hear(False)
                if idle and holder and time.monotonic() - task.submitted > 2 * LOOK_SECONDS:
                    # Dask cannot steal it if a run holds the GIL, or a spare thread has taken it.
                    self.drop(task)
                    self.submit(task.batch, idle.pop())
            elif task.ended or task.worker not in (None, holder):
                self.settle(task)
            else:
                task.worker = holder
                self.judge(task)
        self.unjam()

    def holdings(self) -> dict[str, Any]:
        """The keys of the tasks that each worker holds."""
        client, held = self.pool.client, None
        with suppress(OSError):
            held = client.processing() if client.status == "running" else None
        self.workers = len(held or ())
        self.pool.attend(self.workers)
        if held is None:
            raise ClusterError("lost the connection to Dask's scheduler")
        return held

    def judge(self, task: _Task) -> None:
        if not (task.pulse.stalled and task.left):
            return
        index = task.left[0]
        if task.pulse.timed_out:
            self.pool.notify(f"{self.describe(index)} has timed out.")
            self.outcomes.append((self.evict(task), timed_out(task.pulse.timeout)))
        elif index not in self.named:
            self.named.add(index)
            self.pool.notify(task.pulse.warning(self.describe(index)))
        # Should it wake, the batch's patience will have run out.
        self.backlog.take_back(task.left[1:])
        del task.left[1:]

    def unjam(self) -> None:
        """When stalled runs hold every worker while others wait, put one of them last in line."""
        started, now = [task for task in self.tasks if task.started], time.monotonic()
        queued = [task for task in self.tasks if not task.started]
        others_wait = self.backlog or any(set(task.left) - self.named for task in queued)
        if not (others_wait and self.workers and all(task.pulse.stalled for task in started)):
            self.last_flow = max(self.last_flow, now)
        jammed = now - self.last_flow
        if started and jammed > self.jam_seconds and self.pool.size and not self.pool.timeout:
            # The others go on, in case they are only slow. A lone run is given longer each time.
            self.postponed.append(self.evict(min(started, key=lambda task: task.pulse.silence)))
            self.pool.notify(f"{self.describe(self.postponed[-1])} will be tried again last.")
            self.last_flow = now + RESTART_SECONDS
            if len(started) == 1:
                self.jam_seconds = 2 * self.jam_seconds + heartbeat.STALL_SECONDS
        stuck = sum(not future.done() for future in self.pool.hung)
        if stuck and not started and jammed > 3 * RESTART_SECONDS:
            raise ClusterError("every worker is held by a run that hung, and cannot be restarted")

    def evict(self, task: _Task) -> int:
        """Free the worker of a task that has hung, and return the item in hand."""
        self.pool.hung.append(task.future)
        self.drop(task)
        if task.worker:
            threading.Thread(
                target=_free, args=(self.pool.client, task.worker), daemon=True
            ).start()
        return task.left[0]


def _free(client: Client, worker: str) -> None:
    with suppress(Exception):  # the worker may have gone, or the client been closed
        try:
            client.restart_workers([worker], raise_for_error=False)
        except ValueError:  # it has no nanny
            client.run(interrupt, workers=[worker])


def _unfit(error: BaseException, addresses: list[str]) -> ClusterError:
    cause = one_line(error)
    if isinstance(error, ImportError) and (error.name or "").startswith("chainsweep"):
        cause = f"it lacks chainsweep, or has another version ({cause})"
    among = ", ".join(addresses[:3] + ["..."] * (len(addresses) > 3))
    return ClusterError(f"a worker{among and f' among {among}'} cannot be used: {cause}")
