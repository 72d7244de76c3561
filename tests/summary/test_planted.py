"""Real chains that are bad in known ways, each beside a good one where it can have one.

The good cells pass some twenty checks at 4 standard errors, so chance fails one in 1,000 files.
"""

import pytest
from summary.invented import as_repeated_sweeps
from support import sweep

from chainsweep.sweep import driver

pytestmark = pytest.mark.slow

# It leaves N(0, 1.21 I) invariant, and draws from it independently.
TOO_WIDE = """
def transition(x, state, h, target, rng):
    y = 1.1 * rng.standard_normal(len(x))
    target.log_density(y)
    return y, state
"""
BARE_GAUSSIAN = """
def log_density(x):
    return -0.5 * (x * x).sum()
"""
# Its loop's length depends on x, so it has no automatic gradient.
UNTRACEABLE_GAUSSIAN = """
def log_density(x):
    return -0.5 * sum([x[k] ** 2 for k in range(len(x) + 0 * int(x[0]))])
"""
USUAL = {"target": "gaussian", "dimension": 4, "h": 1, "seeds": 4, "burn_in": 500, "draws": 5000}


def reasons(summary):
    return summary["trust_reason"].values.ravel().tolist()


def test_a_stuck_chain(tmp_path):
    summary = sweep(tmp_path, samplers="rwm", **USUAL | {"h": [1, 1e4]})
    assert reasons(summary) == ["", "4 of 4 seeds stuck"]
    assert summary["best_h"] == 1


def test_a_chain_still_in_its_transient(tmp_path):
    """The transient is so small a part of the draws that ESS and R-hat miss it."""
    samplers = ["rwm", {"name": "rwm", "label": "early", "burn_in": 0}]
    summary = sweep(tmp_path, samplers=samplers, **USUAL | {"draws": 20_000})
    assert (summary["rhat"] < 1.05).all()
    assert reasons(summary)[0] == ""
    assert "had not settled" in reasons(summary)[1]


def test_one_slow_coordinate_that_is_not_recorded(tmp_path):
    target = {"name": "gaussian", "precision": [1] * 9 + [1e-6]}
    keys = {"target": target, "dimension": 10, "h": 0.5, "record": {"coordinates": [0, 1]}}
    summary = sweep(tmp_path, samplers="rwm", start=0, **USUAL | keys | {"draws": 20_000})
    assert "split R-hat" in reasons(summary)[0]
    assert "at coordinate 9" in reasons(summary)[0]
    assert (summary["rhat"] < 1.05).all()
    assert summary["best_h"].isnull()


@pytest.fixture
def unvetted(monkeypatch):
    """The check before a sweep would catch these kernels first. Here the draws must."""
    monkeypatch.setattr(driver, "vet", lambda grid, *_: [""] * len(grid.setups))


def test_a_lone_wrong_kernel_is_caught_by_the_gradient(tmp_path, unvetted):
    (tmp_path / "wide.py").write_text(TOO_WIDE)
    (tmp_path / "bare.py").write_text(BARE_GAUSSIAN)
    summary = sweep(tmp_path, samplers="wide.py", **USUAL | {"target": "bare.py"})
    assert "do not fit the density's gradient" in reasons(summary)[0]


@pytest.mark.parametrize("exact_draws", [True, False])
def test_a_wrong_kernel_that_mixes_fast(tmp_path, unvetted, exact_draws):
    (tmp_path / "wide.py").write_text(TOO_WIDE)
    (tmp_path / "bare.py").write_text(UNTRACEABLE_GAUSSIAN)
    target = "gaussian" if exact_draws else "bare.py"
    summary = sweep(tmp_path, samplers=["rwm", "wide.py"], **USUAL | {"target": target}).squeeze()
    assert summary["total_ess"][1] > 5 * summary["total_ess"][0]
    assert summary["rhat"][1] < 1.01
    assert summary["trusted"].values.tolist() == [exact_draws, False]
    assert ("from exact" if exact_draws else "disagrees with rwm") in reasons(summary)[1]
    assert summary["rank"][1].isnull()


def test_the_independence_sampler_on_the_cauchy_over_many_sweeps(tmp_path):
    """Its normal proposals never reach the tails. Most sweeps pass ESS, and R-hat is waived."""
    keys = USUAL | {"target": "cauchy", "dimension": 1, "draws": 10_000, "seeds": 400}
    summary = sweep(tmp_path, samplers=[{"name": "imh", "proposal": "normal"}], **keys)
    summary["rhat"][...] = summary["rhat_all"][...] = 1
    for seeds in 2, 4:
        sweeps = as_repeated_sweeps(summary, seeds)
        assert (sweeps["total_ess"] >= 400).mean() > 0.5
        assert not sweeps["trusted"].any()
