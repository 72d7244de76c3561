"""Tuning beyond h and the metric: at the end of each stage, a sampler reviews its draws."""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from chainsweep.compiler.jit import kernel
from chainsweep.compiler.simd.matrices import leading_span, orthonormal, products
from chainsweep.mcmc.adaptation.directions import FEWEST_POINTS
from chainsweep.mcmc.adaptation.protocol import Adaptation, Learner
from chainsweep.mcmc.adaptation.stage import (
    DRAWS,
    END,
    START,
    Stage,
    kept_points,
    new_stage,
    restart,
)
from chainsweep.mcmc.adaptation.windowed import KEPT_ENTRIES, SHORTEST_STAGE, stage_ends
from chainsweep.mcmc.metric import Metric, whitened
from chainsweep.mcmc.state import Outcome, State
from chainsweep.settings import Floats

SURVEYED_ROWS = 256


@kernel
class SurveyingLearner(NamedTuple):
    inner: Learner
    stage: Stage

    def step_size(self) -> float:
        return self.inner.step_size()

    def observe(self, time: int, state: State, outcome: Outcome) -> None:
        self.inner.observe(time, state, outcome)
        self.stage.add_draw(time, state.current)


class Survey(ABC):
    """An adaptation that adds to another. It has the metric's stages, even if that is not learnt.

    Parameters
    ----------
    inner
        What tunes h and the metric. At the end of a stage it goes first.
    learner
        The learner of `inner`, or one that adds to it.
    dimension
        The target's.
    burn_in
        In steps.
    steps_per_draw
        About how many steps the sampler takes to bring something new.
    """

    def __init__(
        self, inner: Adaptation, learner: Learner, dimension: int, burn_in: int, steps_per_draw: int
    ) -> None:
        self.inner, self.ends = inner, stage_ends(burn_in, SHORTEST_STAGE * steps_per_draw)
        rows = max(min(SURVEYED_ROWS, KEPT_ENTRIES // dimension), FEWEST_POINTS)
        self.stage = new_stage(1, rows, dimension)
        self.learner = SurveyingLearner(learner, self.stage)

    @abstractmethod
    def begin(self, state: State) -> None:
        """Set out for the first stage. The chain may have been taken uphill from its start."""

    @abstractmethod
    def review(self, time: int, state: State) -> None:
        """Learn from the stage that has just ended, in which the chain moved."""

    def next_fit(self, time: int) -> int | None:
        return next((end for end in self.ends if end > time), None)

    @np.errstate(all="ignore")
    def fit(self, time: int, state: State) -> None:
        stage = self.stage
        if self.inner.next_fit(time - 1) == time:
            self.inner.fit(time, state)
        if time == 1:
            self.begin(state)
        elif stage.times[END] - stage.times[START] >= FEWEST_POINTS and stage.jumps.any():
            self.review(time, state)
        restart(stage, time, self.next_fit(time) or time, state.current.x)

    def checkpoint_arrays(self) -> list[np.ndarray]:
        return [*self.inner.checkpoint_arrays(), *self.stage]

    def mean(self) -> Floats:
        """Of the stage's draws."""
        return self.stage.means[DRAWS].sum(axis=0) / 2

    def deviations(self, metric: Metric) -> Floats:
        """Some of the stage's draws, less their mean, in the units of a metric."""
        return whitened(metric, kept_points(self.stage)[DRAWS] - self.mean())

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
