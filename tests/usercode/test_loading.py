"""What is refused when a file is read, and what a run's name depends on. Nothing is compiled."""

import os
import pickle
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from loading import user_target

from chainsweep.errors import ChainError, InputError
from chainsweep.experiment.grid import build_grid
from chainsweep.models.python.loading import CONTRACT
from chainsweep.usercode.compiling import numba_route as compiling
from chainsweep.usercode.loading import loader

NORMAL = "def log_density(x): return -0.5 * x @ x\n"
WALK = "def propose(x, h, target, rng): return x + h * rng.standard_normal(len(x)), 0.0\n"


@pytest.fixture(autouse=True)
def planning_never_compiles(monkeypatch):
    monkeypatch.setattr(compiling, "_call_class", lambda *_: pytest.fail("it compiled"))


def plan(target="gaussian", sampler="rwm", **keys):
    keys = {"target": target, "samplers": sampler, "dimension": 3, "h": 1} | keys
    return build_grid({key: value for key, value in keys.items() if value is not None}, Path())


def run_id(*parts, **keys):
    return plan(*parts, **keys).run(0, 0).run_id


def log_density_at_ones(target):
    return target.user.function("log_density", 3)(np.ones(3))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def log_density(x:\n", r"SyntaxError.*t\.py, line 2"),
        ("import nowhere_to_be_found\n", r"nowhere_to_be_found.*t\.py, line 2"),
        ("raise SystemExit(3)", "SystemExit"),
        ("def logp(x): return 0.0", r"must define log_density\(x\)"),
        ("def log_density(): return 0.0", r"log_density must be a function that begins \(x\)"),
        ("def log_density(x, scale): return 0.0", "scale: this key is required"),
        ("def log_density(x): return -x * x", r"log_density of t.py gave .* shape \(3,\)"),
        ("def log_density(x): pass", "log_density of t.py gave None"),
        ("def log_density(x): return 1j", "log_density of t.py gave 1j"),
        (NORMAL + "def grad_log_density(x): return x[:2]", r"grad_log_density.*\(2,\).*\(3,\)"),
        (NORMAL + "def grad_log_density(x): return 1.0", "grad_log_density of t.py gave 1.0"),
        (NORMAL + "def start(dimension, rng): return np.ones(7)", "start of t.py gave"),
        (NORMAL + "def precision(dimension): return -1.0", "precision of t.py must be"),
        (NORMAL + "def precision(dimension): return np.tri(3)", "symmetric"),
        (NORMAL + "def monitor(x): return {'lp': 1.0}", "'lp' is taken"),
        (NORMAL + "log_concave = 'yes'", "True or False"),
        (NORMAL + "dimension = 5", "dimension is 3, but"),
        ("def log_density(x):\n x *= 2\n return 0.0", "log_density of t.py writes into x"),
        ("def log_density(x): return np.random.rand()", "global generator np.random.rand"),
        ("from random import random as u\ndef log_density(x): return u()", "global generator u"),
        ("R = np.random.default_rng(0)\ndef log_density(x): return R.random()", "generator R"),
        ("def log_density(x): return np.random.default_rng().random()", "two results"),
        (
            "from scipy import stats\ndef log_density(x): return 0 * stats.norm.rvs()",
            "global np.random",
        ),
        ("Y = np.random.rand(3)\ndef log_density(x): return x @ Y", "each time it is loaded"),
        ("n = 0\ndef log_density(x):\n global n\n n += 1\n return 0.0", "global variable n"),
        ("L = []\ndef log_density(x):\n if x[0] > 9: L.append(1)\n return 0.0", "L.append"),
        ("D = {0: 0}\ndef log_density(x):\n D[0] += 1\n return 0.0", "changes a global variable"),
        ("A = np.ones(1)\ndef log_density(x):\n A[0] += 1\n return 0.0", "a global array"),
    ],
)
def test_a_bad_target_is_refused_by_name(write, source, message):
    with pytest.raises(InputError, match=message):
        plan(write("t.py", source))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def step(x): pass", "either propose"),
        ("def propose(x, h, rng): pass", r"begins \(x, h, target, rng\)"),
        ("def propose(x, h, target, rng): return x + h", "propose of s.py gave .* tuple of 2"),
        ("def propose(x, h, target, rng):\n x += h\n return x, 0.0", "writes into x"),
        ("def propose(x, h, target, rng): return x + np.random.randn(3), 0", "np.random.randn"),
        (WALK + "best_acceptance = 23.4", "between 0 and 1"),
        (
            "def init(x, h, target, rng): return 0\n"
            "def transition(x, state, h, target, rng): return x, state",
            "init of s.py must give a tuple of arrays",
        ),
        (
            "def init(x, h, target, rng): return (np.zeros(1, int),)\n"
            "def transition(x, state, h, target, rng): return x, (state[0] + 0.5,)",
            "transition of s.py gave .*float64 where .*int64",
        ),
    ],
)
def test_a_bad_sampler_is_refused_by_name(write, source, message):
    with pytest.raises(InputError, match=message):
        plan(sampler=write("s.py", source))


def test_what_a_sampler_needs_is_read_from_its_code(write):
    target, walk = write("t.py", NORMAL), write("walk.py", WALK)
    write("forces.py", "def push(x, target): return target.grad_log_density(x)")
    pushed = "from forces import push\ndef propose(x, h, target, rng): return push(x, target), 0"
    pushed = write("pushed.py", pushed)
    assert [group.step for group in plan(sampler=pushed, h=[1, 2]).cells] == [None]
    assert [group.step for group in plan(target, walk, h=[1, 2]).cells] == [1, 2]
    untraceable = "parameters = {'a': {'shape': 3}}\ndef log_density(a): return a[int(a[0]) :][0]"
    with pytest.raises(InputError, match=r"pushed\.py needs a gradient, which t\.py lacks"):
        plan(write("u/t.py", untraceable), pushed)
    with pytest.raises(InputError, match="best acceptance"):
        plan(target, walk, h="auto")


def test_keys_reach_the_functions_that_name_them(write):
    file = write("t.py", "def log_density(x, dimension, n, *, rate=2): return dimension * n * rate")
    assert log_density_at_ones(user_target(Path(file), {"n": 5}, 3)) == 30
    assert log_density_at_ones(user_target(Path(file), {"n": 5, "rate": "1/4"}, 3)) == 3.75
    assert type(user_target(Path(file), {"n": 5}, 3).user.keys["n"]) is int
    with pytest.raises(InputError, match="unknown key 'rte'; did you mean 'rate'"):
        plan({"name": file, "n": 1, "rte": 1})
    with pytest.raises(InputError, match="did you mean 'label'"):
        plan(sampler={"name": write("s.py", WALK), "lable": "a"})


@given(st.integers(-(2**40), 2**40))
def test_a_whole_number_is_one_setting_however_it_is_written(number):
    def settings(value):
        return repr(
            user_target(CONTRACT.gather({"name": lambda x, a: 0.0}), {"a": value}, 1).settings
        )

    assert settings(number) == settings(float(number)) == settings(f"{2 * number}/2")
    assert settings(number) != settings(number + 1)


def test_the_file_may_fix_the_dimension(write):
    sized = write("sized.py", NORMAL + "def dimension(n): return 2 * n")
    assert plan({"name": sized, "n": [2, 3]}, dimension=None).axes["dimension"] == [4, 6]
    with pytest.raises(InputError, match="dimension: this key is required"):
        plan(write("t.py", NORMAL), dimension=None)


def project(write, tmp_path):
    write("a/pack/__init__.py", "from . import inner")
    write("a/pack/inner.py", "SHIFT = 1")
    write("a/late.py", "SHIFT = 1")
    write("a/far/away.py", "SHIFT = 1")
    write("a/unused.py", "SHIFT = 1")
    for name in ("early", "cached"):
        (tmp_path / f"a/{name}.txt").write_text("1")
    source = """
        import functools, sys
        sys.path.append("far")
        import away, pack
        EARLY = np.loadtxt("early.txt")

        @functools.cache
        def cached(): return np.loadtxt("cached.txt")

        def log_density(x):
            if x[0] < 1:
                return cached()
            import late
            return late.SHIFT + pack.inner.SHIFT + away.SHIFT + EARLY + cached()
    """
    return write("a/t.py", source)


@pytest.mark.parametrize(
    "edited", ["pack/inner.py", "late.py", "far/away.py", "early.txt", "cached.txt"]
)
def test_an_edit_is_seen_whatever_the_files_times(write, tmp_path, edited):
    target, file = project(write, tmp_path), tmp_path / "a" / edited
    before, times = run_id(target), file.stat()
    assert run_id(target) == before
    file.write_text(file.read_text().replace("1", "2"))
    os.utime(file, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert run_id(target) != before
    assert log_density_at_ones(plan(target).setups[0].target) == 6


def test_only_contents_count_and_nothing_is_left_behind(write, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    before, path = run_id(project(write, tmp_path)), list(sys.path)
    write("a/unused.py", "SHIFT = 2")
    shutil.move(tmp_path / "a", tmp_path / "b")
    assert run_id(str((tmp_path / "b/t.py").rename(tmp_path / "b/renamed.py"))) == before
    assert not list(tmp_path.rglob("__pycache__"))
    assert sys.path == path


def test_names_never_collide(write):
    source = "import json, numpy\ndef log_density(x): return json.VALUE * numpy.sum(x)"
    for folder, value in ("a", 1), ("b", 2):
        write(f"{folder}/json.py", f"VALUE = {value}")
        file = write(f"{folder}/{'numpy' if folder == 'a' else 't'}.py", source)
        assert log_density_at_ones(plan(file).setups[0].target) == 3 * value
    assert hasattr(sys.modules["json"], "dumps")


def test_seeded_data_and_a_function_that_sometimes_raises_are_not_refused(write):
    source = """
        np.random.seed(0)
        mean = np.random.rand(3) + np.random.default_rng(0).random(3)
        def log_density(x, a): return float(x @ mean) / a
    """
    assert len(plan({"name": write("t.py", source), "a": [0, 1]}).setups) == 2


def test_a_worker_never_runs_code_that_was_not_hashed(write, monkeypatch):
    parcel = pickle.dumps(plan(write("t.py", NORMAL)).setups[0].target)
    monkeypatch.setattr(loader, "_latest", {})
    assert log_density_at_ones(pickle.loads(parcel)) == -1.5
    write("t.py", NORMAL.replace("0.5", "0.7"))
    assert log_density_at_ones(pickle.loads(parcel)) == -1.5
    loader._latest.clear()
    with pytest.raises(ChainError, match=r"t\.py, or a module that it imports, changed"):
        log_density_at_ones(pickle.loads(parcel))
