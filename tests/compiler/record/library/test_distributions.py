"""The stand-ins for scipy.stats against SciPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from chainsweep.compiler.record.library.distributions import STAND_INS, stand_in_for_frozen
from chainsweep.compiler.record.library.distributions.discrete import DISCRETE
from chainsweep.compiler.record.library.distributions.univariate import CONTINUOUS

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

METHODS = ["logpdf", "pdf", "logpmf", "pmf", "logcdf", "cdf", "logsf", "sf", "ppf"]


def grid(*axes):
    return np.meshgrid(*map(np.array, axes), indexing="ij", sparse=True)


def assert_agree(ours, theirs, arguments):
    for method in set(METHODS) & set(vars(ours)):
        found, expected = getattr(ours, method)(*arguments), getattr(theirs, method)(*arguments)
        assert np.shape(found) == np.shape(expected)
        if method.startswith("log"):  # SciPy takes some of these from a value that has underflowed
            found = np.where((expected == -np.inf) & (found < -700), -np.inf, found)
        if ours in DISCRETE:  # beyond the support, SciPy's tails overlook impossible shapes
            k, *shapes = arguments
            impossible = np.isnan(theirs.pmf(0 * k, *shapes))
            expected = np.where(impossible, np.nan, expected)
        np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-12, err_msg=method)


@pytest.mark.parametrize("ours", CONTINUOUS, ids=lambda family: family.name)
def test_continuous_distributions_at_ordinary_and_impossible_values(ours):
    shapes = [[-0.3, 0, 0.6, 1, 2.5]] * ours.original.numargs
    x = [-3.1, -0.4, 0, 0.2, 0.9, 1, 1.7, 4.2, np.nan]
    if ours.name == "genextreme":  # SciPy closes its support for the one shape c = 1
        x.remove(1)
    if ours.name == "skewnorm":  # SciPy's tails have 8 digits, so test_tails.py uses quadrature
        x = [at for at in x if not abs(at) > 3]
    assert_agree(ours, ours.original, grid(x, *shapes, [0, -0.55], [1, 2.3, 0, -1]))
    assert_agree(ours, ours.original, (0.7, *[0.4, 1.5][: ours.original.numargs]))


@pytest.mark.parametrize("ours", DISCRETE, ids=lambda family: family.name)
def test_discrete_distributions_at_ordinary_and_impossible_values(ours):
    shapes = [[-1, 0, 0.3, 1, 7]] * ours.original.numargs
    assert_agree(ours, ours.original, grid([-1, 0, 0.5, 1, 2, 7, 30, np.nan], *shapes, [0, 1]))


@given(st.floats(-50, 50), st.floats(0.1, 50), st.floats(-9, 9))
def test_data_at_the_points_of_truncation_are_inside(loc, scale, low):
    ends = np.array([low, low + 1])
    arguments = ends, *(ends - loc) / scale, loc, scale
    found = STAND_INS[id(stats.truncnorm)].logpdf(*arguments)
    np.testing.assert_allclose(found, stats.truncnorm.logpdf(*arguments), atol=1e-8)


COVARIANCE = np.array([[2, 0.5, 0], [0.5, 1, -0.3], [0, -0.3, 3]])
POINTS = np.random.default_rng(0).normal(size=(2, 4, 3))
JOINT = [
    ("multivariate_normal", POINTS, ([1, 2, 3], COVARIANCE)),
    ("multivariate_normal", POINTS[0, 0], (None, COVARIANCE)),
    ("multivariate_normal", POINTS[0], ([1, 2, 3], [1, 2, 3])),
    ("multivariate_normal", POINTS[0, :1], ([1, 2, 3], 2)),
    ("multivariate_normal", POINTS[0, 0], (1, 2)),
    ("multivariate_t", POINTS[0], ([1, 2, 3], COVARIANCE, 4)),
    ("dirichlet", [0.2, 0.8, 0], ([0.5, 2, 1],)),
    ("dirichlet", [[0.2, 0.1], [0.3, 0.6]], ([0.5, 2, 3],)),
    ("multinomial", [[1, 2, 0], [0, 2, 1], [1, 1, 0]], (3, [0.4, 0.6, 0])),
    ("dirichlet_multinomial", [[1, 2, 0], [1, 1, 0]], ([0.5, 2, 3], 3)),
]


@pytest.mark.parametrize(("name", "x", "parameters"), JOINT)
def test_multivariate_distributions_frozen_or_not(name, x, parameters):
    theirs = getattr(stats, name)
    ours = STAND_INS[id(theirs)]
    assert_agree(ours, theirs, (x, *parameters))
    method = "logpmf" if "multinomial" in name else "logpdf"
    expected = getattr(theirs, method)(x, *parameters)
    for frozen in ours(*parameters), stand_in_for_frozen(theirs(*parameters)):
        assert not type(frozen).__module__.startswith("scipy")
        np.testing.assert_allclose(getattr(frozen, method)(x), expected)


def test_arguments_are_taken_as_scipy_takes_them():
    t = STAND_INS[id(stats.t)]
    expected = stats.t.logpdf(1, 3, 0, 10)
    assert t.logpdf(x=1, scale=10, df=3) == pytest.approx(expected)
    assert t(3, scale=10).logpdf(1) == pytest.approx(expected)
    assert stand_in_for_frozen(stats.t(df=3, scale=10)).logpdf(1) == pytest.approx(expected)
    assert t.logpdf(1, 1e13) == pytest.approx(stats.norm.logpdf(1), abs=1e-12)
    assert (t.ppf(0.9, 3), t(3).std()) == (stats.t.ppf(0.9, 3), stats.t.std(3))
    for arguments, keywords in [((), {}), ((3, 0, 1, 1), {}), ((3,), {"df": 3}), ((3,), {"sd": 1})]:
        with pytest.raises(TypeError, match="df, loc, scale"):
            t.logpdf(1, *arguments, **keywords)
