"""A user's file together with the keys of its entry: what a target and a sampler share."""

import inspect
import os
import pickle
import random
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple, Protocol, Self, runtime_checkable
from weakref import WeakKeyDictionary

import numpy as np

from chainsweep.errors import ChainError, InputError
from chainsweep.settings import digest, has_long_integers, plain, to_array, to_number, unknown
from chainsweep.usercode.calling.crashes import naming_crashes
from chainsweep.usercode.calling.function import UserFunction
from chainsweep.usercode.calling.marshalling import read_only
from chainsweep.usercode.diagnosis.doubts import Doubt, Reader, doubts_about, remarks
from chainsweep.usercode.diagnosis.integers import checking_integers
from chainsweep.usercode.hashing.inputs import Inputs
from chainsweep.usercode.hashing.values import state_of
from chainsweep.usercode.inspection.introspection import (
    SHARED_RANDOMNESS,
    is_librarys_object,
    names_in,
    reached,
    refuse_shared_state,
    users_functions,
)
from chainsweep.usercode.loading.loader import LoadedFile, load_file
from chainsweep.usercode.loading.members import CACHED, Contract, Members

MAY_GIVE_NAN = ("log_density", "grad_log_density", "value_and_grad")
POSITIONAL = ("precision", "mean")  # even where a model's parameters are named
FLOAT_ERRORS = {"FloatingPointError", "RuntimeWarning", "Warning"}
DRAWING = ("start", "draw")
NO_RNG = (
    "which only `start` and `draw` are given: it must give one result for one point. Simulate from"
    " the stored draws afterwards"
)
REQUIRED = inspect.Parameter.empty

Origin = Path | Members
_readings: WeakKeyDictionary[Any, str] = WeakKeyDictionary()  # a random id for each reader


@runtime_checkable
class DataFile(Protocol):
    """The value of a `data` key, whose entries serve as further keys."""

    def has(self, name: str) -> bool: ...

    def entry(self, name: str) -> Any: ...

    def whole(self) -> Any:
        """What a function receives if it names `data` itself."""

    def lacks(self, name: str) -> str:
        """Say that there is no such entry."""


class CodeOnDisk(NamedTuple):
    """What `export` needs in order to find the files behind some code."""

    path: Path | None
    contract: Contract
    texts: tuple[str, ...]  # its keys' values that may be paths
    files_read: set[Path]
    why_rerun: str


@dataclass(frozen=True, eq=False)
class UserCode:
    """A file, or the functions that one would define, with the keys of its entry."""

    code: LoadedFile | Members
    contract: Contract
    keys: Mapping[str, Any]
    typed_keys: tuple[str, ...]  # as opposed to those taken from the data
    data: DataFile | None
    reader: Reader | None
    reading: str  # a random id for this reading of the experiment, shared by its workers
    # Its calls ignore floating-point errors. Code that catches them gets these settings instead.
    float_errors: Any
    named: tuple[str, ...] = ()  # a model's parameters, which functions take by name

    @classmethod
    def load(
        cls, origin: Origin, contract: Contract, keys: Mapping[str, Any], reader: object = None
    ) -> Self:
        """`reader` is any object that stands for one reading of an experiment."""
        reading = _readings.setdefault(reader, uuid.uuid4().hex) if reader else uuid.uuid4().hex
        code = load_file(origin, contract.names, reading) if isinstance(origin, Path) else origin
        for function in users_functions(reached(code.members.values())):
            refuse_shared_state(function, code.title)
        keys = {key: _as_argument(value) for key, value in keys.items()}
        data = keys.pop("data") if isinstance(keys.get("data"), DataFile) else None
        reader = reader if isinstance(reader, Reader) else None
        float_errors = np.geterr() if FLOAT_ERRORS & names_in(code.members.values()) else None
        return cls(code, contract, keys, tuple(keys), data, reader, reading, float_errors)

    def __getstate__(self) -> dict[str, Any]:
        found = {"inputs": self.inputs, "remark": self.remark}  # by the driver, for its workers
        return vars(self) | found | {"data": None, "reader": None}

    @property
    def title(self) -> str:
        return self.code.title

    @property
    def path(self) -> Path | None:
        return self.code.path

    @property
    def members(self) -> dict[str, Any]:
        return self.code.members

    def refuse_unsendable(self) -> None:
        """Raise an InputError now if workers could not be given it."""
        if isinstance(self.code, Members):
            _ = self.code.pickled

    @cached_property
    def inputs(self) -> dict[str, Inputs]:
        """What each member may read while it runs, as the driver found it."""
        keys = self.keys.values()
        return {
            name: Inputs.now(at.reads, keys, self.code.folder)
            for name, at in self.code.hashes.items()
        }

    @property
    def files_read(self) -> set[Path]:
        return {file for inputs in self.inputs.values() for file in inputs.files}

    @property
    def on_disk(self) -> CodeOnDisk:
        texts = tuple(value for value in self.keys.values() if isinstance(value, str))
        return CodeOnDisk(self.path, self.contract, texts, self.files_read, self.why_rerun())

    def hash_of(self, names: Iterable[str]) -> str:
        """Hash some members, with all that they reach or read but the keys. "" if it has none.

        If that cannot be done, the hash is new at each reading, so that no run is reused.
        """
        known = sorted(self.code.hashes.keys() & set(names))
        parts = [[name, self.code.hashes[name].held, self.inputs[name].contents] for name in known]
        return digest([parts, self.reading * bool(self.why_rerun(known))]) if known else ""

    @property
    def digest(self) -> str:
        """The hash of all its members, and of the whole file, which may configure a library."""
        return digest([self.code.source_hash, self.hash_of(self.code.hashes)])

    def why_rerun(self, names: Iterable[str] | None = None) -> str:
        """A notice if some members, or any, cannot be hashed, and otherwise ""."""
        for name in self.code.hashes if names is None else names:
            if name in self.code.hashes and (cause := self.inputs[name].unknown):
                return (
                    f"The runs of {self.title} are made again each time, since a change to"
                    f" {name} could go unseen: {cause}"
                )
        return ""

    def insist_unchanged(self) -> None:
        """Raise a ChainError unless this process has the code and inputs that were hashed."""
        _ = self.members
        if changes := [name for inputs in self.inputs.values() for name in inputs.changes()]:
            raise ChainError(
                f"{self.title} reads {changes[0]}, which changed during the sweep or is different"
                " on this worker; run it again"
            )

    def functions(self) -> list[str]:
        """Those of the contract that it defines. An array named `mean` is only the user's data."""
        return [name for name in self.contract.functions if callable(self.members.get(name))]

    @property
    def sources(self) -> list[Path]:
        """The Python files whose lines its messages may name, such as a script or a notebook's."""
        functions = users_functions(reached(self.members.values()))
        files = {Path(function.__code__.co_filename) for function in functions}
        return sorted(files | {self.path} if self.path else files)

    @cached_property
    def settings(self) -> dict[str, Any]:
        """1 and 1.0 are one setting."""
        return {
            key: value + 0.0 if type(value) in (int, float) and abs(value) < 2**53 else plain(value)
            for key, value in self.keys.items()
        }

    def value_of(self, key: str) -> Any:
        """A key, an entry of its data, or a default of its first function. None if it has none."""
        if key in self.keys:
            return self.keys[key]
        if self.data and (key == "data" or self.data.has(key)):
            return self.data.whole() if key == "data" else self.data.entry(key)
        default = self.arguments(self.functions()[0]).get(key)
        return None if default is REQUIRED else default

    def flag(self, name: str) -> bool:
        if not isinstance(value := self.members.get(name, False), bool | np.bool_):
            raise InputError(f"{self.title}: {name} must be True or False, got {value!r:.40}")
        return bool(value)

    def arguments(self, name: str, by_name: bool = False) -> dict[str, Any]:
        """The defaults of those that a function takes by name, which follow any other inputs."""
        by_name |= bool(self.named) and name not in POSITIONAL
        inputs = () if by_name else self.contract.functions.get(name, ())
        try:
            signature = inspect.signature(_undecorated(self.members[name]))
            given = signature.bind_partial(*inputs).arguments
        except (TypeError, ValueError):
            raise InputError(
                f"{self.title}: {name} must be a function that begins ({', '.join(inputs)})"
            ) from None
        return {
            key: item.default
            for key, item in signature.parameters.items()
            if key not in given and item.kind not in (item.VAR_POSITIONAL, item.VAR_KEYWORD)
        }

    def all_arguments(self) -> set[str]:
        """The names that any of its functions, or a function `parameters`, takes as keys."""
        names = [*self.functions(), *["parameters"] * callable(self.members.get("parameters"))]
        return {key for name in names for key in self.arguments(name, by_name=True)}

    def with_keys(self, keys: Mapping[str, Any]) -> Self:
        return replace(self, keys={**self.keys, **keys})

    def with_data(self, wanted: Mapping[str, Any]) -> Self:
        """A copy with keys for the data's entries that some arguments name, unless typed."""
        if not self.data:
            return self
        keys = dict(self.keys)
        if "data" in wanted and "data" not in keys:
            keys["data"] = self.data.whole()
        for key, default in wanted.items():
            # Code that takes the whole table does not expect a column to replace a default.
            is_open = default is REQUIRED or "data" not in keys
            if is_open and key not in (*keys, *self._provided) and self.data.has(key):
                keys[key] = self.data.entry(key)
        return self.with_keys(keys)

    @property
    def _provided(self) -> tuple[str, ...]:
        return ("dimension", *self.named, *["rng"] * bool(self.named))

    def insist_on_keys(self, name: str, wanted: Mapping[str, Any]) -> None:
        """Refuse a function's argument that has neither a key nor a default."""
        if wanted.get("rng") is REQUIRED and "rng" not in self.keys and name not in DRAWING:
            raise InputError(f"{name} of {self.title} takes `rng`, {NO_RNG}")
        for key, default in wanted.items():
            if default is REQUIRED and key not in (*self.keys, *self._provided):
                hints = [f"{key}: this key is required by {name} of {self.title}"]
                if self.named:
                    hints.append(f"it is none of the parameters ({', '.join(self.named)})")
                raise InputError("; ".join(hints + ([self.data.lacks(key)] if self.data else [])))

    def with_checked_keys(self, others: Iterable[str] = ()) -> Self:
        """Take from the data all that functions name; then refuse an unknown or a missing key.

        `others` are keys that the caller reads itself.
        """
        declares = ["parameters"] * (bool(self.named) and callable(self.members["parameters"]))
        wanted = {name: self.arguments(name) for name in (*self.functions(), *declares)}
        user = self
        for arguments in sorted(wanted.values(), key=lambda arguments: "data" not in arguments):
            user = user.with_data(arguments)
        known = [key for each in wanted.values() for key in each if key not in self._provided]
        known += others
        for key in self.typed_keys:
            if key not in known:
                raise InputError(f"{self.title}: {unknown('key', key, known)}")
        for name, arguments in wanted.items():
            user.insist_on_keys(name, arguments)
        for key, value in user.keys.items():
            _refuse_object(key, value)
        if self.data and set(user.keys) <= {*self.typed_keys, "dimension"}:
            raise InputError(f"data: no function of {self.title} names it, or any of its entries")
        return user

    def function(self, name: str, dimension: int) -> UserFunction:
        given = {"dimension": dimension, **self.keys}
        values = {key: given.get(key, default) for key, default in self.arguments(name).items()}
        keywords = {
            key: read_only(value) if isinstance(value, np.ndarray) else value
            for key, value in values.items()
        }
        reads_files = any(at.reads.reader or at.reads.unknown for at in self.code.hashes.values())
        folder = str(self.code.folder) if self.path or reads_files else None
        title = f"{name} of {self.title}" if name != self.title else name
        function = self.members[name]
        if self.float_errors:
            function = np.errstate(**self.float_errors)(function)
        return UserFunction(title, function, keywords, folder, name in MAY_GIVE_NAN)

    def doubts(self) -> list[Doubt]:
        """What in its data may be the cause if a function fails."""
        return doubts_about(self.keys, self.reader) if self.reader else []

    @cached_property
    def remark(self) -> str:
        """What to add about its data to the message of a function that fails."""
        return remarks([doubt for doubt in self.doubts() if doubt.entries])

    def _clear_caches(self) -> None:
        for value in reached(self.members.values()):
            if isinstance(value, CACHED):
                value.cache_clear()

    def check_integers(self, calls: Iterable[Callable[[], Any]]) -> None:
        """Make some calls of its functions, and raise a MisuseError at an overflow or rounding."""
        self._clear_caches()
        roots = self.members.values()
        with naming_crashes(self.title), np.errstate(all="ignore"), checking_integers(roots):
            for call in calls:
                with suppress(ChainError):
                    call()

    @contextmanager
    def rehearsal(self) -> Iterator[None]:
        """Watch trial calls, for whether they leave a state or use a global generator."""
        roots = self.members.values()
        self._clear_caches()  # which may hold answers from before a value changed
        before, generators = state_of(roots, is_librarys_object), _global_generators()
        with naming_crashes(self.title), np.errstate(all="ignore"):
            yield
        if generators != _global_generators():
            raise InputError(f"{self.title} uses the global np.random: {SHARED_RANDOMNESS}")
        if before != state_of(roots, is_librarys_object):
            self.code.has_state = True


def _global_generators() -> bytes:
    return pickle.dumps((np.random.get_state(), random.getstate()))


def _undecorated(function: Any) -> Any:
    """NumPyro's handlers hide the signature of a model that they decorate."""
    is_handler = type(function).__module__.startswith("numpyro.") and hasattr(function, "fn")
    return _undecorated(function.fn) if is_handler else function


def _refuse_object(key: str, value: Any) -> None:
    """A key is stored with each run, as JSON."""
    try:
        digest(None if isinstance(value, np.ndarray) else plain(value))
    except (TypeError, ValueError):
        raise InputError(
            f"{key}: expected numbers or text, got {value!r:.40}. A function may use any other"
            " object as a global variable"
        ) from None


def _as_argument(value: Any) -> Any:
    """Text such as "1/3" becomes a number, and a list of numbers an array."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Integral) and not isinstance(value, bool):
        return int(value)
    if not isinstance(value, np.ndarray | DataFile):
        with suppress(ValueError):
            if not isinstance(value, list | tuple):
                return to_number(value)
            floats, typed = to_array(value), np.array(value)
            return typed if has_long_integers(typed) else floats
    return value
