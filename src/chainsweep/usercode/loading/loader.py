"""Load a user's file, and the modules beside it, apart from every other module.

Each load makes a package of its own, so that names never collide and an edit is always seen.
"""

import builtins
import functools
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
from chainsweep.usercode.hashing.values import member_hashes, state_of
from chainsweep.usercode.inspection.file_tracking import checksums, contents, watching
from chainsweep.usercode.inspection.introspection import (
    PACKAGE,
    is_any_object,
    is_librarys_object,
    reached,
    users_functions,
)
from chainsweep.usercode.inspection.libraries import in_library, is_users
from chainsweep.usercode.inspection.rewriting import rewritten
from chainsweep.usercode.inspection.syntax import meaning
from chainsweep.usercode.loading.members import pickled_by_value

Names = Mapping[str, tuple[str, ...]]  # those to look for, each with its inputs if a function
OPTIONAL = ("draw", "start", "mean", "precision", "monitor", "criterion", "dimension", "init")
OPTIONAL += ("value_and_grad",)

_numbers = itertools.count()
_latest: dict[tuple[Path, tuple[str, ...]], tuple[str, "LoadedFile"]] = {}
_seeded: set[str] = set()  # the hashes of files that held the same values twice


class LoadedFile:
    """One loading of a file.

    `members` is what it defines, among the names asked for. `files` are its sources and the files
    that it opened, and `files_hash` is the hash of what they say. Of those files, `sources` were
    run for this loading, and `elsewhere` are in packages on Python's own path.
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
                    # This runs the imports inside functions too.
                    self.hashes = member_hashes(self.members, path.parent)
        except InputError:
            raise
        except MisuseError as error:
            raise InputError(str(error)) from None
        except (Exception, SystemExit) as error:
            raise InputError(f"{path.name} cannot be loaded: {describe(error)}") from None

        roots = self.members.values()
        for value in reached(roots, lambda at: isinstance(at, np.ndarray) or is_any_object(at)):
            if isinstance(value, np.ndarray):
                value.flags.writeable = False
        opened |= {Path(each.__code__.co_filename) for each in users_functions(reached(roots))}
        self.files = checksums(opened | importer.elsewhere) | {
            file: meaning(source) for file, source in importer.sources.items()
        }
        self.sources, self.elsewhere = set(importer.sources), importer.elsewhere
        self.files_hash = contents(self.files, path)
        self.may_be_random = any(
            b"random" in at or b"rvs" in at for at in importer.sources.values()
        )
        self.has_state = False  # whether a call was seen to change what it holds

    @functools.cached_property
    def pickled(self) -> bytes | None:
        """Its members, for a worker that loads other values. None if they cannot be pickled."""
        with suppress(Exception):  # an object's own __reduce__ may raise anything
            return pickled_by_value(self.members)
        return None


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
    if name == "value_and_grad" and "log_density" in defined:  # then it is only a helper
        return False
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


def load(path: Path, names: Names, reading: str) -> LoadedFile:
    """Run a file once for each reading of an experiment, since its data may change in between."""
    known, loaded = _latest.get(key := (path, tuple(names)), ("", None))
    if loaded is None or known != reading or loaded.has_state:
        if not path.is_file():
            raise InputError(f"{path}: there is no such file")
        _latest[key] = reading, (loaded := LoadedFile(path, names))
    return loaded


def refuse_unseeded_values(loaded: LoadedFile, path: Path, names: Names) -> None:
    """Load a file that mentions random numbers again, and refuse it if it then holds others."""
    if loaded.may_be_random and loaded.files_hash not in _seeded:
        both = loaded, LoadedFile(path, names)
        if len({state_of(each.members.values(), is_librarys_object) for each in both}) > 1:
            raise InputError(
                f"{path.name} holds other values each time it is loaded, so no run could be"
                " repeated; make random data with a seed: np.random.default_rng(0)"
            )
        _seeded.add(loaded.files_hash)
