"""The kernel of a user's target, and of the stand-in on which a user's sampler is tried."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from chainsweep.compiler.function import CompiledFunction
from chainsweep.compiler.jit import kernel
from chainsweep.compiler.simd.loops import elementwise, summed
from chainsweep.compiler.simd.vectors import copy
from chainsweep.settings import Floats

FIRST_NANS = 16  # Python is asked about these, and then about the 32nd, the 64th and so on


@elementwise
def _on_ray(centre: Any, r: Any, x: Any) -> Any:
    return centre + r * (x - centre)


@summed
def _squared_scores(x: Any, centre: Any, sd: Any) -> Any:
    score = (x - centre) / sd
    return score * score


@elementwise
def _gradient(x: Any, centre: Any, sd: Any) -> Any:
    return (centre - x) / (sd * sd)


@kernel
class TrialDensity(NamedTuple):
    """A normal law with independent coordinates, on which a user's sampler is tried out."""

    centre: Floats
    sd: Floats

    def log_density(self, x: Floats) -> float:
        return -0.5 * _squared_scores(x, self.centre, self.sd)

    def value_and_grad(self, x: Floats, out: Floats) -> float:
        self.gradient(x, out)
        return self.log_density(x)

    def gradient(self, x: Floats, out: Floats) -> None:
        _gradient(out, x, self.centre, self.sd)


@kernel
class UserDensity(NamedTuple):
    """It has one type for all targets.

    A function with a vector of results writes them through its `gradient`.
    """

    value_function: CompiledFunction
    second_opinion: CompiledFunction  # plain Python's, where the density is NaN or +inf
    nans: NDArray[np.int64]  # how many were taken as such
    by_hand: bool  # whether `gradient_function` is used
    gradient_function: CompiledFunction
    chain_rule: CompiledFunction
    joined: Floats  # its input and its gradient; empty unless the parameters are named
    criterion_function: CompiledFunction
    monitor_function: CompiledFunction
    centre: Floats
    point: Floats  # these two are scratch
    number: Floats

    def log_density(self, x: Floats) -> float:
        value = self.value_function.log_density(x)
        return value if value < math.inf else self.examined(x, value)

    def examined(self, x: Floats, value: float) -> float:
        """Traced code gives NaN where Python would raise, be that a bug or a caught exception."""
        count = self.nans[0]
        if value == math.inf or count < FIRST_NANS or count & (count - 1) == 0:
            value = self.second_opinion.log_density(x)
        self.nans[0] += math.isnan(value)
        return value

    def value_and_grad(self, x: Floats, out: Floats) -> float:
        if not self.by_hand:
            value = self.value_function.value_and_grad(x, out)
            return value if value < math.inf else self.examined(x, value)
        value = self.log_density(x)
        if value > -math.inf:
            self.gradient(x, out)
        return value

    def gradient(self, x: Floats, out: Floats) -> None:
        if not self.by_hand:
            self.value_function.value_and_grad(x, out)
        elif self.joined.size == 0:
            self.gradient_function.gradient(x, out)
        else:
            copy(self.joined[0][: len(x)], x)
            self.gradient_function.gradient(x, self.joined[0][len(x) :])
            self.chain_rule.gradient(self.joined[0], self.joined[1])
            copy(out, self.joined[1][: len(x)])

    def ray(self, x: Floats) -> None:
        return None

    def potential_on_ray(self, ray: None, x: Floats, r: float) -> float:
        _on_ray(self.point, self.centre, r, x)
        lp = self.log_density(self.point)
        return -lp if lp > -math.inf else math.inf  # NaN is outside the support

    def monitor(self, x: Floats, out: Floats) -> None:
        self.monitor_function.gradient(x, out)

    def passes(self, x: Floats) -> bool:
        self.criterion_function.gradient(x, self.number)
        return self.number[0] > 0
