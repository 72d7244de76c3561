"""What the loop counts at every step, and what it records of a draw and of burn-in."""

import math
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from chainsweep.compiler.jit import inline, kernel
from chainsweep.compiler.simd.vectors import aligned, weighted_square, zeros
from chainsweep.mcmc.chain.probes import NEVER
from chainsweep.mcmc.chain.run import Run
from chainsweep.mcmc.chain.trace import Trace
from chainsweep.mcmc.protocols import Density, OwnFunctions
from chainsweep.mcmc.samplers.base import Sampler
from chainsweep.mcmc.state import DENSITY_CALLS, GRADIENT_CALLS, Outcome
from chainsweep.mcmc.transform import ChosenCoordinates, Transform
from chainsweep.settings import Floats, digest

MOST_TIMES = 1000
WARMUP = "warmup_sample_stats"  # ArviZ's name for such a group
ACCEPTED, SQUARED_JUMPS, SQUARED_STAYS, STAYING_SINCE = range(4)  # of `MoveCounts.totals`
SEEDS, NO_SEED = 2**32, -1  # how many there are for random functions, and one for the others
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
    source: OwnFunctions
    first_seed: int  # each draw has its own, so that a checkpoint need hold no generator

    def write(self, x: Floats, draw: int, row: Floats) -> None:
        self.coordinates.select(x, row)
        if len(self.functions):
            self.values[NORM2] = weighted_square(x, self.weights)
            if self.first_seed != NO_SEED:
                self.values[FIRST_OWN] = (self.first_seed + draw) % SEEDS
            self.source.monitor(x, self.values[FIRST_OWN:])
            for k in range(len(self.functions)):
                row[len(self.coordinates.indices) + k] = self.values[self.functions[k]]


def new_recorder(run: Run, density: Density, transform: Transform) -> Recorder:
    recorded, source, is_random = run.setup.recorded, cast(Any, Absent()), False
    if (positions := recorded.positions).any():
        source, own, is_random = run.setup.target.recording(density, positions - FIRST_OWN)
        positions = own + FIRST_OWN
    return Recorder(
        coordinates=transform.selection(recorded.of_x),
        functions=positions,
        values=zeros(recorded.offered),
        weights=aligned(transform.units * transform.units, transform.dimension),
        source=source,
        first_seed=int(digest(run.noise_key("functions")), 16) % SEEDS if is_random else NO_SEED,
    )


class History:
    """What a user's sampler monitors, at evenly spaced steps of burn-in, when it adapts."""

    def __init__(self, sampler: Sampler, burn_in: int) -> None:
        is_kept = burn_in and any(each.kept_in_burn_in for each in sampler.statistics)
        self.spacing = math.ceil(burn_in / MOST_TIMES) if is_kept else NEVER
        self.names = [each.name for each in sampler.statistics]
        self.values = np.zeros((burn_in // self.spacing, len(self.names)))

    def next_row(self, time: int) -> int:
        return time + self.spacing - time % self.spacing

    def keep(self, time: int, rows: Trace) -> None:
        """Take the statistics of the rows that were written in the steps after `time`."""
        first, count = time // self.spacing, self.values.shape[1]
        if len(rows.lp):
            self.values[first : first + len(rows.lp)] = rows.values[:, -count:]

    def arrays(self) -> dict[str, Floats]:
        """By their paths in a stored run. `draw` counts the steps of burn-in from 0."""
        if not self.values.size:
            return {}
        draws: Any = self.spacing * np.arange(1, len(self.values) + 1) - 1
        named = {"draw": draws, **dict(zip(self.names, self.values.T, strict=True))}
        return {f"{WARMUP}/{name}": values for name, values in named.items()}
