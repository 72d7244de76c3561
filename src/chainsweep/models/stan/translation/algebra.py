"""Stan's products, solves, decompositions and covariance functions, with a first axis of turns."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import linalg

from chainsweep.compiler.record.stand_ins import FunctionStandIn
from chainsweep.models.stan.translation.values import (
    Formula,
    StanValue,
    Untranslatable,
    applied,
    computed,
    entrywise,
    size_of,
    whole_numbers,
)

solve_triangular, expm = map(FunctionStandIn, (linalg.solve_triangular, linalg.expm))
SMALL = 4  # the order up to which a triangular solve is written out


def product(a: Any, b: Any) -> Any:
    """Of two stacks of matrices. One that all turns share takes a single product."""
    if not a.size or not b.size:
        return np.zeros((max(len(a), len(b)), a.shape[1], b.shape[2]))
    if len(b) == 1:
        return a @ b[0]
    return (b.mT @ a[0].T).mT if len(a) == 1 else a @ b


def whitened(factor: Any, x: Any) -> Any:
    """Solve `factor` z = x. The vectors lie along the last axis, and stacks broadcast."""
    size = x.shape[-1]
    if factor.size == size * size and size > SMALL:
        z = solve_triangular(factor.reshape(size, size), x.reshape(-1, size).T, lower=True)
        return z.T.reshape(x.shape)
    rows: list[Any] = []
    for i in range(size):
        rest = x[..., i] - sum(factor[..., i, j] * z for j, z in enumerate(rows))
        rows.append(rest * (1 / factor[..., i, i]))
    return np.stack(rows, axis=-1)


def diagonal(x: Any) -> Any:
    return np.diagonal(x, 0, -2, -1)


def as_matrix(x: StanValue) -> Any:
    axis: Any = {"vector": 2, "row_vector": 1, "matrix": ()}[x.kind]
    return np.expand_dims(x.entries, axis)


def _between(formula: Formula, a: StanValue, b: StanValue, rows: bool, columns: bool) -> StanValue:
    """Apply a formula of two matrices, whose result may have several rows or columns."""
    entries = computed(formula, as_matrix(a), as_matrix(b))
    kind = ("real", "row_vector", "vector", "matrix")[2 * rows + columns]
    return StanValue(kind, entries.squeeze((1,) * (not rows) + (2,) * (not columns)))


def multiply(a: StanValue, b: StanValue) -> StanValue:
    if not a.shape or not b.shape:
        return entrywise(np.multiply, a, b, whole=True)
    if as_matrix(a).shape[2] != as_matrix(b).shape[1]:
        raise Untranslatable(f"the sizes {a.shape} and {b.shape} do not match")
    return _between(product, a, b, a.kind != "row_vector", b.kind != "vector")


def transpose(x: StanValue) -> StanValue:
    if x.kind == "matrix":
        return StanValue("matrix", x.entries.mT)
    return x._replace(kind="vector" if x.kind == "row_vector" else "row_vector")


def _left(formula: Formula) -> Callable[..., StanValue]:
    return lambda a, b: _between(formula, a, b, True, b.kind == "matrix")


def _right(formula: Formula) -> Callable[..., StanValue]:
    return lambda b, a: transpose(_left(formula)(transpose(a), transpose(b)))


def _lower_solve(a: Any, b: Any) -> Any:
    return whitened(a[:, None], b.mT).mT


def _upper_solve(a: Any, b: Any) -> Any:
    return _lower_solve(a[:, ::-1, ::-1], b[:, ::-1])[:, ::-1]


def _definite_solve(a: Any, b: Any) -> Any:
    factor = np.linalg.cholesky(a)
    return _upper_solve(factor.mT, _lower_solve(factor, b))


def divide(a: StanValue, b: StanValue) -> StanValue:
    if b.shape:
        return _right(np.linalg.solve)(a, b) if a.shape else entrywise(np.divide, a, b)
    if a.kind == b.kind == "int":
        return entrywise(lambda x, y: np.trunc(x / y), a, b, whole=True)
    return entrywise(_quotient, a, b)


def _quotient(a: Any, b: Any) -> Any:
    """One reciprocal may serve for many entries. Data are divided exactly, as Stan does."""
    is_data = isinstance(a, np.ndarray) and isinstance(b, np.ndarray)
    return a / b if is_data or b.size >= a.size else a * (1 / b)


def _identity(x: Any) -> Any:
    return np.eye(x.shape[-1])[None]


def _gram(x: Any) -> Any:
    return product(x, x.mT)


def _on(kind: str, formula: Formula) -> Callable[..., StanValue]:
    return functools.partial(applied, kind, formula)


def _dots(kind: str, axis: int) -> Callable[..., StanValue]:
    def dots(a: StanValue, b: StanValue | None = None) -> StanValue:
        pair = as_matrix(a), as_matrix(b or a)
        return StanValue(kind, computed(lambda x, y: (x * y).sum(axis), *pair))

    return dots


def _quad_form(a: StanValue, b: StanValue) -> StanValue:
    return multiply(transpose(b), multiply(a, b))


def _add_diag(x: Any, d: Any) -> Any:
    sums = diagonal(x) + d.reshape(len(d), -1)
    places = np.arange(math.prod(x.shape[1:])).reshape(x.shape[1:])
    np.fill_diagonal(places, places.size + np.arange(sums.shape[1]))
    flat = np.broadcast_to(x.reshape(len(x), -1), (len(sums), places.size))
    return np.concatenate([flat, sums], axis=1)[:, places]


def _squared_distance(a: Any, b: Any) -> Any:
    gaps = a - b
    return (gaps * gaps).reshape(len(gaps), -1).sum(1)


def _csr_times(m: StanValue, _: StanValue, w: StanValue, *rest: StanValue) -> StanValue:
    columns, starts = (whole_numbers(x, "an index") - 1 for x in rest[:2])
    if max(len(columns), len(starts)) > 1:
        raise Untranslatable("the turns of a loop have different sparse matrices")
    rows = np.repeat(np.arange(count := size_of(m)), np.diff(starts[0]))

    def sums(w: Any, b: Any) -> Any:
        terms = w * b[:, columns[0]]
        groups = rows + count * np.arange(len(terms))[:, None]
        return np.bincount(groups.ravel(), terms.ravel(), count * len(terms)).reshape(-1, count)

    return applied("vector", sums, w, rest[2])


def _covariance(kernel: Formula) -> Callable[..., StanValue]:
    """`kernel` takes a distance in length scales, and its square."""

    def formula(x: Any, size: Any, length: Any) -> Any:
        x, rate = x.reshape(*x.shape[:2], -1), 1 / length[:, None, None]
        squares = np.square(x[:, :, None] - x[:, None]).sum(-1)
        variance = np.where((size > 0) & (length > 0), size * size, np.nan)[:, None, None]
        return variance * kernel(squares**0.5 * rate, squares * (rate * rate))

    return _on("matrix", formula)


def _matern(order: int) -> Formula:
    def kernel(distance: Any, square: Any) -> Any:
        r = math.sqrt(order) * distance
        return (1 + r + (5 / 3 * square if order == 5 else 0)) * np.exp(-r)

    return kernel


ALGEBRA: dict[str, Callable[..., StanValue]] = {
    **dict.fromkeys(["*", "multiply"], multiply),
    **dict.fromkeys(["/", "%/%", "divide"], divide),
    **dict.fromkeys(["\\", "mdivide_left"], _left(np.linalg.solve)),
    "mdivide_right": _right(np.linalg.solve),
    "mdivide_left_tri_low": _left(_lower_solve),
    "mdivide_right_tri_low": _right(_upper_solve),
    "mdivide_left_spd": _left(_definite_solve),
    "mdivide_right_spd": _right(_definite_solve),
    "transpose": transpose,
    "dot_product": _on("real", lambda a, b: product(a[:, None], b[..., None])[:, 0, 0]),
    "dot_self": _on("real", lambda x: (x * x).sum(1)),
    "squared_distance": _on("real", _squared_distance),
    **dict.fromkeys(["rows_dot_product", "rows_dot_self"], _dots("vector", 2)),
    **dict.fromkeys(["columns_dot_product", "columns_dot_self"], _dots("row_vector", 1)),
    "tcrossprod": _on("matrix", _gram),
    "crossprod": _on("matrix", lambda x: _gram(x.mT)),
    "multiply_lower_tri_self_transpose": _on("matrix", lambda x: _gram(np.tril(x))),
    **dict.fromkeys(["quad_form", "quad_form_sym"], _quad_form),
    "quad_form_diag": _on("matrix", lambda x, d: x * (d[:, None] * d[..., None])),
    "diag_pre_multiply": _on("matrix", lambda d, x: d[..., None] * x),
    "diag_post_multiply": _on("matrix", lambda x, d: x * d[:, None]),
    "add_diag": _on("matrix", _add_diag),
    "cholesky_decompose": _on("matrix", np.linalg.cholesky),
    "inverse": _on("matrix", np.linalg.inv),
    "inverse_spd": _on("matrix", lambda x: _definite_solve(x, _identity(x))),
    "log_determinant": _on("real", lambda x: np.linalg.slogdet(x)[1]),
    "eigenvalues_sym": _on("vector", lambda x: np.linalg.eigh(x)[0]),
    "eigenvectors_sym": _on("matrix", lambda x: np.linalg.eigh(x)[1]),
    "matrix_exp": _on("matrix", expm),
    "csr_matrix_times_vector": _csr_times,
    "gp_exp_quad_cov": _covariance(lambda _, square: np.exp(-0.5 * square)),
    "gp_exponential_cov": _covariance(lambda distance, _: np.exp(-distance)),
    "gp_matern32_cov": _covariance(_matern(3)),
    "gp_matern52_cov": _covariance(_matern(5)),
}
