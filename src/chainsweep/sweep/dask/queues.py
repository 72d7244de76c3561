"""dask-jobqueue's Job, with what it lacks: the reason for a refusal, and the job's state."""

import asyncio
import getpass
import logging
import math
import re
import secrets
import shlex
import subprocess
import sys
import time
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from distributed.core import Status

from chainsweep.errors import ClusterError
from chainsweep.sweep.dask.config import NOT_CANCELLED
from chainsweep.sweep.dask.scripts import cluster_class, complete_script
from chainsweep.sweep.dask.settings import HtCondor, Lsf, Queue, Sge, Slurm

COMMAND_SECONDS = 120
CANCEL_PAUSES = (0, 1, 3, 9)
COMPLAINT = re.compile(r"error\b|cannot|no such|no module|not found|denied|killed", re.IGNORECASE)
# The options of condor_q and condor_rm, and the shortest ways to give them to condor_submit.
SCHEDD_OPTIONS = {"-name": "n|r", "-pool": "po", "-addr": "ad"}
logger = logging.getLogger("distributed.jobs")


class JobStatus(NamedTuple):
    state: str  # waiting, running, suspended or ended
    reason: str = ""  # for waiting
    node: str = ""


class StatusCommand(NamedTuple):
    """A scheduler's command that lists a user's jobs, and how to read its lines."""

    command: str
    node: str  # a regular expression for the job's node
    column: int  # of the state's code; the fields below list the codes for each state
    running: str
    suspended: str
    ended: str
    held: str = ""

    def read(self, output: str) -> dict[str, JobStatus]:
        names = ("running", "suspended", "ended", "held")
        states = {code: name for name in names for code in getattr(self, name).split()}
        jobs = {}
        for line in output.splitlines():
            if number := re.match(r"\s*(\d+)\S*\s+\S", line):
                state = states.get(line.split()[self.column], "waiting")
                reason = line.partition("|")[2].strip()
                status = ("waiting", "held") if state == "held" else (state, reason)
                jobs[number[1]] = JobStatus(*status, *re.findall(self.node, line)[:1])
        return jobs


STATUS_COMMANDS = {
    "slurm": StatusCommand(
        "squeue --all --states=all --noheader --user={user} '--format=%i %t @%N |%r'",
        *(r"@([\w.-]+) ", 1, "R", "S ST", "BF CA CD CG DL F NF OOM PR TO"),
    ),
    "pbs": StatusCommand("qstat -u {user}", "(?!)", -2, "R", "S U", "C E F", "H"),
    "sge": StatusCommand("qstat -u {user}", r"@([\w-]+)", 4, "r Rr", "s S T", "Eqw dr", "hqw"),
    "lsf": StatusCommand(
        "bjobs -a -noheader -o 'jobid stat first_host'",
        *(r"\S+\s+\S+\s+(\w\S*)", 1, "RUN", "SSUSP USUSP", "DONE EXIT ZOMBI", "PSUSP"),
    ),
    "htcondor": StatusCommand(
        "condor_q -af:j JobStatus RemoteHost LastRemoteHost",
        *(r"@([\w.-]+)", 1, "2", "7", "3 4 5"),  # a job that has failed is held (5) for good
    ),
}


async def _run(command: list[str], stdin: str = "") -> str:
    run = partial(subprocess.run, capture_output=True, text=True, errors="replace", input=stdin)
    try:
        done = await asyncio.to_thread(run, command, timeout=COMMAND_SECONDS)
    except OSError as error:
        advice = "start chainsweep on a machine that submits jobs"
        raise ClusterError(f"cannot run {command[0]}: {error.strerror}; {advice}") from None
    except subprocess.TimeoutExpired:
        raise ClusterError(f"{command[0]} timed out after {COMMAND_SECONDS} s") from None
    if done.returncode:
        raise ClusterError(f"{command[0]} refused: {(done.stdout + done.stderr).strip()}")
    return done.stdout


def _destination(queue: Queue, site: str) -> list[str]:
    """The options that send a command to the same cluster or schedd as the jobs went to."""
    words = [f"--clusters={site}"] if site else []
    if isinstance(queue, HtCondor):
        for given, value in pairwise(queue.submit_command_extra or ()):
            for option, pattern in SCHEDD_OPTIONS.items():
                if re.fullmatch(f"--?({pattern})\\w*", given):
                    words += [option, value]
    return words


async def list_jobs(queue: Queue, site: str) -> dict[str, JobStatus]:
    """Ask the `queue` about the user's jobs, on one of Slurm's clusters if `site` names it."""
    listing = STATUS_COMMANDS[queue.scheduler]
    command = [word.format(user=getpass.getuser()) for word in shlex.split(listing.command)]
    return listing.read(await _run(command + _destination(queue, site)))


def job_class(queue: Queue, options: dict[str, Any], excluded: Collection[str] = ()) -> type:
    """Make the class of this `queue`'s jobs, which have these `options` whatever they are given.

    Each job avoids the nodes that are in `excluded` at the time when it is made.
    """
    base: Any = cluster_class(queue).job_cls

    class Job(base):
        # The number is on the last line, after any notice that the site prints.
        job_id_regexp = r"(?P<job_id>\d+(?: on cluster \S+)?)[^\n]*\s*\Z"
        job_id: str
        refusal = site = reason = node = ""
        state, since, connected = "waiting", math.inf, False
        # Grid Engine lists a job from the moment that it takes it, and only until it ends.
        listed = isinstance(queue, Sge)

        def __init__(self, scheduler: str, **_: Any) -> None:
            super().__init__(scheduler, name=f"job{secrets.token_hex(4)}", **options)
            self.worker_processes = 1  # so that the cluster counts jobs, not their workers
            self.excluded = frozenset(excluded)
            complete_script(self, queue, self.excluded)

        async def _submit_job(self, file: str) -> str:
            if isinstance(queue, Lsf) and queue.use_stdin:
                return await _run([self.submit_command], self.job_script())
            repeated = _as_options(self.job_header) if isinstance(queue, Slurm) else []
            return await _run([*shlex.split(self.submit_command), *repeated, file])

        async def start(self) -> None:
            try:
                await super().start()
                self.job_id, _, self.site = self.job_id.partition(" on cluster ")
            except (ClusterError, OSError, ValueError) as error:  # or the answer has no job's id
                self.refusal = str(error)
            self.status, self.since = Status.running, time.monotonic()
            logger.info(self.refusal or f"Submitted job {self.job_id} as {self.name}")

        async def close(self) -> None:
            self.status = Status.closed
            command = shlex.split(self.cancel_command) + _destination(queue, self.site)
            for pause in CANCEL_PAUSES if self.job_id else ():
                await asyncio.sleep(pause)
                with suppress(ClusterError):
                    await _run([*command, self.job_id])
                    return logger.info("Cancelled job %s", self.job_id)
                with suppress(ClusterError):  # most refuse to cancel a job that has ended
                    if self.look_up(await list_jobs(queue, self.site), "ended")[0] == "ended":
                        return None
            if self.job_id:
                print(NOT_CANCELLED, self.job_id, file=sys.stderr)
            return None

        def look_up(self, jobs: dict[str, JobStatus], default: str) -> tuple[str, str]:
            """Give this job's state and its reason for waiting, and remember its node."""
            status = jobs.get(self.job_id.partition(".")[0], JobStatus(default))
            self.node = status.node or self.node
            return status.state, status.reason

    return Job


def _as_options(header: str) -> list[str]:
    """Repeat Slurm's directives as options, which SBATCH_ variables cannot override."""
    words = shlex.split(header.replace("#SBATCH", ""), comments=True)
    # Slurm reads % as a pattern even in the folder that a job is submitted from.
    here = str(Path.cwd()).replace("%", "%%")
    return [here + word[1:] if re.match(r"\./.*%J", word) else word for word in words]


def last_words(job_id: str, logs: Path) -> str:
    """Quote the logs of the job with this `job_id`, from the folder `logs`."""
    own, quoted = re.compile(rf"(?<!\d){re.escape(job_id)}(?!\d)"), []
    for log in sorted(log for log in logs.iterdir() if own.search(log.name)):
        lines = log.read_text(errors="replace").splitlines()
        # A site's epilogue may follow the error.
        quoted += [line for line in lines[:-6] if COMPLAINT.search(line)][-6:] + lines[-6:]
    if quoted:
        return "\n  ".join([f"The log of job {job_id}, in {logs}, says:", *quoted])
    return (
        f"Job {job_id} left nothing in {logs}. "
        "Either it was cancelled, or the nodes cannot see that folder."
    )
