"""How rarely a log-concave law strays past q times its radial mode, in dimension 2 or more.

These trust their arguments. The functions of `theory` check them, and take arrays.
"""

import math
from functools import cache

import numpy as np

FEWEST_RADIAL_DRAWS = 100  # with fewer effective ones, the radial check is undetermined


def log_concentration_bound(q: float, dimension: int) -> float:
    """Return log P(q, d), where P = d e^k Gamma(d, kq) / k^d and k = d - 1. P may exceed 1."""
    k = int(dimension) - 1
    # Below this q the incomplete gamma function is within e^-50 of the complete one.
    q = max(q, 1 - 10 / math.sqrt(k), math.exp(-1 - 50 / k))
    # Gamma(d, z) = z^k e^-z (1 + k/z + k(k-1)/z^2 + ...), in which nothing large cancels.
    count = min(k, 20 * math.isqrt(k) + 50)
    series = np.cumprod((k - np.arange(count)) / (k * q)).sum()
    return math.log1p(1 / k) + k * (math.log(q) - (q - 1)) + math.log1p(series)


@cache
def concentration_level(dimension: int, probability: float = 0.001) -> float:
    """Return the q that solves P(q, dimension) = probability."""
    goal = math.log(probability)
    low, high = 1.0, 2.0
    while log_concentration_bound(high, dimension) > goal:
        low, high = high, 2 * high
    # Stopping short of the last bits keeps a machine's own rounding out of the far start.
    for _ in range(42):
        middle = (low + high) / 2
        if log_concentration_bound(middle, dimension) > goal:
            low = middle
        else:
            high = middle
    return high
