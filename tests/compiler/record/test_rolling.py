"""Long Python loops, which become scans where that changes nothing."""

import ast
import math

import numpy as np
import pytest
from tracing import trace

from chainsweep import scan
from chainsweep.compiler import recording
from chainsweep.compiler.errors import TraceError
from chainsweep.compiler.graph import nodes
from chainsweep.compiler.program import compile_density
from chainsweep.compiler.record import loop_advice, paths, rolling
from chainsweep.usercode.inspection.libraries import is_library

N = 60
RNG = np.random.default_rng(0)
Y, GROUPS = RNG.normal(size=(N, 2)), RNG.integers(0, 3, N)
GAPS = np.where(RNG.random(N) < 0.7, Y[:, 0], np.nan)
GAPS[:3] = 1.0


@pytest.fixture(autouse=True)
def _all_loops_are_long(monkeypatch):
    monkeypatch.setattr(recording, "SHORT_NODES", 30)
    monkeypatch.setattr(rolling, "LEAST_WORK", 1)


def variables(x):
    m, P, total = np.zeros(2), np.eye(2), 0
    for row in Y:
        S = P + np.diag(x[:2] ** 2)
        K = P @ np.linalg.inv(S)
        total -= (row - m) @ np.linalg.solve(S, row - m)
        m, P = x[2] * (m + K @ (row - m)), P - K @ P + np.eye(2)
    return total + K.sum() * row[0]


def filled(x):
    h, m = np.ones(N), np.zeros((2, N + 1))
    for t in range(2, N):
        h[t] = x[0] ** 2 + x[1] * Y[t - 1, 0] ** 2 + 0.3 * h[t - 2]
        m[:, t + 1] = np.tanh(m[:, t] * h[t] + Y[t])
    return h @ Y[:, 1] + (m[:, 1:] * Y.T).sum()


def backward(x):
    b = np.outer(Y[:, 0], x)
    for t in reversed(range(N - 1)):
        b[t] += np.sin(b[t + 1] * x[GROUPS[t]])
    return (b[:, :2] * Y).sum()


def appended(x):
    level, terms, count = 0.0, [], 0
    for t, (y, group) in enumerate(zip(GAPS.tolist(), GROUPS, strict=True)):
        count += 1
        if math.isnan(y):
            terms.append(0.0)
            continue
        level += x[group] * (y - level) / (1 + t)
        terms.append(level**2)
    return np.array(terms) @ Y[:count, 0]


def in_place(x):
    u = np.linspace(0, 1, 20)
    inner = u[1:-1]
    for _ in range(N):
        inner += 0.1 * x[0] * (u[2:] - 2 * inner + u[:-2])
        u[0] = x[1] * u[5]
    return u @ u


def swapped(x):
    old, new = np.linspace(0, 1, 20), np.zeros(20)
    for _ in range(N):
        new[1:-1] = np.sin(old[2:] * x[0] + old[:-2])
        old, new = new, old
    return old @ new


def nested(x):
    total = 0.0
    for length in (30, 40):
        level = x[0]
        for y in Y[:length, 0]:
            for k in range(2):
                level = np.sin(level * x[k] + y)
            total += level
    return total


def caught(x):
    level = 1.0
    try:
        for t in range(N):
            level = math.sqrt(level + 0.02 * t * x[0])
    except ValueError:
        return -np.inf
    return level


def returning(x):
    level, total = 1.0, 0.0
    for t in range(N):
        for _ in range(2):
            level += 0.001 * t * x[0]
        if level <= 0.5:
            return x[1] * 3
        total += math.log(level) if level > 1.2 else level
    return total


def reading_the_end(x):
    levels = [0.0, 1.0]
    for y in Y[:, 0]:
        levels.append(x[0] * levels[-1] - x[1] * levels[-2] + y)
    return np.array(levels[2:]) @ Y[:, 1]


def seen_half_done(x):
    levels = np.ones(N)
    try:
        for t in range(1, N):
            levels[t] = math.sqrt(levels[t - 1] + 0.02 * t * x[0])
    except ValueError:
        pass
    return levels.sum()


class Filter:
    def __init__(self):
        self.gain = 1.0

    def update(self, level, x):
        self.gain *= 0.9
        return level + self.gain * x


def with_an_object(x):
    level, machine = 0.0, Filter()
    for y in Y[:, 0]:
        level = machine.update(level, x[0] * y)
    return level


def hidden_late(x):
    level, seen = 0.0, {"count": 0}
    for t in range(N):
        level = level * x[0] + 1
        if t > 20:
            seen["count"] += 1
    return level * seen["count"]


def with_an_iterator(x):
    level, rest = 0.0, iter(Y[:, 1])
    for y in Y[:, 0]:
        level = level * x[0] + y * next(rest)
    return level


def assigned_at_times(x):
    level = 0.0
    for t in range(N):
        level = level * x[0] + 1
        if t == 30:
            middle = level
    return level * middle


def reading_what_it_writes(x):
    h = np.ones(N)
    for t, value in enumerate(h[:-1]):
        h[t + 1] = value * x[0] + 1
    return h.sum()


def sharing(x):
    a = np.ones(3)
    b = a
    for _ in range(N):
        a[0] = a[0] * x[0] + 1
        a = b = b * 0.9
    return a.sum()


def with_blanks(x):
    level = 0.0
    for y in [None if y != y else y for y in GAPS.tolist()]:
        level = level * x[0] + (1 if y is None else y)
    return level


def whole_past(x):
    h = np.ones(N)
    for t in range(1, N):
        h[t] = x[0] * h[:t].mean()
    return h.sum()


def appending_at_times(x):
    level, kept, pairs = 0.0, [], []
    for t, y in enumerate(GAPS):
        level = np.sin(level * x[0] + 1)
        if np.isnan(y):
            continue
        kept.append(level * y)
        if t % 7 == 3:
            kept.append(x[1] * t)
            pairs.append((level * x, t > 30))
    return np.array(kept) @ np.arange(len(kept)) + sum(a @ a for a, is_late in pairs if is_late)


def appending_by_a_parameter(x):
    level, kept = 0.0, []
    for t in range(N):
        level = level * x[0] + 1
        if t == 30 and x[1] > 0:
            kept.append(level)
    return level + sum(kept)


def renewal(x):
    cases, lag, weights = np.ones(N), 5, np.arange(5) / 10
    for t in range(lag + 1, N):
        past = cases[t - lag : t][::-1] @ weights + x[1] * cases[t - 1 : t - 4 : -2].sum()
        for s in range(1, 3):
            past += 0.01 * s * cases[t - s]
        cases[t] = (
            math.sqrt(1 + (x[0] * past) ** 2) + x[2] * GROUPS[t - 2 : t] @ Y[t - 3 : t - 1, 1]
        )
    return cases @ Y[:, 0]


def reading_a_stretch_of_a_list(x):
    cases = [1.0, 2.0, 3.0]
    for y in Y[:, 0]:
        cases.append(np.sin(np.array(cases[-3:]) @ x) + y)
    return np.array(cases[3:]) @ Y[:, 1]


def filling_ahead(x):
    due = np.zeros((2, N + 3))
    for t in range(N):
        due[:, t + 1 : t + 4] += np.outer(np.cos(due[:, t]), x)
    return (due[:, :N] * Y.T).sum()


def with_a_clipped_slice(x):
    level = 0.0
    for t in range(N):
        level = level * x[0] + Y[t : t + 5, 0].sum()
    return level


def with_a_wrapped_slice(x):
    h = np.ones(N)
    for t in range(N):
        h[t] = x[0] + np.sin(h[t - 9 : t].sum())
    return h.sum()


def with_a_hidden_counter(x):
    h = np.ones(N)
    for t in range(1, N):
        h[t] = x[0] * h[t - 1] + 0.1 * sum([h[t] for t in (0, 1)])
    return h.sum()


def writing_through_a_slice(x):
    h = np.ones(N)
    for t in range(2, N):
        last = h[t - 2 : t]
        last *= x[0] + 0.3
    return h @ Y[:, 0]


def learning(x):
    values, total = np.zeros((3, 2)), 0.0
    for t, (state, y) in enumerate(zip(GROUPS, Y[:, 0], strict=True)):
        row, action = values[state], t % 2
        error = y - row[action]
        values[state][action] += (x[0] if error > 0 else x[1]) * error
        values[state - 2] *= x[2]
        total += np.sin(row).sum()  # a view, which sees those writes
    return total


def rating(x):
    skill = np.zeros(3)
    for home, away, y in zip(GROUPS, GROUPS[::-1], Y[:, 0], strict=True):
        change = x[0] * (y - np.tanh(skill[home] - skill[away] + x[1]))
        skill[np.array([home, away])] += np.array([change, -change])  # the last of equals wins
    return skill @ x


def reading_a_view_after_a_write(x):
    h, total = np.ones(N), 0.0
    for t in range(3, N):
        last = h[t - 3 : t]
        h *= 1 + x[0] / 50
        total += last @ x
    return total


def writing_through_an_earlier_view(x):
    table, total = np.ones((2, 3)), 0.0
    row = table[int(x[0])]
    for y in Y[:, 0]:
        row += y * x / 9
        table *= 0.9
        total += np.sin(table).sum() * row[0]
    return total


def appending_a_new_array(x):
    u, seen = np.ones(3), []
    for y in Y[:, 0]:
        u = u * x
        u[0] += y
        seen.append(u)
    return Y[:, 1] @ np.array(seen) @ x


def appending_what_changes(x):
    u, seen = np.ones(3), []
    for t in range(N):
        u *= x + 0.4
        if t % 20 == 9:
            seen.append(u[:2])
    return np.sum(seen)


def appending_a_row_that_changes(x):
    h, seen = np.ones((N, 3)), []
    for t in range(1, N):
        h[t] = h[t - 1] * x + Y[t, 0]
        seen.append(h[t])
        h[t - 1] *= x[1]
    return np.sum(np.square(seen))


def appending_what_the_next_turn_changes(x):
    u, seen = np.ones(3), []
    for y in Y[:, 0]:
        u[0] += y
        u = u * x
        seen.append(u)
    return Y[:, 1] @ np.array(seen) @ x


ROLLED = [variables, filled, backward, appended, in_place, swapped, nested, caught]
ROLLED += [returning, reading_the_end, with_an_object, appending_at_times, renewal]
ROLLED += [reading_a_stretch_of_a_list, filling_ahead, learning, rating]
ROLLED += [reading_a_view_after_a_write, with_a_hidden_counter, writing_through_an_earlier_view]
ROLLED += [appending_a_new_array]
UNROLLED = [hidden_late, with_an_iterator, assigned_at_times, reading_what_it_writes]
UNROLLED += [sharing, with_blanks, whole_past, appending_by_a_parameter, with_a_clipped_slice]
UNROLLED += [with_a_wrapped_slice, appending_what_changes, appending_a_row_that_changes]
UNROLLED += [appending_what_the_next_turn_changes, writing_through_a_slice]


QUICK = [appended, returning, hidden_late, sharing, appending_at_times, renewal, learning]


@pytest.mark.parametrize(
    "model",
    [x if x in QUICK else pytest.param(x, marks=pytest.mark.slow) for x in ROLLED + UNROLLED],
)
def test_a_loop_is_rolled_only_if_that_keeps_its_meaning(model):
    recorded = recording.record(model, 3, is_library)
    assert any(row[0] == "scan" for row in recorded.graph.rows) == (model in ROLLED)
    function, direction = compile_density(recorded), np.array([0.3, -0.5, 0.8])
    x, gradient = np.array([0.5, 0.3, 0.7]), np.empty(3)
    below, at, above = (model(x + h * direction) for h in (-1e-6, 0, 1e-6))
    assert function.value_and_grad(x, gradient) == pytest.approx(at, rel=1e-11)
    assert gradient @ direction == pytest.approx((above - below) / 2e-6, rel=1e-5)
    assert function.log_density(-x) == pytest.approx(model(-x), rel=1e-11)


def test_an_array_that_a_failure_leaves_half_filled_is_never_guessed():
    function, x = trace(seen_half_done, 1), np.array([0.5])
    assert function.log_density(x) == pytest.approx(seen_half_done(x))
    found = function.log_density(-x)
    assert math.isnan(found) or found == pytest.approx(seen_half_done(-x))  # NaN asks Python


def by_subject(x):
    total = 0.0
    for subject in range(2):
        level, gain, errors = 0.0, x[subject], []
        for y, dose in zip(Y[:, 0], GROUPS):  # noqa: B905
            error = y - level
            level, gain = level + gain * error + dose, gain / (1 + gain)
            errors.append(error)
            if len(Y) > N:
                break
        total += np.sum(np.square(errors))
    return total


def test_a_refusal_names_the_loop_and_shows_its_scan(monkeypatch):
    monkeypatch.setattr(nodes, "MAX_NODES", 200)
    with pytest.raises(TraceError) as refusal:
        trace(by_subject, 2)
    assert refusal.value.place.endswith(f"line {by_subject.__code__.co_firstlineno + 4}")
    assert [line.strip() for line in refusal.value.cause.splitlines()[1:-1]] == [
        "def step(carry, row):",
        "level, gain = carry",
        "(y, dose) = row",
        "...  # the body of the loop",
        "return (level, gain), errors_now",
        "(level, gain), errors = chainsweep.scan(step, (level, gain), (Y[:, 0], GROUPS))",
    ]


@pytest.mark.parametrize(
    "rows",
    [
        "enumerate(zip(GROUPS, Y[:, 0]))",
        "enumerate(GROUPS[1:], start=1)",
        "zip(range(N), enumerate(GROUPS, 2))",
        "reversed(range(N))",
    ],
)
def test_a_sketch_scans_the_rows_of_its_loop(rows):
    inputs, _ = loop_advice._inputs(ast.parse(rows, mode="eval").body)
    seen = []
    scan(lambda _, row: (seen.append(row), None), None, eval(inputs))
    assert seen == list(eval(rows))


def test_the_sketch_of_a_while_loop_stacks_what_it_fills():
    (loop,) = ast.parse("while t < n:\n store += y[t]\n out[t] = store\n t += 1").body
    assert "(store, t), out = chainsweep.scan(" in loop_advice._sketch(loop)


def branching_over_the_whole_past(x):
    h = np.ones(N)
    for t in range(1, N):
        h[t] = x[0] * h[:t].mean() if h[t - 1] > x[1] else x[0] * t
    return h.sum()


@pytest.mark.parametrize(
    ("model", "line", "reason"),
    [
        (by_subject, 4, "it has a `break`"),
        (whole_past, 2, "at line .* changes from turn to turn is used as a whole number"),
        (branching_over_the_whole_past, 2, "at line .* is used as a whole number"),
        (with_a_clipped_slice, 2, "at line .* passes the end of its array"),
        (with_an_iterator, 2, "it changes more than numbers"),
    ],
)
def test_a_refusal_says_why_a_loop_is_unrolled(model, line, reason, monkeypatch):
    if model is branching_over_the_whole_past:
        monkeypatch.setattr(paths, "MAX_PATHS", 20)
    else:
        monkeypatch.setattr(nodes, "MAX_NODES", 150)
    words = f"at line {model.__code__.co_firstlineno + line} is unrolled, since {reason}"
    with pytest.raises(TraceError, match=f"(?s){words}.*chainsweep.scan\\(step"):
        trace(model, 3)


def test_a_loop_over_large_arrays_is_refused_before_it_fills_the_memory(monkeypatch):
    def model(x):
        u, turns = np.linspace(0, 1, 5000), 0
        while (turns := turns + 1) < 10**6:
            u = u + x[0] * np.roll(u, 1)
        return u.sum()

    monkeypatch.setattr(
        recording, "GraphBudget", lambda *given: nodes.GraphBudget(*given or (10**5, 10**6))
    )
    with pytest.raises(TraceError, match=r"(?s)too much memory; the loop `while.*scan\(step, u,"):
        trace(model, 1)
