"""Where the linear algebra and the distributions of NumPy and SciPy raise.

Each function takes a call's result and its arguments. A test that would slow every model is made
only if an `except` may see the error. Otherwise the result there is simply NaN.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from chainsweep.compiler.operations import solvers
from chainsweep.compiler.record import exceptions
from chainsweep.compiler.record.arrays import as_tensor, asarray, is_traced
from chainsweep.compiler.record.dispatch import FAILURES, fail_where, raise_all
from chainsweep.compiler.record.exceptions import catching_site
from chainsweep.compiler.record.library.linear_algebra import cholesky
from chainsweep.compiler.record.wrappers import deep

SINGULAR = 1e6 * np.finfo(float).eps  # SciPy's least ratio of a covariance's eigenvalues
POWER_ITERATIONS = 8


def _has_nan_pivot(factor: Any) -> Any:
    return np.isnan(asarray(factor).diagonal(0, -2, -1).sum())


def _is_finite(array: Any) -> Any:
    return np.isfinite(asarray(array).sum())


def _factorised(factor: Any, *_: Any, **__: Any) -> None:
    factor = factor[0] if isinstance(factor, tuple) else factor
    fail_where(_has_nan_pivot(factor), LinAlgError("Matrix is not positive definite"))


def _numpys_factorised(factor: Any, a: Any, **_: Any) -> None:
    """NumPy lets a NaN in the matrix pass into the factor."""
    failed = _has_nan_pivot(factor)
    if catching_site():
        failed = failed & ~np.isnan(asarray(a)).any()
    fail_where(failed, LinAlgError("Matrix is not positive definite"))


def _substituted(x: Any, a: Any, *_: Any, unit_diagonal: bool = False, **__: Any) -> None:
    if not unit_diagonal:
        fail_where(asarray(a).diagonal(0, -2, -1) == 0, LinAlgError("Singular matrix"))


def _solved(x: Any, a: Any, b: Any = 0.0, *_: Any, **__: Any) -> None:
    tensor = as_tensor(a)
    if solvers.is_lower(tensor) or solvers.is_lower(tensor.mT):
        _substituted(x, a)
    elif is_traced(a):
        fail_where(~_is_finite(x) & _is_finite(a) & _is_finite(b), LinAlgError("Singular matrix"))


def _banded(result: Any, *args: Any, **_: Any) -> None:
    """A banded factorisation gives NaN where SciPy's raises."""
    failed = ~_is_finite(result)
    for given in args if catching_site() else ():
        failed = failed & _is_finite(given)
    fail_where(failed, LinAlgError("The matrix is singular or not positive definite"))


def _decomposed(result: Any, *_: Any, **__: Any) -> None:
    if catching_site():
        failed = ~_is_finite(result[0] if isinstance(result, tuple) else result)
        fail_where(failed, LinAlgError("The decomposition failed"))


def _checking_finite(then: Callable[..., None] | None, result: Any, *args: Any, **kw: Any) -> None:
    """SciPy refuses NaN and infinity before it starts."""
    if kw.get("check_finite", True) and catching_site():
        error = ValueError("array must not contain infs or NaNs")
        deep(lambda x: fail_where(~np.isfinite(x), error) if is_traced(x) else None, [args, kw])
    if then:
        then(result, *args, **kw)


def _covariance(names: list[str], result: Any, *args: Any, **kwargs: Any) -> None:
    given = dict(zip(names, args, strict=False)) | kwargs
    cov = given.get("cov", given.get("shape"))
    if not is_traced(cov) or given.get("allow_singular"):
        return
    cov, caught = asarray(cov), catching_site()
    indefinite = ValueError("The input matrix must be symmetric positive semidefinite.")
    singular = LinAlgError("The input matrix must be symmetric positive definite.")
    if cov.ndim == 2:
        fail_where(_has_nan_pivot(cholesky(cov)), indefinite)
    if caught and cov.ndim == 2:
        shift = SINGULAR * _largest_eigenvalue(cov) * np.eye(len(cov))
        fail_where(_has_nan_pivot(cholesky(cov - shift)), singular)
    elif caught:
        fail_where(~np.isfinite(cov) | (cov < -SINGULAR * abs(cov).max()), indefinite)
        fail_where(cov <= SINGULAR * cov.max(), singular)


def _largest_eigenvalue(matrix: Any) -> Any:
    vector = np.linspace(1, 2, len(matrix))
    for _ in range(POWER_ITERATIONS):
        vector = matrix @ (vector / np.linalg.norm(vector))
    return np.linalg.norm(vector)


def _out_of_range(result: Any, *_: Any, **__: Any) -> None:
    if is_traced(result) and catching_site():
        fail_where(np.isnan(result), ValueError("A parameter is out of range."))


def _off_the_simplex(result: Any, *_: Any, **__: Any) -> None:
    if is_traced(result) and catching_site():
        fail_where(~(result > -math.inf), ValueError("x or alpha is out of range."))


for _name in {*dir(math)} & {*exceptions.IN_MATH}:
    FAILURES[f"math.{_name}"] = functools.partial(raise_all, exceptions.of_math, _name)
FAILURES |= {
    "numpy.linalg.cholesky": _numpys_factorised,
    "numpy.linalg.solve": _solved,
    "numpy.linalg.inv": _solved,
    "numpy.asarray_chkfinite": functools.partial(_checking_finite, None),
    "scipy.stats.dirichlet.logpdf": _off_the_simplex,
    "scipy.stats.dirichlet.pdf": _out_of_range,
    "scipy.stats.dirichlet_multinomial.logpmf": _out_of_range,
    "scipy.stats.dirichlet_multinomial.pmf": _out_of_range,
}
for _name in "eigh", "eigvalsh", "lstsq", "pinv", "svd", "svdvals":
    FAILURES[f"numpy.linalg.{_name}"] = _decomposed
for _name, _then in {
    **dict.fromkeys(["cholesky", "cho_factor"], _factorised),
    **dict.fromkeys(["solve", "inv"], _solved),
    **dict.fromkeys(["solve_banded", "solveh_banded", "cholesky_banded"], _banded),
    **dict.fromkeys(["eigh", "eigvalsh"], _decomposed),
    **dict.fromkeys(["cho_solve", "cho_solve_banded", "det", "norm"]),
    **dict.fromkeys(["lstsq", "lu_factor", "lu_solve", "pinv", "pinvh", "qr", "svd", "svdvals"]),
    "solve_triangular": _substituted,
}.items():
    FAILURES[f"scipy.linalg.{_name}"] = functools.partial(_checking_finite, _then)
for _name, _shapes in ("multivariate_normal", "mean cov"), ("multivariate_t", "loc shape df"):
    for _method, _first in ("", ""), (".logpdf", "x"), (".pdf", "x"):  # with none, it is frozen
        _names = f"{_first} {_shapes} allow_singular".split()
        FAILURES[f"scipy.stats.{_name}{_method}"] = functools.partial(_covariance, _names)
