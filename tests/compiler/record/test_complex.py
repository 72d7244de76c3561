"""Complex numbers through a user's file, against NumPy and against differences."""

import math
import re

import numpy as np
import pytest
from scipy import linalg, special, stats
from tracing import trace
from users_file import MANUAL, check

from chainsweep.compiler.recording import TraceError

# Parameters: a number and a vector that are real, and a number, two vectors and a matrix that are
# complex. The data are the floats y, the complex d and the truths b.
VALUES = """
    n = {}
    y, b = np.resize([0.7, 0.1, -1.3, 2.2], n), np.arange(n) % 3 == 1
    a, v, d = 0.37 + p[0], 1.9 * np.sin(1 + np.arange(n)) + p[1 : n + 1], np.exp(1j * y) + 0.2
    c, z, w = complex(a, p[1] - 0.8), v + 1j * (np.cos(2.0 * np.arange(n)) + p[-n:]), d * (1 + v)
    Z = np.outer(z, w) / 9 + 3 * np.eye(n)
"""
CONSTANTS = """
import pandas as pd

SPECTRUM = np.array([1 + 2j, -0.5j, 3])


def parts(z):
    return np.real(z), np.imag(z), float(np.iscomplexobj(z))


def put(z, index, value):
    z = z.copy()
    z[index] = value
    return z


def updated(z, v):
    z = z.copy()
    tail, first = z[1:], z[0]
    z *= z[::-1]
    z += v
    z.imag *= 2
    z.real[::2] = v[0]
    tail /= 1 - 2j
    first += 1
    return z + first
"""
# Calls of f, for each group of functions that are called alike.
CALLS = {
    "absolute angle conjugate cos cosh exp expm1 isfinite isinf isnan log log10 log1p log2 negative"
    " positive reciprocal sign sin sinh sqrt square tan tanh": "f(z); f(c); f(1j * v); f(v + 0j)",
    "tanh": "f(1e3 * z)",
    "sqrt reciprocal absolute": "f(1e200 * z) / abs(f(1e200 * d))",
    "add subtract multiply divide power equal not_equal": "f(z, w); f(z, z); f(c, y); f(a, d);"
    " f(2 - 1j, v); f(z, v); f(c, c)",
    "power": "f(z, 3); f(z, -2); f(z, 0); f(z, 0.5); f(z, np.arange(n)); f(1j * a * b, 1 + a)",
    "sum mean cumsum var std prod diff linalg.norm": "f(z); f(Z, axis=1)",
    "var std": "f(z, ddof=1, where=~b)",
    "linalg.norm": "f(Z, 2, 0); f(z, 1)",
    "trace linalg.inv": "f(Z)",
    "linalg.inv linalg.det linalg.slogdet": "f(Z[:3, 2::-1]); f(z[:, None, None] * Z[:2, :2] + 1j)",
    "linalg.solve": "f(np.stack([Z[:3, :3], Z[2::-1, :3]]), SPECTRUM)",
    "expm": "f(Z[:3, :3] / 3)",
    "trapezoid": "f(z, y); f(Z, dx=a)",
    "matmul dot inner vdot vecdot outer kron convolve polyval": "f(z, w); f(y, z); f(d, v)",
    "matmul linalg.solve": "f(Z, w); f(Z, Z.T.conj()); f(Z.real, z); f(Z, y)",
    "cross": "f(z[:3], SPECTRUM)",
    "einsum": "f('i,ij,j', z, Z, d)",
    "tensordot": "f(Z, w, 1)",
    "where": "f(b, z, 0); f(v > 0, 1j, v); f(v > 0, 1j, d)",
    "select": "f([b, v > 0], [z, a], c)",
}
MODULES = {"expm": "scipy.linalg"}
IDIOMS = """
    abs(1j * p[:n] + p[0]) ** 2; np.abs(1 - a * np.exp(-1j * y)) ** -2; SPECTRUM * a; -c
    np.concatenate([np.zeros(1), z, [c]]); np.stack([v, z]).T.reshape(-1); np.roll(z, 2)[::-1]
    np.array([[a, 1j], [c, 0]]); np.r_[0, z, z[::-1].conj()]; np.pad(z, 1); np.tile(z, 2); z[b]
    np.full(2, c); np.zeros_like(z) + a; np.asarray(v, dtype=complex); v.astype(np.complex128)
    z.astype(float); put(v, 1, z[0]); put(np.zeros(n, complex), b, v[b]); put(d, 0, c)
    put(np.empty_like(v, dtype=np.complex128), ..., z); put(z, v > 0, 1j); sum(z); sum([c, 1j, a])
    z.view(float); np.repeat(v, 2).view(complex); scipy.linalg.toeplitz(z, y); updated(z, v)
    z.sum(); Z.mean(0); np.multiply.outer(z, y); np.add.reduce(Z); np.average(z, 0, ~b)
    isinstance(c, complex); isinstance(a, complex); z.dtype == complex; c if a > 0.372 else 1j
    np.multiply(z, w, out=d.copy(), where=b); np.array(list(z), object).astype(complex)
    np.diag(z); z.tolist()[1] * z[2]; c.conjugate(); np.take(z, [2, 0])
    (1 / (pd.Series(d) + 1j * a * pd.Series(y)[::-1])).values
"""


def as_parts(lines):
    return [f"parts({line.strip()})" for line in re.split("[;\n]", lines.strip())]


def test_the_calls_cover_the_manuals_list():
    tried = {name.removeprefix("linalg.") for names in CALLS for name in names.split()}
    transforms = MANUAL["traced_functions"]()["scipy.fft"]  # which are tried with that list
    assert tried == set(MANUAL["complex_functions"]()) - set(transforms)


@pytest.mark.slow
@pytest.mark.parametrize("rows", [4, 11])
def test_each_listed_function(rows, tmp_path):
    blocks = [(VALUES.format(rows), [])]
    for names, calls in CALLS.items():
        blocks += [(f"f = {MODULES.get(x, 'np')}.{x}", as_parts(calls)) for x in names.split()]
    for at in range(1, len(blocks), 20):
        check(tmp_path, [blocks[0], *blocks[at : at + 20]], CONSTANTS)


@pytest.mark.parametrize("rows", [pytest.param(4, marks=pytest.mark.slow), 11])
def test_idioms(rows, tmp_path):
    check(tmp_path, [(VALUES.format(rows), as_parts(IDIOMS))], CONSTANTS)


def adds_in_place(z):
    total = np.zeros(2)
    total += z
    return total


def stores_in_singles(z):
    short = np.zeros(2, np.complex64)
    short[:] = z
    return short


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (np.arcsin, "arcsin is not covered for complex"),
        (np.sort, "sort is not covered for complex"),
        (np.max, "max is not covered for complex"),
        (lambda z: z > 0, "greater is not covered for complex"),
        (special.gammaln, "gammaln is not covered for complex"),
        (special.logsumexp, "logsumexp is not covered for complex"),
        (stats.norm.logpdf, "norm.logpdf is not covered for complex"),
        (lambda z: math.exp(z[0]), "math.exp is not covered for complex"),
        (lambda z: np.linalg.cholesky(np.diag(z)), "cholesky is not covered for complex"),
        (lambda z: np.sum(z, initial=1), "option initial"),
        (lambda z: np.trapezoid(z, z), "complex option"),
        (lambda z: z.astype(np.complex64), "complex64"),
        (lambda z: np.linalg.norm(np.outer(z, z), 2), "ord=2"),
        (linalg.toeplitz, "toeplitz .*conjugates"),
        (np.fft.rfft, "complex number is used where only a real one"),
        (adds_in_place, "complex result is written into an array of float64"),
        (stores_in_singles, "stored in an array of complex64"),
    ],
)
def test_what_is_not_covered_is_refused_by_name(function, cause):
    with pytest.raises(TraceError, match=rf"test_complex.py, line \d+: .*{cause}"):
        trace(lambda x: np.sum(abs(function(x + 1j * x[::-1]))), 2)
