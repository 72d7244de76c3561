"""The portable decompositions, against LAPACK."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from chainsweep.compiler.simd import matrices
from chainsweep.mcmc.metric import Shape, low_rank, mean_variance_ratio, reshape, whitened

SIZES = {"seed": st.integers(0, 1000), "n": st.integers(1, 12)}


@given(**SIZES)
def test_products_and_spans(seed, n):
    a, b = np.random.default_rng(seed).standard_normal((2, n, 21))
    assert matrices.products(a, b) == pytest.approx(a @ b.T)
    assert matrices.combinations(a.T, b) == pytest.approx(a.T @ b)
    basis = matrices.orthonormal(np.vstack([a, a[0] - a[-1], 3 * a]))
    assert basis @ basis.T == pytest.approx(np.eye(n), abs=1e-12)
    assert a @ basis.T @ basis == pytest.approx(a)


@given(**SIZES)
def test_axes_solve_their_equations(seed, n):
    a, b = np.random.default_rng(seed).standard_normal((2, 30, n)) * np.geomspace(1, 30, n)
    values, axes = matrices.principal_axes(a)
    assert axes.T * values @ axes == pytest.approx(a.T @ a, abs=1e-7)
    values, axes = matrices.balancing_axes(a, b)
    balance = axes.T * values @ axes
    assert axes @ axes.T == pytest.approx(np.eye(n), abs=1e-12)
    assert balance @ b.T @ b @ balance == pytest.approx(a.T @ a, abs=1e-5)


def test_the_leading_span_holds_a_strong_axis():
    rows = np.random.default_rng(0).standard_normal((200, 300))
    rows[:, 7] *= 30
    basis = matrices.orthonormal(matrices.leading_span(rows, 4))
    assert np.linalg.norm(basis @ np.linalg.svd(rows)[2][0]) > 0.9999


@given(**SIZES)
def test_a_shape_is_the_matrix_that_it_stands_for(seed, n):
    rng, shapes, dense = np.random.default_rng(seed), [], []
    for rank in n // 2, n // 3:
        directions = np.linalg.qr(rng.standard_normal((n, n)))[0][:rank]
        scale, variances = rng.lognormal(size=n), rng.lognormal(size=rank)
        shapes.append(Shape(scale, directions, variances))
        middle = np.eye(n) + directions.T * (variances - 1) @ directions
        dense.append(scale[:, None] * middle * scale)
    exact = np.trace(dense[0] @ np.linalg.inv(dense[1])) / n
    assert mean_variance_ratio(*shapes) == pytest.approx(exact)

    reshape(metric := low_rank(n, n), shapes[0])
    grad, z, jump = rng.standard_normal(n), np.empty(n), np.empty(n)
    metric.add_kick(z, 0.0, 1.0, grad)
    metric.add_jump(jump, np.zeros(n), 1.0, z)
    assert jump == pytest.approx(dense[0] @ grad)
    assert whitened(metric, jump) == pytest.approx(z)
