"""Parallel tempering. A mean is allowed five standard errors: one false alarm in a million."""

from typing import Any, NamedTuple

import numpy as np
import pytest
from kernels import GAUSSIAN, build_run, same_law, step_each

import chainsweep
from chainsweep.compiler.jit import kernel
from chainsweep.compiler.simd.random import generator
from chainsweep.diagnostics import mcse_mean
from chainsweep.errors import InputError
from chainsweep.mcmc.chain.chain import Chain, whole_trace
from chainsweep.mcmc.ladder import BETA, Base, TemperedDensity
from chainsweep.mcmc.samplers.catalogue import SAMPLERS
from chainsweep.mcmc.samplers.tempering import LOCAL_SAMPLERS, Tempering

pytestmark = pytest.mark.slow  # each case compiles a loop of its own

WALKS = {"name": "tempering", "around": "rwm", "rungs": 4}


def z_of(series, truth):
    return abs(series.mean() - truth) / mcse_mean(1.0 * series[None])


def test_swap_rates_match_their_closed_form_and_every_rung_is_charged():
    """In the plane, normals with precisions p > q swap at the rate 2q/(p + q)."""
    target = {"name": "gaussian", "precision": [1, 1]}
    tree = chainsweep.sample(target=target, sampler=WALKS, h=2, burn_in=0, start=0, draws=50_000)
    betas = 0.01 ** (np.arange(4) / 3)
    precisions = betas + (1 - betas) / 30**2
    for k, rate in enumerate(2 * precisions[1:] / (precisions[:-1] + precisions[1:])):
        series = tree.sample_stats[f"swap_rate_{k}"].values[0]
        assert z_of(series, rate) < 5 < z_of(series, 1.1 * rate)
        assert tree.attrs[f"swap_rate_{k}"] == pytest.approx(series.mean())
    assert tree.attrs["density_calls"] == 4 * 50_000
    # A random walk with variance h on a standard normal in the plane accepts 1 - √(h/(h + 4)).
    assert z_of(tree.sample_stats["acceptance_rate"].values[0], 1 - np.sqrt(1 / 3)) < 5


@pytest.mark.parametrize("sampler", [WALKS, "tempering"])
def test_it_weighs_modes_between_which_its_sampler_never_passes(sampler):
    keys = {"target": {"name": "mixture", "separation": 24, "weight": 0.2}, "dimension": 3}
    tree = chainsweep.sample(sampler=sampler, start=12, draws=60_000, **keys)
    is_upper = tree.posterior["x"].values[0, :, 0] > 0
    assert z_of(is_upper, 0.2) < 5 < z_of(is_upper, 0.3)
    assert tree.attrs["round_trips"] > 300
    rates = [value for name, value in tree.attrs.items() if name.startswith("swap_rate")]
    assert np.ptp(rates) < 0.1
    if sampler == WALKS:
        alone = chainsweep.sample(sampler="rwm", h="auto", start=12, draws=60_000, **keys)
        assert (alone.posterior["x"].values[0, :, 0] > 0).all()
    else:  # energy + lp is the kinetic energy, half a χ² with 3 degrees of freedom, swap or no swap
        kinetic = (tree.sample_stats["energy"] + tree.sample_stats["lp"]).values[0]
        assert kinetic.min() > 0 and z_of(kinetic, 1.5) < 5 and z_of(kinetic**2, 3.75) < 5


def test_the_ladder_evens_out_swaps_where_a_power_of_the_target_is_improper():
    def tree(burn_in):
        sampler = WALKS | {"rungs": 6}
        keys = {"dimension": 3, "h": 4, "start": 0, "draws": 100_000}
        return chainsweep.sample(target="cauchy", sampler=sampler, burn_in=burn_in, **keys)

    plain, tuned = tree(0), tree(50_000)
    gaps = [np.ptp([each.attrs[f"swap_rate_{k}"] for k in range(5)]) for each in (plain, tuned)]
    assert gaps[1] < 0.1 < 0.5 < gaps[0]
    assert z_of(abs(tuned.posterior["x"].values[0, :, 0]) < 1, 0.5) < 5


@kernel
class Overheated(NamedTuple):
    """A hot rung's sampler, whose β is not the one by which swaps are judged."""

    inner: Any
    factor: float

    def step(self, density, state, h, rng):
        wrong = TemperedDensity(density.density, density.base, self.factor * density.beta)
        return self.inner.step(wrong, state, h, rng)


def test_a_fault_on_the_hot_rungs_alone_is_caught():
    """The contract's test, whose false-alarm rate is 1e-5."""
    run = build_run(GAUSSIAN, WALKS)
    target, right = run.setup.target, run.setup.sampler.kernel(run.setup.target)
    starts, reference = (target.draw(generator(key), 40_000) for key in ("starts", "reference"))
    for factor in 1.0, 0.5:
        built = right._replace(cold=Overheated(right.cold, 1.0), hot=Overheated(right.hot, factor))
        ends, _ = step_each(run, starts, 12, kernel=built)
        assert (same_law(ends, reference) > 1e-5) == (factor == 1)


def test_rungs_keep_their_own_density_and_gradient_through_swaps_and_tuning():
    run = build_run(GAUSSIAN, "tempering", h="auto", burn_in=200, draws=300)
    whole_trace(chain := Chain(run, probed=False))
    ladder, grad = chain.state.ladder, np.zeros(3)
    betas = ladder.table[:, BETA]
    assert (betas[0], betas[-1]) == (1, 0.01)
    assert (np.diff(betas) < 0).all()
    for k, x in enumerate(ladder.points):
        base = Base(ladder.centre, ladder.precision)
        lp = TemperedDensity(run.setup.target.density(), base, betas[k]).value_and_grad(x, grad)
        assert (ladder.lps[k], *ladder.grads[k]) == pytest.approx((lp, *grad), abs=1e-9)


def test_it_takes_every_exact_local_sampler_and_all_their_keys():
    others = {"imh", "rejection", "gibbs", "mixture_gibbs", "tempering"}
    assert set(LOCAL_SAMPLERS) == {n for n, kind in SAMPLERS.items() if not kind.biased} - others
    passed_on = {key for key, field in Tempering.model_fields.items() if field.exclude}
    assert passed_on == {key for kind in LOCAL_SAMPLERS.values() for key in kind.model_fields}


def test_the_local_keys_name_a_run_but_not_at_their_defaults():
    def name(**keys):
        return build_run(GAUSSIAN, {"name": "tempering", "around": "hmc", **keys}).run_id

    assert name() == name(steps=10) != name(steps=5)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"around": "mclmc"}, "around: expected an exact local sampler"),
        ({"around": "rwm", "steps": 3}, "steps: it is around rwm, which has no such key"),
        ({"around": "hmc", "steps": 0}, "steps: input should be greater"),
        ({"around": "pcn", "h": 3}, "pcn needs 0 < h <= 2"),
        ({"rungs": 1}, "rungs: input should be greater"),
        ({"hottest": 100}, "hottest: input should be less than 1"),
    ],
)
def test_a_bad_key_is_refused_by_name(keys, message):
    with pytest.raises(InputError, match=message):
        build_run(GAUSSIAN, {"name": "tempering", **keys})
