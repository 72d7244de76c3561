"""Through a real Slurm, of three nodes, as `.ci/slurm` starts it."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest
from sweep.dask import toys

from chainsweep.errors import ClusterError
from chainsweep.sweep.dask.connect import open_pool
from chainsweep.sweep.dask.tasks import PACKAGE

pytestmark = pytest.mark.slurm
IMPORT_TOYS = f"export PYTHONPATH={shlex.quote(str(Path(__file__).parents[2]))}"


def output(*command):
    return subprocess.run(command, capture_output=True, text=True, timeout=60).stdout.split()


@pytest.fixture(scope="module", autouse=True)
def slurm_answers():
    # With no configuration file, Slurm's commands would ask DNS for a controller.
    configured = Path(os.environ.get("SLURM_CONF", "/etc/slurm/slurm.conf")).exists()
    if not (configured and shutil.which("sbatch") and output("sinfo", "-h")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Slurm does not answer")


@pytest.fixture
def queued():
    """List this test's jobs, of which none may be left."""

    def jobs():
        return output("squeue", "-h", "-o%i", f"--name={jobs.name}")

    jobs.name = f"test-{uuid.uuid4().hex[:8]}"
    yield jobs
    toys.until(lambda: not jobs())


@pytest.fixture
def slurm(cluster_from, queued):
    usual = {"scheduler": "slurm", "jobs": 2, "cores": 1, "memory": "1GB", "walltime": "0:10:00"}
    usual |= {"interface": "eth0", "job_name": queued.name, "job_script_prologue": [IMPORT_TOYS]}
    return lambda **keys: cluster_from(**usual | keys)


def test_a_map_finishes_though_a_job_is_cancelled_midway(slurm, tmp_path, monkeypatch):
    def cancel_one():
        try:
            toys.until(lambda: len(list(tmp_path.glob("*.job"))) == 2)
            output("scancel", next(tmp_path.glob("*.job")).stem)
            toys.until(lambda: len(list(tmp_path.glob("*.job"))) == 3)
        finally:
            (tmp_path / "gate").touch()

    results = tmp_path / """it's "100%j" $HOME `x`"""
    (tmp_path / "cwd").mkdir()
    monkeypatch.chdir(tmp_path / "cwd")
    with ThreadPoolExecutor() as aside, open_pool(slurm(cores=2), results, notify=print) as pool:
        cancelled = aside.submit(cancel_one)
        found = sorted(pool.map(toys.wait_for_gate, tmp_path, range(12), [9] * 12))
    cancelled.result()
    assert found == [(item, item) for item in range(12)]
    assert [path.name for path in (results / ".cluster").iterdir()] == ["logs"]
    assert len(list((results / ".cluster/logs").glob("*.err"))) == 3
    assert list(Path.cwd().iterdir()) == []


def test_an_idle_job_is_released_and_comes_back_when_needed(slurm, queued, tmp_path):
    def finish_once_one_is_released():
        try:
            toys.until(lambda: len(queued()) == 2)
            toys.until(lambda: len(queued()) == 1)
        finally:
            (tmp_path / "gate").touch()

    with ThreadPoolExecutor() as aside, open_pool(slurm(), tmp_path, notify=print) as pool:
        released = aside.submit(finish_once_one_is_released)
        found = dict(pool.map(toys.wait_if_first, tmp_path, [0, 1], [9, 9]))
        released.result()
        assert found == {0: 0, 1: 1}
        workers = set()
        for _, worker in pool.map(toys.nap, 0.2, range(300), [9] * 300):
            workers.add(worker)
            if len(workers) == 2:
                break
        assert len(workers) == 2


def test_waiting_jobs_are_announced_and_end_with_the_driver(slurm, queued, start_driver, tmp_path):
    slurm(job_extra_directives=["--hold"])
    driver = start_driver(600, tmp_path / "cluster.yaml")
    assert driver.stdout.readline() == "Waiting in the queue: 2 of 2 jobs.\n"
    assert len(queued()) == 2
    os.killpg(driver.pid, signal.SIGKILL)
    toys.until(lambda: not queued() and not list(tmp_path.glob("results/.cluster/chainsweep-*")))


def test_a_job_that_holds_the_gil_ends_with_the_driver(slurm, queued, start_driver, tmp_path):
    slurm(jobs=1)
    driver = start_driver(600, tmp_path / "cluster.yaml")
    (file,) = toys.until(lambda: list(tmp_path.glob("*.pid")))
    worker = psutil.Process(int(file.stem))
    os.killpg(driver.pid, signal.SIGINT)
    toys.until(lambda: not queued() and not toys.alive(worker))


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"queue": "absent"}, "sbatch refused.*invalid partition"),
        ({"python": "/absent/python", "queue": "single"}, "node n1.*/absent/python: No such file"),
        ({"host": "head", "interface": "absent0"}, "'absent0' is not a valid network"),
        ({"interface": "absent0"}, "cannot listen for workers.*absent0"),
    ],
)
def test_what_keeps_workers_away_is_named(slurm, tmp_path, keys, cause):
    with (
        pytest.raises(ClusterError, match=f"(?s){cause}"),
        open_pool(slurm(**keys), tmp_path, notify=print) as pool,
    ):
        list(pool.map(toys.add, 1, [1, 2], [9, 9]))


def test_data_that_no_node_can_load_stops_the_map(slurm, tmp_path):
    with (
        pytest.raises(ClusterError, match="invalid literal"),
        open_pool(slurm(jobs=3, queue="spread"), tmp_path, notify=print) as pool,
    ):
        list(pool.map(toys.add, toys.Unloadable(int, "x"), range(9), [9] * 9))


def test_the_only_job_moves_off_nodes_with_a_broken_python_or_another_version(slurm, tmp_path):
    other = shutil.copytree(PACKAGE, tmp_path / "other/chainsweep")
    (other / "extra.py").write_text("x = 1")
    faults = [
        "[ $(hostname) = n1 ] && export PYTHONHOME=/absent",
        f"[ $(hostname) = n2 ] && PYTHONPATH={other.parent}:$PYTHONPATH",
    ]
    cluster, said = slurm(jobs=1, job_script_prologue=[IMPORT_TOYS, *faults]), []
    with open_pool(cluster, tmp_path, notify=said.append) as pool:
        assert dict(pool.map(toys.add, 1, [1, 2], [9, 9])) == {0: 2, 1: 3}
    assert re.search(r"(?s)n1: its workers never.*encodings.*n2: it runs another", "".join(said))


@pytest.mark.parametrize("queue", ["main", "spread"])  # all jobs begin on n1, or just one does
def test_runs_that_crash_on_one_node_are_made_on_others(slurm, tmp_path, queue):
    said = []
    with open_pool(slurm(queue=queue), tmp_path, notify=said.append) as pool:
        found = dict(pool.map(toys.crash_on, "n1", range(12), [9] * 12))
        later = dict(pool.map(toys.crash_on, None, range(12), [9] * 12))
    assert len(found) == 12
    assert {*found.values(), *later.values()} <= {"n2", "n3"}
    assert re.search(r"without (job \d+, on node n1|10\.9\.0\.1): runs", "".join(said))


def test_runs_that_crash_on_the_only_node_fail_and_the_sweep_goes_on(slurm, tmp_path):
    with open_pool(slurm(jobs=1, queue="single"), tmp_path, notify=print) as pool:
        found = dict(pool.map(toys.crash_on, None, ["always"] * 4 + [0], [9] * 5))
        assert ["worker died" in found[index].cause for index in range(4)] == [True] * 4
        assert dict(pool.map(toys.crash_on, None, [0], [9])) == {0: found[4]} == {0: "n1"}


def test_a_job_that_can_never_start_comes_with_the_reason(slurm, start_driver, tmp_path):
    slurm(queue="brief", jobs=1)  # which allows one minute
    driver = start_driver(600, tmp_path / "cluster.yaml")
    assert driver.stdout.readline() == "Waiting in the queue: 1 of 1 jobs.\n"
    assert driver.stdout.readline() == "The queue's reason: PartitionTimeLimit.\n"
    driver.terminate()


def test_the_runs_of_a_suspended_job_go_to_the_healthy_one(slurm, queued, tmp_path):
    def worker_of(job):
        return psutil.Process(int((tmp_path / f"{job}.job").read_text()))

    def suspend_one():
        try:
            toys.until(lambda: len(list(tmp_path.glob("*.job"))) == 2)
            output("scontrol", "suspend", job := queued()[0])
            toys.until(lambda: worker_of(job).status() == psutil.STATUS_STOPPED)
            return job
        finally:
            (tmp_path / "gate").touch()

    cluster, said = slurm(death_timeout=15), []
    with ThreadPoolExecutor() as aside, open_pool(cluster, tmp_path, notify=said.append) as pool:
        suspended = aside.submit(suspend_one)
        assert dict(pool.map(toys.wait_for_gate, tmp_path, [0, 1], [9, 9])) == {0: 0, 1: 1}
        toys.until(lambda: suspended.result() not in queued())
    assert f"Job {suspended.result()} is suspended, so its runs go elsewhere." in said


def test_unreliable_commands_and_users_defaults_do_no_harm(slurm, queued, tmp_path, monkeypatch):
    fail_once = 'mkdir "$0.failed" && echo "Socket timed out on send/recv operation" >&2 && exit 1'
    for name, line in ("sbatch", fail_once), ("scancel", fail_once), ("squeue", "sleep 3"):
        (tmp_path / name).write_text(f'#!/bin/sh\n{line}\nexec {shutil.which(name)} "$@"\n')
        (tmp_path / name).chmod(0o700)
    defaults = {"SBATCH_TIMELIMIT": "1", "SBATCH_JOB_NAME": "other", "SBATCH_WAIT": "1"}
    defaults |= {"SBATCH_PARTITION": "absent", "SCANCEL_STATE": "PENDING", "SQUEUE_NAMES": "other"}
    cluster, said = slurm(jobs=1, queue="main"), []
    with ExitStack() as stack:
        with monkeypatch.context() as patch:
            for name, value in (defaults | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}).items():
                patch.setenv(name, value)
            pool = stack.enter_context(open_pool(cluster, tmp_path, notify=said.append))
        assert dict(pool.map(toys.add, 1, [1], [1])) == {0: 2}
        (job,) = queued()
        assert output("squeue", "-h", "-o%l %P", f"-j{job}") == ["10:00", "main"]
    assert "Socket timed out" in said[0]
    log = (tmp_path / "dask.log").read_text()
    assert all(words in log for words in ("Submitted job", "Cancelled job", "Start worker at"))
    assert (tmp_path / "scancel.failed").exists()


def test_a_firewall_and_a_lifetime_are_heeded(slurm, tmp_path):
    cluster = slurm(
        jobs=1,
        cores=2,
        scheduler_options={"port": 9100},
        worker_extra_args=["--worker-port 9000:9001", "--lifetime 4s"],
    )
    with open_pool(cluster, tmp_path, notify=print) as pool:
        assert pool.client.scheduler.address == "tls://10.9.0.10:9100"
        workers, ports = set(), set()
        for _, worker in pool.map(toys.nap, 0.2, range(900), [9] * 900):
            workers.add(worker)
            ports |= {address[-4:] for address in pool.client.nthreads()}
            if len(workers) > 2:
                break
    assert len(workers) > 2
    assert ports and ports <= {"9000", "9001"}


def test_a_neighbour_survives_an_item_that_takes_down_their_job(slurm, tmp_path):
    with open_pool(slurm(jobs=1, cores=2), tmp_path, notify=print) as pool:
        found = dict(pool.map(toys.cancel_job_or_nap, 1.5, [True, False], [9, 9]))
    assert "worker died" in found[0].cause
    assert found[1] == "rested"
