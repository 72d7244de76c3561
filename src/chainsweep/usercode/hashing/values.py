"""Hash the code and the values that something reaches, alike in every process and folder."""

import hashlib
import re
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from chainsweep.usercode.hashing.inputs import Reads
from chainsweep.usercode.inspection.bytecode import code_hash
from chainsweep.usercode.inspection.introspection import (
    ATOMS,
    PACKAGE,
    Skip,
    Visit,
    package_of,
    walk,
)
from chainsweep.usercode.inspection.libraries import is_users

UNVERSIONED = {"numpy", "numba", "chainsweep", *sys.stdlib_module_names}  # every run uses these


class Hasher:
    """Hashes walks over values that do not change meanwhile, reading each array only once.

    A path inside `folder` counts by its place there, so that the folder may move.
    """

    def __init__(self, folder: Path | None = None) -> None:
        inside = f"|^{re.escape(str(folder))}(?=/|$)" if folder else ""
        self.incidental = re.compile(rf"^{PACKAGE}\d+{inside}")
        self.arrays: dict[int, tuple[np.ndarray, str]] = {}  # with the array, whose id must last

    def __call__(self, nodes: Iterable[Visit]) -> str:
        state, numbers = hashlib.sha256(), dict[int, int]()
        for value, label, parts in nodes:
            words = [label, self._contents(value)]
            for part in parts:
                if type(part) in ATOMS:
                    words.append(self._atom(part))
                elif type(part) is tuple:
                    words.append("()")
                else:
                    words.append(f"#{numbers.setdefault(id(part), len(numbers))}")
            state.update(f"{' '.join(words)}\n".encode(errors="backslashreplace"))
        return state.hexdigest()

    def _atom(self, value: Any) -> str:
        if type(value) is str:
            return ascii(self.incidental.sub("~", value))
        return hex(value) if type(value) is int else ascii(value)

    def _contents(self, value: Any) -> str:
        """What a value holds that is none of its parts."""
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            if id(value) not in self.arrays:
                entries = np.asarray(value).ravel().view(np.uint8)
                self.arrays[id(value)] = value, hashlib.sha256(entries.data).hexdigest()
            return self.arrays[id(value)][1]
        if isinstance(value, FunctionType) and is_users(value):
            return code_hash(value.__code__)
        if (callable(value) or isinstance(value, ModuleType)) and not is_users(value):
            return _version(package_of(value))
        return ""


def _version(package: str) -> str:
    if package in UNVERSIONED or package not in sys.modules:
        return ""
    return str(vars(sys.modules[package]).get("__version__", ""))


def state_of(roots: Iterable[Any], skip: Skip | None = None) -> str:
    """Hash what the roots reach, as it is now."""
    return Hasher()(walk(roots, skip))


class MemberHash(NamedTuple):
    held: str  # of the code and the values that it reaches
    reads: Reads


def member_hashes(
    members: Mapping[str, Any], folder: Path | None = None, sources: Mapping[Path, bytes] = {}
) -> dict[str, MemberHash]:
    """`folder` and `sources` are those of the file that defines the members, if one does."""
    hasher, hashes = Hasher(folder), {}
    for name, member in members.items():
        nodes = list(walk([member]))
        hashes[name] = MemberHash(hasher(nodes), Reads.of(nodes, sources))
    return hashes
