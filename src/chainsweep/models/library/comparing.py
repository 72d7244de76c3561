"""Compare a traced model with the library that defines it, in its value and its gradient.

The two may differ by a constant. It is measured at the *anchor*: the highest point that is known.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np

from chainsweep.compiler.function import CompiledFunction
from chainsweep.models.support import spaced
from chainsweep.settings import Floats
from chainsweep.usercode.calling.hangs import progress
from chainsweep.usercode.compiling.comparison import Comparison, compared

TRIAL_SCALES = (0.1, 0.5, 1.0, 2.0)
# No chain goes this far below a log density that was seen. Typical points lie deeper as d grows.
DEEP, DEEPER_BY_COORDINATE = 700.0, 10.0
PROBES, STRETCH = 3, 4.0  # states that are moved outwards, both ways, and by what factor
MOST_STATES = 1000
OF_DEPTH = 1e-4  # an error of this share of the way below the anchor may be a singular matrix's
ROUGH_GRADIENT, NUDGE = 1e-4, 1e-5  # relative: a tolerance, and the step of a difference quotient
SOLVER_VALUE, SOLVER_GRADIENT = 1e-3, 2e-2  # relative; a library's solvers cannot be made sharper

Mismatch = tuple[Floats, Comparison]


def trial_points(dimension: int) -> Floats:
    uniform = np.random.default_rng(0).uniform(-1, 1, (len(TRIAL_SCALES), dimension))
    return uniform * np.array(TRIAL_SCALES)[:, None]


def is_negligible(lp: float, highest: float, dimension: int) -> bool:
    return lp < highest - DEEP - DEEPER_BY_COORDINATE * dimension


@dataclass
class LibraryComparer:
    library: CompiledFunction
    traced: CompiledFunction
    has_solver: bool

    @np.errstate(all="ignore")
    def at(self, points: Iterable[Floats], states: Floats | None = None) -> Mismatch | None:
        """The first mismatch that matters. See `Model.compare`.

        Far out, a library may reject a point only because a number has overflowed, and so may a
        solver. So where that is all, a chain's own states decide.
        """
        trials = trial_points(self.library.inputs)
        anchor = self._anchor([*trials, *([] if states is None else states[-1:])])
        is_doubtful = False
        for x in points:
            if found := self._mismatch(x, anchor):
                if not self._is_rejected(found[1]):
                    return found
                is_doubtful = True
        if states is None:
            return None
        centre = states.mean(axis=0)
        steps = STRETCH * (spaced(states, PROBES) - centre)
        probes = [*trials, *(centre + steps), *(centre - steps)]
        if is_doubtful or any(self._mismatch(x, anchor, is_anywhere=True) for x in probes):
            among = (self._mismatch(x, anchor) for x in self._suspects(states, anchor))
            return next(filter(None, among), None)
        return None

    @np.errstate(all="ignore")
    def at_trial_points(self) -> Mismatch | None:
        """Those far below the anchor count only if none agrees, which is no accident."""
        anchor = self._anchor(trials := trial_points(self.library.inputs))
        found = [self._mismatch(x, anchor, is_anywhere=True) for x in trials]
        firm = [each for each in found if each and not self._is_rejected(each[1])]
        return firm[0] if len(firm) >= len(trials) - 1 else self.at(x for x, _ in firm)

    def _is_rejected(self, found: Comparison) -> bool:
        """Whether the library has no number for what differs, or our solver may have given up."""
        sides = [found.python, *[found.compiled] * self.has_solver]
        return any(at is not None and not math.isfinite(at[found.wrong or 0]) for at in sides)

    def _anchor(self, points: Iterable[Floats]) -> tuple[float, float]:
        """The log density there by the library, and by traced code."""
        pairs = [(self.library.log_density(x), self.traced.log_density(x)) for x in points]
        return max((pair for pair in pairs if np.isfinite(pair).all()), default=(math.nan,) * 2)

    def _suspects(self, states: Floats, anchor: tuple[float, float]) -> Iterable[Floats]:
        """Values alone are quicker to compare."""
        for x in spaced(states, MOST_STATES):
            progress()
            gap = self.library.log_density(x) - self.traced.log_density(x) - (anchor[0] - anchor[1])
            if not abs(gap) < self._tolerance(anchor, np.zeros(2))[0]:
                yield x

    def _mismatch(
        self, x: Floats, anchor: tuple[float, float], is_anywhere: bool = False
    ) -> Mismatch | None:
        progress()
        library = partial(_answer, self.library, anchor[0])
        traced = partial(_answer, self.traced, anchor[1])
        sizes = np.where(x == 0, 1.0, abs(x))
        found = compared(library, traced, x, sizes, partial(self._tolerance, anchor))
        if found.wrong is None or self._is_library_rough(x, found):
            return None
        depth = np.fmax(found.python, found.compiled)[0]  # type: ignore[arg-type]
        return (x, found) if is_anywhere or not is_negligible(depth, 0, len(x)) else None

    def _is_library_rough(self, x: Floats, found: Comparison) -> bool:
        """Whether its own values side with our slope. Stan's of `normal_lcdf` is approximate."""
        if not found.wrong or found.python is None or found.compiled is None:
            return False
        step = np.where(np.arange(len(x)) == found.wrong - 1, NUDGE * np.fmax(abs(x), 1), 0.0)
        rise = self.library.log_density(x + step) - self.library.log_density(x - step)
        slope = rise / 2 / step.sum()
        return abs(found.compiled[found.wrong] - slope) < abs(found.python[found.wrong] - slope)

    def _tolerance(self, anchor: tuple[float, float], answer: Floats) -> Floats:
        sizes = np.where(np.isfinite(answer), abs(answer), 0.0)
        level, steepest = np.fmax(np.max(np.abs(anchor)), 0), sizes[1:].max()
        if self.has_solver:
            value = SOLVER_VALUE * (20 + sizes[0] + level)
            return np.r_[value, np.full(len(answer) - 1, SOLVER_GRADIENT * (steepest + 10))]
        value = 1e-4 + OF_DEPTH * sizes[0] + 1e-11 * level
        return np.r_[value, ROUGH_GRADIENT * (sizes[1:] + 0.1) + 1e-9 * steepest]


def _answer(function: CompiledFunction, anchor: float, x: Floats) -> Floats:
    """The log density above the anchor's, and then the gradient. A NaN counts as -inf."""
    lp = function.value_and_grad(x, grad := np.empty(len(x)))
    if not math.isfinite(lp):
        return np.r_[-math.inf, np.zeros(len(x))]
    return np.r_[0.0 if math.isnan(anchor) else lp - anchor, grad]
