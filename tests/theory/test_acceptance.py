import math

import numpy as np
import pytest
from scipy.stats import cauchy, norm

from chainsweep import theory


def test_reference_gaussian_acceptance(langevin_reference):
    for row in langevin_reference["gaussian_acceptance"]:
        sampler = row["sampler"].replace("eimala", "ei_mala")
        found = theory.gaussian_acceptance(sampler, row["d"], row["h"], row["kappa"])
        assert found == pytest.approx(row["acceptance"], rel=1e-9)


@pytest.mark.parametrize("kappa", [-0.5, 0, 3])
@pytest.mark.parametrize("sampler", ["rwm", "mala", "pcn", "ei_mala"])
def test_gaussian_acceptance_agrees_with_simulation(sampler, kappa):
    """False alarms: 6e-7 each. A step 20% off is caught wherever the step matters."""
    h, precision = 0.8, 1 + kappa
    k = {"rwm": 1, "pcn": 1 - h / 2}.get(sampler, 1 - h * precision / 2)
    variance = h if sampler in ("rwm", "mala") else h - h * h / 4
    x, noise = np.random.default_rng(0).normal(size=(2, 200_000, 3))
    x /= math.sqrt(precision)
    y = k * x + math.sqrt(variance) * noise
    log_ratio = (precision * (x * x - y * y) + noise**2 - (x - k * y) ** 2 / variance).sum(1) / 2
    chances = np.exp(np.minimum(0, log_ratio))
    margin = 5 * chances.std() / math.sqrt(len(x)) + 1e-12
    right, wrong = abs(theory.gaussian_acceptance(sampler, 3, [h, 1.2 * h], kappa) - chances.mean())
    assert right < margin
    assert wrong > margin or chances.mean() == pytest.approx(1)


def test_reference_rejection(langevin_reference):
    for row in langevin_reference["rejection"]:
        log_m = theory.log_rejection_constant(row["d"], row["proposal_sd"])
        assert log_m == pytest.approx(row["log_M"], rel=1e-9)
        assert 1 - theory.independence_bound(log_m) == pytest.approx(row["rejection_acceptance"])
        found = theory.independence_acceptance(row["d"], row["proposal_sd"])
        assert found == pytest.approx(row["independence_acceptance"], rel=1e-9)


def test_the_independence_bound_is_sharp_on_a_finite_chain():
    pi, g = np.array([0.6, 0.3, 0.1]), np.array([0.2, 0.3, 0.5])
    P = g * np.minimum(1, (pi / g) / (pi / g)[:, None])
    P += np.diag(1 - P.sum(axis=1))
    worst = [abs(np.linalg.matrix_power(P, n) - pi).sum(axis=1).max() / 2 for n in range(20)]
    bound = theory.independence_bound(math.log(3), range(20))
    assert (0.399 * bound <= worst).all()
    assert (worst <= bound).all()
    assert theory.independence_bound(0, [0, 1]).tolist() == [1, 0]
    assert theory.independence_bound(math.log(1e20), 1e20) == pytest.approx(1 / math.e)


def test_reference_cauchy(langevin_reference):
    row = langevin_reference["cauchy"]
    assert theory.cauchy_rwm_acceptance() == pytest.approx(row["rwm_acceptance"], abs=1e-9)
    found = theory.cauchy_independence_acceptance()
    assert found == pytest.approx(row["independence_acceptance"], abs=1e-4)


@pytest.mark.parametrize("scale", [0.3, 1, 5])
def test_cauchy_acceptance_agrees_with_the_double_integral(scale):
    quantiles = (np.arange(1500) + 0.5) / 1500
    x, jump = cauchy.ppf(quantiles)[:, None], scale * norm.ppf(quantiles)
    walk = np.minimum(1, (1 + x * x) / (1 + (x + jump) ** 2)).mean()
    assert theory.cauchy_rwm_acceptance(scale**2) == pytest.approx(walk, abs=2e-4)
    old, new = (cauchy.logpdf(z) - norm.logpdf(z, scale=scale) for z in (x, jump))
    independent = np.exp(np.minimum(0, new - old)).mean()
    assert theory.cauchy_independence_acceptance(scale) == pytest.approx(independent, abs=2e-4)
