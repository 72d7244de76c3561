"""Run a user's file, and take from it the members of a contract."""

import functools
import importlib
import pickle
import sys
import weakref
from collections.abc import Mapping
from contextlib import chdir, suppress
from pathlib import Path
from typing import Any

import numpy as np

from chainsweep.errors import ChainError, InputError
from chainsweep.settings import digest
from chainsweep.usercode.calling.crashes import naming_crashes
from chainsweep.usercode.calling.faults import MisuseError, describe
from chainsweep.usercode.diagnosis.integers import checking_integers
from chainsweep.usercode.hashing.values import member_hashes, state_of
from chainsweep.usercode.inspection.introspection import (
    input_names,
    is_any_object,
    is_librarys_object,
    reached,
)
from chainsweep.usercode.inspection.libraries import is_users
from chainsweep.usercode.inspection.syntax import meaning
from chainsweep.usercode.loading.importer import Importer, unload
from chainsweep.usercode.loading.members import pickled_by_value

Names = Mapping[str, tuple[str, ...]]  # those to look for, each with its inputs if a function
# Members whose names are common enough for a file to import them for another use.
OPTIONAL = {"draw", "start", "mean", "precision", "monitor", "criterion", "dimension", "init"}
OPTIONAL |= {"value_and_grad"}

_latest: dict[tuple[Path, str, tuple[str, ...]], "LoadedFile"] = {}
_seeded: set[str] = set()  # the hashes of files that held the same values twice


class LoadedFile:
    """One loading of a file. A worker is sent its hashes, and loads it again when it needs it.

    `members` is what it defines, among the names asked for, and `hashes` has the hash of each.
    `sources` are the file and the modules beside it that it imported.
    """

    def __init__(self, path: Path, names: Names, reading: str = "") -> None:
        self.title, path = path.name, path.resolve()
        self.path, self.names, self.reading = path, names, reading
        self.folder = path.parent  # where relative paths start
        importer = Importer(path)
        weakref.finalize(self, unload, importer.package.__name__)
        try:
            with chdir(path.parent), importer.installed("log_density" in names):
                importlib.invalidate_caches()
                with naming_crashes(f"{path.name}, while loading,"):
                    with checking_integers(is_loading=True):
                        defined = vars(importer.run_file())
                    self.members = {
                        key: defined[key] for key in names if _is_member(defined, key, names)
                    }
                    # This runs the imports inside functions too.
                    self.hashes = member_hashes(self.members, path.parent, importer.sources)
        except InputError:
            raise
        except MisuseError as error:
            raise InputError(str(error)) from None
        except (Exception, SystemExit) as error:
            raise InputError(f"{path.name} cannot be loaded: {describe(error)}") from None

        # Global arrays become read-only. An object's arrays may be its scratch space.
        roots = self.members.values()
        for value in reached(roots, lambda at: isinstance(at, np.ndarray) or is_any_object(at)):
            if isinstance(value, np.ndarray):
                value.flags.writeable = False
        self.sources = importer.sources
        # Other files' names count so that swapping two is seen. The main file may be renamed.
        named = (
            ("" if at == path else at.name, meaning(text)) for at, text in self.sources.items()
        )
        self.files_hash = digest(sorted(named))
        self.source_hash = meaning(self.sources[path])
        self.has_state = False  # whether a call was seen to change what it holds

    @functools.cached_property
    def pickled(self) -> bytes | None:
        """Its members, for a worker that loads other values. None if they cannot be pickled."""
        with suppress(Exception):  # an object's own __reduce__ may raise anything
            return pickled_by_value(self.members)
        return None

    def __getstate__(self) -> dict[str, Any]:
        local = "members", "sources", "_here"
        return {k: at for k, at in vars(self).items() if k not in local} | {"pickled": self.pickled}

    @functools.cached_property
    def members(self) -> dict[str, Any]:
        """A worker loads its own, and takes the driver's if those hold other values.

        Another CPU may round `X.T @ X` otherwise, and a data file may have changed meanwhile.
        """
        self._here = here = _load(self.path, self.names, self.reading)  # kept, with its modules
        if here.files_hash != self.files_hash:
            raise ChainError(
                f"{self.title}, or a module that it imports, changed during the sweep; run it again"
            )
        here.has_state |= self.has_state
        ours, drivers = ({k: at.held for k, at in each.hashes.items()} for each in (here, self))
        if ours == drivers:
            return here.members
        if not self.pickled:
            raise ChainError(
                f"{self.title} holds other values here than where the sweep was planned, and those"
                " cannot be sent to workers, since something that it uses cannot be pickled"
            )
        return pickle.loads(self.pickled)


def _is_member(defined: dict[str, Any], name: str, names: Names) -> bool:
    """`from pylab import *` defines neither the user's `mean` nor the user's `draw`.

    A library's function of that name counts only if it names the inputs as the contract does.
    """
    if name == "value_and_grad" and "log_density" in defined:  # then it is only a helper
        return False
    if name == "model" and defined.keys() & {"log_density", "value_and_grad"}:  # likewise
        return False
    value = defined.get(name)
    if name in ("draw_prior", "draw_data") and "rng" not in input_names(value):  # likewise
        return False
    module = sys.modules.get(getattr(value, "__module__", ""))
    is_imported = getattr(value, "__name__", "") == name and module and not is_users(module)
    if name in OPTIONAL and is_imported:
        return input_names(value)[: len(names[name])] == names[name]
    return name in defined


def _load(path: Path, names: Names, reading: str) -> LoadedFile:
    """Run a file once for each reading of an experiment, since its data may change in between."""
    loaded = _latest.get(key := (path.resolve(), path.name, tuple(names)))
    if loaded is None or loaded.reading != reading or loaded.has_state:
        if not path.is_file():
            raise InputError(f"{path.resolve()}: there is no such file")
        _latest[key] = loaded = LoadedFile(path, names, reading)
    return loaded


def load_file(path: Path, names: Names, reading: str) -> LoadedFile:
    """One that mentions random numbers is loaded twice, and refused if it then holds others."""
    loaded = _load(path, names, reading)
    may_be_random = any(b"random" in text or b"rvs" in text for text in loaded.sources.values())
    if may_be_random and loaded.files_hash not in _seeded:
        both = loaded, LoadedFile(path, names)
        if len({state_of(each.members.values(), is_librarys_object) for each in both}) > 1:
            raise InputError(
                f"{path.name} holds other values each time it is loaded, so no run could be"
                " repeated; make random data with a seed: np.random.default_rng(0)"
            )
        _seeded.add(loaded.files_hash)
    return loaded
