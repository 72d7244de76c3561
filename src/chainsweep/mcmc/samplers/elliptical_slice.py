"""Elliptical slice sampling (Murray, Adams and MacKay), around the Gaussian N(mu, M).

The target is that Gaussian times a likelihood. With z normal, a step searches the ellipse
mu + (x - mu) cos t + √M z sin t for a point whose likelihood is above a random share of that at x.
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from chainsweep.compiler.jit import kernel
from chainsweep.compiler.simd.elementary import cos, sin
from chainsweep.compiler.simd.loops import elementwise
from chainsweep.compiler.simd.random import Random
from chainsweep.compiler.simd.vectors import aligned, dot, squared_norm, zeros
from chainsweep.compiler.simd.ziggurat import NORMAL
from chainsweep.mcmc.adaptation.base import Adaptation
from chainsweep.mcmc.adaptation.slice_gaussian import SliceGaussianTuner
from chainsweep.mcmc.protocols import Density, Feature
from chainsweep.mcmc.samplers.base import Preconditionable, Preconditioning, Statistic, StepSize
from chainsweep.mcmc.samplers.gaussian_proposal import GaussianStep
from chainsweep.mcmc.samplers.rwm import Rwm
from chainsweep.mcmc.state import Outcome, State, find_value, note_nan
from chainsweep.mcmc.targets.base import Target
from chainsweep.settings import Floats

MOST_PROPOSALS = 200  # by then the arc is far below rounding, and the chain stays where it is
TYPICAL_PROPOSALS = 5


@elementwise
def _on_ellipse(x: Any, centre: Any, partner: Any, cosine: Any, sine: Any) -> Any:
    return x + ((cosine - 1.0) * (x - centre) + sine * partner)  # which is x itself at angle 0


class SliceMemory(NamedTuple):
    centre: Floats  # of the Gaussian
    is_walking: NDArray[np.bool_]  # one flag: whether tuning wants a random walk for now


@kernel
class EllipticalStep(NamedTuple):
    walk: GaussianStep
    is_hot: bool  # on a hot rung of tempering, h multiplies M
    standard: Floats  # scratch, for the current point in the Gaussian's own units
    partner: Floats  # scratch

    def step(self, density: Density, state: State, h: float, rng: Random) -> Outcome:
        if state.memory.is_walking[0] and not self.is_hot:
            walked = self.walk.step(density, state, h, rng)
            return Outcome(walked.accepted, walked.log_ratio, False, (1.0,))
        x, lp = state.current.x, state.current.lp
        proposed, centre = state.proposed, state.memory.centre
        size, at = math.sqrt(h) if self.is_hot else 1.0, rng.reserve(NORMAL, len(x))
        z = rng.stock[NORMAL][at : at + len(x)]
        state.metric.add_jump(self.partner, 0.0, size, z)
        state.metric.whiten(self.standard, x, centre)
        # Along the ellipse, these two give the rise in the Gaussian's potential.
        half_gap = 0.5 * (squared_norm(z) - squared_norm(self.standard) / (size * size))
        cross = dot(self.standard, z) / size

        threshold, angle = rng.exponential(), math.tau * rng.uniform()
        low, high = angle - math.tau, angle
        for tried in range(1, MOST_PROPOSALS + 1):
            cosine, sine = cos(angle), sin(angle)
            _on_ellipse(proposed.x, x, centre, self.partner, cosine, sine)
            find_value(density, state, proposed)
            if proposed.lp[0] - lp[0] + sine * (sine * half_gap + cosine * cross) > -threshold:
                return Outcome(True, 0.0, False, (1.0 * tried,))
            if math.isnan(proposed.lp[0]):
                note_nan(state)
            low, high = (angle, high) if angle < 0 else (low, angle)
            angle = low + (high - low) * rng.uniform()
        return Outcome(False, -math.inf, False, (1.0 * MOST_PROPOSALS,))


class EllipticalSlice(Preconditionable):
    """Elliptical slice sampling, around the target's Gaussian part or a fitted Gaussian."""

    name = "elliptical_slice"
    has_step = False
    commutes_with_rotation = True
    steps_per_draw = Rwm.steps_per_draw
    statistics = (
        Statistic("n_proposals", "int64", "mean_proposals", "the mean points tried a step", True),
    )

    preconditioned: Preconditioning | None = Field(  # type: ignore[assignment]
        None,
        description="The Gaussian to slice around. `true` is the target's Gaussian part, and"
        " `false` N(0, I); `auto` and `diagonal` fit one in burn-in. Default: `true` if the"
        " target allows, and else `auto`.",
    )

    def on(self, target: Target, step: float | None = None) -> Self:
        if self.preconditioned is not None:
            return self
        return type(self)(preconditioned=target.offers(Feature.GAUSSIAN_PART) or "auto")

    @property
    def keeps_gaussian_part(self) -> bool:
        return self.uses_precision

    def adaptation(self, target: Target, step: StepSize, burn_in: int) -> Adaptation:
        if not self.learns_metric:
            return super().adaptation(target, step, burn_in)
        # NaN acts as a fixed h: the walk's h is tuned until the metric is final, and then unused.
        walk = Rwm(preconditioned=self.preconditioned).adaptation(target, math.nan, burn_in)
        return walk.plus(SliceGaussianTuner(target.dimension))

    def init(self, target: Target, density: Density, x: Floats, h: float, key: Any) -> State:
        centre = x if self.learns_metric else zeros(len(x))
        if self.uses_precision:
            centre = target.gaussian_part().mean
        memory = SliceMemory(aligned(centre), np.zeros(1, bool))
        return super().init(target, density, x, h, key)._replace(memory=memory)

    def kernel(self, target: Target) -> EllipticalStep:
        d = target.dimension
        return EllipticalStep(Rwm().kernel(target), False, zeros(d), zeros(d))

    def hot_kernel(self, target: Target) -> EllipticalStep:
        return self.kernel(target)._replace(is_hot=True)

    def work(self, target: Target) -> float:
        return TYPICAL_PROPOSALS * super().work(target)
