"""Each example shows what the manual says. Estimates are held to 5 standard errors, so with some
200 of them a false alarm has a chance of about 1 in 10,000.
"""

import runpy
import shutil

import numpy as np
import pandas as pd
import pytest
import yaml
from needs import need_library
from scipy import special, stats
from studying import study
from support import ROOT, sweep_file

from chainsweep import open_trace
from chainsweep.experiment.load import load_experiment
from chainsweep.mcmc.checks.suite import examine_target


@pytest.fixture
def examples(tmp_path):
    source, ignore = ROOT / "config/examples", shutil.ignore_patterns("data")
    return shutil.copytree(source, tmp_path / "examples", ignore=ignore)


@pytest.fixture
def with_data(examples):
    runpy.run_path(str(examples / "write_data.py"))
    return examples


def run(folder, name):
    summary = sweep_file(folder / f"{name}.yaml", folder / "results")
    ran = summary.status != "absent"
    assert ((summary.status == "ok") & (summary.compiled == 1) | ~ran).all()
    return summary


def pooled(summary):
    """The mean over seeds, and its standard error."""
    errors = np.sqrt((summary.mcse**2).mean("seed") / summary.sizes["seed"])
    return summary.posterior_mean.mean("seed").squeeze(), errors.squeeze()


def agree(summary, first, second):
    means, errors = pooled(summary.sel(sampler=[first, second]))
    return (abs(means[0] - means[1]) < 5 * np.hypot(errors[0], errors[1])).all()


def has_exact_mean_lp(summary):
    return (abs(summary.mean_lp - summary.exact_lp) < 5 * summary.mcse_lp).all()


def test_the_dose_response_model_recovers_what_its_data_were_simulated_from(examples):
    summary = run(examples, "dose_response").squeeze()
    assert summary.trusted
    assert (abs(summary.posterior_mean - [10, 30, 25, 2]) < 3 * summary.posterior_sd).all()


@pytest.mark.slow
def test_the_calibration_example_catches_the_wrong_prior_alone(examples):
    found = study(examples, **yaml.safe_load((examples / "calibration.yaml").read_text())).squeeze()
    wrong, right = (found.sel(tau_scale=at) for at in (3, 5))
    assert "tau is too low" in wrong.calibration_reason.item() and right.calibration_p > 0.001


@pytest.mark.slow
def test_the_power_example_agrees_with_the_normal_approximation(examples):
    keys = yaml.safe_load((examples / "power.yaml").read_text())
    keys["target"]["n"] = 200
    found = study(examples, **keys).squeeze().sel(level=0.95, coordinate=1)
    chances = special.expit(np.array([-0.5 + 0 * found.true_effect, -0.5 + found.true_effect]))
    z = found.true_effect / np.sqrt((1 / (200 * chances * (1 - chances))).sum(0))
    expected = stats.norm.sf(1.96 - z) + stats.norm.cdf(-1.96 - z)
    assert (abs(found.power - expected) < 5 * np.sqrt(expected * (1 - expected) / 200) + 0.01).all()


def test_a_new_sampler_is_compared_fairly_with_mala(examples):
    summary = run(examples, "new_sampler")
    assert has_exact_mean_lp(summary)
    assert (summary.gradient_calls == summary.draws).all()
    assert (abs(summary.acceptance.mean("seed") - 0.574) < 0.04).all()
    ess = summary.ess.mean("seed")
    assert (ess.sel(sampler="tamed_mala") < ess.sel(sampler="mala")).all()


@pytest.mark.slow
def test_momentum_crosses_wide_coordinates_sooner(examples):
    summary = run(examples, "momentum")
    none, _, mala = summary.acceptance.mean("seed")
    assert has_exact_mean_lp(summary)
    assert (abs(none - mala) < 0.005).all()
    none, some, mala = summary.ess.mean("seed")
    assert (some > 5 * np.maximum(none, mala)).all()


@pytest.mark.slow
def test_pcn_and_ei_mala_are_indifferent_to_the_mesh(examples):
    assert (
        examine_target(load_experiment(examples / "mesh.yaml").grid.run(0, 0), 10).verdict == "ok"
    )
    summary = sweep_file(examples / "mesh.yaml", examples / "results")
    pcn, ei_mala, rwm = summary.acceptance.mean(["h", "seed"]).values
    assert summary.compiled.min() == 1
    assert np.ptp(pcn) < 0.03
    assert np.ptp(ei_mala) < 0.03
    assert rwm[-1] < rwm[0] / 5
    assert agree(summary[["posterior_mean", "mcse"]].mean("h"), "pcn", "ei_mala")


@pytest.mark.slow
def test_mala_alone_loses_its_acceptance_on_finer_meshes_of_a_pde(examples):
    file = examples / "plume.yaml"
    smaller = {"dimension": [64, 1024], "seeds": 2, "draws": 5000}
    file.write_text(yaml.safe_dump(yaml.safe_load(file.read_text()) | smaller))
    summary = run(examples, "plume")
    pcn, ei_mala, mala = summary.acceptance.mean(["h", "seed"]).values
    assert (summary.compiled_by == "tracer").all()
    assert np.ptp(pcn) < 0.04  # each rate has a standard error of about 0.006
    assert np.ptp(ei_mala) < 0.04
    assert mala[-1] < mala[0] / 2
    assert agree(summary[["posterior_mean", "mcse"]].mean("h"), "pcn", "ei_mala")


@pytest.mark.slow
def test_gibbs_and_proximal_mala_agree_on_the_diabetes_data(with_data):
    summary = run(with_data, "diabetes")
    assert agree(summary, "gibbs", "proximal_mala")
    names, means = summary.coordinate_name.values.ravel().tolist(), pooled(summary)[0]
    sizes = abs(means.sel(sampler="gibbs").isel(coordinate=names.index("sex")))
    assert (sizes.diff("penalty") < 0).all()


@pytest.mark.slow
def test_logistic_regression_converges_on_its_own_data(with_data):
    summary = run(with_data, "logistic")
    assert (summary.rhat < 1.05).all()
    assert agree(summary, *summary.sampler.values)


@pytest.mark.slow
def test_logistic_regression_matches_the_published_german_credit_means(examples, shared):
    table = pd.read_csv(shared / "data/german_credit/german_numeric.csv")
    reference = pd.read_csv(shared / "data/german_credit/reference.csv")
    features = table.drop(columns="class")
    design = ((features - features.mean()) / features.std(ddof=0)).assign(one=1.0)
    (examples / "data").mkdir()
    np.save(examples / "data/design.npy", design)
    np.save(examples / "data/outcomes.npy", table["class"] - 1)
    means, errors = (part.values for part in pooled(run(examples, "logistic")))
    assert (errors < 0.05 * reference.sd.values).all()
    assert (abs(means - reference["mean"].values) < 5 * errors).all()


def pumps_by_quadrature(hours, failures):
    """The posterior means of mu and tau, with each rate summed out on a grid."""
    mu, tau = np.meshgrid(np.linspace(-5, 3, 65), np.linspace(0.2, 5, 49))
    log_rates = np.linspace(-9, 4, 261)
    prior = stats.norm.pdf(log_rates, mu[..., None], tau[..., None])
    likelihood = stats.poisson.pmf(failures, np.exp(log_rates)[:, None] * hours)
    weights = special.softmax(np.log(prior @ likelihood).sum(-1) - (mu**2 + tau**2) / 8)
    return np.array([(weights * mu).sum(), (weights * tau).sum()])


@pytest.mark.slow
@pytest.mark.parametrize("library", ["", "pymc", "numpyro"])
def test_the_pumps_are_traced_trusted_and_right_in_each_language(examples, library):
    import arviz

    if library:
        need_library(library)
    summary = run(examples, name := f"pumps_{library}".strip("_")).squeeze()
    assert summary.trusted and summary.compiled_by == "tracer"
    first = "log_rate[0]" if library else "log_rate[1]"
    assert summary.coordinate_name.values[:3].tolist() == ["mu", "tau", first]
    table = np.loadtxt(examples / "pumps.csv", delimiter=",", skiprows=1)
    posterior = open_trace(examples / "results" / name)["posterior"].to_dataset()
    assert np.allclose(posterior["rate"], np.exp(posterior["log_rate"].values))
    rows = arviz.summary(posterior.thin(draw=5), round_to="none").loc[["mu", "tau"]]
    assert (abs(rows["mean"] - pumps_by_quadrature(*table.T)) < 5 * rows["mcse_mean"]).all()


@pytest.mark.slow
def test_minibatches_are_charged_and_ranked_and_longer_steps_are_more_biased(examples):
    summary = run(examples, "minibatch").squeeze()
    sgld = summary.sel(sampler="sgld").dropna("h", subset=["squared_bias"])
    np.testing.assert_allclose(sgld.draws_made, 10_000 * 1000 / 50, rtol=1e-4)
    assert sgld.squared_bias[-1] > 0.01 > sgld.squared_bias[1]
    assert summary.method_error_rank.notnull().all()
