"""The job script. dask-jobqueue writes it, from settings put in each scheduler's own terms."""

import math
import os
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from chainsweep.errors import InputError
from chainsweep.sweep.dask.settings import Cluster, HtCondor, Lsf, Queue
from chainsweep.sweep.dask.tuning import PYTHON_OPTIONS

NOT_FOR_JOBQUEUE = {"jobs", "walltime", "host", "scheduler_options", "dashboard"}
CLUSTER_NAMES = {"slurm": "SLURM", "pbs": "PBS", "sge": "SGE", "lsf": "LSF", "htcondor": "HTCondor"}


def job_script(cluster: Cluster, results: Path = Path("results")) -> str | None:
    """Show what would be submitted, or None if there is no queue. Changes nothing.

    Parameters
    ----------
    cluster
        What `choose_cluster` returned.
    results
        The results folder.
    """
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
        return cluster_class(queue).job_cls("tls://DRIVER:PORT", name="job", **options)
    except KeyError as error:
        raise InputError(f"job_directives_skip: the job has no directive {error}") from None


def job_options(queue: Queue, arguments: Sequence[str]) -> dict[str, Any]:
    """Give the options of dask-jobqueue's Job, which is to be submitted from the logs' folder.

    That keeps paths out of the directives, where each scheduler has its own rules for quoting.

    Parameters
    ----------
    queue
        The cluster file.
    arguments
        For `chainsweep.sweep.dask.node`.
    """

    def quote(word: object) -> str:
        quoted = shlex.quote(str(word))
        return quoted.replace("$(", "$(DOLLAR)(") if isinstance(queue, HtCondor) else quoted

    options: dict[str, Any] = {
        key: list(value) if isinstance(value, tuple) else value
        for key, value in queue.model_dump(exclude=NOT_FOR_JOBQUEUE).items()
    }
    options |= {
        "processes": queue.cores,
        "python": " ".join([queue.python or quote(sys.executable), *PYTHON_OPTIONS]),
        "worker_command": "chainsweep.sweep.dask.node",
        "worker_extra_args": [quote(word) for word in (*arguments, *queue.worker_extra_args)],
        "interface": queue.interface and quote(queue.interface),
        # Left to the job's shell, so that $TMPDIR means the node's.
        "local_directory": queue.local_directory and f'"{queue.local_directory}"',
        "log_directory": os.curdir,
        "job_script_prologue": [f"cd {quote(Path.cwd())}", *(queue.job_script_prologue or ())],
    }
    hours, seconds = divmod(queue.walltime, 3600)
    if isinstance(queue, HtCondor):
        overdue = f"(JobStatus == 2) && (time() - EnteredCurrentStatus > {queue.walltime})"
        options["job_extra_directives"] = {"periodic_remove": overdue} | queue.job_extra_directives
    elif isinstance(queue, Lsf):
        options["walltime"] = "{:02}:{:02}".format(*divmod(math.ceil(queue.walltime / 60), 60))
    else:
        options["walltime"] = f"{hours:02}:{seconds // 60:02}:{seconds % 60:02}"
    _sample_job(queue, options)  # refuses what dask-jobqueue cannot use
    return options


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
