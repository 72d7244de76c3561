"""ULA and MCLMC against their known bias on a Gaussian.

A mean is allowed five standard errors: a false alarm under once in a million.
"""

import numpy as np
import pytest
from kernels import GAUSSIAN, build_run, build_target, step_each

import chainsweep
from chainsweep.compiler.simd.random import generator
from chainsweep.errors import InputError

pytestmark = pytest.mark.slow  # each case compiles a loop of its own

PRECISION = np.array(GAUSSIAN["precision"])


def z_of_variances(run, expected, chains, steps, pooled=False):
    starts = run.setup.target.draw(generator("starts"), chains)
    squares = step_each(run, starts, steps)[0] ** 2
    if pooled:
        squares = squares.mean(axis=1)
    return abs(squares.mean(axis=0) - expected) / squares.std(axis=0) * np.sqrt(chains)


@pytest.mark.parametrize("preconditioned", [False, True])
def test_ula_widens_a_gaussian_by_the_known_factor(preconditioned):
    h, keys = 0.8, {"preconditioned": preconditioned}
    expected = 1 / PRECISION / (1 - h * (1 if preconditioned else PRECISION) / 4)

    def z(name, h):
        return z_of_variances(
            build_run(GAUSSIAN, {"name": name, **keys}, h=h), expected, 40_000, 25
        )

    assert z("ula", h).max() < 5
    assert z("mala", h).max() > 5  # a kernel that kept the test
    assert z("ula", h / 2).max() > 5  # or that took h for the drift's factor


def mclmc_variance(h, persistence, outer=0.1931833275037836):
    """On a standard normal in the limit of high dimension, where a step is a map of the plane.

    The plane is that of x/√d and the velocity. Noise only shrinks the cosine between them.
    """
    radius, cosine = 1.0, 0.0
    for _ in range(2000):
        x, cosine = np.array([radius, 0.0]), persistence * cosine
        u = np.array([cosine, np.sqrt(1 - cosine**2)])
        for share, stride in (outer, 0.5), (1 - 2 * outer, 0.5), (outer, 0.0):
            inward, t = -x / np.hypot(*x), share * np.sqrt(h) * np.hypot(*x)
            c = u @ inward
            u = (u + inward * (np.sinh(t) + c * (np.cosh(t) - 1))) / (np.cosh(t) + c * np.sinh(t))
            x = x + stride * np.sqrt(h) * u
        radius, cosine = np.hypot(*x), u @ x / np.hypot(*x)
    return radius**2


def test_mclmc_has_the_bias_of_its_limit_in_high_dimension():
    h, d = 2.0, 4096
    sampler = {"name": "mclmc", "preconditioned": False, "decoherence": np.sqrt(d)}
    run, persistence = build_run("gaussian", sampler, h=h, dimension=d), np.exp(-np.sqrt(h))

    def z(expected):
        return z_of_variances(run, expected, 100, 40, pooled=True)

    assert z(mclmc_variance(h, persistence)) < 5
    assert z(1.0) > 5
    assert z(mclmc_variance(h, persistence, outer=0.25)) > 5  # two plain leapfrogs


def test_mclmc_is_nearly_exact_at_a_small_step_size_in_low_dimension():
    """Here a kernel with d in place of d - 1 would be wider by half."""
    run = build_run(GAUSSIAN, {"name": "mclmc", "preconditioned": False}, h=0.02)
    assert z_of_variances(run, 1 / PRECISION, 20_000, 40).max() < 5
    wider = build_target(GAUSSIAN | {"precision": PRECISION * 2 / 3}).density()
    starts = run.setup.target.draw(generator("starts"), 20_000)
    assert (step_each(run, starts, 40, density=wider)[0].var(axis=0) * PRECISION).min() > 1.2


def test_ula_is_tuned_to_the_step_size_that_has_the_wanted_energy_variance():
    """On a standard normal that variance is h³/(16 - 4h), which is 1/1200 at h = 0.2325."""
    sampler = {"name": "ula", "target_energy_variance": "1/1200"}
    measured = chainsweep.sample(target="gaussian", sampler=sampler, dimension=20).attrs
    h = measured["step"]
    assert h == pytest.approx(0.2325, rel=0.1)
    assert measured["energy_variance"] == pytest.approx(h**3 / (16 - 4 * h), rel=0.1)


def test_mclmc_tunes_itself_on_scales_that_are_far_apart():
    precision = np.logspace(-8, 8, 30)
    tree = chainsweep.sample(target={"name": "gaussian", "precision": precision}, sampler="mclmc")
    assert 2.5e-4 < tree.attrs["energy_variance"] < 1e-3
    assert tree.attrs["gradient_calls"] == tree.attrs["density_calls"] == 2 * 10_000
    assert tree.posterior["x"].values[0].var(axis=0) * precision == pytest.approx(1, abs=0.1)


def test_mclmc_turns_back_at_a_wall():
    def half_normal(x):
        return -np.inf if x[0] < 0 else -0.5 * np.sum(x * x)

    keys = {"dimension": 3, "start": 1, "draws": 200_000}
    tree = chainsweep.sample(target=half_normal, sampler="mclmc", **keys)
    assert tree.posterior["x"].values[0, :, 0].mean() == pytest.approx(np.sqrt(2 / np.pi), abs=0.03)
    assert tree.attrs["nan_count"] == tree.attrs["divergences"] == 0


def test_ula_past_its_stable_step_size_diverges_and_stays_finite():
    tree = chainsweep.sample(target="gaussian", sampler="ula", dimension=20, h=4.5, draws=100)
    assert tree.attrs["divergences"] == 100
    assert np.isfinite(tree.posterior["x"]).all()


def test_mclmc_is_refused_on_a_line():
    with pytest.raises(InputError, match="mclmc needs 2 dimensions"):
        build_run("gaussian", "mclmc", dimension=1)
