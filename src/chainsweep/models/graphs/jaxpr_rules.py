"""Evaluate a jaxpr on the tracer. A rule takes a primitive's operands and parameters."""

import math
import operator
import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.extend.core import Literal
from jax.interpreters.partial_eval import dce_jaxpr
from scipy import linalg, special

from chainsweep.compiler.record.arrays import is_traced
from chainsweep.compiler.record.wrappers import plain
from chainsweep.compiler.scanning import scan
from chainsweep.models.graphs.values import (
    Rule,
    applied,
    call,
    converted,
    item,
    namesakes,
    not_covered,
    scattered,
    typed,
    without_slope,
)

# The primitives that only call a jaxpr. The tracer finds a custom derivative for itself.
CALLS = ("jit", "eval_jaxpr", "closed_call", "remat2", "custom_jvp_call", "custom_vjp_call")
HOME = re.escape(str(Path(jax.__file__).parent))


def in_64_bits(function: Callable[..., Any]) -> Callable[..., Any]:
    """JAX's setting holds for this thread and this call alone."""

    def call(*args: Any, **keywords: Any) -> Any:
        with jax.enable_x64(True):
            return function(*args, **keywords)

    return call


@in_64_bits
def evaluate(closed: Any, operands: Sequence[Any]) -> list[Any]:
    """The results of a whole jaxpr. Whatever they do not need, such as random keys, is left out."""
    jaxpr, _ = dce_jaxpr(closed.jaxpr, [True] * len(closed.jaxpr.outvars), instantiate=True)
    return _run(jaxpr, *operands, consts=closed.consts)


def _run(closed: Any, *operands: Any, consts: Sequence[Any] = ()) -> list[Any]:
    jaxpr, consts = getattr(closed, "jaxpr", closed), consts or getattr(closed, "consts", ())
    inputs = zip([*jaxpr.constvars, *jaxpr.invars], [*consts, *operands], strict=True)
    values = {variable: _typed(value, variable) for variable, value in inputs}

    def read(atom: Any) -> Any:
        return _typed(atom.val, atom) if isinstance(atom, Literal) else values[atom]

    for equation in jaxpr.eqns:
        results = applied(
            equation.primitive.name, _results, equation, [*map(read, equation.invars)]
        )
        for variable, value in zip(equation.outvars, results, strict=True):
            values[variable] = _typed(value, variable)
    return [*map(read, jaxpr.outvars)]


def _is_key(variable: Any) -> bool:
    return jax.dtypes.issubdtype(variable.aval.dtype, jax.dtypes.extended)


def _typed(value: Any, variable: Any) -> Any:
    if _is_key(variable):
        return value
    if np.shape(value) != variable.aval.shape:
        value = np.broadcast_to(value, variable.aval.shape)
    return typed(value, variable.aval.dtype)


def _results(equation: Any, operands: list[Any]) -> Sequence[Any]:
    primitive, options = equation.primitive, equation.params
    name, is_constant = primitive.name, not is_traced(operands)
    if name in CALLS:
        return _called(options.get("call_jaxpr") or options["jaxpr"], operands)
    has_keys = any(map(_is_key, [*equation.invars, *equation.outvars]))
    if is_constant and (has_keys or name not in RULES or name in BY_JAX_IF_CONSTANT):
        results = primitive.bind(*operands, **options)
    elif name in RULES:
        results = RULES[name](*operands, **options, result=equation.outvars[0].aval)
    else:
        not_covered(name)
    return results if primitive.multiple_results else [results]


def _called(closed: Any, operands: list[Any]) -> Sequence[Any]:
    jaxpr = getattr(closed, "jaxpr", closed)
    own = re.match(rf"(\w+) at {HOME}", jaxpr.debug_info.func_src_info)
    if own and "logsumexp" in own[1] and len(operands) == len(jaxpr.outvars) == 1:
        options = {each.primitive.name: each.params for each in jaxpr.eqns}
        if "reduce_sum" in options and "mul" not in options:  # as weights would need
            total = call(special.logsumexp, *operands, options["reduce_sum"]["axes"])
            return [np.reshape(total, jaxpr.outvars[0].aval.shape)]
    if own and is_traced(operands) and (rule := FUNCTIONS.get((own[1], len(operands)))):
        results = rule(*operands)
        results = [*results] if isinstance(results, tuple) else [results]
        if [*map(np.shape, results)] == [each.aval.shape for each in jaxpr.outvars]:
            return results
    return _run(closed, *operands)


def _plain(function: Callable[..., Any]) -> Rule:
    """The rule of a primitive whose parameters say nothing of its value."""
    return lambda *operands, **_: function(*operands)


def _reduction(function: Callable[..., Any]) -> Rule:
    return lambda x, axes, **_: function(x, axis=tuple(axes))


def _running(ufunc: np.ufunc) -> Rule:
    def rule(x: Any, axis: int, reverse: bool, **_: Any) -> Any:
        if reverse:
            return np.flip(ufunc.accumulate(np.flip(x, axis), axis), axis)
        return ufunc.accumulate(x, axis)

    return rule


def _divide(a: Any, b: Any, result: Any, **_: Any) -> Any:
    return np.sign(a) * np.sign(b) * (abs(a) // abs(b)) if result.dtype.kind in "iu" else a / b


def _round(x: Any, rounding_method: Any, **_: Any) -> Any:
    is_to_even = rounding_method == jax.lax.RoundingMethod.TO_NEAREST_EVEN
    return np.rint(x) if is_to_even else np.sign(x) * np.floor(abs(x) + 0.5)


def _next_after(x: Any, towards: Any, **_: Any) -> Any:
    """Within rounding, which keeps a bound open as models use it to."""
    return x + without_slope(np.where(towards > x, 1, -1) * abs(x)) * np.finfo(float).eps


def _select(which: Any, *cases: Any, **_: Any) -> Any:
    chosen = cases[0]
    for number, case in enumerate(cases[1:], 1):
        chosen = np.where(which if which.dtype == bool else which >= number, case, chosen)
    return chosen


def _broadcast(x: Any, shape: Any, broadcast_dimensions: Any, **_: Any) -> Any:
    sizes = dict(zip(broadcast_dimensions, x.shape, strict=True))
    return np.broadcast_to(np.reshape(x, [sizes.get(at, 1) for at in range(len(shape))]), shape)


def _iota(shape: Any, dimension: int, **_: Any) -> Any:
    return np.indices(shape, sparse=True)[dimension]


def _slice(x: Any, start_indices: Any, limit_indices: Any, strides: Any, **_: Any) -> Any:
    return x[tuple(map(slice, start_indices, limit_indices, strides or [1] * x.ndim))]


def _pad(x: Any, filling: Any, padding_config: Any, result: Any, **_: Any) -> Any:
    places, is_kept = np.zeros((), int), np.ones((), bool)
    for (before, _after, gap), size, new in zip(padding_config, x.shape, result.shape, strict=True):
        at = before + (gap + 1) * np.arange(size)
        places, is_kept = places[..., None] * new + at, is_kept[..., None] & (at >= 0) & (at < new)
    full = np.broadcast_to(filling, result.shape)
    return scattered(full, np.where(is_kept, places, -1), x, adds=False)


def _window(shape: Sequence[int], starts: Sequence[Any], sizes: Sequence[int]) -> tuple[Any, Any]:
    """The flat places of a window at each start, moved to fit, and whether it fitted as it was.

    A start has the axes of a batch, and the places have those and then the window's.
    """
    first, offsets, fits = 0, np.zeros((), int), np.ones((), bool)
    for length, start, size in zip(shape, starts, sizes, strict=True):
        start = start if is_traced(start) else np.asarray(plain(start), np.int64)
        first = first * length + np.clip(start, 0, length - size)
        offsets = offsets[..., None] * length + np.arange(size)
        fits = fits & (start >= 0) & (start <= length - size)
    spread = (..., *[None] * len(shape))
    return np.reshape(first, np.shape(first))[spread] + offsets, fits[spread]


def _read(x: Any, places: Any) -> Any:
    return item(np.ravel(x), places if is_traced(places) else np.asarray(plain(places), np.int64))


def _dynamic_slice(x: Any, *starts: Any, slice_sizes: Any, **_: Any) -> Any:
    return _read(x, _window(x.shape, starts, slice_sizes)[0])


def _dynamic_update(x: Any, update: Any, *starts: Any, **_: Any) -> Any:
    return scattered(x, _window(x.shape, starts, update.shape)[0], update, adds=False)


def _indexed(shape: Any, indices: Any, numbers: Any, sizes: Any) -> list[Any]:
    """As `_window`, laid out as the result of a gather or the updates of a scatter."""
    window_axes, dropped, indexed, batching, batching_indices = numbers
    batch = indices.shape[:-1]
    starts = [np.zeros(batch, int) for _ in shape]
    for column, axis in enumerate(indexed):
        starts[axis] = indices[..., column]
    for axis, index_axis in zip(batching, batching_indices, strict=True):
        starts[axis] = np.indices(batch)[index_axis]
    kept = [size for axis, size in enumerate(sizes) if axis not in (*dropped, *batching)]
    return [
        np.moveaxis(
            np.reshape(np.broadcast_to(each, (*batch, *sizes)), (*batch, *kept)),
            tuple(range(-len(kept), 0)),
            window_axes,
        )
        for each in _window(shape, starts, sizes)
    ]


def _gather(
    x: Any, indices: Any, dimension_numbers: Any, slice_sizes: Any, mode: Any, **options: Any
) -> Any:
    places, fits = _indexed(x.shape, indices, dimension_numbers, slice_sizes)
    if mode != jax.lax.GatherScatterMode.FILL_OR_DROP:
        return _read(x, places)
    return np.where(fits, _read(x, places), options["fill_value"])


def _scatter(
    adds: bool, x: Any, indices: Any, updates: Any, dimension_numbers: Any, mode: Any, **_: Any
) -> Any:
    window_axes, inserted, _indexed_axes, batching, _batching_indices = dimension_numbers
    lengths = (updates.shape[axis] for axis in window_axes)
    sizes = [1 if axis in (*inserted, *batching) else next(lengths) for axis in range(x.ndim)]
    places, fits = _indexed(x.shape, indices, dimension_numbers, sizes)
    if mode != jax.lax.GatherScatterMode.CLIP:
        places = np.where(fits, places, -1)
    return scattered(x, places, updates, adds)


def _dot(a: Any, b: Any, dimension_numbers: Any, result: Any, **_: Any) -> Any:
    def as_matrices(x: Any, summed: Any, batch: Any) -> Any:
        groups = batch, [at for at in range(x.ndim) if at not in (*summed, *batch)], summed
        sizes = [math.prod(x.shape[axis] for axis in group) for group in groups]
        moved = np.transpose(typed(x, result.dtype), [axis for group in groups for axis in group])
        return np.reshape(moved, sizes)

    left, right = map(as_matrices, (a, b), *dimension_numbers)
    return np.reshape(left @ right.mT, result.shape)


def _convolve(x: Any, kernel: Any, dimension_numbers: Any, **options: Any) -> Any:
    """Along one axis, as `jnp.convolve` does it."""
    steps = options["lhs_dilation"], options["rhs_dilation"], options["window_strides"]
    if {*steps} != {(1,)} or options["feature_group_count"] * options["batch_group_count"] > 1:
        raise ValueError("it has several axes, groups or strides")
    x, kernel = map(np.transpose, (x, kernel), dimension_numbers[:2])
    padded = np.pad(x, [(0, 0), (0, 0), *options["padding"]])
    windows = np.lib.stride_tricks.sliding_window_view(padded, kernel.shape[-1], -1)
    return np.einsum("bitw,oiw->bot", windows, kernel).transpose(np.argsort(dimension_numbers[2]))


def _triangular_solve(
    a: Any, b: Any, left_side: bool, lower: bool, transpose_a: bool, unit_diagonal: bool, **_: Any
) -> Any:
    if transpose_a == left_side:
        a, lower = a.mT, not lower
    solve = partial(call, linalg.solve_triangular, a, lower=lower, unit_diagonal=unit_diagonal)
    return solve(b) if left_side else solve(b.mT).mT


def _solve(a: Any, b: Any) -> Any:
    is_vectors = b.ndim == 1 or b.ndim == a.ndim - 1
    return np.linalg.solve(a, b[..., None])[..., 0] if is_vectors else np.linalg.solve(a, b)


def _fft(x: Any, fft_type: Any, fft_lengths: Any, **_: Any) -> Any:
    transform = getattr(np.fft, f"{fft_type.name.lower()}n")
    return transform(x, fft_lengths, range(-len(fft_lengths), 0))


def _sort(*operands: Any, dimension: int, num_keys: int, **_: Any) -> list[Any]:
    if num_keys > 1:
        raise ValueError("it has several keys")
    order = np.argsort(operands[0], dimension)
    return [call(np.take_along_axis, x, order, dimension) for x in operands]


def _polygamma(order: Any, x: Any, **_: Any) -> Any:
    (order,) = np.unique(plain(order))
    return call(special.polygamma, int(order), x)


def _cond(which: Any, *operands: Any, branches: Any, **_: Any) -> list[Any]:
    if not is_traced(which):
        return _run(branches[np.clip(which, 0, len(branches) - 1)], *operands)
    outcomes = (_run(branch, *operands) for branch in branches)
    return [_select(which, *cases) for cases in zip(*outcomes, strict=True)]


def _while(
    *operands: Any, cond_jaxpr: Any, cond_nconsts: int, body_jaxpr: Any, body_nconsts: int, **_: Any
) -> Sequence[Any]:
    first = cond_nconsts + body_nconsts
    carry: Sequence[Any] = operands[first:]
    while True:
        (goes_on,) = _run(cond_jaxpr, *operands[:cond_nconsts], *carry)
        if is_traced(goes_on):
            raise ValueError("its number of turns depends on the parameters")
        if not goes_on:
            return carry
        carry = _run(body_jaxpr, *operands[cond_nconsts:first], *carry)


def _scan(*operands: Any, jaxpr: Any, length: int, reverse: bool, **options: Any) -> list[Any]:
    if "ft_in" in options:
        shared, carried, _ = map(len, options["ft_in"].unpack())
    else:  # before JAX 0.11
        shared, carried = options["num_consts"], options["num_carry"]

    def step(carry: Any, row: Any) -> Any:
        results = _run(jaxpr, *operands[:shared], *carry, *row)
        return tuple(results[:carried]), tuple(results[carried:])

    rest = operands[shared:]
    last, stacked = scan(step, rest[:carried], rest[carried:], length, reverse)
    return [*last, *stacked]


ELEMENTWISE: dict[str, Callable[..., Any]] = {
    **namesakes(np, "abs acos acosh add asin asinh atan atan2 atanh cbrt ceil conj cos cosh exp"),
    **namesakes(np, "exp2 expm1 floor imag log log1p log2 pow real sign sin sinh sqrt square"),
    **namesakes(np, "tan tanh"),
    **namesakes(operator, "eq ge gt le lt mul ne neg sub xor"),
    **dict.fromkeys(["copy", "name", "reduce_precision", "sharding_constraint"], lambda x: x),
    "add_any": np.add,
    "and": np.bitwise_and,
    "bessel_i0e": special.i0e,
    "bessel_i1e": special.i1e,
    "clamp": lambda low, x, high: np.minimum(np.maximum(x, low), high),
    "complex": lambda real, imag: real + 1j * imag,
    "digamma": special.digamma,
    "eq_to": np.equal,
    "erf": special.erf,
    "erf_inv": special.erfinv,
    "erfc": special.erfc,
    **dict.fromkeys(["fma", "fmuladd"], lambda a, b, c: a * b + c),
    "igamma": special.gammainc,
    "igammac": special.gammaincc,
    "is_finite": np.isfinite,
    "le_to": np.less_equal,
    "lgamma": special.gammaln,
    "logistic": special.expit,
    "lt_to": np.less,
    "max": np.maximum,
    "min": np.minimum,
    "not": np.invert,
    "one_minus_square": lambda x: (1 - x) * (1 + x),
    "or": np.bitwise_or,
    "regularized_incomplete_beta": special.betainc,
    "rem": np.fmod,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sinpi": lambda x: np.sin(math.pi * x),
    "cospi": lambda x: np.cos(math.pi * x),
    "stop_gradient": without_slope,
}
RULES: dict[str, Rule] = {
    **{name: _plain(function) for name, function in ELEMENTWISE.items()},
    "convert_element_type": lambda x, new_dtype, **_: converted(x, new_dtype),
    "device_put": lambda *operands, **_: operands,
    "div": _divide,
    "integer_pow": lambda x, y, **_: x**y,
    "nextafter": _next_after,
    "polygamma": _polygamma,
    "round": _round,
    "select_n": _select,
    # Reductions
    "argmax": lambda x, axes, **_: np.argmax(x, *axes),
    "argmin": lambda x, axes, **_: np.argmin(x, *axes),
    "cumlogsumexp": _running(np.logaddexp),
    "cummax": _running(np.maximum),
    "cummin": _running(np.minimum),
    "cumprod": _running(np.multiply),
    "cumsum": _running(np.add),
    "reduce_and": _reduction(np.all),
    "reduce_max": _reduction(np.max),
    "reduce_min": _reduction(np.min),
    "reduce_or": _reduction(np.any),
    "reduce_prod": _reduction(np.prod),
    "reduce_sum": _reduction(np.sum),
    "sort": _sort,
    # Moves
    "broadcast_in_dim": _broadcast,
    "concatenate": lambda *parts, dimension, **_: np.concatenate(parts, dimension),
    "dynamic_slice": _dynamic_slice,
    "dynamic_update_slice": _dynamic_update,
    "gather": _gather,
    "iota": _iota,
    "pad": _pad,
    "reshape": lambda x, dimensions, result, **_: np.reshape(
        np.transpose(x, dimensions) if dimensions else x, result.shape
    ),
    "rev": lambda x, dimensions, **_: np.flip(x, dimensions),
    "scatter": partial(_scatter, False),
    "scatter-add": partial(_scatter, True),
    "slice": _slice,
    "split": lambda x, sizes, axis, **_: np.split(x, np.cumsum(sizes)[:-1], axis),
    "squeeze": lambda x, result, **_: np.reshape(x, result.shape),
    "stack": lambda *parts, axis, **_: np.stack(parts, axis),
    "tile": lambda x, reps, **_: np.tile(x, reps),
    "transpose": lambda x, permutation, **_: np.transpose(x, permutation),
    "unstack": lambda x, axis, **_: np.unstack(x, axis=axis),
    # Linear algebra
    "cholesky": _plain(np.linalg.cholesky),
    "conv_general_dilated": _convolve,
    "dot_general": _dot,
    "eigh": lambda x, lower, **_: np.linalg.eigh(x if lower else x.mT)[::-1],
    "fft": _fft,
    "triangular_solve": _triangular_solve,
    # Control
    "cond": _cond,
    "scan": _scan,
    "while": _while,
}
# For these, NumPy would raise where JAX gives NaN, break ties otherwise, or be slow.
BY_JAX_IF_CONSTANT = {"cholesky", "conv_general_dilated", "eigh", "nextafter", "polygamma"}
BY_JAX_IF_CONSTANT |= {"scan", "sort", "triangular_solve", "while"}

# JAX's own functions that the tracer has whole, by their names and their numbers of operands. It
# has them in fewer operations, or their primitives are not covered.
FUNCTIONS: dict[tuple[str, int], Callable[..., Any]] = {
    ("_betaln", 2): special.betaln,
    ("_erfcx", 1): special.erfcx,
    ("_ndtri", 1): special.ndtri,
    ("_solve", 2): _solve,
    ("det", 1): np.linalg.det,
    ("expm", 1): partial(call, linalg.expm),
    ("inv", 1): np.linalg.inv,
    ("log_ndtr", 1): special.log_ndtr,
    ("logaddexp", 2): np.logaddexp,
    ("logit", 1): special.logit,
    ("ndtr", 1): special.ndtr,
    ("slogdet", 1): np.linalg.slogdet,
    ("solve", 2): _solve,
    ("xlog1py", 2): special.xlog1py,
    ("xlogy", 2): special.xlogy,
}
