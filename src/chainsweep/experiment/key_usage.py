"""Whether a user's code computes with a key, or opens it as a path.

`table: curve.dat` may be meant either way. A trial call cannot tell which, since it may return
before it reaches the key, so the source is read: `table[:, 1]` computes, `np.loadtxt(table)` opens.
"""

import ast
import re
from collections.abc import Callable, Iterator
from inspect import getsource
from pathlib import Path
from textwrap import dedent
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

if TYPE_CHECKING:
    from chainsweep.usercode.loading.code import Origin

Use = Literal["numbers", "path"]

_OPENS = re.compile(
    r"open.*|(load|read).*|.*(File|Path|read)|genfromtxt|from(file|regex)|memmap|str"
)
_BUILT_INS = {"abs", "enumerate", "float", "len", "max", "min", "sorted", "sum", "zip"}
_LIBRARIES = {"numpy", "scipy", "pandas", "math"}
_JOINS_PATHS = (ast.Add, ast.Div, ast.Mod)  # as in `folder / name`


def computes_with(origin: "Origin", key: str) -> bool:
    """Tell whether code treats an argument as numbers, and nowhere as a path."""
    modules = list(_all_modules(origin))
    code = _Code(modules)
    own = [node for module in modules for node in ast.walk(module) if _takes(node, key)]
    return {use for function in own for use in code.uses_of(key, function)} == {"numbers"}


def takes(origin: "Origin", key: str) -> bool:
    """Tell whether any function in a user's code has a parameter of this name."""
    if not isinstance(origin, Path):  # whose source may be lost, as at Python's prompt
        return origin.takes(key)
    return any(_takes(node, key) for module in _all_modules(origin) for node in ast.walk(module))


def _all_modules(origin: "Origin") -> Iterator[ast.Module]:
    for each in [origin] if isinstance(origin, Path) else filter(callable, origin.members.values()):
        yield from _modules(each, set())


def _modules(origin: Path | Callable[..., Any], seen: set[Path]) -> Iterator[ast.Module]:
    """Parse the code, and the modules that it imports from its own folder."""
    try:
        text = origin.read_bytes() if isinstance(origin, Path) else dedent(getsource(origin))
        module = ast.parse(text)
    except (OSError, SyntaxError, TypeError, ValueError):
        return  # loading the code says what is wrong with it
    yield module
    if isinstance(origin, Path):
        seen.add(origin)
        for _, imported in _imports(module):
            beside = origin.parent / f"{imported.replace('.', '/')}.py"
            if beside not in seen:
                yield from _modules(beside, seen)


def _imports(module: ast.Module) -> Iterator[tuple[str, str]]:
    """Yield each imported name, with the module that it comes from."""
    for node in ast.walk(module):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                yield alias.asname or alias.name, getattr(node, "module", None) or alias.name


def _takes(node: ast.AST, key: str) -> bool:
    if not isinstance(node, ast.FunctionDef | ast.Lambda):
        return False
    return any(each.arg == key for each in node.args.args + node.args.kwonlyargs)


class _Code:
    """Follows a value through assignments and calls of the user's own functions."""

    def __init__(self, modules: list[ast.Module]) -> None:
        nodes = [node for module in modules for node in ast.walk(module)]
        self.parents = {child: node for node in nodes for child in ast.iter_child_nodes(node)}
        self.functions = {node.name: node for node in nodes if isinstance(node, ast.FunctionDef)}
        self.numerical = {"np", *_LIBRARIES, *_BUILT_INS} | {
            name
            for module in modules
            for name, origin in _imports(module)
            if origin.partition(".")[0] in _LIBRARIES
        }
        self.followed: set[tuple[str, ast.AST, int]] = set()

    def uses_of(self, name: str, function: ast.AST, after: int = 0) -> Iterator[Use]:
        """Yield the uses of a variable from a line on, until it is given another value."""
        if (name, function, after) in self.followed:
            return
        self.followed.add((name, function, after))
        named = [n for n in ast.walk(function) if isinstance(n, ast.Name) and n.id == name]
        named = [node for node in named if node.lineno > after]
        stores = (node for node in named if isinstance(node.ctx, ast.Store))
        last = min((getattr(self.parents[n], "end_lineno", n.lineno) for n in stores), default=None)
        for node in named:
            if isinstance(node.ctx, ast.Load) and node.lineno <= (last or node.lineno):
                yield from self._uses(node, function)

    def _uses(self, value: ast.AST, function: ast.AST) -> Iterator[Use]:
        match parent := self.parents[value]:
            case ast.Attribute(attr=name):
                yield "path" if hasattr(str, name) or not hasattr(np.ndarray, name) else "numbers"
            case ast.Subscript(slice=index) if index is not value:
                if isinstance(index, ast.Slice):  # of a name, or of rows
                    yield from self._uses(parent, function)
                else:
                    yield "numbers"
            case ast.BinOp(op=operator) if isinstance(operator, _JOINS_PATHS):
                yield from self._uses(parent, function)
            case ast.Assign(targets=[ast.Name(id=alias)]):
                yield from self.uses_of(alias, function, parent.end_lineno or 0)
            case ast.Assign(targets=[ast.Tuple()]) | ast.For() | ast.comprehension():
                yield "numbers"
            case ast.BinOp() | ast.UnaryOp(op=ast.USub()) | ast.Starred():
                yield "numbers"
            case ast.Compare(ops=[ast.Lt() | ast.LtE() | ast.Gt() | ast.GtE(), *_]):
                yield "numbers"
            case ast.Tuple() if getattr(self.parents[parent], "arg", None) == "args":
                yield from self._uses(parent, function)  # as in `integrate.quad(..., args=(t,))`
            case ast.keyword(arg=keyword) if keyword:
                yield from self._passed(self.parents[parent], keyword)
            case ast.Call(args=arguments) if value in arguments:
                yield from self._passed(parent, arguments.index(value))

    def _passed(self, call: Any, place: int | str) -> Iterator[Use]:
        """Yield the uses that a call makes of the argument at a position, or with a keyword."""
        parts = ast.unparse(call.func).split(".")
        first, name = parts[0], parts[-1]
        if name in self.functions and (first == name or first not in self.numerical):
            callee = self.functions[name]
            names = [each.arg for each in callee.args.args if each.arg != "self"]
            for parameter in [place] if isinstance(place, str) else names[place : place + 1]:
                yield from self.uses_of(parameter, callee)
        elif _OPENS.fullmatch(name):
            yield "path"
        elif first in self.numerical or name == "dot":
            yield "numbers"
