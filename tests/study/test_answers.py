"""A study's numbers, against closed forms. Each comparison allows four standard errors."""

import numpy as np
import pytest
from scipy import stats
from studying import NORMAL, study
from support import Quiet

from chainsweep.diagnostics import calibration
from chainsweep.report.terminal import plain_answer

RATE = """
parameters = {"rate": {"lower": 0}}

def log_density(rate, y):
    return (2 + y.sum()) * np.log(rate) - (1 + len(y)) * rate

def draw_prior(rng):
    return {"rate": rng.gamma(3)}

def draw_data(rng, rate):
    return {"y": rng.poisson(rate, 1)}
"""
# The same model in the log of the rate, for which the density above lacks its Jacobian.
LOG_RATE = RATE.replace('{"lower": 0}', "{}").replace("np.log(rate) -", "rate -")
LOG_RATE = LOG_RATE.replace("len(y)) * rate", "len(y)) * np.exp(rate)")
LOG_RATE = LOG_RATE.replace("rng.gamma(3)", "np.log(rng.gamma(3))")
LOG_RATE = LOG_RATE.replace("poisson(rate", "poisson(np.exp(rate)")


def words(summary):
    return " ".join(plain_answer(summary).split())


def test_bias_rmse_coverage_and_power_at_a_fixed_truth(tmp_path, write):
    sizes, mu, count = np.array([1, 4, 16]), 1.5, 250
    target = {"name": write("normal.py", NORMAL), "n": sizes.tolist()}
    found = study(tmp_path, target=target, replicates=count, true_values={"mu": mu})
    assert "Calibration is not judged: `true_values` fixes mu" in words(found)
    found = found.squeeze()
    bias, spread = -mu / (sizes + 1), np.sqrt(sizes) / (sizes + 1)
    reach = np.outer(1 / np.sqrt(sizes + 1), stats.norm.ppf(0.5 + found.level.values / 2))

    def within(centre):
        ends = ((side * reach - centre[:, None]) / spread[:, None] for side in (1, -1))
        return np.subtract(*map(stats.norm.cdf, ends))

    rmse = np.hypot(bias, spread)
    exact = {"bias": bias, "rmse": rmse, "coverage": within(bias), "power": 1 - within(mu + bias)}
    errors = {"bias": spread / np.sqrt(count)}
    errors["rmse"] = np.sqrt((2 * spread**4 + 4 * (bias * spread) ** 2) / count) / (2 * rmse)
    errors |= {at: np.sqrt(exact[at] * (1 - exact[at]) / count) for at in ("coverage", "power")}
    for name, value in exact.items():
        assert (abs(found[name] - value) < 4 * errors[name] + 1 / count).all(), name
        np.testing.assert_allclose(found[f"{name}_se"], errors[name], rtol=0.3, atol=0.005)
    slope = np.polyfit(np.log(sizes), np.log(rmse), 1)[0]
    assert abs(found.rmse_exponent_n - slope) < 4 * found.rmse_exponent_se_n < 0.1
    assert (found.true_value == mu).all() and found.calibrated.isnull().all()


@pytest.mark.slow
def test_a_sound_model_is_called_miscalibrated_at_the_stated_rate(tmp_path, write):
    """Of 60 studies, over 10 fail with the chance 2e-4. Their union is tested at 0.001."""
    target = {"name": write("normal.py", NORMAL), "n": 5}
    found = study(tmp_path, target=target, replicates=3000).squeeze()
    ranks = np.array([found.calibration_rank, found.log_likelihood_rank])
    critical = calibration.critical_gamma(0.05 / 2, 50)
    parts = np.split(ranks, 60, axis=1)
    assert sum(min(map(calibration.gamma, part)) <= critical for part in parts) <= 10
    assert found.calibration_p > 0.001
    assert (abs(found.coverage - found.level) < 4 * found.coverage_se).all()
    assert abs(found.rmse - 6**-0.5) < 4 * found.rmse_se and abs(found.bias) < 4 * found.bias_se


@pytest.mark.parametrize(
    ("source", "keys", "fault"),
    [
        (NORMAL.replace("-0.5 * mu**2", "-5 * mu**2"), {"n": 2}, "mu is too narrow"),
        (
            NORMAL.replace(" - 0.5 * ((y - mu) ** 2).sum()", ""),
            {"n": 2},
            "the log likelihood is too low",
        ),
        (LOG_RATE, {}, "rate is too low"),
    ],
    ids=["a wrong prior", "a posterior that ignores the data", "a missing Jacobian"],
)
def test_a_wrong_model_is_caught(tmp_path, write, source, keys, fault):
    found = study(tmp_path, target={"name": write("model.py", source), **keys}, replicates=250)
    assert not found.calibrated.item() and found.calibration_p < 1e-3
    assert fault in found.calibration_reason.item() and "Not calibrated" in words(found)
    if "likelihood" in fault:  # the parameter alone passes
        assert found.calibration_reason.item() == fault


def test_without_a_likelihood_the_answer_still_judges_the_parameters(tmp_path, write):
    """At the level 0.001."""
    found = study(tmp_path, target=write("model.py", RATE), replicates=250)
    assert found.calibration_p > 0.001 and found.log_likelihood_rank.isnull().all()


@pytest.mark.slow
def test_a_biased_sampler_is_caught_on_the_same_data_as_an_exact_one(tmp_path, write):
    samplers = [{"name": "mala", "h": 0.2}, {"name": "ula", "h": 0.3}]
    target = {"name": write("normal.py", NORMAL), "n": 4}
    found = study(tmp_path, target=target, samplers=samplers, replicates=300).squeeze()
    exact, biased = (
        found.sel(sampler=at["name"]).dropna("h", subset=["bias"]).squeeze() for at in samplers
    )
    assert exact.calibration_p > 0.001 and "mu is too wide" in biased.calibration_reason.item()
    np.testing.assert_array_equal(exact.true_value, biased.true_value)
    errors = (biased.posterior_mean - exact.posterior_mean).values
    assert biased.bias_difference == pytest.approx(errors.mean())
    assert biased.bias_difference_se == pytest.approx(stats.sem(errors))
    assert biased.bias_difference_se < biased.bias_se / 5


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "sampler", "dimension"),
    [
        ({"name": "lasso", "noise": 0.5, "penalty": 2}, "gibbs", 4),
        ({"name": "inverse_problem", "lambda1": 2}, {"name": "ei_mala", "h": "auto"}, 12),
    ],
)
def test_the_papers_samplers_are_calibrated(tmp_path, target, sampler, dimension):
    """At the level 0.001. Data from half the prior's scale are caught."""
    keys = {"samplers": sampler, "dimension": dimension, "replicates": 250}
    found = study(tmp_path, target=target, **keys)
    assert found.calibration_p > 0.001 and found.log_likelihood_rank.notnull().all()
    scale = found.true_value.std().item() / 2
    prior = f"def draw_prior(rng, dimension): return rng.normal(0, {scale}, dimension)"
    (tmp_path / "prior.py").write_text(prior)
    wrong = study(tmp_path, target=target | {"simulator": "prior.py"}, **keys | {"replicates": 100})
    assert "too wide" in wrong.calibration_reason.item()


def test_no_fit_vanishes_and_a_hopeless_one_stops_early(tmp_path, write):
    source = NORMAL.replace(
        "def draw_data(rng, mu, n):",
        """def draw_data(rng, mu, n):
    if mu > 1:
        raise ValueError("no such data")
    if mu < -1:
        return {"y": np.full(n, np.nan)}""",
    )
    target = {"name": write("model.py", source), "n": 3}
    samplers = ["nuts", {"name": "rwm", "h": 1e-7}]
    found = study(tmp_path, target=target, samplers=samplers, replicates=40, seeds=2)
    nuts, crawling = (found.sel(sampler=name).squeeze() for name in ("nuts", "rwm"))
    is_lost = abs(nuts.true_value) > 1
    np.testing.assert_array_equal(nuts.status == "failed", is_lost)
    assert nuts.untrusted_replicates == nuts.failed_replicates == is_lost.sum() > 5
    assert "no such data" in nuts.trust_reason[nuts.true_value > 1][0].item()
    assert nuts.bias == pytest.approx((nuts.posterior_mean - nuts.true_value).mean().item())
    assert crawling.untrusted_replicates == 40 and crawling.draws_made.max() <= 8 * 1200
    said = words(found)
    assert (
        f"Of 80 fits, {2 * is_lost.sum():d} failed and {(~is_lost).sum():d} are not trusted" in said
    )
    assert "Without them nothing would be left for rwm" in said


def test_a_fit_is_lengthened_to_the_draws_of_one_long_chain(tmp_path, write):
    keys = {"target": {"name": write("normal.py", NORMAL), "n": 3}, "replicates": 1}
    keys |= {"samplers": {"name": "rwm", "h": 0.05}}
    grown = study(tmp_path, **keys).squeeze()
    assert grown.trusted and grown.ess >= 400 and grown.draws_made > 1200
    whole = study(tmp_path, **keys, draws=int(grown.draws_made), extend=0).squeeze()
    assert whole.posterior_mean == grown.posterior_mean
    half = study(tmp_path, **keys, draws=int(grown.draws_made) // 2, extend=0).squeeze()
    assert half.trust_reason.item().startswith("ESS") and half.untrusted_replicates == 1


def test_a_list_is_a_vector_or_a_sweep_by_its_parameters_shape(tmp_path, write):
    source = """
    parameters = {"a": {}, "b": {"shape": 2}}
    def log_density(a, b, y): return -0.5 * (a**2 + b @ b + ((y - a - b) ** 2).sum())
    def monitor(a, b): return {"total": a + b.sum()}
    def draw_data(rng, a, b): return {"y": rng.normal(a + b[[0, 1]])}
    """
    keys = {"target": write("model.py", source), "replicates": 2}
    found = study(tmp_path, Quiet(), **keys, true_values={"a": [1, 2], "b": [3, 4]}).squeeze()
    assert found.true_a.values.tolist() == [1, 2]
    np.testing.assert_allclose(found.true_value.isel(replicate=0), [[1, 3, 4, 8], [2, 3, 4, 9]])
