"""What the loop counts at every step, and what it records of a draw."""

from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from chainsweep.compiler.jit import inline, kernel
from chainsweep.compiler.simd.vectors import aligned, weighted_square, zeros
from chainsweep.mcmc.chain.run import Setup
from chainsweep.mcmc.protocols import Density, Monitored
from chainsweep.mcmc.state import DENSITY_CALLS, GRADIENT_CALLS, Outcome
from chainsweep.mcmc.transform import ChosenCoordinates, Transform
from chainsweep.settings import Floats

ACCEPTED, SQUARED_JUMPS, SQUARED_STAYS, STAYING_SINCE = range(4)  # of `MoveCounts.totals`
NORM2, FIRST_OWN = range(2)  # of `Recorder.values`


@inline
def calls_made(counts: NDArray[np.int64]) -> int:
    """The cost in a state's `counts`, where a gradient is charged with its density."""
    return counts[DENSITY_CALLS] + counts[GRADIENT_CALLS]


@kernel
class Absent(NamedTuple):
    """A placeholder for a density whose optional methods are not asked for, and may not exist."""

    unused: int = 0

    def monitor(self, x: Floats, out: Floats) -> None:
        pass

    def passes(self, x: Floats) -> bool:
        return True

    def gradient(self, x: Floats, out: Floats) -> None:
        pass

    def ray(self, x: Floats) -> None:
        return None

    def potential_on_ray(self, ray: None, x: Floats, r: float) -> float:
        return 0.0


@kernel
class MoveCounts(NamedTuple):
    """Running totals of the moves, of the stays between them, and of the sampler's statistics."""

    totals: Floats
    statistics: Floats

    def count_move(self, time: int, squared_jump: float) -> None:
        self.totals[ACCEPTED] += 1
        self.totals[SQUARED_JUMPS] += squared_jump
        if squared_jump > 0:  # a jump too small to change x is accepted, but goes nowhere
            stay = time - self.totals[STAYING_SINCE]
            self.totals[SQUARED_STAYS] += stay * stay
            self.totals[STAYING_SINCE] = time

    def add_statistics(self, outcome: Outcome) -> None:
        values = (0.0, *outcome.statistics)  # Numba cannot index an empty tuple
        for k in range(1, len(values)):
            self.statistics[k - 1] += values[k]


@kernel
class Recorder(NamedTuple):
    """Writes a row: chosen coordinates as the user has them, and then functions."""

    coordinates: ChosenCoordinates
    functions: NDArray[np.int64]  # positions in `values`
    values: Floats  # norm2, then the target's own functions
    weights: Floats  # of norm2
    source: Monitored

    def write(self, x: Floats, row: Floats) -> None:
        self.coordinates.select(x, row)
        if len(self.functions):
            self.values[NORM2] = weighted_square(x, self.weights)
            self.source.monitor(x, self.values[FIRST_OWN:])
            for k in range(len(self.functions)):
                row[len(self.coordinates.indices) + k] = self.values[self.functions[k]]


def new_recorder(setup: Setup, density: Density, transform: Transform) -> Recorder:
    recorded = setup.recorded
    return Recorder(
        coordinates=transform.selection(recorded.of_x),
        functions=recorded.positions,
        values=zeros(recorded.offered),
        weights=aligned(transform.units * transform.units, transform.dimension),
        source=cast(Monitored, density) if recorded.positions.any() else Absent(),
    )
