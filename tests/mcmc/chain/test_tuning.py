"""Tuning in whole chains. Its parts are tested alone in `tests/mcmc/adaptation/`."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kernels import build_run
from scipy.special import digamma, polygamma

import chainsweep
from chainsweep.diagnostics import ess_bulk
from chainsweep.errors import InputError
from chainsweep.mcmc.chain.chain import Chain, whole_trace
from chainsweep.mcmc.chain.run import Run
from chainsweep.mcmc.chain.trace import empty_trace
from chainsweep.mcmc.metric import shape_of

pytestmark = pytest.mark.slow  # each case compiles a loop of its own


def mean_ess(sampler, dimension, h, draws):
    keys = {"dimension": dimension, "h": h, "burn_in": 10_000, "draws": draws}
    tree = chainsweep.sample(target="gaussian", sampler=sampler, **keys)
    return np.mean([ess_bulk(column) for column in tree["posterior/x"].values[0].T])


@pytest.mark.parametrize(
    ("sampler", "dimension", "best"), [("rwm", 2, 2.8), ("rwm", 50, 0.113), ("mala", 100, 0.59)]
)
def test_auto_reaches_nine_tenths_of_the_best_grids_ess(sampler, dimension, best):
    """Each mean ESS is good to 2% and auto's share is near 1, so false alarms are under 1e-3."""
    grid = [mean_ess(sampler, dimension, best * factor, 200_000) for factor in (0.25, 0.7, 1, 1.4)]
    assert mean_ess(sampler, dimension, "auto", 200_000) > 0.9 * max(grid)
    assert grid[0] < 0.9 * max(grid)


@pytest.mark.parametrize("precision", [1e-8, 1e8])
def test_auto_finds_any_scale_and_then_freezes(precision):
    target = {"name": "gaussian", "precision": precision}
    short, long = (
        chainsweep.sample(target=target, sampler="mala", dimension=20, h="auto", draws=draws).attrs
        for draws in (10, 20_000)
    )
    assert short["step"] == long["step"]
    assert long["acceptance"] == pytest.approx(0.574, abs=0.05)


def test_tuning_needs_a_burn_in():
    with pytest.raises(InputError, match="burn_in: `auto` tunes during burn-in"):
        build_run("gaussian", dimension=2, h="auto", burn_in=10)


def test_noise_is_not_learnt_as_a_scale():
    """A random walk explores little in d = 100: its raw variances differ severalfold."""
    walk = {"name": "rwm", "preconditioned": "auto"}
    chain = Chain(
        build_run("gaussian", walk, dimension=100, h="auto", burn_in=10_000), probed=False
    )
    whole_trace(chain)
    assert np.log(chain.state.metric.scale).std() < 0.12


def test_a_learnt_scale_is_diagonal_in_the_users_coordinates():
    mala = {"name": "mala", "preconditioned": "auto"}
    setup = build_run("inverse_problem", mala, dimension=10, burn_in=200).setup
    assert not setup.sampler.works_in_eigenbasis(setup.target)


def pair(correlation, dimension=2):
    covariance = np.eye(dimension)
    covariance[0, 1] = covariance[1, 0] = correlation
    return covariance


def tuned(sampler, covariance, sd=1.0, centre=0.0, **keys):
    """Run on a normal. Return the chain, and its draws in coordinates where they are standard."""
    d = len(covariance)
    whitening = np.linalg.inv(np.linalg.cholesky(covariance)) / sd

    def target(x):
        return -0.5 * np.sum((whitening @ (x - centre)) ** 2)

    keys = {"h": "auto", "burn_in": 10_000, "record": {"coordinates": "all"}, **keys}
    sampler = {"name": sampler, "preconditioned": "auto"} if isinstance(sampler, str) else sampler
    chain = Chain(build_run(target, sampler, dimension=d, **keys), probed=False)
    return chain, (whole_trace(chain).values[:, :d] - centre) @ whitening.T


def assert_standard(z):
    """With an ESS of 100 or more, each limit is 5 standard errors: under 1e-4 false alarms."""
    assert min(map(ess_bulk, z.T)) > 100
    assert abs(z.mean(axis=0)).max() < 0.5
    assert abs(z.std(axis=0) - 1).max() < 0.35


HARD = {
    "scales": (np.eye(3), np.array([1e-8, 1e6, 1]), np.array([3e-8, 2e6, 1])),
    "ridge": (pair(-0.99999, 10), 1.0, 0.0),
    "both": (pair(-0.99999), np.array([1e-8, 1e6]), np.array([1.0, 1e7])),
}
LEARNERS = ["nuts", "rwm", "mala", "barker", "hmc"]


@pytest.mark.parametrize("shape", HARD)
@pytest.mark.parametrize("name", LEARNERS)
def test_any_scale_and_any_correlation_is_learnt_unaided(name, shape):
    assert_standard(tuned(name, *HARD[shape])[1])


def test_scales_alone_cannot_follow_a_ridge():
    chain, z = tuned({"name": "mala", "preconditioned": "diagonal"}, *HARD["ridge"])
    assert chain.state.metric.rank == 0
    assert min(map(ess_bulk, z.T)) < 100


def test_a_fixed_step_size_is_kept_and_is_in_units_of_the_learnt_metric():
    chain, z = tuned("mala", *HARD["scales"], h=1.5)
    assert chain.measures()["step"] == 1.5
    assert_standard(z)


def log_gammas(x):
    return np.sum(3 * x - np.exp(x))


@pytest.mark.parametrize("name", LEARNERS)
def test_a_start_where_the_density_is_astronomically_small_is_forgotten(name):
    sampler, start = {"name": name, "preconditioned": "auto"}, [300, -300, 50, 0]
    tree = chainsweep.sample(target=log_gammas, sampler=sampler, dimension=4, h="auto", start=start)
    assert_standard((tree["posterior/x"].values[0] - digamma(3)) / polygamma(1, 3) ** 0.5)


def walled(x):
    if x[0] < 0 or x[0] > 1e-3 or x[1] < 0:
        return -np.inf
    return -(x[0] ** 2) / 2e6 - x[1] / 50


@pytest.mark.parametrize("name", LEARNERS)
def test_walls_that_gradients_do_not_show_bound_the_scales(name):
    sampler = {"name": name, "preconditioned": "auto"}
    tree = chainsweep.sample(target=walled, sampler=sampler, dimension=2, h="auto", start=1e-4)
    assert_standard((tree["posterior/x"].values[0] - [5e-4, 50]) / [1e-3 / 12**0.5, 50])


@pytest.mark.parametrize("name", LEARNERS)
def test_no_direction_is_learnt_where_there_is_none(name):
    sampler = {"name": name, "preconditioned": "auto"}
    run = build_run(log_gammas, sampler, dimension=30, h="auto", burn_in=10_000, draws=1)
    whole_trace(chain := Chain(run, probed=False))
    scale, _, variances = shape_of(chain.state.metric)
    assert np.log(scale).std() < 0.1
    assert abs(np.log(variances)).sum() < 1


def test_a_few_directions_are_found_in_high_dimension():
    """The inverse problem has one direction a hundred times as precise as most, and one twenty.

    Among 2,000, the first allows leapfrogs 1.5 times as long. The second adds 5%, about its cost.
    """
    run = build_run("inverse_problem", "nuts", dimension=2000, h="auto", burn_in=1000, draws=200)
    whole_trace(chain := Chain(run, probed=False))
    assert 1 <= chain.state.metric.rank <= 2
    assert chain.state.metric.variances[0] < 0.03
    assert chain.measures()["gradient_calls"] < 200 * 25  # with scales alone a path takes 31


def after_burn_in(target, dimension):
    run = build_run(target, "nuts", dimension=dimension, h="auto", burn_in=1000, draws=100)
    whole_trace(chain := Chain(run, probed=False))
    return chain


def test_the_levels_of_a_long_random_walk_keep_no_direction():
    chain = after_burn_in(lambda x: -5 * np.sum(np.diff(x) ** 2) - 0.5 * np.sum(x * x), 1500)
    assert chain.state.metric.rank == 0


def test_the_search_widens_to_find_forty_directions_that_pay_only_together():
    design = np.random.default_rng(0).standard_normal((40, 600))
    chain = after_burn_in(lambda x: -2 * np.sum((design @ x) ** 2) - 0.5 * np.sum(x * x), 600)
    assert 40 <= chain.state.metric.rank <= 45
    assert chain.measures()["mean_leapfrogs"] < 40  # with scales alone it is 255


@pytest.mark.parametrize("name", ["nuts", "rwm"])
@given(blocks=st.lists(st.integers(1, 150), min_size=1, max_size=12))
@settings(max_examples=4)
def test_a_restart_in_the_middle_of_tuning_changes_no_bit(name, blocks):
    whole, _ = tuned(name, pair(0.99, 3), burn_in=400, draws=20)
    run = Run(whole.setup, "auto", 0)
    chain, room = Chain(run, probed=False), empty_trace(whole.setup, 20)
    for steps in blocks:
        if not chain.done:
            chain.block_steps = steps
            chain.advance(room)
            chain, old = Chain(run, probed=False), chain
            for part, saved in zip(chain.checkpoint_arrays(), old.checkpoint_arrays(), strict=True):
                part[...] = saved
    whole_trace(chain)
    assert whole.state.metric.rank > 0
    assert chain.state.current.x.tolist() == whole.state.current.x.tolist()
