"""Each sampler's whole adaptation, fed with exact draws of a normal in place of a chain's.

Widths come from at least 128 held-out draws, so a tolerance of 25% is 4 standard errors or more.
"""

import math

import numpy as np
import pytest
from kernels import build_run

from chainsweep.mcmc.adaptation.path_length import LEAPFROGS, PERSISTENCE
from chainsweep.mcmc.adaptation.probing import Prober
from chainsweep.mcmc.adaptation.tempering import geometric_betas
from chainsweep.mcmc.ladder import BETA, SWAP_CHANCE
from chainsweep.mcmc.metric import Diagonal
from chainsweep.mcmc.state import DENSITY_CALLS, Outcome, arrays_in, new_state

SD = np.array([20.0, 1.0, 0.05])
TARGET = {"name": "gaussian", "precision": SD**-2}
ACCEPTED = Outcome(True, math.log(0.8), False, ())


def burn_in(sampler, h="auto", steps=800, outcome=ACCEPTED, before_step=lambda time, state: None):
    setup = build_run(TARGET, sampler, h=h, burn_in=steps).setup
    target, sampler = setup.target, setup.sampler
    adaptation = sampler.adaptation(target, h if sampler.has_step else None, steps)
    state = sampler.init(target, target.density(), SD.copy(), adaptation.search.step_size(), "key")
    observer, rng = adaptation.observer, np.random.default_rng(0)
    for time in range(1, steps + 1):
        before_step(time, state)
        z = rng.standard_normal(3)
        state.current.x[:], state.current.lp[:] = SD * z, -0.5 * z @ z
        state.current.grad[:] = (-z / SD)[: len(state.current.grad)]
        observer.observe(time, state, outcome)
        if time == adaptation.next_fit(time - 1):
            adaptation.fit(time, state)
    return adaptation, state


@pytest.mark.parametrize(("name", "error"), [("mala", 1e-9), ("rwm", 1e-3)])
def test_the_metric_becomes_the_covariance_and_then_a_fixed_h_is_used(name, error):
    """The walk has no gradient, so it pays for finite differences."""
    adaptation, state = burn_in({"name": name, "preconditioned": "auto"}, h=0.7)
    assert state.metric.scale == pytest.approx(SD, rel=error)
    assert state.metric.rank == 0
    assert adaptation.search.step_size() == 0.7
    assert (state.counts[DENSITY_CALLS] > 0) == (name == "rwm")


def test_h_keeps_within_a_samplers_range():
    assert burn_in("ei_mala", steps=200)[0].search.step_size() == pytest.approx(2)


def test_nuts_trees_deepen_as_the_time_doubles_until_a_quarter_of_burn_in():
    depths = {}
    burn_in("nuts", steps=1000, before_step=lambda t, s: depths.update({t: s.memory.max_depth[0]}))
    # It changes at the windows' boundaries, which include 53, 119, 178 and 267.
    expected = {2: 3, 53: 3, 54: 4, 119: 4, 120: 5, 267: 5, 268: 10, 1000: 10}
    assert {time: depths[time] for time in expected} == expected


def test_malts_paths_span_two_widths_unless_they_leave_the_support():
    malt = {"name": "malt", "preconditioned": False}
    plan = burn_in(malt, h=0.25)[1].memory.plan
    assert plan[LEAPFROGS] * 0.5 == pytest.approx(2 * 20, rel=0.25)
    assert -math.log(plan[PERSISTENCE]) / 0.5 == pytest.approx(1 / 20, rel=0.25)
    for diverged in False, True:
        state = burn_in(malt, h=0.25, outcome=Outcome(False, -math.inf, diverged, ()))[1]
        assert state.memory.plan[LEAPFROGS] == (plan[LEAPFROGS] if diverged else 4)


@pytest.mark.parametrize(("preconditioned", "width"), [(False, 20), ("auto", 1)])
def test_mclmcs_decoherence_is_the_width_in_the_metrics_units(preconditioned, width):
    state = burn_in({"name": "mclmc", "preconditioned": preconditioned}, h=0.1)[1]
    assert state.memory.decoherence[0] == pytest.approx(3**0.5 * width, rel=0.25)


def test_a_slice_walks_until_the_last_window_and_is_centred_on_its_mean():
    walking, draws = [], []

    def note(time, state):
        walking.append(state.memory.is_walking[0])
        draws.append(state.current.x.copy())

    state = burn_in({"name": "elliptical_slice", "preconditioned": "auto"}, before_step=note)[1]
    assert np.flatnonzero(walking).tolist() == list(range(1, 320))
    assert state.memory.centre == pytest.approx(np.mean(draws[321:681], axis=0))
    assert state.metric.scale == pytest.approx(SD, rel=0.25)


def test_rungs_are_spaced_to_reject_swaps_equally():
    """If a swap's rejection rate is the gap between two βs, the βs must end evenly spaced."""

    def swap(time, state):
        table = state.ladder.table
        table[1:, SWAP_CHANCE] = 1 + np.diff(table[:, BETA])

    tempering = {"name": "tempering", "around": "rwm", "rungs": 5, "hottest": 0.2}
    state = burn_in(tempering, steps=600, before_step=swap)[1]
    assert geometric_betas(5, 0.2) == pytest.approx(np.geomspace(1, 0.2, 5))
    assert state.ladder.table[:, BETA] == pytest.approx(np.linspace(1, 0.2, 5), abs=1e-3)


@pytest.mark.parametrize("name", ["nuts", "malt", "mclmc", "ula", "tempering"])
def test_every_array_that_an_observer_holds_is_in_the_checkpoint(name):
    setup = build_run(TARGET, name, h="auto", burn_in=200).setup
    adaptation = setup.sampler.adaptation(setup.target, "auto", 200)
    held = {id(array) for array in arrays_in(adaptation.observer)}
    assert held <= set(map(id, adaptation.checkpoint_arrays()))


def prober_at(x):
    target, state = build_run(TARGET).setup.target, new_state(x, Diagonal(), False)
    state.current.lp[0] = -0.5 * np.sum((x / SD) ** 2)
    return Prober(target, state)


@pytest.mark.parametrize("guess", [1e-6, 1.0, 1e6])
def test_probed_widths_and_gradients_are_the_normals(guess):
    prober, points = prober_at(SD * [1, -2, 0.5]), np.array([SD, -3 * SD])
    assert prober.widths(np.arange(3), np.full(3, guess)) == pytest.approx(SD)
    before = prober.state.counts[DENSITY_CALLS]
    assert prober.difference_gradients(points, SD) == pytest.approx(-points / SD**2, rel=1e-3)
    assert prober.state.counts[DENSITY_CALLS] - before == 2 * 4


def test_only_a_hopeless_start_is_taken_uphill():
    far, near = prober_at(np.array([1.0, 1.0, 1e40])), prober_at(30 * SD)
    far.climb(), near.climb()
    point = far.state.current
    assert point.lp[0] == pytest.approx(-0.5 * np.sum((point.x / SD) ** 2))
    assert point.lp[0] > -6e4
    assert (near.state.current.x == 30 * SD).all()
    assert near.state.counts.sum() == 0
