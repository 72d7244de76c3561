"""The data that an experiment's keys name: files, or arrays in their place."""

import functools
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from chainsweep.errors import within
from chainsweep.experiment.key_usage import computes_with
from chainsweep.experiment.tables.files import read_argument, read_array
from chainsweep.experiment.tables.memory import (
    NamedArrays,
    copied,
    entries_of_array,
    has_named_entries,
    is_array,
    is_frame,
    numbers,
)
from chainsweep.experiment.tables.named import NamedData
from chainsweep.experiment.tables.source import JSON, exists, has_an_ending, names_a_file
from chainsweep.settings import unknown
from chainsweep.usercode.diagnosis.doubts import Entries

if TYPE_CHECKING:
    from chainsweep.usercode.loading.code import Origin


class Files:
    """Data files, relative to the experiment file. Each is read once, however large the grid."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._known: dict[str, Any] = {}
        self._named: dict[NamedData, str] = {}  # with each file's path
        self._entries: dict[int, Entries] = {}  # by the id of an array that is kept here
        self._lines: dict[str, None] = {}
        self.read_through: dict[Path, list[Path]] = {}  # see `companions`
        self._computes_with = functools.cache(computes_with)

    @property
    def readings(self) -> list[str]:
        """A line for each file, on what was read from it."""
        named = (f"{path}: {data.reading}" for data, path in self._named.items() if data.taken)
        return [*self._lines, *named]

    def note(self, reading: str) -> None:
        self._lines[reading] = None

    def companions(self, named: Path) -> list[Path]:
        """The list of files that are read by way of a file or a folder, for `export` to copy."""
        return self.read_through.setdefault(named.absolute(), [])

    def _once(self, make: Callable[..., Any], value: Any, *options: Any) -> Any:
        """`make(value, *options)`, shared by all the targets of a sweep."""
        if (key := repr((make, _identity(value), options))) not in self._known:
            self._known[key] = make(value, *options)
        return self._known[key]

    def read(self, reader: Callable[..., Any], value: object, *options: Any) -> Any:
        """Return `reader(value, folder, *options)`, and note its `reading`."""
        found = self._once(reader, value, self.folder, *options)
        self.note(f"{_path(value)}: {found.reading}")
        return found

    def array(self, key: str, value: Any) -> Any:
        """For a built-in's key: the numbers of a file if the value names one, else the value."""
        if type(value) in (float, int):
            return value
        with within(key):
            if is_array(value):
                return self._once(numbers, value)
            return self.read(read_array, value).values if is_path(value) else value

    def column_names(self, value: Any) -> tuple[str, ...] | None:
        if is_frame(value):
            return tuple(map(str, value.columns))
        return self.read(read_array, value).names if is_path(value) else None

    def arguments(self, keys: Mapping[str, Any], code: "Origin") -> dict[str, Any]:
        """Read the files among the keys of a user's code. A single row or column is a vector."""
        data = keys.get("data")
        if is_path(data) or exists(data, self.folder) or has_named_entries(data):
            keys = {**keys, "data": _Data(self, data, code)}
        return {key: self.argument(key, value, code) for key, value in keys.items()}

    def argument(self, key: str, value: Any, code: "Origin") -> Any:
        if not (is_array(value) or names_a_file(value) or self._is_other_table(key, value, code)):
            return value
        with within(key):
            if not is_array(value):
                return self.located(*self.read(read_argument, value)[:2])
            array = self._once(_copied_argument, value)
            return self.located(array, entries_of_array(array, key, value))

    def located(self, value: Any, entries: Entries) -> Any:
        """Note where a value came from, and return it."""
        if isinstance(value, np.ndarray) and value.ndim and value.size:
            self._entries[id(value)] = entries
        return value

    def entries_of(self, value: object) -> Entries | None:
        return self._entries.get(id(value))

    def named(self, value: Any) -> NamedData | NamedArrays:
        """The entries of a `data` key."""
        if has_named_entries(value):
            return self._once(NamedArrays, value)
        self._named[data := self._once(NamedData, value, self.folder)] = _path(value)
        return data

    def _is_other_table(self, key: str, value: Any, code: "Origin") -> bool:
        """A file with another ending is a table, unless the code may open it for itself."""
        if not exists(value, self.folder):
            return False
        if not (is_table := self._computes_with(code, key)):
            hint = f"to have it read as a table, write `{key}: {{file: {value}}}`"
            self.note(f"{value}: not read, but passed as a path; {hint}")
        return is_table


class _Data:
    """A `data` key of a user's code, as `UserCode` takes it. The file is read as it is needed."""

    def __init__(self, files: Files, value: Any, code: "Origin") -> None:
        self.files, self.value, self.code = files, value, code

    @property
    def _named(self) -> NamedData | NamedArrays:
        with within("data"):
            return self.files.named(self.value)

    def has(self, name: str) -> bool:
        return self._named.has(name)

    def entry(self, name: str) -> Any:
        named = self._named
        with within("data"):
            return self.files.located(named.entry(name), named.entries_of(name))

    def whole(self) -> Any:
        """A table is an array, and named entries a dict, unless the code opens the file itself."""
        path = _path(self.value).lower()
        if has_named_entries(self.value) and not is_frame(self.value):
            given = self.value.items()
            return {name: self.entry(str(name)) if is_array(at) else at for name, at in given}
        if path.endswith(".npz") or (path.endswith(JSON) and computes_with(self.code, "data")):
            return {name: self.entry(name) for name in self._named.names}
        return self.files.argument("data", self.value, self.code)

    def lacks(self, name: str) -> str:
        if not self._named.names:
            return f"{_path(self.value)} has no names, such as a header would give"
        cause = unknown("entry", name, self._named.names)
        if "did you mean" in cause and not re.search(r"mean '[\w ]+'\?$", cause):
            cause += " No argument can have that name, so rename it in the file."
        return f"{_path(self.value)}: {cause:.360}"


def _copied_argument(value: Any) -> Any:
    array = copied(value)
    return array.ravel() if is_frame(value) and 1 in array.shape else array


def is_path(value: object) -> bool:
    return names_a_file(value) or has_an_ending(value)


def _identity(value: Any) -> str:
    """A cache key. An array's repr omits entries, so use its id; the experiment keeps it alive."""
    return f"at {id(value)}" if is_array(value) or has_named_entries(value) else repr(value)


def _path(value: Any) -> str:
    """What messages call it."""
    if is_array(value) or has_named_entries(value):
        return f"the {'table' if is_frame(value) else 'array' if is_array(value) else 'dict'}"
    return str(value["file"] if isinstance(value, Mapping) else value)
