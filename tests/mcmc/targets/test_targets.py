"""Densities, modes, exact draws and rays. A moment is allowed five standard errors."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kernels import GAUSSIAN, INVERSE, LASSO, build_target
from scipy import fft, stats

from chainsweep import theory
from chainsweep.compiler.jit import specialise
from chainsweep.compiler.simd.random import generator
from chainsweep.compiler.simd.rotation import rotated
from chainsweep.errors import InputError
from chainsweep.mcmc.protocols import Feature
from chainsweep.mcmc.targets.base import Target
from chainsweep.mcmc.targets.radial import radial_cdf, radial_mode, steepness

TALL = {"name": "lasso", "A": np.random.default_rng(0).standard_normal((7, 3)), "y": np.arange(7.0)}


def misfit(keys, x):
    return ((np.array(keys["A"]) @ x - keys["y"]) ** 2).sum() / 2


FORMULAS = {
    "gaussian": (GAUSSIAN, lambda x: x**2 @ GAUSSIAN["precision"] / 2),
    "lasso": (LASSO, lambda x: misfit(LASSO, x) / 1.3**2 + 0.8 * abs(x).sum()),
    "tall lasso": (TALL, lambda x: misfit(TALL, x) + abs(x).sum()),
    "inverse": (INVERSE, lambda x: misfit(INVERSE, x) + x @ x / 2 + (x @ x + 1) ** 0.75),
    "tall inverse": (
        TALL | {"name": "inverse_problem", "lambda2": 2},
        lambda x: misfit(TALL, x) + x @ x + (x @ x + 1) ** 0.75,
    ),
    "cauchy": ("cauchy", lambda x: np.log1p(x**2).sum()),
    "perturbed": ("perturbed_gaussian", lambda x: (x @ x + 1 - np.cos(2**0.5 * x[0])) / 2),
}
off_the_kinks = st.floats(0.01, 5) | st.floats(-5, -0.01)


@pytest.mark.parametrize("name", FORMULAS)
@given(x=st.lists(off_the_kinks, min_size=3, max_size=3).map(np.array), r=st.floats(0.1, 3))
def test_potential_gradient_and_ray_follow_the_formula(name, x, r):
    keys, formula = FORMULAS[name]
    target, gradient = build_target(keys, dimension=3), np.empty(3)
    density, centre = target.density(), target.mode()
    assert -density.log_density(x) == pytest.approx(formula(x), rel=1e-12, abs=1e-14)
    assert formula(centre) <= formula(centre + 1e-3 * x)
    density.gradient(x, gradient)
    differences = [(formula(x + e) - formula(x - e)) / 2e-6 for e in 1e-6 * np.eye(3)]
    assert -gradient == pytest.approx(differences, abs=1e-6)
    together = np.empty(3)
    assert density.value_and_grad(x, together) == density.log_density(x)
    assert (together == gradient).all()
    ray = density.ray(x)
    rise = density.potential_on_ray(ray, x, r) - density.potential_on_ray(ray, x, 1.0)
    assert rise == pytest.approx(formula(centre + r * (x - centre)) - formula(x), abs=1e-9)


def assert_mean(values, expected):
    assert (abs(values.mean(axis=0) - expected) < 5 * values.std(axis=0) / len(values) ** 0.5).all()


def test_lasso_modes_draws_and_rays_match_the_reference(lasso_reference):
    for case in lasso_reference["cases"]:
        target = build_target({"name": "lasso", "A": case["A"], "y": case["y"]})
        density, x = target.density(), target.draw(generator("draws"), 20_000)
        assert -density.log_density(target.mode()) == pytest.approx(case["f_min"], abs=1e-8)
        assert_mean(x, case["mean"])
        assert_mean(x[:, :, None] * x[:, None], case["second_moment"])
        for ray in case.get("rays", []):
            if np.allclose(ray["centre"], target.mode(), atol=1e-8):
                point = np.array(ray["x"], float)
                assert 1 / radial_mode(density, point) == pytest.approx(ray["rho"], rel=1e-5)
                assert radial_cdf(density, point) == pytest.approx(ray["U"], abs=1e-3)


def test_the_stein_function_has_mean_one():
    target, out = build_target(LASSO), np.empty((5000, 2))
    density = target.density()
    for x, row in zip(target.draw(generator("stein"), len(out)), out, strict=True):
        density.monitor(x, row)
    assert_mean(out[:, 1], 1)


def test_random_signs_follow_their_keys():
    matrix, data = build_target("lasso", dimension=7).system()
    assert (abs(matrix) == np.full((4, 7), 0.5)).all()
    assert not data.any()
    assert (
        build_target({"name": "lasso", "entry": 1}, dimension=7).system()[0] == 2 * matrix
    ).all()
    assert (
        build_target({"name": "lasso", "problem_seed": 1}, dimension=7).system()[0] != matrix
    ).any()


def test_hopeless_exact_draws_are_refused():
    with pytest.raises(InputError, match=r"stationary.*lasso at dimension 100 are hopeless"):
        build_target("lasso", dimension=100, start="stationary")


def test_small_posteriors_match_the_reference(langevin_reference):
    for case in langevin_reference["small_posterior"]:
        keys = {key: case[key] for key in ("A", "y", "lambda1", "lambda2", "beta", "delta")}
        target = build_target({"name": "inverse_problem", **keys})
        mean, sd, _, _ = target.known_moments()
        assert mean == pytest.approx(case["mean"], abs=1e-7)
        assert sd**2 == pytest.approx(np.diag(case["cov"]), abs=1e-7)
        assert target.mode() == pytest.approx(case["mode"], rel=1e-9)
        assert target.c_gamma == pytest.approx(case["C_Gamma"])
        reach = radial_mode(target.density(), target.mode() + case["direction"])
        assert reach == pytest.approx(case["radial_r"], rel=1e-6)
        x = target.draw(generator("draws"), 50_000) - mean
        assert_mean(x, 0)
        assert_mean(x[:, :, None] * x[:, None], case["cov"])


def test_the_preset_posterior_matches_the_reference(langevin_reference):
    for case in langevin_reference["benchmark_posterior"]:
        target = build_target(
            {"name": "inverse_problem", "lambda1": case["lambda1"]}, dimension=case["d"]
        )
        (mean, sd), (added, weights) = target.known_moments()[:2], target.posterior.mixture
        assert fft.dct(mean, norm="ortho")[:10] == pytest.approx(case["mean_w_0_to_9"], abs=1e-7)
        assert (mean**2 + sd**2).sum() == pytest.approx(case["mean_sq_norm"], rel=1e-7)
        assert weights @ added / 2 == pytest.approx(case["mean_T"], rel=1e-7)
        assert target.shift() == pytest.approx(2 * case["mean_T"], rel=0.01)


def test_nothing_is_d_by_d():
    to_user = build_target("inverse_problem", dimension=100_000).transform(eigenbasis=True).rotation
    assert to_user.left.shape == to_user.right.shape == (10, 100_000)
    first_axis = rotated(to_user, np.eye(1, 100_000))
    assert abs(first_axis) == pytest.approx(100_000**-0.5)


def _cdfs(density, points, out):
    for row in range(len(points)):
        out[row] = radial_cdf(density, points[row])


def cdfs(target, points):
    arguments = target.density(), np.ascontiguousarray(points), np.empty(len(points))
    specialise(_cdfs, *arguments)(*arguments)
    return arguments[-1]


@pytest.mark.parametrize("dimension", [1, 2, 7, 100, 10_000])
def test_the_radial_law_of_a_gaussian_is_chi(dimension):
    levels = np.array([1e-300, 1e-9, *np.linspace(0.001, 0.999, 99), 1 - 1e-12])
    radii = np.append(stats.chi(dimension).ppf(levels), [1e6, 0])
    points = radii[:, None] * np.eye(1, dimension)
    found = cdfs(build_target("gaussian", dimension=dimension), points)
    assert found == pytest.approx([*levels, 1, 0], abs=2e-4)


def test_the_radial_law_across_a_distant_kink():
    keys = {"name": "lasso", "A": [[1.0, 0.99]], "y": [101.0]}
    target = build_target(keys)
    points = target.mode() + np.linspace(0.5, 120, 40)[:, None] * [-1, 1.01]
    assert cdfs(target, points) == pytest.approx(
        theory.radial_cdf(keys["A"], keys["y"], points), abs=2e-3
    )


@pytest.mark.parametrize("name", ["lasso", "inverse", "cauchy", "perturbed"])
@pytest.mark.slow
def test_the_radial_transform_of_exact_draws_is_uniform(name):
    """False alarms: 1e-5."""
    target = build_target(FORMULAS[name][0], dimension=3)
    x, centre = target.draw(generator("radial"), 100_000), target.mode()
    assert stats.kstest(cdfs(target, x), "uniform").pvalue > 1e-5
    assert stats.kstest(cdfs(target, centre + 1.05 * (x - centre)), "uniform").pvalue < 1e-5


@given(x=st.lists(off_the_kinks, min_size=3, max_size=3).map(np.array), q=st.floats(0.5, 4))
def test_steepness_decides_the_papers_criterion(x, q):
    keys = {"name": "lasso", "A": LASSO["A"], "y": LASSO["y"]}
    density, rho = build_target(keys).density(), theory.rho(keys["A"], keys["y"], x)
    if abs(rho / q - 1) > 1e-5:
        assert (steepness(density, density.ray(x), x, 1 / q) <= 2) == (rho <= q)


@pytest.mark.parametrize("name", FORMULAS)
def test_a_target_has_the_methods_of_the_features_that_it_lists(name):
    target = build_target(FORMULAS[name][0], dimension=3)
    methods = {
        Feature.MODE: "mode",
        Feature.EXACT_DRAWS: "draw",
        Feature.GAUSSIAN_PART: "gaussian_part",
    }
    for feature, method in methods.items():
        is_defined = getattr(type(target), method) is not getattr(Target, method)
        assert target.offers(feature) == is_defined, feature
