"""Models with SciPy's solvers, by the user's route: their error is no fault, and hides none."""

from pathlib import Path

import numpy as np
import pytest
from loading import user_target
from scipy.integrate import odeint, quad, solve_ivp
from scipy.optimize import brentq, newton

import chainsweep
from chainsweep.compiler.record.ufuncs import FORMULAS
from chainsweep.usercode.compiling.solver_error import NoAnswer, sharpened_python

LOOSE = {
    "solve_ivp": "solve_ivp(lambda t, y: np.tanh(a * y), (0, 3), [1], 'RK23', rtol=0.1).y[0, -1]",
    "odeint": "odeint(lambda y, t: np.tanh(a * y), 1, [0, 3], rtol=0.01, atol=0.1)[1, 0]",
    "quad": "quad(lambda t: np.tanh(a + abs(t - 0.3) ** 0.5), 0, 3, epsabs=0.1)[0]",
    "brentq": "brentq(lambda z: z + 3 * np.tanh(z - a) - 1, -99, 99, xtol=0.5)",
    "fsolve": "fsolve(lambda z: z + 3 * np.tanh(z - a) - 1, 0, xtol=0.5)[0]",
}
MODEL = """
    from scipy.integrate import odeint, quad, solve_ivp
    from scipy.optimize import brentq, fsolve, root
    parameters = {{"a": {{"lower": 0}}}}
    def cooled(a): return solve_ivp(lambda t, y: -a * y**3, (0, 9), [9]).y[0, -1]
    def result(a): return {}
    def log_density(a): return -a - 30 * result(a)
    def monitor(a): return {{"result": result(a)}}
"""


def test_scipys_solvers_are_sharpened_for_a_while():
    def errors():
        decay = solve_ivp(lambda t, y: -y, (0, 1), [1], rtol=0.1).y[0, -1]
        again = odeint(lambda y, t: -y, 1, [0, 1], (), None, 0, 0, None, None, 0.1)[1, 0]
        roots = (
            brentq(lambda z: np.log(z) + 1, 0.01, 9, xtol=0.5),
            newton(lambda z: np.log(z) + 1, 0.2, tol=0.5),
        )
        area = quad(lambda t: 1.5 * t**0.5 / np.e, 0, 1, epsabs=0.1)[0]
        return abs(np.array([decay, again, *roots, area]) - 1 / np.e)

    with sharpened_python():
        assert errors().max() < 1e-9
    assert errors().min() > 1e-7


@pytest.mark.slow
def test_a_solve_that_would_not_end_is_cut_short():
    with pytest.raises(NoAnswer), sharpened_python():
        odeint(lambda y, t: [y[1], -1e20 * y[0]], [1, 0], [0, 1])


@pytest.mark.slow
@pytest.mark.parametrize("solver", LOOSE)
@pytest.mark.parametrize("error", [0.0, 1e-4])
def test_loose_tolerances_pass_but_a_smaller_fault_does_not(write, monkeypatch, solver, error):
    tanh = FORMULAS["tanh"]
    monkeypatch.setitem(FORMULAS, "tanh", lambda x: tanh(x) * (1 + error))
    model = user_target(Path(write("t.py", MODEL.format(LOOSE[solver]))), {}, None).model
    states = np.linspace(-1, 1, 9)[:, None]
    fallback = model.compare(states, states)
    assert (fallback and fallback.function) == ("log_density" if error else None)
    if not error:  # SciPy's own error is larger than that fault
        gaps = [
            model.answer("log_density", x) - model.function().density().log_density(x)
            for x in states
        ]
        assert np.abs(gaps).max() > 1e-3


@pytest.mark.slow
def test_a_chain_at_default_tolerances_is_right_up_to_where_the_solution_blows_up():
    """The mean is held to 5 standard errors, which is 1 false alarm in a million.

    Without the wall at a = 1 it would be off by more than 10 of them.
    """

    def log_density(x):
        end = solve_ivp(lambda t, y: x[0] * y * y, (0, 1), [1.0], t_eval=[0.5, 1]).y[0]
        return -((x[0] - 0.5) ** 2) - 0.01 * (np.log(end) @ [1, 1])

    def density(a):
        return np.exp(-((a - 0.5) ** 2)) * ((1 - a) * (1 - a / 2)) ** 0.01

    chains = chainsweep.sample(
        target=log_density, sampler="nuts", dimension=1, burn_in=300, draws=2000
    )
    draws = chains["posterior/x"].values[..., 0]
    mean = quad(lambda a: a * density(a), -9, 1)[0] / quad(density, -9, 1)[0]
    assert abs(draws.mean() - mean) < 5 * (error := chainsweep.diagnostics.mcse_mean(draws))
    assert abs(0.5 - mean) > 10 * error


@pytest.mark.slow
@pytest.mark.parametrize(
    "result",
    [
        "odeint(lambda y, t: -a * y, solve_ivp(lambda t, y: -y**3, (0, 9), [9]).y[:, -1], [0, 1])",
        "odeint(lambda y, t: [300 * a * y[1], -300 * y[0]], [1, 0], [0, 1, 2])",
        "np.array([[cooled(1.0) +\n            cooled(a)]])",
        "odeint(lambda y, t: -a * y, 1, [0, 1], printmessg=True)",
        "1e15 * odeint(lambda y, t: -a * y, 1e-15, [0, 1])",
        "a * odeint(lambda y, t: np.exp(-((t - 80) ** 2) * a), 0, [0, 99])",
        "fsolve(lambda z: z * z + a, 1)[None]",
        "root(lambda z: z * z + a, 1).x[None]",
    ],
    ids=["data", "gives up", "one helper", "a message", "tiny", "a pulse", "fsolve", "root"],
)
def test_what_scipy_gets_wrong_is_no_mismatch(write, result):
    source = MODEL.format(f"{result}[-1, 0]")
    model, states = user_target(Path(write("t.py", source)), {}, None).model, np.zeros((1, 1))
    assert model.compare(states) is None
    assert model.function().route == "tracer"
