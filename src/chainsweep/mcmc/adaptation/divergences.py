"""On a divergence, aim at a higher acceptance rate, as a user of NUTS would do by hand."""

from typing import NamedTuple

from chainsweep.compiler.jit import kernel
from chainsweep.mcmc.adaptation.base import Tuner
from chainsweep.mcmc.adaptation.step_size import TARGET_ACCEPTANCE, StepSizeSearch
from chainsweep.mcmc.state import Outcome, State

USUAL_TARGET, HIGHEST_TARGET = 0.8, 0.98  # a target that the user set outside these is left alone
RAISE_BY = 0.5  # the share of the way to HIGHEST_TARGET that each divergence moves the target
IGNORED_UNTIL = 0.25  # of the burn-in; earlier divergences only show that the metric is poor


@kernel
class DivergenceObserver(NamedTuple):
    search: StepSizeSearch
    ignored_until: int

    def observe(self, time: int, state: State, outcome: Outcome) -> None:
        target = self.search.values[TARGET_ACCEPTANCE]
        is_adjustable = time > self.ignored_until and USUAL_TARGET <= target < HIGHEST_TARGET
        if outcome.diverged and is_adjustable:
            self.search.values[TARGET_ACCEPTANCE] += RAISE_BY * (HIGHEST_TARGET - target)


def tuner_avoiding_divergences(search: StepSizeSearch, burn_in: int) -> Tuner:
    return Tuner(DivergenceObserver(search, int(IGNORED_UNTIL * burn_in)), search)
