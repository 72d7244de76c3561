"""Samplers whose proposal y comes from one fixed law g, whatever x is.

Independence Metropolis-Hastings gives y the Metropolis test. Accept-reject keeps it with
probability pi/(M g). A step of that is one proposal, and the chain repeats its last kept draw, so
its acceptance is 1/M and its ESS counts the waiting.
"""

import math
from typing import Annotated, ClassVar, Literal, NamedTuple

import numpy as np
from pydantic import BeforeValidator, Field

from chainsweep.compiler.jit import kernel
from chainsweep.compiler.simd.random import Random
from chainsweep.compiler.simd.vectors import absolute_sum, multiply, squared_norm
from chainsweep.compiler.simd.ziggurat import LAPLACE, NORMAL
from chainsweep.errors import InputError
from chainsweep.mcmc.protocols import Density
from chainsweep.mcmc.samplers.base import Kernel, Sampler
from chainsweep.mcmc.state import Outcome, State, decided, find_value, metropolis
from chainsweep.mcmc.targets.base import Target
from chainsweep.mcmc.targets.lasso import Lasso
from chainsweep.settings import Floats, Positive, as_name

LAWS = {"laplace": LAPLACE, "normal": NORMAL}


@kernel
class FixedLaw(NamedTuple):
    law: int
    size: float

    def draw_into(self, out: Floats, rng: Random) -> None:
        at = rng.reserve(self.law, len(out))
        multiply(out, self.size, rng.stock[self.law][at : at + len(out)])

    def potential(self, x: Floats) -> float:
        if self.law == LAPLACE:
            return absolute_sum(x) * (1 / self.size)
        return squared_norm(x) * (0.5 / self.size / self.size)


@kernel
class IndependenceStep(NamedTuple):
    proposal: FixedLaw

    def judge(self, density: Density, state: State, threshold: float) -> Outcome:
        find_value(density, state, state.proposed)
        law, x, y = self.proposal, state.current.x, state.proposed.x
        return metropolis(state, law.potential(y) - law.potential(x), threshold)

    def step(self, density: Density, state: State, h: float, rng: Random) -> Outcome:
        self.proposal.draw_into(state.proposed.x, rng)
        return self.judge(density, state, rng.exponential())


class Imh(Sampler):
    """The independence sampler."""

    name = "imh"
    has_step = False
    shares: ClassVar[Literal["proposal"] | None] = "proposal"

    proposal: Annotated[Literal["laplace", "normal"] | None, BeforeValidator(as_name)] = Field(
        None, description="The law of each coordinate. Default: `normal`; on the Lasso, its prior."
    )
    scale: Positive | None = Field(
        None, description="Its scale. Default 1; on the Lasso, 1/penalty."
    )

    def fixed_law(self, target: Target) -> FixedLaw:
        law, size = "normal", 1.0
        if isinstance(target, Lasso):
            law, size = "laplace", 1 / target.penalty
        return FixedLaw(LAWS[self.proposal or law], self.scale or size)

    def kernel(self, target: Target) -> Kernel:
        return IndependenceStep(self.fixed_law(target))


@kernel
class RejectionStep(NamedTuple):
    proposal: FixedLaw
    floor: float  # as in `Rejection._floor`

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

    def _floor(self, target: Target) -> float:
        """The least that U exceeds the proposal's potential by; -inf if no bound is known."""
        if (minorant := target.minorant()) is None:
            return -math.inf
        (quadratic, linear, constant), (law, size) = minorant, self.fixed_law(target)
        if law == NORMAL:
            return constant if np.min(quadratic) * size * size >= 1 - 1e-12 else -math.inf
        excess = 1 / size - linear
        if excess <= 1e-12 * linear:
            return constant
        if np.min(quadratic) == 0:
            return -math.inf
        gaps = np.broadcast_to(excess * excess / 2 / quadratic, target.dimension)
        return constant - float(gaps.sum())

    def check(self, target: Target, step: float | None) -> None:
        if self._floor(target) == -math.inf:
            raise InputError(
                f"rejection needs a known M with pi <= M g, and this proposal gives none on"
                f" {target.title}; it needs tails at least as heavy as the target's (raise `scale`)"
            )

    def kernel(self, target: Target) -> RejectionStep:
        return RejectionStep(self.fixed_law(target), self._floor(target))
