"""A target from a user's file or function."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property, partial
from numbers import Integral
from typing import Any

import numpy as np
from pydantic import Field

from chainsweep.compiler.function import CompiledFunction
from chainsweep.compiler.program import trace
from chainsweep.compiler.simd.random import Random
from chainsweep.compiler.simd.rotation import Rotation
from chainsweep.compiler.simd.vectors import aligned, zeros
from chainsweep.errors import ChainError, InputError
from chainsweep.mcmc.protocols import (
    Density,
    Differentiable,
    ExactDraws,
    Feature,
    GaussianPart,
    KnownMode,
    LogConcave,
    OwnCriterion,
    RadialLaw,
    WithGaussianPart,
)
from chainsweep.mcmc.targets.base import Target
from chainsweep.mcmc.transform import Transform, rotated_density
from chainsweep.mcmc.user_part import UserPart
from chainsweep.models.parameters.declaration import Parameters
from chainsweep.models.python.gaussian import diagonalised, stated_gaussian
from chainsweep.models.python.named import chain_rule, declared_parameters, entries
from chainsweep.models.python.shortfalls import Shortfall, shortfalls_in_family
from chainsweep.models.python.support import moved_inside
from chainsweep.models.python.translation import (
    DENSITY,
    GRADIENT,
    IN_THE_LOOP,
    Translation,
    obstacle_to_gradient,
)
from chainsweep.models.python.trials import Trials
from chainsweep.settings import Floats, validated
from chainsweep.usercode.calling.crashes import naming_crashes
from chainsweep.usercode.inspection.libraries import is_library
from chainsweep.usercode.inspection.syntax import declares
from chainsweep.usercode.loading.code import Origin, UserCode
from chainsweep.usercode.loading.contract import Contract

CONTRACT = Contract(
    dict.fromkeys(IN_THE_LOOP, ("x",))
    | dict.fromkeys(("precision", "mean"), ("dimension",))
    | dict.fromkeys(("start", "draw"), ("dimension", "rng"))
    | {"dimension": ()},
    constants=("log_concave", "parameters"),
)
UNLOCKS = {
    "grad_log_density": Differentiable,
    "precision": WithGaussianPart,
    "draw": ExactDraws,
    "criterion": OwnCriterion,
}
WITH_LOG_CONCAVITY = (LogConcave, KnownMode, RadialLaw)


class UserTarget(UserPart, Target):
    ray_is_expensive = True

    offered: frozenset[Any] = Field(exclude=True)
    fixed_dimension: int | None = Field(exclude=True)
    is_discrete: bool = Field(False, exclude=True)
    parameters: Any = Field(None, exclude=True)  # its `Parameters`, if they are named
    monitored: dict[str, tuple[int, ...]] = Field({}, exclude=True)  # `Trials` finds these two
    dense: bool = Field(False, exclude=True)

    @cached_property
    def identity(self) -> dict[str, Any]:
        return {"dimension": self.dimension, "arguments": self.user.settings}

    @property
    def from_user(self) -> bool:
        return True

    @property
    def discrete(self) -> bool:
        return self.is_discrete

    @property
    def precision_is_diagonal(self) -> bool:
        return not self.dense

    @property
    def work(self) -> float:
        sizes = [value.size for value in self.user.keys.values() if isinstance(value, np.ndarray)]
        return 300 + 10 * self.dimension + sum(sizes)

    @property
    def drawing_work(self) -> float:
        return (10_000 if self.parameters else 1000) + self.dimension  # each is a call in Python

    def implied_dimension(self) -> int | None:
        return self.fixed_dimension

    def offers(self, feature: type[Feature]) -> bool:
        if feature is Differentiable and feature not in self.offered:
            return not self._obstacle_to_differentiating()
        return feature in self.offered

    @property
    def states_its_gradient(self) -> bool:
        return Differentiable in self.offered

    def _obstacle_to_differentiating(self) -> str:
        shortfall = self._shortfalls().get(DENSITY)
        return obstacle_to_gradient(self.user) or (shortfall.untraced if shortfall else "")

    def explain_lack(self, feature: type[Feature]) -> str:
        if feature is not Differentiable:
            return ""
        if all(self.trials.answer(DENSITY, x) is None for x in self.trials.points):
            return f", since log_density fails: {self.trials.explain_nan(self.trials.points[0])}"
        return (
            f", since log_density cannot be traced: {self._obstacle_to_differentiating()}."
            " Rewrite that, define grad_log_density, or use a sampler such as rwm"
        )

    def function_shapes(self) -> dict[str, tuple[int, ...]]:
        return {each.name: each.shape for each in self.parameters or ()} | self.monitored

    def functions_always_recorded(self) -> tuple[str, ...]:
        return tuple(self.monitored)

    @cached_property
    def trials(self) -> Trials:
        return Trials(self.user, self.parameters, self.dimension, self.monitored)

    @property
    def default_start(self) -> str:
        if self.trials.has("start"):
            return "own"
        return "stationary" if self.discrete and self.trials.has("draw") else "far"

    def own_start(self, rng: Random) -> Floats:
        return self.trials.vectors("start", rng, 1)[0]

    def draw(self, rng: Random, count: int) -> Floats:
        return self.trials.vectors("draw", rng, count)

    @cached_property
    def _inside(self) -> Floats | None:
        density = self.density()
        return next((x for x in self.trials.guesses() if _is_inside(density, x)), None)

    def into_support(self, x: Floats) -> Floats:
        """Draw back towards a guess rather than the mode, which may lie in a corner."""
        density = self.density()
        if density.log_density(x) > -math.inf or self._inside is None:
            return x
        return moved_inside(x, self._inside, partial(_is_inside, density))

    def trial_points(self) -> Floats:
        return self.trials.points

    def plain_log_density(self, x: Floats) -> float:
        """As Python gives it, with NaN for any exception."""
        return math.nan if (lp := self.trials.answer(DENSITY, x)) is None else lp[0]

    def answers(self, x: Floats) -> Iterator[Floats | None]:
        return self.trials.answers(x)

    def _fixed_values(self) -> list[Any]:
        if self.trials.has("precision"):
            with suppress(ChainError):
                return list(stated_gaussian(self.user, self.dimension))
        return []

    def _seeded_draws(self) -> list[Any]:
        with suppress(ChainError):
            return list(self.trials.seeded_draws().values())
        return []

    def explain_nan(self, x: Floats) -> str:
        return self.trials.explain_nan(x)

    def solve(self) -> dict[str, Floats]:
        self.insist_on_same_values()
        solution = diagonalised(self.user, self.dimension) if self.offers(WithGaussianPart) else {}
        return solution | ({"mode": self._searched_mode()} if self.offers(KnownMode) else {})

    def adopt(self, solution: dict[str, Floats]) -> None:
        if solution:  # another process may have solved it, so this one has not been examined
            self.insist_on_same_values()
        super().adopt(solution)

    def _searched_mode(self) -> Floats:
        from chainsweep.mcmc.targets.mode_search import find_mode

        density, unfit = self._density(zeros(self.dimension)), len(self.user.unfit)
        mode = find_mode(density, self.offers(Differentiable), self.trials.guesses())
        if mode is None:
            density.log_density(next(self.trials.guesses()))  # it may raise, which says more
            raise ChainError(
                f"log_density of {self.title} is not finite at any point tried in search of"
                " its mode; define start(dimension, rng)"
            )
        self.compare(mode)
        return mode if unfit == len(self.user.unfit) else self._searched_mode()

    def gaussian_part(self) -> GaussianPart:
        parts = (aligned(self.solution[key], self.dimension) for key in GaussianPart._fields)
        return GaussianPart(*parts)

    def mode(self) -> Floats:
        return self.solution["mode"] if self.offers(KnownMode) else zeros(self.dimension)

    @cached_property
    def _translation(self) -> Translation:
        plain, points = self.trials.functions, self.trials.points
        sizes = {name: self.trials.size(name) for name in plain}
        with naming_crashes(self.title):
            translation = Translation(
                self.user, plain, sizes, points[0], self.give_up, self.parameters, self.discrete
            )
            doubts = 0
            for x in points:  # to differ at every one of them is no accident
                doubts += translation.compare(x, is_typical=doubts == len(points) - 1)
        self.doubted.update([DENSITY] * doubts)
        return translation

    def _shortfalls(self) -> dict[str, Shortfall]:
        is_translated = "_translation" in vars(self)
        return shortfalls_in_family(
            self.user, self.dimension, lambda: self._translation.shortfalls, is_translated
        )

    def compare(
        self, x: Floats, h: float = math.nan, spread: Floats | None = None, is_typical: bool = False
    ) -> None:
        with naming_crashes(self.title):
            if self._translation.compare(x, is_typical):
                self.doubted.add(DENSITY)

    def confirm(self, states: Iterable[Floats], count: int) -> None:
        with naming_crashes(self.title):
            self._translation.confirm(states, count)

    def _notice(self, name: str, reason: str) -> str:
        title = self.trials.functions[name].title
        return f"{title} is not compiled, so it runs as slower Python: {reason}"

    def obstacle_to_compiling(self) -> str | None:
        slow = {name: at.untraced for name, at in self._shortfalls().items() if at.uncompiled}
        return next((self._notice(*item) for item in (slow | self.user.unfit).items()), None)

    def notice(self) -> str | None:
        notices = (
            f"{self.trials.functions[name].title} cannot be traced, so Numba compiles it, which"
            f" takes longer{' and gives no gradient' * (name == DENSITY)}: {shortfall.untraced}"
            for name, shortfall in self._shortfalls().items()
        )
        return self.obstacle_to_compiling() or next(notices, None)

    def automatic_gradient(self, x: Floats) -> Floats | None:
        return self._translation.automatic_gradient(x) if self.trials.has(GRADIENT) else None

    @cached_property
    def _chain_rule(self) -> CompiledFunction | None:
        return (
            chain_rule(self.parameters) if self.parameters and self.trials.has(GRADIENT) else None
        )

    @cached_property
    def _constraining(self) -> CompiledFunction:
        return trace(partial(entries, self.parameters), self.dimension, False, is_library).function

    def _entries(self, x: Floats) -> Floats:
        self._translation.own(self._constraining).values(x, out := np.empty(self.parameters.size))
        return out

    def _density(self, centre: Floats) -> Density:
        self.user.insist_on_same_files()
        return self._translation.density(centre, self._chain_rule)

    def density(self, eigenbasis: bool = False) -> Density:
        density = self._density(aligned(self.mode()))
        if not (eigenbasis and self.dense):
            return density
        return rotated_density(density, self.transform(eigenbasis).rotation)

    def transform(self, eigenbasis: bool = False) -> Transform:
        rotation = None
        if eigenbasis and self.dense:
            rotation = Rotation(aligned(self.solution["left"]), aligned(self.solution["right"]))
        return Transform(
            self.dimension, rotation, parameters=self.parameters, entries=self._entries
        )


def _is_inside(density: Density, x: Floats) -> bool:
    with suppress(ChainError), np.errstate(all="ignore"):  # no chain need ever go there
        return density.log_density(x) > -math.inf
    return False


def _is_discrete(user: UserCode) -> bool:
    """Its entry or its file may say so, unless the code has its own use for the word."""
    key = "discrete"
    if key not in user.keys or any(key in user.arguments(name) for name in user.functions()):
        return bool(user.path and declares(user.path, key))
    user.typed_keys.remove(key)
    if not isinstance(value := user.keys[key], bool | np.bool_):
        raise InputError(f"{key}: expected true or false, got {value!r:.40}")
    return bool(value)


def _refuse_what_needs_x(user: UserCode, parameters: Parameters | None, discrete: bool) -> None:
    """These describe a continuous density of x, which constraints would change."""
    claims = ["precision"] * ("precision" in user.functions())
    for claim in claims + ["log_concave"] * user.flag("log_concave"):
        if discrete:
            raise InputError(f"{user.title}: {claim} applies only if the states are not discrete")
        for each in parameters or ():
            if each.constraint or np.isfinite(each.lower).any() or np.isfinite(each.upper).any():
                raise InputError(
                    f"{user.title}: {claim} applies only if no parameter is constrained,"
                    f" and {each.name} is"
                )


def _fixed_dimension(user: UserCode) -> int | None:
    fixed = user.members.get("dimension")
    if callable(fixed):
        try:
            with user.rehearsal():
                fixed = user.function("dimension", 0)()
        except ChainError as error:
            raise InputError(str(error)) from None
    if fixed is not None and not (isinstance(fixed, Integral) and int(fixed) >= 1):
        raise InputError(f"dimension of {user.title}: expected a whole number, got {fixed!r:.40}")
    return None if fixed is None else int(fixed)


def user_target(
    origin: Origin,
    keys: Mapping[str, Any],
    dimension: int | None,
    reader: object = None,
) -> Target:
    """Load a target, and refuse it if trial calls show that it breaks the contract.

    Parameters
    ----------
    origin, keys, reader
        As for `UserCode`.
    dimension
        None if the file must define it.
    """
    user = UserCode(origin, CONTRACT, keys, reader)
    defined = user.functions()
    if "log_density" not in defined:
        raise InputError(f"{user.title} must define log_density(x)")
    parameters = declared_parameters(user, dimension)
    discrete = _is_discrete(user)
    user.check_keys()
    _refuse_what_needs_x(user, parameters, discrete)
    if parameters:
        fixed: int | None = parameters.dimension
        dimension = None if "dimension" in user.keys else dimension
    elif not (fixed := _fixed_dimension(user)) and not dimension:
        raise InputError(
            f"dimension: this key is required, unless {user.title} defines it or `parameters`"
        )
    offered = {UNLOCKS[name] for name in defined if name in UNLOCKS}
    if user.flag("log_concave"):
        offered.update(WITH_LOG_CONCAVITY)
    given = {"user": user, "offered": offered, "fixed_dimension": fixed, "parameters": parameters}
    target = validated(
        UserTarget, given | {"dimension": dimension or fixed, "is_discrete": discrete}
    )
    return target.model_copy(update=target.trials.rehearse())
