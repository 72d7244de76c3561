"""Set MCLMC's decoherence length to √d times the target's width.

That is the damping under which x² mixes fastest along a normal's widest axis.
"""

import math

from chainsweep.mcmc.adaptation.base import Boundary
from chainsweep.mcmc.adaptation.from_draws import DrawsTuner
from chainsweep.mcmc.state import State


class DecoherenceTuner(DrawsTuner):
    def fit(self, boundary: Boundary, state: State) -> None:
        if self.has_draws:
            length, root_d = state.memory.decoherence, math.sqrt(len(state.current.x))
            length[0] = root_d * self.widest(state.metric, otherwise=length[0] / root_d)
