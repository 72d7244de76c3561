"""Files with `sample`. An estimate is held to 5 standard errors: 1 false alarm in a million."""

import itertools
import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
import yaml
from support import ROOT, sweep, write_experiment
from support import chainsweep as command_line

import chainsweep
from chainsweep.errors import ChainError, InputError
from chainsweep.experiment.grid import build_grid
from chainsweep.mcmc.chain.replay import new_chain
from chainsweep.store import runs

EXAMPLES = ROOT / "config/examples"
# Each step costs `cost` calls, and burn-in `extra` more a step. `copies` are identical walkers.
WALK = """
    def sample(x, burn_in, draws, target, rng, cost=1, extra=0, copies=0, vary=False):
        lp, out = target.log_density(x), np.empty((burn_in + draws, len(x)))
        for step in range(burn_in + draws):
            for _ in range(cost - 1 + extra * (step < burn_in) + vary * rng.integers(9)):
                target.log_density(rng.standard_normal(len(x)))
            y = x + 1.5 * rng.standard_normal(len(x))
            if (new := target.log_density(y)) - target.log_density(x) > -rng.exponential():
                x = y
            out[step] = x
        return np.stack([out[burn_in:]] * copies, axis=1) if copies else out[burn_in:]
"""
SAME_NOISE = "        rng = np.random.default_rng(int(1e6 * abs(x[0])))\n"
SMALL = {"target": "gaussian", "dimension": 2, "burn_in": 50, "draws": 200}


def returning(write, expression, before="pass"):
    source = f"""
        def sample(x, burn_in, draws, target, rng):
            {before}
            return {expression}
    """
    return write("s.py", source)


def sample(sampler, **keys):
    return chainsweep.sample(sampler=sampler, **SMALL | keys)


def calls(tree):
    return tree.attrs["burn_in_calls"], tree.attrs["density_calls"], tree.attrs["gradient_calls"]


@pytest.mark.parametrize(("cost", "extra"), [(1, 0), (3, 0), (2, 7)])
def test_steps_of_one_cost_are_split_exactly(write, cost, extra):
    tree = sample({"name": write("s.py", WALK), "cost": cost, "extra": extra})
    assert calls(tree) == (1 + 50 * (cost + extra), 200 * cost, 0)
    x = tree.posterior.x.values[0]
    np.testing.assert_allclose(tree.sample_stats.lp[0] + (x * x).sum(1) / 2, 0, atol=1e-12)
    assert tree.attrs["esjd"] == pytest.approx((np.diff(x, axis=0) ** 2).sum(1).mean())


def test_steps_of_varying_cost_are_split_to_within_a_few(write):
    """A burn-in step costs about 55, so sharing by length would charge the draws threefold."""
    tree = sample({"name": write("s.py", WALK), "extra": 50, "vary": True})
    assert tree.attrs["density_calls"] == pytest.approx(200 * 5, abs=5 * 2.6 * 200**0.5 + 20)


def test_a_gradient_is_two_calls_with_or_without_its_density(write):
    points = "points = rng.standard_normal((burn_in + draws, len(x)))"
    for asked in "", "target.log_density(p), ":
        line = f"{points}; [({asked}target.grad_log_density(p)) for p in points]"
        assert calls(sample(returning(write, "points[burn_in:]", line))) == (100, 200, 200)


def test_draws_are_found_despite_rounding_and_else_shared_by_length(write):
    line = "w = rng.standard_normal((500 + draws, len(x))); target.log_density(w * 0.1 * 3)"
    assert calls(sample(returning(write, "w[500:] * 0.3", line))) == (500, 200, 0)
    assert calls(sample(returning(write, "w[500:]", line))) == (140, 560, 0)


def test_walkers_run_one_after_another_are_all_charged(write):
    line = "w = rng.standard_normal((3, burn_in + draws, 2)); [target.log_density(at) for at in w]"
    assert calls(sample(returning(write, "w[:, burn_in:].swapaxes(0, 1)", line))) == (150, 600, 0)


@pytest.mark.parametrize("keys", [{"cost": 1}, {"cost": 7, "copies": 2}, {"vary": True}])
def test_a_budget_is_met_to_within_a_step(write, keys):
    tree = sample({"name": write("s.py", WALK), **keys}, draws=None, budget={"calls": 1500})
    assert 1500 <= tree.attrs["density_calls"] < 1500 + 9
    assert tree.posterior.sizes["draw"] == tree.attrs["draws_made"]


def test_a_sampler_that_makes_no_calls_spends_its_budget_on_draws(write):
    file = returning(write, "rng.standard_normal((draws, len(x)))")
    assert sample(file, draws=None, budget={"calls": 300}).attrs["draws_made"] == 300


def test_a_library_that_uses_the_global_generator_repeats_itself_and_leaves_it_alone():
    before = np.random.get_state()[1].copy()
    file = str(EXAMPLES / "emcee_sampler.py")
    first, again, other = (sample(file, draws=20, burn_in=5, seed=seed) for seed in (0, 0, 1))
    assert (first.posterior.x.values == again.posterior.x.values).all()
    assert (first.posterior.x.values != other.posterior.x.values).all()
    assert (np.random.get_state()[1] == before).all()
    assert calls(first) == (32 * 6, 32 * 20, 0)


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("np.ones((burn_in + draws, 2))", r"shape \(250, 2\), not \(200, 2\).*leave out burn-in"),
        ("np.ones((8, draws, 2))", r"shape \(8, 200, 2\), not .* \(200, walkers, 2\)"),
        ("np.ones((draws, 0, 2))", r"shape \(200, 0, 2\)"),
        ("None", r"must give an array of shape \(200, 2\).* not None"),
        ("[[1, 2], [3]]", "must give an array"),
        ("np.full((draws, 2), np.nan)", "NaN or infinity in 200 of its 200 draws"),
        ("np.full((draws, 2), 1e200)", "outside the target's support"),
        ("1 / 0", r"sample of s\.py raised ZeroDivisionError.*line 4"),
        ("target.log_density(np.ones(3))", r"asked about an array of shape \(3,\)"),
        ("__import__('pickle').dumps(target)", "cannot be copied or sent to another process"),
    ],
)
def test_a_fault_is_named(write, expression, message):
    with pytest.raises(ChainError, match=message):
        sample(returning(write, expression))


def test_a_fault_in_the_target_is_not_lost_if_the_library_swallows_it(write):
    source = """
        def sample(x, burn_in, draws, target, rng):
            try: target.log_density(np.full(2, 9.0))
            except Exception: pass
            return rng.standard_normal((draws, 2))
    """
    target = write("t.py", "def log_density(x):\n import math\n return -x[2 * (x[0] > 8)] ** 2")
    with pytest.raises(ChainError, match=r"^log_density of t\.py raised IndexError"):
        sample(write("s.py", source), target=target, start=0)


def test_a_nan_density_rejects_and_is_counted(write):
    target = write("t.py", "def log_density(x): return -x @ x / 2 + 0 * np.sqrt(x[0])")
    tree = sample(write("s.py", WALK), target=target, start=1)
    assert tree.posterior.x[..., 0].min() > 0
    assert tree.attrs["nan_count"] > tree.attrs["nan_lost_moves"] > 10


def test_h_is_needed_only_if_it_is_named(write):
    source = "def sample(x, burn_in, draws, target, rng, h): return np.full((draws, len(x)), h)"
    assert (sample(write("s.py", source), h=0.25).posterior.x == 0.25).all()
    with pytest.raises(InputError, match="needs a step size"):
        sample(write("s.py", source))
    with pytest.raises(InputError, match="does its own tuning"):
        sample({"name": write("s.py", WALK), "preconditioned": "auto"})


def test_each_call_shows_progress(write):
    grid, beats = build_grid(SMALL | {"samplers": write("s.py", WALK)}, Path()), itertools.count()
    new_chain(grid.run(0, 0), probed=True, beat=beats.__next__)
    assert next(beats) >= 250


def test_copies_of_a_walker_are_judged_as_that_walker_is(write, tmp_path, monkeypatch):
    """Both take their noise from the start, and so make the same draws. Runs are in pieces."""
    monkeypatch.setattr(runs, "PIECE_ENTRIES", 1000)
    file = write("s.py", WALK.replace("        lp, out", SAME_NOISE + "        lp, out"))
    keys = SMALL | {"dimension": 3, "draws": 3000, "seeds": 2, "start": "stationary"}
    samplers = {"name": file, "copies": [0, 5]}
    summary = sweep(tmp_path, **keys, samplers=[samplers], record={"coordinates": 2, "thin": 2})
    alone, copied = (summary.isel(sampler=at).squeeze() for at in range(2))
    assert alone.trusted
    assert copied.trusted
    assert (copied.walkers == 5).all()
    for name in "ess_bulk", "ess_tail", "mcse", "ess_unrecorded", "ess_lp", "rhat", "rhat_all":
        np.testing.assert_allclose(copied[name], alone[name], rtol=0.06, err_msg=name)
    for name in "squared_error", "posterior_mean", "esjd", "sustained_hit", "final_squared_error":
        np.testing.assert_allclose(copied[name], alone[name], err_msg=name)

    traces = [
        chainsweep.open_trace(tmp_path / "results/trial", sampler=label)
        for label in summary.sampler.values
    ]
    assert traces[1].posterior.x.dims == ("chain", "draw", "walker", "coordinate")
    assert (traces[1].posterior.x == traces[0].posterior.x).all()
    assert (traces[1].sample_stats.lp == traces[0].sample_stats.lp).all()


def test_the_error_against_cost_is_that_of_the_running_means(write, tmp_path):
    line = "w = rng.standard_normal((draws, 4, 2)); target.log_density(w.reshape(-1, 2))"
    summary = sweep(tmp_path, **SMALL, seeds=1, samplers=returning(write, "w", line)).squeeze()
    x = chainsweep.open_trace(tmp_path / "results/trial").posterior.x.values[0, :100]
    errors = [x.mean((0, 1)) ** 2, ((x * x).mean((0, 1)) - 1) ** 2 / 2]
    assert summary.squared_error.sel(cost=400) == pytest.approx(np.max(errors))


def test_a_wrong_or_unseeded_sampler_is_not_trusted(write, tmp_path):
    draw = "def sample(x, burn_in, draws, target, rng): return {}.standard_normal((draws, 8, 2))"
    files = {"good": "rng", "wide": "1.2 * rng", "unseeded": "np.random.default_rng()"}
    files["stray"] = "9 * np.eye(8, 2) + rng"
    samplers = [write(f"{name}.py", draw.format(text)) for name, text in files.items()]
    summary = sweep(tmp_path, **SMALL, seeds=2, samplers=samplers).squeeze()
    assert summary.trusted.values.tolist() == [True, False, False, False]
    assert "one seed gives different draws" in summary.trust_reason.values[2]
    assert "stuck" in summary.trust_reason.values[3]


@pytest.mark.slow
def test_emcees_errors_match_the_spread_of_its_means_over_seeds(tmp_path):
    """From 120 means the ratio has an sd of 6.5%, so 1 false alarm in 100,000 or so.

    Taking one walker's error for that of all eight would give 0.35.
    """
    keys = {"dimension": 3, "seeds": 60, "burn_in": 200, "draws": 1000, "criteria": []}
    sampler = {"name": str(EXAMPLES / "emcee_sampler.py"), "walkers": 8}
    keys |= {"record": {"coordinates": 2}, "start": "stationary"}
    summary = sweep(tmp_path, target="gaussian", samplers=[sampler], **keys).squeeze()
    squares = (summary.posterior_mean**2).mean()
    for variance in summary.mcse**2, 1 / summary.ess_bulk, 1 / summary.ess_unrecorded:
        assert 0.7 < (squares / variance.mean()) ** 0.5 < 1.3


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "budget"), [("emcee_sampler.py", 60_000), ("blackjax_nuts.py", 4000)]
)
def test_an_example_runs_from_the_command_line(tmp_path, name, budget):
    shutil.copy(EXAMPLES / name, tmp_path)
    keys = yaml.safe_load((EXAMPLES / "libraries.yaml").read_text())
    assert name in keys["samplers"]
    keys |= {"samplers": name, "seeds": 1, "burn_in": 300, "budget": {"calls": budget}}
    done = command_line("run", write_experiment(tmp_path, **keys), cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    summary = xr.open_zarr(tmp_path / "results/trial/summary.zarr").squeeze().load()
    assert summary.failed_check == ""
    assert 0 <= summary.density_calls + summary.gradient_calls - budget < 64
    assert summary.ess > 100
    assert (abs(summary.posterior_mean) < 5 * summary.mcse).all()
    assert abs(summary.mean_lp - summary.exact_lp) < 5 * summary.mcse_lp
