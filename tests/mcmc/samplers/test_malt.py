"""MALT's friction, and the tuning of its paths. The contract suite tests its law."""

import numpy as np
import pytest
from kernels import GAUSSIAN, build_run, step_each
from scipy.linalg import expm

import chainsweep
from chainsweep.errors import InputError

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


def test_paths_stay_short_between_walls():
    def orthant(x):
        return -np.inf if np.any(x < 0) else -0.5 * np.sum(x * x)

    measured = chainsweep.sample(target=orthant, sampler="malt", dimension=3, start=1).attrs
    assert measured["mean_leapfrogs"] < 32
    assert measured["gradient_calls"] == pytest.approx(measured["mean_leapfrogs"] * 10_000)


@pytest.mark.parametrize(
    "keys", [{"steps": 0}, {"steps": 2.5}, {"steps": 10**7}, {"friction": -1}, {"friction": "0,3"}]
)
def test_a_bad_key_is_refused_by_name(keys):
    with pytest.raises(InputError, match=f"{next(iter(keys))}: expected .* or `auto`"):
        build_run(GAUSSIAN, {"name": "malt", **keys})
