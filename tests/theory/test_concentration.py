import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from chainsweep import theory


def test_the_table_of_bounds(lasso_reference):
    rows = lasso_reference["bound_table"]
    q, p = [row["q"] for row in rows], [row["p"] for row in rows]
    for bound, key in [
        (theory.log_concentration_bound, "log_P"),
        (theory.log_natalini_bound, "log_P_natalini"),
        (theory.log_sharp_concentration_bound, "log_P_sharp"),
    ]:
        assert bound(q, p) == pytest.approx([row[key] for row in rows], rel=1e-10)


def test_gaussian_reference_values(langevin_reference):
    for row in langevin_reference["radial"]:
        q, d = row["q"], row["d"]
        assert theory.log_concentration_bound(q, d) == pytest.approx(row["log_P"], rel=1e-9)
        assert theory.gaussian_radial_tail(q, d) / row["gaussian_exact_tail"] == pytest.approx(1)
        assert theory.concentration_level(d, 0.01) == pytest.approx(row["q_for_P_0_01"], rel=1e-9)


def test_true_violation_rates_lie_under_the_sharp_bound(lasso_reference):
    for case in lasso_reference["cases"]:
        for row in case.get("violation_probability", []):
            assert np.log(row["value"]) < theory.log_sharp_concentration_bound(row["q"], case["p"])


@given(st.floats(1.001, 20), st.integers(2, 10**5))
def test_the_bounds_are_ordered(q, d):
    sharp, plain = theory.log_sharp_concentration_bound(q, d), theory.log_concentration_bound(q, d)
    assert theory.gaussian_radial_tail(q, d) <= np.exp(sharp)
    assert sharp < plain < theory.log_natalini_bound(q, d)
