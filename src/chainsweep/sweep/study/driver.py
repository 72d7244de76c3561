"""Fan a study's missing fits out onto workers, and store their statistics as they return.

Workers write nothing but the checkpoints of long fits. So how fits are batched has no bearing on
the files, and a fit that crashes its worker costs no other.
"""

import threading
import time
from collections import OrderedDict, defaultdict
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from chainsweep.errors import StoreError
from chainsweep.store.checkpoints import Checkpoints
from chainsweep.store.fits import BLOCK, FAILED, LOST, Fit, add_fits, block_id
from chainsweep.store.results import Results
from chainsweep.sweep.dask.calls import ItemFailure
from chainsweep.sweep.driver import Sweep, sampling_seconds
from chainsweep.sweep.job import CHECKPOINT_SHARE, Work
from chainsweep.sweep.problems import KEPT_IN_MEMORY
from chainsweep.sweep.provenance import versions
from chainsweep.sweep.study.plan import StudyPlan
from chainsweep.sweep.study.replicates import ROUTES, Replicator
from chainsweep.sweep.workers import Display, Workers

SAVING_SECONDS = 1.0  # between writes, or more where the disk is slow
LISTED_FAILURES = 20  # for each cell, in the manifest
TRIES = 2  # a block that is damaged meanwhile is made again

Item = tuple[int, int]  # a cell's number and a replicate's


def run_study(plan: StudyPlan, workers: Workers, display: Display) -> None:
    plan.describe_setups()
    with workers.serving(plan, display) as pool:
        sweep = Sweep(plan, pool, display)
        sweep.vet()
        for _ in range(TRIES):
            sweep.record()
            _make_fits(sweep, plan)
            if all([_close(plan, cell) for cell in plan.unfinished()]):  # noqa: C419, to close each
                sweep.finish()
                return
    raise StoreError(f"fits in {plan.results.runs} keep being damaged or deleted")


def _make_fits(sweep: Sweep, plan: StudyPlan) -> None:
    grid, work = sweep.grid, sweep.work
    items = [(cell, at) for cell in plan.unfinished() for at in plan.to_do(cell)[0].tolist()]
    by_cell = [len(grid.axes["seed"]) * sampling_seconds(grid.setup_of(at)) for at in grid.cells]

    def checkpointed(item: Item) -> int:
        return sum(each.position() for each in _checkpoints(work, item))

    def describe(item: Item) -> str:
        return f"The fit {sweep.name(item[0], replicate=item[1])}"

    costs, told = np.array(by_cell)[[cell for cell, _ in items]], set()
    outcomes = sweep.pool.map(_fit, work, items, costs, checkpointed, describe)
    with _Saver(plan.results) as saver:
        for index, outcome in sweep.display.track(outcomes, len(items), "fits"):
            cell, number = items[index]
            setup = grid.setup_of(grid.cells[cell])
            if isinstance(outcome, ItemFailure):
                named = {"outcome": LOST if outcome.accidental else FAILED}
                outcome = Fit.of(named, setup.columns, outcome.cause), ""
            fit, why_anew = outcome
            saver.add(_block(work, items[index]), number, fit)
            if why_anew and setup.target.title not in told:
                told.add(setup.target.title)
                sweep.display.notify(
                    f"{setup.target.title} is compiled and checked anew for replicate {number} and"
                    f" any like it, which is slower: {why_anew}"
                )


def _close(plan: StudyPlan, number: int) -> bool:
    """Note in the manifest that a cell has all its fits, if it has."""
    cell, wanted = plan.manifest["cells"][number], set(plan.replicates)
    stamps = list(map(plan.results.stamp, cell["runs"]))
    outcomes, reasons = dict[int, float](), dict[int, str]()
    for block in plan.blocks(number):
        outcomes |= zip(block.replicates.tolist(), block.arrays["outcome"].tolist(), strict=True)
        reasons |= block.reasons
    if not wanted <= outcomes.keys():
        return False
    failed = [at for at in plan.replicates if outcomes[at] >= FAILED]
    cell["stamps"] = stamps
    cell["across"] = {
        "failed": len(failed),
        "lost": sum(outcomes[at] == LOST for at in failed),
        "examples": [[at, reasons[at]] for at in failed[:LISTED_FAILURES]],
    }
    return True


class _Saver(AbstractContextManager["_Saver"]):
    """Writes fits soon after they come, in a thread, since the next may not come for hours."""

    def __init__(self, results: Results) -> None:
        self.results, self.pause = results, SAVING_SECONDS
        self.waiting: defaultdict[str, dict[int, Fit]] = defaultdict(dict)
        self.lock, self.closing = threading.Lock(), threading.Event()
        self.thread = ThreadPoolExecutor(1)
        self.writes: list[Future[None]] = []

    def add(self, block: str, number: int, fit: Fit) -> None:
        while self.writes and self.writes[0].done():
            self.writes.pop(0).result()  # which raises if the disk is full
        with self.lock:
            if not self.waiting:
                self.writes.append(self.thread.submit(self._write))
            self.waiting[block][number] = fit

    def _write(self) -> None:
        self.closing.wait(self.pause)
        with self.lock:
            blocks, self.waiting = self.waiting, defaultdict(dict)
        began = time.thread_time()
        for name, fits in blocks.items():
            add_fits(self.results, name, fits, versions())
        self.pause = max(SAVING_SECONDS, (time.thread_time() - began) / CHECKPOINT_SHARE)

    def __exit__(self, kind: Any, *_: object) -> None:
        self.closing.set()
        self.thread.shutdown()
        for write in self.writes if kind is None else ():
            write.result()


def _block(work: Work, item: Item) -> str:
    return block_id(work.grid.fit_key(item[0]), item[1] // BLOCK)


def _checkpoints(work: Work, item: Item) -> list[Checkpoints]:
    folder = work.results.checkpoint_folder(_block(work, item))
    return [Checkpoints(folder, f"{item[1]}-{route}") for route in ROUTES]


_replicators: OrderedDict[tuple[int, int], tuple[Work, Replicator]] = OrderedDict()


def _fit(work: Work, item: Item) -> tuple[Fit, str]:
    if (key := (id(work), item[0])) not in _replicators:
        _replicators[key] = work, Replicator(work.grid, item[0])
        if len(_replicators) > KEPT_IN_MEMORY:
            _replicators.popitem(last=False)
    _replicators.move_to_end(key)
    outcome = _replicators[key][1].fit(item[1], checkpoints := _checkpoints(work, item))
    for each in checkpoints:
        each.discard()
    return outcome
