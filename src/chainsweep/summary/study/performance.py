"""Bias, RMSE, coverage, power and efficiency, after Morris, White and Crowther (2019).

Each is a smooth function of a mean over the replicates. So it comes with each replicate's
influence on it, whose scatter gives its Monte Carlo error: alone, in a pair, or in a slope.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from chainsweep.settings import Floats
from chainsweep.summary.study.cells import LEVELS, StudyCell

ROUNDING = 1e-12


class Performance(NamedTuple):
    value: Any
    influence: Floats  # by replicate; it has mean 0
    freedom: int = 1  # what its variance is short of, as a share's is of nothing

    @property
    def error(self) -> Any:
        count = len(self.influence)
        squares = np.einsum("i...,i...->...", self.influence, self.influence)
        return (
            np.sqrt(squares / (count - self.freedom) / count)
            if count > 1
            else self.value * math.nan
        )

    def log(self) -> "Performance":
        return Performance(np.log(self.value), self.influence / self.value)


def _mean(terms: Floats, freedom: int = 1) -> Performance:
    value = terms.sum(axis=0) / np.float64(len(terms))
    return Performance(value, terms - value, freedom)


def _errors(cell: StudyCell, among: np.ndarray) -> Floats:
    return cell.fits["posterior_mean"][among] - cell.fits["true_value"][among]


def _rmse(cell: StudyCell, among: np.ndarray) -> Performance:
    square, influence, _ = _mean(_errors(cell, among) ** 2)
    return Performance(root := np.sqrt(square), influence / np.where(root == 0, 1, 2 * root))


def _holding(tails: Floats) -> Floats:
    """Whether the central interval of each level holds a value."""
    holds = tails[..., None] >= (1 - np.array(LEVELS)) / 2 - ROUNDING
    return np.where(np.isnan(tails)[..., None], math.nan, holds)


def _efficiency(cost: Callable[[dict[str, Floats]], Floats]) -> Callable[..., Performance]:
    def geometric_mean(cell: StudyCell, among: np.ndarray) -> Performance:
        """A stuck fit counts as one draw."""
        rates = np.maximum(cell.fits["ess"], 1) / cost(cell.fits)
        mean, influence, _ = _mean(np.log(np.where(np.isfinite(rates), rates, math.nan)[among]))
        return Performance(np.exp(mean), np.exp(mean) * influence)

    return geometric_mean


MEASURES: dict[str, tuple[Callable[[StudyCell, np.ndarray], Performance], tuple[str, ...]]] = {
    "bias": (lambda cell, among: _mean(_errors(cell, among)), ("coordinate",)),
    "rmse": (_rmse, ("coordinate",)),
    "coverage": (
        lambda cell, among: _mean(_holding(cell.fits["truth_tail"][among]), 0),
        ("coordinate", "level"),
    ),
    "power": (
        lambda cell, among: _mean(1 - _holding(cell.fits["zero_tail"][among]), 0),
        ("coordinate", "level"),
    ),
    "mean_ess_per_call": (_efficiency(lambda at: at["density_calls"] + at["gradient_calls"]), ()),
    "mean_ess_per_second": (_efficiency(lambda at: at["seconds"]), ()),
}


def measure(name: str, cell: StudyCell, among: np.ndarray) -> Performance:
    return MEASURES[name][0](cell, among)


def combined(
    name: str, cells: Sequence[StudyCell], weights: Sequence[float], log: bool
) -> Performance:
    """A weighted sum over cells, on the replicates that they all finished, and so with pairing."""
    among = np.all([cell.done for cell in cells], axis=0)
    value, influence = np.float64(0), np.zeros(())
    for cell, weight in zip(cells, weights, strict=True):
        own = measure(name, cell, among).log() if log else measure(name, cell, among)
        value, influence = value + weight * own.value, influence + weight * own.influence
    return Performance(value, influence)
