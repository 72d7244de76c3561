"""Read a Python loop from its source: what it carries, fills and appends to."""

import ast
import linecache
import re
from collections.abc import Iterable, Iterator, Sequence

SCOPES = (ast.FunctionDef, ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
UNMOVABLE: tuple[type, ...] = (ast.Yield, ast.YieldFrom, ast.Await, ast.AnnAssign, ast.NamedExpr)
UNMOVABLE += (ast.Global, ast.Nonlocal, ast.Import, ast.ImportFrom, ast.ClassDef, ast.Match)


def parsed(filename: str) -> ast.Module | None:
    linecache.checkcache(filename)
    try:
        return ast.parse("".join(linecache.getlines(filename)))
    except (SyntaxError, ValueError):
        return None


def walk(nodes: Iterable[ast.AST], stops: tuple[type, ...] = ()) -> Iterator[ast.AST]:
    """Some nodes and all within them, in order, but for what is within those of `stops`."""
    for node in nodes:
        yield node
        if not isinstance(node, stops):
            yield from walk(ast.iter_child_nodes(node), stops)


def names(nodes: Iterable[ast.AST]) -> list[str]:
    return [x.id for x in walk(nodes) if isinstance(x, ast.Name)]


def assigned(nodes: Iterable[ast.AST]) -> list[str]:
    """The variables that some statements bind."""
    found: dict[str, None] = {}
    for node in walk(nodes, SCOPES):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            found[node.id] = None
        elif isinstance(node, ast.FunctionDef):
            found[node.name] = None
    return list(found)


def _read_early(statements: Sequence[ast.stmt], known: set[str]) -> set[str]:
    """What may be read before it is assigned. It adds to `known` what is sure to be assigned."""
    early: set[str] = set()
    for node in statements:
        if isinstance(node, ast.If):
            sides = set(known), set(known)
            early |= {*names([node.test])} - known
            early |= _read_early(node.body, sides[0]) | _read_early(node.orelse, sides[1])
            known |= sides[0] & sides[1]
        elif isinstance(node, ast.For):
            early |= {*names([node.iter, *node.orelse])} - known
            early |= _read_early(node.body, known | {*assigned([node.target])})
        elif isinstance(node, ast.Try | ast.With):
            parts = [x for x in ast.iter_child_nodes(node) if x not in node.body]
            early |= _read_early(node.body, inner := set(known)) | ({*names(parts)} - known)
            known |= inner  # a handler assigns the same or leaves, or else there is a NameError
        elif isinstance(node, ast.Assign):
            read = [node.value, *(x for x in walk(node.targets) if isinstance(x, ast.Subscript))]
            early |= {*names(read)} - known
            known |= {*assigned(node.targets)}
        else:
            early |= {*names([node])} - known
    return early


def carried(loop: ast.For | ast.While) -> list[str]:
    """The variables that one turn of a loop assigns and the next may read."""
    early = _read_early(
        loop.body, {*assigned([loop.target])} if isinstance(loop, ast.For) else set()
    )
    return [name for name in assigned(loop.body) if name in early]


def written(loop: ast.For | ast.While) -> list[str]:
    """The arrays whose entries a loop assigns."""
    found: dict[str, None] = {}
    for node in walk(loop.body):
        if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store):
            found |= dict.fromkeys(names([node])[:1])
    return [name for name in found if name not in assigned(loop.body)]


def appended(loop: ast.For | ast.While) -> dict[str, int]:
    """The lists that a loop only appends to and reads the end of, and how far back it reads."""
    uses = [x.value for x in walk(loop.body) if isinstance(x, ast.Attribute) and x.attr == "append"]
    lists, found = [x.id for x in uses if isinstance(x, ast.Name)], {}
    for name in lists:
        reads = [
            ast.unparse(x.slice) for x in subscripts(loop.body, name) if type(x.ctx) is ast.Load
        ]
        backs = [int(x.strip("-:")) for x in reads if re.fullmatch(r"-[1-9]\d*:?", x)]
        if lists.count(name) + len(backs) == names(loop.body).count(name):
            found[name] = max(backs, default=0)
    return found


def counter(loop: ast.For) -> str | None:
    """The variable that may count the turns: the loop's only one, or its first."""
    first = loop.target.elts[0] if isinstance(loop.target, ast.Tuple) else loop.target
    nodes = list(walk(loop.body))
    bound = [x.id for x in nodes if isinstance(x, ast.Name) and not isinstance(x.ctx, ast.Load)]
    bound += [x.arg for x in nodes if isinstance(x, ast.arg)]
    return first.id if isinstance(first, ast.Name) and first.id not in bound else None


def subscripts(statements: Sequence[ast.stmt], name: str) -> list[ast.Subscript]:
    found = [x for x in walk(statements) if isinstance(x, ast.Subscript)]
    return [x for x in found if isinstance(x.value, ast.Name) and x.value.id == name]


def parts(node: ast.Subscript) -> list[ast.expr]:
    return node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]


def _follows(part: ast.expr | None, count: str | None) -> bool:
    """Whether an index is the counter plus something, or a slice between two such."""
    match part:
        case ast.Slice(lower, upper, step):
            has_fixed_step = step is None or count not in names([step])
            return _follows(lower, count) and _follows(upper, count) and has_fixed_step
        case ast.BinOp(left, ast.Add() | ast.Sub(), right) if count not in names([right]):
            return _follows(left, count)
        case ast.BinOp(left, ast.Add(), right) if count not in names([left]):
            return _follows(right, count)
    return isinstance(part, ast.Name) and part.id == count


def moving_axis(node: ast.Subscript, count: str | None) -> int | None:
    """The axis along which an index moves with the counter."""
    for axis, part in enumerate(parts(node)):
        if _follows(part, count):
            return axis
        if ast.unparse(part).endswith(("None", "...", "newaxis")):
            break
    return None


def windows(loop: ast.For | ast.While, count: str | None) -> dict[str, int]:
    """The arrays that a loop fills as it goes and meets only near its counter, with their axes."""
    found = {}
    for name in written(loop):
        axes = [moving_axis(node, count) for node in subscripts(loop.body, name)]
        if axes and axes[0] is not None and axes.count(axes[0]) == names(loop.body).count(name):
            found[name] = axes[0]
    return found


def returns(body: list[ast.stmt]) -> list[ast.Return]:
    return [x for x in walk(body, SCOPES) if isinstance(x, ast.Return)]


def obstacle(loop: ast.For | ast.While) -> str | None:
    """What in a loop's source keeps it from being rolled."""
    if isinstance(loop, ast.While):
        return "only a `for` loop can be recorded once"
    if any(isinstance(x, ast.Break) for x in walk(loop.body, (ast.For, ast.While))):
        return "it has a `break`"
    for node in walk(loop.body, (ast.FunctionDef, ast.Lambda)):
        if isinstance(node, UNMOVABLE):
            return f"it has `{ast.unparse(node).splitlines()[0]:.40}`"
    changed, ends = {*written(loop), *appended(loop)}, returns(loop.body)
    if len({*map(ast.unparse, ends)}) > 1 or (ends and loop.orelse):
        return "it can end in several ways"
    if {*names(ends)} & {*changed, *assigned([loop])}:
        return "it returns what it computes"
    counts = ast.unparse(loop.iter).startswith(("range(", "reversed(range("))
    if not (counts or changed.isdisjoint(names([loop.iter]))):
        return "it changes what it runs over"
    return None
