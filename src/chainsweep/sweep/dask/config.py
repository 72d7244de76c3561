"""How our own processes set Dask up, and the constants and options that they share."""

import gc
import logging
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import urlsplit

from chainsweep.errors import ClusterError

if TYPE_CHECKING:
    from chainsweep.sweep.dask.settings import Queue

TRIES = 4  # of an item whose worker dies
COMPILE_SECONDS = 600.0  # added to `timeout` while compiling or loading data
PYTHON_OPTIONS = ["-Pu"]
NO_PAGE: dict[str, Any] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
NOT_CANCELLED = "Please cancel this job yourself:"
UNUSABLE = "chainsweep-unusable"  # the topic of Dask events that name a bad worker and its fault
CRASHES = "runs keep crashing there"  # the fault of a node that has a `MapOptions.marker`
LOG_FORMAT = "%(asctime)s - %(name)s - %(levelname)s - %(message)s"
CONFIG: dict[str, Any] = {
    "scheduler.worker-saturation": 1.0,  # no batch waits behind another on a worker
    "scheduler.allowed-failures": TRIES // 2 - 1,  # `pool` gives the other tries, alone
    "scheduler.idle-timeout": None,
    "scheduler.no-workers-timeout": None,
    "scheduler.contact-address": None,
    "scheduler.http.routes": [],
    "worker.http.routes": [],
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
    """The cluster that the driver asks the host for."""

    queue: "Queue | None"  # None for this machine
    workers: int
    dashboard: int
    preload: list[str]
    folder: Path
    log: Path
    environment: dict[str, str]


class MapOptions(NamedTuple):
    """What all the batches of one map have in common."""

    work: Path  # holds the pickled function with its data, and is removed when the map ends
    results: Path
    version: str | None  # the driver's `source_hash`, if workers may have another
    preload: tuple[str, ...]
    timeout: float | None

    def marker(self, address: str) -> Path:
        """A file which, if it exists, keeps runs off the node of the Dask worker at `address`."""
        return self.work.with_name(f"{urlsplit(address).hostname}.crashes")

    def check_folders(self) -> None:
        if not (os.access(self.work, os.R_OK) and os.access(self.results, os.W_OK)):
            raise ClusterError(
                f"it cannot see or write to {self.results}; "
                "the results folder must be shared, under the same path and user"
            )


def python_environment() -> dict[str, str]:
    """The environment in which a child Python finds the modules that this one does."""
    return os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}


def configure(**more: Any) -> None:
    """Import Dask, and apply the settings above and `more`."""
    gc.disable()  # it finds little among imports, but would search them often
    import dask
    import distributed  # noqa: F401, for its defaults

    gc.freeze()
    gc.enable()
    dask.config.set({f"distributed.{key}": value for key, value in (CONFIG | more).items()})


def dask_worker(address: str, **options: Any) -> Any:
    """A Dask worker that sends each result to the scheduler, with the news that it is ready."""
    from distributed import Worker, WorkerPlugin

    class SendResults(WorkerPlugin):
        def transition(self, key: Any, start: str, finish: str, **_: Any) -> None:
            if finish == "memory":
                worker.state.tasks[key].metadata["result"] = worker.data[key]

    worker = Worker(address, memory_limit=0, plugins=(SendResults(),), **NO_PAGE, **options)
    return worker


def scheduler_class() -> Any:
    """The scheduler for such workers."""
    import distributed

    class Scheduler(distributed.Scheduler):
        async def gather(self, keys: Any, serializers: Any = None) -> dict[Any, Any]:
            """Dask would connect to the worker, which a firewall may forbid."""
            data = {key: (self.tasks[key].metadata or {})["result"] for key in keys}
            return {"status": "OK", "data": data}

        def is_rootish(self, ts: Any) -> bool:
            """Queue every task here until a thread is free. Dask does so only in large maps."""
            return not ts.worker_restrictions

    return Scheduler


def copy_log(log: Path) -> logging.Handler:
    """Append Dask's messages in this process to the file `log`."""
    handler = logging.FileHandler(log, encoding="utf-8", delay=True)
    handler.setFormatter(logging.Formatter(LOG_FORMAT))
    logging.getLogger("distributed").addHandler(handler)
    return handler


def mutual_tls(key: Path) -> Any:
    """Dask's `Security` that trusts those who hold this `key`, and no one else."""
    from distributed import Security

    roles = "client", "scheduler", "worker"
    files = {f"tls_{role}_{part}": str(key) for role in roles for part in ("cert", "key")}
    return Security(require_encryption=True, tls_ca_file=str(key), tls_ciphers=None, **files)
