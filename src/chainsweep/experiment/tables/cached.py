"""A large table is parsed once. What was read from it is kept in the user's private cache.

An entry is named by the file's every byte, its keys, the reader's source and the question asked,
so none is ever stale. Refusals are not kept. An entry that is damaged or gone is made again.
"""

import hashlib
import io
import json
import os
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from operator import methodcaller
from pathlib import Path
from typing import Any

import numpy as np

from chainsweep.compiler.cache import cache_folder, source_hash
from chainsweep.errors import ChainsweepError, InputError
from chainsweep.experiment.tables.sheet import Sheet
from chainsweep.experiment.tables.source import Source, naming
from chainsweep.experiment.tables.table import DataTable
from chainsweep.settings import Floats
from chainsweep.usercode.inspection.file_tracking import watching

MOST_BYTES, MOST_ENTRIES = 10**9, 10_000  # past either, those used longest ago are deleted
SEAL_BYTES = 32


class CachedTable:
    """Stands where a `DataTable` does, and calls `parse` only for a question that is new."""

    def __init__(self, source: Source, parse: Callable[[Source], DataTable]) -> None:
        self.source, self._parse = source, parse
        self._content = self._checksum()
        keys = source.model_dump(exclude={"file"}, exclude_unset=True)
        reader = source_hash(parse.__module__), np.__version__
        self._name = repr((self._content, source.file.suffix.lower(), keys, reader))
        self._table: DataTable | None = None
        self._taken: list[Callable[[DataTable], Any]] = []
        names = self._answer("names", lambda table: table.names)
        self.names: tuple[str, ...] | None = None if names is None else tuple(names)

    @property
    def body(self) -> Sheet:
        """The cells as text, which are never kept."""
        return self._parsed().body

    @property
    def left_out(self) -> Sequence[str]:
        return self._answer("left_out", lambda table: table.left_out)

    def numbers(self, columns: Sequence[object] | None = None) -> Floats:
        return self._take("numbers", columns)

    def column(self, j: int) -> np.ndarray:
        return self._take("column", j)

    def array(self) -> np.ndarray:
        return self._take("array")

    def _take(self, method: str, *arguments: object) -> np.ndarray:
        values = self._answer((method, arguments), ask := methodcaller(method, *arguments))
        self._taken.append(ask)
        return values

    def floats(self, j: int) -> Floats:
        return self._answer(("floats", j), lambda table: table.floats(j))

    def fault(self, i: int, j: int) -> str:
        return self._answer(("fault", i, j), lambda table: table.fault(i, j))

    def reading(self) -> str:
        def read(table: DataTable) -> str:
            for ask in self._taken:  # it names the decimal marks that these have
                ask(table)
            return table.reading()

        return self._answer(("reading", self._taken), read)

    def position(self, name: object) -> int:
        if type(name) is str and self.names and self.names.count(name) == 1:
            return self.names.index(name)  # a wide table would need thousands of entries
        return self._answer(("position", name), lambda table: table.position(name))

    def refuse_index(self, chosen: Sequence[int]) -> None:
        self._answer(("refuse_index", chosen), lambda table: table.refuse_index(chosen))

    def _checksum(self) -> str:
        with naming(self.source), self.source.file.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def _parsed(self) -> DataTable:
        if self._table is None:
            table = self._parse(self.source)
            if self._checksum() != self._content:
                raise InputError(f"{self.source.file}: it changed while it was being read")
            self._table = table
        return self._table

    def _answer(self, question: object, ask: Callable[[DataTable], Any]) -> Any:
        name = hashlib.sha256(f"{self._name}{question!r}".encode()).hexdigest()
        with watching():  # or the cache's files would be taken for data that a user's code reads
            with suppress(OSError, ChainsweepError):
                if content := _recall(name):
                    return _decoded(content)
            answer = ask(self._parsed())
            with suppress(OSError, ChainsweepError):  # a full disk costs only time
                _keep(name, _encoded(answer))
            return answer


AnyTable = DataTable | CachedTable


def _encoded(answer: Any) -> bytes:
    if not isinstance(answer, np.ndarray):
        return json.dumps(answer).encode()
    if answer.dtype.hasobject:  # which np.save would pickle
        return json.dumps({"objects": answer.tolist()}).encode()
    np.save(buffer := io.BytesIO(), answer)
    return buffer.getvalue()


def _decoded(content: bytes) -> Any:
    if content.startswith(np.lib.format.MAGIC_PREFIX):
        return np.load(io.BytesIO(content))
    return json.loads(content, object_hook=lambda held: np.array(held["objects"], object))


def _folder() -> Path:
    (folder := cache_folder() / "tables").mkdir(mode=0o700, exist_ok=True)
    return folder


def _seal(name: str, content: bytes) -> bytes:
    seal = hashlib.sha256(name.encode())
    seal.update(content)
    return seal.digest()


def _recall(name: str) -> bytes | None:
    path = _folder() / name
    with path.open("rb") as file:
        seal, content = file.read(SEAL_BYTES), file.read()
    if seal != _seal(name, content):
        return None
    os.utime(path)
    return content


def _keep(name: str, content: bytes) -> None:
    folder = _folder()
    found = ((at.stat(), at.path) for at in os.scandir(folder))
    entries = sorted((status.st_mtime_ns, status.st_size, path) for status, path in found)
    total = len(content) + SEAL_BYTES
    for count, (_, size, entry) in enumerate(reversed(entries), 2):
        total += size
        if total > MOST_BYTES or count > MOST_ENTRIES:
            Path(entry).unlink(missing_ok=True)
    # A draft that a kill leaves behind is deleted in its turn, as an entry that none uses.
    handle, draft = tempfile.mkstemp(dir=folder)
    with os.fdopen(handle, "wb") as file:
        file.writelines([_seal(name, content), content])
    Path(draft).replace(folder / name)
