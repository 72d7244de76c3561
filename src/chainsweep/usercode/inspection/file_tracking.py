"""Which files a user's code reads, and what they hold."""

import functools
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from chainsweep.usercode.hashing.files import checksum
from chainsweep.usercode.inspection.libraries import in_library

CACHES = (".pyc", ".nbi", ".nbc")  # Python's and Numba's, which come and go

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
