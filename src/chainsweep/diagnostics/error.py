"""The error of running means against the truth, and the cost at which it becomes low."""

import math
from functools import cache
from itertools import accumulate
from statistics import NormalDist
from typing import Annotated, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator, Field

from chainsweep.settings import Floats, Settings, as_name

LOW_ERROR = 0.01  # what 100 independent draws give for one quantity
ROUGHEST_TRUTH = LOW_ERROR / 5  # of the truth's own squared error
# Twenty costs in each power of ten, rounded so that round budgets are among them.
_LEADING = (10, 11, 12, 14, 16, 18, 20, 22, 25, 28, 32, 36, 40, 45, 50, 56, 63, 71, 80, 90)
COSTS = np.array([digits * 10**power for power in range(16) for digits in _LEADING])


class Truth(NamedTuple):
    """The true moments of some quantities x. One whose variance is not finite is left out."""

    mean: Floats
    variance: Floats
    square_variance: Floats  # that of (x - mean)²
    error: Floats  # the variance of `mean` itself, or of `variance` if larger, in those units

    @property
    def scales(self) -> Floats:
        """The sds of x and of (x - mean)², in two rows; NaN for what is left out."""
        variances = np.array([self.variance, self.square_variance])
        known = (variances > 0) & (variances < math.inf) & np.isfinite(self.mean + self.variance)
        return np.sqrt(np.where(known, variances, math.nan))

    @property
    def is_known(self) -> bool:
        return bool(np.isfinite(self.scales).any())

    def at(self, positions: NDArray[np.int64] | slice) -> "Truth":
        return Truth(*(values[positions] for values in self))

    @np.errstate(all="ignore")
    def misses(self, centred: Floats, squares: Floats) -> Floats:
        """The errors of averages of x - mean and of its square, in sds: (..., 2, quantity)."""
        errors = np.stack([centred, squares - self.variance], axis=-2) / self.scales
        return np.where(np.isnan(errors) & np.isfinite(self.scales), math.inf, errors)


class ErrorMeasure(Settings):
    """How the squared errors of the coordinates' moments make one `squared_error`."""

    of: Annotated[Literal["both", "means", "squares"], BeforeValidator(as_name)] = Field(
        "both", description="`means`, `squares` (of deviations from the true mean), or `both`."
    )
    over: Annotated[Literal["max", "mean"], BeforeValidator(as_name)] = Field(
        "max", description="Their `max` or their `mean`."
    )

    @property
    def rows(self) -> slice:
        """Of `Truth.scales` and `Truth.misses`."""
        return slice(int(self.of == "squares"), 2 - (self.of == "means"))

    def can_use(self, truth: Truth) -> bool:
        return bool(np.isfinite(truth.scales[self.rows]).any())

    @np.errstate(all="ignore")
    def combine(self, misses: Floats) -> Floats:
        """`squared_error`, from the last two axes of `Truth.misses`."""
        squares = misses[..., self.rows, :] ** 2
        if self.over == "max":
            return np.fmax.reduce(squares, axis=(-2, -1), initial=math.nan)
        return np.nansum(squares, axis=(-2, -1)) / (~np.isnan(squares)).sum(axis=(-2, -1))

    def of_exact_answer(self, truth: Truth) -> float:
        """The usual `squared_error` that the truth's own error would give it."""
        judged = np.isfinite(truth.scales[self.rows])
        errors = np.broadcast_to(truth.error, judged.shape)[judged]
        if self.over == "mean":
            return float(errors.mean())
        return float(errors.max() * NormalDist().inv_cdf((1 + 0.5 ** (1 / len(errors))) / 2) ** 2)


def running_misses(values: Floats, lengths: NDArray[np.int64], truth: Truth) -> Floats:
    """`Truth.misses` of the first so many draws, for increasing `lengths` of 1 or more.

    `values` has a row for each quantity.
    """
    ends, where = np.unique(lengths, return_inverse=True)
    centred, starts = values[:, : ends[-1]] - truth.mean[:, None], np.r_[0, ends[:-1]]
    with np.errstate(all="ignore"):
        sums = (np.add.reduceat(each, starts, axis=1) for each in (centred, centred * centred))
        return truth.misses(*((each.cumsum(axis=1) / ends).T[where] for each in sums))


@np.errstate(all="ignore")
def squared_bias(misses: Floats) -> tuple[float, float]:
    """The largest squared bias and its error, from each seed's final misses: (seed, quantity).

    The largest of many noisy means is too large. So each seed is measured on the quantity, and in
    the direction, that the other seeds find worst.
    """
    misses = misses[:, ~np.isnan(misses).any(axis=0)]
    if len(misses) < 2 or not misses.size:
        return math.nan, math.nan
    others, seeds = misses.sum(axis=0) - misses, np.arange(len(misses))
    worst = np.abs(others).argmax(axis=1)
    held_out = np.sign(others[seeds, worst]) * misses[seeds, worst]
    # The seeds choose for each other, which makes them agree by chance: by a factor of up to √2.
    bias, error = max(held_out.mean(), 0.0), held_out.std(ddof=1) * math.sqrt(2 / len(misses))
    return bias * bias, error * (2 * bias + error)


def cost_to_low_error(errors: Floats, costs: Floats) -> Floats:
    """The cost from which errors, along their last axis, stay low for as long as they are known.

    It is +inf if the last known error is not low, and NaN if none is known.
    """
    known, position = ~np.isnan(errors), np.arange(1, len(costs) + 1)
    last_high = np.max(position * (errors >= LOW_ERROR), axis=-1, initial=0)
    later = np.where(known & (position > last_high[..., None]), costs, math.inf)
    return np.where(known.any(axis=-1), later.min(axis=-1, initial=math.inf), math.nan)


@cache
def median_interval(count: int) -> int:
    """How many values to drop from each end of so many, for a 95% interval of their median.

    Under six values none is dropped, and the whole range covers less: 87.5% with four.
    """
    ways = accumulate(range(count // 2), lambda last, k: last * (count - k) // (k + 1), initial=1)
    limit = 2**count // 40
    return max(sum(tail <= limit for tail in accumulate(ways)) - 1, 0)
