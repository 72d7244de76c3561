"""Compiled code against Python. A mean is held to 5 standard errors: 1 false alarm in a million."""

import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from loading import user_target
from scipy import stats
from support import sweep

import chainsweep
from chainsweep.compiler.record.ufuncs import FORMULAS
from chainsweep.experiment.grid import build_grid
from chainsweep.mcmc.protocols import Feature
from chainsweep.usercode.compiling.comparison import compared, log_rounding

OFFSETS = [-1e4, 1e4]


def orbit(x, turns, is_reordered=False):
    """The logistic map, which doubles a difference at each turn."""
    for _ in range(turns):
        x = 4 * x - 4 * x * x if is_reordered else 4 * x * (1 - x)
    return x


@given(st.floats(0.01, 0.49), st.integers(1, 200), st.sampled_from([0.0, 0.5, 0.999]))
def test_chaos_and_flipped_decisions_are_noise_but_hide_no_other_entry(x, turns, threshold):
    def side(is_reordered, last):
        def answer(x):
            end = orbit(x[0], turns, is_reordered)
            return np.array([end * (end > threshold), last])

        return answer

    x = np.array([x])
    assert compared(side(False, 1.0), side(True, 1.0), x, x).wrong is None
    assert compared(side(False, 1.0), side(True, 1.00001), x, x).wrong == 1


@given(st.floats(-1e4, 1e4), st.sampled_from([3e-5, -3e-5, 3e-4, -3e-4]))
def test_a_constant_moves_no_verdict_on_a_log_density(offset, error):
    sides = (lambda x: offset - x * x), (lambda x: offset + error - x * x)
    found = compared(*sides, np.ones(1), np.ones(1), log_rounding)
    assert (found.wrong is None) == (abs(error) < 1e-4)


@pytest.mark.parametrize("offset", OFFSETS)
def test_a_mismatch_names_the_point_the_values_and_the_line(write, monkeypatch, offset):
    tanh = FORMULAS["tanh"]
    monkeypatch.setitem(FORMULAS, "tanh", lambda x: tanh(x) * 1.001)
    source = """
        parameters = {"dose": {"lower": 0}}
        def effect(dose):
            if dose > 50:
                return 1.0
            saturated = np.tanh(dose)
            return saturated
        def log_density(dose, offset): return offset + effect(dose)
        def start(rng): return {"dose": 2.0}
    """
    target = user_target(Path(write("t.py", source)), {"offset": offset}, None)
    target = target.after(target.model.compare([]))
    _, point, python, compiled, line = parts_of(target.notice())
    assert float(python) - offset == pytest.approx(np.tanh(float(point)), abs=1e-5)
    assert float(compiled) - offset == pytest.approx(1.001 * np.tanh(float(point)), abs=1e-5)
    assert line.endswith("in `saturated = np.tanh(dose)` (t.py, line 6)")
    assert not target.offers(Feature.GRADIENT)


def parts_of(notice):
    return re.split(r"at dose = |, Python gives | and compiled code gives |; they", notice)


# The tracer's stand-ins are not NumPy's arrays, so only Python has this wall.
HIDDEN_WALL = """
    def log_density(x, offset, edge):
        if x.__class__.__name__ == "ndarray" and x[len(x) // 2] + x[1] > edge:
            return -np.inf
        return offset - x @ x / 2
"""


@pytest.mark.parametrize("offset", OFFSETS)
def test_a_wall_counts_only_if_a_chain_passes_it(write, offset):
    target = user_target(Path(write("t.py", HIDDEN_WALL)), {"offset": offset, "edge": 2}, 4)
    states = np.zeros((1000, 4))
    assert target.model.compare([np.full(4, 3.0)], states=states) is None
    states[777] = 1.5
    before, target = target, target.after(target.model.compare([np.full(4, 3.0)], states=states))
    assert before.notice() is None
    assert before.code != target.code
    assert "at x = [1.5, 1.5, 1.5, 1.5], Python gives -inf" in target.notice()
    assert "(t.py, line 3)" in target.notice()
    grad = np.empty(4)
    assert target.density().value_and_grad(np.full(4, 1.5), grad) == -np.inf
    assert target.density().value_and_grad(np.full(4, 0.5), grad) == offset - 0.5
    assert grad.tolist() == [-0.5] * 4


def test_a_wall_that_one_state_in_a_thousand_passes_is_found_with_no_hint(write):
    model = user_target(Path(write("t.py", HIDDEN_WALL)), {"offset": 0, "edge": 4.4}, 40).model
    states = np.random.default_rng(0).standard_normal((1000, 40)) * 0.99
    states[500, [1, 20]] = 2.3
    assert model.compare([], states=states).keeps_gradient


@pytest.mark.parametrize(("refused", "is_compiled"), [(1, True), (10, False)])
def test_a_librarys_refusal_counts_unless_it_is_rare(write, refused, is_compiled):
    source = """
        from scipy import stats
        def log_density(x):
            return stats.multivariate_normal.logpdf([0, 0], cov=np.diag([1, np.exp(x[0])]))
    """
    target = user_target(Path(write("t.py", source)), {}, 1)
    states = 30.0 * (np.arange(1000) < refused)[:, None]
    fallback = target.model.compare(states[:1], states=states)
    assert (fallback is None) == is_compiled
    assert is_compiled or target.after(fallback).offers(Feature.GRADIENT)


@pytest.mark.parametrize("offset", OFFSETS)
@pytest.mark.parametrize(
    ("term", "far"), [("stats.laplace.logpdf(x[0])", 800), ("stats.fisk.logsf(x[0] + 1, 5)", 1200)]
)
def test_pythons_loss_of_digits_far_out_costs_no_gradient(write, offset, term, far):
    source = f"from scipy import stats\ndef log_density(x, offset): return offset + {term}"
    target = user_target(Path(write("t.py", source)), {"offset": offset}, 1)
    assert target.model.compare([np.array([float(far)])]) is None


@pytest.mark.parametrize("offset", OFFSETS)
@pytest.mark.parametrize(("x", "is_compiled"), [(1e-310, True), (-100.0, True), (-5.0, False)])
def test_a_mismatch_where_only_a_stray_chain_goes_costs_no_gradient(write, offset, x, is_compiled):
    source = """
        def log_density(x, offset):
            if x.__class__.__name__ != "ndarray" and x[0] != 0 and x[0] < 1e-300:
                return np.nan
            return offset - x[0] ** 2
    """
    target = user_target(Path(write("t.py", source)), {"offset": offset}, 1)
    fallback = target.model.compare(states := np.array([[x]]), states=states)
    assert (fallback is None) == is_compiled
    assert is_compiled or not target.after(fallback).offers(Feature.GRADIENT)


@pytest.mark.slow
@pytest.mark.parametrize(("offset", "dimension", "edge"), [(1e4, 4, 0.0), (-1e4, 40, 3.0)])
def test_a_lost_wall_is_put_back_and_the_gradient_kept(write, tmp_path, offset, dimension, edge):
    target = {"name": write("t.py", HIDDEN_WALL), "offset": offset, "edge": edge}
    keys = {
        "dimension": dimension,
        "h": 0.5,
        "seeds": 2,
        "burn_in": 100,
        "draws": 4000,
        "start": -1,
    }
    summary = sweep(tmp_path, target=target, samplers="mala", record={"coordinates": "all"}, **keys)
    assert (summary.compiled == 0).all()
    x = chainsweep.open_trace(tmp_path / "results/trial", sampler="mala").posterior.x.values
    total = x[..., 1] + x[..., dimension // 2]
    assert total.max() <= edge
    exact = stats.truncnorm.mean(-np.inf, edge / 2**0.5, scale=2**0.5)
    assert abs(total.mean() - exact) < 5 * chainsweep.diagnostics.mcse_mean(total)


# A path of unit speed that bends towards the gradient, with its own test and a length that depends
# on where it goes. On a narrow density it is chaotic. In Numba, 2 ** -1 is 0.
CHAOTIC = """
    def transition(x, state, h, target, rng, power):
        u, y, start = rng.standard_normal(len(x)), x.copy(), target.log_density(x)
        for step in range(200):
            u = np.sin(u + 3 * h * target.grad_log_density(y))
            y = y + h * u / np.sqrt(np.sum(u * u))
            if step > 60 and (y - x) @ u < 0:
                break
        rise = (target.log_density(y) - start) * 2**power * 2.0**-power
        return (y if rise > -rng.exponential() else x.copy()), None
"""


@pytest.mark.slow
@pytest.mark.parametrize(("power", "is_compiled"), [(1, True), (-1, False)])
def test_a_chaotic_sampler_is_compiled_unless_it_is_miscompiled(write, power, is_compiled):
    sampler = {"name": write("s.py", CHAOTIC), "power": power}
    keys = {"target": "gaussian", "dimension": 30, "samplers": sampler, "h": 0.1}
    sampler, rng = build_grid(keys, Path()).setups[0].sampler, np.random.default_rng(0)
    for _ in range(60):
        x, spread = rng.standard_normal(30), np.full(30, rng.uniform(0.02, 0.2))
        if fallback := sampler.compare(x, 0.1, spread):
            sampler = sampler.after(fallback)
    assert (sampler.notice() is None) == is_compiled
    assert is_compiled or "in `rise = " in sampler.notice()
