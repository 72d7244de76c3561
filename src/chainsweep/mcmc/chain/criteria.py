"""Checking the criteria at every state of a chain, without counting that as the sampler's time.

A verdict can change only when the chain moves. A check may take less time than reading a clock,
so the states moved to wait in a queue, and a whole queue is checked and timed at once.
"""

from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from chainsweep.compiler.clock import cpu_nanoseconds
from chainsweep.compiler.jit import kernel
from chainsweep.compiler.simd.vectors import copy, zeros
from chainsweep.diagnostics.hits import Hits, new_hits
from chainsweep.mcmc.chain.observers import Absent
from chainsweep.mcmc.chain.run import Setup
from chainsweep.mcmc.protocols import Density, Feature, OwnFunctions, Rays
from chainsweep.mcmc.targets.radial import steepness
from chainsweep.settings import Floats

QUEUE_STATES, QUEUE_ENTRIES = 256, 16_384  # few enough to stay in the CPU's cache


@kernel
class CriterionTracker(NamedTuple):
    levels: Floats  # of the radial criteria; 0 marks the user's own
    rays: Rays
    user_criterion: OwnFunctions
    hits: Hits
    queue: Floats
    times: NDArray[np.int64]  # of the states in the queue
    queued: NDArray[np.int64]
    nanoseconds: NDArray[np.int64]  # one number: the time spent checking
    clock_scratch: NDArray[np.int64]

    def enqueue(self, x: Floats, time: int) -> bool:
        """Return whether the queue is now full."""
        if len(self.levels) == 0:
            return False
        at = self.queued[0]
        copy(self.queue[at], x)
        self.times[at], self.queued[0] = time, at + 1
        return at + 1 == len(self.queue)

    def check_queue(self) -> None:
        self.nanoseconds[0] -= cpu_nanoseconds(self.clock_scratch)
        for at in range(self.queued[0]):
            x = self.queue[at]
            ray = self.rays.ray(x)
            for criterion in range(len(self.levels)):
                if self.levels[criterion] > 0:
                    holds = steepness(self.rays, ray, x, 1 / self.levels[criterion]) <= len(x) - 1
                else:
                    holds = self.user_criterion.passes(x)
                self.hits.note(criterion, self.times[at], holds)
        self.queued[0] = 0
        self.nanoseconds[0] += cpu_nanoseconds(self.clock_scratch)


def new_tracker(setup: Setup, density: Density) -> CriterionTracker:
    target = setup.target
    room = min(QUEUE_ENTRIES // target.dimension + 1, QUEUE_STATES)
    return CriterionTracker(
        levels=np.array(setup.levels, float),
        # This follows the target, not the criteria, so that changing them compiles nothing.
        rays=cast(Rays, density) if target.offers(Feature.LOG_CONCAVE) else Absent(),
        user_criterion=cast(OwnFunctions, density) if 0 in setup.levels else Absent(),
        hits=new_hits([criterion.window for criterion in setup.criteria], setup.burn_in),
        queue=zeros(room, target.dimension),
        times=np.zeros(room, np.int64),
        queued=np.zeros(1, np.int64),
        nanoseconds=np.zeros(1, np.int64),
        clock_scratch=np.zeros(2, np.int64),
    )
