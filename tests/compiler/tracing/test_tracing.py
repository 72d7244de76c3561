"""Branches, refusals, what is left untouched, and the compiled function itself."""

import gc
import math
import os
import pickle
import random
import subprocess
import sys
import types
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numba
import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

from chainsweep.compiler.callbacks import callback, vector_callback
from chainsweep.compiler.function import with_own_workspace
from chainsweep.compiler.graph import nodes as graph
from chainsweep.compiler.program import TraceError, trace

y = np.linspace(-2, 2, 21)
generator = np.random.default_rng(0)


def evaluate(function, *x):
    gradient = np.empty(len(x))
    return trace(function, len(x)).function.value_and_grad(np.array(x), gradient), *gradient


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

    compiled, gradient = trace(function, 12).function, np.empty(12)
    for x in np.random.default_rng(0).uniform(-10, 8, (40, 12)):
        assert compiled.value_and_grad(x, gradient) == pytest.approx(function(x), rel=1e-13)
        if np.isfinite(function(x)):
            assert gradient[0] == pytest.approx(np.clip(y - x[0], -1, 1).sum())
    assert math.isnan(compiled.log_density(np.full(12, 8.5)))


def swallows(x):
    try:
        return integrate.quad(lambda t: x[0] * t, 0, 1)[0]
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
        (lambda x: integrate.odeint(lambda u, t: -u, x, y).sum(), 0, "odeint is not covered"),
        (lambda x: np.linalg.eigvalsh(np.outer(x, x))[0], 0, "eigvalsh is not covered"),
        (lambda x: stats.levy_stable.logpdf(x[0], 1, 0), 0, "levy_stable.logpdf is not covered"),
        (lambda x: y[int(x[0])], 0, "whole number"),
        (lambda x: y[y > x[0]][0], 0, "cut by a mask"),
        (lambda x: x[0] + np.random.normal(), 0, "random numbers"),
        (lambda x: x[0] + generator.normal(), 0, "random numbers"),
        (lambda x: x[0] + random.random(), 0, "random numbers"),
        (lambda x: x[0] + np.random.default_rng().normal(), 0, "random numbers"),
        (lambda x: x[0] + stats.norm.rvs(), 0, "random numbers"),
        (lambda x: np.outer(x, y).T.ravel("K")[1], 0, "layout in memory"),
        (lambda x: abs(x[0] * 1j), 0, "complex"),
        (lambda x: sys.exit("stopped"), 0, "SystemExit: stopped"),
        (lambda x: np.sum(np.ones((10**5, 1)) * x[0] * np.ones(10**5)), 0, "67,108,864 entries"),
        (lambda x: x[2], 0, "IndexError"),
        (lambda x: x[2] if x[0] > 0 else 0.0, 0, "IndexError"),
    ],
)
def test_a_refusal_names_the_line_and_the_cause(function, line, cause):
    with pytest.raises(TraceError, match=cause) as caught:
        trace(function, 2)
    assert f"test_tracing.py, line {function.__code__.co_firstlineno + line}:" in str(caught.value)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


@pytest.mark.parametrize(("result", "cause"), [(None, "returns None"), ([1, 2], "2 numbers")])
def test_a_density_returns_one_number(result, cause):
    with pytest.raises(TraceError, match=rf"test_tracing.py, line \d+: .*{cause}"):
        trace(lambda x: result, 2)


@pytest.mark.parametrize("part", ["graph.cells.reduce", "derive.reverse.gradient"])
def test_a_fault_of_the_tracer_is_neither_caught_by_the_user_nor_blamed_on_them(monkeypatch, part):
    def function(x):
        try:
            return np.sum(x * x)
        except ZeroDivisionError:
            return 0.0

    monkeypatch.setattr(f"chainsweep.compiler.{part}", lambda *_: 1 / 0)
    with pytest.raises(TraceError, match=r"test_tracing.py, line \d+: the tracer cannot follow"):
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


def test_other_data_of_the_same_shape_use_the_same_machine_code():
    def density(data, scale):
        return trace(lambda x: -np.sum((data - x[0]) ** 2) / scale, 1).function

    first, second = density(y, 3.0), density(y + 1, 7.0)
    assert first.vector_address == second.vector_address
    assert second.log_density(np.ones(1)) == pytest.approx(-np.sum(y**2) / 7)


@pytest.mark.parametrize(
    "function", [lambda x: 1.5, lambda x: x[0] * 0.0 + 1.5, lambda x: 1.5 + (x[0] > 9)]
)
def test_a_flat_density_writes_a_zero_gradient(function):
    assert evaluate(function, 1.0, 2.0) == (1.5, 0.0, 0.0)


@numba.njit(nogil=True)
def from_compiled(function, x, out, times=1):
    for _ in range(times):
        function.values(x, out)
        function.gradient(x, out)
    return function.log_density(x) + function.value_and_grad(x, out)


def test_one_compiled_caller_serves_every_kind_of_function():
    for function in (
        trace(lambda x: -(x**2), 1).function,
        callback(lambda x: -(x**2), lambda x: -2 * x),
    ):
        out = np.empty(1)
        assert (from_compiled(function, np.array([3.0]), out), out[0]) == (-18, -6)
        assert function.log_density([2.0]) == -4
    assert len(from_compiled.signatures) == 1


@pytest.mark.parametrize("error", [KeyError("lost"), KeyboardInterrupt()])
def test_an_exception_in_a_callback_reaches_the_caller(error):
    def density(x):
        if x[0] < 0:
            raise error
        return 1.0

    function = callback(density, lambda x: x)
    for call in from_compiled, type(function).value_and_grad:
        with pytest.raises(type(error)) as caught:
            call(function, -np.ones(1), np.empty(1))
        assert caught.value is error
    assert from_compiled(function, np.ones(1), np.empty(1)) == 2


def test_a_raise_among_vector_results_is_left_to_python():
    asked = []

    def results(x):
        return checked(x[0]) > 0, np.sqrt(x[1])

    def in_python(x):
        asked.append(x[0])
        return [5, 6] if x[0] > 100 else results(x)

    with pytest.raises(TraceError, match=r"test_tracing.py, line \d+: it may raise ValueError"):
        trace(results, 2, gradient=False)
    function = with_own_workspace(trace(results, 2, False, in_python=in_python).function)
    out = np.empty(2)
    gc.collect()
    for call in from_compiled, type(function).value_and_grad:
        with pytest.raises(ValueError, match="too large"):
            call(function, np.array([9.0, 4.0]), out)
        for x, expected in ([101, 4], [5, 6]), ([1, 4], [1, 2]), ([-1, -4], [0, np.nan]):
            call(function, np.array(x, float), out)
            np.testing.assert_equal(out, expected)
    assert set(asked) == {9, 101}


def test_vector_results_are_flattened_in_order():
    def results(x):
        return {"a": x[0], "b": [np.outer(x, [1, 2]), 7], "c": x[1] > 0}

    for function in trace(results, 2, gradient=False).function, vector_callback(results):
        function.values(np.array([2.0, 3.0]), out := np.empty(7))
        assert out.tolist() == [2, 2, 4, 3, 6, 7, 1]
        with pytest.raises(ValueError):
            function.values(np.ones(2), np.empty(6))


def test_threads_with_their_own_workspaces_do_not_interfere():
    data = np.linspace(0, 1, 500)
    function = trace(lambda x: np.sum(np.cumsum(data * x[0]) ** 2), 1).function

    def run(x):
        return from_compiled(with_own_workspace(function), np.array([x]), np.empty(1), 2000)

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(run, [1.0, 2.0])) == [2 * function.log_density([x]) for x in (1, 2)]


SCRIPT = """
import numpy as np, scipy.special
from test_random_programs import SIZE, random_program
from chainsweep.compiler.program import trace

def factorised(x):
    k = np.outer(x, x) + 3 * np.eye(SIZE)
    return np.linalg.solve(np.linalg.cholesky(k), x).sum() + np.linalg.slogdet(k + x)[1]

x, out = np.arange(SIZE) / 17 - 0.9, np.empty(SIZE)
programs = [lambda x, f=random_program(seed): f(np, scipy.special, x) for seed in range(6)]
for f in [*programs, factorised, lambda x: np.sum(np.floor(3 * x) * np.rint(x) + x % 0.3)]:
    print(trace(f, SIZE).function.value_and_grad(x, out).hex(), out.tobytes().hex())
"""


@pytest.mark.slow
def test_a_generic_cpu_gives_the_same_bits():
    native, generic = (
        subprocess.check_output(
            [sys.executable, "-c", SCRIPT], cwd=Path(__file__).parent, env=os.environ | cpu
        )
        for cpu in ({}, {"NUMBA_CPU_NAME": "generic"})
    )
    assert native == generic
    assert len(set(native.splitlines())) == 8
