"""`primitive`: Python inside compiled code, against derivatives in closed form."""

import functools

import numpy as np
import pytest
from scipy import integrate, special
from tracing import trace

import chainsweep
from chainsweep import primitive
from chainsweep.compiler.errors import TraceError
from chainsweep.errors import ChainError, InputError

X = np.array([0.7, 1.9, 3.1])
DATA = np.array([2.0, -1.0, 0.5])
bessel = primitive(special.jv, vjp=lambda bar, order, x: (None, bar * special.jvp(order, x)))


def solve_vjp(bar, a, b):
    adjoint = np.linalg.solve(a.T, bar)
    return -np.outer(adjoint, np.linalg.solve(a, b)), adjoint


def by_cholesky(a, b):
    low = np.linalg.cholesky(a)
    return np.linalg.solve(low.T, np.linalg.solve(low, b))


def scaled(x, factor, *, power=1):
    return factor * x**power


def made_inside(x):
    weights = DATA**2

    def weighted(z):
        return float(weights @ special.j0(z))

    return chainsweep.primitive(weighted, lambda bar, z: -bar * weights * special.j1(z))(x)


def after_a_branch(x):
    first = bessel(1, x).sum()
    return first * bessel(0, x[1]) if x[0] > 1 else first + bessel(2, x[2])


def in_a_scan(x):
    def step(level, y):
        return bessel(0, level * x[0]) + y * x[1], level

    return chainsweep.scan(step, x[2], np.tile(DATA, 3) / 9)[1].sum()


MODELS = {
    "elementwise": lambda x: DATA @ bessel(1.5, np.exp(x)),
    "a number": lambda x: bessel(0, x[0]) * x[1] + x[2],
    "broadcast": lambda x: bessel(np.arange(3)[:, None], x).sum() + bessel(DATA**2, x[0]).sum(),
    "a list": lambda x: bessel(0, [x[0], 2.0, x[1] * x[2]]).sum(),
    "data alone": lambda x: bessel(0, DATA) @ x,
    "matrices": lambda x: primitive(by_cholesky, solve_vjp)(np.diag(x) + 0.1, x**2) @ DATA,
    "a tuple": lambda x: np.dot(
        *primitive(
            lambda z: (special.j0(z), np.sin(z)),
            lambda bars, z: -bars[0] * special.j1(z) + bars[1] * np.cos(z),
        )(x)
    ),
    "keywords": lambda x: primitive(
        scaled,
        lambda bar, z, factor, power: (bar * factor * power * z ** (power - 1), bar * z**power),
    )(x, x[0], power=3).sum(),
    "by differences": lambda x: primitive(functools.partial(special.jv, DATA**2))(x).sum(),
    "one in another": lambda x: primitive(lambda z: bessel(1, z) ** 2)(x).sum(),
    "made inside": made_inside,
    "in a loop": lambda x: sum(bessel(order, x[0] + x[1]) for order in range(40)),
    "in a scan": in_a_scan,
    "after a branch": after_a_branch,
    "partly used": lambda x: np.where(
        x > 1, primitive(np.sqrt, lambda b, z: b / 2 / np.sqrt(z))(x - 1), 0
    ).sum(),
}


@pytest.mark.parametrize("name", MODELS)
@np.errstate(invalid="ignore")
def test_values_and_gradients_are_pythons(name):
    model, gradient = MODELS[name], np.empty(3)
    function = trace(model, 3)
    for x in X, X[::-1]:
        assert function.value_and_grad(x, gradient) == pytest.approx(model(x), rel=1e-12)
        slopes = [(model(x + step) - model(x - step)) / 2e-6 for step in 1e-6 * np.eye(3)]
        np.testing.assert_allclose(gradient, slopes, rtol=1e-6, atol=1e-8)


@pytest.mark.slow
@pytest.mark.parametrize("vjp", [None, lambda bar, z: 2 * z * bar])
def test_it_may_be_an_odes_right_hand_side(vjp):
    square, gradient = primitive(np.square, vjp), np.empty(3)

    def model(x):
        found = integrate.solve_ivp(lambda _, y: -x[0] * square(y), (0, x[2]), x[1:2], rtol=1e-9)
        return found.y[0, -1]

    rate, first, time = X
    last = 1 / (1 / first + rate * time)
    assert trace(model, 3).value_and_grad(X, gradient) == pytest.approx(last, rel=1e-7)
    np.testing.assert_allclose(gradient, last**2 * np.array([-time, first**-2, -rate]), rtol=1e-6)


def test_it_is_called_once_and_only_where_python_would_call_it():
    seen = []

    def noted(x):
        seen.append(float(x))
        return np.log(x)

    log = primitive(noted, lambda bar, x: bar / x)

    def model(x):
        if x[0] < 0:
            return -np.inf
        value = log(x[0])
        return value if x[1] > 0 else 2 * value

    function, gradient = trace(model, 2), np.empty(2)
    seen.clear()
    assert function.value_and_grad(np.array([-1.0, 1.0]), gradient) == -np.inf
    assert function.value_and_grad(np.array([4.0, -1.0]), gradient) == 2 * np.log(4)
    assert seen == [4.0] and gradient.tolist() == [0.5, 0]


def test_an_exception_gives_nan_or_reaches_the_models_own_except():
    def solver(x):
        if x > 5:
            raise RuntimeError("no convergence")
        return x

    def guarded(x):
        try:
            return primitive(solver)(x[0])
        except RuntimeError:
            return -7.0

    hidden = trace(lambda x: np.nan_to_num(primitive(solver)(x[0])), 1)
    assert np.isnan(hidden.log_density(np.array([6.0])))
    assert [trace(guarded, 1).log_density(np.array([x])) for x in (6.0, 2.0)] == [-7, 2]


def test_an_interrupt_stops_the_evaluation():
    def stopped(x):
        if x > 5:
            calls.append(x)
            raise KeyboardInterrupt
        return x

    calls, call = [], primitive(stopped)
    function = trace(lambda x: call(x[0]) + call(x[1]), 2)
    with pytest.raises(KeyboardInterrupt):
        function.log_density(np.array([6.0, 7.0]))
    assert len(calls) == 1 and function.log_density(np.array([1.0, 2.0])) == 3


@pytest.mark.parametrize(
    ("vjp", "message"),
    [
        (lambda bar, a, b: bar, "must give a tuple of 2"),
        (lambda bar, a, b: (bar, None), "None for argument 2"),
        (lambda bar, a, b: (bar[:2], bar), r"shape \(2,\) for argument 1, not \(3,\)"),
        (lambda bar, a: bar, "TypeError"),
    ],
)
def test_a_derivative_of_the_wrong_form_is_named(vjp, message):
    function = trace(lambda x: primitive(np.hypot, vjp)(x, 2 * x).sum(), 3)
    with pytest.raises(ChainError, match=f"the vjp of the primitive hypot: .*{message}"):
        function.value_and_grad(X, np.empty(3))


def only_huge(x):
    assert (x > 100).all(), "too small"
    return np.diff(x)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda x: primitive(lambda z: z * x[0])(x[1]), "not as an argument"),
        (lambda x: primitive(scaled)(x[0], 2, power=x[1]), "not as an argument"),
        (lambda x: primitive(lambda z: 1j * z)(x[0]), "must give real numbers"),
        (lambda x: primitive(only_huge)(x).sum(), "too small.*give its result's `shape`"),
    ],
)
def test_refusals_name_the_cause(model, message):
    with pytest.raises(TraceError, match=f"(?s)test_primitives.py, line .*{message}"):
        trace(model, 3)


def test_a_stated_shape_needs_no_trial_and_is_checked():
    right, wrong = (trace(lambda x, n=n: primitive(only_huge, shape=n)(x).sum(), 3) for n in (2, 3))
    assert right.log_density(1000 * X) == 2400
    with pytest.raises(ChainError, match="gave the shapes"):
        wrong.log_density(1000 * X)


def test_only_functions_are_taken():
    with pytest.raises(InputError, match="vjp must be a function, got 3"):
        primitive(np.sin, vjp=3)
