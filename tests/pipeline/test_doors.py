"""Each way to say where a sweep runs gives the same runs, as a user would type it."""

import subprocess
import sys

import pytest
from support import SMALL, chainsweep, stored, sweep, write_experiment

pytestmark = pytest.mark.slow

SCRIPTS = {
    "with no main guard": """
import chainsweep
print("started")
summary = chainsweep.run("trial.yaml", workers=2)
print(summary["status"].size)
""",
    "with a client": """
import chainsweep
from distributed import Client, LocalCluster

if __name__ == "__main__":
    print("started")
    quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    where = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": quiet}
    with LocalCluster(n_workers=1, threads_per_worker=1, **where) as cluster:
        with Client(cluster) as client:
            summary = chainsweep.run("trial.yaml", cluster=client)
            print(client.submit(int, summary["status"].size).result())
""",
}


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    sweep(folder := tmp_path_factory.mktemp("reference"), **SMALL)
    return stored(folder / "results")


@pytest.mark.parametrize("script", SCRIPTS)
def test_a_script_runs_once(tmp_path, expected, script):
    write_experiment(tmp_path, **SMALL)
    (tmp_path / "script.py").write_text(SCRIPTS[script])
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True)
    assert (done.returncode, done.stdout) == (0, b"started\n4\n"), done.stderr
    assert stored(tmp_path / "results") == expected
    if script == "with no main guard":
        assert b"distributed.scheduler" not in done.stderr
        assert "distributed.scheduler" in (tmp_path / "results/trial/logs/dask.log").read_text()


def test_dasks_log_is_also_shown_when_asked(tmp_path, expected):
    write_experiment(tmp_path, **SMALL)
    done = chainsweep("sample", "trial.yaml", "--workers=1", "--verbose", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "distributed.scheduler" in (tmp_path / "results/trial/logs/dask.log").read_text()
    assert "distributed.scheduler" in done.stderr
    assert stored(tmp_path / "results") == expected
