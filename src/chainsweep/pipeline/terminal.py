"""What a user sees while a command works."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TextIO

from chainsweep.pipeline import notebook

PATIENT_SECONDS, QUIET_SECONDS = 5.0, 30.0  # before the first word on a wait, and between words


def show(result: str, stream: TextIO | None = None) -> None:
    """Users' text is shown as text: it cannot move the cursor or change colours."""
    print(
        "".join(c if c.isprintable() or c == "\n" else " " for c in result), file=stream, flush=True
    )


def say(message: str) -> None:
    show(message, sys.stdout if notebook.is_in_kernel() else sys.stderr)  # Jupyter paints that red


@contextmanager
def if_slow(doing: str) -> Iterator[None]:
    """Say what a block is `doing` once it has taken a while, and then now and again."""
    over, began = threading.Event(), time.monotonic()

    def remind() -> None:
        pause = PATIENT_SECONDS
        while not over.wait(pause):
            say(f"{doing} ({time.monotonic() - began:.0f} s so far)")
            pause = QUIET_SECONDS

    reminder = threading.Thread(target=remind, daemon=True)
    reminder.start()
    try:
        yield
    finally:
        over.set()
        reminder.join()


def readable_size(size: float) -> str:
    from rich.filesize import decimal

    return decimal(int(size))


def exact_size(size: int) -> str:
    return readable_size(size) + f" ({size} bytes)" * (size >= 1000)


class Progress:
    """A bar on a terminal or in Jupyter; in a log, a line for each tenth.

    Parameters
    ----------
    experiment : str
        The name that starts each line.
    verbose : bool
        Whether the sweep should also show Dask's log.
    """

    def __init__(self, experiment: str, verbose: bool = False) -> None:
        self.experiment, self.verbose = experiment, verbose

    def notify(self, message: str) -> None:
        say(f"{self.experiment}: {message}")

    def track(self, outcomes: Iterator[Any], total: int, what: str) -> Iterator[Any]:
        if not total:
            return iter(())
        if notebook.is_in_kernel():
            return notebook.bar(outcomes, total, f"{self.experiment}: {what}")
        return (self._bar if sys.stderr.isatty() else self._lines)(outcomes, total, what)

    def _bar(self, outcomes: Iterator[Any], total: int, what: str) -> Iterator[Any]:
        from rich import progress
        from rich.console import Console

        title = progress.TextColumn("{task.description}", markup=False)
        counts = progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeElapsedColumn()
        with progress.Progress(title, *counts, console=Console(stderr=True)) as bar:
            yield from bar.track(outcomes, total, description=f"{self.experiment}: {what}")

    def _lines(self, outcomes: Iterator[Any], total: int, what: str) -> Iterator[Any]:
        last = time.monotonic()
        for done, outcome in enumerate(outcomes, 1):
            waited = time.monotonic() - last
            new_tenth = 10 * done // total > 10 * (done - 1) // total
            if done == total or waited > (1.0 if new_tenth else QUIET_SECONDS):
                self.notify(f"{what} {done}/{total}")
                last = time.monotonic()
            yield outcome
