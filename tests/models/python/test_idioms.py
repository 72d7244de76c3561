"""Code as users write it. A mean is held to 5 standard errors: 1 false alarm in a million."""

from pathlib import Path

import numpy as np
import pytest
from loading import user_target
from support import sweep

import chainsweep
from chainsweep.errors import ChainError, InputError
from chainsweep.experiment.grid import build_grid
from chainsweep.mcmc.chain.start import start_of
from chainsweep.mcmc.protocols import Feature

pytestmark = pytest.mark.slow

MODEL = """
    class Model:
        def __init__(self):
            self.p, self.calls, self.scale = np.empty(2), 0, None
        def set(self, p):
            self.p[:] = p
            self.calls += 1
        def logp(self):
            return -0.5 * np.sum((self.p - 1) ** 2)
    model = Model()
    def log_density(x):
        model.set(x)
        return model.logp()
"""
# As Python gives it the law is a standard normal. Its index needs Numba, in which 2 ** -1 is 0.
WRONG_ONLY_AWAY = """
    def log_density(x, two, edge):
        if x[int(x[0] * 0) :][0] > edge:
            return -x[0] ** 2 * two**-1 - (x[0] - edge) * (1 - two * two**-1) * 50
        return -x[0] ** 2 / 2
"""


def load(write, source, dimension=2, **keys):
    return user_target(Path(write("t.py", source)), keys, dimension)


def mean_is(tree, value, power=1):
    x = tree.posterior.x.values[..., 0] ** power
    return abs(x.mean() - value) < 5 * chainsweep.diagnostics.mcse_mean(x)


def test_a_librarys_draw_is_not_the_users(write):
    source = "from pylab import *\nfrom tracemalloc import start\nlog_density = lambda x: -x @ x"
    target = load(write, source)
    assert target.user.functions() == ["log_density"]
    assert not target.offers(Feature.EXACT_DRAWS)


def test_a_model_object_may_be_set_and_then_asked(write, tmp_path):
    keys = {"samplers": "rwm", "dimension": 2, "h": 2, "seeds": 2, "burn_in": 100, "draws": 2000}
    summary = sweep(tmp_path, target=write("t.py", MODEL), **keys)
    assert (abs(summary.posterior_mean - 1) < 5 * summary.mcse).all()


@pytest.mark.parametrize(
    "source",
    [
        MODEL.replace("model.logp()", "model.logp() - 0.01 * model.calls"),
        MODEL.replace("self.p[:] = p", "self.p[:] = p if not self.calls else (self.p + p) / 2"),
        MODEL + "    def grad_log_density(x): return 1 - model.p",  # at the density's last point
    ],
)
def test_a_value_that_depends_on_earlier_calls_is_refused(write, source):
    with pytest.raises(InputError, match="two results for one input"):
        load(write, source)


def test_a_dependence_that_sets_in_late_fails_the_run(write, tmp_path):
    source = MODEL.replace("model.logp()", "model.logp() * (1 + (model.calls > 500))")
    source = source.replace("model.set(x)", "model.set(x[int(x[0] * 0) :])")  # so Python is called
    keys = {"samplers": "rwm", "dimension": 2, "h": 2, "seeds": 1, "burn_in": 0, "draws": 600}
    assert "earlier calls" in sweep(tmp_path, target=write("t.py", source), **keys).error.item()


def test_swept_keys_do_not_share_a_model_object(write):
    source = f"""{MODEL}
    def log_density(x, scale):
        model.scale = model.scale or scale
        return model.scale
    """
    keys = {"target": {"name": write("t.py", source), "scale": [1, 2]}, "dimension": 2}
    setups = build_grid(keys | {"samplers": "rwm", "h": 1}, Path()).setups
    assert [at.target.model.answer("log_density", np.zeros(2)) for at in setups] == [1, 2]


def test_a_matrix_of_one_entry_or_one_column_is_taken_compiled(write):
    source = """
        def log_density(x): return -0.5 * x.reshape(1, -1) @ x.reshape(-1, 1)
        def grad_log_density(x): return -x.reshape(-1, 1)
    """
    target, grad = load(write, source), np.empty(2)
    assert target.density().value_and_grad(np.array([1.0, 3.0]), grad) == -5
    assert grad.tolist() == [-1, -3]
    assert target.obstacle_to_compiling() is None


def test_the_reason_for_not_compiling_has_a_cause_and_a_line(write):
    source = "def log_density(x):\n import math\n return x[int(x[0]) :][0]"
    notice = load(write, source, 1).obstacle_to_compiling()
    assert "slower Python: t.py, line 4: " in notice


@pytest.mark.parametrize(
    ("expression", "explanation"),
    [
        ("np.linalg.cholesky(-np.eye(1))", "LinAlgError: Matrix is not positive definite"),
        ("1 / (len(x) - 2)", "ZeroDivisionError"),
        ("math.exp(1000)", "OverflowError"),
        ("math.log(-1)", "ValueError"),
        ("math.sqrt(-1)", "ValueError"),
        ("math.acos(2)", "ValueError"),
        ("math.lgamma(0)", "ValueError"),
        ("np.sum(0 * np.log(0 * x))", "invalid value encountered in multiply"),
    ],
)
def test_a_numerical_exception_is_a_nan_with_an_explanation(write, expression, explanation):
    target = load(write, f"import math\ndef log_density(x): return {expression}")
    assert np.isnan(target.model.answer("log_density", np.ones(2))).all()
    assert target.explain_nan(np.ones(2)).startswith(explanation)
    assert target.explain_nan(np.ones(2)).endswith("(t.py, line 3)")


def test_a_numerical_exception_in_compiled_code_is_rejected_and_counted(write):
    source = """
        def log_density(x):
            if x[0] > 1.5: raise ZeroDivisionError("too far")
            return -x[0] ** 2 / 2
    """
    keys = {"dimension": 1, "h": 4, "start": 0, "burn_in": 0, "draws": 3000}
    tree = chainsweep.sample(target=write("t.py", source), sampler="rwm", **keys)
    assert tree.attrs["nan_count"] > 0
    assert (
        "too far, in `raise ZeroDivisionError('too far')` (t.py, line 3)" in tree.attrs["nan_place"]
    )
    assert mean_is(tree, -0.13879)  # -phi(1.5) / Phi(1.5)


def test_a_start_that_is_nan_is_explained(write):
    file = write("t.py", "def log_density(x):\n import math\n return 1 / (len(x) - 1)")
    with pytest.raises(ChainError, match=r"not finite at the start \[ZeroDivisionError"):
        chainsweep.sample(target=file, sampler="rwm", dimension=1, h=1, start=0)


@pytest.mark.parametrize(
    "edge", [-10.0, 1.0], ids=["at the start", "in a tail that it repels from"]
)
def test_one_chain_gives_what_python_would(write, capsys, edge):
    target = {"name": write("t.py", WRONG_ONLY_AWAY), "two": 2, "edge": edge}
    keys = {"dimension": 1, "h": 4, "start": 0, "burn_in": 0, "draws": 4000}
    tree = chainsweep.sample(target=target, sampler="rwm", **keys)
    assert not tree.attrs["compiled"]
    assert mean_is(tree, 0)
    assert capsys.readouterr().err.count("and compiled code gives") == 1


@pytest.mark.parametrize("vetted", [True, False], ids=["found by the driver", "by a worker"])
def test_a_sweep_keeps_no_run_of_code_that_compiles_wrongly(write, tmp_path, monkeypatch, vetted):
    if not vetted:
        monkeypatch.setattr("chainsweep.sweep.vetting.targets_to_check", lambda grid: [])
    target = {"name": write("t.py", WRONG_ONLY_AWAY), "two": 2, "edge": 1.0}
    keys = {"dimension": 1, "h": 4, "start": 0, "seeds": 2, "burn_in": 0, "draws": 4000}
    summary = sweep(tmp_path, target=target, samplers="rwm", **keys)
    assert (summary.compiled == 0).all()
    assert (abs(summary.posterior_mean) < 5 * summary.mcse).all()


@pytest.mark.parametrize("name", ["grad_log_density", "monitor", "criterion"])
def test_every_function_of_a_target_is_compared(write, name):
    value = "-x * (two**-1 if x[int(x[0] * 0) :][0] > 5 else 0.5)" + "[0] < -1" * (
        name == "criterion"
    )
    value = value.replace("-x *", "(-x *").replace("0.5)", "0.5))")
    source = f"def log_density(x): return -x @ x / 4\ndef {name}(x, two): return {value}"
    target = load(write, source, two=2)
    assert target.obstacle_to_compiling() is None
    target = target.after(target.model.compare([np.full(2, 6.0)]))
    assert target.obstacle_to_compiling().startswith(f"{name} of t.py is not compiled")


def test_a_sampler_is_compared_at_its_own_states(write):
    source = """
        def propose(x, h, target, rng, two):
            y = x + h * rng.standard_normal(len(x))
            return y, (two**-1 - 0.5) * 2 * (y[0] - x[0]) if x[0] < -1 else 0.0
    """
    keys = {"dimension": 1, "h": 2, "start": 0, "burn_in": 0, "draws": 4000}
    sampler = {"name": write("s.py", source), "two": 2}
    tree = chainsweep.sample(target="gaussian", sampler=sampler, **keys)
    assert not tree.attrs["compiled"]
    assert mean_is(tree, 0)


@pytest.mark.parametrize(
    ("lower", "upper"),
    [([-5, 0], [0.5, 10]), ([10, 10], [50, 50]), ([1000, 0], [2000, 1]), ([0, -1], [0.1, 0])],
)
def test_default_starts_differ_and_lie_in_a_box(lower, upper):
    def box(x):
        return 0.0 if all(a <= v <= b for a, v, b in zip(lower, x, upper, strict=True)) else -np.inf

    def starts(log_density):
        keys = {"target": log_density, "samplers": "rwm", "dimension": 2, "h": 1, "seeds": 8}
        grid = build_grid(keys, Path())
        return [tuple(start_of(grid.run(0, seed))) for seed in range(8)]

    inside, free = starts(box), starts(lambda x: len({0}) - 1.0)
    assert len(set(inside)) == 8
    assert not any(map(box, inside))
    assert all(new == old for new, old in zip(inside, free, strict=True) if box(old) == 0)


def test_a_librarys_complaint_of_the_tracers_stand_ins_is_not_quoted(write):
    source = """
        from scipy.optimize import fminbound
        def log_density(x): return -fminbound(lambda u: (u - x[0]) ** 2, -99, 99) ** 2
    """
    notice = load(write, source, 1).notice()
    assert "t.py, line 3" in notice and "ValueError" not in notice
