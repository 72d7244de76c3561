"""A sound sampler fails its check less than once in 10,000 seeds."""

import pytest
from support import write_experiment

from chainsweep.experiment.load import load_experiment
from chainsweep.pipeline.commands.check import check_experiment, readable_time

pytestmark = pytest.mark.slow  # each case compiles a loop of its own

MALA = """
import numpy as np
def propose(x, h, target, rng, weight):
    z = rng.standard_normal(len(x))
    y = x + h / 2 * target.grad_log_density(x) + np.sqrt(h) * z
    back = x - y - h / 2 * target.grad_log_density(y)
    return y, weight * 0.5 * (np.sum(z * z) - np.sum(back * back) / h)
"""
# The import inside each function keeps Numba from compiling these, which would only take time.
TARGET = """
import numpy as np
def log_density(x):
    import math
    return {}
def grad_log_density(x):
    import math
    return {}
"""


def check(folder, **keys):
    lines = []
    passed = check_experiment(load_experiment(write_experiment(folder, **keys)), lines.append)
    return passed, "\n".join(lines)


@pytest.mark.parametrize(("weight", "h"), [(1.0, 0.5), (0.0, 1e-4), (-1.0, 0.5)])
def test_a_missing_or_reversed_proposal_ratio_is_caught(tmp_path, weight, h):
    (tmp_path / "s.py").write_text(MALA)
    sampler = {"name": "s.py", "weight": weight}
    passed, said = check(tmp_path, target="gaussian", samplers=sampler, dimension=5, h=h)
    assert passed == (weight == 1)
    assert ("proposal ratio" in said) != passed
    assert {file.name for file in tmp_path.iterdir()} == {"s.py", "trial.yaml"}


def test_a_target_without_draws_is_walked_and_its_start_is_tried(tmp_path):
    (tmp_path / "t.py").write_text(TARGET.format("np.log(x).sum() - x.sum()", "1 / x - 1"))
    keys = {"target": "t.py", "samplers": "mala", "dimension": 2, "h": "auto"}
    passed, said = check(tmp_path, start=1, **keys)
    assert passed
    assert "a random walk on t.py" in said
    assert "a step, compiled" in said
    assert "all 4 runs will take about" in said
    passed, said = check(tmp_path, start=-1, **keys)
    assert not passed
    assert "not finite at the start" in said


def test_a_wrong_draw_is_caught(tmp_path):
    draw = "def draw(dimension, rng): return 2 * rng.standard_normal(dimension)"
    (tmp_path / "t.py").write_text(TARGET.format("-0.5 * x @ x", "-x") + draw)
    passed, said = check(tmp_path, target="t.py", samplers="mala", dimension=2, h=1)
    assert not passed
    assert "Does draw match" in said


@pytest.mark.parametrize(
    ("target", "dimension", "samplers"),
    [
        ("lasso", 7, ["gibbs", "mixture_gibbs", "proximal_mala", "myula", "imh", "rejection"]),
        ("inverse_problem", 100, ["rwm", "mala", "pcn", "ei_mala"]),
        ("cauchy", 3, ["barker", {"name": "hmc", "preconditioned": "auto"}]),
    ],
)
def test_built_in_samplers_pass(tmp_path, target, dimension, samplers):
    passed, said = check(tmp_path, target=target, samplers=samplers, dimension=dimension, h=0.1)
    assert passed, said
    assert ("biased  invariance of myula" in said) == (target == "lasso")


def test_another_librarys_sampler_is_checked_for_its_seeding(tmp_path):
    code = "def sample(x, burn_in, draws, target, rng): return rng.normal(size=(draws, len(x)))"
    (tmp_path / "s.py").write_text(code)
    _, said = check(tmp_path, target="gaussian", samplers="s.py", dimension=2)
    assert "seeding of s at" in said and "invariance" not in said


def test_times_read_well():
    times = [2.34e-8, 1.5e-6, 0.25, 90, 1.1e7]
    assert list(map(readable_time, times)) == ["23 ns", "1.5 µs", "250 ms", "1.5 min", "130 days"]
