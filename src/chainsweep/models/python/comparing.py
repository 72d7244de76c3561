"""Compare a model's compiled functions with plain Python, and say where they differ."""

import math
import traceback
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from chainsweep.compiler.function import CompiledFunction
from chainsweep.compiler.recording import Recording
from chainsweep.errors import ChainError
from chainsweep.models.parameters.constraints import rounding_of_values
from chainsweep.models.python.functions import DENSITY, entries
from chainsweep.models.python.trials import Answers, Trials, is_finite
from chainsweep.models.support import spaced
from chainsweep.settings import Floats
from chainsweep.usercode.calling.faults import NumericalError
from chainsweep.usercode.calling.function import outcome_or_none
from chainsweep.usercode.calling.hangs import progress
from chainsweep.usercode.calling.marshalling import read_only
from chainsweep.usercode.compiling.comparison import (
    Answer,
    Comparison,
    compared,
    fractional,
    log_rounding,
    rounding,
)
from chainsweep.usercode.compiling.fallback import TRACER, Routed
from chainsweep.usercode.compiling.lost_tails import is_lost_tail
from chainsweep.usercode.compiling.solver_error import (
    LESS_SHARP,
    SHARP,
    NoAnswer,
    sharpened_code,
    sharpened_python,
)
from chainsweep.usercode.inspection.libraries import in_library

# No chain goes this far below a log density that was seen. Typical points lie deeper as d grows.
DEEP, DEEPER_BY_COORDINATE = 700.0, 10.0
RARE = 0.002  # the share of a chain's states at which Python may refuse a number, to no effect
PROBES, STRETCH = 6, 4.0  # states that are moved outwards, both ways, and by what factor
MOST_STATES = 1000
COARSE = 2**26  # enlarges the nudges to those of float32, in which a library may work

Functions = Mapping[str, Routed[CompiledFunction]]


class Mismatch(NamedTuple):
    name: str
    route: str
    x: Floats
    found: Comparison
    compiled: Floats | None  # the whole answer as it was given, where `found` has -inf for a NaN

    def may_be_harmless(self, is_everywhere: bool = False) -> bool:
        """Far out, Python's density may underflow, lose digits or refuse a matrix, to no effect.

        Unless compiled code understates the density, so that chains keep away, a chain's own
        states will show whether it matters.
        """
        if self.name != DENSITY or self.found.python is None or self.found.compiled is None:
            return False
        python, compiled = self.found.python[0], self.found.compiled[0]
        may_wait = self.route == TRACER and not is_everywhere
        return bool(python == -math.inf or (may_wait and compiled > python - 1))


@dataclass
class Comparer:
    trials: Trials
    solving: Mapping[str, Recording]  # those of its recordings that have a solver

    @cached_property
    def _highest(self) -> float:
        """The log density at the best of the trial points."""
        answers = (self.trials.answer(DENSITY, x) for x in self.trials.points)
        return max((lp[0] for lp in answers if lp is not None and is_finite(lp)), default=-math.inf)

    def insist_on(self, planned: Answers) -> None:
        """Raise a ChainError unless Python still answers as it did, but for a CPU's rounding."""
        x = self.trials.points[0]
        for name, function in self.trials.functions.items():
            sides = partial(self.trials.answer, name), lambda _, name=name: planned[name][0]
            tolerance = log_rounding if name == DENSITY else rounding
            now, first, wrong, _ = compared(*sides, x, COARSE * self._sizes(x), tolerance)
            if not (wrong is None or now is None or first is None):  # an exception says more
                raise ChainError(
                    f"{function.title} gives two results for one input, since it depends on earlier"
                    " calls, on the clock, on data that changed, or on a library's setting that"
                    " your script makes and workers lack"
                )

    def at_trial_points(self, functions: Functions) -> Mismatch | None:
        found = list(self.mismatches(functions, self.trials.points))
        is_everywhere = len(found) == len(self.trials.points)  # which is no accident
        return next((each for each in found if not each.may_be_harmless(is_everywhere)), None)

    def at(
        self, functions: Functions, points: Iterable[Floats], states: Floats | None
    ) -> Mismatch | None:
        """The first mismatch that matters. See `Model.compare`."""
        is_doubtful = False
        for mismatch in self.mismatches(functions, points):
            if not mismatch.may_be_harmless():
                return mismatch
            is_doubtful = True
        if states is None or DENSITY not in functions:
            return None
        density = {DENSITY: functions[DENSITY]}
        if is_doubtful or any(self.mismatches(density, self._probes(states))):
            return self._among(density, spaced(states, MOST_STATES))
        return None

    def _probes(self, states: Floats) -> Iterator[Floats]:
        """Points far outside a chain's, which would show a wall that few of its states pass."""
        yield from self.trials.points
        centre = states.mean(axis=0)
        for x in spaced(states, PROBES):
            step = STRETCH * (x - centre)
            yield from [x] if self.trials.discrete else [centre + step, centre - step]

    def _among(self, density: Functions, states: Floats) -> Mismatch | None:
        refusals = 0
        for mismatch in self.mismatches(density, states):
            with suppress(ChainError):
                is_refused = math.isnan(self.density_or_nan(mismatch.x))
                if is_refused and (refusals := refusals + 1) <= RARE * len(states):
                    continue
            return mismatch
        return None

    def mismatches(self, functions: Functions, points: Iterable[Floats]) -> Iterator[Mismatch]:
        """Other functions than the density are compared only inside its support."""
        highest = self._highest
        for x in points:
            progress()
            try:
                found, lps = self._compared_all(functions, x)
            except NoAnswer:
                continue
            highest = max(highest, lps[0])
            differs = DENSITY in found and found[DENSITY].wrong is not None
            if differs and is_lost_tail(lps[0], lps[1], partial(self.trials.answer, DENSITY, x)):
                continue
            for name, each in found.items():
                # One stray chain must not cost all the runs their speed.
                if each.wrong is not None and not self._is_astray(x, max(lps), highest):
                    answer = self._answer(name, functions)(x)
                    yield Mismatch(name, functions[name].route, x, each, answer)

    def _compared_all(
        self, functions: Functions, x: Floats
    ) -> tuple[dict[str, Comparison], list[float]]:
        """Also returns the log density by each side, Python's first."""
        found = {DENSITY: self._compared(DENSITY, functions, x)} if DENSITY in functions else {}
        answers: Any = (
            found[DENSITY][:2] if found else [_or_minus_infinity(self._python(DENSITY))(x)]
        )
        for name in functions if answers[0][0] > -math.inf else ():
            if name != DENSITY:
                found[name] = self._compared(name, functions, x)
        return found, [lp[0] for lp in answers]

    def _compared(self, name: str, functions: Functions, x: Floats) -> Comparison:
        solves = name in self.solving and functions[name].route == TRACER

        def sides(factor: float) -> Any:
            compiled = self._answer(name, functions)
            if solves:
                compiled = sharpened_code(functions[name].function, factor)(compiled)
            both = self._python(name, factor), compiled
            return tuple(map(_or_minus_infinity, both)) if name == DENSITY else both

        tolerance, looser = (
            log_rounding if name == DENSITY else rounding,
            sides(LESS_SHARP) if solves else None,
        )
        python, compiled = sides(SHARP)
        return compared(python, compiled, x, self._sizes(x), tolerance, looser)

    def _python(self, name: str, factor: float = SHARP) -> Answer:
        def answer(x: Floats) -> Floats | None:
            with self._sharpened(name, factor):
                return self.trials.answer(name, x)

        return answer

    def _sharpened(self, name: str, factor: float = SHARP) -> AbstractContextManager[None]:
        recording = self.solving.get(name)
        return sharpened_python(factor, recording.left_to_scipy) if recording else nullcontext()

    def _answer(self, name: str, functions: Functions) -> Answer:
        function = functions[name].function

        def into(out: Floats, inputs: tuple[Floats]) -> None:
            if name == DENSITY:
                out[0] = function.log_density(*inputs)
            else:
                function.values(*inputs, out)

        return lambda x: outcome_or_none(into, self.trials.example(name, x))

    def _sizes(self, x: Floats) -> Floats:
        """The scale of each coordinate's last bit, as `compared` takes it."""
        if self.trials.discrete:
            return fractional(x)
        sizes = np.where(x == 0, 1.0, abs(x))
        if parameters := self.trials.parameters:  # beside a bound, a value's last bit is coarser
            return np.maximum(sizes, rounding_of_values(parameters, x) / np.finfo(float).eps)
        return sizes

    @np.errstate(all="ignore")
    def _is_astray(self, x: Floats, lp: float, highest: float) -> bool:
        """Whether x has no probability to speak of, or a parameter there has run out of digits."""
        sizes = abs(entries(self.trials.parameters, x) if self.trials.parameters else x)
        is_subnormal = ((sizes > 0) & (sizes < np.finfo(float).tiny)).any()
        return bool(is_subnormal) or self.is_negligible(lp, highest)

    def is_negligible(self, lp: float, highest: float) -> bool:
        """Whether a log density lies too far below the highest seen for any chain to go there."""
        depth = DEEP + DEEPER_BY_COORDINATE * self.trials.dimension
        return bool(lp < max(highest, self._highest) - depth)

    def density_or_nan(self, x: Floats) -> float:
        """Python's, with NaN where a number is refused. Any other exception is a bug."""
        plain = self.trials.functions[DENSITY]
        try:
            with self._sharpened(DENSITY):
                return plain.keep(np.empty(1), plain(read_only(x.copy())))[0]
        except NoAnswer:
            return math.nan
        except ChainError as error:
            if isinstance(error, NumericalError) or _is_a_librarys_refusal(error):
                return math.nan
            raise


def _is_a_librarys_refusal(error: ChainError) -> bool:
    """Such as SciPy's, of a covariance that is not positive definite."""
    cause = error.__cause__
    if not isinstance(cause, ValueError) or type(error) is not ChainError:
        return False
    return in_library(traceback.extract_tb(cause.__traceback__)[-1].filename)


def _or_minus_infinity(answer: Answer) -> Answer:
    """A chain keeps out of wherever its density is NaN, infinite or raises."""
    return lambda x: lp if is_finite(lp := answer(x)) else np.full(1, -math.inf)
