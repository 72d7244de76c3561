"""Atomic writes, so that a file is whole or absent whatever stops the writer; JSON; hashes."""

import errno
import hashlib
import json
import math
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from chainsweep.errors import DiskFullError, InputError, NewerFormatError, StoreError

FORMAT = 2
UNFINISHED = f"[.]{'[0-9a-f]' * 8}[.]tmp"  # how a temporary name ends, as a glob or a regex
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def expanded(path: str | Path) -> Path:
    """Read ~ as a shell does. pathlib would raise for a user that does not exist."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def given_path(argument: str, value: object, expected: str = "a path") -> Path:
    """A public function's argument as a path. Anything else is refused, naming the argument."""
    if not isinstance(value, str | os.PathLike) or "\0" in str(value):
        raise InputError(f"{argument}: expected {expected}, got {value!r:.60}")
    return Path(value)


def disk_full(path: Path | str) -> DiskFullError:
    return DiskFullError(
        f"the disk is full: no space is left to write {path}. Every finished run is kept;"
        " free some space and give the same command again"
    )


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Make the folder for a path, and give a failure to write there a clear message."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        if error.errno in NO_ROOM:
            raise disk_full(path) from None
        raise StoreError(f"cannot write {path}: {error.strerror or error}") from None


def nearest_existing(path: Path) -> Path:
    """The path itself, or else the folder in which it would be made."""
    return next(filter(os.path.lexists, (path, *path.parents)))


def is_writable(folder: Path) -> bool:
    return os.access(nearest_existing(folder), os.W_OK | os.X_OK)


def checksum(path: Path) -> str | None:
    """Hash a file, or a folder's files with their names. None if it is absent.

    Hidden files, such as Snakemake's timestamp, are no part of a folder.
    """
    try:
        if not path.is_dir():
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
        names = sorted(name for name in os.listdir(path) if name[0] != ".")  # noqa: PTH208
        return hashlib.sha256(to_json({name: checksum(path / name) for name in names})).hexdigest()
    except (FileNotFoundError, NotADirectoryError):
        return None


def remove(path: Path) -> None:
    """Delete a file or a folder, if it is there. A link goes, and what it leads to stays."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def whole_file(
    path: Path, scratch: Path | None = None, replace: bool = True
) -> Iterator[IO[bytes]]:
    """Write under a temporary name, in `scratch` if given, and rename once all is on disk."""
    temporary = (scratch or path.parent) / f"{path.name}.{secrets.token_hex(4)}.tmp"
    with writing(path):
        temporary.parent.mkdir(parents=True, exist_ok=True)
        try:
            with temporary.open("xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            if replace or not path.exists():
                temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)


def write_json(path: Path, value: Any) -> None:
    with whole_file(path) as file:
        file.write(to_json(value))


def read_json(path: Path) -> Any:
    """Read a small JSON file of ours. None if it is absent or garbled."""
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None


def to_json(value: Any) -> bytes:
    return _ENCODER.encode(jsonable(value)).encode()


_ENCODER = json.JSONEncoder(separators=(",", ":"), allow_nan=False, check_circular=False)
_PLAIN = {str, int, bool, type(None)}


def jsonable(value: Any) -> Any:
    """Standard JSON has no inf or NaN, so they become the strings that `float` reads back."""
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, dict):
        return {
            key: item if type(item) in _PLAIN else jsonable(item) for key, item in value.items()
        }
    if isinstance(value, (list, tuple, range)):
        return [item if type(item) in _PLAIN else jsonable(item) for item in value]
    return jsonable(value.tolist()) if hasattr(value, "tolist") else value


def check_format(attributes: dict[str, Any], path: Path) -> None:
    if attributes["format_version"] > FORMAT:
        raise NewerFormatError(
            f"{path} has format {attributes['format_version']}, newer than this chainsweep's"
            f" format {FORMAT}; upgrade chainsweep to read it"
        )
