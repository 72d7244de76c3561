"""An ensemble's ESS against closed forms. Each tolerance is over 5 of the estimate's sds."""

import numpy as np
import pytest
from scipy.signal import lfilter

from chainsweep.diagnostics.ensembles import (
    ensemble_ess,
    ensemble_mean_and_error,
    ensemble_statistics,
    has_stray_walker,
)
from chainsweep.diagnostics.estimates import COLUMN_STATISTICS, table_statistics

WALKERS, DRAWS, RHO = 16, 20_000, 0.6
ALONE = DRAWS * (1 - RHO) / (1 + RHO)


def walkers(shared, seed=0):
    """Autoregressions of unit variance, any two of which have the correlation `shared`."""
    noise = np.random.default_rng(seed).standard_normal((WALKERS + 1, DRAWS))
    mixed = shared**0.5 * noise[0] + (1 - shared) ** 0.5 * noise[1:]
    return lfilter([(1 - RHO**2) ** 0.5], [1, -RHO], mixed)


def statistics(draws):
    [row] = ensemble_statistics(draws.T.reshape(1, -1), len(draws))
    return dict(zip(COLUMN_STATISTICS, row, strict=True))


@pytest.mark.parametrize("shared", [0, 0.1, 0.5, 1])
@pytest.mark.slow
def test_correlated_walkers_count_for_less(shared):
    truth = ALONE * WALKERS / (1 + (WALKERS - 1) * shared)
    found = statistics(draws := walkers(shared))
    assert found["ess_bulk"] == pytest.approx(truth, rel=0.25)
    assert found["mcse"] == pytest.approx(truth**-0.5, rel=0.13)
    columns = np.stack([walkers(shared, seed).T for seed in range(1, 9)], axis=-1)
    assert np.median(ensemble_mean_and_error(columns)[1]) == pytest.approx(truth**-0.5, rel=0.25)
    assert found["q05"] == np.quantile(draws, 0.05)


def test_copies_of_one_walker_are_worth_one():
    found, alone = statistics(walkers(1)), table_statistics(walkers(1))[0]
    assert list(found.values()) == pytest.approx(alone, rel=0.02)


def test_walkers_that_never_mix_are_not_mistaken_for_a_steady_average():
    apart = np.random.default_rng(1).standard_normal((WALKERS, 1)) + 0.01 * walkers(0)
    assert ensemble_ess(apart) < 2
    assert ensemble_mean_and_error(apart.T[..., None])[1] > 0.5 / WALKERS**0.5


@pytest.mark.parametrize(("strays", "until"), [(1, DRAWS), (1, 12_000), (5, DRAWS)])
def test_walkers_left_behind_are_found(strays, until):
    draws = walkers(0.1)
    assert not has_stray_walker(draws)
    draws[:strays, :until] += 10
    assert has_stray_walker(draws)


@pytest.mark.parametrize("memory", [10, 30, 100, 300, 3000])
def test_a_sound_ensemble_seldom_seems_to_have_a_stray_however_short_its_run(memory):
    rho, noise = np.exp(-1 / memory), np.random.default_rng(2).standard_normal((100, 32, 600))
    noise[..., 0] /= (1 - rho**2) ** 0.5
    assert sum(map(has_stray_walker, lfilter([1], [1, -rho], noise))) <= 3


def test_walkers_that_cancel_or_hold_a_nan():
    draws = walkers(0)[:1]
    assert 0 < ensemble_ess(np.vstack([draws, -draws])) < 2.5 * ALONE
    assert np.isnan(statistics(np.vstack([draws, np.nan * draws]))["ess_bulk"])
    assert ensemble_ess(np.ones((4, 100))) == 0


def short_chains(rho, draws, seed, mean=0.0, sd=1.0, count=1000):
    """Autoregressions whose first draws have that mean and sd, and whose limit is N(0, 1)."""
    noise = np.random.default_rng(seed).standard_normal((count, draws))
    noise[:, 0] = (mean + sd * noise[:, 0]) / (1 - rho**2) ** 0.5
    return lfilter([(1 - rho**2) ** 0.5], [1, -rho], noise)


@pytest.mark.parametrize(("rho", "draws"), [(0.3, 10), (0.7, 10), (0.85, 20), (0.95, 50)])
def test_many_short_chains_count_for_no_more_than_their_means_bear_out(rho, draws):
    lags = abs(np.subtract.outer(np.arange(draws), np.arange(draws)))
    truth = 1000 / (rho**lags).mean()
    found = np.median([ensemble_ess(short_chains(rho, draws, seed)) for seed in range(15)])
    assert truth / 3 < found < 1.2 * truth


@pytest.mark.parametrize(
    ("rho", "start"), [(0.95, {"mean": 0.5}), (0.95, {"sd": 1.5}), (0.999, {})]
)
def test_short_chains_that_drift_or_hardly_forget_count_for_little(rho, start):
    assert max(ensemble_ess(short_chains(rho, 20, seed, **start)) for seed in range(15)) < 100


@pytest.mark.parametrize("draws", [10, 20, 50])
def test_a_stray_among_many_short_chains_is_found_and_none_is_invented(draws):
    """No alarm is raised in 600 sound ensembles, so the rate is under about 1 in 200."""
    for rho in 0, 0.5, 0.9, 0.99:
        assert not any(has_stray_walker(short_chains(rho, draws, k, count=256)) for k in range(50))
    chains = short_chains(0.5, draws, 0)
    chains[7] += 8
    assert has_stray_walker(chains)
