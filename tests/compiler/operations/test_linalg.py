"""Hard cases of the factorisations. `test_listed_functions.py` tries each one's ordinary forms."""

import inspect
import json
import math
import runpy

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from loading import user_target
from scipy import linalg, sparse
from scipy.sparse import linalg as sparse_linalg
from support import ROOT
from tracing import trace
from users_file import python_log_density, slopes, traced_density

import chainsweep
from chainsweep.compiler.errors import TraceError
from chainsweep.compiler.operations import sparse as sparse_operations
from chainsweep.compiler.operations import spectral

slow = pytest.mark.slow
N = 10
rng = np.random.default_rng(0)
WEIGHTS, Y = rng.normal(size=(N, N)), rng.normal(size=N)
ROTATION = np.linalg.qr(WEIGHTS)[0]
KERNEL = np.exp(-(np.subtract.outer(*[np.linspace(0, 0.3, N)] * 2) ** 2))
REPEATED = [
    np.eye(N),
    1e-4 * np.eye(N),
    np.eye(N) + 0.5,
    KERNEL + 1e-5 * np.eye(N),
    *(ROTATION * (1 + gap * np.arange(N)) @ ROTATION.T for gap in (0, 1e-13, 1e-10, 1e-8, 1e-6)),
]


def mixed(result):
    return np.sum(result * np.cos(np.arange(np.size(result))).reshape(np.shape(result)))


def gradient_of(compiled, x):
    compiled.value_and_grad(np.ravel(x), gradient := np.empty(np.size(x)))
    return gradient.reshape(np.shape(x))


def check(function, x, step=1e-4):
    """The value against Python's, and the slope in one direction against differences."""
    compiled, direction = trace(function, len(x)), np.sin(1.0 + np.arange(len(x)) ** 2)
    assert compiled.log_density(x) == pytest.approx(function(x), rel=1e-9, abs=1e-10)
    expected = slopes(function, x, direction, step)
    assert gradient_of(compiled, x) @ direction == pytest.approx(expected, rel=1e-5, abs=1e-7)


def applied(f, a):
    values, vectors = np.linalg.eigh((a + a.mT) / 2)
    return (vectors * f(values)[..., None, :]) @ vectors.mT


def worst_error_of_inverse(noise):
    """Through `eigh`, against the closed form."""

    def function(x):
        return np.sum(WEIGHTS * applied(lambda w: 1 / (w + noise), x.reshape(N, N)))

    compiled, errors = trace(function, N * N), []
    for a in REPEATED:
        inverse = np.linalg.inv(a + noise * np.eye(N))
        expected = -inverse @ (WEIGHTS + WEIGHTS.T) @ inverse / 2
        assert compiled.log_density(a.ravel()) == pytest.approx(np.sum(WEIGHTS * inverse), rel=1e-8)
        errors.append(abs(gradient_of(compiled, a) - expected).max() / abs(expected).max())
    return max(errors)


@pytest.mark.parametrize("noise", [0, 1e-3, 1])
def test_the_gradient_is_right_at_repeated_eigenvalues(noise):
    assert worst_error_of_inverse(noise) < 1e-6


def test_leaving_out_the_terms_of_repeated_eigenvalues_would_be_noticed(monkeypatch):
    monkeypatch.setattr(spectral, "_recomputed", lambda bars, old, new: bars)
    assert worst_error_of_inverse(1) > 0.1


# Functions that lose their digits near zero, each with its slope.
CANCELLING = {
    "log": (lambda w: np.log(1 + w), lambda w: 1 / (1 + w)),
    "exp": (lambda w: 1 - np.exp(-w), lambda w: np.exp(-w)),
    "root": (lambda w: np.sqrt(1 + w) - 1, lambda w: 0.5 / np.sqrt(1 + w)),
    "scaled": (lambda w: np.log(1e-4 + w) - math.log(1e-4), lambda w: 1 / (1e-4 + w)),
}
TINY = [
    size * (1 + gap * np.arange(N))
    for size in (1e-18, 1e-15, 1e-12, 1e-9, 1e-6)
    for gap in (0, 1e-6, 1e-3, 1)
]


@pytest.mark.parametrize("name", ["log", *(pytest.param(x, marks=slow) for x in [*CANCELLING][1:])])
def test_tiny_clustered_eigenvalues_in_a_function_that_cancels(name):
    f, slope = CANCELLING[name]
    compiled = trace(lambda x: np.sum(WEIGHTS * applied(f, x.reshape(N, N))), N * N)
    for w in [*TINY, *(np.r_[w[2:], 0.5, 3] for w in TINY)]:
        # Daleckii and Krein's formula, with the slope at the middle for a pair that is close.
        gaps, middles = w[:, None] - w, (w[:, None] + w) / 2
        is_close = abs(gaps) < 1e-8
        quotients = (f(w)[:, None] - f(w)) / np.where(is_close, 1, gaps)
        inner = ROTATION.T @ (WEIGHTS + WEIGHTS.T) @ ROTATION / 2
        expected = ROTATION @ (inner * np.where(is_close, slope(middles), quotients)) @ ROTATION.T
        found = gradient_of(compiled, ROTATION * w @ ROTATION.T)
        assert abs(found - expected).max() < 1e-5 * abs(expected).max(), w


@slow
def test_tiny_clustered_singular_values_in_a_function_that_cancels():
    def function(x):
        u, s, vh = np.linalg.svd(x.reshape(N, N)[:, :6], full_matrices=False)
        return np.sum(WEIGHTS[:, :6] * (u * np.log(1 + s) @ vh))

    compiled = trace(function, N * N)
    for s in TINY:  # where the function is the identity, to five digits
        assert abs(gradient_of(compiled, ROTATION * s) - WEIGHTS)[:, :6].max() < 1e-4, s


@slow
def test_tiny_eigenvalues_get_a_tiny_step_if_what_follows_needs_it():
    def function(x):
        return np.sum(WEIGHTS * np.linalg.inv(applied(lambda w: w + 1e-30, x.reshape(N, N))))

    compiled = trace(function, N * N)
    for w in TINY:
        inverse = ROTATION / (w + 1e-30) @ ROTATION.T
        expected = -inverse @ (WEIGHTS + WEIGHTS.T) @ inverse / 2
        found = gradient_of(compiled, ROTATION * w @ ROTATION.T)
        assert abs(found - expected).max() < 1e-5 * abs(expected).max(), w


def _odd_function(a):
    u, s, vh = np.linalg.svd(a, full_matrices=False)
    return mixed(u * np.sin(s) @ vh)


def _chain_of_roots(x):
    covariance, total = np.eye(3) + x[:9].reshape(3, 3), 0
    for _ in range(14):
        root = applied(np.sqrt, covariance)
        covariance, total = 0.9 * root @ root + 0.1 * np.eye(3), total + mixed(root)
    return total


def _into_scan(x):
    w, v = np.linalg.eigh(x[:9].reshape(3, 3))
    return mixed(chainsweep.scan(lambda m, t: (v @ (np.exp(w * t) * (m @ v)), m[1]), Y[:3], Y)[1])


def _within_scan(x):
    def step(a, t):
        return applied(np.sqrt, a + t * x[:9].reshape(3, 3)), a[1, 0]

    return mixed(chainsweep.scan(step, np.eye(3), Y)[1])


@slow
@pytest.mark.parametrize(
    "function",
    [
        lambda x: applied(np.exp, x.reshape(N, N))[1, 0],
        lambda x: mixed(np.linalg.cholesky(applied(np.exp, x.reshape(N, N)))),
        lambda x: mixed(applied(np.exp, x.reshape(25, 2, 2))),
        lambda x: mixed(linalg.sqrtm(np.eye(N) + x.reshape(N, N) + x.reshape(N, N).T)),
        lambda x: _odd_function(x.reshape(20, 5)),
        lambda x: _odd_function(x.reshape(5, 20) + np.eye(5, 20)),
        lambda x: _odd_function(x.reshape(N, N) + 1),
        lambda x: mixed(np.linalg.lstsq(x.reshape(20, 5) + np.eye(20, 5), np.arange(20.0))[0]),
        lambda x: mixed(np.linalg.pinv(np.outer(x[:N] + Y, x[-4:] + 1), 1e-10)),
        lambda x: mixed(np.matmul(*np.linalg.qr(x.reshape(20, 5) + np.eye(20, 5)))),
        _chain_of_roots,
        _into_scan,
        _within_scan,
    ],
)
def test_smooth_functions_of_degenerate_decompositions(function):
    check(function, np.zeros(N * N))


@slow
@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_decompositions_of_any_size_and_rank(scale):
    def parts(x):
        a = x.reshape(N, N)
        (w, v), (u, s, vh), (q, r) = np.linalg.eigh(a), np.linalg.svd(a), np.linalg.qr(a)
        return v * w @ v.T, u * s @ vh, q @ r, v.T @ v, u.T @ u, vh @ vh.T, q.T @ q

    compiled, grades = trace(parts, N * N, gradient=False), 10.0 ** -np.arange(N)
    graded = (WEIGHTS @ WEIGHTS.T) * np.outer(grades, grades)
    for a in *REPEATED, np.zeros((N, N)), np.ones((N, N)), graded, graded[::-1, ::-1], np.diag(Y):
        compiled.values(scale * a.ravel(), found := np.empty(7 * N * N))
        products, identities = np.split(found.reshape(7, N, N), [3])
        assert abs(products / scale - a).max() <= 1e-13 * abs(a).max()
        assert abs(identities - np.eye(N)).max() < 1e-13


@slow
def test_expm_keeps_the_digits_of_slow_rates_and_of_tiny_results():
    compiled = trace(lambda x: linalg.expm(x.reshape(2, 2)), 4, gradient=False)
    for fast, other in (1e12, 1e-3), (300.0, 500.0), (-30.0, 1e-9):
        compiled.values(np.array([-fast, 0, fast, -other]), found := np.empty(4))
        first, second = math.exp(-fast), math.exp(-other)
        expected = [first, 0, fast * (second - first) / (fast - other), second]
        assert found == pytest.approx(expected, rel=1e-12, abs=0)
    births = np.eye(30, k=1) - np.eye(30)  # whose first row is Poisson's distribution
    corner = trace(lambda x: np.log(linalg.expm(x[0] * births)[0, -1]), 1)
    assert corner.log_density([0.1]) == pytest.approx(
        29 * math.log(0.1) - 0.1 - math.lgamma(30), 1e-5
    )


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.integers(1, 12), st.integers(0, 5), st.integers(0, 5), st.integers(1, 3))
def test_bands_of_any_shape_with_a_zero_on_the_diagonal(n, lower, upper, count):
    bands = np.random.default_rng(n).uniform(1, 2, (lower + upper + 1, n))
    bands[upper, 0] *= min(lower, upper, n - 1) == 0

    def function(x):
        ab, b = x[: bands.size].reshape(bands.shape), x[bands.size :].reshape(n, count)
        return mixed(linalg.solve_banded((lower, upper), ab, b))

    check(function, np.append(bands, np.arange(n * count)), 1e-6)


@slow
@pytest.mark.parametrize("shift", [0.0, -3.7, None], ids=["Poisson", "indefinite", "no diagonal"])
def test_a_sparse_grid_with_and_without_pivoting(shift):
    line = sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(24, 24))
    grid = sparse.kronsum(line, line) + (-4 if shift is None else shift) * sparse.eye_array(24**2)
    grid.eliminate_zeros()
    (rows, columns), values = grid.tocoo().coords, grid.tocoo().data

    def function(x):
        lu = sparse_linalg.splu(sparse.csc_array((x, (rows, columns))))
        return mixed(lu.solve(np.ones(24**2))) + np.log(abs(lu.U.diagonal())).sum()

    check(function, values * np.random.default_rng(0).uniform(1, 1.5, len(values)), 1e-7)


def test_no_choice_of_pivots_passes_the_bound_on_fill():
    rng = np.random.default_rng(0)
    for n in rng.integers(2, 25, 200):
        filled = (rng.random((n, n)) < 1.5 / n) | np.eye(n, dtype=bool)[rng.permutation(n)]
        bound = sparse_operations._most_fill(*filled.nonzero(), n)
        for k in range(n):
            pivot = k + rng.choice(np.flatnonzero(filled[k:, k]))
            filled[[k, pivot]] = filled[[pivot, k]]
            filled[k + 1 :, k + 1 :] |= np.outer(filled[k + 1 :, k], filled[k, k + 1 :])
        assert filled.sum() <= bound


@slow
def test_values_whose_pivots_fill_far_more_than_random_ones():
    n = 400
    arrow = np.eye(n) + np.add.outer(*[np.arange(n) == n - 1] * 2)
    rows, columns = arrow.nonzero()

    def function(x):
        lu = sparse_linalg.splu(sparse.csc_array((x, (rows, columns))))
        return np.log(abs(lu.U.diagonal())).sum()

    # From either end, the pivot is in the full row or in one that it has filled.
    x = np.ones(len(rows))
    x[-n:-1] = 100 * 11.0 ** np.minimum(np.arange(n - 1), np.arange(n - 1)[::-1])
    assert trace(function, len(x)).log_density(x) == pytest.approx(function(x))


@slow
def test_a_second_order_is_tried_when_the_first_overfills(monkeypatch):
    arrow = np.eye(N) + np.add.outer(*[np.arange(N) == 0] * 2)  # full, if its first row goes first
    forward = np.arange(N)

    def solved(second):
        plan = sparse_operations._Plan(np.r_[forward, second], 3 * N, 0, 0)
        monkeypatch.setattr(sparse_operations, "_plan", lambda *_: plan)
        rows, columns = arrow.nonzero()

        def function(x):
            a = sparse.csc_array((x[0] * arrow[rows, columns], (rows, columns)))
            return sparse_linalg.spsolve(a, Y)[0]

        return trace(function, 1).log_density([1.0])

    assert solved(forward[::-1]) == pytest.approx(np.linalg.solve(arrow, Y)[0])
    assert math.isnan(solved(forward))


@slow
def test_a_matrix_that_is_left_out_of_a_stack_may_hold_nan():
    def function(x):
        stack = np.sqrt(x)[:, None, None] * KERNEL[:3, :3]
        results = applied(np.exp, stack) + linalg.expm(stack) + np.linalg.pinv(stack + np.eye(3))
        return np.where(x > 0, results[:, 0, 1], 0).sum()

    compiled, x = trace(function, 12), np.linspace(-1, 1, 12)
    expected = np.where(x > 0, gradient_of(compiled, abs(x)), 0)
    assert gradient_of(compiled, x) == pytest.approx(expected)


LINKS = sparse.csr_matrix((WEIGHTS + WEIGHTS.T > 1) * 1.0)
DEGREES = sparse.diags(1 + np.ravel(LINKS.sum(1)))
FACTORS = sparse_linalg.splu((DEGREES - LINKS + 9 * sparse.eye(N, k=3)).tocsc())
SOLVE = sparse_linalg.factorized((DEGREES - LINKS).tocsc())


def _banded(x):
    return sparse.diags([x[: N - 1], 4 + x[:N], -x[1:N]], [-1, 0, 1])


def _assembled(x):
    a = sparse.lil_matrix((N, N))
    for k in range(N - 1):
        a[k : k + 2, k : k + 2] += np.exp(x[k]) * np.array([[1, -1], [-1, 1]])
    a[0, :], a[0, 0] = 0, 1
    a[-1, -1] += x[0] ** 2
    a = a.tocsr()
    a.setdiag(x[: N - 2], 2)
    return sparse_linalg.spsolve(a, Y)


def _through_data(x):
    a, b, c = LINKS.copy(), LINKS.copy(), LINKS.copy()
    a.data = a.data * x[0]
    b.data *= x[: b.nnz]
    c *= x[2]
    c += DEGREES
    return (a + b + c) @ Y


SPARSE_IDIOMS = [
    _assembled,
    _through_data,
    lambda x: x[:N] @ (np.exp(x[0]) * (DEGREES - np.tanh(x[1]) * LINKS)) @ x[:N],
    lambda x: (LINKS.T * sparse.diags(x[:N]) * LINKS).toarray(),
    lambda x: (sparse.csr_array(LINKS) * x[:N]).toarray() + LINKS * x[:N] + x[:N] * LINKS,
    lambda x: LINKS.multiply(x[:N, None]).sum(0) + LINKS.multiply(_banded(x)).sum(),
    lambda x: x[: 2 * N].reshape(2, N) @ (_banded(x) / x[0] - LINKS).T + LINKS.dot(x[:N]),
    lambda x: (_banded(x) ** 2).diagonal(1) + (sparse.csr_array(_banded(x)) ** 2).trace(),
    lambda x: _banded(x).tocsr()[[1, 3, 1]][:, 1:-1].todense() + _banded(x).tocsc()[2, 3],
    lambda x: sparse_linalg.spsolve(
        sparse.bmat([[_banded(x), Y[:, None]], [Y, None]], "csc"), x[:11]
    ),
    lambda x: FACTORS.solve(x[:N]) + 2 * FACTORS.solve(x[:N], "T") + SOLVE(x[:N]),
    lambda x: sparse_linalg.splu(DEGREES.tocsc()).solve(x[:N]),
]


@slow
@pytest.mark.parametrize("idiom", SPARSE_IDIOMS)
def test_sparse_idioms(idiom):
    before = LINKS.copy()
    check(lambda x: mixed(np.asarray(idiom(x))), np.random.default_rng(1).uniform(0.5, 1, 50))
    assert (before != LINKS).nnz == 0


def test_a_sparse_method_that_is_not_traced_is_named():
    with pytest.raises(TraceError, match=r"line .*csr_matrix.max with a parameter"):
        trace(lambda x: (x[0] * LINKS).max(), 1)


SOLVERS = [
    lambda a: linalg.solve_banded((1, 1), a[:3], Y[:4]),
    lambda a: linalg.solveh_banded(a[:2], Y[:4]),
    lambda a: linalg.cholesky_banded(a[:2]),
    lambda a: linalg.eigh(a, a)[1] ** 2,
    lambda a: np.linalg.eigvalsh(a),
    lambda a: linalg.svd(a)[1],
    lambda a: linalg.qr(a)[1],
    lambda a: linalg.expm(a),
    lambda a: sparse_linalg.splu(sparse.csc_array(a)).solve(Y[:4]),
    lambda a: sparse_linalg.spsolve_triangular(sparse.csr_array(np.tril(a)), Y[:4]),
]


@slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("solver", SOLVERS)
def test_bad_matrices_end_as_in_python(solver):
    def function(x):
        try:
            return mixed(solver(x.reshape(4, 4)))
        except (np.linalg.LinAlgError, RuntimeError):
            return -1.0
        except ValueError:
            return -2.0

    compiled = trace(function, 16)
    for entry in 0.0, math.nan, math.inf:
        x = np.full(16, entry)
        gradient_of(compiled, x)
        if entry != math.inf or function(x) in (-1, -2):  # where Python has 1 / inf, ours is NaN
            assert compiled.log_density(x) == pytest.approx(function(x), nan_ok=True)


SIGNS = """
import numpy as np

parameters = {{"scale": {{"lower": 0}}, "z": {{"shape": 2}}}}


def log_density(scale, z):
    a = np.array([[1 + scale, 0.3], [0.3, 1]])
    w, V = np.linalg.eigh(a)
    return -scale - z @ z / 2 - np.sum(({} @ z - 1) ** 2)
"""


@slow
def test_a_model_that_depends_on_arbitrary_signs_is_left_to_lapack(tmp_path):
    file = tmp_path / "model.py"
    for root in "V * np.sqrt(w)", "-V * np.sqrt(w)", "np.linalg.svd(a).U":
        file.write_text(SIGNS.format(f"({root})"))
        target, x = user_target(file, {}, None), np.array([0.3, -1, 2])
        assert "depends on the signs of eigenvectors" in target.notice()
        assert target.density().log_density(x) == pytest.approx(python_log_density(target, x))
    for root in "V * np.sqrt(w) @ V.T", "V * np.sign(V[0]) * np.sqrt(w)", "np.linalg.qr(a).Q":
        file.write_text(SIGNS.format(f"({root})"))
        traced_density(file)


@slow
@pytest.mark.parametrize("name", ["soil_carbon", "kronecker_gp", "diffusion_pde"])
def test_models_as_users_wrote_them(name):
    if not (file := ROOT.parent / f"shared/models/{name}.py").exists():
        pytest.skip("the reference data are absent")
    keys = json.loads(file.with_suffix(".json").read_text())
    used = inspect.signature(runpy.run_path(file)["log_density"]).parameters
    target, density = traced_density(
        file, {k: np.array(x)[()] for k, x in keys.items() if k in used}
    )
    x, direction = np.zeros(target.dimension), np.sin(1.0 + np.arange(target.dimension))
    expected = slopes(lambda x: python_log_density(target, x), x, direction, 1e-4)
    assert gradient_of(density, x) @ direction == pytest.approx(expected, rel=1e-5)
