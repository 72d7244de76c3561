"""Run-length encoding of draws, in which a *stretch* is a sequence of equal draws.

A Metropolis chain repeats most of its draws, so it is faster to sort its stretches.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from chainsweep.compiler.jit import jit
from chainsweep.diagnostics.sorting import Keys, sort_keys
from chainsweep.settings import Floats

Counts = NDArray[np.uint32]
unsigned: Any = np.uint64  # Numba then skips its test for a negative index

FEWEST_STAYS = 10  # a chain is stuck if it has effectively fewer stays at distinct states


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


def folded(encoded: RunLengths, centre: float) -> RunLengths:
    """The same stretches by their distance from a centre."""
    return RunLengths(*_merge_inwards(*encoded, centre))


@jit
def _merge_inwards(
    values: Floats, lengths: Counts, starts: Counts, centre: float
) -> tuple[Floats, Counts, Counts]:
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
    return distances, new_lengths, new_starts
