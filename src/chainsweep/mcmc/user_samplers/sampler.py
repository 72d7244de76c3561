"""A sampler from a user's file, whose steps run in our loop unless it wraps a whole sampler."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from pydantic import Field

from chainsweep.compiler.simd.random import generator
from chainsweep.compiler.simd.vectors import zeros
from chainsweep.errors import ChainError, InputError
from chainsweep.mcmc.adaptation.base import Adaptation
from chainsweep.mcmc.chain.start import starting_point
from chainsweep.mcmc.protocols import Density
from chainsweep.mcmc.samplers.base import Preconditionable, Sampler, Statistic, StepSize
from chainsweep.mcmc.state import State
from chainsweep.mcmc.targets.base import Target
from chainsweep.mcmc.user_samplers.monitor import CompiledMonitor, compile_monitor
from chainsweep.mcmc.user_samplers.outside import OutsideSampler
from chainsweep.mcmc.user_samplers.part import STEPWISE, SamplerCode, SamplerPart
from chainsweep.mcmc.user_samplers.steps import (
    ProposeStep,
    TransitionStep,
    first_state,
)
from chainsweep.mcmc.user_samplers.trial import TrialStep
from chainsweep.mcmc.user_samplers.whitening import Rewhitening, whitened_kernel, whitened_state
from chainsweep.settings import Floats
from chainsweep.usercode.calling.faults import MisuseError
from chainsweep.usercode.compiling.fallback import (
    NUMBA,
    CompileError,
    Fallback,
    Routed,
    compile_with_fallback,
)
from chainsweep.usercode.compiling.numba_route import compiled
from chainsweep.usercode.diagnosis.doubts import expects_blanks
from chainsweep.usercode.inspection.introspection import names_in
from chainsweep.usercode.loading.code import Origin, UserCode
from chainsweep.usercode.loading.members import Contract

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


class UserSampler(SamplerPart, Preconditionable):
    version = 2

    move: str = Field(exclude=True)  # `propose` or `transition`
    preconditioned: Literal[False, "auto", "diagonal"] = False
    # `on` fills in these two.
    trial: Any = Field(None, exclude=True)  # a TrialStep in the target's dimension
    monitored: tuple[Any, ...] = Field((), exclude=True)

    @cached_property
    def identity(self) -> dict[str, Any]:
        learnt = {"preconditioned": self.preconditioned} if self.preconditioned else {}
        return {"arguments": self.user.settings, **learnt}

    def best_acceptance(self, dimension: int) -> float | None:
        return self.user.members.get("best_acceptance")

    @property
    def statistics(self) -> tuple[Statistic, ...]:  # type: ignore[override]
        return self.monitored

    def _fields_for(self, user: UserCode, target: Target, step: float | None) -> dict[str, Any]:
        d = target.dimension
        x = np.linspace(0.3, 0.7, d)
        if target.discrete and target.default_start != "far":
            x = starting_point(target, target.default_start, generator("trial"))
        h = (step or 1 / d) if self.has_step else math.nan
        trial = TrialStep(user, self.move, self.keeps_grad, x, h)
        return {"trial": trial, "monitored": trial.check_contract()}

    def least_cost(self, target: Target) -> float:
        return self.trial.least_cost()

    @cached_property
    @np.errstate(all="ignore")
    def _routed(self) -> Routed[Any]:
        """The move, compiled by Numba or else in Python."""
        trial = self.trial

        def by_numba() -> Any:
            try:
                return compiled(trial.function, self.user.code.files_hash, trial.arguments)
            except ChainError as error:
                raise CompileError(f"on a standard normal, {error}") from None

        def compare(route: str, call: Any) -> Fallback | None:
            return trial.find_mismatch(call, np.ones(len(trial.x)))

        routes = {NUMBA: by_numba}
        return compile_with_fallback(self.move, routes, trial.function, compare, self.fallbacks)

    @cached_property
    def _monitor(self) -> CompiledMonitor:
        monitor = self.user.function("monitor", len(self.trial.x))
        return compile_monitor(monitor, self.trial.first_state().memory.own, len(self.statistics))

    @property
    def compiled_by(self) -> str:
        return self._routed.route

    def obstacle_to_compiling(self) -> str | None:
        if self.compiled_by == NUMBA:
            return None
        title, reason = self.trial.function.title, self._routed.fallbacks[-1].reason
        return f"{title} is not compiled, so its runs are slower plain Python: {reason}"

    def notice(self) -> str | None:
        return "\n".join(filter(None, [super().notice(), self.user.why_rerun()])) or None

    def compare(self, x: Floats, h: float, spread: Floats) -> Fallback | None:
        if self.compiled_by != NUMBA:
            return None
        return self.trial._replace(x=x, h=h).find_mismatch(self._routed.function, spread)

    def check_integers(self, states: Floats) -> None:
        self.trial.check_integers(states)

    def adaptation(self, target: Target, step: StepSize, burn_in: int) -> Adaptation:
        adaptation = super().adaptation(target, step, burn_in)
        if not self.preconditioned:
            return adaptation
        return adaptation.plus(Rewhitening(adaptation, target.density(), self.user))

    def init(self, target: Target, density: Density, x: Floats, h: float, key: Any) -> State:
        state = first_state(self.user, self.keeps_grad, density, x, h, key)
        shapes = [part.shape for part in state.memory.own]
        if self.statistics and shapes != self._monitor.shapes:
            raise MisuseError(
                f"init of {self.title} gave arrays of shapes {self._monitor.shapes} and then"
                f" {shapes}; with a monitor, they may depend only on the dimension and the keys"
            )
        return whitened_state(state, self.metric(target)) if self.preconditioned else state

    def kernel(self, target: Target) -> Any:
        call, d = self._routed.function, target.dimension
        step: Any = TransitionStep(call, zeros(d), zeros(d))
        if self.move == "propose":
            step = ProposeStep(call, zeros(d), zeros(d), zeros(1))
        if self.statistics:
            step = self._monitor.around(step, len(self.statistics))
        return whitened_kernel(step, d, self.keeps_grad) if self.preconditioned else step


def _preconditioning(user: SamplerCode, move: str) -> tuple[SamplerCode, Any]:
    """Take the key `preconditioned` from the user's keys, unless the file itself names it."""
    key = "preconditioned"
    if key not in user.keys or any(key in user.arguments(name) for name in user.functions()):
        return user, False
    keys = dict(user.keys)
    value = keys.pop(key)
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
    if value and "charge" in user.uses():
        raise InputError(
            f"preconditioned: {user.title} charges for work of its own, which would not follow the"
            " change of coordinates"
        )
    return replace(user, keys=keys, typed_keys=tuple(keys)), value


def user_sampler(
    origin: Origin, keys: Mapping[str, Any], other_keys: Iterable[str], reader: object = None
) -> Sampler:
    """Load a sampler, and refuse it if it breaks the contract.

    `other_keys` are those that every sampler's entry may have, to suggest for a misspelt one.
    """
    user = SamplerCode.load(origin, CONTRACT, keys, reader)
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
    user, preconditioned = _preconditioning(user, moves[0])
    user = user.with_checked_keys([*other_keys, "preconditioned"])
    for doubt in user.doubts():  # unlike a model, it has no density to show whether one does harm
        if doubt.kind == "blank" and not expects_blanks(names_in(user.members.values())):
            raise InputError(doubt.fault(doubt.entries[0]))
    shared = {"user": user, "uses": user.uses(), "admits_bias": user.flag("biased")}
    if moves == ["sample"]:
        return OutsideSampler(**shared)
    acceptance = user.members.get("best_acceptance")
    if acceptance is not None and not (isinstance(acceptance, float) and 0 < acceptance < 1):
        raise InputError(
            f"{user.title}: best_acceptance must lie between 0 and 1, got {acceptance!r:.40}"
        )
    return UserSampler(**shared, move=moves[0], preconditioned=preconditioned)
