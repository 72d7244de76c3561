"""Distributions of vectors and matrices. Where SciPy would raise, these give NaN or -inf."""

import functools
from typing import Any

import numpy as np
from numpy import inf, log
from scipy.special import betaln, gammaln

from chainsweep.compiler.record.arrays import is_traced
from chainsweep.compiler.record.dispatch import FAILURES, fail_where
from chainsweep.compiler.record.exceptions import catching_site
from chainsweep.compiler.record.library.distributions.family import (
    LOG_2,
    Family,
    Formula,
    as_array,
    exponential_of,
    is_data,
    nan_if_not,
    times_log,
    unless,
)
from chainsweep.compiler.record.library.distributions.univariate import LOG_PI, LOG_ROOT_TAU

NEGLIGIBLE = 1e6 * np.finfo(float).eps  # SciPy's zero, for an eigenvalue relative to the largest


class Multivariate(Family):
    """A distribution whose `formula` is its `method`, and whose frozen form holds `shapes`."""

    def __init__(self, name: str, shapes: str, formula: Formula, method: str = "pdf") -> None:
        self.shapes = shapes.split()
        super().__init__(name, {f"log{method}": formula, method: exponential_of(formula)})


def _residuals(x: Any, mean: Any, covariance: Any) -> tuple[Any, Any]:
    """x - mean with the components last, and the covariance as a matrix or as its diagonal."""
    covariance = 1 if covariance is None else covariance
    x, covariance = as_array(x), as_array(getattr(covariance, "covariance", covariance))
    if np.ndim(covariance) < 2:
        covariance = np.broadcast_to(covariance, (1 if mean is None else np.size(as_array(mean)),))
    if np.ndim(x) == 0 or (np.ndim(x) == 1 and len(covariance) == 1):
        x = np.reshape(x, (-1, 1))
    return x - (np.zeros(len(covariance)) if mean is None else as_array(mean)), covariance


def _whitened(residuals: Any, covariance: Any) -> tuple[Any, Any]:
    """Squared Mahalanobis distances, and half the log determinant."""
    if np.ndim(covariance) < 2:
        squares = residuals * residuals * (1 / covariance)
        return np.sum(squares, axis=-1), 0.5 * np.sum(log(covariance))
    factor = np.linalg.cholesky(covariance)
    columns = np.reshape(residuals, (-1, len(factor))).T
    if is_data(factor) or np.shape(columns)[1] > len(factor):
        white = np.linalg.inv(factor) @ columns
    else:
        white = np.linalg.solve(factor, columns)
    distances = np.reshape(np.sum(white * white, axis=0), np.shape(residuals)[:-1])
    return distances, np.sum(log(np.diagonal(factor)))


def _whitened_in_range(residuals: Any, covariance: Any) -> tuple[Any, Any, Any, Any]:
    """The same within the range of a singular covariance; its rank; and which points are off it.

    Eigenvalues cannot be traced. But those of ε (Σ + ε I)⁻¹ are near 1 on the null space and near 0
    elsewhere, and McWeeny's purification rounds them, which leaves the projector.
    """
    identity = np.eye(len(covariance))
    lower = identity * covariance if np.ndim(covariance) < 2 else np.tril(covariance)
    matrix = lower + np.tril(lower, -1).T
    largest = np.linalg.norm(matrix)
    null = np.linalg.inv(matrix / (NEGLIGIBLE * largest) + identity)
    for _ in range(5):
        null = null @ null @ (3 * identity - 2 * null)
    off, nullity = residuals @ null, np.rint(np.trace(null))
    distances, half = _whitened(residuals - off, matrix + largest * null)
    outside = np.linalg.norm(off, axis=-1) >= 1e3 * NEGLIGIBLE * largest
    return distances, half - 0.5 * nullity * log(largest), len(matrix) - nullity, outside


def _normal(
    x: Any, mean: Any = None, cov: Any = 1, allow_singular: bool = False, seed: Any = None
) -> Any:
    residuals, cov = _residuals(x, mean, cov)
    if allow_singular:
        distances, half, rank, outside = _whitened_in_range(residuals, cov)
    else:
        (distances, half), rank, outside = _whitened(residuals, cov), len(cov), np.False_
    return np.squeeze(unless(outside, -inf, -0.5 * distances - (half + rank * LOG_ROOT_TAU)))


def _student(
    x: Any,
    loc: Any = None,
    shape: Any = 1,
    df: Any = 1,
    allow_singular: bool = False,
    seed: Any = None,
) -> Any:
    if is_data(df) and df == inf:
        return _normal(x, loc, shape, allow_singular)
    residuals, shape = _residuals(x, loc, shape)
    distances, half, *_ = (_whitened_in_range if allow_singular else _whitened)(residuals, shape)
    df, size = as_array(1 if df is None else df), len(shape)
    constant = gammaln(size / 2) - betaln(df / 2, size / 2) - size / 2 * (log(df) + LOG_PI) - half
    return np.squeeze(constant - (df + size) / 2 * np.log1p(distances / df))


def _dirichlet(x: Any, alpha: Any, seed: Any = None) -> Any:
    x, alpha = as_array(x), as_array(alpha)
    if len(x) == len(alpha) - 1:  # the components run down the first axis; the last may be left out
        x = np.concatenate([x, 1 - np.sum(x, axis=0, keepdims=True)])
    outside = (np.min(x, axis=0) < 0) | (abs(np.sum(x, axis=0) - 1) > 1e-9)
    value = np.sum(times_log(alpha - 1, log(x.T)), axis=-1)
    constant = gammaln(np.sum(alpha)) - np.sum(gammaln(alpha))
    return np.squeeze(nan_if_not(np.min(alpha) > 0, unless(outside, -inf, value + constant)))


def _multinomial(x: Any, n: Any, p: Any, seed: Any = None) -> Any:
    x, n, p = as_array(x), as_array(n), as_array(p)
    # As in SciPy, the last probability makes up for what the sum lacks.
    lack = 1 - np.sum(p, axis=-1, keepdims=True)
    p = p + np.where(abs(lack) > 1e-14, lack, 0.0) * (np.arange(p.shape[-1]) == p.shape[-1] - 1)
    value = np.sum(times_log(x, log(p)), axis=-1) + _log_arrangements(x, n)
    return nan_if_not(np.min(p, axis=-1) >= 0, unless(_impossible(x, n), -inf, value))


def _dirichlet_multinomial(x: Any, alpha: Any, n: Any, seed: Any = None) -> Any:
    x, alpha, n = as_array(x), as_array(alpha), as_array(n)
    total = np.sum(alpha, axis=-1)
    value = np.sum(gammaln(x + alpha) - gammaln(alpha), axis=-1) + _log_arrangements(x, n)
    value = unless(_impossible(x, n), -inf, value + gammaln(total) - gammaln(n + total))
    return nan_if_not(np.min(alpha, axis=-1) > 0, value)


def _impossible(x: Any, n: Any) -> Any:
    return np.any((x < 0) | (x != np.floor(x)), axis=-1) | (np.sum(x, axis=-1) != n)


def _log_arrangements(x: Any, n: Any) -> Any:
    return gammaln(n + 1) - np.sum(gammaln(x + 1), axis=-1)


def _inverse_and_log_root(matrices: Any) -> tuple[Any, Any]:
    """The inverses of positive definite matrices, and half their log determinants."""
    factors = np.linalg.cholesky(matrices)
    halves = np.linalg.inv(factors)
    return halves.mT @ halves, np.sum(log(np.diagonal(factors, 0, -2, -1)), axis=-1)


def _wishart(inverted: bool, x: Any, df: Any = None, scale: Any = None, seed: Any = None) -> Any:
    """As in SciPy, a number or a vector is a diagonal, and several x run along the last axis."""
    x, scale = as_array(x), as_array(1 if scale is None else scale)
    scale = scale if np.ndim(scale) == 2 else np.diag(np.reshape(scale, -1))
    size = len(scale)
    df = as_array(size if df is None else df)
    if np.ndim(x) < 2:
        x = np.reshape(x, (1, 1, -1)) if size == 1 else x * np.eye(size)
    x = np.moveaxis(np.atleast_3d(x), -1, 0)
    (x_inverse, x_root), (scale_inverse, scale_root) = map(_inverse_and_log_root, (x, scale))
    trace = np.sum(x_inverse * scale if inverted else x * scale_inverse, axis=(1, 2))
    power = df * (scale_root - x_root if inverted else x_root - scale_root) - (size + 1) * x_root
    gammas = size * (size - 1) / 4 * LOG_PI + np.sum(gammaln((df - np.arange(size)) / 2))
    constant = nan_if_not(df > size - 1, gammas + df * (size / 2 * LOG_2))
    return np.squeeze(power - 0.5 * trace - constant)


def _indefinite(result: Any, *_: Any, **__: Any) -> None:
    if is_traced(result) and catching_site():
        fail_where(np.isnan(result), np.linalg.LinAlgError("Matrix is not positive definite"))


for _name in "wishart.logpdf", "wishart.pdf", "invwishart.logpdf", "invwishart.pdf":
    FAILURES[f"scipy.stats.{_name}"] = _indefinite

MULTIVARIATE = (
    Multivariate("multivariate_normal", "mean cov allow_singular", _normal),
    Multivariate("multivariate_t", "loc shape df allow_singular", _student),
    Multivariate("dirichlet", "alpha", _dirichlet),
    Multivariate("multinomial", "n p", _multinomial, "pmf"),
    Multivariate("dirichlet_multinomial", "alpha n", _dirichlet_multinomial, "pmf"),
    Multivariate("wishart", "df scale", functools.partial(_wishart, False)),
    Multivariate("invwishart", "df scale", functools.partial(_wishart, True)),
)
