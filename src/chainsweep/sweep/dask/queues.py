"""A batch queue's jobs. dask-jobqueue writes their scripts; we submit, list and cancel them."""

import asyncio
import getpass
import logging
import math
import os
import re
import secrets
import shlex
import subprocess
import sys
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from distributed.core import Status

from chainsweep.errors import ClusterError, InputError
from chainsweep.store.results import CLUSTER
from chainsweep.sweep.dask.config import NOT_CANCELLED, PYTHON_OPTIONS
from chainsweep.sweep.dask.settings import HtCondor, Lsf, Queue, Sge, Slurm

NOT_FOR_JOBQUEUE = {"jobs", "walltime", "host", "scheduler_options", "dashboard"}
CLUSTER_NAMES = {"slurm": "SLURM", "pbs": "PBS", "sge": "SGE", "lsf": "LSF", "htcondor": "HTCondor"}
ESCAPES = str.maketrans({"\\": r"\\", "'": r"\'", "\n": r"\n", "\r": r"\r", "$": r"\x24"})
ON_NODE = "chainsweep job on"  # a job's first words, before its node's name
COMMAND_SECONDS = 120
CANCEL_PAUSES = (0, 1, 3, 9)
COMPLAINT = re.compile(r"error\b|cannot|no such|no module|not found|denied|killed", re.IGNORECASE)
# The options of condor_q and condor_rm, and the shortest ways to give them to condor_submit.
SCHEDD_OPTIONS = {"-name": "n|r", "-pool": "po", "-addr": "ad"}
logger = logging.getLogger("distributed.jobs")
JobStatus = tuple[str, str, str]  # its state, any reason for waiting, and its node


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
                state = states.get("".join(line.split()[self.column :][:1]), "waiting")
                reason = line.partition("|")[2].strip()
                status = ("waiting", "held") if state == "held" else (state, reason)
                jobs[number[1]] = *status, "".join(re.findall(self.node, line)[:1])
        return jobs


STATUS_COMMANDS = {
    "slurm": StatusCommand(
        "squeue --all --states=all --noheader --user={user} '--format=%i %t @%N |%r'",
        *(r"@([\w.-]+) ", 1, "R", "S ST", "BF CA CD CG DL F NF OOM PR TO"),
    ),
    "pbs": StatusCommand("qstat -n -1 -u {user}", r" ([\w-]+)\S*/\d", 9, "R", "S U", "C E F", "H"),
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


def job_script(queue: Queue, results: Path = Path("results")) -> str:
    """Show what would be submitted. Changes nothing."""
    folder = results.absolute() / CLUSTER / "chainsweep-pool-XXXX"
    options = job_options(queue, [f"--folder={folder}", f"--nworkers={queue.cores}"])
    return job_class(queue, options)("tls://DRIVER:PORT").job_script()


def log_folder(queue: Queue, results: Path) -> Path:
    """Jobs are submitted from here, and write their logs here."""
    return queue.log_directory or results / CLUSTER / "logs"


def job_options(queue: Queue, arguments: Sequence[str]) -> dict[str, Any]:
    """Give the options of dask-jobqueue's Job, which is to be submitted from the logs' folder.

    That keeps paths out of the directives, where each scheduler has its own rules for quoting.
    The `arguments` are for `chainsweep.sweep.dask.node`.
    """
    options: dict[str, Any] = {
        key: list(value) if isinstance(value, tuple) else value
        for key, value in queue.model_dump(exclude=NOT_FOR_JOBQUEUE).items()
    }
    prologue = [f"echo {ON_NODE} $(uname -n)", f"cd {shlex.quote(str(Path.cwd()))}"]
    prologue += queue.job_script_prologue or ()
    options |= {
        "processes": queue.cores,
        "python": " ".join([queue.python or shlex.quote(sys.executable), *PYTHON_OPTIONS]),
        "worker_command": "chainsweep.sweep.dask.node",
        "worker_extra_args": [shlex.quote(word) for word in (*arguments, *queue.worker_extra_args)],
        "interface": queue.interface and shlex.quote(queue.interface),
        # Left to the job's shell, so that $TMPDIR means the node's.
        "local_directory": queue.local_directory and f'"{queue.local_directory}"',
        "log_directory": os.curdir,
        "job_script_prologue": prologue,
    }
    hours, seconds = divmod(queue.walltime, 3600)
    if isinstance(queue, HtCondor):
        overdue = f"(JobStatus == 2) && (time() - EnteredCurrentStatus > {queue.walltime})"
        usual = {"periodic_remove": overdue, "transfer_executable": False}
        options["job_extra_directives"] = usual | queue.job_extra_directives
        # dask-jobqueue joins the entries with "; ", which a comment or a `then` would not survive.
        options["job_script_prologue"] = ["\n".join([*prologue, "true"])]
    elif isinstance(queue, Lsf):
        options["walltime"] = "{:02}:{:02}".format(*divmod(math.ceil(queue.walltime / 60), 60))
    else:
        options["walltime"] = f"{hours:02}:{seconds // 60:02}:{seconds % 60:02}"
    try:
        cluster_class(queue).job_cls("tls://DRIVER:PORT", **options)
    except KeyError as error:
        raise InputError(f"job_directives_skip: the job has no directive {error}") from None
    return options


def _complete_script(job: Any, queue: Queue, excluded: Collection[str] = ()) -> None:
    """Add what dask-jobqueue's script for this `job` lacks, and keep it off the `excluded` nodes.

    Where only the last directive of a kind counts, ours repeats the user's.
    """
    header, nodes, added = job.job_header or "", sorted(excluded), []
    if isinstance(queue, HtCondor):
        # A login shell defines `module`. Bash's $'...' hides newlines and $ from condor_submit.
        job.executable = "/bin/bash"
        job._command_template = f"exec /bin/bash -lc $'{job._command_template.translate(ESCAPES)}'"
        if nodes:
            keys = [key for key in job.job_header_dict if key.lower() == "requirements"]
            own = [f"({job.job_header_dict.pop(key)})" for key in keys]
            others = [f'Machine != "{node}"' for node in nodes]
            job.job_header_dict["requirements"] = " && ".join(own + others)
    elif isinstance(queue, Slurm) and nodes:
        own = re.findall(r"\s(?:-x\s*|--exclude[=\s]+)(\S+)", header)[-1:]
        added.append(f"#SBATCH --exclude={','.join(own + nodes)}")
    elif isinstance(queue, Sge):
        if not re.search(r"\s-S\s", header):  # the shebang is ignored, for the queue's sh or csh
            added.append("#$ -S /bin/bash")
        if nodes:  # with `-w e`, a job that no node is left for is refused
            own = re.findall(r"\b(?:h|hostname)=['\"]?([^,\s'\"]+)", header) or ["*"]
            added.append(f"#$ -w e -l h=({own[-1]})&!({'|'.join(nodes)})")
    elif isinstance(queue, Lsf):
        if not re.search(r"rusage\[[^]]*\bmem\b", header):  # -M limits memory, and reserves none
            megabytes = math.ceil((queue.mem or job.worker_memory) / 1e6)
            added.append(f'#BSUB -R "rusage[mem={megabytes}MB]"')
        added += [f"#BSUB -R \"select[hname!='{node}']\"" for node in nodes]
    added = [line for line in added if not any(skip in line for skip in job.job_directives_skip)]
    # A directive that was pasted from a script has its prefix twice.
    job.job_header = re.sub(r"(?m)^(#\S+ )\1", r"\1", "\n".join([header, *added]))


def cluster_class(queue: Queue) -> Any:
    """Return dask-jobqueue's cluster for this `queue`."""
    import dask.config

    # The import writes a sample of its settings to this path, in the user's home folder.
    usual, dask.config.PATH = dask.config.PATH, os.devnull
    try:
        import dask_jobqueue
    finally:
        dask.config.PATH = usual
    return getattr(dask_jobqueue, f"{CLUSTER_NAMES[queue.scheduler]}Cluster")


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
            _complete_script(self, queue, self.excluded)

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
            state, reason, node = jobs.get(self.job_id.partition(".")[0], (default, "", ""))
            self.node = node or self.node
            return state, reason

        def last_words(self, logs: Path) -> str:
            """Quote this job's files in `logs`. They name its node, if no list of jobs did."""
            own, quoted = re.compile(rf"(?<!\d){re.escape(self.job_id)}(?!\d)"), []
            for log in sorted(log for log in logs.iterdir() if own.search(log.name)):
                lines = (text := log.read_text(errors="replace")).splitlines()
                self.node = self.node or "".join(re.findall(rf"{ON_NODE} ([\w-]+)", text)[-1:])
                # A site's epilogue may follow the error.
                quoted += [line for line in lines[:-6] if COMPLAINT.search(line)][-6:] + lines[-6:]
            if quoted:
                return "\n  ".join([f"The log of job {self.job_id}, in {logs}, says:", *quoted])
            return f"It left no log in {logs}: it was cancelled, or its node cannot see that."

    return Job


def _as_options(header: str) -> list[str]:
    """Repeat Slurm's directives as options, which SBATCH_ variables cannot override."""
    words = shlex.split(header.replace("#SBATCH", ""), comments=True)
    # Slurm reads % as a pattern even in the folder that a job is submitted from.
    here = str(Path.cwd()).replace("%", "%%")
    return [here + word[1:] if re.match(r"\./.*%J", word) else word for word in words]
