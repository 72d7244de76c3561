"""`h: auto`: after each step of burn-in, multiply h by exp(gain × (acceptance - target)).

This is Robbins and Monro's stochastic approximation. The gain is high at first, so that h is found
from any distance, and then low. At the end h is frozen at its geometric mean over the last steps.
"""

import math
from typing import NamedTuple

import numpy as np

from chainsweep.compiler.jit import kernel
from chainsweep.compiler.simd.elementary import exp, log
from chainsweep.mcmc.state import Outcome, State
from chainsweep.settings import Floats

# The entries of `StepSizeSearch.values`. STREAK is the sum of the latest errors of one sign.
STEP_SIZE, TARGET_ACCEPTANCE, STREAK, ACCEPTANCE_SUM, LOG_STEP_SUM, AVERAGED = range(6)
SMALLEST, LARGEST = 1e-300, 1e100
LARGEST_CHANGE = 2.0  # of log h in one step, or h could jump over the range in which a chain moves
SEARCH_GAIN, SETTLING_GAIN = 0.1, 0.04
MOST_CHANGES = 10_000  # a longer burn-in pools its steps, since a change may cost more than a step
SETTLING_STEPS = 200  # with more than these to settle in, the gain is lower still

USUAL_TARGET, HIGHEST_TARGET = 0.8, 0.98  # a target that the user set outside these is left alone
RAISE_BY = 0.5  # the share of the way to HIGHEST_TARGET that each divergence moves the target
IGNORED_UNTIL = 0.25  # of the burn-in; earlier divergences only show that the metric is poor


class SearchSchedule(NamedTuple):
    largest: float  # h
    settling_gain: float
    pooled: int  # steps between changes
    settle_from: int  # these three are times
    average_from: int
    freeze_at: int  # 0 if h is fixed


@kernel
class StepSizeSearch(NamedTuple):
    values: Floats
    schedule: SearchSchedule

    def step_size(self) -> float:
        return self.values[STEP_SIZE]

    def observe(self, time: int, state: State, outcome: Outcome) -> None:
        self.add_acceptance(time, outcome.log_ratio)

    def add_acceptance(self, time: int, log_ratio: float) -> None:
        values, schedule = self.values, self.schedule
        if time > schedule.freeze_at:
            return
        target, gain = values[TARGET_ACCEPTANCE], schedule.settling_gain
        values[ACCEPTANCE_SUM] += exp(min(log_ratio, 0.0))
        if (schedule.freeze_at - time) % schedule.pooled:
            return
        excess, values[ACCEPTANCE_SUM] = values[ACCEPTANCE_SUM] / schedule.pooled - target, 0.0
        if time <= schedule.settle_from:  # a streak of errors of one sign means that h is far off
            streak = values[STREAK] = excess + values[STREAK] * (excess * values[STREAK] > 0)
            gain = SEARCH_GAIN * max(1.0, 0.25 * streak * streak)
        gain /= math.sqrt(target * (1.0 - target))  # the standard deviation of one acceptance
        change = min(max(gain * excess, -LARGEST_CHANGE), LARGEST_CHANGE)
        h = min(max(values[STEP_SIZE] * exp(change), SMALLEST), schedule.largest)
        if time > schedule.average_from:
            values[LOG_STEP_SUM] += log(h)
            values[AVERAGED] += 1
            if time == schedule.freeze_at:
                h = min(exp(values[LOG_STEP_SUM] / values[AVERAGED]), schedule.largest)
        values[STEP_SIZE] = h


def new_search(
    step_size: float,
    target_acceptance: float | None,
    largest: float,
    settle_from: int,
    freeze_at: int,
) -> StepSizeSearch:
    """Start from `step_size`, and keep it if there is no target acceptance rate."""
    settling, pooled = max(freeze_at - settle_from, 1), max(freeze_at // MOST_CHANGES, 1)
    schedule = SearchSchedule(
        largest=min(largest, LARGEST),
        settling_gain=SETTLING_GAIN * math.sqrt(min(SETTLING_STEPS * pooled / settling, 1.0)),
        pooled=pooled,
        settle_from=settle_from,
        average_from=settle_from + settling // 5,
        freeze_at=freeze_at if target_acceptance else 0,
    )
    values = np.zeros(6)
    values[STEP_SIZE], values[TARGET_ACCEPTANCE] = step_size, target_acceptance or 0.0
    return StepSizeSearch(values, schedule)


@kernel
class DivergenceObserver(NamedTuple):
    """On a divergence, aim at a higher acceptance rate, as a user of NUTS would do by hand."""

    search: StepSizeSearch
    burn_in: int

    def observe(self, time: int, state: State, outcome: Outcome) -> None:
        target = self.search.values[TARGET_ACCEPTANCE]
        is_late = time > IGNORED_UNTIL * self.burn_in
        if outcome.diverged and is_late and USUAL_TARGET <= target < HIGHEST_TARGET:
            self.search.values[TARGET_ACCEPTANCE] += RAISE_BY * (HIGHEST_TARGET - target)
