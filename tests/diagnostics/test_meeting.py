import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from chainsweep.diagnostics.meeting import (
    contraction,
    distance_left,
    lag_bounds,
    lags_left,
    mixing_time,
    time_grid,
)


def test_reference_lag_bound(langevin_reference):
    case = langevin_reference["lag"]
    tau = np.array(case["tau"], float)
    assert lags_left(tau, case["L"], case["t"]).mean(axis=0).tolist() == case["tv_bound_unclipped"]
    assert mixing_time(tau, case["L"], case["eps"]) == case["t_mix"]


@given(st.lists(st.integers(1, 9), min_size=1, max_size=20), st.integers(1, 6))
def test_distance_left_adds_every_lag_th_distance(distances, lag):
    expected = [sum(distances[time::lag]) for time in range(30)]
    assert distance_left(np.array(distances, float), lag, np.arange(30)).tolist() == expected


def test_one_unmet_pair_censors_the_bounds_and_few_pairs_give_none():
    tau = np.array([*[5.0] * 99, math.inf])
    bounds = lag_bounds(tau, [], 2)
    assert (bounds["mixing_time"], bounds["tv_bound"], bounds["unmet_pairs"]) == (
        math.inf,
        [math.inf],
        1,
    )
    assert lag_bounds(tau[1:], [], 2) == {"unmet_pairs": 1}


def test_contraction_is_fitted_before_rounding_sets_in():
    curves = [np.maximum(size * np.exp(-0.004 * np.arange(9000)), 1e-12) for size in (1, 3)]
    result = contraction(curves)
    assert result["contraction_rate"] == pytest.approx(0.004)
    assert result["contraction_window"] == pytest.approx(math.log(1e8) / 0.004, rel=0.011)


def test_every_time_grid_starts_a_longer_one():
    short, long = time_grid(1500), time_grid(10**6)
    assert short[-2] < 1500 <= short[-1]
    assert (long[: len(short)] == short).all()
