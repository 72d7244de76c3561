"""Independence Metropolis-Hastings: y comes from one fixed law g, whatever x is."""

from typing import Annotated, ClassVar, Literal, NamedTuple

from pydantic import BeforeValidator, Field

from chainsweep.compiler.jit import kernel
from chainsweep.compiler.simd.random import Random
from chainsweep.compiler.simd.vectors import absolute_sum, multiply, squared_norm
from chainsweep.compiler.simd.ziggurat import LAPLACE, NORMAL
from chainsweep.mcmc.protocols import Density, LassoForm
from chainsweep.mcmc.samplers.base import Kernel, Sampler
from chainsweep.mcmc.state import Outcome, Point, State, find_value, metropolis
from chainsweep.mcmc.targets.base import Target
from chainsweep.settings import Floats, Positive, as_name


@kernel
class FixedLaw(NamedTuple):
    law: int
    size: float

    def draw_into(self, out: Floats, rng: Random) -> None:
        at = rng.reserve(self.law, len(out))
        multiply(out, self.size, rng.stock[self.law][at : at + len(out)])

    def potential(self, x: Floats) -> float:
        if self.law == LAPLACE:
            return absolute_sum(x) * (1 / self.size)
        return squared_norm(x) * (0.5 / self.size / self.size)


@kernel
class IndependenceStep(NamedTuple):
    proposal: FixedLaw

    def evaluate(self, density: Density, state: State, point: Point) -> None:
        find_value(density, state, point)

    def judge(self, density: Density, state: State, threshold: float) -> Outcome:
        find_value(density, state, state.proposed)
        law, x, y = self.proposal, state.current.x, state.proposed.x
        return metropolis(state, law.potential(y) - law.potential(x), threshold)

    def step(self, density: Density, state: State, h: float, rng: Random) -> Outcome:
        self.proposal.draw_into(state.proposed.x, rng)
        return self.judge(density, state, rng.exponential())


class Imh(Sampler):
    """The independence sampler."""

    name = "imh"
    has_step = False
    shares: ClassVar[Literal["proposal"] | None] = "proposal"

    proposal: Annotated[Literal["laplace", "normal"] | None, BeforeValidator(as_name)] = Field(
        None, description="The law of each coordinate. Default: `normal`; on the Lasso, its prior."
    )
    scale: Positive | None = Field(
        None, description="Its scale. Default 1; on the Lasso, 1/penalty."
    )

    def fixed_law(self, target: Target) -> FixedLaw:
        law, size = "normal", 1.0
        if target.offers(LassoForm):
            law, size = "laplace", 1 / target.viewed_as(LassoForm).penalty
        return FixedLaw(
            LAPLACE if (self.proposal or law) == "laplace" else NORMAL, self.scale or size
        )

    def kernel(self, target: Target) -> Kernel:
        return IndependenceStep(self.fixed_law(target))
