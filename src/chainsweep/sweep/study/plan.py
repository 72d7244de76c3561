"""What a simulation study has to do, found from its manifest and its blocks of fits."""

import functools
from contextlib import suppress
from typing import Any

import numpy as np

from chainsweep.errors import DamagedRunError
from chainsweep.experiment.load import Experiment
from chainsweep.store.fits import ESTIMATES, LOST, MEASURES, FitBlock, read_block
from chainsweep.store.results import Results, stamp_size
from chainsweep.sweep.plan import Census, Plan
from chainsweep.sweep.values import has_every_parameter, packing_of


class StudyPlan(Plan):
    """A cell's `runs` are its blocks. Its `across` says that they hold all its replicates."""

    noun = "fits"

    def describe_setups(self) -> None:
        super().describe_setups()
        grid = self.experiment.grid
        targets = {id(setup.target): setup.target for setup in grid.setups}
        doubts = functools.cache(lambda simulation, target: simulation.doubt(targets[target]))
        for number, (facts, setup) in enumerate(
            zip(self.manifest["setups"], grid.setups, strict=True)
        ):
            simulation = grid.simulations[number]
            code, point = simulation.code, simulation.point
            simulator = simulation.simulator(setup.target)
            is_whole = has_every_parameter(setup, packing_of(setup, point), point)
            heeded = code.arguments("draw_prior") if code and "draw_prior" in code.sources else None
            facts["study"] = {
                "fixed": list(simulation.fixed),
                "unheeded": [] if heeded is None else [*simulation.fixed.keys() - heeded],
                "has_likelihood": bool(simulator.likelihood),
                "is_whole": is_whole,
                "doubt": doubts(simulation, id(setup.target)),
            }
            facts["study"]["unheeded"].sort()

    def refresh(self) -> "Plan":
        self._states: dict[int, tuple[np.ndarray, int]] = {}
        return super().refresh()

    def unfinished(self) -> list[int]:
        cells = enumerate(self.manifest["cells"])
        return [number for number, cell in cells if not cell["across"] or cell["across"]["lost"]]

    def blocks(self, cell: int) -> list[FitBlock]:
        """The outcomes in those that are whole."""
        found = []
        for name in self.manifest["cells"][cell]["runs"]:
            with suppress(FileNotFoundError, DamagedRunError):
                found.append(read_block(self.results, name, only=("outcome",)))
        return found

    def to_do(self, cell: int) -> tuple[np.ndarray, int]:
        """The replicates that a cell lacks, and how many of them were tried and lost."""
        if cell not in self._states:
            wanted, blocks = np.array(self.replicates), self.blocks(cell)
            stored = np.concatenate([wanted[:0], *(each.replicates for each in blocks)])
            is_lost = np.concatenate([[], *(each.arrays["outcome"] for each in blocks)]) == LOST
            lacking = np.setdiff1d(wanted, stored[~is_lost])
            self._states[cell] = lacking, int(np.isin(lacking, stored).sum())
        return self._states[cell]

    @property
    def replicates(self) -> Any:
        assert self.experiment.grid.study
        return self.experiment.grid.study.replicates

    def most_tasks(self) -> int:
        return max(self.census().to_do, 1)

    def census(self) -> Census:
        grid, states = self.experiment.grid, {at: self.to_do(at) for at in self.unfinished()}
        to_do, lost = (
            sum(len(at[0]) for at in states.values()),
            sum(at[1] for at in states.values()),
        )
        needed = sum(
            8
            * len(lacking)
            * (len(MEASURES) + len(ESTIMATES) * grid.setup_of(grid.cells[cell]).columns)
            for cell, (lacking, _) in states.items()
        )
        stored = sum(stamp_size(stamp) for stamp in self.stamps.values() if stamp)
        done = len(grid.cells) * len(self.replicates) - to_do
        return Census(done, to_do - lost, lost, stored, needed)


def plan_of(experiment: Experiment, results: Results) -> Plan:
    return (StudyPlan if experiment.grid.study else Plan)(experiment, results)
