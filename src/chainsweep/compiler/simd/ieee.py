"""NumPy's exponentials, logarithms and powers for any argument, with the same bits on every CPU.

    log(-1.0), log(0.0), exp(-np.inf)       # nan, -inf, 0.0

They take numbers, arrays and SIMD lanes, never branch, and use only + - * /, square roots and
bit operations. Results are within 4 units in the last place, and are IEEE's at zeros, infinities,
subnormals and NaN. `elementary` has cheaper versions for arguments known to be ordinary.

A table of coefficients, lowest power first, interpolates the function named above it at the
Chebyshev points of the interval given.
"""

import functools
import math
from typing import Any

import numpy as np

from chainsweep.compiler.simd import lanes
from chainsweep.compiler.simd.elementary import (
    ATANH,
    LN2,
    LN2_HIGH,
    LN2_LOW,
    ONE,
    ROOT_HALF,
    ROUNDER,
    TWO_TO_52,
    log_of_ordinary,
    polynomial,
)
from chainsweep.compiler.simd.lanes import Expression, Lanes, from_bits, to_bits, where

# (e^r - 1 - r) / r², for |r| <= 0.3466
EXP = (
    0.5000000000000001, 0.16666666666666669, 0.041666666666624136,
    0.008333333333330063, 0.001388888891720967, 0.00019841269863050506,
    2.4801521302241082e-05, 2.7557268464831627e-06, 2.7620085455018414e-07,
    2.510038319586702e-08,
)  # fmt: skip

SIGN = 1 << 63
SMALLEST_NORMAL = 2.0**-1022


def portable(function: Expression) -> Expression:
    """Convert all arguments to SIMD lanes if any is, or else to float64 arrays. Mute NumPy."""

    @functools.wraps(function)
    def wrapper(*arguments: Any) -> Any:
        for argument in arguments:
            if isinstance(argument, Lanes):
                return function(*map(argument.like, arguments))
        with np.errstate(all="ignore"):
            return function(*(np.asarray(argument, np.float64) for argument in arguments))

    return wrapper


def _exact(name: str) -> Expression:
    """An operation that has one right answer, left to the hardware."""
    return portable(lambda x: x.intrinsic(name) if isinstance(x, Lanes) else getattr(np, name)(x))


floor, ceil, trunc, rint = map(_exact, ["floor", "ceil", "trunc", "rint"])
sqrt = portable(lanes.sqrt)


@portable
def equal(x: Any, y: Any) -> Any:
    return (x <= y) & (x >= y)


@portable
def isnan(x: Any) -> Any:
    return ~(x <= x)


@portable
def isfinite(x: Any) -> Any:
    return abs(x) < math.inf


@portable
def isinf(x: Any) -> Any:
    return abs(x) >= math.inf


@portable
def signbit(x: Any) -> Any:
    return to_bits(x) >= SIGN


@portable
def copysign(x: Any, y: Any) -> Any:
    return from_bits(to_bits(abs(x)) | (to_bits(y) & SIGN))


@portable
def sign(x: Any) -> Any:
    return where(x > 0.0, 1.0, where(x < 0.0, -1.0, abs(x)))


@portable
def maximum(x: Any, y: Any) -> Any:
    return where((x > y) | isnan(x), x, y)


@portable
def minimum(x: Any, y: Any) -> Any:
    return where((x < y) | isnan(x), x, y)


def head(x: Any) -> Any:
    """The leading 26 bits of a number. The product of two heads is exact."""
    return from_bits(to_bits(x) & (2**64 - 2**27))


def _clamped(x: Any, low: float, high: float) -> Any:
    """NaN passes through."""
    x = where(x < low, low, x)
    return where(x > high, high, x)


def _split_exponential(x: Any, correction: Any = None) -> tuple[Any, Any]:
    """Write e^(x + correction) as 2^k (1 + m). Return a word whose low bits hold k, and m."""
    rounded = x * (1 / LN2) + ROUNDER
    k = rounded - ROUNDER
    rest = (x - k * LN2_HIGH) - k * LN2_LOW
    if correction is not None:
        rest = rest + correction
    return to_bits(rounded), rest + (rest * rest) * polynomial(rest, EXP)


def exp_of_sum(x: Any, correction: Any = None) -> Any:
    """e^(x + correction), for a finite correction under 1e-4 that x has no bits for."""
    k, m = _split_exponential(_clamped(x, -746.0, 710.0), correction)
    # 2^k may be out of range where the result is not, so it is applied in two halves.
    biased = k + 2 * 1023
    half = biased >> 1
    return (1.0 + m) * from_bits(half << 52) * from_bits((biased - half) << 52)


@portable
def exp(x: Any) -> Any:
    return exp_of_sum(x)


@portable
def expm1(x: Any) -> Any:
    k, m = _split_exponential(_clamped(x, -40.0, 710.0))
    half = from_bits((k + 1022) << 52)  # of 2^k, which may overflow
    return where(abs(x) < 1e-300, x, 2.0 * (half * m + (half - 0.5)))


def _or_logs_edge(x: Any, logarithm: Any) -> Any:
    """`logarithm` where x is positive and finite, and elsewhere what log(x) must be."""
    edge = where(x < 0.0, math.nan, where(x <= 0.0, -math.inf, x))
    return where((x > 0.0) & (x < math.inf), logarithm, edge)


def _split_normal(x: Any) -> tuple[Any, Any]:
    """Write a positive normal number as 2^k m, with m between √½ and √2. Return k and m."""
    word = to_bits(x) + (ONE - ROOT_HALF)
    k = from_bits((word >> 52) | TWO_TO_52) - (2.0**52 + 1023)
    return k, from_bits((word & (2**52 - 1)) + ROOT_HALF)


def _split(x: Any) -> tuple[Any, Any]:
    """`_split_normal` for subnormal numbers too."""
    subnormal = x < SMALLEST_NORMAL
    k, m = _split_normal(where(subnormal, x * 2.0**54, x))
    return k - where(subnormal, 54.0, 0.0), m


def _log1p_of_small(f: Any) -> Any:
    s = f / (2.0 + f)
    return f - s * (f - (s * s) * polynomial(s * s, ATANH))


@portable
def log(x: Any) -> Any:
    k, m = _split(x)
    return _or_logs_edge(x, k * LN2 + _log1p_of_small(m - 1.0))


@portable
def log1p(x: Any) -> Any:
    k, m = _split_normal(1.0 + x)
    small = equal(k, 0.0)  # then x has bits that 1 + x has lost
    rest = _log1p_of_small(where(small, x, m - 1.0))
    return _or_logs_edge(1.0 + x, where(small, rest, k * LN2 + rest))


@portable
def log2(x: Any) -> Any:
    k, m = _split(x)
    return _or_logs_edge(x, k + log_of_ordinary(m) * (1 / LN2))


@portable
def log10(x: Any) -> Any:
    high, low = _long_log(x)
    factor = 0.4342944771051407, 4.798111141615973e-09  # 1 / log(10), a head and the rest
    return _or_logs_edge(x, high * factor[0] + (high * factor[1] + low * sum(factor)))


def _long_log(x: Any) -> tuple[Any, Any]:
    """The logarithm of a positive finite number to 58 bits, as a head and the rest."""
    k, m = _split(x)
    s = (m - 1.0) / (m + 1.0)
    s_head, divisor_head = head(s), head(m + 1.0)
    s_rest = ((m - 1.0 - s_head * divisor_head) - s_head * (m - (divisor_head - 1.0))) / (m + 1.0)
    small = 2.0 * s_rest + (s * (s * s) * polynomial(s * s, ATANH) + k * LN2_LOW)
    high = head(k * LN2_HIGH + (2.0 * s_head + small))
    return high, ((k * LN2_HIGH - high) + 2.0 * s_head) + small


@portable
def power(x: Any, y: Any) -> Any:
    """x^y. The error grows to 30 units in the last place as the result nears 1e±300."""
    high, low = _long_log(abs(x))
    rough = y * _or_logs_edge(abs(x), high + low)
    in_range = abs(rough) < 750.0
    size = exp_of_sum(
        where(in_range, head(y) * high, rough),
        where(in_range, (y - head(y)) * high + y * low, 0.0),
    )
    whole = equal(rint(y), y)
    odd = whole & ~equal(rint(0.5 * y), 0.5 * y)
    signed = where((x < 0.0) & isfinite(x) & ~whole, math.nan, where(odd, copysign(size, x), size))
    return where(equal(y, 0.0) | equal(x, 1.0) | (equal(x, -1.0) & isinf(y)), 1.0, signed)


@portable
def cbrt(x: Any) -> Any:
    root = copysign(exp(log(abs(x)) / 3.0), x)
    return where(isfinite(x) & (abs(x) > 0.0), root + (x / (root * root) - root) / 3.0, x)


@portable
def hypot(x: Any, y: Any) -> Any:
    larger, smaller = maximum(abs(x), abs(y)), minimum(abs(x), abs(y))
    ratio = where(larger > 0.0, smaller / larger, 0.0)
    return where(isinf(x) | isinf(y), math.inf, larger * sqrt(1.0 + ratio * ratio))


@portable
def sinh(x: Any) -> Any:
    m = expm1(0.5 * abs(x))  # e^x itself overflows before the result does
    half_cosh = 0.5 * ((1.0 + m) + 1.0 / (1.0 + m))
    size = (m + m / (1.0 + m)) * half_cosh
    return where((abs(x) < 1e-300) | isinf(m), x * (1.0 + m), copysign(size, x))


@portable
def cosh(x: Any) -> Any:
    root = exp(0.5 * abs(x))
    return (0.5 * root) * root + 0.5 / (root * root)


@portable
def tanh(x: Any) -> Any:
    m = expm1(2.0 * _clamped(abs(x), 0.0, 20.0))
    return copysign(m / (m + 2.0), x)


@portable
def arcsinh(x: Any) -> Any:
    size = abs(x)
    huge = size > 1e17
    excess = where(huge, size, size + x * x / (1.0 + sqrt(1.0 + x * x)))
    return copysign(log1p(excess) + where(huge, LN2, 0.0), x)


@portable
def arccosh(x: Any) -> Any:
    huge = x > 1e17
    return log1p(where(huge, x, (x - 1.0) + sqrt(x - 1.0) * sqrt(x + 1.0))) + where(huge, LN2, 0.0)


@portable
def arctanh(x: Any) -> Any:
    return copysign(0.5 * log1p(where(abs(x) > 1.0, -2.0, 2.0 * abs(x) / (1.0 - abs(x)))), x)
