"""What a function may read while it runs: environment variables, files, or something unknown.

This is found from the code and not by trial calls, which would miss a branch that they do not take.
Whatever is found enters the hash. Code that may read something else cannot be hashed, and its runs
are never reused.
"""

import builtins
import ctypes
import os
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from chainsweep.usercode.inspection.bytecode import ATTRIBUTE, Variable, instructions
from chainsweep.usercode.inspection.file_tracking import checksum
from chainsweep.usercode.inspection.introspection import OPAQUE, Node, package_of, users_functions
from chainsweep.usercode.inspection.libraries import is_users

# Libraries' functions that read a file, and methods that do.
READER = re.compile(
    r"(open|load|read)(_\w+)?|load(txt|mat)|(im|mm)read|genfromtxt|from(file|regex)|memmap|connect"
    r"|\w*File|Dataset|CDLL"
)
READING_METHODS = {"open", "read_text", "read_bytes", "LoadLibrary"}
WRITING_MODE = re.compile(r"[wax][bt]?")
FILE_NAME = re.compile(r"\S*\.[A-Za-z]\w{0,7}")  # or the end of one, as in f"{name}.csv"
# Packages and functions through which code can get at anything.
UNBOUNDED_PACKAGES = {"subprocess", "socket", "urllib", "http", "requests", "httpx", "importlib"}
UNBOUNDED_PACKAGES |= {"glob", "shelve", "dbm", "fileinput", "linecache", "runpy"}
UNBOUNDED = (eval, exec, globals, __import__, input, builtins, sys, sys.modules)
UNBOUNDED += (os, os.environ, os.getenv, os.system, os.popen, os.listdir, os.scandir, os.walk)
UNBOUNDED_ATTRIBUTES = {"__globals__", "f_globals", "f_locals"}


class Reads(NamedTuple):
    """What some code shows of its inputs."""

    variables: frozenset[str]
    reader: str  # the name of a function by which it reads files, if any
    texts: frozenset[str]  # all that may be the name of such a file, or of its folder
    libraries: frozenset[str]  # the files of the user's own compiled libraries
    unknown: str  # why it may read something else, if so

    @classmethod
    def of(cls, nodes: list[Node], is_file: bool) -> "Reads":
        """`is_file` says that the code was loaded from a file, whose whole source is hashed."""
        values = [node.value for node in nodes]
        steps = [at for each in users_functions(values) for at in instructions(each.__code__)]
        literals = list(_texts(step.argval for step in steps if step.opname == "LOAD_CONST"))
        readers = [name for name in map(_librarys_name, values) if READER.fullmatch(name)]
        attributes = {step.argval for step in steps if step.opname in ATTRIBUTE}
        readers += READING_METHODS & attributes
        opens = sum(step.argval == "open" for step in steps if step.opname != "LOAD_CONST")
        if 0 < opens <= sum(map(bool, map(WRITING_MODE.fullmatch, literals))):  # as for a log
            readers = [name for name in readers if name != "open"]
        held = _texts(part for node in nodes for part in node.parts if type(part) is str)
        libraries = frozenset(filter(None, map(_native_file, values)))
        unknown = [*filter(None, map(_unknown, nodes))]
        unknown += [f"it uses {name} as it runs" for name in UNBOUNDED_ATTRIBUTES & attributes]
        if not is_file:  # in a file, all that can have set the library's state is hashed
            unknown += [f"it uses {Path(file).name}, whose state is hidden" for file in libraries]
        return cls(
            frozenset(value.name for value in values if isinstance(value, Variable)),
            min(readers, default=""),
            frozenset([*literals, *held] if readers else ()),
            libraries,
            min(unknown, default=""),
        )


class Inputs(NamedTuple):
    """The value of each variable and the checksum of each file, at one moment."""

    variables: dict[str, str | None]
    files: dict[Path, str | None]
    unknown: str

    @classmethod
    def now(cls, reads: Reads, keys: Iterable[Any], folder: Path) -> "Inputs":
        """A key may name a file too. Relative paths start at `folder`."""
        files, unknown = {folder / name for name in reads.libraries}, reads.unknown
        if reads.reader:
            texts = sorted({*reads.texts, *_texts(keys)} - {""})
            places = {folder / os.path.expanduser(text) for text in texts}  # noqa: PTH111
            folders = {folder, *filter(os.path.isdir, places)}
            folders |= {at / text for at in folders for text in texts if os.path.isdir(at / text)}  # noqa: PTH112
            found = {text: _files_named(text, folders) for text in texts}
            missing = [text for text in texts if FILE_NAME.fullmatch(text) and not found[text]]
            files = files.union(*found.values())
            if missing or all(file.suffix in (".py", ".so") for file in files):
                unknown = unknown or f"it calls {reads.reader}, but does not name the file in full"
        variables = {name: os.environ.get(name) for name in sorted(reads.variables)}
        return cls(variables, {file: checksum(file) for file in sorted(files)}, unknown)

    @property
    def contents(self) -> list[Any]:
        """What to hash, which is the same wherever the files lie."""
        return [self.variables, sorted((at.name, held or "") for at, held in self.files.items())]

    def changes(self) -> list[str]:
        """The names of those that now differ."""
        variables = [name for name, was in self.variables.items() if os.environ.get(name) != was]
        return variables + [at.name for at, was in self.files.items() if checksum(at) != was]


def _files_named(text: str, folders: set[Path]) -> set[Path]:
    name = os.path.expanduser(text)  # noqa: PTH111, since pathlib raises at text that is no path
    places = {folder / end for folder in folders for end in (name, name.lstrip("/"))}
    return set(filter(os.path.isfile, places))


def _texts(values: Iterable[Any]) -> Iterator[str]:
    for value in values:
        if isinstance(value, tuple | list | frozenset):
            yield from _texts(value)
        elif isinstance(value, str):
            yield value


def _librarys_name(value: Any) -> str:
    return str(getattr(value, "__name__", "")) if callable(value) and not is_users(value) else ""


def _native_file(value: Any) -> str | None:
    """That of a library that was loaded by ctypes, or built by f2py or Cython."""
    if isinstance(value, ctypes.CDLL):
        return value._name
    home = sys.modules.get(getattr(value, "__module__", "")) if callable(value) else value
    file = vars(home).get("__file__") if isinstance(home, ModuleType) and is_users(home) else None
    return file if file and file.endswith(".so") else None


def _unknown(node: Node) -> str:
    value = node.value
    if node.label == OPAQUE:
        return f"it uses a {type(value).__name__}, whose contents cannot be read"
    is_code = callable(value) or isinstance(value, ModuleType)
    if any(value is each for each in UNBOUNDED) or (
        is_code and package_of(value) in UNBOUNDED_PACKAGES
    ):
        name = {id(os.environ): "os.environ", id(sys.modules): "sys.modules"}.get(id(value))
        return f"it uses {name or getattr(value, '__name__', package_of(value))} as it runs"
    return ""
