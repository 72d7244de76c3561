"""Which of a user's files are opened for reading, by an audit hook."""

import functools
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from chainsweep.usercode.inspection.libraries import in_library

CACHES = (".pyc", ".nbi", ".nbc")  # Python's and Numba's

_opened: ContextVar[set[Path] | None] = ContextVar("opened", default=None)


@contextmanager
def watching() -> Iterator[set[Path]]:
    """Yield a set, which is filled as the block ends."""
    _install_hook()
    files, tried = set[Path](), set[Path]()
    token = _opened.set(tried)
    try:
        yield files
    finally:
        _opened.reset(token)
    files |= {at for at in tried if at.is_file() and not (in_library(at) or at.suffix in CACHES)}


@functools.cache
def _install_hook() -> None:
    """Python cannot remove an audit hook, so it is added only when it is first needed."""
    sys.addaudithook(_note)


def _note(event: str, details: tuple[Any, ...]) -> None:
    if event == "open" and (opened := _opened.get()) is not None:
        file, _, flags = details
        # A warning or Numba's compiler looks up the lines of its callers, which are no data.
        is_for_lines = sys._getframe(1).f_globals.get("__name__") == "tokenize"
        if not (is_for_lines or isinstance(file, int)) and not flags & (os.O_WRONLY | os.O_CREAT):
            opened.add(Path(os.fsdecode(file)).absolute())
