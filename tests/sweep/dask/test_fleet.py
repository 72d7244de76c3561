"""What takes minutes to show, or another site: dask-jobqueue on stand-in commands and clock."""

import asyncio
import os
import socket
import subprocess
from types import SimpleNamespace

import pytest
from distributed import Client

from chainsweep.sweep.dask import config, fleet, queues
from chainsweep.sweep.dask.private import KEY, new_key

# Each notes its call. A file named after it makes it refuse, and `jobs` is what the queue lists.
COMMAND = """#!/bin/sh
cd "$(dirname "$0")"; name=$(basename "$0")
echo "$name $*" >> calls
[ -e "$name.refusal" ] && cat "$name.refusal" >&2 && exit 1
number=$(grep -c "^$name" calls)
case $name in
    sbatch) echo "Welcome to node 7"; echo "Submitted batch job $number on cluster far";;
    bsub) grep -q '#BSUB' && echo "Job <$number> is submitted to queue <normal>.";;
    qsub) echo "$number.head";;
    condor_submit) echo "1 job(s) submitted to cluster $number.";;
    squeue | bjobs | qstat | condor_q) cat jobs;;
esac
"""
NAMES = "sbatch squeue scancel bsub bjobs bkill qsub qstat qdel condor_submit condor_q condor_rm"


class Site:
    def __init__(self, folder):
        self.folder, self.now, self.said = folder, 0.0, []

    def say(self, kind, text):
        self.said.append((kind, text))

    async def wait(self, seconds, steps=4):
        for _ in range(steps):
            self.now += seconds / steps
            if not self.texts("error"):
                await self.cluster._adaptive.adapt()
            await self.cluster

    def lists(self, text):
        (self.folder / "jobs").write_text(text)

    def calls(self, name):
        return [c for c in (self.folder / "calls").read_text().splitlines() if c.startswith(name)]

    def texts(self, kind):
        return [text for said, text in self.said if said == kind]


@pytest.fixture
def at_site(tmp_path, cluster_from, monkeypatch):
    """Run a story at a site where so many tasks wait for up to three jobs of two cores."""
    site = Site(tmp_path)
    for name in NAMES.split():
        (tmp_path / name).write_text(COMMAND)
        (tmp_path / name).chmod(0o700)
    site.lists("")
    (tmp_path / KEY).write_bytes(new_key())
    monkeypatch.setenv("PATH", f"{tmp_path}:/usr/bin:/bin")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(fleet, "TICK_SECONDS", 1e6)
    for module in fleet, queues:
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: site.now))

    async def run(story, scheduler, tasks, **keys):
        keys |= {"jobs": 3, "cores": 2, "memory": "1GB", "walltime": "1h", "host": "127.0.0.1"}
        queue = cluster_from(scheduler=scheduler, log_directory="logs", **keys)
        log = tmp_path / "dask.log"
        request = config.HostOptions(queue, 6, 0, [], tmp_path, log, dict(os.environ))
        tls = {"security": config.mutual_tls(tmp_path / KEY)}
        site.cluster = await fleet.queue_cluster(request, site.say, config.NO_PAGE, tls)
        async with site.cluster, Client(site.cluster, asynchronous=True, set_as_default=False) as c:
            site.futures = c.map(abs, range(tasks))
            while len(site.cluster.scheduler.tasks) < tasks:
                await asyncio.sleep(0.01)
            await story(site)
        return site

    return lambda story, scheduler="slurm", tasks=1, **keys: asyncio.run(
        run(story, scheduler, tasks, **keys)
    )


@pytest.mark.parametrize(
    ("scheduler", "cancel"),
    [
        ("slurm", "scancel --clusters=far {}"),
        ("pbs", "qdel {}"),
        ("lsf", "bkill {}"),
        ("htcondor", "condor_rm {}.0"),
    ],
)
def test_the_jobs_needed_are_submitted_and_kept_though_not_listed_yet(at_site, scheduler, cancel):
    async def story(site):
        await site.wait(90)
        assert site.calls(cancel.split()[0]) == []

    site = at_site(story, scheduler, tasks=3, **{"disk": "1GB"} if scheduler == "htcondor" else {})
    assert site.texts("error") == []
    assert sorted(site.calls(cancel.split()[0])) == [cancel.format(1), cancel.format(2)]
    assert all(call.endswith("--clusters=far") for call in site.calls("squeue"))


def test_a_quota_slows_the_work_and_is_tried_again(at_site):
    async def story(site):
        await site.wait(1, steps=1)
        (site.folder / "sbatch.refusal").write_text("over quota")
        await site.wait(30)
        assert site.texts("notice")[0] == "Going on with fewer jobs: sbatch refused: over quota"
        assert len(site.calls("sbatch")) == 3
        (site.folder / "sbatch.refusal").unlink()
        await site.wait(60)
        assert len(site.cluster.workers) == 3

    assert at_site(story, tasks=100).texts("error") == []


def test_a_controller_that_times_out_is_given_ten_minutes(at_site):
    async def story(site):
        (site.folder / "sbatch.refusal").write_text("Socket timed out on send/recv operation")
        await site.wait(500, steps=10)
        assert site.texts("error") == []
        await site.wait(400, steps=8)

    assert "Socket timed out" in at_site(story).texts("error")[0]


def test_lsf_gives_its_reason_for_a_refusal(at_site):
    async def story(site):
        (site.folder / "bsub.refusal").write_text("No such queue")
        await site.wait(1)

    assert at_site(story, "lsf").texts("error") == ["bsub refused: No such queue"]


def test_jobs_that_run_but_never_connect_are_an_error_with_its_cause(at_site):
    async def story(site):
        site.lists("1 R |None\n2 R |None\n3 R |None")
        for job in "123456":
            epilogue = "".join(f"Resource {number}: used\n" for number in range(40))
            (site.folder / f"logs/job-{job}.err").write_text(f"OSError: no python\n{epilogue}")
        await site.wait(590, steps=10)
        assert site.texts("error") == []
        await site.wait(300)

    error = at_site(story, tasks=100).texts("error")[0]
    assert "its workers never connected" in error
    assert "OSError: no python" in error


def test_a_bad_node_that_takes_every_job_is_named_and_avoided(at_site):
    async def story(site):
        await site.wait(1)
        site.lists("1 F @n1 |None\n2 F @n1 |None\n3 F @n1 |None")
        await site.wait(20)

    site = at_site(story, tasks=100)
    assert site.texts("error") == []
    assert "on node n1: its workers never connected" in site.texts("notice")[0]
    assert ["--exclude=n1" in call for call in site.calls("sbatch")] == [False] * 3 + [True] * 3


PBS_LINE = "{}.head me workq chainsweep 77 1 2 1gb 01:00 {} 00:00 {}\n"


def test_pbs_jobs_that_start_on_a_known_bad_node_are_replaced(at_site):
    async def story(site):
        site.lists(PBS_LINE.format(1, "E", "n1/0*2"))
        await site.wait(20)
        for job in range(2, 7):
            site.lists(PBS_LINE.format(job, "R", "n1/0*2"))
            await site.wait(40)
            assert f"qdel {job}" in site.calls("qdel")
            await site.wait(40)
        site.lists(PBS_LINE.format(7, "R", "n2/0*2"))
        await site.wait(100)
        assert [job.job_id for job in site.cluster.workers.values()] == ["7"]

    site = at_site(story, "pbs")
    assert site.texts("error") == []
    assert "on node n1: its workers never connected" in site.texts("notice")[0]
    assert site.texts("notice").count("Replacing the jobs that start on node n1.") == 1


def test_pbs_jobs_that_fail_unseen_on_one_node_name_it_and_stop_the_sweep_only_late(at_site):
    async def story(site):
        await site.wait(1)
        (job,) = site.cluster.workers.values()
        first = next(line for line in job.job_script().splitlines() if line[:1].isalpha())
        words = subprocess.check_output(first, shell=True, text=True)
        for number in range(1, 99):
            (site.folder / f"logs/{number}.head.OU").write_text(words + "epilogue\n" * 40)
        await site.wait(1200, steps=40)
        assert site.texts("error") == []
        await site.wait(900, steps=30)

    site = at_site(story, "pbs")
    assert f"on node {socket.gethostname().split('.')[0]}: " in site.texts("error")[0]
    assert 3 < len(site.calls("qsub")) < 25


def test_failures_on_unknown_nodes_wait_for_the_jobs_that_are_left(at_site):
    async def story(site):
        site.lists("1 PD |Priority\n" + "".join(f"{job} F |None\n" for job in range(2, 99)))
        await site.wait(3000, steps=30)
        assert site.texts("error") == []
        assert len(site.calls("sbatch")) <= 5
        site.lists("1 F |None")
        await site.wait(60)

    assert "jobs in a row could not work" in at_site(story, tasks=100).texts("error")[0]


def test_a_queue_is_asked_seldom_and_its_silence_ends_a_sweep_without_workers(at_site):
    async def story(site):
        (site.folder / "squeue.refusal").write_text("no answer")
        await site.wait(590, steps=590)
        assert len(site.calls("squeue")) < 35
        assert site.texts("error") == []
        await site.wait(100)

    assert at_site(story).texts("error")[0] == "squeue refused: no answer"


def test_a_job_that_cannot_be_cancelled_is_named(at_site, monkeypatch, capsys):
    async def story(site):
        site.lists("1 PD |Priority")
        (site.folder / "scancel.refusal").touch()
        await site.wait(1)

    monkeypatch.setattr(queues, "CANCEL_PAUSES", (0, 0))
    assert len(at_site(story).calls("scancel")) == 2
    assert f"{config.NOT_CANCELLED} 1" in capsys.readouterr().err
