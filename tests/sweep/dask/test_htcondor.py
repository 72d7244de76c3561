"""HTCondor's own programs read the submit file, and the command in their job ad is then run."""

import asyncio
import getpass
import json
import shlex
import subprocess
import sys

import pytest
from needs import need

from chainsweep.errors import ClusterError
from chainsweep.sweep.dask import queues
from chainsweep.sweep.dask.queues import job_options, job_script

pytestmark = pytest.mark.htcondor
# What condor_submit would expand, at once or when the job is matched, and what a shell would.
ODD = r"""it's "odd" $(x) $$(Cpus) $$([1+1]) $ENV(HOME) $F(y) `z` \n \ é #%{}"""


@pytest.fixture
def condor(cluster_from):
    need("condor_submit", "CONDOR_CONFIG")
    usual = {"scheduler": "htcondor", "jobs": 1, "cores": 2, "memory": "2GiB", "disk": "1GiB"}
    return lambda **keys: cluster_from(**usual, walltime="90m", host="127.0.0.1", **keys)


def submitted(script, folder):
    """Return a function that evaluates an expression in the ad of this submit file's job."""
    (folder / "job.sub").write_text(script)
    subprocess.run(["condor_submit", "-dry-run", "job.ad", "job.sub"], cwd=folder, check=True)
    query = ["condor_q", "-jobads", folder / "job.ad", "-af"]
    return lambda expression: subprocess.check_output([*query, expression], text=True).strip()


def test_the_job_asks_for_what_the_file_says(condor, tmp_path):
    queue = condor(job_extra_directives={"requirements": "Mips > 5"})
    job = queues.job_class(queue, job_options(queue, []), ["bad.site"])("tls://driver:1")
    value = submitted(job.job_script(), tmp_path)
    assert [value(f"Request{what}") for what in ("Cpus", "Memory", "Disk")] == [
        *("2", "2048", "1048576")
    ]
    assert "> 5400" in value("unparse(PeriodicRemove)")
    assert '(Mips > 5) && Machine != "bad.site"' in value("unparse(Requirements)")


def test_the_prologue_and_the_command_run_as_typed(condor, tmp_path, monkeypatch):
    (work := tmp_path / ODD).mkdir()
    monkeypatch.chdir(work)
    (tmp_path / ".bash_profile").write_text('module() { echo "module $*"; }')
    (tmp_path / "show.py").write_text("import json, sys; print(json.dumps(sys.argv))")
    prologue = [
        "echo $(whoami)  # a comment ends with its line",
        "module load python",
        f"printf '%s\\n' {shlex.quote(ODD)}",
        "if [[ -n $BASH_VERSION ]]; then",
        '\tpwd; scratch="${HOME}/my scratch"',
        "fi",
        "cat <<END\ntwo  spaces\nEND",
        "true &",
    ]
    python = f'$(echo {sys.executable}) "$HOME/show.py"'
    queue = condor(job_script_prologue=prologue, python=python, local_directory="$scratch")
    value = submitted(job_script(queue, work), tmp_path)
    assert "$$(" not in value("Arguments")

    command = [value("Cmd"), *value('join("<>", argsToList(Arguments))').split("<>")]
    environment = {"HOME": str(tmp_path)}  # a job inherits nothing
    said = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)
    *lines, last = said.splitlines()
    assert lines[-5:] == [getpass.getuser(), "module load python", ODD, str(work), "two  spaces"]
    assert f"--folder={work}/.cluster/chainsweep-pool-XXXX" in json.loads(last)
    assert f"{tmp_path}/my scratch" in json.loads(last)


@pytest.mark.parametrize(
    ("given", "passed"),
    [
        ("-name far -a x=1", "-name far"),
        ("--remote far -po 127.0.0.1", "-name far -pool 127.0.0.1"),
        ("-batch-name mine -spool -n far", "-name far"),
        ("-ad <127.0.0.1:9>", "-addr <127.0.0.1:9>"),
    ],
)
def test_jobs_are_listed_and_cancelled_where_they_were_submitted(
    condor, monkeypatch, given, passed
):
    async def run(command):
        """No schedd runs, so each must get as far as looking for one."""
        commands.append(" ".join(command))
        with pytest.raises(
            ClusterError, match=r"(?i)contact|connect|locate|address|null"
        ) as refusal:
            await real_run(command)
        assert "Usage" not in str(refusal.value)
        raise refusal.value

    commands, real_run = [], queues._run
    monkeypatch.setattr(queues, "_run", run)
    monkeypatch.setattr(queues, "CANCEL_PAUSES", [0])
    queue = condor(submit_command_extra=given.split())
    job = queues.job_class(queue, job_options(queue, []))("tls://driver:1")
    job.job_id = "7.0"
    asyncio.run(job.close())
    job.job_id = None
    listing = queues.STATUS_COMMANDS["htcondor"].command
    assert commands == [f"condor_rm {passed} 7.0", f"{listing} {passed}"]


def test_reading_what_condor_q_prints(condor, tmp_path):
    ads = ['ClusterId=11\nJobStatus=2\nRemoteHost="slot1_2@n1.site"', "ClusterId=12\nJobStatus=1"]
    ads.append('ClusterId=13\nJobStatus=5\nLastRemoteHost="slot1@n2.site"')
    (tmp_path / "ads").write_text("".join(f"{ad}\nProcId=0\n\n" for ad in ads))
    listing = queues.STATUS_COMMANDS["htcondor"]
    command = [*shlex.split(listing.command), "-jobads", tmp_path / "ads"]
    assert listing.read(subprocess.check_output(command, text=True)) == {
        "11": ("running", "", "n1.site"),
        "12": ("waiting", "", ""),
        "13": ("ended", "", "n2.site"),
    }
