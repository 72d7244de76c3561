"""Work functions that workers can import, and helpers for watching processes."""

import ctypes
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
from numba.core.compiler_lock import global_compiler_lock

from chainsweep.errors import ChainError, DiskFullError
from chainsweep.sweep.dask.heartbeat import beat


def add(shared, item):
    return shared + item


def tally(path):
    """Count one more visit in a file, and return the count."""
    with Path(path).open("ab") as file:
        file.write(b".")
        return file.tell()


def misbehave(folder, item):
    """Do what the item names. Any other item is returned."""
    tries = tally(folder / str(item))
    match item:
        case "raise":
            raise ValueError("two\nlines")
        case "ours":
            raise ChainError("the density is NaN")
        case "exit":
            sys.exit(3)
        case "unpicklable":
            return (step for step in ())
        case "disk":
            raise DiskFullError("no room")
        case "_exit":
            os._exit(0)
        case "segfault":
            signal.raise_signal(signal.SIGSEGV)
        case "orphan":  # whose child inherits the worker's open files
            if not (child := os.fork()):
                time.sleep(600)
            (folder / f"{child}.orphan").touch()
            os._exit(0)
        case "once" if tries == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        case "long" if tries < 7:
            os.kill(os.getpid(), signal.SIGKILL)
    return item


def crash_on(node, item):
    """Crash on the `node` of this name, as if it lacked an instruction, and anywhere if told to."""
    here = os.environ.get("NODE") or socket.gethostname()
    if here == node or item == "always":
        os.kill(os.getpid(), signal.SIGKILL)
    time.sleep(0.05)
    return here


def nap(seconds, item):
    time.sleep(seconds)
    return os.getpid()


def nap_if_first(seconds, item):
    return nap(0 if item else seconds, item)


def nap_on_dask_worker(seconds, item):
    nap(seconds, item)
    return psutil.Process().parent().ppid()


def hold_gil(folder, seconds):
    (folder / f"{os.getpid()}.pid").touch()
    ctypes.PyDLL(None).sleep(seconds)
    return seconds


def hang(folder, item):
    """Hang in the way that the item names, until a file says otherwise. Others are returned."""
    tally(folder / str(item))
    match item:
        case "gil":
            ctypes.PyDLL(None).sleep(600)
        case "compiled":
            ctypes.CDLL(None).sleep(600)
        case "python":
            until(lambda: (folder / "gate").exists(), 600)
        case "beating":
            for _ in range(30):
                time.sleep(0.1)
                beat()
        case "compiling":
            with global_compiler_lock:
                time.sleep(3)
    return item


def wait_for_gate(folder, item):
    """Note the job at work, and wait until the test lets it go on."""
    (folder / f"{os.environ['SLURM_JOB_ID']}.job").write_text(str(os.getpid()))
    until(lambda: (folder / "gate").exists())
    return item


def wait_if_first(folder, item):
    return item or wait_for_gate(folder, item)


def cancel_job_or_nap(seconds, cancel):
    if cancel:
        time.sleep(seconds / 5)
        subprocess.run(["scancel", os.environ["SLURM_JOB_ID"]])
    time.sleep(60 if cancel else seconds)
    return "rested"


def threads(shared, item):
    import numpy  # noqa: F401
    from threadpoolctl import threadpool_info

    return [pool["num_threads"] for pool in threadpool_info()], os.environ["NUMBA_NUM_THREADS"]


def loaded(modules, item):
    return [module for module in modules if module in sys.modules]


class Counted:
    """Counts, for each process, how often it is unpickled."""

    def __init__(self, folder):
        self.folder, self.ballast = folder, bytes(20_000_000)

    def __setstate__(self, state):
        self.__dict__.update(state)
        tally(self.folder / f"{os.getpid()}.loads")


def use_counted(counted, item):
    misbehave(counted.folder, item)
    return len(counted.ballast)


class Unloadable:
    """Calls a function when unpickled."""

    def __init__(self, function, argument):
        self.call = function, (argument,)

    def __reduce__(self):
        return self.call


def until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return found


def workers_of(driver):
    """The driver's child is the host, whose fork server's children are the workers."""
    found = []
    with suppress(psutil.NoSuchProcess):
        for process in psutil.Process(driver).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                if all("forkserver" in "".join(p.cmdline()) for p in (process, process.parent())):
                    found.append(process)
    return found


def alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
