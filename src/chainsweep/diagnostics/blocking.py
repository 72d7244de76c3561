"""The Monte Carlo error of many means at once, from a stream that is too large to keep.

Level k holds running sums over the totals of blocks of 2^k rows (Flyvbjerg and Petersen's
blocking). Once blocks outlast the chain's memory only neighbours are correlated, and the variance
of the overall mean is (lag-0 covariance + 2 lag-1 covariance) / blocks. Each column is judged at
the finest level where that holds, since it has the most blocks.
"""

import math
import sys
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chainsweep.compiler.jit import inline, jit, jit_noalloc
from chainsweep.compiler.simd.loops import elementwise
from chainsweep.compiler.simd.vectors import add_scaled, copy, zeros
from chainsweep.settings import Floats

FEWEST_BLOCKS = 8
MOST_CORRELATION = 0.3  # of neighbours; below it, an autoregression's longer lags hold under 5%
SIGNIFICANT = 4.0  # standard errors of a correlation
LARGEST = sys.float_info.max


class Blocking:
    """Running sums at each level. Rows should be roughly centred, since raw squares are summed."""

    def __init__(self, rows: int, columns: int) -> None:
        self.count, self.sums = np.zeros(1, np.int64), zeros(rows.bit_length(), 5, columns)

    def add(self, rows: Floats, are_totals: bool = False) -> "Blocking":
        """Take in more rows, or else the stream's running total at each."""
        _add(self.count, self.sums, rows, are_totals, zeros(rows.shape[1]))
        return self

    def coarsen(self, levels: int) -> None:
        """From now on a row is the sum of 2^levels, as if it always had been."""
        kept = self.sums[levels:].copy()
        self.sums[: len(kept)], self.sums[len(kept) :] = kept, 0
        self.count >>= levels

    def mean_and_error(self) -> tuple[Floats, Floats]:
        count = int(self.count[0])
        levels = max(count // FEWEST_BLOCKS, 1).bit_length()
        return _mean_and_error(self.sums[:levels], count)


def mean_and_error(rows: Floats) -> tuple[Floats, Floats]:
    """Each column's mean and its Monte Carlo standard error."""
    return Blocking(*rows.shape).add(rows).mean_and_error()


@jit
def _mean_and_error(sums: Floats, count: int) -> tuple[Floats, Floats]:
    means, errors = np.empty(sums.shape[2]), np.empty(sums.shape[2])
    for column in range(len(means)):
        means[column], is_chosen = sums[0, 2, column] / count, False
        for level in range(len(sums)):
            blocks = count >> level
            variance, correlation = _variance_and_correlation(sums[level], column, blocks)
            noise = 1 / math.sqrt(blocks)
            # A slow component that is small at fine levels shows as a correlation at a coarse one.
            is_chosen = is_chosen and not correlation > SIGNIFICANT * noise
            if not is_chosen and (correlation < MOST_CORRELATION or level == len(sums) - 1):
                # A negative correlation would shrink the error, so only what is past noise counts.
                believed = max(correlation, min(max(correlation + 2 * noise, -0.4), 0.0))
                squared_error = variance * (1 + 2 * believed) / (blocks - 1) / (1 << 2 * level)
                errors[column], is_chosen = np.sqrt(squared_error), True
    return means, errors


@inline
def _variance_and_correlation(sums: Floats, column: int, blocks: int) -> tuple[float, float]:
    """The variance of one level's blocks, and the correlation between neighbours."""
    first, last, total = sums[0, column], sums[1, column], sums[2, column]
    mean = total / blocks
    variance = sums[3, column] / blocks - mean * mean
    variance = 0.0 if variance < 0 else variance
    lagged = (sums[4, column] - mean * (2 * total - first - last - (blocks - 1) * mean)) / blocks
    ratio = 0.0 if math.isnan(lagged / variance) else min(max(lagged / variance, -LARGEST), LARGEST)
    return variance, ratio + 1 / blocks  # centring takes 1/blocks away


@partial(elementwise, outputs=4)
def _take_in(last: Any, total: Any, squares: Any, products: Any, running: Any) -> Any:
    block = running - total
    return block, running, squares + block * block, products + last * block


@jit_noalloc
def _add(
    count: NDArray[np.int64], sums: Floats, rows: Floats, are_totals: bool, scratch: Floats
) -> None:
    for row in range(len(rows)):
        count[0] += 1
        running = rows[row]
        if not are_totals:
            add_scaled(scratch, sums[0, 2], 1.0, running)
            running = scratch
        for level in range(len(sums)):
            own, seen = sums[level], count[0] >> level
            if seen == 1:
                copy(own[0], running)
            _take_in(own[1], own[2], own[3], own[4], own[1], own[2], own[3], own[4], running)
            if seen % 2:
                break
