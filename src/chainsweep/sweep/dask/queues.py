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
from chainsweep.sweep.dask.scripts import avoiding, script_class
from chainsweep.sweep.dask.settings import HtCondor, Lsf, Queue, Sge, Slurm
from chainsweep.sweep.dask.config import NOT_CANCELLED

COMMAND_SECONDS = 120
CANCEL_PAUSES = (0, 1, 3, 9)
COMPLAINT = re.compile(r"error\b|cannot|no such|no module|not found|denied|killed", re.IGNORECASE)
# condor_submit's options that choose a schedd, and what condor_q and condor_rm call them.
SCHEDD_OPTIONS = {"name": "-name", "remote": "-name", "pool": "-pool", "addr": "-addr"}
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


async def _run(command: list[str]) -> str:
    run = partial(subprocess.run, capture_output=True, text=True, errors="replace", input="")
    try:
        done = await asyncio.to_thread(run, command, timeout=COMMAND_SECONDS)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise ClusterError(f"cannot run {command[0]}: {error}") from None
    if done.returncode:
        raise ClusterError(f"{command[0]} refused: {(done.stderr or done.stdout).strip()}")
    return done.stdout


def _destination(queue: Queue, site: str) -> list[str]:
    """The options that send a command to the same cluster or schedd as the jobs went to."""
    if isinstance(queue, HtCondor):
        words = []
        for given, value in pairwise(queue.submit_command_extra or ()):
            short = re.fullmatch(r"--?(ad\w*|[npr]\w*)", given)  # -a alone is -append
            for name, option in SCHEDD_OPTIONS.items():
                if short and name.startswith(short[1]):
                    words += [option, value]
        return words
    return [f"--clusters={site}"] if site else []


async def list_jobs(queue: Queue, site: str) -> dict[str, JobStatus]:
    """Ask the `queue` about the user's jobs, on one of Slurm's clusters if `site` names it."""
    listing = STATUS_COMMANDS[queue.scheduler]
    command = [word.format(user=getpass.getuser()) for word in shlex.split(listing.command)]
    return listing.read(await _run(command + _destination(queue, site)))


def job_class(queue: Queue, options: dict[str, Any], excluded: Collection[str] = ()) -> type:
    """Make the class of this `queue`'s jobs, which have these `options` whatever they are given.

    Each job avoids the nodes that are in `excluded` at the time when it is made.
    """
    base: Any = script_class(queue)

    class Job(base):
        # The number is on the last line, after any notice that the site prints.
        job_id_regexp = r"(?P<job_id>\d+(?: on cluster \S+)?)[^\n]*\s*\Z"
        job_id: str
        submit_command: str
        refusal = site = reason = node = ""
        state, since, connected = "waiting", math.inf, False
        # Grid Engine lists a job from the moment that it takes it, and only until it ends.
        listed = isinstance(queue, Sge)

        def __init__(self, scheduler: str, **_: Any) -> None:
            self.excluded = frozenset(excluded)
            own = avoiding(sorted(self.excluded), queue, options) if excluded else options
            super().__init__(scheduler, name=f"job{secrets.token_hex(4)}", **own)
            self.worker_processes = 1  # so that the cluster counts jobs, not their workers
            self.program = self.submit_command.split()[0]
            if isinstance(queue, Lsf) and queue.use_stdin:  # dask-jobqueue would hide a refusal
                self.use_stdin, self.submit_command = False, """sh -c 'exec bsub < "$0"'"""

        async def start(self) -> None:
            try:
                if isinstance(queue, Slurm):
                    self.submit_command = _sbatch(self.job_header)
                await asyncio.wait_for(super().start(), COMMAND_SECONDS)
            except TimeoutError:
                self.refusal = f"{self.program} timed out after {COMMAND_SECONDS} s"
            except OSError as error:
                self.refusal = (
                    f"cannot run {self.program}: {error.strerror}; "
                    f"start chainsweep on a machine that submits to {queue.scheduler}"
                )
            except (RuntimeError, ValueError) as error:
                said = str(error).rpartition("stdout:\n")[2].replace("stderr:\n", "")
                self.refusal = f"{self.program} refused: {said.strip()}"
            else:
                self.job_id, _, self.site = self.job_id.partition(" on cluster ")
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


def _sbatch(header: str) -> str:
    """Repeat the directives on the command line, where SBATCH_ variables cannot override them."""
    words = shlex.split(header.replace("#SBATCH", ""), comments=True)
    # Slurm reads % as a pattern even in the folder that a job is submitted from.
    here = str(Path.cwd()).replace("%", "%%")
    logs = [word.startswith("./") and "%J" in word for word in words]
    return shlex.join(
        ["sbatch", *(here + w[1:] if log else w for w, log in zip(words, logs, strict=True))]
    )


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
