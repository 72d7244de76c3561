"""The elementwise operations: single instructions, and calls into the SIMD library."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from chainsweep.compiler.derive.reverse import Cotangents, chain_rule
from chainsweep.compiler.emit.instructions import Instructions
from chainsweep.compiler.graph.nodes import Graph, Node, call, where, with_slopes
from chainsweep.compiler.graph.operation import Elementwise
from chainsweep.compiler.simd import bounded, ieee, special, trigonometry

Code = Callable[[Instructions, Node], str]

ROOT_PI, ROOT_TAU = math.sqrt(math.pi), math.sqrt(math.tau)
LIBRARY = vars(bounded) | vars(special) | vars(trigonometry) | vars(ieee)

UNBOUNDED = 1  # it may be NaN or infinite where its operands are finite
STRICT = 2  # it is never finite unless its operands are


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


def _zero_at(x: Node, edge: float, slope: Node) -> Node:
    """A slope that is taken as zero at the edge where it would be infinite.

    A finite density meets such a point only if something else makes it flat there, as on the
    diagonal of sqrt(distances / scale), and infinity times zero would be NaN.
    """
    return where(call("equal", x, edge), 0.0, slope)


def _inverse(x: Node) -> Node:
    return _zero_at(x, 0.0, 1.0 / x)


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
_numpys("sqrt", _intrinsic("sqrt"), chain_rule(lambda y, x: [(_inverse(y), 0.5)]), unbounded=True)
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


def _function(
    name: str, slopes: Callable[..., list[Any]] | None = None, traits: int = 0, **others: Any
) -> None:
    Elementwise(
        name,
        evaluate=LIBRARY[name],
        code=Instructions.call_function,
        vjp=chain_rule(slopes, not traits & STRICT) if slopes else None,
        unbounded=bool(traits & UNBOUNDED),
        is_call=True,
        **others,
    )


def _power(y: Node, x: Node, p: Node) -> list[Any]:
    lower = call("power", x, p - 1.0)
    is_flat = call("equal", x, 0.0) & (p < 1.0)
    if p.op != "constant" or np.isinf(p.value).any():
        is_flat = is_flat | call("equal", lower, 0.0)
    by_base = where(is_flat, 0.0, p * lower)
    return [by_base, _zero_at(y, 0.0, y * call("log", x))]


def _log(graph: Graph, a: Node) -> Node | None:
    """log(exp(x)) is x, but for where exp(x) overflows or vanishes."""
    if a.op != "exp":
        return None
    x = a.inputs[0]
    edges = where(x > 709.782712893384, math.inf, where(x < -745.1332191019411, -math.inf, x))
    return with_slopes(edges, (x, graph.one))


_function("exp", lambda y, x: [_zero_at(y, math.inf, y)], UNBOUNDED)
_function("expm1", lambda y, x: [call("exp", x)], UNBOUNDED)
_function("log", lambda y, x: [_inverse(x)], UNBOUNDED | STRICT, simplify=_log)
_function("log1p", lambda y, x: [_zero_at(x, -1.0, 1.0 / (1.0 + x))], UNBOUNDED | STRICT)
_function("log2", lambda y, x: [(_inverse(x), 1 / math.log(2))], UNBOUNDED | STRICT)
_function("log10", lambda y, x: [(_inverse(x), 1 / math.log(10))], UNBOUNDED | STRICT)
_function("power", _power, UNBOUNDED)
_function("cbrt", lambda y, x: [(_inverse(y * y), 1 / 3)], STRICT)
_function("hypot", lambda y, a, b: [_zero_at(y, 0.0, a / y), _zero_at(y, 0.0, b / y)], STRICT)
_function("copysign", lambda y, x, s: [(sign(x), sign(y)), None])
_function("sin", lambda y, x: [call("cos", x)], STRICT)
_function("cos", lambda y, x: [(call("sin", x), -1.0)], STRICT)
_function("tan", lambda y, x: [1.0 + y * y], STRICT)
_function("arcsin", lambda y, x: [_inverse(call("sqrt", (1.0 - x) * (1.0 + x)))], UNBOUNDED)
_function("arccos", lambda y, x: [-_inverse(call("sqrt", (1.0 - x) * (1.0 + x)))], UNBOUNDED)
_function("arctan", lambda y, x: [1.0 / (1.0 + x * x)])
_function(
    "arctan2", lambda y, a, b: [_zero_at(a * a + b * b, 0.0, x / (a * a + b * b)) for x in (b, -a)]
)
_function("sinh", lambda y, x: [call("cosh", x)], UNBOUNDED | STRICT)
_function("cosh", lambda y, x: [call("sinh", x)], UNBOUNDED | STRICT)
_function("tanh", lambda y, x: [(1.0 - y) * (1.0 + y)])
_function("arcsinh", lambda y, x: [1.0 / call("hypot", x, 1.0)])
_function("arccosh", lambda y, x: [_inverse(call("sqrt", (x - 1.0) * (x + 1.0)))], UNBOUNDED)
_function("arctanh", lambda y, x: [1.0 / ((1.0 - x) * (1.0 + x))], UNBOUNDED)
_function("gammaln", lambda y, x: [call("digamma", x)], UNBOUNDED | STRICT)
_function("digamma", lambda y, x: [call("trigamma", x)], UNBOUNDED | STRICT)
_function("erf", lambda y, x: [(call("exp", -(x * x)), 2 / ROOT_PI)])
_function("erfc", lambda y, x: [(call("exp", -(x * x)), -2 / ROOT_PI)])
_function("erfcx", lambda y, x: [2.0 * x * y - 2 / ROOT_PI], UNBOUNDED)
_function("ndtr", lambda y, x: [(call("exp", -0.5 * (x * x)), 1 / ROOT_TAU)])
_function("log_ndtr", lambda y, x: [(2 / ROOT_TAU) / call("erfcx", x * -math.sqrt(0.5))], UNBOUNDED)
_function("ndtri", lambda y, x: [(call("exp", 0.5 * (y * y)), ROOT_TAU)], UNBOUNDED)
_function("i0e", lambda y, x: [call("i1e", x) - sign(x) * y])
_function(
    "i1e", lambda y, x: [where(abs(x) < 1e-100, 0.5, call("i0e", x) - y * (sign(x) + 1.0 / x))]
)
_function("trigamma", None, UNBOUNDED)
_function("floor")
_function("ceil")
_function("trunc")
_function("rint")
_function("decay")
_function("log1p_of_unit")
