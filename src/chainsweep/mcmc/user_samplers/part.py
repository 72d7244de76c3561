"""What all users' samplers share: which of a file's functions count, and the target's keys."""

import inspect
import math
from abc import abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self

from pydantic import Field

from chainsweep.errors import InputError
from chainsweep.mcmc.protocols import Feature
from chainsweep.mcmc.samplers.base import Sampler
from chainsweep.mcmc.targets.base import Target
from chainsweep.mcmc.user_part import UserPart
from chainsweep.settings import digest, plain
from chainsweep.usercode.inspection.bytecode import instructions
from chainsweep.usercode.inspection.introspection import input_names, reached, users_functions
from chainsweep.usercode.loading.code import REQUIRED, UserCode

STEPWISE = ("propose", "transition")
TARGET_METHODS = ("grad_log_density", "charge")


class SamplerCode(UserCode):
    """A sampler's code. A key that its entry lacks may come from the target."""

    def functions(self) -> list[str]:
        """Beside a step, `sample` is only a helper; and `monitor(x)` belongs to a target."""
        names = super().functions()
        if {*STEPWISE} & {*names} and "sample" in names:
            names.remove("sample")
        if "monitor" in names and input_names(self.members["monitor"])[:1] in ((), ("x",)):
            names.remove("monitor")
        return names

    @property
    def _provided(self) -> tuple[str, ...]:
        return (*super()._provided, *["h"] * ("sample" in self.functions()))

    def insist_on_keys(self, name: str, wanted: Mapping[str, Any]) -> None:
        """Left to `keys_from`, since the target is not yet known."""

    @cached_property
    def open_keys(self) -> dict[str, str | None]:
        """The keys that the target may fill, each with a function that requires it, if any does.

        Any other default is a setting of the sampler's own, whatever keys the target has.
        """
        keys: dict[str, str | None] = {}
        for name in self.functions():
            for key, default in self.arguments(name).items():
                if key in (*self.keys, *self._provided):
                    continue
                if default is REQUIRED or default is None:
                    keys[key] = keys.get(key) or (name if default is REQUIRED else None)
        return keys

    def keys_from(self, target: Target) -> dict[str, Any]:
        found = {key: target.value_of(key) for key in self.open_keys}
        for key, needed_by in self.open_keys.items():
            if needed_by and found[key] is None:
                inputs = ", ".join(self.contract.functions[needed_by])
                raise InputError(
                    f"{key}: this key is required by {needed_by} of {self.title}, and neither its"
                    f" entry nor {target.title} has it; keys follow the inputs ({inputs})"
                )
        return {key: value for key, value in found.items() if value is not None}

    def uses(self) -> set[str]:
        """The inputs that its functions read, and those of `TARGET_METHODS` that they mention."""
        functions = users_functions(reached(self.members[name] for name in self.functions()))
        steps = [step for function in functions for step in instructions(function.__code__)]
        uses = {name for name in TARGET_METHODS if any(step.argval == name for step in steps)}
        for name in self.functions():
            inputs = enumerate(self.contract.functions[name])
            uses.update(word for at, word in inputs if _reads(self.members[name], at))
        if "sample" in self.functions() and "h" in self.arguments("sample"):
            uses.add("h")
        return uses


def _reads(function: Any, position: int) -> bool:
    """Whether a function uses its input at a position. Where that cannot be seen, it does."""
    code = getattr(function, "__code__", None)
    if not inspect.isfunction(function) or code is None or position >= code.co_argcount:
        return True
    name = code.co_varnames[position]
    return name in code.co_cellvars or ("LOAD_FAST", name) in (at[:2] for at in instructions(code))


class SamplerPart(UserPart, Sampler):
    """It never changes once built. Only a copy that came from `on` can be run."""

    uses: frozenset[str] = Field(exclude=True)  # among its inputs and `TARGET_METHODS`
    admits_bias: bool = Field(exclude=True)
    is_fitted: bool = Field(False, exclude=True)  # whether it came from `on`
    step_cost: float = Field(1.0, exclude=True)  # the least, if it charges less than one call

    @cached_property
    def identity(self) -> dict[str, Any]:
        return {"arguments": self.user.settings}

    @property
    def has_step(self) -> bool:  # type: ignore[override]
        return "h" in self.uses

    @property
    def keeps_grad(self) -> bool:  # type: ignore[override]
        return "grad_log_density" in self.uses

    @property
    def needs(self) -> tuple[Feature, ...]:  # type: ignore[override]
        return (Feature.GRADIENT,) if self.keeps_grad else ()

    @property
    def biased(self) -> bool:  # type: ignore[override]
        return self.admits_bias

    def check(self, target: Target, step: float | None) -> None:
        super().check(target, step)
        self.on(target, step)

    def on(self, target: Target, step: float | None = None) -> Self:
        """A copy that has the target's keys. Targets that give it the same ones share a copy."""
        if self.is_fitted:
            return self
        keys = self.user.keys_from(target)
        name = digest([plain(keys), target.dimension, target.discrete and target.settings])
        if name not in self._fitted:
            user = self.user.with_keys(keys)
            fields = {"user": user, "is_fitted": True, **self._fields_for(user, target, step)}
            fitted = type(self)(**self._fields() | fields)
            if "charge" in self.uses and 0 < (cost := fitted.least_cost(target)) < 1:
                fitted = type(self)(**fitted._fields() | {"step_cost": cost})
            self._fitted[name] = fitted
        return self._fitted[name]

    @abstractmethod
    def least_cost(self, target: Target) -> float:
        """The calls of its cheapest steps, from a trial."""

    def most_steps(self, calls: int) -> int:
        return math.ceil(calls / self.step_cost) + (self.step_cost < 1)  # sums of fractions round

    def with_data(self, target: Target, data: Mapping[str, Any], step: float | None) -> Self:
        if not (keys := {key: data[key] for key in self.keys_of_target & data.keys()}):
            return self
        user = self.user.with_keys(keys)
        return type(self)(**self._fields() | {"user": user, **self._fields_for(user, target, step)})

    @property
    def keys_of_target(self) -> set[str]:
        """Those that `on` has filled in."""
        return self.user.keys.keys() - self.user.typed_keys

    def _fields_for(self, user: UserCode, target: Target, step: float | None) -> dict[str, Any]:
        """Any other fields that depend on the target."""
        return {}

    @cached_property
    def _fitted(self) -> dict[str, Self]:
        return {}
