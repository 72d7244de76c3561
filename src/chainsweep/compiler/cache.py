"""Compile with Numba, once for each kind of CPU, and never use stale or damaged code.

Numba's own cache misses an edit to a callee in another file. So the name under which a
function is cached holds a hash of every source file that it can reach.
"""

import ast
import fcntl
import functools
import hashlib
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.util import resolve_name
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
from numba.core.compiler_lock import global_compiler_lock

from chainsweep.compiler.clock import off_the_clock
from chainsweep.errors import ChainsweepError

SOURCE_ROOT = Path(__file__).parents[2]


@functools.cache
def _source(module: str) -> tuple[str, str]:
    """Return a module's text, and the package that its relative imports start from.

    It is read once, on import, so that the hash describes the code that is running.
    """
    stem = SOURCE_ROOT.joinpath(*module.split("."))
    files = {stem.with_suffix(".py"): module.rpartition(".")[0], stem / "__init__.py": module}
    for file, package in files.items():
        if file.is_file():
            return file.read_text(encoding="utf-8"), package
    return "", ""


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    """Like `ast.walk`, but several times faster, since it enters no expression."""
    for block in ("body", "orelse", "finalbody", "handlers", "cases"):
        for child in getattr(node, block, ()):
            yield child
            yield from _statements(child)


@functools.cache
def _imports(module: str) -> list[str]:
    """List what a module imports from this package, at any depth of indentation."""
    text, package = _source(module)
    names = []
    for node in _statements(ast.parse(text)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            parent = resolve_name("." * node.level + (node.module or ""), package)
            names += [parent, *(f"{parent}.{alias.name}" for alias in node.names)]
    return [name for name in names if name.startswith("chainsweep.")]


@functools.cache
def source_hash(module: str) -> str:
    """Hash a module of this package, by its dotted name, with all that it imports from it."""
    reached, waiting = set(), [module]
    while waiting:
        if (name := waiting.pop()) not in reached:
            reached.add(name)
            waiting += _imports(name)
    return _digest("".join(_source(name)[0] for name in sorted(reached)))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def cache_folder() -> Path:
    """Find a folder that no other user can write, since Numba unpickles what it holds.

    The user's cache comes before the temporary folder, which a cluster may empty for each job.
    """
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    chosen = os.environ.get("NUMBA_CACHE_DIR")
    for base in chosen or (home if Path(home).is_absolute() else None), tempfile.gettempdir():
        if base:
            folder = Path(base, f"chainsweep-{os.getuid()}").absolute()
            with suppress(OSError):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                status = folder.lstat()
                private = status.st_uid == os.getuid() and not status.st_mode & 0o022
                if private and os.access(folder, os.W_OK):
                    return folder
    raise ChainsweepError(f"{folder} is not private; set NUMBA_CACHE_DIR to a folder of yours")


@contextmanager
def _checksummed(folder: Path, key: str) -> Iterator[None]:
    """Delete the cached files of a key if they are damaged, and afterwards checksum new ones.

    Numba itself fails on a file that was cut short, and would run one whose bytes have changed.
    """

    def files() -> list[Path]:
        return sorted(folder.glob(f"*{key}*.nb[ic]"))

    def checksum() -> bytes:
        return hashlib.sha256(b"".join(map(Path.read_bytes, files()))).digest()

    saved, expected = folder / f"{key}.sha256", None
    with suppress(OSError):
        expected = saved.read_bytes()
    with suppress(OSError):
        for file in files() if checksum() != expected else ():
            file.unlink()
    yield
    with suppress(OSError):
        if (found := checksum()) != expected:
            saved.write_bytes(found)


def dispatcher(function: Callable[..., Any], code_hash: str | None, **options: Any) -> Any:
    """`numba.njit`, cached on disk by a hash of all the source behind it, unless that is None."""
    copy = FunctionType(function.__code__, function.__globals__, None, function.__defaults__)
    result = numba.njit(error_model="numpy", nogil=True, no_cfunc_wrapper=True, **options)(copy)
    if code_hash is None:
        return result
    compile_unlocked = result.compile

    def compile_in_turn(signature: Any) -> Any:
        with off_the_clock(), global_compiler_lock, ExitStack() as held:
            if signature in result.overloads:
                return compile_unlocked(signature)
            # Each signature and CPU has its own files, so racing writers write the same code.
            cpu = result.targetctx.codegen().magic_tuple()
            key = _digest(f"{code_hash}{signature}{cpu}")[:20]
            copy.__qualname__ = f"{function.__name__}_{key}"
            folder = cache_folder() / copy.__qualname__
            # One process compiles, and the others wait to load its work. Without locks, all do.
            with suppress(OSError):
                fcntl.flock(held.enter_context(Path(f"{folder}.lock").open("w")), fcntl.LOCK_EX)
            usual_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
            try:
                result.enable_caching()
            finally:
                numba.config.CACHE_DIR = usual_folder
            held.enter_context(_checksummed(Path(result.stats.cache_path), key))
            with suppress(OSError):  # a full disk keeps the code from being saved, not from use
                return compile_unlocked(signature)
            return compile_unlocked(signature)

    result.compile = compile_in_turn
    return result
