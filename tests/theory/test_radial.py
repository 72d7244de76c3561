import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad
from scipy.stats import kstest

from chainsweep import theory

seeds = st.integers(0, 10**6)


def problem(seed):
    rng = np.random.default_rng(seed)
    n, p = rng.integers(1, 6), rng.integers(2, 9)
    return rng.normal(size=(n, p)), 4 * rng.normal(size=n), 3 * rng.normal(size=(2, p))


def exact_draws(case, proposals):
    rng = np.random.default_rng(0)
    x = rng.laplace(size=(proposals, case["p"]))
    misfit = ((x @ np.transpose(case["A"]) - case["y"]) ** 2).sum(axis=1) / 2
    return x[rng.exponential(size=proposals) > misfit]


def test_reference_rays(lasso_reference):
    for case in lasso_reference["cases"]:
        A, y = case["A"], case["y"]
        assert theory.lasso(A, y) == pytest.approx(case["lasso"], abs=1e-8)
        for ray in case.get("rays", []):
            x, centre = ray["x"], ray["centre"]
            assert theory.lasso_objective(A, y, x) == pytest.approx(ray["f"], rel=1e-12)
            for function, key in [
                (theory.radial_mode, "radial_mode"),
                (theory.rho, "rho"),
                (theory.log_radial_integral, "log_Zp"),
                (theory.radial_cdf, "U"),
            ]:
                assert function(A, y, x, centre=centre) == pytest.approx(ray[key], abs=1e-10)
                if centre == case["lasso"]:
                    assert function(A, y, x) == pytest.approx(ray[key], abs=1e-8)


def test_reference_radial_laws(lasso_reference):
    for row in lasso_reference["radial_scalars"]:
        # Along the first axis, |As|^2 = a and |s|_1 - As.y = b.
        axis = np.eye(1, row["p"])[0]
        if row["a"] > 1e-9:
            A, y = [math.sqrt(row["a"]) * axis], [(1 - row["b"]) / math.sqrt(row["a"])]
        else:  # b = 2 is the l1 norm of a unit vector with four equal entries
            A, y = [2 * math.sqrt(row["a"]) * axis], [0.0]
            axis = (np.arange(row["p"]) < 4) / 2
        ray = A, y, row["r"] * axis, 0 * axis
        assert theory.radial_mode(*ray) == pytest.approx(row["radial_mode"], rel=1e-10)
        assert theory.radial_cdf(*ray) == pytest.approx(row["U"], abs=1e-10)
        log_j = theory.log_radial_integral(*ray) + y[0] ** 2 / 2
        assert log_j == pytest.approx(row["log_J"], rel=1e-10)


def test_reference_unit_balls(lasso_reference):
    angles = np.linspace(0, 2 * np.pi, 3600, endpoint=False)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    for case in (case for case in lasso_reference["cases"] if "unit_ball" in case):
        boundary = theory.unit_ball_boundary(case["A"], case["y"], circle)
        radii = np.linalg.norm(boundary, axis=1)
        for row in case["unit_ball"]["contour"]:
            assert radii[10 * row["angle_deg"]] == pytest.approx(row["radius"], rel=1e-10)
        assert np.pi * np.mean(radii**2) == pytest.approx(case["unit_ball"]["area"], rel=1e-5)
        assert theory.seminorm(case["A"], case["y"], boundary) == pytest.approx(1)


@given(seeds)
def test_rays_from_any_centre_agree_with_adaptive_quadrature(seed):
    A, y, (x, centre) = problem(seed)
    radius, mode = np.linalg.norm(x - centre), theory.radial_mode(A, y, x, centre)
    s = (x - centre) / radius
    log_integral = theory.log_radial_integral(A, y, x, centre)

    def density(r):
        point = centre + r * s
        f = ((A @ point - y) ** 2).sum() / 2 + abs(point).sum()
        return r ** (len(s) - 1) * math.exp(-f - log_integral)

    def mass(top):
        breaks = [t for t in [mode, *(-centre / s)] if 0 < t < top]
        return quad(density, 0, top, points=breaks, epsabs=1e-11, epsrel=1e-11, limit=200)[0]

    assert mass(mode + 80) == pytest.approx(1, abs=1e-9)
    assert theory.radial_cdf(A, y, x, centre) == pytest.approx(mass(radius), abs=1e-9)
    near = mode * np.array([0.9999, 1, 1.0001])
    values = theory.radial_density(A, y, x, near, centre)
    assert values == pytest.approx([density(r) for r in near])
    assert values.argmax() == 1


@pytest.mark.parametrize("size", [3.0, 1e2, 1e4, 1e6])
def test_a_flat_ray_that_ends_at_a_distant_kink(size):
    # Along the kernel f is constant up to the kink, then climbs with slope sqrt(2).
    kink, slope = math.sqrt(2) * size, math.sqrt(2)
    expected = math.log(kink**2 / 2 + kink / slope + 1 / slope**2) - (size + 0.5)
    found = theory.log_radial_integral([[1, 1]], [size + 1], [size - 1, 1], centre=[size, 0])
    assert found == pytest.approx(expected, abs=1e-9)


@given(seeds)
def test_the_radial_integral_lies_between_its_bounds(seed):
    A, y, x = problem(seed)
    lower, upper = theory.log_radial_integral_bounds(A, y, x)
    value = theory.log_radial_integral(A, y, x)
    assert (lower <= value).all()
    assert (value <= upper).all()


@given(seeds)
def test_the_seminorm_is_convex_and_homogeneous(seed):
    A, y, (u, v) = problem(seed)
    of_u, of_v, of_sum, of_triple = theory.seminorm(A, y, [u, v, u + v, 3 * u])
    assert of_sum <= of_u + of_v
    assert of_triple == pytest.approx(3 * of_u)


def test_exact_draws_have_uniform_u_and_the_reference_violation_rates(lasso_reference):
    """False alarms: 1e-4 per case for U, and under 1e-4 for all the rates together."""
    for case in (case for case in lasso_reference["cases"] if case["p"] > 1):
        A, y, centre = case["A"], case["y"], np.array(case["lasso"])
        x = exact_draws(case, round(20_000 / case["rejection_acceptance"]))
        assert kstest(theory.radial_cdf(A, y, x), "uniform").pvalue > 1e-4
        inflated = centre + 1.05 * (x - centre)
        assert kstest(theory.radial_cdf(A, y, inflated), "uniform").pvalue < 1e-4
        rho = theory.rho(A, y, x)
        for row in case["violation_probability"][:3]:
            error = math.hypot(row["se"], math.sqrt(row["value"] * (1 - row["value"]) / len(x)))
            assert abs(np.mean(rho > row["q"]) - row["value"]) < 5 * error


def test_the_centre_and_the_shape_of_a_batch():
    A, y = [[1, 1]], [0]
    for function in (theory.rho, theory.radial_cdf, theory.seminorm):
        assert function(A, y, [0, 0]) == 0
        assert isinstance(function(A, y, [1, 2]), float)
        batch = function(A, y, [[[0, 0], [1, 2]]] * 3)
        assert batch == pytest.approx(np.array([[0, function(A, y, [1, 2])]] * 3))
    assert theory.radial_mode(A, y, [1e-200, 0]) == theory.radial_mode(A, y, [1e200, 0])
