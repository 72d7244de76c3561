"""Tune tempering's ladder: the rungs' β, each hot rung's h, and the Gaussian ρ."""

import math
from typing import NamedTuple

import numpy as np

from chainsweep.compiler.jit import kernel
from chainsweep.compiler.simd.elementary import exp, log
from chainsweep.mcmc.adaptation.base import Boundary
from chainsweep.mcmc.adaptation.from_draws import DrawsTuner
from chainsweep.mcmc.adaptation.step_size import (
    STEP_SIZE,
    SearchSchedule,
    StepSizeSearch,
    new_search,
)
from chainsweep.mcmc.adaptation.window import DRAWS, WHOLE
from chainsweep.mcmc.ladder import (
    BETA,
    HOT_STEP_SIZE,
    LOG_RATIO,
    LOWEST_PAIR,
    SWAP_CHANCE,
    Ladder,
    fill_rungs,
    retemper,
)
from chainsweep.mcmc.state import Outcome, State
from chainsweep.settings import Floats

BASE_WIDTH = 3.0  # ρ is this many times as wide as the hottest rung of a normal would be
SETTLE_FROM = 0.9  # of the burn-in; the ladder is final a little before
LEAST_REJECTION = 1e-3  # is added to each pair's, so that no two rungs coincide
STEP_COUNT = -1  # the entry of `rejections` that follows those of the pairs


@kernel
class RungObserver(NamedTuple):
    searches: Floats  # the `values` of a search for h, in a row for each rung
    schedule: SearchSchedule
    rejections: Floats  # each pair's summed chance of rejecting a swap, since the last fit

    def observe(self, time: int, state: State, outcome: Outcome) -> None:
        table = state.ladder.table
        self.rejections[STEP_COUNT] += 1.0
        for k in range(1, len(table)):
            self.rejections[k - 1] += 1.0 - table[k, SWAP_CHANCE]
            search = StepSizeSearch(self.searches[k], self.schedule)
            search.values[STEP_SIZE] = table[k, HOT_STEP_SIZE]
            search.add_acceptance(time, table[k, LOG_RATIO])
            table[k, HOT_STEP_SIZE] = search.values[STEP_SIZE]


class LadderTuner(DrawsTuner):
    """After each window, the rungs are spaced to swap equally often (Syed and others).

    The cold rung takes no part in the swaps of the last window. Its sampler then fits the metric to
    one mode, and not to the gaps between modes, which it will never cross by itself.

    `acceptance` is the local sampler's best rate, or None if it has no h. Unless it `fits_base`, ρ
    stays the target's Gaussian part.
    """

    def __init__(
        self,
        dimension: int,
        rungs: int,
        burn_in: int,
        acceptance: float | None,
        largest_step: float,
        fits_base: bool,
    ) -> None:
        super().__init__(dimension)
        self.acceptance, self.largest_step, self.fits_base = acceptance, largest_step, fits_base
        search = new_search(1.0, acceptance, largest_step, int(SETTLE_FROM * burn_in), burn_in)
        searches, self.rejections = np.tile(search.values, (rungs, 1)), np.zeros(rungs)
        self.observers.append(RungObserver(searches, search.schedule, self.rejections))
        self.arrays += [searches, self.rejections]

    def fit(self, boundary: Boundary, state: State) -> None:
        if boundary.is_first:  # the metric's tuner may have moved the chain uphill
            if self.fits_base:
                place_base(state.ladder, state.current.x, state.metric.scale)
            fill_rungs(state)
        elif self.has_draws:
            self._respace(boundary, state)
        leaves_out_cold = boundary.windows_left == 1 and self.acceptance is not None
        state.ladder.turns[LOWEST_PAIR] = leaves_out_cold

    def _respace(self, boundary: Boundary, state: State) -> None:
        ladder, rejections = state.ladder, self.rejections
        betas, steps = ladder.table[:, BETA], ladder.table[:, HOT_STEP_SIZE]
        retemper(ladder, 1 / betas)
        if self.fits_base and boundary.windows_left:  # the last spacing must suit ρ
            spread = np.sqrt(self.window.variances[DRAWS, WHOLE])
            place_base(ladder, self.mean(), np.where(spread > 0, spread, state.metric.scale))
        rates = rejections[:STEP_COUNT] / rejections[STEP_COUNT]
        barrier = np.cumsum([0, *(rates + LEAST_REJECTION)])
        steps[0] = steps[1] * betas[1]  # so that the cold end has a value to interpolate from
        betas[1:-1], steps[1:-1] = _respaced(barrier, betas), _respaced(barrier, steps)
        np.minimum(steps, self.largest_step, out=steps)
        retemper(ladder, betas)
        rejections[:] = 0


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
