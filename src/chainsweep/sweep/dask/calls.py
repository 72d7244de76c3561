"""What a sweep asks of a pool, wherever its workers are."""

import copy
import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from chainsweep.errors import StoreError
from chainsweep.sweep.dask.private import one_line

COMPILING = "{} is compiling its code, for later ones too."

Outcomes = Iterator[tuple[int, Any]]


@dataclass(frozen=True)
class ItemFailure:
    """Why one item has no result: a line for a table, and the details."""

    cause: str
    details: str
    accidental: bool = True  # the machine may be at fault, and not the item


def raised(error: BaseException) -> ItemFailure:
    """The outcome of an item whose `error` is being handled."""
    accidental = isinstance(error.__cause__ or error, MemoryError | OSError | StoreError)
    return ItemFailure(one_line(error), traceback.format_exc(), accidental)


def timed_out(seconds: float | None) -> ItemFailure:
    return ItemFailure(
        f"it made no progress for {seconds:g} s (`timeout`)",
        "It finished no block of steps in that time, not counting any spent compiling. Look for "
        "a loop or a call that never ends, or raise `timeout` if one step may take so long.",
    )


@dataclass
class Calls:
    """The arguments of one `AnyPool.map`."""

    work: Callable[[Any, Any], Any]
    shared: Any
    items: Sequence[Any]
    costs: NDArray[np.float64]
    progress: Callable[[Any], int]
    describe: Callable[[Any], str]
    said_compiling: bool = False

    def announce(self, notify: Callable[[str], None], index: int, message: str) -> None:
        """Show a message, with the item's name in place of its {}."""
        if not (message == COMPILING and self.said_compiling):  # which is said once in a map
            self.said_compiling |= message == COMPILING
            notify(message.format(self.describe(self.items[index])))


class AnyPool(ABC):
    timeout: float | None = None

    def map(
        self,
        work: Callable[[Any, Any], Any],
        shared: Any,
        items: Sequence[Any],
        costs: ArrayLike,
        progress: Callable[[Any], int] | None = None,
        describe: Callable[[Any], str] = str,
    ) -> Outcomes:
        """Yield each item's index with `work(shared, item)` or an ItemFailure, as they finish.

        `work` may be retried, and should call `beat` now and then. Each worker loads `shared`
        once. `costs` are rough seconds. `progress` gives the position of an item's checkpoint:
        while that grows, retries are unlimited. `describe` names an item in a message.
        """
        seconds = np.clip(np.nan_to_num(np.asarray(costs, float)), 1e-6, 1e6)
        return self.make(Calls(work, shared, items, seconds, progress or (lambda _: 0), describe))

    @abstractmethod
    def make(self, calls: Calls) -> Outcomes:
        """Do the work of `map`."""

    def with_timeout(self, seconds: float | None) -> Self:
        """The same workers, where an item fails after so long without a beat."""
        other = copy.copy(self)
        other.timeout = seconds
        return other
