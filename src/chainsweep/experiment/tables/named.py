"""The file of a `data` key: named entries, each of which is read only if it is asked for."""

import json
import re
import zipfile
import zlib
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from chainsweep.errors import InputError, within
from chainsweep.experiment.tables.files import read_table
from chainsweep.experiment.tables.memory import copied, entries_of_array
from chainsweep.experiment.tables.source import MAX_BYTES, Source, locate, naming
from chainsweep.experiment.tables.spelling import matches
from chainsweep.experiment.tables.table import listed
from chainsweep.usercode.diagnosis.doubts import Entries

ARCHIVES = (".json", ".npz")
JSON_MEMBER = r"(?i)(^|/)[^./][^/]*\.json$"
TYPES = {"f": "floats", "b": "booleans", "U": "text"}
# As Stan writes them in JSON.
NOT_FINITE = {"nan", "inf", "+inf", "-inf", "infinity", "+infinity", "-infinity"}


class NamedData:
    """A JSON file in Stan's form, an .npz file, or a table whose columns have names."""

    def __init__(self, value: object, folder: Path) -> None:
        self.source = source = locate(value, folder, ARCHIVES)
        self.taken: dict[str, Any] = {}
        self._table = None if source.suffix in (*ARCHIVES, ".npy") else read_table(value, folder)
        with naming(source):
            self._stored = _open_archive(source) if source.suffix in ARCHIVES else {}
        self.names = list(self._table.names or ()) if self._table else list(self._stored)

    def has(self, name: str) -> bool:
        return bool(matches(name, self.names)) if self._table else name in self.names

    def entry(self, name: str) -> Any:
        """One value or an array."""
        if name not in self.taken:
            with naming(self.source):
                self.taken[name] = self._read(name)
        return self.taken[name]

    def entries_of(self, name: str) -> Entries:
        if self._table:
            return self._table.entries([self._table.position(name)])
        return entries_of_array(self.entry(name), f"{self.source.file.name}: {name}")

    def _read(self, name: str) -> Any:
        if self._table:
            return self._table.column(self._table.position(name))
        with within(name):
            if self.source.suffix == ".json":
                return _from_json(self._stored[name])
            return _from_npz(self.source, name)

    @property
    def reading(self) -> str:
        """One line on the entries that have been read."""
        if self._table:
            by_type = defaultdict(list)
            for name, values in self.taken.items():
                by_type[_type_of(values)].append(name)
            taken = (f"{listed(names)} as {kind}" for kind, names in by_type.items())
            return f"{self._table.reading()}; took {', '.join(taken)}"
        shapes = [f"{name}{list(np.shape(value)) or ''}" for name, value in self.taken.items()]
        return f"took {', '.join(shapes)}"


def _type_of(column: np.ndarray) -> str:
    present = column[column == column]
    kind = TYPES.get(np.array(present[:1].tolist() or 0.0).dtype.kind, "integers")
    return kind + " with blanks" * (len(present) < len(column))


def _open_archive(source: Source) -> dict[str, Any]:
    allowed = {"file", "encoding"} if source.suffix == ".json" else {"file"}
    if keys := sorted(source.model_fields_set - allowed):
        raise InputError(f"`{keys[0]}` does not apply to a {source.suffix} file")
    entries = read_json(source) if source.suffix == ".json" else _open_npz(source)
    if not isinstance(entries, dict):
        raise InputError('expected named entries, as in {"N": 2, "y": [0.5, 1.5]}')
    return entries


def read_json(source: Source) -> Any:
    def once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if repeated := [name for name, n in Counter(name for name, _ in pairs).items() if n > 1]:
            raise InputError(f"the name {repeated[0]!r:.40} is used twice")
        return dict(pairs)

    content: Any = _unzipped(source.file)  # whose Unicode encoding `json` finds for itself
    try:
        if "encoding" in source.model_fields_set:
            content = content.decode(source.encoding)
        return json.loads(content, object_pairs_hook=once_each)
    except (ValueError, LookupError, RecursionError) as error:
        raise InputError(f"not JSON that can be read: {error}") from None


def _unzipped(file: Path) -> bytes:
    if file.suffix.lower() != ".zip":
        return file.read_bytes()
    try:
        with zipfile.ZipFile(file) as archive:  # macOS adds a hidden twin of each file
            members = [at for at in archive.infolist() if re.search(JSON_MEMBER, at.filename)]
            if len(members) != 1:
                raise InputError(f"expected one .json file in it, but it has {len(members)}")
            _check_unpacked_size(members)
            return archive.read(members[0])
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"not a zip file that can be read: {error}") from None


def _check_unpacked_size(members: list[zipfile.ZipInfo]) -> None:
    if sum(member.file_size for member in members) > MAX_BYTES:
        raise InputError(f"it unpacks to more than the limit of {MAX_BYTES // 10**6} MB")


def _from_json(value: Any) -> Any:
    entries = np.array(value, object)
    if any(type(entry) is list for entry in entries.flat):
        raise InputError("its rows differ in length")
    words = {entry for entry in entries.flat if isinstance(entry, str)}
    if words and {word.lower() for word in words} <= NOT_FINITE:
        with suppress(TypeError, OverflowError):
            return copied(entries.astype(float))
    return copied(entries)


def _open_npz(source: Source) -> dict[str, None]:
    try:
        with zipfile.ZipFile(source.file) as archive:
            members = archive.infolist()
    except zipfile.BadZipFile:
        raise InputError("not a set of arrays as np.savez writes one") from None
    _check_unpacked_size(members)
    return dict.fromkeys(member.filename.removesuffix(".npy") for member in members)


def _from_npz(source: Source, name: str) -> Any:
    try:
        with np.load(source.file, allow_pickle=False) as archive:
            array = np.asarray(archive[name])
    except Exception as error:  # a damaged archive fails in any of several parsers
        raise InputError(f"not an array of numbers: {error}") from None
    return copied(array)
