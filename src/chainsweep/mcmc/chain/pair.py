"""Two coupled chains, the first some steps ahead, run until they meet."""

import math
from functools import partial
from typing import Any

import numpy as np

from chainsweep.compiler.simd.loops import summed
from chainsweep.compiler.simd.random import Random, generator
from chainsweep.compiler.simd.vectors import aligned
from chainsweep.mcmc.chain.common_numbers import CommonNumbers
from chainsweep.mcmc.chain.couplings import GaussianPair, SharedProposal, coupled_kernel
from chainsweep.mcmc.chain.run import Run
from chainsweep.mcmc.chain.runner import Runner
from chainsweep.mcmc.chain.start import initial_state
from chainsweep.mcmc.chain.trace import Trace, empty_trace
from chainsweep.mcmc.protocols import Density, Feature
from chainsweep.mcmc.state import State, checkpoint_arrays, move
from chainsweep.settings import Floats

CHAINS = ("chain", "partner")
PILOT_PAIRS = 20
ROUNDING = 1e-13  # contraction is followed down to this share of the first distance


@summed
def _squared_distance(a: Any, b: Any, weights: Any) -> Any:
    return weights * (a - b) * (a - b)


def _advance(
    pair: GaussianPair | SharedProposal,
    density: Density,
    first: State,
    second: State,
    rng: Random,
    h: float,
    weights: Floats,
    distances: Floats,
    lag: int,
    floor: float,
    start: int,
    stop: int,
) -> tuple[int, bool]:
    """Return the time reached, and whether the chains have met or come within `floor`."""
    for time in range(start + 1, stop + 1):
        # Until the lag is over, the second chain refuses every move.
        one, other, copied = pair.step_both(density, first, second, h, rng)
        if one:
            move(first)
        if other and time > lag:
            move(second)
        if time >= lag:
            distance = math.sqrt(_squared_distance(first.current.x, second.current.x, weights))
            distances[time - lag] = distance
            if (copied and one and other and time > lag) or distance <= floor * distances[0]:
                return time, True
    return stop, False


class Pair(Runner):
    def __init__(self, run: Run, lag: int) -> None:
        super().__init__(setup := run.setup)
        assert setup.coupling
        target, h = setup.target, float(run.step or math.nan)
        self.lag, self.cap, self.contracts = lag, setup.coupling.max_steps, setup.coupling.contracts
        eigenbasis = setup.sampler.works_in_eigenbasis(target)
        density = target.density(eigenbasis)
        self.first, self.second = (initial_state(run, density, h, name) for name in CHAINS)
        self.rng = generator(run.noise_key("pair"), target.dimension)

        self.norm, weights = "Euclidean", aligned(target.transform().units, target.dimension) ** 2
        is_diagonal = eigenbasis or target.precision_is_diagonal
        if self.contracts and target.offers(Feature.GAUSSIAN_PART) and is_diagonal:
            self.norm, weights = "Q", target.gaussian_part().precision
        self._distances = np.zeros(self.cap + 1 - lag)
        self._distances[0] = math.sqrt(
            _squared_distance(self.first.current.x, self.second.current.x, weights)
        )
        self.together = np.array(lag == 0 and self._distances[0] == 0)

        if self.contracts and setup.sampler.shares != "noise":
            common = CommonNumbers(run, density, (self.first, self.second), h, lag)
            self._fixed, self._loop = (density,), partial(self._in_common, common, weights)
        else:
            kernels = coupled_kernel(setup, density), density, self.first, self.second, self.rng
            floor = ROUNDING if self.contracts else 0.0
            self._compile(_advance, (*kernels, h, weights, self._distances, lag, floor), 0, 0)

    def _in_common(
        self, common: CommonNumbers, weights: Floats, _: Density, start: int, stop: int
    ) -> tuple[int, bool]:
        """As `_advance`, in Python."""
        points = self.first.current.x, self.second.current.x
        for time in range(start + 1, stop + 1):
            common.step_both(time)
            if time >= self.lag:
                distance = math.sqrt(_squared_distance(*points, weights))
                self._distances[time - self.lag] = distance
                if distance <= ROUNDING * self._distances[0]:
                    return time, True
        return stop, False

    @property
    def done(self) -> bool:
        return bool(self.together) or self.time == self.cap

    def checkpoint_arrays(self) -> list[Any]:
        states = *checkpoint_arrays(self.first, self.rng), *checkpoint_arrays(self.second, self.rng)
        return [self.clock, self.together, self._distances, *states]

    def advance(self, room: Trace) -> int:
        start, stop = self.time, min(self.time + self.block_steps, self.cap)
        self.clock[...], self.together[...] = self._run_block(stop - start, start, stop)
        return 0  # a pair stores distances, but no draws

    @property
    def meeting_time(self) -> float:
        """Counted on the first chain's clock, so the lag is part of it. +inf if they never met."""
        return self.time if self.together and not self.contracts else math.inf

    def measures(self) -> dict[str, Any]:
        return {"meeting_time": self.meeting_time, "lag": self.lag, "norm": self.norm}

    def extras(self) -> dict[str, Floats]:
        return {"coupling/distance": self.distances}

    @property
    def distances(self) -> Floats:
        """Entry t is the distance between X at time t + lag and Y at time t."""
        return self._distances[: self.time + 1 - self.lag]


def run_pair(run: Run, lag: int) -> Pair:
    pair = Pair(run, lag)
    while not pair.done:
        pair.advance(empty_trace(run.setup, 0))
    return pair


def pilot_lag(run: Run) -> int:
    """A lag that nearly every pair needs less than to meet. The pilot has seeds of its own."""
    assert run.setup.coupling
    lag, longest = 1, max(run.setup.coupling.max_steps // 2, 1)
    for _ in range(2):  # a longer lag starts the chains further apart, so look again
        waits = []
        for index in range(PILOT_PAIRS):
            waits.append(run_pair(run._replace(seed=f"pilot {index}"), lag).meeting_time - lag)
            if waits[-1] >= longest:
                return longest
        lag = max(lag, int(max(waits)))
    return lag
