"""The process from which workers are forked, so that a machine imports their modules once.

`multiprocessing` has such a server too, but its children run the user's script again, and it
refuses to start any from a Dask worker that has a nanny.
"""

import faulthandler
import gc
import importlib
import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe

from chainsweep.sweep.dask.config import PYTHON_OPTIONS, python_environment

THREAD_LIMITS = ["OMP", "OPENBLAS", "MKL", "BLIS", "NUMEXPR", "NUMBA"]
# glibc would hand each large temporary array back to the kernel, and fault it in again.
ALLOCATOR = {"MALLOC_TRIM_THRESHOLD_": str(2**28), "MALLOC_MMAP_THRESHOLD_": str(2**25)}

Server = tuple[subprocess.Popen[bytes], socket.socket]
_lock = threading.RLock()
_server: Server | None = None


def start(preload: Sequence[str]) -> Server:
    """Start this process's server unless it is running, and return it with the socket to it."""
    global _server
    with _lock:
        if not _server or _server[0].poll() is not None:
            with suppress(ProcessLookupError):
                if _server:  # it was killed, and so could not end what its workers started
                    os.killpg(_server[0].pid, signal.SIGKILL)
            limits = [*(f"{name}_NUM_THREADS" for name in THREAD_LIMITS), "VECLIB_MAXIMUM_THREADS"]
            environment = ALLOCATOR | python_environment() | dict.fromkeys(limits, "1")
            command = [sys.executable, *PYTHON_OPTIONS, "-m", __name__, *preload]
            ours, theirs = socket.socketpair()
            with theirs:
                process = subprocess.Popen(
                    command, stdin=theirs.fileno(), env=environment, process_group=0
                )
            _server = process, ours
        return _server


def fork(preload: Sequence[str]) -> Connection:
    """Start a worker, and return the connection on which it runs `tasks.serve`."""
    ours, theirs = Pipe()
    with _lock, theirs:
        server, requests = start(preload)
        try:
            socket.send_fds(requests, [b"."], [theirs.fileno()])
        except ConnectionError:  # the caller sees a worker that has died, and asks again
            server.wait()
    return ours


def _reap(*_: object) -> None:
    with suppress(ChildProcessError):
        while (child := os.waitpid(-1, os.WNOHANG))[0]:
            if code := os.waitstatus_to_exitcode(child[1]):
                end = f"was killed by signal {-code}" if code < 0 else f"ended with status {code}"
                os.write(2, f"Worker {child[0]} {end}\n".encode())


def _main(preload: Sequence[str]) -> None:
    requests = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDWR), 0)
    faulthandler.enable()
    gc.disable()  # it finds little among imports, but would search them often
    from chainsweep.sweep.dask.tasks import serve

    for module in preload:
        with suppress(Exception):  # each worker tries again, and reports the error
            importlib.import_module(module)
    gc.freeze()  # or each worker's first collection would copy every page
    gc.enable()
    signal.signal(signal.SIGCHLD, _reap)
    while descriptors := socket.recv_fds(requests, 1, 1)[1]:
        with Connection(descriptors[0]) as connection:
            if not os.fork():
                try:
                    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                    requests.close()
                    serve(connection)
                finally:
                    os._exit(0)
    os.killpg(0, signal.SIGKILL)  # the parent has gone: end the workers and all that they started


if __name__ == "__main__":
    _main(sys.argv[1:])
