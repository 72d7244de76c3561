import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from chainsweep.diagnostics.error import (
    COSTS,
    ErrorMeasure,
    Truth,
    cost_to_low_error,
    median_interval,
    running_misses,
    squared_bias,
)

NAN, INF = math.nan, math.inf


def normal(count, error=0.0):
    return Truth(*np.outer([0, 1, 2, error], np.ones(count)))


def test_costs_rise_evenly_and_hold_round_budgets():
    assert (abs(np.diff(np.log10(COSTS)) - 0.05) < 0.02).all()
    assert {1000, 20_000, 40_000, 500_000, 8 * 10**6} <= set(COSTS)


@given(st.integers(0, 1000), st.lists(st.integers(1, 50), min_size=1, max_size=6))
def test_running_misses_are_those_of_each_prefix(seed, lengths):
    values, lengths = np.random.default_rng(seed).normal(3, 2, (2, 50)), np.sort(lengths)
    truth = Truth(np.array([3, 2.5]), np.array([4, 1.0]), np.array([32, 9.0]), np.zeros(2))
    for length, found in zip(lengths, running_misses(values, lengths, truth), strict=True):
        centred = values[:, :length].T - [3, 2.5]
        expected = centred.mean(0) / [2, 1], ((centred**2).mean(0) - [4, 1]) / [32**0.5, 3]
        np.testing.assert_allclose(found, expected, atol=1e-12)


def test_a_quantity_without_a_variance_is_left_out_but_a_nan_draw_is_not():
    truth = Truth(np.zeros(3), np.array([1, 1, INF]), np.array([2, INF, INF]), np.zeros(3))
    assert ErrorMeasure().combine(running_misses(np.array([[1.0], [3], [99]]), [1], truth)) == 9
    assert ErrorMeasure().combine(running_misses(np.array([[NAN], [3], [99]]), [1], truth)) == INF


@pytest.mark.parametrize(
    ("errors", "cost"),
    [
        ([1, 0.005, 0.02, 0.009, 0.001], 40),
        ([0.001, 0.001, NAN, NAN, NAN], 10),
        ([1, 0.005, 0.01, NAN, NAN], INF),
        ([1, 0.005, 0.005, 0.005, INF], INF),
        ([NAN] * 5, NAN),
    ],
)
def test_the_error_must_stay_low(errors, cost):
    found = cost_to_low_error(np.array(errors), np.array([10, 20, 30, 40, 50]))
    np.testing.assert_equal(found, cost)


@given(st.integers(6, 3000))
def test_the_interval_of_a_median_is_the_narrowest_that_covers(count):
    dropped = median_interval(count)
    assert 2 * stats.binom.cdf(dropped, count, 0.5) <= 0.05
    assert 2 * stats.binom.cdf(dropped + 1, count, 0.5) > 0.05


@pytest.mark.parametrize("keys", [{}, {"of": "squares"}, {"over": "mean"}])
def test_a_truths_own_error_is_the_usual_one_that_its_draws_would_get(keys):
    """The median of 4,000 has a relative error of 0.8%, so 4% gives a false alarm once in 10⁶."""
    misses = np.random.default_rng(0).normal(0, 1000**-0.5, (4000, 2, 10))
    measure = ErrorMeasure(**keys)
    usual = (np.mean if measure.over == "mean" else np.median)(measure.combine(misses))
    assert measure.of_exact_answer(normal(10, 1 / 1000)) == pytest.approx(usual, 0.04)


def test_noise_in_many_quantities_is_not_taken_for_bias_and_bias_is_found():
    """Were noise called bias in 2% of cells, 25 of 500 would be a false alarm once in 10⁴."""
    noise = np.random.default_rng(0).normal(0, 0.05, (500, 8, 200))
    bias, error = np.transpose([squared_bias(cell) for cell in noise])
    assert (bias > 2 * error).sum() < 25
    assert np.median(noise.mean(axis=1).max(axis=1) ** 2) > 10 * np.median(bias)
    noise[..., 7] -= 0.3
    assert np.mean([squared_bias(cell)[0] for cell in noise]) == pytest.approx(0.09, rel=0.03)
    assert math.isnan(squared_bias(noise[0, :1])[0])
