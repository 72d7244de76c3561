"""Compile copies of a user's functions, behind kernels that the loop can call."""

import functools
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import CellType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.extending import is_jitted
from numpy.typing import NDArray

from chainsweep.compiler.jit import kernel, specialise
from chainsweep.compiler.simd.fusion import FusingCompiler
from chainsweep.settings import digest
from chainsweep.usercode.calling.faults import blaming
from chainsweep.usercode.calling.function import Example, UserFunction
from chainsweep.usercode.calling.marshalling import lent, store
from chainsweep.usercode.compiling.fallback import CompileError
from chainsweep.usercode.hashing.values import state_of
from chainsweep.usercode.inspection.bytecode import enclosed, instructions
from chainsweep.usercode.inspection.introspection import reached, users_functions
from chainsweep.usercode.inspection.libraries import in_library, is_users

OPTIONS = {"error_model": "numpy", "nogil": True, "_nrt": True, "no_cpython_wrapper": True}
# Numba's messages, the most telling first, and what each means to a user.
REASONS = {
    r"Untyped global name '(\w+)'": "Numba cannot use {}",
    r"Unknown attribute '(\w+)'": "Numba does not know .{}",
    r"Use of unsupported (?:NumPy function|opcode) \W?([\w.]+)": "Numba does not support {}",
    r"Cannot determine Numba type of <class '([\w.]+)": "Numba cannot use a {}",
    r"reflected (list|set)": "Numba cannot use a {} from outside the function; make it an array",
    r"(?i)(can't unify return type)": "it returns a number on one line and an array on another",
    r"(?i)cannot unify .* for '([A-Za-z_]\w*)": "Numba needs {} to keep one type",
    r">>> (?!store|into)(\w+)\(": "Numba has no {} for these arguments",
    r">>> (store)\(": "its result has the wrong form",
    r"(?m)^(?!Failed in|No implementation|There are|None$|During)(\w.{0,150})": "{}",
}

_failures: dict[str, str] = {}
function: Any  # these two are filled in for each copy of the functions that use them
bridge: Any


@kernel
class Call(NamedTuple):
    """Each compiled function has a subclass. Its arguments are values, so a sweep compiles once."""

    arguments: tuple[Any, ...]
    running: NDArray[np.bool_]

    def into(self, out: Any, inputs: tuple[Any, ...]) -> None:
        self.running[0] = True
        bridge(out, lent(inputs + self.arguments))  # noqa: F821
        self.running[0] = False


def _bridge(out: Any, values: tuple[Any, ...]) -> None:
    store(out, function(*values))  # noqa: F821


def _invoke(call: Call, out: Any, inputs: tuple[Any, ...]) -> None:
    call.into(out, inputs)


class _Copier:
    """Swaps the user's functions and modules for compiled ones. The originals are left alone."""

    def __init__(self, code_hash: str) -> None:
        self.code_hash, self.copies = code_hash, dict[int, Any]()

    def __call__(self, value: Any) -> Any:
        value = value.py_func if is_jitted(value) and is_users(value.py_func) else value
        if isinstance(value, np.ndarray) and not value.flags.forc:
            return value.copy()  # only a contiguous constant can be cached
        if isinstance(value, type) or not is_users(value):
            return value
        if id(value) not in self.copies:
            (self._module if isinstance(value, ModuleType) else self._function)(value)
        return self.copies[id(value)]

    def _module(self, module: ModuleType) -> None:
        self.copies[id(module)] = copy = ModuleType(module.__name__.rpartition(".")[2])
        vars(copy)["__getattr__"] = lambda name: self(getattr(module, name))

    def _function(self, original: FunctionType) -> None:
        code, scope = original.__code__, {"__name__": __name__}
        cells = {name: CellType() for name in code.co_freevars}
        copy = FunctionType(code, scope, None, original.__defaults__, tuple(cells.values()))
        copy.__kwdefaults__ = original.__kwdefaults__
        # Machine code is linked by name, so other code must have another name.
        copy.__qualname__ = f"{code.co_name}_{self.code_hash}_{len(self.copies)}"
        options = OPTIONS | {"boundscheck": True, "pipeline_class": FusingCompiler}
        self.copies[id(original)] = numba.njit(**options)(copy)
        for step in instructions(code):
            if step.opname == "LOAD_GLOBAL" and step.argval in original.__globals__:
                scope[step.argval] = self(original.__globals__[step.argval])
        for name, value in enclosed(original).items():
            cells[name].cell_contents = self(value)


def _rebound(template: Any, code_hash: str, **names: Any) -> FunctionType:
    copy = FunctionType(template.__code__, globals() | names)
    copy.__qualname__ = f"{template.__name__}_{code_hash}"
    return copy


def _call_class(original: Any, code_hash: str, is_cached: bool) -> Any:
    """Numba's cache finds a class by its name in this module."""
    name = f"Call_{code_hash}"
    if name not in globals():
        inner = _rebound(_bridge, code_hash, function=_Copier(code_hash)(original))
        into = _rebound(Call.into, code_hash, bridge=numba.njit(**OPTIONS)(inner))
        members = {"into": into, "code_hash": code_hash if is_cached else None}
        globals()[name] = type(name, (Call,), {"__module__": __name__, **members})
    return globals()[name]


def compiled(plain: UserFunction, code: str | None, example: Example) -> Any:
    """Return a kernel that calls a function, or raise a `CompileError` that says why there is none.

    `code` is a hash of its source files; with None, the machine code is not cached on disk.
    `example` shows the types of its inputs and result. From Python, the kernel's `entry` runs
    compiled on such inputs, and its `into` runs as plain Python.
    """
    arguments, (out, inputs) = tuple(plain.keywords.values()), example()
    code_hash = digest([code, state_of([plain.function])])
    # A failure names a line, so it is no longer known once the lines have moved.
    functions = users_functions(reached([plain.function]))
    attempt = digest([code_hash, [list(each.__code__.co_lines()) for each in functions]])
    is_new = f"Call_{code_hash}" not in globals()
    with suppress(ValueError):  # a value that has no type, which compiling then names
        attempt += str(numba.typeof((arguments, out, inputs)))
    if attempt in _failures:
        raise CompileError(_failures[attempt])
    try:
        kind = _call_class(plain.function, code_hash, code is not None)
        call = kind(arguments, np.zeros(1, bool))
        invoke = specialise(_invoke, call, out, inputs)
    except Exception as error:  # Numba raises many kinds
        if is_new:
            globals().pop(f"Call_{code_hash}", None)
        _failures[attempt] = _reason(error)
        raise CompileError(_failures[attempt]) from None

    call.title, call.into = plain.title, plain.into
    call.entry = functools.partial(_enter, invoke, call)
    return call


def _enter(invoke: Callable[..., None], call: Call, out: Any, inputs: tuple[Any, ...]) -> None:
    with blaming(call):
        invoke(call, out, inputs)


def _reason(error: Exception) -> str:
    text = re.sub(r"\x1b\[\d*m", "", str(error))
    found = (
        meaning.format(match[1])
        for pattern, meaning in REASONS.items()
        if (match := re.search(pattern, text))
    )
    places = [
        f" ({Path(file).name}, line {line})"
        for file, line in re.findall(r'File "(.*)", line (\d+)', text)
        if not in_library(Path(file).resolve())
    ]
    return next(found, f"Numba raised {type(error).__name__}") + "".join(places[:1])
