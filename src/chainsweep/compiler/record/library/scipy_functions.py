"""SciPy's functions that are not ufuncs. They are found by name, so as not to import SciPy."""

import functools
import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from chainsweep.compiler.graph import tensors as t
from chainsweep.compiler.operations import solvers
from chainsweep.compiler.record.arrays import as_tensor, asarray, traced
from chainsweep.compiler.record.dispatch import apply_ufunc, dispatch
from chainsweep.compiler.record.library import (
    banded_systems,
    decompositions,
    special_functions,  # noqa: F401, for its rows
)
from chainsweep.compiler.record.library import linear_algebra as la
from chainsweep.compiler.record.library.interpolation import stand_ins as interpolants
from chainsweep.compiler.record.library.numpy_functions import move
from chainsweep.compiler.record.library.reductions import logsumexp, shift_for_exp, total
from chainsweep.compiler.record.library.signatures import handles


def softmax(x: Any, axis: Any = None) -> Any:
    weights = apply_ufunc("exp", asarray(x) - shift_for_exp(x, axis))
    return weights / total(weights, axis, keepdims=True)


def multigammaln(a: Any, d: int) -> Any:
    terms = apply_ufunc("gammaln", asarray(a)[..., None] - np.arange(d) / 2)
    return d * (d - 1) / 4 * math.log(math.pi) + total(terms, -1)


def polygamma(n: int, x: Any) -> Any:
    if np.ndim(n) or n not in (0, 1):
        raise ValueError(f"it has n={n}")
    return apply_ufunc("trigamma" if n else "digamma", x)


def solve_triangular(
    a: Any, b: Any, trans: Any = 0, lower: bool = False, unit_diagonal: bool = False
) -> Any:
    tensor = la.square(a)
    if unit_diagonal:
        tensor = np.where(np.eye(tensor.shape[-1], dtype=bool), 1.0, tensor)
    if trans not in (0, "N"):
        tensor, lower = tensor.mT, not lower
    return la.solved(functools.partial(solvers.solve_triangular, lower=lower), traced(tensor), b)


def cholesky(a: Any, lower: bool = False) -> Any:
    return la.cholesky(a, upper=not lower)


def cho_solve(c_and_lower: tuple[Any, bool], b: Any) -> Any:
    factor, lower = c_and_lower
    half = solve_triangular(factor, b, int(not lower), lower)
    return solve_triangular(factor, half, int(lower), lower)


def solve(a: Any, b: Any, lower: bool = False, *, assume_a: str | None = None) -> Any:
    if assume_a in ("pos", "positive definite"):
        return cho_solve((cholesky(a, lower), lower), b)
    if assume_a in ("sym", "symmetric"):
        tensor = la.square(a) if lower else la.square(a).mT
        return la.solve(
            traced(np.where(np.tri(tensor.shape[-1], dtype=bool), tensor, tensor.mT)), b
        )
    if assume_a not in (None, "gen", "general"):
        raise ValueError(f"it has assume_a={assume_a!r}")
    return la.solve(a, b)


def solve_discrete_lyapunov(a: Any, q: Any) -> Any:
    """The x for which x = a x a' + q, such as the stationary covariance of a state."""
    a, q = asarray(a), asarray(q)
    return la.solve(np.eye(a.size) - dispatch(np.kron, a, a), q.ravel()).reshape(q.shape)


def cdist(xa: Any, xb: Any, metric: str = "euclidean") -> Any:
    gaps = asarray(xa)[:, None, :] - asarray(xb)
    if metric == "cityblock":
        return total(abs(gaps), -1)
    squares = total(gaps * gaps, -1)
    if metric == "sqeuclidean":
        return squares
    if metric != "euclidean":
        raise ValueError(f"it has the metric {metric}")
    return squares**0.5


def pdist(x: Any, metric: str = "euclidean") -> Any:
    return cdist(x, x, metric)[np.triu_indices(len(x), 1)]


def squareform(x: Any) -> Any:
    x = asarray(x)
    if x.ndim == 2:
        return x[np.triu_indices(len(x), 1)]
    order = math.isqrt(2 * len(x)) + 1
    tensor, (rows, columns) = np.zeros((order, order)), np.triu_indices(order, 1)
    tensor[rows, columns] = tensor[columns, rows] = as_tensor(x)
    return traced(tensor)


def _trapezoids(y: Any, x: Any, dx: Any, axis: int) -> Any:
    y = dispatch(np.moveaxis, asarray(y), axis, -1)
    if x is None and asarray(dx).ndim and y.ndim > 1:
        raise ValueError("its dx is an array")
    if x is not None:
        x = asarray(x)
        dx = dispatch(np.diff, dispatch(np.moveaxis, x, axis, -1) if x.ndim > 1 else x)
    return (y[..., 1:] + y[..., :-1]) * (dx / 2)


def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    return total(_trapezoids(y, x, dx, axis), -1)


def cumulative_trapezoid(
    y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1, initial: Any = None
) -> Any:
    sums = _trapezoids(y, x, dx, axis).cumsum(-1)
    if initial is not None:
        sums = dispatch(np.insert, sums, 0, 0.0, -1)
    return dispatch(np.moveaxis, sums, -1, axis)


def lfilter(b: Any, a: Any, x: Any) -> Any:
    """a[0] y[t] + a[1] y[t - 1] + ... = b[0] x[t] + b[1] x[t - 1] + ..., along a vector."""
    if asarray(x).ndim != 1:
        raise ValueError("its x is not a vector")
    first, *feedback = dispatch(np.atleast_1d, asarray(a))
    moving = dispatch(np.convolve, dispatch(np.atleast_1d, asarray(b)) / first, x)[: len(x)]
    y: list[Any] = []
    for entry in moving:
        y.append(
            entry - sum(w / first * past for w, past in zip(feedback, reversed(y), strict=False))
        )
    return asarray(y)


def sparse_matmul(matrix: Any, x: Any) -> Any:
    """A constant sparse matrix times a traced vector or matrix."""
    if x.ndim == 2:
        return asarray([sparse_matmul(matrix, column) for column in x.T]).T
    entries = matrix.tocoo()
    terms = as_tensor(x[entries.col] * entries.data)
    return traced(t.accumulate(terms, entries.row.astype(np.int64), matrix.shape[0]))


BY_MODULE: dict[str, dict[str, Callable[..., Any] | None]] = {
    "scipy.special": {
        "logsumexp": logsumexp,
        "softmax": softmax,
        "log_softmax": lambda x, axis=None: asarray(x) - logsumexp(x, axis, keepdims=True),
        "softplus": lambda x: apply_ufunc("logaddexp", 0.0, x),
        "multigammaln": multigammaln,
        "polygamma": polygamma,
    },
    "scipy.linalg": {
        "cholesky": cholesky,
        "cho_factor": lambda a, lower=False: (cholesky(a, lower), lower),
        "cho_solve": cho_solve,
        "solve_triangular": solve_triangular,
        "solve": solve,
        "solve_discrete_lyapunov": solve_discrete_lyapunov,
        "inv": la.inv,
        "det": la.det,
        "norm": la.norm,
        **banded_systems.IN_SCIPY,
        **decompositions.IN_SCIPY,
        **dict.fromkeys(["toeplitz", "circulant", "hankel", "block_diag"]),  # which only move
    },
    "scipy.spatial.distance": {"cdist": cdist, "pdist": pdist, "squareform": squareform},
    "scipy.integrate": {"trapezoid": trapezoid, "cumulative_trapezoid": cumulative_trapezoid},
    "scipy.interpolate": interpolants.IN_SCIPY,
    "scipy.signal": {"lfilter": lfilter},
    "numpy": {"trapezoid": trapezoid},
}


def register(function: Callable[..., Any]) -> None:
    """Give a function its handler, if it has one here."""
    name = getattr(function, "__name__", "")
    for module, handlers in BY_MODULE.items():
        if name in handlers and getattr(sys.modules.get(module), name, None) is function:
            handles(function)(handlers[name] or functools.partial(move, function))
