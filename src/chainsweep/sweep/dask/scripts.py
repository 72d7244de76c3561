"""The job script. dask-jobqueue writes it, from settings put in each scheduler's own terms."""

import math
import os
import re
import shlex
import sys
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from chainsweep.errors import InputError
from chainsweep.store.results import CLUSTER
from chainsweep.sweep.dask.config import PYTHON_OPTIONS
from chainsweep.sweep.dask.settings import Cluster, HtCondor, Lsf, Queue, Sge, Slurm

NOT_FOR_JOBQUEUE = {"jobs", "walltime", "host", "scheduler_options", "dashboard"}
CLUSTER_NAMES = {"slurm": "SLURM", "pbs": "PBS", "sge": "SGE", "lsf": "LSF", "htcondor": "HTCondor"}
ESCAPES = str.maketrans({"\\": r"\\", "'": r"\'", "\n": r"\n", "\r": r"\r", "$": r"\x24"})


def job_script(cluster: Cluster, results: Path = Path("results")) -> str | None:
    """Show what would be submitted, or None if there is no queue. Changes nothing."""
    if not isinstance(cluster, Queue):
        return None
    folder = results.absolute() / CLUSTER / "chainsweep-pool-XXXX"
    options = job_options(cluster, [f"--folder={folder}", f"--nworkers={cluster.cores}"])
    job = cluster_class(cluster).job_cls("tls://DRIVER:PORT", name="job", **options)
    complete_script(job, cluster)
    return job.job_script()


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
    prologue = [f"cd {shlex.quote(str(Path.cwd()))}", *(queue.job_script_prologue or ())]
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


def complete_script(job: Any, queue: Queue, excluded: Collection[str] = ()) -> None:
    """Add what dask-jobqueue's script for this `job` lacks, and keep it off the `excluded` nodes.

    Where only the last directive of a kind counts, ours repeats the user's.
    """
    header, nodes, added = job.job_header, sorted(excluded), []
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
    for line in added:
        if not any(skip in line for skip in job.job_directives_skip):
            job.job_header += f"\n{line}"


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
