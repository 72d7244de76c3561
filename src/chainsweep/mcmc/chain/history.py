"""The numbers that a user's sampler monitors, during burn-in, which is when it adapts."""

import math
from typing import Any

import numpy as np

from chainsweep.mcmc.chain.probes import NEVER
from chainsweep.mcmc.chain.trace import Trace
from chainsweep.mcmc.samplers.base import Sampler
from chainsweep.settings import Floats

MOST_TIMES = 1000
WARMUP = "warmup_sample_stats"  # ArviZ's name for such a group


class History:
    """A sampler's statistics at evenly spaced steps of burn-in; none unless they are monitored."""

    def __init__(self, sampler: Sampler, burn_in: int) -> None:
        is_kept = burn_in and any(each.kept_in_burn_in for each in sampler.statistics)
        self.spacing = math.ceil(burn_in / MOST_TIMES) if is_kept else NEVER
        self.names = [each.name for each in sampler.statistics]
        self.values = np.zeros((burn_in // self.spacing, len(self.names)))

    def next_row(self, time: int) -> int:
        return time + self.spacing - time % self.spacing

    def keep(self, time: int, rows: Trace) -> None:
        """Take the statistics of the rows that were written in the steps after `time`."""
        first, count = time // self.spacing, self.values.shape[1]
        if len(rows.lp):
            self.values[first : first + len(rows.lp)] = rows.values[:, -count:]

    def arrays(self) -> dict[str, Floats]:
        """By their paths in a stored run. `draw` counts the steps of burn-in from 0."""
        if not self.values.size:
            return {}
        draws: Any = self.spacing * np.arange(1, len(self.values) + 1) - 1
        named = {"draw": draws, **dict(zip(self.names, self.values.T, strict=True))}
        return {f"{WARMUP}/{name}": values for name, values in named.items()}
