"""Tune how far NUTS, MALT, MAMS and MCLMC travel before their momentum is forgotten.

For the last three that follows from the target's width: its largest standard deviation, which takes
longest to cross.
"""

import math
from typing import NamedTuple

import numpy as np

from chainsweep.compiler.jit import kernel
from chainsweep.compiler.simd.elementary import exp
from chainsweep.mcmc.adaptation.base import Boundary, Tuner
from chainsweep.mcmc.adaptation.from_draws import DrawsTuner
from chainsweep.mcmc.adaptation.step_size import StepSizeSearch
from chainsweep.mcmc.adaptation.window import DRAWS, WHOLE
from chainsweep.mcmc.state import Outcome, State
from chainsweep.settings import Floats

LEAPFROGS, PERSISTENCE, WIDTH, LIMIT = range(4)  # the entries of a plan; LIMIT caps LEAPFROGS
DURATION = 2.0  # in widths; on a normal this balances the mixing of x and of x²
FIRST_LIMIT, MOST_LEAPFROGS = 4, 1024
ESCAPING = 0.05  # the share of paths that may leave the support before they stop growing

USUAL_TIME = 3.0  # the autocorrelation time at which a MAMS path is long enough
LONGEST = 4.0  # such a path, in crossings

FIRST_DEPTH, FIRST_STEPS = 3, 50  # after these, the depth grows by one whenever the time doubles
SHALLOW_UNTIL = 0.25  # of the burn-in


@kernel
class PathRule(NamedTuple):
    """MALT's keys. A negative one is `auto`."""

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
    plan = np.zeros(4)
    plan[WIDTH], plan[LIMIT] = 1.0, MOST_LEAPFROGS
    rule.fill_plan(plan, h)
    return plan


@kernel
class PathObserver(NamedTuple):
    """It keeps the plan in line with a changing h."""

    search: StepSizeSearch
    rule: PathRule
    escapes: Floats  # how many paths of this window left the support

    def observe(self, time: int, state: State, outcome: Outcome) -> None:
        self.escapes[0] += outcome.log_ratio == -math.inf and not outcome.diverged
        self.rule.fill_plan(state.memory.plan, self.search.step_size())


class PathLengthTuner(DrawsTuner):
    """Paths may only double from one window to the next, since early ones overstate the width.

    They stop growing where they run into walls, since no h gets such a path accepted.
    """

    def __init__(self, dimension: int, search: StepSizeSearch, rule: PathRule) -> None:
        super().__init__(dimension)
        self.escapes = np.zeros(1)
        self.observers.append(PathObserver(search, rule, self.escapes))
        self.arrays.append(self.escapes)

    def fit(self, boundary: Boundary, state: State) -> None:
        plan = state.memory.plan
        if boundary.is_first and boundary.windows_left > 2:
            plan[LIMIT] = FIRST_LIMIT
        if not self.has_draws:
            return
        plan[WIDTH] = self.widest(state.metric, otherwise=plan[WIDTH])
        if self.escapes[0] > ESCAPING * self.window.length:
            plan[LIMIT] = plan[LEAPFROGS]
        elif boundary.windows_left == 0:
            plan[LIMIT] = MOST_LEAPFROGS
        else:
            plan[LIMIT] = min(max(2 * plan[LEAPFROGS], FIRST_LIMIT), MOST_LEAPFROGS)
        self.escapes[0] = 0


class DecoherenceTuner(DrawsTuner):
    """√d times the width is the damping under which x² mixes fastest on a normal's widest axis."""

    def fit(self, boundary: Boundary, state: State) -> None:
        if self.has_draws:
            length, root_d = state.memory.decoherence, math.sqrt(len(state.current.x))
            length[0] = root_d * self.widest(state.metric, otherwise=length[0] / root_d)


class MeanPathTuner(DrawsTuner):
    """MAMS's mean path is √d times the width, which on a normal mixes x and x² alike.

    Where the draws stay correlated for longer than on a normal, as along a curved ridge, the path
    is stretched to suit. Early in burn-in its steps are limited, as NUTS's are.
    """

    def __init__(self, dimension: int, burn_in: int) -> None:
        super().__init__(dimension)
        self.shallow_until = SHALLOW_UNTIL * burn_in

    def fit(self, boundary: Boundary, state: State) -> None:
        path, root_d = state.memory.path, math.sqrt(len(state.current.x))
        shallow = 2 ** (FIRST_DEPTH + (boundary.time // FIRST_STEPS).bit_length())
        path[1] = (
            min(shallow, MOST_LEAPFROGS) if boundary.time < self.shallow_until else MOST_LEAPFROGS
        )
        if self.has_draws:
            crossing = root_d * self.widest(state.metric, otherwise=path[0] / root_d)
            variances = self.window.variances[DRAWS, WHOLE]
            jumps = self.window.jumps / self.window.length
            # Of a chain that forgets as an autoregression does.
            slowest = np.max(4 * variances / jumps - 1, where=jumps > 0, initial=1)
            stretch = min((slowest / USUAL_TIME) ** 0.25, 2.0)
            path[0] = min(max(crossing, path[0] * stretch), LONGEST * crossing)


class TreeDepthTuner(Tuner):
    """Keeps NUTS's trees shallow early in burn-in, while the metric is being learnt.

    Under a poor metric a path takes a thousand leapfrogs, and tells little more than one of ten.
    """

    def __init__(self, burn_in: int, max_depth: int) -> None:
        super().__init__()
        self.shallow_until, self.max_depth = SHALLOW_UNTIL * burn_in, max_depth

    def fit(self, boundary: Boundary, state: State) -> None:
        shallow = min(FIRST_DEPTH + (boundary.time // FIRST_STEPS).bit_length(), self.max_depth)
        is_early = boundary.time < self.shallow_until
        state.memory.max_depth[:] = shallow if is_early else self.max_depth
