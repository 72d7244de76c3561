"""Run a user's file, and take from it the members of a contract."""

import functools
import importlib
import inspect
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

_latest: dict[tuple[Path, tuple[str, ...]], tuple[str, "LoadedFile"]] = {}
_seeded: set[str] = set()  # the hashes of files that held the same values twice


class FileMembers:
    """What a file defines, as the driver loaded it. A worker loads it again when it first needs it.

    Those with the same `reading` of an experiment share one loading, unless calls change it.
    """

    drivers_members: bytes | None  # pickled, and set only on a worker

    def __init__(self, path: Path, names: Names, reading: str) -> None:
        self.title, self.path, self.names, self.reading = path.name, path.resolve(), names, reading
        self.folder = self.path.parent  # where relative paths start
        self.loaded = _load(self.path, names, reading)
        _refuse_unseeded_values(self.loaded, self.path, names)
        self.hashes, self.files_hash = self.loaded.hashes, self.loaded.files_hash
        self.source_hash = meaning(self.loaded.sources[self.path])
        self.has_state = False

    def note_state(self) -> None:
        """Record that a call was seen to change what it holds."""
        self.has_state = self.loaded.has_state = True

    def __getstate__(self) -> dict[str, Any]:
        state = {key: at for key, at in vars(self).items() if key not in ("loaded", "members")}
        if "drivers_members" not in state:
            state["drivers_members"] = self.loaded.pickled
        return state

    @functools.cached_property
    def loaded(self) -> "LoadedFile":
        loaded = _load(self.path, self.names, self.reading)
        if loaded.files_hash != self.files_hash:
            raise ChainError(
                f"{self.title}, or a module that it imports, changed during the sweep; run it again"
            )
        loaded.has_state |= self.has_state
        return loaded

    @functools.cached_property
    def members(self) -> dict[str, Any]:
        """A worker that loads other values than the driver did takes the driver's.

        Another CPU may round `X.T @ X` otherwise, and a data file may have changed meanwhile.
        """
        here, there = (
            {k: at.held for k, at in each.hashes.items()} for each in (self.loaded, self)
        )
        if here == there:
            return self.loaded.members
        if not self.drivers_members:
            raise ChainError(
                f"{self.title} holds other values here than where the sweep was planned, and those"
                " cannot be sent to workers, since something that it uses cannot be pickled"
            )
        return pickle.loads(self.drivers_members)


class LoadedFile:
    """One loading of a file.

    `members` is what it defines, among the names asked for, and `hashes` has the hash of each.
    `sources` are the file and the modules beside it that it imported.
    """

    def __init__(self, path: Path, names: Names) -> None:
        importer = Importer(path)
        weakref.finalize(self, unload, importer.package.__name__)
        try:
            with chdir(path.parent), importer.installed():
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
        self.has_state = False  # whether a call was seen to change what it holds

    @functools.cached_property
    def pickled(self) -> bytes | None:
        """Its members, for a worker that loads other values. None if they cannot be pickled."""
        with suppress(Exception):  # an object's own __reduce__ may raise anything
            return pickled_by_value(self.members)
        return None


def _is_member(defined: dict[str, Any], name: str, names: Names) -> bool:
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


def _load(path: Path, names: Names, reading: str) -> LoadedFile:
    """Run a file once for each reading of an experiment, since its data may change in between."""
    known, loaded = _latest.get(key := (path, tuple(names)), ("", None))
    if loaded is None or known != reading or loaded.has_state:
        if not path.is_file():
            raise InputError(f"{path}: there is no such file")
        _latest[key] = reading, (loaded := LoadedFile(path, names))
    return loaded


def _refuse_unseeded_values(loaded: LoadedFile, path: Path, names: Names) -> None:
    """Load a file that mentions random numbers again, and refuse it if it then holds others."""
    may_be_random = any(b"random" in text or b"rvs" in text for text in loaded.sources.values())
    if may_be_random and loaded.files_hash not in _seeded:
        both = loaded, LoadedFile(path, names)
        if len({state_of(each.members.values(), is_librarys_object) for each in both}) > 1:
            raise InputError(
                f"{path.name} holds other values each time it is loaded, so no run could be"
                " repeated; make random data with a seed: np.random.default_rng(0)"
            )
        _seeded.add(loaded.files_hash)
