"""The circular functions and their inverses, written as those of `ieee` are and as accurate."""

import math
from typing import Any

from chainsweep.compiler.simd.elementary import COSINE, ROUNDER, SINE, polynomial
from chainsweep.compiler.simd.ieee import copysign, equal, head, portable, sign, signbit, sqrt
from chainsweep.compiler.simd.lanes import from_bits, to_bits, where

# (arctan(t) / t - 1) / t², in t² <= 0.1716
ARCTAN = (
    -0.3333333333333333, 0.19999999999995513, -0.1428571428466518,
    0.11111111015146714, -0.0909090457366906, 0.07692183087342026,
    -0.06664509989818045, 0.058581362519061465, -0.05085383488842831,
    0.03922974453661223, -0.019174543572021332,
)  # fmt: skip
# They sum to π / 2. The first three have 26 bits, so their products with 26 bits are exact.
HALF_PI = (1.5707963109016418, 1.5893254712295857e-08, 6.123233932053594e-17, 6.36831716351095e-25)
LARGEST_ANGLE = 1e14  # beyond it numbers are a degree apart, and the sine is NaN


def _cos_and_sin(x: Any) -> tuple[Any, Any]:
    rounded = x * (2 / math.pi) + ROUNDER
    quadrant, k = to_bits(rounded), rounded - ROUNDER
    k_head = head(k)
    k_rest = k - k_head
    angle = where(abs(x) < LARGEST_ANGLE, x, math.nan)
    for part in HALF_PI:
        angle = (angle - k_head * part) - k_rest * part
    square = angle * angle
    near = 1.0 + square * polynomial(square, COSINE)
    across = angle * (1.0 + square * polynomial(square, SINE))
    odd = (quadrant & 1) > 0
    return (
        from_bits(to_bits(where(odd, across, near)) ^ (((quadrant + 1) & 2) << 62)),
        from_bits(to_bits(where(odd, near, across)) ^ ((quadrant & 2) << 62)),
    )


@portable
def cos(x: Any) -> Any:
    return _cos_and_sin(x)[0]


@portable
def sin(x: Any) -> Any:
    return _cos_and_sin(x)[1]


@portable
def tan(x: Any) -> Any:
    cosine, sine = _cos_and_sin(x)
    return sine / cosine


@portable
def arctan(x: Any) -> Any:
    size = abs(x)
    steep, middling = size > math.sqrt(2) + 1, size > math.sqrt(2) - 1
    t = where(steep, -1.0, where(middling, size - 1.0, size))
    t = t / where(steep, size, where(middling, size + 1.0, 1.0))
    offset = where(steep, math.pi / 2, where(middling, math.pi / 4, 0.0))
    return copysign(offset + (t + t * (t * t) * polynomial(t * t, ARCTAN)), x)


@portable
def arctan2(y: Any, x: Any) -> Any:
    angle = arctan(where(equal(abs(y), abs(x)), sign(abs(y)), abs(y / x)))  # 0 / 0 and ∞ / ∞
    return copysign(where(signbit(x), math.pi - angle, angle), y)


@portable
def arcsin(x: Any) -> Any:
    return arctan(x / sqrt((1.0 - x) * (1.0 + x)))


@portable
def arccos(x: Any) -> Any:
    return 2.0 * arctan(sqrt(1.0 - x) / sqrt(1.0 + x))
