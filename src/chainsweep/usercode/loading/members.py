"""What a user's code may define, the same given as Python objects, and their way to workers."""

import functools
import io
import pickle
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import cloudpickle
import numpy as np

from chainsweep.errors import InputError
from chainsweep.settings import unknown
from chainsweep.usercode.hashing.values import member_hashes
from chainsweep.usercode.inspection.introspection import input_names
from chainsweep.usercode.inspection.libraries import is_users

CACHED = type(functools.cache(len))
MAIN = ("log_density", "value_and_grad", "propose", "transition", "sample")  # all code has one


class Contract(NamedTuple):
    functions: dict[str, tuple[str, ...]]  # each with the inputs that come first
    constants: tuple[str, ...]

    @property
    def names(self) -> dict[str, tuple[str, ...]]:
        return self.functions | dict.fromkeys(self.constants, ())

    def gather(self, entry: dict[str, Any]) -> "Members":
        """Take from an entry what a file would define, and `name`, which may be a function."""
        main = [name for name in MAIN if name in self.functions]
        members = {
            name: entry.pop(name)
            for name in self.names
            if name in entry and (name in (*self.constants, *main) or callable(entry[name]))
        }
        for key in (key for key in entry if key != "name" and callable(entry[key])):
            raise InputError(unknown("function", key, self.names))
        if callable(given := entry.pop("name", None)):
            if (role := self._role(given, main)) in members:
                raise InputError(f"{role}: `name` is a function too, so leave out one of them")
            members[role] = given
        elif given is not None:
            raise InputError(
                f"name: functions cannot be added to {given!r:.40}. Leave `name` out, and give a"
                " `label` if you want one"
            )
        if not (role := next((name for name in main if name in members), "")):
            raise InputError(f"give `name`, or the function {' or '.join(main)}")
        if not callable(function := members[role]):
            raise InputError(f"{role}: expected a function, got {function!r:.40}")
        title = getattr(getattr(function, "func", function), "__name__", type(function).__name__)
        return Members(members, title if title.isidentifier() else role)

    def _role(self, function: Any, main: Sequence[str]) -> str:
        """Its name decides what a bare function is, or else its second input, as in `x, state`."""
        if (name := getattr(function, "__name__", "")) in main:
            return name
        second = input_names(function)[1:2]
        return next((at for at in main if self.functions[at][1:2] == second), main[0])


class Members:
    """Functions and constants, by the names that a file would give them."""

    path = None
    source_hash = files_hash = ""  # as `LoadedFile` has them
    has_state = False  # whether a call was seen to change what it holds

    def __init__(self, members: Mapping[str, Any], title: str) -> None:
        self.members, self.title = dict(members), title
        self.hashes = member_hashes(self.members)
        self.folder = Path.cwd()  # where relative paths start

    def takes(self, key: str) -> bool:
        """Whether any of its functions has a parameter of this name."""
        return any(key in input_names(member) for member in self.members.values())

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
        if isinstance(value, getattr(sys.modules.get("jax"), "Array", ())) and _is_wide(value):
            return _wide_jax_array, (np.asarray(value),)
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


def _is_wide(array: Any) -> bool:
    return str(array.dtype) in ("float64", "int64", "uint64", "complex128")


def _wide_jax_array(values: np.ndarray) -> Any:
    """JAX's own pickle would be cut to 32 bits in a worker, which lacks the user's settings."""
    import jax

    with jax.enable_x64(True):
        return jax.numpy.asarray(values)


def _cached(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    return functools.lru_cache(**options)(function)
