"""The low-rank part of a learnt metric: directions that are wider or narrower than the rest.

They are found on the first half of a window, and measured on the second. So a direction is kept
only if it helps on draws that it was not fitted to, and by more than it costs (see `payoff.py`).
"""

from functools import partial
from typing import Any

import numpy as np

from chainsweep.compiler.jit import jit_noalloc
from chainsweep.compiler.simd.loops import elementwise
from chainsweep.compiler.simd.matrices import (
    balancing_axes,
    combinations,
    leading_span,
    orthonormal,
    principal_axes,
    products,
)
from chainsweep.mcmc.adaptation.payoff import Prices, Spectrum, paying
from chainsweep.mcmc.adaptation.scales import best_variance, effective_draws
from chainsweep.mcmc.adaptation.window import DRAWS, GRADIENTS
from chainsweep.mcmc.metric import Shape
from chainsweep.settings import Floats

FEWEST_POINTS = 8
DISTINCT = 1.3  # a direction's variance must be this many times the usual one, or as much less
STANDARD_ERRORS = 2.0  # by which it must pass that
MILD = 4.0  # a coordinate within this factor of the usual variance holds no path back
PAIRED = 32  # early points and as many late ones, whose products show how uneven a spectrum is


def fit_directions(
    points: Floats, scale: Floats, searched: int, most: int, prices: Prices
) -> Shape:
    """Return the shape that adds at most `most` directions to some fitted scales.

    `points` are draws in order, and any gradients: (kind, row, dimension). The directions are
    sought in a subspace of dimension `searched` or more, and time grows with its cube.
    """
    kinds, rows, d = points.shape
    diagonal = Shape(scale, np.empty((0, d)), np.empty(0))
    if rows < FEWEST_POINTS or most == 0:
        return diagonal
    units = np.array([1 / scale, scale])[:kinds]
    fitted, variances = _centred(points[:, : rows // 2], units)
    if not 1e-200 < (sizes := variances.sum(axis=1)).min() <= sizes.max() < 1e200:
        return diagonal

    expected, axes = _candidates(fitted, searched)
    held_out, variances = _centred(points[:, rows // 2 :], units)
    along = products(held_out.reshape(-1, d), axes).reshape(kinds, -1, len(axes))
    spreads = (along * along).sum(axis=1) / along.shape[1]
    found, error = _measure(along, spreads)
    usual, others = _median(found), d - len(axes)
    if others:  # the usual variance is that of all the other directions
        rest = variances.sum(axis=1) - spreads.sum(axis=1)
        usual = best_variance(rest / others, np.zeros(1)).item()
    if not 0 < usual < np.inf:
        return diagonal

    ratio = found / usual
    margin = np.maximum(ratio, 1 / ratio) / _rough_exp(STANDARD_ERRORS * error)
    agrees = (ratio > 1) == (expected > _median(expected))
    kept = np.flatnonzero((margin > DISTINCT) & (margin < 1e16) & agrees)
    kept = kept[np.argsort(-margin[kept], kind="stable")]
    if len(kept) == 0:
        return diagonal
    wide = kept[ratio[kept] > 1]
    stubborn = _widest_coordinate(held_out[DRAWS], along[DRAWS][:, wide], axes[wide], ratio[wide])
    if stubborn > MILD * usual or not prices.are_negligible(len(kept)):
        # No variance is less than a normal's, however little the chain saw or the gradient shows.
        x, g = np.fmax(spreads[DRAWS], found), np.fmax(spreads[-1] * (kinds == 2), 1 / found)
        shares = np.fmin((axes * axes / variances[DRAWS]).max(axis=1) * spreads[DRAWS], 1.0)
        sums, squares = np.zeros((2, 2))
        if others:
            sums = others * np.array([usual, 1 / usual])
            sums[:kinds] = np.fmax(sums[:kinds], rest)
            squares = sums * sums / others  # as if the others were all alike
            squares[:kinds] = np.fmax(squares[:kinds], _other_squares(held_out, along))
            # If the other gradients lie in few directions, those will pay only all together.
            crowd = sums[GRADIENTS] * sums[GRADIENTS] / squares[GRADIENTS]
            if searched < most and searched / 2 + crowd < min(rows / 2, others / 4):
                wider = min(searched + 3 * int(crowd) + 8, most)
                return fit_directions(points, scale, wider, most, prices)
        spectrum = Spectrum(x, g, shares, stubborn, sums[DRAWS], *squares)
        kept = paying(spectrum, ratio, kept, most, prices)
    if len(kept := kept[:most]) == 0:
        return diagonal
    return Shape(scale * np.sqrt(usual), axes[kept], ratio[kept])


def _centred(points: Floats, units: Floats) -> tuple[Floats, Floats]:
    """Deviations from the mean in some units, and each coordinate's variance."""
    deviations, squares = np.array(points, order="C"), np.zeros(units.shape)
    _centre(deviations, deviations.sum(axis=1) / points.shape[1], units, squares)
    return deviations, squares / points.shape[1]


@partial(elementwise, outputs=2)
def _deviate(x: Any, mean: Any, unit: Any, squares: Any) -> Any:
    deviation = (x - mean) * unit
    return deviation, squares + deviation * deviation


@jit_noalloc
def _centre(points: Floats, means: Floats, units: Floats, squares: Floats) -> None:
    for kind in range(len(points)):
        for row in range(points.shape[1]):
            x = points[kind, row]
            _deviate(x, squares[kind], x, means[kind], units[kind], squares[kind])


def _candidates(points: Floats, searched: int) -> tuple[Floats, Floats]:
    """Return variances, and their directions as orthonormal rows."""
    kinds, rows, d = points.shape
    decompose = balancing_axes if kinds == 2 else principal_axes
    if d <= min(searched, kinds * rows):
        return decompose(*points)
    # Wide directions lead among the draws, and narrow ones among the gradients.
    basis = orthonormal(np.concatenate([leading_span(kind, searched // kinds) for kind in points]))
    values, axes = decompose(*(products(kind, basis) for kind in points))
    return values, combinations(axes, basis)


def _measure(series: Floats, spreads: Floats) -> tuple[Floats, Floats]:
    """The best variance for each column, and the standard error of its logarithm."""
    draws = series[DRAWS]
    jumps = draws[1:] - draws[:-1]
    worth = effective_draws((jumps * jumps).sum(axis=0), spreads[DRAWS])
    noise = 1 / worth
    if len(series) == 2:  # the errors of the two variances cancel, as far as the target is normal
        shared = (draws * series[GRADIENTS]).sum(axis=0) / len(draws)
        noise *= 0.5 * np.fmax(1 - shared * shared / spreads.prod(axis=0), 0)
    return best_variance(spreads, worth), np.sqrt(noise)


def _widest_coordinate(draws: Floats, along: Floats, axes: Floats, ratio: Floats) -> float:
    """The largest variance of a coordinate, once the draws are shrunk along some axes."""
    rest = combinations(along * (1 / np.sqrt(ratio) - 1), axes)
    rest += draws
    rest *= rest
    return rest.sum(axis=0).max() / len(draws)


def _other_squares(points: Floats, along: Floats) -> Floats:
    """Σ variance² over the directions that `along` leaves out, for each kind of point.

    It is the mean of (a·b)² over independent points. A sample's own eigenvalues would overstate it.
    """
    count = min(PAIRED, points.shape[1] // 2)
    rows = (np.arange(2 * count) * points.shape[1] // (2 * count)).reshape(2, count)
    both = zip(points, along, strict=True)
    pairs = np.array([products(*whole[rows]) - products(*part[rows]) for whole, part in both])
    for axis in 1, 2:  # centre each side, or a slow drift would tie the two together
        pairs -= pairs.sum(axis=axis, keepdims=True) / count
    return (pairs * pairs).sum(axis=(1, 2)) / ((count - 1) * (count - 1))


def _median(values: Floats) -> float:
    return np.sort(values)[len(values) // 2]


def _rough_exp(x: Floats) -> Floats:
    """A Taylor polynomial, good for x up to 3. NumPy's exp has other last bits on other CPUs."""
    return 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x / 24)))
