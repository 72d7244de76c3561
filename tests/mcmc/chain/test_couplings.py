"""Coupled pairs. Each test of a law has a false-alarm rate of 1e-5."""

import math
from typing import NamedTuple

import numpy as np
import pytest
from kernels import GAUSSIAN, LASSO, build_run, same_law, step_each
from scipy import special, stats
from support import sweep

from chainsweep import theory
from chainsweep.compiler.jit import specialise
from chainsweep.compiler.simd.random import generator
from chainsweep.compiler.simd.vectors import copy
from chainsweep.errors import InputError
from chainsweep.mcmc.chain.couplings import GaussianPair, coupled_kernel, coupling_kind
from chainsweep.mcmc.chain.pair import pilot_lag, run_pair
from chainsweep.mcmc.metric import Diagonal
from chainsweep.mcmc.samplers.rwm import WalkProposal
from chainsweep.mcmc.state import move, new_state
from chainsweep.report.terminal import plain_answer

pytestmark = pytest.mark.slow  # each case compiles a loop of its own


def _step_pairs(pair, single, density, first, second, rng, h, xs, ys, steps):
    for row in range(len(xs)):
        copy(first.current.x, xs[row])
        copy(second.current.x, ys[row])
        single.evaluate(density, first, first.current)
        single.evaluate(density, second, second.current)
        for _ in range(steps):
            one, other, _ = pair.step_both(density, first, second, h, rng)
            if one:
                move(first)
            if other:
                move(second)
        copy(xs[row], first.current.x)
        copy(ys[row], second.current.x)


def step_pairs(this, x, y, steps, count=30_000):
    target, sampler, h = this.setup.target, this.setup.sampler, this.step or math.nan
    density, ends = target.density(), [np.tile(np.array(p, float), (count, 1)) for p in (x, y)]
    states = (sampler.init(target, density, end[0], h, None) for end in ends)
    kernels = coupled_kernel(this.setup, density), sampler.evaluator(target), density
    arguments = *kernels, *states, generator("pairs", len(x)), h, *ends, steps
    specialise(_step_pairs, *arguments)(*arguments)
    return ends


@pytest.mark.parametrize(
    ("target", "sampler", "kind"),
    [
        (GAUSSIAN, "rwm", "two_scale"),
        (GAUSSIAN, "rwm", "gcrn"),
        (GAUSSIAN, "mala", "reflection"),
        (GAUSSIAN, "mala", "synchronous"),
        (GAUSSIAN, "mala", "two_scale"),
        (LASSO, "proximal_mala", "auto"),
        (LASSO, "imh", "auto"),
    ],
)
def test_each_chain_of_a_pair_has_the_law_of_an_uncoupled_one(target, sampler, kind):
    this, starts = (
        build_run(target, sampler, h=0.6, coupling={"kind": kind}),
        ([2, 1, -1], [-1, 0, 0.5]),
    )
    ends = step_pairs(this, *starts, steps=5)
    alone = [
        step_each(this, np.tile(np.array(start, float), (30_000, 1)), 5)[0] for start in starts
    ]
    assert min(map(same_law, ends, alone)) > 1e-5
    assert same_law(ends[1], alone[0]) < 1e-5
    met = (ends[0] == ends[1]).all(axis=1).mean()
    assert met == 0 if kind in ("synchronous", "gcrn") else met > 0.005


def test_pcn_pairs_follow_their_closed_forms():
    x, y, a = np.array([2.0, 1.0, -1.0]), np.zeros(3), 0.75
    r = (x**2 @ GAUSSIAN["precision"]) ** 0.5
    for steps in 1, 3, 8:
        first, second = step_pairs(
            build_run(GAUSSIAN, "pcn", h=0.5, coupling={"kind": "synchronous"}), x, y, steps, 9
        )
        assert ((first - second) ** 2 @ GAUSSIAN["precision"]) ** 0.5 == pytest.approx(a**steps * r)
        first, second = step_pairs(build_run(GAUSSIAN, "pcn", h=0.5, coupling={}), x, y, steps)
        survival = special.erf(a**steps * r / (8 * (1 - a ** (2 * steps))) ** 0.5)
        assert (
            stats.binomtest((first != second).any(axis=1).sum(), len(first), survival).pvalue > 1e-5
        )


class Scripted(NamedTuple):
    """A generator and a flat density that give the reference's numbers."""

    stock: np.ndarray
    number: float
    gradients: dict

    def reserve(self, law, count):
        return 0

    def normal(self):
        return self.number

    exponential = normal

    def log_density(self, x):
        return 0.0

    def gradient(self, x, out):
        out[:] = np.negative(self.gradients[x.any()])


def test_reference_coupling_noise(langevin_reference):
    case = langevin_reference["coupling_noise"]

    def noises(reflect_below, number):
        script = Scripted(
            np.array([case["Z"]]), number, {True: case["gradient_x"], False: case["gradient_y"]}
        )
        states = [
            new_state(np.array(x), Diagonal(), with_grad=False) for x in (case["D"], [0.0, 0.0])
        ]
        GaussianPair(WalkProposal(), reflect_below, script, *np.zeros((3, 2))).step_both(
            script, *states, 1.0, script
        )
        return [state.proposed.x - state.current.x for state in states]

    for u, expected in zip(case["u"], case["reflection_Z2"], strict=True):
        assert noises(math.inf, -math.log(u))[1] == pytest.approx(expected)
    assert np.array(noises(0, case["Z0"])) == pytest.approx(
        np.array([case["gcrn_Z_x"], case["gcrn_Z_y"]])
    )


def test_lagged_bounds_lie_just_above_the_exact_distances(tmp_path):
    """pCN on its own Gaussian has a known law. Five standard errors are allowed."""
    keys = {"target": "gaussian", "dimension": 1, "samplers": "pcn", "h": 0.5, "start": 5}
    summary = sweep(
        tmp_path, **keys, seeds=300, burn_in=0, draws=10, coupling={"lag": 40}
    ).squeeze()
    for name, exact in (
        ("tv_bound", theory.pcn_total_variation),
        ("wasserstein_bound", theory.pcn_wasserstein),
    ):
        for time in 3, 6, 9:
            truth, (bound, se) = (
                exact(h=0.5, x=5, n=time),
                (summary[n].sel(time=time) for n in (name, f"{name}_se")),
            )
            assert truth - 5 * se < bound < 4 * truth + 5 * se
    assert (summary["meeting_time"] > 40).all()
    assert summary["mixing_time"] == summary["time"][summary["tv_bound"] <= 0.25].min()


def test_synchronous_pairs_give_the_exact_rate_and_never_meet(tmp_path):
    keys = {"target": GAUSSIAN, "samplers": "pcn", "h": 0.5, "burn_in": 0, "draws": 10}
    summary = sweep(tmp_path, **keys, coupling={"kind": "synchronous"})
    assert summary["contraction_rate"].item() == pytest.approx(-math.log(0.75), rel=1e-6)
    assert "meeting_time" not in summary


def test_a_pair_that_never_meets_is_censored():
    assert (
        run_pair(build_run(GAUSSIAN, "mala", h=1e-6, coupling={"max_steps": 50}), 5).meeting_time
        == math.inf
    )


def test_the_pilot_lag_ignores_the_seed_and_covers_most_pairs():
    cells = [build_run(GAUSSIAN, "mala", seed, h=0.5, coupling={}) for seed in range(100)]
    lag = pilot_lag(cells[0])
    assert pilot_lag(cells[1]) == lag
    assert np.mean([run_pair(this, lag).meeting_time <= 2 * lag for this in cells]) > 0.8


def test_kinds_are_obeyed_or_refused():
    def kind(sampler, **coupling):
        return coupling_kind(build_run(GAUSSIAN, sampler, burn_in=500, coupling=coupling).setup)

    assert [kind(name) for name in ("rwm", "mala", "imh")] == [
        "two_scale",
        "reflection",
        "shared_proposal",
    ]
    assert kind("rwm", kind="Reflection") == "reflection"
    for sampler, coupling, cause in [
        ("hmc", {}, "only by common random numbers"),
        ("imh", {"kind": "reflection"}, "needs a Gaussian step"),
        ({"name": "rwm", "h": "auto"}, {}, "fixed kernel"),
        ("rwm", {"lag": 11, "max_steps": 10}, "past max_steps"),
    ]:
        with pytest.raises(InputError, match=cause):
            kind(sampler, **coupling)


ULA = """
def transition(x, state, h, target, rng):
    y = x + 0.5 * h * target.grad_log_density(x) + h**0.5 * rng.standard_normal(len(x))
    rng.random(1 + int(x[0] > 0))  # so that the two chains use different amounts
    return y, state
"""


def test_common_random_numbers_couple_any_sampler(tmp_path):
    """On a standard normal, the gap between two chains of ULA shrinks by exactly 1 - h/2."""
    (tmp_path / "own.py").write_text("biased = True\n" + ULA)
    paths = {"name": "hmc", "steps": 3}, {"name": "nuts", "h": 0.1, "preconditioned": False}
    summary = sweep(
        tmp_path,
        target="gaussian",
        dimension=5,
        samplers=["ula", "own.py", *paths],
        h=0.1,
        coupling={"kind": "synchronous", "max_steps": 2000},
        burn_in=0,
        draws=20,
    )
    rates = summary.contraction_rate.squeeze()
    np.testing.assert_allclose(rates.sel(sampler=["ula", "own"]), -math.log(0.95), rtol=1e-6)
    assert (rates.sel(sampler=["hmc", "nuts"]) > 0.1).all()
    assert not summary.trusted.any() and "rusted" not in plain_answer(summary)


def test_each_chain_on_common_numbers_has_its_samplers_law():
    keys = {
        "h": 0.7,
        "dimension": 3,
        "start": 2.0,
        "coupling": {"kind": "synchronous", "max_steps": 3},
    }
    run = build_run(GAUSSIAN, {"name": "hmc", "steps": 2}, **keys)
    pairs = [run_pair(run._replace(seed=seed), lag=1) for seed in range(1500)]
    ends = np.array([[at.first.current.x, at.second.current.x] for at in pairs]).swapaxes(0, 1)
    after = [step_each(run, np.full((20_000, 3), 2.0), steps)[0] for steps in (3, 2)]
    assert min(map(same_law, ends, after)) > 1e-5 > same_law(ends[0], after[1])


def test_lags_are_swept(tmp_path):
    keys = {"target": "gaussian", "dimension": 2, "samplers": "rwm", "h": 1, "draws": 20}
    swept = sweep(tmp_path, **keys, coupling={"lag": [1, 30]}).squeeze()
    assert swept.sampler.values.tolist() == ["rwm(lag=1)", "rwm(lag=30)"]
    alone = sweep(tmp_path, **keys, coupling={"lag": 30}).squeeze()
    assert (swept.lag.mean("seed") == [1, 30]).all()
    assert swept.run_id[1].values.tolist() == alone.run_id.values.tolist()
