"""A program's data, from a user's keys and named entries, as its declarations want them."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from chainsweep.errors import InputError, within
from chainsweep.models.stan.source import DATA, Declaration, StanSource
from chainsweep.settings import to_number

LARGEST_INT = 2**31 - 1


class NamedEntries(Protocol):
    """A JSON file, a table or a dict."""

    names: list[str]

    def entry(self, name: str) -> Any: ...


def gathered(
    source: StanSource, keys: Mapping[str, Any], entries: NamedEntries | None
) -> dict[str, Any]:
    """A value for each declaration, where a key comes before an entry. stanli checks them."""
    declarations, names = source.declarations(DATA), entries.names if entries else []
    given = {}
    for each in declarations:
        with within(f"{source.place(each.line)}: {each.name}"):
            if each.type == "tuple":
                raise InputError("stanli takes no tuples, so declare its parts one by one")
            if each.name in keys:
                given[each.name] = _typed(keys[each.name], each)
            elif entries and each.name in names:
                given[each.name] = _typed(entries.entry(each.name), each)
    data: dict[str, Any] = {}
    for each in declarations:
        value: np.ndarray | None
        if each.name in given:
            value = _shaped(given[each.name], each, data)
        elif (value := _implied(each, declarations, given, data)) is None:
            lacking = next((at for at in declarations if each.name in at.sizes), each)
            lacking = each if lacking.name in given else lacking  # which would show its sizes
            has = f" It has {', '.join(names):.300}." if names else ""
            raise InputError(
                f"{source.place(lacking.line)}: {lacking.name}: give this as a key of the target,"
                f" or in its `data`.{has}"
            )
        data[each.name] = value if value.ndim else value.item()
    return data


def _typed(given: Any, each: Declaration) -> np.ndarray:
    """Whole numbers and booleans may stand for an `int`, and any for a `real`."""
    try:
        value = np.asarray(given)
        if value.dtype.kind in "OU":  # as YAML reads 1e-3
            value = np.vectorize(_number, [float])(value)
    except ValueError as error:
        is_ragged = "inhomogeneous" in str(error)
        raise InputError("its rows differ in length" if is_ragged else str(error)) from None
    if value.dtype.kind not in "biuf":
        raise InputError(f"expected numbers, got {value.ravel()[0]!r:.40}")
    value = value.astype(float)
    if each.type != "int":
        return value
    if (is_wrong := (value != value.round()) | (abs(value) > LARGEST_INT)).any():
        index = np.argwhere(is_wrong)[0] + 1
        entry = f"entry {index.tolist()} is" if value.ndim else "it is"
        raise InputError(f"{entry} {value[is_wrong][0]:.15g}, which an `int` cannot hold")
    return value.astype(np.int64)


def _number(value: Any) -> float:
    try:
        return float(value) if isinstance(value, float | int) else to_number(value)
    except ValueError:
        raise ValueError(f"Stan takes only numbers, got {str(value)!r:.40}") from None


def _size(text: str, data: Mapping[str, Any]) -> Any:
    """None unless it is a number, or the name of a known one."""
    return int(text) if text.isdigit() else data.get(text)


def _shaped(value: np.ndarray, each: Declaration, data: Mapping[str, Any]) -> np.ndarray:
    """Restore the axes that a table, or R's JSON, cannot show."""
    sizes = [_size(text, data) for text in each.sizes]
    if not sizes and value.ndim == 1 and len(np.unique(value)) == 1:  # a constant column
        return np.asarray(value[0])
    if value.ndim >= len(sizes):
        return value
    if value.size == 0:
        return value.reshape(sizes) if None not in sizes and 0 in sizes else value
    if value.size == 1:
        return value.reshape([1] * len(sizes))
    if len(sizes) == 2:
        return value[None] if sizes[0] == 1 else value[:, None]
    return value


def _implied(
    each: Declaration,
    declarations: Sequence[Declaration],
    given: Mapping[str, np.ndarray],
    data: Mapping[str, Any],
) -> np.ndarray | None:
    """A size that the shape of other data shows, or an array that has no entries."""
    if each.sizes:
        sizes = [_size(text, data) for text in each.sizes]
        is_empty = 0 in sizes and None not in sizes
        return np.zeros(sizes, int if each.type == "int" else float) if is_empty else None
    users = [at for at in declarations if each.name in at.sizes and at.name in given]
    for other in sorted(users, key=lambda at: given[at.name].ndim != len(at.sizes)):
        if (value := _shaped(given[other.name], other, data)).ndim == len(other.sizes):
            return np.array(value.shape[other.sizes.index(each.name)])
    return None
