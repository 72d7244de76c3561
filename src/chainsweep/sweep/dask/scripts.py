"""The job script. dask-jobqueue writes it, from settings put in each scheduler's own terms."""

import math
import os
import re
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dask.utils import parse_bytes

from chainsweep.errors import InputError
from chainsweep.sweep.dask.settings import Cluster, HtCondor, Lsf, Queue, Sge, Slurm
from chainsweep.sweep.dask.config import PYTHON_OPTIONS

NOT_FOR_JOBQUEUE = {"jobs", "walltime", "host", "scheduler_options", "dashboard"}
CLUSTER_NAMES = {"slurm": "SLURM", "pbs": "PBS", "sge": "SGE", "lsf": "LSF", "htcondor": "HTCondor"}
BASH_ESCAPES = str.maketrans({"\\": r"\\", "'": r"\'", "\n": r"\n", "\r": r"\r", "$": r"\x24"})


def job_script(cluster: Cluster, results: Path = Path("results")) -> str | None:
    """Show what would be submitted, or None if there is no queue. Changes nothing."""
    if not isinstance(cluster, Queue):
        return None
    folder = results.absolute() / ".cluster" / "chainsweep-pool-XXXX"
    options = job_options(cluster, [f"--folder={folder}", f"--nworkers={cluster.cores}"])
    return _sample_job(cluster, options).job_script()


def log_folder(queue: Queue, results: Path) -> Path:
    """Jobs are submitted from here, and write their logs here."""
    return queue.log_directory or results / ".cluster" / "logs"


def _sample_job(queue: Queue, options: dict[str, Any]) -> Any:
    try:
        return script_class(queue)("tls://DRIVER:PORT", name="job", **options)
    except KeyError as error:
        raise InputError(f"job_directives_skip: the job has no directive {error}") from None


def job_options(queue: Queue, arguments: Sequence[str]) -> dict[str, Any]:
    """Give the options of dask-jobqueue's Job, which is to be submitted from the logs' folder.

    That keeps paths out of the directives, where each scheduler has its own rules for quoting.
    The `arguments` are for `chainsweep.sweep.dask.node`.
    """
    options: dict[str, Any] = {
        key: list(value) if isinstance(value, tuple) else value
        for key, value in queue.model_dump(exclude=NOT_FOR_JOBQUEUE).items()
    }
    options |= {
        "processes": queue.cores,
        "python": " ".join([queue.python or shlex.quote(sys.executable), *PYTHON_OPTIONS]),
        "worker_command": "chainsweep.sweep.dask.node",
        "worker_extra_args": [shlex.quote(word) for word in (*arguments, *queue.worker_extra_args)],
        "interface": queue.interface and shlex.quote(queue.interface),
        # Left to the job's shell, so that $TMPDIR means the node's.
        "local_directory": queue.local_directory and f'"{queue.local_directory}"',
        "log_directory": os.curdir,
    }
    options["job_script_prologue"] = [
        f"cd {shlex.quote(str(Path.cwd()))}",
        *(queue.job_script_prologue or ()),
    ]
    hours, seconds = divmod(queue.walltime, 3600)
    if isinstance(queue, HtCondor):
        overdue = f"(JobStatus == 2) && (time() - EnteredCurrentStatus > {queue.walltime})"
        usual = {"periodic_remove": overdue, "transfer_executable": False}
        options["job_extra_directives"] = usual | queue.job_extra_directives
    elif isinstance(queue, Lsf):
        options["walltime"] = "{:02}:{:02}".format(*divmod(math.ceil(queue.walltime / 60), 60))
        megabytes = math.ceil((queue.mem or parse_bytes(queue.memory)) / 1e6)
        # dask-jobqueue's -M only limits the memory.
        _add_directive(options, f'-R "rusage[mem={megabytes}MB]"', unless=r"rusage\[[^]]*\bmem\b")
    else:
        options["walltime"] = f"{hours:02}:{seconds // 60:02}:{seconds % 60:02}"
    if isinstance(queue, Sge):  # it ignores the shebang, and runs the queue's shell: sh or csh
        _add_directive(options, "-S /bin/bash", unless=r"(^|\s)-S\s")
    _sample_job(queue, options)  # refuses what dask-jobqueue cannot use
    return options


def _add_directive(options: dict[str, Any], directive: str, unless: str) -> None:
    """Add a directive, unless the user skips it or gives one that matches the pattern `unless`."""
    given, skipped = options["job_extra_directives"] or [], options["job_directives_skip"] or []
    if not re.search(unless, " ".join(given)) and not any(skip in directive for skip in skipped):
        options["job_extra_directives"] = [directive, *given]


def avoiding(nodes: Sequence[str], queue: Queue, options: dict[str, Any]) -> dict[str, Any]:
    """Give `options` that keep a job off these nodes, as well as any that the user excludes."""
    given = options["job_extra_directives"] or []
    if isinstance(queue, HtCondor):
        own = [f"({value})" for key, value in given.items() if key.lower() == "requirements"]
        wanted = " && ".join([*own, *(f'Machine != "{node}"' for node in nodes)])
        others = {key: value for key, value in given.items() if key.lower() != "requirements"}
        return options | {"job_extra_directives": others | {"requirements": wanted}}
    # The last --exclude or h= replaces any before it, so it must repeat the user's.
    text, added = " ".join([options.get("resource_spec") or "", *given]), []
    if isinstance(queue, Slurm):
        own = re.findall(r"\s(?:-x\s*|--exclude[=\s]+)(\S+)", text)[-1:]
        added = [f"--exclude={','.join([*own, *nodes])}"]
    elif isinstance(queue, Sge):
        own = re.findall(r"\b(?:h|hostname)=['\"]?([^,\s'\"]+)", text)[-1:] or ["*"]
        added = [f"-l h=({own[0]})&!({'|'.join(nodes)})", "-w e"]  # -w e: refuse if none is left
    elif isinstance(queue, Lsf):
        added = [f"-R \"select[hname!='{node}']\"" for node in nodes]
    return options | {"job_extra_directives": [*given, *added]}


def script_class(queue: Queue) -> Any:
    """Return the dask-jobqueue Job that writes this `queue`'s script."""
    base: Any = cluster_class(queue).job_cls

    class BashJob(base):
        """HTCondor takes one command and no script, and starts it with an empty environment."""

        executable = "/bin/bash"

        def __init__(self, *args: Any, job_script_prologue: list[str], **options: Any) -> None:
            super().__init__(*args, job_script_prologue=[], **options)
            script = "\n".join([*job_script_prologue, self._command_template])
            # A login shell defines `module`. Bash's $'...' hides newlines and $ from condor_submit.
            self._command_template: str = f"exec /bin/bash -lc $'{script.translate(BASH_ESCAPES)}'"

    return BashJob if isinstance(queue, HtCondor) else base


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
