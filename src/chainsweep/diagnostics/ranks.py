"""Quantiles and normal scores of run-length encoded draws."""

import functools
import math

import numpy as np

from chainsweep.compiler.jit import jit
from chainsweep.diagnostics.run_lengths import Counts, RunLengths, unsigned
from chainsweep.settings import Floats


@jit
def at_ranks(values: Floats, lengths: Counts, ranks: Floats) -> Floats:
    """The draws at increasing ranks, from 0 to under the last, interpolated as by np.quantile."""
    result = np.empty(len(ranks))
    i = before = 0
    for k in range(len(ranks)):
        whole = int(ranks[k])
        while before + lengths[i] <= whole:
            before += lengths[i]
            i += 1
        low, high = values[i], values[i + (before + lengths[i] == whole + 1)]
        part, half_gap = ranks[k] - whole, high / 2 - low / 2  # the whole gap may overflow
        result[k] = low + 2 * part * half_gap if part < 0.5 else high - 2 * (1 - part) * half_gap
    return result


def normal_scores(encoded: RunLengths, draws: int) -> Floats:
    """Each stretch's Φ⁻¹((rank - 3/8) / (draws + 1/4)). Ties share their mean rank."""
    return _look_up(encoded.values, encoded.lengths, _lower_scores(draws))


def scores_of(rows: Floats, encoded: RunLengths) -> Floats:
    """Each draw's normal score, in its place. `encoded` is of these rows."""
    scores = in_draw_order(normal_scores(encoded, rows.size), encoded.starts, rows.size)
    return scores.reshape(rows.shape)


@jit
def _look_up(values: Floats, lengths: Counts, table: Floats) -> Floats:
    count, middle = len(values), len(table) - 1
    scores = np.empty(count)
    first = before = tied = 0
    for i in range(count):
        tied += lengths[i]
        if i + 1 == count or values[unsigned(i + 1)] != values[i]:
            at = 2 * before + tied - 1
            scores[i] = table[unsigned(at)] if at <= middle else -table[unsigned(2 * middle - at)]
            while first < i:
                scores[first] = scores[i]
                first += 1
            first, before, tied = i + 1, before + tied, 0
    return scores


@functools.lru_cache(maxsize=4)
@jit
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


@jit
def in_draw_order(scores: Floats, starts: Counts, draws: int) -> Floats:
    """Give each draw the score of its stretch."""
    result = np.empty(draws)
    for t in range(len(result)):
        result[t] = -math.inf
    for i in range(len(scores)):
        result[starts[i]] = scores[i]
    latest = unsigned(0)
    for t in range(len(result)):
        latest = max(latest, unsigned(t * (result[t] > -math.inf)))
        result[t] = result[latest]
    return result


@jit
def row_moments(
    scores: Floats, lengths: Counts, starts: Counts, count: int, length: int
) -> tuple[Floats, Floats]:
    """The mean and variance of the scores in each of `count` rows."""
    means, squares = np.zeros(count), np.zeros(count)
    for i in range(len(scores)):
        row, total = starts[i] // np.uint32(length), lengths[i] * scores[i]
        means[row] += total
        squares[row] += total * scores[i]
    for i in range(count):
        means[i] /= length
        squares[i] = max(squares[i] - length * means[i] * means[i], 0.0) / (length - 1)
    return means, squares
