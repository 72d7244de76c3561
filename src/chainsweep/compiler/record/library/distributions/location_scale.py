"""SciPy's methods of a continuous distribution, from formulas for its standardised form."""

import functools
from typing import Any

import numpy as np
from numpy import exp, expm1, inf, log, log1p

from chainsweep.compiler.record.library.distributions import family as f
from chainsweep.compiler.record.library.distributions.family import Family, Formula

LOG_2 = 0.6931471805599453
ROUNDING = 1e-15


class Standardised:
    """(x - loc) / scale, in the forms that leave the least to do for each observation."""

    def __init__(self, x: Any, loc: Any, scale: Any) -> None:
        self.shifted = x if _is_number(loc, 0) else x - loc
        self.x, self.scale = x, scale

    @functools.cached_property
    def z(self) -> Any:
        if _is_number(self.scale, 1):
            return self.shifted
        if f.is_data(self.scale) or np.size(self.scale) < np.size(self.shifted):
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
            return or_at and f.is_data(self.x) and self.x == end
        edge = 0 if _is_number(end, 0) else end * self.scale
        if not isinstance(end, int):  # as (bound - loc) / scale it was rounded; x may be that bound
            edge = edge * (1 + np.sign(end) * side * (-ROUNDING if or_at else ROUNDING))
        below, above = (self.shifted, edge)[::-side]
        return below <= above if or_at else below < above


def _is_number(value: Any, number: float) -> bool:
    return f.is_data(value) and np.ndim(value) == 0 and bool(value == number)


class Continuous(Family):
    """A distribution given by formulas of a `Standardised` and the shape parameters.

    `density` gives the log density as two terms: one that depends on x, and one that does not.
    `support` is standardised, and may be a function of the shapes; if `closed`, the density holds
    at its ends. `valid` tests the shapes. Either of `logcdf` and `logsf` gives the other.
    `quantile` is standardised too, and takes a probability and the shapes.
    """

    def __init__(
        self,
        name: str,
        density: Formula,
        support: tuple[float, float] | Formula = (-inf, inf),
        closed: bool = True,
        valid: Formula = f.positive,
        logcdf: Formula | None = None,
        logsf: Formula | None = None,
        quantile: Formula | None = None,
    ) -> None:
        self._density, self._support, self._closed, self._valid = density, support, closed, valid
        formulas = {"logpdf": self._logpdf, "pdf": f.exponential_of(self._logpdf)}
        if logcdf or logsf:
            lower = functools.partial(self._tail, logcdf or _other_tail(logsf), -inf, 0.0)
            upper = functools.partial(self._tail, logsf or _other_tail(logcdf), 0.0, -inf)
            formulas |= {"logcdf": lower, "cdf": f.exponential_of(lower)}
            formulas |= {"logsf": upper, "sf": f.exponential_of(upper)}
        if quantile:
            formulas["ppf"] = functools.partial(self._quantile, quantile)
        super().__init__(name, formulas)

    def _standardise(self, x: Any, arguments: Any, keywords: Any) -> Any:
        *shapes, loc, scale = self.bind(arguments, keywords, loc=0, scale=1)
        ends = self._support(*shapes) if callable(self._support) else self._support
        valid = f.both(self._valid(*shapes), scale > 0)
        return Standardised(f.as_array(x), loc, scale), shapes, ends, valid

    def _logpdf(self, x: Any, *arguments: Any, **keywords: Any) -> Any:
        x, shapes, ends, valid = self._standardise(x, arguments, keywords)
        varying, constant = self._density(x, *shapes)
        value = varying + f.nan_if_not(valid, constant - log(x.scale))
        for end, side in zip(ends, (-1, 1), strict=True):
            value = f.unless(
                x.beyond(end, side, not self._closed), f.nan_if_not(valid, -inf), value
            )
        return value

    def _tail(
        self, formula: Formula, below: float, above: float, x: Any, *arguments: Any, **keywords: Any
    ) -> Any:
        x, shapes, (low, high), valid = self._standardise(x, arguments, keywords)
        value = f.unless(x.beyond(low, -1, or_at=True), below, formula(x, *shapes))
        return f.nan_if_not(valid, f.unless(x.beyond(high, 1, or_at=True), above, value))

    def _quantile(self, formula: Formula, q: Any, *arguments: Any, **keywords: Any) -> Any:
        *shapes, loc, scale = self.bind(arguments, keywords, loc=0, scale=1)
        valid = f.both(self._valid(*shapes), scale > 0)
        return f.nan_if_not(valid, loc + scale * formula(f.as_array(q), *shapes))


def log1mexp(x: Any) -> Any:
    """log(1 - e^x)."""
    return np.where(x > -LOG_2, log(-expm1(x)), log1p(-exp(x)))


def _other_tail(tail: Any) -> Formula:
    return lambda *arguments: log1mexp(tail(*arguments))
