import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import log_ndtr

from chainsweep import theory
from chainsweep.errors import InputError

RANDOM_METHODS = ["mixture", "polar", "prior"]


def one_coordinate(a, y):
    """log Z for A = [[a]], as two Gaussian tails."""
    tails = [u * u / 2 + log_ndtr(u) for u in (y - 1 / a, -y - 1 / a)]
    return np.logaddexp(*tails) - y * y / 2 + math.log(math.sqrt(2 * math.pi) / a)


def test_reference_values_without_randomness(lasso_reference):
    for case in lasso_reference["cases"]:
        A, y = case["A"], case["y"]
        log_z, error = theory.log_partition(A, y, method="deterministic")
        assert log_z == pytest.approx(case["log_Z"], abs=1e-8)
        assert error < 2e-8
        assert theory.log_partition_lower_bound(A, y) < log_z
        rate = theory.independence_bound(case["p"] * math.log(2) - log_z)
        assert rate == pytest.approx(case["is_rate"], abs=1e-8)
        if "unit_ball" in case:
            area = theory.unit_ball_volume(A, y, "deterministic").estimate
            assert area == pytest.approx(case["unit_ball"]["area"], abs=1e-8)


@pytest.mark.parametrize("method", RANDOM_METHODS)
def test_reference_values_within_five_standard_errors(lasso_reference, method):
    for case in lasso_reference["cases"]:
        if case["p"] > 1 or method != "polar":
            log_z, error = theory.log_partition(case["A"], case["y"], method)
            assert abs(log_z - case["log_Z"]) < 5 * error < 0.2


@pytest.mark.parametrize("method", RANDOM_METHODS)
def test_standard_errors_cover(lasso_reference, method):
    """False alarms: under 1e-3. An error half or twice the right size fails."""
    case = next(case for case in lasso_reference["cases"] if case["name"] == "p3_data")
    runs = [theory.log_partition(case["A"], case["y"], method, 1000, seed) for seed in range(150)]
    z = np.array([(log_z - case["log_Z"]) / error for log_z, error in runs])
    assert abs(z.mean()) < 0.35
    assert 0.78 < z.std() < 1.25


@given(st.floats(0.05, 30), st.floats(-5, 5))
def test_the_deterministic_error_is_a_bound(a, y):
    log_z, error = theory.log_partition([[a]], [y], "deterministic")
    assert abs(log_z - one_coordinate(a, y)) <= error < 1e-7
    assert theory.log_partition_lower_bound([[a]], [y]) <= log_z


@pytest.mark.parametrize("method", [*RANDOM_METHODS, "deterministic"])
def test_a_tall_matrix(method):
    basis = np.linalg.qr(np.random.default_rng(0).normal(size=(500, 3))).Q
    A, y = basis[:, :2] * [2, 0.5], basis @ [3, -1, 40]
    log_z, error = theory.log_partition(A, y, method)
    assert abs(log_z - (one_coordinate(2, 3) + one_coordinate(0.5, -1) - 800)) < 5 * error < 0.2


def test_large_coefficients_are_reached_or_owned_up_to():
    A, y = np.eye(2), [60, -25]
    log_z, error = theory.log_partition(A, y)
    assert abs(log_z - one_coordinate(1, 60) - one_coordinate(1, -25)) < 5 * error < 0.2
    with pytest.warns(RuntimeWarning, match="too low"):
        assert theory.log_partition(A, y, "prior").standard_error == math.inf
    with pytest.raises(InputError, match="cancels"):
        theory.log_partition(A, y, "deterministic")


def test_the_seed_decides_the_estimate():
    A, y = [[1, 1]], [0]
    assert theory.log_partition(A, y) == theory.log_partition(A, y)
    assert theory.log_partition(A, y) != theory.log_partition(A, y, seed=1)


def test_jensens_bound_for_a_tight_frame_of_unit_columns():
    A = math.sqrt(7 / 4) * np.eye(4, 7)  # the same AA'
    assert math.exp(theory.log_partition_lower_bound(A, np.zeros(4))) == pytest.approx(128 / 4.5**2)
