"""Read a Python loop from its source: what it carries, and the `scan` that it amounts to."""

import ast
import linecache
import re
from collections.abc import Iterable, Iterator, Sequence
from types import CodeType
from typing import NamedTuple

SCOPES = (ast.FunctionDef, ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
RETURNS = "The step returns the next carry and an output, and the outputs are stacked"


class FilledArray(NamedTuple):
    """An array that a loop fills as it goes, and meets only as `name[t + k]` for some k."""

    name: str
    axis: int
    offsets: range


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
        backs = [int(x[1:]) for x in reads if re.fullmatch(r"-[1-9]\d*", x)]
        if lists.count(name) + len(backs) == names(loop.body).count(name):
            found[name] = max(backs, default=0)
    return found


def counter(loop: ast.For) -> str | None:
    """The variable that may count the turns: the loop's only one, or its first."""
    first = loop.target.elts[0] if isinstance(loop.target, ast.Tuple) else loop.target
    return first.id if isinstance(first, ast.Name) and first.id not in assigned(loop.body) else None


def subscripts(statements: Sequence[ast.stmt], name: str) -> list[ast.Subscript]:
    found = [x for x in walk(statements) if isinstance(x, ast.Subscript)]
    return [x for x in found if isinstance(x.value, ast.Name) and x.value.id == name]


def offset(node: ast.Subscript, count: str | None) -> tuple[int, int] | None:
    """The axis and the k of an index `count + k`."""
    for axis, part in enumerate(
        node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
    ):
        match part:
            case ast.Name(name) if name == count:
                return axis, 0
            case ast.BinOp(ast.Name(name), ast.Add() | ast.Sub(), ast.Constant(int(k))):
                if name == count:
                    return axis, k if isinstance(part.op, ast.Add) else -k
            case ast.Constant(value) if value in (None, ...):
                break
    return None


def windows(loop: ast.For) -> list[FilledArray]:
    found = []
    for name in written(loop):
        places = [x for node in subscripts(loop.body, name) if (x := offset(node, counter(loop)))]
        if len(places) == names(loop.body).count(name) and len({axis for axis, _ in places}) == 1:
            found.append(FilledArray(name, places[0][0], range(min(places)[1], max(places)[1] + 1)))
    return found


def _sketch(loop: ast.For | ast.While) -> str:
    """The `scan` to write in a loop's place."""
    filled = [x.name for x in windows(loop)] if isinstance(loop, ast.For) else []
    outputs = [*filled, *appended(loop)]
    ends = [f"{name}_last" for name, back in appended(loop).items() if back]
    state = ", ".join([*carried(loop), *ends, *(x for x in written(loop) if x not in filled)])
    carry = f"({state})" if "," in state else state or "None"
    row, inputs = "_", "None, length=STEPS"
    if isinstance(loop, ast.For):
        row, inputs = ast.unparse(loop.target), ast.unparse(loop.iter)
        match loop.iter:
            case ast.Call(ast.Name("zip"), parts):
                inputs = f"({', '.join(map(ast.unparse, parts))})"
            case ast.Call(ast.Name("enumerate"), [rows]):
                inputs = f"(range(len({ast.unparse(rows)})), {ast.unparse(rows)})"
    output = ", ".join(f"{name}_now" for name in outputs)
    output, kept = (f"({x})" if "," in x else x for x in (output, ", ".join(outputs)))
    lines = [
        f"def step({'carry' if ',' in state else state or '_'}, {'row' if ',' in row else row}):",
        *[f"    {state} = carry"] * ("," in state),
        *[f"    {row} = row"] * ("," in row),
        "    ...  # the body of the loop",
        f"    return {carry}, {output or None}",
        f"{carry if state else '_'}, {kept or '_'} = chainsweep.scan(step, {carry}, {inputs})",
    ]
    return "".join(f"\n    {line}" for line in lines)


def _only_adds(loop: ast.For | ast.While) -> bool:
    """Whether a loop carries nothing but sums, as one over subjects does."""
    added = [x.target for x in walk(loop.body) if isinstance(x, ast.AugAssign)]
    return all(names(added).count(x) == names(loop.body).count(x) for x in carried(loop))


def long_loop(lines: Sequence[tuple[CodeType, int]]) -> tuple[str, str] | None:
    """The place of the loop around some running lines, outermost first, and what to write."""
    loops = [
        (code.co_filename, node)
        for code, line in lines
        for node in walk(filter(None, [parsed(code.co_filename)]))
        if isinstance(node, ast.For | ast.While)
        and code.co_firstlineno <= node.lineno <= line <= (node.end_lineno or 0)
    ]
    if not loops:
        return None
    filename, loop = min(loops, key=lambda pair: _only_adds(pair[1]) and not written(pair[1]))
    head = ast.unparse(loop).partition(":\n")[0]
    advice = f"the loop `{head}` is unrolled. A scan stays a loop:{_sketch(loop)}\n{RETURNS}"
    return f"{filename}, line {loop.lineno}", advice
