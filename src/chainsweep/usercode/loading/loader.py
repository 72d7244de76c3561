"""Load a user's file, and the modules beside it, apart from every other module.

Each load makes a package of its own, so that names never collide and an edit is always seen.
"""

import builtins
import importlib
import inspect
import itertools
import sys
import weakref
from collections.abc import Iterator, Mapping
from contextlib import chdir, contextmanager, suppress
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from chainsweep.errors import InputError
from chainsweep.usercode.calling.crashes import naming_crashes
from chainsweep.usercode.calling.faults import MisuseError, describe
from chainsweep.usercode.diagnosis.integers import HOOKS, checking_integers
from chainsweep.usercode.inspection.file_tracking import (
    checksums,
    contents,
    source_checksum,
    watching,
)
from chainsweep.usercode.inspection.introspection import (
    PACKAGE,
    held_data,
    is_object,
    is_users,
    outside_objects,
    reached,
    state_of,
    users_functions,
)
from chainsweep.usercode.inspection.libraries import in_library
from chainsweep.usercode.inspection.rewriting import rewritten
from chainsweep.usercode.loading.fingerprint import LOOSE, close, sketch

Names = Mapping[str, tuple[str, ...]]  # those to look for, each with its inputs if a function
OPTIONAL = ("draw", "start", "mean", "precision", "monitor", "criterion", "dimension", "init")

_numbers = itertools.count()
_latest: dict[tuple[Path, tuple[str, ...]], tuple[str, "Program"]] = {}
_seeded: set[str] = set()  # the digests of programs that held the same values twice


class Program:
    """One loading of a file.

    `members` is what it defines, among the names asked for. `files` are its sources and the files
    that it opened, and `digest` stands for what they say. Of those files, `sources` were run for
    this loading, and `elsewhere` are in packages on Python's own path. `held` sketches the values
    that the members reach, and `held_outside_objects` those that are no instance's attributes.
    """

    def __init__(self, path: Path, names: Names) -> None:
        importer = _Importer(path)
        weakref.finalize(self, _unload, importer.package.__name__)
        try:
            with chdir(path.parent), watching() as opened, importer.installed():
                importlib.invalidate_caches()
                with naming_crashes(f"{path.name}, while loading,"):
                    with checking_integers(is_loading=True):
                        defined = vars(importer.run_file())
                    self.members = {
                        key: defined[key] for key in names if _counts(defined, key, names)
                    }
                    values = reached(roots := self.members.values())  # which runs lazy imports too
        except InputError:
            raise
        except MisuseError as error:
            raise InputError(str(error)) from None
        except (Exception, SystemExit) as error:
            raise InputError(f"{path.name} cannot be loaded: {describe(error)}") from None

        self.held = self.held_outside_objects = sketch(held_data(roots, in_objects=True))
        if any(map(is_object, values)):
            self.held_outside_objects = sketch(held_data(roots, in_objects=False))
        for value in reached(roots, outside_objects):
            if isinstance(value, np.ndarray):
                value.flags.writeable = False
        opened |= {Path(function.__code__.co_filename) for function in users_functions(values)}
        opened |= {
            Path(value.__file__ or "")
            for value in values
            if isinstance(value, ModuleType) and is_users(value)
        }
        self.files = checksums(opened | importer.elsewhere) | {
            file: source_checksum(source) for file, source in importer.sources.items()
        }
        self.sources, self.elsewhere = set(importer.sources), importer.elsewhere
        self.digest = contents(self.files, path)
        self.may_be_random = any(
            b"random" in at or b"rvs" in at for at in importer.sources.values()
        )
        self.has_state = False  # whether a call was seen to change what it holds


def _unload(package: str) -> None:
    for name in [name for name in sys.modules.copy() if name.partition(".")[0] == package]:
        sys.modules.pop(name, None)


class _Importer:
    """Finds and runs the user's modules, inside a package that is made for them."""

    def __init__(self, path: Path) -> None:
        self.path, self.sources, self.elsewhere = path, dict[Path, bytes](), set[Path]()
        self.package = module_from_spec(ModuleSpec(f"{PACKAGE}{next(_numbers)}", None))
        self.package.__path__ = [str(path.parent)]
        sys.modules[self.package.__name__] = self.package
        self._usual_path, self._sealed = list(sys.path), False

    @contextmanager
    def installed(self) -> Iterator[None]:
        sys.meta_path.insert(0, self)
        try:
            yield
        finally:
            sys.meta_path.remove(self)
            sys.path[:], self._sealed = self._usual_path, True

    def run_file(self) -> ModuleType:
        name = f"{self.package.__name__}.{self.path.stem.replace('.', '_')}"
        loader = _Loader(name, str(self.path), self)
        spec: Any = spec_from_file_location(name, self.path, loader=loader)
        sys.modules[name] = module = module_from_spec(spec)
        loader.exec_module(module)
        return module

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        """Python asks this of each entry in `sys.meta_path`."""
        if not name.startswith(f"{self.package.__name__}."):
            return None
        spec = PathFinder.find_spec(name, path)
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path, self)
        return spec

    def import_(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> ModuleType:
        """The `import` statement of the user's modules."""
        top, package = name.partition(".")[0], self.package.__name__
        if level:
            return __import__(name, globals, locals, fromlist, level)
        if not self._is_local(top, (globals or {}).get("__file__")):
            with watching():  # what a library reads as it starts is not the user's data
                module = __import__(name, globals, locals, fromlist)
            self.elsewhere |= _own_sources(sys.modules[top])
            return module
        module = __import__(f"{package}.{name}", fromlist=fromlist)
        return module if fromlist else sys.modules[f"{package}.{top}"]

    def _is_local(self, name: str, importer: str | None) -> bool:
        loaded = f"{self.package.__name__}.{name}" in sys.modules
        if self._sealed and not loaded:
            return False
        added = [str(Path(entry).absolute()) for entry in sys.path if entry not in self._usual_path]
        known = self.package.__path__
        self.package.__path__ = list(
            dict.fromkeys([*known, *(entry for entry in added if not in_library(entry))])
        )
        spec = PathFinder.find_spec(name, self.package.__path__)
        if spec and spec.origin in (None, importer):  # a bare folder or the importer yields
            return not _is_installed(name)
        return spec is not None


def _own_sources(module: ModuleType) -> set[Path]:
    """Those of a module or package on PYTHONPATH or installed as editable, but of no library."""
    file = getattr(module, "__file__", None)
    places = getattr(module, "__path__", [file] if file else [])
    own = [Path(place) for place in places if not in_library(place)]
    return {
        source for place in own for source in (place.rglob("*.py") if place.is_dir() else [place])
    }


def _counts(defined: dict[str, Any], name: str, names: Names) -> bool:
    """`from pylab import *` defines neither the user's `mean` nor the user's `draw`.

    A library's function of that name counts only if it names the inputs as the contract does.
    """
    value = defined.get(name)
    module = sys.modules.get(getattr(value, "__module__", ""))
    if (
        name in OPTIONAL
        and getattr(value, "__name__", "") == name
        and module
        and not is_users(module)
    ):
        with suppress(TypeError, ValueError):
            return tuple(inspect.signature(value).parameters)[: len(names[name])] == names[name]  # type: ignore[arg-type]
        return False
    return name in defined


def _is_installed(name: str) -> bool:
    spec = find_spec(name)
    return bool(spec and spec.origin and (not spec.has_location or in_library(spec.origin)))


class _Loader(SourceFileLoader):
    """Runs the very bytes that are hashed, and writes no bytecode."""

    def __init__(self, name: str, path: str, importer: _Importer) -> None:
        super().__init__(name, path)
        self.importer = importer

    def exec_module(self, module: ModuleType) -> None:
        source = self.importer.sources[Path(self.path)] = Path(self.path).read_bytes()
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": self.importer.import_}
        code = rewritten(self.source_to_code(source, self.path), source, HOOKS, nested=False)
        exec(code, vars(module))


def load(path: Path, names: Names, occasion: str) -> Program:
    """Run a file once for each occasion, since nothing shows whether its data have changed.

    Parameters
    ----------
    path
        The file.
    names
        What to look for in it.
    occasion
        Stands for one reading of an experiment, in every process that works on it.
    """
    known, program = _latest.get(key := (path, tuple(names)), ("", None))
    if program is None or known != occasion or program.has_state:
        if not path.is_file():
            raise InputError(f"{path}: there is no such file")
        _latest[key] = occasion, (program := Program(path, names))
    return program


def refuse_unseeded_values(program: Program, path: Path, names: Names) -> None:
    """Load a file that mentions random numbers again, and refuse it if it then holds others."""
    if program.may_be_random and program.digest not in _seeded:
        again = Program(path, names)
        if not close(program.held, again.held, LOOSE) or (
            state_of(again.members.values(), False) != state_of(program.members.values(), False)
        ):
            raise InputError(
                f"{path.name} holds other values each time it is loaded, so every worker"
                " would have its own; make random data with a seed: np.random.default_rng(0)"
            )
        _seeded.add(program.digest)
