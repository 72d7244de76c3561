"""The decompositions of NumPy and SciPy, and what is computed from them."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from chainsweep.compiler.graph import tensors as t
from chainsweep.compiler.graph.tensors import Tensor
from chainsweep.compiler.operations import dense, solvers, spectral
from chainsweep.compiler.operations.matrices import products, stacked
from chainsweep.compiler.record.arrays import as_tensor, asarray, is_traced, traced
from chainsweep.compiler.record.dispatch import dispatch
from chainsweep.compiler.record.library.linear_algebra import solved, square
from chainsweep.compiler.record.library.numpy_functions import choose
from chainsweep.compiler.record.library.signatures import handles

EPSILON = np.finfo(float).eps


class EighResult(NamedTuple):
    eigenvalues: Any
    eigenvectors: Any


class SVDResult(NamedTuple):
    U: Any
    S: Any
    Vh: Any


class QRResult(NamedTuple):
    Q: Any
    R: Any


def _matrices(a: Any) -> Tensor:
    tensor = as_tensor(a)
    if tensor.ndim < 2 or not tensor.size:
        raise ValueError(f"it has an array of shape {tensor.shape}")
    return tensor


def _symmetric(a: Any, lower: bool) -> Tensor:
    tensor = square(a) if lower else square(a).mT
    return np.where(np.tri(tensor.shape[-1], dtype=bool), tensor, tensor.mT)


@handles(np.linalg.eigh)
def eigh(a: Any, UPLO: str = "L") -> EighResult:
    if UPLO.upper() not in ("L", "U"):
        raise ValueError(f"it has UPLO={UPLO!r}")
    tensor = _matrices(traced(square(a) if UPLO.upper() == "L" else square(a).mT))
    values, vectors = spectral.eigh(tensor.reshape(-1, *tensor.shape[-2:]))
    return EighResult(
        traced(values.reshape(tensor.shape[:-1])), traced(vectors.reshape(tensor.shape).mT)
    )


handles(np.linalg.eigvalsh)(lambda a, UPLO="L": eigh(a, UPLO).eigenvalues)


def scipys_eigh(
    a: Any,
    b: Any = None,
    *,
    lower: bool = True,
    eigvals_only: bool = False,
    type: int = 1,
    subset_by_index: Any = None,
) -> Any:
    if b is None:
        values, vectors = eigh(a, "L" if lower else "U")
    elif type not in (1, 2, 3):
        raise ValueError(f"it has type={type}")
    else:
        factor = stacked(solvers.cholesky, _symmetric(b, lower))
        identity = np.eye(factor.shape[-1])
        inverse = stacked(lambda low: solvers.solve_triangular(low, identity), factor)
        left = inverse if type == 1 else factor.mT
        values, vectors = eigh(traced(products(products(left, _symmetric(a, lower)), left.mT)))
        vectors = traced(factor if type == 3 else inverse.mT) @ vectors
    if subset_by_index is not None:
        first, last = map(int, subset_by_index)
        if not 0 <= first <= last < values.shape[-1]:
            raise ValueError(f"it has subset_by_index={first, last}")
        values, vectors = values[..., first : last + 1], vectors[..., first : last + 1]
    return values if eigvals_only else (values, vectors)


def eigh_tridiagonal(
    d: Any, e: Any, *, eigvals_only: bool = False, select: str = "a", select_range: Any = None
) -> Any:
    if select not in ("a", "i"):
        raise ValueError(f"it has select={select!r}")
    dense_form = np.diag(as_tensor(e), -1)
    np.fill_diagonal(dense_form, as_tensor(d).reshape(len(dense_form)))
    subset = select_range if select == "i" else None
    return scipys_eigh(traced(dense_form), eigvals_only=eigvals_only, subset_by_index=subset)


def expm(a: Any) -> Any:
    return traced(dense.expm(_matrices(traced(square(a)))))


@handles(np.linalg.svd)
def svd(a: Any, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    tensor = _matrices(a)
    *stack, m, n = tensor.shape
    if m < n:
        result = svd(traced(tensor.mT), full_matrices, compute_uv)
        return SVDResult(result.Vh.mT, result.S, result.U.mT) if compute_uv else result
    values, left, right, sign = spectral.svd(tensor.reshape(-1, m, n).mT)
    s = traced(values[:, ::-1].reshape(*stack, n))
    if not compute_uv:
        return s
    u = left[:, ::-1].mT
    if full_matrices and m > n:
        others = stacked(lambda x: dense.qr(x, m)[0][:, n:], u)
        u = np.concatenate([u, t.multiply(others, sign)], axis=-1)
    return SVDResult(
        traced(u.reshape(*stack, m, -1)), s, traced(right[:, ::-1].reshape(*stack, n, n))
    )


@handles(np.linalg.svdvals)
def svdvals(a: Any) -> Any:
    return svd(a, compute_uv=False)


def _qr(a: Any, is_full: bool) -> QRResult:
    tensor = _matrices(a)
    columns = tensor.shape[-2] if is_full else min(tensor.shape[-2:])
    both = stacked(lambda x: np.vstack([(qr := dense.qr(x, columns))[0], qr[1].T]), tensor)
    q, r = np.split(both, [tensor.shape[-2]], axis=-2)
    return QRResult(traced(q), traced(r.mT))


@handles(np.linalg.qr)
def qr(a: Any, mode: str = "reduced") -> Any:
    if mode not in ("reduced", "complete", "r"):
        raise ValueError(f"it has mode={mode!r}")
    result = _qr(a, mode == "complete")
    return result.R if mode == "r" else result


def scipys_qr(a: Any, *, mode: str = "full") -> tuple[Any, ...]:
    if mode not in ("full", "economic", "r"):
        raise ValueError(f"it has mode={mode!r}")
    return tuple(_qr(a, mode != "economic"))[mode == "r" :]


def _inverted(values: Any, atol: Any, rtol: Any) -> tuple[Any, Any]:
    """The reciprocals of the values above a cut-off, with zeros for the rest; and their count."""
    sizes = abs(values)
    kept = ~(sizes <= atol + rtol * sizes.max(-1, keepdims=True))
    return choose(kept, 1.0 / values, 0.0), kept.sum(-1)


def scipys_pinv(a: Any, *, atol: Any = None, rtol: Any = None, return_rank: bool = False) -> Any:
    u, s, vh = svd(a, full_matrices=False)
    rtol = max(asarray(a).shape[-2:]) * EPSILON if rtol is None else rtol
    weights, rank = _inverted(s, 0.0 if atol is None else atol, rtol)
    inverse = (vh.mT * weights[..., None, :]) @ u.mT
    return (inverse, rank) if return_rank else inverse


@handles(np.linalg.pinv)
def pinv(a: Any, rcond: Any = None, hermitian: bool = False, *, rtol: Any = 1e-15) -> Any:
    rtol = rtol if rcond is None else rcond
    rtol = None if rtol is None else asarray(rtol)[..., None]
    return (pinvh if hermitian else scipys_pinv)(a, rtol=rtol)


def pinvh(
    a: Any, atol: Any = None, rtol: Any = None, lower: bool = True, return_rank: bool = False
) -> Any:
    values, vectors = scipys_eigh(a, lower=lower)
    rtol = values.shape[-1] * EPSILON if rtol is None else rtol
    weights, rank = _inverted(values, 0.0 if atol is None else atol, rtol)
    inverse = (vectors * weights[..., None, :]) @ vectors.mT
    return (inverse, rank) if return_rank else inverse


def scipys_lstsq(a: Any, b: Any, cond: Any = None) -> tuple[Any, ...]:
    a, b = asarray(a), asarray(b)
    if a.ndim != 2 or b.ndim not in (1, 2) or len(a) != len(b):
        raise ValueError(f"the shapes {a.shape} and {b.shape} do not match")
    u, s, vh = svd(a, full_matrices=False)
    weights, rank = _inverted(s, 0.0, EPSILON if cond is None or cond < 0 else cond)
    x, (m, n) = vh.T @ (weights * (u.T @ b).T).T, a.shape
    if m <= n or (not is_traced(rank) and rank < n):
        return x, traced(np.empty(0)), rank, s
    # An empty array cannot stand in for these at some points only.
    return x, choose(rank == n, ((b - a @ x) ** 2).sum(0), math.nan), rank, s


@handles(np.linalg.lstsq)
def lstsq(a: Any, b: Any, rcond: Any = None) -> tuple[Any, ...]:
    rcond = EPSILON * max(asarray(a).shape) if rcond is None else rcond
    x, squares, rank, s = scipys_lstsq(a, b, rcond)
    return x, dispatch(np.atleast_1d, squares), rank, s


def lu_factor(a: Any) -> tuple[Any, ...]:
    if asarray(a).ndim != 2:
        raise ValueError(f"it has an array of shape {asarray(a).shape}")
    return tuple(map(traced, dense.lu(square(a))))


def lu_solve(lu_and_piv: tuple[Any, Any], b: Any, trans: int = 0) -> Any:
    factors, swaps = square(lu_and_piv[0]), as_tensor(lu_and_piv[1])
    if swaps.shape != factors.shape[1:]:
        raise ValueError(f"the shapes {factors.shape} and {swaps.shape} do not match")
    return solved(lambda a, x: dense.lu_solve(a, swaps, x, trans != 0), traced(factors), b)


def sqrtm(a: Any) -> Any:
    """NaN unless the matrix is symmetric, to rounding, and has no negative eigenvalue."""
    a = traced(square(a))
    values, vectors = eigh((a + a.mT) / 2)
    is_symmetric = abs(a - a.mT).max((-2, -1)) <= 1e-12 * values[..., -1]
    roots = choose(is_symmetric[..., None], values**0.5, math.nan)
    return (vectors * roots[..., None, :]) @ vectors.mT


IN_SCIPY = {
    "eigh": scipys_eigh,
    "eigvalsh": functools.partial(scipys_eigh, eigvals_only=True),
    "eigh_tridiagonal": eigh_tridiagonal,
    "eigvalsh_tridiagonal": functools.partial(eigh_tridiagonal, eigvals_only=True),
    "expm": expm,
    "lstsq": scipys_lstsq,
    "lu_factor": lu_factor,
    "lu_solve": lu_solve,
    "pinv": scipys_pinv,
    "pinvh": pinvh,
    "qr": scipys_qr,
    "sqrtm": sqrtm,
    "svd": svd,
    "svdvals": svdvals,
}
