"""ULA, which always takes MALA's proposal, and what all samplers with no Metropolis test share.

They are biased at every h, and measure their energy error instead.
"""

import math
from typing import NamedTuple

from pydantic import Field

from chainsweep.compiler.jit import inline, kernel
from chainsweep.compiler.simd.random import Random
from chainsweep.mcmc.adaptation.base import Tuner
from chainsweep.mcmc.adaptation.energy_error import (
    LATE_C,
    energy_error_tuner,
    pseudo_acceptance_rate,
)
from chainsweep.mcmc.adaptation.step_size import StepSizeSearch
from chainsweep.mcmc.protocols import Density, Feature
from chainsweep.mcmc.samplers.base import Preconditionable, Statistic, ValueAndGradient
from chainsweep.mcmc.samplers.gaussian_proposal import GaussianProposal, make_proposal
from chainsweep.mcmc.samplers.hmc import DIVERGENCE, DIVERGING
from chainsweep.mcmc.samplers.mala import LangevinProposal
from chainsweep.mcmc.state import Outcome, State, note_nan
from chainsweep.mcmc.targets.base import Target
from chainsweep.settings import Positive

# With no test to limit it, a stable chain's energy error grows with the dimension. So this much
# is allowed for each coordinate, beyond the usual threshold of a divergence.
STABLE_ERROR = 10.0


@inline
def _rejected(diverged: bool) -> Outcome:
    return Outcome(False, -math.inf, diverged, (1.0 * diverged, 0.0))


@inline
def unadjusted_outcome(state: State, error: float) -> Outcome:
    """Take a proposal with this energy error, unless it left the support, is NaN or diverged."""
    lp, d = state.proposed.lp[0], len(state.proposed.x)
    if lp == -math.inf:
        return _rejected(False)
    if math.isnan(error):
        note_nan(state)
        return _rejected(not math.isnan(lp))
    fall = state.current.lp[0] - lp  # a step uphill is taken, however rough
    if math.isinf(error) or min(error, fall) > DIVERGENCE + STABLE_ERROR * d:
        return _rejected(True)
    return Outcome(True, -error, False, (0.0, error * error / d))


class Unadjusted(Preconditionable):
    needs = (Feature.GRADIENT,)
    keeps_grad = True
    commutes_with_rotation = True
    default_step = "auto"
    biased = True
    statistics = (
        DIVERGING,
        Statistic(
            "squared_energy_error",
            "float64",
            "energy_variance",
            "the mean squared energy error of a step, per dimension",
            True,
        ),
    )

    target_energy_variance: Positive = Field(
        5e-4,
        le=1,
        description="The variance of a step's energy error, per dimension, that `h: auto` aims at.",
    )

    def tuned_rate(self, dimension: int) -> float:
        return pseudo_acceptance_rate(LATE_C)

    def step_size_tuner(self, search: StepSizeSearch, burn_in: int) -> Tuner:
        return energy_error_tuner(search, self.target_energy_variance, burn_in)


@kernel
class UntestedStep(NamedTuple):
    proposal: GaussianProposal

    def step(self, density: Density, state: State, h: float, rng: Random) -> Outcome:
        log_ratio = make_proposal(self.proposal, density, state, h, rng)
        # The proposal is one leapfrog, whose energy error is minus MALA's log ratio.
        fall = state.current.lp[0] - state.proposed.lp[0]
        return unadjusted_outcome(state, fall - log_ratio)


class Ula(Unadjusted):
    """The unadjusted Langevin algorithm. Biased."""

    name = "ula"

    def kernel(self, target: Target) -> UntestedStep:
        return UntestedStep(LangevinProposal(ValueAndGradient(), 0.0))
