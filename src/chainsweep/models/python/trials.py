"""A model's functions as plain Python, and the calls that find and locate faults in them."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain, islice, product
from typing import Any, Self

import numpy as np

from chainsweep.compiler.simd.random import Random, generator, variates
from chainsweep.compiler.simd.ziggurat import UNIFORM
from chainsweep.errors import ChainError, InputError
from chainsweep.models.parameters.constraints import constrain
from chainsweep.models.parameters.declaration import Parameters
from chainsweep.models.python.functions import (
    DENSITY,
    GRADIENT,
    IN_THE_LOOP,
    JOINT,
    function_of_x,
    stated_gaussian,
)
from chainsweep.models.support import Draws, guesses
from chainsweep.settings import Floats
from chainsweep.usercode.calling.faults import MisuseError, NumericalError, describe, place_of
from chainsweep.usercode.calling.function import (
    Example,
    Shapes,
    UserFunction,
    alike,
    named_shapes,
    numbered,
    on_trial,
    outcome_or_none,
    try_twice,
)
from chainsweep.usercode.calling.marshalling import read_only
from chainsweep.usercode.compiling.comparison import describe_point
from chainsweep.usercode.compiling.solver_error import names_odeint, strict_python
from chainsweep.usercode.diagnosis.accidents import accidents, has_guard
from chainsweep.usercode.diagnosis.doubts import Doubt, harm, refuse_misread
from chainsweep.usercode.diagnosis.penalties import penalty_places
from chainsweep.usercode.hashing.values import state_of
from chainsweep.usercode.inspection.introspection import SHARED_STATE, is_any_object, names_in
from chainsweep.usercode.inspection.syntax import quoted
from chainsweep.usercode.loading.code import DRAWING, UserCode

EARLY_GUESSES, LATE_GUESSES, TRIAL_POINTS = 5, 300, 2

Answers = dict[str, list[Floats | None]]  # what each function gave on trial; None if it raised


def is_finite(lp: Floats | None) -> bool:
    return lp is not None and math.isfinite(lp[0])


@dataclass(frozen=True, eq=False)
class Trials:
    """Calls of a model's own code, none of them compiled."""

    user: UserCode
    parameters: Parameters | None
    dimension: int
    discrete: bool
    monitored: Shapes  # of what its `monitor` gives, which `rehearse` finds

    def has(self, name: str) -> bool:
        return name == DENSITY or callable(self.user.members.get(name))

    def _function(self, name: str) -> UserFunction:
        return function_of_x(self.user, name, self.parameters, self.dimension)

    @cached_property
    def functions(self) -> dict[str, UserFunction]:
        """Those that a chain calls, as functions of x."""
        return {name: self._function(name) for name in IN_THE_LOOP if self.has(name)}

    def size(self, name: str) -> int:
        """How many numbers one of those gives."""
        entries = self.parameters.size if self.parameters else 0
        if name == "monitor":
            return entries + sum(map(math.prod, self.monitored.values()))
        return (entries or self.dimension) * (name in (GRADIENT, JOINT)) + (name != GRADIENT)

    def describe(self, x: Floats) -> str:
        return describe_point(constrain(self.parameters, x)[0] if self.parameters else x)

    def vectors(self, name: str, rng: Random, count: int) -> Floats:
        """What `start` or `draw` gives, a row for each call."""
        function, rows = self._function(name), np.empty((count, self.dimension))
        numpy_rng = np.random.default_rng((variates(rng, UNIFORM, 4) * 2**52).astype(np.int64))
        for row in rows:
            function.keep(row, function(self.dimension, numpy_rng))
        return rows

    @property
    def draws(self) -> dict[str, Draws]:
        return {name: partial(self.vectors, name) for name in filter(self.has, DRAWING)}

    def guesses(self) -> Iterator[Floats]:
        return guesses(self.dimension, self.draws.values())

    @cached_property
    def points(self) -> Floats:
        """Of the first few guesses, those inside the support come first."""
        early = islice(self.guesses(), EARLY_GUESSES)
        inside = (x for x in early if is_finite(self.answer(DENSITY, x)))
        return np.array([*islice(chain(inside, self.guesses()), TRIAL_POINTS)])

    def example(self, name: str, x: Floats) -> Example:
        return lambda: (np.zeros(self.size(name)), (x.copy(),))

    def answer(self, name: str, x: Floats) -> Floats | None:
        """None stands for an exception."""
        with self._guard():
            return outcome_or_none(self.functions[name].into, self.example(name, x))

    @cached_property
    def _guard(self) -> Callable[[], AbstractContextManager[None]]:
        return strict_python if names_odeint(self.user.members.values()) else nullcontext

    @np.errstate(all="ignore")
    def explain_nan(self, x: Floats) -> str:
        """Where in its source a NaN arises at x, or ""."""
        remark = self.user.remark
        for name in filter(self.has, (DENSITY, GRADIENT, JOINT)):
            if (answer := self.answer(name, x)) is None or np.isnan(answer).any():
                for invalid in "ignore", "raise":  # an exception of its own says most
                    try:
                        with np.errstate(invalid=invalid):
                            self.functions[name](read_only(x))
                    except ChainError as error:
                        cause = error.__cause__ or error
                        said = f"{cause}{place_of(cause)}" if invalid == "raise" else None
                        return quoted(said or describe(cause), self.user.sources) + remark
                return f"{self.functions[name].title} gives NaN{remark}"
        return ""

    def explain_penalties(self, states: Floats, lp: Floats) -> list[str]:
        """For each state, the line that gives it a large constant penalty, or ""."""
        places = penalty_places(self.functions[DENSITY], states, lp, self.user.sources)
        return [place and quoted(place, self.user.sources) for place in places]

    def explain_wall(self, inside: Floats, outside: Floats, has_stairs: Callable[[], bool]) -> str:
        """The fault of arithmetic that makes the density drop between two close points, or "".

        `has_stairs` tells whether the density goes in steps before the wall.
        """
        function, sources = self.functions[DENSITY], self.user.sources
        if not (faults := accidents(function, outside)):
            return ""
        usual = accidents(function, inside)
        for fault in (fault for fault in faults if fault not in usual):
            # The log of an indicator is meant, as is a NaN that an explicit test of x sets aside.
            if fault.startswith("divide"):
                is_accident = "flow" in "".join(faults) or has_stairs()
            else:
                is_accident = not fault.startswith("underflow") and (
                    not fault.startswith("invalid") or has_guard(sources)
                )
            if is_accident:
                return quoted(fault, sources)
        return ""

    def _outcome(self, x: Floats, keys: dict[str, Any]) -> Floats | None:
        """The density and its gradient with some keys replaced. None unless all functions work."""
        trials = replace(self, user=self.user.with_keys(keys))
        answers = [trials.answer(name, x) for name in filter(self.has, (DENSITY, GRADIENT, JOINT))]
        if any(each is None or not np.isfinite(each).all() for each in answers):
            return None
        try:
            for name in filter(self.has, ("criterion", "monitor")):
                trials.functions[name](read_only(x))
        except NumericalError:
            pass
        except ChainError:
            return None
        return np.hstack(answers)  # type: ignore[arg-type]

    def _try_data(self, doubts: list[Doubt]) -> None:
        """Refuse a blank, a word or a type in the data that harms the model."""

        def working(count: int) -> Iterator[Floats]:
            return (x for x in islice(self.guesses(), count) if self._outcome(x, {}) is not None)

        title, names = self.user.title, names_in(self.user.members.values())
        points = list(islice(working(EARLY_GUESSES), TRIAL_POINTS))
        for x, doubt in product(points, doubts):
            refuse_misread(doubt, partial(self._outcome, x), title, names)
        for x in islice(self.guesses(), 0 if points else 2 * EARLY_GUESSES):
            # A wrong type raises. Another type may also avoid a NaN, but only by chance.
            gives_no_number = (lp := self.answer(DENSITY, x)) is not None and not is_finite(lp)
            suspects = [doubt for doubt in doubts if doubt.entries or not gives_no_number]
            if cause := harm(suspects, partial(self._outcome, x), title):
                if next(working(LATE_GUESSES), None) is None:  # or x is just outside the support
                    raise InputError(cause)
                return

    def check_integers(self, points: Floats) -> None:
        """Raise a MisuseError if some function overflows or rounds at one of these points."""
        calls = [partial(each, read_only(x)) for x in points for each in self.functions.values()]
        calls += [partial(draws, generator("trial"), 1) for draws in self.draws.values()]
        self.user.check_integers(calls)

    def rehearse(self) -> tuple[Self, bool, Answers]:
        """Call each function, to refuse a breach of the contract at once.

        Return a copy that knows `monitored`, whether the precision is dense, and the answers.
        """
        monitored, dense, answers, doubts = Shapes(), False, Answers(), self.user.doubts()
        with self.user.rehearsal(), self._guard():
            for name, draws in self.draws.items():
                with on_trial(self.user.remark):
                    first, second = (draws(generator("trial"), 1) for _ in range(2))
                    if not alike(first, second):
                        title = self.user.title
                        raise MisuseError(f"{name} of {title} must draw from its `rng` alone")
                    answers[name] = [first]
            for name in filter(self.has, IN_THE_LOOP[:-1]):
                with on_trial():
                    example = self.example(name, self.points[0])
                    try_twice(self.functions[name], example, is_log=name == DENSITY)
            if doubts:
                self._try_data(doubts)
            if self.has("monitor"):
                monitored = self._monitored_shapes()
            if self.has("precision"):
                with on_trial():
                    precision, mean = stated_gaussian(self.user, self.dimension)
                    dense = precision.ndim == 2
                    answers["precision"] = [abs(precision).sum(0) if dense else precision, mean]
            whole = replace(self, monitored=monitored)
            answers |= {at: [whole.answer(at, x) for x in self.points] for at in self.functions}
        if self.user.code.has_state:
            with self.user.rehearsal():
                whole._refuse_memory_of_calls()
        with on_trial():
            self.check_integers(self.points)
        return whole, dense, answers

    def _monitored_shapes(self) -> Shapes:
        """Find them from the first point at which `monitor` does not raise."""
        monitor, named = self.functions["monitor"], self.user.named
        for x in chain(self.points, islice(self.guesses(), LATE_GUESSES)):
            with on_trial():
                values = monitor(read_only(x))["own"] if named else monitor(read_only(x))
                if isinstance(values, dict):
                    shapes = named_shapes(monitor.title, values, named or ["x"]).items()
                    return {
                        at: shape if named or math.prod(shape) > 1 else () for at, shape in shapes
                    }
                count = len(values) if isinstance(values, list | tuple) else np.size(values)
                monitor.keep(np.empty(count), values)
                return numbered("monitor", count)
        return {"monitor": ()}  # it always raises, and the runs will say why

    def _refuse_memory_of_calls(self) -> None:
        """Call each function at one point after different histories, and refuse any difference.

        Code may keep things between calls, as a model object does, if no result depends on them.
        """
        x = self.points[0]
        wiggle = np.cos(np.arange(len(x))) * np.maximum(abs(x), 0.1)
        for name in self.functions:
            results, states = [], set()
            for earlier in x, x + 0.1 * wiggle, x - 0.001 * wiggle:
                for other in self.functions:
                    self.answer(other, earlier)
                results.append(self.answer(name, x))
                for other in self.functions:
                    self.answer(other, x)
                states.add(state_of(self.user.members.values(), is_any_object))
            first, *later = [result for result in results if result is not None] or [x]
            if not all(alike(first, result, name == DENSITY) for result in later):
                raise InputError(
                    f"{self.functions[name].title} gives two results for one input, since it"
                    " depends on earlier calls; each function must set all that it uses from its x"
                )
            if len(states) > 1:  # a module's own variables keep growing or counting
                raise InputError(f"{self.user.title} changes a global variable: {SHARED_STATE}")
