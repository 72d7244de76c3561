"""Traced roots and integrals against closed forms, with differences of those."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special
from scipy.integrate import quad
from scipy.optimize import brentq, fsolve, newton, root
from tracing import trace

from chainsweep.compiler.errors import TraceError
from chainsweep.compiler.recording import record
from chainsweep.usercode.inspection.libraries import is_library

ANGLES = np.linspace(0.1, 6, 20)


def _area(*args, **options):
    return quad(*args, **options)[0]


# Each takes a in (0.2, 0.9) and b in (1.1, 3), and is followed by its closed form.
CASES = [
    (
        lambda a, b: brentq(lambda z: z * np.exp(a * z) - b, 0, 9, xtol=0.1),
        lambda a, b: special.lambertw(a * b).real / a,
    ),
    (lambda a, b: newton(lambda z: z**b - a, 1.0, tol=0.1), lambda a, b: a ** (1 / b)),
    (
        lambda a, b: newton(
            lambda e: e - a * np.sin(e) - b * ANGLES + a * np.sin(b * ANGLES), b * ANGLES + 0.1
        ).sum(),
        lambda a, b: b * ANGLES.sum(),
    ),
    (
        lambda a, b: _area(lambda t: t ** (a - 1) * np.exp(-b * t), 0, np.inf),
        lambda a, b: special.gamma(a) / b**a,
    ),
    (
        lambda a, b: _area(lambda t: t ** (b - 2) * (1 - t) ** (a - 1), 0, 1),
        lambda a, b: special.beta(a, b - 1),
    ),
    (
        lambda a, b: _area(lambda t: np.exp(-a * (t - b) ** 2), -np.inf, np.inf),
        lambda a, b: (math.pi / a) ** 0.5,
    ),
    (
        lambda a, b: _area(lambda t: 1e-30 * math.exp(a * t), b, -np.inf) * 1e30,
        lambda a, b: -np.exp(a * b) / a,
    ),
    (
        lambda a, b: _area(lambda t: (1 + t) ** -(b + 0.1), a, np.inf),
        lambda a, b: (1 + a) ** (0.9 - b) / (b - 0.9),
    ),
    (lambda a, b: _area(lambda t: np.log(b - t), a, b), lambda a, b: (b - a) * (np.log(b - a) - 1)),
    (
        lambda a, b: _area(lambda t: abs(t - a) ** -0.5, b, 0, points=[7, a]),
        lambda a, b: -2 * (a**0.5 + (b - a) ** 0.5),
    ),
    (
        lambda a, b: _area(lambda t: 3 if t < a else t if t < 1 else 0.5, 0, b),
        lambda a, b: 3 * a - a * a / 2 + b / 2,
    ),
    (
        lambda a, b: _area(lambda s: _area(lambda t: np.exp(a * t), 0, s), 0, b),
        lambda a, b: (np.expm1(a * b) / a - b) / a,
    ),
    (
        lambda a, b: brentq(lambda z: _area(lambda t: t**b, 0, z) - a, 0, 9),
        lambda a, b: (a * (b + 1)) ** (1 / (b + 1)),
    ),
    (  # the Jacobian is singular at the start
        lambda a, b: fsolve(lambda z: [z[0] * z[1] - a * z[2], z[0] - b, z[2] - 1], np.zeros(3))[1],
        lambda a, b: a / b,
    ),
    (  # Newton's method diverges, and the unknowns have very different units
        lambda a, b: (
            root(lambda z: np.arctan([z[0] - b, 1e9 * z[1] - a * z[0]]), [9, 0]).x[1] * 1e9
        ),
        lambda a, b: a * b,
    ),
    (
        lambda a, b: fsolve(lambda z: _area(lambda t: t**b, 0, z[0]) - a, 1).item(),
        lambda a, b: (a * (b + 1)) ** (1 / (b + 1)),
    ),
]


@pytest.mark.parametrize(("model", "exact"), CASES)
def test_values_and_gradients(model, exact):
    function, gradient = trace(lambda x: model(*x), 2), np.empty(2)
    for x in np.random.default_rng(0).uniform([0.2, 1.1], [0.9, 3], (30, 2)):
        assert function.value_and_grad(x, gradient) == pytest.approx(exact(*x), rel=1e-6, abs=1e-8)
        slopes = [(exact(*x + step) - exact(*x - step)) / 2e-6 for step in 1e-6 * np.eye(2)]
        np.testing.assert_allclose(gradient, slopes, rtol=1e-5, atol=1e-6)


def _one_of_three(x):
    try:
        return brentq(lambda z: (z - x[0]) * (z - x[1]) * (z - x[2]), -4, 5)
    except ValueError:
        return 99.0


@pytest.fixture(scope="module")
def one_of_three():
    return trace(_one_of_three, 3)


@given(st.lists(st.integers(-60, 60), min_size=3, max_size=3, unique=True))
def test_a_bracket_gives_the_root_that_scipy_finds_or_raises_as_it_does(one_of_three, tenths):
    x = np.array(tenths) / 10.3
    assert one_of_three.log_density(x) == pytest.approx(_one_of_three(x), abs=1e-10)


def test_a_search_that_does_not_converge_raises_as_in_scipy():
    def model(x):
        try:
            return newton(lambda z: z * z + x[0], 0.7, lambda z: 2 * z)
        except RuntimeError:
            return -1.0

    function = trace(model, 1)
    assert [function.log_density(np.array([x])) for x in (-4.0, 4.0)] == [2, -1]


def test_a_system_with_no_root_says_so_and_spoils_no_gradient():
    def model(x):
        z, _, status, _ = fsolve(lambda z: [z @ z - x[0], z[0] - z[1]], [1, 2], full_output=True)
        return z[0] if status == 1 else x[0]

    function, gradient = trace(model, 1), np.empty(1)
    for x, exact in (8.0, [2, 1 / 8]), (-3.0, [-3, 1]):
        assert [function.value_and_grad(np.array([x]), gradient), *gradient] == pytest.approx(exact)


def test_an_integral_that_diverges_is_nan():
    function = trace(lambda x: _area(lambda t: t ** x[0], 0, 1), 1)
    assert math.isnan(function.log_density(np.array([-1.5])))


def test_a_weight_is_refused_by_name():
    with pytest.raises(TraceError, match=r"line .*option weight"):
        record(lambda x: _area(lambda t: x[0] * t, 0, 1, weight="sin", wvar=2), 1, is_library)
