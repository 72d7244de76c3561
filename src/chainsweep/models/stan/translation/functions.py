"""Stan's operators and functions, by name. Each takes and gives values with their Stan types."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy import exp, log, log1p
from scipy import special

from chainsweep.compiler.record.library.distributions.family import log1mexp
from chainsweep.compiler.record.stand_ins import FunctionStandIn
from chainsweep.models.stan.translation.algebra import ALGEBRA, as_matrix, diagonal
from chainsweep.models.stan.translation.values import (
    Formula,
    StanValue,
    Untranslatable,
    applied,
    computed,
    entrywise,
    is_known,
    scalar,
    side_by_side,
    size_of,
)

Function = Callable[..., StanValue]

_logsumexp, _polygamma = map(FunctionStandIn, (special.logsumexp, special.polygamma))


def log_sum_exp(x: Any) -> Any:
    """Along the last axis. A pair needs only one exponential."""
    if x.shape[-1] <= 2:
        return np.logaddexp.reduce(x, axis=-1)
    return _logsumexp(x, axis=-1)


def log_diff_exp(a: Any, b: Any) -> Any:
    return a + log1mexp(b - a)


def log_choose(n: Any, k: Any) -> Any:
    return -log1p(n) - special.betaln(n - k + 1, k + 1)


def _log_mix(share: Any, a: Any, b: Any) -> Any:
    return np.logaddexp(log(share) + a, log1p(-share) + b)


CONSTANTS = {"pi": math.pi, "e": math.e, "sqrt2": math.sqrt(2), "not_a_number": math.nan}
CONSTANTS |= {"positive_infinity": math.inf, "negative_infinity": -math.inf}
CONSTANTS |= {"machine_precision": math.ulp(1.0)}

SHARED = (
    "exp exp2 expm1 log1p sqrt cbrt square sin cos tan sinh cosh tanh hypot floor ceil trunc "
    "fmin fmax fmod"
)
ENTRYWISE: dict[str, Formula] = {
    **{name: getattr(np, name) for name in SHARED.split()},
    **{
        f"a{x}": getattr(np, f"arc{x}")
        for x in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")
    },
    **{name: getattr(special, name) for name in ("erf", "erfc", "logit", "digamma", "beta")},
    **dict.fromkeys(["^", ".^", "pow"], np.power),
    **dict.fromkeys(["./", "elt_divide"], np.divide),
    "lmultiply": special.xlogy,
    **dict.fromkeys(["inv_Phi", "std_normal_qf"], special.ndtri),
    "log": log,
    "round": lambda x: np.trunc(x + np.where(x < 0, -0.5, 0.5)),
    "step": lambda x: x >= 0,
    "fdim": lambda a, b: np.maximum(a - b, 0.0),
    "fma": lambda a, b, c: a * b + c,
    "inv": lambda x: 1 / x,
    "inv_sqrt": lambda x: 1 / np.sqrt(x),
    "inv_square": lambda x: 1 / (x * x),
    "inv_logit": special.expit,
    "inv_cloglog": lambda x: -np.expm1(-exp(x)),
    "log_inv_logit": special.log_expit,
    "log1m_inv_logit": lambda x: special.log_expit(-x),
    "log_inv_logit_diff": lambda a, b: (
        special.log_expit(a) + special.log_expit(-b) + log1mexp(b - a)
    ),
    "log1m": lambda x: log1p(-x),
    "log1p_exp": lambda x: np.logaddexp(0.0, x),
    "log1m_exp": log1mexp,
    "log_diff_exp": log_diff_exp,
    "Phi": special.ndtr,
    "Phi_approx": lambda x: special.expit(x * (0.07056 * x * x + 1.5976)),
    "lgamma": special.gammaln,
    "tgamma": special.gamma,
    "trigamma": lambda x: _polygamma(1, x),
    "lbeta": special.betaln,
    "lchoose": log_choose,
    "log_rising_factorial": lambda x, n: special.gammaln(x + n) - special.gammaln(x),
    "log_falling_factorial": lambda x, n: special.gammaln(x + 1) - special.gammaln(x - n + 1),
    "gamma_p": special.gammainc,
    "gamma_q": special.gammaincc,
}
# Integers give an integer.
WHOLE: dict[str, Formula] = {
    **dict.fromkeys([".*", "elt_multiply"], np.multiply),
    **dict.fromkeys(["+", "add"], lambda a, b=None: a if b is None else a + b),
    **dict.fromkeys(["-", "subtract", "minus"], lambda a, b=None: -a if b is None else a - b),
    "%": np.fmod,
    "abs": np.abs,
    "choose": lambda n, k: np.rint(special.binom(n, k)),
}
# Anything gives an integer.
COUNTS: dict[str, Formula] = {
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
    "!": np.logical_not,
    "is_nan": np.isnan,
    "is_inf": np.isinf,
}


def flat(x: StanValue) -> Any:
    """A row of entries for each turn, with a matrix's by column."""
    entries = x.entries.mT if x.kind == "matrix" else x.entries
    return entries.reshape(len(entries), -1)


def _element(*values: StanValue) -> str:
    return "int" if all(x.kind == "int" for x in values) else "real"


def _reduction(
    formula: Formula, empty: float, pair: Formula | None = None, whole: bool = True
) -> Function:
    def reduce(*values: StanValue) -> StanValue:
        if pair and len(values) == 2:
            return entrywise(pair, *values, whole=whole)
        x, kind = values[0].entries, _element(*values) if whole else "real"
        if not x.size:
            return scalar(empty, kind)
        return StanValue(kind, computed(formula, x.reshape(len(x), -1)))

    return reduce


def _variance(x: Any) -> Any:
    return x.var(1, ddof=1) if x.shape[1] > 1 else np.zeros(len(x))


def _along(formula: Formula) -> Function:
    return lambda x: applied(x.kind, formula, x)


def _log_softmax(x: Any) -> Any:
    return x - log_sum_exp(x)[..., None]


def _log_or_constant(formula: Formula, base: float) -> Function:
    return lambda *x: entrywise(formula, *x) if x else scalar(math.log(base))


def array_of(items: Sequence[StanValue]) -> StanValue:
    kind = max((x.kind for x in items), key=lambda kind: kind != "int")
    return StanValue(kind, np.stack(side_by_side([x.entries for x in items]), axis=1))


def row_of(items: Sequence[StanValue]) -> StanValue:
    if not items:
        return StanValue("row_vector", np.empty((1, 0)))
    return array_of(items)._replace(kind="matrix" if items[0].shape else "row_vector")


def _joined(kind: str, axis: int, *parts: Any) -> StanValue:
    return StanValue(kind, np.concatenate(side_by_side(parts), axis=axis))


def _append(along: str, axis: int) -> Function:
    def append(a: StanValue, b: StanValue) -> StanValue:
        if {a.kind, b.kind} <= {along, "real", "int"}:
            return _joined(along, 1, flat(a), flat(b))
        return _joined("matrix", axis, as_matrix(a), as_matrix(b))

    return append


def _repeated(kind: str | None) -> Function:
    def repeat(x: StanValue, *counts: StanValue) -> StanValue:
        sizes = [size_of(n) for n in counts]
        entries = x.entries.reshape(len(x.entries), *[1] * len(sizes), *x.shape)
        return StanValue(kind or x.kind, np.broadcast_to(entries, (len(entries), *sizes, *x.shape)))

    return repeat


def _rep_matrix(x: StanValue, *counts: StanValue) -> StanValue:
    entries = _repeated(None)(x, *counts).entries
    return StanValue("matrix", entries.mT if x.kind == "vector" else entries)


def _to_matrix(x: StanValue, *options: StanValue) -> StanValue:
    if not options:
        return StanValue("matrix", x.entries if x.depth else as_matrix(x))
    rows, columns, *by_column = map(size_of, options)
    if by_column == [0]:
        return StanValue("matrix", flat(x).reshape(len(x.entries), rows, columns))
    return StanValue("matrix", flat(x).reshape(len(x.entries), columns, rows).mT)


def _diag_matrix(x: StanValue) -> StanValue:
    return StanValue("matrix", np.where(np.eye(x.shape[0], dtype=bool), x.entries[:, None], 0.0))


def _filled(kind: str, make: Callable[..., Any]) -> Function:
    """`make` takes whole numbers."""
    return lambda *sizes: StanValue(kind, make(*map(size_of, sizes))[None])


def _linspaced(kind: str) -> Function:
    def spaced(n: StanValue, low: StanValue, high: StanValue) -> StanValue:
        shares = np.linspace(0, 1, size_of(n)) if size_of(n) > 1 else np.ones(size_of(n))
        return applied(kind, lambda a, b: a[:, None] + (b - a)[:, None] * shares, low, high)

    return spaced


def _spaced_integers(n: int, low: int, high: int) -> Any:
    """They are evenly spaced, or else evenly repeated, even if they then stop short."""
    if n == 1:
        return np.array([float(high)])
    if high - low + 1 >= n:
        return low + np.arange(float(n)) * ((high - low) // (n - 1))
    return low + np.arange(float(n)) // math.ceil(n / (high - low + 1))


def _dims(x: StanValue) -> tuple[int, ...]:
    axis = {"vector": -1, "row_vector": -2}.get(x.kind, ())
    return np.expand_dims(x.entries, axis).shape[1:]


def _order(sign: int) -> Function:
    def order(x: StanValue) -> StanValue:
        if not is_known(x.entries):
            raise Untranslatable("an index depends on the parameters")
        return StanValue("int", np.argsort(sign * x.entries, 1, kind="stable").astype(float) + 1)

    return order


def _size(count: Callable[[StanValue], Any]) -> Function:
    return lambda x: StanValue("int", np.array([count(x)], float))


FUNCTIONS: dict[str, Function] = {
    **ALGEBRA,
    **{name: functools.partial(scalar, number) for name, number in CONSTANTS.items()},
    **{name: functools.partial(entrywise, formula) for name, formula in ENTRYWISE.items()},
    **{name: functools.partial(entrywise, each, whole=True) for name, each in WHOLE.items()},
    **{
        name: lambda *x, each=each: entrywise(each, *x)._replace(kind="int")
        for name, each in COUNTS.items()
    },
    "log2": _log_or_constant(np.log2, 2),
    "log10": _log_or_constant(np.log10, 10),
    "sum": _reduction(lambda x: x.sum(1), 0),
    "prod": _reduction(lambda x: x.prod(1), 1),
    "min": _reduction(lambda x: x.min(1), math.inf, np.minimum),
    "max": _reduction(lambda x: x.max(1), -math.inf, np.maximum),
    "mean": _reduction(lambda x: x.mean(1), math.nan, whole=False),
    "variance": _reduction(_variance, math.nan, whole=False),
    "sd": _reduction(lambda x: np.sqrt(_variance(x)), math.nan, whole=False),
    "log_sum_exp": _reduction(log_sum_exp, -math.inf, np.logaddexp, whole=False),
    "log_mix": functools.partial(entrywise, _log_mix),
    "softmax": _along(lambda x: exp(_log_softmax(x))),
    "log_softmax": _along(_log_softmax),
    "cumulative_sum": _along(lambda x: np.cumsum(x, axis=1)),
    "sort_asc": _along(lambda x: np.sort(x, axis=1)),
    "sort_desc": _along(lambda x: np.sort(x, axis=1)[:, ::-1]),
    "sort_indices_asc": _order(1),
    "sort_indices_desc": _order(-1),
    "reverse": lambda x: x._replace(entries=x.entries[:, ::-1]),
    "size": _size(lambda x: x.shape[0] if x.depth else math.prod(x.shape)),
    "num_elements": _size(lambda x: math.prod(x.shape)),
    "rows": _size(lambda x: as_matrix(x).shape[1]),
    "cols": _size(lambda x: as_matrix(x).shape[2]),
    "dims": _size(_dims),
    "to_vector": lambda x: StanValue("vector", flat(x)),
    "to_row_vector": lambda x: StanValue("row_vector", flat(x)),
    "to_array_1d": lambda x: StanValue(_element(x), flat(x)),
    "to_matrix": _to_matrix,
    "append_row": _append("vector", 1),
    "append_col": _append("row_vector", 2),
    "append_array": lambda a, b: _joined(
        b.kind if a.kind == "int" else a.kind, 1, a.entries, b.entries
    ),
    "rep_array": _repeated(None),
    "rep_vector": _repeated("vector"),
    "rep_row_vector": _repeated("row_vector"),
    "rep_matrix": _rep_matrix,
    "diagonal": lambda x: StanValue("vector", diagonal(x.entries)),
    "diag_matrix": _diag_matrix,
    "identity_matrix": _filled("matrix", np.eye),
    "linspaced_int_array": _filled("int", _spaced_integers),
}
for _name, _kind in {
    "vector": "vector",
    "row_vector": "row_vector",
    "array": "real",
    "int_array": "int",
}.items():
    FUNCTIONS[f"zeros_{_name}"] = _filled(_kind, np.zeros)
    FUNCTIONS[f"ones_{_name}"] = _filled(_kind, np.ones)
    FUNCTIONS[f"one_hot_{_name}"] = _filled(_kind, lambda n, k: (np.arange(n) == k - 1) * 1.0)
    FUNCTIONS.setdefault(f"linspaced_{_name}", _linspaced(_kind))
