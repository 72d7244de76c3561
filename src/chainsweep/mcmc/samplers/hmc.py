"""Hamiltonian Monte Carlo with leapfrogs of length √h. A path of one leapfrog is MALA."""

import math
from typing import Annotated, NamedTuple

from pydantic import Field

from chainsweep.compiler.jit import inline, kernel
from chainsweep.compiler.simd.random import Random
from chainsweep.compiler.simd.vectors import copy, squared_norm
from chainsweep.compiler.simd.ziggurat import NORMAL
from chainsweep.mcmc.adaptation.base import Tuner
from chainsweep.mcmc.adaptation.step_size import USUAL_TARGET, DivergenceObserver, StepSizeSearch
from chainsweep.mcmc.protocols import Density, Feature
from chainsweep.mcmc.samplers.base import Preconditionable, Preconditioning, Statistic
from chainsweep.mcmc.state import Outcome, State, charge_gradient, metropolis, note_nan
from chainsweep.mcmc.targets.base import Target
from chainsweep.settings import Count, Floats, Number

DIVERGENCE = 1000.0  # an energy error past this, as in Stan
OVERFLOWING = 1e200  # a path is given up at this squared momentum; its reverse would be too
DIVERGING = Statistic("diverging", "bool", "divergences", "how many steps diverged after burn-in")
N_STEPS = Statistic("n_steps", "int64", "mean_leapfrogs", "the mean leapfrogs in a step", True)
TargetAcceptance = Annotated[
    Number, Field(gt=0, lt=1, description="The mean acceptance that `h: auto` aims at.")
]


@inline
def glide(density: Density, state: State, length: float, momentum: Floats) -> None:
    """The middle of a leapfrog: move the proposal along the momentum, and find its gradient."""
    end = state.proposed
    state.metric.add_jump(end.x, end.x, length, momentum)
    density.gradient(end.x, end.grad)
    charge_gradient(state)


@inline
def judge_path(
    density: Density, state: State, rng: Random, before: float, previous: float, after: float
) -> Outcome:
    """Test a path that ends at the proposal, and say whether it diverged.

    The numbers are the squared momentum at its start, a leapfrog before its end, and at its end.
    """
    end = state.proposed
    if after >= OVERFLOWING:
        return Outcome(False, -math.inf, True, ())
    end.lp[0] = density.log_density(end.x)  # paid for with the last gradient
    # Leaving the support is no divergence. Nor is a NaN density, which is judged as a NaN.
    inside = end.lp[0] > -math.inf
    if math.isnan(after):
        # A path that had already diverged would be rejected anyway, so its NaN is not counted.
        was_lost = 0.5 * (previous - before) > DIVERGENCE
        if end.lp[0] != -math.inf and not was_lost:
            note_nan(state)
        return Outcome(False, -math.inf, inside or was_lost, ())
    test = metropolis(state, 0.5 * (before - after), rng.exponential())
    error = -test.log_ratio if inside else 0.5 * (after - before)
    return Outcome(test.accepted, test.log_ratio, error > DIVERGENCE, ())


@kernel
class HamiltonianStep(NamedTuple):
    fewest: int
    most: int

    def step(self, density: Density, state: State, h: float, rng: Random) -> Outcome:
        end, metric, length = state.proposed, state.metric, math.sqrt(h)
        leapfrogs = self.fewest + int(rng.uniform() * (self.most - self.fewest + 1))
        at = rng.reserve(NORMAL, len(end.x))
        momentum = rng.stock[NORMAL][at : at + len(end.x)]
        before = previous = after = squared_norm(momentum)
        copy(end.x, state.current.x)
        metric.add_kick(momentum, momentum, 0.5 * length, state.current.grad)
        for left in range(leapfrogs, 0, -1):
            glide(density, state, length, momentum)
            metric.add_kick(momentum, momentum, length if left > 1 else 0.5 * length, end.grad)
            previous, after = after, squared_norm(momentum)
            if not after < OVERFLOWING:
                break
        path = judge_path(density, state, rng, before, previous, after)
        return Outcome(path.accepted, path.log_ratio, path.diverged, (1.0 * path.diverged,))


class Hmc(Preconditionable):
    """Hamiltonian Monte Carlo."""

    name = "hmc"
    needs = (Feature.GRADIENT,)
    keeps_grad = True
    steps_per_draw = 2
    statistics = (DIVERGING,)
    later_keys = frozenset({"target_acceptance"})

    steps: Count = Field(
        10,
        le=10**6,
        description="Mean leapfrogs in a path; each takes from half to 1.5 times that.",
    )
    target_acceptance: TargetAcceptance = 0.651

    def best_acceptance(self, dimension: int) -> float:
        return self.target_acceptance

    def kernel(self, target: Target) -> HamiltonianStep:
        return HamiltonianStep(self.steps - self.steps // 2, self.steps + self.steps // 2)

    def work(self, target: Target) -> float:
        return self.steps * super().work(target) / 2


class SelfTuningHmc(Preconditionable):
    """What NUTS and MALT share."""

    needs = (Feature.GRADIENT,)
    keeps_grad = True
    commutes_with_rotation = True
    default_step = "auto"

    preconditioned: Preconditioning = "auto"
    target_acceptance: TargetAcceptance = USUAL_TARGET

    def best_acceptance(self, dimension: int) -> float:
        return self.target_acceptance

    def step_size_tuner(self, search: StepSizeSearch, burn_in: int) -> Tuner:
        return Tuner(DivergenceObserver(search, burn_in), search)
