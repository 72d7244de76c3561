"""What people write, against the same function in Python and its differences."""

import collections
import dataclasses
import functools
import math
from math import lgamma
from types import SimpleNamespace

import numba
import numpy as np
import pandas as pd
import pytest
import scipy.linalg
import scipy.sparse
from numpy import exp, zeros
from scipy import integrate, linalg, signal, special, stats
from scipy.spatial import distance
from scipy.stats import norm
from tracing import break_slope, trace

rng = np.random.default_rng(0)
SIZE = 24
y, X, wide = rng.normal(size=37), rng.normal(size=(37, 3)), rng.normal(size=(70, 60))
group, counts = rng.integers(0, 12, 37), rng.poisson(3, 37)
whole_X = rng.integers(0, 4, (37, 3))
frame = pd.DataFrame({"y": y, "a": X[:, 0], "b": X[:, 1], "g": group})
entries = {"y": y, "N": 37, "X": X.tolist()}
neighbours = scipy.sparse.random_array((24, 24), density=0.3, rng=rng).tocsr()
prior, joint_prior = stats.gamma(2, scale=3), stats.multivariate_normal([0, 1], [[2, 1], [1, 2]])
buffer = np.empty(3)


def kernel(x, order):
    t = np.linspace(0, 5, order)
    return exp(x[0]) * exp(-((t[:, None] - t) ** 2) * exp(x[1])) + np.eye(order) * exp(x[2])


def lopsided(x, order):
    return np.resize(wide, (order, order)) + np.outer(np.resize(x, order), np.resize(y, order))


def views(x):
    a = zeros((4, 12))
    row, column = a[1], a[:, 2]
    row[:] = x[:12]
    column += x[12:16]
    a.T[5:, 3] = x[20]
    a[a.shape[0] - 1, ::2] *= 2
    np.fill_diagonal(a, x[21])
    return a


def imputed(x):
    full = y.copy()
    full[y > 1] = x[: (y > 1).sum()]
    mean = X[:, 0] * 0
    mean += x[-1]
    mean[group == 3] -= x[-2]
    return (full - mean) ** 2


def arma(x):
    errors = [y[0] - x[0]]
    for t in range(1, len(y)):
        errors.append(y[t] - (x[0] + x[1] * y[t - 1] + 0.3 * x[2] * errors[-1]))
    return norm.logpdf(errors, 0, exp(x[3]))


def by_group(x):
    return sum(norm.logpdf(y[group == j], x[j], 2).sum() for j in range(12))


def kalman(x):
    mean, cov, total = np.zeros(2), np.eye(2), 0
    move, seen = np.array([[x[0], 1], [0, 0.5]]), np.array([1.0, 0])
    for value in y[:6]:
        mean, cov = move @ mean, move @ cov @ move.T + np.diag(np.exp(x[1:3]))
        variance = seen @ cov @ seen + 1
        gain = cov @ seen / variance
        total += -0.5 * (math.log(variance) + (value - mean[0]) ** 2 / variance)
        mean, cov = mean + gain * (value - mean[0]), cov - np.outer(gain, gain) * variance
    return total


def forward_algorithm(x, states):
    moves = special.softmax(np.resize(x, (states, states)), axis=1)
    forward = np.zeros(states)
    for value in y[:5]:
        forward = special.logsumexp(forward[:, None] + np.log(moves), axis=0)
        forward -= (value - x[:states]) ** 2
    return special.logsumexp(forward)


def scattered(x):
    sums = np.zeros(12)
    np.add.at(sums, group, y * x[0] + x[group])
    return sums, np.bincount(np.resize(group, 200), np.resize(x, 200) ** 2, 14)


def uses_a_buffer(x):
    buffer[:] = x[:3]
    np.multiply(buffer, x[3], out=buffer)
    return buffer


def imports_inside(x):
    import math as m

    from scipy.stats import laplace

    return m.exp(x[0]) + laplace.logpdf(x[1])


class Base:
    offset = np.ones(2)

    def __init__(self):
        self.data = y

    def misfit(self):
        return np.array([self.first, math.sin(self.p[1])]) + self.offset

    @property
    def first(self):
        return float(self.p[0])

    @staticmethod
    def square(a):
        return math.pow(a, 2)


class Model(Base):
    def misfit(self):
        return super().misfit() * self.square(self.p[2])

    def __call__(self, x):
        self.p = np.array(x)
        return self.misfit()


@dataclasses.dataclass(frozen=True, slots=True)
class Line:
    slope: float
    data: np.ndarray = dataclasses.field(default_factory=lambda: X)

    def at(self, b):
        return self.data.dot(b) * math.exp(self.slope)


Pair = collections.namedtuple("Pair", "first second")
model, line = Model(), Line(0.5)
settings = SimpleNamespace(link=math.tanh, pair=Pair(X, math.exp))


@np.errstate(all="ignore")
def decorated(x):
    return math.atan(x[0])


@numba.njit
def jitted(x):
    return math.exp(x[0]) + np.zeros(2)


@functools.cache
def cached_design(columns):
    return X[:, :columns]


@np.vectorize
def huber(r):
    return r * r / 2 if abs(r) < 0.3 else 0.3 * abs(r)


def emcee_prior(x):
    return 0.0 if -5 < x[0] < 5 and all(abs(x) < 9) else -np.inf


def emcee_style(x):
    lp = emcee_prior(x)
    if not np.isfinite(lp) or (x > 50).any():
        return -np.inf
    return lp - np.sum((y - x[0]) ** 2)


def masked(x):
    residual = y - x[0]
    residual[residual > 0.5] = x[1]
    return residual


def piecewise(x):
    out, late = np.zeros_like(y), y > x[0]
    out[late] = np.log(y[late] - x[0]) * x[1]
    out[~late] += x[2] * y[~late] ** 2
    return out, np.sum((y[late] - x[3]) ** 2), late.sum(), y[late].mean()


def ordinal_probit(x):
    cuts, level = np.r_[-np.inf, np.cumsum(exp(x[:3])), np.inf], counts % 4
    mean, scale = X @ x[3:6], 2 + x[6]
    return np.log(norm.cdf(cuts[level + 1], mean, scale) - norm.cdf(cuts[level], mean, scale))


def categorical(x):
    scores = np.column_stack([np.zeros(37), X @ x[:6].reshape(3, 2)])
    chances = np.exp(scores - scores.max(axis=1, keepdims=True))
    chances /= chances.sum(1)[:, np.newaxis]
    return np.log(chances[np.arange(37), counts % 3])


def new_column(x):
    table = frame.copy()
    table["mean"] = x[0] + x[1] * table.a
    return (table.y - table["mean"]) ** 2


class Bunch(dict):
    __getattr__ = dict.__getitem__


bunch = Bunch(X=X, rows=np.array(list(zip(y, group, strict=True)), [("y", float), ("g", int)]))

IDIOMS = {
    "records": lambda x: [bunch.X.dot(x[:3]), bunch.rows["y"] * x[bunch.rows["g"]]],
    "indicators": lambda x: (y > x[0]) * x[1] + (y <= x[0]).astype(int) + int(x[0] > 0) * x[3],
    "odds and ends": lambda x: [np.cross(X, x[:3]), np.fromiter(map(math.sin, x), float)],
    "arithmetic": lambda x: [2 ** x[0], x[1] ** -2, abs(x[2]) ** x[3], x[4] % 0.3, x[5] // 0.25],
    "vector powers": lambda x: abs(x) ** 0.5 + abs(x) ** -1.5 + x**3 + 3 / x + abs(x) ** y[:24],
    "broadcasting": lambda x: (x[:3] * X + x[3:6]) ** 2 / exp(x[6]),
    "outer broadcast": lambda x: np.sin(x[:, None] * x[:20] + y[:20]),
    "three axes": lambda x: np.cos(x.reshape(2, 1, 12) * X[:5, :1]).sum(axis=(0, 2)),
    "slices": lambda x: [x[1:] - x[:-1], x[::-2] * x[:12], x[3:20] * x[5]],
    "index arrays": lambda x: (x[group] + x[12 + group] * y - y) ** 2,
    "few groups": lambda x: exp(x[:3])[np.resize(group % 3, 200)] * np.resize(y, 200),
    "masks from data": lambda x: (x[0] * y)[y > 0] + np.where(counts > 2, x[1], y)[y > 0],
    "sums": lambda x: [(x[:3] * X).sum(0), (x[:3] * X).sum(1), np.sum(x[0] * wide, axis=1)],
    "extremes": lambda x: [
        x.max(),
        x[:4].min(),
        (x[0] * wide).max(0),
        np.ptp(x),
        np.amin(X * x[:3], 1),
    ],
    "moments": lambda x: [
        x.mean(),
        x.std(ddof=1),
        np.var(x.reshape(4, 6), 1),
        np.average(x, weights=exp(x)),
    ],
    "products": lambda x: [np.prod(1 + x), x[:4].cumprod(), np.prod(x.reshape(2, 12), axis=0)],
    "cumsum": lambda x: [x.cumsum() ** 2, np.cumsum(x[:4]), np.cumsum(x[:3] * X, axis=0) ** 2],
    "diff": lambda x: [np.diff(x, 2), np.diff(x.reshape(4, 6), axis=0, prepend=0), np.ediff1d(x)],
    "stacking": lambda x: [
        np.c_[x, x**2],
        np.r_[0, x[:2], x[5]],
        np.vstack([x, y[:24]]),
        np.append(x, 1),
    ],
    "moving": lambda x: [
        np.roll(x, 2),
        np.tile(x[:2], 3),
        np.pad(x, 1),
        np.insert(x, 0, 0),
        np.tril(x.reshape(4, 6)),
    ],
    "making": lambda x: [
        np.full(3, x[0]),
        np.zeros_like(x) + x[1],
        np.full_like(y, x[2]),
        np.linspace(x[0], x[1], 5),
    ],
    "choosing": lambda x: [
        np.clip(x, -0.2, 0.3),
        np.maximum(x, 0),
        np.select([x < 0, x < 0.2], [-x, x * x], 1),
    ],
    "sorting": lambda x: [np.sort(x[:7]), np.median(x[:6])],
    "interpolation": lambda x: [
        np.interp(x, np.linspace(-0.5, 0.5, 37), y),
        np.interp(y, np.linspace(-1, 1, 24), x),
    ],
    "polynomials": lambda x: [np.polyval(x[:4], y), np.polynomial.polynomial.polyval(y, x[:3])],
    "filters": lambda x: [
        np.convolve(y, x[:4], "same"),
        np.convolve(x, y),
        signal.lfilter([1, x[0]], [1, x[1]], y),
    ],
    "integrals": lambda x: [np.trapezoid(x, y[:24]), integrate.cumulative_trapezoid(x, initial=0)],
    "through numpy's source": lambda x: [np.meshgrid(x[:2], x[:3]), np.sinc(x), np.gradient(x)],
    "dot": lambda x: [
        X.dot(x[:3]),
        whole_X.dot(x[:3]),
        x[:3] @ X.T,
        x @ x,
        np.dot(entries["X"], x[:3]),
    ],
    "wide products": lambda x: [
        wide @ np.resize(x, 60),
        np.resize(x, 70) @ wide,
        wide[:5] @ np.resize(x, 60),
    ],
    "matrix products": lambda x: [
        lopsided(x, 19) @ lopsided(x, 19).T,
        X @ x.reshape(3, 8),
        wide[:, :20] @ np.resize(x, (20, 4)),
        x.reshape(2, 3, 4) @ x.reshape(2, 4, 3),
    ],
    "einsum": lambda x: [
        np.einsum("ni,ij,nj->n", X, x[:9].reshape(3, 3), X),
        np.einsum("ii", x[:16].reshape(4, 4)),
        np.einsum("...j,j", x.reshape(2, 4, 3), x[:3]),
        np.einsum("ij,ij->i", X, x[: 36 // 3 * 2].reshape(8, 3)[group % 8]),
    ],
    "other products": lambda x: [
        np.kron(x[:4].reshape(2, 2), X[:2]),
        np.inner(X, x[:3]),
        np.linalg.norm(x),
        np.trace(lopsided(x, 4)),
    ],
    "special": lambda x: [
        special.logsumexp(x),
        special.logsumexp(x[:3] * X, 1, b=exp(x[3:6])),
        special.log_softmax(x),
        special.xlogy(counts, exp(x[0])),
        special.betaln(exp(x[0]), counts + 1),
        special.log_expit(x),
        special.multigammaln(3 + x[0], 3),
        np.logaddexp.reduce(x[:5]),
        special.binom(9 + x[0], counts),
    ],
    "math": lambda x: [
        math.log(2 + x[0], 10),
        lgamma(2 + x[1]),
        math.erf(x[2]),
        math.hypot(x[3], 2),
        math.fsum(x),
    ],
    "builtins": lambda x: [
        max(x),
        min(x[0], 0.1),
        sum(x),
        abs(x[1]),
        float(x[2]),
        x.astype(float),
        np.float64(x[3]),
    ],
    "unpacking": lambda x: (lambda a, b, *rest: a * b + rest[-1])(*x),
    "pandas": lambda x: [
        (frame.y - x[0] * frame["a"]) ** 2,
        frame[["a", "b"]].to_numpy().dot(x[:2]),
        frame[["a", "b"]] @ x[:2],
        x[frame.g] * np.exp(frame.b),
        norm.logpdf(frame.y[frame.g > 3], x[1]),
        x[2] * frame.groupby("g").y.mean().values,
    ],
    "sparse": lambda x: [x @ (neighbours @ x), x @ neighbours],
    "distances": lambda x: [
        distance.cdist(X / exp(x[:3]), X / exp(x[:3])),
        distance.squareform(distance.pdist(X * x[:3], "sqeuclidean")),
    ],
    "frozen": lambda x: [
        prior.logpdf(exp(x)),
        norm(x[0], 2).logpdf(y),
        joint_prior.logpdf(x[:2]),
        norm.ppf(0.9) * x[1],
    ],
    "multivariate": lambda x: [
        stats.multivariate_normal.logpdf(y[:15], np.zeros(15), kernel(x, 15)),
        stats.dirichlet.logpdf(special.softmax(x[:4]), [1, 2, 3, 4]),
    ],
    "objects": lambda x: [
        model(x),
        Model()(x),
        line.at(x[:3]),
        Line(x[3]).at(x[:3]),
        settings.link(x[0]),
        settings.pair.second(x[1]),
    ],
    "wrapped functions": lambda x: [
        decorated(x),
        jitted(x),
        cached_design(2).dot(x[:2]),
        huber(x[:3]),
    ],
    "constant solves": lambda x: [
        np.linalg.solve(wide[:24, :24], x),
        np.linalg.solve(wide[:3, :3], X.T * x[0]),
        scipy.linalg.toeplitz(x[:4]),
    ],
    "small hidden Markov": lambda x: forward_algorithm(x, 3),
    "larger hidden Markov": lambda x: forward_algorithm(x, 10),
    **{
        f.__name__: f
        for f in (
            *(views, imputed, arma, by_group, kalman, scattered, uses_a_buffer, imports_inside),
            *(emcee_style, masked, piecewise, ordinal_probit, categorical, new_column),
        )
    },
}


def flat(result):
    if isinstance(result, list | tuple):
        return np.concatenate([flat(part) for part in result])
    return np.ravel(result)


def check(function):
    """Each result must match, and so must the slope of a random combination along a random line."""
    random = np.random.default_rng(1)
    x, direction = random.uniform(-0.7, 0.7, (2, SIZE))
    expected = flat(function(x.copy())).astype(float)
    weights = random.normal(size=len(expected))

    def combined(x):
        return np.sum(weights * flat(function(x)))

    out = np.empty(len(expected))
    # `np.average` may raise. Were Python asked in place of the compiled code, NaNs would show it.
    program = trace(function, SIZE, gradient=False, in_python=lambda _: np.nan * expected)
    program.values(x, out)
    assert program.outputs == len(expected)
    np.testing.assert_allclose(out, expected, rtol=1e-9, atol=1e-11)

    density, gradient = trace(combined, SIZE), np.empty(SIZE)
    assert density.value_and_grad(x, gradient) == density.log_density(x)
    assert density.log_density(x) == pytest.approx(combined(x), rel=1e-9)
    at = [combined(x + step * 1e-5 * direction) for step in (-2, -1, 1, 2)]
    assert gradient @ direction == pytest.approx(np.dot(at, [1, -8, 8, -1]) / 12e-5, rel=1e-6)


QUICK = {"views", "index arrays", "dot", "pandas", "objects", "frozen", "piecewise", "einsum"}


@pytest.mark.parametrize(
    "name", [pytest.param(x, marks=() if x in QUICK else pytest.mark.slow) for x in IDIOMS]
)
def test_idiom(name):
    check(IDIOMS[name])


@pytest.mark.parametrize(
    "order", [3, 9, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 8, 37))]
)
def test_factorisations(order):
    def function(x):
        k, a, b = kernel(x, order), lopsided(x, order), np.resize(x, order)
        low, many = np.linalg.cholesky(k), X[:order] * x[4]
        return [
            *(low, low @ b, np.linalg.solve(low, b), linalg.cholesky(k, check_finite=False)),
            *(linalg.cho_solve(linalg.cho_factor(k), many), linalg.solve(k, b, assume_a="pos")),
            linalg.solve_triangular(k + np.eye(order), b, trans="T", unit_diagonal=order < 9),
            *(np.linalg.solve(a + k, many), np.linalg.inv(a + k), np.linalg.slogdet(a + k)),
            np.linalg.det(k[:3, :3]),
        ]

    check(function)


@pytest.mark.parametrize("columns", [2, 12])
def test_sums_of_squares_in_every_guise(columns):
    design, weights = wide[:, :columns].copy(), 1 + wide[:, -1] ** 2
    design[:, 1] = design[:, 0] if columns > 2 else 1.0

    def function(x):
        residual = wide[:, 30] - x[20] - design @ x[:columns] + x[21] * weights * wide[:, 31]
        return [
            *(residual @ residual, np.sum(-0.5 * residual * residual / weights - np.log(weights))),
            *(norm.logpdf(residual, x[22], exp(x[23])).sum(), np.sum(wide[:, 32] * residual**2)),
            *(np.mean((residual / weights) ** 2), np.sum(residual * (residual + 1))),
        ]

    check(function)


def test_a_sum_of_squares_keeps_its_accuracy_far_from_the_origin():
    times, errors = 1.7e9 + y * 1e-3, 1 + abs(X[:, 0])
    function = trace(lambda x: np.sum(((times - x[0]) / errors) ** 2), 1)
    exact = math.fsum(((times - 1.7e9) / errors) ** 2)
    assert function.log_density([1.7e9]) == pytest.approx(exact, rel=1e-13)


@pytest.mark.slow
def test_a_long_loop():
    def function(x, series):
        level, total = x[0], 0.0
        for value in series:
            level = x[1] * level + np.tanh(x[2] * value)
            total += np.logaddexp(level, x[3]) if value > 0 else level**2
        return total

    check(lambda x: function(x, np.resize(y[:3], 400)))
    check(lambda x: function(x, wide[:6].ravel()))


def test_a_wrong_gradient_would_be_noticed(monkeypatch):
    break_slope(monkeypatch, "sin")
    with pytest.raises(AssertionError):
        check(IDIOMS["outer broadcast"])
