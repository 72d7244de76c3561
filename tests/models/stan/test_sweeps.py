"""A Stan program in a sweep is as any other model."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, chainsweep, stored, sweep, sweep_file, write_experiment

from chainsweep import open_summary, open_trace
from chainsweep.compiler.recording import record
from chainsweep.mcmc.chain import runner
from chainsweep.models.stan import loading
from chainsweep.store.checkpoints import Checkpoints
from chainsweep.sweep import job

pytestmark = pytest.mark.slow

NORMAL = """
    parameters { vector[2] v; }
    model { v ~ normal([1, -1], 1); }
    generated quantities { real z = normal_rng(v[1], 1); }
"""
SHORT = {"samplers": "nuts", "seeds": 2, "burn_in": 300, "draws": 1000}


def test_a_users_sampler_runs_on_stanli_with_no_python_in_a_step(program, untraced, tmp_path):
    shutil.copy(ROOT / "config/examples/tamed_mala.py", tmp_path)
    (tmp_path / "truth.csv").write_text("name,mean,sd\nv[1],1,1\nv[2],-1,1\n")
    keys = {"samplers": {"name": "tamed_mala.py", "h": 1.5}, "draws": 5000}
    summary = sweep(tmp_path, **SHORT | keys, target=program(NORMAL), reference="truth.csv")
    assert (summary.compiled == 1).all() and summary.compiled_by == "stanli"
    assert summary.trusted
    (tmp_path / "truth.csv").write_text("name,mean,sd\nv[1],-1,1\nv[2],1,1\n")
    assert not sweep_file(tmp_path / "trial.yaml", tmp_path / "results").trusted


def test_a_resumed_chain_has_the_same_generated_quantities(program, tmp_path, monkeypatch):
    def save_and_stop(checkpoints, position, parts):
        save(checkpoints, position, parts)
        raise KeyboardInterrupt

    keys, save = SHORT | {"target": program(NORMAL), "seeds": 1}, Checkpoints.save
    sweep(tmp_path, **keys)
    expected = stored("results")
    shutil.rmtree("results")
    with monkeypatch.context() as patch:
        patch.setattr(runner, "BLOCK_SECONDS", 1e-3)
        patch.setattr(job, "CHECKPOINT_SECONDS", 0)
        patch.setattr(job, "CHECKPOINT_SHARE", np.inf)
        patch.setattr(Checkpoints, "save", save_and_stop)
        folders = Path("results/partial")
        while all(Checkpoints(each).position() <= 300 for each in folders.glob("*")):
            with pytest.raises(KeyboardInterrupt):
                sweep(tmp_path, **keys)
    sweep(tmp_path, **keys)
    assert stored("results") == expected


@pytest.mark.parametrize(
    "error",
    [lambda x: 0.01 * x[1], lambda x: np.where(x[0] > 2.5, 1.0, 0.0)],
    ids=["early", "late"],
)
def test_a_wrong_translation_gives_way_to_stanli(program, tmp_path, monkeypatch, error):
    def draws(recording):
        monkeypatch.setattr(loading, "_recorded", lambda program: recording)
        assert sweep(tmp_path, **SHORT, target=program(NORMAL)).compiled_by == "stanli"
        return open_trace("results/trial")["posterior/v"].values

    def density(x):
        return -0.5 * np.sum((x - np.array([1, -1])) ** 2) + error(x)

    wrong = record(density, 2, lambda names: names["__name__"] != __name__)
    assert np.array_equal(draws(wrong), draws("it is not translated"))


def test_workers_run_it_and_an_export_holds_all_that_it_needs(program, tmp_path):
    program("real f(real a) { return -square(a) / 2; }", "study/f.stan")
    code = "functions {\n#include f.stan\n} data { vector[2] y; } parameters { real mu; }"
    program(code + "model { target += f(mu); y ~ normal(mu, 1); }", "study/m.stan")
    program("y\n1\n2", "study/d.csv")
    program(NORMAL, "study/unused.stan")
    write_experiment("study", **SHORT, target={"name": "m.stan", "data": "d.csv"})
    for arguments in ("run", "--workers=1"), ("export", "--output=../sent.zip"):
        done = chainsweep(*arguments, "trial.yaml", cwd="study")
        assert done.returncode == 0, done.stderr
    assert open_summary("study/results/trial").trusted
    shutil.rmtree("study")
    shutil.unpack_archive("sent.zip")
    assert {file.name for file in Path("sent").rglob("*.stan")} == {"f.stan", "m.stan"}
    assert "stanli==" in Path("sent/requirements.txt").read_text()
    done = chainsweep("run", "trial.yaml", "--workers=0", cwd="sent")
    assert "These numbers match the exported ones" in done.stdout
