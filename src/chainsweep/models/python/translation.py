"""A target's functions as something that a compiled sampler can call, by the best way that works.

The tracer comes first, and gives a gradient too. Then comes Numba, and last a callback into Python.
Each is reached through a pointer, so samplers are compiled once for all targets.

Numba is not tried on a model with named parameters, nor on a function that has misbehaved.
"""

import math
import os
import subprocess
import threading
import time
import traceback
from collections.abc import Callable, Iterable
from contextlib import chdir, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np

from chainsweep.compiler.callbacks import callback, vector_callback
from chainsweep.compiler.function import CompiledFunction, with_own_workspace
from chainsweep.compiler.program import TraceError, trace
from chainsweep.compiler.simd.vectors import zeros
from chainsweep.errors import ChainError
from chainsweep.models.density import UserDensity
from chainsweep.models.parameters.constraints import constrain, flattened, rounding_of_values
from chainsweep.models.parameters.declaration import Parameters
from chainsweep.models.python.shortfalls import Shortfall
from chainsweep.settings import Floats
from chainsweep.usercode.calling.faults import NumericalError, blaming
from chainsweep.usercode.calling.function import UserFunction, outcome_or_none
from chainsweep.usercode.calling.marshalling import read_only
from chainsweep.usercode.compiling.comparison import (
    Answer,
    Comparison,
    compared,
    describe_point,
    fractional,
    log_rounding,
)
from chainsweep.usercode.compiling.mismatch import first_difference
from chainsweep.usercode.compiling.numba_route import compiled
from chainsweep.usercode.compiling.pointers import behind_pointer
from chainsweep.usercode.inspection.introspection import mentions, reached, users_functions
from chainsweep.usercode.inspection.libraries import in_library, is_library
from chainsweep.usercode.inspection.syntax import quoted
from chainsweep.usercode.loading.code import UserCode

DENSITY, GRADIENT = "log_density", "grad_log_density"
IN_THE_LOOP = (DENSITY, GRADIENT, "criterion", "monitor")
# No chain goes this far below a log density that was seen. Typical points lie deeper as d grows.
DEEP, DEEPER_BY_COORDINATE = 700.0, 10.0
RARE = 0.002  # the share of a chain's states at which Python may refuse a number, to no effect
# Past a lost wall Python gives the density. Inside it the two agree, so the gradient is right.
GRADIENT_STAYS = ". Its gradient stays compiled"
# A trace would make these calls even on a branch that no chain takes, and then never again.
ACTIONS = (os.kill, os._exit, os.abort, os.system, subprocess.run, subprocess.call, time.sleep)


class Translation:
    """Each function is translated at once, and held to plain Python by `compare`.

    Parameters
    ----------
    user
        The target's code.
    plain
        Those of `IN_THE_LOOP` that it has, as functions of x.
    sizes
        How many numbers each gives.
    example
        An x.
    give_up
        Is told the name of a function that misbehaves when compiled, and how.
    parameters, discrete
        The target's.
    """

    def __init__(
        self,
        user: UserCode,
        plain: dict[str, UserFunction],
        sizes: dict[str, int],
        example: Floats,
        give_up: Callable[[str, str], None],
        parameters: Parameters | None,
        discrete: bool,
    ) -> None:
        self.parameters, self.discrete = parameters, discrete
        self.user, self.plain, self.sizes, self.give_up = user, plain, sizes, give_up
        self.dimension = len(example)
        self._fast: dict[str, Any] = {}
        self._uncaught: dict[
            str, TraceError | None
        ] = {}  # why an `except` was left out, if one was
        self.shortfalls: dict[str, Shortfall] = {}  # what misbehaves later is in `user.unfit`
        self._copies: dict[tuple[int, int], CompiledFunction] = {}
        self._maker = threading.get_ident()
        self._highest = -math.inf  # log density at the points compared so far
        for name in plain:
            if name not in user.unfit or GRADIENT_STAYS in user.unfit[name]:
                self._translate(name, example)

    def _translate(self, name: str, x: Floats) -> None:
        plain = self.plain[name]
        try:
            _refuse_actions(plain.function)
            with chdir(plain.folder) if plain.folder else nullcontext():
                function = partial(plain.function, **plain.keywords)
                in_python = partial(self._in_python, name)
                program = trace(function, len(x), name == DENSITY, is_library, in_python)
            if program.outputs != self.sizes[name]:
                raise TraceError(f"it gives {program.outputs} numbers, not {self.sizes[name]}")
            self._fast[name], self._uncaught[name] = program.function, program.uncaught
        except TraceError as error:
            line = _briefly(error)
            reason: str | None = line
            if not self.user.named:
                example, give_up = self._example(name, x), partial(self.give_up, name)
                call, reason = compiled(plain, self.user.version, example, give_up)
                if not reason:
                    self._fast[name] = call
            self.shortfalls[name] = Shortfall(line, bool(reason))

    def _example(self, name: str, x: Floats) -> Any:
        return lambda: (np.zeros(self.sizes[name]), (x.copy(),))

    def _working(self, name: str) -> Any:
        return None if name in self.user.unfit else self._fast.get(name)

    def _answer(self, name: str, x: Floats) -> Floats | None:
        return outcome_or_none(self.plain[name].into, self._example(name, x))

    def _fast_answer(self, name: str, x: Floats) -> Floats | None:
        fast = self.own(self._fast[name])

        def into(out: Floats, inputs: tuple[Floats]) -> None:
            if not isinstance(fast, CompiledFunction):
                fast.into(out, inputs)
            elif name == DENSITY:
                out[0] = fast.log_density(*inputs)
            else:
                fast.gradient(*inputs, out)

        return outcome_or_none(into, self._example(name, x))

    def _compared(self, name: str, x: Floats) -> Comparison:
        sides = partial(self._answer, name), partial(self._fast_answer, name)
        sizes = fractional(x) if self.discrete else np.where(x == 0, 1.0, abs(x))
        if self.parameters and not self.discrete:  # beside a bound, a value's last bit is coarser
            sizes = np.maximum(sizes, rounding_of_values(self.parameters, x) / np.finfo(float).eps)
        if name == DENSITY:
            python, fast = (partial(_or_minus_infinity, side) for side in sides)
            found = compared(python, fast, x, sizes, log_rounding)
            lps = [found.python, found.compiled]
        else:
            found, lps = compared(*sides, x, sizes), []
        if found.wrong is not None and self._is_astray(x, lps or [self._answer(DENSITY, x)]):
            return found._replace(wrong=None)  # one stray chain must not cost all runs their speed
        return found

    def _is_astray(self, x: Floats, lps: list[Any]) -> bool:
        """Whether x has no probability to speak of, or a parameter there has run out of digits."""
        sizes = abs(flattened(constrain(self.parameters, x)[0].values()) if self.parameters else x)
        is_subnormal = ((sizes > 0) & (sizes < np.finfo(float).tiny)).any()
        return bool(is_subnormal) or all(self._is_hopeless(lp[0]) for lp in lps)

    def _is_hopeless(self, lp: float) -> bool:
        return lp < self._highest - DEEP - DEEPER_BY_COORDINATE * self.dimension

    def compare(self, x: Floats, is_typical: bool = False) -> bool:
        """Give up each function whose machine code answers otherwise than Python does at x.

        Far out, Python's density may underflow, lose digits or refuse a matrix, to no effect.
        Where the compiled one does not understate it, a chain's own states will show whether that
        matters. So return whether x leaves such a doubt, for `confirm` to settle.
        """
        if not any(map(self._working, self.plain)):
            return False
        found = self._compared(DENSITY, x) if self._working(DENSITY) else None
        lp = found.python if found else self._answer(DENSITY, x)
        is_doubtful = False
        if found and found.wrong is not None:
            may_wait = isinstance(self._fast[DENSITY], CompiledFunction) and not is_typical
            python, fast = (cast(Floats, side)[0] for side in (lp, found.compiled))
            is_doubtful = python == -math.inf or (may_wait and fast > python - 1)
            if not is_doubtful:
                self._reject(DENSITY, x, found)
        if lp is not None and is_finite(lp):
            self._highest = max(self._highest, lp[0])
            for name in filter(self._working, IN_THE_LOOP[1:]):
                if (found := self._compared(name, x)).wrong is not None:
                    self._reject(name, x, found)
        return bool(is_doubtful)

    def confirm(self, states: Iterable[Floats], count: int) -> None:
        """Give up the compiled density if it is wrong at `count` states of its own chain."""
        refusals = 0
        for x in states if self._working(DENSITY) else ():
            if (found := self._compared(DENSITY, x)).wrong is not None:
                with suppress(ChainError):
                    is_refused = math.isnan(self._density_or_nan(x))
                    if is_refused and (refusals := refusals + 1) <= RARE * count:
                        continue
                self._reject(DENSITY, x, found)
                return

    def _reject(self, name: str, x: Floats, found: Comparison) -> None:
        """Give a function up, with the point, both values and the line."""
        plain, example = self.plain[name], self._example(name, x)
        is_traced = isinstance(self._fast[name], CompiledFunction)
        is_wall = name == DENSITY and not is_finite(found.python)
        if name == DENSITY:  # as the user's function gives it
            jacobian = constrain(self.parameters, x)[1] if self.parameters else 0.0
            one, other = self._answer(name, x), self._fast_answer(name, x)
            one, other = (at if at is None else at - jacobian for at in (one, other))
            found = found._replace(python=one, compiled=other)
        reason = f"at {describe_point(constrain(self.parameters, x)[0] if self.parameters else x)}, {found.values()}"
        try:
            with np.errstate(all="ignore"):
                plain(read_only(x))
        except ChainError as error:
            reason += f", since {error}"
        else:
            if (uncaught := self._uncaught.get(name)) and not is_finite(found.compiled):
                reason += f", since an `except` there cannot be traced: {_briefly(uncaught)}"
            else:
                reason += first_difference(plain, example, is_traced)
        self.give_up(name, quoted(reason, self.user.sources) + GRADIENT_STAYS * is_wall * is_traced)

    def automatic_gradient(self, x: Floats) -> Floats | None:
        function = self._fast.get(DENSITY)
        if not isinstance(function, CompiledFunction) or obstacle_to_gradient(self.user):
            return None
        self.own(function).gradient(x, out := np.empty(len(x)))
        return out

    def _density_or_nan(self, x: Floats) -> float:
        """Python's, with NaN where a number is refused. Any other exception is a bug."""
        plain = self.plain[DENSITY]
        try:
            return plain.keep(np.empty(1), plain(read_only(x.copy())))[0]
        except ChainError as error:
            if isinstance(error, NumericalError) or _is_a_librarys_refusal(error):
                return math.nan
            raise

    def _second_opinion(self, x: Floats) -> float:
        """Python's log density where the compiled one is +inf, or NaN as for an exception."""
        lp = self._density_or_nan(x) if np.isfinite(x).all() else math.nan
        title = self.plain[DENSITY].title
        if lp == math.inf:
            point = describe_point(constrain(self.parameters, x)[0] if self.parameters else x)
            raise ChainError(f"{title} gave +inf at {point}, which no chain could ever leave")
        if self._is_hopeless(lp):
            return -math.inf  # no chain would go there, so the NaN costs nothing
        if not math.isfinite(lp):
            return lp
        if self._working(DENSITY) and (found := self._compared(DENSITY, x)).wrong is not None:
            self._reject(DENSITY, x, found)
            raise ChainError(f"{title} cannot be compiled: {self.user.unfit[DENSITY]}")
        return math.nan

    def own(self, function: Any) -> Any:
        """Each thread needs its own workspace."""
        thread = threading.get_ident()
        if thread == self._maker or not isinstance(function, CompiledFunction):
            return function
        if (key := (thread, id(function))) not in self._copies:
            self._copies[key] = with_own_workspace(function)
        return self._copies[key]

    def _kernel(self, name: str) -> Any:
        if name in self._fast and GRADIENT_STAYS in self.user.unfit.get(name, ""):
            return callback(self._density_or_nan, self.automatic_gradient)
        if not (function := self._working(name)):
            return self._callback(name, partial(self._in_python, name))
        if isinstance(function, CompiledFunction):
            return self.own(function)
        again = self._callback(name, partial(self._by_numba, name, function))
        return behind_pointer(function, again, name == DENSITY)

    def _callback(self, name: str, function: Callable[[Floats], Floats]) -> CompiledFunction:
        if name == DENSITY:
            return callback(lambda x: function(x)[0], self._no_gradient)
        return vector_callback(function)

    def _by_numba(self, name: str, call: Any, x: Floats) -> Floats:
        with blaming(call):
            call.invoke(out := np.empty(self.sizes[name]), (x,))
        return out

    def _in_python(self, name: str, x: Floats) -> Floats:
        self.plain[name].into(out := np.empty(self.sizes[name]), (x,))
        return out

    def _no_gradient(self, x: Floats) -> Floats:
        reason = self.user.unfit.get(DENSITY) or self.shortfalls[DENSITY].untraced
        raise ChainError(f"{self.plain[DENSITY].title} has no automatic gradient: {reason}")

    def density(self, centre: Floats, chain_rule: CompiledFunction | None) -> UserDensity:
        """`centre` is that of its rays; `chain_rule` is for a named model's written gradient."""
        value, gradient, criterion, monitor = map(self._kernel, IN_THE_LOOP)
        opinion = callback(self._second_opinion)
        joined = chain_rule.inputs if chain_rule else 0
        return UserDensity(
            value_function=value,
            second_opinion=opinion,
            nans=np.zeros(1, np.int64),
            by_hand=GRADIENT in self.plain,
            gradient_function=gradient,
            chain_rule=self.own(chain_rule) if chain_rule else opinion,
            joined=zeros(2, joined),
            criterion_function=criterion,
            monitor_function=monitor,
            centre=centre,
            point=zeros(self.dimension),
            number=zeros(1),
        )


def obstacle_to_gradient(user: UserCode) -> str:
    """How the compiled density misbehaves, unless its gradient is still right."""
    return "" if GRADIENT_STAYS in (reason := user.unfit.get(DENSITY, "")) else reason


def _briefly(error: TraceError) -> str:
    return ": ".join(filter(None, [Path(error.place or "").name, error.cause]))


def _refuse_actions(function: Callable[..., Any]) -> None:
    for each in users_functions(reached([function])):
        for name, value in mentions(each):
            if any(value is action for action in ACTIONS):
                place = f"{each.__code__.co_filename}, line {each.__code__.co_firstlineno}"
                raise TraceError(f"{each.__name__} calls {name}", place)


def _is_a_librarys_refusal(error: ChainError) -> bool:
    """Such as SciPy's, of a covariance that is not positive definite."""
    cause = error.__cause__
    if not isinstance(cause, ValueError) or type(error) is not ChainError:
        return False
    return in_library(traceback.extract_tb(cause.__traceback__)[-1].filename)


def is_finite(lp: Floats | None) -> bool:
    return lp is not None and math.isfinite(lp[0])


def _or_minus_infinity(answer: Answer, x: Floats) -> Floats | None:
    """A chain keeps out of wherever its density is NaN, infinite or raises."""
    return lp if is_finite(lp := answer(x)) else np.full(1, -math.inf)
