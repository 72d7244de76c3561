"""Interpolants that a model builds once from data, and the limits of those that it does not."""

import numpy as np
import pytest
from scipy import interpolate
from tracing import trace
from users_file import check

from chainsweep.compiler.recording import TraceError

X = np.sqrt(np.arange(12.0))
Y = np.sin(X)
LINES = interpolate.interp1d(X, Y)


@pytest.mark.slow
def test_objects_at_a_modules_top_level(tmp_path):
    constants = """
from scipy.interpolate import *

X = np.sqrt(np.arange(12.0))
Y, TABLE = np.sin(X), np.cos(np.outer(X, X))
CURVES = {
    "linear": interp1d(X[::-1], TABLE, axis=0),
    "previous": interp1d(X, Y, "previous", fill_value="extrapolate"),
    "next": interp1d(X[:7], Y[:7], "next", bounds_error=False, fill_value=(0, 5)),
    "cubic": interp1d(X, TABLE[:2], "cubic"),
    "natural": CubicSpline(X, TABLE[:3], 1, "natural"),
    "monotone": PchipInterpolator(X, Y).derivative(),
    "akima": Akima1DInterpolator(X, Y),
    "quintic": make_interp_spline(X, TABLE[:2], 5, axis=1),
    "smooth": make_smoothing_spline(X, Y, lam=0.1),
    "clamped": UnivariateSpline(X[:7], Y[:7], s=1e-4, ext=3),
    "area": InterpolatedUnivariateSpline(X, Y).antiderivative(),
    "grid": RegularGridInterpolator([X[::-1]], Y, "nearest"),
}
TCK, GRID = splrep(X, Y, s=0.01), RegularGridInterpolator((X, -X), TABLE)
slope = CubicSpline(X, Y).derivative
"""
    calls = [
        "[curve(z) for curve in CURVES.values()]",
        "splev(z, TCK), GRID((z, -z[0])), slope()(z[0]), CURVES['akima'](X)[3] * z",
        "np.sum(CURVES['akima'](z[z > 1])), CURVES['natural'].integrate(0, z[1])",
    ]
    blocks = [(f"z = np.linspace(0.17, 3.17, {n}) + p[:{n}]", calls) for n in (3, 11)]
    check(tmp_path, blocks, constants)


def test_a_point_out_of_bounds_raises_as_in_scipy():
    def caught(x):
        try:
            return LINES(x[0])
        except ValueError:
            return -x[0]

    safe, bare = trace(caught, 1), trace(lambda x: LINES(x[0]), 1)
    for at in -1e-9, 0.0, 1.5, X[-1], 4.0:
        assert safe.log_density(x := np.array([at])) == pytest.approx(caught(x), abs=1e-15)
        assert np.isnan(bare.log_density(x)) == (not 0 <= at <= X[-1])


def test_interp_with_many_knots():
    rng = np.random.default_rng(0)
    knots, x, gradient = np.cumsum(rng.random(5000)), rng.random(5020), np.empty(5020)

    def total(x):
        return np.interp(2700 * x[:20] - 100, knots, x[20:]).sum()

    assert trace(total, 5020).value_and_grad(x, gradient) == pytest.approx(total(x), rel=1e-12)
    direction = 1e-8 * rng.normal(size=5020)
    assert gradient @ direction == pytest.approx((total(x + direction) - total(x - direction)) / 2)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda x: interpolate.CubicSpline(X + x[0], Y)(1), "its knots depend on the parameters"),
        (lambda x: interpolate.UnivariateSpline(X, Y * x[0])(1), "its s is not 0"),
        (lambda x: interpolate.CubicSpline(X, Y * x[0]).roots(), "use of a CubicSpline"),
        (lambda x: interpolate.interpn([X], Y, x, "cubic"), "it has the method cubic"),
        (lambda x: interpolate.KroghInterpolator(X, Y)(x[0]), "KroghInterpolator is not covered"),
    ],
)
def test_what_is_not_traced_is_named(call, cause):
    with pytest.raises(TraceError, match=f"line .*{cause}"):
        trace(call, 1)


def _closed(y):
    return np.concatenate([y[:-1], y[:1]])


FITS = [
    lambda x, y: interpolate.CubicSpline(x, y),
    lambda x, y: interpolate.CubicSpline(x, _closed(y), bc_type="periodic"),
    lambda x, y: interpolate.CubicSpline(x, y, bc_type=((2, y[0] / x[-1] ** 2), "not-a-knot")),
    lambda x, y: interpolate.make_interp_spline(x, y, 3, bc_type=("natural", [(1, y[1] / x[-1])])),
    lambda x, y: interpolate.make_interp_spline(x, _closed(y), bc_type="periodic"),
    lambda x, y: interpolate.make_interp_spline(x, y, min(len(x) - 1, 5)),
]


@pytest.mark.slow
@pytest.mark.parametrize(("n", "unit"), [(2, 1.0), (3, 1e6), (4, 1.0), (65, 1e-6), (3000, 1e6)])
def test_splines_through_few_or_many_values_in_any_unit(n, unit):
    rng = np.random.default_rng(n)
    x = unit * np.cumsum(rng.uniform(0.05, 1, n))
    points, weights = rng.uniform(x[0], x[-1], 50), rng.normal(size=(len(FITS), 50))
    y, direction, gradient = rng.normal(size=n), rng.normal(size=n), np.empty(n)

    def total(y):
        return np.sum(weights * np.array([fit(x, y)(points) for fit in FITS]))

    assert trace(total, n).value_and_grad(y, gradient) == pytest.approx(total(y), rel=1e-9)
    assert gradient @ direction == pytest.approx(total(direction), rel=1e-9)  # as it is linear
