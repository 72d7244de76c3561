"""Lookups by an index that depends on a parameter, against NumPy."""

import numpy as np
import pytest
from tracing import trace
from users_file import check

from chainsweep.compiler.recording import TraceError

TABLE = np.arange(5.0) ** 2
VALUES = """
    n = {}
    x, data = 0.37 + np.arange(n) % 4 + p[:n], np.cos(np.arange(60.0)).reshape(5, 4, 3)
    i, j, k = int(x[2]), math.floor(-x[1]), np.floor(x / 1.1).astype(int)
    T = {}
    M, v = T[:, :, 0], T[:, 0, 0]
"""
LOOKUPS = [
    "v[i], v[j], v[k], v[-k], v[round(x[3])], v[[i, j]], v[k // 2 + k % 2]",
    "v[np.clip(3 * k, 0, 4)], v[min(3 * i, 4)], v[np.digitize(x, [1, 2]) - 1]",
    "M[i], M[i, j], M[i][j], M[:, j], M[k], M[k, k[::-1]], M[k, 1], M[k[:, None], [0, 2]]",
    "T[..., j], T[None, k, :, j], T[i, ::2], T[np.arange(5) > 2, i], T[k, ..., None, 0]",
    "v[np.argmax(x[:4])], v[np.searchsorted([1, 2, 3], x)], v[np.where(x > 2, 0, 3)]",
    "np.sum(v[k[x > 2]]), np.sum(v[(2 * k)[k < 3]]), v[(x > 2).astype(int)], (v > 0)[k] & (x > 1)",
    "(1 - (x - k)) * M[k, i] + (x - k) * M[k + 1, i], sum(v[m] * m for m in k)",
    "np.where(k > 0, np.log(v * v * np.arange(5))[k], 0)",
]


@pytest.mark.slow
def test_lookups_in_data_and_in_parameters(tmp_path):
    tables = [(3, "data * (1 + p[20:25, None, None])"), (11, "data"), (11, "np.exp(data * p[25])")]
    check(tmp_path, [(VALUES.format(n + (n < 4), table), LOOKUPS) for n, table in tables])


@pytest.mark.parametrize(
    "index",
    [
        lambda i, j: (i, j),
        lambda i, j: (..., j),
        lambda i, j: (i, slice(None, None, -2)),
        lambda i, j: ([i, j, i], [0, 1, 0]),
    ],
)
def test_an_assignment_is_numpys_and_reaches_earlier_views(index):
    def model(x):
        table = np.outer(TABLE[1:], [1.0, x[2], 3.0])
        i, j = int(x[0]), int(x[1])
        row, where = table[i][::-1], index(i, j)
        table[where] = x[2] * (
            table[where] + np.arange(table[where].size).reshape(table[where].shape)
        )
        return TABLE[1:] @ table @ TABLE[2:] + row @ TABLE[:3]

    function, gradient, step = trace(model, 3), np.empty(3), np.array([0, 0, 1.0])
    for x in np.random.default_rng(0).uniform(-2.9, 2.9, (20, 3)):
        assert function.value_and_grad(x, gradient) == pytest.approx(model(x))
        assert gradient == pytest.approx(step * (model(x + step) - model(x - step)) / 2)
    assert np.isnan(function.log_density(np.array([4.0, 0, 1])))


def test_a_large_array_is_not_assigned_to():
    def model(x):
        table = np.zeros(257)
        table[int(x[0])] = 1
        return table[3]

    with pytest.raises(TraceError, match="over 256 entries is assigned"):
        trace(model, 1)


def test_an_index_out_of_range_raises_as_in_python():
    def caught(x):
        try:
            return TABLE[int(x[0])] * x[1] + np.take(TABLE * x[1], int(x[0]) + 1)
        except IndexError:
            return -x[1]

    safe, bare = trace(caught, 2), trace(lambda x: (TABLE * x[1])[x.astype(int)[0]], 2)
    gradient = np.empty(2)
    for at in -1e300, -6.0, -5.9, -0.5, 3.5, 4.5, 5.0, 2.0**32, 1e18:
        x = np.array([at, 2.0])
        expected = caught(x) if abs(at) < 1e19 else -2.0
        assert safe.value_and_grad(x, gradient) == expected == 2 * gradient[1]
        assert np.isnan(bare.value_and_grad(x, gradient)) == (not -6 < at < 5)
    assert np.isnan([bare.log_density(np.array([at, 2.0])) for at in (np.nan, np.inf)]).all()


@pytest.mark.parametrize("size", [1, 8, 9, 16, 33])
def test_a_search_agrees_at_ties_and_beyond_the_ends(size):
    edges = np.sort(np.random.default_rng(size).integers(0, 12, size))
    x, out = np.r_[np.arange(-1, 13, 0.5), np.nan, np.inf, -np.inf], np.empty(62)

    def both(x):
        return [np.searchsorted(edges, x, side) for side in ("left", "right")]

    trace(both, len(x), False).values(x, out)
    np.testing.assert_array_equal(out, np.concatenate(both(x)))


def test_a_write_to_a_row_that_numpy_would_give_as_a_view_reaches_its_table():
    def changing(x):
        table = np.outer(x, x)
        table[int(x[0])][0] = 1.0
        return table.sum()

    compiled = trace(changing, 2)
    for x in np.array([[0.5, 3.0], [1.5, 3.0]]):
        assert compiled.log_density(x) == pytest.approx(changing(x))
