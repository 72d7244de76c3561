"""Accept-reject: a draw from g is kept with probability pi/(M g). A step is one proposal.

The chain repeats its last kept draw, so its acceptance is 1/M and its ESS counts the waiting.
"""

import math
from typing import NamedTuple

import numpy as np

from chainsweep.compiler.jit import kernel
from chainsweep.compiler.simd.random import Random
from chainsweep.compiler.simd.ziggurat import NORMAL
from chainsweep.errors import InputError
from chainsweep.mcmc.protocols import Density, Minorised
from chainsweep.mcmc.samplers.imh import FixedLaw, Imh
from chainsweep.mcmc.state import Outcome, Point, State, decided, find_value
from chainsweep.mcmc.targets.base import Target


@kernel
class RejectionStep(NamedTuple):
    proposal: FixedLaw
    floor: float  # the least that U exceeds the proposal's potential by

    def evaluate(self, density: Density, state: State, point: Point) -> None:
        find_value(density, state, point)

    def step(self, density: Density, state: State, h: float, rng: Random) -> Outcome:
        proposed = state.proposed
        self.proposal.draw_into(proposed.x, rng)
        find_value(density, state, proposed)
        excess = -proposed.lp[0] - self.proposal.potential(proposed.x) - self.floor
        return decided(excess < rng.exponential())


class Rejection(Imh):
    """Accept-reject sampling."""

    name = "rejection"
    shares = None

    def _gap(self, target: Target) -> float:
        """How far the proposal's potential can rise above the varying part of the minorant."""
        if not target.offers(Minorised):
            return math.inf
        quadratic, linear, _ = target.viewed_as(Minorised).minorant()
        law, size = self.fixed_law(target)
        if law == NORMAL:
            return 0.0 if np.min(quadratic) * size * size >= 1 - 1e-12 else math.inf
        excess = 1 / size - linear
        if excess <= 1e-12 * linear:
            return 0.0
        if np.min(quadratic) == 0:
            return math.inf
        return float(np.broadcast_to(excess * excess / 2 / quadratic, target.dimension).sum())

    def check(self, target: Target, step: float | None) -> None:
        if self._gap(target) == math.inf:
            raise InputError(
                f"rejection needs a known M with pi <= M g, and this proposal gives none on"
                f" {target.title}; it needs tails at least as heavy as the target's (raise `scale`)"
            )

    def kernel(self, target: Target) -> RejectionStep:
        floor = target.viewed_as(Minorised).minorant().constant - self._gap(target)
        return RejectionStep(self.fixed_law(target), floor)
