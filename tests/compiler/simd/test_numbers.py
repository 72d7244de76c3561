"""SIMD loops, elementary functions and rotations against NumPy."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from chainsweep.compiler.jit import jit
from chainsweep.compiler.simd.elementary import cos, exp, log, power, sin
from chainsweep.compiler.simd.rotation import rotated, singular_basis
from chainsweep.compiler.simd.vectors import add_scaled, dot, zeros


@jit
def compiled_loops(out, x, z):
    add_scaled(out, x, 0.3, z)
    return dot(x, z)


@jit
def compiled_functions(x):
    return log(abs(x)), exp(x), power(abs(x), 0.75), cos(x), sin(x)


@pytest.mark.parametrize("length", [0, 1, 3, 4, 7, 8, 15, 16, 21, 100, 1003])
def test_loops_cover_each_entry_once_and_nothing_beyond(length):
    x, z = np.random.default_rng(length).standard_normal((2, length))
    out = np.full(length + 8, 7.0)
    assert compiled_loops(out[:length], x, z) == pytest.approx(math.fsum(x * z), abs=1e-12)
    assert out.tolist() == [*(x + 0.3 * z), *[7.0] * 8]


@given(st.floats(-700, 700).filter(lambda x: abs(x) > 1e-300))
def test_elementary_functions_are_accurate_and_the_same_uncompiled(x):
    found = compiled_functions(x)
    assert found == compiled_functions.py_func(x)
    assert found[:2] == pytest.approx((math.log(abs(x)), math.exp(x)), rel=1e-15, abs=0)
    assert found[2] == pytest.approx(abs(x) ** 0.75, rel=2e-13, abs=0)
    assert found[3:] == pytest.approx((math.cos(x), math.sin(x)), abs=4e-16 * (1 + abs(x)))


def test_nan_and_infinity_pass_through():
    assert np.isnan(compiled_functions(math.nan)).all()
    assert compiled_functions(math.inf)[0] == math.inf


@given(
    rows=st.integers(1, 12),
    columns=st.integers(1, 12),
    rank=st.integers(0, 12),
    seed=st.integers(0, 99),
)
def test_the_singular_basis_diagonalises_any_matrix(rows, columns, rank, seed):
    rng = np.random.default_rng(seed)
    matrix = rng.standard_normal((rows, rank)) @ rng.standard_normal((rank, columns))
    values, rotation = singular_basis(matrix)
    axes = rotated(rotation, np.eye(columns))
    assert values == pytest.approx(np.linalg.svd(matrix)[1][: len(values)], abs=1e-12)
    assert axes @ axes.T == pytest.approx(np.eye(columns), abs=1e-13)
    assert rotated(rotation.inverse(), axes) == pytest.approx(np.eye(columns), abs=1e-13)
    scaled = axes[: len(values)] * values[:, None]
    assert scaled.T @ scaled == pytest.approx(matrix.T @ matrix, abs=1e-10)


def test_arrays_start_on_a_cache_line():
    assert {zeros(length).ctypes.data % 64 for length in range(1, 20)} == {0}
