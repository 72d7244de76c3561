"""An array that a rolled loop fills as it goes, such as `h` in `h[t] = a * h[t - 1] + y[t]`."""

from typing import Any

import numpy as np

from chainsweep.compiler.record.arrays import Traced, entries_of, traced


class SlidingWindow:
    """The rows near the counter. At each turn one enters, one leaves, and the rest are carried."""

    def __init__(self, array: Traced, axis: int, offsets: list[int], inputs: Any) -> None:
        counts = np.asarray(inputs[0] if isinstance(inputs, tuple) else inputs)
        self.axis, self.way = axis, int(counts[1] - counts[0])
        self.entries = np.moveaxis(array.tensor, axis, 0)
        self.places = np.add.outer(counts, offsets[:: self.way])  # a row for each turn
        is_inside = 0 <= self.places.min() <= self.places.max() < len(self.entries)
        if abs(self.way) != 1 or (np.diff(counts) != self.way).any() or not is_inside:
            raise IndexError("the loop does not go through the array row by row")
        if array.dtype not in (float, complex):
            raise TypeError("the array would round what is stored in it")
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
