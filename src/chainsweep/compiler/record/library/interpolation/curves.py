"""Piecewise polynomials, from the arguments of SciPy's constructors.

A spline through traced values is linear in them. So SciPy fits one to each unit vector, and what is
left to trace is a product with a matrix.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from chainsweep.compiler.record.arrays import asarray, is_traced
from chainsweep.compiler.record.dispatch import dispatch
from chainsweep.compiler.record.library.interpolation.pieces import (
    BasisPieces,
    Pieces,
    along,
    cubics,
    lines,
    secants,
)
from chainsweep.compiler.record.wrappers import plain

MOST_VALUES = 2000  # that a spline is fitted to, if they depend on the parameters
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


def _fitted(fit: Callable[..., Any], y: Any, ends: Any = None) -> Any:
    """`fit(y, ends)`, which is linear in y and in the derivatives that a `bc_type` sets."""
    given: list[Any] = []

    def with_values(part: Any, value: Callable[[Any], Any]) -> Any:
        if part is None or isinstance(part, str):
            return part
        if isinstance(part[0], int | np.integer):
            return part[0], value(part[1])
        return [with_values(each, value) for each in part]

    def column(at: int) -> Any:
        unit = 1.0 * (np.arange(len(y) + len(given)) == at)
        if ends == "periodic":
            unit[-1] = unit[0]
        derivatives = iter(unit[len(y) :])
        return fit(unit[: len(y)], with_values(ends, lambda _: next(derivatives)))

    if not is_traced((y, ends)):
        return asarray(fit(plain(y), plain(ends)))
    if len(y) > MOST_VALUES:
        raise ValueError(f"it has more than {MOST_VALUES:,} values")
    with_values(ends, lambda x: given.append(dispatch(np.broadcast_to, x, (1, *y.shape[1:]))))
    values = dispatch(np.concatenate, [y, *given])
    matrix = np.transpose([column(at) for at in range(len(values))])
    return dispatch(np.matmul, matrix, values.reshape(len(values), -1)).reshape(-1, *y.shape[1:])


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
    (y, axis), fits = _first(y, axis), list[Any]()

    def fit(y: Any, ends: Any) -> Any:
        fits[:] = [_scipy().make_interp_spline(_fixed(x), y, k, plain(t), ends)]
        return fits[0].c

    c = dispatch(np.moveaxis, _fitted(fit, y, bc_type), 0, axis)
    return fits[0].t, c, k, fits[0].extrapolate, axis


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

    def fit(y: Any, ends: Any = None) -> Any:
        return _scipy().splrep(_fixed(x), y, *plain([w, xb, xe, k, 0, s, t]), per=per)

    knots = fit(np.zeros(len(y)))[0]
    return asarray(knots), _fitted(lambda y, _: fit(y)[1][: len(knots)], asarray(y)), k


def cubic_spline(
    x: Any, y: Any, axis: int = 0, bc_type: Any = "not-a-knot", extrapolate: Any = None
) -> Pieces:
    x, first = _fixed(x), _first(y, axis)[0]
    slopes = _fitted(lambda y, ends: _scipy().CubicSpline(x, y, 0, ends)(x, 1), first, bc_type)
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
