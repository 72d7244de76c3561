"""Stan's indices, which count from 1, and of which several arrays pick all their combinations."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from chainsweep.models.stan.translation.values import (
    RANKS,
    StanValue,
    Untranslatable,
    size_of,
    taken,
    whole_numbers,
)


class IndexSpan(NamedTuple):
    first: StanValue | None
    last: StanValue | None


Indices = Sequence[StanValue | IndexSpan]


def is_single(index: StanValue | IndexSpan) -> bool:
    return isinstance(index, StanValue) and index.entries.ndim == 1


def _places(index: StanValue | IndexSpan, length: int) -> Any:
    """From 0, with a first axis over the turns."""
    if isinstance(index, StanValue):
        places = whole_numbers(index, "an index") - 1
    else:
        first, last = (
            whole_numbers(x, "an index") if x else np.array([end])
            for x, end in zip(index, (1, length), strict=True)
        )
        count = size_of(StanValue("int", np.maximum(last - first + 1.0, 0)))
        places = first[:, None] - 1 + np.arange(count)
    if places.size and not 0 <= places.min() <= places.max() < length:
        raise Untranslatable(f"an index is outside 1 to {length}")
    return places[:1] if len(places) > 1 and (places == places[0]).all() else places


def _kind_after(value: StanValue, indices: Indices) -> str:
    dropped = [*map(is_single, indices[value.depth :]), False, False]
    if value.kind == "matrix":
        return ("matrix", "vector", "row_vector", "real")[2 * dropped[0] + dropped[1]]
    return "real" if RANKS[value.kind] and dropped[0] else value.kind


def indexed(value: StanValue, indices: Indices, rows: Any = None) -> StanValue:
    """`rows` are those of the value that the turns see, if that is not one each."""
    entries, kind = value.entries, _kind_after(value, indices)
    plain = [
        x.entries.item() for x in indices if isinstance(x, StanValue) and x.entries.shape == (1,)
    ]
    if len(plain) == len(indices) and all(0 < x <= n for x, n in zip(plain, value.shape)):  # noqa: B905
        at: Any = (slice(None), *[int(x) - 1 for x in plain])
        return StanValue(kind, taken(entries[at], rows).copy())
    places = [_places(index, length) for index, length in zip(indices, value.shape, strict=False)]
    rows = np.arange(len(entries)) if rows is None or len(entries) == 1 else rows
    axes, axis, grid = sum(x.ndim - 1 for x in places), 0, []
    for x in (rows, *places):
        shape = [len(x), *[1] * axes]
        if x.ndim > 1:
            shape[axis := axis + 1] = x.shape[1]
        grid.append(x.reshape(shape))
    return StanValue(kind, entries[tuple(grid)])
