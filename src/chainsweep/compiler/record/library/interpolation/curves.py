"""Piecewise polynomials, from the arguments of SciPy's constructors."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from chainsweep.compiler.record.arrays import asarray, is_traced
from chainsweep.compiler.record.dispatch import dispatch
from chainsweep.compiler.record.library.interpolation import fitting
from chainsweep.compiler.record.library.interpolation.pieces import (
    BasisPieces,
    Pieces,
    along,
    cubics,
    lines,
    secants,
)
from chainsweep.compiler.record.wrappers import plain

DEGREES = {"zero": 0, "slinear": 1, "quadratic": 2, "cubic": 3}


def _scipy() -> Any:
    from scipy import interpolate  # which the model has imported, if it gets here

    return interpolate


def _fixed(knots: Any) -> np.ndarray:
    if is_traced(knots):
        raise ValueError("its knots depend on the parameters, as those of PchipInterpolator may")
    return np.asarray(plain(knots), float)


def _first(values: Any, axis: int) -> tuple[Any, int]:
    """Values with an axis moved to the front, and that axis counted from the front."""
    values = asarray(values)
    return dispatch(np.moveaxis, values, axis, 0), axis % values.ndim


def _derivatives(end: Any) -> Any:
    """The orders and values that one side of `make_interp_spline`'s `bc_type` sets."""
    if isinstance(end, str):
        return [fitting.NAMED_ENDS[end]] if end in fitting.NAMED_ENDS else []
    return end or []


def polynomials(c: Any, x: Any, extrapolate: Any = None, axis: int = 0) -> Pieces:
    c = dispatch(np.moveaxis, asarray(c), (axis, axis + 1), (0, 1))
    return Pieces(asarray(x), list(c[::-1]), axis).extrapolating(extrapolate)


def b_spline(t: Any, c: Any, k: int, extrapolate: Any = True, axis: int = 0) -> Pieces:
    """On each piece k + 1 basis functions are alive, one for each remainder of its number.

    So SciPy gives all their Taylor coefficients from k + 1 splines, each the sum of one such class.
    """
    t, (c, axis), classes = _fixed(t), _first(c, axis), np.arange(k + 1)
    count = len(t) - k - 1
    breaks, sums = np.unique(t[k : count + 1]), np.eye(k + 1)[np.arange(count) % (k + 1)]
    last = np.searchsorted(t, breaks[:-1], "right")[:, None] - 1
    alive, terms = c[last - (last - classes) % (k + 1)], []
    for order in classes:
        weights = _scipy().BSpline(t, sums, k)(breaks[:-1], order) / math.factorial(order)
        terms.append((along(weights, c.ndim - 1) * alive).sum(1))
    pieces = BasisPieces(asarray(breaks), terms, axis, is_clamped=t[0] == t[k])
    return pieces.extrapolating(extrapolate)


def interpolating(
    x: Any, y: Any, k: int = 3, t: Any = None, bc_type: Any = None, axis: int = 0
) -> tuple[Any, ...]:
    """The arguments of `BSpline`, from those of `make_interp_spline`."""
    x, (y, axis), is_periodic = _fixed(x), _first(y, axis), bc_type == "periodic"
    ends = [bc_type] * 2 if bc_type is None or isinstance(bc_type, str) else bc_type
    derivatives = list(map(_derivatives, ends))
    zeros = [[(order, 0.0) for order, _ in end] or None for end in derivatives]
    # A fit to zeros gives the knots, and raises if SciPy would.
    blank = _scipy().make_interp_spline(
        x, np.zeros(len(y)), k, plain(t), zeros if any(zeros) else bc_type
    )
    if k > 1 or t is not None:
        y = fitting.coefficients(x, y, blank.t, k, derivatives=derivatives, is_periodic=is_periodic)
    return blank.t, dispatch(np.moveaxis, y.copy(), 0, axis), k, blank.extrapolate, axis


def splrep(
    x: Any,
    y: Any,
    w: Any = None,
    xb: Any = None,
    xe: Any = None,
    k: int = 3,
    s: Any = None,
    t: Any = None,
    per: Any = 0,
) -> tuple[Any, Any, int]:
    if t is None and (s or (s is None and w is not None)):
        raise ValueError("its s is not 0, so its knots would depend on the parameters")
    x, weights = _fixed(x), 1.0 if w is None else plain(w)
    knots = _scipy().splrep(x, np.zeros(len(y)), *plain([w, xb, xe, k, 0, s, t]), per=per)[0]
    c = fitting.coefficients(x, asarray(y), knots, k, weights=weights, is_periodic=bool(per))
    return asarray(knots), dispatch(np.pad, c, (0, k + 1)), k


def cubic_spline(
    x: Any, y: Any, axis: int = 0, bc_type: Any = "not-a-knot", extrapolate: Any = None
) -> Pieces:
    x, first = _fixed(x), _first(y, axis)[0]
    _scipy().CubicSpline(x, np.zeros(len(first)))  # which raises if the knots are unfit
    slopes = fitting.cubic_slopes(x, first, bc_type)
    if extrapolate is None and bc_type == "periodic":
        extrapolate = "periodic"
    return hermite(x, y, dispatch(np.moveaxis, slopes, 0, axis), axis, extrapolate)


def hermite(x: Any, y: Any, dydx: Any, axis: int = 0, extrapolate: Any = None) -> Pieces:
    (y, axis), slopes = _first(y, axis), _first(dydx, axis)[0]
    return replace(cubics(asarray(x), y, slopes), axis=axis).extrapolating(extrapolate)


def _local(rule: Callable[..., Any], x: Any, y: Any, axis: int, extrapolate: Any) -> Pieces:
    """The cubics whose slopes follow by a rule from the widths and secants."""
    widths, secant = secants(asarray(x), _first(y, axis)[0])
    slopes = rule(widths, secant) if len(secant) > 1 else secant[[0, 0]]
    return hermite(x, y, dispatch(np.moveaxis, slopes, 0, axis), axis, extrapolate)


def pchip(x: Any, y: Any, axis: int = 0, extrapolate: Any = None) -> Pieces:
    """Fritsch and Butland's harmonic means, and Moler's rule at the ends."""

    def at_end(h: Any, m: Any) -> Any:
        slope = m[:1] + (m[:1] - m[1:2]) * (h[:1] / (h[:1] + h[1:2]))
        overshoots = (np.sign(m[:1]) != np.sign(m[1:2])) & (abs(slope) > 3 * abs(m[:1]))
        slope = np.where(overshoots & (slope * m[:1] > 0), 3 * m[:1], slope)
        return np.where(np.sign(slope) != np.sign(m[:1]), 0.0, slope)

    def slopes(h: Any, m: Any) -> Any:
        before, after = 2 * h[1:] + h[:-1], h[1:] + 2 * h[:-1]
        mean = (before + after) / (before / m[:-1] + after / m[1:])
        inner = np.where(np.sign(m[:-1]) * np.sign(m[1:]) > 0, mean, 0.0)
        return np.concatenate([at_end(h, m), inner, at_end(h[::-1], m[::-1])])

    return _local(slopes, x, y, axis, extrapolate)


def akima(
    x: Any, y: Any, axis: int = 0, *, method: str = "akima", extrapolate: Any = None
) -> Pieces:
    def slopes(_: Any, m: Any) -> Any:
        for _ in range(2):
            m = np.concatenate([2 * m[:1] - m[1:2], m, 2 * m[-1:] - m[-2:-1]])
        weights = abs(m[1:] - m[:-1])
        if {"akima": False, "makima": True}[method]:
            weights = weights + 0.5 * abs(m[1:] + m[:-1])
        total = weights[2:] + weights[:-2]
        mean = m[1:-2] + weights[:-2] / total * (m[2:-1] - m[1:-2])
        return np.where(total > 1e-9 * total.max(), mean, 0.5 * (m[3:] + m[:-3]))  # as in SciPy

    return _local(slopes, x, y, axis, extrapolate or False)


def interp1d(
    x: Any,
    y: Any,
    kind: Any = "linear",
    axis: int = -1,
    copy: Any = True,
    bounds_error: Any = None,
    fill_value: Any = math.nan,
    assume_sorted: bool = False,
) -> Pieces:
    x, (y, axis) = asarray(x), _first(y, axis)
    if not assume_sorted:
        order = np.argsort(x, kind="stable")
        x, y = x[order], y[order]
    if kind == "linear":
        pieces = lines(x, y)
    elif kind in ("nearest", "nearest-up"):
        middles = np.concatenate([x[:1], x[:-1] / 2 + x[1:] / 2, x[-1:]])
        pieces = Pieces(middles, [y], side="left" if kind == "nearest" else "right")
    elif kind in ("previous", "zero", 0):
        below = math.nan if kind == "previous" else None
        pieces = Pieces(np.concatenate([x, x[-1:]]), [y], fills=(below, None))
    elif kind == "next":
        pieces = Pieces(np.concatenate([x[:1], x]), [y], fills=(None, math.nan), side="left")
    else:
        pieces = b_spline(*interpolating(x, y, DEGREES.get(kind, kind)))
    if isinstance(fill_value, str):  # "extrapolate"
        return replace(pieces, axis=axis)
    if bounds_error or bounds_error is None:
        return replace(pieces, axis=axis, outside="raise")
    is_pair = isinstance(fill_value, tuple) and len(fill_value) == 2
    fills = fill_value if is_pair else (fill_value,) * 2
    below, above = (math.nan if fill is None else fill for fill in fills)
    return replace(pieces, axis=axis, fills=(below, above))
