"""The error of a function that cannot be traced. Importing it loads no part of the tracer."""

from chainsweep.errors import ChainsweepError


class TraceError(ChainsweepError):
    """A function cannot be traced. `place` is the user's file and line."""

    def __init__(self, cause: str, place: str | None = None) -> None:
        super().__init__(cause, place)
        self.cause, self.place = cause, place

    def __str__(self) -> str:
        return f"{self.place}: {self.cause}" if self.place else self.cause
