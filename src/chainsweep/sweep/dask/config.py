"""How the host and a queue's jobs set Dask up. Both are processes of our own, free to change."""

import faulthandler
import gc
import importlib
import logging
import multiprocessing.forkserver
import multiprocessing.util
import os
import shutil
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import psutil

if TYPE_CHECKING:
    from chainsweep.sweep.dask.journal import Journal
    from chainsweep.sweep.dask.settings import Queue

THREAD_LIMITS = ["OMP", "OPENBLAS", "MKL", "BLIS", "NUMEXPR", "NUMBA"]
# glibc would hand each large temporary array back to the kernel, and fault it in again.
ALLOCATOR = {"MALLOC_TRIM_THRESHOLD_": str(2**28), "MALLOC_MMAP_THRESHOLD_": str(2**25)}
# The resource tracker removes what killed nannies leave in /dev/shm, and need not say so.
PYTHON_OPTIONS = ["-Pu", "-Wignore:resource_tracker"]
NO_PAGE: dict[str, Any] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
NOT_CANCELLED = "Please cancel this job yourself:"
LOG_FORMAT = "%(asctime)s - %(name)s - %(levelname)s - %(message)s"
CONFIG: dict[str, Any] = {
    # Silence is no sign of death, since users' code may hold the GIL for hours.
    # A dead process closes its connection, and TCP keep-alive finds a dead machine.
    "scheduler.worker-ttl": None,
    "scheduler.allowed-failures": 0,  # the driver counts deaths, since it knows the checkpoints
    "scheduler.idle-timeout": None,
    "scheduler.no-workers-timeout": None,
    "scheduler.contact-address": None,
    "scheduler.http.routes": [],
    "worker.http.routes": [],
    "worker.daemon": False,  # users' code may start processes
    # Python's default, which `start_forkserver` sets. Naming it would make Dask import pandas.
    "worker.multiprocessing-method": None,
    "worker.use-file-locking": False,  # some cluster file systems have no locks
    # Monitors would only take the chains' CPU.
    "scheduler.active-memory-manager.start": False,
    "worker.profile.enabled": False,
    "admin.tick.interval": "1s",
    "admin.system-monitor.interval": "5s",
    "admin.system-monitor.gil.enabled": False,
    "diagnostics.nvml": False,
}


class HostOptions(NamedTuple):
    """The cluster that the driver asks for."""

    queue: "Queue | None"  # None for this machine
    workers: int
    dashboard: int
    preload: list[str]
    folder: Path
    log: Path
    news: "Journal"  # takes the scheduler's "address", and any "notice" or "error"
    environment: dict[str, str]


def configure(**more: Any) -> None:
    """Apply the settings above and `more`, which nannies pass on to their workers."""
    gc.disable()  # it finds little among imports, but would search them often
    import dask
    import distributed  # noqa: F401, for its defaults

    gc.freeze()
    gc.enable()
    dask.config.set({f"distributed.{key}": value for key, value in (CONFIG | more).items()})


def start_forkserver(preload: Sequence[str]) -> None:
    """Start the process from which nannies fork workers, so that `preload` is imported once."""
    limits = [*(f"{name}_NUM_THREADS" for name in THREAD_LIMITS), "VECLIB_MAXIMUM_THREADS"]
    os.environ.update(ALLOCATOR | os.environ | dict.fromkeys(limits, "1"))
    if len(os.fsencode(tempfile.gettempdir())) > 70:  # too long for the path of its socket
        tempfile.tempdir = "/tmp"
    multiprocessing.set_start_method("forkserver", force=True)
    multiprocessing.set_forkserver_preload([*preload, "distributed", "chainsweep.sweep.dask.tasks"])
    multiprocessing.forkserver.ensure_running()


def nanny(preload: Sequence[str], log: Path | None = None) -> Any:
    """Dask's Nanny, for a worker that imports `preload` and copies Dask's messages to `log`."""
    from distributed import Nanny

    return partial(Nanny, worker_class=partial(_worker, preload, log))


def _worker(preload: Sequence[str], log: Path | None, /, **options: Any) -> Any:
    from distributed import Worker

    faulthandler.enable()
    if log:
        copy_log(log)
    for module in preload:  # the fork server passes over one that is missing
        importlib.import_module(module)
    return Worker(**options | NO_PAGE)


def copy_log(log: Path) -> logging.Handler:
    """Append Dask's messages in this process to the file `log`."""
    handler = logging.FileHandler(log, encoding="utf-8", delay=True)
    handler.setFormatter(logging.Formatter(LOG_FORMAT))
    logging.getLogger("distributed").addHandler(handler)
    return handler


def mutual_tls(key: Path) -> Any:
    """Dask's `Security` that trusts those who hold this `key`, and no one else."""
    from distributed import Security

    files = {
        f"tls_{role}_{part}": str(key)
        for role in ("client", "scheduler", "worker")
        for part in ("cert", "key")
    }
    return Security(require_encryption=True, tls_ca_file=str(key), tls_ciphers=None, **files)


def leave(status: int, *folders: Path) -> NoReturn:
    """Kill the workers, remove `folders` and exit with `status`. Dask would wait for the runs."""
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if "resource_tracker" not in "".join(child.cmdline()):
                child.kill()
    for folder in *folders, Path(multiprocessing.util.get_temp_dir()):
        shutil.rmtree(folder, ignore_errors=True)
    with suppress(OSError):
        sys.stderr.flush()
    os._exit(status)
