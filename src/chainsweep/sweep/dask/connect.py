"""Getting a pool of workers: from a host that we start, a running scheduler, or a user's Client."""

import logging
import math
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from chainsweep.errors import ClusterError
from chainsweep.sweep.dask import config
from chainsweep.sweep.dask.calls import AnyPool
from chainsweep.sweep.dask.inline import InlinePool
from chainsweep.sweep.dask.journal import Journal
from chainsweep.sweep.dask.private import KEY, new_key, one_line, private_folder, publish, writing
from chainsweep.sweep.dask.settings import Borrowed, Cluster, Local, Queue, Running
from chainsweep.sweep.dask.tasks import source_hash

Notify = Callable[[str], None]
CONNECT_SECONDS = 15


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
    """Get workers, and on leaving end all that were started.

    Parameters
    ----------
    cluster
        Where to get them.
    results
        The folder that they must be able to write.
    notify
        Shows a message to the user.
    log
        The file for Dask's log. The default is dask.log in `results`.
    verbose
        Whether that log goes to `notify` too.
    preload
        Modules to import once on each machine, before its workers fork.
    most_workers
        No more are started.
    meanwhile
        Is called while local workers start.
    """
    if isinstance(cluster, Local) and cluster.workers == 0:
        yield InlinePool(None, notify)
        return
    results, local = results.absolute(), isinstance(cluster, Local)
    log = (log or results / "dask.log").absolute()
    with writing(log):
        for needed in results, log.parent:
            needed.mkdir(parents=True, exist_ok=True)
        log.write_bytes(b"")
    with ExitStack() as stack:
        parent = Path(tempfile.gettempdir()) if local else results / ".cluster"
        folder = stack.enter_context(private_folder(parent))
        lines = stack.enter_context(log.open(errors="replace"))

        def echo() -> None:
            for line in lines if verbose else ():
                notify(line.rstrip())

        stack.callback(echo)
        size = None
        if isinstance(cluster, Local | Queue):
            size = min(_capacity(cluster), most_workers)
            host = stack.enter_context(_Host(cluster, size, preload, folder, log, notify))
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
            security, check = config.mutual_tls(folder / KEY), lambda _: host.attend()
            client = stack.enter_context(_client(host.address(), security, CONNECT_SECONDS))

        def attend(workers: int) -> None:
            echo()
            with suppress(OSError):
                os.utime(folder)  # tells other machines that the folder is in use
            check(workers)

        version = None if local else source_hash()
        yield Pool(client, folder, results, version, size, None, notify, attend)


def _capacity(cluster: Local | Queue) -> int:
    if isinstance(cluster, Queue):
        return cluster.jobs * cluster.cores
    from dask.system import CPU_COUNT  # which heeds a container's quota

    return cluster.workers or CPU_COUNT


class _Host(subprocess.Popen[bytes]):
    """The process that runs `chainsweep.sweep.dask.host`. Leaving its block ends it."""

    def __init__(
        self,
        cluster: Local | Queue,
        size: int,
        preload: Sequence[str],
        folder: Path,
        log: Path,
        notify: Notify,
    ) -> None:
        self._news, self._log, self._notify = Journal(folder / "news"), log, notify
        self._address = ""
        publish(folder / KEY, new_key())
        queue = cluster if isinstance(cluster, Queue) else None
        request = config.HostOptions(
            queue, size, cluster.dashboard, [*preload], folder, log, self._news, dict(os.environ)
        )
        with log.open("ab") as file:
            super().__init__(
                [sys.executable, *config.PYTHON_OPTIONS, "-m", "chainsweep.sweep.dask.host"],
                stdin=subprocess.PIPE,
                stderr=file,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                start_new_session=True,  # so that it outlives a signal to the driver's group
            )
        assert self.stdin
        with suppress(BrokenPipeError):
            pickle.dump(request, self.stdin)
            self.stdin.flush()

    def attend(self) -> None:
        """Pass on the host's news."""
        ended = self.poll() is not None
        for kind, text in self._news.read():
            if kind == "error":
                raise ClusterError(text)
            if kind == "address":
                self._address = text
            else:
                self._notify(text)
        if ended:
            raise ClusterError(f"Dask's scheduler has ended unasked; see {self._log}")

    def address(self) -> str:
        """Wait until the scheduler listens."""
        while not self._address:
            time.sleep(0.01)
            self.attend()
        return self._address

    def __exit__(self, *_: Any) -> None:
        late = [text for kind, text in self._news.read() if kind == "notice"]  # since the last look
        self.communicate()
        if self.returncode:  # it was killed before it could end its workers
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, signal.SIGTERM)
        for text in late:
            self._notify(text)
        if self._log.is_file():
            for line in self._log.read_text(errors="replace").splitlines():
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


def _expecting(place: str, timeout: float, notify: Notify) -> Callable[[int], None]:
    """Make the check for workers that are not ours to start."""
    deadline = None

    def check(workers: int) -> None:
        nonlocal deadline
        if workers:
            deadline = None
        elif deadline is None:
            deadline = time.monotonic() + timeout
            notify(f"Waiting for workers to join {place}.")
        elif time.monotonic() > deadline:
            raise ClusterError(f"{place} has had no workers for {timeout} s")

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
