"""Tuning with no Metropolis test: h is set by the variance of a step's energy error.

That variance bounds the bias on a normal, whatever the dimension (Robnik, Cohn-Gordon and Seljak).
With r for the squared error over the variance wanted, the usual search for h is given exp(-c r) as
a step's acceptance. For a normal error of the right size, its mean is 1/√(1 + 2c).
"""

import math
from typing import NamedTuple

import numpy as np

from chainsweep.compiler.jit import inline, kernel
from chainsweep.mcmc.adaptation.base import Tuner
from chainsweep.mcmc.adaptation.step_size import TARGET_ACCEPTANCE, StepSizeSearch
from chainsweep.mcmc.state import Outcome, State
from chainsweep.settings import Floats

# No error counts for more than r = 1/c. A large c finds h sooner; a small one weighs rare errors.
EARLY_C, LATE_C = 0.2, 0.01
EARLY_UNTIL = 0.25  # of the burn-in
CLIMBING_ERROR = 0.1  # early on, this share of a rise in the log density is allowed as error too
WALL = 4.0  # the r of a step that left the support, so that at most a quarter of them do


@inline
def pseudo_acceptance_rate(c: float) -> float:
    return 1.0 / math.sqrt(1.0 + 2.0 * c)


@kernel
class EnergyErrorObserver(NamedTuple):
    search: StepSizeSearch
    variance: float  # wanted, per dimension
    early_until: int
    latest_lp: Floats

    def observe(self, time: int, state: State, outcome: Outcome) -> None:
        lp, d = state.current.lp[0], len(state.current.x)
        c, allowed = LATE_C, self.variance
        if time <= self.early_until:  # or the way in from a far start would take tiny steps
            excused = CLIMBING_ERROR * min(max(lp - self.latest_lp[0], 0.0), 1e100)
            c, allowed = EARLY_C, allowed + excused * excused / d
        if outcome.accepted:  # the energy error is minus the log ratio
            r = outcome.log_ratio * outcome.log_ratio / d / allowed
        else:
            r = math.inf if outcome.diverged else WALL
        self.latest_lp[0], self.search.values[TARGET_ACCEPTANCE] = lp, pseudo_acceptance_rate(c)
        self.search.add_acceptance(time, -c * r)


def energy_error_tuner(search: StepSizeSearch, variance: float, burn_in: int) -> Tuner:
    latest_lp = np.full(1, math.inf)
    observer = EnergyErrorObserver(search, variance, int(EARLY_UNTIL * burn_in), latest_lp)
    return Tuner(observer, arrays=[latest_lp])
