"""What a user sees while a command works."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TextIO

from chainsweep.pipeline.display import notebook

PATIENT_SECONDS, QUIET_SECONDS = 5.0, 15.0  # before the first progress message, and between them


def show(result: str, stream: TextIO | None = None) -> None:
    """Print with control characters blanked, so that users' text cannot drive the terminal."""
    print(
        "".join(c if c.isprintable() or c == "\n" else " " for c in result), file=stream, flush=True
    )


def say(message: str) -> None:
    """Print a notice to stderr, except in Jupyter, which would show it in red."""
    show(message, sys.stdout if notebook.is_in_kernel() else sys.stderr)


@contextmanager
def if_slow(doing: str | Callable[[], str]) -> Iterator[None]:
    """Say what a block is `doing` once it has taken a while, and then at growing intervals."""
    began, over = time.monotonic(), threading.Event()

    def remind() -> None:
        pause = PATIENT_SECONDS
        while not over.wait(pause):
            seconds = time.monotonic() - began
            say(f"{doing if isinstance(doing, str) else doing()} ({seconds:.0f} s so far)")
            pause = max(QUIET_SECONDS, seconds / 10)  # so that a log stays short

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

    With `verbose`, the sweep also shows Dask's log.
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
        console, shares_screen = Console(stderr=True), sys.stdout.isatty()
        with progress.Progress(
            title, *counts, console=console, redirect_stdout=shares_screen
        ) as bar:
            yield from bar.track(outcomes, total, description=f"{self.experiment}: {what}")

    def _lines(self, outcomes: Iterator[Any], total: int, what: str) -> Iterator[Any]:
        done, last = 0, time.monotonic()
        with if_slow(lambda: f"{self.experiment}: {what} {done}/{total}"):
            for done, outcome in enumerate(outcomes, 1):
                new_tenth = 10 * done // total > 10 * (done - 1) // total
                if done == total or (new_tenth and time.monotonic() - last > 1.0):
                    self.notify(f"{what} {done}/{total}")
                    last = time.monotonic()
                yield outcome
