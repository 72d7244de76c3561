"""Compile a user's source so that its arithmetic calls hooks, much as pytest rewrites `assert`.

    a * b           hooks.operate("mul", a, b)
    a[i] = b        hooks.into(a)[i] = b
    a[i] += b       hooks.update(a, i, "iadd", b)
    f(a)            hooks.callee(f)(a)

Names and line numbers stay as they are, so the result can stand in for a function's own code.
"""

import ast
import copy
import linecache
import warnings
from collections import defaultdict
from functools import lru_cache
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from chainsweep.usercode.inspection.bytecode import code_hash, code_within
from chainsweep.usercode.inspection.file_tracking import watching

OPERATORS = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Pow: "pow", ast.MatMult: "matmul"}
UPDATES = OPERATORS | {ast.Div: "truediv"}
PLACEHOLDER = "<hooks>"  # a constant, so that no name is added to the user's module
COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")

Place = tuple[str, int]  # of a function: its qualified name and its first line


def _hook(name: str, like: ast.AST, *arguments: Any) -> ast.expr:
    given = [ast.Constant(each) if isinstance(each, str) else each for each in arguments]
    function = ast.Attribute(ast.Constant(PLACEHOLDER), name, ast.Load())
    call = ast.copy_location(ast.Call(function, given, []), like)
    ast.copy_location(function, like).end_lineno = call.lineno  # or its last line would be blamed
    function.end_col_offset = function.col_offset
    return call


class _Rewriter(ast.NodeTransformer):
    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        name = OPERATORS.get(type(node.op))
        return _hook("operate", node, name, node.left, node.right) if name else node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        self.generic_visit(node)
        negates = isinstance(node.op, ast.USub) and not isinstance(node.operand, ast.Constant)
        return _hook("operate", node, "neg", node.operand) if negates else node

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        node.func = _hook("callee", node, node.func)
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Store):
            node.value = _hook("into", node, node.value)
        return node

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.stmt:
        read: Any = copy.copy(node.target)
        read.ctx = ast.Load()
        read, node.value = self.visit(read), self.visit(node.value)
        if not (name := UPDATES.get(type(node.op))):
            return node
        if isinstance(read, ast.Subscript):
            call = _hook("update", node, read.value, read.slice, f"i{name}", node.value)
            return ast.copy_location(ast.Expr(call), node)
        result = _hook("operate", node, f"i{name}", read, node.value)
        return ast.copy_location(ast.Assign([node.target], result), node)

    def visit_MatchValue(self, node: ast.MatchValue) -> ast.pattern:
        return node  # a pattern cannot hold a call


def _place(code: CodeType) -> Place:
    return code.co_qualname, code.co_firstlineno


def _by_place(module: CodeType) -> dict[Place, list[CodeType]]:
    """Several lambdas may share a line."""
    found = defaultdict(list)
    for code in code_within(module):
        found[_place(code)].append(code)
    return found


@lru_cache(maxsize=64)
def _compiled(source: bytes | str, file: str) -> dict[CodeType, CodeType]:
    """Each rewritten code object of a file, with its original."""
    try:
        with warnings.catch_warnings(action="ignore"):  # running it gives them
            tree = ast.fix_missing_locations(_Rewriter().visit(ast.parse(source)))
            versions = (compile(each, file, "exec", dont_inherit=True) for each in (tree, source))
            hooked, plain = map(_by_place, versions)
        return {new: old for at in hooked for new, old in zip(hooked[at], plain[at], strict=True)}
    except (SyntaxError, ValueError, RecursionError):  # a very long sum is a deep tree
        return {}


def rewritten(code: CodeType, source: bytes | str, hooks: ModuleType, nested: bool) -> CodeType:
    """A module's or a function's code with hooks, or unchanged if the source is not its own.

    Unless `nested`, the functions that it defines have no hooks.
    """
    originals = _compiled(source, code.co_filename)

    def linked(value: Any, is_outermost: bool = False) -> Any:
        if not isinstance(value, CodeType):
            return hooks if type(value) is str and value == PLACEHOLDER else value
        if is_outermost or nested or value.co_name in COMPREHENSIONS:
            return value.replace(co_consts=tuple(map(linked, value.co_consts)))
        return originals[value]

    for hooked, plain in originals.items():
        if _place(plain) == _place(code) and code_hash(plain) == code_hash(code):
            return linked(hooked, is_outermost=True)
    return code


def rewritten_function(code: CodeType, hooks: ModuleType, nested: bool) -> CodeType:
    """A notebook's cell has a file's name, but only `linecache` has its text."""
    file = Path(code.co_filename)
    with watching():  # or the source would be taken for data that the code reads
        source = file.read_bytes() if file.is_file() else "".join(linecache.getlines(str(file)))
    return rewritten(code, source, hooks, nested)
