"""Sums of lagged products, c(k) = Σ x[t] x[t + k], over the centred rows of an array."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from chainsweep.compiled.jit import inline, native
from chainsweep.compiled.loops import elementwise, summed
from chainsweep.settings import Floats

FIRST_BATCH, LARGEST_BATCH = 16, 128  # pairs of lags taken in one pass over the jumps
FFT_COST = 80  # a draw costs the FFT as much as this many terms of a direct sum


@summed
def _offset(x: Floats, origin: float) -> Floats:
    return x - origin


@summed
def _product(x: Floats, y: Floats, mean: float) -> Floats:
    return (x - mean) * (y - mean)


@native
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


@native
def paired_lags(rows: Floats, means: Floats, floor: float) -> Floats:
    """c(2k) + c(2k + 1) for k = 0, 1, ... until one is at `floor`, or an FFT would be cheaper.

    Summed by parts, c(k) = Σ (x[t] - x[t - 1]) R[t + k], where R[t] is the sum of x from t on.
    So only the jumps cost anything, and a Metropolis chain or a tail indicator has few.
    """
    count, length = rows.shape
    tails = np.empty((count, 2, length // 2 + 1 + LARGEST_BATCH))
    times, jumps = np.empty((count, length + 1), np.uint32), np.empty(count, np.int64)
    all_jumps = 0
    for i in range(count):
        jumps[i] = _scan(rows[i], means[i], tails[i], times[i])
        all_jumps += jumps[i]

    pairs, done = np.empty(length // 2 + LARGEST_BATCH), 0
    while done < length // 2:
        batch = pairs[done : done + min(max(done, FIRST_BATCH), LARGEST_BATCH)]
        for k in range(len(batch)):
            batch[k] = 0.0
        for i in range(count):
            _add_jumps(batch, done, rows[i], means[i], tails[i], times[i, : jumps[i]])
        done += len(batch)
        for pair in batch:
            if pair <= floor:
                return pairs[:done]
        # An exponential decay takes about three times as long as its tangent.
        forecast = done * (1 + 3 * (batch[-1] - floor) / abs(pairs[0] - batch[-1]))
        if min(forecast, length / 2) * all_jumps > FFT_COST * (rows.size + 4000):
            break
    return pairs[:done]


@inline
def _scan(row: Floats, mean: float, tails: Floats, times: NDArray[np.uint32]) -> int:
    """Put R[t] + R[t + 1] at tails[t % 2, t // 2]; list the times of jumps and count them."""
    for k in range(len(row) // 2, tails.shape[1]):
        tails[0, k] = tails[1, k] = 0.0
    later, jumps, one = 0.0, np.uint64(0), np.uint64(1)  # unsigned indices are not checked for sign
    for back in range(len(row) - 1):
        t = np.uint64(len(row) - 1 - back)
        tail = later + (row[t] - mean)
        tails[t & one, t >> one], later = tail + later, tail
        times[jumps] = t
        jumps += np.uint64(row[t] != row[t - one])
    tails[0, 0] = 2 * later + (row[0] - mean)
    return int(jumps)


@elementwise
def _add_one(total: Floats, a: float, x: Floats) -> Floats:
    return total + a * x


@inline
def _add_jumps(
    batch: Floats, first: int, row: Floats, mean: float, tails: Floats, times: NDArray[np.uint32]
) -> None:
    end = len(row) // 2 + 1  # only zeros follow
    _add_one(batch, batch, row[0] - mean, tails[0, first:])
    for t in times:
        _add_one(batch, batch, row[t] - row[t - 1], tails[t & 1, min((t >> 1) + first, end) :])


def lags_by_fft(rows: Floats, means: Floats) -> Iterator[Floats]:
    """Yield c(0), c(1), ... in blocks of even length, so that the caller may stop early."""
    count, length = rows.shape
    size = 2 << (length // 16).bit_length()
    blocks = -(-length // size)
    spectra = np.empty((count, blocks, size + 1), complex)
    padded = np.zeros(blocks * size)
    for row, mean, out in zip(rows, means, spectra, strict=True):
        np.subtract(row, mean, out=padded[:length])
        np.fft.rfft(padded.reshape(blocks, size), 2 * size, out=out)
    # Blocks that are `gap` apart hold the lags within one block of gap * size, on either side.
    near = np.fft.irfft(_cross_spectrum(spectra, 0))
    for gap in range(1, blocks + 1):
        far = np.fft.irfft(_cross_spectrum(spectra, gap))
        yield near[:size] + far[size:]
        near = far


@native
def _cross_spectrum(spectra: NDArray[np.complex128], gap: int) -> NDArray[np.complex128]:
    count, blocks, frequencies = spectra.shape
    total = np.zeros(frequencies, np.complex128)
    for i in range(count):
        for j in range(blocks - gap):
            early, late = spectra[i, j], spectra[i, j + gap]
            for f in range(frequencies):
                total[f] += early[f].conjugate() * late[f]
    return total
