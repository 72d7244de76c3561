"""Run-length encoding of draws, in which a *stretch* is a sequence of equal draws.

A Metropolis chain repeats most of its draws, so it is faster to sort its stretches.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite.binding import get_host_cpu_name
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from chainsweep.compiler.jit import jit
from chainsweep.settings import Floats

Counts = NDArray[np.uint32]
Keys = NDArray[np.int64]  # integers that hold their position in their low bits
unsigned: Any = np.uint64  # Numba then skips its test for a negative index

FEWEST_STAYS = 10  # a chain is stuck if it has effectively fewer stays at distinct states


# On AMD's Zen 4, NumPy chooses an AVX-512 sort that is several times slower than a radix sort.
# Elsewhere NumPy's is the faster. Keys are distinct, so both give the same order.
PREFER_RADIX = get_host_cpu_name() == "znver4"
DIGIT_BITS = 11
DIGITS = 2**DIGIT_BITS


class RunLengths(NamedTuple):
    """The stretches in the rows of an array, by increasing value."""

    values: Floats
    lengths: Counts
    starts: Counts


@jit
def stretch_starts(rows: Floats) -> Counts:
    """Where each stretch starts in the flattened rows, and then where the last one ends."""
    count, length = rows.shape
    starts, found = np.empty(rows.size + 1, np.uint32), 0
    for i in range(count):
        starts[found] = i * length
        found += 1
        for first in range(1, length, 64):
            changes = 0  # one bit a draw, so that the comparisons run in SIMD
            for k in range(min(64, length - first)):
                changes |= (rows[i, unsigned(first + k)] != rows[i, unsigned(first + k - 1)]) << k
            while changes:
                bit: int = trailing_zeros(changes)
                starts[unsigned(found)] = i * length + first + bit
                found += 1
                changes &= changes - 1
    starts[found] = rows.size
    return starts[: found + 1]


def sorted_run_lengths(rows: Floats) -> RunLengths:
    # Sorting integers that carry their index in the low bits is much faster than an argsort.
    draws, bounds = rows.ravel(), stretch_starts(rows)
    position_bits = len(bounds).bit_length()
    mask = (1 << position_bits) - 1
    keys = sort_keys(_keys(draws.view(np.int64), bounds, mask), position_bits)
    values, lengths, starts, in_order = _unpack(keys, mask, draws, bounds)
    if in_order:
        return RunLengths(values, lengths, starts)
    del keys, bounds
    order = values.argsort()
    return RunLengths(values[order], lengths[order], starts[order])


@jit
def _keys(bits: Keys, bounds: Counts, mask: int) -> Keys:
    keys = np.empty(len(bounds) - 1, np.int64)
    for i in range(len(keys)):
        word = bits[bounds[i]]
        rising = word ^ ((word >> 63) & (2**63 - 1))  # negative floats count backwards
        keys[i] = rising & ~mask | i
    return keys


@jit
def _unpack(
    keys: Keys, mask: int, draws: Floats, bounds: Counts
) -> tuple[Floats, Counts, Counts, bool]:
    """Also order the values that differ only in their low bits, unless they are many."""
    count = len(keys)
    values = np.empty(count)
    lengths, starts = np.empty(count, np.uint32), np.empty(count, np.uint32)
    for i in range(count):
        start, end = bounds[unsigned(keys[i] & mask)], bounds[unsigned((keys[i] & mask) + 1)]
        lengths[i], starts[i] = end - start, start
    for i in range(count):
        values[i] = draws[starts[i]]
    swaps = 0
    for i in range(count - 1):
        j = i
        while j >= 0 and values[unsigned(j + 1)] < values[unsigned(j)]:
            values[j], values[j + 1] = values[j + 1], values[j]
            lengths[j], lengths[j + 1] = lengths[j + 1], lengths[j]
            starts[j], starts[j + 1] = starts[j + 1], starts[j]
            j, swaps = j - 1, swaps + 1
            if swaps > 4 * count:
                return values, lengths, starts, False
    return values, lengths, starts, True


@jit
def folded(values: Floats, lengths: Counts, starts: Counts, centre: float) -> RunLengths:
    """The stretches of a `RunLengths` by their distance from a centre, merged from both ends."""
    count = len(values)
    before, distances = np.empty(count), np.empty(count)
    for i in range(count):
        before[i] = abs(values[i] - centre)
    new_lengths, new_starts = np.empty(count, np.uint32), np.empty(count, np.uint32)
    bits, low, high = before.view(np.int64), 0, count - 1  # distances rise with their bits
    for to in range(count - 1, -1, -1):
        # Arithmetic in place of a branch, which would be mispredicted half the time.
        if_low = (bits[unsigned(high)] - bits[unsigned(low)]) >> 63
        i = unsigned(high + ((low - high) & if_low))
        distances[unsigned(to)] = before[i]
        new_lengths[unsigned(to)], new_starts[unsigned(to)] = lengths[i], starts[i]
        low, high = low - if_low, high + ~if_low
    return RunLengths(distances, new_lengths, new_starts)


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
