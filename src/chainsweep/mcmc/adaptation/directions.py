"""The low-rank part of a learnt metric: directions that are wider or narrower than the rest.

They are found on the first half of a window, and measured on the second. So a direction is kept
only if it helps on draws that it was not fitted to.
"""

import numpy as np

from chainsweep.compiler.simd.matrices import (
    balancing_axes,
    combinations,
    leading_span,
    orthonormal,
    principal_axes,
    products,
)
from chainsweep.mcmc.adaptation.scales import best_variance, effective_draws
from chainsweep.mcmc.adaptation.window import DRAWS, GRADIENTS
from chainsweep.mcmc.metric import Shape
from chainsweep.settings import Floats

FEWEST_POINTS = 8
WORTHWHILE = 1.3  # a variance this many times the usual one, or as much less, repays its cost
STANDARD_ERRORS = 2.0  # by which a direction's variance must pass that


def fit_directions(points: Floats, scale: Floats, searched: int, most: int) -> Shape:
    """Return the shape that adds at most `most` directions to some fitted scales.

    `points` are draws in order, and any gradients: (kind, row, dimension). The directions are
    sought in a subspace of dimension `searched`, and time grows with its cube.
    """
    kinds, rows, d = points.shape
    diagonal = Shape(scale, np.empty((0, d)), np.empty(0))
    if rows < FEWEST_POINTS or most == 0:
        return diagonal
    points = points * np.array([1 / scale, scale])[:kinds, None]
    fitted, held_out = (_centred(half) for half in (points[:, : rows // 2], points[:, rows // 2 :]))
    sizes = (fitted * fitted).sum(axis=(1, 2))
    if not ((sizes > 1e-200) & (sizes < 1e200)).all():
        return diagonal

    expected, axes = _candidates(fitted, searched)
    along = products(held_out.reshape(-1, d), axes).reshape(kinds, -1, len(axes))
    found, error = _measure(along)
    usual = _median(found)
    if len(axes) < d:  # the usual variance is that of all the other directions
        rest = (held_out * held_out).sum(axis=(1, 2)) - (along * along).sum(axis=(1, 2))
        usual = best_variance(rest / (d - len(axes)) / along.shape[1], np.zeros(1)).item()
    if not 0 < usual < np.inf:
        return diagonal

    ratio = found / usual
    margin = np.maximum(ratio, 1 / ratio) / _rough_exp(STANDARD_ERRORS * error)
    agrees = (ratio > 1) == (expected > _median(expected))
    kept = np.flatnonzero((margin > WORTHWHILE) & (margin < 1e16) & agrees)
    kept = kept[np.argsort(-margin[kept], kind="stable")[:most]]
    if len(kept) == 0:
        return diagonal
    return Shape(scale * np.sqrt(usual), axes[kept], ratio[kept])


def _centred(points: Floats) -> Floats:
    return points - points.sum(axis=1, keepdims=True) / points.shape[1]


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


def _measure(series: Floats) -> tuple[Floats, Floats]:
    """The best variance for each column, and the standard error of its logarithm."""
    spreads, draws = (series * series).sum(axis=1) / series.shape[1], series[DRAWS]
    jumps = draws[1:] - draws[:-1]
    worth = effective_draws((jumps * jumps).sum(axis=0), spreads[DRAWS])
    noise = 1 / worth
    if len(series) == 2:  # the errors of the two variances cancel, as far as the target is normal
        shared = (draws * series[GRADIENTS]).sum(axis=0) / len(draws)
        noise *= 0.5 * np.fmax(1 - shared * shared / spreads.prod(axis=0), 0)
    return best_variance(spreads, worth), np.sqrt(noise)


def _median(values: Floats) -> float:
    return np.sort(values)[len(values) // 2]


def _rough_exp(x: Floats) -> Floats:
    """A Taylor polynomial, good for x up to 3. NumPy's exp has other last bits on other CPUs."""
    return 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x / 24)))
