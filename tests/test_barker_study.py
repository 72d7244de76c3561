"""The study of the Barker proposal, run as a user would, shows what the manual says."""

import numpy as np
import pytest
import xarray as xr
from scipy import stats
from support import ROOT, chainsweep

from chainsweep.mcmc.targets.independent import SkewNormal

FILE = ROOT / "config/examples/barker.yaml"
SCENARIOS = ["one small scale", "random scales", "hyperbolic", "skew_normal"]


@pytest.fixture(scope="module")
def summary(tmp_path_factory):
    folder = tmp_path_factory.mktemp("barker")
    done = chainsweep("run", FILE, "--workers", 0, cwd=folder)
    assert done.returncode == 0, done.stderr
    assert (folder / "results/barker/report.html").exists()
    return xr.load_dataset(folder / "results/barker/summary.zarr", engine="zarr")


def jumps(summary, scale):
    narrow = summary.esjd.sel(dimension=20, target=f"narrow(first_scale={scale})")
    return narrow.sel(sampler=["rwm", "mala", "barker"]).mean("seed")


def stationary_jump(sampler, h, scale):
    """The mean squared jump of one step from each of many exact draws, in plain NumPy."""
    rng, sd = np.random.default_rng(0), np.r_[scale, np.ones(19)]
    x, jump = rng.normal(0, sd, (60_000, 20)), rng.normal(0, h**0.5, (60_000, 20))
    slope = -x / sd**2
    if sampler == "mala":
        jump += h / 2 * slope
    if sampler == "barker":
        jump *= np.where(rng.logistic(size=x.shape) < slope * jump, 1, -1)
    new_slope = -(x + jump) / sd**2
    terms = ((x + jump) * new_slope - x * slope) / 2
    if sampler == "mala":
        terms += ((jump - h / 2 * slope) ** 2 - (jump + h / 2 * new_slope) ** 2) / (2 * h)
    if sampler == "barker":
        terms += np.logaddexp(0, -slope * jump) - np.logaddexp(0, new_slope * jump)
    return np.mean(np.exp(np.minimum(terms.sum(axis=1), 0)) * (jump**2).sum(axis=1))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sampler", "h", "scale"),
    [
        *((sampler, h, 0.01) for sampler in ("rwm", "barker") for h in (1e-4, 1e-3, 0.01, 0.1)),
        ("mala", 1e-4, 0.01),
        ("mala", 0.01, 0.1),
        ("mala", 1, 1.0),
        ("barker", 1, 1.0),
    ],
)
def test_jump_distances_are_those_of_independent_steps(summary, sampler, h, scale):
    """Each side rests on over 1,500 moves, so 15% is five standard errors. False alarms: 1e-5."""
    found = jumps(summary, scale).sel(sampler=sampler, h=h)
    assert found.item() == pytest.approx(stationary_jump(sampler, h, scale), rel=0.15)


@pytest.mark.slow
def test_a_step_size_that_is_too_large_stops_mala_but_not_barker(summary):
    rwm, mala, barker = jumps(summary, 0.01).sel(h=[0.01, 0.1])
    assert (barker > rwm).all()
    assert (rwm > 10 * mala).all()


@pytest.mark.slow
def test_a_narrow_coordinate_costs_mala_most(summary):
    even, uneven = (jumps(summary, scale).max("h").values for scale in (1.0, 0.01))
    rwm, mala, barker = even / uneven
    assert even[1] > even[2] > 5 * even[0]
    assert uneven[2] > 2 * uneven[0]
    assert mala > 20 * max(rwm, barker)


@pytest.mark.slow
def test_gradient_samplers_learn_the_scales_long_before_the_random_walk(summary):
    errors = summary.final_squared_error.sel(dimension=100, target=SCENARIOS).isel(h=0)
    rwm, mala, barker = (errors.sel(sampler=f"adaptive {at}") for at in ("rwm", "mala", "barker"))
    assert (np.maximum(mala, barker) < np.minimum(0.2, rwm / 3)).all()
    assert (mala < 2 * barker).all()


@pytest.mark.slow
def test_the_adapted_chains_find_scipys_means(summary):
    """Four means are allowed five standard errors. False alarms: under 1e-5."""
    cells = summary.sel(dimension=100, target="skew_normal").isel(h=0)
    for sampler in "adaptive mala", "adaptive barker":
        cell = cells.sel(sampler=sampler)
        scales = SkewNormal(dimension=100, scale_spread=1).scales()
        exact = stats.skewnorm(4).mean() * scales[cell.coordinate_index.values.astype(int)]
        error = np.sqrt((cell.mcse**2).mean("seed") / cell.sizes["seed"])
        assert (abs(cell.posterior_mean.mean("seed") - exact) < 5 * error).all()
