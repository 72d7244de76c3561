"""Every function in docs/traced.md, through a user's file, against its own library."""

import inspect
import math
import pkgutil
import re

import numpy as np
import pytest
import scipy.linalg
import scipy.special
from tracing import break_slope, trace
from users_file import MANUAL, check

from chainsweep.compiler.record.dispatch import HANDLERS
from chainsweep.compiler.record.library import scipy_functions
from chainsweep.compiler.recording import TraceError

LISTED = MANUAL["traced_functions"]()
# Parameters: a number, two vectors, a truth for each row, a tall matrix, and two square ones, of
# which S is positive definite. The data y, k and b are floats, integers and truths, with zeros.
VALUES = """
    n = {}
    y, k, b = np.resize([0.7, 0, -1.3, 2.2], n), np.arange(n) % 3, np.arange(n) % 3 == 1
    a, v, u = 0.37 + p[0], 1.9 * np.sin(1 + np.arange(n)) + p[1 : n + 1], 0.3 + k + p[-n:]
    t, M = v > 0, np.cos(np.outer(v, [1, 2, 3]))
    A = np.sin(np.outer(v, u)) + 3 * np.eye(n)
    S = np.exp(-((v[:, None] - v) ** 2)) + np.eye(n)
    x = np.sqrt(3 * np.arange(n))  # knots, and points among them
    z = x[-1] * np.cos(v) ** 2
"""
CONSTANTS = """
from scipy.interpolate import splev, splprep, splrep

KINDS = ["linear", "nearest", "nearest-up", "previous", "next", "zero", "slinear", 2, "cubic"]


import cmath

import scipy.fft
import scipy.fftpack


def parts(z):
    return np.real(z), np.imag(z)


import scipy.sparse.linalg
from scipy import sparse


def unsigned(results):
    return [result**2 for result in results]


def changed(array, change):
    array = array.copy()
    change(array)
    return array
"""
# Calls of f, for each group of functions that are called alike.
CALLS = {
    "numpy": {
        "sum prod nansum": "f(v); f(M, 0); f(M, axis=-1, keepdims=1); f(t); f(t, dtype=int);"
        " f(v, initial=a, where=b); f(M, None, float, None, True); f(a); f(v * k, where=t)",
        "nansum nanmean": "f(np.where(b, np.nan, v)); f(M, axis=0, keepdims=True)",
        "max amax min amin": "f(v); f(M, 1, None, 1); f(M, axis=0, keepdims=True); ~f(t);"
        " f(v, initial=0.2, where=b); tamed(f(np.where(b, np.nan, v)))",
        "mean var std": "f(v); f(M, axis=0, keepdims=1); f(t); f(M, 0, where=b[:, None])",
        "var std": "f(M, 0, None, None, 1); f(v, ddof=1)",
        "any all": "f(t); f(M > -0.9, axis=1, keepdims=1); f(v * k); f(t, where=b)",
        "count_nonzero": "f(v * k); f(M > 0, axis=0, keepdims=1)",
        "cumsum cumprod": "f(v); f(M, axis=1); f(M); f(t); f(v * k, 0, float)",
        "diff": "f(v); f(t); f(M, n=2, axis=0, prepend=0, append=M[:1]); f(v, 0, prepend=a)",
        "trace": "f(A); f(M, offset=1, axis1=1, axis2=0)",
        "sort median": "f(v); f(M, axis=0); f(v[:3] * k[:3], axis=None); f(v * b)",
        "median": "f(M[:3], (0, 1))",
        "bincount": "f(k, v); f(k, weights=u, minlength=5); f(b, t)",
        "interp": "f(v, [-1, 0, 1], u[:3]); f(y, np.arange(n), v, left=a, right=3);"
        " f(k, np.cumsum(u), y); f(9 * v, np.arange(n)[::-1], u, period=n + 0.5)",
        "linspace": "f(a, 2); f([0, 1], v[:2], num=n, endpoint=False)",
        "polyval": "f(v[:3], k); f([1, 0, 2], v)",
        "convolve": "f(v, y); f(v[:2], k, mode='same'); f(v, u[:3], 'valid'); f(t, b)",
        "trapezoid": "f(v); f(M, x=u, axis=0); f(k, dx=a)",
        "isclose allclose": "f(v, v); f(v, y, rtol=0.5, atol=0.1); f(v, np.inf, equal_nan=True)",
        "where": "f(t, v, k); f(b, a, y); f(t, b, ~t); f(k, v, 0)",
        "select": "f([t, b], [v, k]); f([v > 1, t], [a, u], default=y)",
        "clip": "f(v, 0, 1); f(k, a_min=a, a_max=None); f(v, min=-a, max=a);"
        " changed(v, lambda z: f(z, -1, 1, out=z))",
        "nan_to_num": "f(np.where(b, np.nan, v), True); changed(v * np.nan, lambda z: f(z, False));"
        " f(np.r_[v, np.nan, np.inf, -np.inf], copy=True, nan=a, posinf=2, neginf=-a)",
        "round around": "f(v); f(100 * a, decimals=-1); f(u, 1)",
        "pad": "f(v, 2); f(M, 1, mode='reflect'); f(y, (1, 2), constant_values=a)",
        "array asarray asanyarray": "f([a, 1]); f(t, dtype=float) + t; f(M, order='F', copy=True)",
        "array": "f(a, ndmin=2); f([v, k], float)",
        "asarray_chkfinite": "f(M, dtype=float, order='F')",
        "ascontiguousarray asfortranarray": "f(M.T); f(a, dtype=float)",
        "zeros_like ones_like": "f(v) + a; f(t, dtype=float, order='C', shape=2); f(M, int, 'K')",
        "full_like": "f(y, a); f(v, 2, dtype=int, order='C', shape=(2, 3)); f(M, v[:3])",
        "full": "f(n, a); f((2, n), v); f(2, t[0], dtype=float); ~f(2, t[0])",
        "fill_diagonal": "changed(A, lambda z: f(z, u)); changed(M, lambda z: f(z, a))",
        "copyto": "changed(y, lambda z: f(z, v)); changed(v, lambda z: f(z, k, where=t))",
        "isscalar iterable iscomplexobj isrealobj shape ndim size": "f(a); f(M)",
        "result_type": "f(t, k).kind == 'i'; f(v, k).kind == 'f'",
        "tril_indices_from triu_indices_from": "A[f(A)]; A[f(A, k=1)]",
        "diag_indices_from": "A[f(A)]",
        "isposinf isneginf": "f(np.r_[v, np.inf, -np.inf, np.nan])",
        "fmax fmin": "f(v, np.sqrt(v) * a); f(np.where(b, np.nan, y) * a, u)",
        "maximum fmax": "f(v, a * np.log(k)); f(a, u * np.log(k * a)); f(-np.inf, v)",
        "minimum fmin": "f(a, np.exp(900 * k * u) * a); f(u / k, a)",
        "angle": "f(v + 1j * u); f(v, deg=True)",
        "imag": "f(v + 1j * u); f(M)",
        "i0": "f(a); f(v * k)",
        "ravel transpose matrix_transpose squeeze atleast_1d atleast_2d atleast_3d flip fliplr"
        " flipud rot90 copy real diag diagonal diagflat tril triu unstack": "f(M); f(M > 0)",
        "diag diagflat tril triu rot90 diagonal roll repeat tile expand_dims": "f(M, 1)",
        "rot90": "f(M, k=3, axes=(1, 0))",
        "reshape": "f(M, (3, -1)); f(M, -1, order='F')",
        "swapaxes moveaxis": "f(M, 0, 1)",
        "broadcast_to": "f(v, (2, n))",
        "broadcast_arrays": "f(a, k, t)",
        "take delete": "f(v, k); f(M, [0, 2], axis=1)",
        "take": "f(y, (2 * u).astype(int), mode='wrap'); f(M, int(9 * a), 1, mode='clip')",
        "take_along_axis": "f(M, k[:, None], 1); f(M, np.argmax(M, 0)[None], axis=0)",
        "searchsorted": "f(np.arange(n), 3 * u); f(np.cumsum(u), k, side='right'); f([0, 1], a)",
        "digitize": "f(v, [-1, 0, 1]); f(k, -np.cumsum(u), right=True); f(a, np.arange(n))",
        "argsort": "f(v); u[f(-v)]; f(M, axis=0); f(M, None);"
        " f(np.where(b, np.nan, 0 * v), stable=True)",
        "argmax argmin": "f(v); f(M, axis=0, keepdims=True); f(M); f(t); f(np.where(b, np.nan, v))",
        "insert": "f(v, 1, 0); f(y, [0, 2], a); f(t, 0, 2.5)",
        "append": "f(k, a); f(M, M, axis=1); f(t, 2.5) * f(t, 2.5)",
        "concatenate stack hstack vstack dstack column_stack block": "f([v, k, b]); f([t, b])",
        "concatenate stack": "f([M, M], axis=1); f([t, b], dtype=float) + f([t, b], dtype=float)",
        "split array_split hsplit vsplit": "f(M, [1, 2])",
        "matmul dot inner vdot vecdot outer kron": "f(v, u); f(k, v); f(b, v); f(t, ~b)",
        "matmul dot": "f(A, M); f(y, M); f(np.stack([A, S]), M); f(A > 0, M > 0)",
        "dot inner kron": "f(a, M); f(M, M[0])",
        "vecdot": "f(M, v, axis=0); f(M, M)",
        "tensordot": "f(A, S); f(M, v, axes=(0, 0)); f(v, k, 0); f(A, M, np.int64(1))",
        "einsum": "f('ij,jk', A, M); f('i,i->', t, ~b); f('ii->i', A, optimize=True)",
        "cross": "f(M, v[:3]); f(k[:3], M)",
    },
    "numpy.lib.stride_tricks": {"sliding_window_view": "f(v, 2); f(M, 2, axis=1)"},
    "numpy.linalg": {
        "cholesky": "f(S); f(np.tril(S)); f(np.triu(S), upper=True)",
        "det inv slogdet": "f(A); f(np.tril(A)); f(np.stack([A, S])[:, :3, :3]); f(A[:2, :2])",
        "det": "f(np.stack([M[0], M[1], M[0] + p[:3]]))",
        "solve": "f(A, k); f(S, M); f(np.diag(k + 1), v)",
        "norm": "f(v); f(M, ord=1, axis=0, keepdims=1); f(v, np.inf); f(M, 'fro'); f(p[:n]) ** 2;"
        " f(M, 2); f(M, 'nuc'); f(M, -2); f(M, 1); f(np.stack([M, M + 1]), np.inf, (2, 1), True)",
        "matmul": "f(A, M)",
        "cross": "f(M, v[:3])",
        "eigh": "unsigned(f(A)); unsigned(f(np.stack([A, A.T]), UPLO='U'))",
        "eigvalsh": "f(S); f(np.stack([A, S]), UPLO='U')",
        "svd": "unsigned(f(M[:3])); unsigned(f(M, full_matrices=False)); f(M.T, compute_uv=False);"
        " f(M).U[:, 3:] @ f(M).U[:, 3:].T",
        "svdvals cond matrix_rank": "f(M); f(np.stack([M.T, M.T + 1]))",
        "qr": "f(M); f(M.T); f(M, mode='complete'); f(np.stack([A, S]), 'r'); f(np.triu(A))",
        "lstsq": "f(M, y); f(M.T, M[:3], rcond=1e-9); f(np.c_[y, k, y], v); f(np.c_[y, k], M)",
        "pinv": "f(M); f(np.outer(v, u), rcond=1e-9); f(S, hermitian=True, rtol=1e-9)",
        "matrix_power": "f(A, 3); f(A, -2); f(np.stack([A, S]), 0)",
        "multi_dot": "f([y, A, M])",
    },
    "numpy.ufunc": {
        "reduce": "np.add.reduce(M); np.maximum.reduce(M, axis=1, keepdims=1);"
        " np.multiply.reduce(v, initial=2, where=b); np.logaddexp.reduce(v);"
        " np.minimum.reduce(v); np.logical_or.reduce(t); np.logical_and.reduce(t)",
        "accumulate": "np.add.accumulate(t); np.maximum.accumulate(M, axis=1);"
        " np.logical_or.accumulate(v * k)",
        "outer": "np.subtract.outer(v, k)",
        "at": "changed(y, lambda z: np.add.at(z, k, v))",
        "reduceat": "np.add.reduceat(v, [1, 3])",
    },
    "numpy.ndarray": {
        "all any conj conjugate copy cumprod cumsum diagonal flatten max mean min prod ravel round"
        " squeeze std sum trace transpose var": "getattr(M, f)()",
        "max mean min prod std sum var": "getattr(M, f)(1, keepdims=1)",
        "argmax argmin argsort": "getattr(M, f)(1)",
        "searchsorted": "np.arange(n).searchsorted(v)",
        "T mT real imag": "getattr(M, f)",
        "clip swapaxes repeat take": "getattr(M, f)(1, 0)",
        "dot": "M.dot(v[:3]); k.dot(M)",
        "reshape": "M.reshape(3, n)",
    },
    "builtins": {
        "all any": "f(t); f(x > -1 for x in v)",
        "max min": "f(v); f(a, 0.1, v[0])",
        "sum": "f(v); f(M); f(t); f([a, 2], 1)",
        "float": "f(a); f(t[0])",
        "type": "f(n) is int; issubclass(f(n), int); f(n) in (float, int); f(k[0]) == np.int64",
        "int": "f(9 * a); f(-9 * a); f('11', 2); np.int64(9 * a)",
        "complex": "parts(f(a)); parts(f(a, v[0])); parts(f(2, imag=a)); parts(f(1j * a, a + 1j))",
        "len": "f(M); f(v[t])",
        "isinstance": "f(a, float); f(v, np.ndarray); f(v, float)",
        "hasattr": "f(a, '__len__'); f(v, '__len__')",
    },
    "cmath": {
        "cos cosh exp log log10 sin sinh sqrt tan tanh phase": "parts(f(a + 2j * a)); parts(f(-a))"
    },
    "math": {
        "acos asin asinh atan atanh cbrt ceil cos cosh degrees erf erfc exp exp2 expm1 fabs floor"
        " gamma isfinite isinf isnan lgamma log log10 log1p log2 radians sin sinh sqrt tan tanh"
        " trunc": "f(a)",
        "acosh": "f(1 + a)",
        "atan2 copysign fmod hypot log pow": "f(a, u[1]); f(2, a)",
        "hypot": "f(*v[:3]); f(-a)",
        "fsum prod": "f(v); f([a, 2])",
        "prod": "f(M, start=a)",
        "dist": "f(v, y)",
    },
    "scipy.special": {
        "logsumexp softmax log_softmax": "f(v); f(M, axis=0); f(M[:, :2], 1); f(1e3 * M, 1);"
        " tamed(f(np.where(b, -np.inf, v)))",
        "logsumexp": "f(v, b=k); f(y, b=u * b); f(M, 1, keepdims=1); f(np.log(u * k));"
        " f([a, 2000], b=[u[0], 0])",
        "softplus": "f(v); f(p[0]); f(900 * v)",
        "multigammaln": "f(1 + u, 3)",
        "polygamma": "f(0, v); f(1, v); f(1, a)",
    },
    "scipy.linalg": {
        "cholesky": "f(np.triu(S)); f(np.tril(S), lower=True, check_finite=False)",
        "cho_factor cho_solve": "scipy.linalg.cho_solve(scipy.linalg.cho_factor(S, lower=True), M);"
        " scipy.linalg.cho_solve(scipy.linalg.cho_factor(S), k, False, False)",
        "solve_triangular": "f(A, y); f(A, M, trans='T', lower=True); f(S, v, unit_diagonal=True)",
        "solve": "f(A, k); f(np.triu(S), M, assume_a='pos'); f(A, v, lower=True, assume_a='sym');"
        " f(A, v, False, False, False, True, 'gen')",
        "inv det": "f(A); f(S, False, False)",
        "norm": "f(v); f(M, ord=1, axis=0, keepdims=True)",
        "expm": "f(A / n); f(-S * u[:3, None, None]); f(A[:2, :2]); f(M[:3])",
        "eigh": "unsigned(f(A)); f(A, eigvals_only=True); unsigned(f(A, b=S, lower=False));"
        " unsigned(f(A, S, type=2, subset_by_index=[1, 2])); unsigned(f(A, S, type=3))",
        "eigvalsh": "f(S, driver='ev'); f(A, b=S, lower=False, type=2, subset_by_index=[0, 1])",
        "svd": "unsigned(f(M.T, full_matrices=False)); f(M, compute_uv=False)",
        "eigh_tridiagonal": "unsigned(f(v, u[1:])); f(y, v[1:], eigvals_only=True)",
        "eigh_tridiagonal eigvalsh_tridiagonal": "f(v, u[1:])[0];"
        " unsigned(f(v, y[1:], select='i', select_range=(0, 1)))",
        "svdvals": "f(M)",
        "qr": "f(M); f(M, mode='economic'); f(M, mode='r')",
        "lstsq": "f(M, y); f(M.T, M[:3], cond=1e-9); f(np.c_[y, k], M)",
        "pinv pinvh": "f(S); f(np.outer(v, v), atol=1e-9, rtol=0, return_rank=True)",
        "pinvh": "f(A, lower=False)",
        "lu_factor": "f(S); f(A[::-1])",
        "lu_solve": "f(scipy.linalg.lu_factor(A[::-1]), y);"
        " f(scipy.linalg.lu_factor(np.roll(np.eye(n), 1, 0) + k), M, trans=1)",
        "sqrtm": "f(S)",
        "solve_banded": "f((1, 1), M.T, y); f((2, 0), 2 + M.T, M); f((0, 0), [k + 1], v)",
        "solveh_banded": "f([v, 5 + u], M); f([5 + u, v, y], k, lower=True)",
        "cholesky_banded": "f([y, v, 5 + u]); f([5 + u, v], lower=True)",
        "cho_solve_banded": "f(([v, 2 + u], False), M); f(([2 + k, y], True), v)",
        "toeplitz circulant hankel": "f(v)",
        "toeplitz hankel": "f(v, k)",
        "block_diag": "f(M, a, k)",
    },
    "scipy.sparse": {
        "bsr_array bsr_matrix coo_array coo_matrix csc_array csc_matrix csr_array csr_matrix"
        " dia_array dia_matrix dok_array dok_matrix lil_array lil_matrix": "f(M) @ v[:3]",
        "bsr_array bsr_matrix coo_array coo_matrix csc_array csc_matrix csr_array"
        " csr_matrix": "f((v, (k, b * 1)), shape=(n, n)).toarray()",
        "csc_array csc_matrix csr_array csr_matrix": "f((v, k, [0, 1, n])).toarray()",
        "dia_array dia_matrix": "f((M.T, [-1, 0, 2]), shape=(n, n)).toarray()",
        "diags": "f([a, -2, a], [-1, 0, 1], shape=(n, n)) * y; f([v, y[1:]], [0, 1]).toarray()",
        "diags_array": "f(v, offsets=1, format='csr').toarray()",
        "spdiags": "f(M.T, [-1, 0, 1], n, n).toarray()",
        "bmat block_array": "f([[sparse.diags(v), M], [M.T, None]]).toarray()",
        "block_diag hstack vstack": "f([sparse.diags(v), sparse.eye(n)]).toarray()",
        "tril triu": "f(sparse.csr_array(A), 1).toarray()",
        "issparse": "f(sparse.diags(v)); f(v)",
        "kron kronsum": "f(sparse.diags(v[:2], 1), M[:3], format='csr').toarray()",
    },
    "scipy.sparse.linalg": {
        "spsolve": "f(sparse.csc_array(A * (1 - np.eye(n))), y, permc_spec='NATURAL');"
        " f(sparse.diags([1, 3, 1], [-1, 0, 1], (n, n), 'csr', float), M)",
        "splu": "f(sparse.csc_array(A), permc_spec='COLAMD').solve(M, 'T');"
        " np.log(f(sparse.csc_array(S), diag_pivot_thresh=0).U.diagonal()).sum()",
        "expm inv": "f(sparse.csc_array(A) / n).toarray()",
        "expm_multiply": "f(sparse.diags(v[1:], 1), M); f(A / n, y); f(sparse.eye(n, k=1), v)",
        "factorized": "f(sparse.csc_matrix(A))(y)",
        "spsolve_triangular": "f(sparse.csr_array(np.tril(A)), y);"
        " f(sparse.csr_array(np.triu(A)), M, lower=False, unit_diagonal=True)",
    },
    "scipy.spatial.distance": {
        "cdist": "f(M, M); f(M, np.eye(3), metric='cityblock'); f(M, M * a, 'sqeuclidean')",
        "pdist": "f(M); f(M, metric='sqeuclidean')",
        "squareform": "f(v[:3]); f(S, checks=False)",
    },
    "scipy.integrate": {
        "trapezoid cumulative_trapezoid": "f(v); f(M, x=u, axis=0); f(k, dx=a)",
        "cumulative_trapezoid": "f(v, y, initial=0)",
        "solve_ivp": "f(lambda t, w, c: c - w * u, (0, a), v, method='DOP853', t_eval=[0.1, 0.2],"
        " args=(a,), rtol=1e-13, atol=1e-14, max_step=0.1, first_step=0.01).y;"
        " f(lambda t, w: a * t + 0 * w, (1, 0), y, dense_output=True, vectorized=True).sol(0.5);"
        " f(lambda t, w: [a], (0, 1), [1], 'BDF', jac=[[0]], jac_sparsity=[[1]]).y[:, -1];"
        " f(lambda t, w: [a], (0, 1), [1], 'LSODA', lband=0, uband=0, min_step=0).y[:, -1];"
        " f(lambda t, w: [a], (0, 99), [0], events=lambda t, w: w[0] - 1).y[:, -1]",
        "odeint": "f(lambda t, w, c: c - w, v, [0, a], args=(a,), tfirst=True, rtol=1e-13,"
        " atol=1e-14, tcrit=[1], h0=1e-3, hmax=0.1, mxstep=9999, full_output=True)[0];"
        " f(lambda w, t: a, 0, [0, 1], Dfun=lambda w, t: [[0]], col_deriv=True, ml=0, mu=0,"
        " hmin=0, mxordn=4, mxords=4, mxhnil=1, ixpr=False, printmessg=False)",
        "quad": "f(lambda t, c: np.exp(c * t), 0, 1 + a, args=a, epsabs=0, epsrel=1e-9, limit=99,"
        " points=[a], full_output=True)[0]",
    },
    "scipy.optimize": {
        "brentq brenth ridder toms748 bisect": "f(lambda z: np.exp(z) - a, -2, 1);"
        " f(lambda z, c: z**3 - c, 0, 1, args=(a,), xtol=1e-14, rtol=1e-14, maxiter=99,"
        " full_output=True, disp=False)[1].root",
        "fsolve": "f(lambda z: z**3 + z + z[::-1] / 2 - v, k, xtol=1e-13);"
        " f(lambda z, c: z**3 - c, 1, args=a, fprime=lambda z, c: [3 * z * z], col_deriv=True,"
        " xtol=1e-13, maxfev=99, full_output=True)[0]",
        "root": "f(lambda z, c: (z**3 - c, [3 * z * z]), 1, args=(a,), method='hybr', jac=True,"
        " tol=1e-13).x",
        "toms748": "f(lambda z: z**3 - a, 0, 1, k=2)",
        "newton": "f(lambda z: z * z - u, 1 + k, rtol=1e-9); f(lambda z: z * z - a, 1, x1=2);"
        " f(lambda z, c: z**3 - c, 1, fprime=lambda z, c: 3 * z * z, args=(a,), tol=1e-9,"
        " fprime2=lambda z, c: 6 * z, maxiter=20, full_output=True, disp=False)[0]",
        "root_scalar": "f(lambda z, c: z**3 - c, args=a, bracket=[0, 1], method='bisect',"
        " xtol=1e-14, rtol=1e-14, maxiter=99).root; f(lambda z: z * z - a, x0=1, x1=2).root;"
        " f(lambda z: (z * z - a, 2 * z, 2), x0=1, fprime=True, fprime2=True).root",
    },
    "scipy.interpolate": {
        "interp1d CubicSpline PchipInterpolator Akima1DInterpolator make_interp_spline"
        " InterpolatedUnivariateSpline": "f(x, y)(z); f(x, v)(z); f(x, v)(x / 2); f(x, v)(a)",
        "interp1d CubicSpline PchipInterpolator Akima1DInterpolator make_interp_spline": (
            "f(x, M, axis=0)(z); f(x, M.T, axis=1)(z[:4].reshape(2, 2)); f(x, M.T, axis=-1)(a)"
        ),
        "CubicSpline PchipInterpolator Akima1DInterpolator": "f(x, v, extrapolate=True)(9 * v, 1);"
        " tamed(f(x, y, extrapolate=False)(9 * v)); f(x[:3], v[:3])(a);"
        " f(x, v).derivative(2)(z); f(x, v).antiderivative()(z); f(x, y).integrate(a, 2)",
        "interp1d": "[f(x[::-1], v, kind=kind, copy=False)(np.r_[z, x]) for kind in KINDS];"
        " [tamed(f(x, y, kind, fill_value='extrapolate')(np.r_[9 * v, x])) for kind in KINDS];"
        " f(x, y, bounds_error=False, fill_value=(a, 2))(9 * v);"
        " tamed(f(x, k, 'cubic', bounds_error=False)(9 * v)); f(x + a, v, assume_sorted=True)(2);"
        " f(v, u, fill_value='extrapolate')(y)",
        "CubicSpline": "f(x, v, bc_type='natural')(z, nu=2); f(x, y, 0, ((1, a), 'clamped'))(z);"
        " f(x, M, 0, ('not-a-knot', (2, v[:3])))(z); f(x, v)(z, 4);"
        " (c := f(x, np.r_[v[1:], v[1]], bc_type='periodic'))(9 * v), c.integrate(-9 * a, 7)",
        "Akima1DInterpolator": "f(x, v, method='makima')(z); f(x, a * (x > 1))(z)",
        "PchipInterpolator": "f(x, np.cumsum(u * k))(z); f(x[:2], v[:2])(a); f(np.cumsum(u), y)(z)",
        "CubicHermiteSpline": "f(x, v, u, extrapolate=True)(z); f(x, M.T, M.T**2, axis=1)(a)",
        "PPoly": "f(M.T[:, 1:], x, extrapolate='periodic')(9 * v); f([y[1:], k[1:]], x)(z, 1);"
        " f(np.stack([M.T[:, 1:]] * 2), x, axis=1)(z)",
        "make_interp_spline": "f(x, v, k=1)(z);"
        " f(x, v, 2, t=np.r_[0, 0, 0, x[1:-2], [x[-1]] * 3])(z);"
        " f(x, v, bc_type=([(1, a)], [(2, 0.5)]))(z); f(x, v).antiderivative(2)(z); f(x, v).c;"
        " f(x, np.r_[v[1:], v[1]], bc_type='periodic')(9 * v); f(x, y).derivative()(z)",
        "BSpline": "f(np.arange(n + 3) - 2, v, 2)(z); f(np.r_[0, x, 9], M.T, 1, axis=1)(x / 2, 1);"
        " tamed(f(np.r_[0, 0, x, 9], v, 2, extrapolate=False)(9 * v)); f(np.r_[x, 9], y, 0)(z);"
        " f(np.r_[0, 0, x, 9], v, 2, False).integrate(-1, a);"
        " f(np.r_[0, x, 9], y, 1).integrate(a, 9)",
        "UnivariateSpline": "f(x, y, s=0.5)(z); f(x, v, w=1 + k, k=2, s=0, ext='const')(9 * v);"
        " f(x, y, s=0).derivative(n=1)(z); f(x, y)(9 * v, 1, 1); f(x, v, s=0).integral(-1, a)",
        "InterpolatedUnivariateSpline": "f(x, v, w=1 + k, k=1, ext=1)(9 * v)",
        "LSQUnivariateSpline": "f(x, v, [1.4], w=1 + k, k=1, ext=3)(9 * v)",
        "splrep splev": "splev(z, splrep(x, y, s=0.5)); splev(x / 2, splrep(x, v), der=1);"
        " splev(9 * v, splrep(x, v, w=1 + k, xb=-1, xe=9, k=1, t=[1.4]), ext=1);"
        " splev(z, splrep(x, np.r_[v[1:], v[1]], per=True)); splev(z, splprep([x, y])[0]);"
        " splev(9 * v, scipy.interpolate.make_interp_spline(x, v))",
        "RegularGridInterpolator": "f((x, [0, 1, 3]), M)(np.c_[z, u]); f([x], y)(z); f([x], M)(z);"
        " f((x, x), np.outer(y, k))((z[:, None], z)); f((x, [3, 1, 0]), M)([a, 2]);"
        " f((x, x), A, method='nearest', bounds_error=False, fill_value=a)((9 * v, a));"
        " f((x, x), np.outer(y, k), bounds_error=False, fill_value=None)((9 * a, -a))",
        "interpn": "f((x, x), A, (z, a), method='linear', bounds_error=False, fill_value=0)",
    },
    "scipy.signal": {"lfilter": "f([1, a], [2, -a], y); f(1, [1, -a], v); f(v[:2], 1, k)"},
}
CALLS["numpy.fft"] = {
    "fft ifft rfft irfft hfft ihfft": "parts(f(v)); parts(f(M, n=7, axis=0, norm='forward'))",
    "fft ifft irfft hfft": "parts(f(v + 1j * u, 6, -1, 'ortho'))",
    "fft2 ifft2 rfft2 irfft2 hfft2 ihfft2 fftn ifftn rfftn irfftn hfftn ihfftn": "parts(f(M));"
    " parts(f(np.stack([A, S]), s=(5, -1), axes=(2, 0), norm='ortho'))",
    "fft2 ifft2 irfft2 hfft2 fftn ifftn irfftn hfftn": "parts(f(A + 1j * S, (3, 5), (0, 1)))",
    "fftshift ifftshift": "f(M); parts(f(1j * M, axes=0))",
}
CALLS["scipy.fft"] = CALLS["numpy.fft"] | {
    "dct idct dst idst": "[f(v, type=each) for each in (1, 2, 3, 4)]; parts(f(v + 1j * u));"
    " [f(M, each, n=5, axis=0, norm='ortho', workers=1) for each in (1, 2, 3, 4)];"
    " f(v, 3, norm='forward', orthogonalize=True)",
    "fftfreq rfftfreq": "f(n, d=a)",
    "dctn idctn dstn idstn": "f(M); f(M, type=1, s=4, axes=1, norm='ortho', orthogonalize=False)",
}
CALLS["scipy.fftpack"] = {
    "fft ifft": "parts(f(v)); parts(f(M, n=5, axis=0, overwrite_x=False))",
    "fft2 ifft2": "parts(f(M)); parts(f(np.stack([A, S]), axes=(0, 1)))",
    "dct idct dst idst": "[f(v, each) for each in (1, 2)]; f(M, type=3, n=5, axis=0, norm='ortho')",
}
CALLS["scipy.signal"]["hilbert"] = "parts(f(v)); parts(f(M, N=7, axis=0))"
CALLS["scipy.signal"]["freqz"] = (
    "parts(f(v, worN=5, include_nyquist=True)[1]); parts(f(1, a=[1, -a], worN=y, fs=3)[1]);"
    " parts(f([1j, a], u, 6, whole=True))"
)
MODES = "for mode in ('full', 'same', 'valid')"
CALLS["numpy"]["correlate"] = (
    f"[(f(v, u[:2], mode=mode), f(k[:2], v, mode), f(v[:3], u, mode)) {MODES}]; f(v, y);"
    " parts(f(v + 1j * u, a + 1j * y[:3], 'same'))"
)
CALLS["scipy.signal"]["convolve correlate"] = (
    f"[(f(v, y[:2], mode=mode), f(k[:2], v, mode), f(A, M[:2], mode)) {MODES}];"
    " f(v, u[:2], 'same', method='fft'); parts(f(v, a + 1j * u[:3], 'same', 'direct'))"
)
CALLS["scipy.signal"]["convolve2d"] = (
    f"[(f(A, M[:2], mode=mode), f(M[:2], A, mode)) {MODES}]; parts(f(A, a + 1j * M));"
    f" [(f(A, M[:2], mode, boundary='wrap'), f(A, M[:2], mode, 'symm')) {MODES}]"
)
CALLS["scipy.signal"]["fftconvolve oaconvolve"] = (
    "f(v, y); f(k[:2], v, mode='same'); f(M, M[:2, :2], 'same'); f(M[:2], A, 'valid');"
    " f(M, M[:1], axes=1); parts(f(v, 1j * u[:3] + a, 'valid'))"
)
CALLS["scipy.linalg"]["solve_discrete_lyapunov"] = "f(A / 20, S); f(np.eye(2) / 2, S[:2, :2])"
CALLS["scipy.integrate"]["simpson cumulative_simpson"] = "f(v, dx=0.5); f(M, x=x, axis=0)"
CALLS["scipy.signal"]["detrend"] = "f(v); f(M, axis=0, type='constant')"
CALLS["scipy.signal"]["savgol_filter"] = "f(v, 3, 1); f(M, 3, 2, deriv=1, axis=0)"
CALLS["scipy.ndimage"] = {
    "convolve1d correlate1d": "f(v, y[:3]); f(M, [1, 2], axis=0, mode='constant', cval=2)",
    "gaussian_filter1d uniform_filter1d": "f(v, 3); f(M, 2, axis=0, mode='wrap')",
}
ELEMENTWISE = {
    1: "tamed(f(a)); tamed(f(1 + a)); tamed(f(v)); tamed(f(u * b))",
    2: "tamed(f(a, u[1])); tamed(f(v, u)); tamed(f(k, u)); tamed(f(v, k)); tamed(f(b * 1, a));"
    " tamed(f(a, y))",
    3: "f(a, u[1], 0.5); f(u, k + 1, a); f(2, u, b / 2); f(u, 3 * a, special.expit(v))",
}
ON_TRUTHS = {1: "f(t); f(t[0])", 2: "f(t, b); f(u > 1, t); f(t[0], True)"}
# At the poles of the gamma function, SciPy's conventions are not followed.
OFF_POLES = "f(a, u[1]); tamed(f(v, u)); f(k + 1, u); f(u, k + 1); f(300 + a, 1 + 70 * k)"
QUICK = {"scipy.special-0", "numpy.ufunc-0"}


def calls(module, name):
    function = pkgutil.resolve_name(f"{module}.{name}")
    lines = [line for names, line in CALLS[module].items() if name in names.split()]
    if name == "chdtrc":  # which SciPy 1.15 takes for 1 below zero
        lines.append("f(a, u); f(u, k)")
    elif name in ("beta", "betaln", "binom"):
        lines.append(OFF_POLES)
    elif isinstance(function, np.ufunc) and not function.signature:
        bitwise = name.startswith("bitwise") or name == "invert"
        lines.append((ON_TRUTHS if bitwise else ELEMENTWISE)[function.nin])
    return [call.strip() for line in lines for call in line.split(";")]


def batches():
    for module, names in LISTED.items():
        for at in range(math.ceil(len(names) / 12)):
            label = f"{module}-{at}"
            marks = () if label in QUICK else pytest.mark.slow
            yield pytest.param(module, names[12 * at : 12 * at + 12], marks=marks, id=label)


def test_every_listed_function_is_tried_with_each_option_that_its_handler_takes():
    for module, names in LISTED.items():
        for name in names:
            assert (text := " ".join(calls(module, name))), f"{module}.{name}"
            function = pkgutil.resolve_name(f"{module}.{name}")
            scipy_functions.register(function)
            if (
                module not in ("math", "cmath", "numpy.ndarray", "builtins")
                and function in HANDLERS
            ):
                for option in options(function) & options(HANDLERS[function].args[1]):
                    assert re.search(rf"\b{option}=", text), f"{option} of {module}.{name}"


def options(function):
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        return set()
    named = (each for each in parameters if each.kind is not each.POSITIONAL_ONLY)
    return {each.name for each in named if each.default is not each.empty}


@pytest.mark.parametrize(("module", "names"), list(batches()))
def test_values_and_gradients(module, names, tmp_path):
    blocks = []
    for rows in 4, 11:
        blocks.append((VALUES.format(rows), []))
        for name in names:
            f = {"numpy.ndarray": repr(name), "builtins": name}.get(module, f"{module}.{name}")
            blocks.append((f"f = {f}  # {rows} rows", calls(module, name)))
    check(tmp_path, blocks, CONSTANTS)


@pytest.mark.parametrize(
    ("call", "option"),
    [
        (lambda x: np.searchsorted([1, 0], x[0], sorter=[1, 0]), "sorter"),
        (lambda x: np.sum(x, dtype=np.float32), "dtype=float32"),
        (lambda x: np.mean(x > 0, dtype=int), "dtype=int64"),
        (lambda x: np.var(x, correction=1), "correction"),
        (lambda x: np.ravel(x.reshape(2, 2).T * 2, "K")[1], "order='K'"),
        (lambda x: np.pad(x, 1, "reflect", reflect_type="odd")[0], "reflect_type"),
        (lambda x: np.linalg.norm(x, -1), "ord=-1"),
        (lambda x: np.linalg.qr(x.reshape(2, 2), "raw")[1][0], "mode='raw'"),
        (lambda x: scipy.linalg.qr(x.reshape(2, 2), pivoting=True)[1][0, 0], "pivoting"),
        (lambda x: scipy.linalg.eigvalsh(np.diag(x), subset_by_value=[0, 1])[0], "subset_by_value"),
        (lambda x: scipy.special.logsumexp(x, None, None, False, True)[0], "return_sign"),
        (lambda x: scipy.linalg.solve(x.reshape(2, 2), x[:2], transposed=True)[0], "transposed"),
    ],
)
def test_an_option_that_is_not_traced_is_named(call, option):
    with pytest.raises(TraceError, match=f"line .*it has (the option )?{option}"):
        trace(call, 4)


def test_an_entry_with_a_wrong_value_or_slope_would_be_noticed(monkeypatch, tmp_path):
    break_slope(monkeypatch, "cos")
    with pytest.raises(AssertionError, match=r"np.cos\(v\).*the slope is"):
        check(tmp_path, [(VALUES.format(4), ["np.cos(v)"])])
    monkeypatch.setitem(HANDLERS, np.median, HANDLERS[np.mean])
    with pytest.raises(AssertionError):
        check(tmp_path, [(VALUES.format(4), ["np.median(u)"])])
