"""Fan an experiment's missing runs out onto workers, and record the outcome in its manifest."""

import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import asdict
from typing import cast

import numpy as np

from chainsweep.errors import StoreError, within
from chainsweep.experiment.grid import Cell, Grid, describe_setup
from chainsweep.experiment.lattice import allows, first_guess, step_at
from chainsweep.mcmc.chain.run import Setup
from chainsweep.mcmc.checks.agreement import users_parts
from chainsweep.store.checkpoints import Checkpoints
from chainsweep.store.garbage import clear_leftovers
from chainsweep.store.ledger import retire_outputs
from chainsweep.store.manifests import CellRecord, Failure, describe_place, place_of, write_manifest
from chainsweep.sweep.cross_seed import across_seeds
from chainsweep.sweep.dask.calls import AnyPool, ItemFailure
from chainsweep.sweep.job import Work, ensure_run
from chainsweep.sweep.pilots import pilot_rungs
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
    grid = plan.experiment.grid
    plan.describe_setups()
    with workers.serving(plan, display) as pool:
        sweep = Sweep(plan, pool, display)
        sweep.vet()
        retried = set(plan.known_failures)
        if plan.needs_pilots:
            plan.revise(sweep.first_round())
        elif grid.finishes_itself:
            plan.revise(grid.cells)
        while True:
            sweep.record()
            if plan.unfinished():
                sweep.finish_cells(workers.are_local)
            if grid.finishes_itself and retried - plan.manifest["failures"].keys():
                retried.clear()  # the last sweep chose its cells without these runs
                plan.revise(sweep.first_round())
                continue
            if not grid.finishes_itself or (cells := choose(plan)) == grid.cells:
                break
            news = _describe_round(grid.cells, cells)
            plan.revise(cells)
            if not news:  # it only drops cells, which another round would bring back
                break
            display.notify(news)
        sweep.predict()
    sweep.finish()


class Sweep:
    """The steps of a sweep. Each gives work to the pool, and notes the outcomes in the plan."""

    def __init__(self, plan: Plan, pool: AnyPool, display: Display) -> None:
        self.plan, self.pool, self.display = plan, pool, display
        self.grid, self.work = plan.experiment.grid, Work(plan.experiment.grid, plan.results)

    def vet(self) -> None:
        plan, grid = self.plan, self.grid
        try:
            found = vet(grid, plan.results, self.display, self.pool, plan.experiment.timeout)
        except FallbackError as error:
            self._fall_back([error.fallback])
            if "target" not in grid.axes:  # in a list, the other targets are still worth sampling
                for setup, place in zip(grid.setups, grid.places, strict=True):
                    with within(describe_setup(place)):
                        setup.sampler.check(setup.target, None)  # the gradient may be gone
            self.vet()
        else:
            for facts, checks in zip(plan.manifest["setups"], found, strict=True):
                facts |= checks

    def record(self) -> None:
        """Claim the plan's runs against `gc`, and only then trust that they are there."""
        self.plan.claim_runs()
        write_manifest(self.plan.results, self.plan.manifest)
        self.plan.refresh()

    def finish(self) -> None:
        plan = self.plan
        clear_leftovers(plan.results)
        retire_outputs(plan.folder)
        plan.manifest["finished"] = True
        write_manifest(plan.results, plan.manifest)
        plan.claim_runs()

    def predict(self) -> None:
        """Make the predictions of the cells that have all their runs."""
        cells, failures = self.plan.manifest["cells"], self.plan.manifest["failures"]
        items = [
            (number, cell["predictions_id"], _relative_ess(cell, self.grid))
            for number in self.plan.unpredicted()
            if failures.keys().isdisjoint((cell := cells[number])["runs"])
        ]
        if not items:
            return
        from chainsweep.sweep.predicting import predict  # it needs the tracer

        def describe(item: tuple[int, str, float]) -> str:
            return f"Predicting from {self.name(item[0])}"

        outcomes = self.pool.map(predict, self.work, items, [1.0] * len(items), describe=describe)
        for index, found in self.display.track(outcomes, len(items), "predictions"):
            number, name, _ = items[index]
            if isinstance(found, ItemFailure):
                note = f"There is no predictive check or LOO: {found.cause}."
                cells[number]["predictions"] = {"notes": [note], "is_lost": found.accidental}
            else:
                self.plan.results.has_runs([name])
                cells[number]["predictions"] = found | {"stamp": self.plan.results.stamp(name)}

    def first_round(self) -> list[Cell]:
        """The grid's cells, with three step sizes about the pilots' choice for each search."""
        grid = self.grid
        items = grid.families(sorted(grid.searched, key=lambda n: grid.places[n]["dimension"]))
        if not items:
            return grid.first_cells
        costs = [sum(sampling_seconds(grid.setups[number]) for number in item) for item in items]

        def describe(family: list[int]) -> str:
            return f"The search for the step size of {grid.places[family[0]]['sampler']}"

        rungs = {number: first_guess(grid.setups[number]) for number in grid.searched}
        outcomes = self.pool.map(pilot_rungs, self.work, items, costs, describe=describe)
        for index, found in self.display.track(outcomes, len(items), "pilots"):
            if isinstance(found, ItemFailure):
                self.display.notify(f"{describe(items[index])} starts from a guess: {found.cause}")
            else:
                rungs |= zip(items[index], found, strict=True)
        cells = [cell for cell in grid.first_cells if cell.setup not in grid.searched]
        for number, rung in rungs.items():
            near = (step_at(k) for k in range(rung - 1, rung + 2) if allows(grid.setups[number], k))
            cells += [Cell(number, h, h) for h in near]
        return sorted(cells, key=lambda cell: cell.setup)

    def finish_cells(self, local: bool) -> None:
        for pause in LOCAL_ROUNDS if local else SHARED_ROUNDS:
            if pause:
                self.display.notify(f"Waiting {pause} s for new runs to show on every machine.")
                time.sleep(pause)
            while fallbacks := self._make_runs():
                self._fall_back(fallbacks)
                self.record()
            if self._compare_seeds() and (local or self._all_seen_here()):
                return
            self.plan.refresh()
        raise StoreError(f"runs in {self.plan.results.runs} keep being damaged or deleted")

    def _fall_back(self, fallbacks: list[Fallback]) -> None:
        self.plan.fall_back(fallbacks)
        owners = {fallback.owner for fallback in fallbacks}
        parts = (part for part in users_parts(*self.grid.setups) if part.source_hash in owners)
        for notice in filter(None, dict.fromkeys(part.notice() for part in parts)):
            self.display.notify(notice)

    def _all_seen_here(self) -> bool:
        """Whether this machine, which will summarise them, sees the runs that workers made."""
        new = {run for run, stamp in self.plan.stamps.items() if stamp is None}
        return self.plan.results.has_runs(new - self.plan.manifest["failures"].keys())

    def name(self, cell: int, **more: int) -> str:
        manifest = self.plan.manifest
        return describe_place(place_of(manifest, manifest["cells"][cell]) | more)

    def _make_runs(self) -> list[Fallback]:
        """Return the fallbacks that the runs found, in an order that the workers do not affect."""
        plan, grid, manifest = self.plan, self.grid, self.plan.manifest
        places = defaultdict(list)  # two labels for the same settings share a run
        for cell, seed, run in plan.unverified():
            if run not in manifest["failures"]:
                places[run].append((cell, seed))
        runs = list(places)
        items = [(cell, grid.axes["seed"][seed]) for (cell, seed), *_ in places.values()]
        by_setup = [sampling_seconds(setup) for setup in grid.setups]
        by_cell = [by_setup[cell.setup] * 2**cell.doublings for cell in grid.cells]
        costs = [by_cell[places[run][0][0]] * (0.1 if plan.stamps[run] else 1) for run in runs]

        def checkpointed(item: tuple[int, int]) -> int:
            return Checkpoints(plan.results.checkpoint_folder(grid.run(*item).run_id)).position()

        def describe(item: tuple[int, int]) -> str:
            return f"The run {self.name(item[0], seed=item[1])}"

        fallbacks = {}
        outcomes = self.pool.map(ensure_run, self.work, items, costs, checkpointed, describe)
        for index, outcome in self.display.track(outcomes, len(items), "runs"):
            if isinstance(outcome, Fallback):
                fallbacks[outcome.keeps_gradient, index] = outcome  # a lost gradient comes first
            elif isinstance(outcome, ItemFailure):
                manifest["failures"][runs[index]] = cast(Failure, asdict(outcome))
            else:
                for cell, seed in places[runs[index]]:
                    manifest["cells"][cell]["stamps"][seed] = outcome
        return [fallbacks[key] for key in sorted(fallbacks)]

    def _compare_seeds(self) -> bool:
        """Return whether every run was still whole."""
        grid, manifest = self.grid, self.plan.manifest
        cells, failures = manifest["cells"], manifest["failures"]
        items = [
            (number, runs)
            for number in self.plan.unfinished()
            if (runs := [run for run in cells[number]["runs"] if run not in failures])
        ]
        costs = [len(runs) * _reading_seconds(grid.setup_of(grid.cells[n])) for n, runs in items]

        def describe(item: tuple[int, list[str]]) -> str:
            return f"Comparing the seeds of {self.name(item[0])}"

        outcomes = self.pool.map(across_seeds, self.work, items, costs, describe=describe)
        for index, outcome in self.display.track(outcomes, len(items), "across seeds"):
            number, runs = items[index]
            if isinstance(outcome, ItemFailure):
                cause = f"while comparing seeds: {outcome.cause}"
                failures |= {run: {"cause": cause, "details": outcome.details} for run in runs}
            else:
                cells[number]["across"] = outcome
        return all(cells[number]["across"] or runs[0] in failures for number, runs in items)


def _relative_ess(cell: CellRecord, grid: Grid) -> float:
    """The mean ESS of its recorded quantities for each stored draw, as ArviZ takes it for LOO."""
    setup, across = grid.setups[cell["setup"]], cell["across"] or {}
    sd, mcse = (np.array(across.get(f"pooled_{at}", []), float) for at in ("posterior_sd", "mcse"))
    sizes = (sd[mcse > 0] / mcse[mcse > 0]) ** 2
    draws = len(cell["runs"]) * (
        setup.likely_draws // setup.record.thin << cell.get("doublings", 0)
    )
    return float(np.clip(sizes.mean() / draws, 1e-4, 10)) if len(sizes) else 1.0


def _describe_round(cells: list[Cell], next_cells: list[Cell]) -> str:
    added, tried = {*next_cells} - {*cells}, {(cell.setup, cell.h) for cell in cells}
    longer = sum((cell.setup, cell.h) in tried for cell in added)
    counts = {"trying {} more step size{}": len(added) - longer, "doubling {} cell{}": longer}
    return ", and ".join(words.format(n, "s" * (n > 1)) for words, n in counts.items() if n)


def _reading_seconds(setup: Setup) -> float:
    return 1e-3 + 3e-8 * setup.likely_draws / setup.record.thin * (setup.columns + 1)


def sampling_seconds(setup: Setup) -> float:
    in_python = 5e-5 if setup.obstacle_to_compiling else 0.0
    stepping = (in_python + setup.step_seconds) * setup.likely_steps
    return 5e-3 + stepping + 2 * _reading_seconds(setup)
