"""The loop: what it counts, what it stores, and that nothing but the settings decides its draws."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kernels import GAUSSIAN, INVERSE, LASSO, build_run, build_target

import chainsweep
from chainsweep import theory
from chainsweep.compiler.jit import specialise
from chainsweep.compiler.simd.random import generator
from chainsweep.errors import ChainError, InputError
from chainsweep.mcmc.chain.chain import Chain, whole_trace
from chainsweep.mcmc.chain.loop import advance
from chainsweep.mcmc.chain.options import criterion_labels, default_level
from chainsweep.mcmc.chain.probes import locate
from chainsweep.mcmc.chain.start import start_of, starting_point
from chainsweep.mcmc.chain.trace import empty_trace
from chainsweep.sweep.statistics import radial_check

TUNED = {"name": "rwm", "preconditioned": "auto", "h": "auto"}


def run(*arguments, **keys):
    chain = Chain(build_run(*arguments, **keys), probed=True)
    return whole_trace(chain), chain


def outcome(trace, chain):
    measures = chain.measures() | {"seconds": 0, "burn_in_seconds": 0}
    return [part.tolist() for part in (*trace, *chain.extras().values())], measures


@given(blocks=st.lists(st.integers(1, 300), min_size=1), thin=st.integers(1, 7))
def test_blocks_and_restarts_never_change_a_bit(blocks, thin):
    this = build_run(GAUSSIAN, TUNED, burn_in=250, draws=500, record={"thin": thin})
    chain, trace, rows = Chain(this, probed=True), empty_trace(this.setup, 500 // thin), 0
    for steps in blocks:
        if not chain.done:
            chain.block_steps = steps
            rows += chain.advance(trace.part(rows))
            chain, old = Chain(this, probed=True), chain
            for part, saved in zip(chain.checkpoint_arrays(), old.checkpoint_arrays(), strict=True):
                part[...] = saved
    while not chain.done:
        rows += chain.advance(trace.part(rows))
    undisturbed = Chain(this, probed=True)
    assert outcome(trace, chain) == outcome(whole_trace(undisturbed), undisturbed)


def test_length_thinning_and_record_only_select_from_the_same_draws():
    keys = {"target": "inverse_problem", "sampler": "ei_mala", "dimension": 30, "h": 0.5}
    full = chainsweep.sample(**keys, burn_in=0, draws=900, record={"coordinates": "all"})
    record = {"coordinates": [29, 3], "thin": 7, "functions": ["norm2"]}
    part = chainsweep.sample(**keys, burn_in=100, draws=705, record=record, criteria="radial")
    x = full["posterior/x"].values[0, 106:805:7]
    assert (part["posterior/x"].values[0] == x[:, [29, 3]]).all()
    assert part["posterior/norm2"].values[0] == pytest.approx((x * x).sum(axis=1), rel=1e-12)
    assert (part["sample_stats/lp"].values == full["sample_stats/lp"].values[:, 106:805:7]).all()


def test_draws_are_in_the_users_coordinates():
    (x, lp, _), _ = run(INVERSE, "ei_mala", draws=100)
    misfit, size = (
        ((x @ np.transpose(INVERSE["A"]) - INVERSE["y"]) ** 2).sum(axis=1),
        (x * x).sum(axis=1),
    )
    assert lp == pytest.approx(-misfit / 2 - size / 2 - (size + 1) ** 0.75, rel=1e-12)


def test_measures_equal_those_of_the_whole_path():
    keys, start = {"name": "lasso", "A": LASSO["A"], "y": LASSO["y"]}, [9.0, -9.0, 9.0]
    criteria = [{"name": "radial", "q": 2.5, "window": 30}]
    path = np.vstack([start, run(keys, start=start, draws=3000)[0].values])
    found = run(keys, start=start, burn_in=500, draws=2500, record={"thin": 9}, criteria=criteria)[
        1
    ].measures()

    jumps, holds = (
        (np.diff(path[500:], axis=0) ** 2).sum(axis=1),
        theory.rho(keys["A"], keys["y"], path) <= 2.5,
    )
    assert found["acceptance"] == (jumps > 0).mean()
    assert found["esjd"] == pytest.approx(jumps.mean())
    assert found["first_hit"] == [holds.argmax()]
    assert found["sustained_hit"] == [(np.convolve(holds, np.ones(30), "valid") == 30).argmax()]
    assert found["last_exit"] == [np.flatnonzero(~holds)[-1] + 1 if holds[-1] else math.inf]
    assert found["violation_rate"] == [(~holds[501:]).mean()]
    assert (found["density_calls"], found["gradient_calls"]) == (2500, 0)


def test_violation_rates_match_the_reference(lasso_reference):
    """Five standard errors, allowing the Gibbs chain an autocorrelation time of 4."""
    for case in lasso_reference["cases"]:
        if case["p"] > 1 and case["lasso_unique"]:
            rows = case["violation_probability"]
            criteria = [{"name": "radial", "q": row["q"]} for row in rows]
            keys = {"name": "lasso", "A": case["A"], "y": case["y"]}
            _, chain = run(keys, "mixture_gibbs", burn_in=100, draws=50_000, criteria=criteria)
            for rate, row in zip(chain.measures()["violation_rate"], rows, strict=True):
                assert (
                    abs(rate - row["value"])
                    <= 5 * math.hypot(row["se"], (4 * row["value"] / 50_000) ** 0.5) + 1e-4
                )


@pytest.mark.parametrize("h", [0.1, 30, 100, 300, 1e4])
def test_stuck_follows_the_lengths_of_the_stays(h):
    (x, _, _), chain = run(GAUSSIAN, h=h, start="stationary", draws=2000)
    stays = np.unique(x[:, 0], return_counts=True)[1]
    assert chain.measures()["stuck"] == (stays.sum() ** 2 / (stays**2).sum() < 10)


def test_a_step_too_small_to_move_is_stuck_though_always_accepted():
    measures = run(GAUSSIAN, h=1e-60, draws=100)[1].measures()
    assert (measures["acceptance"], measures["stuck"]) == (1, True)


def test_the_same_source_runs_as_plain_python():
    compiled, plain = (
        Chain(build_run(INVERSE, "ei_mala", draws=50), probed=False) for _ in range(2)
    )
    plain._loop = advance
    assert whole_trace(plain).values == pytest.approx(whole_trace(compiled).values, abs=1e-12)


def test_the_far_start_lies_at_three_times_the_criterion():
    keys = {"name": "lasso", "A": LASSO["A"], "y": LASSO["y"]}
    x = starting_point(build_target(keys), "far", generator(0))
    assert theory.rho(keys["A"], keys["y"], x) == pytest.approx(3 * default_level(3), rel=1e-5)
    x = starting_point(build_target(GAUSSIAN), "far", generator(0))
    assert x**2 @ GAUSSIAN["precision"] == pytest.approx(2 * (3 * default_level(3)) ** 2)


def test_samplers_share_a_start_and_seeds_do_not():
    def start(sampler, seed):
        return start_of(build_run(GAUSSIAN, sampler, seed)).tolist()

    assert start("rwm", 1) == start("mala", 1) != start("rwm", 2)


def test_a_start_without_density_is_named():
    with pytest.raises(ChainError, match=r"log_density.*not finite at the start"):
        run(GAUSSIAN, start=1e200)


@pytest.mark.parametrize(("target", "sampler"), [(INVERSE, "ei_mala"), (GAUSSIAN, "rwm")])
def test_probes_give_every_coordinates_moments_by_halves(target, sampler):
    (x, _, _), chain = run(target, sampler, draws=6001)
    found, halves = chain.extras(), np.split(x[:6000], [2992])  # 187 of 375 stretches of 16
    assert found["probes/mean"] == pytest.approx(np.array([half.mean(0) for half in halves]))
    variances = [half[3::4].var(0, ddof=1) for half in halves]
    assert found["probes/variance"] == pytest.approx(np.array(variances))
    ess, mean, error = found["probes/moments"][:3]
    assert mean == pytest.approx(x[:6000].mean(0))
    assert ess * error**2 == pytest.approx((x[3::4] if target is INVERSE else x).var(0))


def test_the_radial_check_catches_draws_inflated_by_five_percent():
    """|z| > 4 is a false alarm once in 16,000."""
    this = build_run("lasso", "mixture_gibbs", dimension=7, burn_in=100, draws=32_000)
    chain = Chain(this, probed=True)
    x, cdf = whole_trace(chain).values[15::16], chain.extras()["probes/radial_cdf"]
    assert abs(radial_check(cdf, stuck=False)["radial_z"]) < 4

    arguments = this.setup.target.density(), 1.05 * x, cdf
    specialise(locate, *arguments)(*arguments)
    assert radial_check(cdf, stuck=False)["radial_z"] > 4
    assert (theory.rho(*this.setup.target.system(), 1.05 * x) > default_level(7)).mean() <= 0.001


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"h": [1, 2]}, "h: `sample` takes single values"),
        ({"h": 1, "seeds": 3, "seed": 1}, "either this or `seed`"),
        ({"h": 1, "drawz": 3}, "did you mean 'draws'"),
        ({}, "needs a step"),
    ],
)
def test_sample_takes_one_cell(keys, cause):
    with pytest.raises(InputError, match=cause):
        chainsweep.sample(target=GAUSSIAN, sampler="rwm", **keys)


def test_a_default_spelt_out_is_the_same_run():
    assert build_run(GAUSSIAN, start="far").run_id == build_run(GAUSSIAN).run_id
    assert (
        build_run({"name": "lasso", "y": 0}, dimension=7).run_id
        == build_run("lasso", dimension=7).run_id
    )


def test_a_criterion_shows_its_level_only_to_tell_two_apart():
    def labels(*criteria):
        return criterion_labels(build_run(GAUSSIAN, criteria=list(criteria)).setup.criteria)

    level = {"name": "radial", "q": 3}
    assert labels(level) == ["radial"]
    assert labels("radial", level, level | {"label": "wide"}) == ["radial", "radial(q=3)", "wide"]
