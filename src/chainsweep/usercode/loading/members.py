"""Code that is given as Python objects in place of a file, and how code is sent to workers."""

import functools
import inspect
import io
import pickle
import sys
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from chainsweep.errors import InputError
from chainsweep.usercode.hashing.values import member_hashes
from chainsweep.usercode.inspection.libraries import is_users

CACHED = type(functools.cache(len))


class Members:
    """Functions and constants, by the names that a file would give them."""

    path = None
    source_hash = files_hash = ""  # as `FileMembers` has them
    has_state = False

    def __init__(self, members: Mapping[str, Any], title: str) -> None:
        self.members, self.title = dict(members), title
        self.hashes = member_hashes(self.members)
        self.folder = Path.cwd()  # where relative paths start

    def note_state(self) -> None:
        """Record that a call was seen to change what it holds."""
        self.has_state = True

    def takes(self, key: str) -> bool:
        """Whether any of its functions has a parameter of this name."""
        for member in self.members.values():
            with suppress(TypeError, ValueError):
                if key in inspect.signature(member).parameters:
                    return True
        return False

    @functools.cached_property
    def pickled(self) -> bytes:
        try:
            return pickled_by_value(self.members)
        except Exception as error:  # an object's own __reduce__ may raise anything
            raise InputError(
                f"{self.title} cannot be sent to workers, for something that it uses: {error}."
                " Make that inside the function, or give workers=0"
            ) from None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"members": None, "pickled": self.pickled}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, members=pickle.loads(state["pickled"]))


def pickled_by_value(value: Any) -> bytes:
    """Pickle a value with what it uses of the user's modules, which a worker may lack."""
    with ExitStack() as undo:
        _Pickler(file := io.BytesIO(), undo).dump(value)
    return file.getvalue()


class _Pickler(cloudpickle.Pickler):
    """Has cloudpickle copy each of the user's modules that it meets, until `undo` ends."""

    def __init__(self, file: io.BytesIO, undo: ExitStack) -> None:
        super().__init__(file)
        self.undo = undo

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CACHED) and is_users(value.__wrapped__):  # it would go by name alone
            return _cached, (value.__wrapped__, value.cache_parameters())
        if is_users(value):
            home = value if isinstance(value, ModuleType) else sys.modules.get(value.__module__)
            if home and (getattr(home, "__file__", None) or "").endswith(".py") and is_users(home):
                self._copy(home)
        return super().reducer_override(value)

    def _copy(self, module: ModuleType) -> None:
        is_new = module.__name__ not in cloudpickle.list_registry_pickle_by_value()
        if is_new and module.__name__ in sys.modules:
            cloudpickle.register_pickle_by_value(module)
            self.undo.callback(cloudpickle.unregister_pickle_by_value, module)


def _cached(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    return functools.lru_cache(**options)(function)
