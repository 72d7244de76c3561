"""Sorting integer keys that hold their position in their low bits."""

import numpy as np
from llvmlite.binding import get_host_cpu_name
from numpy.typing import NDArray

from chainsweep.compiler.jit import jit

Keys = NDArray[np.int64]

# On AMD's Zen 4, NumPy chooses an AVX-512 sort that is several times slower than a radix sort.
# Elsewhere NumPy's is the faster. Keys are distinct, so both give the same order.
PREFER_RADIX = get_host_cpu_name() == "znver4"
DIGIT_BITS = 11
DIGITS = 2**DIGIT_BITS


def sort_keys(keys: Keys, position_bits: int) -> Keys:
    """The `keys` in order. Their array may be overwritten."""
    if PREFER_RADIX and len(keys) > DIGITS:
        return radix_sort(keys, position_bits)
    keys.sort()
    return keys


@jit
def radix_sort(keys: Keys, position_bits: int) -> Keys:
    """Each pass is stable, so the low bits, which are in order already, need none."""
    spare = np.empty_like(keys)
    for shift in range(position_bits, 64, DIGIT_BITS):
        sign = (shift + DIGIT_BITS >= 64) * (DIGITS // 2)  # in the top digit, negatives come first
        places = np.zeros(DIGITS, np.uint32)
        for key in keys:
            places[((key >> shift) + sign) & (DIGITS - 1)] += 1
        total = 0
        for digit in range(DIGITS):
            places[digit], total = total, total + places[digit]
        for key in keys:
            digit = ((key >> shift) + sign) & (DIGITS - 1)
            spare[places[digit]] = key
            places[digit] += 1
        keys, spare = spare, keys
    return keys
