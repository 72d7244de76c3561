import os
import runpy
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from needs import need_library
from scipy import stats

import chainsweep
from chainsweep.errors import InputError

numpyro = need_library("numpyro")
dist, util = need_library("numpyro.distributions"), need_library("numpyro.infer.util")
GALLERY_FILE = Path(__file__).with_name("numpyro_gallery.py")
GALLERY = runpy.run_path(str(GALLERY_FILE))["MODELS"]


def by_numpyro(model):
    @jax.enable_x64(True)
    def truth(x):
        parts = zip(first, np.split(x, ends[:-1]), strict=True)
        value, slopes = function({name: part.reshape(first[name].shape) for name, part in parts})
        return -float(value), -np.concatenate([slopes[name] for name in first], axis=None)

    with jax.enable_x64(True):
        started = util.initialize_model(jax.random.key(0), model, validate_grad=False)
    first = {
        name: started.param_info.z[name]
        for name in started.model_trace
        if name in started.param_info.z
    }
    ends = np.cumsum([each.size for each in first.values()])
    function = jax.jit(jax.value_and_grad(started.potential_fn))
    return truth


@pytest.mark.parametrize("model", GALLERY)
def test_a_model_is_traced_with_numpyros_value_and_gradient(model, target_of, assert_agrees):
    assert_agrees(target_of(model), by_numpyro(model))
    assert not jax.config.jax_enable_x64


def test_names_constraints_and_deterministics_reach_the_trace():
    """Means are held to 5 standard errors, a false alarm of 2 in a million."""

    def model(votes):
        share = numpyro.sample("share", dist.Dirichlet(jnp.ones(3)))
        numpyro.deterministic("percent", 100 * share)
        numpyro.sample("votes", dist.Multinomial(13, share), obs=votes)

    target = {"name": model, "votes": (counts := np.array([3, 9, 1]))}
    posterior = chainsweep.sample(target=target, sampler="nuts", burn_in=300, draws=1000).posterior
    found, exact = posterior["share"].values[0], stats.dirichlet(counts + 1)
    assert np.allclose(found.sum(1), 1, 0, 1e-14)
    assert np.allclose(posterior["percent"].values[0], 100 * found)
    assert (abs(found.mean(0) - exact.mean()) < 5 * np.sqrt(exact.var() / 500)).all()


def test_an_operation_that_is_not_covered_is_left_to_jax(target_of, assert_agrees):
    def model():
        size = numpyro.sample("size", dist.LogNormal())
        numpyro.factor("sum", -jax.scipy.special.zeta(3.0, size))

    target = target_of(model)
    assert "zeta is not covered" in target.notice()
    assert_agrees(target, by_numpyro(model), "jax")


def test_a_discrete_latent_variable_is_refused_by_name(target_of):
    def model():
        switch = numpyro.sample("switch", dist.Bernoulli(0.5))
        numpyro.sample("y", dist.Normal(switch * numpyro.sample("size", dist.Normal())), obs=1.0)

    with pytest.raises(InputError, match="switch: a discrete latent variable"):
        target_of(model)


def test_a_subsample_is_refused(target_of):
    def model():
        mu = numpyro.sample("mu", dist.Normal())
        with numpyro.plate("rows", 20, subsample_size=5) as rows:
            numpyro.sample("y", dist.Normal(mu), obs=jnp.arange(20.0)[rows])

    with pytest.raises(InputError, match="the plate rows makes the log density random"):
        target_of(model)


def test_a_decorated_model_takes_its_data_and_never_gives_its_prior_unasked(target_of):
    @numpyro.handlers.reparam(config={"mu": numpyro.infer.reparam.LocScaleReparam(0)})
    def model(scale, obs=None):
        numpyro.sample("y", dist.Normal(numpyro.sample("mu", dist.Normal(1, 2)), scale), obs=obs)

    assert target_of(model, data={"scale": 1.0, "obs": 3.0}).dimension == 1
    assert target_of(model, scale=1.0, obs=None).dimension == 2
    with pytest.raises(InputError, match="observes nothing, and its argument obs is None"):
        target_of(model, data={"scale": 1.0, "y": 3.0})


def test_a_scans_identity_is_the_same_in_every_process():
    script = f"""if True:
        import runpy
        from chainsweep.experiment.grid import build_grid
        model = runpy.run_path({str(GALLERY_FILE)!r})["time_series"]
        grid = build_grid({{"target": model, "samplers": "nuts"}}, None)
        print(grid.run(0, 0).run_id)
    """
    command, seeds = [sys.executable, "-c", script], ({"PYTHONHASHSEED": at} for at in "136")
    assert len({subprocess.check_output(command, env=os.environ | seed) for seed in seeds}) == 1
