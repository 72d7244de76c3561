"""The tails of distributions, far beyond where SciPy's own underflow, against their densities."""

import numpy as np
import pytest
from scipy import integrate, special, stats
from tracing import trace
from users_file import check, python_log_density, slopes, traced_density

from chainsweep.compiler.record.library.distributions import STAND_INS
from chainsweep.usercode.compiling.lost_tails import is_lost_tail

# Shapes, and points in the lower and in the upper tail.
CASES = [
    ("gamma", (2.3,), [1e-200, 0.5], [4, 2e3]),
    ("gamma", (1e-3,), [], [0.3, 1.6, 900]),
    ("gamma", (100.5,), [80.3, 80.5, 100.5], [102.1, 120.5, 120.7]),
    ("gamma", (1e6,), [9e5, 999_000], [1e6, 1_000_002, 1.1e6]),
    ("invgamma", (3.0,), [1e-3], [50]),
    ("chi2", (7.0,), [1e-9], [3e3]),
    ("chi", (2.5,), [1e-9], [70]),
    ("beta", (0.5, 4e3), [1e-5], [1e-3, 0.5]),
    ("beta", (1e6, 3e5), [0.7, 0.769], [0.7693, 0.8]),
    ("f", (3.0, 700.0), [1e-40], [4e3]),
    ("t", (4.0,), [-1e80, -0.3], [1.8, 30]),
    ("t", (1e6,), [-60], [1.7, 1.8]),
    ("gennorm", (0.6,), [-1e6], [0.2]),
    ("gennorm", (3.0,), [-11], [1e-9, 1.1]),
    ("skewnorm", (2.5,), [-40, -3.1, 0], [0.7, 50]),
    ("skewnorm", (-300.0,), [-45, -0.1], [1e-3, 0.3]),
    ("exponnorm", (0.02,), [-45, 0], [1, 49, 70]),
    ("exponnorm", (30.0,), [-45, 0, 9], [1e5]),
    ("invgauss", (1e-3,), [2e-4, 1e-3], [1.01e-3, 5e-3]),
    ("invgauss", (8.0,), [5e-4, 1], [20, 2e5]),
    ("vonmises", (0.3,), [-3, -1], [0.2]),
    ("vonmises", (19.0,), [-3, -0.01], [0.9]),
    ("vonmises", (4e3,), [-2, -0.01], [0.03]),
    ("gumbel_r", (), [-3], [0.5, 900]),
    ("gumbel_l", (), [-900, -0.5], [3]),
    ("genextreme", (-0.001,), [-3], [2e3]),
    ("weibull_min", (90.0,), [1e-5, 0.9], [1.03]),
    ("loguniform", (0.1, 30.0), [0.11], [29]),
]


def integrated(logpdf, x, end):
    """The log probability between x and an end, from pieces that double in length."""
    reach = min(abs(end - x), 1e12 * max(abs(x), 1))
    edges = x + np.sign(end - x) * reach * np.append(0, 2.0 ** np.arange(-70, 1))
    if end == 0:  # where a density may have a pole
        edges = np.append(edges[:-1], x * 2.0 ** -np.arange(2, 90))
    points, weights = special.roots_legendre(20)
    half = np.diff(edges)[:, None] / 2
    return special.logsumexp(logpdf(edges[:-1, None] + half * (1 + points)), b=abs(half) * weights)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(("name", "shapes", "lows", "highs"), CASES)
def test_a_tail_is_the_integral_of_the_density(name, shapes, lows, highs):
    theirs, ours = getattr(stats, name)(*shapes), STAND_INS[id(getattr(stats, name))](*shapes)
    ends = (-np.pi, np.pi) if name == "vonmises" else theirs.support()
    tails = ours.logcdf, ours.logsf
    noise = 1e-11 + 1e-14 * max(shapes, default=0)  # SciPy's density cancels at a huge shape
    for side, points in enumerate([lows, highs]):
        for x in points:
            expected = integrated(theirs.logpdf, x, ends[side])
            assert tails[side](x) == pytest.approx(expected, rel=1e-13, abs=noise)
            assert np.logaddexp(tails[0](x), tails[1](x)) == pytest.approx(0, abs=1e-14)


@pytest.mark.parametrize(
    ("name", "shapes", "counts"),
    [
        ("poisson", (1500.0,), [0, 1400, 1500, 4000]),
        ("binom", (5000, 0.3), [0, 1500, 4990]),
        ("nbinom", (0.01, 0.2), [0, 3, 4500]),
        ("betabinom", (3000, 900.0, 2.0), [0, 2990]),
        ("geom", (0.3,), [1, 4000]),
    ],
)
def test_a_tail_is_the_sum_of_the_masses(name, shapes, counts):
    theirs, ours = getattr(stats, name)(*shapes), STAND_INS[id(getattr(stats, name))](*shapes)
    masses = theirs.logpmf(np.arange(6000))
    for k in counts:
        expected = special.logsumexp(masses[: k + 1]), special.logsumexp(masses[k + 1 :])
        np.testing.assert_allclose([ours.logcdf(k), ours.logsf(k)], expected, 1e-12, 1e-10)


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted({case[0] for case in CASES}))
def test_slopes_in_the_tails(name):
    family, ours = getattr(stats, name), STAND_INS[id(getattr(stats, name))]
    size = 1 + family.numargs
    functions = [trace(lambda v: family.logcdf(*v), size), trace(lambda v: family.logsf(*v), size)]
    gradient = np.empty(size)
    for _, shapes, *sides in (case for case in CASES if case[0] == name):
        for function, tail, points in zip(functions, [ours.logcdf, ours.logsf], sides, strict=True):
            for x in ([point, *shapes] for point in points):
                value = function.value_and_grad(x := np.array(x, float), gradient)
                assert value == tail(*x) or value == pytest.approx(tail(*x), rel=1e-12)
                for step, slope in zip(np.diag(x + (x == 0)), gradient, strict=True):
                    expected = slopes(lambda v, tail=tail: tail(*v), x, step, 1e-5)
                    margin = 1e-9 * (1 + abs(value))
                    assert slope * step.sum() == pytest.approx(expected, rel=1e-6, abs=margin), x


def test_any_argument_ends_the_iteration_and_no_entry_depends_on_its_neighbours():
    values = [-1, 0, 5e-324, 1e-200, 1e-3, 1, 2.5, 1e6, 1e14, 1e40, 1.7e308, np.inf, np.nan]
    x = np.reshape(np.meshgrid(values, values), (2, -1))

    def functions(v):
        a, b = v.reshape(x.shape)
        return special.gammainc(a, b), special.betainc(a, b, 0.5), special.kve(a, b)

    program, out, shuffled = trace(functions, x.size, False), *np.empty((2, 3, x.shape[1]))
    order = np.random.default_rng(0).permutation(x.shape[1])
    program.values(x.ravel(), out.reshape(-1))
    program.values(x[:, order].ravel(), shuffled.reshape(-1))
    np.testing.assert_array_equal(out[:, order], shuffled)
    assert not ((out < 0).any() or (out[:2] > 1).any())


def test_the_ends_of_the_incomplete_functions():
    x, out = np.array([0, np.inf, 2, 1, 0.5]), np.empty(8)

    def at_ends(x):
        gammas = special.gammainc(x[[2, 2, 0, 1]], x[[0, 1, 2, 2]])
        return gammas, special.betainc(x[[2, 2, 0, 2]], x[[2, 2, 2, 0]], x[[0, 3, 4, 4]])

    trace(at_ends, 5, False).values(x, out)
    np.testing.assert_array_equal(out, [0, 1, 1, 0] * 2)


def test_the_slope_of_bessels_k_by_its_order():
    function, gradient = trace(lambda v: special.kve(*v), 2), np.empty(2)
    for order, x in np.exp(np.random.default_rng(0).uniform(-4, 3, (20, 2))):
        value = function.value_and_grad(np.array([order, x]), gradient)
        expected, _ = integrate.quad(
            lambda t, v=order, x=x: t * np.sinh(v * t) * np.exp(x - x * np.cosh(t)), 0, 15, epsabs=0
        )
        assert value == pytest.approx(special.kve(order, x), rel=1e-12)
        assert gradient[0] == pytest.approx(expected, rel=1e-8)


@pytest.mark.slow
def test_a_matern_kernel_at_distance_zero(tmp_path):
    constants = """
def matern(nu, r):
    return 2 ** (1 - nu) / special.gamma(nu) * r**nu * special.kv(nu, r)


def assigned(K, mask):
    K[mask] = 1
    return K


def filled(K):
    np.fill_diagonal(K, 1)
    return K
"""
    statements = """
        nu, s = {}, np.sqrt(np.arange({})) + {}
        d = abs(s[:, None] - s)
        r = np.sqrt(2 * nu) * d / (1.5 + p[1])
    """
    idioms = [
        "np.where(d == 0, 1, matern(nu, r)), np.where(r > 0, matern(nu, r), 1)",
        "assigned(matern(nu, r), d == 0), assigned(K := matern(nu, r), np.isnan(K))",
        "filled(matern(nu, r)) * (2 + p[2]), np.linalg.cholesky(filled(matern(nu, r)))",
        "matern(nu, r + 1e-10), matern(nu, np.maximum(r, 1e-10))",
        "np.nan_to_num(matern(nu, r), nan=1.0)",
    ]
    settings = [("1.3 + p[0]", 3, 0), ("0.4 + p[0]", 11, "p[3:14]"), (2.5, 11, 0), (2, 11, 0)]
    check(tmp_path, [(statements.format(*each), idioms) for each in settings], constants)


def test_a_tail_that_scipy_loses_is_no_mismatch(tmp_path):
    file = tmp_path / "censored.py"
    file.write_text(
        "from scipy import stats\nparameters = {'a': {'lower': 0}}\n"
        "def log_density(a): return stats.gamma.logsf(900, a) - 7 * a"
    )
    target, density = traced_density(file)
    states = np.linspace(-1, 3.6, 40)[:, None]  # SciPy's tail is zero, subnormal, and then whole
    assert python_log_density(target, states[0]) == -np.inf < density.log_density(states[0])
    assert target.model.compare(states, states) is None


def test_no_other_difference_is_taken_for_a_lost_tail():
    assert is_lost_tail(-np.inf, -900.0, lambda: stats.gamma.logsf(900, 2))
    assert not is_lost_tail(-800.0, -900.0, lambda: stats.gamma.logsf(900, 2))
    assert not is_lost_tail(-np.inf, -9.0, lambda: stats.gamma.logsf(9, 2))
    assert not is_lost_tail(-np.inf, -9.0, lambda: stats.beta.logsf(1.5, 2, 2))
