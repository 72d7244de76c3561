"""Telling installed code from the user's own."""

import functools
import sys
import sysconfig
from collections.abc import Mapping
from pathlib import Path
from typing import Any

SYSTEM = ("/proc", "/sys", "/etc", "/usr/share", "/usr/lib")
LIBRARIES = (sysconfig.get_path("stdlib"), str(Path(__file__).parents[2]), *SYSTEM)


@functools.cache
def in_library(file: str | Path) -> bool:
    """Whether a file belongs to Python, to an installed package, to chainsweep or to the system."""
    path = Path(file)
    installed = {"site-packages", "dist-packages"} & set(path.parts)
    return (
        bool(installed)
        or path.name.startswith("<frozen")
        or any(map(path.is_relative_to, LIBRARIES))
    )


def is_library(names: Mapping[str, Any]) -> bool:
    """`in_library` for a module, given by its globals. A notebook, with no file, is a user's."""
    file = names.get("__file__")
    return in_library(file) if file else names.get("__name__") in sys.builtin_module_names
