"""The ESS of squared deviations, and the weight of tails, against closed forms and other fits."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.signal import lfilter

from chainsweep.diagnostics.moments import ESS
from chainsweep.diagnostics.pooled import pooled_statistics
from chainsweep.diagnostics.squares import cover_squares, ess_of_squares
from chainsweep.diagnostics.tails import pareto_shape


def autoregression(rho, shape=(4, 10_000), seed=0):
    noise = np.random.default_rng(seed).standard_normal(shape)
    return lfilter([math.sqrt(1 - rho * rho)], [1, -rho], noise)


def draws_of(law, seed, shape=(4, 1000)):
    return law.rvs(shape, random_state=np.random.default_rng(seed)).astype(float)


@pytest.mark.parametrize("rho", [-0.9, -0.5, 0, 0.8])
@pytest.mark.parametrize("law", [stats.norm(), stats.cauchy()], ids=["normal", "cauchy"])
def test_the_ess_of_an_autoregressions_square_whatever_its_tails(rho, law):
    """It errs by under 6%, so 25% fails by chance under once in 10,000."""
    chains = law.ppf(stats.norm.cdf(autoregression(rho)))
    exact = chains.size * (1 - rho**2) / (1 + rho**2)
    assert ess_of_squares(chains) == pytest.approx(exact, rel=0.25)


def test_squares_that_are_constant_say_nothing():
    spins = np.random.default_rng(0).permutation(np.tile([-1.0, 1.0], 2000)).reshape(4, -1)
    assert math.isnan(ess_of_squares(spins))
    assert math.isnan(ess_of_squares(0.1 + 0.7 * spins))
    assert pooled_statistics(spins).pooled_ess_bulk > 2000


@given(st.integers(-150, 150), st.floats(-1e4, 1e4), st.sampled_from([-1, 1]))
def test_units_and_offsets_change_no_ess_and_no_tail(power, offset, sign):
    chains = draws_of(stats.t(1.2), 0, (2, 300))
    moved = pooled_statistics(sign * 10.0**power * (chains + offset))
    np.testing.assert_allclose(moved[6:], pooled_statistics(chains)[6:], rtol=1e-3)


@pytest.mark.parametrize("law", [stats.norm(), stats.laplace(), stats.t(3), stats.cauchy()])
def test_heavy_tails_do_not_slow_an_unrecorded_coordinate(law):
    """Independent draws, of which the sample holds one in 32, and so misses the furthest."""
    x = draws_of(law, 0, (16_384, 1, 40))
    mean, variance = x.mean(axis=(0, 1)), x[::32].var(axis=(0, 1))
    table = np.array([np.full(40, 16_384.0), mean, np.zeros(40), variance])
    cover_squares(table, x[::32], ((x - mean) ** 2).reshape(512, 32, 1, 40).mean(axis=1))
    assert table[ESS].mean() > 0.65 * 16_384


@pytest.mark.parametrize("shape", [-0.3, 0, 0.5, 1.5])
def test_the_fitted_shape_is_that_of_the_law_and_of_scipys_fit(shape):
    excesses = np.sort(draws_of(stats.genpareto(shape), 0, 2000))
    found = pareto_shape(np.r_[0, excesses])
    assert found == pytest.approx(shape, abs=4 * (1 + shape) / math.sqrt(2000))
    assert found == pytest.approx(stats.genpareto.fit(excesses, floc=0)[0], abs=0.01)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    ("law", "mean", "sd"),
    [
        *((law, 1, 1) for law in (stats.cauchy(), stats.lognorm(4), stats.invgamma(0.8))),
        (stats.zipf(1.9), 1, 1),
        *((law, 0, 0) for law in (stats.norm(), stats.expon(), stats.gamma(0.3), stats.t(10))),
        *((law, 0, 0) for law in (stats.uniform(), stats.beta(0.2, 0.2), stats.beta(0.1, 9))),
        *((law, 0, 0) for law in (stats.poisson(2), stats.bernoulli(0.01), stats.geom(0.02))),
    ],
)
def test_only_heavy_tails_are_marked(law, mean, sd, sign):
    """Each mark errs under once in 100, so 3 of 20 do under once in 1,000."""
    marks = [pooled_statistics(sign * draws_of(law, seed))[-2:] for seed in range(20)]
    np.testing.assert_allclose(np.mean(marks, axis=0), [mean, sd], atol=0.11)


def test_a_tail_may_spoil_the_sd_and_leave_the_mean():
    found = pooled_statistics(draws_of(stats.pareto(2.35), 0, (4, 500_000)))
    assert found.pooled_tail_shape == pytest.approx(1 / 2.35, abs=0.07)
    assert (found.heavy_tailed_mean, found.heavy_tailed_sd) == (False, True)


def test_a_minor_mode_is_no_heavy_tail():
    rng = np.random.default_rng(0)
    chains = rng.standard_normal((4, 1000)) + 100 * (rng.random((4, 1000)) < 0.02)
    assert not pooled_statistics(chains).heavy_tailed_sd
