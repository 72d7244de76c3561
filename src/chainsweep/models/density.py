"""The kernel of a user's target."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from chainsweep.compiler.function import CompiledFunction
from chainsweep.compiler.jit import kernel
from chainsweep.compiler.simd.loops import elementwise
from chainsweep.compiler.simd.vectors import copy, zeros
from chainsweep.settings import Floats

FIRST_NANS = 16  # Python is asked about these, and then about the 32nd, the 64th and so on
# Where a gradient comes from: `value_function`, `gradient_function`, or that with the value too.
AUTOMATIC, SEPARATE, JOINED = range(3)


@elementwise
def _on_ray(centre: Any, r: Any, x: Any) -> Any:
    return centre + r * (x - centre)


@kernel
class UserDensity(NamedTuple):
    """It has one type for all models, so no sampler is compiled again for another."""

    value_function: CompiledFunction
    second_opinion: CompiledFunction  # asked where the density is NaN or +inf
    nans: NDArray[np.int64]  # how many NaNs there have been
    highest: Floats  # log density so far
    form: int  # AUTOMATIC, SEPARATE or JOINED
    gradient_function: CompiledFunction
    is_named: bool  # whether its gradient is in named parameters, and so needs `chain_rule`
    chain_rule: CompiledFunction
    # Scratch: x with what `gradient_function` gives, and then what `chain_rule` makes of those.
    # It is empty if `gradient_function` gives just the gradient in x.
    joined: Floats
    criterion_function: CompiledFunction
    monitor_function: CompiledFunction
    centre: Floats  # of its rays
    point: Floats  # these two are scratch
    number: Floats

    def log_density(self, x: Floats) -> float:
        return self.examined(x, self.value_function.log_density(x))

    def examined(self, x: Floats, value: float) -> float:
        """Traced code gives NaN where Python would raise, be that a bug or a caught exception."""
        if value < math.inf:
            self.highest[0] = max(self.highest[0], value)
            return value
        count = self.nans[0]
        if value == math.inf or count < FIRST_NANS or count & (count - 1) == 0:
            value = self.second_opinion.log_density(x)
        self.nans[0] += math.isnan(value)
        return value

    def value_and_grad(self, x: Floats, out: Floats) -> float:
        if self.form == AUTOMATIC:
            return self.examined(x, self.value_function.value_and_grad(x, out))
        if self.form == JOINED:
            self.gradient(x, out)
            return self.examined(x, self.joined[0, -1])
        value = self.log_density(x)
        if value > -math.inf:
            self.gradient(x, out)
        return value

    def gradient(self, x: Floats, out: Floats) -> None:
        d = len(x)
        if self.joined.size == 0:
            self.gradient_function.values(x, out)
            return
        self.gradient_function.values(x, self.joined[0][d:])
        if self.is_named:
            copy(self.joined[0][:d], x)
            self.chain_rule.gradient(self.joined[0], self.joined[1])
            copy(out, self.joined[1][:d])
        else:
            copy(out, self.joined[0][d : 2 * d])

    def ray(self, x: Floats) -> None:
        return None

    def potential_on_ray(self, ray: None, x: Floats, r: float) -> float:
        _on_ray(self.point, self.centre, r, x)
        lp = self.log_density(self.point)
        return -lp if lp > -math.inf else math.inf  # NaN is outside the support

    def monitor(self, x: Floats, out: Floats) -> None:
        self.monitor_function.values(x, out)

    def passes(self, x: Floats) -> bool:
        self.criterion_function.values(x, self.number)
        return self.number[0] > 0


def user_density(dimension: int, function: CompiledFunction) -> UserDensity:
    """The kernel of a density with its own gradient. `function` fills each slot that is unused."""
    return UserDensity(
        value_function=function,
        second_opinion=function,
        nans=np.zeros(1, np.int64),
        highest=np.full(1, -math.inf),
        form=AUTOMATIC,
        gradient_function=function,
        is_named=False,
        chain_rule=function,
        joined=zeros(2, 0),
        criterion_function=function,
        monitor_function=function,
        centre=zeros(dimension),
        point=zeros(dimension),
        number=zeros(1),
    )
