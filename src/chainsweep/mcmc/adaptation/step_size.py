"""`h: auto`: after each step of burn-in, multiply h by exp(gain × (acceptance - target))."""

import math
from typing import NamedTuple

import numpy as np

from chainsweep.compiler.jit import kernel
from chainsweep.compiler.simd.elementary import exp, log
from chainsweep.settings import Floats

STEP_SIZE, TARGET_ACCEPTANCE, STREAK, ACCEPTANCE_SUM, LOG_STEP_SUM, AVERAGED = range(6)
SMALLEST, LARGEST = 1e-300, 1e100
LARGEST_CHANGE = 2.0  # of log h in one step, or it could leap the range in which a chain moves
SEARCH_GAIN, SETTLING_GAIN = 0.1, 0.04
MOST_CHANGES = 10_000  # a longer burn-in pools its steps, since a change may cost more than one
SETTLING_STEPS = 200  # with more than these to settle in, the gain is lower still


@kernel
class StepSizeSearch(NamedTuple):
    """It searches with a high gain, then settles with a low one and freezes the geometric mean."""

    values: Floats
    largest: float
    settling_gain: float
    window: int  # steps between changes
    settle_from: int  # these three are times
    average_from: int
    freeze_at: int  # 0 if h is fixed

    def add_acceptance(self, time: int, log_ratio: float) -> None:
        if time > self.freeze_at:
            return
        values, gain = self.values, self.settling_gain
        target = values[TARGET_ACCEPTANCE]
        values[ACCEPTANCE_SUM] += exp(min(log_ratio, 0.0))
        if (self.freeze_at - time) % self.window:
            return
        excess, values[ACCEPTANCE_SUM] = values[ACCEPTANCE_SUM] / self.window - target, 0.0
        if time <= self.settle_from:  # a streak of errors of one sign means that h is far off
            streak = values[STREAK] = excess + values[STREAK] * (excess * values[STREAK] > 0)
            gain = SEARCH_GAIN * max(1.0, 0.25 * streak * streak)
        gain /= math.sqrt(target * (1.0 - target))  # the noise of one acceptance
        change = min(max(gain * excess, -LARGEST_CHANGE), LARGEST_CHANGE)
        h = min(max(values[STEP_SIZE] * exp(change), SMALLEST), self.largest)
        if time > self.average_from:
            values[LOG_STEP_SUM] += log(h)
            values[AVERAGED] += 1
            if time == self.freeze_at:
                h = min(exp(values[LOG_STEP_SUM] / values[AVERAGED]), self.largest)
        values[STEP_SIZE] = h


def new_search(
    step_size: float,
    target_acceptance: float | None,
    largest: float,
    settle_from: int,
    freeze_at: int,
) -> StepSizeSearch:
    """Start from `step_size`, and keep it if there is no target acceptance rate."""
    settling, window = max(freeze_at - settle_from, 1), max(freeze_at // MOST_CHANGES, 1)
    return StepSizeSearch(
        values=np.array([step_size, target_acceptance or 0.0, 0.0, 0.0, 0.0, 0.0]),
        largest=min(largest, LARGEST),
        settling_gain=SETTLING_GAIN * math.sqrt(min(SETTLING_STEPS * window / settling, 1.0)),
        window=window,
        settle_from=settle_from,
        average_from=settle_from + settling // 5,
        freeze_at=freeze_at if target_acceptance else 0,
    )
