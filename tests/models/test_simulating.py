"""Stan, PyMC and NumPyro models in a study and after one fit, against a conjugate closed form."""

import numpy as np
import pytest
from needs import need_library
from scipy import stats
from studying import study
from support import Quiet, sweep

import chainsweep
from chainsweep.errors import InputError

# A rate has the prior Gamma(3, 1), and the counts y are Poisson.
STAN = """
data { int N; array[N] int<lower=0> y; }
parameters { real<lower=0> rate; }
model { rate ~ gamma(3, 1); y ~ poisson(rate); }
generated quantities {
  real root = sqrt(rate);
  array[N] int<lower=0> y_rep;
  vector[N] log_lik;
  for (n in 1:N) { y_rep[n] = poisson_rng(rate); log_lik[n] = poisson_lpmf(y[n] | rate); }
  real most = max(y_rep);
}
"""
SIMULATOR = """
def draw_prior(rng): return {"rate": rng.gamma(3)}
def draw_data(rng, rate, N): return {"y": rng.poisson(rate, N)}
"""
MODELS = {
    "pymc": """
import pymc as pm

def model(N, y=None):
    with pm.Model() as built:
        rate = pm.Gamma("rate", 3, 1, initval=2)
        pm.Deterministic("root", rate**0.5)
        pm.Poisson("counts", rate, observed=y, shape=N)
    return built
""",
    "numpyro": """
import numpyro
import numpyro.distributions as dist

def model(N, y=None):
    rate = numpyro.sample("rate", dist.Gamma(3, 1))
    numpyro.deterministic("root", rate**0.5)
    with numpyro.plate("cases", N):
        numpyro.sample("counts", dist.Poisson(rate), obs=y)
""",
}
FACTORS = {
    "pymc": ('pm.Deterministic("root"', 'pm.Potential("root"'),
    "numpyro": ("numpyro.deterministic", "numpyro.factor"),
}
Y = np.array([2, 0, 5, 3, 3, 1])


@pytest.fixture(params=["stan", "pymc", "numpyro"])
def target(request, tmp_path, write):
    if request.param == "stan":
        (tmp_path / "model.stan").write_text(STAN)
        return {"name": "model.stan", "N": len(Y)}
    need_library(request.param)
    return {"name": write("model.py", MODELS[request.param]), "N": len(Y)}


def test_a_study_compiles_once_and_is_calibrated(tmp_path, target, write):
    """At the level 0.001."""
    if target["name"].endswith("stan"):
        target["simulator"] = write("simulate.py", SIMULATOR)
    found = study(tmp_path, display := Quiet(), target=target, replicates=150).squeeze()
    assert not [line for line in display.said if "anew" in line]
    assert found.calibration_p > 0.001 and found.log_likelihood_rank.notnull().all()
    assert found.coordinate_name.values.tolist() == ["rate", "root"]
    np.testing.assert_allclose(found.true_value[:, 1] ** 2, found.true_value[:, 0], rtol=1e-9)
    assert stats.kstest(found.true_value[:, 0], stats.gamma(3).cdf).pvalue > 0.001
    assert abs(found.rmse[0] - np.sqrt(3 / 7)) < 4 * found.rmse_se[0]


def test_a_users_simulator_gives_data_of_any_length(tmp_path, target, write):
    source = SIMULATOR.replace("rate, N)}", "rate, N), 'N': N}")
    source = source.replace(", N): return", ", n=0): N = rng.integers(2, 4); return")
    target = {"name": str(tmp_path / target["name"]), "simulator": write("simulate.py", source)}
    keys = {"target": target, "sampler": "nuts", "true_values": {"rate": 4}}
    for number in 1, 2:
        trace = chainsweep.sample(**keys, replicate=number)
        y, draws = trace["observed_data"]["y"].values, trace["posterior"]["rate"]
        assert abs(draws.mean() - (3 + y.sum()) / (1 + len(y))) < 4 * draws.std() / 20


def test_one_fit_gives_new_data_and_loo(tmp_path, target):
    np.savetxt(tmp_path / "y.csv", Y, "%d", header="y", comments="")
    keys = {"target": target | {"data": "y.csv"}, "samplers": "nuts", "burn_in": 200, "draws": 1500}
    found, trace = sweep(tmp_path, **keys), chainsweep.open_trace(tmp_path / "results/trial")
    exact = stats.nbinom.logpmf(Y, 3 + Y.sum() - Y, len(Y) / (len(Y) + 1))
    assert found.elpd_loo.item() == pytest.approx(exact.sum(), abs=0.1)
    rate = trace["posterior"]["rate"].values[..., None]
    terms, copies, observed = (
        next(iter(trace[group].data_vars.values())).values
        for group in ("log_likelihood", "posterior_predictive", "observed_data")
    )
    np.testing.assert_allclose(terms, stats.poisson.logpmf(Y, rate))
    np.testing.assert_array_equal(observed, Y)
    z = (copies - rate) / np.sqrt(rate)
    assert abs(z.mean()) < 4 / np.sqrt(z.size) and z.var() == pytest.approx(1, abs=0.05)
    assert abs(np.corrcoef(z[..., 0].ravel(), z[..., 1].ravel())[0, 1]) < 4 / np.sqrt(6000)


@pytest.mark.parametrize("library", MODELS)
def test_a_model_with_a_bare_term_cannot_simulate_itself(tmp_path, write, library):
    need_library(library)
    name = write("model.py", MODELS[library].replace(*FACTORS[library]))
    with pytest.raises(InputError, match="its term root is no variable's density"):
        study(tmp_path, target={"name": name, "N": 3}, replicates=2)
