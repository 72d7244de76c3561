"""Random-walk Metropolis: y = x + √h √M z."""

import math
from typing import NamedTuple

from chainsweep.compiler.jit import kernel
from chainsweep.mcmc.protocols import Density
from chainsweep.mcmc.samplers.base import Preconditionable
from chainsweep.mcmc.samplers.gaussian_proposal import GaussianStep
from chainsweep.mcmc.state import Point, State, find_value
from chainsweep.mcmc.targets.base import Target
from chainsweep.settings import Floats


@kernel
class WalkProposal(NamedTuple):
    unused: int = 0  # Numba cannot tell empty tuples apart

    def evaluate(self, density: Density, state: State, point: Point) -> None:
        find_value(density, state, point)

    def spread(self, h: float) -> float:
        return math.sqrt(h)

    def propose(self, state: State, h: float, z: Floats) -> None:
        state.metric.add_jump(state.proposed.x, state.current.x, self.spread(h), z)

    def log_proposal_ratio(self, state: State, h: float, z: Floats) -> float:
        return 0.0


class Rwm(Preconditionable):
    """Random-walk Metropolis."""

    name = "rwm"
    commutes_with_rotation = True
    steps_per_draw = 12
    shares = "noise"

    def best_acceptance(self, dimension: int) -> float:
        return 0.234 + 0.206 / dimension  # 0.44 on the line

    def default_coupling(self, target: Target) -> str:
        """Far-apart random walks draw together only if their noise is shared along the gradient."""
        return "two_scale" if target.states_its_gradient else "reflection"

    def kernel(self, target: Target) -> GaussianStep:
        return GaussianStep(WalkProposal())
