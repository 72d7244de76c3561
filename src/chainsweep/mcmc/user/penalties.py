"""Whether a user's code answers with a penalty, such as -1e10, in place of a density.

If no chain ever leaves the penalty, values cannot tell it from a constant that is added to the
density. The code can: a penalty is a huge round term on one side of a choice, that side is taken,
and another side has no such term.
"""

import ast
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from chainsweep.errors import ChainError
from chainsweep.mcmc.user.marshalling import read_only
from chainsweep.mcmc.user.syntax import parsed_file
from chainsweep.settings import Floats

LEAST_PENALTY = 99_999
ALWAYS_ROUND = 1e20  # as the largest float is
LIMITERS = {"max", "maximum", "fmax", "min", "minimum", "fmin", "clip", "nan_to_num"}
ZERO = ast.Constant(0)


class Side(NamedTuple):
    """One outcome of a choice. It is taken if its line runs and any `test` holds there."""

    line: int
    value: ast.expr
    others: list[ast.expr]
    test: ast.expr | None = None


def penalty_place(
    function: Callable[[Floats], Any], x: Floats, lp: float, sources: Iterable[Path]
) -> str:
    """Where the log density `lp` at x gets a penalty, as in " (a.py, line 8)". Empty if nowhere."""
    if lp > -LEAST_PENALTY / 2:
        return ""
    sides, places = defaultdict(list), []
    for file in sources:
        for side in _sides(parsed_file(file)):
            sides[str(file), side.line].append(side)

    def watch(frame: FrameType, event: str, _: Any) -> Any:
        file = frame.f_code.co_filename
        for side in sides.get((file, frame.f_lineno), ()) if event == "line" else ():
            size = _size(side.value, frame)
            if (
                LEAST_PENALTY <= size <= -2 * lp
                and any(_size(other, frame) < size / 10 for other in side.others)
                and (side.test is None or np.any(_evaluated(side.test, frame)))
            ):
                places.append(f" ({Path(file).name}, line {side.line})")
        return None if places else watch

    previous = sys.gettrace()
    with np.errstate(all="ignore"), suppress(ChainError):
        sys.settrace(watch)
        try:
            function(read_only(x.copy()))
        finally:
            sys.settrace(previous)
    return places[0] if places else ""


def _sides(tree: ast.Module) -> Iterator[Side]:
    for node in ast.walk(tree):
        match node:
            case ast.FunctionDef():
                yield from _statement_sides(node)
            case (
                ast.IfExp(test=test, body=one, orelse=other)
                | ast.Call(func=ast.Attribute(attr="where"), args=[test, one, other])
            ):
                yield Side(node.lineno, one, [other], test)
                yield Side(node.lineno, other, [one], _equal(test, ZERO))
            case ast.Call() if _name(node.func) in LIMITERS:
                for value in *node.args, *(keyword.value for keyword in node.keywords):
                    yield Side(node.lineno, value, [ZERO], _equal(node, value))
            case ast.BinOp(ast.Compare() as test, ast.Mult(), value) | ast.BinOp(
                value, ast.Mult(), ast.Compare() as test
            ):
                yield Side(node.lineno, value, [ZERO], test)


def _statement_sides(function: ast.FunctionDef) -> Iterator[Side]:
    """Its returns are the sides of one choice, and so are its assignments to one name."""
    nodes = list(ast.walk(function))
    branches = [node for node in nodes if isinstance(node, ast.If | ast.ExceptHandler)]
    guarded = {id(at) for node in branches for at in (*node.body, *getattr(node, "orelse", ()))}
    inline = {node.lineno: node.test for node in branches if isinstance(node, ast.If)}
    rivals: dict[str, list[tuple[ast.stmt, ast.expr]]] = defaultdict(list)
    for node in nodes:
        if isinstance(node, ast.Return) and node.value:
            rivals["return"].append((node, node.value))
        elif isinstance(node, ast.Assign):
            rivals[ast.unparse(node.targets[0])].append((node, node.value))
        elif isinstance(node, ast.AugAssign) and id(node) in guarded:
            yield Side(node.lineno, node.value, [ZERO], inline.get(node.lineno))
    for choice in rivals.values():
        for node, value in choice:
            if isinstance(node, ast.Return) or id(node) in guarded:
                others = [other for _, other in choice if other is not value]
                yield Side(node.lineno, value, others, inline.get(node.lineno))


def _size(expression: ast.expr, frame: FrameType) -> float:
    """That of the largest round term of a sum, or 0. No call of the user's is made for it."""
    match expression:
        case ast.BinOp(left, ast.Add() | ast.Sub(), right):
            return max(_size(left, frame), _size(right, frame))
    calls = {_name(node.func) for node in ast.walk(expression) if isinstance(node, ast.Call)}
    value = _evaluated(expression, frame) if calls <= {"float", "finfo"} else None
    if not isinstance(value, int | float):
        return 0.0
    size = abs(value)
    is_round = size > ALWAYS_ROUND or float(f"{size:.2g}") in (size, size + 1)
    return size if is_round else 0.0


def _evaluated(expression: ast.expr, frame: FrameType) -> Any:
    """None if it has no value there, as when it uses a name that is yet to be set."""
    with suppress(Exception):
        return eval(ast.unparse(expression), frame.f_globals | dict(frame.f_locals))
    return None


def _equal(one: ast.expr, other: ast.expr) -> ast.expr:
    return ast.Compare(one, [ast.Eq()], [other])


def _name(node: ast.expr) -> str:
    return getattr(node, "attr", getattr(node, "id", ""))
