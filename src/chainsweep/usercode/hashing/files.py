"""The checksum of a file that a user's function reads."""

import functools
import hashlib
import os
from pathlib import Path

from chainsweep.usercode.inspection.syntax import meaning

TEXTS = (".csv", ".tsv", ".txt", ".dat", ".json", ".yaml", ".yml", ".toml", ".ini", ".stan")
ALWAYS_READ_BYTES = 1_000_000  # a larger file is read again only if its times have changed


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
