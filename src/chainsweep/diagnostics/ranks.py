"""Ranks and quantiles. A stretch of repeated draws is sorted once, with its length."""

import functools
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from chainsweep.compiled.jit import native
from chainsweep.settings import Floats

Keys, Counts = NDArray[np.int64], NDArray[np.uint32]


class Stretches(NamedTuple):
    """The stretches of equal draws in the rows of an array, by increasing value."""

    values: Floats
    lengths: Counts
    starts: Counts  # positions in the flattened array


def sorted_stretches(rows: Floats) -> Stretches:
    # Sorting integers that carry their position in the low bits is much faster than an argsort.
    mask = (1 << rows.size.bit_length()) - 1
    keys, length_at = _keys(rows.view(np.int64), mask)
    keys.sort()
    values, lengths, starts = _unpack(keys, mask, rows.ravel(), length_at)
    del keys, length_at
    if _mend_order(values, lengths, starts):
        return Stretches(values, lengths, starts)
    order = values.argsort()
    return Stretches(values[order], lengths[order], starts[order])


@native
def _keys(bits: Keys, mask: int) -> tuple[Keys, Counts]:
    count, length = bits.shape
    keys, length_at = np.empty(bits.size, np.int64), np.empty(bits.size, np.uint32)
    found = np.uint64(0)
    for i in range(count):
        row, run = bits[i], 0
        for back in range(length):
            t = length - 1 - back
            word, position = row[np.uint64(t)], i * length + t
            rising = word ^ ((word >> 63) & (2**63 - 1))  # negative floats count backwards
            keys[found] = rising & ~mask | position
            length_at[np.uint64(position)] = run + 1
            is_start = (t == 0) | (word != row[np.uint64(max(t - 1, 0))])
            found += np.uint64(is_start)
            run = (run + 1) * (1 - is_start)
    return keys[:found], length_at


@native
def _unpack(
    keys: Keys, mask: int, draws: Floats, length_at: Counts
) -> tuple[Floats, Counts, Counts]:
    count = len(keys)
    values, lengths, starts = (
        np.empty(count),
        np.empty(count, np.uint32),
        np.empty(count, np.uint32),
    )
    for i in range(count):
        start = np.uint32(keys[i] & mask)
        values[i], lengths[i], starts[i] = draws[start], length_at[start], start
    return values, lengths, starts


@native
def _mend_order(values: Floats, lengths: Counts, starts: Counts) -> bool:
    """Order the values that differ only in their low bits; give up if they are many."""
    swaps = 0
    for i in range(1, len(values)):
        j = i
        while j > 0 and values[j] < values[j - 1]:
            values[j], values[j - 1] = values[j - 1], values[j]
            lengths[j], lengths[j - 1] = lengths[j - 1], lengths[j]
            starts[j], starts[j - 1] = starts[j - 1], starts[j]
            j -= 1
        swaps += i - j
        if swaps > 4 * len(values):
            return False
    return True


@native
def quantiles(values: Floats, lengths: Counts, draws: int, levels: Floats) -> Floats:
    """Quantiles of sorted stretches at increasing levels below 1, as np.quantile gives them."""
    result = np.empty(len(levels))
    i = before = 0
    for k in range(len(levels)):
        rank = (draws - 1) * levels[k]
        whole = int(rank)
        while before + lengths[i] <= whole:
            before += lengths[i]
            i += 1
        low, high = values[i], values[i + (before + lengths[i] == whole + 1)]
        part, half_gap = rank - whole, high / 2 - low / 2  # the whole gap may overflow
        result[k] = low + 2 * part * half_gap if part < 0.5 else high - 2 * (1 - part) * half_gap
    return result


@native
def folded(
    values: Floats, lengths: Counts, starts: Counts, centre: float
) -> tuple[Floats, Counts, Counts]:
    """Sorted stretches of the distance from a centre, merged inwards from both ends."""
    count = len(values)
    distances = np.empty(count)
    new_lengths, new_starts = np.empty(count, np.uint32), np.empty(count, np.uint32)
    low, high = np.uint64(0), np.uint64(count - 1)
    for back in range(count):
        is_low = centre - values[low] > values[high] - centre
        i, to = low if is_low else high, np.uint64(count - 1 - back)
        distances[to], new_lengths[to], new_starts[to] = (
            abs(values[i] - centre),
            lengths[i],
            starts[i],
        )
        low, high = low + np.uint64(is_low), high - np.uint64(not is_low)
    return distances, new_lengths, new_starts


def normal_scores(stretches: Stretches, draws: int) -> Floats:
    """Each stretch's Φ⁻¹((rank - 3/8) / (draws + 1/4)). Ties share their mean rank."""
    return _look_up(stretches.values, stretches.lengths, _lower_scores(draws))


@native
def _look_up(values: Floats, lengths: Counts, table: Floats) -> Floats:
    count, middle = len(values), len(table) - 1
    scores = np.empty(count)
    first = before = tied = 0
    for i in range(count):
        tied += lengths[i]
        if i + 1 == count or values[np.uint64(i + 1)] != values[i]:
            at = 2 * before + tied - 1
            scores[i] = table[np.uint64(at)] if at <= middle else -table[np.uint64(2 * middle - at)]
            while first < i:
                scores[first] = scores[i]
                first += 1
            first, before, tied = i + 1, before + tied, 0
    return scores


@functools.lru_cache(maxsize=4)
@native
def _lower_scores(draws: int) -> Floats:
    """The scores of the ranks 1, 1.5, 2, ... up to the middle, each solved for from the last."""
    table, z = np.empty(draws), 0.0
    for at in range(draws - 1, -1, -1):
        level, step = (at / 2 + 5 / 8) / (draws + 1 / 4), 1.0
        while abs(step) > 1e-5:  # the error left is of order step⁴
            gap = level - math.erfc(-z / math.sqrt(2)) / 2
            step = gap * math.sqrt(2 * math.pi) * math.exp(z * z / 2)
            z += step * (1 + step * (z / 2 + step * (1 + 2 * z * z) / 6))
        table[at] = z
    return table


@native
def in_draw_order(scores: Floats, starts: Counts, rows: Floats) -> Floats:
    """Give each draw the score of its stretch."""
    result = np.empty(rows.size)
    for t in range(len(result)):
        result[t] = -math.inf
    for i in range(len(scores)):
        result[starts[i]] = scores[i]
    latest = np.uint64(0)
    for t in range(len(result)):
        latest = max(latest, np.uint64(t * (result[t] > -math.inf)))
        result[t] = result[latest]
    return result


@native
def row_moments(
    scores: Floats, lengths: Counts, starts: Counts, count: int, length: int
) -> tuple[Floats, Floats]:
    """The mean and variance of the scores in each of `count` rows."""
    means, variances = np.empty(count), np.empty(count)
    for row in range(count):
        means[row] = variances[row] = 0.0
    for i in range(len(scores)):
        at = np.uint32((starts[i] + 0.5) * (1 / length))
        means[at] += lengths[i] * scores[i]
        variances[at] += lengths[i] * scores[i] * scores[i]
    for row in range(count):
        means[row] /= length
        variances[row] = max(variances[row] - length * means[row] * means[row], 0.0) / (length - 1)
    return means, variances
