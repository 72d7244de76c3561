"""All that a user's functions can reach by name, and what they may not do with it."""

import bisect
import dis
import functools
import hashlib
import inspect
import random
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from chainsweep.errors import InputError
from chainsweep.usercode.inspection.libraries import in_library

PACKAGE = "_chainsweep_user_"  # users' modules live under this name and a number
GENERATORS = (np.random.RandomState, np.random.Generator, np.random.BitGenerator, random.Random)
MUTATORS = {"append", "extend", "insert", "add", "update", "setdefault", "pop", "remove", "clear"}
LAYOUT = {"NOP", "EXTENDED_ARG", "PUSH_NULL"}  # instructions that come and go with formatting
SHARED_RANDOMNESS = "runs would then depend on each other; draw from the `rng` argument alone"
SHARED_STATE = "runs would then depend on each other; a sampler keeps what changes in `state`"


def is_users(value: Any) -> bool:
    """Whether a function, module or class is the user's own, and not a library's."""
    if isinstance(value, FunctionType):
        return not in_library(value.__code__.co_filename)
    if isinstance(value, ModuleType):
        file = vars(value).get("__file__")
        return value.__name__.startswith(PACKAGE) or bool(file and not in_library(file))
    return isinstance(value, type) and value.__module__.startswith((PACKAGE, "__main__"))


class Step(NamedTuple):
    """An instruction, spelt alike in every version of Python."""

    opname: str
    argval: Any


def _steps(step: dis.Instruction) -> list[Step]:
    """Python 3.12 adds variants of LOAD_FAST, and 3.13 fuses two instructions on locals."""
    if kinds := re.findall("(?:LOAD|STORE)_FAST", step.opname):
        return list(map(Step, kinds, step.argval if len(kinds) > 1 else [step.argval]))
    return [] if step.opname == "EXTENDED_ARG" else [Step(step.opname, step.argval)]


@functools.lru_cache(maxsize=1024)
def instructions(code: CodeType) -> list[Step]:
    """Those of a function and of the functions defined inside it."""
    own = [step for written in dis.get_instructions(code) for step in _steps(written)]
    inner = (instructions(item) for item in code.co_consts if isinstance(item, CodeType))
    return own + [step for steps in inner for step in steps]


@functools.lru_cache(maxsize=1024)
def code_digest(code: CodeType) -> str:
    """Hash what compiled code does, leaving out its name, its docstring and its lines."""
    listing: Any = dis.Bytecode(code)
    steps = [step for step in listing if step.opname not in LAYOUT]
    position = functools.partial(bisect.bisect_left, [step.offset for step in steps])

    def operand(step: dis.Instruction) -> Any:
        if step.opcode in dis.hasconst:
            return _constant(code.co_consts[step.arg or 0])
        if step.opcode in dis.hasjrel:
            return position(step.argval)
        return step.argval if isinstance(step.argval, str) else step.arg

    # Python 3.11 calls `np.sum` as a method unless the same file or cell imports `np`.
    done = [(step.opname.replace("LOAD_METHOD", "LOAD_ATTR"), operand(step)) for step in steps]
    handlers = [[*map(position, entry[:3]), *entry[3:]] for entry in listing.exception_entries]
    kinds = code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)
    inputs = code.co_varnames, code.co_argcount, code.co_kwonlyargcount, kinds
    return hashlib.sha256(ascii((done, handlers, inputs)).encode()).hexdigest()


def _constant(value: Any) -> Any:
    if isinstance(value, CodeType):
        return code_digest(value)
    return sorted(map(ascii, value)) if isinstance(value, frozenset) else value


def enclosed(function: FunctionType) -> dict[str, Any]:
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not yet assigned
            values[name] = cell.cell_contents
    return values


def mentions(function: FunctionType, in_libraries: bool = True) -> Iterator[tuple[str, Any]]:
    """Yield each outside name, such as `np.random.rand`, with its value. Lazy imports are run.

    Without `in_libraries`, a name stops at the first module that is not the user's.
    """
    local, steps = enclosed(function), instructions(function.__code__)
    name, value, imported = "", None, None
    for at, step in enumerate(steps):
        kind, word = step.opname, step.argval
        if kind == "LOAD_GLOBAL":
            name, value = word, function.__globals__.get(word)
        elif kind in ("LOAD_DEREF", "LOAD_FAST"):
            name, value = word, local.get(word)
        elif kind in ("LOAD_ATTR", "LOAD_METHOD") and type(value) in (ModuleType, list, dict, set):
            enters = in_libraries or is_users(value)
            name, value = f"{name}.{word}", getattr(value, word, None) if enters else None
        elif kind == "IMPORT_NAME":
            level, members = steps[at - 2].argval, steps[at - 1].argval
            name, value = word, (imported := _import(function, word, members, level))
        elif kind == "IMPORT_FROM":
            name, value = word, getattr(imported, word, None)
        else:
            if kind in ("STORE_FAST", "STORE_DEREF") and "IMPORT" in steps[at - 1].opname:
                local[word] = value
            value = None
        if value is not None:
            yield name, value


def _import(function: Any, name: str, members: Any, level: int) -> ModuleType | None:
    with suppress(ImportError):  # the function may expect that
        return function.__builtins__["__import__"](name, function.__globals__, {}, members, level)
    return None


def reached(roots: Iterable[Any], parts: Callable[[Any], Iterable[Any]] | None = None) -> list[Any]:
    """The roots and every value that they lead to, in a fixed order."""
    values, seen = list(roots), set()
    for value in values:
        if type(value) in (float, int, str):
            continue
        if isinstance(value, tuple) or id(value) not in seen:
            seen.add(id(value))
            values.extend((parts or _parts)(value))
    return values


def is_object(value: Any) -> bool:
    """Whether a value is an instance that the user's code may give attributes to."""
    is_instance = is_users(type(value)) or isinstance(value, SimpleNamespace)
    return is_instance and not isinstance(value, tuple | list | dict)


def outside_objects(value: Any) -> Iterable[Any]:
    """For `reached`: go everywhere but into the attributes of an instance."""
    return [type(value)] if is_object(value) else _parts(value)


def outside_numba(value: Any) -> Iterable[Any]:
    """For `reached`: go everywhere but into a function that the user has Numba compile."""
    return () if callable(value) and hasattr(value, "py_func") else _parts(value)


def held_data(roots: Iterable[Any], in_objects: bool) -> list[Any]:
    """What the roots reach, less what differs between processes, such as `sys.argv`."""

    def parts(value: Any) -> Iterable[Any]:
        if isinstance(value, FunctionType) and is_users(value):
            named = [item for _, item in mentions(value, in_libraries=False)]
            return [*named, value.__defaults__, value.__kwdefaults__, vars(value)]
        if isinstance(value, dict):
            is_named = all(isinstance(key, str) for key in value)
            items = sorted(value.items()) if is_named else value.items()
            return [item for item in items if not str(item[0]).startswith("__")]
        if isinstance(value, set | frozenset):
            return sorted(value, key=repr)
        if isinstance(value, type) and is_users(value):
            return [dict(vars(value)), *value.__bases__]
        return _contents(value) or (_parts if in_objects else outside_objects)(value)

    return reached(roots, parts)


def _contents(value: Any) -> list[Any]:
    """The arrays or entries inside a table, a sparse matrix, or an array of records or objects."""
    if isinstance(value, np.ndarray):
        if value.dtype.names:
            return [value[name] for name in value.dtype.names]
        return value.ravel().tolist() if value.dtype.kind in "OT" else []
    package = type(value).__module__.partition(".")[0]
    if package == "pandas" and hasattr(type(value), "to_numpy"):
        columns = [column for _, column in value.items()] if np.ndim(value) == 2 else []
        return columns or [value.to_numpy()]
    if package == "scipy" and hasattr(type(value), "tocoo"):
        return [(entries := value.tocoo()).data, entries.row, entries.col]
    return []


def _parts(value: Any) -> Iterable[Any]:
    if isinstance(value, FunctionType) and is_users(value):
        named = [item for _, item in mentions(value)]
        return [*named, value.__defaults__, value.__kwdefaults__, vars(value)]
    if isinstance(value, tuple | list):
        return value
    if isinstance(value, dict):
        return value.items()
    if isinstance(value, functools.partial):
        return value.func, value.args, value.keywords
    if isinstance(value, MethodType):
        return value.__func__, value.__self__
    if isinstance(value, type):
        return [*vars(value).values(), *value.__bases__] if is_users(value) else ()
    if is_object(value):
        return type(value), getattr(value, "__dict__", None)
    if isinstance(value, property):
        return [value.fget]
    return [value.__wrapped__] if callable(value) and hasattr(value, "__wrapped__") else ()


def users_functions(values: Iterable[Any]) -> list[FunctionType]:
    return [value for value in values if isinstance(value, FunctionType) and is_users(value)]


def names_in(roots: Iterable[Any]) -> set[str]:
    """The global and attribute names in all the user's functions that the roots reach."""
    steps = (instructions(function.__code__) for function in users_functions(reached(roots)))
    kinds = ("LOAD_GLOBAL", "LOAD_ATTR", "LOAD_METHOD")
    return {step.argval for each in steps for step in each if step.opname in kinds}


def state_of(roots: Iterable[Any], in_objects: bool = True) -> str:
    """Hash the code and the values that the roots reach, as they are now."""
    state = hashlib.sha256()
    for value in reached(roots, None if in_objects else outside_objects):
        state.update(re.sub(rf" at 0x\w+|{PACKAGE}\d+", "", _describe(value)).encode())
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            state.update(value.tobytes())
    return state.hexdigest()


def _describe(value: Any) -> str:
    if isinstance(value, FunctionType) and is_users(value):
        return _describe(value.__code__)
    if isinstance(value, CodeType):
        return code_digest(value)
    if isinstance(value, np.ndarray):
        return f"{value.dtype}{value.shape}"
    if isinstance(value, tuple | list | dict):
        return f"{type(value)}{len(value)}{getattr(value, '_fields', '')}"
    if isinstance(value, set | frozenset):
        return repr(sorted(map(repr, value)))
    if is_object(value):  # its attributes are reached one by one
        return type(value).__name__
    if isinstance(value, np.random.Generator):
        return repr(value.bit_generator.state)
    return value.__name__ if isinstance(value, ModuleType) else repr(value)


def refuse_shared_state(function: FunctionType, title: str) -> None:
    where = f"{title}: {function.__name__}"
    for step in instructions(function.__code__):
        nonlocal_name = step.opname == "STORE_DEREF" and step.argval in enclosed(function)
        if nonlocal_name or step.opname in ("STORE_GLOBAL", "DELETE_GLOBAL"):
            raise InputError(f"{where} changes the global variable {step.argval}: {SHARED_STATE}")
    for name, value in mentions(function):
        owner = getattr(value, "__self__", value)
        if isinstance(owner, GENERATORS) or value is np.random.seed:
            raise InputError(f"{where} uses the global generator {name}: {SHARED_RANDOMNESS}")
        if isinstance(owner, list | dict | set) and getattr(value, "__name__", "") in MUTATORS:
            raise InputError(f"{where} changes a global variable with {name}: {SHARED_STATE}")
