"""The test of uniform ranks, against enumeration and simulation."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from chainsweep.diagnostics import calibration
from chainsweep.diagnostics.calibration import CUTS, RANKED_DRAWS


def gammas(ranks):
    """The notes' formula by SciPy, for each row."""
    count, under = ranks.shape[1], (ranks[..., None] < np.arange(1, 100)).sum(1)
    tails = stats.binom.cdf(under, count, CUTS), stats.binom.sf(under - 1, count, CUTS)
    return 2 * np.minimum(*tails).min(1)


def test_the_p_value_of_two_ranks_is_that_of_counting_all_pairs():
    every = gammas(np.array(list(product(range(RANKED_DRAWS + 1), repeat=2))))
    for statistic in np.quantile(every, [0.001, 0.05, 0.5], method="lower"):
        share = np.mean(every <= statistic * (1 + 1e-10))
        assert calibration.p_value(statistic, 2) == pytest.approx(share, abs=1e-9)


@pytest.mark.parametrize("count", [20, 300])
def test_uniform_ranks_fail_at_the_stated_rate(count):
    """Four standard errors each way: a false alarm has the chance 6e-5."""
    ranks = np.random.default_rng(count).integers(RANKED_DRAWS + 1, size=(3000, count))
    found, critical = gammas(ranks), calibration.critical_gamma(0.05, count)
    assert calibration.gamma(ranks[0]) == pytest.approx(found[0])
    assert 0.045 < (level := calibration.p_value(critical, count)) <= 0.05
    assert abs(np.mean(found <= critical) - level) < 4 * np.sqrt(0.05 * 0.95 / len(ranks))


@given(st.lists(st.integers(0, RANKED_DRAWS), min_size=2, max_size=60), st.floats(1e-6, 0.5))
def test_ranks_leave_the_band_exactly_when_they_fail(ranks, critical):
    low, high = calibration.band(critical, len(ranks))
    counts, found = calibration.counts_under_cuts(np.array(ranks)), gammas(np.array([ranks]))[0]
    if abs(found / critical - 1) > 1e-6:
        assert ((low <= counts) & (counts <= high)).all() == (found > critical)


@pytest.mark.parametrize(
    ("shift", "scale", "fault"),
    [
        (0.3, 1, "too high"),
        (-0.3, 1, "too low"),
        (-9, 1, "too low"),
        (0, 0.7, "too narrow"),
        (0, 0.01, "too narrow"),
        (0, 1.5, "too wide"),
    ],
)
def test_the_fault_is_named(shift, scale, fault):
    rng = np.random.default_rng(0)
    truth, draws = rng.normal(size=1000), rng.normal(shift, scale, (1000, RANKED_DRAWS))
    assert calibration.fault_of(calibration.rank_of(truth, draws, rng.random(1000))) == fault


def test_ties_are_split_so_that_a_discrete_quantity_has_uniform_ranks():
    """At the level 0.001. Without the splitting it fails."""
    rng = np.random.default_rng(0)
    truth, draws = rng.poisson(0.5, 2000) * 1.0, rng.poisson(0.5, (2000, RANKED_DRAWS))
    split, unsplit = (calibration.rank_of(truth, draws, at * rng.random(2000)) for at in (1, 0))
    critical = calibration.critical_gamma(0.001, 2000)
    assert calibration.gamma(unsplit) < critical < calibration.gamma(split)
