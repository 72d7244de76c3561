"""Branches, refusals, and what is left untouched."""

import math
import pickle
import random
import sys
import types

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats
from tracing import trace

from chainsweep.compiler.graph import nodes as graph
from chainsweep.compiler.recording import TraceError

y = np.linspace(-2, 2, 21)
generator = np.random.default_rng(0)


def evaluate(function, *x):
    gradient = np.empty(len(x))
    return trace(function, len(x)).value_and_grad(np.array(x), gradient), *gradient


def bounded(x):
    if x[0] <= 0:
        return -np.inf
    if x[1] > 5:
        raise ValueError(f"{x[1]:.2f} is too large")
    return math.log(x[0]) + (x[1] ** 0.5 if x[1] > 0 else x[1])


def test_each_side_of_a_branch():
    assert evaluate(bounded, 1.0, 4.0) == (2.0, 1.0, 0.25)
    assert evaluate(bounded, 1.0, -4.0) == (-4.0, 1.0, 1.0)
    assert evaluate(bounded, -1.0, -4.0) == (-np.inf, 0.0, 0.0)
    assert math.isnan(evaluate(bounded, 1.0, 6.0)[0])


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.where(y > x[0], np.sqrt(y - x[0]), 0).sum() * 0.0 + x[0],
        lambda x: np.where(y > 9 * x[0], np.sqrt(-x[0]) * y, 0).sum() + x[0],
        lambda x: np.sqrt(x[0] * y)[y > 0].sum() * 0.0 + x[0],
        lambda x: np.sqrt(x[0] * y)[-1] ** 2 / 2,
        lambda x: np.cumsum(np.sqrt(-x[0] * y))[0] ** 2 / 2,
        lambda x: np.log(np.sqrt(-x[0]) + y).sum() if x[0] < 0 else x[0],
        lambda x: np.linalg.cholesky(-x[0] * np.eye(15) + y[:15]).sum() if x[0] < 0 else x[0],
        lambda x: np.where(y > 0, 0.0, (np.sqrt(x[0] * y)[::-1]) ** 2)[0] / 2,
        lambda x: max(x[0], np.sqrt(-x[0])),
    ],
)
def test_what_is_not_used_leaks_no_nan(function):
    assert evaluate(function, 0.7) == pytest.approx((0.7, 1.0))


@pytest.mark.parametrize("order", [2, 20])
def test_a_failed_factorisation_gives_nan(order):
    ones = np.ones((order, order))
    assert math.isnan(evaluate(lambda x: np.linalg.cholesky(x[0] * ones).trace(), 1.0)[0])
    assert math.isnan(evaluate(lambda x: np.linalg.solve(x[0] * ones, y[:order])[0], 1.0)[0])
    assert evaluate(lambda x: np.linalg.slogdet(x[0] * ones)[1], 1.0)[0] == -np.inf


def test_early_returns_add_paths_one_by_one():
    def function(x):
        for entry in x:
            if entry < 0:
                return -np.inf
        return x.sum()

    assert evaluate(function, *[1.0] * 100)[0] == 100
    assert evaluate(function, *[1.0] * 99, -1.0)[0] == -np.inf


def uniform(value, low, high):
    if low < value < high:
        return -np.log(high - low)
    return -np.inf


def huber(r):
    return r * r / 2 if abs(r) < 1 else abs(r) - 0.5


def checked(value):
    if value > 8:
        raise ValueError("too large")
    return value


def regime(value):
    return 0 if value < 0 else 1


def noted(value, notes):
    notes.append(value)
    return value if value > 0 else 2 * value


def doubled(array, value):
    array *= 2
    return value if value > 0 else 2 * value


def test_helpers_that_branch_do_not_multiply_the_paths():
    def function(x):
        lp, notes, array = sum(uniform(value, -9, 9) for value in x), [], np.ones(2)
        if not np.isfinite(lp):
            return -np.inf
        lp += noted(x[1], notes) * len(notes) + doubled(array, x[2]) * array[0]
        return lp - sum(huber(value - x[0]) for value in y) + checked(x[3]) * y[regime(x[4])]

    compiled, gradient = trace(function, 12), np.empty(12)
    for x in np.random.default_rng(0).uniform(-10, 8, (40, 12)):
        assert compiled.value_and_grad(x, gradient) == pytest.approx(function(x), rel=1e-13)
        if np.isfinite(function(x)):
            assert gradient[0] == pytest.approx(np.clip(y - x[0], -1, 1).sum())
    assert math.isnan(compiled.log_density(np.full(12, 8.5)))


def swallows(x):
    try:
        return integrate.nquad(lambda t: x[0] * t, [(0, 1)])[0]
    except:  # noqa: E722
        return -np.inf


def endless(x):
    while x[0] > 0:
        x = x - 1
    return x[0]


def stuck_on_one_condition(x):
    while x[0] > 0:
        pass


def stores_in_integers(x):
    np.arange(3)[0] = x[0]


@pytest.mark.parametrize(
    ("function", "line", "cause"),
    [
        (swallows, 2, "handed to code that is not covered"),
        (endless, 1, "too many paths"),
        pytest.param(stuck_on_one_condition, 1, "does not end", marks=pytest.mark.slow),
        (stores_in_integers, 1, "stored in an array of int64"),
        (lambda x: sum(v if v > 0 else 0 for v in x[0] * y), 0, "too many paths"),
        (lambda x: np.linalg.eigvals(np.outer(x, x))[0], 0, "eigvals is not covered"),
        (lambda x: stats.levy_stable.logpdf(x[0], 1, 0), 0, "levy_stable.logpdf is not covered"),
        (lambda x: y[int(x[0]) :][0], 0, "whole number"),
        (lambda x: y[y > x[0]][0], 0, "cut by a mask"),
        (lambda x: x[0] + np.random.normal(), 0, "random numbers"),
        (lambda x: x[0] + generator.normal(), 0, "random numbers"),
        (lambda x: x[0] + random.random(), 0, "random numbers"),
        (lambda x: x[0] + np.random.default_rng().normal(), 0, "random numbers"),
        (lambda x: x[0] + stats.norm.rvs(), 0, "random numbers"),
        (lambda x: np.outer(x, y).T.ravel("K")[1], 0, "layout in memory"),
        (lambda x: x[0] * 1j, 0, "complex"),
        (lambda x: sys.exit("stopped"), 0, "SystemExit: stopped"),
        (lambda x: np.sum(np.ones((10**5, 1)) * x[0] * np.ones(10**5)), 0, "67,108,864 entries"),
        (lambda x: x[2], 0, "IndexError"),
        (lambda x: x[2] if x[0] > 0 else 0.0, 0, "IndexError"),
    ],
)
def test_a_refusal_names_the_line_and_the_cause(function, line, cause):
    with pytest.raises(TraceError, match=cause) as caught:
        trace(function, 2)
    assert f"test_paths.py, line {function.__code__.co_firstlineno + line}:" in str(caught.value)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


@pytest.mark.parametrize(("result", "cause"), [(None, "returns None"), ([1, 2], "2 numbers")])
def test_a_density_returns_one_number(result, cause):
    with pytest.raises(TraceError, match=rf"test_paths.py, line \d+: .*{cause}"):
        trace(lambda x: result, 2)


@pytest.mark.parametrize("part", ["graph.tensors.reduce", "derive.reverse.gradient"])
def test_a_fault_of_the_tracer_is_neither_caught_by_the_user_nor_blamed_on_them(monkeypatch, part):
    def function(x):
        try:
            return np.sum(x * x)
        except ZeroDivisionError:
            return 0.0

    monkeypatch.setattr(f"chainsweep.compiler.{part}", lambda *_: 1 / 0)
    with pytest.raises(TraceError, match=r"test_paths.py, line \d+: the tracer cannot follow"):
        trace(function, 2)


def test_a_smooth_formula_of_kinks_has_its_slope_at_their_tie():
    softplus = evaluate(lambda x: max(x[0], 0) + math.log1p(math.exp(-abs(x[0]))), 0.0)
    assert softplus == pytest.approx((math.log(2), 0.5))


def test_a_long_loop_is_given_up_at_the_limit(monkeypatch):
    monkeypatch.setattr(graph, "MAX_NODES", 500)
    with pytest.raises(TraceError, match="more than 500 operations"):
        trace(lambda x: sum(x[0] * k for k in range(10**12)), 1)


def test_the_users_objects_are_left_as_they_were():
    helper = types.ModuleType("helper")
    source = (
        "import numpy as np\ncalls, seen, scratch = 0, [], np.zeros(2)\n"
        "class Model:\n    pass\nmodel = Model()\n"
        "def square(x, cache={}):\n    global calls\n    calls += 1\n"
        "    scratch[:] = model.last = cache['x'] = x\n    seen.append(x)\n"
        "    return np.array([scratch[0] ** 2 * calls])\n"
    )
    exec(source, vars(helper))
    table = pd.DataFrame({"y": y})

    def function(x):
        table["z"] = table.y * 2
        return helper.square(x) if x[1] > 0 else 2 * helper.square(x)

    assert evaluate(function, 3.0, -1.0) == (18.0, 12.0, 0.0)
    assert (helper.calls, helper.seen, vars(helper.model)) == (0, [], {})
    assert helper.square.__defaults__ == ({},)
    assert not helper.scratch.any()
    assert list(table) == ["y"]


@pytest.mark.parametrize(
    "function", [lambda x: 1.5, lambda x: x[0] * 0.0 + 1.5, lambda x: 1.5 + (x[0] > 9)]
)
def test_a_flat_density_writes_a_zero_gradient(function):
    assert evaluate(function, 1.0, 2.0) == (1.5, 0.0, 0.0)
