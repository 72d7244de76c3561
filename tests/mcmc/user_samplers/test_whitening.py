"""`preconditioned` for users' samplers, on a ridge with scales from 1e-4 to 1e4."""

from pathlib import Path

import numpy as np
import pytest

from chainsweep.diagnostics import ess_bulk
from chainsweep.errors import InputError
from chainsweep.experiment.grid import build_grid
from chainsweep.mcmc.chain.chain import Chain, whole_trace
from chainsweep.mcmc.chain.trace import empty_trace
from chainsweep.store.checkpoints import Checkpoints

pytestmark = pytest.mark.slow  # each case compiles a loop of its own

CENTRE = np.array([1.0, 5e4])
WHITENING = np.linalg.inv(np.linalg.cholesky([[1, -0.9999], [-0.9999, 1]])) / [1e-4, 1e4]
MALA = """
    best_acceptance = 0.574

    def propose(x, h, target, rng):
        z = rng.standard_normal(len(x))
        y = x + h / 2 * target.grad_log_density(x) + np.sqrt(h) * z
        back = x - y - h / 2 * target.grad_log_density(y)
        return y, 0.5 * (np.sum(z * z) - np.sum(back * back) / h)
"""
# It has no step size and no gradient, and it remembers the point that it is at.
REMEMBERING = """
    def init(x, h, target, rng):
        return (x.copy(),)

    def transition(x, state, h, target, rng):
        {line}
        y = state[0] + 3 * (2 * rng.random(len(x)) - 1)
        if target.log_density(y) - target.log_density(x) < -rng.exponential():
            y = state[0].copy()
        return y, (y.copy(),)
"""
SAMPLERS = [
    pytest.param(MALA, id="mala"),
    pytest.param(REMEMBERING.format(line="import math"), id="remembering-in-python"),
    pytest.param(REMEMBERING.format(line=""), id="remembering"),
]


def ridge(x):
    z = WHITENING @ (x - CENTRE)
    return -0.5 * np.sum(z * z)


def run_of(file, preconditioned="auto", **keys):
    sampler = {"name": file, "preconditioned": preconditioned}
    keys = {"dimension": 2, "h": "auto", "burn_in": 3000, "draws": 4000, **keys}
    return build_grid({"target": ridge, "samplers": [sampler], **keys}, Path.cwd()).run(0, 0)


@pytest.mark.parametrize("source", SAMPLERS)
def test_it_learns_the_shape_and_resumes_with_the_same_bits(write, tmp_path, source):
    """With an ESS over 200, each limit is 5 standard errors: under 1e-5 false alarms."""
    run = run_of(write("mine.py", source))
    trace = whole_trace(whole := Chain(run, probed=False))
    z = (trace.values[:, :2] - CENTRE) @ WHITENING.T
    assert min(map(ess_bulk, z.T)) > 200
    assert abs(z.mean(axis=0)).max() < 0.35
    assert abs(z.std(axis=0) - 1).max() < 0.25
    assert trace.lp == pytest.approx(-0.5 * (z * z).sum(axis=1), abs=1e-6)
    assert whole.measures()["density_calls"] == 4000

    first, second = (Chain(run, probed=False) for _ in range(2))
    while first.time < 1000:
        first.block_steps = 77
        first.advance(empty_trace(run.setup, 0))
    checkpoints = Checkpoints(tmp_path / "checkpoints")
    checkpoints.save(first.time, first.checkpoint_arrays())
    checkpoints.restore(second.checkpoint_arrays())
    assert (whole_trace(second).values == trace.values).all()


def test_the_key_names_a_run_only_when_it_is_on(write):
    file = write("mine.py", MALA)
    off, diagonal, auto = (run_of(file, value) for value in (False, "diagonal", "auto"))
    assert off.setup.sampler.settings == {"name": "user", "arguments": {}}
    assert len({off.run_id, diagonal.run_id, auto.run_id}) == 3


def test_a_file_that_names_the_key_keeps_it(write):
    file = write("mine.py", MALA.replace("rng):", "rng, preconditioned):"))
    assert run_of(file, True).setup.sampler.settings["arguments"] == {"preconditioned": True}


def test_what_cannot_be_preconditioned_is_refused(write):
    with pytest.raises(InputError, match="takes `auto`, `diagonal` or `false`"):
        run_of(write("mine.py", MALA), True)
    exact = "def transition(x, state, h, target, rng): return rng.standard_normal(len(x)), state"
    with pytest.raises(InputError, match="never uses `target`"):
        run_of(write("exact.py", exact))
