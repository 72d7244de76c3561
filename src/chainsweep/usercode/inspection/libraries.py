"""The one test of whether code is the user's own or a library's."""

import functools
import sys
import sysconfig
from collections.abc import Iterable, Mapping
from pathlib import Path
from types import FrameType, FunctionType, ModuleType
from typing import Any

SYSTEM = ("/proc", "/sys", "/etc", "/usr/share", "/usr/lib")
LIBRARIES = (sysconfig.get_path("stdlib"), str(Path(__file__).parents[2]), *SYSTEM)
HEAP = 1 << 9  # in the flags of a class that was made at run time


@functools.cache
def in_library(file: str | Path) -> bool:
    """Whether a file belongs to Python, to an installed package, to chainsweep or to the system."""
    path = Path(file)
    installed = {"site-packages", "dist-packages"} & set(path.parts)
    return (
        bool(installed)
        or path.name.startswith("<frozen")
        or path.suffix == ".pyx"  # Cython's frames have no folder that would show whose they are
        or any(map(path.is_relative_to, LIBRARIES))
    )


def is_library(names: Mapping[str, Any]) -> bool:
    """`in_library` for a module, given by its globals. A notebook, with no file, is a user's."""
    if place := names.get("__file__") or next(iter(names.get("__path__", ())), None):
        return in_library(place)
    package, _, inner = str(names.get("__name__")).partition(".")
    if inner and package in sys.modules:  # a module that its package makes in memory
        return is_library(vars(sys.modules[package]))
    return package in sys.builtin_module_names


def is_users(value: Any) -> bool:
    """Whether a value is a function, module or class of the user's own."""
    if isinstance(value, FunctionType):
        return not in_library(value.__code__.co_filename)
    if isinstance(value, ModuleType):
        return value.__name__ == "__main__" or not is_library(vars(value))
    if not isinstance(value, type):
        return False
    if home := sys.modules.get(value.__module__):
        # `type()`, `exec` and `make_dataclass` may put a new class down to a library's module.
        is_made = home.__name__ in ("builtins", "types", "abc") and bool(value.__flags__ & HEAP)
        return is_users(home) or (is_made and not hasattr(home, value.__name__))
    return any(isinstance(item, FunctionType) and is_users(item) for item in vars(value).values())


def users_place(frames: Iterable[tuple[FrameType, int]]) -> str:
    """Such as " (model.py, line 8)", for the first frame that is the user's, or else nothing."""
    for frame, line in frames:
        if not in_library(file := frame.f_code.co_filename):
            return f" ({Path(file).name}, line {line})"
    return ""
