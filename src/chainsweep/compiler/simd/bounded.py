"""The two halves of log(1 + e^-|x|), on which logistic models and mixtures spend their time.

Their arguments have a known range, so they leave out most of what `ieee` does for special values.
"""

import math
from typing import Any

from chainsweep.compiler.simd.elementary import ATANH, LN2, LN2_HIGH, LN2_LOW, ROUNDER, polynomial
from chainsweep.compiler.simd.ieee import EXP, portable
from chainsweep.compiler.simd.lanes import from_bits, to_bits, where


@portable
def decay(x: Any) -> Any:
    """e^-|x|."""
    size = where(abs(x) > 750.0, 750.0, abs(x))
    rounded = (ROUNDER + 1023 + 100) - size * (1 / LN2)  # 2^100 too large, so that it is normal
    k = (ROUNDER + 1023 + 100) - rounded
    rest = (k * LN2_HIGH - size) + k * LN2_LOW
    mantissa = (1.0 + rest) + (rest * rest) * polynomial(rest, EXP)
    return mantissa * from_bits(to_bits(rounded) << 52) * 2.0**-100


@portable
def log1p_of_unit(x: Any) -> Any:
    """log(1 + x), for x between 0 and 1."""
    halved = where(x > math.sqrt(2) - 1, 1.0, 0.0)  # there it is log(2) + log((1 + x) / 2)
    s = (x - halved) / ((x + 2.0) + halved)
    return ((s + s) + halved * LN2) + s * (s * s) * polynomial(s * s, ATANH)
