"""The exponential of a matrix, by scaling, a Taylor polynomial and squaring.

Its reverse derivative is its forward one at the transpose. For that each matrix is followed in
memory by its tangent, and so no step has to be kept, however many squarings there are.
"""

import math

from chainsweep.compiler.emit.native import native
from chainsweep.compiler.jit import inline, jit_noalloc
from chainsweep.compiler.linalg.addresses import Address, add_scaled, fill, past
from chainsweep.compiler.linalg.products import square_product

LARGEST_NORM = 0.75  # at which the polynomial and its derivative are right to the last bits
TAYLOR = tuple(1 / math.factorial(k) for k in range(1, 17))
SLOTS, SPARE = 7, 4  # matrices of scratch, and entries after each for a product to run over


@jit_noalloc
def _large_product(
    out: Address, a: Address, b: Address, n: int, parts: int, spare: Address
) -> None:
    size = n * n
    for term in range(2 * parts - 1):  # a b, and then a b' and a' b
        result = spare if term == 2 else past(out, term * size)
        square_product(result, past(a, (term == 2) * size), past(b, (term == 1) * size), n)
    add_scaled(past(out, size), 1.0, spare, (parts - 1) * size)


@inline
def _product(out: Address, a: Address, b: Address, n: int, parts: int, spare: Address) -> None:
    """out = a b, and with two parts its tangent too."""
    size = n * n
    if n > 2:
        _large_product(out, a, b, n, parts, spare)
        return
    for i in range(n):
        for j in range(n):
            value = tangent = 0.0
            for k in range(n):
                left, right = past(a, i * n + k), past(b, k * n + j)
                value += left[0] * right[0]
                if parts == 2:
                    tangent += left[0] * right[size] + left[size] * right[0]
            out[i * n + j] = value
            if parts == 2:
                out[size + i * n + j] = tangent


@inline
def _exponential(out: Address, a: Address, bar: Address, n: int, parts: int, work: Address) -> None:
    size, slot = n * n, 2 * n * n + SPARE
    norm, is_used = 0.0, parts == 1
    for i in range(n):
        total = 0.0
        for j in range(n):
            total += abs(a[i * n + j])
            is_used = is_used or bar[i * n + j] != 0.0
        norm = max(norm, total) if total < math.inf else math.inf
    if not is_used or norm == math.inf:
        fill(out, math.nan if is_used else 0.0, size)
        return
    scale, squarings = 1.0, 0
    # A long chain of states needs a degree beyond its length, or its far corner would be zero.
    while scale * norm > LARGEST_NORM or scale * n > 8:
        scale, squarings = 0.5 * scale, squarings + 1
    for i in range(n):
        for j in range(n):
            work[i * n + j] = scale * a[i * n + j if parts == 1 else j * n + i]
            if parts == 2:
                work[size + i * n + j] = scale * bar[i * n + j]
    x, y, ones = past(work, 4 * slot), past(work, 5 * slot), past(work, 6 * slot)
    for power in range(1, 4):
        _product(past(work, power * slot), past(work, (power - 1) * slot), work, n, parts, ones)
    fill(y, 0.0, parts * size)
    for k in range(12, -1, -4):  # Horner's rule in the fourth power gives exp - 1
        c1, c2, c3, c4 = TAYLOR[k], TAYLOR[k + 1], TAYLOR[k + 2], TAYLOR[k + 3]
        for at in range(parts * size):
            p = past(work, at)
            x[at] = c1 * p[0] + (c2 * p[slot] + (c3 * p[2 * slot] + c4 * p[3 * slot]) + y[at])
        if k:
            _product(y, x, past(work, 3 * slot), n, parts, ones)
    # The ones on the diagonal are kept apart until it decays, so that a slow rate keeps its digits.
    fill(ones, 1.0, n)
    for _ in range(squarings):
        _product(y, x, x, n, parts, work)
        for i in range(n):
            for j in range(n):
                for at in range(i * n + j, parts * size, size):
                    x[at] = y[at] + (ones[i] + ones[j]) * x[at]
        for i in range(n):
            if ones[i] and x[i * n + i] < -0.5:
                x[i * n + i], ones[i] = x[i * n + i] + 1.0, 0.0
    for i in range(n):
        x[i * n + i] += ones[i]
    for at in range(size):
        out[at] = x[(parts - 1) * size + at]


@native
def exponentials(out: Address, a: Address, bar: Address, count: int, n: int, parts: int) -> None:
    """With one part, each matrix's exponential. With two, its cotangent, from `bar`."""
    work = past(out, count * n * n)
    for start in range(0, count * n * n, n * n):
        result, matrix, tangent = past(out, start), past(a, start), past(bar, start)
        if n == 2:  # with a constant, the loops unroll
            _exponential(result, matrix, tangent, 2, parts, work)
        else:
            _exponential(result, matrix, tangent, n, parts, work)
