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
from chainsweep.mcmc.chain.runner import Recording, Runner
from chainsweep.mcmc.chain.trace import Trace, empty_trace
from chainsweep.mcmc.checks.agreement import compare_at_start, faithfully, unfit_functions
from chainsweep.settings import Floats
from chainsweep.store.checkpoints import Checkpoints, GrowingDraws
from chainsweep.store.files import whole_file
from chainsweep.store.results import Results
from chainsweep.store.runs import Draws, Layout, StoredRun, plan_layout, write_run
from chainsweep.sweep.confirming import compare, confirm, prepare, share_unfit
from chainsweep.sweep.continuing import ending, shorter_run, take_over
from chainsweep.sweep.dask.heartbeat import beat
from chainsweep.sweep.migration import upgraded
from chainsweep.sweep.problems import coupling_lag, solve, truth_in_loop
from chainsweep.sweep.provenance import cpu_model, versions
from chainsweep.sweep.statistics import STATISTICS_VERSION, run_statistics

CHECKPOINT_SECONDS = 2.0
CHECKPOINT_SHARE = 0.05  # of the time, at most, where the disk is slow


class Work(NamedTuple):
    """What every job of a sweep is given."""

    grid: Grid
    results: Results


def ensure_run(work: Work, item: tuple[int, int]) -> str | None:
    """Return the run's stamp. The item is a cell's number and a seed."""
    run, results = work.grid.run(*item), work.results
    checkpoints = Checkpoints(results.partial / run.run_id)
    if not _is_current(run, results):
        try:
            _make_run(run, work, checkpoints)
        except (DamagedRunError, FileNotFoundError):  # a checkpoint is damaged or gone
            checkpoints.discard()
            if not _is_current(run, results):
                _make_run(run, work, checkpoints)
        except StoreError:
            # Another command may have finished this run, and cleared the folder under us.
            if not _is_current(run, results):
                raise
    checkpoints.discard()
    return results.stamp(run.run_id)


def _is_current(run: Run, results: Results) -> bool:
    """Check the stored run, and bring its statistics up to date if that needs no sampling."""
    try:
        with StoredRun(results.run_path(run.run_id)) as stored:
            stored.verify()
            share_unfit(run.setup, results)
            if _is_miscompiled(run, stored.attributes):
                return False
            if stored.attributes["statistics"]["version"] != STATISTICS_VERSION:
                solve(run.setup.target, results)
                if not (parts := upgraded(stored, run.setup)):
                    return False
                _store(run, results, stored, *parts, made=stored.attributes, replace=True)
    except FileNotFoundError:
        return False
    except DamagedRunError:
        results.set_aside(results.run_path(run.run_id))
        return False
    return True


def _is_miscompiled(run: Run, attributes: dict[str, Any]) -> bool:
    """Whether it was made by compiled code that has since been found to differ from Python."""
    unfit = unfit_functions(run.setup)
    # Earlier releases kept no count, but noted whether any of the run was plain Python.
    return attributes.get("unfit", 0 if attributes["measures"]["compiled"] else unfit) < unfit


def _make_run(run: Run, work: Work, checkpoints: Checkpoints) -> None:
    setup, results = run.setup, work.results
    outdated = results.run_path(run.run_id).exists()
    prepare(run, results)
    solve(setup.target, results)
    shorter = shorter_run(run, results)

    def attempt() -> tuple[Recording, list[Runner], GrowingDraws, dict[str, Any]]:
        compare_at_start(run)
        chain = new_chain(run, probed=True, truth=truth_in_loop(setup.target, results), beat=beat)
        runners: list[Runner] = [chain]
        if setup.coupling:
            runners.append(Pair(run, coupling_lag(run, results)))
        draws = GrowingDraws(checkpoints.folder, layout_of(chain))
        _advance_to_end(runners, draws, checkpoints, take_over(chain, shorter))
        kept = ending(chain, results, is_wanted=work.grid.extend > 0)
        compare(chain)
        return chain, runners, draws, kept

    def start_again() -> None:
        checkpoints.discard()
        prepare(run, results)

    chain, runners, draws, kept = faithfully(setup, attempt, start_again)
    try:
        confirm(chain, results)
    except ChainError:
        checkpoints.discard()  # they may come from other data
        raise
    measures = {name: value for runner in runners for name, value in runner.measures().items()}
    extras = {path: values for runner in runners for path, values in runner.extras().items()}
    cpus = {cpu_model(), *(shorter.cpu.split(" + ") if shorter else ())}
    made = {"versions": versions(), "cpu": " + ".join(sorted(cpus))}
    _store(run, results, draws, measures, extras | chain.warmup() | kept, made, replace=outdated)


def layout_of(chain: Recording) -> Layout:
    setup = chain.setup
    statistics = {statistic.name: statistic.dtype for statistic in setup.sampler.statistics}
    arrays = [each for each in setup.recorded.variables if each.shape]
    return plan_layout(
        chain.most_rows,
        len(setup.recorded.of_x),
        setup.functions,
        statistics,
        walkers=chain.walkers,
        shapes={v.name: v.shape if v.is_whole else v.entries.shape for v in arrays},
        entries={v.name: v.entries for v in arrays if not v.is_whole},
    )


def _store(
    run: Run,
    results: Results,
    draws: Draws,
    measures: dict[str, Any],
    extras: dict[str, Floats],
    made: dict[str, Any],
    replace: bool,
) -> None:
    index, discrete = run.setup.recorded.index, run.setup.target.discrete
    attributes = {
        "id": run.run_id,
        "settings": run.settings,
        "measures": measures,
        "statistics": run_statistics(draws, index, extras, measures["stuck"], discrete),
        "versions": made["versions"],
        "cpu": made["cpu"],
        "unfit": unfit_functions(run.setup),
    }
    with whole_file(results.run_path(run.run_id), results.partial, replace) as file:
        write_run(file, draws, run.setup.indices, extras, attributes)


def _advance_to_end(
    runners: list[Runner], draws: GrowingDraws, checkpoints: Checkpoints, earlier: Iterator[Trace]
) -> None:
    """`earlier` gives a shorter run's draws, and is consumed only if there is no checkpoint."""
    layout, filled = draws.layout, np.array(0)
    piece = empty_trace(runners[0].setup, layout.rows)

    unfit = np.array(unfit_functions(runners[0].setup))

    def arrays(rows: int) -> list[Any]:
        own = (array for runner in runners for array in runner.checkpoint_arrays())
        return [draws.spilled, filled, unfit, *piece.part(0, rows), *own]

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
    if unfit != unfit_functions(runners[0].setup):
        raise DamagedRunError("the checkpoint comes from compiled code that was found unfit")
    save_if_due = _now_and_then(save)
    for runner in runners:
        while not runner.done:
            filled += runner.advance(room())
            save_if_due()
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


def _now_and_then(action: Callable[[], None]) -> Callable[[], None]:
    due = time.monotonic() + CHECKPOINT_SECONDS

    def act_if_due() -> None:
        nonlocal due
        if (began := time.monotonic()) >= due:
            action()
            ended = time.monotonic()
            due = ended + max(CHECKPOINT_SECONDS, (ended - began) / CHECKPOINT_SHARE)

    return act_if_due
