"""SciPy's methods, from a distribution's formulas. A mask that data decide costs nothing."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import exp, expm1, inf, log, log1p
from scipy import stats

from chainsweep.compiler.graph.nodes import refuse
from chainsweep.compiler.record.arrays import is_traced

Formula = Callable[..., Any]

LOG_2 = 0.6931471805599453
ROUNDING = 1e-15


def is_data(value: Any) -> bool:
    return isinstance(value, np.ndarray | np.generic | float | int)


def as_array(value: Any) -> Any:
    """`np.asarray` for what may be traced, or be a list that holds traced values."""
    if isinstance(value, list | tuple) and value:
        return np.stack([as_array(entry) for entry in value])
    if hasattr(value, "__array_function__") and not is_data(value):
        return value
    return np.asarray(value, float)


def unless(condition: Any, exception: Any, value: Any) -> Any:
    """`np.where`, which costs nothing if the data show that the condition never holds."""
    if is_data(condition) and not np.any(condition):
        shape = np.broadcast_shapes(np.shape(condition), np.shape(value))
        return value if shape == np.shape(value) else np.broadcast_to(value, shape)
    return np.where(condition, exception, value)


def times_log(factor: Any, logarithm: Any) -> Any:
    """The product, with 0 log(0) = 0."""
    zero, infinite = factor == 0, logarithm == -np.inf
    if any(is_data(mask) and not np.any(mask) for mask in (zero, infinite)):
        return factor * logarithm
    moot = zero if is_data(zero) and not is_data(infinite) else zero & infinite
    return factor * np.where(moot, 0.0, logarithm)


def both(*conditions: Any) -> Any:
    """Where all conditions hold, leaving out those that the data show to hold everywhere."""
    open_ones = [each for each in conditions if not (is_data(each) and np.all(each))]
    return functools.reduce(np.logical_and, open_ones) if open_ones else np.True_


def positive(*values: Any) -> Any:
    return both(*(value > 0 for value in values))


def nan_if_not(valid: Any, value: Any) -> Any:
    return unless(np.logical_not(valid), np.nan, value)


class Family:
    """Stands for `scipy.stats.<name>`. `formulas` are the methods that can be traced, by name."""

    def __init__(self, name: str, formulas: dict[str, Formula]) -> None:
        self.name, self.original, self.methods = name, getattr(stats, name), tuple(formulas)
        for method, formula in formulas.items():
            setattr(self, method, np.errstate(all="ignore")(formula))

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "original"), name)

    def __call__(self, *arguments: Any, **keywords: Any) -> "Frozen":
        return Frozen(self, arguments, keywords)

    def bind(self, arguments: tuple[Any, ...], keywords: dict[str, Any], **defaults: float) -> Any:
        """The shape parameters and then those in `defaults`, from a call in SciPy's manner."""
        names = (self.original.shapes or "").replace(",", " ").split() + list(defaults)
        given = dict(zip(names, arguments, strict=False))
        values = defaults | given | keywords
        if len(given) < len(arguments) or set(given) & set(keywords) or set(values) != set(names):
            raise TypeError(f"{self.name} takes the parameters {', '.join(names)}")
        return [as_array(values[name]) for name in names]


class Frozen:
    """A family with its parameters given."""

    def __init__(self, family: Family, args: tuple[Any, ...], kwds: dict[str, Any]) -> None:
        self._family, self.args, self.kwds = family, args, kwds

    def __getattr__(self, name: str) -> Any:
        family = object.__getattribute__(self, "_family")
        if name in family.methods:
            return lambda *x, **named: getattr(family, name)(
                *x, *named.values(), *self.args, **self.kwds
            )
        if is_traced((self.args, self.kwds)) and not name.startswith("_"):
            refuse(f"scipy.stats.{family.name}.{name} is not covered")
        return getattr(family.original(*self.args, **self.kwds), name)


def exponential_of(formula: Formula) -> Formula:
    return lambda *arguments, **keywords: np.exp(formula(*arguments, **keywords))


class Standardised:
    """(x - loc) / scale, in the forms that leave the least to do for each observation."""

    def __init__(self, x: Any, loc: Any, scale: Any) -> None:
        self.shifted = x if _is_number(loc, 0) else x - loc
        self.x, self.scale = x, scale

    @functools.cached_property
    def z(self) -> Any:
        if _is_number(self.scale, 1):
            return self.shifted
        if is_data(self.scale) or np.size(self.scale) < np.size(self.shifted):
            return self.shifted * (1 / self.scale)
        return self.shifted / self.scale

    @functools.cached_property
    def log(self) -> Any:
        """log(z). If x is data, its own logarithm is taken once and for all."""
        return log(self.shifted) - log(self.scale)

    def power(self, exponent: Any) -> Any:
        return exp(exponent * self.log)

    def beyond(self, end: Any, side: int, or_at: bool) -> Any:
        """Where z is below (`side` is -1) or above (1) an end of the support."""
        if _is_number(end, inf) or _is_number(end, -inf):
            return or_at and is_data(self.x) and self.x == end
        edge = 0 if _is_number(end, 0) else end * self.scale
        if not isinstance(end, int):  # as (bound - loc) / scale it was rounded; x may be that bound
            edge = edge * (1 + np.sign(end) * side * (-ROUNDING if or_at else ROUNDING))
        below, above = (self.shifted, edge)[::-side]
        return below <= above if or_at else below < above


def _is_number(value: Any, number: float) -> bool:
    return is_data(value) and np.ndim(value) == 0 and bool(value == number)


class Continuous(Family):
    """A distribution given by formulas of a `Standardised` and the shape parameters.

    `density` gives the log density as two terms: one that depends on x, and one that does not.
    `support` is standardised, and may be a function of the shapes; if `closed`, the density holds
    at its ends. `valid` tests the shapes. Either of `logcdf` and `logsf` gives the other, and
    `tails` gives the pair. `quantile` is standardised too, and takes a probability and the shapes.
    """

    def __init__(
        self,
        name: str,
        density: Formula,
        support: tuple[float, float] | Formula = (-inf, inf),
        closed: bool = True,
        valid: Formula = positive,
        logcdf: Formula | None = None,
        logsf: Formula | None = None,
        tails: Formula | None = None,
        quantile: Formula | None = None,
    ) -> None:
        self._density, self._support, self._closed, self._valid = density, support, closed, valid
        formulas = {"logpdf": self._logpdf, "pdf": exponential_of(self._logpdf)}
        logcdf, logsf = _sides(tails) if tails else (logcdf, logsf)
        formulas |= self._tails(logcdf or _other_tail(logsf), logsf or _other_tail(logcdf))
        if quantile:
            formulas["ppf"] = functools.partial(self._quantile, quantile)
        super().__init__(name, formulas)

    def _tails(self, logcdf: Formula, logsf: Formula, /) -> dict[str, Formula]:
        return _tail_methods(self._tail, logcdf, logsf)

    def _standardise(self, x: Any, arguments: Any, keywords: Any) -> Any:
        *shapes, loc, scale = self.bind(arguments, keywords, loc=0, scale=1)
        ends = self._support(*shapes) if callable(self._support) else self._support
        valid = both(self._valid(*shapes), scale > 0)
        return Standardised(as_array(x), loc, scale), shapes, ends, valid

    def _logpdf(self, x: Any, *arguments: Any, **keywords: Any) -> Any:
        x, shapes, ends, valid = self._standardise(x, arguments, keywords)
        varying, constant = self._density(x, *shapes)
        value = varying + nan_if_not(valid, constant - log(x.scale))
        for end, side in zip(ends, (-1, 1), strict=True):
            value = unless(x.beyond(end, side, not self._closed), nan_if_not(valid, -inf), value)
        return value

    def _tail(
        self, formula: Formula, below: float, above: float, x: Any, *arguments: Any, **keywords: Any
    ) -> Any:
        x, shapes, (low, high), valid = self._standardise(x, arguments, keywords)
        value = unless(x.beyond(low, -1, or_at=True), below, formula(x, *shapes))
        return nan_if_not(valid, unless(x.beyond(high, 1, or_at=True), above, value))

    def _quantile(self, formula: Formula, q: Any, *arguments: Any, **keywords: Any) -> Any:
        *shapes, loc, scale = self.bind(arguments, keywords, loc=0, scale=1)
        valid = both(self._valid(*shapes), scale > 0)
        return nan_if_not(valid, loc + scale * formula(as_array(q), *shapes))


class Circular(Continuous):
    """Symmetric, with a cdf that may be negative. So `tails` gives the cdf and its logarithm."""

    def _tails(self, cdf: Formula, logcdf: Formula, /) -> dict[str, Formula]:
        def mirrored(formula: Formula) -> Formula:
            return lambda x, *shapes: formula(Standardised(-x.shifted, 0, x.scale), *shapes)

        return super()._tails(logcdf, mirrored(logcdf)) | {
            "cdf": functools.partial(self._tail, cdf, 0.0, 1.0),
            "sf": functools.partial(self._tail, mirrored(cdf), 1.0, 0.0),
        }


def _sides(tails: Formula) -> tuple[Formula, Formula]:
    return lambda *arguments: tails(*arguments)[0], lambda *arguments: tails(*arguments)[1]


def _tail_methods(tail: Formula, logcdf: Formula, logsf: Formula) -> dict[str, Formula]:
    """`tail` takes a formula, its values below and above the support, and a call's arguments."""
    lower = functools.partial(tail, logcdf, -inf, 0.0)
    upper = functools.partial(tail, logsf, 0.0, -inf)
    return {
        "logcdf": lower,
        "cdf": exponential_of(lower),
        "logsf": upper,
        "sf": exponential_of(upper),
    }


def log1mexp(x: Any) -> Any:
    """log(1 - e^x)."""
    return np.where(x > -LOG_2, log(-expm1(x)), log1p(-exp(x)))


def _other_tail(tail: Any) -> Formula:
    return lambda *arguments: log1mexp(tail(*arguments))


class Discrete(Family):
    """Given by its log `mass` and `tails` at k, its `support`, and which shapes are `valid`."""

    def __init__(
        self, name: str, mass: Formula, support: Formula, valid: Formula, tails: Formula
    ) -> None:
        self._mass, self._support, self._valid = mass, support, valid
        formulas = {"logpmf": self._logpmf, "pmf": exponential_of(self._logpmf)}
        super().__init__(name, formulas | _tail_methods(self._tail, *_sides(tails)))

    def _tail(
        self, formula: Formula, below: float, above: float, k: Any, *arguments: Any, **keywords: Any
    ) -> Any:
        *shapes, loc = self.bind(arguments, keywords, loc=0)
        k, (low, high) = np.floor(as_array(k) - loc), self._support(*shapes)
        value = unless(k < low, below, unless(k >= high, above, formula(k, *shapes)))
        return nan_if_not(both(self._valid(*shapes), k == k), value)

    def _logpmf(self, k: Any, *arguments: Any, **keywords: Any) -> Any:
        *shapes, loc = self.bind(arguments, keywords, loc=0)
        k, (low, high) = as_array(k) - loc, self._support(*shapes)
        outside = (k < low) | (k > high) | (k > np.floor(k))
        return nan_if_not(self._valid(*shapes), unless(outside, -inf, self._mass(k, *shapes)))
