"""Real sweeps that look healthy and are not, and what the answer says of each.

A sound cell passes some twenty checks at 4 standard errors, so chance fails one in 1,000.
"""

import numpy as np
import pytest
from support import sweep

from chainsweep import open_trace
from chainsweep.diagnostics import ess_mean
from chainsweep.report.terminal import plain_answer

TWO_MODES = """
import numpy as np
def log_density(x):
    return np.logaddexp(-0.5 * (x[0] - 9) ** 2, -0.5 * (x[0] + 9) ** 2)
def draw(dimension, rng):
    return rng.standard_normal(1) + rng.choice([-9, 9])
"""
MIRRORING = """
def propose(x, h, target, rng):
    return (x + rng.standard_normal(1)) * (1 if rng.random() < 0.5 else -1), 0.0
"""
NORMAL = """
import numpy as np
def log_density(x, nan_from):
    return -0.5 * np.sum(x * x) + 0 * np.sqrt(nan_from - x[0])
def grad_log_density(x):
    return -x
def monitor(x, nan_from):
    return {"root": np.sqrt(x[0] + nan_from - 97), "one": np.sin(x[0]) ** 2 + np.cos(x[0]) ** 2}
"""
QUICK = {"seeds": 4, "burn_in": 1000, "draws": 5000}


def said(summary):
    return " ".join(plain_answer(summary).split())


def test_ess_is_that_of_the_slowest_coordinate_recorded_or_not(tmp_path):
    """The two estimates of one coordinate's ESS from the same draws differ by about 10%."""
    target = {"name": "gaussian", "precision": [1, 0.05, *[1] * 28]}
    samplers = ["mala", {"name": "mala", "label": "all", "record": {"coordinates": "all"}}]
    keys = {"h": 0.8, "burn_in": 1000, "draws": 10_000, "record": {"coordinates": 2}}
    summary = sweep(tmp_path, target=target, samplers=samplers, **keys).squeeze()
    slow = open_trace(tmp_path / "results/trial", sampler="all")["posterior/x"].values[..., 1]
    truth = sum(map(ess_mean, slow))
    few = summary.sel(sampler="mala")
    assert few["ess_bulk"].min() > 10 * truth / 4
    for found in few["ess"].sum(), few["total_ess"], 40_000 * few["mean_ess_per_step"]:
        assert found == pytest.approx(truth, rel=0.35)
    assert "for coordinate 1" in few["trust_reason"].item()
    assert "the scales differ, coordinate 1 being" in few["trust_remedy"].item()


@pytest.mark.slow
def test_exact_draws_expose_a_missed_mode_that_lp_cannot(tmp_path):
    (tmp_path / "modes.py").write_text(TWO_MODES)
    (tmp_path / "mirror.py").write_text(MIRRORING)
    keys = {"target": "modes.py", "dimension": 1, "h": 2, "start": 9}
    summary = sweep(tmp_path, samplers=["rwm", "mirror.py"], **keys, **QUICK)
    assert abs(summary["lp_z"]).max() < 4
    assert summary["trusted"].values.ravel().tolist() == [False, True]
    assert "the mean of x[0]" in summary["trust_reason"][0].item()
    assert "All seeds shared one start" in said(summary)


def test_nans_cost_trust_only_where_there_is_mass_to_lose(tmp_path):
    (tmp_path / "normal.py").write_text(NORMAL.replace("def monitor", "def unused"))
    target = {"name": "normal.py", "nan_from": [1.5, 6]}
    summary = sweep(tmp_path, target=target, samplers="rwm", dimension=1, h=9, start=0, **QUICK)
    near, far = (summary.sel(nan_from=edge).squeeze() for edge in (1.5, 6))
    assert far["nan_count"].sum() > 100
    assert far["trusted"]
    assert "may be cutting off mass: beginning at x[0] = 1.5" in near["trust_reason"].item()
    assert "proposals of rwm gave NaN" in said(summary)


@pytest.mark.slow
def test_a_nan_monitor_is_named_and_a_constant_one_ignored(tmp_path):
    (tmp_path / "normal.py").write_text(NORMAL)
    target = {"name": "normal.py", "nan_from": [99, 200]}
    summary = sweep(tmp_path, target=target, samplers="rwm", dimension=1, h=6, **QUICK).squeeze()
    assert summary["trusted"].values.tolist() == [False, True]
    assert "`root` is NaN" in summary["trust_reason"][0].item()
    assert (summary["total_ess"] > 2000).all()


def test_divergences_are_counted_stored_and_held_against_a_cell(tmp_path):
    """The leapfrog is stable on a standard normal up to h = 4, and beyond it errors grow."""
    hmc = {"name": "hmc", "steps": 4}
    keys = {"dimension": 1, "h": [1.5, 5], "start": "stationary"}
    summary = sweep(tmp_path, target="gaussian", samplers=hmc, **keys, **QUICK)
    stable, unstable = (summary.sel(h=h).squeeze() for h in (1.5, 5))
    diverging = open_trace(tmp_path / "results/trial", h=5)["sample_stats/diverging"]
    assert diverging.dtype == bool
    assert diverging.sum("draw").values.tolist() == unstable["divergences"].values.tolist()
    assert stable["trusted"] and not stable["divergences"].any()
    assert "of the steps diverged" in unstable["trust_reason"].item()
    assert "steps of hmc diverged" in said(summary)


def test_a_gradient_costs_every_sampler_two_calls(tmp_path):
    samplers = ["rwm", "mala", {"name": "hmc", "steps": 1}]
    keys = {"dimension": 2, "h": 1, "seeds": 1, "burn_in": 300, "draws": 2000}
    summary = sweep(tmp_path, target="gaussian", samplers=samplers, **keys).squeeze()
    np.testing.assert_allclose(summary["ess"] / summary["ess_per_call"], [2000, 4000, 4000])
    np.testing.assert_allclose(summary["ess"] / summary["ess_per_gradient"], [np.nan, 2000, 2000])
    assert summary["burn_in_calls"].values.tolist() == [300, 600, 600]
    assert summary["burn_in_gradients"].values.tolist() == [0, 300, 300]
    assert (summary["burn_in_seconds"] > 0).all()


@pytest.mark.slow
@pytest.mark.parametrize("sampler", ["hmc", "nuts"])
def test_a_path_that_meets_a_nan_density_has_not_diverged(tmp_path, sampler):
    (tmp_path / "normal.py").write_text(NORMAL.replace("def monitor", "def unused"))
    target = {"name": "normal.py", "nan_from": 2}
    summary = sweep(tmp_path, target=target, samplers=sampler, dimension=1, h=1, start=0, **QUICK)
    assert (summary["nan_count"] > 0).all()
    assert not summary["divergences"].any()


FAULTY = """
import numpy as np
dimension = 2
def log_density(x, offset, fault):
    lp = offset - x @ x / 2
    if fault == 1 and abs(x[0] - 400) > 1:
        return lp - 1e9
    if fault == 2:
        lp += np.log(np.exp(709 + x[1])) - 709 - x[1]
    return lp if np.isfinite(lp) else -np.inf
"""


@pytest.mark.slow
def test_plateaus_and_hidden_walls_are_named_whatever_constant_is_added(tmp_path):
    (tmp_path / "model.py").write_text(FAULTY)
    target = {"name": "model.py", "offset": [-1e4, 0, 1e4], "fault": [0, 1, 2]}
    summary = sweep(tmp_path, target=target, samplers="rwm", h=2.5, start=0, **QUICK).squeeze()
    sound, plateau, wall = (summary["trust_reason"].sel(fault=k).values for k in range(3))
    assert not any(sound)
    assert all("4 of 4 seeds sit on a plateau" in reason for reason in plateau)
    assert all("overflow encountered in exp" in reason and "line 9" in reason for reason in wall)


HIERARCHY = """
import numpy as np
parameters = {"rest": {"shape": 300}, "effects": {"shape": 6}, "spread": {"lower": 0}}
def log_density(rest, effects, spread):
    prior = -spread / 3 - 6 * np.log(spread) - effects @ effects / (2 * spread**2)
    return prior - np.sum((effects - np.linspace(-2, 2, 6)) ** 2) / 18 - rest @ rest / 2
"""


@pytest.mark.slow
def test_a_funnel_is_named_among_unrelated_parameters(tmp_path):
    (tmp_path / "model.py").write_text(HIERARCHY)
    summary = sweep(tmp_path, target="model.py", samplers="nuts", burn_in=500, draws=1500)
    assert not summary["trusted"].item()
    assert "has a funnel in spread" in summary["trust_remedy"].item()


SHORT_CHAINS = """
def sample(x, burn_in, draws, target, rng, keep, chains=300):
    states = [x + 2 * rng.standard_normal((chains, len(x)))]
    for _ in range(burn_in + draws):
        noise = rng.standard_normal((chains, len(x)))
        states.append(keep * states[-1] + (1 - keep**2) ** 0.5 * noise)
    return states[-draws:]
"""


@pytest.mark.parametrize("draws", [10, 50])
def test_many_short_chains_are_trusted_once_they_have_forgotten_their_starts(tmp_path, draws):
    (tmp_path / "short.py").write_text(SHORT_CHAINS)
    keys = {"dimension": 2, "start": 0, "burn_in": 40, "draws": draws}
    sampler = {"name": "short.py", "keep": [0.6, 0.999]}
    summary = sweep(tmp_path, target="gaussian", samplers=sampler, **keys).squeeze()
    assert summary["trusted"].values.tolist() == [True, False]
    assert summary["total_ess"][1] < 40
