"""What a function may read while it runs: environment variables, files, or something unknown.

This is found from the code and not by trial calls, which would miss a branch that they do not take.
Whatever is found enters the hash. Code that may read something else cannot be hashed, and its runs
are never reused.
"""

import builtins
import ctypes
import functools
import hashlib
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path, PurePath
from types import ModuleType
from typing import Any, NamedTuple

from chainsweep.usercode.inspection.bytecode import (
    ATTRIBUTE,
    EnvironmentVariable,
    Step,
    instructions,
)
from chainsweep.usercode.inspection.introspection import (
    OPAQUE,
    Visit,
    home_of,
    is_librarys_object,
    package_of,
    users_functions,
    walk,
)
from chainsweep.usercode.inspection.libraries import in_library, is_users
from chainsweep.usercode.inspection.syntax import meaning, texts_in

ALWAYS_READ_BYTES = 1_000_000  # a larger file is read again only if its times have changed
# Libraries' functions that read a file, and methods that do.
READER = re.compile(
    r"(open|load|read)(_\w+)?|load(txt|mat)|(im|mm)read|genfromtxt|from(file|regex)|memmap|connect"
    r"|\w*File|CDLL"
)
READING_METHODS = {"open", "read_text", "read_bytes", "LoadLibrary"}
WRITER = re.compile(r"save(txt|z\w*|mat|fig)?|to(file|_csv|_parquet|_pickle)|write_(text|bytes)")
WRITING_MODE = re.compile(r"[wax][bt]?")
FILE_NAME = re.compile(r"\S*\.[A-Za-z]\w{0,7}")  # or the end of one, as in f"{name}.csv"
# A file's name inside another file, as in an index or a configuration.
NAME_IN_FILE = re.compile(rb"(?<![\w./~ -])[\w./~ -]+\.[A-Za-z]\w{0,7}")
SUFFIX = re.compile(rb"\.[A-Za-z]")  # which rules out a table of numbers much sooner
# Packages and functions through which code can get at anything.
UNBOUNDED_PACKAGES = {"subprocess", "socket", "urllib", "http", "requests", "httpx", "importlib"}
UNBOUNDED_PACKAGES |= {"glob", "shelve", "dbm", "fileinput", "linecache", "runpy"}
UNBOUNDED: list[Any] = [eval, exec, globals, __import__, input, builtins, sys, sys.modules]
UNBOUNDED += [os, os.environ, os.getenv, os.system, os.popen, os.listdir, os.scandir, os.walk]
UNBOUNDED_ATTRIBUTES = {"__globals__", "f_globals", "f_locals", "expandvars"}


class Reads(NamedTuple):
    """What some code shows of its inputs."""

    variables: set[str]
    paths: set[str]  # texts that count as files if they name any
    reader: str  # the name of a function by which it reads files, if any
    texts: set[str]  # all from which it may put a file's name together
    unknown: str  # why it may read something else, if so

    @classmethod
    def of(cls, nodes: list[Visit], sources: Mapping[Path, bytes]) -> "Reads":
        """`sources` are those of the file that defines the code, if one does."""
        values = [node.value for node in nodes]
        steps = [at for each in users_functions(values) for at in instructions(each.__code__)]
        literals = list(_texts(step.argval for step in steps if step.opname == "LOAD_CONST"))
        attributes = {step.argval for step in steps if step.opname in ATTRIBUTE}

        readers = {*filter(READER.fullmatch, map(_librarys_name, values))}
        readers -= {"memmap"} - attributes  # the type of an array that it holds, and no call
        readers |= READING_METHODS & attributes
        writes = [
            _opens_to_write(steps, at) for at, step in enumerate(steps) if step.argval == "open"
        ]
        if writes and all(writes):  # as for a log
            readers.discard("open")

        variables = {value.name for value in values if isinstance(value, EnvironmentVariable)}
        # A library's object may hold only the path of its data, as a lazy xarray.Dataset does.
        inside = _held_texts(walk(filter(_may_be_lazy, values), is_users))
        paths = {text for text in inside if "/" in text or FILE_NAME.fullmatch(text)}
        unknown = {*filter(None, map(_unknown, nodes))}
        unknown |= {f"it uses {name} as it runs" for name in UNBOUNDED_ATTRIBUTES & attributes}
        is_writing = any(writes) or any(map(WRITER.fullmatch, attributes))
        if readers and is_writing:
            readers.clear()  # no checksum could hold while it runs
            unknown.add("it both reads and writes files as it runs")
        for library in filter(None, map(_native_file, values)):
            # Its state is hidden, but only the file can have set it: so all that it names counts.
            named = texts_in(sources.values())
            paths |= {library, *named, *map(str, sources)}
            variables |= named & os.environ.keys()
            if not sources:
                unknown.add(f"it uses {Path(library).name}, whose state is hidden")
        # A reader may have a name that we do not know, so a text that names a file always counts.
        held = (at for at in _held_texts(nodes) if readers or "/" in at or FILE_NAME.fullmatch(at))
        texts = {*literals, *held}
        if is_writing or not (readers or any(map(FILE_NAME.fullmatch, texts))):
            texts = set()
        return cls(variables, paths, min(readers, default=""), texts, min(unknown, default=""))


class Inputs(NamedTuple):
    """The value of each variable and the checksum of each file, at one moment."""

    variables: dict[str, str | None]
    files: dict[Path, str | None]
    unknown: str

    @classmethod
    def now(cls, reads: Reads, keys: Iterable[Any], folder: Path) -> "Inputs":
        """A key may name a file too. Relative paths start at `folder`."""
        files = {file for path in reads.paths for file in _files_named(path, {folder})}
        unknowns = [f"it holds the folder {at}" for at in sorted(reads.paths) if _is_store(at)]
        if reads.reader or reads.texts:
            texts, folders = {*reads.texts, *_texts(keys)}, {folder}
            for _ in range(2):  # as in `HERE / "data" / "x.csv"`
                folders |= set(filter(os.path.isdir, (at / to for at in folders for to in texts)))
            found = {text: _files_named(text, folders) for text in texts}
            files = files.union(*found.values())
            is_partial = any(FILE_NAME.fullmatch(text) and not found[text] for text in texts)
            if reads.reader and (is_partial or all(file.suffix == ".py" for file in files)):
                unknowns.append(f"it calls {reads.reader}, but does not name the file in full")
            files = _with_files_named_inside(files, folders)
        variables = {name: os.environ.get(name) for name in sorted(reads.variables)}
        checksums = {file: _checksum(file) for file in sorted(files) if not in_library(file)}
        return cls(variables, checksums, reads.unknown or min(unknowns, default=""))

    @property
    def contents(self) -> list[Any]:
        """What to hash, which is the same wherever the files lie."""
        return [self.variables, sorted((at.name, held or "") for at, held in self.files.items())]

    def changes(self) -> list[str]:
        """The names of those that now differ."""
        variables = [name for name, was in self.variables.items() if os.environ.get(name) != was]
        return variables + [at.name for at, was in self.files.items() if _checksum(at) != was]


def _checksum(path: Path) -> str | None:
    if not (path.is_file() and os.access(path, os.R_OK)):
        return None
    return meaning(path.read_bytes()) if path.suffix == ".py" else _read(_file_hash, path)


def _read(cached: Any, path: Path) -> Any:
    status = path.stat()
    read = cached if status.st_size > ALWAYS_READ_BYTES else cached.__wrapped__
    return read(path, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@functools.cache
def _file_hash(path: Path, stamp: tuple[int, ...]) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@functools.cache
def _names_inside(path: Path, stamp: tuple[int, ...]) -> set[str]:
    """Of a binary file, whose bytes spell names by chance, only the start is searched."""
    texts, block = set[bytes](), b""
    with path.open("rb") as file:
        while b"\0" not in block and (block := file.read(ALWAYS_READ_BYTES) + file.readline(4096)):
            texts.update(NAME_IN_FILE.findall(block) if SUFFIX.search(block) else ())
    return {name.decode() for text in texts for name in (text.strip(), *text.split())}


def _files_named(text: str, folders: set[Path]) -> set[Path]:
    name = os.path.expanduser(text)  # noqa: PTH111, since pathlib raises at text that is no path
    places = {folder / end for folder in folders for end in (name, name.lstrip("/"))}
    return set(filter(os.path.isfile, places))


def _with_files_named_inside(files: set[Path], folders: set[Path]) -> set[Path]:
    files, waiting = set(files), list(files)
    while waiting:
        file = waiting.pop()
        if file.suffix != ".py" and os.access(file, os.R_OK):
            for name in _read(_names_inside, file):
                waiting += (new := _files_named(name, {*folders, file.parent}) - files)
                files |= new
    return files


def _opens_to_write(steps: list[Step], at: int) -> bool:
    """Whether `open`, which a step loads, is given a literal mode such as "w"."""
    literals: list[Any] = []
    for step in steps[at + 1 :]:
        if "CALL" in step.opname and step.start == steps[at].start:
            return any(map(WRITING_MODE.fullmatch, _texts(literals)))
        is_literal = step.opname in ("LOAD_CONST", "LOAD_SMALL_INT", "KW_NAMES")
        literals = [*literals, step.argval] if is_literal else []
    return False


def _is_store(text: str) -> bool:
    """Whether it is the full path of a folder that may hold data, as Zarr's does."""
    is_full = text.startswith("/") and len(Path(text).parts) > 2
    return is_full and os.path.isdir(text) and not in_library(text)  # noqa: PTH112


def _may_be_lazy(value: Any) -> bool:
    return is_librarys_object(value) and not isinstance(value, PurePath)


def _held_texts(nodes: Iterable[Visit]) -> set[str]:
    return {part for node in nodes for part in node.parts if type(part) is str}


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
    home = value if isinstance(value, ModuleType) else home_of(value)
    file = vars(home).get("__file__") if is_users(home) else None
    return file if file and file.endswith(".so") else None


def _unknown(node: Visit) -> str:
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
