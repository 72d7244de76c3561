"""The rows near a rolled loop's counter, as in `h[t] = a * h[t - 1] + w @ y[t - 7 : t]`.

Of an array that the loop fills, a turn sees only a *window*. How far that must reach is learned by
recording the turn, which is then recorded again.
"""

import operator
from typing import Any

import numpy as np

from chainsweep.compiler.record.arrays import Traced, entries_of, traced
from chainsweep.compiler.record.library.indexing import viewed

Offsets = int | tuple[int, int, int]  # from the counter: one, or a slice's start, stop and step


def _reach(offsets: Offsets) -> tuple[range, list[int]]:
    """The offsets, and those that must be in the array if Python is not to clip or wrap them."""
    if not isinstance(offsets, tuple):
        return range(first := operator.index(offsets), first + 1), [first]
    each = range(*offsets)
    return each, [each.start, each.stop - (each.step > 0)]


def _places(counts: np.ndarray, offsets: Any, size: int) -> np.ndarray:
    """A row for each turn."""
    places = np.add.outer(counts, offsets)
    if places.dtype.kind != "i" or not 0 <= places.min() <= places.max() < size:
        raise IndexError("an index or a slice passes the end of its array at some turns")
    return places


class Neighbourhood:
    """What the code of a turn asks for the rows near its counter."""

    def __init__(self, inputs: Any) -> None:
        self.inputs, self.reaches, self.windows = inputs, dict[str, range](), dict[str, range]()

    @property
    def counts(self) -> np.ndarray:
        return np.asarray(self.inputs[0] if isinstance(self.inputs, tuple) else self.inputs)

    def place(self, name: str, offsets: Offsets) -> Any:
        """An index into a window. If that is too narrow, it is any index of the right shape."""
        (each, ends), window = _reach(offsets), self.windows.get(name, range(0))
        ends += [*self.reaches.get(name, ())]
        self.reaches[name] = range(min(ends), max(ends) + 1)
        if not isinstance(offsets, tuple):
            return each[0] - window.start if each[0] in window else 0
        if self.reaches[name] != window:
            return [0] * len(each)
        return slice(each.start - window.start, each.stop - window.start, each.step)

    def stretch(self, array: Any, axis: int, count: Any, offsets: Offsets) -> Any:
        """A slice of an array that the loop does not fill."""
        if type(array) is not Traced:
            raise TypeError(f"a {type(array).__name__} is sliced by the counter")
        each, ends = _reach(offsets)
        _places(self.counts, ends, array.shape[axis])
        return viewed(array, *[slice(None)] * axis, count + np.array(each, int))


class SlidingWindow:
    """The rows near the counter. At each turn one enters, one leaves, and the rest are carried."""

    def __init__(self, array: Traced, axis: int, offsets: range | None, counts: np.ndarray) -> None:
        self.axis, self.way = axis, int(counts[1] - counts[0])
        self.entries = np.moveaxis(array.tensor, axis, 0)
        if abs(self.way) != 1 or (np.diff(counts) != self.way).any():
            raise IndexError("it does not fill an array row by row")
        if array.dtype not in (float, complex):
            raise TypeError(f"it fills an array of {array.dtype}")
        counts, offsets = (counts, offsets) if offsets else (0 * counts, range(1))  # any will do
        self.places = _places(counts, offsets[:: self.way], len(self.entries))
        self.first = [traced(x.copy()) for x in self.entries[self.places[0, :-1]]]
        self.rows = traced(self.entries[self.places[:, -1]])

    def window(self, behind: list[Any], entering: Any) -> Traced:
        return Traced(np.stack([*map(entries_of, [*behind, entering])][:: self.way], self.axis))

    def rows_in(self, window: Traced) -> list[Any]:
        return list(map(traced, np.moveaxis(window.tensor, self.axis, 0)[:: self.way]))

    def finish(self, left: Traced, last: list[Any]) -> None:
        self.entries[self.places[:, 0]] = entries_of(left)
        for place, row in zip(self.places[-1, 1:], last, strict=True):
            self.entries[place] = entries_of(row)
