"""Fit the centre and the size of the Gaussian that elliptical slice sampling slices around.

Around a Gaussian that is far from the target, a slice gains only about 1 in log density a step. So
until the last window, the chain is a tuned random walk instead.
"""

import math
from typing import cast

from chainsweep.mcmc.adaptation.base import Boundary
from chainsweep.mcmc.adaptation.from_draws import DrawsTuner
from chainsweep.mcmc.metric import LowRank
from chainsweep.mcmc.state import State

MOST_WIDENING = 1e4  # of the variance, in one window


class SliceGaussianTuner(DrawsTuner):
    def fit(self, boundary: Boundary, state: State) -> None:
        state.memory.is_walking[:] = is_walking = boundary.windows_left > 1
        if boundary.is_first:
            state.memory.centre[:] = state.current.x
        elif self.has_draws:
            state.memory.centre[:] = self.mean()
            if not is_walking:
                self._widen(cast(LowRank, state.metric))

    def _widen(self, metric: LowRank) -> None:
        """The metric follows the curvature, and may be narrower than the draws.

        A slice sticks in the tails of a Gaussian that is too narrow, while one that is too wide
        costs only a few more proposals.
        """
        deviations = self.deviations(metric)
        if (variance := (deviations * deviations).mean()) > 1:
            metric.scale[:] *= math.sqrt(min(variance, MOST_WIDENING))
