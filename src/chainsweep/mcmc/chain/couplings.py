"""Ways to step two chains on shared randomness, so that each alone is an ordinary chain."""

import math
from typing import Any, NamedTuple

from chainsweep.compiler.jit import kernel
from chainsweep.compiler.simd.loops import elementwise
from chainsweep.compiler.simd.random import Random
from chainsweep.compiler.simd.vectors import add_scaled, copy, dot, squared_norm, zeros
from chainsweep.compiler.simd.ziggurat import NORMAL
from chainsweep.errors import InputError
from chainsweep.mcmc.chain.observers import Absent
from chainsweep.mcmc.chain.run import Setup
from chainsweep.mcmc.chain.whole import WholeSampler
from chainsweep.mcmc.protocols import Density, Feature
from chainsweep.mcmc.samplers.base import StepSize
from chainsweep.mcmc.samplers.catalogue import SAMPLERS
from chainsweep.mcmc.samplers.gaussian_proposal import GaussianProposal
from chainsweep.mcmc.samplers.imh import IndependenceStep
from chainsweep.mcmc.state import State, metropolis
from chainsweep.settings import Floats

# The squared gap between the proposals' means, in standard deviations, below which to reflect.
REFLECT_BELOW = {"reflection": math.inf, "two_scale": 10.0, "synchronous": 0.0, "gcrn": 0.0}
NEED_GRADIENT = ("two_scale", "gcrn")

# What `step_both` returns: whether each proposal is accepted, and if the second copies the first.
Verdicts = tuple[bool, bool, bool]


@elementwise
def _whitened_gap(a: Any, b: Any, scale: Any, spread: Any) -> Any:
    return (a - b) / (scale * spread)


@kernel
class GaussianPair(NamedTuple):
    proposal: GaussianProposal
    reflect_below: float
    guide: Any  # the density, if far-apart chains share their noise along its gradient
    gap: Floats  # these three are scratch
    first_noise: Floats
    second_noise: Floats

    def step_both(
        self, density: Density, first: State, second: State, h: float, rng: Random
    ) -> Verdicts:
        at = rng.reserve(NORMAL, len(self.gap))
        z, z2 = self.first_noise, self.second_noise
        copy(z, rng.stock[NORMAL][at : at + len(z)])
        copy(z2, z)
        self.proposal.propose(first, h, z)
        self.proposal.propose(second, h, z)
        scale = first.metric.scale
        _whitened_gap(self.gap, first.proposed.x, second.proposed.x, scale, self.proposal.spread(h))
        size, copied = squared_norm(self.gap), False
        if size < self.reflect_below:
            overlap = dot(z, self.gap)
            copied = rng.exponential() >= overlap + 0.5 * size
            add_scaled(z2, z, 1.0 if copied else -2.0 * overlap / size, self.gap)
        else:
            shared = rng.normal()
            self.align(first, z, shared)
            self.align(second, z2, shared)
            self.proposal.propose(first, h, z)
        self.proposal.propose(second, h, z2)
        if copied:
            copy(second.proposed.x, first.proposed.x)
        threshold = rng.exponential()
        self.proposal.evaluate(density, first, first.proposed)
        self.proposal.evaluate(density, second, second.proposed)
        return (
            metropolis(first, self.proposal.log_proposal_ratio(first, h, z), threshold).accepted,
            metropolis(second, self.proposal.log_proposal_ratio(second, h, z2), threshold).accepted,
            copied,
        )

    def align(self, state: State, z: Floats, shared: float) -> None:
        """Papp and Sherlock's GCRN: replace the noise along the gradient with a shared number."""
        uphill = self.gap  # of the potential
        copy(uphill, 0.0)
        self.guide.gradient(state.current.x, uphill)
        state.metric.add_kick(uphill, 0.0, -1.0, uphill)
        length = math.sqrt(squared_norm(uphill))
        if 0.0 < length < math.inf:
            add_scaled(z, z, (shared - dot(z, uphill) / length) / length, uphill)


@kernel
class SharedProposal(NamedTuple):
    single: IndependenceStep

    def step_both(
        self, density: Density, first: State, second: State, h: float, rng: Random
    ) -> Verdicts:
        self.single.proposal.draw_into(first.proposed.x, rng)
        copy(second.proposed.x, first.proposed.x)
        threshold = rng.exponential()
        return (
            self.single.judge(density, first, threshold).accepted,
            self.single.judge(density, second, threshold).accepted,
            True,
        )


def coupling_kind(setup: Setup) -> str:
    """The named kind, or the one that suits the sampler."""
    assert setup.coupling
    kind = setup.coupling.kind
    return setup.sampler.default_coupling(setup.target) if kind == "auto" else kind


def check_coupling(setup: Setup, step: StepSize) -> None:
    assert setup.coupling
    sampler, kind, lag = setup.sampler, setup.coupling.kind, setup.coupling.lag
    if isinstance(sampler, WholeSampler):
        raise InputError(f"coupling: {sampler.title} makes whole chains, so its steps are not seen")
    if not sampler.shares and kind != "synchronous":
        able = ", ".join(name for name, other in SAMPLERS.items() if other.shares)
        raise InputError(
            f"coupling: {sampler.title} can be coupled only by common random numbers, as"
            f" `kind: synchronous`; these can also be made to meet: {able}"
        )
    if sampler.shares == "proposal" and kind not in ("auto", "synchronous"):
        raise InputError(
            f"coupling: {kind} needs a Gaussian step; for {sampler.title} leave `kind` at `auto`"
        )
    if kind in NEED_GRADIENT:
        setup.target.require(Feature.GRADIENT, f"coupling: {kind}")
    if step == "auto" or sampler.learns_metric:
        keys = ["a number as `h`"] * (step == "auto")
        keys += ["`preconditioned: false`"] * sampler.learns_metric
        raise InputError(
            "coupling: the bounds hold for a fixed kernel, so nothing may be `auto`-tuned;"
            f" give {sampler.title} {' and '.join(keys)}"
        )
    if lag != "auto" and lag > setup.coupling.max_steps:
        raise InputError(f"coupling: lag {lag:,} is past max_steps, which counts the lag too")


def coupled_kernel(setup: Setup, density: Density) -> GaussianPair | SharedProposal:
    single: Any = setup.sampler.kernel(setup.target)
    kind = coupling_kind(setup)
    if kind == "shared_proposal":
        return SharedProposal(single)
    guide = density if kind in NEED_GRADIENT else Absent()
    gap, first, second = (zeros(setup.target.dimension) for _ in range(3))
    return GaussianPair(single.proposal, REFLECT_BELOW[kind], guide, gap, first, second)
