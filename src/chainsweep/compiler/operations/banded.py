"""Linear systems with banded matrices. A matrix is given by its diagonals, one in each row."""

from collections.abc import Iterable

import numpy as np

from chainsweep.compiler.graph import tensors as t
from chainsweep.compiler.graph.nodes import Node
from chainsweep.compiler.graph.tensors import Tensor
from chainsweep.compiler.linalg import banded
from chainsweep.compiler.linalg.banded import BACKWARD, FORWARD
from chainsweep.compiler.operations.flat import Reversal, flat_routine, leading

BOTH = FORWARD | BACKWARD


def _bands_cotangent(bands: Tensor, depths: Iterable[int], left: Tensor, right: Tensor) -> Tensor:
    """The diagonals of -left' right at some depths below the main one, by their columns."""
    result, order = np.zeros(bands.shape), bands.shape[1]
    for row, band, depth in zip(result, bands, depths, strict=True):
        start, stop = max(0, -depth), min(order, order - depth)
        if start < stop and t.varies(band[start:stop]):
            terms = left[:, start + depth : stop + depth], right[:, start:stop]
            row[start:stop] = t.reduce("sum", t.elementwise(lambda a, b: -(a * b), *terms), [0])
    return result


def _sweep_cost(right: Tensor, width: int) -> int:
    return right.size * (60 + 2 * width)


def solve(bands: Tensor, b: Tensor, lower: int, upper: int) -> Tensor:
    """Solve a x = b for a matrix x, with row pivoting; NaN if `a` is singular."""
    order, width = len(b), 2 * lower + upper + 2
    factor = _lu(order * width, order * (40 + lower) * width // 2, bands, order, lower, upper)
    cost, sizes = _sweep_cost(b, width), (*b.T.shape, lower, upper)
    return leading(
        _lu_solve(b.size, cost, b.T, factor, *sizes, False, operands=(bands, b.T)), *b.T.shape
    ).T


def _lu_solve_vjp(reversal: Reversal, bands: Tensor, right: Tensor) -> list[Tensor]:
    _, *factor, lower, upper, _ = reversal.arguments
    cost, bar = _sweep_cost(right, len(bands)), reversal.bar[: right.size]
    bar = leading(_lu_solve(right.size, cost, bar, *factor, lower, upper, True), *right.shape)
    x = reversal.finite(leading(reversal.node, *right.shape))
    return [_bands_cotangent(bands, range(-upper, lower + 1), bar, x), bar]


_lu = flat_routine("banded_lu", banded.lu)
_lu_solve = flat_routine("banded_lu_solve", banded.lu_solve, _lu_solve_vjp)


def _factorised(bands: Tensor) -> Node:
    width, order = bands.shape
    cost = bands.size * (80 + width) // 2
    return _cholesky(bands.size, cost, bands, order, width, operands=[bands])


def cholesky(bands: Tensor) -> Tensor:
    """The lower factor, from the main diagonal and those below it, and in the same form."""
    return leading(_factorised(bands), *bands.T.shape).T


def _cholesky_vjp(reversal: Reversal, bands: Tensor) -> list[Tensor]:
    node = _cholesky_reverse(bands.size, 0, reversal.node, reversal.bar, *bands.T.shape)
    return [leading(node, *bands.T.shape).T]


def _substituted(bands: Tensor, factor: Tensor | Node, right: Tensor, sweeps: int) -> Tensor:
    """`bands` are the matrix's if both sweeps are made, and otherwise the factor's."""
    cost, sizes = _sweep_cost(right, len(bands)), (*right.shape, len(bands), sweeps)
    node = _cholesky_solve(right.size, cost, right, factor, *sizes, operands=(bands, right))
    return leading(node, *right.shape)


def solve_definite(bands: Tensor, b: Tensor) -> Tensor:
    """Solve with a symmetric matrix, given as for `cholesky`; NaN unless it is definite."""
    return _substituted(bands, _factorised(bands), b.T, BOTH).T


def solve_factorised(factor: Tensor, b: Tensor) -> Tensor:
    """The same, from the result of `cholesky`."""
    half = _substituted(factor, factor.T, b.T, FORWARD)
    return _substituted(factor, factor.T, half, BACKWARD).T


def _cholesky_solve_vjp(reversal: Reversal, bands: Tensor, right: Tensor) -> list[Tensor]:
    _, factor, *_, sweeps = reversal.arguments
    bar = reversal.bar[: right.size].reshape(right.shape)
    bar = _substituted(bands, factor, bar, BOTH - sweeps or BOTH)
    x, depths = reversal.finite(leading(reversal.node, *right.shape)), range(len(bands))
    result = _bands_cotangent(bands, depths, *((x, bar) if sweeps == BACKWARD else (bar, x)))
    if sweeps == BOTH:  # an entry off the diagonal stands for two
        for depth, band in enumerate(_bands_cotangent(bands[1:], depths[1:], x, bar), 1):
            result[depth, :-depth] = t.add(result[depth, :-depth], band[:-depth])
    return [result, bar]


_cholesky = flat_routine("banded_cholesky", banded.cholesky, _cholesky_vjp)
_cholesky_reverse = flat_routine("banded_cholesky_reverse", banded.cholesky_reverse)
_cholesky_solve = flat_routine("banded_cholesky_solve", banded.cholesky_solve, _cholesky_solve_vjp)
