"""When a chain shows compiled code to be wrong, all its problem's runs take the next route."""

import pytest
from support import sweep, write_experiment

import chainsweep
from chainsweep.errors import InputError
from chainsweep.experiment.load import load_experiment
from chainsweep.store.results import Results
from chainsweep.sweep import vetting
from chainsweep.sweep.plan import Plan

# The tracer's stand-ins are not NumPy's arrays, so only Python has this penalty.
HIDDEN = """
def log_density(x):
    return -1e9 if x.__class__.__name__ == "ndarray" and x[0] > {edge} else -x @ x / 2
"""
KEYS = {"target": "t.py", "samplers": "rwm", "dimension": 1, "start": 0, "seeds": 2}
KEYS |= {"burn_in": 0, "draws": 500, "h": [1e-6, 4]}  # only the long steps reach the edge


@pytest.fixture
def study(tmp_path, monkeypatch):
    """Make a folder with the model, in which no check comes before the runs."""
    monkeypatch.setattr(vetting, "targets_to_check", lambda grid: [])

    def made(name, edge=2):
        (folder := tmp_path / name).mkdir(exist_ok=True)
        (folder / "t.py").write_text(HIDDEN.format(edge=edge))
        return folder

    return made


def plan_of(folder):
    file = write_experiment(folder, **KEYS)
    return Plan(load_experiment(file), Results(folder / "results")).refresh()


def test_earlier_runs_are_made_again_and_the_fallback_is_remembered(study):
    folder = study("grown")
    assert sweep(folder, **KEYS | {"h": 1e-6}).compiled_by.item() == "tracer"
    grown = sweep(folder, **KEYS)
    assert grown.compiled_by.item() == "python"
    assert (grown.compiled == 0).all()
    assert (
        chainsweep.open_trace(folder / "results/trial", sampler="rwm", h=4).posterior.x.max() <= 2
    )
    assert plan_of(folder).is_settled

    fresh = sweep(study("fresh"), **KEYS)
    assert fresh.run_id.equals(grown.run_id)
    assert fresh.posterior_mean.equals(grown.posterior_mean)

    # The recording is the same, but these runs were made by the source.
    assert not {*plan_of(study("grown", edge=1)).stamps} & {*grown.run_id.values.flat}


@pytest.mark.slow
def test_no_stored_run_stands_in_once_the_gradient_is_lost(study):
    folder, keys = study("lost"), KEYS | {"samplers": "mala"}
    assert (sweep(folder, **keys | {"h": 1e-6}).status == "ok").all()
    summary = sweep(folder, **keys | {"h": [1e-6, 2]})
    assert (summary.status == "failed").all()
    assert all("no automatic gradient" in error for error in summary.error.values.flat)


def test_a_gradient_that_is_lost_before_sampling_refuses_the_sweep(tmp_path):
    (tmp_path / "t.py").write_text(HIDDEN.format(edge=-9))
    with pytest.raises(InputError, match=r"mala needs a gradient.*Python gives -1e\+09.*line 3"):
        sweep(tmp_path, **KEYS | {"samplers": "mala"})
