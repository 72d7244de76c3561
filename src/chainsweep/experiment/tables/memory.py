"""Data that are given as arrays, as a dict of them or as a DataFrame, in place of a file."""

import hashlib
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from chainsweep.errors import InputError, within
from chainsweep.experiment.tables.columns import ROUNDS_IDS, as_one_array, has_long_ids, tidied
from chainsweep.experiment.tables.sheet import Sheet
from chainsweep.experiment.tables.source import Source
from chainsweep.experiment.tables.spelling import to_numbers
from chainsweep.experiment.tables.table import DataTable
from chainsweep.usercode.diagnosis.doubts import Entries


def is_array(value: object) -> bool:
    """NumPy's or another library's, or a Series or DataFrame."""
    return hasattr(type(value), "__array__") and not isinstance(value, np.generic)


def is_frame(value: object) -> bool:
    return is_array(value) and hasattr(type(value), "columns")


def has_named_entries(value: object) -> bool:
    """A DataFrame, or a dict that is neither a file's entry nor a sweep."""
    if not isinstance(value, Mapping):
        return is_frame(value)
    texts = [key for key, entry in value.items() if isinstance(entry, str | Path)]
    if "file" in texts or list(value) == ["sweep"]:
        return False
    return not texts or any(map(is_array, value.values()))  # or else `file` may be misspelt


def with_plain_numbers(value: Any) -> Any:
    """Turn NumPy's scalars into Python's, all through some dicts and lists."""
    if isinstance(value, np.ndarray | np.generic) and not value.ndim:
        return value.item()
    if type(value) is dict:
        return {key: with_plain_numbers(item) for key, item in value.items()}
    return list(map(with_plain_numbers, value)) if type(value) is list else value


def numbers(value: Any) -> Any:
    """Copy finite real numbers as an array, or as one number. Whole ones stay whole."""
    if np.asarray(array := copied(value)).dtype.kind not in "biuf":
        array = np.asarray(array)
        raise InputError(f"expected real numbers, got {array.ravel()[:1].tolist()!r:.40}")
    check_finite(np.asarray(array))
    return array


def copied(value: Any) -> Any:
    """Copy numbers, booleans, text or dates as an array, or as one value.

    A pandas column keeps its type. Other numbers get 64 bits, which changes none of them.
    """
    if np.ma.is_masked(value):
        raise InputError("it has masked entries; fill them, or leave them out")
    if is_frame(value):
        return _frame_as_array(value)
    try:
        given = np.array(value, order="C")
    except (TypeError, ValueError):
        raise InputError("expected numbers or text, in rows of one length") from None
    array = tidied(given.astype(object) if given.dtype.kind == "T" else given)
    if array.dtype.kind == "V":
        raise InputError(f"expected numbers or text, got {array.ravel()[:1].tolist()!r:.40}")
    if array.dtype.kind == "c":
        array = array.astype(complex)
    is_column = hasattr(value, "iloc")
    if array.dtype.kind == "f" and array.ndim == 1:
        written = value.astype(object) if is_column else value
        if has_long_ids(array, written):
            fault = entries_of_array(array, "", value).fault(int(np.isnan(array).argmax()))
            raise InputError(fault + ROUNDS_IDS)
    if array.dtype.kind in "iuf" and not is_column and array.dtype != np.uint64:
        array = array.astype(float if array.dtype.kind == "f" else np.int64)
    return array if array.ndim else array.item()


def _frame_as_array(frame: Any) -> np.ndarray:
    data = NamedArrays(frame)
    columns = [data.entry(name) for name in data.names]
    entries = [data.entries_of(name) for name in data.names]
    return as_one_array(columns, lambda j: entries[j].numbers(), lambda i, j: entries[j].fault(i))


def entries_of_array(array: np.ndarray, title: str, given: Any = None) -> Entries:
    """An entry is known by its index, or by its labels if pandas gave it some."""

    def fault(at: int) -> str:
        place = f"index {np.array(np.unravel_index(at, array.shape)).tolist()}"
        if hasattr(given, "iloc"):
            names = list(given.columns) if is_frame(given) else [given.name]
            i, j = divmod(at, len(names))
            place = f"row {given.index[i]}, column {names[j]!r:.40}"
        content = f"{array.item(at)!r:.40} is not a finite number"
        return ": ".join(filter(None, [title, place, content]))

    return Entries(
        fault, lambda: to_numbers(array.astype(str).ravel().tolist()).reshape(array.shape)
    )


def check_finite(array: np.ndarray) -> None:
    if not np.isfinite(array).all():
        index = np.argwhere(~np.isfinite(array))[0].tolist()
        raise InputError(f"index {index}: {array[tuple(index)]} is not a finite number")


def describe(value: Any) -> str:
    """Its shape and a checksum, as in `array[20, 3] 5e1f0c2a`."""
    array = np.asarray(value)
    if is_frame(value) and array.dtype.kind == "f" and (abs(array) > 2**53).any():
        array = np.column_stack([np.asarray(value[name], object) for name in value.columns])  # ids
    content = repr(array.tolist()).encode() if array.dtype.hasobject else array.tobytes()
    kind = "table" if is_frame(value) else "array"
    return f"{kind}{list(array.shape)} {hashlib.sha256(content).hexdigest()[:8]}"


class NamedArrays:
    """Like `NamedData`, for a dict or a DataFrame. An entry is checked only if it is asked for."""

    def __init__(self, given: Any) -> None:
        self.given, self._entries = given, dict[str, Any]()
        self._keys = {str(key): key for key in getattr(given, "columns", given)}
        self.names = list(self._keys)
        if len(self.names) < len(getattr(given, "columns", given)):
            raise InputError("two of its columns have one name")

    def has(self, name: str) -> bool:
        return name in self._keys

    def entry(self, name: str) -> Any:
        if name not in self._entries:
            with within(name):
                self._entries[name] = copied(self.given[self._keys[name]])
        return self._entries[name]

    def entries_of(self, name: str) -> Entries:
        title = "the table" if is_frame(self.given) else name
        return entries_of_array(self.entry(name), title, self.given[self._keys[name]])

    def _has_named_rows(self) -> bool:
        index = getattr(self.given, "index", [0])
        return "name" not in self.names and all(isinstance(label, str) for label in index)

    @cached_property
    def table(self) -> DataTable:
        """Its entries as columns. A frame of means may have their names as its index."""
        columns = {name: np.asarray(self.given[key]) for name, key in self._keys.items()}
        if is_frame(self.given) and "mean" in columns and self._has_named_rows():
            columns = {"name": np.asarray(self.given.index)} | columns
        if [len(shape) for shape in {column.shape for column in columns.values()}] != [1]:
            raise InputError("expected a table, whose entries are columns of one length")
        plain = [
            (at if at.dtype.kind in "biuf" else at.astype(str)).tolist() for at in columns.values()
        ]
        if not (rows := dict(enumerate(zip(*plain, strict=True), 1))):
            raise InputError("the table has no rows")
        source = Source(file=Path("the table"), row_names=False, skip_footer=0, decimal=".")
        return DataTable(source, Sheet.of(rows, "."), (*columns,))
