"""One run's job on a worker: see that the run is on disk, whole, with current statistics."""

import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from chainsweep.diagnostics import MIN_DRAWS
from chainsweep.errors import ChainError, DamagedRunError, StoreError
from chainsweep.experiment.grid import Grid
from chainsweep.mcmc.chain.pair import Pair
from chainsweep.mcmc.chain.replay import new_chain
from chainsweep.mcmc.chain.run import Run
from chainsweep.mcmc.chain.runner import RecordingRunner, Runner
from chainsweep.mcmc.chain.trace import Trace, empty_trace
from chainsweep.mcmc.checks import agreement
from chainsweep.store.checkpoints import Checkpoints, GrowingDraws
from chainsweep.store.results import Results
from chainsweep.store.runs import Layout
from chainsweep.sweep.dask.heartbeat import beat
from chainsweep.sweep.problems import coupling_lag, solve, truth_in_loop
from chainsweep.sweep.provenance import cpu_model, versions
from chainsweep.sweep.storing import ending, reuse_run, shorter_run, store_run, take_over
from chainsweep.usercode.calling.hangs import reporting_progress
from chainsweep.usercode.compiling.fallback import Fallback, FallbackError

CHECKPOINT_SECONDS = 2.0
CHECKPOINT_SHARE = 0.05  # of the time, at most, where the disk is slow


class CheckpointTimer:
    """Says when a checkpoint is due."""

    def __init__(self) -> None:
        self.due = time.monotonic() + CHECKPOINT_SECONDS

    def run(self, save: Callable[[], None]) -> None:
        began = time.monotonic()
        save()
        ended = time.monotonic()
        self.due = ended + max(CHECKPOINT_SECONDS, (ended - began) / CHECKPOINT_SHARE)


class Work(NamedTuple):
    """What every job of a sweep is given."""

    grid: Grid
    results: Results


def ensure_run(work: Work, item: tuple[int, int]) -> str | Fallback | None:
    """Return the run's stamp, or a fallback if compiled code proved wrong and nothing was stored.

    The item is a cell's number and a seed.
    """
    run, results = work.grid.run(*item), work.results
    checkpoints = Checkpoints(results.checkpoint_folder(run.run_id))
    try:
        _reuse_or_make(run, work, checkpoints)
    except FallbackError as error:
        checkpoints.discard()
        return error.fallback
    checkpoints.discard()
    return results.stamp(run.run_id)


def _reuse_or_make(run: Run, work: Work, checkpoints: Checkpoints) -> None:
    if reuse_run(run, work.results):
        return
    try:
        _make_run(run, work, checkpoints)
    except (DamagedRunError, FileNotFoundError):  # a checkpoint is damaged or gone
        checkpoints.discard()
        if not reuse_run(run, work.results):
            _make_run(run, work, checkpoints)
    except StoreError:
        # Another command may have finished this run, and cleared the folder under us.
        if not reuse_run(run, work.results):
            raise


def _make_run(run: Run, work: Work, checkpoints: Checkpoints) -> None:
    setup, results = run.setup, work.results
    agreement.verify(setup)
    solve(setup.target, results)
    agreement.compare_at_start(run)
    shorter = shorter_run(run, results)
    chain = new_chain(run, probed=True, truth=truth_in_loop(setup.target, results), beat=beat)
    runners: list[Runner] = [chain]
    if setup.coupling:
        runners.append(Pair(run, coupling_lag(run, results)))
    draws = GrowingDraws(checkpoints.folder, layout_of(chain))
    _advance_to_end(runners, draws, checkpoints, take_over(chain, shorter))
    kept = ending(chain, results, is_wanted=work.grid.may_double)
    if agreement.users_parts(setup):
        seconds = float(chain.seconds)
        try:
            with reporting_progress(beat):
                agreement.compare_at_states(setup, chain.states(), chain.step_size, seconds)
        except ChainError:
            checkpoints.discard()  # they may come from other data
            raise
    measures = {name: value for runner in runners for name, value in runner.measures().items()}
    extras = {path: values for runner in runners for path, values in runner.extras().items()}
    cpus = {cpu_model(), *(shorter.attributes["cpu"].split(" + ") if shorter else ())}
    made = {"measures": measures, "versions": versions(), "cpu": " + ".join(sorted(cpus))}
    store_run(run, results, draws, extras | chain.warmup() | kept, made)


def layout_of(chain: RecordingRunner) -> Layout:
    setup = chain.setup
    arrays = [each for each in setup.recorded.variables if each.shape]
    return Layout(
        draws=chain.most_rows,
        coordinates=len(setup.recorded.of_x),
        functions=setup.functions,
        statistics={statistic.name: statistic.dtype for statistic in setup.sampler.statistics},
        shapes={v.name: v.shape if v.is_whole else v.entries.shape for v in arrays},
        entries={v.name: v.entries for v in arrays if not v.is_whole},
        walkers=chain.walkers,
    ).chunked()


def _advance_to_end(
    runners: list[Runner], draws: GrowingDraws, checkpoints: Checkpoints, earlier: Iterator[Trace]
) -> None:
    """`earlier` gives a shorter run's draws, and is consumed only if there is no checkpoint."""
    layout, filled = draws.layout, np.array(0)
    piece = empty_trace(runners[0].setup, layout.rows)

    def arrays(rows: int) -> list[Any]:
        own = (array for runner in runners for array in runner.checkpoint_arrays())
        return [draws.spilled, filled, *piece.part(0, rows), *own]

    def save() -> None:
        checkpoints.save(sum(runner.time for runner in runners), arrays(int(filled)))

    def room() -> Trace:
        if filled == layout.rows and (draws.spilled + 1) * layout.rows < layout.draws:
            draws.spill(layout.split(*piece))
            filled[...] = 0
        return piece.part(int(filled))

    for rows in () if checkpoints.restore(arrays(layout.rows)) else earlier:
        while len(rows.lp):
            filled += (count := room().fill_from(rows))
            rows = rows.part(count)
        beat()
    timer = CheckpointTimer()
    for runner in runners:
        while not runner.done:
            filled += runner.advance(room())
            if time.monotonic() >= timer.due:
                timer.run(save)
            beat()
    if (stored := int(draws.spilled * layout.rows + filled)) < MIN_DRAWS * layout.walkers:
        raise ChainError(
            f"the budget pays for {stored // layout.walkers} stored draws, and an ESS needs"
            f" {MIN_DRAWS}; raise `budget`"
        )
    draws.layout = layout._replace(draws=stored, rows=min(layout.rows, stored))
    if draws.spilled:  # its statistics will take a while
        save()
    draws.last = layout.split(*piece.part(0, int(filled)))
