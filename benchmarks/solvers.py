"""A traced solver's value and gradient, against SciPy's forward and adjoint calls.

Times are the CPU's, on one thread. Each side gets the same matrix, and gives its cotangent.
"""

import numpy as np
from gradients import repeat, seconds
from scipy import fft, interpolate, linalg, sparse
from scipy.sparse.linalg import splu
from threadpoolctl import threadpool_limits

from chainsweep.compiler.program import compile_density
from chainsweep.compiler.recording import record
from chainsweep.usercode.inspection.libraries import is_library

rng = np.random.default_rng(0)


def eigh(n):
    y, a = rng.normal(size=n), rng.normal(size=(n, n))

    def log_density(x):
        w, v = np.linalg.eigh(x.reshape(n, n))
        return np.sum((y @ v) ** 2 / w)

    def by_hand(x):
        w, v = linalg.eigh(x.reshape(n, n), driver="evd", check_finite=False)
        z = y @ v
        inner = v.T @ np.outer(y, 2 * z / w) / (w - w[:, None] + np.eye(n))
        np.fill_diagonal(inner, -((z / w) ** 2))
        full = v @ inner @ v.T
        return np.tril(full) + np.triu(full, 1).T

    return f"`eigh`, {n} × {n}", log_density, by_hand, (a @ a.T + np.eye(n)).ravel()


def _by_diagonals(left, right, depths):
    """The diagonals of minus an outer product, as `solve_banded` stores them."""
    result, n = np.zeros((len(depths), len(left))), len(left)
    for row, depth in zip(result, depths, strict=True):
        start, stop = max(0, -depth), min(n, n - depth)
        row[start:stop] = -left[start + depth : stop + depth] * right[start:stop]
    return result


def solve_banded(n, side):
    b, y, bands = rng.normal(size=n), rng.normal(size=n), rng.uniform(-1, 0, (2 * side + 1, n))
    bands[side] = 2 * side
    depths = range(-side, side + 1)

    def log_density(x):
        return y @ linalg.solve_banded((side, side), x.reshape(-1, n), b)

    def by_hand(x):
        ab = x.reshape(-1, n)
        transposed = np.array([np.roll(ab[side - depth], -depth) for depth in depths])
        u = linalg.solve_banded((side, side), ab, b, check_finite=False)
        adjoint = linalg.solve_banded((side, side), transposed, y, check_finite=False)
        return _by_diagonals(adjoint, u, depths)

    return f"`solve_banded`, {n:,} by {2 * side + 1} bands", log_density, by_hand, bands.ravel()


def solveh_banded(n, side):
    b, y, bands = rng.normal(size=n), rng.normal(size=n), rng.uniform(-1, 0, (side + 1, n))
    bands[0] = 2 * side

    def log_density(x):
        return y @ linalg.solveh_banded(x.reshape(-1, n), b, lower=True)

    def by_hand(x):
        ab = x.reshape(-1, n)
        u, adjoint = (linalg.solveh_banded(ab, z, lower=True, check_finite=False) for z in (b, y))
        result = _by_diagonals(adjoint, u, range(side + 1))
        result[1:] += _by_diagonals(u, adjoint, range(1, side + 1))
        return result

    return f"`solveh_banded`, {n:,} by {2 * side + 1} bands", log_density, by_hand, bands.ravel()


def poisson(side):
    line = sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    pattern, b = sparse.kronsum(line, line).tocoo(), rng.normal(size=side**2)
    rows, columns = pattern.coords

    def log_density(x):
        return b @ splu(sparse.csc_array((x, (rows, columns)))).solve(b)

    def by_hand(x):
        lu = splu(sparse.csc_array((x, (rows, columns))))
        return -lu.solve(b, "T")[rows] * lu.solve(b)[columns]

    return f"`splu`, a grid of {side} × {side}", log_density, by_hand, pattern.data


def expm(count, n):
    weights = rng.normal(size=(count, n, n))

    def log_density(x):
        return np.sum(weights * linalg.expm(x.reshape(count, n, n)))

    def by_hand(x):
        stack = x.reshape(count, n, n)
        linalg.expm(stack)
        pairs = zip(stack.mT, weights, strict=True)
        return np.array([linalg.expm_frechet(*pair, compute_expm=False) for pair in pairs])

    return f"`expm`, {count} of {n} × {n}", log_density, by_hand, rng.normal(size=count * n * n)


def cubic_spline(n):
    knots, points = np.cumsum(rng.uniform(1, 2, n)), rng.uniform(2, n, n)
    gradient = interpolate.CubicSpline(knots, np.eye(n))(points).sum(0)

    def log_density(x):
        return interpolate.CubicSpline(knots, x)(points).sum()

    def by_hand(x):  # SciPy has no adjoint, so it is timed on the value alone
        log_density(x)
        return gradient

    return f"`CubicSpline`, {n:,} values", log_density, by_hand, rng.normal(size=n)


def rfft(*shape):
    counts = np.where(2 * np.arange(shape[-1] // 2 + 1) % shape[-1], 1.0, 0.5)

    def log_density(x):
        return np.sum(counts * abs(fft.rfftn(x.reshape(shape))) ** 2)

    def by_hand(x):
        return fft.irfftn(fft.rfftn(x.reshape(shape)), shape, norm="forward")

    return f"`rfftn`, {_sides(shape)}", log_density, by_hand, rng.normal(size=np.prod(shape))


def dct(*shape):
    def log_density(x):
        return np.sum(fft.dctn(x.reshape(shape), norm="ortho") ** 2) / 2

    def by_hand(x):
        return fft.idctn(fft.dctn(x.reshape(shape), norm="ortho"), norm="ortho")

    return f"`dctn`, {_sides(shape)}", log_density, by_hand, rng.normal(size=np.prod(shape))


def complex_fft(*shape):
    def log_density(x):
        return np.sum(abs(fft.fftn(x.view(complex).reshape(shape))) ** 2) / 2

    def by_hand(x):
        return fft.ifftn(fft.fftn(x.view(complex).reshape(shape)), norm="forward").view(float)

    return f"`fftn`, {_sides(shape)}", log_density, by_hand, rng.normal(size=2 * np.prod(shape))


def _sides(shape):
    return " × ".join(f"{side:,}" for side in shape)


CASES = [
    *((rfft, n) for n in (64, 1000, 4096, 10007, 191 * 256, 65536)),
    *((rfft, side, side) for side in (32, 256)),
    *((complex_fft, *shape) for shape in [(4096,), (65536,), (100, 100)]),
    *((dct, *shape) for shape in [(4096,), (65536,), (256, 256)]),
    *((eigh, n) for n in (10, 30, 100, 300)),
    *((solve_banded, n, side) for n, side in [(200, 1), (16384, 1), (16384, 2), (200, 8)]),
    *((solve_banded, n, side) for n, side in [(16384, 8), (4096, 64)]),
    *((solveh_banded, n, side) for n, side in [(200, 1), (16384, 1), (16384, 8), (4096, 64)]),
    *((poisson, side) for side in (64, 128)),
    *((expm, count, n) for count, n in [(100, 3), (1, 50)]),
    *((cubic_spline, n) for n in (20, 2000)),
]


def row(name, log_density, by_hand, x):
    """`by_hand` gives the gradient with SciPy's calls."""
    compiling, function = seconds(lambda: compile_density(record(log_density, len(x), is_library)))
    gradient = np.empty(len(x))
    repeat(function, x, gradient, 1)
    expected = np.ravel(by_hand(x))
    assert abs(gradient - expected).max() <= 1e-7 * abs(expected).max(), name
    times = int(0.01 / seconds(by_hand, x)[0]) + 1
    rounds = [
        (
            seconds(repeat, function, x, gradient, times)[0],
            seconds(lambda: [by_hand(x) is None for _ in range(times)])[0],
        )
        for _ in range(5)
    ]
    ours, theirs = np.min(rounds, axis=0) / times
    share = f"{ours / theirs:.2g} of SciPy's time"
    return name, f"{share}; {ours * 1e6:,.1f} µs; {compiling:.2f} s to compile"


def measure():
    with threadpool_limits(1):
        return [row(*case(*sizes)) for case, *sizes in CASES]


if __name__ == "__main__":
    for label, result in measure():
        print(f"{label}: {result}")
