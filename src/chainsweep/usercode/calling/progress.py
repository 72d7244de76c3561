"""How long work on users' code shows that it has not hung."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_report: ContextVar[Callable[[], object]] = ContextVar("report", default=bool)


def progress() -> None:
    """Say that the user's code has answered."""
    _report.get()()


@contextmanager
def reporting_progress(report: Callable[[], object]) -> Iterator[None]:
    """Within the block, `progress` calls `report`, such as a worker's heartbeat."""
    token = _report.set(report)
    try:
        yield
    finally:
        _report.reset(token)
