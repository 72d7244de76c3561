"""What the derivative of eigenvectors or singular vectors needs where their values are close.

`operations/spectral.py` gives the reasons. The layout is that of `spectral.py`.
"""

import math

from chainsweep.compiler.emit.native import native
from chainsweep.compiler.jit import inline
from chainsweep.compiler.linalg.addresses import EPSILON, Address, dot, past

STEP = 2.0**-28  # of a difference, as a share of the distance over which the function changes
CANCELLED = 2.0**-24  # a difference this far below its terms has too few digits left
PROBE = 2.0**-40  # how far values are moved to see their slopes bend, as a share of their scale
BENT = 2.0**-12  # a slope that changes by this share may have done so over a far shorter distance


@inline
def _size(vector: Address, length: int) -> float:
    return math.sqrt(dot(vector, vector, length))


@inline
def _largest(vector: Address, length: int) -> float:
    largest = 0.0
    for at in range(length):
        largest = max(largest, abs(vector[at]))
    return largest


@native
def probed(out: Address, values: Address, count: int, n: int) -> None:
    """Raise the values a little, and unequally, since a model may use only their differences."""
    for first in range(0, count * n, n):
        scale = max(_largest(past(values, first), n), 1.0)
        for j in range(n):
            out[first + j] = values[first + j] + PROBE * scale * (1 + j / n)


@native
def straight(
    out: Address, values: Address, slopes: Address, probed_slopes: Address, count: int, n: int
) -> None:
    """For each matrix, the distance over which its values' slopes change; 0 if it is not seen."""
    for at in range(count):
        steepest, out[at] = _largest(past(slopes, at * n), n), 0.0
        bend = PROBE * steepest
        for j in range(at * n, at * n + n):
            change = abs(probed_slopes[j] - slopes[j])
            bend = max(bend, change) if change == change else math.inf
        if bend < BENT * steepest:
            out[at] = max(_largest(past(values, at * n), n), 1.0) * PROBE * (steepest / bend)


@native
def parted(
    out: Address,
    values: Address,
    slopes: Address,
    bars: Address,
    spans: Address,
    count: int,
    n: int,
    length: int,
) -> None:
    """Raise values until each is a small step above the last. Singular ones leave zero too.

    `slopes` and `bars` are the cotangents of the values and of the vectors. Their ratio shows how
    far a value must move to matter, which for 1 / (w + noise) is not w's own size. That ratio is
    too small for log(1 + w) at a tiny w, so the `spans` that `straight` finds are a floor.
    """
    for first in range(0, count * n, n):
        norm, steepest = _largest(past(values, first), n), _largest(past(slopes, first), n)
        last, last_step = -math.inf if length == n else 0.0, 0.0
        for j in range(first, first + n):
            reach = _size(past(bars, j * length), length) / steepest if steepest else norm
            reach = max(abs(values[j]), min(reach, max(norm, 1.0)), spans[first // n])
            step = STEP * (reach if reach > 100 * EPSILON * norm else norm or 1.0)
            out[j] = last = max(values[j], last + max(step, last_step))
            last_step = step


@native
def mixing(
    out: Address,
    values: Address,
    slopes: Address,
    vectors: Address,
    bars: Address,
    turns: Address,
    parted_values: Address,
    parted_bars: Address,
    spans: Address,
    count: int,
    n: int,
    length: int,
) -> None:
    """The symmetric cotangent of each matrix, in the basis of its vectors.

    `turns` holds the products of each vector with each one's cotangent. Its scratch is n entries.
    """
    sizes = past(out, count * n * n)
    for first in range(0, count * n, n):
        w, apart, turn = past(values, first), past(parted_values, first), past(turns, first * n)
        result, rows = past(out, first * n), past(vectors, first * length)
        close = max(16 * EPSILON * _largest(w, n), STEP * spans[first // n])
        for j in range(n):
            sizes[j] = _size(past(bars, (first + j) * length), length)
            result[j * n + j] = slopes[first + j]
            for i in range(j):
                change, gap = turn[i * n + j] - turn[j * n + i], w[j] - w[i]
                if apart[i] != w[i] or apart[j] != w[j]:
                    is_lost = abs(change) <= CANCELLED * (sizes[i] + sizes[j])
                    if is_lost or gap <= close:
                        bar = past(parted_bars, first * length)
                        change = dot(past(rows, i * length), past(bar, j * length), length)
                        change -= dot(past(rows, j * length), past(bar, i * length), length)
                        gap = apart[j] - apart[i]
                result[i * n + j] = result[j * n + i] = 0.5 * change / gap if change else 0.0
