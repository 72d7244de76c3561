"""Dense LU in LAPACK's form: the two factors in one matrix, and the row that each step swapped."""

from chainsweep.compiler.emit.native import native
from chainsweep.compiler.jit import inline
from chainsweep.compiler.linalg.addresses import Address, add_scaled, past


@inline
def _swap(matrix: Address, i: int, j: int, width: int) -> None:
    first, second = past(matrix, i * width), past(matrix, j * width)
    for at in range(width):
        first[at], second[at] = second[at], first[at]


@native
def lu(out: Address, a: Address, n: int) -> None:
    for at in range(n * n):
        out[at] = a[at]
    for k in range(n):
        best, pivot = k, past(out, k * n + k)
        for i in range(k + 1, n):
            best = i if abs(out[i * n + k]) > abs(out[best * n + k]) else best
        out[n * n + k] = best
        _swap(out, k, best, n)
        for i in range(1, n - k if pivot[0] else 0):
            pivot[i * n] /= pivot[0]
            add_scaled(past(pivot, i * n + 1), -pivot[i * n], past(pivot, 1), n - k - 1)


@native
def swapped(out: Address, b: Address, swaps: Address, n: int, width: int, undo: int) -> None:
    for at in range(n * width):
        out[at] = b[at]
    for step in range(n):
        k = n - 1 - step if undo else step
        if 0 <= swaps[k] < n:
            _swap(out, k, int(swaps[k]), width)
