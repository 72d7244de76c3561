"""What a sweep asks of a pool, wherever its workers are."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

Outcomes = Iterator[tuple[int, Any]]


@dataclass(frozen=True)
class ItemFailure:
    """Why one item has no result: a line for a table, and the whole story."""

    cause: str
    details: str
    accidental: bool = True  # it may be the machine's doing, and say nothing of the item


class Calls(NamedTuple):
    """The arguments of one `AnyPool.map`."""

    work: Callable[[Any, Any], Any]
    shared: Any
    items: Sequence[Any]
    costs: NDArray[np.float64]
    progress: Callable[[Any], int]
    describe: Callable[[Any], str]

    def name(self, index: int) -> str:
        return self.describe(self.items[index])

    def without_first(self, count: int) -> "Calls":
        return self._replace(items=self.items[count:], costs=self.costs[count:])


class AnyPool(ABC):
    def map(
        self,
        work: Callable[[Any, Any], Any],
        shared: Any,
        items: Sequence[Any],
        costs: ArrayLike,
        progress: Callable[[Any], int] | None = None,
        describe: Callable[[Any], str] = str,
    ) -> Outcomes:
        """Yield each item's index with `work(shared, item)` or a Failure, as they finish.

        Parameters
        ----------
        work
            It may be called more than once for an item, and should call `beat` now and then.
        shared
            Data that each worker loads once.
        items
            What to work on.
        costs
            Each item's rough seconds.
        progress
            Gives the position of an item's checkpoint. A death after it has grown is forgiven.
        describe
            Names an item in a message.
        """
        seconds = np.asarray(costs, float)
        return self.make(Calls(work, shared, items, seconds, progress or (lambda _: 0), describe))

    @abstractmethod
    def make(self, calls: Calls) -> Outcomes:
        """Do the work of `map`."""

    @abstractmethod
    def with_timeout(self, seconds: float | None) -> "AnyPool":
        """The same workers, where an item fails after so long without a beat."""
