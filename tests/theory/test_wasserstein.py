import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad
from scipy.stats import norm

from chainsweep import theory


def close(expected):
    return pytest.approx(expected, rel=1e-9, abs=1e-12)


def bound_of(row):
    return theory.wasserstein_bound(row["log_epsilon"], row["lambda"], row["b"], row["delta"])


def assert_constants(bound, row):
    for key, value in row.items():
        assert getattr(bound, "lambda_" if key == "lambda" else key) == close(value)


def exact_total_variation(P, steps):
    pi = np.linalg.matrix_power(P, 2**14)[0]
    return np.array([abs(np.linalg.matrix_power(P, n) - pi).sum(axis=1) / 2 for n in steps])


def test_reference_bounds(langevin_reference):
    for row in langevin_reference["bounds"]:
        assert_constants(bound_of(row), row)


def test_reference_finite_chain(langevin_reference):
    chain = langevin_reference["finite_chain"]
    bound = bound_of(chain["constants"])
    assert_constants(bound, chain["constants"])
    values = bound.at(np.c_[chain["n"]], chain["V"])
    assert values == close(np.array(chain["sharp_bound"]))
    assert (values >= chain["exact_tv"]).all()


@given(st.integers(0, 10**6))
def test_the_bound_holds_for_random_finite_chains(seed):
    rng = np.random.default_rng(seed)
    P, V = rng.dirichlet([3, 1, 0.5, 0.2], size=4), np.array([1, 2, 8, 30])
    lambda_, delta = rng.uniform(0, 0.9), 10 ** rng.uniform(-1, 2)
    b = (P @ V - lambda_ * V).max()
    coupled = V[:, None] + V <= (2 * b + delta) / (1 - lambda_)
    epsilon = min(0.999, np.minimum(P[:, None], P).sum(axis=2)[coupled].min())
    bound = theory.wasserstein_bound(math.log(epsilon), lambda_, b, delta)
    steps = np.arange(12)
    sharp = bound.at(steps[:, None], V)
    assert (exact_total_variation(P, steps) <= sharp + 1e-10).all()
    assert (sharp <= bound.C * np.exp(-np.c_[steps] * np.exp(bound.log_rate)) * V + 1e-12).all()


def test_the_edges_of_the_hypotheses():
    assert_constants(theory.wasserstein_bound(-1, 0.7, 0.3, 1), {"C": 1})
    certain = theory.wasserstein_bound(-1e-20, 0, 1, 2)  # A = 20 log 10, B = log 2, J = 0
    assert certain.log_theta == close(-math.log1p(math.log(2) / (20 * math.log(10))))


def test_reference_rate_against_dimension(langevin_reference):
    for row in langevin_reference["dimension_curve"]:
        rate = theory.rate_against_dimension(row["d"], row["omega"], row["C_Psi"], row["h"])
        assert (rate.eta, rate.m) == close((row["eta"], row["m"]))
        assert rate.log_epsilon == close(row["log_epsilon"])
        assert rate.log_rate == close(row["log_rate_per_step"])


def test_a_range_that_grows_with_dimension_does_not_underflow():
    d = 10 ** np.arange(7)
    log_rate = theory.rate_against_dimension(d, omega=d).log_rate
    assert np.isfinite(log_rate).all()
    assert (log_rate < -d).all()


def test_reference_pcn(langevin_reference):
    row = langevin_reference["ar1"]
    chain = row["h"], row["x"], row["n"]
    assert_constants(theory.pcn_bound(row["h"]), row["constants_tv_metric"])
    assert theory.pcn_total_variation(*chain) == close(row["exact_tv"])
    assert theory.pcn_wasserstein(*chain) == close(row["exact_w1"])
    assert theory.pcn_survival(*chain) == close(row["survival_reflection_from_x_and_0"])


@pytest.mark.parametrize(("h", "x", "n"), [(0.1, 0, 1), (0.5, -0.3, 2), (1.5, 4, 1), (0.2, 1, 30)])
def test_pcn_distances_agree_with_quadrature(h, x, n):
    memory = (1 - h / 2) ** n
    law = norm(memory * x, math.sqrt(1 - memory**2))
    z = np.linspace(-12, 12, 200_001)
    variation = np.trapezoid(abs(law.pdf(z) - norm.pdf(z)), z) / 2
    assert theory.pcn_total_variation(h, x, n) == pytest.approx(variation, abs=1e-8)
    transport = np.trapezoid(abs(law.cdf(z) - norm.cdf(z)), z)
    assert theory.pcn_wasserstein(h, x, n) == pytest.approx(transport, abs=1e-8)
    # A maximal coupling survives as long as the two laws differ.
    overlap = 2 * quad(law.pdf, -np.inf, memory * x - memory * abs(x) / 2)[0]
    assert theory.pcn_survival(h, abs(x), n) == pytest.approx(1 - overlap, abs=1e-8)


@given(st.floats(0.01, 1.99), st.floats(-50, 50))
def test_pcn_lies_under_its_bound(h, x):
    n = np.arange(3000)
    exact = theory.pcn_total_variation(h, x, n)
    assert (exact >= 0).all()
    assert (np.diff(exact) <= 1e-15).all()
    assert (exact <= theory.pcn_bound(h).at(n, max(1, abs(x)))).all()


def test_pcn_at_the_start_and_far_along():
    assert theory.pcn_total_variation(2, 3, [0, 1]).tolist() == [1, 0]
    assert theory.pcn_total_variation(1e-18, 0, 1) == pytest.approx(1)
    assert theory.pcn_survival(2, [[0], [3]], [0, 1]).tolist() == [[0, 0], [1, 0]]
    assert theory.pcn_wasserstein(2, 0, [0, 1]) == close([math.sqrt(2 / math.pi), 0])
    assert theory.pcn_total_variation(1, 5, 200) * 2.0**200 == close(5 * norm.pdf(0))
    assert theory.pcn_total_variation(1, 0, 200) * 4.0**200 == close(norm.pdf(1))
