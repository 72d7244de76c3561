"""What a function's bytecode does, and which outside values it uses."""

import bisect
import dis
import functools
import hashlib
import inspect
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

LAYOUT = {"NOP", "EXTENDED_ARG", "PUSH_NULL"}  # instructions that come and go with formatting
GLOBAL = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS")
LOCAL = ("LOAD_FAST", "LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF")
ATTRIBUTE = ("LOAD_ATTR", "LOAD_METHOD")
# These look names up in their caller's globals, as `table.query("site == @site")` does.
EVALUATORS = {"query", "eval", "evaluate", "dmatrix", "dmatrices", "from_formula", "model_matrix"}
# The end of `os.environ["X"]`, `os.getenv("X")` or `os.environ.get("X", default)`.
LITERAL_LOOKUP = re.compile(
    r"(LOAD_(ATTR|METHOD) )?LOAD_CONST "
    r"(BINARY_SUBSCR|(LOAD_(CONST|SMALL_INT|GLOBAL|FAST|DEREF) )?(PRE)?CALL)"
)


class EnvironmentVariable(NamedTuple):
    """One that a function reads by a literal name."""

    name: str


class Step(NamedTuple):
    """An instruction, spelt alike in every version of Python."""

    opname: str
    argval: Any
    start: Any  # the line and column at which its expression begins


def _steps(step: dis.Instruction) -> list[Step]:
    """Python 3.12 adds variants of LOAD_FAST, and 3.13 fuses two instructions on locals."""
    start = step.positions and (step.positions.lineno, step.positions.col_offset)
    if kinds := re.findall("(?:LOAD|STORE)_FAST", step.opname):
        names = step.argval if len(kinds) > 1 else [step.argval]
        return [Step(kind, name, start) for kind, name in zip(kinds, names, strict=True)]
    opname = "BINARY_SUBSCR" if step.argrepr == "[]" else step.opname  # 3.14's is a BINARY_OP
    return [] if opname in LAYOUT else [Step(opname, step.argval, start)]


@functools.lru_cache(maxsize=1024)
def instructions(code: CodeType) -> list[Step]:
    """Those of a function and of the functions defined inside it."""
    written = (each for inner in code_within(code) for each in dis.get_instructions(inner))
    return [step for each in written for step in _steps(each)]


@functools.lru_cache(maxsize=1024)
def code_hash(code: CodeType) -> str:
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
        return code_hash(value)
    return sorted(map(ascii, value)) if isinstance(value, frozenset) else value


def code_within(code: CodeType) -> Iterator[CodeType]:
    """It, and that of every function that it defines."""
    yield code
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from code_within(inner)


def enclosed(function: FunctionType) -> dict[str, Any]:
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not yet assigned
            values[name] = cell.cell_contents
    return values


def mentions(function: Any) -> Iterator[tuple[str, Any]]:
    """Yield each outside name in full, such as `np.random.rand`, with its value.

    A module is yielded only where it is used as a value, as in `getattr(module, name)`. Imports
    inside the function are run. Words in a text count too, if one of `EVALUATORS` may be given it.
    """
    local, steps = enclosed(function), instructions(function.__code__)
    name, value, imported = "", None, None
    for at, (kind, word, _) in enumerate(steps):
        if kind in ATTRIBUTE and _has_names(value) and hasattr(value, word):
            name, value = f"{name}.{word}", getattr(value, word)
            continue
        if value is not None:
            is_lookup = value is os.environ or value is os.getenv
            variable = is_lookup and _variable(steps[at : at + 4])
            yield (f"${variable.name}", variable) if variable else (name, value)
        name, value = word, None
        if kind in GLOBAL:
            value = function.__globals__.get(word, function.__builtins__.get(word))
        elif kind in LOCAL:
            value = local.get(word)
        elif kind == "IMPORT_NAME":
            found = imported = _import(function, word, steps[at - 1].argval, steps[at - 2].argval)
        elif kind == "IMPORT_FROM":
            found = getattr(imported, word, None)
            if steps[at + 1].opname == "SWAP":  # on the way down `import a.b.c as d`
                imported = found
        elif kind.startswith("STORE") and "IMPORT" in steps[at - 1].opname and found is not None:
            local[word] = found
    if EVALUATORS & {step.argval for step in steps if step.opname in GLOBAL + ATTRIBUTE}:
        texts = [step.argval for step in steps if step.opname == "LOAD_CONST"]
        texts += [function.__globals__.get(at.argval) for at in steps if at.opname in GLOBAL]
        words = re.findall(r"\w+", " ".join(text for text in texts if isinstance(text, str)))
        known = function.__globals__
        yield from ((word, known[word]) for word in words if word in known)


def _has_names(value: Any) -> bool:
    """A container's methods are named too, so that `results.append` can be refused."""
    return isinstance(value, ModuleType) or type(value) in (list, dict, set)


def _variable(following: list[Step]) -> EnvironmentVariable | None:
    if LITERAL_LOOKUP.match(" ".join(step.opname for step in following)):
        name = next(step.argval for step in following if step.opname == "LOAD_CONST")
        return EnvironmentVariable(str(name))
    return None


def _import(function: Any, name: str, members: Any, level: int) -> ModuleType | None:
    with suppress(ImportError):  # the function may expect that
        return function.__builtins__["__import__"](name, function.__globals__, {}, members, level)
    return None
