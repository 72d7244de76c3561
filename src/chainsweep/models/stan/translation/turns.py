"""Variables, as they are seen by the turns of loops that run side by side.

A turn writes to a variable from outside its loop only in a *draft* of its own. When the loop ends,
the drafts show whether any turn has read an entry that an earlier one wrote. If none has, the
turns were independent, and the drafts are written out in their order.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from chainsweep.compiler.graph.tensors import Tensor
from chainsweep.models.stan.translation.values import (
    Ragged,
    StanValue,
    Untranslatable,
    awaited,
    computed,
    spread,
    taken,
)

NO_KEYS = np.empty(0, np.int64)
MOST_ENTRIES = 2**23  # of one variable, over all the turns


class Turns:
    """Those that run side by side. `rows` says which of the parent's each belongs to.

    They are the turns of a loop if they have `drafts`. Otherwise they are some of the parent's, or
    all of them, for None. A `condition` on the parameters is not known, so it guards their effects.
    """

    def __init__(
        self, parent: "Turns | None" = None, rows: Any = None, condition: Tensor | None = None
    ) -> None:
        self.parent, self.rows = parent, rows
        self.count: int = len(rows) if rows is not None else parent.count if parent else 1
        self.drafts: dict[StanVariable, Draft] = {}
        self.guard: Turns | None = parent.guard if parent else None
        if condition is not None:
            outer = self.mask
            self.condition = condition if outer is None else computed(_both, outer, condition)
            self.guard = self

    @property
    def mask(self) -> Tensor | None:
        """Where Stan would come here, or None if it always would."""
        return taken(self.guard.condition, self.rows_in(self.guard)) if self.guard else None

    def rows_in(self, outer: "Turns", rows: Any = None) -> Any:
        """Which turn of `outer` each of these belongs to, or each of some `rows`."""
        turns: Any = self
        while turns is not outer:
            if turns.rows is not None:
                rows = turns.rows if rows is None else turns.rows[rows]
            turns = turns.parent
        return rows

    def where(self, holds: Any) -> "Turns | None":
        """Those for which something holds, if there are any."""
        if holds.all():
            return self
        return Turns(self, np.flatnonzero(holds)) if holds.any() else None

    def is_within(self, outer: "Turns") -> bool:
        return self is outer or (self.parent is not None and self.parent.is_within(outer))

    def draft_of(self, variable: "StanVariable") -> "Draft | None":
        turns: Any = self
        while turns is not variable.home and variable not in turns.drafts:
            turns = turns.parent
        return None if turns is variable.home else turns.drafts[variable]


def _both(a: Any, b: Any) -> Any:
    return np.logical_and(a, b)


def _chosen(mask: Tensor, chosen: Tensor, otherwise: Tensor) -> Tensor:
    return computed(np.where, mask.reshape(-1, *[1] * (chosen.ndim - 1)), chosen, otherwise)


class StanVariable:
    """It has a row for each of the turns in which it is declared. A result gets its shape late."""

    def __init__(self, home: Turns, value: StanValue | None = None) -> None:
        self.home, self.value = home, value
        self.is_owner = False  # whether no other value shares its memory

    @property
    def held(self) -> StanValue:
        if self.value is None:
            raise Untranslatable("a function ends without a result")
        return self.value

    @functools.cached_property
    def places(self) -> StanValue:
        """A value of its type, whose entries are their own places."""
        shape = self.held.shape
        return StanValue(self.held.kind, np.arange(float(math.prod(shape))).reshape(1, *shape))

    def read(self, turns: Turns, places: StanValue) -> StanValue:
        rows, flat, shape = _flat(turns, places)
        entries = self.load(turns, rows, flat).reshape(shape)
        words = entries.view(np.int64)
        entries = entries[:1] if (words == words[:1]).all() else entries
        return StanValue(places.kind, entries)

    def whole(self, turns: Turns) -> StanValue:
        if turns.draft_of(self):
            return self.read(turns, self.places)
        self.is_owner = False
        if len((value := self.held).entries) == 1:
            return value
        return value._replace(entries=taken(value.entries, turns.rows_in(self.home)))

    def write(self, turns: Turns, places: StanValue | None, value: StanValue, adds: bool) -> None:
        """Assign to some places, or to all for None. `adds` is for a draft that holds only sums."""
        if self.value is None:
            self.value = StanValue(value.kind, np.full((1, *value.shape), math.nan))
        elif self.value.shape != value.shape and not places and self.home.count > 1:
            groups = np.zeros(self.home.count)
            groups[turns.rows_in(self.home)] = 1
            raise Ragged(groups, self.home)
        if (shape := (places or self.held).shape) != value.shape:
            raise Untranslatable(f"the sizes {shape} and {value.shape} do not match")
        entries = value.entries
        if turns.guard is not self.home.guard and (mask := turns.mask) is not None:
            old = np.zeros(1) if adds else self.read(turns, places or self.places).entries
            entries = _chosen(mask, entries, old.reshape(-1, *[1] * len(shape)) if adds else old)
        if not turns.draft_of(self) and turns.rows_in(self.home) is None:
            if places is None:
                self.value, self.is_owner = self.held._replace(entries=entries), False
                return
            if len(entries) == len(places.entries) == len(self.held.entries) == 1:
                self._own(1)[0, places.entries.astype(int).ravel()] = entries.ravel()
                return
        rows, flat, _ = _flat(turns, places or self.places)
        self.store(turns, rows, flat, spread(entries, turns.count).ravel(), adds)

    def _own(self, count: int) -> Tensor:
        """Its entries as a matrix that may be changed."""
        if not self.is_owner or len(self.held.entries) < count:
            _check_size(count * self.places.entries.size)
            entries = np.array(spread(self.held.entries, count), order="C")
            self.value, self.is_owner = self.held._replace(entries=entries), True
        return self.held.entries.reshape(count, -1)

    def load(self, turns: Turns, rows: Any, places: Any) -> Tensor:
        """One entry for each pair of a row of the turns and a place."""
        if draft := turns.draft_of(self):
            return draft.load(turns.rows_in(draft.loop, rows), places)
        entries = self.held.entries.reshape(len(self.held.entries), -1)
        return entries[0 if len(entries) == 1 else turns.rows_in(self.home, rows), places]

    def store(self, turns: Turns, rows: Any, places: Any, entries: Tensor, adds: bool) -> None:
        """Of entries for the same place the last is kept, unless they are to be added to it."""
        draft = turns.draft_of(self)
        if adds and not (draft and draft.holds_sums):
            size = self.places.entries.size
            keys, sums = _sums(rows * size + places, entries)
            rows, places = np.divmod(keys, size)
            entries = computed(np.add, self.load(turns, rows, places), sums)
        if draft:
            draft.store(turns.rows_in(draft.loop, rows), places, entries)
        else:
            self._own(self.home.count)[turns.rows_in(self.home, rows), places] = entries


def _check_size(size: int) -> None:
    if size > MOST_ENTRIES:
        raise Untranslatable(f"an array has more than {MOST_ENTRIES:,} entries")


def _flat(turns: Turns, places: StanValue) -> tuple[Any, Any, tuple[int, ...]]:
    each = spread(places.entries, turns.count)
    _check_size(each.size)
    rows = np.repeat(np.arange(turns.count), math.prod(places.shape))
    return rows, each.astype(np.int64).ravel(), each.shape


def _sums(keys: Any, terms: Tensor) -> tuple[Any, Tensor]:
    """The distinct keys, and the sum of the terms of each."""
    distinct, groups, counts = np.unique(keys, return_inverse=True, return_counts=True)
    if counts.min() < counts.max() and not awaited(terms).any():
        return distinct, computed(lambda x: np.bincount(groups, x), terms)
    ordered, sums = terms[np.argsort(groups, kind="stable")], np.empty(len(distinct))
    starts = np.cumsum(counts) - counts
    for count in np.unique(counts):
        each = ordered[starts[counts == count, None] + np.arange(count)]
        sums[counts == count] = computed(lambda x: x.sum(1), each)
    return distinct, sums


class Draft:
    """What the turns of a loop have done to one variable. A key is a turn and a place.

    If a turn only adds to the variable it need not read it, so the draft `holds_sums`. In a
    recursion, `promise` gives entries that stand for those which an earlier turn may have written.
    """

    def __init__(
        self,
        loop: Turns,
        variable: StanVariable,
        holds_sums: bool,
        promise: Callable[[Any], Tensor] | None = None,
    ) -> None:
        assert loop.parent is not None
        self.loop, self.outer, self.variable = loop, loop.parent, variable
        self.holds_sums, self.promise = holds_sums, promise
        self.keys, self.entries = NO_KEYS, np.empty(0)
        self.reads: list[tuple[Any, Tensor, Tensor]] = []  # keys, entries outside, and those given

    @property
    def size(self) -> int:
        return self.variable.places.entries.size

    def load(self, rows: Any, places: Any) -> Tensor:
        keys = rows * self.size + places
        at = np.searchsorted(self.keys, keys)
        missed = np.append(self.keys, -1)[at] != keys
        entries = np.append(self.entries, 0.0)[at]
        if missed.any():
            outside = self.variable.load(self.outer, self.loop.rows[rows[missed]], places[missed])
            entries[missed] = given = self.promise(rows[missed]) if self.promise else outside
            self.reads.append((keys[missed], outside, given))
        return entries

    def store(self, rows: Any, places: Any, entries: Tensor) -> None:
        keys, entries = (
            np.append(self.keys, rows * self.size + places),
            np.append(self.entries, entries),
        )
        order = np.argsort(keys, kind="stable")
        if not self.holds_sums:
            order = order[np.diff(keys[order], append=-1) != 0]
        self.keys, self.entries = keys[order], entries[order]

    def _by_place(self, keys: Any) -> Any:
        """Numbers in which the turns that share a place of the variable follow each other."""
        rows, places = np.divmod(keys, self.size)
        return (self.loop.rows[rows] * self.size + places) * self.loop.count + rows

    def sources(self) -> tuple[Tensor, Tensor, Any]:
        """For all reads: the entries given, the right ones, and which an earlier turn wrote."""
        if not self.reads:
            return np.empty(0), np.empty(0), np.zeros(0, bool)
        keys, outside, given = map(np.concatenate, zip(*self.reads, strict=True))
        read, written = self._by_place(keys), self._by_place(self.keys)
        order = np.argsort(written)
        before = np.searchsorted(written[order], read) - 1
        count = self.loop.count
        is_earlier = np.append(written[order], -1)[before] // count == read // count
        right = np.where(is_earlier, np.append(self.entries[order], 0.0)[before], outside)
        return given, right, is_earlier

    def write_out(self) -> None:
        if len(self.keys):
            rows, places = np.divmod(self.keys, self.size)
            self.variable.store(
                self.outer, self.loop.rows[rows], places, self.entries, self.holds_sums
            )
