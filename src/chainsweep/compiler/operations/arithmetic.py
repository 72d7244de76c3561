"""The elementwise operations that are single instructions: arithmetic, comparisons and choices."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from chainsweep.compiler.derive.reverse import Cotangents, chain_rule
from chainsweep.compiler.emit.instructions import Instructions
from chainsweep.compiler.graph.nodes import Graph, Node, call, where
from chainsweep.compiler.graph.operation import Elementwise

Code = Callable[[Instructions, Node], str]


def _on_numbers(opcode: str) -> Code:
    return lambda block, y: block.put(
        f"{opcode} {block.float} {', '.join(map(block.number, y.inputs))}"
    )


def _on_booleans(opcode: str) -> Code:
    return lambda block, y: block.put(
        f"{opcode} {block.flag} {', '.join(map(block.truth, y.inputs))}"
    )


def _intrinsic(name: str) -> Code:
    return lambda block, y: block.call(
        f"llvm.{name}.{'' if block.lanes == 1 else f'v{block.lanes}'}f64", y
    )


def _not_code(block: Instructions, y: Node) -> str:
    true = "true" if block.lanes == 1 else "splat (i1 true)"
    return block.put(f"xor {block.flag} {block.truth(y.inputs[0])}, {true}")


def _where_code(block: Instructions, y: Node) -> str:
    return block.select(block.truth(y.inputs[0]), *map(block.number, y.inputs[1:]))


def sign(x: Node) -> Node:
    return where(x > 0.0, 1.0, where(x < 0.0, -1.0, abs(x)))


def zero_at(x: Node, edge: float, slope: Node) -> Node:
    """A slope that is taken as zero at the edge where it would be infinite.

    A finite density meets such a point only if something else makes it flat there, as on the
    diagonal of sqrt(distances / scale), and infinity times zero would be NaN.
    """
    return where(call("equal", x, edge), 0.0, slope)


def inverse(x: Node) -> Node:
    return zero_at(x, 0.0, 1.0 / x)


def _divide_vjp(cotangents: Cotangents, y: Node) -> None:
    a, b = y.inputs
    cotangents.chain(y, [(a, 1.0 / b), (b, (1.0 / b, y, -1.0))], flattened=[b])


def _where_vjp(cotangents: Cotangents, y: Node) -> None:
    term, (condition, chosen, otherwise) = cotangents.as_term(y), y.inputs
    for side, taken in (chosen, condition), (otherwise, ~condition):
        if side.op != "constant":
            cotangents.give(side, term._replace(guard=term.guard & taken), y.size)


# Each of these gives a simpler node that equals its operation's result, or else None.


def _add(graph: Graph, a: Node, b: Node) -> Node | None:
    for x, y in (a, b), (b, a):
        if y is graph.zero:
            return x
        if y.op == "negative":
            return x - y.inputs[0]
    return b + a if a.id > b.id else None


def _subtract(graph: Graph, a: Node, b: Node) -> Node | None:
    if b.op == "negative":
        return a + b.inputs[0]
    return a if b is graph.zero else None


def _multiply(graph: Graph, a: Node, b: Node) -> Node | None:
    for x, y in (a, b), (b, a):
        if y is graph.one:
            return x
        if y is graph.minus_one:
            return -x
        if y.op == "negative":  # a sign that moves outward ends in a subtraction, which is free
            return -(x * y.inputs[0])
    return b * a if a.id > b.id else None


def _divide(graph: Graph, a: Node, b: Node) -> Node | None:
    if b.is_number:
        exact = abs(math.frexp(b.value)[0]) == 0.5 and abs(b.value) > 1e-300
        return a * (1 / b.value) if exact else None
    return a * (1.0 / b) if b.size < a.size else None  # one division in place of many


def _where(graph: Graph, condition: Node, chosen: Node, otherwise: Node) -> Node | None:
    if condition.is_number:
        return chosen if condition.value else otherwise
    if condition.op == "logical_not":
        return where(condition.inputs[0], otherwise, chosen)
    return chosen if chosen is otherwise else None


def _and(graph: Graph, a: Node, b: Node) -> Node | None:
    for x, y in (a, b), (b, a):
        if y is graph.zero or (x.operation.is_logical and (y is graph.one or y is x)):
            return y if y is graph.zero else x
    return None


def _or(graph: Graph, a: Node, b: Node) -> Node | None:
    for x, y in (a, b), (b, a):
        if y is graph.one or (x.operation.is_logical and (y is graph.zero or y is x)):
            return y if y is graph.one else x
    return None


def _not(graph: Graph, a: Node) -> Node | None:
    return a.inputs[0] if a.op == "logical_not" and a.inputs[0].operation.is_logical else None


def _negative(graph: Graph, a: Node) -> Node | None:
    return a.inputs[0] if a.op == "negative" else None


def _numpys(name: str, code: Code, vjp: Any = None, **others: Any) -> None:
    """An operation that means what NumPy's of the same name does."""
    Elementwise(name, evaluate=getattr(np, name), code=code, vjp=vjp, **others)


_numpys("add", _on_numbers("fadd"), chain_rule(lambda y, a, b: [1.0, 1.0]), simplify=_add)
_numpys(
    "subtract", _on_numbers("fsub"), chain_rule(lambda y, a, b: [1.0, -1.0]), simplify=_subtract
)
_numpys("multiply", _on_numbers("fmul"), chain_rule(lambda y, a, b: [b, a]), simplify=_multiply)
_numpys(
    "divide",
    _on_numbers("fdiv"),
    _divide_vjp,
    simplify=_divide,
    unbounded=lambda y: y.inputs[1].op != "constant" or not np.all(y.inputs[1].value),
)
_numpys("negative", _on_numbers("fneg"), chain_rule(lambda y, x: [-1.0]), simplify=_negative)
_numpys("absolute", _intrinsic("fabs"), chain_rule(lambda y, x: [sign(x)]))
_numpys("sqrt", _intrinsic("sqrt"), chain_rule(lambda y, x: [(inverse(y), 0.5)]), unbounded=True)
_numpys("where", _where_code, _where_vjp, simplify=_where)
_numpys("less", _on_numbers("fcmp olt"), is_logical=True)
_numpys("less_equal", _on_numbers("fcmp ole"), is_logical=True)
_numpys("equal", _on_numbers("fcmp oeq"), is_logical=True)
_numpys("not_equal", _on_numbers("fcmp une"), is_logical=True)
_numpys("logical_and", _on_booleans("and"), is_logical=True, simplify=_and)
_numpys("logical_or", _on_booleans("or"), is_logical=True, simplify=_or)
_numpys("logical_not", _not_code, is_logical=True, simplify=_not)
Elementwise(  # made by `with_slopes`; its value is pairs of a node and the slope by that node
    "identity",
    evaluate=np.positive,
    code=lambda block, y: block.number(y.inputs[0]),
    vjp=lambda cotangents, y: cotangents.chain(y, y.value, flattened=dict(y.value)),
)
