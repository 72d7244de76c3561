"""A step's tie to whoever started it: it never outlives them, and its errors reach them."""

import json
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from chainsweep.errors import ChainsweepError
from chainsweep.pipeline.terminal import say

LAUNCHER = "CHAINSWEEP_LAUNCHER"  # its process id. It holds the locks, and shows errors
ERROR_MARK = "chainsweep-error "
WATCH_SECONDS = 0.25


def launched() -> bool:
    return LAUNCHER in os.environ


@contextmanager
def tied_to_owner(snakemake: int, log_file: Path) -> Iterator[None]:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    owners = [snakemake, *([int(os.environ[LAUNCHER])] if launched() else [])]
    threading.Thread(target=_stop_without, args=[owners], daemon=True).start()
    to_snakemake = os.fdopen(os.dup(2), "w")
    if launched():
        os.dup2(1, 2)
    try:
        yield
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:
        with suppress(OSError):
            log_file.write_text(traceback.format_exc())
        expected = isinstance(error, ChainsweepError)
        kind = type(error) if expected else ChainsweepError
        message = (
            str(error) if expected else f"a step failed unexpectedly:\n{traceback.format_exc()}"
        )
        if launched():
            print(
                f"\n{ERROR_MARK}{json.dumps([kind.__name__, message])}",
                file=to_snakemake,
                flush=True,
            )
        else:
            say(f"error: {message}")
        sys.exit(1)


def _stop_without(owners: list[int]) -> None:
    try:
        processes = list(map(psutil.Process, owners))
        while all(p.is_running() and p.status() != psutil.STATUS_ZOMBIE for p in processes):
            time.sleep(WATCH_SECONDS)
    except psutil.NoSuchProcess:
        pass
    os.kill(os.getpid(), signal.SIGTERM)
