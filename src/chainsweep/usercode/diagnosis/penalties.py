"""Whether a user's code answers with a penalty, such as -1e10, in place of a density.

If no chain ever leaves the penalty, values cannot tell it from a constant that is added to the
density. The code can: a penalty is a huge round term on one side of a choice, that side is taken,
and another side has no such term. A floor under a likelihood that underflows, as in
`log(max(likelihood, 1e-300))`, is a penalty too, if it holds up every term that it meets.
"""

import ast
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from chainsweep.settings import Floats
from chainsweep.usercode.diagnosis.accidents import watched
from chainsweep.usercode.inspection.syntax import parsed_file

LEAST_PENALTY = 99_999
ALWAYS_ROUND = 1e20  # as the largest float is
HIGHEST_FLOOR = 1e-30
TINY = {"tiny", "smallest_normal", "smallest_subnormal", "float_info"}
LIMITERS = {"max", "maximum", "fmax", "min", "minimum", "fmin", "clip", "nan_to_num"}
ZERO = ast.Constant(0)


class Side(NamedTuple):
    """One outcome of a choice. It is taken if its line runs and any `test` holds there."""

    line: int
    value: ast.expr
    others: list[ast.expr]
    test: ast.expr | None = None


Sides = dict[tuple[str, int], list[Side]]  # by file and line


def penalty_places(
    function: Callable[[Floats], Any], points: Floats, lp: Floats, sources: Iterable[Path]
) -> list[str]:
    """Where each point's `lp` gets a penalty, as in " (a.py, line 8)". Empty if nowhere."""
    sides: Sides = defaultdict(list)
    floors: Sides = defaultdict(list)
    is_low = lp < -LEAST_PENALTY / 2
    for file, tree in ((str(file), parsed_file(file)) for file in sources):
        for side in _sides(tree) if is_low.any() else ():
            sides[file, side.line].append(side)
        for side in _floors(tree):
            floors[file, side.line].append(side)
    each = zip(points, lp, is_low, strict=True)
    return [_place(function, x, value, sides if low else {}, floors) for x, value, low in each]


def _place(
    function: Callable[[Floats], Any], x: Floats, lp: float, sides: Sides, floors: Sides
) -> str:
    places, floored = [], defaultdict(set)

    def watch(frame: FrameType, event: str, _: Any) -> Any:
        if event == "line":
            place = frame.f_code.co_filename, frame.f_lineno
            if any(_is_penalty(side, frame, lp) for side in sides.get(place, ())):
                places.append(place)
            if place in floors:
                floored[place].add(any(_is_floored(side, frame) for side in floors[place]))
        return None if places else watch

    if sides or floors:
        watched(function, x, watch)
    places += [place for place, each_time in floored.items() if all(each_time)]
    return f" ({Path(places[0][0]).name}, line {places[0][1]})" if places else ""


def _is_penalty(side: Side, frame: FrameType, lp: float) -> bool:
    size = _size(side.value, frame)
    return (
        LEAST_PENALTY <= size <= -2 * lp
        and any(_size(other, frame) < size / 10 for other in side.others)
        and (side.test is None or bool(np.any(_evaluated(side.test, frame))))
    )


def _is_floored(side: Side, frame: FrameType) -> bool:
    floor = _constant(side.value, frame) or 0.0
    # A likelihood may be tiny too, but it is not round.
    is_round = float(f"{floor:.1g}") == floor or floor == np.finfo(float).tiny
    is_floor = is_round and 0 < floor <= HIGHEST_FLOOR
    return is_floor and side.test is not None and bool(np.all(_evaluated(side.test, frame)))


def _floors(tree: ast.Module) -> Iterator[Side]:
    """What may keep a number above 0. Most files name no tiny number, and so have none."""
    nodes = list(ast.walk(tree))
    numbers = (at.value for at in nodes if isinstance(at, ast.Constant) and type(at.value) is float)
    if not (any(0 < at <= HIGHEST_FLOOR for at in numbers) or TINY & {*map(_name, nodes)}):
        return
    for node in nodes:
        match node:
            case ast.Call() if _name(node.func) in LIMITERS:
                yield from _limits(node)
            case ast.Call(args=[ast.BinOp(op=ast.Add()) as total]) if _name(node.func) == "log":
                for value in total.left, total.right:
                    yield Side(node.lineno, value, [], _equal(total, value))
            case ast.If(test=test, body=[ast.Assign(value=value)]):
                yield Side(node.lineno, value, [], test)


def _limits(call: ast.Call) -> Iterator[Side]:
    for value in *call.args, *(keyword.value for keyword in call.keywords):
        yield Side(call.lineno, value, [ZERO], _equal(call, value))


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
                yield from _limits(node)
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
    """That of the largest round term of a sum, or 0."""
    match expression:
        case ast.BinOp(left, ast.Add() | ast.Sub(), right):
            return max(_size(left, frame), _size(right, frame))
    size = abs(_constant(expression, frame) or 0.0)
    is_round = size > ALWAYS_ROUND or float(f"{size:.2g}") in (size, size + 1)
    return size if is_round else 0.0


def _constant(expression: ast.expr, frame: FrameType) -> float | None:
    """Its value, if that is one number and takes no call of the user's."""
    calls = {_name(node.func) for node in ast.walk(expression) if isinstance(node, ast.Call)}
    value = _evaluated(expression, frame) if calls <= {"float", "finfo"} else None
    return value if isinstance(value, int | float) else None


def _evaluated(expression: ast.expr, frame: FrameType) -> Any:
    """None if it has no value there, as when it uses a name that is yet to be set."""
    with suppress(Exception):
        return eval(ast.unparse(expression), frame.f_globals | dict(frame.f_locals))
    return None


def _equal(one: ast.expr, other: ast.expr) -> ast.expr:
    return ast.Compare(one, [ast.Eq()], [other])


def _name(node: ast.AST) -> str:
    return getattr(node, "attr", getattr(node, "id", ""))
