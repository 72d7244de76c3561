"""Where a density is finite and smooth, so is its gradient, whatever its unused rows hold."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import linalg, special, stats
from tracing import trace

POINT, DIRECTION = np.random.default_rng(0).uniform(0.4, 1.4, (2, 4))


@np.errstate(all="ignore")
def check(function):
    gradient = np.empty(len(POINT))
    value = trace(function, len(POINT)).value_and_grad(POINT, gradient)
    assert np.isfinite(value)
    assert value == pytest.approx(function(POINT), rel=1e-10)
    at = [function(POINT + step * 1e-4 * DIRECTION) for step in (-2, -1, 1, 2)]
    slope = np.dot(at, [1, -8, 8, -1]) / 12e-4
    assert gradient @ DIRECTION == pytest.approx(slope, rel=1e-5, abs=1e-8)


CURVES = {
    "power of a ratio": lambda a, b, t: a / (1 + (b / t) ** a),
    "negative power": lambda a, b, t: 1 / (1 + (t / b) ** -a),
    "log-logistic": lambda a, b, t: special.expit(a * np.log(t / b)),
    "in decades": lambda a, b, t: 1 / (1 + 10 ** (a * (b - np.log10(b * t)))),
    "Arrhenius": lambda a, b, t: b * np.exp(-a / t),
    "infinite exponent": lambda a, b, t: (a / (1 + a)) ** (1 / t) + (b / (1 + b)) ** (a / t),
    "Frechet": lambda a, b, t: np.exp(-((a / (b * t)) ** 2)),
    "Weibull": lambda a, b, t: 1 - np.exp(-((t * b) ** a)),
    "probit": lambda a, b, t: stats.norm.cdf(np.log(t), a, b),
    "roots": lambda a, b, t: np.sqrt(a * t) + np.cbrt(b * t) + np.arccos(np.exp(-a * t)),
    "norm": lambda a, b, t: np.linalg.norm(np.array([a * t, b * t]), axis=0),
    "angle": lambda a, b, t: np.arctan(a / t) + np.arctan2(a * t, b * t) + np.tanh(b / t),
    "harmonic": lambda a, b, t: 1 / (1 / (a * t) + 1 / b),
    "overflow": lambda a, b, t: a / (1 + a * np.exp(900 * b * (t > 2.9)) ** 3),
    "Gompertz": lambda a, b, t: np.exp(-a * np.cosh(b * t**8)),
    "soft maximum": lambda a, b, t: special.logsumexp([a * np.log(t * b), 0 * t + b, t], axis=0),
}


@pytest.mark.parametrize("name", CURVES)
@pytest.mark.parametrize("rows", [pytest.param(4, marks=pytest.mark.slow), 19])
def test_a_zero_or_an_overflow_in_one_row(name, rows):
    t = np.linspace(0, 3, rows)
    check(lambda x: np.sum((CURVES[name](x[0], x[1], t) - x[2] * t) ** 2 / x[3]))


def test_a_sum_that_is_flattened():
    t = np.linspace(0, 3, 19)
    check(lambda x: np.logaddexp(x[0], x[3] * np.sum(x[1] * np.log(t * x[2]))))


def blanked(rows, columns):
    design = np.random.default_rng(1).normal(size=(rows, columns))
    design[1, -1], design[-1, 0] = np.nan, np.nan
    return design, ~np.isnan(design).any(axis=1)


def covariance(x, order):
    return x[0] * np.eye(order) + x[1]


PRODUCTS = {
    "vector": lambda x, X: X @ np.resize(x, X.shape[1]),
    "layers": lambda x, X: np.tanh(X @ np.resize(x, (X.shape[1], 50)) / 9) @ np.resize(x, 50),
    "scaled": lambda x, X: (X * x[0]) @ np.resize(x, X.shape[1]),
    "triangular": lambda x, X: linalg.solve_triangular(
        covariance(x, X.shape[1]), X.T, check_finite=False
    ).sum(axis=0),
    "solve": lambda x, X: np.linalg.solve(covariance(x, X.shape[1]), X.T).sum(axis=0),
    "normal": lambda x, X: stats.multivariate_normal.logpdf(X, cov=covariance(x, X.shape[1])),
}
MASKS = {
    "where": lambda r, kept: np.sum(np.where(kept, r**2, 0.0)),
    "index": lambda r, kept: r[kept] @ r[kept],
    "nansum": lambda r, kept: np.nansum(r**2),
    "own mask": lambda r, kept: np.sum(r[~np.isnan(r)] ** 2) + np.nanmean(r),
}


@pytest.mark.parametrize("product", PRODUCTS)
@pytest.mark.parametrize(
    ("rows", "columns", "mask"),
    [
        (30, 3, "nansum"),
        *(
            pytest.param(*case, marks=pytest.mark.slow)
            for case in [(5, 2, "where"), (20, 50, "index"), (20, 10, "own mask")]
        ),
    ],
)
def test_a_blank_row_that_is_masked_after_a_product(product, mask, rows, columns):
    design, kept = blanked(rows, columns)
    check(lambda x: MASKS[mask]((1 - PRODUCTS[product](x, design)) / x[2], kept))


# Each takes [0, inf] into itself, so that any chain of them is a number at a zero of the data.
LINKS = [
    lambda u, p: u * p,
    lambda u, p: p / u,
    lambda u, p: u**p,
    lambda u, p: u + p,
    lambda u, p: u * u,
    lambda u, p: np.exp(-u * p),
    lambda u, p: np.log1p(u),
    lambda u, p: np.sqrt(u),
    lambda u, p: np.exp(p * np.log(u)),
    lambda u, p: special.expit(p * np.log(u)),
    lambda u, p: np.minimum(u, 5 * p),
]


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(LINKS), min_size=1, max_size=4), st.sampled_from([3, 11]))
def test_any_chain_of_links_from_a_zero(links, rows):
    def function(x):
        u = np.linspace(0, 2, rows)
        for link, p in zip(links, x, strict=False):
            u = link(u, p)
        return np.sum(x[3] / (1 + u))

    check(function)


def test_a_stencil_on_long_runs_has_its_matrix_as_its_gradient():
    def stencil(u):
        padded = np.concatenate([u[-2:], [0.0], u[:100] * 2, u[100:]])
        return np.roll(u, 7) - 3 * padded[3:] + padded[:-3] * np.arange(200)

    x, weights = np.random.default_rng(0).normal(size=(2, 200))
    gradient = np.empty(200)
    value = trace(lambda u: stencil(u) @ weights, 200).value_and_grad(x, gradient)
    assert value == pytest.approx(stencil(x) @ weights)
    np.testing.assert_allclose(gradient, [stencil(unit) @ weights for unit in np.eye(200)])
