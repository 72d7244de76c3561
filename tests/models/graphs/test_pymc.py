import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
from needs import need_library
from scipy import stats
from support import sweep, write_experiment

import chainsweep
from chainsweep.errors import InputError

pm = need_library("pymc")
pt = need_library("pytensor.tensor")
GALLERY = runpy.run_path(str(Path(__file__).with_name("pymc_gallery.py")))["MODELS"]
SHORT = {"sampler": "nuts", "burn_in": 300, "draws": 1000}


def by_pymc(model):
    point = model.initial_point()
    names = [model.rvs_to_values[each].name for each in model.free_RVs]
    ends = np.cumsum([point[name].size for name in names])
    function = model.compile_fn(
        [model.logp(), model.dlogp(model.free_RVs)], inputs=model.value_vars, mode="FAST_COMPILE"
    )

    def truth(x):
        parts = zip(names, np.split(x, ends[:-1]), strict=True)
        return function({name: part.reshape(point[name].shape) for name, part in parts})

    return truth


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("fill", GALLERY)
def test_a_model_is_traced_with_pymcs_value_and_gradient(fill, target_of, assert_agrees):
    with pm.Model() as model:
        fill()
    assert_agrees(target_of(model), by_pymc(model))


def test_names_constraints_deterministics_and_dims_reach_the_trace():
    """Means are held to 5 standard errors, a false alarm of 2 in a million."""
    counts = np.array([3, 9, 1])
    with pm.Model(coords={"party": ["red", "green", "blue"]}) as model:
        share = pm.Dirichlet("share", np.ones(3), dims="party")
        pm.Deterministic("percent", 100 * share, dims="party")
        pm.Multinomial("votes", 13, share, observed=counts)
    posterior = chainsweep.sample(target=model, **SHORT).posterior
    assert posterior["share"].dims == ("chain", "draw", "party")
    assert np.allclose(posterior["share"].sum("party"), 1)
    assert np.allclose(posterior["percent"], 100 * posterior["share"])
    found = posterior["share"].sel(party=["red", "green", "blue"]).values[0]
    exact = stats.dirichlet(counts + 1)
    assert (abs(found.mean(0) - exact.mean()) < 5 * np.sqrt(exact.var() / 500)).all()


def test_an_operation_that_is_not_covered_is_left_to_pytensor(target_of, assert_agrees):
    with pm.Model() as model:
        pm.Potential("wave", pt.jv(2, pm.Normal("x", shape=2)).sum())
    target = target_of(model)
    assert "Jv is not covered" in target.notice()
    assert_agrees(target, by_pymc(model), "pytensor")


def test_a_discrete_latent_variable_is_refused_by_name(target_of):
    with pm.Model() as model:
        pm.Normal("y", pm.Bernoulli("switch", 0.5) * pm.Normal("size"), observed=1.0)
    with pytest.raises(InputError, match="switch: a discrete latent variable"):
        target_of(model)


def test_a_minibatch_is_refused(target_of):
    with pm.Model() as model:
        batch = pm.Minibatch(np.arange(20.0), batch_size=5)
        pm.Normal("y", pm.Normal("mu"), observed=batch, total_size=20)
    with pytest.raises(InputError, match="y makes the log density random"):
        target_of(model)


def test_its_identity_follows_its_data_and_its_priors(target_of):
    def identity(sd, y):
        with pm.Model() as model:
            pm.Normal("y", pm.Normal("mu", 0, sd), observed=pm.Data("data", np.zeros(2)))
            pm.set_data({"data": y})
        return target_of(model).model.identity

    assert identity(1, [1, 2]) == identity(1, [1, 2])
    assert len({identity(1, [1, 2]), identity(2, [1, 2]), identity(1, [1, 3])}) == 3


def test_a_start_is_in_the_models_own_units():
    with pm.Model() as model:
        pm.Uniform("high", pm.Uniform("low", 0, 5), 9)
    keys = {"target": model, "sampler": "rwm", "h": 1e-20, "burn_in": 0, "draws": 10}
    posterior = chainsweep.sample(**keys, start={"low": 4, "high": 4.5}).posterior
    assert np.allclose(posterior["high"], 4.5)
    with pytest.raises(InputError, match="high must lie strictly inside"):
        chainsweep.sample(**keys, start={"low": 4, "high": 3})


def test_a_files_function_takes_data_and_swept_keys(write, tmp_path):
    """Means are held to 5 standard errors, a false alarm of 1 in a million."""
    source = """
        import pymc as pm

        def model(y, sd):
            with pm.Model() as built:
                pm.Normal("y", pm.Normal("mu", 0, sd), 1, observed=y)
            return built
    """
    (tmp_path / "y.csv").write_text("y\n1\n3\n")
    target = {"name": write("m.py", source), "data": "y.csv", "sd": [0.5, 2]}
    summary = sweep(tmp_path, target=target, samplers="nuts", seeds=1, draws=2000).squeeze()
    assert (abs(summary.posterior_mean - 4 / (2 + summary.sd**-2)) < 5 * summary.mcse).all()


def test_a_finished_model_in_a_file_is_exported(write, tmp_path, command):
    source = """
        import pymc as pm

        with pm.Model() as model:
            pm.LKJCholeskyCov("chol", n=2, eta=2.0, sd_dist=pm.Exponential.dist(1.0, shape=2))
    """
    write("m.py", source)
    write_experiment(tmp_path, target="m.py", samplers="nuts", seeds=1, burn_in=200, draws=200)
    command("run", "trial.yaml", "--workers=0")
    command("export", "trial.yaml", "--output=sent.zip")
    shutil.unpack_archive("sent.zip")
    assert "pymc==" in Path("sent/requirements.txt").read_text()
    assert "match the exported" in command(
        "run", "sent/trial.yaml", "--workers=0", "--results=sent/results"
    )
