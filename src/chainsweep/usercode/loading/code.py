"""A user's file together with the keys of its entry: what a target and a sampler share."""

import inspect
import os
import pickle
import random
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import Any, Protocol, Self, runtime_checkable
from weakref import WeakKeyDictionary

import numpy as np

from chainsweep.errors import ChainError, InputError
from chainsweep.settings import (
    digest,
    has_long_integers,
    plain,
    to_array,
    to_number,
    unknown,
)
from chainsweep.usercode.calling.crashes import naming_crashes
from chainsweep.usercode.calling.faults import MisuseError
from chainsweep.usercode.calling.function import Example, UserFunction, alike, outcome
from chainsweep.usercode.calling.marshalling import read_only
from chainsweep.usercode.diagnosis.doubts import Doubt, Reader, doubts_about, expects_blanks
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
from chainsweep.usercode.inspection.syntax import meaning
from chainsweep.usercode.loading.contract import Contract
from chainsweep.usercode.loading.fingerprint import Fingerprint, sketch
from chainsweep.usercode.loading.loader import LoadedFile, load, refuse_unseeded_values
from chainsweep.usercode.loading.members import CACHED, Members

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


class UserCode:
    """A file, or the functions that one would define, with the keys of its entry.

    `reader` is any object that stands for one reading of an experiment. Entries with the same
    reader share one loading of the file. A worker loads the file when it first needs it.
    """

    drivers_members: bytes | None  # pickled, and set only on a worker

    def __init__(
        self,
        origin: Origin,
        contract: Contract,
        keys: Mapping[str, Any],
        reader: object = None,
    ) -> None:
        self.origin, self.contract = origin, contract
        self.path = origin.resolve() if isinstance(origin, Path) else None
        self.folder = self.path.parent if self.path else Path.cwd()  # where relative paths start
        self.title = origin.name if isinstance(origin, Path) else origin.title
        self.keys = {key: _as_argument(value) for key, value in keys.items()}
        self.data: DataFile | None = None
        if isinstance(self.keys.get("data"), DataFile):
            self.data = self.keys.pop("data")
        self.reader = reader if isinstance(reader, Reader) else None
        self.typed_keys = list(self.keys)  # as opposed to those taken from the data
        self.named: tuple[str, ...] = ()  # a model's parameters, which functions take by name
        self.reading = self.occasion = _readings.setdefault(reader or self, uuid.uuid4().hex)
        self.integers_confirmed = False
        self.remark = ""  # on its data, for when a function fails
        self.has_state = False  # whether its calls leave something behind, as a setter does
        self.uncompiled: dict[str, str] = {}  # the functions that run as plain Python, with why
        self.unfit: dict[str, str] = {}  # those of them that do compile, but then misbehave
        # A sweep settles these two: what runs' names call this code and its data, and those data.
        self.stored_name = ""
        self.expected: Fingerprint | None = None
        self.source_hash = self.files_hash = ""  # of its file, and of that with its modules
        if isinstance(origin, Members):
            self.hashes = origin.hashes
        else:
            self.loaded = load(origin.resolve(), contract.names, self.reading)
            refuse_unseeded_values(self.loaded, origin.resolve(), contract.names)
            self.hashes, self.files_hash = self.loaded.hashes, self.loaded.files_hash
            self.source_hash = meaning(self.loaded.sources[origin.resolve()])
        for function in users_functions(reached(self.members.values())):
            refuse_shared_state(function, self.title)
        # Its calls ignore floating-point errors, unless it is written to catch them.
        self.float_errors = np.geterr() if FLOAT_ERRORS & names_in(self.members.values()) else None

    def __getstate__(self) -> dict[str, Any]:
        state = {key: at for key, at in vars(self).items() if key not in ("loaded", "members")}
        if self.path and "drivers_members" not in state:
            state["drivers_members"] = self.loaded.pickled
        return state | {"inputs": self.inputs, "data": None, "reader": None}

    @cached_property
    def loaded(self) -> LoadedFile:
        """On a worker; the driver loads the file at once."""
        assert self.path
        loaded = load(self.path, self.contract.names, self.reading)
        if loaded.files_hash != self.files_hash:
            raise ChainError(
                f"{self.title}, or a module that it imports, changed during the sweep; run it again"
            )
        loaded.has_state |= self.has_state
        return loaded

    @cached_property
    def members(self) -> dict[str, Any]:
        """A worker that loads other values than the driver did takes the driver's.

        Another CPU may round `X.T @ X` otherwise, and a database may have changed meanwhile.
        """
        if isinstance(self.origin, Members):
            return self.origin.members
        if all(
            self.loaded.hashes.get(name, [""])[0] == at.held for name, at in self.hashes.items()
        ):
            return self.loaded.members
        if not self.drivers_members:
            raise ChainError(
                f"{self.title} holds other values here than where the sweep was planned, and those"
                " cannot be sent to workers, since something that it uses cannot be pickled"
            )
        return pickle.loads(self.drivers_members)

    def refuse_unsendable(self) -> None:
        """Raise an InputError now if workers could not be given it."""
        if isinstance(self.origin, Members):
            _ = self.origin.pickled

    @cached_property
    def inputs(self) -> dict[str, Inputs]:
        """What each member may read while it runs, as the driver found it."""
        keys = self.keys.values()
        return {name: Inputs.now(at.reads, keys, self.folder) for name, at in self.hashes.items()}

    @property
    def files_read(self) -> set[Path]:
        return {file for inputs in self.inputs.values() for file in inputs.files}

    def hash_of(self, names: Iterable[str]) -> str:
        """Hash some members, with all that they reach or read but the keys. "" if it has none.

        If that cannot be done, the hash is new at each reading, so that no run is reused.
        """
        known = sorted(self.hashes.keys() & set(names))
        parts = [[name, self.hashes[name].held, self.inputs[name].contents] for name in known]
        return digest([parts, self.reading * bool(self.why_rerun(known))]) if known else ""

    @property
    def digest(self) -> str:
        """The hash of all its members, and of the whole file, which may configure a library."""
        return digest([self.source_hash, self.hash_of(self.hashes)])

    def why_rerun(self, names: Iterable[str] | None = None) -> str:
        """A notice if some members, or any, cannot be hashed, and otherwise ""."""
        for name in self.hashes if names is None else names:
            if name in self.hashes and (cause := self.inputs[name].unknown):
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

    insist_on_same_files = insist_unchanged
    version = verbatim_digest = digest
    held = property(lambda self: sketch([]))

    def functions(self) -> list[str]:
        """Those of the contract that it defines. An array named `mean` is only the user's data."""
        return [name for name in self.contract.functions if callable(self.members.get(name))]

    @property
    def sources(self) -> list[Path]:
        """The Python files whose lines its messages may name, such as a script or a notebook's."""
        functions = users_functions(reached(self.members.values()))
        files = {Path(function.__code__.co_filename) for function in functions}
        return sorted(files.union(self.loaded.sources if self.path else ()))

    @property
    def settings(self) -> dict[str, Any]:
        """1 and 1.0 are one setting."""
        return {
            key: value + 0.0 if type(value) in (int, float) and abs(value) < 2**53 else plain(value)
            for key, value in self.keys.items()
        }

    @property
    def is_model(self) -> bool:
        return "log_density" in self.contract.functions

    def flag(self, name: str) -> bool:
        if not isinstance(value := self.members.get(name, False), bool | np.bool_):
            raise InputError(f"{self.title}: {name} must be True or False, got {value!r:.40}")
        return bool(value)

    def arguments(self, name: str, by_name: bool = False) -> dict[str, Any]:
        """The defaults of those that a function takes by name, which follow any other inputs."""
        by_name |= bool(self.named) and name not in POSITIONAL
        inputs = () if by_name else self.contract.functions.get(name, ())
        try:
            signature = inspect.signature(self.members[name])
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

    def take_data(self, wanted: Mapping[str, Any]) -> None:
        """Make keys of the data's entries that some arguments name. A typed key comes first."""
        if not self.data:
            return
        if "data" in wanted and "data" not in self.keys:
            self.keys["data"] = self.data.whole()
        for key, default in wanted.items():
            # Code that takes the whole table does not expect a column to replace a default.
            is_open = default is REQUIRED or "data" not in self.keys
            if is_open and key not in (*self.keys, *self._provided) and self.data.has(key):
                self.keys[key] = self.data.entry(key)

    @property
    def _provided(self) -> tuple[str, ...]:
        return ("dimension", *self.named, *["rng"] * bool(self.named))

    def insist_on_keys(self, name: str, wanted: Mapping[str, Any]) -> None:
        """Refuse a function's argument that has neither a key nor a default."""
        needs_rng = wanted.get("rng") is REQUIRED and "rng" not in self.keys
        if self.is_model and needs_rng and name not in DRAWING:
            raise InputError(f"{name} of {self.title} takes `rng`, {NO_RNG}")
        for key, default in wanted.items():
            if default is REQUIRED and key not in (*self.keys, *self._provided):
                hints = [f"{key}: this key is required by {name} of {self.title}"]
                hints += [f"it is none of the parameters ({', '.join(self.named)})"] * bool(
                    self.named
                )
                raise InputError("; ".join(hints + ([self.data.lacks(key)] if self.data else [])))

    def check_keys(self, others: Iterable[str] = ()) -> None:
        """Refuse a key that no function names, and then one that is needed but missing."""
        declares = ["parameters"] * (bool(self.named) and callable(self.members["parameters"]))
        wanted = {name: self.arguments(name) for name in (*self.functions(), *declares)}
        for arguments in sorted(wanted.values(), key=lambda arguments: "data" not in arguments):
            self.take_data(arguments)
        known = [key for each in wanted.values() for key in each if key not in self._provided]
        for key in self.typed_keys:
            if key not in known:
                raise InputError(f"{self.title}: {unknown('key', key, [*known, *others])}")
        for name, arguments in wanted.items():
            self.insist_on_keys(name, arguments)
        for key, value in self.keys.items():
            _refuse_object(key, value)
        if self.data and set(self.keys) <= {*self.typed_keys, "dimension"}:
            raise InputError(f"data: no function of {self.title} names it, or any of its entries")
        if not self.is_model and not expects_blanks(names_in(self.members.values())):
            blanks = (each for each in self.doubts() if each.kind == "blank")
            if blank := next(blanks, None):  # a model's are judged by what they do to its density
                raise InputError(blank.fault(blank.entries[0]))

    def function(self, name: str, dimension: int) -> UserFunction:
        given = {"dimension": dimension} | self.keys
        values = {key: given.get(key, default) for key, default in self.arguments(name).items()}
        keywords = {
            key: read_only(value) if isinstance(value, np.ndarray) else value
            for key, value in values.items()
        }
        reads_files = any(at.reads.reader for at in self.hashes.values())
        folder = str(self.folder) if self.path or reads_files else None
        title = f"{name} of {self.title}" if name != self.title else name
        function = self.members[name]
        if self.float_errors:
            function = np.errstate(**self.float_errors)(function)
        return UserFunction(title, function, keywords, folder, name in MAY_GIVE_NAN)

    def doubts(self) -> list[Doubt]:
        """What in its data may be the cause if a function fails."""
        return doubts_about(self.keys, self.reader) if self.reader else []

    def with_keys(self, keys: Mapping[str, Any]) -> Self:
        """A copy, whose functions may compile differently."""
        other = object.__new__(type(self))
        fresh = {"keys": {**self.keys, **keys}, "uncompiled": {}, "unfit": {}}
        vars(other).update(vars(self), **fresh)
        vars(other).pop("inputs", None)
        return other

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

    def confirm_integers(self, calls: Iterable[Callable[[], Any]]) -> None:
        """The same at a run's states, which may take other branches. One pass is enough."""
        if not self.integers_confirmed:
            self.check_integers(calls)
            self.integers_confirmed = True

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
        self.has_state |= before != state_of(roots, is_librarys_object)
        if self.path:
            self.loaded.has_state |= self.has_state  # so other keys get a loading of their own


@contextmanager
def on_trial(remark: str = "") -> Iterator[None]:
    """A breach of the contract is bad input. Any other exception fails only the runs it meets."""
    with suppress(ChainError):
        try:
            yield
        except MisuseError as error:
            raise InputError(f"{error}{remark}") from None


def try_twice(function: UserFunction, example: Example, is_log: bool = False) -> np.ndarray:
    first, second = (outcome(function.into, example) for _ in range(2))
    if not alike(first, second, is_log):
        raise MisuseError(
            f"{function.title} gives two results for one input: it must not use global variables"
            " that change, nor random numbers (np.random) other than those of an `rng` argument"
        )
    return first


def _global_generators() -> bytes:
    return pickle.dumps((np.random.get_state(), random.getstate()))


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
