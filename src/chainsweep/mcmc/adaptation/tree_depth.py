"""Keep NUTS's trees shallow early in burn-in, while the metric is being learnt.

Under a poor metric a path takes a thousand leapfrogs, and tells little more than one of ten.
"""

from chainsweep.mcmc.adaptation.base import Boundary, Tuner
from chainsweep.mcmc.state import State

FIRST_DEPTH, FIRST_STEPS = 3, 50  # after these, the depth grows by one whenever the time doubles
SHALLOW_UNTIL = 0.25  # of the burn-in


class TreeDepthTuner(Tuner):
    def __init__(self, burn_in: int, max_depth: int) -> None:
        super().__init__()
        self.shallow_until, self.max_depth = SHALLOW_UNTIL * burn_in, max_depth

    def fit(self, boundary: Boundary, state: State) -> None:
        shallow = min(FIRST_DEPTH + (boundary.time // FIRST_STEPS).bit_length(), self.max_depth)
        is_early = boundary.time < self.shallow_until
        state.memory.max_depth[:] = shallow if is_early else self.max_depth
