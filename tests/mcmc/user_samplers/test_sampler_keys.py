"""What a user's sampler takes from its target, and what it monitors of itself."""

import json
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, sweep, sweep_file

import chainsweep
from chainsweep.errors import InputError
from chainsweep.experiment.grid import build_grid
from chainsweep.mcmc.chain.chain import Chain, whole_trace
from chainsweep.mcmc.chain.trace import empty_trace
from chainsweep.report.build import write_report
from chainsweep.report.figures.monitors import read_series
from chainsweep.store.checkpoints import Checkpoints
from chainsweep.store.results import Results
from chainsweep.store.runs import StoredRun

ONE_STEP = {"dimension": 1, "burn_in": 0, "draws": 1, "start": 0}
TARGET = "def log_density(x, shift, y, scale=3): return -((x[0] - shift - y[0]) / scale) ** 2"
# Its state counts its steps, and so shows at which of them each value was taken.
COUNTER = """
    def init(x, h, target, rng):
        return np.zeros(1, np.int64), np.zeros((2, 2))

    def transition(x, state, h, target, rng):
        {line}
        y = rng.standard_normal(len(x))
        target.log_density(y)
        return y, (state[0] + 1, state[1] + np.eye(2))

    def monitor(state):
        return {monitored}
"""
MONITORED = '{"steps taken": state[0][0], "row": state[1][0] / 2}'


def destination(write, signature, value, target, **keys):
    source = f"""
        def transition(x, state, h, target, rng, {signature}):
            import math
            return x + {value}, ()
    """
    sampler = {"name": write("s.py", source), **keys}
    return chainsweep.sample(target=target, sampler=sampler, **ONE_STEP).posterior.x.item()


@pytest.mark.parametrize(
    ("signature", "value", "keys", "expected"),
    [
        ("shift", "shift", {}, 2),
        ("shift", "shift", {"shift": 5}, 5),
        ("shift=7", "shift", {}, 7),
        ("shift=None", "shift", {}, 2),
        ("other=None", "(other is None)", {}, 1),
        ("scale", "scale", {}, 3),
        ("y, unused", "y[1] + unused", {}, 14),
    ],
)
def test_a_sampler_takes_the_targets_keys(write, tmp_path, signature, value, keys, expected):
    (data := tmp_path / "data.json").write_text(json.dumps({"y": [1, 4], "unused": 10}))
    target = {"name": write("t.py", TARGET), "shift": 2, "data": str(data)}
    assert destination(write, signature, value, target, **keys) == expected


def test_a_built_in_targets_keys_and_a_missing_one(write):
    assert destination(write, "df", "df", {"name": "student_t", "df": 5}) == 5
    with pytest.raises(InputError, match=r"df: this key is required by transition of s\.py"):
        destination(write, "df", "df", "gaussian")


def test_each_problem_gives_its_own_keys_and_one_that_lacks_them_is_absent(write, tmp_path):
    source = "def sample(x, burn_in, draws, target, rng, df): return np.full((draws, 1), df)"
    targets = [{"name": "student_t", "df": [3, 5]}, "gaussian"]
    keys = {"dimension": 1, "draws": 10, "seeds": 1, "samplers": write("s.py", source)}
    summary = sweep(tmp_path, target=targets, **keys).squeeze()
    np.testing.assert_array_equal(summary.posterior_mean, [3, 5, np.nan])
    assert "df: this key is required" in summary.absent_reason.values[2]


def counter(write, line="import math", monitored=MONITORED):
    return write("s.py", COUNTER.format(line=line, monitored=monitored))


@pytest.mark.parametrize(
    ("line", "monitored", "keys"),
    [
        ("import math", MONITORED, {}),
        pytest.param("", MONITORED, {"preconditioned": False}, marks=pytest.mark.slow),
        ("import math", MONITORED.replace("state[0][0]", "int(str(state[0][0]))"), {}),
    ],
)
def test_monitored_numbers_are_those_of_each_stored_step(write, line, monitored, keys):
    sampler = {"name": counter(write, line, monitored), **keys}
    lengths = {"dimension": 2, "burn_in": 2500, "draws": 9, "record": {"thin": 3}}
    tree = chainsweep.sample(target="gaussian", sampler=sampler, **lengths)
    assert tree.attrs["compiled"] == (not line)
    stats, warmup = tree.sample_stats, tree.warmup_sample_stats
    assert stats.steps_taken.values.tolist() == [[2503, 2506, 2509]]
    assert (stats.row_0 == stats.steps_taken / 2).all()
    assert warmup.sizes["draw"] == 833
    assert (warmup.steps_taken == warmup.draw + 1).all()
    assert tree.attrs["monitored_steps_taken"] == 2505


def test_the_history_of_burn_in_survives_a_checkpoint(write, tmp_path):
    keys = {"target": "gaussian", "dimension": 2, "burn_in": 50, "draws": 10}
    run = build_grid(keys | {"samplers": counter(write)}, Path()).run(0, 0)
    first, second = (Chain(run, probed=False) for _ in range(2))
    first.advance(empty_trace(run.setup, 3))
    (checkpoints := Checkpoints(tmp_path / "partial")).save(first.time, first.checkpoint_arrays())
    checkpoints.restore(second.checkpoint_arrays())
    whole_trace(second)
    assert second.warmup()["warmup_sample_stats/steps_taken"].tolist() == list(range(1, 51))


@pytest.mark.parametrize(
    ("monitored", "message"),
    [
        ("state[0]", "must give a dict"),
        ("{'lp': 1.0}", "the name 'lp' is taken"),
        ("{'a b': 1.0, 'a-b': 1.0}", "the name 'a-b' is taken"),
        ("{'a': 'text'}", "a: expected numbers"),
        ("{'a': np.zeros(33)}", "limited to 32 numbers"),
        ("{'a': state[2]}", r"monitor of s\.py raised IndexError"),
    ],
)
def test_a_bad_monitor_is_refused(write, monitored, message):
    with pytest.raises(InputError, match=message):
        build_grid(
            {"target": "gaussian", "dimension": 2, "samplers": counter(write, "", monitored)},
            Path(),
        )


def test_a_helper_named_sample_and_a_targets_monitor_are_left_alone(write):
    source = """
        def sample(size, rng): return rng.standard_normal(size)
        def monitor(x): return x[0]
        def propose(x, h, target, rng):
            import math
            return x + sample(len(x), rng), 0.0
    """
    tree = chainsweep.sample(target="gaussian", sampler=write("s.py", source), **ONE_STEP)
    assert set(tree.sample_stats.data_vars) == {"lp", "accepted"}


@pytest.mark.slow
def test_long_vectors_of_normals_are_normal_and_the_same_compiled_or_not(write):
    from scipy.stats import kstest

    source = """
        def transition(x, state, h, target, rng):
            {}
            return rng.standard_normal(len(x)) + rng.normal(1, 2, size=x.shape), ()
    """
    keys = {"dimension": 200, "burn_in": 0, "draws": 500, "record": {"coordinates": 200}}
    fast, slow = (
        chainsweep.sample(target="gaussian", sampler=write("s.py", source.format(line)), **keys)
        for line in ("", "import math")
    )
    assert fast.attrs["compiled"]
    x = fast.posterior.x.values[0]
    np.testing.assert_allclose(x, slow.posterior.x.values[0], atol=1e-12)
    assert kstest(x.ravel(), "norm", (1, 5**0.5)).pvalue > 1e-6
    assert kstest(x.mean(axis=1), "norm", (1, (5 / 200) ** 0.5)).pvalue > 1e-6


@pytest.mark.slow
def test_monitored_numbers_are_stored_and_plotted(write, tmp_path):
    keys = {"dimension": [1, 2], "burn_in": 30, "draws": 40, "seeds": 2, "record": {"thin": 2}}
    summary = sweep(tmp_path, target="gaussian", samplers=[counter(write), "rwm"], h=1, **keys)
    folder = tmp_path / "results/trial"
    trace = chainsweep.open_trace(folder, sampler="s", dimension=2)
    assert (trace.warmup_sample_stats.steps_taken == np.arange(1, 31)).all()
    with StoredRun(Results(folder.parent).run_path(summary.run_id.values.flat[0])) as run:
        steps, values = read_series(run, "steps_taken")
    assert steps.tolist() == values.tolist() == [*range(1, 31), *range(32, 71, 2)]
    write_report(folder)
    assert [file.name for file in folder.glob("figures/monitors*.png")] == ["monitors.png"]


@pytest.mark.slow
def test_the_adaptive_example_learns_the_optimal_step_size(tmp_path):
    """Roberts, Gelman and Gilks give 2.38² / d for large d. At d = 10 it is a little more."""
    summary = sweep_file(ROOT / "config/examples/adaptive.yaml", tmp_path).squeeze()
    assert summary.trusted
    np.testing.assert_allclose(summary.monitored_step_size, 2.38**2 / 10, rtol=0.25)
