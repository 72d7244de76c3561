"""Each elementwise function, on single numbers and in SIMD loops, at ordinary points and edges."""

import itertools

import numpy as np
import pytest
from scipy import special, stats
from tracing import trace

from chainsweep.compiler.graph.operation import OPERATIONS
from chainsweep.compiler.record.ufuncs import FORMULAS, TESTS

UFUNCS = {
    name: ufunc
    for name in FORMULAS
    if isinstance(ufunc := getattr(special, name, None) or getattr(np, name, None), np.ufunc)
}
POINTS = [-30.3, -2.6, -0.73, -0.01, 1e-5, 0.3, 0.52, 0.9, 1.7, 4.2, 25.1]
EDGES = [-np.inf, -800.0, -1.0, 0.0, 1.0, 2.0, 800.0, np.inf, np.nan]
# The functions of the SIMD library have tests of their own.
COMPOSITE = [name for name in UFUNCS if not (name in OPERATIONS and OPERATIONS[name].is_call)]
# SciPy's conventions at poles and infinities are not followed for these.
LOOSE = {"beta", "betaln", "binom", "gammasgn", "rgamma", "gamma", "boxcox", "boxcox1p", "loggamma"}
LOOSE |= {"gammainc", "gammaincc", "betainc", "betaincc", "chdtr", "chdtrc", "pdtr", "pdtrc"}
LOOSE |= {"kv", "kve", "kn", "k0e", "k1e"}
# Below a shape of 1e-3 these are small complements, and it is their absolute error that is small.
FLOORS = dict.fromkeys(["gammaincc", "chdtrc", "betainc", "betaincc"], 1e-14)


def mostly_slow(names):
    quick = {"logaddexp", "expit", "xlogy", "power", "log", "maximum", "remainder"}
    return [pytest.param(name, marks=() if name in quick else pytest.mark.slow) for name in names]


def grid(ufunc, points):
    points = points[:: 2 if ufunc.nin > 2 else 1]
    return np.array(list(itertools.product(points, repeat=ufunc.nin))).T


@pytest.mark.parametrize("name", mostly_slow(COMPOSITE))
def test_values(name):
    ufunc = UFUNCS[name]
    x = grid(ufunc, POINTS + EDGES * (name not in LOOSE))
    x = abs(x) if name == "chdtrc" else x  # which SciPy 1.15 takes for 1 below zero
    program = trace(lambda v: [ufunc(*v.reshape(x.shape)), ufunc(*v[: ufunc.nin])], x.size, False)
    with np.errstate(all="ignore"):
        expected, out = ufunc(*x).astype(float), np.empty(program.outputs)
    program.values(x.ravel(), out)
    np.testing.assert_allclose(out[:-1], expected, rtol=1e-11, atol=FLOORS.get(name, 1e-300))
    for column, in_loop in zip(x.T, out[:-1].copy(), strict=True):
        program.values(np.resize(column, x.size), out)
        np.testing.assert_equal(out[-1], in_loop)


@pytest.mark.parametrize("name", mostly_slow(name for name in UFUNCS if name not in TESTS))
def test_slopes(name):
    ufunc = UFUNCS[name]
    function, gradient = trace(lambda v: ufunc(*v), ufunc.nin), np.empty(ufunc.nin)
    for x in grid(ufunc, POINTS[1:-1]).T * [1.0, 1.0137, 0.97][: ufunc.nin]:
        if name in ("floor_divide", "remainder", "fmod") and abs(x[0] / x[1]) > 1e3:
            continue  # its jumps are closer together than the differences' step
        if np.isfinite(value := function.value_and_grad(x, gradient)):
            steps = np.diag(1e-6 * abs(x))
            slopes = [(ufunc(*(x + h)) - ufunc(*(x - h))) / (2 * h.sum()) for h in steps]
            assert np.all(abs(gradient - slopes) <= 1e-5 * abs(gradient) + 1e-8 * abs(value / x)), x


@pytest.mark.parametrize(
    ("function", "x", "slope"),
    [
        (lambda x: np.logaddexp(0, x[0]), 0.0, 0.5),
        (lambda x: np.logaddexp(-np.inf, x[0]), 3.0, 1.0),
        (lambda x: special.logsumexp(np.full(20, x[0])), 1.0, 1.0),
        (lambda x: special.log_expit(x[0]), -800.0, 1.0),
        (lambda x: special.expit(x[0]), 40.0, np.exp(-40)),
        (lambda x: special.log_ndtr(x[0]), -1e4, 1e4 + 1e-4),
        (lambda x: special.xlogy(0, x[0]), 0.0, 0.0),
        (lambda x: special.xlogy(x[0], np.e), 0.0, 1.0),
        (lambda x: np.sum(np.arange(12.0) ** x[0]), 1.0, special.xlogy(*[np.arange(12)] * 2).sum()),
        (lambda x: np.sum(np.sqrt(np.array([0.0, 4.0]) * x[0])), 1.0, 1.0),
        (lambda x: np.sum((np.array([0.0, 1.0]) * x[0]) ** 0.3), 1.0, 0.3),
        (lambda x: np.sum(np.logaddexp(np.log(np.array([0.0, 1.0]) * x[0]), 0)), 1.0, 0.5),
        (lambda x: 1 / (1 + np.exp(x[0])) + x[0], 800.0, 1.0),
        (lambda x: x[0] ** 2 + abs(x[0]), 0.0, 0.0),
        (lambda x: np.max(x[0] * np.repeat([1.0, 0.5], 10)), 1.0, 1.0),
        (lambda x: special.betaln(np.exp(x[0]), 2.0), 40.0, -2.0),
        (lambda x: special.betaln(x[0], 2.0), 2.0, -5 / 6),
        (lambda x: np.maximum(x[0], 0) + np.log1p(np.exp(-abs(x[0]))), 0.0, 0.5),
        (lambda x: np.maximum(x[0], 1) + np.minimum(x[0], 1), 1.0, 1.0),
        (lambda x: stats.laplace.logcdf(0, x[0]), 0.0, -1.0),
        (lambda x: special.rgamma(x[0]), -3.0, -6.0),
        (lambda x: special.binom(x[0], 2), 400.0, 399.5),
        (lambda x: special.boxcox(np.e, x[0]), 1e-11, 0.5),
        (lambda x: special.polygamma(1, x[0]), 1.0, -2 * special.zeta(3)),
    ],
)
def test_slopes_where_the_plain_formula_fails(function, x, slope):
    gradient = np.empty(1)
    value = trace(function, 1).value_and_grad(np.array([x]), gradient)
    with np.errstate(all="ignore"):
        assert value == pytest.approx(function(np.array([x])), rel=1e-12)
    assert gradient[0] == pytest.approx(slope, rel=1e-10, abs=0)
