"""Import a user's file, and the modules beside it, apart from every other module.

Each loading has a package of its own, so that names never collide and an edit is always seen.
"""

import atexit
import builtins
import itertools
import sys
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from chainsweep.usercode.diagnosis.integers import AT_LOAD
from chainsweep.usercode.inspection.introspection import PACKAGE
from chainsweep.usercode.inspection.libraries import in_library

_numbers = itertools.count()


def unload(package: str) -> None:
    for name in [name for name in sys.modules.copy() if name.partition(".")[0] == package]:
        sys.modules.pop(name, None)


def _empty(importer: "weakref.ref[Importer]") -> None:
    """Close what the modules hold, such as a file. A command skips Python's last collection."""
    for names in getattr(importer(), "namespaces", ()):
        names.clear()


class Importer:
    """Finds and runs the user's modules, inside a package that is made for them."""

    def __init__(self, path: Path) -> None:
        self.path, self.sources = path, dict[Path, bytes]()
        self.package = module_from_spec(ModuleSpec(f"{PACKAGE}{next(_numbers)}", None))
        self.package.__path__ = [str(path.parent)]
        sys.modules[self.package.__name__] = self.package
        self._usual_path, self._is_loaded = list(sys.path), False
        self._while_loading: ExitStack | None = None  # if it is a model
        self.namespaces: list[dict[str, Any]] = []  # each keeps this alive, through `import_`
        atexit.register(_empty, weakref.ref(self))

    @contextmanager
    def installed(self, is_model: bool) -> Iterator[None]:
        """A model loads with JAX in 64 bits from its import on, or its data would be rounded."""
        sys.meta_path.insert(0, self)
        try:
            with ExitStack() as stack:
                self._while_loading = stack if is_model else None
                yield
        finally:
            self._while_loading = None
            sys.meta_path.remove(self)
            sys.path[:], self._is_loaded = self._usual_path, True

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
        if level or not self._is_local(top, (globals or {}).get("__file__")):
            module = __import__(name, globals, locals, fromlist, level)
            if self._while_loading and top in ("jax", "numpyro") and not level:
                self._while_loading.enter_context(sys.modules["jax"].enable_x64(True))
            return module
        module = __import__(f"{package}.{name}", fromlist=fromlist)
        return module if fromlist else sys.modules[f"{package}.{top}"]

    def _is_local(self, name: str, importer: str | None) -> bool:
        """Whether a module lies beside the file, or in a folder that it added to `sys.path`."""
        loaded = f"{self.package.__name__}.{name}" in sys.modules
        if self._is_loaded and not loaded:
            return False
        added = [str(Path(entry).absolute()) for entry in sys.path if entry not in self._usual_path]
        known = self.package.__path__
        self.package.__path__ = list(
            dict.fromkeys([*known, *(entry for entry in added if not in_library(entry))])
        )
        spec = PathFinder.find_spec(name, self.package.__path__)
        # A folder with no __init__.py, or the importing file itself, gives way to a library.
        if spec and spec.origin in (None, importer):
            return not _is_installed(name)
        return spec is not None


def _is_installed(name: str) -> bool:
    spec = find_spec(name)
    return bool(spec and spec.origin and (not spec.has_location or in_library(spec.origin)))


class _Loader(SourceFileLoader):
    """Runs the very bytes that are hashed, and writes no bytecode."""

    def __init__(self, name: str, path: str, importer: Importer) -> None:
        super().__init__(name, path)
        self.importer = importer

    def exec_module(self, module: ModuleType) -> None:
        source = self.importer.sources[Path(self.path)] = Path(self.path).read_bytes()
        self.importer.namespaces.append(vars(module))
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": self.importer.import_}
        exec(AT_LOAD.rewrite(self.source_to_code(source, self.path), source), vars(module))
