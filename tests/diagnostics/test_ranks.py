import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.special import ndtri
from scipy.stats import rankdata

from chainsweep.diagnostics.ranks import in_draw_order, normal_scores
from chainsweep.diagnostics.run_lengths import folded, sorted_run_lengths


def assert_scores(stretches, values):
    scores = in_draw_order(normal_scores(stretches, values.size), stretches.starts, values.size)
    expected = ndtri((rankdata(values) - 3 / 8) / (values.size + 1 / 4))
    np.testing.assert_allclose(scores, expected, atol=1e-11, rtol=0)


@given(
    arrays(
        float, st.tuples(st.integers(1, 4), st.integers(5, 150)), elements=st.floats(-1e300, 1e300)
    )
)
def test_scores_of_any_floats(rows):
    stretches, centre = sorted_run_lengths(rows), np.median(rows)
    assert_scores(stretches, rows)
    assert_scores(folded(*stretches, centre), abs(rows - centre))


@pytest.mark.parametrize("spread", [1e-15, 1e-12, 1e-9, 1e-7])
@pytest.mark.parametrize("centre", [1.0, -1.0])
def test_values_that_differ_only_in_their_low_bits(centre, spread):
    rows = centre + spread * np.random.default_rng(0).standard_normal((2, 20_000))
    assert_scores(sorted_run_lengths(rows), rows)


def test_both_zeros_are_one_value():
    rows = np.random.default_rng(1).choice([-0.0, 0.0, 5e-324, -5e-324], (2, 100))
    assert_scores(sorted_run_lengths(rows), rows)
