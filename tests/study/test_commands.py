"""A study by the user's route: its files, its reuse, its interruptions and its refusals."""

import re
import signal
import subprocess
import zipfile

import numpy as np
import pandas as pd
import pytest
from pipeline.sweeps import until
from studying import NORMAL, SHORT, assert_same_fits, study
from support import COMMAND, run_files, write_experiment

import chainsweep
from chainsweep.errors import ChainError, InputError, StoreError
from chainsweep.experiment.simulation import TRUTH, stream
from chainsweep.store.checkpoints import Checkpoints
from chainsweep.store.manifests import read_manifest
from chainsweep.sweep import job


@pytest.fixture
def keys(write):
    write("normal.py", NORMAL)
    return SHORT | {"target": {"name": "normal.py", "n": [2, 20]}, "replicates": 20}


def test_more_replicates_rerun_nothing_and_any_can_be_opened(command, tmp_path, keys, write):
    folder = tmp_path / "results/trial"
    write_experiment(tmp_path, **keys)
    assert "40 fits to do, 0 reused" in command("sample", "trial.yaml", "--workers=0")
    write_experiment(tmp_path, **keys | {"replicates": 30})
    said = command("run", "trial.yaml", "--workers=0")
    assert "20 fits to do, 40 reused" in said and "All 60 fits finished" in said
    assert "0 fits to do, 60 reused" in command("run", "trial.yaml")
    assert "60 done, 0 pending, 0 failed" in command("status", "trial.yaml")
    assert "0 files" in command("gc") and len(run_files(folder.parent)) == 2

    summary = chainsweep.open_summary(folder)
    assert summary.calibrated.dtype == bool and summary.level.values.tolist() == [
        0.5,
        0.8,
        0.9,
        0.95,
    ]
    assert len(pd.read_csv(folder / "runs.csv")) == 60
    table = pd.read_csv(folder / "tables/performance.csv")
    np.testing.assert_allclose(table["RMSE"], summary.rmse.values.ravel())
    assert r"\toprule" in (folder / "tables/performance.tex").read_text()
    figures = {"calibration", "coverage", "estimates", "power"}
    assert {file.stem for file in folder.glob("figures/*.pdf")} == figures
    for plot in "calibration", "coverage", "estimates", "performance":
        assert getattr(chainsweep.plots, plot)(summary.sel(sampler="nuts")).lines

    trace, fit = chainsweep.open_trace(folder, n=20, replicate=25), summary.sel(n=20, replicate=25)
    assert trace["posterior"]["mu"].mean() == pytest.approx(fit.posterior_mean.item(), rel=1e-12)
    assert trace["observed_data"]["y"].shape == (20,)
    with pytest.raises(InputError, match="replicate: give the number"):
        chainsweep.open_trace(folder, n=20, replicate=30)

    run_files(folder.parent)[0].write_bytes(b"damaged")
    assert "1 damaged" in command("verify", "trial.yaml", status=1)
    assert "30 fits to do, 30 reused" in command("sample", "trial.yaml", "--workers=0")
    command("aggregate", "trial.yaml")
    assert_same_fits(chainsweep.open_summary(folder), summary)

    write("normal.py", NORMAL.replace("rng.normal(mu, 1, n)", "rng.normal(mu, 2, n)"))
    assert "0 done, 60 pending" in command("status", "trial.yaml")
    with pytest.raises(StoreError, match="has changed since"):
        chainsweep.open_trace(folder, n=20, replicate=25)


def test_a_replicate_depends_on_its_number_alone(tmp_path, keys):
    whole = study(tmp_path, **keys)
    target = {"name": str(tmp_path / "normal.py"), "n": 20}
    some = study(tmp_path / "other", **keys | {"target": target, "replicates": [3, 17, 5000]})
    for name in "true_value", "posterior_mean", "calibration_rank", "log_likelihood_rank":
        own = whole[name].sel(n=20, replicate=[3, 17])
        np.testing.assert_array_equal(some[name].sel(replicate=[3, 17]), own)


def test_a_long_fit_goes_on_from_its_checkpoint(tmp_path, keys, monkeypatch):
    keys |= {"samplers": {"name": "rwm", "h": 0.01}, "seeds": 2, "replicates": 1}
    keys["target"] = {"name": str(tmp_path / "normal.py"), "n": 2}
    expected, saves, save = study(tmp_path / "whole", **keys), [], Checkpoints.save

    def dying(self, position, parts):
        save(self, position, parts)
        saves.append(position)
        if position > 6000 >= max([0, *saves[:-1]]):
            raise KeyboardInterrupt

    monkeypatch.setattr(job, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(job, "CHECKPOINT_SHARE", 1e9)
    monkeypatch.setattr(Checkpoints, "save", dying)
    with pytest.raises(KeyboardInterrupt):
        study(tmp_path, **keys)
    assert_same_fits(study(tmp_path, **keys), expected)
    assert saves == sorted(saves) and not list(tmp_path.glob("results/partial/*"))


@pytest.mark.slow
def test_a_study_that_is_killed_and_a_fit_that_crashes_lose_nothing(command, tmp_path, keys, write):
    source = NORMAL.replace(
        "def draw_data(rng, mu, n):",
        """import os, time
def draw_data(rng, mu, n):
    if 1.9 < mu < 2.1 and os.path.exists(__file__ + ".crash"):
        os._exit(1)
    time.sleep(0.1 * os.path.exists(__file__ + ".pause"))""",
    )
    keys |= {"target": {"name": write("normal.py", source), "n": 2}, "replicates": 200}
    expected = study(tmp_path / "alone", **keys)
    crashing = int((abs(expected.true_value - 2) < 0.1).sum())
    write_experiment(tmp_path, **keys)
    arguments = [*COMMAND, "sample", "trial.yaml", "--workers=2"]
    (flag := tmp_path / "normal.py.pause").touch()
    with subprocess.Popen(arguments) as process:
        until(lambda: run_files(tmp_path / "results"))
        process.send_signal(signal.SIGKILL)
    done = int(re.search(r"(\d+) done", command("status", "trial.yaml", "--summarise"))[1])
    assert 0 < done < 200 and crashing

    flag = flag.rename(tmp_path / "normal.py.crash")
    again = subprocess.run(arguments, capture_output=True, text=True)
    flag.unlink()
    assert again.returncode == 1 and f"tries again the {crashing} that crashed" in again.stderr
    assert f"{crashing} fits to do" in command("run", "trial.yaml", "--workers=0")
    assert_same_fits(chainsweep.open_summary(tmp_path / "results/trial"), expected)


@pytest.mark.slow
def test_a_study_is_exported_with_its_simulator(command, tmp_path, keys, write):
    model, simulator = NORMAL.split("def draw_prior")
    write("model.py", model)
    write("simulate.py", "def draw_prior" + simulator)
    target = {"name": "model.py", "simulator": "simulate.py", "n": 3}
    write_experiment(tmp_path, **keys | {"target": target})
    command("run", "trial.yaml", "--workers=0")
    assert "simulate.py" in command("export", "trial.yaml")
    zipfile.ZipFile(tmp_path / "trial.zip").extractall(tmp_path)
    said = command("run", "trial/trial.yaml", "--workers=0", "--results=trial/results")
    assert "These numbers match the exported ones" in said


@pytest.mark.parametrize(
    ("change", "more", "message"),
    [
        (("def draw_data", "def other"), {}, "needs draw_prior.rng. and draw_data"),
        (("def draw_prior", "def other"), {}, "needs draw_prior.rng., or `true_values`"),
        (("rng.normal()", "np.random.normal()"), {}, "the global generator"),
        (("rng.normal()", "np.random.default_rng().normal()"), {}, "other values each time"),
        (('{"y": rng.normal(mu, 1, n)}', "rng.normal(mu, 1, n)"), {}, "must give a dict"),
        (('{"y": rng', '{"Y": rng'), {"y": 1.0}, "draw_data gives Y, but model.py takes no such"),
        (('{"y": rng', '{"Y": rng'), {}, "y: this key is required.*draw_data gives Y"),
        (("rng.normal(mu,", "np.random.default_rng(1).normal(0,"), {}, "the same data for every"),
        (('{"mu": rng', '{"m": rng'), {}, "takes mu, which is no key"),
        (("rng.normal()", "rng.normal(size=3)"), {}, r"mu has the shape \(\), but got \(3,\)"),
        (("", ""), {"true_values": {"nu": 1}}, "true_values: unknown parameter 'nu'"),
        (
            ("def draw_p", "def monitor(mu): return {'m': mu}\ndef draw_p"),
            {"true_values": {"m": 1}},
            "m follows from",
        ),
        (
            ('mu, n):\n    return {"y": rng.normal(mu', 'n):\n    return {"y": rng.normal(0'),
            {"true_values": {"mu": 1}},
            "would not follow it",
        ),
        (("", ""), {"true_values": {"mu": "big"}}, "true_values: mu: "),
        (("", ""), {"true_values": {"mu": 1}, "replicates": None}, "give `replicates` too"),
        (("", ""), {"replicates": 10**7}, "fits in the study is past the limit"),
        (("", ""), {"draws": 50}, "a rank needs over 99"),
        (("", ""), {"h": "search"}, "h: `search`"),
        (("mu, n)", "mu, n, level)"), {"level": [1, 2]}, "level: a swept key cannot share"),
    ],
)
def test_a_mistake_is_named_before_any_fit(tmp_path, write, change, more, message):
    target = {"name": write("model.py", NORMAL.replace(*change)), "n": 3}
    target |= {key: more.pop(key) for key in ("y", "level") if key in more}
    with pytest.raises(InputError, match=message):
        study(tmp_path, **{"target": target, "replicates": 5} | more)


def test_a_failed_replicate_raises_its_error_when_it_is_run_alone(write):
    source = NORMAL.replace("rng.normal(mu, 1, n)", "rng.normal(mu, np.sign(2 - mu), n)")
    keys = {"target": {"name": write("model.py", source), "n": 3}, "sampler": "nuts"}
    number = next(number for number in range(1000) if stream(number, TRUTH).normal() > 2)
    with pytest.raises(ChainError, match=r"scale < 0 \(model.py, line") as caught:
        chainsweep.sample(**keys, replicate=number)
    assert isinstance(caught.value.__cause__, ValueError)


@pytest.mark.slow
def test_cells_may_differ_in_their_parameters(command, tmp_path, write):
    source = NORMAL.replace(
        'parameters = {"mu": {}}', 'def parameters(n): return {"mu": {"shape": n}}'
    )
    source = source.replace("mu**2", "mu @ mu").replace("(rng):", "(rng, n):")
    target = {"name": write("model.py", source.replace("normal()", "normal(size=n)")), "n": [2, 9]}
    write_experiment(tmp_path, **SHORT, target=target, replicates=20)
    assert "The RMSE goes as n to the power" in command("run", "trial.yaml", "--workers=0")


def test_true_values_outside_the_support_are_named_in_the_answer(tmp_path, write):
    source = NORMAL.replace('{"mu": {}}', '{"mu": {"lower": 0}}')
    study(tmp_path, target={"name": write("model.py", source), "n": 3}, replicates=2)
    facts = read_manifest(tmp_path / "results/trial")["setups"][0]["study"]
    assert facts["doubt"].startswith("No interval can hold some true values, since in model.py mu")
