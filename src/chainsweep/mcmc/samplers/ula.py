"""The unadjusted Langevin algorithm: MALA's proposal, always taken. It is biased at every h."""

from typing import NamedTuple

from chainsweep.compiler.jit import kernel
from chainsweep.compiler.simd.random import Random
from chainsweep.mcmc.protocols import Density
from chainsweep.mcmc.samplers.gaussian_proposal import GaussianProposal, make_proposal
from chainsweep.mcmc.samplers.mala import LangevinProposal, TargetDrift
from chainsweep.mcmc.samplers.unadjusted import Unadjusted, unadjusted_outcome
from chainsweep.mcmc.state import Outcome, Point, State
from chainsweep.mcmc.targets.base import Target


@kernel
class UntestedStep(NamedTuple):
    proposal: GaussianProposal

    def evaluate(self, density: Density, state: State, point: Point) -> None:
        self.proposal.evaluate(density, state, point)

    def step(self, density: Density, state: State, h: float, rng: Random) -> Outcome:
        log_ratio = make_proposal(self.proposal, density, state, h, rng)
        # The proposal is one leapfrog, whose energy error is minus MALA's log ratio.
        fall = state.current.lp[0] - state.proposed.lp[0]
        return unadjusted_outcome(state, fall - log_ratio)


class Ula(Unadjusted):
    """The unadjusted Langevin algorithm. Biased."""

    name = "ula"

    def kernel(self, target: Target) -> UntestedStep:
        return UntestedStep(LangevinProposal(TargetDrift(), 0.0))
