"""Which files a user's code reads, and what they hold."""

import functools
import hashlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from chainsweep.settings import digest
from chainsweep.usercode.inspection.libraries import in_library
from chainsweep.usercode.inspection.syntax import meaning

CACHES = (".pyc", ".nbi", ".nbc")  # Python's and Numba's, which come and go
TEXTS = (".csv", ".tsv", ".txt", ".dat", ".json", ".yaml", ".yml", ".toml", ".ini", ".stan")
ALWAYS_READ_BYTES = 1_000_000  # a larger file is read again only if its times have changed

_opened: ContextVar[set[Path] | None] = ContextVar("opened", default=None)


def _note(event: str, details: tuple[Any, ...]) -> None:
    if event == "open" and (opened := _opened.get()) is not None:
        file, _, flags = details
        # A warning or Numba's compiler looks up the lines of its callers, which are no data.
        is_for_lines = sys._getframe(1).f_globals.get("__name__") == "tokenize"
        if not (is_for_lines or isinstance(file, int)) and not flags & (os.O_WRONLY | os.O_CREAT):
            opened.add(Path(os.fsdecode(file)).absolute())


@functools.cache
def _install_hook() -> None:
    """Python cannot remove an audit hook, so it is added only when it is first needed."""
    sys.addaudithook(_note)


@contextmanager
def watching() -> Iterator[set[Path]]:
    """Gather the paths opened for reading. An inner watch hides them from an outer one."""
    _install_hook()
    opened: set[Path] = set()
    token = _opened.set(opened)
    try:
        yield opened
    finally:
        _opened.reset(token)


Checksums = dict[Path, str | None]  # None for a missing file, which may yet appear


def checksums(paths: set[Path]) -> Checksums:
    """Those of the user's own files."""
    own = (path for path in paths if not in_library(path) and str(path) not in sys.path)
    return {path: checksum(path) for path in own if path.suffix not in CACHES}


def checksum(path: Path) -> str | None:
    """Hash what a file says, whatever its line ends, or its comments if it is Python."""
    if not (path.is_file() and os.access(path, os.R_OK)):
        return None
    status = path.stat()
    read = _checksum if status.st_size > ALWAYS_READ_BYTES else _checksum.__wrapped__
    return read(path, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@functools.cache
def _checksum(path: Path, stamp: tuple[int, ...]) -> str:
    if path.suffix == ".py":
        return meaning(path.read_bytes())
    if path.suffix.lower() in TEXTS and (of_text := _of_lines(path)):
        return of_text
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _of_lines(path: Path) -> str | None:
    """Hash a text whatever its line ends. None if the file is binary."""
    lines = hashlib.sha256()
    with path.open(encoding="latin-1") as file:
        while text := file.read(ALWAYS_READ_BYTES):
            if "\0" in text:
                return None
            lines.update(text.encode("latin-1"))
    return lines.hexdigest()


def contents(files: Checksums, main: Path) -> str:
    """Hash what files hold, wherever they are. Names count only so that swapping two is seen."""
    return digest(
        sorted(("" if at == main else at.name, held) for at, held in files.items() if held)
    )
