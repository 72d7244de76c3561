"""A whole sweep through a real Grid Engine."""

import asyncio
import subprocess

import pytest
from needs import need
from pipeline.sweeps import Gate, assert_finished, until
from support import ROOT, run_files, write_experiment

from chainsweep.experiment.document import read_yaml
from chainsweep.sweep.dask.queues import job_class, job_options, list_jobs
from chainsweep.sweep.dask.settings import choose_cluster

pytestmark = pytest.mark.gridengine


def queued():
    lines = subprocess.check_output(["qstat"], text=True).splitlines()
    return [line.split()[0] for line in lines[2:]]


@pytest.fixture
def cluster_file(tmp_path):
    """Write the example cluster file with these keys changed. No job may be left at the end."""
    need("qsub", "SGE_ROOT")
    usual = read_yaml(ROOT / "config/clusters/sge.yaml")
    usual |= {"jobs": 1, "cores": 2, "job_extra_directives": ["-pe smp 2"], "interface": "lo"}
    yield lambda **keys: write_experiment(tmp_path, "sge", **usual | keys)
    until(lambda: not queued())


def test_a_cancelled_job_is_replaced_and_changes_nothing(
    start, cluster_file, tmp_path, undisturbed
):
    results = tmp_path / """it's "my" $(x) 100%"""
    prologue = ["[[ -n $BASH_VERSION ]] && echo $JOB_ID >> jobs.txt"]  # the queue's shell is sh
    gate = Gate(tmp_path / "trial.yaml", results)
    run = start(
        "trial.yaml", "--results", results, "--cluster", cluster_file(job_script_prologue=prologue)
    )
    run.reaches(lambda: len(run_files(results)) >= 12)
    (cancelled,) = queued()
    subprocess.run(["qdel", cancelled], check=True)
    until(lambda: cancelled not in queued())
    gate.lift()
    run.ends_with(0)
    assert_finished(results, undisturbed)
    first, second = (tmp_path / "jobs.txt").read_text().split()
    assert first == cancelled != second


def test_a_refusal_gives_the_reason(start, cluster_file):
    said = start("trial.yaml", "--cluster", cluster_file(queue="absent.q")).ends_with(1)
    assert "qsub refused" in said and 'unknown queue "absent.q"' in said


def test_a_job_that_cannot_start_shows_its_log(start, cluster_file):
    said = start("trial.yaml", "--cluster", cluster_file(python="/absent/python")).ends_with(1)
    assert "/absent/python: No such file" in said


def test_a_job_is_followed_through_its_states_and_avoids_bad_nodes(
    cluster_file, tmp_path, monkeypatch
):
    def becomes(state, *command):
        subprocess.run([*command, job.job_id], check=True)
        until(lambda: job.look_up(asyncio.run(list_jobs(queue, "")), "")[0] == state)

    def submit(*bad_nodes):
        job = job_class(queue, job_options(queue, []), bad_nodes)("tls://127.0.0.1:1")
        asyncio.run(job.start())
        return job

    monkeypatch.chdir(tmp_path)
    file = cluster_file(job_script_prologue="sleep 600", job_extra_directives=["-h", "-l h=n*"])
    queue = choose_cluster(file, None)
    assert "no suitable queues" in submit("other", "node").refusal
    job = submit("other")
    assert job.look_up(asyncio.run(list_jobs(queue, "")), "") == ("waiting", "held")
    becomes("running", "qrls")
    assert job.node == "node"
    becomes("suspended", "qmod", "-sj")
    asyncio.run(job.close())
