"""Compile a user's functions again, so that each `for` loop may hand its turns to a `scan`.

    for obs in y:                   def step(row, near):
        m = F @ m + obs     ->          nonlocal m, obs
                                        for obs in (row,):
                                            m = F @ m + obs
                                    for obs in roll(y, step, plan):
                                        m = F @ m + obs

`rolling.py` has `roll`. The source is used only if it compiles to the very code that is running.
"""

import ast
import copy
import warnings
from collections.abc import Iterator
from types import CodeType
from typing import Any

from chainsweep.compiler.record import loop_syntax as syntax

ROLL, STEP = "_chainsweep_roll", "_chainsweep_step"
ROW, NEAR = "_chainsweep_row", "_chainsweep_near"


def _offsets(part: ast.expr, count: str | None) -> str:
    """An index that moves with the counter, as it would be if that were 0."""
    if isinstance(part, ast.Slice):
        bounds = part.lower, part.upper, part.step or ast.Constant(1)
        return f"({', '.join(_offsets(x, count) for x in bounds if x)})"
    for node in syntax.walk([part]):
        if isinstance(node, ast.Name) and node.id == count:
            node.id = "0"
    return ast.unparse(part)


def _expression(text: str, place: ast.AST) -> Any:
    found = ast.parse(text, mode="eval").body
    for node in ast.walk(found):
        ast.copy_location(node, place)
    return found


def _step_body(loop: ast.For, near: str) -> list[ast.stmt]:
    """The body, which asks `near` for the rows near the counter. See `windows.py`.

    It returns True where the loop would return.
    """
    body, count = copy.deepcopy(loop.body), syntax.counter(loop)
    filled = syntax.windows(loop, count)
    for leaving in syntax.returns(body):
        leaving.value = ast.Constant(True)
    for node in [x for x in syntax.walk(body) if isinstance(x, ast.Subscript)][::-1]:
        if (axis := syntax.moving_axis(node, count)) is None:
            continue
        parts, array = syntax.parts(node), ast.unparse(node.value)
        if array in filled:
            text = f"{near}.place({array!r}, {_offsets(parts[axis], count)})"
            parts[axis] = _expression(text, node)
        elif isinstance(parts[axis], ast.Slice) and isinstance(node.ctx, ast.Load):
            text = f"{near}.stretch({array}, {axis}, {count}, {_offsets(parts[axis], count)})"
            node.value, parts[axis] = _expression(text, node), ast.Slice()
        if not isinstance(node.slice, ast.Tuple):
            (node.slice,) = parts
    return body


class _Rewriter(ast.NodeTransformer):
    def __init__(self) -> None:
        self.shared: set[str] | None = None  # the global variables of the present function

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.ClassDef) -> ast.AST:
        outer, declared = self.shared, [x for x in ast.walk(node) if isinstance(x, ast.Global)]
        is_class = isinstance(node, ast.ClassDef)
        self.shared = None if is_class else {name for x in declared for name in x.names}
        self.generic_visit(node)
        self.shared = outer
        return node

    visit_ClassDef = visit_FunctionDef

    def visit_For(self, loop: ast.For) -> Any:
        variables = syntax.assigned([loop.target, *loop.body])
        is_local = self.shared is not None and self.shared.isdisjoint(variables)
        if not (is_local and variables) or syntax.obstacle(loop):
            return self.generic_visit(loop)
        carried, windows = syntax.carried(loop), syntax.windows(loop, syntax.counter(loop))
        plan = carried, [x for x in variables if x not in carried], syntax.appended(loop), windows
        name, near = f"{STEP}{loop.lineno}", f"{NEAR}{loop.lineno}"  # unlike those of inner loops
        head = f"def {name}({ROW}, {near}):\n nonlocal {', '.join(variables)}"
        step: Any = ast.parse(f"{head}\n for _ in {ROW},: pass").body[0]
        call = _expression(f"{ROLL}(0, {name}, *{plan!r})", loop.iter)
        for node in ast.walk(step):
            ast.copy_location(node, loop.iter)
        step.body[1].target, step.body[1].body = loop.target, _step_body(loop, near)
        self.generic_visit(step.body[1])
        call.args[0], loop.iter = loop.iter, call
        test, returns = _expression(f"{name}.has_returned", call), syntax.returns(loop.body)
        ending = [ast.copy_location(ast.If(test, [x], []), x) for x in returns[:1]]
        return [step, self.generic_visit(loop), *ending]


def _functions(tree: ast.Module, filename: str) -> Iterator[CodeType]:
    with warnings.catch_warnings(action="ignore"):
        waiting = [compile(ast.fix_missing_locations(tree), filename, "exec", dont_inherit=True)]
    while waiting:
        yield (code := waiting.pop())
        waiting += [x for x in code.co_consts if isinstance(x, CodeType) and STEP not in x.co_name]


def rewritten(filename: str) -> dict[CodeType, CodeType]:
    """The new code of each function of a file, by its old."""
    if (tree := syntax.parsed(filename)) is None:
        return {}
    try:
        old = list(_functions(tree, filename))
        new = list(_functions(_Rewriter().visit(tree), filename))
    except SyntaxError:
        return {}
    named = {(x.co_qualname, x.co_firstlineno, x.co_freevars): x for x in new}
    return {
        code: named.get((code.co_qualname, code.co_firstlineno, code.co_freevars), code)
        for code in old
        if code.co_name.isidentifier()
    }
