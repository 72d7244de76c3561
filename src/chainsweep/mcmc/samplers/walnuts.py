"""WALNUTS (Bou-Rabee, Carpenter, Kleppe and Liu, 2025): NUTS that adapts its step within a path.

Each move of length √h takes the fewest leapfrogs, a power of two, that keep its energy error small.
It stands only if the way back would take as many. Otherwise the path ends, as at a U-turn.
"""

import math
from typing import Any, NamedTuple

from pydantic import Field

from chainsweep.compiler.jit import inline, kernel
from chainsweep.compiler.simd.elementary import exp
from chainsweep.compiler.simd.vectors import copy, squared_norm, zeros
from chainsweep.mcmc.adaptation.base import Tuner
from chainsweep.mcmc.adaptation.step_size import StepSizeSearch
from chainsweep.mcmc.protocols import Density
from chainsweep.mcmc.samplers.hmc import DIVERGENCE, TargetAcceptance
from chainsweep.mcmc.samplers.nuts import Nuts, is_divergence, leap
from chainsweep.mcmc.state import State
from chainsweep.mcmc.targets.base import Target
from chainsweep.settings import Floats, Index, Positive

X, GRAD, MOMENTUM = range(3)  # the rows of a point
RATE, LEAPFROGS, IS_ONE_WAY = range(3)  # of `tallies`
PATIENCE = 4  # halvings, before a wall or a jump in the density is believed
SETTLED = 0.01  # the share by which the error of a jump may still change


@kernel
class HalvingLeapfrog(NamedTuple):
    """It has the methods of NUTS's `Leapfrog`. Its arrays are scratch."""

    tolerance: float
    most_halvings: int
    momenta: Floats  # at the two ends
    energies: Floats  # likewise
    forth: Floats  # the point that a move has reached
    back: Floats  # and that which its reverse has
    ahead: Floats
    tallies: Floats

    def set_out(self, state: State, length: float, z: Floats) -> float:
        kinetic = 0.5 * squared_norm(z)
        for side in range(2):
            copy(self.momenta[side], z)
            self.energies[side] = kinetic - state.current.lp[0]
        copy(self.tallies, 0.0)
        return kinetic

    def subdivide(
        self,
        density: Density,
        state: State,
        point: Floats,
        stride: float,
        count: int,
        before: float,
    ) -> tuple[float, float]:
        """Move a point by so many leapfrogs. Return its log density and energy."""
        x, grad, momentum, step = point[X], point[GRAD], point[MOMENTUM], stride / count
        state.metric.add_kick(self.ahead, momentum, 0.5 * step, grad)
        lp = energy = 0.0
        for _ in range(count):
            lp, energy = leap(density, state, x, grad, self.ahead, step, momentum)
            self.tallies[LEAPFROGS] += 1
            if not abs(energy - before) <= DIVERGENCE:
                break
        return lp, energy

    def move_end(
        self,
        density: Density,
        state: State,
        side: int,
        x: Floats,
        grad: Floats,
        stride: float,
        momentum: Floats,
    ) -> tuple[float, float]:
        forth, before = self.forth, self.energies[side]
        lp, energy, error, halvings = 0.0, 0.0, math.inf, -1
        while halvings < self.most_halvings:
            halvings, previous = halvings + 1, error
            _place(forth, x, grad, self.momenta[side])
            lp, energy = self.subdivide(density, state, forth, stride, 1 << halvings, before)
            error = abs(energy - before)
            if halvings == 0 and error < DIVERGENCE:
                self.tallies[RATE] += exp(-error)
            if self.is_at_a_wall(halvings, lp):
                break
            if self.is_fine(halvings, error, previous):
                if not self.is_retraced(density, state, -stride, halvings, energy, error):
                    self.tallies[IS_ONE_WAY] = 1
                    break
                copy(x, forth[X])
                copy(grad, forth[GRAD])
                copy(momentum, forth[MOMENTUM])
                copy(self.momenta[side], momentum)
                self.energies[side] = energy
                return lp, energy
        return lp, energy if math.isnan(energy) else math.inf

    def is_fine(self, halvings: int, error: float, previous: float) -> bool:
        """An error that halving no longer changes comes of a jump in the density."""
        is_jump = (
            halvings >= PATIENCE and abs(error - previous) < SETTLED * error < SETTLED * DIVERGENCE
        )
        return error <= self.tolerance or is_jump

    def is_at_a_wall(self, halvings: int, lp: float) -> bool:
        """As opposed to a leapfrog that flies off, and so overflows."""
        is_outside = halvings >= PATIENCE and not lp > -math.inf
        return is_outside and squared_norm(self.ahead) < 2 * DIVERGENCE + 4 * len(self.ahead)

    def is_retraced(
        self,
        density: Density,
        state: State,
        stride: float,
        halvings: int,
        before: float,
        last: float,
    ) -> bool:
        """Whether the way back would take as many halvings. With those, its error is `last`."""
        forth, error = self.forth, math.inf
        for fewer in range(halvings):
            _place(self.back, forth[X], forth[GRAD], forth[MOMENTUM])
            lp, energy = self.subdivide(density, state, self.back, stride, 1 << fewer, before)
            error, previous = abs(energy - before), error
            if self.is_at_a_wall(fewer, lp) or self.is_fine(fewer, error, previous):
                return False
        return self.is_fine(halvings, last, error)

    def has_diverged(
        self, state: State, side: int, x: Floats, lp: float, energy: float, kinetic: float
    ) -> bool:
        if self.tallies[IS_ONE_WAY]:
            return False
        return is_divergence(state, self.forth[X], self.ahead, lp, energy, kinetic)

    def outcome(self, acceptance: float, moves: int) -> tuple[float, float]:
        """h is tuned by the errors of single leapfrogs, so that most moves need no more."""
        return self.tallies[RATE] / moves, self.tallies[LEAPFROGS]


@inline
def _place(point: Floats, x: Floats, grad: Floats, momentum: Floats) -> None:
    copy(point[X], x)
    copy(point[GRAD], grad)
    copy(point[MOMENTUM], momentum)


class Walnuts(Nuts):
    """NUTS that takes smaller leapfrogs where a path needs them, as in the neck of a funnel."""

    name = "walnuts"
    spare_doublings = 4  # a funnel is crossed slowly, however well each path is followed

    target_acceptance: TargetAcceptance = 0.7
    max_error: Positive = Field(1.0, description="The most that one move may change the energy.")
    max_halvings: Index = Field(
        20, le=24, description="A move's leapfrog is halved at most this many times."
    )

    def mover(self, dimension: int) -> Any:
        points = zeros(3, dimension), zeros(3, dimension), zeros(dimension)
        ends = zeros(2, dimension), zeros(2)
        return HalvingLeapfrog(self.max_error, self.max_halvings, *ends, *points, zeros(3))

    def step_size_tuner(self, search: StepSizeSearch, burn_in: int) -> Tuner:
        return Tuner(search)

    def work(self, target: Target) -> float:
        return 2 * super().work(target)
