"""Users' code that raises, kills its worker, or needs longer than any worker lives."""

import pytest
import xarray as xr
from pipeline.sweeps import assert_finished, outcome
from support import SMALL, chainsweep, sweep, write_experiment

from chainsweep.pipeline.bundle import SNAKEFILE
from chainsweep.store.checkpoints import Checkpoints
from chainsweep.sweep.dask.config import TRIES

pytestmark = pytest.mark.slow

# The faults are switched on by an ignored signal, which workers inherit. A file or an environment
# variable would be part of the runs' names.
FAULTY = {"inside": ["env", "--ignore-signal=USR2"]}
TARGET = """
import os
import signal
import time

def log_density(x, fault):
    if signal.getsignal(signal.SIGUSR2) == signal.SIG_IGN:
        if fault == "raise" and x[0] > 1.5:
            raise ValueError("too far out")
        if fault == "die" and x[0] > 1.5:
            os.kill(os.getpid(), 9)
        if fault == "crawl":
            time.sleep(0.005)
    return -0.5 * (x * x).sum()
"""


def experiment(folder, fault, **keys):
    """Write the experiment, and return what it gives when nothing goes wrong."""
    keys = SMALL | {"target": {"name": "faulty.py", "fault": fault}, "h": 1, "start": 0} | keys
    for place in folder, folder / "sound":
        place.mkdir(exist_ok=True)
        (place / "faulty.py").write_text(TARGET)
    write_experiment(folder, **keys)
    sweep(folder / "sound", **keys)
    return outcome(folder / "sound/results")


def test_runs_fail_alone_and_are_tried_again(start, tmp_path):
    expected = experiment(tmp_path, ["raise", "die", "no"])
    said = start("trial.yaml", "--workers=2", **FAULTY).ends_with(1)
    assert all(
        words in said for words in ("too far out", "worker died", "fault=die, h=1.0, seed=1")
    )
    status = xr.open_zarr(tmp_path / "results/trial/summary.zarr")["status"].squeeze()
    assert status.values.tolist() == [["failed"] * 2, ["failed"] * 2, ["ok"] * 2]
    assert (tmp_path / "results/trial/report.html").exists()
    assert "2 done, 0 pending, 4 failed" in chainsweep("status", "trial.yaml", cwd=tmp_path).stdout

    bare = "--snakefile", SNAKEFILE, "--cores=2", "--config", "experiments=trial.yaml"
    assert "too far out" in start(*bare, bare=True, **FAULTY).ends_with(1)
    assert "4 runs to do, 2 reused" in start("trial.yaml").ends_with(0)
    assert_finished(tmp_path / "results", expected)


def test_a_chain_outlives_many_workers(start, tmp_path):
    def position():
        return sum(Checkpoints(at).position() for at in tmp_path.glob("results/partial/*/"))

    expected = experiment(tmp_path, "crawl", seeds=1, draws=5000)
    run = start("trial.yaml", "--workers=1", **FAULTY)
    for _ in range(TRIES + 1):
        reached = position()
        run.reaches(lambda reached=reached: position() > reached and run.workers())
        run.workers()[0].kill()
    run.ends_with(0)
    assert_finished(tmp_path / "results", expected)
