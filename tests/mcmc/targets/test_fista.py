import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Lasso

from chainsweep.errors import ChainError
from chainsweep.mcmc.targets.fista import fista

exact = np.vectorize(Fraction, otypes=[object])


def objective(A, y, x):
    return ((A @ x - y) ** 2).sum() / 2 + abs(x).sum()


def relative_gap(A, y, x):
    """Bound the objective's excess over its minimum by duality, in rational arithmetic."""
    A, y, x = exact(A), exact(y), exact(x)
    B = A[:, x != 0]
    system = np.column_stack([B.T @ B, B.T @ y - np.sign(x[x != 0])])
    for i in range(len(system)):
        pivot = system[i] / system[i, i]
        system -= np.outer(system[:, i], pivot)
        system[i] = pivot
    residual = y - B @ system[:, -1]
    residual = residual / max(1, abs(A.T @ residual).max())
    return float(1 - (residual @ y - residual @ residual / 2) / objective(A, y, x))


def test_reference_values(lasso_reference):
    for case in lasso_reference["cases"]:
        A, y = np.array(case["A"]), np.array(case["y"])
        x = fista(A, y)
        assert x == pytest.approx(case["lasso"], abs=1e-8)
        assert ((x == 0) == (np.array(case["lasso"]) == 0)).all()
        assert objective(A, y, x) == pytest.approx(case["f_min"], abs=1e-10)


@pytest.mark.parametrize("shape", [(60, 10), (20, 50)])
def test_agrees_with_scikit_learn(shape):
    rng = np.random.default_rng(0)
    A, y = rng.normal(size=shape), 3 * rng.normal(size=shape[0])
    other = Lasso(1 / len(y), fit_intercept=False, tol=1e-13, max_iter=10**6).fit(A, y)
    assert fista(A, y) == pytest.approx(other.coef_, abs=1e-7)


def test_weak_data_give_exactly_zero():
    assert fista(np.array([[1.0, -0.5]]), np.array([1.0])).tolist() == [0, 0]
    assert fista(np.zeros((2, 2)), np.ones(2)).tolist() == [0, 0]


DESIGNS = {
    "plain": lambda A, rng: A,
    "mixed units": lambda A, rng: A * 10 ** rng.uniform(-6, 6, A.shape[1]),
    "collinear": lambda A, rng: A[:, :1] + 10 ** rng.uniform(-9, -2) * A,
    "polynomial": lambda A, rng: np.vander(np.linspace(0.1, 3, len(A)), A.shape[1]),
}


@pytest.mark.parametrize("design", DESIGNS)
@given(st.integers(0, 10**6))
@pytest.mark.slow
def test_hard_problems_reach_the_exact_minimum(design, seed):
    rng = np.random.default_rng(seed)
    A = DESIGNS[design](rng.normal(size=rng.integers(2, 9, 2)), rng) * 10 ** rng.uniform(-1, 6)
    y = rng.normal(size=len(A)) * 10 ** rng.uniform(0, 6)
    assert relative_gap(A, y, fista(A, y)) < 1e-8


@pytest.mark.parametrize("scale", [1, 1e6])
def test_repeated_and_empty_columns_leave_the_minimum_unchanged(scale):
    rng = np.random.default_rng(1)
    A, y = scale * rng.normal(size=(6, 4)), 5 * scale * rng.normal(size=6)
    padded = np.column_stack([A, -A, np.zeros(6)])
    x = fista(padded, y)
    assert x[:4] - x[4:8] == pytest.approx(fista(A, y), abs=1e-8)
    assert abs(x).sum() == pytest.approx(abs(fista(A, y)).sum(), abs=1e-8)


def test_a_wide_matrix_is_never_squared():
    rng = np.random.default_rng(2)
    A, y = rng.normal(size=(4, 5000)), 100 * rng.normal(size=4)
    tracemalloc.start()
    x = fista(A, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * A.nbytes
    assert abs(A.T @ (y - A @ x)).max() == pytest.approx(1, abs=1e-9)


def test_data_that_overflow_are_refused():
    with pytest.raises(ChainError, match="rescale"):
        fista(np.array([[1e200]]), np.array([1e200]))


def test_a_problem_beyond_double_precision_is_refused():
    A = 1e8 * np.vander(np.linspace(0, 3, 30), 40)
    with pytest.raises(ChainError, match="ill-conditioned"):
        fista(A, 1e6 * np.random.default_rng(0).normal(size=30))
