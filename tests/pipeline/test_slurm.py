"""Whole sweeps through a real Slurm of three nodes, some of them bad. `.ci/slurm` starts it."""

import re
import subprocess
from contextlib import contextmanager, suppress

import psutil
import pytest
from pipeline.sweeps import ROUNDS, assert_same_rounds
from studying import NORMAL, SHORT, assert_same_fits, study
from support import ROOT, SMALL, run_files, stored, sweep, write_experiment
from sweep.dask.test_slurm import output, queued, slurm_answers  # noqa: F401
from sweep.dask.toys import alive

from chainsweep import open_summary
from chainsweep.store.checkpoints import Checkpoints

pytestmark = pytest.mark.slurm

CRAWLING = """
import os
import time

def log_density(x):
    if os.path.exists({crawl!r}):
        time.sleep(0.02)
    return -0.5 * (x * x).sum()
"""


@pytest.fixture
def cluster(tmp_path, queued):  # noqa: F811
    usual = {"scheduler": "slurm", "jobs": 3, "cores": 1, "memory": "1GB", "walltime": "0:30:00"}
    usual |= {"interface": "eth0", "job_name": queued.name}
    return lambda **keys: f"--cluster={write_experiment(tmp_path, 'slurm', **usual | keys)}"


def processes_on(node):
    found = []
    for pid in output("ip", "netns", "pids", node):
        with suppress(psutil.NoSuchProcess):
            found.append(psutil.Process(int(pid)))
    return found


@contextmanager
def hidden(folder, node):
    inside = ["nsenter", "--mount", f"--target={processes_on(node)[0].pid}"]
    folder.mkdir()
    subprocess.run([*inside, "mount", "-t", "tmpfs", "tmpfs", folder], check=True)
    try:
        yield
    finally:
        subprocess.run([*inside, "umount", "--lazy", folder], check=True)


@contextmanager
def frozen(node):
    """Its kernel still answers, so its connections stay open."""
    processes = processes_on(node)
    for process in processes:
        process.suspend()
    try:
        yield [process for process in processes if "slurm" not in process.name()]
    finally:
        for process in filter(alive, processes):
            process.resume()


@contextmanager
def cut_off(node):
    """Its packets vanish. It still writes to the results folder, until it notices."""
    subprocess.run(["ip", "link", "set", node, "nomaster"], check=True)
    try:
        yield
    finally:
        subprocess.run(["ip", "link", "set", node, "master", "eth0"], check=True)
        # Or Slurm would take minutes to find that the node's cancelled jobs have ended.
        output("scontrol", "update", f"nodename={node}", "state=down", "reason=cut")
        output("scontrol", "update", f"nodename={node}", "state=resume")


def test_a_node_without_the_results_is_named_and_avoided(start, tmp_path, cluster):
    """It fails every job at once, and is the first choice, while sound jobs are slow to start."""
    write_experiment(tmp_path, "rounds", **ROUNDS)
    option = cluster(jobs=2, cores=2, job_script_prologue=["sleep 10", "hostname >> nodes.txt"])
    with hidden(tmp_path / "results", "n1"):
        said = start("rounds.yaml", option).ends_with(0)
    assert "on node n1: its workers never connected" in said
    assert "n2" in (tmp_path / "nodes.txt").read_text()  # jobs start in the command's folder
    assert_same_rounds(tmp_path / "results/rounds", tmp_path / "alone")


def test_runs_leave_a_frozen_node_and_one_that_is_cut_off(start, tmp_path, cluster):
    def positions():
        return {at: Checkpoints(at).position() for at in tmp_path.glob("results/partial/*/")}

    def all_advance():
        for _ in range(2):  # a lost worker may have been about to write one checkpoint
            last = positions()
            run.reaches(lambda last=last: all(positions()[at] > last[at] for at in last))

    def draws(results):
        return sorted(sorted(arrays.items()) for _, arrays in stored(results).values())

    crawl = tmp_path / "crawl"
    keys = SMALL | {"target": "crawling.py", "h": 1, "start": 0, "seeds": 3, "draws": 30_000}
    for folder in tmp_path, tmp_path / "local":
        folder.mkdir(exist_ok=True)
        (folder / "crawling.py").write_text(CRAWLING.format(crawl=str(crawl)))
    sweep(tmp_path / "local", **keys)
    write_experiment(tmp_path, **keys)
    crawl.touch()
    option = cluster(queue="spread", death_timeout=15)
    run = start("trial.yaml", option)
    run.reaches(lambda: sum(map(bool, positions().values())) == 3)

    with frozen("n1") as job:
        run.reaches(lambda: "on node n1: it has stopped answering" in run.said)
        all_advance()
    run.reaches(lambda: not any(map(alive, job)))  # it thaws while its run goes on elsewhere
    with cut_off("n2"):
        run.reaches(lambda: "on node n2: it has stopped answering" in run.said)
        crawl.unlink()
        run.ends_with(0)
    assert draws(tmp_path / "results") == draws(tmp_path / "local/results")
    assert (len(stored(tmp_path / "results")), positions()) == (3, {})


def test_a_stan_program_has_the_same_draws_and_generated_quantities(tmp_path, cluster, command):
    examples = ROOT / "config/examples"
    target = {"name": str(examples / "pumps.stan"), "data": str(examples / "pumps.csv")}
    sweep(tmp_path, target=target, samplers="nuts", seeds=2, burn_in=300, draws=500)
    command("run", "trial.yaml", "--results=there", cluster(jobs=1))
    assert stored(tmp_path / "there") == stored(tmp_path / "results")


def test_a_study_that_is_killed_resumes_with_the_same_numbers(start, tmp_path, cluster, write):
    slowed = "def draw_data(rng, mu, n):\n    time.sleep(0.2 * os.path.exists(__file__ + '.slow'))"
    source = "import os, time\n" + NORMAL.replace("def draw_data(rng, mu, n):", slowed)
    keys = {"target": {"name": write("normal.py", source), "n": 3}, "replicates": 300}
    expected = study(tmp_path / "alone", **keys)
    write_experiment(tmp_path, **SHORT | keys)
    (flag := tmp_path / "normal.py.slow").touch()
    first = start("trial.yaml", option := cluster(jobs=2))
    first.reaches(lambda: run_files(tmp_path / "results"))
    first.kill()
    first.wait()
    flag.unlink()
    to_do = int(re.search(r"(\d+) fits to do", start("trial.yaml", option).ends_with(0))[1])
    assert 0 < to_do < 300
    assert_same_fits(open_summary(tmp_path / "results/trial"), expected)
