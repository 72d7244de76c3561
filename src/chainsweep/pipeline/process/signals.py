"""How a command stops: on Ctrl-C, on SIGTERM, or when the Snakemake that started it dies."""

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

WATCH_SECONDS = 0.1
STOP_SECONDS = 10  # allowed for cleanup; then the process exits, and the host ends its workers


@contextmanager
def stoppable(owner: int | None) -> Iterator[None]:
    """Raise KeyboardInterrupt once, on a signal or when the process with the id `owner` ends."""
    # A hard deadline, since Python ignores an interrupt inside a destructor, and cleanup may hang.
    deadline = threading.Timer(STOP_SECONDS, os._exit, [130])
    deadline.daemon = True

    def interrupt(*_: object) -> None:
        if not deadline.is_alive():  # a second signal must not cut short the release of workers
            deadline.start()
            raise KeyboardInterrupt

    numbers = [signal.SIGTERM]
    if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:  # as it is for a background job
        numbers.append(signal.SIGINT)
    handlers = {number: signal.signal(number, interrupt) for number in numbers}
    if owner:
        threading.Thread(target=_stop_after, args=[owner], daemon=True).start()
    try:
        yield
    finally:
        deadline.cancel()
        for number, handler in handlers.items():
            signal.signal(number, handler)


def _stop_after(owner: int) -> None:
    """A Snakemake that is killed leaves its jobs running, so each job watches it."""
    import psutil

    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(owner)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(WATCH_SECONDS)
    os.kill(os.getpid(), signal.SIGTERM)
