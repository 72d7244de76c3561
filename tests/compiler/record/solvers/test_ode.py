"""Traced ODEs against closed forms and SciPy at tight tolerances, with differences of those."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import odeint, quad, solve_ivp
from scipy.linalg import expm
from scipy.optimize import brentq
from tracing import trace

import chainsweep
from chainsweep.compiler.emit import machine
from chainsweep.compiler.errors import TraceError
from chainsweep.compiler.numerics import tableaux
from chainsweep.compiler.operations import ode
from chainsweep.compiler.recording import record
from chainsweep.usercode.inspection.libraries import is_library

TIMES = np.arange(1.0, 11)
TIGHT = {"rtol": 1e-12, "atol": 1e-14}
slow = pytest.mark.slow


@pytest.mark.parametrize("implicit", [0, 1])
def test_each_pair_has_the_orders_five_and_four(implicit):
    a, c = tableaux.WEIGHTS[implicit], tableaux.NODES[implicit]
    ac, b = a @ c, a[6 + implicit]
    trees = [c**0, c, c**2, ac, c**3, c * ac, a @ c**2, a @ ac, c**4, c * c * ac, ac * ac]
    trees += [c * (a @ c**2), c * (a @ ac), a @ c**3, a @ (c * ac), a @ a @ c**2, a @ a @ ac]
    exact = 1 / np.array([1, 2, 3, 6, 4, 8, 12, 24, 5, 10, 20, 15, 30, 20, 40, 60, 120])
    np.testing.assert_allclose(trees @ b, exact, rtol=1e-12)
    np.testing.assert_allclose(trees[:8] @ tableaux.ERRORS[implicit], 0, atol=1e-13)


def predator_prey(x, **tolerances):
    def slope(t, z, a, b, c, d):
        return [(a - b * z[1]) * z[0], (d * z[0] - c) * z[1]]

    found = solve_ivp(slope, (0, 10), x[4:], "DOP853", TIMES, args=tuple(x[:4]), **tolerances)
    return np.log(found.y[0]).sum()


def robertson(x, **tolerances):
    def slope(y, t):
        back, pair = x[1] * y[1] * y[2] - x[0] * y[0], x[2] * y[1] ** 2
        return np.array([back, -back - pair, pair])

    tolerances = {"atol": [1e-8, 1e-12, 1e-8]} | tolerances
    times = np.r_[0, np.geomspace(0.01, 1e6, 9)]
    return (odeint(slope, [1, 0, 0], times, mxstep=9999, **tolerances) @ [1, 1e4, 0]).sum()


def van_der_pol(x, **tolerances):
    """It passes two sharp turns, whose times depend on x."""

    def slope(t, y):
        return y[1], x[0] * (1 - y[0] ** 2) * y[1] - y[0]

    return solve_ivp(slope, [0, 2000], [x[1], 0], method="LSODA", **tolerances).y[0, -1]


def reaction_and_diffusion(x, **tolerances):
    def slope(u, t):
        change = np.zeros(120)
        change[1:-1] = x[0] * 119**2 * np.diff(u, 2) + x[1] * (u * (1 - u))[1:-1]
        return change

    first = x[2] * np.sin(np.linspace(0, math.pi, 120)) ** 4
    return (odeint(slope, first, [0, 0.1, 1], ml=1, mu=1, mxstep=9999, **tolerances) ** 2).sum()


def backwards_with_a_covariate(x, **tolerances):
    def slope(t, y):
        return np.sin(x[0] * y) + np.interp(t, TIMES, np.cos(TIMES))

    times = [x[2], 7, 7, 2 * x[0]]
    return odeint(slope, x[1], times, tfirst=True, mxstep=9999, **tolerances).sum()


def dense(x, **tolerances):
    found = solve_ivp(
        lambda t, y: -x[0] * t * y, (x[1], 9), [1, x[2]], dense_output=True, **tolerances
    )
    area = quad(lambda t: found.sol(t)[1], 1, 2)[0]
    return (found.sol(x[2] * np.array([3, 1, 2, 2])) @ TIMES[:4]).sum() + found.sol(1.5)[0] + area


def many_parameters(x, **tolerances):
    def slope(y, t):
        return x @ np.exp(-((t - np.arange(len(x))) ** 2)) - y * y

    return odeint(slope, 1.0, TIMES, **tolerances).sum()


def doses_in_a_scan(x, **tolerances):
    def between(level, dose):
        def slope(y, t):  # the free share of a drug that binds
            return -x[0] * brentq(lambda free: free + x[1] * free**3 - y[0], -99, 99)

        return (end := odeint(slope, level + dose, [0, 1], **tolerances)[-1, 0]), end

    return chainsweep.scan(between, 0.0, TIMES[:4])[1].sum()


def infusion(x, **_):
    """It starts late and is short, so that steps would pass over it."""
    start, length, rate = x
    if type(x) is np.ndarray:
        return (1 - np.exp(-rate * length)) / rate * np.exp(-rate * (9 - start - length))
    return odeint(lambda y, t: (1 if start < t < start + length else 0) - rate * y, 0, [0, 9])[1, 0]


def stiff_daily_infusion(x, **_):
    length, rate = x
    if type(x) is np.ndarray:
        return np.expm1(rate * length) / rate * np.exp(-rate * TIMES[:3]).sum() / (1 - rate / 1e6)

    def slope(t, y):
        return [(t % 1 < length) - 1e6 * y[0], 1e6 * y[0] - rate * y[1]]

    return solve_ivp(slope, (0, 3), [0, 0], "BDF").y[1][-1]


def switches_at_the_times(x, **_):
    if type(x) is np.ndarray:
        return np.exp(-np.cumsum(np.repeat([x[0], x[1], 2 * x[0]], [2, 3, 5]))).sum()

    def slope(y, t):
        return -y * (2 * x[0] if t >= 5 else x[1] if t > 2 else x[0])

    return odeint(slope, 1, np.r_[0, TIMES])[1:].sum()


def threshold(x, **_):
    fast, level, rest = x
    if type(x) is np.ndarray:
        return level * np.exp(-rest * (3 + np.log(level) / fast))
    return solve_ivp(lambda t, y: -(fast if y[0] > level else rest) * y, (0, 3), [1]).y.T[-1][0]


def changepoints(x, **_):
    edges, rates = x[0] * TIMES, np.cos(np.arange(11))
    if type(x) is np.ndarray:
        return np.exp(np.diff(np.r_[0, edges, 12]) @ rates)
    return odeint(lambda y, t: rates[np.searchsorted(edges, t)] * y, 1, [0, 12])[-1, 0]


def late_pulses(x, **_):
    """A smooth one, and one whose two edges are a single comparison. Before each, all is still."""
    if type(x) is np.ndarray:
        return x[0] * math.sqrt(math.pi) + 2 * x[1]
    smooth = odeint(lambda y, t: x[0] * np.exp(-((t - 80) ** 2)), 0, [0, 99])[1, 0]
    return smooth + solve_ivp(lambda t, y: 1.0 * (abs(t - 30) < x[1]), (0, 99), [0]).y[0, -1]


def picomolar(x, **_):
    if type(x) is np.ndarray:
        return np.exp(-x[0] * TIMES).sum() * (x[1] - 1 / x[0]) + 10 / x[0]
    return 1e12 * odeint(lambda y, t: 1e-12 - x[0] * y, 1e-12 * x[1], np.r_[0, TIMES])[1:].sum()


def jump_from_zero_with_no_absolute_tolerance(x, **_):
    if type(x) is np.ndarray:
        return x[0] * (9 - x[1])
    return solve_ivp(lambda t, y: x[0] * (t > x[1]), (0, 9), [0], atol=1e-30).y[0, -1]


def event(function, direction=0, terminal=True):
    function.direction, function.terminal = direction, terminal
    return function


def bounces(x, **_):
    """Each flight starts on the ground, and the last has no end but its event."""
    gravity, kept, speed = x
    if type(x) is np.ndarray:
        return 2 * speed / gravity * (1 + kept + kept**2)
    time, state, ground = 0, [0, speed], event(lambda t, y, g: y[0], -1)
    for end in 20, 20, np.inf:
        flight = solve_ivp(
            lambda t, y, g: [y[1], -g], (time, end), state, events=ground, args=x[:1]
        )
        time, state = flight.t[-1], flight.y[:, -1] * [1, -kept]
    return time


def second_crossing_of_a_stiff_wave(x, **_):
    if type(x) is np.ndarray:
        return (2 * math.pi - np.arccos(x[1])) / x[0] + x[1]

    def slope(t, y):
        return -1e6 * (y - np.cos(x[0] * t)) - x[0] * np.sin(x[0] * t)

    found = solve_ivp(slope, (0, 9), [1], events=event(lambda t, y: y[0] - x[1], 1))
    return found.t_events[0][0] + found.y_events[0][0, 0] if found.t_events[0].size else 0.0


def events_of_each_kind_backwards(x, **_):
    """Only the events depend on the parameters."""
    if type(x) is np.ndarray:
        return 1 - np.log(x[0]) + np.exp(x[1] / 2) + np.exp(x[1])
    events = [
        event(lambda t, y: y[0] - 99),
        lambda t, y: y[0] - x[0],
        event(lambda t, y: t + x[1]),
    ]
    found = solve_ivp(lambda t, y: -y, (0, -9), [1], events=events, dense_output=True)
    ends = found.status + len(found.t_events[0]) + found.y[0, -1]
    return ends + found.t_events[1][0] + found.sol(found.t[-1] / 2)[0]


def event_that_does_not_happen(x, **_):
    if type(x) is np.ndarray:
        return 2 + np.exp(-2 * x[0])
    found = solve_ivp(lambda t, y: -x[0] * y, (0, 2), [1], events=event(lambda t, y: y - 0.9, 1))
    return found.status + found.t[-1] + found.y[0, -1]


CASES = [
    (predator_prey, [0.55, 0.028, 0.8, 0.024, 33, 6]),
    (robertson, [0.04, 1e4, 3e7]),
    (van_der_pol, [1000, 2]),
    (reaction_and_diffusion, [0.3, 2, 1]),
    (backwards_with_a_covariate, [0.6, 1, 9.5]),
    (dense, [0.3, 0.2, 1.1]),
    (many_parameters, 2 + np.cos(np.arange(12))),
    (doses_in_a_scan, [0.7, 0.3]),
    (infusion, [4.3, 0.01, 0.2]),
    (stiff_daily_infusion, [0.3, 0.5]),
    (switches_at_the_times, [0.3, 0.1]),
    (threshold, [1, 0.6, 0.2]),
    (changepoints, [1.05]),
    (late_pulses, [0.7, 0.6]),
    (picomolar, [0.6, 3]),
    (jump_from_zero_with_no_absolute_tolerance, [0.7, 2.2]),
    (bounces, [9.8, 0.7, 12]),
    (second_crossing_of_a_stiff_wave, [1.3, 0.4]),
    (events_of_each_kind_backwards, [1.5, 1.2]),
    (event_that_does_not_happen, [0.4]),
]


@slow
@pytest.mark.parametrize(("model", "x"), CASES)
def test_values_and_gradients_at_default_tolerances(model, x):
    x = np.array(x, float)
    function, gradient, exact = trace(model, len(x)), np.empty(len(x)), model(x, **TIGHT)
    assert function.value_and_grad(x, gradient) == pytest.approx(exact, rel=2e-5)
    assert function.log_density(x) == function.value_and_grad(x, gradient)
    steps = 1e-4 * np.diag(x)
    changes = [(model(x + step, **TIGHT) - model(x - step, **TIGHT)) / 2e-4 for step in steps]
    np.testing.assert_allclose(gradient * x, changes, 3e-4, 1e-5 * abs(exact))


@pytest.fixture(scope="module")
def linear():
    def model(x):
        matrix, rtol = x[:9].reshape(3, 3), 1e-9
        return odeint(lambda y, t: matrix @ y, [1, 0, 0], [0, x[9]], rtol=rtol, atol=1e-11)[1, 2]

    return trace(model, 10)


@slow
@given(st.lists(st.floats(-2, 6), min_size=9, max_size=9), st.floats(0.1, 20))
def test_three_compartments_at_any_stiffness_follow_the_matrix_exponential(linear, logs, time):
    rates = 10 ** np.reshape(logs, (3, 3))
    np.fill_diagonal(rates, 0)
    matrix, gradient = rates - np.diag(rates.sum(0) + 0.1), np.empty(10)
    value = linear.value_and_grad(np.append(matrix, time), gradient)
    assert value == pytest.approx(expm(matrix * time)[2, 0], rel=1e-6, abs=1e-9)
    assert gradient[[0, 4, 8]].sum() == pytest.approx(time * value, rel=1e-4, abs=1e-6)


@slow
@pytest.mark.parametrize(("model", "x"), [CASES[at] for at in (0, 2, 9)])
def test_a_tape_that_is_too_short_gives_the_same_gradient(monkeypatch, model, x):
    x, (whole, by_parts) = np.array(x, float), np.empty((2, len(x)))
    trace(model, len(x)).value_and_grad(x, whole)
    monkeypatch.setattr(ode, "MOST_TAPE_WORDS", 200)
    trace(model, len(x)).value_and_grad(x, by_parts)
    np.testing.assert_allclose(by_parts, whole, rtol=1e-12)


def _explosion(x):
    return solve_ivp(lambda t, y: x[0] * y * y, (0, 1), [1], t_eval=[0.5, 1])


def _spinning(x, **options):
    return odeint(lambda y, t: [y[1], -x[0] * y[0]], [1, 0], [0, 1], full_output=True, **options)


@slow
@pytest.mark.parametrize(
    ("model", "fine", "failing", "result"),
    [
        (lambda x: _explosion(x).y[0, 1] if _explosion(x).success else -7, 2, 3, -7),
        (lambda x: _explosion(x).status + 2, 2, 3, 1),
        (lambda x: 2 if "success" in _explosion(x)["message"] else -7, 2, 3, -7),
        (lambda x: -7 if _explosion(x).y.shape[1] != 2 else _explosion(x).y[0, 1], 2, 3, -np.inf),
        (lambda x: _explosion(x).y[0, 1], 2, math.nan, -np.inf),
        (lambda x: _spinning(x)[0][1, 0], math.cos(0.5**0.5), 1e20, math.nan),
        (lambda x: _spinning(x, mxstep=50)[1]["message"].endswith("successful."), 1, 1e4, 0),
    ],
)
def test_a_failed_solve_ends_and_says_so(model, fine, failing, result):
    function, gradient = trace(model, 1), np.empty(1)
    np.testing.assert_equal(function.value_and_grad(np.array([failing], float), gradient), result)
    assert function.log_density(np.array([0.5])) == pytest.approx(fine, rel=1e-5)


@slow
def test_subjects_in_a_loop_share_their_compiled_bodies(monkeypatch):
    def model(x):
        def last(k):
            return odeint(lambda y, t: 3.1 + k - np.exp(x[k]) * y, 0, [0, 1 + k])[1, 0]

        return sum(map(last, range(len(x))))

    texts, address = [], machine.address
    monkeypatch.setattr(
        machine, "address", lambda text, name: texts.append(text) or address(text, name)
    )
    function, gradient, k = trace(model, 30), np.empty(30), np.arange(30)
    assert texts[0].count("define internal void @body") <= 3
    assert function.value_and_grad(0.0 * k, gradient) == pytest.approx(
        (3.1 + k) @ -np.expm1(-1.0 - k)
    )
    np.testing.assert_allclose(gradient, (3.1 + k) * ((2 + k) * np.exp(-1.0 - k) - 1), rtol=1e-5)


@pytest.mark.parametrize(
    ("use", "cause"),
    [
        (lambda f: solve_ivp(f, (0, 1), [1], events=f).t_events[0][1], "first occurrence"),
        (lambda f: solve_ivp(f, (0, 1), [1], events=f).t_events[0].size, "first occurrence"),
        (lambda f: solve_ivp(f, (0, 1), [1], t_eval=[1], events=event(f)).y[0, 0], "dense_output"),
        (lambda f: solve_ivp(f, (0, 1), [1], events=event(f, 0, 2)).t[-1], "when it recurs"),
        (lambda f: solve_ivp(f, (0, 1), [1]).y[0].max(), "without t_eval"),
        (lambda f: solve_ivp(f, (0, 1), [1]).y[0, 1], "without t_eval"),
        (lambda f: np.interp(0.5, (s := solve_ivp(f, (0, 1), [1])).t, s.y[0]), "without t_eval"),
        (lambda f: solve_ivp(f, (0, 1), [1]).nfev, "nfev of the result of solve_ivp"),
    ],
)
def test_what_is_not_covered_is_refused_by_name(use, cause):
    with pytest.raises(TraceError, match=f"line .*{cause}"):
        record(lambda x: use(lambda t, y: y - x[0]), 1, is_library)


def test_a_solve_that_involves_only_data_is_left_to_scipy():
    def model(x):
        crossing = solve_ivp(lambda t, y: -y, (0, 2), [1.0], events=event(lambda t, y: y[0] - 0.5))
        return x[0] * crossing.t_events[0][0] + odeint(lambda y, t: -y, 1, [0, 1])[1, 0]

    assert trace(model, 1).log_density(np.ones(1)) == model(np.ones(1))
