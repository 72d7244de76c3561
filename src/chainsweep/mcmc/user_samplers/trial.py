"""Single steps of a user's sampler on a normal density, outside any chain.

They show whether it keeps the contract, what it monitors, the types to compile it for, and whether
its compiled code agrees with Python.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from chainsweep.compiler.simd.vectors import aligned, zeros
from chainsweep.errors import ChainError, InputError
from chainsweep.mcmc.chain.observers import calls_made
from chainsweep.mcmc.samplers.base import Statistic
from chainsweep.mcmc.state import State
from chainsweep.mcmc.user_samplers.monitor import monitored_statistics
from chainsweep.mcmc.user_samplers.steps import TargetView, TrialDensity, first_state
from chainsweep.settings import Floats
from chainsweep.usercode.calling.crashes import naming_crashes
from chainsweep.usercode.calling.function import UserFunction, on_trial, outcome_or_none, try_twice
from chainsweep.usercode.compiling.comparison import (
    Comparison,
    compared,
    describe_point,
    fractional,
    rounding,
)
from chainsweep.usercode.compiling.fallback import NUMBA, Fallback
from chainsweep.usercode.compiling.mismatch import first_difference
from chainsweep.usercode.inspection.introspection import SHARED_STATE
from chainsweep.usercode.inspection.syntax import quoted
from chainsweep.usercode.loading.code import UserCode

COSTED_STEPS = 32
WIDENINGS = (1, 8, 64, 512, 4096)  # of the density on which a step is compared, in turn


class TrialStep(NamedTuple):
    user: UserCode
    move: str  # `propose` or `transition`
    keeps_grad: bool
    x: Floats
    h: float  # NaN if it has none
    spread: Floats | None = None  # of a normal that lies near x; None for the standard one
    key: Any = None  # which seeds its generator; by default x does

    @property
    def function(self) -> UserFunction:
        return self.user.function(self.move, len(self.x))

    @property
    def density(self) -> TrialDensity:
        if self.spread is None:
            return TrialDensity(zeros(len(self.x)), aligned(1.0, len(self.x)))
        return TrialDensity(aligned(self.x - self.spread / 2), aligned(self.spread))

    def first_state(self) -> State:
        key = self.key or ["trial", float(self.x[0])]
        return first_state(self.user, self.keeps_grad, self.density, self.x, self.h, key)

    def arguments(self, state: State | None = None) -> tuple[Any, tuple[Any, ...]]:
        """Room for the move's results, and its inputs, at a fresh state unless one is given."""
        state, d = state or self.first_state(), len(self.x)
        x, memory, view = state.current.x, state.memory, TargetView(self.density, state, zeros(d))
        if self.move == "propose":
            return (zeros(d), zeros(1)), (x, self.h, view, memory.rng)
        return (zeros(d), memory.own), (x, memory.own, self.h, view, memory.rng)

    def check_contract(self) -> tuple[Statistic, ...]:
        """Refuse a sampler that breaks the contract in plain Python. Return what it monitors."""
        user = self.user
        try:
            with user.rehearsal():
                with on_trial():
                    try_twice(self.function, self.arguments)
                statistics = self._monitored()
            with on_trial():
                self.check_integers([self.x])
        except InputError as error:
            if self.move == "propose" and "a tuple of 2" in str(error):
                hint = "return the proposal and its log ratio, which is 0.0 if it is symmetric"
                raise InputError(f"{error}; {hint}") from None
            raise
        if user.code.has_state:
            raise InputError(f"{user.title} changes a global variable: {SHARED_STATE}")
        return statistics

    def least_cost(self) -> float:
        """The least that one of a few steps is charged, or their mean if some are free."""
        costs = []
        for number in range(COSTED_STEPS):
            state = self._replace(key=["cost", number]).first_state()
            before = calls_made(state.counts) + state.memory.owed[0]
            with on_trial():
                outcome_or_none(self.function.into, partial(self.arguments, state))
            costs.append(calls_made(state.counts) + state.memory.owed[0] - before)
        # The Metropolis test of a proposal costs a call. Rounding keeps a run's name portable.
        return float(f"{max(min(costs) or np.mean(costs) / 2, self.move == 'propose'):.12g}")

    def check_integers(self, states: Iterable[Floats]) -> None:
        """Raise a MisuseError if an integer overflows or is rounded in a step from some states."""
        trials = [self._replace(x=x) for x in states]
        steps = (partial(outcome_or_none, each.function.into, each.arguments) for each in trials)
        self.user.check_integers([*steps, trials[0]._monitored])

    def _monitored(self) -> tuple[Statistic, ...]:
        """Runs cannot be laid out without the names, so any fault here is bad input."""
        if "monitor" not in self.user.functions():
            return ()
        try:
            state = self.first_state()
            with on_trial():  # a rate may have no value until a step is taken
                self.function.into(*self.arguments(state))
            monitor = self.user.function("monitor", len(self.x))
            return monitored_statistics(monitor, state.memory.own)
        except ChainError as error:
            raise InputError(str(error)) from None

    def find_mismatch(self, call: Any, spread: Floats) -> Fallback | None:
        """Compare the compiled step, `call`, with Python's, on a normal with this spread.

        A chaotic step magnifies rounding, which could hide a real fault. So it is tried again on
        wider densities, until it is calm.
        """
        x = self.x
        with naming_crashes(self.user.title):
            for widening in WIDENINGS:
                trial = self._replace(spread=widening * spread, key=["trial", float(x[0])])
                if not (found := trial._compared(call)).is_noisy:
                    break
            if found.wrong is None or found.python is None:
                return None
            line = first_difference(trial.function, trial.arguments, False)
        point = describe_point(x) + ("" if np.isnan(trial.h) else f" with h = {trial.h:.3g}")
        other_result = "log ratio" if trial.move == "propose" else "state"
        what = f"move of x[{found.wrong}]" if found.wrong < len(x) else other_result
        reason = f"for the {what} from {point}, {found.values()}{line}"
        return Fallback(trial.move, NUMBA, quoted(reason, trial.user.sources))

    def _compared(self, call: Any) -> Comparison:
        """The inputs that `compared` perturbs are x, the spread and h, in one vector."""
        x, d = self.x, len(self.x)

        def step(into: Callable[..., None], inputs: Floats) -> Floats | None:
            """The results begin with the jump, since a large x would hide a small error."""
            start, spread, [h] = np.split(inputs, [d, 2 * d])
            perturbed = self._replace(x=start, spread=spread, h=h)
            if (results := outcome_or_none(into, perturbed.arguments)) is not None:
                results[:d] -= start
            return results

        def tolerance(results: Floats) -> Floats:
            return rounding(results) + np.pad(16 * np.spacing(abs(x)), (0, len(results) - d))

        inputs, sizes = (np.r_[first, self.spread, self.h] for first in (x, fractional(x)))
        python, fast = partial(step, self.function.into), partial(step, call.entry)
        return compared(python, fast, inputs, sizes, tolerance)
