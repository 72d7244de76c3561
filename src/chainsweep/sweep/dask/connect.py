"""Getting a pool of workers: from a host that we start, a running scheduler, or a user's Client."""

import logging
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.connection import Pipe
from pathlib import Path
from typing import Any

from chainsweep.errors import ClusterError
from chainsweep.store.files import writing
from chainsweep.store.results import CLUSTER
from chainsweep.sweep.dask import config
from chainsweep.sweep.dask.calls import AnyPool
from chainsweep.sweep.dask.inline import InlinePool
from chainsweep.sweep.dask.private import KEY, new_key, one_line, private_folder, write_private
from chainsweep.sweep.dask.settings import Borrowed, Cluster, Local, Queue, Running
from chainsweep.sweep.dask.tasks import source_hash

Notify = Callable[[str], None]
CONNECT_SECONDS = 15
UNUSABLE_SECONDS = 30  # for a sound worker to join a cluster whose workers are all unusable


@contextmanager
def open_pool(
    cluster: Cluster,
    results: Path,
    *,
    notify: Notify,
    log: Path | None = None,
    verbose: bool = False,
    preload: Sequence[str] = (),
    most_workers: int = sys.maxsize,
    meanwhile: Callable[[], object] = tuple,
) -> Iterator[AnyPool]:
    """Get workers that can write to `results`, and on leaving end all that were started.

    Dask's `log` goes to `notify` too if `verbose`. The modules in `preload` are imported once on
    each machine, before its workers fork. `meanwhile` is called while local workers start.
    """
    if isinstance(cluster, Local) and cluster.workers == 0:
        yield InlinePool(None, notify)
        return
    results, local = results.absolute(), isinstance(cluster, Local)
    log = (log or results / "dask.log").absolute()
    with writing(log):
        results.mkdir(parents=True, exist_ok=True)
        log.write_bytes(b"")
    with ExitStack() as stack:
        parent = Path(tempfile.gettempdir()) if local else results / CLUSTER
        folder = stack.enter_context(private_folder(parent))
        lines = stack.enter_context(log.open(errors="replace"))

        def echo() -> None:
            for line in lines if verbose else ():
                notify(line.rstrip())

        stack.callback(echo)
        size = None
        if isinstance(cluster, Local | Queue):
            size = min(_capacity(cluster), most_workers)
            queue = cluster if isinstance(cluster, Queue) else None
            asked = config.HostOptions(
                queue, size, cluster.dashboard, [*preload], folder, log, dict(os.environ)
            )
            host = stack.enter_context(_Host(asked, notify))
        from chainsweep.sweep.dask.pool import Pool  # Dask loads here while it does in the host

        if local:
            meanwhile()
        stack.enter_context(_logging_to(log, alone=not isinstance(cluster, Borrowed)))
        if isinstance(cluster, Borrowed):
            client, check = cluster.client, _expecting("the Client's cluster", math.inf, notify)
        elif isinstance(cluster, Running):
            wait = min(cluster.timeout, CONNECT_SECONDS)
            client = stack.enter_context(_client(cluster.address, _given_tls(cluster), wait))
            check = _expecting(f"the scheduler at {cluster.address}", cluster.timeout, notify)
        else:
            security, check = config.mutual_tls(folder / KEY), host.check
            client = stack.enter_context(_client(host.address(), security, CONNECT_SECONDS))

        def check_cluster(workers: int, fault: str) -> None:
            echo()
            with suppress(OSError):
                os.utime(folder)  # tells other machines that the folder is in use
            check(workers, fault)

        version = None if local else source_hash()
        options = config.MapOptions(folder, results, version, tuple(preload), None)
        yield Pool(client, options, size, isinstance(cluster, Queue), notify, check_cluster)


def _capacity(cluster: Local | Queue) -> int:
    if isinstance(cluster, Queue):
        return cluster.jobs * cluster.cores
    from dask.system import CPU_COUNT  # which heeds a container's quota

    return cluster.workers or CPU_COUNT


class _Host(subprocess.Popen[bytes]):
    """The process that runs `chainsweep.sweep.dask.host`. Leaving its block ends it."""

    def __init__(self, asked: config.HostOptions, notify: Notify) -> None:
        self._asked, self._notify, self._address = asked, notify, ""
        write_private(asked.folder / KEY, new_key())
        self._connection, theirs = Pipe()
        with asked.log.open("ab") as log, theirs:
            super().__init__(
                [sys.executable, *config.PYTHON_OPTIONS, "-m", "chainsweep.sweep.dask.host"],
                stdin=theirs.fileno(),
                stderr=log,
                env=config.python_environment(),
                start_new_session=True,  # so that it outlives a signal to the driver's group
            )
        with suppress(ConnectionError):
            self._connection.send(asked)

    def check(self, workers: int = 0, fault: str = "") -> None:
        """Pass on the host's messages. Only in a queue can an unusable worker be replaced."""
        if fault and not self._asked.queue:
            raise ClusterError(fault)
        try:
            while self._connection.poll():
                kind, text = self._connection.recv()
                if kind == "error":
                    raise ClusterError(text)
                if kind == "address":
                    self._address = text
                else:
                    self._notify(text)
        except (EOFError, ConnectionError):
            log = self._asked.log
            raise ClusterError(f"lost the connection to Dask's scheduler; see {log}") from None

    def address(self) -> str:
        """Wait until the scheduler listens."""
        while not self._address:
            self._connection.poll(None)
            self.check()
        return self._address

    def __exit__(self, *_: Any) -> None:
        with self._connection, suppress(ClusterError):
            self.check()
            self._connection.send(None)  # since a child that the user forked may hold it open
        self.wait()
        if self._asked.log.is_file():
            for line in self._asked.log.read_text(errors="replace").splitlines():
                if line.startswith(config.NOT_CANCELLED):
                    self._notify(line)


@contextmanager
def _client(address: str, security: Any, timeout: float) -> Iterator[Any]:
    from distributed import Client

    try:
        client = Client(address, security=security, timeout=timeout, set_as_default=False)
    except (OSError, TypeError, RuntimeError) as error:
        cause = one_line(error.__cause__ or error)
        raise ClusterError(f"cannot reach the scheduler at {address}: {cause}") from None
    try:
        yield client
    finally:
        with suppress(OSError):
            client.close(timeout=3)


def _given_tls(cluster: Running) -> Any:
    """Use the files named, or else those in the user's Dask configuration."""
    from distributed import Security

    files = {
        "tls_ca_file": cluster.tls_ca_file,
        "tls_client_cert": cluster.tls_cert,
        "tls_client_key": cluster.tls_key,
    }
    return Security(**{key: str(path) for key, path in files.items() if path})


def _expecting(place: str, timeout: float, notify: Notify) -> Callable[[int, str], None]:
    """Make the check for workers that are not ours to start."""
    since, last_fault = math.inf, ""

    def check(workers: int, fault: str) -> None:
        nonlocal since, last_fault
        if workers or fault != last_fault:
            since, last_fault = math.inf, fault
        if not workers and since == math.inf:
            since = time.monotonic()
            notify(f"Waiting for workers to join {place}.")
        if time.monotonic() - since > (min(timeout, UNUSABLE_SECONDS) if fault else timeout):
            raise ClusterError(fault or f"{place} has had no workers for {timeout} s")

    return check


@contextmanager
def _logging_to(log: Path, alone: bool) -> Iterator[None]:
    """Copy this process's Dask messages to the log. If `alone`, they go nowhere else."""
    logger = logging.getLogger("distributed")
    with ExitStack() as undo:
        for other in logger.handlers * alone:
            other.addFilter(mute := lambda _: False)
            undo.callback(other.removeFilter, mute)
        handler = config.copy_log(log)
        undo.callback(handler.close)
        undo.callback(logger.removeHandler, handler)
        yield
