"""Compile a user's functions again, so that each `for` loop may hand its turns to a `scan`.

    for obs in y:                   def step(row):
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

ROLL, STEP, ROW = "_chainsweep_roll", "_chainsweep_step", "_chainsweep_row"
UNMOVABLE: tuple[type, ...] = (ast.Yield, ast.YieldFrom, ast.Await, ast.AnnAssign, ast.NamedExpr)
UNMOVABLE += (ast.Global, ast.Nonlocal, ast.Import, ast.ImportFrom, ast.ClassDef, ast.Match)


def _returns(body: list[ast.stmt]) -> list[ast.Return]:
    return [x for x in syntax.walk(body, syntax.SCOPES) if isinstance(x, ast.Return)]


def _can_roll(loop: ast.For) -> bool:
    inner = syntax.walk(loop.body, (ast.FunctionDef, ast.Lambda))
    own = syntax.walk(loop.body, (ast.For, ast.While))
    if any(isinstance(x, UNMOVABLE) for x in inner):
        return False
    changed, returns = {*syntax.written(loop), *syntax.appended(loop)}, _returns(loop.body)
    if len({*map(ast.unparse, returns)}) > 1 or (returns and loop.orelse):
        return False
    if {*syntax.names(returns)} & {*changed, *syntax.assigned([loop])}:
        return False
    counts = ast.unparse(loop.iter).startswith(("range(", "reversed(range("))
    is_fixed = counts or changed.isdisjoint(syntax.names([loop.iter]))
    return is_fixed and not any(isinstance(x, ast.Break) for x in own)


def _step_body(loop: ast.For) -> list[ast.stmt]:
    """The body, in which an array that the loop fills is only its rows near the present one.

    It returns True where the loop would return.
    """
    body = copy.deepcopy(loop.body)
    for leaving in _returns(body):
        leaving.value = ast.Constant(True)
    for name, axis, offsets in syntax.windows(loop):
        for node in syntax.subscripts(body, name):
            _, k = syntax.offset(node, syntax.counter(loop)) or (0, 0)
            if isinstance(node.slice, ast.Tuple):
                node.slice.elts[axis] = ast.Constant(k - offsets[0])
            else:
                node.slice = ast.Constant(k - offsets[0])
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
        if self.shared is None or self.shared & {*variables} or not (variables and _can_roll(loop)):
            return self.generic_visit(loop)
        carried, windows = syntax.carried(loop), [(*x[:2], [*x[2]]) for x in syntax.windows(loop)]
        plan = carried, [x for x in variables if x not in carried], syntax.appended(loop), windows
        name = f"{STEP}{loop.lineno}"  # which differs from those of the loops within
        text = f"def {name}({ROW}):\n nonlocal {', '.join(variables)}\n for _ in {ROW},: pass"
        step: Any = ast.parse(text).body[0]
        call: Any = ast.parse(f"{ROLL}(0, {name}, *{plan!r})", mode="eval").body
        for node in syntax.walk([step, call]):
            ast.copy_location(node, loop.iter)
        step.body[1].target, step.body[1].body = loop.target, _step_body(loop)
        self.generic_visit(step.body[1])
        call.args[0], loop.iter = loop.iter, call
        test = ast.parse(f"{name}.has_returned", mode="eval").body
        for node in ast.walk(test):
            ast.copy_location(node, call)
        ending = [ast.copy_location(ast.If(test, [x], []), x) for x in _returns(loop.body)[:1]]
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
