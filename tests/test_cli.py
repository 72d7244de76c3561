"""The commands that start no sweep, called in this process."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import xarray as xr
from support import COMMAND, ROOT, SMALL, run_files, stored, sweep, write_experiment


@pytest.fixture(autouse=True)
def trial(tmp_path):
    write_experiment(tmp_path, **SMALL)


def test_help_imports_nothing_heavy():
    call = [sys.executable, "-X", "importtime", *COMMAND[1:], "--help"]
    done = subprocess.run(call, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "numba", "pydantic", "snakemake", "dask", "rich"}
    assert "verify" in done.stdout and "...\n" not in done.stdout.partition("Commands:")[2]


@pytest.mark.parametrize(
    "entry",
    [
        f"runpy.run_path({str(Path(sys.executable).with_name('chainsweep'))!r}, None, '__main__')",
        "runpy.run_module('chainsweep', None, '__main__')",
        "import chainsweep; chainsweep.run('trial.yaml')",
        "from chainsweep.pipeline.bundle import SNAKEFILE",
    ],
    ids=["command", "module", "run", "Snakefile"],
)
def test_windows_gets_one_line(entry):
    windows = "import runpy, sys; sys.platform = 'win32'; sys.modules['fcntl'] = None"
    call = [sys.executable, "-c", f"{windows}; {entry}", "--help"]
    done = subprocess.run(call, capture_output=True, text=True)
    (line,) = (done.stdout + done.stderr).splitlines()
    assert done.returncode == 1 and "WSL" in line


@pytest.mark.parametrize("words", ["run", "sample", "run --dry-run", "status", "verify", "check"])
def test_bad_input_exits_2_and_writes_nothing(command, tmp_path, words):
    write_experiment(tmp_path, "bad", **SMALL | {"dimension": 2.5})
    said = command(*words.split(), "trial.yaml", "bad.yaml", status=2)
    assert said == "error: bad.yaml: dimension[0]: expected a whole number, got 2.5\n"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["bad.yaml", "trial.yaml"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("absent.yaml", "absent.yaml: No such file"),
        ("model.py", "model.py is not an experiment"),
        ("trial.yaml --results trial.yaml", "trial.yaml is not a folder"),
        ("trial.yaml --results trial.yaml/inside", "trial.yaml is not a folder"),
        ("trial.yaml --results dangling", "dangling is not a folder"),
        ("trial.yaml --cluster trial.yaml", "trial.yaml: give `scheduler`"),
        ("trial.yaml --workers -1", "--workers"),
    ],
)
def test_bad_arguments_exit_2(command, tmp_path, words, cause):
    (tmp_path / "dangling").symlink_to("nowhere")
    assert cause in command("run", *words.split(), status=2)


def test_a_grid_that_cannot_fit_the_disk_is_refused(command, tmp_path):
    write_experiment(tmp_path, **SMALL | {"draws": 10**8, "seeds": 14_000})
    assert "has space for" in command("run", "trial.yaml", status=2)


def test_a_dry_run_counts_and_bounds_the_bytes(command, tmp_path):
    said = command("run", "trial.yaml", "--dry-run")
    assert "4 runs to do, 0 reused" in said
    assert not (tmp_path / "results").exists()
    sweep(tmp_path, **SMALL)
    actual = sum(path.stat().st_size for path in run_files("results"))
    assert actual <= int(said.split("(")[1].split()[0]) < 3 * actual
    assert f"({actual} bytes)" in command("status", "trial.yaml")
    write_experiment(tmp_path, **SMALL | {"seeds": 3})
    assert "2 runs to do, 4 reused" in command("run", "trial.yaml", "--dry-run")


def test_a_dry_run_prints_the_job_script(command, tmp_path):
    said = command(
        "run", "trial.yaml", "--dry-run", "--cluster", ROOT / "config/clusters/slurm.yaml"
    )
    assert "#SBATCH -t " in said
    assert not (tmp_path / "results").exists()


@pytest.mark.slow
def test_status_does_not_trust_a_sampler_that_failed_its_check(command, tmp_path, monkeypatch):
    verdicts = [{"failed_check": "it drifts"}, {"failed_check": ""}]
    monkeypatch.setattr("chainsweep.sweep.driver.vet", lambda *_: verdicts)
    keys = SMALL | {"h": 2, "draws": 10_000}
    sweep(tmp_path, **keys | {"samplers": [{"name": "rwm", "draws": 9000, "label": "bad"}, "rwm"]})
    write_experiment(
        tmp_path, **keys | {"samplers": ["rwm", {"name": "rwm", "draws": 9000, "label": "renamed"}]}
    )
    assert "Trusted: 1 of 2 cells" in command("status", "trial.yaml", "--summarise")
    reasons = xr.open_zarr("results/trial/so_far/summary.zarr")["trust_reason"]
    assert reasons.values.ravel().tolist() == ["", "it drifts"]


def test_status_summarises_what_is_there(command, tmp_path):
    assert "0 done, 4 pending, 0 failed" in command("status", "trial.yaml", "--summarise")
    sweep(tmp_path, **SMALL | {"h": 1})
    write_experiment(tmp_path, **SMALL)
    assert "2 done, 2 pending, 0 failed" in command("status", "trial.yaml", "--summarise")
    status = xr.open_zarr("results/trial/so_far/summary.zarr")["status"].squeeze()
    assert status.values.tolist() == [["pending", "pending"], ["ok", "ok"]]


def test_verify_sets_aside_damage_that_keeps_size_and_time(command, tmp_path):
    sweep(tmp_path, **SMALL)
    expected, path = stored("results"), run_files("results")[0]
    assert "4 runs whole, 0 damaged" in command("verify", "trial.yaml")
    before, content = path.stat(), bytearray(path.read_bytes())
    content[3000] ^= 1
    path.write_bytes(content)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    said = command("verify", "trial.yaml", status=1)
    assert all(words in said for words in (path.name, "seed=", "3 runs whole, 1 damaged"))
    assert (tmp_path / "results/damaged" / path.name).read_bytes() == content
    sweep(tmp_path, **SMALL)
    assert stored("results") == expected


def test_gc_deletes_only_what_is_unused_and_only_when_told(command, tmp_path):
    sweep(tmp_path, **SMALL | {"name": "nested/one", "h": 2})
    sweep(tmp_path, **SMALL)
    sweep(tmp_path, **SMALL | {"h": 1})
    (note := tmp_path / "results/partial/my notes.txt").touch()
    assert "2 files" in command("gc")
    assert len(run_files("results")) == 6
    command("gc", "--delete")
    assert len(run_files("results")) == 4
    assert "2 done, 0 pending" in command("status", "trial.yaml")

    (tmp_path / "results/nested/one/manifest.json").write_text("{")
    assert "cannot be read" in command("gc", "--delete", status=1)
    assert len(run_files("results")) == 4
    shutil.rmtree("results/nested")
    command("gc", "--delete")
    assert len(run_files("results")) == 2
    assert note.exists()


def test_a_stage_refuses_to_run_before_the_one_above(command, tmp_path):
    assert "Give `chainsweep sample` first" in command("aggregate", "trial.yaml", status=2)
    assert "4 runs to do" in command("sample", "trial.yaml", "--workers=0")
    assert not (tmp_path / "results/trial/summary.zarr").exists()
    command("aggregate", "trial.yaml")
    assert xr.open_zarr("results/trial/summary.zarr")["status"].size == 4
    assert not (tmp_path / "results/trial/report.html").exists()
    write_experiment(tmp_path, **SMALL | {"seeds": 3})
    assert "is not the file that" in command("report", "trial.yaml", status=2)
    assert "needs its runs" in command("report", "--paper", "lasso", status=2)


def test_planning_says_what_it_read(command, tmp_path):
    (tmp_path / "table.csv").write_text("a,y\n1,2\n2,3.5\n4,4\n")
    target = {"name": "lasso", "data": "table.csv", "y": "y", "noise": 1}
    write_experiment(tmp_path, target=target, samplers="gibbs")
    assert "table.csv" in command("run", "trial.yaml", "--dry-run")


def test_init_leaves_another_workflow_alone(command, tmp_path):
    (tmp_path / "workflow").mkdir()
    (tmp_path / "workflow/Snakefile").touch()
    command("init")
    assert (tmp_path / "config/quickstart.yaml").exists()
    assert not any(map(os.path.exists, ["Snakefile", "profiles", "config/config.yaml"]))


def test_init_never_overwrites(command, tmp_path):
    command("init", "my project")
    quickstart = tmp_path / "my project/config/quickstart.yaml"
    assert "runs to do" in command("run", quickstart, "--dry-run")
    quickstart.write_text("mine")
    assert "kept your" in command("init", "my project")
    assert quickstart.read_text() == "mine"
