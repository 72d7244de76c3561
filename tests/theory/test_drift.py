import math

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.stats import norm

from chainsweep import theory
from chainsweep.errors import InputError


def laplace(x):
    return -abs(x)


def growth(x):
    return np.exp(abs(x) / 2)


def test_reference_values(langevin_reference):
    row = langevin_reference["rwm_drift"]
    h, width = row["h"], row["small_set_half_width"]
    ratios = theory.drift_ratio(laplace, growth, h, row["x"])
    assert ratios == pytest.approx(row["PV_over_V"], abs=1e-7)
    assert theory.laplace_drift_limit(row["s"], h) == pytest.approx(row["limit"], abs=1e-9)
    b = theory.drift_constant(laplace, growth, h, row["lambda"])
    assert b == pytest.approx(row["b"], abs=1e-7)
    epsilon = theory.small_set_constant(laplace, h, (-width, width))
    assert epsilon == pytest.approx(row["small_set_epsilon"], abs=1e-4)


@pytest.mark.parametrize(("s", "h"), [(0.2, 0.1), (0.9, 9)])
def test_the_ratio_tends_to_its_limit(s, h):
    far = theory.drift_ratio(laplace, lambda x: np.exp(s * abs(x)), h, 60)
    assert far == pytest.approx(theory.laplace_drift_limit(s, h), abs=1e-6)


def test_a_peak_between_grid_points_is_found():
    centred = theory.drift_constant(laplace, growth, 1, 0.95)
    shifted = theory.drift_constant(laplace, growth, 1, 0.95, within=(-20.07, 20))
    assert shifted == pytest.approx(centred, abs=1e-5)


def test_a_flat_density_shares_the_overlap_of_two_normals():
    epsilon = theory.small_set_constant(np.zeros_like, 4, (2, 5))
    assert epsilon == pytest.approx(2 * norm.cdf(-0.75), abs=1e-7)


def test_a_density_on_a_half_line():
    def exponential(x):
        return np.where(x >= 0, -x, -np.inf)

    def excess(x):
        def moved(y):
            return math.exp(min(0, x - y) - (y - x) ** 2 / 2) * (growth(y) - growth(x))

        return quad(moved, 0, 12, points=[x])[0] / math.sqrt(2 * math.pi) + 0.05 * growth(x)

    b = theory.drift_constant(exponential, growth, 1, 0.95)
    assert b == pytest.approx(max(map(excess, np.linspace(0, 2, 101))), abs=1e-4)
    with pytest.raises(InputError, match="positive"):
        theory.small_set_constant(exponential, 1)


def test_the_cauchy_law_shows_no_drift():
    with pytest.raises(InputError, match="no drift"):
        theory.drift_constant(lambda x: -np.log1p(x * x), lambda x: 1 + abs(x) ** 0.5, 1, 0.99)
