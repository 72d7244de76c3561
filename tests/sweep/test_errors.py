"""Equal budgets, and errors against the truth, through whole sweeps."""

import numpy as np
import pytest
from scipy import stats
from support import sweep

from chainsweep import open_trace
from chainsweep.store import runs

pytestmark = pytest.mark.slow

PRECISION = np.array([0.5, 1.0, 3.0, 9.0])
KEYS = {"target": {"name": "gaussian", "precision": PRECISION.tolist()}, "burn_in": 200}
KEYS |= {"samplers": "rwm", "h": 0.3, "seeds": 2, "criteria": []}


def by_hand(x, variance=1 / PRECISION, mean=0):
    """The squared error after each draw of a normal."""
    counts, x = np.arange(1, len(x) + 1)[:, None], x - mean
    first, second = x.cumsum(0) / counts, (x * x).cumsum(0) / counts - variance
    return np.maximum(first**2 / variance, second**2 / (2 * variance**2)).max(axis=1)


def test_every_run_gets_the_budget_and_its_error_is_placed_at_its_true_cost(tmp_path, monkeypatch):
    monkeypatch.setattr(runs, "PIECE_ENTRIES", 600)
    samplers = ["rwm", "mala", {"name": "nuts", "h": "auto"}]
    summary = sweep(tmp_path, **KEYS | {"samplers": samplers, "budget": {"gradients": 5000}})
    summary = summary.squeeze(["dimension", "h"])
    assert (summary["budget"] == 10_000).all()
    assert summary["cost"][-1] == 10_000
    assert summary["draws_made"].sel(sampler=["rwm", "mala"]).values.tolist() == [
        [10_000] * 2,
        [5000] * 2,
    ]
    lengths = summary["draws_made"].sel(sampler="nuts").values
    assert lengths[0] != lengths[1]
    for seed in range(2):
        run = summary.sel(sampler="nuts", seed=seed)
        trace = open_trace(tmp_path / "results/trial", sampler="nuts", seed=seed)
        calls = 2 * trace["sample_stats/n_steps"].values[0].cumsum()
        assert len(calls) == lengths[seed]
        assert calls[-2] < 10_000 <= calls[-1] == 2 * run["gradient_calls"]
        expected = by_hand(trace["posterior/x"].values[0])[np.searchsorted(calls, run["cost"])]
        np.testing.assert_allclose(run["squared_error"], expected, rtol=1e-7)
        assert run["ess_per_step"] == run["ess"] / lengths[seed]
    both = open_trace(tmp_path / "results/trial", sampler="nuts")
    assert both["posterior/x"].shape == (2, min(lengths), 4)
    assert summary["trusted"].sel(sampler="nuts")


def test_the_error_takes_in_every_step_and_coordinate_whatever_is_recorded(tmp_path):
    whole = sweep(tmp_path, **KEYS, draws=3000)["squared_error"].squeeze()
    x = open_trace(tmp_path / "results/trial", seed=1)["posterior/x"].values[0]
    np.testing.assert_allclose(whole[1], by_hand(x)[whole["cost"] - 1], rtol=1e-7)
    part = sweep(tmp_path, **KEYS, draws=3000, record={"coordinates": 1, "thin": 9})
    np.testing.assert_array_equal(part["squared_error"].squeeze(), whole)


def test_a_reference_replaces_the_exact_truth_and_reruns_nothing(tmp_path):
    def judged_by(shift, more=""):
        rows = (
            f"x[{k}],{shift * sd},{sd}{more and ',' + more}" for k, sd in enumerate(PRECISION**-0.5)
        )
        (tmp_path / "truth.csv").write_text("\n".join([f"name,mean,sd{more and ',ess'}", *rows]))
        return sweep(tmp_path, **keys, reference="truth.csv").squeeze(["sampler", "dimension", "h"])

    keys = KEYS | {"draws": 200_000, "seeds": 4}
    exact = sweep(tmp_path, **keys).squeeze(["sampler", "dimension", "h"])
    same = judged_by(0)
    assert (exact["truth"], same["truth"]) == ("exact moments", "reference")
    np.testing.assert_array_equal(same["seconds"], exact["seconds"])
    np.testing.assert_allclose(same["squared_error"], exact["squared_error"], rtol=1e-7)
    assert same["trusted"]
    assert not same["truth_too_rough"]
    assert judged_by(0, "500")["truth_too_rough"]

    rough = judged_by(0.12)  # which it does not own up to
    assert rough["calls_to_low_error"] == np.inf
    assert rough["trusted"]
    assert rough["truth_too_rough"]
    assert not judged_by(0.5)["trusted"]


def test_reference_draws_are_as_good_as_their_ess(tmp_path):
    draws = np.random.default_rng(0).normal(size=(20_000, 4)) * PRECISION**-0.5
    for rough, rows in (False, draws), (True, draws[:400].repeat(50, axis=0)):
        np.savez(tmp_path / "truth.npz", x=rows)
        summary = sweep(tmp_path, **KEYS, draws=500, reference="truth.npz")
        assert summary["truth_too_rough"].item() is rough


def test_a_budget_that_pays_for_too_few_draws_fails_by_name(tmp_path):
    keys = KEYS | {"samplers": {"name": "hmc", "steps": 50}, "budget": {"gradients": 60}}
    assert "raise `budget`" in sweep(tmp_path, **keys)["error"].values.flat[0]


INDEPENDENT = """
def transition(x, state, h, target, rng):
    y = {spread} * rng.standard_normal(len(x))
    target.log_density(y)
    return y, state
"""


def test_independent_draws_reach_low_error_when_the_closed_form_says(tmp_path):
    """With n draws, 2d errors are nearly N(0, 1/n), so the median of the largest square is known.

    The median over 200 seeds is good to 3%. Costs are 12% apart and the first one past the crossing
    is taken, so a false alarm needs about four standard errors: once in 10,000.
    """
    for name, spread in ("exact", 1), ("wide", 1.08):
        (tmp_path / f"{name}.py").write_text(INDEPENDENT.format(spread=spread))
    keys = {"target": "gaussian", "dimension": 20, "samplers": ["exact.py", "wide.py"]}
    keys |= {"seeds": 200, "burn_in": 0, "budget": {"calls": 2000}, "criteria": []}
    summary = sweep(tmp_path, **keys, record={"coordinates": 2}).squeeze(["dimension", "h"])
    expected = stats.chi2.ppf(0.5 ** (1 / 40), 1) / 0.01
    exact, wide = summary.sel(sampler="exact"), summary.sel(sampler="wide")
    assert 0.88 * expected < exact["calls_to_low_error"] < 1.26 * expected
    assert exact["calls_to_low_error_low"] < 1.13 * expected
    assert exact["calls_to_low_error_high"] > expected
    assert wide["calls_to_low_error"] == np.inf
    assert abs(wide["squared_bias"] - (1.08**2 - 1) ** 2 / 2) < 4 * wide["squared_bias_se"]
