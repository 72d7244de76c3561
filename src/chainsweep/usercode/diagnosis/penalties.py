"""Whether a user's code answers with a penalty, such as -1e10, in place of a density.

If no chain ever leaves the penalty, values cannot tell it from a constant that is added to the
density. The code can. A penalty is a huge round number in the branch that is taken (of an `if`,
`np.where`, `max` and the like), where another branch has none. A floor under a likelihood that
underflows, as in `log(max(likelihood, 1e-300))`, is a penalty too, if every term is at the floor.
"""

import ast
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from types import CodeType, FrameType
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
KEPT = 1024  # expressions, which a long loop meets at every turn


class Branch(NamedTuple):
    """One outcome of a choice. It is taken if its line runs and any `test` holds there."""

    line: int
    value: ast.expr
    others: list[ast.expr]
    test: ast.expr | None = None


Branches = dict[tuple[str, int], list[Branch]]  # by file and line


def penalty_places(
    function: Callable[[Floats], Any], points: Floats, lp: Floats, sources: Iterable[Path]
) -> list[str]:
    """Where each point's `lp` gets a penalty, as in " (a.py, line 8)". Empty if nowhere."""
    branches: Branches = defaultdict(list)
    floors: Branches = defaultdict(list)
    is_low = lp < -LEAST_PENALTY / 2
    for file, tree in ((str(file), parsed_file(file)) for file in sources):
        for branch in _branches(tree) if is_low.any() else ():
            branches[file, branch.line].append(branch)
        for branch in _floors(tree):
            floors[file, branch.line].append(branch)
    each = zip(points, lp, is_low, strict=True)
    return [_place(function, x, value, branches if low else {}, floors) for x, value, low in each]


def _place(
    function: Callable[[Floats], Any], x: Floats, lp: float, branches: Branches, floors: Branches
) -> str:
    places, floored = [], defaultdict(set)

    def watch(frame: FrameType, event: str, _: Any) -> Any:
        if event == "line":
            place = frame.f_code.co_filename, frame.f_lineno
            if any(_is_penalty(branch, frame, lp) for branch in branches.get(place, ())):
                places.append(place)
            if place in floors:
                floored[place].add(any(_is_floored(branch, frame) for branch in floors[place]))
        return None if places else watch

    if branches or floors:
        watched(function, x, watch)
    places += [place for place, each_time in floored.items() if all(each_time)]
    return f" ({Path(places[0][0]).name}, line {places[0][1]})" if places else ""


def _is_penalty(branch: Branch, frame: FrameType, lp: float) -> bool:
    size = _size(branch.value, frame)
    return (
        LEAST_PENALTY <= size <= -2 * lp
        and any(_size(other, frame) < size / 10 for other in branch.others)
        and (branch.test is None or bool(np.any(_evaluated(branch.test, frame))))
    )


def _is_floored(branch: Branch, frame: FrameType) -> bool:
    floor = _constant(branch.value, frame) or 0.0
    # A likelihood may be tiny too, but it is not round.
    is_round = float(f"{floor:.1g}") == floor or floor == np.finfo(float).tiny
    is_floor = is_round and 0 < floor <= HIGHEST_FLOOR
    return is_floor and branch.test is not None and bool(np.all(_evaluated(branch.test, frame)))


def _floors(tree: ast.Module) -> Iterator[Branch]:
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
                    yield Branch(node.lineno, value, [], _equal(total, value))
            case ast.If(test=test, body=[ast.Assign(value=value)]):
                yield Branch(node.lineno, value, [], test)


def _limits(call: ast.Call) -> Iterator[Branch]:
    for value in *call.args, *(keyword.value for keyword in call.keywords):
        yield Branch(call.lineno, value, [ZERO], _equal(call, value))


def _branches(tree: ast.Module) -> Iterator[Branch]:
    for node in ast.walk(tree):
        match node:
            case ast.FunctionDef():
                yield from _statement_branches(node)
            case (
                ast.IfExp(test=test, body=one, orelse=other)
                | ast.Call(func=ast.Attribute(attr="where"), args=[test, one, other])
            ):
                yield Branch(node.lineno, one, [other], test)
                yield Branch(node.lineno, other, [one], _equal(test, ZERO))
            case ast.Call() if _name(node.func) in LIMITERS:
                yield from _limits(node)
            case ast.BinOp(ast.Compare() as test, ast.Mult(), value) | ast.BinOp(
                value, ast.Mult(), ast.Compare() as test
            ):
                yield Branch(node.lineno, value, [ZERO], test)


def _statement_branches(function: ast.FunctionDef) -> Iterator[Branch]:
    """Its returns are the branches of one choice, and so are its assignments to one name."""
    nodes = list(ast.walk(function))
    choices = [node for node in nodes if isinstance(node, ast.If | ast.ExceptHandler)]
    guarded = {id(at) for node in choices for at in (*node.body, *getattr(node, "orelse", ()))}
    inline = {node.lineno: node.test for node in choices if isinstance(node, ast.If)}
    rivals: dict[str, list[tuple[ast.stmt, ast.expr]]] = defaultdict(list)
    for node in nodes:
        if isinstance(node, ast.Return) and node.value:
            rivals["return"].append((node, node.value))
        elif isinstance(node, ast.Assign):
            rivals[ast.unparse(node.targets[0])].append((node, node.value))
        elif isinstance(node, ast.AugAssign) and id(node) in guarded:
            yield Branch(node.lineno, node.value, [ZERO], inline.get(node.lineno))
    for choice in rivals.values():
        for node, value in choice:
            if isinstance(node, ast.Return) or id(node) in guarded:
                others = [other for _, other in choice if other is not value]
                yield Branch(node.lineno, value, others, inline.get(node.lineno))


def _size(expression: ast.expr, frame: FrameType) -> float:
    """The size of the largest round term of a sum, or 0."""
    match expression:
        case ast.BinOp(left, ast.Add() | ast.Sub(), right):
            return max(_size(left, frame), _size(right, frame))
    size = abs(_constant(expression, frame) or 0.0)
    is_round = size > ALWAYS_ROUND or float(f"{size:.2g}") in (size, size + 1)
    return size if is_round else 0.0


def _constant(expression: ast.expr, frame: FrameType) -> float | None:
    """Its value, if that is one number and takes no call of the user's."""
    value = _evaluated(expression, frame) if _may_be_constant(expression) else None
    return value if isinstance(value, int | float) else None


def _evaluated(expression: ast.expr, frame: FrameType) -> Any:
    """None if it has no value there, as when it uses a name that is yet to be set."""
    with suppress(Exception):
        return eval(_compiled(expression), frame.f_globals | dict(frame.f_locals))
    return None


@lru_cache(KEPT)
def _compiled(expression: ast.expr) -> CodeType:
    return compile(ast.unparse(expression), "<penalty>", "eval")


@lru_cache(KEPT)
def _may_be_constant(expression: ast.expr) -> bool:
    calls = {_name(node.func) for node in ast.walk(expression) if isinstance(node, ast.Call)}
    return calls <= {"float", "finfo"}


def _equal(one: ast.expr, other: ast.expr) -> ast.expr:
    return ast.Compare(one, [ast.Eq()], [other])


def _name(node: ast.AST) -> str:
    return getattr(node, "attr", getattr(node, "id", ""))
