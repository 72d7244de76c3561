"""The base class of samplers: settings that build a kernel, a metric and an adaptation."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Protocol, Self, cast

import numpy as np
from pydantic import Field, PlainValidator, TypeAdapter, ValidationError

from chainsweep.compiler.jit import kernel
from chainsweep.compiler.simd.random import Random
from chainsweep.errors import InputError
from chainsweep.mcmc.adaptation.base import Adaptation, Tuner
from chainsweep.mcmc.adaptation.metric import MetricTuner, highest_rank
from chainsweep.mcmc.adaptation.payoff import prices_on
from chainsweep.mcmc.adaptation.step_size import StepSizeSearch, new_search
from chainsweep.mcmc.adaptation.window import window_boundaries
from chainsweep.mcmc.metric import Diagonal, Metric, Shape, diagonal, low_rank, reshape
from chainsweep.mcmc.protocols import Density, Feature
from chainsweep.mcmc.state import Outcome, Point, State, find_value, find_value_and_grad, new_state
from chainsweep.mcmc.targets.base import Target
from chainsweep.settings import Floats, Part, as_name

SETTLE_FROM = 0.7  # of the burn-in: when the search for h lowers its gain, under a fixed metric

StepSize = float | Literal["auto"] | None
Preconditioning = Annotated[
    bool | Literal["auto", "diagonal"],
    Field(
        description="`auto` learns M's scales and correlations in burn-in, and `diagonal` its"
        " scales alone; `true` is M = Q⁻¹, and `false` M = I."
    ),
]


def or_auto(kind: Any, expected: str) -> PlainValidator:
    """Validate a key that is `auto`, or else of a kind, which messages call `expected`."""

    def read(value: object) -> Any:
        try:
            return "auto" if as_name(value) == "auto" else TypeAdapter(kind).validate_python(value)
        except ValidationError:
            raise ValueError(f"expected {expected} or `auto`, got {value!r:.60}") from None

    return PlainValidator(read)


class Evaluator(Protocol):
    def evaluate(self, density: Any, state: State, point: Point) -> None:
        """Fill in a point's log density, and any `grad` that the sampler drifts along."""


@kernel
class Value(NamedTuple):
    unused: int = 0  # Numba cannot tell empty tuples apart

    def evaluate(self, density: Density, state: State, point: Point) -> None:
        find_value(density, state, point)


@kernel
class ValueAndGradient(NamedTuple):
    unused: int = 0

    def evaluate(self, density: Density, state: State, point: Point) -> None:
        find_value_and_grad(density, state, point)


class Kernel(Protocol):
    """A sampler's compiled part. If a plain `Density` is not enough, its `needs` say so."""

    def step(self, density: Any, state: State, h: float, rng: Random) -> Outcome:
        """Fill in `state.proposed`, and say whether to go there."""


class Statistic(NamedTuple):
    """A number that each step returns. Traces hold it, and summaries its sum or mean."""

    name: str  # in `sample_stats`
    dtype: Literal["bool", "int64", "float64"]
    total: str  # the name of its sum or mean in a summary
    meaning: str  # of that total
    averaged: bool = False  # whether that is a mean over the steps after burn-in, and not a sum
    kept_in_burn_in: bool = False


class Sampler(Part):
    needs: ClassVar[tuple[Feature, ...]] = ()
    statistics: ClassVar[tuple[Statistic, ...]] = ()
    has_step: ClassVar[bool] = True
    optimal_acceptance: ClassVar[float | None] = None
    keeps_grad: ClassVar[bool] = False  # whether its points hold a `grad`
    commutes_with_rotation: ClassVar[bool] = False  # so that it may run in the target's eigenbasis
    default_step: ClassVar[Literal["auto"] | None] = None
    steps_per_draw: ClassVar[int] = 4  # about how many steps give tuning one new point
    needs_few_steps: ClassVar[bool] = False  # about a thousand, to tune and to mix on most targets
    spare_doublings: ClassVar[int] = 0  # beyond the full length, for a fit that names no length
    # How many of the target's usual widths its paths can cross. With 0 it moves as a random walk.
    reach: ClassVar[float] = 0.0
    largest_step: ClassVar[float] = math.inf
    biased: ClassVar[bool] = False
    # What two coupled chains can share: a Gaussian proposal's noise, or a whole proposal.
    shares: ClassVar[Literal["noise", "proposal"] | None] = None

    def best_acceptance(self, dimension: int) -> float | None:
        """The acceptance rate at which it works best, if one is known."""
        return self.optimal_acceptance

    def tuned_rate(self, dimension: int) -> float | None:
        """What `h: auto` aims at: that rate, or a pseudo-rate where there is no Metropolis test."""
        return self.best_acceptance(dimension)

    @property
    def uses_precision(self) -> bool:
        return Feature.GAUSSIAN_PART in self.needs

    @property
    def keeps_gaussian_part(self) -> bool:
        """Whether its moves are built around the target's Gaussian part, and suit no other."""
        return Feature.GAUSSIAN_PART in self.needs

    @property
    def learns_metric(self) -> bool:
        return False

    def learnt_rank(self, dimension: int) -> int:
        """How many directions it may learn, beside the scales."""
        return 0

    def on(self, target: Target, step: float | None = None) -> Self:
        """The sampler that runs on a target, with its defaults chosen for that target.

        `step` is a step size that it will run at, if one is known, for any trial of it.
        """
        return self

    def with_data(self, target: Target, data: Mapping[str, Any], step: float | None) -> Self:
        """What `on` gives for a target that has these in place of some of its keys."""
        return self

    def check(self, target: Target, step: float | None) -> None:
        """Refuse a target or a step size that cannot work."""
        for feature in self.needs:
            target.require(feature, self.title)
        if step is not None and step > self.largest_step:
            raise InputError(f"h: {self.title} needs 0 < h <= {self.largest_step:g}, got {step:g}")

    def works_in_eigenbasis(self, target: Target) -> bool:
        if self.learns_metric:  # learnt scales belong to the target's own coordinates
            return False
        return self.commutes_with_rotation and (self.uses_precision or target.cheaper_in_eigenbasis)

    def metric(self, target: Target) -> Metric:
        """The metric that the chain starts with."""
        if self.learns_metric:
            return low_rank(target.dimension, self.learnt_rank(target.dimension))
        if not self.uses_precision:
            return Diagonal()
        precision = target.gaussian_part().precision
        if target.precision_is_diagonal or self.works_in_eigenbasis(target):
            return diagonal(1 / np.sqrt(precision))
        usual = precision[-1]  # the axes that no data inform come last
        axes = np.flatnonzero(precision != usual)
        directions = target.transform(True).to_target(
            1.0 * (axes[:, None] == range(len(precision)))
        )
        metric, scale = low_rank(len(precision), len(axes)), 1 / np.sqrt(precision[-1:])
        reshape(metric, Shape(scale, directions, usual / precision[axes]))
        return metric

    def adaptation(self, target: Target, step: StepSize, burn_in: int) -> Adaptation:
        """The tuners of the metric, if it is learnt, and of h. A sampler may add its own."""
        d, boundaries = target.dimension, window_boundaries(burn_in, self.steps_per_draw)
        rate = self.tuned_rate(d) if step else None
        fixed = None if step == "auto" else step or math.nan
        tuners: list[Tuner] = []
        if self.learns_metric:
            last_fit, rank = max(boundaries, default=0), self.learnt_rank(d)
            prices = prices_on(target, self.reach)
            metric = MetricTuner(
                target, burn_in, last_fit, rank, prices, self.keeps_grad, rate, fixed
            )
            search, tuners = metric.search, [metric]
        elif fixed is None:
            search = new_search(1 / d, rate, self.largest_step, int(SETTLE_FROM * burn_in), burn_in)
        else:
            search = new_search(fixed, None, self.largest_step, 0, 0)
        return Adaptation(search, boundaries, [*tuners, self.step_size_tuner(search, burn_in)])

    def step_size_tuner(self, search: StepSizeSearch, burn_in: int) -> Tuner:
        """What feeds the search for h. By default it is each step's acceptance probability."""
        return Tuner(search)

    def kernel(self, target: Target) -> Kernel:
        raise NotImplementedError

    def hot_kernel(self, target: Target) -> Kernel:
        """The kernel for tempering's hot rungs. It has the type of `kernel`."""
        return self.kernel(target)

    def evaluator(self, target: Target) -> Evaluator:
        """What evaluates the start. A Gaussian proposal may have a drift of its own."""
        if self.shares == "noise":
            return cast(Any, self.kernel(target)).proposal
        return ValueAndGradient() if self.keeps_grad else Value()

    def init(self, target: Target, density: Density, x: Floats, h: float, key: Any) -> State:
        """The state at x, with no call charged yet. `key` seeds any randomness that it holds."""
        state = new_state(x, self.metric(target), self.keeps_grad)
        self.evaluator(target).evaluate(density, state, state.current)
        state.counts[:] = 0
        return state

    def most_steps(self, calls: int) -> int:
        """How many steps a budget can pay for."""
        return calls

    def default_coupling(self, target: Target) -> str:
        return "shared_proposal" if self.shares == "proposal" else "reflection"

    def c_gamma(self, target: Target) -> float:
        """The constant of assumption M1, where Durmus and Moulines' theorem covers the sampler."""
        return math.nan

    def work(self, target: Target) -> float:
        """About how many multiplications a step takes."""
        return target.leading_work * (1 + self.keeps_grad) + 8 * target.dimension


class Preconditionable(Sampler):
    preconditioned: Preconditioning = False

    @property
    def uses_precision(self) -> bool:
        return self.preconditioned is True

    @property
    def learns_metric(self) -> bool:
        return self.preconditioned in ("auto", "diagonal")

    def learnt_rank(self, dimension: int) -> int:
        return highest_rank(dimension) if self.preconditioned == "auto" else 0

    def check(self, target: Target, step: float | None) -> None:
        if self.uses_precision:
            hint = "; `preconditioned: auto` learns M instead"
            target.require(Feature.GAUSSIAN_PART, f"preconditioned: {self.title} then", hint)
        super().check(target, step)
