"""The linear systems that fit a spline with fixed knots to values that depend on the parameters.

Their matrices are constant and sparse, so a fit takes a time in proportion to its size.
"""

from typing import Any

import numpy as np

from chainsweep.compiler.operations.sparse import SparseLU, Triplets
from chainsweep.compiler.record.arrays import as_tensor, asarray, traced
from chainsweep.compiler.record.dispatch import dispatch
from chainsweep.compiler.record.library.interpolation.pieces import along, secants

MOST_INVERTED = 64  # unknowns, up to which a product with the inverse is quicker than a solve
NAMED_ENDS = {"natural": (2, 0.0), "clamped": (1, 0.0)}  # a derivative's order, and its value


def _solved(matrix: Any, right: Any) -> Any:
    """By least squares, if the sparse matrix is tall."""
    columns, (rows, unknowns) = right.reshape(len(right), -1), matrix.shape
    if rows > unknowns:
        x = dispatch(np.matmul, np.linalg.pinv(matrix.toarray()), columns)
    elif rows <= MOST_INVERTED:
        x = dispatch(np.matmul, np.linalg.inv(matrix.toarray()), columns)
    else:
        entries = matrix.tocoo()
        row, column = np.array(entries.coords, np.int64)
        lu = SparseLU(Triplets(entries.data, row, column, matrix.shape))
        x = traced(lu.solve(as_tensor(columns)))
    return x.reshape(unknowns, *right.shape[1:])


def coefficients(
    x: np.ndarray,
    y: Any,
    t: np.ndarray,
    k: int,
    *,
    derivatives: Any = ((), ()),
    weights: Any = 1.0,
    is_periodic: bool = False,
) -> Any:
    """Of the B-spline through or nearest y. `derivatives` has each end's orders and values."""
    from scipy import interpolate, sparse  # which the model has imported, if it gets here

    count, weights = len(t) - k - 1, np.broadcast_to(weights, x.shape)
    design = interpolate.BSpline.design_matrix(x, t, k)
    matrix, right = sparse.diags_array(weights) @ design, along(weights, y.ndim - 1) * y
    if is_periodic:  # the last point is the first, and the last k coefficients repeat
        repeated = np.arange(count) % (count - k)
        folded = matrix @ sparse.eye_array(count - k).tocsr()[repeated]
        return _solved(folded[:-1], right[:-1])[repeated]
    for end, conditions in zip((0, len(x) - 1), derivatives, strict=True):
        alive, basis = design.indices[end * (k + 1) :][: k + 1], np.zeros((count, k + 1))
        basis[alive] = np.eye(k + 1)
        for order, value in conditions:
            row = basis @ interpolate.BSpline(t, basis, k)(x[end], order)
            size = abs(row).max()  # so that pivoting does not depend on the unit of x
            matrix = sparse.vstack([matrix, sparse.csr_array(row[None] / size)])
            value = dispatch(np.broadcast_to, asarray(value) / size, (1, *y.shape[1:]))
            right = dispatch(np.concatenate, [right, value])
    return _solved(matrix, right)


def _end(condition: Any, widths: np.ndarray, secant: Any, inward: int) -> tuple[list[Any], Any]:
    """An equation in the slopes nearest an end, from which `widths` and `secant` are counted."""
    if condition == "not-a-knot":
        if len(widths) == 1:
            return [1.0], secant[0]
        near, far = widths[1::-1] ** 2 / np.sum(widths[:2] ** 2)  # the third derivatives agree
        return [near, near - far, -far], 2 * (near * secant[0] - far * secant[1])
    order, value = NAMED_ENDS[condition] if isinstance(condition, str) else condition
    if order not in (1, 2):
        raise ValueError(f"its bc_type sets a derivative of order {order}")
    if order == 1:
        return [1.0], value
    return [2.0, 1.0], 3 * secant[0] - inward * widths[0] / 2 * asarray(value)


def cubic_slopes(x: np.ndarray, y: Any, bc_type: Any) -> Any:
    """The slopes at the knots that make the second derivative continuous, as `CubicSpline` has."""
    from scipy import sparse

    widths, secant, n = np.diff(x), secants(asarray(x), y)[1], len(x)
    # The equation at each knot but the last. The first wraps around, as it does if periodic.
    knots, after = np.arange(n - 1), np.roll(widths, 1) / (np.roll(widths, 1) + widths)
    share = along(after, y.ndim - 1)
    right = 3 * ((1 - share) * secant[knots - 1] + share * secant)
    size = n - 1 if bc_type == "periodic" else n
    places = np.tile(knots, 3), np.r_[knots - 1, knots, knots + 1] % size
    matrix = sparse.csr_array((np.r_[1 - after, np.full(n - 1, 2), after], places), (n - 1, size))
    if bc_type == "periodic":
        return _solved(matrix, right)[np.arange(n) % size]
    ends = (bc_type, bc_type) if isinstance(bc_type, str) else tuple(bc_type)
    first, last = (_end(ends[at], widths[::s], secant[::s], s) for at, s in enumerate((1, -1)))
    if n == 3 and ends == ("not-a-knot",) * 2:  # which say the same, so SciPy takes a parabola
        last = [1.0, 1.0], 2 * secant[-1]
    top, bottom = (np.pad(row, (0, n - len(row)))[None] for row, _ in (first, last))
    before, behind = (dispatch(np.broadcast_to, x, (1, *y.shape[1:])) for _, x in (first, last))
    matrix = sparse.vstack([sparse.csr_array(top), matrix[1:], sparse.csr_array(bottom[:, ::-1])])
    return _solved(matrix, dispatch(np.concatenate, [before, right[1:], behind]))
