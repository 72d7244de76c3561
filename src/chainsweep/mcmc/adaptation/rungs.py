"""What tempering adds to the tuning of its local sampler: the ladder, and a hot rung's h."""

import math
from typing import NamedTuple

import numpy as np

from chainsweep.compiler.jit import kernel
from chainsweep.compiler.simd.elementary import exp, log
from chainsweep.mcmc.adaptation.protocol import Adaptation, Learner
from chainsweep.mcmc.adaptation.stage import DRAWS, variances
from chainsweep.mcmc.adaptation.step_size import STEP_SIZE, StepSizeSearch, new_search
from chainsweep.mcmc.adaptation.survey import Survey
from chainsweep.mcmc.ladder import (
    BETA,
    HOT_STEP_SIZE,
    LOG_RATIO,
    LOWEST_PAIR,
    SWAP_CHANCE,
    Ladder,
    fill_rungs,
    ladder_of,
    retemper,
)
from chainsweep.mcmc.state import Outcome, State
from chainsweep.settings import Floats

BASE_WIDTH = 3.0  # ρ is this many times as wide as the hottest rung of a normal would be
SETTLE_FROM = 0.9  # of the burn-in; the ladder is final a little before
LEAST_REJECTION = 1e-3  # is added to each pair's, so that no two rungs coincide


@kernel
class RungLearner(NamedTuple):
    inner: Learner  # of the cold rung
    search: StepSizeSearch  # its `values` have a row for each rung
    rejections: Floats  # of each pair's swaps in this stage, and last the number of steps

    def step_size(self) -> float:
        return self.inner.step_size()

    def observe(self, time: int, state: State, outcome: Outcome) -> None:
        self.inner.observe(time, state, outcome)
        table, searches = ladder_of(state).table, self.search
        self.rejections[-1] += 1.0
        for k in range(1, len(table)):
            self.rejections[k - 1] += 1.0 - table[k, SWAP_CHANCE]
            search = StepSizeSearch(searches.values[k], *searches[1:])
            search.values[STEP_SIZE] = table[k, HOT_STEP_SIZE]
            search.add_acceptance(time, table[k, LOG_RATIO])
            table[k, HOT_STEP_SIZE] = search.values[STEP_SIZE]


class Rungs(NamedTuple):
    """What tuning must know of a ladder."""

    number: int
    acceptance: float | None  # the local sampler's best; None if it has no h
    largest_step: float
    fits_base: bool  # or else ρ is the target's Gaussian part


class LadderAdaptation(Survey):
    """After each stage, the rungs are spaced to swap equally often (Syed and others).

    The cold rung sits out the swaps of the last stage. Its sampler then fits the metric to a mode,
    and not to the gaps between modes, which it will never cross by itself.
    """

    def __init__(
        self, inner: Adaptation, rungs: Rungs, dimension: int, burn_in: int, steps_per_draw: int
    ) -> None:
        settle_from = int(SETTLE_FROM * burn_in)
        search = new_search(1.0, rungs.acceptance, rungs.largest_step, settle_from, burn_in)
        search = search._replace(values=np.tile(search.values, (rungs.number, 1)))
        self.rungs, self.tuner = rungs, RungLearner(inner.learner, search, np.zeros(rungs.number))
        super().__init__(inner, self.tuner, dimension, burn_in, steps_per_draw)

    def begin(self, state: State) -> None:
        if self.rungs.fits_base:
            place_base(ladder_of(state), state.current.x, state.metric.scale)
        fill_rungs(state)

    def review(self, time: int, state: State) -> None:
        ladder, rejections = ladder_of(state), self.tuner.rejections
        betas, steps = ladder.table[:, BETA], ladder.table[:, HOT_STEP_SIZE]
        retemper(ladder, 1 / betas)
        if self.rungs.fits_base and time != self.ends[-1]:  # the last spacing must suit ρ
            spread = np.sqrt(variances(self.stage)[DRAWS, -1])
            place_base(ladder, self.mean(), np.where(spread > 0, spread, state.metric.scale))
        barrier = np.cumsum([0, *(rejections[:-1] / rejections[-1] + LEAST_REJECTION)])
        steps[0] = steps[1] * betas[1]  # so that the cold end has a value to interpolate from
        betas[1:-1], steps[1:-1] = _respaced(barrier, betas), _respaced(barrier, steps)
        np.minimum(steps, self.rungs.largest_step, out=steps)
        retemper(ladder, betas)
        rejections[:] = 0

    def fit(self, time: int, state: State) -> None:
        super().fit(time, state)
        sits_out = self.next_fit(time) == self.ends[-1] and self.rungs.acceptance is not None
        ladder_of(state).turns[LOWEST_PAIR] = sits_out

    def checkpoint_arrays(self) -> list[np.ndarray]:
        return [*super().checkpoint_arrays(), self.tuner.search.values, self.tuner.rejections]


def geometric_betas(rungs: int, hottest: float) -> Floats:
    """From 1 down to the hottest. On a normal, such rungs swap equally often."""
    return np.array([1.0, *_respaced(np.array([0.0, 1.0]), np.array([1, hottest]), rungs), hottest])


def place_base(ladder: Ladder, centre: Floats, spread: Floats) -> None:
    """Make ρ wide beside a cold rung with this centre and these standard deviations."""
    width = np.clip(BASE_WIDTH / math.sqrt(ladder.table[-1, BETA]) * spread, 1e-150, 1e150)
    ladder.centre[:], ladder.precision[:] = centre, 1 / (width * width)


def _respaced(places: Floats, values: Floats, count: int | None = None) -> Floats:
    """Interpolate positive values geometrically, to the inner ones of `count` even places."""
    count = count or len(places)
    wanted = np.arange(1, count - 1) * (places[-1] / (count - 1))
    above, logs = np.searchsorted(places, wanted), log(np.array(values))
    share = (wanted - places[above - 1]) / (places[above] - places[above - 1])
    return exp(logs[above - 1] + share * (logs[above] - logs[above - 1]))
