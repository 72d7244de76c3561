"""What a chain on a Stan program gives. Each statistical bound is of 5 standard errors, or of a
chance of 1e-6, so all together raise a false alarm less than once in 10,000 times.
"""

from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import chainsweep
from chainsweep.diagnostics import ess_bulk
from chainsweep.errors import InputError
from chainsweep.experiment.grid import build_grid
from chainsweep.models.stan.loading import checked_source, stan_model

NORMAL = "parameters { real mu; } model { mu ~ normal(0, 1); }"
# The posterior is Gamma(5, 3). Without its Jacobian it would be Gamma(4, 3).
COUNTS = """
    data { int N; array[N] int y; }
    parameters { real<lower=0> rate; }
    model { rate ~ gamma(2, 1); y ~ poisson(rate); }
"""


def has_mean(draws, law):
    return abs(draws.mean() - law.mean()) < 5 * law.std() / np.sqrt(ess_bulk(draws[None]))


@pytest.mark.parametrize(
    "sampler",
    [
        "nuts",
        *(
            pytest.param({"name": name, "h": "auto"}, marks=pytest.mark.slow, id=name)
            for name in ("rwm", "mala", "barker", "hmc", "malt")
        ),
    ],
)
def test_samplers_find_a_conjugate_posterior(fit, sampler):
    rate = fit(COUNTS, {"y": [1, 2]}, sampler=sampler, burn_in=1000, draws=10_000)["rate"]
    assert has_mean(rate, stats.gamma(5, scale=1 / 3))
    assert not has_mean(rate, stats.gamma(4, scale=1 / 3))


def test_reject_cuts_the_support(fit):
    code = 'parameters { real mu; } model { if (mu < 0) reject("no"); mu ~ normal(0, 1); }'
    mu = fit(code, draws=4000)["mu"]
    assert mu.min() > 0
    assert has_mean(mu, stats.halfnorm())


def test_print_speaks_once_and_changes_no_draw(fit, capfd):
    code = """
        transformed data { print("loaded;)"); }
        parameters { real mu; }
        model { if (mu < 99) print("mu is ", mu); else mu ~ normal(5, 1); mu ~ normal(0, 1); }
    """
    mu, said = fit(code)["mu"], "".join(capfd.readouterr())
    assert said.count("loaded;)") == said.count("mu is 0.") == 1
    assert np.array_equal(mu, fit(NORMAL)["mu"])


def test_outputs_have_the_programs_shapes_and_order(fit):
    draws = fit("""
        parameters { array[2] matrix[3, 2] m; simplex[3] w; vector[0] none; real chain; }
        transformed parameters { array[2] row_vector[2] rows = {m[1, 3], m[2, 1]}; }
        model {
          for (k in 1:2) for (i in 1:3) for (j in 1:2)
            m[k, i, j] ~ normal(100 * k + 10 * i + j, 0.01);
          chain ~ normal(0, 1);
        }
        generated quantities { int seven = 7; matrix[2, 3] turned = m[2]'; }
    """)
    k, i, j = np.indices((2, 3, 2)) + 1
    assert draws.keys() == {"m", "w", "chain_", "rows", "seven", "turned"}
    assert (draws["m"].round() == 100 * k + 10 * i + j).all()
    assert np.array_equal(draws["rows"], draws["m"][:, [0, 1], [2, 0]])
    assert np.array_equal(draws["turned"], draws["m"][:, 1].mT)
    assert draws["w"].sum(axis=1) == pytest.approx(1)
    assert (draws["seven"] == 7).all()


@pytest.mark.parametrize(
    "declared",
    [
        "matrix[2, 3]",
        "array[2, 3] vector<lower=0>[2]",
        "array[2] ordered[3]",
        "array[2] simplex[3]",
        "sum_to_zero_vector[4]",
        "sum_to_zero_matrix[3, 4]",
        "cov_matrix[4]",
        "corr_matrix[4]",
        "cholesky_factor_corr[4]",
        "cholesky_factor_cov[4, 3]",
    ],
)
def test_a_free_coordinate_is_named_after_an_entry_that_it_moves(program, untraced, declared):
    keys = {"target": program(f"parameters {{ {declared} p; }}"), "samplers": "nuts"}
    model = build_grid(keys, Path()).setups[0].target.model
    parameters, origin = model.extras["parameters"][0], np.zeros(model.dimension)
    assert model.dimension == model.by_library().inputs
    for at, x in enumerate(np.eye(model.dimension)):
        index = np.array(parameters.name(at)[2:-1].split(","), int) - 1
        assert (model.expand(x)["p"] != model.expand(origin)["p"])[*index]


@pytest.mark.slow
def test_generated_quantities_are_seeded_and_independent(fit):
    code = NORMAL + "generated quantities { real u = uniform_rng(0, 1), z = normal_rng(mu, 1); }"
    still = {"sampler": "rwm", "h": 100, "draws": 5000}  # so most draws repeat the last
    draws = fit(code, **still)
    u, noise = draws["u"], draws["z"] - draws["mu"]
    assert stats.kstest(u, "uniform").pvalue > 1e-6
    assert stats.kstest(noise, "norm").pvalue > 1e-6
    for lag in 1, 2, 3:
        assert stats.chisquare(np.histogram2d(u[lag:], u[:-lag], 8)[0], axis=None).pvalue > 1e-6
    assert np.array_equal(u, fit(code, **still)["u"])
    assert not set(u) & set(fit(code, seed=1, **still)["u"][:50])
    assert np.array_equal(u[6::7], fit(code, record={"thin": 7}, **still)["u"])
    assert np.array_equal(draws["mu"], fit(code, record={"functions": []}, **still)["mu"])


def test_a_generated_quantity_that_stan_refuses_is_nan_in_that_draw(fit):
    draws = fit("""
        parameters { real mu; }
        transformed parameters { real twice = 2 * mu; }
        model { mu ~ normal(0, 1); }
        generated quantities { real<lower=0> copy = mu; }
    """)
    assert np.array_equal(draws["twice"], 2 * draws["mu"])
    np.testing.assert_array_equal(draws["copy"], np.where(draws["mu"] < 0, np.nan, draws["mu"]))


def test_large_outputs_are_stored_only_if_they_are_asked_for(fit, capfd):
    code = NORMAL + "generated quantities { vector[3001] big = rep_vector(mu, 3001); real a = 1; }"
    assert fit(code).keys() == {"mu", "a"}
    assert "too large to be stored unasked: big (3,001 entries)" in "".join(capfd.readouterr())
    assert fit(code, record={"functions": "big"})["big"].shape == (50, 3001)


@pytest.mark.slow
def test_a_start_is_given_in_the_programs_units(fit):
    code = """
        parameters { real a; real<lower=a> b; simplex[3] w; matrix[2, 2] m; }
        model { a ~ normal(0, 1); b ~ normal(0, 1); to_vector(m) ~ normal(0, 1); }
    """
    start = {"a": 5, "b": 5.5, "w": [0.2, 0.3, 0.5], "m": [[1, 2], [3, 4]]}
    still = {"sampler": "rwm", "h": 1e-20, "burn_in": 0}
    draws = fit(code, start=start, **still)
    for name, value in start.items():
        assert draws[name][0] == pytest.approx(np.array(value))
    assert fit(code, start={"b": 0.5}, **still)["b"][0] == pytest.approx(0.5)
    with pytest.raises(InputError, match="is 4, but must be greater than or equal to 5"):
        fit(code, start=start | {"b": 4}, **still)


def test_indices_count_from_one(program, untraced):
    name = program("parameters { vector[2] v; } model { v ~ normal([10, 20], 0.01); }")
    v = chainsweep.sample(target=name, sampler="nuts", burn_in=200, draws=5).posterior["v"]
    assert v.sel({v.dims[-1]: 1}).values == pytest.approx(10, abs=0.1)


def test_an_infinite_density_at_a_bound_is_only_rejected(program, tmp_path):
    file = program("parameters { real<lower=0, upper=1> p; } model { p ~ beta(0.5, 0.5); }")
    model = stan_model(checked_source(tmp_path / file), {}, None)
    assert not model.function().density().log_density(np.array([50.0])) > -np.inf
