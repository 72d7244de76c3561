"""Users' samplers in the loop. A mean is held to 5 standard errors: 1 false alarm in a million."""

from pathlib import Path

import numpy as np
import pytest
from kernels import build_target
from scipy import stats

import chainsweep
from chainsweep.compiler.simd.random import generator
from chainsweep.errors import ChainError
from chainsweep.experiment.grid import build_grid
from chainsweep.mcmc.chain.chain import Chain, whole_trace
from chainsweep.mcmc.chain.trace import empty_trace
from chainsweep.mcmc.pointwise import log_densities
from chainsweep.store.checkpoints import Checkpoints

pytestmark = pytest.mark.slow

MALA = """
    best_acceptance = 0.574

    def propose(x, h, target, rng, fault=0):
        {line}
        z = rng.standard_normal(len(x))
        y = x + h / 2 * target.grad_log_density(x) + np.sqrt(h) * z
        target.log_density(x), target.log_density(y), target.grad_log_density(y)
        back = x - y - h / 2 * target.grad_log_density(y)
        if fault == 1 and x[0] > 1: y[len(x)] = 0.0
        if fault == 2 and x[0] > 1: y[0] = np.nan
        return y, 0.5 * (np.sum(z * z) - np.sum(back * back) / h)
"""
# It moves one coordinate at a time, and its two arrays change places at every step.
SWAPPING = """
    def init(x, h, target, rng):
        return np.ones(1), np.full(1, 3.0)

    def transition(x, state, h, target, rng):
        {line}
        y = x.copy()
        y[rng.integers(len(x))] += h * state[0][0] * (rng.random() - 0.5)
        accepted = target.log_density(y) - target.log_density(x) > -rng.exponential()
        return (y if accepted else x.copy()), (state[1], state[0])
"""
LINES = {"compiled": "", "python": "import math"}


def sample(sampler, target="gaussian", **keys):
    keys = {"dimension": 2, "h": 1.0, "burn_in": 100, "draws": 3000} | keys
    return chainsweep.sample(target=target, sampler=sampler, **keys)


def has_unit_variance(tree):
    squares = tree.posterior.x.values[..., 0] ** 2
    return abs(squares.mean() - 1) < 5 * chainsweep.diagnostics.mcse_mean(squares)


@pytest.mark.parametrize("mode", LINES)
def test_a_users_mala_ties_the_built_in_in_calls(write, mode):
    own, built_in = sample(write("s.py", MALA.format(line=LINES[mode]))), sample("mala")
    assert own.attrs["compiled"] == (mode == "compiled")
    for calls in "density_calls", "gradient_calls":
        assert own.attrs[calls] == built_in.attrs[calls] == 3000
    assert has_unit_variance(own)


@pytest.mark.parametrize("mode", LINES)
def test_faults_follow_the_rules(write, mode):
    file = write("s.py", MALA.format(line=LINES[mode]))
    with pytest.raises(ChainError, match=r"propose of s\.py raised IndexError"):
        sample({"name": file, "fault": 1})
    tree = sample({"name": file, "fault": 2})
    assert tree.attrs["nan_count"] > 0
    assert np.isfinite(tree.posterior.x).all()


def test_the_step_is_tuned_to_the_rate_that_the_file_states(write):
    tree = sample(write("s.py", MALA.format(line="")), h="auto", burn_in=20_000, draws=20_000)
    assert tree.attrs["acceptance"] == pytest.approx(0.574, abs=0.04)


@pytest.mark.parametrize("line", ["import math", ""])
def test_a_fault_in_the_target_is_not_blamed_on_the_sampler(write, line):
    source = f"""
        def log_density(x):
            {line}
            return -0.5 * x[0] ** 2 - 0.5 * x[1 + (x[0] > 2)] ** 2
        def grad_log_density(x): return -x
    """
    with pytest.raises(ChainError, match=r"^log_density of t\.py raised IndexError"):
        sample(write("s.py", MALA.format(line="")), write("t.py", source), start=0)


def test_a_transition_gives_the_same_draws_compiled_or_not(write):
    fast, slow = (sample(write("s.py", SWAPPING.format(line=x)), h=2.0) for x in LINES.values())
    assert (fast.attrs["compiled"], slow.attrs["compiled"]) == (True, False)
    x = fast.posterior.x.values[0]
    np.testing.assert_allclose(x, slow.posterior.x.values[0], atol=1e-9)
    assert (fast.sample_stats.accepted.values[0, 1:] == np.diff(x, axis=0).any(axis=1)).all()
    assert fast.attrs["density_calls"] == 3000
    assert has_unit_variance(fast)


def test_state_and_generator_resume_from_a_checkpoint(write, tmp_path):
    keys = {"target": "gaussian", "dimension": 2, "h": 2, "burn_in": 0, "draws": 101}
    cell = build_grid(keys | {"samplers": write("s.py", SWAPPING.format(line=""))}, Path()).run(
        0, 0
    )
    whole, first, second = (Chain(cell, probed=False) for _ in range(3))
    expected, checkpoints = whole_trace(whole), Checkpoints(tmp_path / "partial")
    assert first.advance(empty_trace(cell.setup, 3)) == 3
    checkpoints.save(first.time, first.checkpoint_arrays())
    checkpoints.restore(second.checkpoint_arrays())
    assert (whole_trace(second).values[:98] == expected.values[3:]).all()
    assert [part.item() for part in second.state.memory.own] == [3, 1]


@pytest.mark.parametrize(
    ("target", "h"),
    [("lasso", 0.5), ("inverse_problem", 0.02), ("cauchy", 1), ("perturbed_gaussian", 1)],
)
def test_a_users_sampler_works_on_every_built_in_target(write, target, h):
    """Independent chains from exact draws have the exact mean, even where a tail is slow to mix."""
    keys = {"dimension": 10, "h": h, "seeds": 200, "burn_in": 0, "draws": 1000}
    tree = sample(write("s.py", MALA.format(line="")), target, start="stationary", **keys)
    assert all(tree.attrs["compiled"])
    assert np.mean(tree.attrs["acceptance"]) > 0.2
    built = build_target(target, dimension=10)
    exact = log_densities(built, built.draw(generator("exact"), 10_000))
    assert stats.ttest_ind(tree.sample_stats.lp.mean("draw"), exact, equal_var=False).pvalue > 1e-6


@pytest.mark.parametrize("line", ["", "import math"])
def test_a_transition_with_no_state_may_return_none(write, line):
    source = f"""
        def transition(x, state, h, target, rng):
            {line}
            return x + h, None
    """
    keys = {"dimension": 1, "h": 1, "start": 0, "burn_in": 0, "draws": 3}
    tree = chainsweep.sample(target="gaussian", sampler=write("s.py", source), **keys)
    assert tree["posterior/x"].values.ravel().tolist() == [1, 2, 3]
    assert tree.attrs["compiled"] == (not line)
