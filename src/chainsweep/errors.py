"""The errors that chainsweep reports as a message, with no traceback."""

from contextlib import AbstractContextManager
from pathlib import Path


class ChainsweepError(Exception):
    """Something went wrong whose cause the message names."""


class InputError(ChainsweepError, ValueError):
    """A file or an argument cannot be used. Nothing has been started."""


class ChainError(ChainsweepError):
    """One chain cannot go on. Other runs are not affected."""


class ClusterError(ChainsweepError):
    """The workers cannot start or cannot be used."""


class StoreError(ChainsweepError):
    """The results folder cannot be read or written."""


class DiskFullError(StoreError):
    """No room is left for results. Every finished run is whole."""


class DamagedRunError(StoreError):
    """A stored file fails its checksums or lacks a part."""

    def __init__(self, message: str, path: Path | None = None) -> None:
        super().__init__(message)
        self.path = path


class NewerFormatError(StoreError):
    """A stored file comes from a later release."""


class within(AbstractContextManager[None]):
    """Put a file or key in front of any InputError's message."""

    def __init__(self, place: object) -> None:
        self.place = place

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if isinstance(error, InputError):
            raise InputError(f"{self.place}: {error}") from None
