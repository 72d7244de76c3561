"""Evaluate a PyTensor graph on the tracer. A rule takes an Op, and then its operands."""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from itertools import islice
from typing import Any

import numpy as np
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import toposort
from pytensor.tensor.subtensor import indices_from_subtensor
from scipy import linalg, special

from chainsweep.compiler.record.arrays import is_traced
from chainsweep.compiler.record.dispatch import fail_where
from chainsweep.compiler.record.wrappers import plain
from chainsweep.compiler.scanning import scan
from chainsweep.models.graphs.values import (
    Rule,
    applied,
    batched,
    call,
    converted,
    item,
    namesakes,
    not_covered,
    places_of,
    scattered,
    typed,
    without_slope,
)


def evaluate(inputs: Sequence[Any], outputs: Sequence[Any], *operands: Any) -> list[Any]:
    """The outputs of a graph, given the values of its inputs."""
    values = {at: _typed(value, at) for at, value in zip(inputs, operands, strict=True)}

    def read(variable: Any) -> Any:
        if variable in values:
            return values[variable]
        is_fixed = isinstance(variable, Constant)
        return _typed(variable.data if is_fixed else variable.get_value(), variable)

    for node in toposort(outputs, blockers=inputs):
        results = applied(_name(node.op), _results, node, *map(read, node.inputs))
        values |= zip(node.outputs, results, strict=True)
    return [*map(read, outputs)]


def _name(op: Any) -> str:
    inner = getattr(op, "scalar_op", None) if type(op).__name__ == "Elemwise" else None
    inner = inner or getattr(op, "core_op", op)
    return str(inner) if type(inner).__name__ == "FromFunctionOp" else type(inner).__name__


def _typed(value: Any, variable: Any) -> Any:
    is_array = hasattr(variable.type, "dtype") and not hasattr(variable.type, "format")
    return typed(value, variable.type.dtype) if is_array else value


def _rule_in(table: Mapping[str, Rule], op: Any) -> Rule | None:
    """By the nearest class of the libraries' own. A user's subclass may compute anything."""
    for kind in type(op).__mro__:
        is_own = kind.__module__.partition(".")[0] in ("pytensor", "pymc")
        if is_own and kind.__name__ in table:
            return table[kind.__name__]
        if not is_own and not isinstance(op, OpFromGraph):
            break
    return None


def _results(node: Any, *operands: Any) -> list[Any]:
    op, kind = node.op, type(node.op).__name__
    inner = op.scalar_op if kind == "Elemwise" else op
    if kind == "Blockwise":
        results = _blockwise(node, operands)
    elif rule := _rule_in(SCALARS, inner):
        results = _elementwise(rule, inner, node.outputs[0].type.dtype, operands)
    elif (rule := _rule_in(RULES, op)) and (is_traced(operands) or rule in (_inner, _check)):
        results = rule(op, *operands)
    else:
        results = _performed(node, operands)
    results = results if isinstance(results, list | tuple) else [results]
    return [_typed(value, at) for value, at in zip(results, node.outputs, strict=True)]


def _performed(node: Any, operands: Sequence[Any]) -> list[Any]:
    """PyTensor itself works out whatever involves no parameter."""
    if is_traced(operands):
        not_covered(_name(node.op))
    cells = {at: [None] for at in node.outputs}
    cells |= {at: [_typed(value, at)] for at, value in zip(node.inputs, operands, strict=True)}
    node.op.make_thunk(node, cells, {at: [at in node.inputs] for at in cells}, [], impl="py")()
    return [cells[at][0] for at in node.outputs]


def _elementwise(rule: Rule, op: Any, dtype: str, operands: Sequence[Any]) -> Any:
    """Operands first take the result's type, as in C. NumPy's `log` of an int8 is a half."""
    if type(op).__name__ == "Cast":
        return converted(operands[0], dtype)
    if dtype != "bool" and type(op).__name__ != "Switch":
        operands = [x if x.dtype.kind == "c" else typed(x, dtype) for x in operands]
    return rule(*operands)


def _blockwise(node: Any, operands: Sequence[Any]) -> Any:
    op, lead = node.op.core_op, node.op.batch_ndim(node)
    if is_traced(operands) and (rule := _rule_in(MATRICES, op)):
        return rule(op, *operands)
    inputs = [x.type.clone(shape=x.type.shape[lead:])() for x in node.inputs]
    return batched(partial(_results, op.make_node(*inputs)), operands, lead)


def _inner(op: Any, *operands: Any) -> list[Any]:
    return evaluate(op.inner_inputs, op.inner_outputs, *operands)


def _check(op: Any, value: Any, *conditions: Any) -> Any:
    """A failed check of a distribution's parameters means no density, as PyMC compiles it."""
    holds = reduce(np.logical_and, conditions, np.True_)
    if getattr(op, "can_be_replaced_by_ninf", False):
        return np.where(holds, value, -math.inf)
    fail_where(np.logical_not(holds), op.exc_type(op.msg))
    return value


def _reduction(op: Any, x: Any) -> Any:
    ufunc = REDUCTIONS.get(type(op.scalar_op).__name__) or not_covered(_name(op))
    return ufunc.reduce(x, op.axis)


def _argmax(op: Any, x: Any) -> Any:
    axes = tuple(range(x.ndim)) if op.axis is None else op.axis
    moved = np.moveaxis(x, axes, tuple(range(len(axes))))
    return moved.reshape(-1, *moved.shape[len(axes) :]).argmax(0)


def _shuffle(op: Any, x: Any) -> Any:
    shape = [1 if axis == "x" else x.shape[axis] for axis in op.new_order]
    return np.reshape(np.transpose(x, [*op.shuffle, *op.drop]), shape)


def _sizes(*lengths: Any) -> list[int]:
    return [int(length) for each in plain(lengths) for length in np.ravel(each)]


def _sorted_axis(op: Any, *given: Any) -> int:
    return _sizes(*given)[0] if given else op.axis


def _index(op: Any, array: Any, parts: Sequence[Any]) -> Any:
    """`array[parts]`. An index that varies is checked, since the tracer would not."""
    index = indices_from_subtensor(parts, op.idx_list)
    axis = 0
    for part in index:
        if is_traced(part) and part.dtype != bool:
            size = array.shape[axis]
            fail_where((part < -size) | (part >= size), IndexError("an index is out of range"))
        axis += part.ndim if np.dtype(getattr(part, "dtype", int)).kind == "b" else 1
    return item(array, index)


def _update(op: Any, x: Any, y: Any, *parts: Any) -> Any:
    if len(parts) == 1 and is_traced(parts) and parts[0].dtype == bool and np.size(y) == 1:
        mask = parts[0][(..., *[None] * (x.ndim - parts[0].ndim))]
        return np.where(mask, y if op.set_instead_of_inc else x + y, x)
    places = _index(op, places_of(x), parts)
    if getattr(op, "ignore_duplicates", False) and not op.set_instead_of_inc:
        return scattered(x, places, _index(op, x, parts) + y, adds=False)
    return scattered(x, places, y, adds=not op.set_instead_of_inc)


def _fill_diagonal(op: Any, x: Any, value: Any, offset: Any = 0) -> Any:
    return scattered(x, np.diagonal(places_of(x), int(offset)), value, adds=False)


def _if_else(op: Any, condition: Any, *sides: Any) -> Sequence[Any]:
    chosen, others = sides[: len(sides) // 2], sides[len(sides) // 2 :]
    if not is_traced(condition):
        return chosen if condition else others
    return [np.where(condition, *pair) for pair in zip(chosen, others, strict=True)]


def _scan(op: Any, steps: Any, *operands: Any) -> list[Any]:
    """A state is given as a buffer that starts with its past values, and comes back filled."""
    info, length, given = op.info, int(steps), iter(operands)
    if info.as_while or info.n_mit_mot:
        raise ValueError("it ends with `until`, or is a gradient's")
    taps = [*info.mit_sot_in_slices, *info.sit_sot_in_slices]
    counts = info.n_seqs, len(taps), info.n_untraced_sit_sot, info.n_nit_sot, info.n_non_seqs
    rows, buffers, lasts, kept, shared = ([*islice(given, count)] for count in counts)

    def step(carry: Any, row: Any) -> Any:
        pasts, others = carry
        tapped = [past[tap] for past, own in zip(pasts, taps, strict=True) for tap in own]
        results = _inner(op, *row, *tapped, *others, *shared)
        pasts = tuple((*past[1:], new) for past, new in zip(pasts, results, strict=False))
        stored = len(taps) + info.n_nit_sot
        return (pasts, tuple(results[stored:])), tuple(results[:stored])

    firsts = [buffer[: -min(own)] for buffer, own in zip(buffers, taps, strict=True)]
    carry = tuple(map(tuple, firsts)), tuple(lasts)
    (_, lasts), columns = scan(step, carry, tuple(x[:length] for x in rows), length)
    states = [np.concatenate(pair) for pair in zip(firsts, columns, strict=False)]
    wholes = zip(
        [*states, *columns[len(taps) :]], [*map(len, buffers), *_sizes(*kept)], strict=True
    )
    return [*(_fitted(*pair) for pair in wholes), *lasts]


def _fitted(rows: Any, length: int) -> Any:
    """A buffer that is too short keeps the last rows, and one that is too long ends in zeros."""
    return np.concatenate([rows[-length:], np.zeros((max(length - len(rows), 0), *rows.shape[1:]))])


def _solver(solve: Callable[[Any, Any, Any], Any]) -> Rule:
    def rule(op: Any, a: Any, b: Any) -> Any:
        return solve(op, a, b[..., None])[..., 0] if op.b_ndim == 1 else solve(op, a, b)

    return rule


def _solve(op: Any, a: Any, b: Any) -> Any:
    known = op.assume_a if op.assume_a in ("pos", "sym") else None
    return call(linalg.solve, a, b, lower=op.lower, assume_a=known)


def _eigh(op: Any, a: Any, *b: Any) -> Any:
    if b:
        raise ValueError("it has a second matrix")
    return np.linalg.eigh(a if op.lower else a.mT)


def _log1mexp(x: Any) -> Any:
    return np.where(x < -math.log(2), np.log1p(-np.exp(x)), np.log(-np.expm1(x)))


def _polygamma(order: Any, x: Any) -> Any:
    if not is_traced(x):
        return special.polygamma(order, x)
    (order,) = np.unique(plain(order))
    return call(special.polygamma, int(order), x)


def _bessel_i(order: Any, x: Any) -> Any:
    if not is_traced([order, x]):
        return special.ive(order, x)
    if not np.isin(plain(order), [0, 1]).all():
        raise ValueError("its order is not 0 or 1")
    return np.where(order == 0, special.i0e(x), special.i1e(x))


def _chained(ufunc: np.ufunc) -> Rule:
    return lambda *operands: reduce(ufunc, operands)


REDUCTIONS: dict[str, np.ufunc] = {"Add": np.add, "Mul": np.multiply}
REDUCTIONS |= {"Maximum": np.maximum, "Minimum": np.minimum}
REDUCTIONS |= {"AND": np.logical_and, "OR": np.logical_or}
# These take only their operands.
SCALARS: dict[str, Rule] = {
    **namesakes(np, "Abs ArcCos ArcCosh ArcSin ArcSinh ArcTan ArcTan2 ArcTanh Ceil Conj Cos Cosh"),
    **namesakes(np, "Exp Exp2 Expm1 Floor Imag Invert IsInf IsNan Log Log10 Log1p Log2 Mod Real"),
    **namesakes(np, "Reciprocal Sign Sin Sinh Sqrt Tan Tanh Trunc"),
    **namesakes(special, "BetaInc Erf Erfc Erfcinv Erfcx Erfinv Gamma GammaInc GammaIncC GammaLn"),
    **namesakes(special, "I0 I0e I1 I1e Kve Psi"),
    **namesakes(operator, "EQ GE GT LE LT Neg Pow Sub XOR"),
    **{name: _chained(REDUCTIONS[name]) for name in ("Add", "Mul", "Maximum", "Minimum")},
    **dict.fromkeys(["Cast", "Identity"], lambda x: x),
    "AND": _chained(np.bitwise_and),
    "Clip": lambda x, low, high: np.where(x < low, low, np.where(x > high, high, x)),
    "Complex": lambda real, imag: real + 1j * imag,
    "IntDiv": np.floor_divide,
    "Ive": _bessel_i,
    "Log1mexp": _log1mexp,
    "NEQ": np.not_equal,
    "OR": _chained(np.bitwise_or),
    "PolyGamma": _polygamma,
    "RoundHalfAwayFromZero": lambda x: np.sign(x) * np.floor(abs(x) + 0.5),
    "RoundHalfToEven": np.rint,
    "Second": lambda like, x: np.broadcast_to(x, np.broadcast_shapes(like.shape, x.shape)),
    "Sigmoid": special.expit,
    "Softplus": partial(np.logaddexp, 0.0),
    "Sqr": np.square,
    "Switch": np.where,
    "TriGamma": partial(_polygamma, 1),
    "TrueDiv": np.divide,
}
# These take stacks of matrices too.
MATRICES: dict[str, Rule] = {
    "Cholesky": lambda op, a: np.linalg.cholesky(a, upper=not op.lower),
    "CholeskySolve": _solver(lambda op, a, b: call(linalg.cho_solve, (a, op.lower), b)),
    "Det": lambda op, a: np.linalg.det(a),
    "Dot": lambda op, a, b: a @ b,
    "MatrixInverse": lambda op, a: np.linalg.inv(a),
    "SLogDet": lambda op, a: np.linalg.slogdet(a),
    "Solve": _solver(_solve),
    "SolveTriangular": _solver(
        lambda op, a, b: call(
            linalg.solve_triangular, a, b, lower=op.lower, unit_diagonal=op.unit_diagonal
        )
    ),
}
RULES: dict[str, Any] = {
    **MATRICES,
    **dict.fromkeys(
        [
            "CpuContiguous",
            "DeepCopyOp",
            "ScalarFromTensor",
            "SpecifyAssumptions",
            "SpecifyShape",
            "TensorFromScalar",
            "ViewOp",
        ],
        lambda op, x, *_: x,
    ),
    **dict.fromkeys(["DisconnectedGrad", "ZeroGrad"], lambda op, x: without_slope(x)),
    # Reductions
    "ArgSortOp": lambda op, x, *axis: np.argsort(x, _sorted_axis(op, *axis)),
    "Argmax": _argmax,
    "CAReduce": _reduction,
    "CumOp": lambda op, x: (np.cumsum if op.mode == "add" else np.cumprod)(x, op.axis),
    "LogAddExp": lambda op, *terms: reduce(np.logaddexp, terms),
    "LogSoftmax": lambda op, x: call(special.log_softmax, x, op.axis),
    "LogSumExp": lambda op, x: call(special.logsumexp, x, op.axis),
    "SearchsortedOp": lambda op, table, x: call(np.searchsorted, table, x, op.side),
    "Softmax": lambda op, x: call(special.softmax, x, op.axis),
    "SortOp": lambda op, x, *axis: np.sort(x, _sorted_axis(op, *axis)),
    "XLog1PY": lambda op, x, y: special.xlog1py(x, y),
    "XLogY": lambda op, x, y: special.xlogy(x, y),
    # Moves
    **dict.fromkeys(["Subtensor", "AdvancedSubtensor"], lambda op, x, *at: _index(op, x, at)),
    **dict.fromkeys(["IncSubtensor", "AdvancedIncSubtensor"], _update),
    **dict.fromkeys(["FillDiagonal", "FillDiagonalOffset"], _fill_diagonal),
    "Alloc": lambda op, x, *shape: np.broadcast_to(x, _sizes(*shape)),
    "DimShuffle": _shuffle,
    "ExtractDiag": lambda op, x: x.diagonal(op.offset, op.axis1, op.axis2),
    "Join": lambda op, *parts: np.concatenate(parts, op.axis),
    "JoinDims": lambda op, x: np.reshape(
        x, (*x.shape[: op.start_axis], -1, *x.shape[op.start_axis + op.n_axes :])
    ),
    "MakeVector": lambda op, *entries: np.stack(entries),
    "Repeat": lambda op, x, counts: np.repeat(x, counts, op.axis),
    "Reshape": lambda op, x, shape: np.reshape(x, _sizes(shape)),
    "Shape": lambda op, x: np.array(x.shape),
    "Shape_i": lambda op, x: x.shape[op.i],
    "Split": lambda op, x, sizes: np.split(x, np.cumsum(_sizes(sizes))[:-1], op.axis),
    "SplitDims": lambda op, x, shape: np.reshape(
        x, (*x.shape[: op.axis], *_sizes(shape), *x.shape[op.axis + 1 :])
    ),
    # Linear algebra
    "BlockDiagonal": lambda op, *blocks: call(linalg.block_diag, *blocks),
    "Convolve1d": lambda op, a, b, is_full: np.convolve(a, b, "full" if is_full else "valid"),
    "Eigh": _eigh,
    "Eigvalsh": lambda op, *matrices: _eigh(op, *matrices)[0],
    "Expm": lambda op, a: call(linalg.expm, a),
    "MatrixPinv": lambda op, a: np.linalg.pinv(a),
    "StructuredDot": lambda op, sparse, x: call(np.matmul, sparse.toarray(), x),
    # Control
    "CheckAndRaise": _check,
    "IfElse": _if_else,
    "OpFromGraph": _inner,
    "Scan": _scan,
}
