"""The Metropolis step for any proposal of the form mean(x) + spread(h) √M z."""

from typing import NamedTuple, Protocol

from chainsweep.compiler.jit import inline, kernel
from chainsweep.compiler.simd.random import Random
from chainsweep.compiler.simd.ziggurat import NORMAL
from chainsweep.mcmc.protocols import Density
from chainsweep.mcmc.samplers.base import Evaluator
from chainsweep.mcmc.state import Outcome, State, metropolis
from chainsweep.settings import Floats


class GaussianProposal(Evaluator, Protocol):
    def spread(self, h: float) -> float: ...

    def propose(self, state: State, h: float, z: Floats) -> None:
        """Put the point that the noise z leads to in `state.proposed`."""

    def log_proposal_ratio(self, state: State, h: float, z: Floats) -> float:
        """log q(proposed -> current) - log q(current -> proposed)."""


@inline
def make_proposal(
    proposal: GaussianProposal, density: Density, state: State, h: float, rng: Random
) -> float:
    """Fill in `state.proposed` from fresh noise, and return the log proposal ratio."""
    at = rng.reserve(NORMAL, len(state.current.x))
    z = rng.stock[NORMAL][at : at + len(state.current.x)]
    proposal.propose(state, h, z)
    proposal.evaluate(density, state, state.proposed)
    return proposal.log_proposal_ratio(state, h, z)


@kernel
class GaussianStep(NamedTuple):
    proposal: GaussianProposal

    def step(self, density: Density, state: State, h: float, rng: Random) -> Outcome:
        log_ratio = make_proposal(self.proposal, density, state, h, rng)
        return metropolis(state, log_ratio, rng.exponential())
