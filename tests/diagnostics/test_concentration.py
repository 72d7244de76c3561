import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad

from chainsweep import theory
from chainsweep.diagnostics.concentration import concentration_level, log_concentration_bound
from chainsweep.errors import InputError


def test_reference_values(lasso_reference):
    for row in lasso_reference["bound_table"]:
        assert log_concentration_bound(row["q"], row["p"]) == pytest.approx(row["log_P"], rel=1e-10)
    for row in lasso_reference["q_for_level"]:
        assert concentration_level(row["p"], row["level"]) == pytest.approx(row["q"], rel=1e-10)


@pytest.mark.parametrize("d", [2, 3, 50, 101, 5000, 10**7])
@pytest.mark.parametrize("deviations", [-1e4, -11, -3, 0, 5])
def test_the_bound_is_an_integral_of_the_envelope(d, deviations):
    k = d - 1
    q = max(0, 1 + deviations / math.sqrt(k))
    low, high = max(q - 1, -12 / math.sqrt(k)), 16 / math.sqrt(k) + 60 / k
    area = quad(lambda u: np.exp(k * (np.log1p(u) - u)), low, high, epsabs=0, epsrel=1e-11)[0]
    assert log_concentration_bound(q, d) == pytest.approx(math.log(d * area), abs=1e-10)


@given(st.integers(2, 10**7), st.floats(1e-300, 0.999))
def test_the_level_inverts_the_bound(d, probability):
    log_bound = log_concentration_bound(concentration_level(d, probability), d)
    assert math.log(probability) - 1e-7 < log_bound <= math.log(probability)


@pytest.mark.parametrize(("q", "d"), [(2, 1), (2, 2.5), (-1, 7), (math.nan, 7), (math.inf, 7)])
def test_bad_arguments_are_refused(q, d):
    with pytest.raises(InputError):
        theory.log_concentration_bound(q, d)


@pytest.mark.parametrize("probability", [0, 1, math.nan])
def test_a_level_needs_a_probability(probability):
    with pytest.raises(InputError, match="probability"):
        theory.concentration_level(7, probability)
