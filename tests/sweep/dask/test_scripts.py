import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from chainsweep.experiment.document import read_yaml
from chainsweep.sweep.dask.node import parse_options
from chainsweep.sweep.dask.queues import STATUS_COMMANDS, job_class, job_options, job_script

EXAMPLES = Path(__file__).parents[3] / "config/clusters"
NINETY_MINUTES = {
    "slurm": "#SBATCH -t 01:30:00",
    "pbs": "#PBS -l walltime=01:30:00",
    "sge": "#$ -l h_rt=01:30:00",
    "lsf": "#BSUB -W 01:30",
    "htcondor": "periodic_remove = (JobStatus == 2) && (time() - EnteredCurrentStatus > 5400)",
}


@pytest.fixture
def example(cluster_from):
    """Read a scheduler's example file, with these keys changed."""
    return lambda scheduler, **keys: cluster_from(
        **read_yaml(EXAMPLES / f"{scheduler}.yaml") | keys
    )


@pytest.mark.parametrize("scheduler", NINETY_MINUTES)
def test_the_script_has_the_walltime(scheduler, example):
    assert NINETY_MINUTES[scheduler] in job_script(example(scheduler)).splitlines()


@pytest.mark.parametrize("scheduler", ["slurm", "pbs", "sge", "lsf"])  # see also test_htcondor.py
def test_the_script_has_a_command_that_the_node_reads(scheduler, example, tmp_path, monkeypatch):
    cluster = example(scheduler)
    results = tmp_path / """it's "my" $(x) 100%"""
    command = shlex.split(job_script(cluster, results).splitlines()[-1])
    assert command[0] == sys.executable
    monkeypatch.setattr(sys, "argv", command[command.index("chainsweep.sweep.dask.node") :])
    options = parse_options()
    assert options.folder.parents[1] == results
    assert options.nworkers == cluster.cores
    assert options.interface == cluster.interface


@pytest.mark.parametrize(
    ("keys", "reserved"),
    [
        ({"memory": "8GB"}, ["8000MB"]),
        ({"memory": "1GiB", "lsf_units": "kb"}, ["1074MB"]),
        ({"mem": 2 * 10**9}, ["2000MB"]),
        ({"job_extra_directives": '-R "rusage[tmp=5] select[mem>9]"'}, ["8000MB"]),
        ({"job_extra_directives": '-R "rusage[tmp=5:mem=20]"'}, ["20"]),
        ({"job_directives_skip": "rusage"}, []),
    ],
)
def test_lsf_reserves_the_memory_once(example, keys, reserved):
    script = job_script(example("lsf", **keys))
    assert re.findall(r'^#BSUB -R "rusage\[.*mem=(\w+)\]"$', script, re.MULTILINE) == reserved
    assert "#BSUB -M " in script


@pytest.mark.parametrize(
    ("scheduler", "own", "expected"),
    [
        ("slurm", [], "#SBATCH --exclude=a,b"),
        ("slurm", ["--qos=x -x n[1-3]"], "#SBATCH --exclude=n[1-3],a,b"),
        ("slurm", ["--exclusive", "--exclude=c"], "#SBATCH --exclude=c,a,b"),
        ("sge", ["-l mem=2G,h=!c"], "#$ -w e -l h=(!c)&!(a|b)"),
        ("lsf", [], """#BSUB -R "select[hname!='b']\""""),
        ("htcondor", {"Requirements": "X || Y"}, 'requirements = (X || Y) && Machine != "a" && '),
    ],
)
def test_a_job_avoids_bad_nodes_as_well_as_the_users(example, scheduler, own, expected):
    queue, bad = example(scheduler, job_extra_directives=own), set()
    make = job_class(queue, job_options(queue, []), bad)
    earlier = make("tls://driver:1")
    bad.update("ba")
    assert expected in make("tls://driver:1").job_script()
    assert expected not in earlier.job_script()


@pytest.mark.parametrize(
    ("scheduler", "line"),
    [("slurm", "#SBATCH -N 1"), ("pbs", "#PBS -m n"), ("sge", "#$ -V"), ("lsf", "#BSUB -x")],
)
def test_a_directive_may_be_pasted_with_its_prefix(example, scheduler, line):
    assert line in job_script(example(scheduler, job_extra_directives=line)).splitlines()


def test_showing_a_script_opens_no_socket_starts_nothing_and_leaves_nothing(tmp_path):
    program = """
import pathlib, sys
from chainsweep.sweep.dask.queues import job_script
from chainsweep.sweep.dask.settings import choose_cluster
WATCHED = ("socket.bind", "socket.connect", "socket.getaddrinfo", "subprocess.Popen")
sys.addaudithook(lambda event, args: event in WATCHED and print(event, args))
for file in pathlib.Path(sys.argv[1]).glob("*.yaml"):
    if file.stem != "running":
        job_script(choose_cluster(file, None))
"""
    home = os.environ | {"HOME": str(tmp_path), "TMPDIR": str(tmp_path)}
    command = [sys.executable, "-c", program, EXAMPLES]
    assert subprocess.check_output(command, cwd=tmp_path, env=home, text=True) == ""
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("scheduler", "listing"),
    [
        ("slurm", "CLUSTER: far\n11 R @n1 |None\n12 PD @ |Priority\n13 CG @n2 |None"),
        (
            "pbs",
            "head:\nJob ID Username Queue Jobname SessID NDS TSK Memory Time S Time\n------\n"
            "11.head me workq chainsweep 77 1 4 8gb 01:30 R 00:02 n1.site/0*4+n9/0\n"
            "12.head me workq chainsweep -- 1 4 8gb 01:30 Q -- --\n"
            "13.head me workq chainsweep 78 1 4 8gb 01:30 C -- n2/0-3",
        ),
        (
            "sge",
            "job-ID prior name user state submit/start at queue slots\n------\n"
            "   11 0.5 chainsweep me r 01/02/2026 10:00:00 all.q@n1 4\n"
            "   12 0.0 chainsweep me qw 01/02/2026 10:00:00 4\n"
            "   13 0.0 chainsweep me Eqw 01/02/2026 10:00:00 4",
        ),
        ("lsf", "11 RUN n1\n12 PEND -\n13 EXIT n2"),
        ("htcondor", "11.0 2 slot1@n1 slot1@n0\n12.0 1 undefined undefined\n13.0 5"),
    ],
)
def test_reading_a_list_of_jobs(scheduler, listing):
    jobs = STATUS_COMMANDS[scheduler].read(listing)
    assert (jobs["11"][2], jobs["12"][2]) == ("n1", "")
    states = {job: state for job, (state, _, _) in jobs.items()}
    assert states == {"11": "running", "12": "waiting", "13": "ended"}
