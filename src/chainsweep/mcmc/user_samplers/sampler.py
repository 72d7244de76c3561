"""A sampler from a user's file, whose steps run in our loop unless it wraps a whole sampler."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np
from pydantic import Field

from chainsweep.compiler.function import CompiledFunction, with_own_workspace
from chainsweep.compiler.simd.random import generator, seed_sequence
from chainsweep.compiler.simd.vectors import aligned, zeros
from chainsweep.errors import ChainError, InputError
from chainsweep.mcmc.adaptation.base import Adaptation
from chainsweep.mcmc.adaptation.metric import highest_rank
from chainsweep.mcmc.chain.start import starting_point
from chainsweep.mcmc.metric import Diagonal
from chainsweep.mcmc.protocols import Density
from chainsweep.mcmc.samplers.base import Kernel, Sampler, Statistic, StepSize
from chainsweep.mcmc.state import State, new_state
from chainsweep.mcmc.targets.base import Target
from chainsweep.mcmc.user_samplers.monitor import monitored, monitored_kernel, watcher
from chainsweep.mcmc.user_samplers.outside import OutsideSampler
from chainsweep.mcmc.user_samplers.part import STEPWISE, SamplerCode, SamplerPart
from chainsweep.mcmc.user_samplers.steps import (
    CURRENT_CHARGED,
    ProposeStep,
    TargetView,
    TransitionStep,
    UserMemory,
    evaluate_start,
)
from chainsweep.mcmc.user_samplers.whitening import Rewhitening, whitened_kernel, whitened_state
from chainsweep.models.density import TrialDensity
from chainsweep.settings import Floats
from chainsweep.usercode.calling.crashes import naming_crashes
from chainsweep.usercode.calling.faults import MisuseError
from chainsweep.usercode.calling.function import Example, outcome_or_none
from chainsweep.usercode.calling.marshalling import read_only
from chainsweep.usercode.calling.normals import SamplerGenerator
from chainsweep.usercode.compiling.comparison import (
    Comparison,
    compared,
    describe_point,
    fractional,
    rounding,
)
from chainsweep.usercode.compiling.mismatch import first_difference
from chainsweep.usercode.compiling.numba_route import compiled
from chainsweep.usercode.inspection.introspection import SHARED_STATE
from chainsweep.usercode.inspection.syntax import quoted
from chainsweep.usercode.loading.code import Origin, on_trial, try_twice
from chainsweep.usercode.loading.contract import Contract

CONTRACT = Contract(
    {
        "propose": ("x", "h", "target", "rng"),
        "transition": ("x", "state", "h", "target", "rng"),
        "init": ("x", "h", "target", "rng"),
        "sample": ("x", "burn_in", "draws", "target", "rng"),
        "monitor": ("state",),
    },
    constants=("best_acceptance", "biased"),
)
TRIAL_POINTS = 4  # several, since a rejected step shows little
WIDTHS = (1, 8, 64, 512, 4096)  # of the densities on which a step is compared, in turn


class UserSampler(SamplerPart):
    version = 2

    move: str = Field(exclude=True)  # `propose` or `transition`
    target_acceptance: float | None = Field(exclude=True)
    preconditioned: Literal[False, "auto", "diagonal"] = False
    trials: dict[int, float] = Field(default_factory=dict, exclude=True)  # dimension: its h
    states: dict[int, Any] = Field(default_factory=dict, exclude=True)  # of discrete targets
    own_statistics: list[Any] = Field(default_factory=list, exclude=True)  # which a trial finds

    @cached_property
    def identity(self) -> dict[str, Any]:
        learnt = {"preconditioned": self.preconditioned} if self.preconditioned else {}
        return {"arguments": self.user.settings, **learnt}

    @property
    def learns_metric(self) -> bool:
        return bool(self.preconditioned)

    def learnt_rank(self, dimension: int) -> int:
        return highest_rank(dimension) if self.preconditioned == "auto" else 0

    def best_acceptance(self, dimension: int) -> float | None:
        return self.target_acceptance

    def check(self, target: Target, step: float | None) -> None:
        super().check(target, step)
        fitted = self.on(target)
        if target.discrete and target.default_start != "far":
            start = starting_point(target, target.default_start, generator("trial"))
            fitted.states.setdefault(target.dimension, start)
        fitted._rehearse(target.dimension, step)

    def _rehearse(self, dimension: int, step: float | None) -> None:
        """Take a step on a standard normal, as plain Python, once in each dimension."""
        if dimension in self.trials:
            return
        self.trials[dimension] = step or (1 / dimension if self.has_step else math.nan)
        try:
            with self.user.rehearsal():
                with on_trial():
                    try_twice(self.user.function(self.move, dimension), self._trial(dimension))
                self._name_monitored(dimension)
            with on_trial():
                move = self.user.function(self.move, dimension)
                call = partial(outcome_or_none, move.into, self._trial(dimension))
                self.user.check_integers([call, partial(self._name_monitored, dimension)])
            if self.user.has_state:
                raise InputError(f"{self.title} changes a global variable: {SHARED_STATE}")
        except InputError as error:
            del self.trials[dimension]  # so that it is refused on the next target too
            if self.move == "propose" and "a tuple of 2" in str(error):
                hint = "return the proposal and its log ratio, which is 0.0 if it is symmetric"
                raise InputError(f"{error}; {hint}") from None
            raise

    def _name_monitored(self, dimension: int) -> None:
        """Runs cannot be laid out without the names, so any fault here is bad input."""
        if "monitor" in self.user.functions():
            try:
                state, step = self._first_state(dimension), self._trial(dimension)
                with on_trial():  # a rate may have no value until a step is taken
                    self.user.function(self.move, dimension).into(*(taken := step()))
                    state = taken[0][1]
                self.own_statistics[:] = monitored(self.user.function("monitor", dimension), state)
            except ChainError as error:
                raise InputError(str(error)) from None

    @property
    def statistics(self) -> tuple[Statistic, ...]:  # type: ignore[override]
        return tuple(self.own_statistics)

    def _first_state(self, dimension: int) -> tuple[np.ndarray, ...]:
        return self._trial(dimension)()[0][1]

    @cached_property
    def _watcher(self) -> tuple[CompiledFunction, int]:
        """With the size of the state. A sampler that has a monitor serves one dimension."""
        [dimension] = self.trials
        monitor, state = self.user.function("monitor", dimension), self._first_state(dimension)
        return watcher(monitor, state, len(self.statistics)), sum(part.size for part in state)

    def _trial(self, dimension: int) -> Example:
        return self._example(self._start(dimension), self.trials[dimension])

    def _start(self, dimension: int) -> Floats:
        return self.states.get(dimension, np.linspace(0.3, 0.7, dimension))

    def _example(
        self, start: Floats, h: float, spread: Floats | None = None, key: Any = None
    ) -> Example:
        """A step on a standard normal, or on one with the given spread that lies near the start."""
        dimension, key = len(start), key or ["trial", float(start[0])]
        density = TrialDensity(zeros(dimension), aligned(1.0, dimension))
        if spread is not None:
            density = TrialDensity(aligned(start - spread / 2), aligned(spread))

        def example() -> tuple[Any, tuple[Any, ...]]:
            state = self._state(density, start, h, key)
            x, rng, kept = state.current.x, state.memory.rng, state.memory.own
            view = TargetView(density, state, zeros(dimension))
            if self.move == "propose":
                return (zeros(dimension), zeros(1)), (x, h, view, rng)
            return (zeros(dimension), kept), (x, kept, h, view, rng)

        return example

    def trial_points(self) -> Floats:
        if (dimension := min(self.trials)) in self.states:
            return self.states[dimension][None]
        return self._start(dimension) * np.linspace(0.5, 2, TRIAL_POINTS)[:, None]

    def answers(self, x: Floats) -> Iterator[Floats | None]:
        """The step size is not the experiment's, so that a new one renames no run."""
        example = self._example(x, 0.5 / len(x) if self.has_step else math.nan)
        yield outcome_or_none(self.user.function(self.move, len(x)).into, example)

    def _state(self, density: Density, x: Floats, h: float, key: Any) -> State:
        rng = SamplerGenerator(np.random.PCG64(seed_sequence(key)))
        memory = UserMemory(rng, np.arange(4) == CURRENT_CHARGED, ())
        state = new_state(x, Diagonal(), self.keeps_grad)._replace(memory=memory)
        evaluate_start(density, state.current)
        return state._replace(memory=memory._replace(own=self._own_arrays(density, state, h)))

    def _own_arrays(self, density: Density, state: State, h: float) -> tuple[np.ndarray, ...]:
        """What the user's `init` gives at the current point."""
        if "init" not in self.user.functions():
            return ()
        x, rng = state.current.x, state.memory.rng
        init = self.user.function("init", len(x))
        kept = init(read_only(x), h, TargetView(density, state, zeros(len(x))), rng)
        if not isinstance(kept, tuple) or not all(map(_holds_numbers, kept)):
            raise MisuseError(
                f"{init.title} must give a tuple of arrays, such as (momentum, np.zeros(1)),"
                f" not {kept!r:.60}"
            )
        return tuple(np.array(part, order="C") for part in kept)

    def _start_afresh(self, density: Density, state: State, h: float) -> None:
        for old, new in zip(state.memory.own, self._own_arrays(density, state, h), strict=True):
            old[...] = new

    def adaptation(self, target: Target, step: StepSize, burn_in: int) -> Adaptation:
        adaptation = super().adaptation(target, step, burn_in)
        if not self.preconditioned:
            return adaptation
        return adaptation.plus(Rewhitening(adaptation, target.density(), self._start_afresh))

    def init(self, target: Target, density: Density, x: Floats, h: float, key: Any) -> State:
        self.user.insist_on_same_files()
        state = self._state(density, x, h, key)
        return whitened_state(state, self.metric(target)) if self.preconditioned else state

    @cached_property
    def _kernels(self) -> dict[int, Any]:
        return {}

    def _call(self, dimension: int) -> Any:
        """The move in one dimension: compiled, unless that was found unfit."""
        plain = self.user.function(self.move, dimension)
        if dimension not in self._kernels and not self.user.uncompiled:
            self._kernels[dimension] = plain  # if init raises, the runs will say so
            give_up = partial(self.give_up, self.move)
            # Any dimension in which init works gives the types of the state.
            for trial in sorted(self.trials, key=lambda other: other != dimension):
                with suppress(ChainError), np.errstate(all="ignore"):
                    example = self._trial(trial)
                    self._kernels[dimension], reason = compiled(
                        plain, self.user.version, example, give_up
                    )
                    if reason:
                        self.user.uncompiled[self.move] = reason
                    if trial == dimension:
                        self.compare(self._start(trial), self.trials[trial], np.ones(trial))
                    break
        return plain if self.user.uncompiled else self._kernels[dimension]

    def compare(self, x: Floats, h: float, spread: Floats) -> None:
        """Chaos would hide a fault, so a noisy step is tried again on a flatter density."""
        if not hasattr(call := self._call(len(x)), "entry"):
            return
        plain = self.user.function(self.move, len(x))
        with naming_crashes(self.title):
            for width in WIDTHS:
                found = self._compared(plain, call, x, h, width * spread)
                if not found.is_noisy:
                    break
            if found.wrong is not None and found.python is not None:
                point = describe_point(x) + f" with h = {h:.3g}" * self.has_step
                what = "log ratio" if self.move == "propose" else "state"
                what = f"move of x[{found.wrong}]" if found.wrong < len(x) else what
                line = first_difference(plain, self._example(x, h, width * spread), False)
                reason = f"for the {what} from {point}, {found.values()}{line}"
                self.give_up(self.move, quoted(reason, self.user.sources))

    def _compared(self, plain: Any, call: Any, x: Floats, h: float, spread: Floats) -> Comparison:
        d, key = len(x), ["trial", float(x[0])]

        def step(into: Any, inputs: Floats) -> Floats | None:
            """It begins with the move, which may be a short way from a large x."""
            example = self._example(inputs[:d], inputs[-1], inputs[d:-1], key)
            if (outcome := outcome_or_none(into, example)) is not None:
                outcome[:d] -= inputs[:d]
            return outcome

        def tolerance(outcome: Floats) -> Floats:
            return rounding(outcome) + np.pad(16 * np.spacing(abs(x)), (0, len(outcome) - d))

        inputs, sizes = np.hstack([x, spread, h]), np.hstack([fractional(x), spread, h])
        sides = partial(step, plain.into), partial(step, call.entry)
        return compared(*sides, inputs, sizes, tolerance)

    def obstacle_to_compiling(self) -> str | None:
        for dimension in self.trials.keys() - self._kernels.keys():
            self._call(dimension)
        return next((self._notice(*item) for item in self.user.uncompiled.items()), None)

    def kernel(self, target: Target) -> Kernel:
        call, d = self._call(target.dimension), target.dimension
        step: Kernel = TransitionStep(call, zeros(d), zeros(d))
        if self.move == "propose":
            step = ProposeStep(call, zeros(d), zeros(d), zeros(1))
        if self.statistics:
            function, size = self._watcher
            step = monitored_kernel(step, with_own_workspace(function), size, len(self.statistics))
        return whitened_kernel(step, d, self.keeps_grad) if self.preconditioned else step


def _holds_numbers(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "biufc"


def _preconditioning(user: SamplerCode, move: str) -> Any:
    """Take the key `preconditioned` from the user's keys, unless the file itself names it."""
    key = "preconditioned"
    if key not in user.keys or any(key in user.arguments(name) for name in user.functions()):
        return False
    user.typed_keys.remove(key)
    value = user.keys.pop(key)
    if value is not False and not (isinstance(value, str) and value in ("auto", "diagonal")):
        raise InputError(
            f"preconditioned: {user.title} takes `auto`, `diagonal` or `false`, got {value!r:.40}"
        )
    if value and move == "sample":
        raise InputError(f"preconditioned: sample of {user.title} does its own tuning")
    if value and move == "transition" and "target" not in user.uses():
        raise InputError(
            f"preconditioned: {user.title} never uses `target`, so it would not follow the change"
            " of coordinates"
        )
    return value


def user_sampler(
    origin: Origin, keys: Mapping[str, Any], other_keys: Iterable[str], reader: object = None
) -> Sampler:
    """Load a sampler, and refuse it if it breaks the contract.

    Parameters
    ----------
    origin, keys, reader
        As for `UserCode`.
    other_keys
        Those that every sampler's entry may have, to be suggested for a misspelt one.
    """
    user = SamplerCode(origin, CONTRACT, keys, reader)
    moves = [name for name in user.functions() if name in (*STEPWISE, "sample")]
    if len(moves) != 1:
        raise InputError(
            f"{user.title} must define either propose(x, h, target, rng),"
            " transition(x, state, h, target, rng) or sample(x, burn_in, draws, target, rng)"
        )
    if "init" in user.functions() and moves != ["transition"]:
        raise InputError(f"{user.title}: init gives a state, which only transition can carry")
    if "monitor" in user.functions() and "init" not in user.functions():
        raise InputError(f"{user.title}: monitor reads a state, which needs init and transition")
    preconditioned = _preconditioning(user, moves[0])
    user.check_keys([*other_keys, "preconditioned"])
    shared = {"user": user, "uses": user.uses(), "admits_bias": user.flag("biased")}
    if moves == ["sample"]:
        return OutsideSampler(**shared)
    acceptance = user.members.get("best_acceptance")
    if acceptance is not None and not (isinstance(acceptance, float) and 0 < acceptance < 1):
        raise InputError(
            f"{user.title}: best_acceptance must lie between 0 and 1, got {acceptance!r:.40}"
        )
    return UserSampler(
        **shared, move=moves[0], target_acceptance=acceptance, preconditioned=preconditioned
    )
