"""What a worker does: load a map's function and data, and call it on each batch of items."""

import hashlib
import importlib
import os
import pickle
import time
from collections.abc import Callable
from functools import cache, lru_cache, partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from chainsweep.errors import ClusterError, DiskFullError
from chainsweep.sweep.dask.calls import COMPILING, raised
from chainsweep.sweep.dask.config import MapOptions
from chainsweep.sweep.dask.heartbeat import if_compiling, reporting
from chainsweep.sweep.dask.private import one_line

PACKAGE = Path(__file__).parents[2]
IDLE_SECONDS = 120.0  # after which a worker ends, to free the memory of a user's cluster
BATCH_LIMIT_SECONDS = 3.0  # after which no further item of a batch is started


@cache
def source_hash() -> str:
    """Identify this copy of chainsweep, more finely than its version number does."""
    bundle = PACKAGE / "bundle"  # the examples, which a wheel has here and a checkout has not
    sources = sorted(path for path in PACKAGE.rglob("[!.]*.py") if bundle not in path.parents)
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]


def serve(connection: Connection) -> None:
    """Run the batches that the supervisor sends. Each reply is a kind and a value."""

    def send(kind: str, value: Any = None) -> None:
        connection.send((kind, value))

    # A process that users' code starts must not hold the connection open, which would hide a crash.
    os.set_inheritable(connection.fileno(), False)
    null = os.open(os.devnull, os.O_RDWR)
    os.register_at_fork(after_in_child=partial(os.dup2, null, connection.fileno()))
    send("pid", os.getpid())
    while connection.poll(IDLE_SECONDS):
        options, pickled, interval = connection.recv()
        try:
            work, items = _load(options), pickle.loads(pickled)
        except BaseException as error:
            return send("unusable", one_line(error))
        send("beat", 0)
        deadline = time.monotonic() + BATCH_LIMIT_SECONDS
        with reporting(partial(send, "beat"), interval):
            for item in items:
                with if_compiling(partial(send, "notice"), COMPILING):
                    send(*_attempt(work, item))
                if time.monotonic() > deadline:  # its costs were underestimated
                    break
        send("end")
    return None


@lru_cache(maxsize=1)
def _load(options: MapOptions) -> Callable[[Any], Any]:
    if options.version and options.version != source_hash():
        raise ClusterError(
            f"it runs another version of chainsweep, from {PACKAGE} "
            f"(source hash {source_hash()}; the driver's is {options.version})"
        )
    for module in options.preload:
        importlib.import_module(module)
    return pickle.loads(options.work.read_bytes())


def _attempt(work: Callable[[Any], Any], item: Any) -> tuple[str, bytes]:
    try:
        return "result", pickle.dumps(work(item))
    except DiskFullError as error:
        return "result", pickle.dumps(error)
    except BaseException as error:
        return "failure", pickle.dumps(raised(error))
