"""Fan an experiment's missing runs out onto workers, and record the outcome in its manifest."""

import time
from collections import defaultdict
from collections.abc import Callable

from chainsweep.errors import StoreError, within
from chainsweep.experiment.grid import Cell, describe_setup
from chainsweep.experiment.lattice import allows, first_guess, step_at
from chainsweep.mcmc.chain.run import Setup
from chainsweep.mcmc.checks.agreement import users_parts
from chainsweep.store.checkpoints import Checkpoints
from chainsweep.store.garbage import clear_leftovers
from chainsweep.store.manifests import describe_place, place_of, write_manifest
from chainsweep.store.summaries import retire_outputs
from chainsweep.sweep.cross_seed import across_seeds
from chainsweep.sweep.dask.calls import AnyPool, ItemFailure
from chainsweep.sweep.job import Work, ensure_run
from chainsweep.sweep.pilots import families, pilot_rungs
from chainsweep.sweep.plan import Plan
from chainsweep.sweep.vetting import vet
from chainsweep.sweep.workers import Display, Workers
from chainsweep.usercode.compiling.fallback import Fallback, FallbackError

# A run found damaged or missing at the end of one round is made again in the next. These are the
# pauses before each. Across machines, NFS may go on saying for a minute that a new file is absent.
LOCAL_ROUNDS, SHARED_ROUNDS = (0, 0, 0), (0, 0, 5, 25, 40)


def run_sweep(
    plan: Plan, workers: Workers, display: Display, choose: Callable[[Plan], list[Cell]]
) -> None:
    """Make the runs that are missing, compare each cell's seeds, and finish the manifest.

    In a sweep that finishes itself, `choose` gives the next round's cells from those now finished.
    """
    grid, results = plan.experiment.grid, plan.results
    plan.describe_setups()
    with workers.serving(plan, display) as pool:
        _vet(plan, pool, display)
        retried = set(plan.known_failures)
        if plan.needs_pilots:
            plan.revise(_first_round(plan, pool, display))
        elif grid.finishes_itself:
            plan.revise(grid.cells)
        while True:
            plan.claim_runs()
            write_manifest(results, plan.manifest)  # before trusting that the runs are there
            if _unfinished(plan.refresh()):
                _finish_cells(plan, pool, workers.are_local, display)
            if grid.finishes_itself and retried - plan.manifest["failures"].keys():
                retried.clear()  # the last sweep chose its cells without these runs
                plan.revise(_first_round(plan, pool, display))
                continue
            if not grid.finishes_itself or (cells := choose(plan)) == grid.cells:
                break
            news = _describe_round(grid.cells, cells)
            plan.revise(cells)
            if not news:  # it only drops cells, which another round would bring back
                break
            display.notify(news)
    clear_leftovers(results)
    retire_outputs(plan.folder)
    plan.manifest["finished"] = True
    write_manifest(results, plan.manifest)
    plan.claim_runs()


def _vet(plan: Plan, pool: AnyPool, display: Display) -> None:
    grid = plan.experiment.grid
    try:
        found = vet(grid, plan.results, display, pool, plan.experiment.timeout)
    except FallbackError as error:
        _fall_back(plan, [error.fallback], display)
        if "target" not in grid.axes:  # in a list of targets, the others are still worth sampling
            for setup, place in zip(grid.setups, grid.places, strict=True):
                with within(describe_setup(place)):
                    setup.sampler.check(setup.target, None)  # the gradient may be gone
        _vet(plan, pool, display)
    else:
        for facts, checks in zip(plan.manifest["setups"], found, strict=True):
            facts |= checks


def _fall_back(plan: Plan, fallbacks: list[Fallback], display: Display) -> None:
    plan.fall_back(fallbacks)
    owners = {fallback.owner for fallback in fallbacks}
    parts = (at for at in users_parts(*plan.experiment.grid.setups) if at.source_hash in owners)
    for notice in filter(None, dict.fromkeys(part.notice() for part in parts)):
        display.notify(notice)


def _describe_round(cells: list[Cell], next_cells: list[Cell]) -> str:
    added, tried = {*next_cells} - {*cells}, {(cell.setup, cell.h) for cell in cells}
    longer = sum((cell.setup, cell.h) in tried for cell in added)
    counts = {"trying {} more step size{}": len(added) - longer, "doubling {} cell{}": longer}
    return ", and ".join(words.format(n, "s" * (n > 1)) for words, n in counts.items() if n)


def _first_round(plan: Plan, pool: AnyPool, display: Display) -> list[Cell]:
    """The grid's cells, with three step sizes about its pilots' choice for each searched setup."""
    grid = plan.experiment.grid
    if not (items := families(grid)):
        return grid.first_cells
    costs = [sum(_sampling_seconds(grid.setups[number]) for number in item) for item in items]

    def describe(family: list[int]) -> str:
        return f"The search for the step size of {grid.places[family[0]]['sampler']}"

    rungs = {number: first_guess(grid.setups[number]) for number in grid.searched}
    outcomes = pool.map(pilot_rungs, Work(grid, plan.results), items, costs, describe=describe)
    for index, found in display.track(outcomes, len(items), "pilots"):
        if isinstance(found, ItemFailure):
            display.notify(f"{describe(items[index])} starts from a guess: {found.cause}")
        else:
            rungs |= zip(items[index], found, strict=True)
    cells = [cell for cell in grid.first_cells if cell.setup not in grid.searched]
    for number, rung in rungs.items():
        near = (step_at(k) for k in range(rung - 1, rung + 2) if allows(grid.setups[number], k))
        cells += [Cell(number, h, h) for h in near]
    return sorted(cells, key=lambda cell: cell.setup)


def _finish_cells(plan: Plan, pool: AnyPool, local: bool, display: Display) -> None:
    for pause in LOCAL_ROUNDS if local else SHARED_ROUNDS:
        if pause:
            display.notify(f"Waiting {pause} s for new runs to show on every machine.")
            time.sleep(pause)
        while fallbacks := _make_runs(plan, pool, display):
            _fall_back(plan, fallbacks, display)
            plan.claim_runs()
            write_manifest(plan.results, plan.manifest)
            plan.refresh()
        if _compare_seeds(plan, pool, display) and (local or _all_seen_here(plan)):
            return
        plan.refresh()
    raise StoreError(f"runs in {plan.results.runs} keep being damaged or deleted")


def _unfinished(plan: Plan) -> list[int]:
    return [number for number, cell in enumerate(plan.manifest["cells"]) if not cell["across"]]


def _all_seen_here(plan: Plan) -> bool:
    """Tell whether this machine, which will summarise them, sees the runs that workers made."""
    new = (run for run, stamp in plan.stamps.items() if stamp is None)
    return plan.results.has_runs([run for run in new if run not in plan.manifest["failures"]])


def _name(plan: Plan, cell: int, **more: int) -> str:
    return describe_place(place_of(plan.manifest, plan.manifest["cells"][cell]) | more)


def _make_runs(plan: Plan, pool: AnyPool, display: Display) -> list[Fallback]:
    """Return the fallbacks that the runs found, in an order that does not depend on the workers."""
    grid, manifest = plan.experiment.grid, plan.manifest
    places = defaultdict(list)  # two labels for the same settings share a run
    for cell, seed, run in plan.unverified():
        if run not in manifest["failures"]:
            places[run].append((cell, seed))
    runs = list(places)
    items = [(cell, grid.axes["seed"][seed]) for (cell, seed), *_ in places.values()]
    seconds = [_sampling_seconds(setup) for setup in grid.setups]
    costs = [
        seconds[grid.cells[cell].setup]
        * 2 ** grid.cells[cell].doublings
        * (0.1 if plan.stamps[run] else 1)
        for run, (cell, _) in zip(runs, items, strict=True)
    ]

    def checkpointed(item: tuple[int, int]) -> int:
        return Checkpoints(plan.results.checkpoint_folder(grid.run(*item).run_id)).position()

    def describe(item: tuple[int, int]) -> str:
        return f"The run {_name(plan, item[0], seed=item[1])}"

    fallbacks = {}
    outcomes = pool.map(ensure_run, Work(grid, plan.results), items, costs, checkpointed, describe)
    for index, outcome in display.track(outcomes, len(items), "runs"):
        if isinstance(outcome, Fallback):
            fallbacks[outcome.keeps_gradient, index] = outcome  # a lost gradient comes first
        elif isinstance(outcome, ItemFailure):
            manifest["failures"][runs[index]] = {
                "cause": outcome.cause,
                "details": outcome.details,
                "accidental": outcome.accidental,
            }
        else:
            for cell, seed in places[runs[index]]:
                manifest["cells"][cell]["stamps"][seed] = outcome
    return [fallbacks[key] for key in sorted(fallbacks)]


def _compare_seeds(plan: Plan, pool: AnyPool, display: Display) -> bool:
    """Return whether every run was still whole."""
    grid, manifest = plan.experiment.grid, plan.manifest
    cells, failures = manifest["cells"], manifest["failures"]
    items = [
        (number, runs)
        for number in _unfinished(plan)
        if (runs := [run for run in cells[number]["runs"] if run not in failures])
    ]
    costs = [len(runs) * _reading_seconds(grid.setup_of(grid.cells[n])) for n, runs in items]

    def describe(item: tuple[int, list[str]]) -> str:
        return f"Comparing the seeds of {_name(plan, item[0])}"

    outcomes = pool.map(across_seeds, Work(grid, plan.results), items, costs, describe=describe)
    for index, outcome in display.track(outcomes, len(items), "across seeds"):
        number, runs = items[index]
        if isinstance(outcome, ItemFailure):
            cause = f"while comparing seeds: {outcome.cause}"
            failures |= {run: {"cause": cause, "details": outcome.details} for run in runs}
        else:
            cells[number]["across"] = outcome
    return all(cells[number]["across"] or runs[0] in failures for number, runs in items)


def _reading_seconds(setup: Setup) -> float:
    return 1e-3 + 3e-8 * setup.likely_draws / setup.record.thin * (setup.columns + 1)


def _sampling_seconds(setup: Setup) -> float:
    in_python = 5e-5 if setup.obstacle_to_compiling else 0.0
    return (
        5e-3 + (in_python + setup.step_seconds) * setup.likely_steps + 2 * _reading_seconds(setup)
    )
