"""What tuners other than the metric's ask of a window's draws: their mean and their width."""

import math

import numpy as np

from chainsweep.compiler.simd.matrices import leading_span, orthonormal, products
from chainsweep.mcmc.adaptation.base import Tuner
from chainsweep.mcmc.adaptation.directions import FEWEST_POINTS
from chainsweep.mcmc.adaptation.window import DRAWS, KEPT_ENTRIES, new_window
from chainsweep.mcmc.metric import Metric, whitened
from chainsweep.settings import Floats

KEPT_ROWS = 256


class DrawsTuner(Tuner):
    """A tuner with a window of its own, so that it works whether or not the metric is learnt."""

    def __init__(self, dimension: int) -> None:
        rows = max(min(KEPT_ROWS, KEPT_ENTRIES // dimension), FEWEST_POINTS)
        self.window = new_window(dimension, rows)
        super().__init__(self.window, arrays=self.window)

    @property
    def has_draws(self) -> bool:
        """Whether a window has just ended that was long enough, and in which the chain moved."""
        return self.window.length >= FEWEST_POINTS and bool(self.window.jumps.any())

    def mean(self) -> Floats:
        return self.window.means[DRAWS].sum(axis=0) / 2

    def deviations(self, metric: Metric) -> Floats:
        """Some of the window's draws, less their mean, in the units of a metric."""
        return whitened(metric, self.window.points[DRAWS] - self.mean())

    def widest(self, metric: Metric, otherwise: float) -> float:
        """The draws' largest standard deviation in any direction, in the units of a metric.

        A direction is found on one half of the draws and measured on the other, or noise would
        pass for width. With few draws for the dimension only a coordinate can be found, so the
        widest of those is tried as well as the principal axis.
        """
        points = self.deviations(metric)
        if not 1e-200 < (typical := (points * points).mean()) < 1e200:
            return otherwise
        first, second = np.array_split(points / math.sqrt(typical), 2)
        variances = np.zeros(2)
        for fitted, held_out in (first, second), (second, first):
            coordinate = held_out[:, np.argmax((fitted * fitted).sum(axis=0))]
            along_axis = products(held_out, orthonormal(leading_span(fitted, 1)))
            variances += (coordinate * coordinate).sum(), (along_axis * along_axis).sum()
        return math.sqrt(typical * max(variances.max() / len(points), 1.0))
