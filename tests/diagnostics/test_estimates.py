import subprocess
import sys

import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from chainsweep.diagnostics import (
    COLUMN_STATISTICS,
    MIN_DRAWS,
    autocorrelation,
    ess_bulk,
    ess_mean,
    ess_tail,
    mcse_mean,
    rhat,
    split_rhat,
    table_statistics,
)
from chainsweep.errors import InputError

ESTIMATES = [ess_bulk, ess_tail, ess_mean, mcse_mean, rhat]


def ar1(rng, shape, correlation):
    return lfilter([1.0], [1.0, -correlation], rng.standard_normal(shape))


def metropolis_like(rng, shape, correlation=0.8):
    moves = (rng.random(shape) < 0.25).cumsum(axis=1).clip(max=shape[1] - 1)
    return np.take_along_axis(ar1(rng, shape, correlation), moves, axis=1)


KINDS = {
    "independent": lambda rng, shape: rng.standard_normal(shape),
    "correlated": lambda rng, shape: ar1(rng, shape, 0.9),
    "slow": lambda rng, shape: ar1(rng, shape, 0.9995),
    "anticorrelated": lambda rng, shape: ar1(rng, shape, -0.9),
    "tied": metropolis_like,
    "tied and slow": lambda rng, shape: metropolis_like(rng, shape, 0.999),
    "heavy": lambda rng, shape: rng.standard_cauchy(shape),
    "discrete": lambda rng, shape: ar1(rng, shape, 0.7).round(),
    "binary": lambda rng, shape: (ar1(rng, shape, 0.7) > 0).astype(float),
    "trend": lambda rng, shape: ar1(rng, shape, 0.5) + np.linspace(0, 50, shape[1]),
}


def arviz_tail(draws):
    """ArviZ's own quantile may round to just under a tied value, and then leave it out."""
    below = [draws <= level for level in np.quantile(draws, [0.05, 0.95])]
    return min(az.ess(indicator.astype(float), method="mean") for indicator in below)


def arviz_row(chain):
    moments = chain.mean(), chain.std(ddof=1), *np.quantile(chain, [0.05, 0.5, 0.95])
    return [*moments, az.mcse(chain[None]).item(), az.ess(chain[None]), arviz_tail(chain[None])]


def test_equal_to_r(shared):
    folder = shared / "data/diagnostics"
    chains = [pd.read_csv(folder / f"blocker.{i}.csv", comment="#") for i in (1, 2)]
    names = [name for name in chains[0] if not name.endswith("__")]
    reference = pd.read_csv(folder / "reference_posterior.csv", index_col=0)
    found = [[f([chain[name] for chain in chains]) for f in ESTIMATES] for name in names]
    expected = reference[["ess_bulk", "ess_tail", "ess_mean", "mcse_mean", "rhat_rank"]]
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-8)


@pytest.mark.parametrize("shape", [(2, 100), (3, 333), (4, 1002), (2, 30_001)])
@pytest.mark.parametrize("kind", KINDS)
def test_equal_to_arviz(kind, shape):
    x = KINDS[kind](np.random.default_rng(0), shape)
    expected = az.ess(x), arviz_tail(x), az.ess(x, method="mean"), az.mcse(x).item(), az.rhat(x)
    np.testing.assert_allclose([f(x) for f in ESTIMATES], expected, rtol=1e-10)
    rows = [arviz_row(chain) for chain in x]
    np.testing.assert_allclose(table_statistics(x), rows, rtol=1e-10, atol=1e-14)


@given(st.integers(0, 2**32), st.integers(MIN_DRAWS, 300), st.floats(-0.99, 0.999))
def test_any_length_equals_arviz(seed, length, correlation):
    x = ar1(np.random.default_rng(seed), (2, length), correlation)
    expected = az.ess(x), az.ess(x, method="mean"), az.rhat(x)
    np.testing.assert_allclose([ess_bulk(x), ess_mean(x), rhat(x)], expected, rtol=1e-10)


@pytest.mark.parametrize("length", [1000, 1001])
def test_a_rows_statistics_are_the_single_estimates(length):
    x = metropolis_like(np.random.default_rng(1), (1, length))[0]
    row = dict(zip(COLUMN_STATISTICS, table_statistics(x)[0], strict=True))
    assert [row["mcse"], row["ess_bulk"], row["ess_tail"]] == [
        mcse_mean(x),
        ess_bulk(x),
        ess_tail(x),
    ]
    assert [row["q05"], row["q50"], row["q95"]] == np.quantile(x, [0.05, 0.5, 0.95]).tolist()


def test_any_array_like_gives_the_same():
    x = (20 * ar1(np.random.default_rng(2), (3, 200), 0.5)).round()
    read_only = x.copy()
    read_only.flags.writeable = False
    forms = [x.tolist(), x.astype(int), x.astype("f4"), x.astype(">f8"), xr.DataArray(x)]
    for form in [*forms, np.asfortranarray(x), x.repeat(2, axis=1)[:, ::2], read_only]:
        assert [f(form) for f in ESTIMATES] == [f(x) for f in ESTIMATES]
    assert np.array_equal(x, read_only)


@pytest.mark.parametrize("unit", [1e-250, 1e-20, 1e250])
def test_the_unit_does_not_matter(unit):
    x = ar1(np.random.default_rng(3), 500, 0.5)
    expected = table_statistics(x)[0] * ([unit] * 6 + [1, 1])
    np.testing.assert_allclose(table_statistics(x * unit)[0], expected, rtol=1e-10)


@pytest.mark.parametrize("levels", [[0.1], [0.0, 0.0], [0.1, 0.7, -3.0]])
def test_chains_that_never_move(levels):
    x = np.outer(levels, np.ones(101))
    assert [f(x) for f in ESTIMATES] == [0, 0, 0, np.inf, np.inf]
    level = levels[0]
    assert table_statistics(x[0])[0].tolist() == [level, 0, level, level, level, np.inf, 0, 0]
    assert autocorrelation(x[0], 2).tolist() == [1, 1, 1]


def test_a_chain_nearly_always_at_its_largest_value_has_no_tail_ess():
    assert ess_tail(np.r_[0.0, np.ones(99)]) == 0


def test_rhat_of_two_equally_common_values_is_that_of_the_bulk():
    x = np.random.default_rng(4).permutation(np.arange(200) % 2).reshape(2, 100)
    assert rhat(x) == pytest.approx(az.rhat(x, method="z_scale"), rel=1e-12)


def test_rhat_of_one_chain_compares_its_halves():
    x = np.random.default_rng(5).standard_normal(1000)
    assert rhat(x) < 1.01 and rhat(np.r_[x, x + 2]) > 1.3 and rhat(np.r_[x, 5 * x]) > 1.2


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("place", [0, 10, 20])
def test_draws_that_are_not_finite(bad, place):
    x = np.random.default_rng(6).standard_normal((2, 21))
    x[1, place] = bad
    assert np.isnan([f(x) for f in ESTIMATES]).all() and np.isnan(autocorrelation(x[1], 3)).all()
    table = table_statistics(x)
    assert np.isfinite(table[0]).all() and np.isnan(table[1]).all()


@pytest.mark.parametrize("function", [*ESTIMATES, table_statistics])
@pytest.mark.parametrize(
    ("draws", "cause"),
    [
        (np.arange(MIN_DRAWS - 1), "at least"),
        (1.0, "at least"),
        (np.ones((2, 20, 20)), "shape"),
        (np.ones((0, 20)), "shape"),
        ([[1, 2], [3]], "numbers"),
        (["a"] * 20, "numbers"),
        (np.broadcast_to(0.0, 2**32), "at most"),
    ],
)
def test_bad_draws_are_refused(function, draws, cause):
    with pytest.raises(InputError, match=cause):
        function(draws)


@pytest.mark.parametrize("length", [10, 64, 1001])
def test_autocorrelation_at_every_lag(length):
    x = ar1(np.random.default_rng(7), length, 0.9)
    centred = x - x.mean()
    expected = np.correlate(centred, centred, "full")[length - 1 :] / (centred @ centred)
    np.testing.assert_allclose(autocorrelation(x, length - 1), expected, atol=1e-13)
    with pytest.raises(InputError, match="lags"):
        autocorrelation(x, length)
    with pytest.raises(InputError, match="one chain"):
        autocorrelation([x, x], 1)


def test_split_rhat():
    halves = np.random.default_rng(8).standard_normal((6, 50, 3))
    expected = [az.rhat(halves[..., i], method="identity") for i in range(2)]
    halves[..., 2] = 1
    found = split_rhat(halves.mean(axis=1), halves.var(axis=1, ddof=1), 50)
    np.testing.assert_allclose(found, [*expected, np.inf], rtol=1e-12)


def test_importing_the_package_is_cheap():
    code = "import sys, chainsweep.diagnostics; assert not {'scipy', 'numba'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_chain_that_moves_once_is_stuck_as_in_a_sweep():
    chain = np.append(np.zeros(999), 1)
    assert [size(chain) for size in (ess_bulk, ess_tail, ess_mean)] == [0, 0, 0]
    assert rhat(chain) == mcse_mean(chain) == np.inf


def test_the_cap_on_an_antithetic_chain_is_stated():
    chain = (-1) ** np.arange(1000) + 0.1 * np.random.default_rng(0).standard_normal(1000)
    with pytest.warns(UserWarning, match="capped at N log10"):
        assert ess_mean(chain) == pytest.approx(3000)


def test_draws_by_walkers_raise_a_warning_that_names_the_axes():
    with pytest.warns(UserWarning, match=r"\(chain, draw\), so these are 200 chains of 32 draws"):
        ess_bulk(np.random.default_rng(0).standard_normal((200, 32)))
