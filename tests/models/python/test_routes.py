"""Every form of a model gives the same density and gradient on every route."""

import math
from pathlib import Path

import numpy as np
import pytest
from loading import python_model
from support import sweep

from chainsweep.errors import InputError
from chainsweep.models.python.loading import CONTRACT

# A term of 0 that keeps a function from each faster route.
ZEROS = {
    "tracer": "0",
    "numba": "0 * mu[int(0 * mu[0]) :][0]",
    "python": "0 * special.zeta(2 + sd)",
}
HEAD = "from scipy import special\n"
NAMED = HEAD + "parameters = {'sd': {'lower': 0}, 'mu': {'shape': 2}}\n"
VALUE = "-mu @ mu / 2 - rate * sd + ZERO"
OF_X = "    sd, mu = np.exp(x[0]), x[1:]\n"
FORMS = {
    "named": NAMED + f"def log_density(mu, sd, rate): return {VALUE}\n"
    "def grad_log_density(mu, rate, sd): return {'mu': ZERO - mu, 'sd': -1.0 * rate}\n"
    "def monitor(mu, sd): return {'ratio': mu[0] / sd + ZERO}\n",
    "named pair": NAMED + "def value_and_grad(mu, sd, rate):\n"
    f"    return {VALUE}, {{'mu': -mu, 'sd': -1.0 * rate}}\n",
    "pair": HEAD + f"def value_and_grad(x, rate):\n{OF_X}"
    f"    return {VALUE} + x[0], np.array([1 - rate * sd, -mu[0], -mu[1]])\n",
}
X = np.array([math.log(5), 1.0, 2.0])


def load(write, source, route="tracer", dimension=3):
    file = Path(write("t.py", source.replace("ZERO", ZEROS[route])))
    return python_model(file, {"rate": 3} if "rate" in source else {}, dimension)


@pytest.mark.parametrize(
    "route", ["tracer", pytest.param("numba", marks=pytest.mark.slow), "python"]
)
@pytest.mark.parametrize("form", FORMS)
def test_the_density_and_gradient_are_the_closed_form(write, form, route):
    model = load(write, FORMS[form], route)
    density, grad, alone = model.function().density(), np.zeros(3), np.zeros(3)
    assert model.compare([X]) is None
    assert model.function().route == route
    assert bool(model.function().obstacle) == (route == "python")
    assert density.log_density(X) == pytest.approx(-2.5 - 15 + X[0])
    assert density.value_and_grad(X, grad) == pytest.approx(-2.5 - 15 + X[0])
    density.gradient(X, alone)
    assert grad.tolist() == alone.tolist() == pytest.approx([1 - 15, -1, -2])
    if form == "named":
        density.monitor(X, recorded := np.zeros(4))
        assert recorded == pytest.approx([5, 1, 2, 0.2])


@pytest.mark.slow
def test_numba_is_given_each_constraint_in_its_shape(write):
    source = """
        parameters = {
            "L": {"shape": 3, "constraint": "correlation_cholesky"},
            "p": {"shape": (2, 3), "constraint": "simplex"},
            "out": {"lower": 1, "upper": 2},
        }
        def log_density(L, p, out, x=2.0): return L[2, int(out) :][0] + x * np.log(p[1, 0]) - out
    """
    model = load(write, source, dimension=None)
    x = np.random.default_rng(0).normal(size=model.dimension)
    assert model.function().route == "numba"
    density = model.function().density()
    assert density.log_density(x) == pytest.approx(model.answer("log_density", x)[0])


def test_a_value_with_its_gradient_takes_one_call(write, capsys):
    source = FORMS["pair"].replace(OF_X, OF_X + "    print(end='.')\n")
    density = load(write, source, "python").function().density()
    capsys.readouterr()
    density.value_and_grad(X, np.zeros(3))
    assert capsys.readouterr().out == "."


def test_a_pair_may_be_given_from_python_and_have_no_gradient_outside_its_support():
    def pair(x):
        return (-x[0], [-1.0]) if x[0] > 0 else (-np.inf, None)

    model = python_model(CONTRACT.gather({"value_and_grad": pair}), {}, 1)
    density, grad = model.function().density(), np.zeros(1)
    assert density.value_and_grad(-np.ones(1), grad) == -np.inf
    assert (density.value_and_grad(np.full(1, 2.0), grad), grad[0]) == (-2, -1)


@pytest.mark.parametrize(
    "line",
    ["def value_and_grad(f, y): return 0", "from scipy.optimize import rosen as value_and_grad"],
)
def test_beside_a_log_density_the_name_is_only_a_helpers(write, line):
    model = load(write, f"{line}\ndef log_density(x): return -x @ x")
    density = model.function().density()
    assert density.value_and_grad(X, grad := np.zeros(3)) == pytest.approx(-X @ X)
    assert grad == pytest.approx(-2 * X)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def value_and_grad(x): return -x @ x", "must give two things"),
        ("def value_and_grad(x): return -x @ x, x[:2]", "a gradient of 2 numbers where 3"),
        ("def value_and_grad(x): return -x, -x", "where one number was expected"),
        (FORMS["named pair"].replace("'sd': -1.0", "'s': -1.0"), "a dict with the keys sd, mu"),
        (FORMS["pair"] + "def grad_log_density(x): return x", "in place of grad_log_density"),
    ],
)
def test_a_pair_of_the_wrong_form_is_refused(write, source, message):
    with pytest.raises(InputError, match=message):
        load(write, source)


def test_a_wrong_gradient_in_a_pair_refuses_the_sweep(write, tmp_path):
    source = FORMS["named pair"].replace("ZERO", "0").replace("-1.0", "-1.1")
    with pytest.raises(InputError, match="along sd value_and_grad gives"):
        sweep(tmp_path, target={"name": write("t.py", source), "rate": 3}, samplers="mala", h=1)
