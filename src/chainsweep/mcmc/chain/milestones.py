"""The step at which a run's cost passes each of `COSTS`, and the error of its means there."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from chainsweep.compiler.jit import jit_noalloc, kernel
from chainsweep.compiler.simd.vectors import zeros
from chainsweep.diagnostics.error import COSTS, Truth
from chainsweep.mcmc.chain.probes import ProbeBuffer
from chainsweep.settings import Floats

MEANS, SQUARES = range(2)  # the rows of `scales` and `misses`


@kernel
class Milestones(NamedTuple):
    """With no truth, its arrays over the coordinates are empty and it notes only the steps."""

    costs: NDArray[np.int64]  # in calls after burn-in
    passed: NDArray[np.int64]  # how many of them
    steps: Floats  # after burn-in, at each
    errors: Floats
    mean: Floats
    variance: Floats
    scales: Floats  # the units of the errors, as in `Truth`
    misses: Floats  # the latest errors, in those units

    def next_cost(self) -> int:
        return self.costs[self.passed[0]]

    def note_costs(self, calls: int, steps: int, sums: ProbeBuffer, x: Floats, time: int) -> None:
        """The run has spent so many calls on so many steps, and is at x."""
        error = self.measure_error(steps, sums, x, time)
        while calls >= self.next_cost():
            self.steps[self.passed[0]], self.errors[self.passed[0]] = steps, error
            self.passed[0] += 1

    def measure_error(self, steps: int, sums: ProbeBuffer, x: Floats, time: int) -> float:
        largest, stay = 0.0, time + 1 - sums.since[0]
        for k in range(len(self.mean)):
            shift, here = sums.origin[k] - self.mean[k], x[k] - sums.origin[k]
            first = (sums.total[k] + stay * here) / steps
            second = (sums.squares[k] + stay * here * here) / steps + shift * (2 * first + shift)
            self.misses[MEANS, k] = (first + shift) / self.scales[MEANS, k]
            self.misses[SQUARES, k] = (second - self.variance[k]) / self.scales[SQUARES, k]
            for row in range(2):
                if self.misses[row, k] * self.misses[row, k] > largest:  # false for a NaN truth
                    largest = self.misses[row, k] * self.misses[row, k]
        return largest

    def checkpoint_arrays(self) -> list[np.ndarray]:
        return [self.passed, self.steps, self.errors]

    def measures(self) -> dict[str, Any]:
        passed = slice(self.passed[0])
        errors = {"squared_error": self.errors[passed].tolist()} if len(self.mean) else {}
        return {"steps_at_cost": self.steps[passed].astype(int).tolist(), **errors}


@jit_noalloc
def measure_last(
    milestones: Milestones, steps: int, sums: ProbeBuffer, x: Floats, time: int
) -> None:
    """Fill `misses` with the errors of the whole run."""
    milestones.measure_error(steps, sums, x, time)


def new_milestones(truth: Truth | None) -> Milestones:
    """`truth` is of every coordinate, in the space that the chain works in."""
    truth = truth or Truth(*np.empty((4, 0)))
    known = np.array(truth.mean), np.array(truth.variance), truth.scales
    notes = zeros(len(COSTS)), zeros(len(COSTS))
    misses = np.full((2, len(truth.mean)), math.nan)
    return Milestones(COSTS, np.zeros(1, np.int64), *notes, *known, misses)
