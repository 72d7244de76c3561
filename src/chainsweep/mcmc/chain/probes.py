"""Statistics of every coordinate, recorded or not, from 1,000 to 2,000 evenly spaced probes.

At each probe the loop copies out the state, and the running sums of all states and their squares.
The sums give each coordinate's mean and ESS; the states give the radial check, the score identities
and the test of spread. The results are in the target's space.

Every spacing is a power of two, so a longer run's probes are among a shorter one's. So a run that
is continued, or that a budget ends, has the same bits as one whose length was known from the start.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from chainsweep.compiler.jit import jit_noalloc, kernel, specialise
from chainsweep.compiler.simd.loops import elementwise
from chainsweep.compiler.simd.vectors import squared_distance, zeros
from chainsweep.diagnostics.blocking import Blocking
from chainsweep.diagnostics.error import COSTS, ErrorMeasure, Truth
from chainsweep.diagnostics.squares import cover_squares
from chainsweep.errors import ChainError
from chainsweep.mcmc.chain.moments import moment_table, sample_size
from chainsweep.mcmc.chain.run import Setup
from chainsweep.mcmc.protocols import Feature, Rays
from chainsweep.mcmc.targets.radial import radial_cdf
from chainsweep.settings import Floats
from chainsweep.usercode.calling.faults import blaming

MOST_PROBES = 2000
MOST_EXPENSIVE_RAYS = 1000  # the radial check takes some fifty points on each
MOST_BATCHES = 512  # whose sums are kept
BUFFER_ENTRIES = 32_768
NEVER = 2**62
MEANS, SQUARES = range(2)  # the rows of `Milestones.scales` and `misses`


@partial(elementwise, outputs=2)
def _add_stay(total: Any, squares: Any, length: Any, x: Any, origin: Any) -> Any:
    stay = length * (x - origin)
    return total + stay, squares + stay * (x - origin)


@partial(elementwise, outputs=3)
def _copy_out(x: Any, total: Any, squares: Any, length: Any, origin: Any) -> Any:
    stay = length * (x - origin)
    return x, total + stay, squares + stay * (x - origin)


@kernel
class ProbeBuffer(NamedTuple):
    """What the loop writes. Sums are about an origin, so that a large mean loses no digits."""

    states: Floats
    sums: Floats
    square_sums: Floats
    total: Floats  # these two change only at a move, so that their bits do not depend on probes
    squares: Floats
    origin: Floats
    since: NDArray[np.int64]  # the first time not yet summed; NEVER during burn-in

    def add_stay(self, x: Floats, time: int) -> None:
        """The chain has been at x until just before `time`."""
        if time > self.since[0]:
            total, squares = self.total, self.squares
            _add_stay(total, squares, total, squares, time - self.since[0], x, self.origin)
            self.since[0] = time

    def take(self, x: Floats, time: int, row: int) -> None:
        stay = time + 1 - self.since[0]
        state, total, squares = self.states[row], self.sums[row], self.square_sums[row]
        _copy_out(state, total, squares, x, self.total, self.squares, stay, self.origin)


def new_buffer(rows: int, d: int) -> ProbeBuffer:
    probes = zeros(rows, d), zeros(rows, d), zeros(rows, d)
    return ProbeBuffer(*probes, zeros(d), zeros(d), zeros(d), np.full(1, NEVER))


class Spaced:
    """Keeps a row from every `stride` steps. When it is full, every other row is dropped."""

    def __init__(self, most: int, longest: int, *shape: int) -> None:
        self.most, self.stride = min(most, MOST_PROBES), np.array(1)
        self.room = zeros(min(self.most, longest), *shape)

    def widen(self, steps: int) -> None:
        """Make room for a run of this length."""
        if factor := (steps // int(self.stride) // (self.most + 1)).bit_length():
            kept = self.room[2**factor - 1 :: 2**factor].copy()
            self.room[: len(kept)], self.room[len(kept) :] = kept, 0
            self.stride <<= factor

    def choose(self, rows: Floats, before: int, spacing: int) -> tuple[Floats, Floats]:
        """The rows to keep, and the room for them. `before` probes came before these."""
        self.widen((before + len(rows)) * spacing)
        every = int(self.stride) // spacing
        chosen = rows[(-before - 1) % every :: every]
        return chosen, self.room[before // every :][: len(chosen)]

    def keep(self, rows: Floats, before: int, spacing: int) -> None:
        chosen, room = self.choose(rows, before, spacing)
        room[:] = chosen

    def filled(self, steps: int) -> Floats:
        return self.room[: steps // int(self.stride)]


class Probes:
    def __init__(self, setup: Setup, eigenbasis: bool) -> None:
        self.setup, self.spacing = setup, np.array(1)
        target, d, longest = setup.target, setup.target.dimension, setup.draws
        self.density: Any = target.density(eigenbasis)
        self.transform = target.transform(eigenbasis)
        self._is_rotated = len(self.transform.rotation.left) > 0
        self.buffer = new_buffer(min(BUFFER_ENTRIES // d + 1, longest, MOST_PROBES), d)
        self.blocking = Blocking(min(longest, 2 * MOST_PROBES), d)
        self._states = Spaced(sample_size(d), longest, d)
        batches = min(sample_size(d) // 2, MOST_BATCHES)
        self._sums, self._squares = Spaced(batches, longest, d), Spaced(batches, longest, d)
        rays = MOST_EXPENSIVE_RAYS if target.ray_is_expensive else MOST_PROBES
        self._radial = Spaced(rays, longest)
        self._locate = None
        if target.offers(Feature.RADIAL_LAW):
            self._locate = specialise(locate, self.density, self._states.room, self._radial.room)

    @property
    def total(self) -> int:
        """How many there are, at the present spacing."""
        return int(self.blocking.count[0])

    @property
    def steps(self) -> int:
        """How many steps they cover."""
        return self.total * int(self.spacing)

    @property
    def sample(self) -> Floats:
        """Evenly spaced states."""
        return self._states.filled(self.steps)

    def begin(self, x: Floats, time: int) -> None:
        """Burn-in has just ended, at x."""
        self.buffer.origin[:], self.buffer.since[:] = x, time + 1

    def widen(self, steps: int) -> None:
        """Space them for a run of this length."""
        for spaced in self._states, self._sums, self._squares, self._radial:
            spaced.widen(steps)
        if factor := (steps // int(self.spacing) // (MOST_PROBES + 1)).bit_length():
            self.spacing <<= factor
            self.blocking.coarsen(factor)

    def checkpoint_arrays(self) -> list[np.ndarray]:
        spaced = self._states, self._sums, self._squares, self._radial
        kept = (array for each in spaced for array in (each.room, each.stride))
        sums = self.buffer.total, self.buffer.squares, self.buffer.origin, self.buffer.since
        return [*sums, self.spacing, self.blocking.count, self.blocking.sums, *kept]

    @np.errstate(all="ignore")
    def examine(self, count: int) -> None:
        """Take in the buffer's first rows."""
        states, sums = self.buffer.states[:count], self.buffer.sums[:count]
        sums, when = self._to_target(sums), (self.total, int(self.spacing))
        self._states.keep(states, *when)
        self._sums.keep(sums, *when)
        self._squares.keep(self.buffer.square_sums[:count], *when)
        if self._locate and not math.isnan(self._radial.room[0]):
            chosen, room = self._radial.choose(states, *when)
            try:
                with blaming(self.density):
                    self._locate(self.density, np.ascontiguousarray(chosen), room)
            except ChainError:  # a ray leads where the chain never went, so the run is not at fault
                self._radial.room[:] = math.nan
        self.blocking.add(sums, are_totals=True)
        self.widen(self.steps)

    def _to_target(self, rows: Floats) -> Floats:
        return self.transform.to_target(rows) if self._is_rotated else rows

    @np.errstate(all="ignore")
    def extras(self, x: Floats, time: int) -> dict[str, Floats]:
        """The run has ended, at x."""
        origin, sample = self._to_target(self.buffer.origin), self._to_target(self.sample)
        shift, error = np.divide(self.blocking.mean_and_error(), self.spacing)
        sums = self._sums.filled(self.steps)
        split, early = len(sums) // 2 * int(self._sums.stride), sums[len(sums) // 2 - 1]
        means = [early / split, (shift * self.steps - early) / (self.steps - split)]
        halves = np.split(sample, [split // int(self._states.stride)])
        variance = sample.var(axis=0) if self._is_rotated else self._variance(x, time)
        table = moment_table(self.setup.target, sample, origin + shift, error, variance)
        if not self._is_rotated:  # else the squares were summed in another basis
            squares = self._squares.filled(self.steps) - 2 * shift * sums
            batches = np.diff(squares, axis=0, prepend=0) / int(self._sums.stride)
            cover_squares(table["probes/moments"], sample[:, None], batches[:, None])
        return {
            "probes/radial_cdf": self._radial.filled(self.steps if self._locate else 0),
            "probes/mean": origin + means,
            "probes/variance": np.array([half.var(axis=0, ddof=1) for half in halves]),
            **table,
        }

    def _variance(self, x: Floats, time: int) -> Floats:
        """Over every step. Squares that were summed in another basis could not give it."""
        sums, draws = self.buffer, time - self.setup.burn_in
        stay = (time + 1 - sums.since) * (x - sums.origin)
        mean = (sums.total + stay) / draws
        return np.maximum((sums.squares + stay * (x - sums.origin)) / draws - mean * mean, 0)


def locate(density: Rays, states: Floats, out: Floats) -> None:
    """The radial CDF at each state, which is uniform for exact draws."""
    for k in range(len(states)):
        stayed = k > 0 and squared_distance(states[k], states[k - 1]) == 0
        out[k] = out[k - 1] if stayed else radial_cdf(density, states[k])


@kernel
class Milestones(NamedTuple):
    """The step at which a run's cost passes each of `COSTS`, and the error of its means there.

    With no truth, its arrays over the coordinates are empty and it notes only the steps.
    """

    costs: NDArray[np.int64]  # in calls after burn-in
    passed: NDArray[np.int64]  # how many of them
    steps: Floats  # after burn-in, at each
    errors: Floats
    mean: Floats
    variance: Floats
    scales: Floats  # the units of the errors, as in `Truth`
    misses: Floats  # the latest errors, in those units
    judged: Floats  # a view of the rows of `misses` that count
    averages: bool  # whether the error is the mean of their squares, or else the largest

    def next_cost(self) -> int:
        return self.costs[self.passed[0]]

    def note_costs(self, calls: int, steps: int, sums: ProbeBuffer, x: Floats, time: int) -> None:
        """The run has spent so many calls on so many steps, and is at x."""
        error = self.measure_error(steps, sums, x, time)
        while calls >= self.next_cost():
            self.steps[self.passed[0]], self.errors[self.passed[0]] = steps, error
            self.passed[0] += 1

    def measure_error(self, steps: int, sums: ProbeBuffer, x: Floats, time: int) -> float:
        stay = time + 1 - sums.since[0]
        for k in range(len(self.mean)):
            shift, here = sums.origin[k] - self.mean[k], x[k] - sums.origin[k]
            first = (sums.total[k] + stay * here) / steps
            second = (sums.squares[k] + stay * here * here) / steps + shift * (2 * first + shift)
            self.misses[MEANS, k] = (first + shift) / self.scales[MEANS, k]
            self.misses[SQUARES, k] = (second - self.variance[k]) / self.scales[SQUARES, k]
        largest, total, count = 0.0, 0.0, 0
        for row in range(len(self.judged)):
            for k in range(len(self.mean)):
                square = self.judged[row, k] * self.judged[row, k]
                if square >= 0:  # false for a NaN truth
                    largest, total, count = max(largest, square), total + square, count + 1
        return total / max(count, 1) if self.averages else largest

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


def new_milestones(truth: Truth | None, measure: ErrorMeasure) -> Milestones:
    """`truth` is of every coordinate, in the space that the chain works in."""
    truth = truth if truth and measure.can_use(truth) else Truth(*np.empty((4, 0)))
    known = np.array(truth.mean), np.array(truth.variance), truth.scales
    notes = zeros(len(COSTS)), zeros(len(COSTS))
    misses = np.full((2, len(truth.mean)), math.nan)
    passed, judged = np.zeros(1, np.int64), misses[measure.rows]
    return Milestones(COSTS, passed, *notes, *known, misses, judged, measure.over == "mean")
