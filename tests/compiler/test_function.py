"""Calling a compiled function or a callback, from Python and from compiled code."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest
from tracing import trace

from chainsweep.compiler.callbacks import callback, vector_callback
from chainsweep.compiler.function import with_own_workspace
from chainsweep.compiler.recording import TraceError


def checked(value):
    if value > 8:
        raise ValueError("too large")
    return value


@numba.njit(nogil=True)
def from_compiled(function, x, out, times=1):
    for _ in range(times):
        function.values(x, out)
        function.gradient(x, out)
    return function.log_density(x) + function.value_and_grad(x, out)


def test_one_compiled_caller_serves_every_kind_of_function():
    for function in (
        trace(lambda x: -(x**2), 1),
        callback(lambda x: -(x[0] ** 2), lambda x: -2 * x),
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

    with pytest.raises(TraceError, match=r"test_function.py, line \d+: it may raise ValueError"):
        trace(results, 2, gradient=False)
    function = with_own_workspace(trace(results, 2, False, in_python=in_python))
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

    def as_list(x):
        return [x[0], np.outer(x, [1, 2]), 7, x[1] > 0]

    for function in trace(results, 2, gradient=False), vector_callback(as_list):
        function.values(np.array([2.0, 3.0]), out := np.empty(7))
        assert out.tolist() == [2, 2, 4, 3, 6, 7, 1]
        with pytest.raises(ValueError):
            function.values(np.ones(2), np.empty(6))


def test_threads_with_their_own_workspaces_do_not_interfere():
    data = np.linspace(0, 1, 500)
    function = trace(lambda x: np.sum(np.cumsum(data * x[0]) ** 2), 1)

    def run(x):
        return from_compiled(with_own_workspace(function), np.array([x]), np.empty(1), 2000)

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(run, [1.0, 2.0])) == [2 * function.log_density([x]) for x in (1, 2)]
