"""What a sweep checks before it samples. A sound sampler fails less than once in 10,000."""

import pytest
from support import SMALL, Quiet, run_files, sweep, write_experiment

from chainsweep.errors import InputError
from chainsweep.experiment.load import load_experiment
from chainsweep.mcmc.checks.finding import Finding
from chainsweep.store.results import Results
from chainsweep.sweep import vetting
from chainsweep.sweep.dask.inline import InlinePool
from chainsweep.sweep.plan import Plan
from chainsweep.sweep.vetting import vet

# Right only where sigma is 1, if the power is not 2. The import keeps it from being compiled.
TARGET = """
def log_density(x, sigma):
    import math
    return -0.5 * x @ x / sigma**2
def grad_log_density(x, sigma):
    import math
    return -x / sigma**{power}
"""
DRIFTING = "def propose(x, h, target, rng, drift): return x + h * rng.normal(drift, 1, len(x)), 0.0"


def said_by_vet(folder, **keys):
    plan = Plan(load_experiment(write_experiment(folder, **keys)), Results(folder / "results"))
    vet(plan.experiment.grid, plan.results, display := Quiet(), InlinePool(None, display.notify))
    return [line for line in display.said if "compiling" not in line]  # which a warm cache spares


def test_built_in_code_is_never_checked(tmp_path):
    assert said_by_vet(tmp_path, **SMALL | {"samplers": "mala"}) == []
    assert not (tmp_path / "results").exists()


def test_a_wrong_gradient_refuses_the_sweep_each_time(tmp_path):
    (tmp_path / "t.py").write_text(TARGET.format(power=1))
    keys = SMALL | {"target": {"name": "t.py", "sigma": [1, 2]}, "samplers": "mala"}
    for _ in range(2):
        with pytest.raises(InputError, match=r"t\.py at dimension 3, sigma 2 is wrong"):
            sweep(tmp_path, **keys)
    assert not run_files(tmp_path / "results")


def test_a_verdict_is_found_once_for_each_version(tmp_path):
    (tmp_path / "t.py").write_text(TARGET.format(power=2))
    keys = SMALL | {"target": {"name": "t.py", "sigma": 2}, "samplers": "mala"}
    assert "checking the gradient" in said_by_vet(tmp_path, **keys)[0]
    assert said_by_vet(tmp_path, **keys | {"seeds": 9, "h": 3, "samplers": ["rwm", "hmc"]}) == []
    (tmp_path / "t.py").write_text(TARGET.format(power="2.0"))
    assert said_by_vet(tmp_path, **keys)


@pytest.mark.slow
def test_a_sampler_that_is_not_invariant_runs_but_is_not_trusted(tmp_path):
    (tmp_path / "s.py").write_text(DRIFTING)
    keys = SMALL | {"samplers": {"name": "s.py", "drift": [0.0, 0.03]}, "h": 1, "draws": 20_000}
    assert sum("fails its check" in line for line in said_by_vet(tmp_path, **keys)) == 1
    summary = sweep(tmp_path, **keys).squeeze()
    assert (summary.status == "ok").all()
    assert summary.trusted.values.tolist() == [True, False]
    assert "not invariant" in summary.failed_check.values[1]
    assert not any("checking" in line for line in said_by_vet(tmp_path, **keys | {"h": 2}))


@pytest.mark.slow
def test_a_search_checks_a_sampler_that_raises_at_its_first_guess(tmp_path):
    (tmp_path / "s.py").write_text(
        "def propose(x, h, target, rng):\n"
        "    if h > 0.01:\n        raise ValueError('too far')\n"
        "    return x + h**0.5 * rng.normal(0.1, 1, len(x)), 0.0\n"
    )
    target = {"name": "gaussian", "precision": 1000}
    summary = sweep(tmp_path, **SMALL | {"target": target, "samplers": "s.py", "h": "search"})
    assert "not invariant" in summary["failed_check"].item()


def test_a_skipped_check_is_shown_and_tried_again(tmp_path, monkeypatch):
    (tmp_path / "t.py").write_text(TARGET.format(power=2))
    keys = SMALL | {"target": {"name": "t.py", "sigma": 2}, "samplers": "mala", "draws": 50}
    with monkeypatch.context() as patch:
        patch.setattr(vetting, "examine_target", lambda *_: Finding("skipped", "it was busy"))
        skipped = sweep(tmp_path, **keys).skipped_check
    assert (skipped == "The gradient of t.py at dimension 3 was not checked: it was busy.").all()
    assert (sweep(tmp_path, **keys).skipped_check == "").all()
    assert said_by_vet(tmp_path, **keys) == []


@pytest.mark.slow
@pytest.mark.parametrize("hangs", [False, True])
def test_only_a_call_that_hangs_ends_a_check(tmp_path, monkeypatch, hangs):
    """Without the hang, the sampler's sleep makes its check last several times the limit."""
    (tmp_path / "s.py").write_text(
        "import time\ndef propose(x, h, target, rng):\n"
        f"    while {hangs} and h > 2: time.sleep(0.01)\n"
        "    if rng.random() < 0.005: time.sleep(0.03)\n"
        "    return x + h**0.5 * rng.normal(size=len(x)), 0.0\n"
    )
    monkeypatch.setattr(vetting, "SILENT_SECONDS", 1.0 if hangs else 4.0)
    said = said_by_vet(tmp_path, **SMALL | {"samplers": "s.py", "h": 1, "dimension": 2})
    assert ("was not checked" if hangs else "It would have seen a mean") in " ".join(said)
