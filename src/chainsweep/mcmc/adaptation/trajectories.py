"""What MALT adds to tuning: the length and the friction of its paths.

Both follow from the target's widest standard deviation, which is the slowest thing to cross.
"""

import math
from typing import NamedTuple

import numpy as np

from chainsweep.compiler.jit import kernel
from chainsweep.compiler.simd.elementary import exp
from chainsweep.mcmc.adaptation.paths import SHALLOW_UNTIL, WaryLearner
from chainsweep.mcmc.adaptation.survey import Survey
from chainsweep.mcmc.adaptation.windowed import WindowedAdaptation
from chainsweep.mcmc.state import Outcome, State
from chainsweep.settings import Floats

LEAPFROGS, PERSISTENCE, WIDTH, LIMIT = range(4)  # of the plan, which the state's memory holds
DURATION = 2.0  # in widths; on a normal this balances the mixing of x and of x²
FIRST_LIMIT, MOST_LEAPFROGS = 4, 1024
ESCAPING = 0.05  # the share of paths that may leave the support before they stop growing


@kernel
class PathRule(NamedTuple):
    """The user's keys. A negative one is `auto`."""

    leapfrogs: int
    friction: float

    def fill_plan(self, plan: Floats, h: float) -> None:
        length = math.sqrt(h)
        fitting = math.ceil(min(DURATION * plan[WIDTH] / length, plan[LIMIT]))
        plan[LEAPFROGS] = fitting if self.leapfrogs < 0 else self.leapfrogs
        friction = 1.0 / plan[WIDTH] if self.friction < 0 else self.friction
        plan[PERSISTENCE] = exp(-friction * length)


def new_plan(rule: PathRule, h: float) -> Floats:
    """The plan for a target of unit width, by a rule and at a step size."""
    plan = np.array([0.0, 0.0, 1.0, MOST_LEAPFROGS])
    rule.fill_plan(plan, h)
    return plan


@kernel
class PlanningLearner(NamedTuple):
    """It keeps the plan in line with a changing h."""

    inner: WaryLearner
    rule: PathRule
    escapes: Floats  # how many paths of this stage left the support

    def step_size(self) -> float:
        return self.inner.step_size()

    def observe(self, time: int, state: State, outcome: Outcome) -> None:
        self.inner.observe(time, state, outcome)
        self.escapes[0] += outcome.log_ratio == -math.inf and not outcome.statistics[0]
        self.rule.fill_plan(state.memory[0], self.inner.step_size())


class TrajectoryAdaptation(Survey):
    """Paths may double from one stage to the next, since early stages overstate the width.

    They may not where they run into walls. No h is small enough to get such a path accepted.
    """

    def __init__(
        self,
        inner: WindowedAdaptation,
        rule: PathRule,
        dimension: int,
        burn_in: int,
        steps_per_draw: int,
    ) -> None:
        wary = WaryLearner(inner.learner, int(SHALLOW_UNTIL * burn_in))
        self.planner = PlanningLearner(wary, rule, np.zeros(1))
        super().__init__(inner, self.planner, dimension, burn_in, steps_per_draw)

    def begin(self, state: State) -> None:
        if len(self.ends) > 3:
            state.memory[0][LIMIT] = FIRST_LIMIT

    def review(self, time: int, state: State) -> None:
        plan, escapes = state.memory[0], self.planner.escapes
        plan[WIDTH] = self.widest(state.metric, plan[WIDTH])
        if escapes[0] > ESCAPING * (time - self.ends[self.ends.index(time) - 1]):
            plan[LIMIT] = plan[LEAPFROGS]
        elif time == self.ends[-1]:
            plan[LIMIT] = MOST_LEAPFROGS
        else:
            plan[LIMIT] = min(max(2 * plan[LEAPFROGS], FIRST_LIMIT), MOST_LEAPFROGS)
        escapes[0] = 0

    def checkpoint_arrays(self) -> list[np.ndarray]:
        return [*super().checkpoint_arrays(), self.planner.escapes]
