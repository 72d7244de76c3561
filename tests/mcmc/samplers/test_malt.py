"""MALT's friction, and the tuning of its paths. The contract suite tests its law."""

import numpy as np
import pytest
from kernels import GAUSSIAN, build_run, step_each
from scipy.linalg import expm

import chainsweep
from chainsweep.errors import InputError
from chainsweep.mcmc.adaptation.path_length import LEAPFROGS, PERSISTENCE
from chainsweep.mcmc.chain.chain import Chain, whole_trace

pytestmark = pytest.mark.slow  # each case compiles a loop of its own


@pytest.mark.parametrize("friction", [0, 0.5, 2])
def test_short_leapfrogs_follow_the_langevin_diffusion(friction):
    """Its mean is a damped oscillator's. Five standard errors give one false alarm in a million."""
    sampler = {"name": "malt", "steps": 40, "friction": friction, "preconditioned": False}
    ends, _ = step_each(build_run(GAUSSIAN, sampler, h=0.05**2), np.ones((10_000, 3)), 1)

    def z(friction):
        mean = [expm(2 * np.array([[0, 1], [-p, -friction]]))[0, 0] for p in GAUSSIAN["precision"]]
        return (abs(ends.mean(axis=0) - mean) / ends.std(axis=0) * 100).max()

    assert z(friction) < 5 < z(friction + 0.3)


def test_paths_are_fitted_to_the_widest_coordinate():
    target = {"name": "gaussian", "precision": [1 / 400, *[1] * 19]}
    run = build_run(target, {"name": "malt", "preconditioned": False}, h="auto", burn_in=3000)
    whole_trace(chain := Chain(run, probed=False))
    plan, measured = chain.state.memory.plan, chain.measures()
    length = np.sqrt(measured["step"])
    assert plan[LEAPFROGS] * length == pytest.approx(40, rel=0.25)
    assert -np.log(plan[PERSISTENCE]) / length == pytest.approx(1 / 20, rel=0.25)
    assert measured["gradient_calls"] == plan[LEAPFROGS] * run.setup.draws


def test_paths_stay_short_between_walls():
    def orthant(x):
        return -np.inf if np.any(x < 0) else -0.5 * np.sum(x * x)

    measured = chainsweep.sample(target=orthant, sampler="malt", dimension=3, start=1).attrs
    assert measured["mean_leapfrogs"] < 32


@pytest.mark.parametrize(
    "keys", [{"steps": 0}, {"steps": 2.5}, {"steps": 10**7}, {"friction": -1}, {"friction": "0,3"}]
)
def test_a_bad_key_is_refused_by_name(keys):
    with pytest.raises(InputError, match=f"{next(iter(keys))}: expected .* or `auto`"):
        build_run(GAUSSIAN, {"name": "malt", **keys})
