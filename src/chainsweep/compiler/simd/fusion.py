"""A Numba pipeline for users' code, in which arithmetic on vectors runs as the loops of `loops`.

Numba gathers `x + h * z` into one loop, but asks at each entry whether an operand is broadcast.
For `np.sum(z * z)` it stores the squares, and then adds them one at a time. Here an expression
and its sum are one SIMD loop. Whatever is not plain arithmetic on vectors of float64 is left to
Numba, and so are vectors that turn out to differ in length.
"""

import operator
from collections import Counter
from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils, ir
from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.typed_passes import NopythonRewrites

from chainsweep.compiler.simd.lanes import FLOAT, sqrt
from chainsweep.compiler.simd.loops import elementwise, summed
from chainsweep.compiler.simd.vectors import dot

VECTOR = types.float64[::1]
ARITHMETIC: dict[Any, Callable[..., Any]] = {
    **{same: same for same in (operator.add, operator.sub, operator.mul, operator.truediv)},
    operator.neg: operator.neg,
    np.abs: abs,
    np.sqrt: sqrt,
    np.square: lambda x: x * x,
}
# By the key under which Numba knows a function or a method, and its number of vectors.
REDUCTIONS: dict[Any, str] = {
    (np.sum, 1): "sum",
    ("array.sum", 1): "sum",
    (np.linalg.norm, 1): "norm",
    (np.dot, 2): "dot",
    (operator.matmul, 2): "dot",
}

Tree = Any  # Numba's form of an array expression: a variable, a constant or (operation, [trees])


def is_vector(kind: Any) -> bool:
    is_array = isinstance(kind, types.Array)
    return is_array and (kind.ndim, kind.layout, kind.dtype) == (1, "C", types.f8)


class FusingCompiler(CompilerBase):
    """For `numba.njit(pipeline_class=...)`."""

    def define_pipelines(self) -> list[Any]:
        passes = DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes.add_pass_after(_Fusion, NopythonRewrites)
        passes.finalize()
        return [passes]


@register_pass(mutates_CFG=False, analysis_only=False)
class _Fusion(FunctionPass):
    """Marks the expressions that the functions below turn into machine code."""

    _name = "chainsweep_fusion"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        state.targetctx.special_ops.update(fused=_lower_fused, fused_dot=_lower_dot)
        blocks = state.func_ir.blocks.values()
        mentions = Counter(v.name for block in blocks for at in block.body for v in at.list_vars())
        for block in blocks:
            statements, block.body = block.body, []
            for statement in statements:
                if isinstance(statement, ir.Assign) and isinstance(statement.value, ir.Expr):
                    statement.value = _marked(statement, block.body, state.typemap, mentions)
                block.body.append(statement)
        return True


def _marked(statement: Any, before: list[Any], kinds: Any, mentions: Counter[str]) -> Any:
    """A statement's new value. Those that it takes over are removed from the end of `before`."""
    value, target = statement.value, kinds[statement.target.name]

    def take(variable: Any, op: str) -> Any:
        """Remove and return the previous statement's value, if it is used only here.

        Looking no further back ensures that no write to an operand comes between the two.
        """
        last = before[-1] if before else None
        is_maker = isinstance(last, ir.Assign) and last.target.name == variable.name
        is_spare = is_maker and mentions[variable.name] == 2 and getattr(last.value, "op", "") == op  # type: ignore[union-attr]
        return before.pop().value if is_spare else None

    if value.op == "arrayexpr" and target == VECTOR and _is_arithmetic(value.expr, kinds):
        return ir.Expr("fused", value.loc, tree=value.expr, original=value, reduction=None)
    key, operands, method = _called(value, before, kinds)
    reduction = REDUCTIONS.get((key, len(operands)))
    if not (reduction and target == types.f8 and all(is_vector(kinds[v.name]) for v in operands)):
        return value
    if reduction == "dot":
        return ir.Expr("fused_dot", value.loc, operands=operands)
    made = None
    if not method or take(value.func, "getattr"):
        made = take(operands[0], "fused")
    tree, original = (made.tree, made.original) if made else (operands[0], None)
    return ir.Expr("fused", value.loc, tree=tree, original=original, reduction=reduction)


def _called(value: Any, before: list[Any], kinds: Any) -> tuple[Any, list[Any], bool]:
    """What is called, on which variables, and whether as a method of the first."""
    if value.op == "binop":
        return value.fn, [value.lhs, value.rhs], False
    if value.op != "call" or value.kws or value.vararg:
        return None, [], False
    callee = kinds[value.func.name]
    if isinstance(callee, types.Function):
        return callee.typing_key, list(value.args), False
    for earlier in before[-1:]:  # the owner's name may be given another value later
        is_maker = isinstance(earlier, ir.Assign) and earlier.target.name == value.func.name
        if is_maker and getattr(earlier.value, "op", "") == "getattr":
            return f"array.{earlier.value.attr}", [earlier.value.value, *value.args], True
    return None, [], False


def _plain(tree: Tree) -> Tree:
    """The tree with `x ** 2` as a square, which is how NumPy takes it."""
    if isinstance(tree, tuple) and tree[0] is operator.pow:
        base, exponent = tree[1]
        if isinstance(exponent, ir.Const) and exponent.value == 2:
            return np.square, [base]
    return tree


def _is_arithmetic(tree: Tree, kinds: Any) -> bool:
    if isinstance(tree := _plain(tree), tuple):
        return tree[0] in ARITHMETIC and all(_is_arithmetic(part, kinds) for part in tree[1])
    if isinstance(tree, ir.Const):
        return type(tree.value) in (int, float)
    return is_vector(kinds[tree.name]) or isinstance(kinds[tree.name], types.Integer | types.Float)


def _leaves(tree: Tree) -> Iterator[Any]:
    if isinstance(tree := _plain(tree), tuple):
        for part in tree[1]:
            yield from _leaves(part)
    else:
        yield tree


def _evaluated(tree: Tree, leaves: Iterator[Any]) -> Any:
    if isinstance(tree := _plain(tree), tuple):
        return ARITHMETIC[tree[0]](*[_evaluated(part, leaves) for part in tree[1]])
    return next(leaves)


def _operand(lowerer: Any, leaf: Any) -> tuple[Any, Any]:
    """A leaf's type, which is VECTOR or float64, and its value."""
    if isinstance(leaf, ir.Const):
        return types.f8, FLOAT(float(leaf.value))
    kind, value = lowerer.typeof(leaf.name), lowerer.loadvar(leaf.name)
    if is_vector(kind):
        return VECTOR, value
    return types.f8, lowerer.context.cast(lowerer.builder, value, kind, types.f8)


def _lengths(lowerer: Any, operands: list[tuple[Any, Any]]) -> tuple[Any, Any]:
    """The length of the first vector, and whether all vectors have that length."""
    context, builder = lowerer.context, lowerer.builder
    vectors = [value for kind, value in operands if kind == VECTOR]
    sizes = [context.make_array(VECTOR)(context, builder, each).nitems for each in vectors]
    return sizes[0], reduce(builder.and_, [builder.icmp_signed("==", sizes[0], n) for n in sizes])


def _run(lowerer: Any, loop: Any, result: Any, operands: list[tuple[Any, Any]]) -> Any:
    kinds, values = zip(*operands, strict=True)
    return lowerer.context.get_function(loop, result(*kinds))(lowerer.builder, values)


def _empty(length: int) -> Any:
    return np.empty(length)


def _one_pass(lowerer: Any, tree: Tree, operands: list[Any], reduction: str | None) -> Any:
    def entries(*leaves: Any) -> Any:
        entry = _evaluated(tree, iter(leaves))
        return entry * entry if reduction == "norm" else entry

    if reduction:
        return _run(lowerer, summed(entries), types.f8, operands)
    length, _ = _lengths(lowerer, operands)
    out = lowerer.context.compile_internal(lowerer.builder, _empty, VECTOR(types.intp), [length])
    _run(lowerer, elementwise(entries), types.none, [(VECTOR, out), *operands])
    return out


def _lower_fused(lowerer: Any, expr: Any) -> Any:
    context, builder, reduction = lowerer.context, lowerer.builder, expr.reduction
    operands = [_operand(lowerer, leaf) for leaf in _leaves(expr.tree)]
    result = cgutils.alloca_once(builder, context.get_value_type(types.f8 if reduction else VECTOR))
    with builder.if_else(_lengths(lowerer, operands)[1], likely=True) as (alike, otherwise):
        with alike:
            builder.store(_one_pass(lowerer, expr.tree, operands, reduction), result)
        with otherwise:
            if expr.original is not None:  # Numba broadcasts them, or says why it cannot
                whole = value = lowerer.lower_expr(VECTOR, expr.original)
                if reduction:
                    value = _one_pass(lowerer, None, [(VECTOR, whole)], reduction)
                    lowerer.decref(VECTOR, whole)
                builder.store(value, result)
    value = builder.load(result)
    if reduction == "norm":
        return context.get_function(np.sqrt, types.f8(types.f8))(builder, [value])
    return value


def _lower_dot(lowerer: Any, expr: Any) -> Any:
    operands = [_operand(lowerer, each) for each in expr.operands]
    with cgutils.if_unlikely(lowerer.builder, lowerer.builder.not_(_lengths(lowerer, operands)[1])):
        lowerer.return_exception(ValueError, ("the vectors of a dot product differ in length",))
    return _run(lowerer, dot, types.f8, operands)
