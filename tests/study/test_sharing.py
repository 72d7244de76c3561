"""One compiled model serves all data sets, and gives what a model of each one alone would."""

import gc
import weakref

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special
from studying import NORMAL, study
from support import Quiet

import chainsweep
from chainsweep.compiler.any_data import AnyDataProgram, stand_ins
from chainsweep.compiler.emit import machine
from chainsweep.compiler.packing import Packing
from chainsweep.compiler.program import compile_density, density_module
from chainsweep.compiler.recording import record
from chainsweep.usercode.inspection.libraries import is_library


def density(b, X, y, seen, group):
    rates = X @ b + b[group] + np.linalg.solve(X.T @ X + np.eye(3), X.T @ y)[0]
    return np.sum(np.where(seen, y * rates - special.gammaln(y + 1), 0) - np.exp(rates / 9))


def data_of(rng, n=21):
    data = {"X": rng.integers(-1, 3, (n, 3)) * 1.0, "y": rng.poisson(1, n)}
    return data | {"seen": rng.random(n) < 0.5, "group": rng.integers(3, size=n)}


@pytest.fixture(scope="module")
def program():
    packing = Packing.of(data_of(np.random.default_rng(0)))
    recording = record(lambda x: density(x, **stand_ins(packing)), 3, lambda _: True)
    return packing, AnyDataProgram(recording, density_module)


@given(st.integers(0, 2**32))
def test_one_program_gives_the_density_and_gradient_of_any_data(program, seed):
    (packing, shared), rng = program, np.random.default_rng(seed)
    data, x, gradient = data_of(rng), rng.normal(size=3), np.empty(3)
    value = shared.given(packing.packed(data)).value_and_grad(x, gradient)
    assert value == pytest.approx(density(x, **data), rel=1e-11)
    steps = 1e-6 * np.eye(3)
    slopes = [(density(x + step, **data) - density(x - step, **data)) / 2e-6 for step in steps]
    np.testing.assert_allclose(gradient, slopes, rtol=1e-5, atol=1e-5)


def test_machine_code_is_freed_with_its_last_user():
    function = compile_density(record(lambda x: np.sum(np.sin(x) * 1.25) ** 3, 5, is_library))
    engines = [at for at in gc.get_objects() if type(at).__name__ == "ExecutionEngine"]
    engines = [
        weakref.ref(at)
        for at in engines
        if at.get_function_address("value") == function.value_address
    ]
    machine._compile.cache_clear()
    gc.collect()
    assert engines[0]() and function.log_density(np.zeros(5)) == 0
    del function
    gc.collect()
    assert not engines[0]()


CHANGES = {
    "": {},
    "its data differ in shape": {"rng.normal(mu, 1, n)": "rng.normal(mu, 1, 2 + rng.integers(2))"},
    "parameters takes y": {'parameters = {"mu": {}}': 'def parameters(y): return {"mu": {}}'},
    "unique is not covered": {"((y - mu) ** 2).sum()": "((np.unique(y) - mu) ** 2).sum()"},
}


@pytest.mark.parametrize("why", CHANGES)
def test_each_route_gives_each_data_sets_own_posterior(tmp_path, write, why):
    source, display = NORMAL, Quiet()
    for old, new in CHANGES[why].items():
        source = source.replace(old, new)
    target = {"name": write("model.py", source), "n": 3}
    found = study(tmp_path, display, target=target, replicates=6).squeeze()
    notices = [line for line in display.said if "anew" in line]
    assert len(notices) == bool(why) and why in "".join(notices)
    for number in 2, 5:
        trace = chainsweep.sample(
            target=target, sampler="nuts", replicate=number, seeds=1, burn_in=200, draws=1200
        )
        fit, y = found.sel(replicate=number), trace["observed_data"]["y"].values
        assert trace["posterior"]["mu"].mean() == pytest.approx(
            fit.posterior_mean.item(), rel=1e-12
        )
        assert abs(fit.posterior_mean - y.sum() / (len(y) + 1)) < 4 * fit.posterior_sd / 20
        assert trace["true_values"]["mu"] == fit.true_value


def test_code_that_the_tracer_takes_otherwise_for_some_data_is_not_shared(tmp_path, write):
    """The stand-ins are floats, whatever the data are."""
    source = NORMAL.replace("rng.normal(mu, 1, n)", "rng.poisson(2, n)")
    source = source.replace("-0.5 * mu**2", '-0.5 * (mu - 50 * (y.dtype.kind == "f")) ** 2')
    found = study(tmp_path, target={"name": write("model.py", source), "n": 3}, replicates=3)
    assert found.posterior_mean.max() < 5


@pytest.mark.slow
def test_a_users_sampler_is_given_each_replicates_data(tmp_path, write):
    source = """
    def transition(x, state, h, target, rng, y):
        return (y.sum() + np.sqrt(len(y) + 1) * rng.normal(size=1)) / (len(y) + 1), state
    """
    samplers = ["nuts", write("exact.py", source)]
    target = {"name": write("normal.py", NORMAL), "n": 8}
    found = study(tmp_path, target=target, samplers=samplers, replicates=12).squeeze()
    assert found.trusted.all() and abs(found.posterior_mean.diff("sampler")).max() < 0.1
