"""The hard targets against SciPy's laws: densities, gradients, exact draws and moments."""

import hashlib
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kernels import GAUSSIAN, INVERSE, build_run, build_target
from scipy import stats

from chainsweep.compiler.simd.random import generator
from chainsweep.errors import InputError
from chainsweep.mcmc.chain.start import start_of
from chainsweep.mcmc.pointwise import log_densities
from chainsweep.mcmc.targets.catalogue import TARGETS
from chainsweep.mcmc.targets.ill_conditioned import Butterfly
from chainsweep.mcmc.targets.traced import TracedTarget

NAMES = [name for name, kind in TARGETS.items() if issubclass(kind, TracedTarget)]
KEYS = {  # none is a default
    "ill_conditioned_gaussian": {"condition_number": 50},
    "funnel": {"sigma": 0.8},
    "banana": {"curvature": -0.02},
    "rosenbrock": {"variance": 0.7},
    "student_t": {"df": 11},
    "skew_normal": {"shape": -3},
    "hyperbolic": {"delta": 2},
    "mixture": {"separation": 5, "weight": 0.3},
}
SCALED = {"first_scale": 0.1, "scale_spread": 0.5, "problem_seed": 3}


def build(name, dimension=4, **keys):
    return TARGETS[name](dimension=dimension, **KEYS.get(name, {}) | keys)


def covariance(target):
    axes = target.rotation.turn(np.eye(target.dimension))
    return axes.T * np.geomspace(50**-0.5, 50**0.5, target.dimension) @ axes


def conditionals(target, x):
    """The law of each coordinate given those before it, for rows x of the standard form."""
    d, normal = target.dimension, stats.Normal
    match target.name:
        case "ill_conditioned_gaussian":
            root = np.linalg.cholesky(covariance(target))
            z = np.linalg.solve(root, x.T)
            return [normal(mu=root[k, :k] @ z[:k], sigma=root[k, k]) for k in range(d)]
        case "funnel":
            return [normal(sigma=0.8)] + [normal(sigma=np.exp(x[:, 0] / 2))] * (d - 1)
        case "banana":
            return [normal(sigma=10), normal(mu=2 - 0.02 * x[:, 0] ** 2)] + [normal()] * (d - 2)
        case "rosenbrock":
            ridges = [normal(mu=a**2, sigma=0.7**0.5) for a in x.T[: d // 2]]
            return [normal(mu=1)] * (d // 2) + ridges
        case "mixture":
            first = stats.Mixture([normal(mu=-2.5), normal(mu=2.5)], weights=[0.7, 0.3])
            return [first] + [normal()] * (d - 1)
        case "student_t":
            return [stats.t(11)] * d
        case "skew_normal":
            return [stats.skewnorm(-3)] * d
        case "hyperbolic":
            return [stats.genhyperbolic(1, 2**0.5, 0, scale=2**0.5)] * d


def log_pdf(target, x):
    x = x / target.scales()
    return sum(law.logpdf(each) for law, each in zip(conditionals(target, x), x.T, strict=True))


@pytest.mark.parametrize("dimension", [2, 22])  # unrolled code, and loops
@pytest.mark.parametrize("name", NAMES)
def test_the_density_and_its_gradient_are_scipys(name, dimension):
    target, gradient = build(name, dimension, **SCALED), np.empty(dimension)
    x, density = 1.5 * target.draw(generator("points"), 8), target.density()
    found, expected = np.array([density.log_density(row) for row in x]), log_pdf(target, x)
    assert found - found[0] == pytest.approx(expected - expected[0], rel=1e-10, abs=1e-10)
    assert density.value_and_grad(x[0], gradient) == found[0]
    nudges = np.diag(1e-5 * target.scales())
    rises = log_pdf(target, x[0] + nudges) - log_pdf(target, x[0] - nudges)
    assert gradient * target.scales() == pytest.approx(rises / 2e-5, rel=1e-6, abs=1e-6)


def uniformity(target, x):
    """The p-value of a chi-square test on each coordinate's conditional quantile."""
    if target.name in ("skew_normal", "hyperbolic"):  # SciPy's cdf is slow for these
        grid = np.linspace(-30, 30, 60_001)
        mass = conditionals(target, x)[0].pdf(grid) * 1e-3
        levels = np.interp(x, grid, np.cumsum(mass) - mass / 2).T
    else:
        levels = [law.cdf(each) for law, each in zip(conditionals(target, x), x.T, strict=True)]
    counts = np.array([np.histogram(each, 25, (0, 1.0001))[0] for each in levels])
    return stats.chisquare(counts.ravel(), ddof=len(counts) - 1).pvalue


@pytest.mark.parametrize("name", NAMES)
def test_exact_draws_follow_the_density(name):
    """False alarms: 1e-5 each."""
    target = build(name, 6, **SCALED)
    x = target.draw(generator("draws"), 40_000) / target.scales()
    assert uniformity(target, x) > 1e-5
    assert uniformity(target, 1.04 * x) < 1e-5


@pytest.mark.parametrize("name", NAMES)
def test_moments_match_quadrature_of_the_potential(name):
    target = build(name, 2, **SCALED)
    reach = 6.5 if name in ("student_t", "funnel") else 5.2
    t = np.linspace(-reach, reach, 1201)
    if name in ("banana", "rosenbrock"):  # a narrow ridge needs an even grid
        sides = {"banana": (90, 150), "rosenbrock": (10, 90)}[name]
        axes, weights = [np.linspace(-side, side, 1201) for side in sides], np.ones(1)
    else:
        axes, weights = [np.sinh(t)] * 2, np.outer(np.cosh(t), np.cosh(t)).ravel()
    x = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2) * target.scales()
    with np.errstate(all="ignore"):
        kept = abs(x[:, 0] / target.scales()[0]) < (15 if name == "funnel" else np.inf)
        x, weights = x[kept], np.broadcast_to(weights, len(kept))[kept]
    lp = log_densities(target, x)
    weights = weights * np.exp(lp)
    weights /= weights.sum()
    mean, sd, fourth, mean_lp = target.known_moments()
    assert weights @ x == pytest.approx(mean, abs=1e-7)
    assert weights @ (x - mean) ** 2 == pytest.approx(sd**2, rel=1e-6)
    assert weights @ ((x - mean) ** 2) ** 2 == pytest.approx(fourth, rel=1e-6)
    if not np.isnan(mean_lp):
        assert weights @ lp == pytest.approx(mean_lp, rel=1e-6)


OLDER = [GAUSSIAN, {"name": "gaussian", **SCALED}, INVERSE, {"name": "perturbed_gaussian"}]


@pytest.mark.parametrize(
    "keys", [{"name": name, **KEYS[name], **SCALED} for name in NAMES] + OLDER, ids=str
)
def test_moments_match_exact_draws(keys):
    """Each of about 200 moments is allowed five standard errors. False alarms: under 1e-3."""
    target = build_target(keys, dimension=6 if keys["name"] in NAMES else 3)
    (mean, sd, fourth, _), x = target.known_moments(), target.draw(generator("moments"), 100_000)
    squares = (x - mean) ** 2
    for values, exact in (x, mean), (squares, sd**2), (squares**2, fourth):
        assert (abs(values.mean(axis=0) - exact) < 5 * stats.sem(values)).all()


@pytest.mark.parametrize(
    ("df", "mean", "sd"),
    [(0.1, np.nan, np.inf), (1, np.nan, np.inf), (2, 0, np.inf), (4, 0, 2**0.5)],
)
def test_moments_that_do_not_exist_are_not_finite(df, mean, sd):
    """False alarms: 1e-5 each."""
    target = build("student_t", 1, df=df)
    np.testing.assert_equal(target.known_moments()[:3], ([mean], [sd], [np.inf]))
    assert stats.kstest(target.draw(generator("t"), 20_000)[:, 0], stats.t(df).cdf).pvalue > 1e-5


@given(dimension=st.integers(2, 140), seed=st.integers(0, 9))
def test_the_rotation_is_orthogonal_and_dense_and_knows_its_variances(dimension, seed):
    rotation, identity = Butterfly(generator(seed), dimension), np.eye(dimension)
    axes, variances = rotation.turn(identity), np.geomspace(0.01, 100, dimension)
    np.testing.assert_allclose(axes @ axes.T, identity, atol=1e-13)
    np.testing.assert_allclose(rotation.turn_back(axes), identity, atol=1e-13)
    np.testing.assert_allclose(rotation.variances(variances), variances @ axes**2, rtol=1e-10)
    assert axes.all()
    # How many coordinates an axis is spread over. A uniformly random one has about d/3.
    assert np.median(1 / (axes**4).sum(axis=1)) > dimension / 3


@pytest.mark.parametrize("dimension", [65, 96, 100])
def test_no_scaling_of_the_coordinates_mends_the_condition_number(dimension):
    matrix = covariance(build("ill_conditioned_gaussian", dimension))
    sd = np.sqrt(np.diag(matrix))
    assert np.linalg.cond(matrix) == pytest.approx(50)
    assert np.linalg.cond(matrix / np.outer(sd, sd)) > 40


@pytest.mark.parametrize("name", NAMES)
def test_ten_thousand_dimensions(name):
    """The mean of -(x - mean) times the gradient is 1 under any smooth law."""
    target, gradient = build(name, 10_000), np.empty(10_000)
    x = target.draw(generator("large"), 1)[0]
    target.density().gradient(x, gradient)
    terms = -(x - target.known_moments().mean) * gradient
    terms = terms[1:] if name == "funnel" else terms
    assert abs(terms.mean() - 1) < 0.5


def test_random_scales_are_log_normal_and_shared_between_targets():
    """False alarms: 1e-5."""
    keys = {"dimension": 5000, "scale_spread": 2, "first_scale": 0.01}
    scales = build("gaussian", **keys).known_moments().sd
    assert stats.kstest(np.log(scales[1:]), stats.norm(0, 2).cdf).pvalue > 1e-5
    assert scales == pytest.approx(build("hyperbolic", **keys).scales())
    assert (scales != build("hyperbolic", **keys, problem_seed=1).scales()).all()
    assert build("gaussian", 3, first_scale=0.01).known_moments().sd == pytest.approx([0.01, 1, 1])


@pytest.mark.parametrize(
    ("keys", "dimension", "said"),
    [
        ("funnel", 1, "dimension: funnel needs 2 or more, got 1"),
        ("banana", 1, "dimension: banana needs 2 or more"),
        ("ill_conditioned_gaussian", 1, "needs 2 or more"),
        ("ill_conditioned_gaussian", 2_000_000, "past the limit of 1,000,000"),
        ("rosenbrock", 7, "dimension: .* must be even, got 7"),
        ({"name": "student_t", "df": 0}, 2, "df: .*greater than"),
        ({"name": "mixture", "weight": 1}, 2, "weight: .*less than 1"),
        ({"name": "gaussian", "first_scale": 0}, 2, "first_scale: .*greater than"),
    ],
)
def test_what_makes_no_sense_is_refused_by_name(keys, dimension, said):
    with pytest.raises(InputError, match=said):
        build_target(keys, dimension=dimension)


def test_a_pickle_holds_no_address_and_kernels_share_no_workspace():
    target = build("ill_conditioned_gaussian", 20)
    fresh, x = pickle.dumps(target), np.ones(20)
    one, other = target.density(), target.density()
    assert not np.shares_memory(one.workspace, other.workspace)
    assert pickle.dumps(target) == fresh
    assert pickle.loads(fresh).density().log_density(x) == one.log_density(x)


def test_planning_loads_no_tracer(tmp_path):
    (tmp_path / "plan.yaml").write_text("{target: skew_normal, dimension: 9, samplers: nuts}")
    code = (
        "import sys; from chainsweep.cli import app;"
        "app(['run', 'plan.yaml', '--dry-run'], standalone_mode=False);"
        "assert 'chainsweep.mcmc.targets.traced' in sys.modules;"
        "assert 'chainsweep.compiler.program' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)


# If one must change, raise that target's `version`, which renames its runs.
BITS = {
    "ill_conditioned_gaussian": (1, "5179d10b6e5e"),
    "funnel": (1, "bc686e023f8d"),
    "banana": (1, "1c66195827f4"),
    "rosenbrock": (1, "3fd79ad63042"),
    "student_t": (1, "1db1551392bc"),
    "skew_normal": (1, "2e94e54f6d11"),
    "hyperbolic": (1, "2acbec540c09"),
    "mixture": (1, "50dcd0e85089"),
}


@pytest.mark.parametrize("name", NAMES)
def test_a_target_keeps_its_bits(name):
    run = build_run({"name": name, **SCALED}, dimension=22)
    target, gradient = run.setup.target, np.empty(22)
    x = np.vstack([start_of(run), target.draw(generator("bits"), 50)])
    values = [target.density().value_and_grad(row, gradient) for row in x]
    found = hashlib.sha256(x.tobytes() + gradient.tobytes() + np.array(values).tobytes())
    assert (target.version, found.hexdigest()[:12]) == BITS[name]


@pytest.mark.slow
def test_the_bits_are_the_same_without_vector_instructions(tmp_path):
    found = np.show_config("dicts")["SIMD Extensions"]["found"]
    plain = {
        "NUMBA_CPU_NAME": "generic",
        "NUMBA_CPU_FEATURES": "",
        "GLIBC_TUNABLES": "glibc.cpu.hwcaps=-FMA,-AVX2",
        "NPY_DISABLE_CPU_FEATURES": " ".join(found),
    }
    test = f"{__file__}::test_a_target_keeps_its_bits"
    command = [sys.executable, "-m", "pytest", "-q", f"--basetemp={tmp_path}", test]
    subprocess.run(command, env=os.environ | plain, check=True)
