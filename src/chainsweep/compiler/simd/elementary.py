"""Elementary functions built from + - * / alone, so that every CPU gives the same bits.

The C library picks its algorithm by CPU. These work on numbers, arrays and SIMD lanes, and
are good to a few units in the last place. The minimax coefficients are those of fdlibm.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numba.extending import overload

from chainsweep.compiler.simd.lanes import from_bits, to_bits, where
from chainsweep.compiler.simd.loops import scalar

ATANH = (
    0.6666666666666735,
    0.3999999999940942,
    0.2857142874366239,
    0.22222198432149784,
    0.1818357216161805,
    0.15313837699209373,
    0.14798198605116586,
)
SINE = (
    -0.16666666666666632,
    0.00833333333332249,
    -0.0001984126982985795,
    2.7557313707070068e-06,
    -2.5050760253406863e-08,
    1.58969099521155e-10,
)
COSINE = (
    -0.5,
    0.0416666666666666,
    -0.001388888888887411,
    2.480158728947673e-05,
    -2.7557314351390663e-07,
    2.087572321298175e-09,
    -1.1359647557788195e-11,
)
EXPM1 = tuple(1 / math.factorial(n) for n in range(1, 14))
LN2, LN2_HIGH, LN2_LOW = 0.6931471805599453, 0.6931471803691238, 1.9082149292705877e-10

ONE, ROOT_HALF, TWO_TO_52 = 0x3FF << 52, 0x3FE6A09E << 32, 0x433 << 52  # as bits
ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits


def polynomial(x: Any, coefficients: Sequence[Any]) -> Any:
    """Estrin's scheme, whose products do not wait for each other."""
    if len(coefficients) == 1:
        return coefficients[0]
    pairs = [low + high * x for low, high in zip(coefficients[::2], coefficients[1::2])]  # noqa: B905
    return polynomial(x * x, pairs + list(coefficients[2 * len(pairs) :]))


def log_of_ordinary(x: Any) -> Any:
    """The logarithm of a number known to be finite and at least 2^-1022."""
    word = to_bits(x) + (ONE - ROOT_HALF)
    exponent = from_bits((word >> 52) | TWO_TO_52) - (2.0**52 + 1023)
    mantissa = from_bits((word & (2**52 - 1)) + ROOT_HALF)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    return exponent * LN2 + (s + s + s * (s * s) * polynomial(s * s, ATANH))


@scalar
def log(x: Any) -> Any:
    """The logarithm of a positive number; infinity and NaN pass through."""
    return where(x < math.inf, log_of_ordinary(x), x)


@scalar
def exp(x: Any) -> Any:
    """The exponential, held between e^-708 and e^709."""
    x = where(x < -708.0, -708.0, where(x > 709.0, 709.0, x))
    rounded = x * (1 / LN2) + ROUNDER
    exponent = rounded - ROUNDER
    rest = (x - exponent * LN2_HIGH) - exponent * LN2_LOW
    two_to_exponent = from_bits((to_bits(rounded) + 1023) << 52)
    return (1.0 + rest * polynomial(rest, EXPM1)) * two_to_exponent


def quick_exp(x: float) -> float:
    """`exp` if compiled. In plain Python that is slow, so it is NumPy's, whose bits may vary."""
    return np.exp(x)


overload(quick_exp)(lambda x: lambda x: exp(x))


@scalar
def power(x: Any, exponent: Any) -> Any:
    return exp(exponent * log(x))


def circle(turns: Any) -> tuple[Any, Any]:
    """The cosine and sine of an angle measured in whole turns."""
    rounded = 4.0 * turns + ROUNDER
    quadrant = to_bits(rounded)
    angle = (4.0 * turns - (rounded - ROUNDER)) * (math.pi / 2)
    square = angle * angle
    near = 1.0 + square * polynomial(square, COSINE)
    across = angle + angle * square * polynomial(square, SINE)
    odd = (quadrant & 1) > 0
    return (
        from_bits(to_bits(where(odd, across, near)) ^ (((quadrant + 1) & 2) << 62)),
        from_bits(to_bits(where(odd, near, across)) ^ ((quadrant & 2) << 62)),
    )


@scalar
def cos(x: Any) -> Any:
    return circle(x / math.tau)[0]


@scalar
def sin(x: Any) -> Any:
    return circle(x / math.tau)[1]


def coarse(x: Any) -> Any:
    """Keep 30 bits of a library's result, dropping those that depend on the CPU."""
    mantissa, exponent = np.frexp(x)
    return np.ldexp(np.round(mantissa * 2.0**30), exponent - 30)
