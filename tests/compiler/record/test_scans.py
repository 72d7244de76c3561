"""`chainsweep.scan`, traced and plain, against `jax.lax.scan`."""

import math
import pickle
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from tracing import trace

import chainsweep
from chainsweep import scan
from chainsweep.compiler import scanning
from chainsweep.compiler.emit import recursions
from chainsweep.compiler.errors import TraceError
from chainsweep.compiler.program import compile_density
from chainsweep.compiler.recording import record
from chainsweep.usercode.inspection.libraries import is_library

SIZE = 24
RNG = np.random.default_rng(0)
Y, X = RNG.normal(size=(37, 2)), RNG.normal(size=(37, 12))
GROUPS, SEEN = RNG.integers(0, 20, 37), RNG.random(37) < 0.7
GAPS = np.where(SEEN, Y[:, 0], np.nan)


class State(NamedTuple):
    level: float
    slopes: np.ndarray


# Each takes the parameters, NumPy or JAX's copy of it, a scan, and the number of rows to use.


def garch(x, np, scan, n):
    def step(carry, y):
        h, total = carry
        total -= np.log(h) + (y - x[0]) ** 2 / h
        return (np.exp(x[1]) + x[2] ** 2 * (y - x[0]) ** 2 + 0.5 * h, total), None

    return scan(step, (np.exp(x[3]), 0), Y[:n, 0])[0][1]


def kalman(x, np, scan, n):
    F, H = np.eye(4) * 0.9 + x[:16].reshape(4, 4) / 9, np.eye(2, 4)

    def step(state, y):
        m, P = F @ state["m"], F @ state["P"] @ F.T + np.diag(np.exp(x[16:20]))
        S, r = H @ P @ H.T + np.diag(np.exp(x[20:22])), y - H @ m
        K = P @ H.T @ np.linalg.inv(S)
        term = np.linalg.slogdet(S)[1] + r @ np.linalg.solve(S, r)
        return {"P": P - K @ S @ K.T, "m": m + K @ r}, term

    return scan(step, {"m": np.zeros(4), "P": np.eye(4)}, Y[:n])[1].sum()


def hidden_markov(x, np, scan, n):
    moves = np.exp(np.outer(x[:12], x[12:]))

    def step(p, density):
        p = p @ moves * density
        return p / p.sum(), np.log(p.sum())

    return scan(step, np.ones(12), np.exp(-((Y[:n, :1] - x[:12]) ** 2)))[1].sum()


def heat(x, np, scan, n):
    def step(u, _):
        inner = u[1:-1] + 0.2 * np.tanh(x[0]) * (u[2:] - 2 * u[1:-1] + u[:-2]) + np.sin(u[1:-1]) / 9
        return np.concatenate([x[1:2], inner, np.zeros(1)]), u[3:15]

    u, path = scan(step, x, None, length=n)
    return u @ u + (path[::2] * X[:n:2]).sum()


def backward_through_containers(x, np, scan, n):
    def step(state, row):
        level = np.tanh(state.level + row["x"] @ x[:12] + row["y"][1][0])
        return State(level, [state.slopes[1], state.slopes[0] * level]), (level, {"a": row["x"]})

    rows = {"x": X[:n] * x[12:], "y": (None, Y[:n])}
    last, (levels, more) = scan(step, State(0, [x[:12], x[12:]]), rows, reverse=True)
    return last.slopes[0] @ X[0] + levels @ Y[:n, 0] + (more["a"] ** 2).sum() + last.level


def by_index(x, np, scan, n):
    y, table, counts = np.asarray(Y), np.asarray(X), np.asarray(GROUPS)

    def step(carry, group):
        t, jump, level = carry
        level = np.sin(level * x[group] + y[t - 1, 0] + x[jump] + table[t] @ x[:12])
        return (t + 1, (jump + counts[t]) % SIZE, level), level * y[t, 1] * x[t % 5]

    (t, _, _), terms = scan(step, (0, 3, x[0]), GROUPS[:n])
    return terms.sum() * t


def with_gaps(x, np, scan, n):
    def step(carry, row):
        (level, total), (y, seen) = carry, row
        if np is globals()["np"]:
            if not seen or math.isnan(y):
                return (level * x[0], total), level
            return (level + x[1] * (y - level), total + np.log1p((y - level) ** 2)), y * x[2]
        y = np.nan_to_num(y)
        total += seen * np.log1p((y - level) ** 2)
        following = np.where(seen, level + x[1] * (y - level), level * x[0])
        return (following, total), np.where(seen, y * x[2], level)

    (_, total), filled = scan(step, (x[3], 0.0), (GAPS[:n], SEEN[:n]))
    return total + filled @ filled


def nested(x, np, scan, n):
    def day(state, y):
        def hour(u, t):
            return u + 0.1 * np.sin(u[::-1] * x[12:] + y * x[t]), u[0] * state[1]

        u, seen = scan(hour, state[0], np.arange(11))
        return (u, np.cos(seen.sum())), u @ u

    return scan(day, (x[:12], 1.0), Y[:n, 0])[1].sum()


def one_after_another(x, np, scan, n):
    def step(level, y):
        return x[0] * level + y, level

    _, once = scan(step, x[1], Y[:n, 0])
    last, twice = scan(step, x[2], once)
    return np.where(last > 0, last, (twice**2).sum())


MODELS = [garch, kalman, hidden_markov, heat, backward_through_containers, by_index, with_gaps]
MODELS += [nested, one_after_another]


def _value_and_grad(function, x):
    gradient = np.empty(len(x))
    return function.value_and_grad(x, gradient), gradient


def _points(count):
    return np.random.default_rng(1).normal(size=(count, SIZE)) / 2


@pytest.mark.slow
@pytest.mark.parametrize("n", [1, 37])
@pytest.mark.parametrize("model", MODELS)
def test_values_and_gradients_are_those_of_jax(model, n):
    jax = pytest.importorskip("jax")
    ours = trace(lambda x: model(x, np, scan, n), SIZE)
    with jax.enable_x64(True):
        theirs = jax.jit(jax.value_and_grad(lambda x: model(x, jax.numpy, jax.lax.scan, n)))
        for x in _points(4):
            (value, gradient), (expected, slopes) = _value_and_grad(ours, x), theirs(x)
            assert value == ours.log_density(x) == pytest.approx(float(expected), rel=1e-10)
            assert value == pytest.approx(model(x, np, scan, n), rel=1e-10)
            np.testing.assert_allclose(gradient, slopes, atol=1e-9 * np.abs(slopes).max())


@pytest.mark.parametrize("model", [garch, by_index, with_gaps])
def test_a_pickled_scan_has_the_value_of_the_plain_loop_and_the_slope_of_its_differences(model):
    recording = record(lambda x: model(x, np, chainsweep.scan, 37), SIZE, is_library)
    x, direction = _points(2)
    value, gradient = _value_and_grad(compile_density(pickle.loads(pickle.dumps(recording))), x)
    below, at, above = (model(x + h * direction, np, scan, 37) for h in (-1e-6, 0, 1e-6))
    assert value == pytest.approx(at, rel=1e-12)
    assert gradient @ direction == pytest.approx((above - below) / 2e-6, rel=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("model", [heat, nested])
def test_checkpoints_change_no_bit_of_the_gradient(model, monkeypatch):
    recording, (x,) = record(lambda x: model(x, np, scan, 37), SIZE, is_library), _points(1)
    results = []
    monkeypatch.setattr(recursions, "TAPE_WORDS", 0)
    for steps in 64, 14, 1:  # none, one level and two
        monkeypatch.setattr(recursions, "TAPE_STEPS", steps)
        function = compile_density(recording)
        results.append((np.append(*_value_and_grad(function, x)), len(function.workspace)))
    assert len({numbers.tobytes() for numbers, _ in results}) == 1
    assert len({words for _, words in results}) == 3


def test_a_long_scan_over_a_large_array_has_a_short_recording_and_little_memory():
    def model(x, length):
        def step(u, _):
            return u + x[0] * (np.roll(u, 1) - u), None

        return scan(step, np.linspace(0, 1, 5000), length=length)[0].sum()

    short, long = (record(lambda x, n=n: model(x, n), 1, is_library) for n in (20, 10**6))
    assert len(short.graph.rows) == len(long.graph.rows)
    assert short.hash != long.hash
    assert compile_density(long).workspace.nbytes < 70e6


def test_a_nan_that_nothing_uses_does_not_reach_the_gradient():
    waits = np.append(np.ones(11), np.nan)

    def model(x):
        return scan(lambda level, wait: (level * np.exp(x[0] * wait), level), x[1], waits)[1].sum()

    value, gradient = _value_and_grad(trace(model, 2), np.array([0.0, 2.0]))
    assert [value, *gradient] == [24, 2 * sum(range(12)), 12]


@pytest.mark.parametrize("length", [3, 30])
def test_the_first_failure_in_a_scan_is_the_one_that_is_caught(length):
    def step(level, row):
        return level + row, math.log(3 - level[0]) + math.exp(300 * level[1])

    def model(x):
        try:
            return np.tanh(scan(step, np.zeros(2), np.tile(x, (length, 1)))[1].min())
        except ValueError:
            return 5.0
        except OverflowError:
            return 7.0

    points = np.random.default_rng(2).normal(size=(40, 2)) * 5 / length
    expected = [model(x) for x in points]
    assert {5.0, 7.0} < {*expected}
    np.testing.assert_allclose([*map(trace(model, 2).log_density, points)], expected)


def test_a_try_in_the_step_is_a_branch_and_a_raise_makes_the_density_nan():
    def step(level, y):
        if level > 4:
            raise ValueError("too high")
        try:
            return math.sqrt(level + y), level
        except ValueError:
            return 0.5, level

    function = trace(lambda x: scan(step, x[0], Y[:, 0])[1].sum(), 1)
    assert function.log_density([1.0]) == pytest.approx(scan(step, 1.0, Y[:, 0])[1].sum())
    assert math.isnan(function.log_density([5.0]))


def _prior(value, level):
    return value * level if value > level else -value


def _many_branches(x):
    return scan(lambda c, y: (np.tanh(sum(_prior(v, c) for v in x) + y), c), 0.1, Y[:, 0])[0]


def _in_place(x):
    def step(u, y):
        u[0] += y
        u *= x[0]
        return u, u

    start = np.ones(10)
    return scan(step, start, Y[:, 0])[1].sum() + start[0]


def _flag(x):
    def step(carry, y):
        above, count = carry
        return (~above & (y > x[0]), count + above), above

    (_, count), flags = scan(step, (np.False_, False), Y[:, 0])
    return count * x[1] + np.where(flags, x[2], 0).sum()


IDIOMS = {
    "helpers that branch": _many_branches,
    "changes in place": _in_place,
    "a flag": _flag,
    "a range": lambda x: scan(lambda c, t: (c * x[0] + Y[t, 0], None), 0, range(3, 30, 2))[0],
    "a list": lambda x: scan(lambda c, y: (c * x[0] + y, c), 0, [1, 2.5, x[1]])[1].sum(),
    "a column": lambda x: scan(lambda c, y: (c * x[0] + y, c), 0, pd.Series(Y[:, 0]))[0],
    "complex": lambda x: abs(scan(lambda c, y: (c * np.exp(1j * x) + y, c), x, Y[:, 0])[1]).sum(),
    "no carry": lambda x: scan(lambda _, y: (None, np.sin(x * y[0])), None, Y)[1].sum(),
    "no steps": lambda x: np.size(scan(lambda c, y: (c + y, x), x[0], Y[:0, 0])[1]) + x[0],
    "a slice by the counter": lambda x: scan(
        lambda c, t: (c * x[0] + Y[t - 3 : t].sum(), None), 0.0, range(3, 12)
    )[0],
}


@pytest.mark.parametrize("name", IDIOMS)
def test_an_idiom_has_the_value_of_the_plain_loop(name):
    function = trace(IDIOMS[name], 10, gradient=False)
    for x in _points(3)[:, :10]:
        function.values(x, out := np.empty(1))
        assert out[0] == pytest.approx(IDIOMS[name](x), rel=1e-11)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda x: scan(lambda c, y: (c + x, y), 0, Y), r"carry goes from shape \(\) to \(2,\)"),
        (lambda x: scan(lambda c, y: (x, y), (0, 1), Y), r"from \(carry\[0\], carry\[1\]\) to"),
        (lambda x: scan(lambda c, y: c + x[0], 0, Y), r"must return \(carry, output\)"),
        (lambda x: scan(lambda c, y: (c, y), x, (Y, Y[1:])), r"37 \(inputs\[0\]\), 36"),
        (lambda x: scan(lambda c, y: (c, y), x), "inputs or a length"),
        (lambda x: scan(lambda c, y: (c, y), x, 5), "inputs is 5"),
    ],
)
def test_a_wrong_call_is_explained(call, words):
    with pytest.raises((TypeError, ValueError), match=words):
        call(np.ones(2))
    with pytest.raises(TraceError, match=words):
        trace(call, 2)


def _unrolled(step, carry, inputs, reverse):
    outputs = []
    for row in zip(*(x[::-1] if reverse else x for x in inputs), strict=True):
        carry, output = step(carry, row)
        outputs.append(output)
    return carry, [np.array(x[::-1] if reverse else x) for x in zip(*outputs, strict=True)]


# Each takes two numbers, two vectors, the parameters and a whole number.
NUMBERS = [
    lambda a, b, u, v, x, k: a + b,
    lambda a, b, u, v, x, k: a + 1,
    lambda a, b, u, v, x, k: a - np.log1p(b * b),
    lambda a, b, u, v, x, k: np.sin(a * b),
    lambda a, b, u, v, x, k: a / (2 + np.cos(b)),
    lambda a, b, u, v, x, k: np.where(b > 0.3, a + np.sqrt(b), a),
    lambda a, b, u, v, x, k: np.logaddexp(a, b) / 2,
    lambda a, b, u, v, x, k: np.tanh(u @ v),
    lambda a, b, u, v, x, k: u[3] * x[k],
    lambda a, b, u, v, x, k: v[k] + u.max(),
]
VECTORS = [
    lambda a, b, u, v, x, k: np.tanh(u * a + v),
    lambda a, b, u, v, x, k: (np.roll(u, 1) + np.roll(v, -2)) / 2,
    lambda a, b, u, v, x, k: np.append(u[1:], a),
    lambda a, b, u, v, x, k: u[::-1],
    lambda a, b, u, v, x, k: np.full(len(u), b),
    lambda a, b, u, v, x, k: np.where(u > 0.3, np.log(u), v),
    lambda a, b, u, v, x, k: np.cumsum(u) / len(u),
]


def _random_model(seed, loop, x):
    rng = np.random.default_rng(seed)
    length, size, reverse = rng.choice([2, 9, 13]), rng.choice([7, 11, 40]), rng.random() < 0.5
    plan, picks = rng.integers(0, 10**6, (12, 5)), rng.integers(1, 10**6, 8)
    outer = np.sin(x[np.arange(size) % SIZE])

    def step(carry, row):
        numbers, vectors = [x[0], 0.5, *row[:2], *carry[:3]], [outer, row[2], *carry[3:]]
        for kind, *at in plan.tolist():
            given = [numbers[k % len(numbers)] for k in at[:2]]
            given += [vectors[k % len(vectors)] for k in at[2:]]
            made, table = (vectors, VECTORS) if kind % 3 == 0 else (numbers, NUMBERS)
            made.append(table[kind // 3 % len(table)](*given, x, row[3]))
        a, b, c, d = (numbers[k % len(numbers)] for k in picks[:4])
        u, v, w = (vectors[k % len(vectors)] for k in picks[4:7])
        return (a, b, NUMBERS[picks[7] % 6](carry[2], c, *[None] * 4), u, v), (d, w)

    rows = Y[:length, 0], x[1 : 1 + length], np.outer(Y[:length, 1], outer), GROUPS[:length] % 7
    carry, outputs = loop(step, (x[2], 0, 0.0, outer, np.ones(size)), rows, reverse=reverse)
    used = [part for part in (*carry, *outputs) if rng.random() < 0.7]
    return sum((np.sum(np.sin(part + rng.normal(size=np.shape(part)))) for part in used), x[0])


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 25))]
)
def test_a_random_step_gives_what_it_gives_unrolled(seed, monkeypatch):
    monkeypatch.delattr(scanning, "_loop")  # so that the scan cannot be unrolled too
    ours = record(lambda x: _random_model(seed, scan, x), SIZE, is_library)
    unrolled = trace(lambda x: _random_model(seed, _unrolled, x), SIZE)
    for x in _points(2):
        found, expected = (_value_and_grad(f, x) for f in (compile_density(ours), unrolled))
        np.testing.assert_allclose(np.append(*found), np.append(*expected), 1e-9, 1e-9, False)
