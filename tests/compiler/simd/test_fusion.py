"""NumPy is the truth. Entries must have its very bits, and sums may differ by their order."""

import numba
import numpy as np
import pytest

from chainsweep.compiler.simd.fusion import FusingCompiler


def fused(function):
    return numba.njit(function, pipeline_class=FusingCompiler, error_model="numpy")


def arithmetic(a, b, n):
    entries = 1 - a / n + np.sqrt(np.abs(-b)) * a**2 - np.square(b)
    sums = np.sum(a * b), (a - b).sum(), np.linalg.norm(a + 2 * b), np.sum(entries), b @ b
    return entries, sums


def products(a, b):
    return a @ b + np.dot(b, a)


def written_in_between(a):
    squares, later = a * a, a.sum
    a[0] = 100.0
    doubled = a + a
    return np.sum(squares), later(), np.sum(doubled), doubled[0]


def left_to_numba(a, counts, table):
    numbers = np.sum(np.exp(a) * a), np.sum(a[::2] * 2), np.sum(counts * a), np.sum(a**3)
    others = np.linalg.norm(a, 1), np.sum(table, axis=0)[1], np.sum(table * a), (table @ a)[0]
    return numbers + others


@pytest.fixture(scope="module")
def compiled():
    return fused(arithmetic)


def test_vectors_of_any_length_give_numpys_answer(compiled):
    rng = np.random.default_rng(0)
    for lengths in [(n, n) for n in (*range(40), 1000)] + [(1, 21), (21, 1)]:  # two broadcast
        a, b = map(rng.standard_normal, lengths)
        (entries, sums), expected = compiled(a, b, 3), arithmetic(a, b, 3)
        np.testing.assert_array_equal(entries, expected[0])
        np.testing.assert_allclose(sums, expected[1], rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e200])
def test_what_is_not_finite_stays_so(compiled, value):
    a, b = np.ones(21), np.ones(21)
    a[17] = value
    with np.errstate(all="ignore"):
        np.testing.assert_equal(compiled(a, b, 0), arithmetic(a, b, 0))


def test_lengths_that_do_not_fit_are_refused(compiled):
    with pytest.raises(ValueError, match="broadcast"):
        compiled(np.ones(3), np.ones(4), 1)
    product = fused(products)
    assert product(np.arange(21.0), np.ones(21)) == 420
    with pytest.raises(ValueError, match="differ in length"):
        product(np.ones(3), np.ones(1))


def test_a_sum_is_not_moved_past_a_write():
    assert fused(written_in_between)(np.arange(5.0)) == written_in_between(np.arange(5.0))


def test_a_sum_of_an_expression_is_one_loop_in_a_fixed_order():
    x = np.array([2.0**53, 1, 0, 1])  # each 1 is lost unless the two are added first
    assert fused(lambda x: np.sum(x * 1))(x) == 2**53 + 2


@pytest.mark.slow
def test_other_forms_still_compile():
    inputs = np.linspace(-1, 2, 5), np.arange(5), np.arange(10.0).reshape(2, 5)
    np.testing.assert_allclose(fused(left_to_numba)(*inputs), left_to_numba(*inputs), rtol=1e-12)
