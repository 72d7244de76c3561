"""Recompile a user's source so that it calls hooks, much as pytest rewrites `assert`.

Names and line numbers stay as they are, so the result can stand in for a function's own code.
"""

import ast
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from chainsweep.usercode.inspection.bytecode import code_hash, code_within
from chainsweep.usercode.inspection.introspection import users_functions
from chainsweep.usercode.inspection.syntax import UNREADABLE, source_of

PLACEHOLDER = "<hooks>"  # a constant, so that no name is added to the user's module
COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")

Place = tuple[str, int]  # of a function: its qualified name and its first line
Transform = Callable[[ast.Module, str], ast.Module]  # is also given the file's name


def hook(name: str, like: ast.AST, *arguments: Any) -> ast.expr:
    """A call of `hooks.name`, at the place of another node. An argument is a node or text."""
    given = [ast.Constant(each) if isinstance(each, str) else each for each in arguments]
    function = ast.Attribute(ast.Constant(PLACEHOLDER), name, ast.Load())
    call = ast.copy_location(ast.Call(function, given, []), like)
    ast.copy_location(function, like).end_lineno = call.lineno  # or its last line would be blamed
    function.end_col_offset = function.col_offset
    return call


class Rewriter(NamedTuple):
    transform: Transform
    hooks: ModuleType
    nested: bool  # whether the functions that some code defines get hooks too

    def rewrite(self, code: CodeType, source: bytes | None = None) -> CodeType:
        """A module's or a function's code with hooks, or unchanged if the source is not its own."""
        file = code.co_filename
        originals = _compiled(source or source_of(Path(file)), file, self.transform)

        def linked(value: Any, is_outermost: bool = False) -> Any:
            if not isinstance(value, CodeType):
                return self.hooks if type(value) is str and value == PLACEHOLDER else value
            if is_outermost or self.nested or value.co_name in COMPREHENSIONS:
                return value.replace(co_consts=tuple(map(linked, value.co_consts)))
            return originals[value]

        for hooked, plain in originals.items():
            if _place(plain) == _place(code) and code_hash(plain) == code_hash(code):
                return linked(hooked, is_outermost=True)
        return code


class Swap:
    """Gives the user's functions rewritten code, until `restore`."""

    def __init__(self, rewriter: Rewriter) -> None:
        self.rewritten = cache(rewriter.rewrite)
        self.originals: dict[FunctionType, CodeType] = {}

    def apply(self, values: Iterable[Any]) -> None:
        for function in users_functions(values):
            original = self.originals.setdefault(function, function.__code__)
            function.__code__ = self.rewritten(original)

    def copy(self, function: FunctionType) -> FunctionType:
        """A rewritten copy, for a function that Numba may compile meanwhile."""
        code, scope = self.rewritten(function.__code__), function.__globals__
        copy = FunctionType(code, scope, None, function.__defaults__, function.__closure__)
        copy.__kwdefaults__ = function.__kwdefaults__
        return copy

    def restore(self) -> None:
        for function, code in self.originals.items():
            function.__code__ = code


def _place(code: CodeType) -> Place:
    return code.co_qualname, code.co_firstlineno


def _by_place(module: CodeType) -> dict[Place, list[CodeType]]:
    """Several lambdas may share a line."""
    found = defaultdict(list)
    for code in code_within(module):
        found[_place(code)].append(code)
    return found


@lru_cache(maxsize=64)
def _compiled(source: bytes, file: str, transform: Transform) -> dict[CodeType, CodeType]:
    """Each rewritten code object of a file, with its original."""
    with suppress(*UNREADABLE), warnings.catch_warnings(action="ignore"):  # running it gives them
        tree = ast.fix_missing_locations(transform(ast.parse(source), Path(file).name))
        versions = (compile(each, file, "exec", dont_inherit=True) for each in (tree, source))
        hooked, plain = map(_by_place, versions)
        return {new: old for at in hooked for new, old in zip(hooked[at], plain[at], strict=True)}
    return {}
