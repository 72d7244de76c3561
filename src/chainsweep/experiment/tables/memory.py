"""Data that are given as arrays, as a dict of them or as a DataFrame, in place of a file."""

import hashlib
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from chainsweep.errors import InputError, within
from chainsweep.experiment.tables.sheet import Sheet
from chainsweep.experiment.tables.source import Source
from chainsweep.experiment.tables.table import DataTable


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


def numbers(value: Any, finite: bool = True) -> Any:
    """Copy real numbers as an array, or as one number. Whole ones stay whole."""
    if np.ma.is_masked(value):
        raise InputError("it has masked entries; fill them, or leave them out")
    try:
        array = np.asarray(value)
        if array.dtype.kind == "O" and not any(isinstance(at, str) for at in array.flat):
            array = np.array(array.tolist(), float)  # as from a frame with columns of two types
    except (TypeError, ValueError):
        raise InputError("expected numbers, none missing, in rows of one length") from None
    if array.dtype.kind not in "biuf":
        raise InputError(f"expected real numbers, got {array.ravel()[:1].tolist()!r:.40}")
    array = array.astype({"b": bool, "f": float}.get(array.dtype.kind, np.int64), order="C")
    if finite:
        check_finite(array)
    return array if array.ndim else array.item()


def check_finite(array: np.ndarray) -> None:
    if not np.isfinite(array).all():
        index = np.argwhere(~np.isfinite(array))[0].tolist()
        raise InputError(f"index {index}: {array[tuple(index)]} is not a finite number")


def as_integers_if_whole(column: np.ndarray) -> np.ndarray:
    """A table does not say which columns are counts or indices, so whole numbers decide."""
    is_whole = np.all((column == np.rint(column)) & (abs(column) <= 2**53))
    return column.astype(np.int64) if is_whole else column


def describe(value: Any) -> str:
    """Its shape and a checksum, as in `array[20, 3] 5e1f0c2a`."""
    array = np.asarray(value)
    content = repr(array.tolist()).encode() if array.dtype.hasobject else array.tobytes()
    kind = "table" if is_frame(value) else "array"
    return f"{kind}{list(array.shape)} {hashlib.sha256(content).hexdigest()[:8]}"


class NamedArrays:
    """Stands where `NamedData` does. An entry is checked only if it is asked for.

    Parameters
    ----------
    given
        A dict of arrays and numbers, or a DataFrame.
    """

    def __init__(self, given: Any) -> None:
        self.given, self._entries = given, dict[str, Any]()
        self._keys = {str(key): key for key in getattr(given, "columns", given)}
        self.names = list(self._keys)
        if len(self.names) < len(getattr(given, "columns", given)):
            raise InputError("two of its columns have one name")

    def has(self, name: str) -> bool:
        return name in self._keys

    def entry(self, name: str) -> Any:
        """A frame's columns are read as a table's are, and a dict's entries as an .npz file's."""
        if name not in self._entries:
            with within(name):
                entry = numbers(self.given[self._keys[name]], finite=is_frame(self.given))
            self._entries[name] = as_integers_if_whole(entry) if is_frame(self.given) else entry
        return self._entries[name]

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
        cells = np.column_stack([column.astype(str).astype(object) for column in columns.values()])
        stored = [
            column if column.dtype.kind in "biuf" else np.full(len(column), np.nan)
            for column in columns.values()
        ]
        source = Source(file=Path("the table"), row_names=False, skip_footer=0, decimal=".")
        return DataTable(
            source, Sheet.of(cells, np.column_stack(stored).astype(float)), (*columns,)
        )
