"""The rungs of parallel tempering, and the law that each one samples.

Rung k samples π^β ρ^(1 - β) for its own β. Rung 0 has β = 1, and is the chain that is recorded.
The Gaussian ρ keeps a hot rung proper where π^β alone would not be.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from chainsweep.compiler.jit import kernel
from chainsweep.compiler.simd.loops import elementwise, summed
from chainsweep.mcmc.state import State
from chainsweep.settings import Floats

# The columns of `Ladder.table`. The last two are of a rung's latest step.
BETA, HOT_STEP_SIZE, LOG_RATIO, SWAP_CHANCE = range(4)
# The entries of `Ladder.turns`: how many rounds of swaps were made, and the lowest rung that swaps.
SWAP_ROUNDS, LOWEST_PAIR = range(2)


@summed
def _log_base(x: Any, centre: Any, precision: Any) -> Any:
    return -0.5 * precision * (x - centre) * (x - centre)


@elementwise
def _tempered_grad(grad: Any, x: Any, centre: Any, precision: Any, beta: Any) -> Any:
    return beta * grad + (1.0 - beta) * precision * (centre - x)


@partial(summed, stores=1)
def _tempered_grad_and_log_base(grad: Any, x: Any, centre: Any, precision: Any, beta: Any) -> Any:
    pull = precision * (centre - x)
    return beta * grad + (1.0 - beta) * pull, 0.5 * pull * (x - centre)


@kernel
class Base(NamedTuple):
    """ρ. Tempering by one β and then by another is tempering by their product."""

    centre: Floats
    precision: Floats

    def log_base(self, x: Floats) -> float:
        return _log_base(x, self.centre, self.precision)

    def temper(self, beta: float, x: Floats, grad: Floats, lp: float) -> float:
        """Temper a gradient in place, unless it is empty, and return the tempered log density."""
        if beta == 1.0:
            return lp
        if len(grad):
            base = _tempered_grad_and_log_base(grad, grad, x, self.centre, self.precision, beta)
        else:
            base = self.log_base(x)
        return beta * lp + (1.0 - beta) * base


@kernel
class TemperedDensity(NamedTuple):
    density: Any
    base: Base
    beta: float

    def log_density(self, x: Floats) -> float:
        return self.base.temper(self.beta, x, x[:0], self.density.log_density(x))

    def value_and_grad(self, x: Floats, out: Floats) -> float:
        return self.base.temper(self.beta, x, out, self.density.value_and_grad(x, out))

    def value_and_smooth_grad(self, x: Floats, out: Floats) -> float:
        return self.base.temper(self.beta, x, out, self.density.value_and_smooth_grad(x, out))

    def gradient(self, x: Floats, out: Floats) -> None:
        self.density.gradient(x, out)
        if self.beta != 1.0:
            _tempered_grad(out, out, x, self.base.centre, self.base.precision, self.beta)


class Ladder(NamedTuple):
    """The state of every rung, one a row."""

    points: Floats
    grads: Floats  # of the rung's own law, as is `lps`
    lps: Floats
    table: Floats
    headings: NDArray[np.int64]  # of the state on each rung, for counting round trips
    turns: NDArray[np.int64]
    centre: Floats  # of ρ
    precision: Floats


def fill_rungs(state: State) -> None:
    """Put the state's current point on every rung."""
    ladder = state.ladder
    ladder.points[:], ladder.grads[:], ladder.lps[:] = state.current
    retemper(ladder, ladder.table[:, BETA])


def retemper(ladder: Ladder, factors: Floats) -> None:
    """Bring each rung's log density and gradient to its β times a factor."""
    base = Base(ladder.centre, ladder.precision)
    for k, factor in enumerate(factors):
        ladder.lps[k] = base.temper(factor, ladder.points[k], ladder.grads[k], ladder.lps[k])
