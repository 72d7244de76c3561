"""Calls that raise at some points only, against the same function in plain Python."""

import contextlib
import math
import warnings

import numpy as np
import pytest
from scipy import linalg, stats
from tracing import trace

from chainsweep.compiler.program import compile_density
from chainsweep.compiler.recording import record
from chainsweep.usercode.inspection.libraries import is_library

LEVELS = np.linspace(0.1, 2, 20)
# Zeros, ties and huge values are where calls raise.
POINTS = [(a, b) for a in (-800, -1.3, -1, 0, 0.4, 1, 1.7, 800) for b in (-2, -0.6, 0, 0.5, 3)]


def pair(x):
    return np.array([[1, x[0]], [x[0], 1.5]])


def equicorrelated(x, order=10):
    return x[0] / 3 + (1 - x[0] / 3) * np.eye(order)


def trapping(x, **modes):
    with np.errstate(**modes):
        return np.sum(np.log(x[1] + LEVELS[:3]) * np.exp(x[0] * LEVELS[-3:]) / x[1])


def warning(x):
    with warnings.catch_warnings(), np.errstate(invalid="warn", over="warn"):
        warnings.simplefilter("error")
        return np.sqrt(x[1]) + np.tanh(np.exp(x[0]))


def in_place(x):
    with np.errstate(invalid="raise"):
        np.sqrt(roots := x[0] * LEVELS, out=roots)
    return roots.sum()


def asserting(x):
    assert x[0] < 1.2
    return x[1]


CALLS = {
    "cholesky": lambda x: np.linalg.cholesky(pair(x))[1, 1],
    "large cholesky": lambda x: linalg.cholesky(equicorrelated(x))[-1, -1],
    "cho_factor": lambda x: linalg.cho_solve(linalg.cho_factor(pair(x)), x)[0],
    "check_finite": lambda x: linalg.cho_factor(np.diag([1, np.exp(x[0]) + 1]))[0][0, 0],
    "solve": lambda x: np.linalg.solve([[x[0], 1], [1, 1]], x)[0],
    "inv": lambda x: np.linalg.inv(np.diag(np.maximum(x, 0)))[0, 0],
    "solve_triangular": lambda x: linalg.solve_triangular(np.diag(x), [1, 2])[0],
    "sqrt": lambda x: math.sqrt(x[0]),
    "log": lambda x: math.log(x[0]) + math.log(3, x[1]),
    "exp": lambda x: 1 / (1 + math.exp(x[0])),
    "acos": lambda x: math.acos(x[0]) + math.atanh(x[1] * 2),
    "pow": lambda x: math.tanh(math.pow(x[0], x[1]) + math.pow(3, x[0])),
    "lgamma": lambda x: math.lgamma(x[0]) + math.tanh(math.gamma(x[1])),
    "division": lambda x: math.atan(1 / float(x[0])) + np.arctan(1 / x[1]),
    "division by a bound": lambda x: math.atan(2 / max(0.0, x[0])),
    "remainder": lambda x: 5.5 % x.tolist()[1],
    "power": lambda x: math.atan(10 ** x[0].item() + math.fabs(x[1]) ** -1.5),
    "short circuit": lambda x: x[1] * any(math.log(v) > 0 for v in x),
    "covariance": lambda x: stats.multivariate_normal.logpdf([1, 2], cov=pair(x)),
    "frozen": lambda x: stats.multivariate_normal(x, pair(x)).logpdf([1, 2]),
    "assert": asserting,
    "all errors": lambda x: trapping(x, all="raise"),
    "overflow": lambda x: np.tanh(trapping(x, over="raise")),
    "poles": lambda x: np.tanh(trapping(x, divide="raise")),
    "in place": in_place,
    "warnings": warning,
}
ERRORS = (ValueError, ArithmeticError, AssertionError, RuntimeWarning)


def used(call, x):
    try:
        return call(x)
    except OverflowError:
        return 3 * x[1]
    except np.linalg.LinAlgError:
        return x[0] - x[1]
    except ERRORS:
        return -np.inf


def unused(call, x):
    valid = False
    with contextlib.suppress(*ERRORS):
        call(x)
        valid = True
    return x[0] * x[1] if valid else x[1]


def uncaught(call, x):
    call(x)
    return x[0]


@np.errstate(all="ignore")
def in_python(function, x):
    try:
        return function(np.array(x, float))
    except ERRORS:
        return math.nan


def agree(function, points=POINTS):
    compiled = trace(function, 2)
    expected = [in_python(function, x) for x in points]
    np.testing.assert_allclose([compiled.log_density(x) for x in points], expected, rtol=1e-9)
    return compiled


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("way", [used, pytest.param(unused, marks=pytest.mark.slow), uncaught])
def test_a_call_that_may_raise_means_what_it_does_in_python(way, name):
    assert any(math.isnan(in_python(lambda x: uncaught(CALLS[name], x), x)) for x in POINTS)
    if (way, name) != (uncaught, "check_finite"):  # which is tested only for an `except`
        agree(lambda x: way(CALLS[name], x))


def depth(level, floor):
    try:
        return math.sqrt(level - floor)
    except ValueError:
        return 0.0


def test_a_helper_whose_except_gives_a_value_has_a_gradient():
    compiled = agree(lambda x: x[1] * sum(depth(x[0], floor) for floor in LEVELS))
    compiled.value_and_grad(np.array([1.05, 2.0]), gradient := np.empty(2))
    roots = np.sqrt(1.05 - LEVELS[LEVELS < 1.05])
    np.testing.assert_allclose(gradient, [np.sum(1 / roots), roots.sum()])


def test_a_long_loop_in_a_try_is_never_finite_where_python_is_not():
    def function(x):
        try:
            return sum(math.log(x[0] + level) for level in np.linspace(3, 0.5, 400))
        except ValueError:
            return -math.inf

    compiled = agree(function, [(0.4, 0), (-800, 0)])
    assert not compiled.log_density([-1, 0]) > -math.inf


def test_an_except_that_cannot_be_traced_gives_nan_and_names_its_line():
    def function(x, levels):
        total = 0.0
        for level in (each for each in levels):  # a loop over a generator is never rolled
            try:
                total += math.log(x[0] - level)
            except ValueError:
                total -= 5
        return total

    agree(lambda x: function(x, LEVELS[::5]))
    recording = record(lambda x: function(x, LEVELS), 2, is_library)
    compiled, uncaught = compile_density(recording), recording.uncaught
    assert f"line {function.__code__.co_firstlineno + 4}: in the call of math.log, branches" in str(
        uncaught
    )
    assert compiled.log_density([3, 0]) == pytest.approx(function([3, 0], LEVELS))
    assert math.isnan(compiled.log_density([1, 0]))


def test_a_covariance_that_scipy_finds_singular_is_so_too():
    def function(x):
        try:
            return stats.multivariate_normal.logpdf(np.zeros(10), cov=1 + 10 ** x[0] * np.eye(10))
        except np.linalg.LinAlgError:
            return x[1]

    assert [function([power, 7.0]) == 7 for power in (-8.5, -8.8)] == [False, True]
    agree(function, [(-1, 7), (-5, 7), (-8.8, 7), (-12, 7)])
    assert trace(function, 2).log_density([-8.5, 7]) != 7


def test_an_uncaught_failure_among_vector_results_is_left_to_python():
    function = trace(lambda x: [math.sqrt(x[0]) > 1], 1, False, in_python=lambda x: [9])
    for x, expected in (4, 1), (-4, 9):
        function.values(np.array([x], float), out := np.empty(1))
        assert out[0] == expected
