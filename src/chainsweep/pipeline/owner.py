"""A step's tie to whoever started it: it never outlives them, and its errors reach them."""

import json
import math
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from chainsweep.errors import ChainsweepError
from chainsweep.pipeline.terminal import say

LAUNCHER = "CHAINSWEEP_LAUNCHER"  # its process id. It holds the locks, and shows errors
ERROR_MARK = "chainsweep-error "
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
WATCH_SECONDS = 0.1
STOP_SECONDS = 10  # after which a step ends without clearing up; its workers and jobs still end


def launched() -> bool:
    return LAUNCHER in os.environ


@contextmanager
def tied_to_owner(snakemake: int, log_file: Path) -> Iterator[None]:
    for number in STOP_SIGNALS:
        signal.signal(number, _interrupt_once)
    owners = [snakemake, *([int(os.environ[LAUNCHER])] if launched() else [])]
    threading.Thread(target=_stop_without, args=[owners], daemon=True).start()
    to_snakemake = os.fdopen(os.dup(2), "w")
    if launched():
        os.dup2(1, 2)
        with suppress(psutil.Error):  # users' code and job scripts start where the command did
            os.chdir(psutil.Process(owners[1]).cwd())
    try:
        yield
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:
        with suppress(OSError):
            log_file.write_text(traceback.format_exc())
        if not isinstance(error, ChainsweepError):
            error = ChainsweepError(f"a step failed unexpectedly:\n{traceback.format_exc()}")
        if launched():
            report = json.dumps([type(error).__name__, str(error)])
            print(f"\n{ERROR_MARK}{report}", file=to_snakemake, flush=True)
        else:
            say(f"error: {error}")
        sys.exit(1)


def _interrupt_once(*_: object) -> None:
    """A second signal must not cut short the release of the workers."""
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: None)
    raise KeyboardInterrupt


def _stop_without(owners: list[int]) -> None:
    with suppress(psutil.NoSuchProcess):
        processes = list(map(psutil.Process, owners))
        wait_while(lambda: all(map(is_alive, processes)))
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(STOP_SECONDS)  # Python drops an interrupt that lands in a destructor
    os._exit(130)


def is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def wait_while(condition: Callable[[], bool], seconds: float = math.inf) -> None:
    deadline = time.monotonic() + seconds
    while condition() and time.monotonic() < deadline:
        time.sleep(WATCH_SECONDS)
