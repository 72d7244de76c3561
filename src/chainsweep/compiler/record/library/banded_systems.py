"""SciPy's functions for banded matrices."""

import functools
from typing import Any

import numpy as np

from chainsweep.compiler.graph.tensors import Tensor
from chainsweep.compiler.operations import banded
from chainsweep.compiler.operations.matrices import stacked
from chainsweep.compiler.record.arrays import as_tensor, traced
from chainsweep.compiler.record.library.linear_algebra import solved


def _mirrored(bands: Tensor, sign: int) -> Tensor:
    """A symmetric matrix's upper form as its lower form (-1), or the other way (1)."""
    lower_first = bands[::-1] if sign < 0 else bands
    rolled = np.array([np.roll(band, sign * depth) for depth, band in enumerate(lower_first)])
    return rolled if sign < 0 else rolled[::-1]


def _lower_form(ab: Any, lower: bool) -> Any:
    return ab if lower else traced(stacked(lambda x: _mirrored(x, -1), as_tensor(ab)))


def solve_banded(l_and_u: tuple[int, int], ab: Any, b: Any) -> Any:
    (lower, upper), shape = map(int, l_and_u), as_tensor(ab).shape
    if min(lower, upper) < 0 or shape[-2:-1] != (lower + upper + 1,):
        raise ValueError(f"bands of shape {shape} do not match (l, u) = {lower, upper}")
    return solved(functools.partial(banded.solve, lower=lower, upper=upper), ab, b)


def solveh_banded(ab: Any, b: Any, *, lower: bool = False) -> Any:
    return solved(banded.solve_definite, _lower_form(ab, lower), b)


def cholesky_banded(ab: Any, *, lower: bool = False) -> Any:
    factor = stacked(banded.cholesky, as_tensor(_lower_form(ab, lower)))
    return traced(factor if lower else stacked(lambda x: _mirrored(x, 1), factor))


def cho_solve_banded(cb_and_lower: tuple[Any, bool], b: Any) -> Any:
    return solved(banded.solve_factorised, _lower_form(*cb_and_lower), b)


IN_SCIPY = {
    function.__name__: function
    for function in (solve_banded, solveh_banded, cholesky_banded, cho_solve_banded)
}
