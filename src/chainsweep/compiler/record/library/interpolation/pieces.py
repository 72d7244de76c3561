"""Piecewise polynomials, whose coefficients and points may depend on the parameters."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from chainsweep.compiler.record.arrays import asarray, entrywise
from chainsweep.compiler.record.dispatch import dispatch
from chainsweep.compiler.record.library.indexing import gathered
from chainsweep.compiler.record.library.signatures import handles


def along(vector: Any, ndim: int) -> Any:
    """With axes added at the end, so that it broadcasts against that many more."""
    return asarray(vector)[(..., *[None] * ndim)] if ndim else vector


def piece_of(breaks: Any, x: Any, side: str = "right") -> Any:
    """The interval that holds x, or else the nearest."""
    return dispatch(np.searchsorted, breaks[1:-1], x, side)


@dataclass(frozen=True)
class Pieces:
    """`terms[k][i]` multiplies (x - breaks[i])^k between breaks i and i + 1. It may be an array."""

    breaks: Any
    terms: list[Any]
    axis: int = 0  # at which the axes of the points stand in a result
    outside: str = "extend"  # or "periodic", "clamp" or "raise"
    fills: tuple[Any, Any] = (None, None)  # what replaces the values below and above the breaks
    side: str = "right"  # of a break, where the piece that holds it lies

    def extrapolating(self, extrapolate: Any) -> "Pieces":
        """With SciPy's option of that name, which is true, false or "periodic"."""
        if extrapolate is None:
            return self
        outside = "periodic" if extrapolate == "periodic" else "extend"
        return replace(self, outside=outside, fills=(None if extrapolate else math.nan,) * 2)

    def with_ext(self, ext: Any) -> "Pieces":
        """With FITPACK's option of that name."""
        if ext is None:
            return self
        mode = ["extrapolate", "zeros", "raise", "const"].index(ext) if type(ext) is str else ext
        outside = ["extend", "extend", "raise", "clamp"][mode]
        return replace(self, outside=outside, fills=(0.0 if mode == 1 else None,) * 2)

    def refuses(self, x: Any, *_: Any, **options: Any) -> Any:
        """Where SciPy raises."""
        if self.with_ext(options.get("ext")).outside != "raise":
            return False
        return (asarray(x) < self.breaks[0]) | (asarray(x) > self.breaks[-1])

    def __call__(self, x: Any, nu: int = 0, extrapolate: Any = None, *, ext: Any = None) -> Any:
        if nu and self.with_ext(ext).outside == "clamp":
            raise ValueError("it takes a derivative with ext=3")
        return entrywise(self.derivative(nu).extrapolating(extrapolate).with_ext(ext).at, x)

    def at(self, x: Any) -> Any:
        x, low, high, extra = asarray(x), self.breaks[0], self.breaks[-1], self.terms[0].ndim - 1
        if self.outside == "periodic":
            x = low + (x - low) % (high - low)
        elif self.outside == "clamp":
            x = dispatch(np.clip, x, low, high)
        piece = piece_of(self.breaks, x, self.side)
        offset = along(x - gathered(self.breaks, piece), extra)
        value = gathered(self.terms[-1], piece)
        for term in self.terms[-2::-1]:
            value = value * offset + gathered(term, piece)
        for beyond, fill in zip((x < low, x > high), self.fills, strict=True):
            if fill is not None:
                value = dispatch(np.where, along(beyond, extra), fill, value)
        if not self.axis:
            return value
        return dispatch(np.moveaxis, value, range(x.ndim), range(self.axis, self.axis + x.ndim))

    def derivative(self, nu: int = 1) -> "Pieces":
        if nu <= 0:
            return self.antiderivative(-nu) if nu else self
        terms = [term * math.perm(k, nu) for k, term in enumerate(self.terms) if k >= nu]
        return replace(self, terms=terms or [asarray(np.zeros(self.terms[0].shape))])

    def antiderivative(self, nu: int = 1) -> "Pieces":
        """That which is zero at the first break. It is not periodic."""
        if nu <= 0:
            return self.derivative(-nu)
        widths = along(self.breaks[1:] - self.breaks[:-1], self.terms[0].ndim - 1)
        terms = [term / (k + 1) for k, term in enumerate(self.terms)]
        areas: Any = sum(term * widths ** (k + 1) for k, term in enumerate(terms))
        starts = dispatch(np.insert, areas.cumsum(0)[:-1], 0, 0.0, 0)
        once = replace(self, terms=[starts, *terms])
        return once.extrapolating(False if self.outside == "periodic" else None).antiderivative(
            nu - 1
        )

    def integrate(self, a: Any, b: Any, extrapolate: Any = None) -> Any:
        pieces = self.extrapolating(extrapolate)
        area = Pieces(self.breaks, self.terms, fills=pieces.fills).antiderivative()
        if pieces.outside != "periodic":
            return area.at(b) - area.at(a)
        low, high, cyclic = self.breaks[0], self.breaks[-1], area.extrapolating("periodic")
        turns = (b - low) // (high - low) - (a - low) // (high - low)
        return turns * area.at(high) + (cyclic.at(b) - cyclic.at(a))

    def integral(self, a: Any, b: Any) -> Any:
        """FITPACK's, for which the curve is zero beyond its breaks."""
        a, b = (dispatch(np.clip, end, self.breaks[0], self.breaks[-1]) for end in (a, b))
        return self.integrate(a, b, extrapolate=True)


@dataclass(frozen=True)
class BasisPieces(Pieces):
    """Those of a B-spline, for whose integrals SciPy has other conventions."""

    is_clamped: bool = True  # whether no knot lies before the first break

    def antiderivative(self, nu: int = 1) -> Pieces:
        if nu > 0 and not self.is_clamped:
            raise ValueError("some of its knots lie before its interval")
        return super().antiderivative(nu)

    def integrate(self, a: Any, b: Any, extrapolate: Any = None) -> Any:
        if self.extrapolating(extrapolate).fills[0] is not None:
            return self.integral(a, b)
        return super().integrate(a, b, extrapolate)


def secants(x: Any, y: Any) -> tuple[Any, Any]:
    """The width of each interval, and the slope across it."""
    widths = along(x[1:] - x[:-1], y.ndim - 1)
    return widths, (y[1:] - y[:-1]) / widths


def lines(x: Any, y: Any) -> Pieces:
    return Pieces(x, [y[:-1], secants(x, y)[1]])


def cubics(x: Any, y: Any, slopes: Any) -> Pieces:
    """Hermite's, which have these values and slopes at the breaks."""
    widths, secant = secants(x, y)
    bend = (slopes[:-1] + slopes[1:] - 2 * secant) / widths
    return Pieces(x, [y[:-1], slopes[:-1], (secant - slopes[:-1]) / widths - bend, bend / widths])


@handles(np.interp)
def interp(
    x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None
) -> Any:
    x, xp, fp = map(asarray, (x, xp, fp))
    if period is not None:
        period, left, right = abs(period), None, None
        order = np.argsort(xp % period)
        order = np.concatenate([order[-1:], order, order[:1]])
        x, xp, fp = x % period, (xp % period)[order], fp[order]
        xp = xp + period * np.r_[-1, np.zeros(len(xp) - 2), 1]
    fills = fp[0] if left is None else left, fp[-1] if right is None else right
    inside = replace(lines(xp, fp), fills=fills)(x)
    return dispatch(np.where, x == xp[-1], fp[-1], inside)
