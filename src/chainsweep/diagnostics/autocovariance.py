"""The effective sample size of half-chains, by Geyer's initial monotone sequence.

That needs sums of lagged products, c(k) = Σ x[t] x[t + k], over the centred rows of an array.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from chainsweep.compiler.jit import inline, jit
from chainsweep.compiler.simd.lanes import FLOAT, WORD, broadcast
from chainsweep.compiler.simd.loops import summed
from chainsweep.diagnostics.run_lengths import Counts, stretch_starts, unsigned
from chainsweep.settings import Floats

BATCH = 32  # pairs of lags taken in one pass over the jumps
FFT_COST = 150  # a draw costs the FFT as much as this many terms of a direct sum

UNFINISHED = -1.0


def effective_size(halves: Floats) -> float:
    """The ESS of the mean; 0 if no half-chain ever moves."""
    size, means, within, pooled = _by_direct_sums(halves)
    if size != UNFINISHED:
        return size
    blocks, pairs = lags_by_fft(halves, means), np.empty(0)
    while size == UNFINISHED:
        lags = next(blocks)
        pairs = np.concatenate([pairs, lags[::2] + lags[1::2]])
        size = _from_pairs(pairs, halves, means, within, pooled)
    return size


@jit
def _by_direct_sums(halves: Floats) -> tuple[float, Floats, float, float]:
    """The size, unless an FFT would be cheaper, and what that would need."""
    means, variances = moments(halves)
    within, pooled = _variance_estimates(means, variances, halves.shape[1])
    if within == 0:
        return 0.0, means, within, pooled
    pairs = paired_lags(halves, means, stretch_starts(halves), 2 * (within - pooled) * halves.size)
    return _from_pairs(pairs, halves, means, within, pooled), means, within, pooled


@inline
def _variance_estimates(means: Floats, variances: Floats, length: int) -> tuple[float, float]:
    count = len(means)
    centre = within = between = 0.0
    for i in range(count):
        centre += means[i] / count
        within += variances[i] / count
    for mean in means:
        between += (mean - centre) * (mean - centre) / (count - 1)
    return within, within * (length - 1) / length + between


@jit
def _from_pairs(
    pairs: Floats, halves: Floats, means: Floats, within: float, pooled: float
) -> float:
    """Sum the autocorrelations in pairs, forced to fall, until a pair is not positive."""
    draws, length = halves.size, halves.shape[1]
    time, least = -1.0, math.inf
    for k in range(len(pairs)):
        pair = 2 - (2 * within - pairs[k] / draws) / pooled
        if k == 0:
            pair += within / length / pooled  # the correlation at lag 0 counts as exactly 1
        if pair <= 0 or 2 * k + 4 >= length:
            even = 1 - (within - one_lag(halves, means, 2 * k) / draws) / pooled if k else 1.0
            time += even if pair >= 0 else max(even, 0.0)
            return draws / max(time, 1 / math.log10(draws))
        least = min(least, pair)
        time += 2 * least
    return UNFINISHED


@summed
def _offset(x: Floats, origin: float) -> Floats:
    return x - origin


@summed
def _product(x: Floats, y: Floats, mean: float) -> Floats:
    return (x - mean) * (y - mean)


@jit
def moments(rows: Floats) -> tuple[Floats, Floats]:
    """Each row's mean and variance (ddof 1). Both are exact for a constant row."""
    count, length = rows.shape
    means, variances = np.empty(count), np.empty(count)
    for i in range(count):
        row = rows[i]
        means[i] = row[0] + _offset(row, row[0]) / length
        variances[i] = _product(row, row, means[i]) / (length - 1)
    return means, variances


@inline
def one_lag(rows: Floats, means: Floats, lag: int) -> float:
    total = 0.0
    for i in range(len(rows)):
        total += _product(rows[i, lag:], rows[i], means[i])
    return total


@jit
def paired_lags(rows: Floats, means: Floats, starts: Counts, floor: float) -> Floats:
    """c(2k) + c(2k + 1) for k = 0, 1, ... until one is at `floor`, or an FFT would be cheaper.

    Summed by parts, c(k) = Σ (x[t] - x[t - 1]) R[t + k], where R[t] is the sum of x from t on.
    So only the jumps cost anything, and a Metropolis chain or a tail indicator has few.
    """
    count, length = rows.shape
    width = length // 2 + 1 + BATCH
    tails = np.empty((count, 2, width))
    jumps, places = np.empty(len(starts)), np.empty(len(starts), np.uint32)
    first, last = np.empty(count, np.int64), np.empty(count, np.int64)
    j = 0
    for i in range(count):
        _sum_tails(rows[i], means[i], tails[i])
        first[i], before = j, means[i]
        while starts[unsigned(j)] < (i + 1) * length:
            t = starts[unsigned(j)] - i * length
            jumps[unsigned(j)], before = rows[i, unsigned(t)] - before, rows[i, unsigned(t)]
            places[unsigned(j)] = (t & 1) * width + (t >> 1)
            j += 1
        last[i] = j

    pairs, done = np.empty(width), 0
    while done < length // 2:
        for k in range(BATCH):
            pairs[done + k] = 0.0
        for i in range(count):
            while starts[last[i] - 1] - i * length + 2 * done >= length:  # it meets only zeros
                last[i] -= 1
            own = slice(first[i], last[i])
            _add_windows(pairs[done:], jumps[own], places[own], tails[i, 0, done:])
        done += BATCH
        for k in range(done - BATCH, done):
            if pairs[k] <= floor:
                return pairs[:done]
        # Forecast how many pairs are needed: extend their fall so far in a straight line to the
        # floor, and triple the lags that this adds, since the true decay flattens out.
        forecast = done * (1 + 3 * (pairs[done - 1] - floor) / abs(pairs[0] - pairs[done - 1]))
        if min(forecast, length / 2) * len(jumps) > FFT_COST * (rows.size + 4000):
            break
    return pairs[:done]


@inline
def _sum_tails(row: Floats, mean: float, tails: Floats) -> None:
    """Put R[t] + R[t + 1] at tails[t % 2, t // 2]."""
    half = len(row) // 2
    for k in range(half, tails.shape[1]):
        tails[0, k] = tails[1, k] = 0.0
    later = tails[0, half] = row[-1] - mean if len(row) % 2 else 0.0
    for k in range(half - 1, -1, -1):
        even, odd = row[unsigned(2 * k)] - mean, row[unsigned(2 * k + 1)] - mean
        tails[1, unsigned(k)] = later + later + odd
        later += even + odd
        tails[0, unsigned(k)] = later + later - even


@intrinsic
def _add_windows(_: Any, total: Any, weights: Any, places: Any, source: Any) -> Any:
    """total[:BATCH] += Σ weights[j] * source[places[j]:][:BATCH], with the sum in registers."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        total, weights, places, source = (
            context.make_array(kind)(context, builder, argument)
            for kind, argument in zip(signature.args, arguments, strict=True)
        )

        def window(start: ir.Value) -> ir.Value:
            return builder.bitcast(start, ir.VectorType(FLOAT, BATCH).as_pointer())

        sums = cgutils.alloca_once_value(builder, builder.load(window(total.data), align=8))
        with cgutils.for_range(builder, weights.nitems) as loop:
            weight, place = (
                builder.load(builder.gep(a.data, [loop.index])) for a in (weights, places)
            )
            start = builder.gep(source.data, [builder.zext(place, WORD)])
            terms = builder.fmul(
                broadcast(builder, weight, BATCH).value, builder.load(window(start), align=8)
            )
            builder.store(builder.fadd(builder.load(sums), terms), sums)
        builder.store(builder.load(sums), window(total.data), align=8)

    return types.none(total, weights, places, source), emit


def lags_by_fft(rows: Floats, means: Floats) -> Iterator[Floats]:
    """Yield c(0), c(1), ... in blocks of even length, so that the caller may stop early."""
    count, length = rows.shape
    size = 2 << (length // 16).bit_length()
    blocks = -(-length // size)
    spectra = np.empty((count, blocks, size + 1), complex)
    padded = np.zeros((blocks, 2 * size))  # NumPy is slower when it does the padding
    for row, mean, out in zip(rows, means, spectra, strict=True):
        for block, start in zip(padded, range(0, length, size), strict=True):
            part = row[start : start + size]
            np.subtract(part, mean, out=block[: len(part)])
        np.fft.rfft(padded, out=out)
    del padded
    # Blocks that are `gap` apart hold the lags within one block of gap * size, on either side.
    near = np.fft.irfft(_cross_spectrum(spectra, 0))
    for gap in range(1, blocks + 1):
        far = np.fft.irfft(_cross_spectrum(spectra, gap))
        yield near[:size] + far[size:]
        near = far


@jit
def _cross_spectrum(spectra: NDArray[np.complex128], gap: int) -> NDArray[np.complex128]:
    count, blocks, frequencies = spectra.shape
    total = np.zeros(frequencies, np.complex128)
    for i in range(count):
        for j in range(blocks - gap):
            early, late = spectra[i, j], spectra[i, j + gap]
            for f in range(frequencies):
                total[f] += early[f].conjugate() * late[f]
    return total
