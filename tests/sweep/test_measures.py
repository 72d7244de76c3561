"""A paper's own measures: of error, of cost and of length. Each is held to a direct count."""

import numpy as np
import pytest
from kernels import build_run
from support import sweep

from chainsweep import open_trace
from chainsweep.errors import InputError
from chainsweep.report.comparison import BY_ERROR, MethodComparison
from chainsweep.report.tables.comparison import headline
from chainsweep.report.terminal import plain_answer
from chainsweep.report.view import View

PRECISION = np.array([0.5, 1, 4])
NORMAL = {"target": {"name": "gaussian", "precision": PRECISION.tolist()}, "dimension": 3}
NORMAL |= {"samplers": "rwm", "h": 1.0, "seeds": 2, "burn_in": 100}
GIBBS = """
import numpy as np

def {}(x, {}, target, rng, cost=0.25):
    {}
"""
STEP = "y = x.copy(); y[rng.integers(0, 3)] = rng.standard_normal(); target.charge(cost)"
STEPWISE = GIBBS.format("transition", "state, h", f"{STEP}; return y, state")
WHOLE = GIBBS.format(
    "sample",
    "burn_in, draws",
    "for _ in range(burn_in + draws): target.charge(cost)\n"
    "    return rng.standard_normal((draws, 3))",
)


@pytest.mark.parametrize("from_reference", [False, True])
@pytest.mark.parametrize(("of", "over"), [("means", "max"), ("squares", "mean"), ("both", "mean")])
def test_the_error_is_of_the_chosen_moments(tmp_path, of, over, from_reference):
    keys = NORMAL | {"draws": 1000, "error": {"of": of, "over": over}}
    if from_reference:
        rows = (f"x[{k}],0,{float(at**-0.5)}\n" for k, at in enumerate(PRECISION))
        (tmp_path / "truth.csv").write_text("name,mean,sd\n" + "".join(rows))
        keys["reference"] = "truth.csv"
    summary = sweep(tmp_path, **keys).squeeze()
    z = open_trace(tmp_path / "results/trial")["posterior/x"].values * PRECISION**0.5
    for draws in 200, 1000:
        means, squares = z[:, :draws].mean(1) ** 2, ((z[:, :draws] ** 2).mean(1) - 1) ** 2 / 2
        chosen = {"means": means, "squares": squares, "both": np.c_[means, squares]}[of]
        expected = getattr(chosen, over)(axis=1)
        np.testing.assert_allclose(summary.squared_error.sel(cost=draws), expected, rtol=1e-5)
    np.testing.assert_allclose(summary.final_squared_error, np.median(expected), rtol=1e-5)


def test_the_usual_error_leaves_the_names_of_runs_alone():
    errors = {}, {"error": {"of": "both", "over": "max"}}, {"error": {"over": "mean"}}
    usual, spelt, other = (build_run("gaussian", dimension=3, **keys) for keys in errors)
    assert usual.run_id == spelt.run_id != other.run_id
    assert usual.noise_key("chain") == other.noise_key("chain")


def test_a_target_has_its_own_lengths_and_costs_are_shown_in_the_budgets_unit(tmp_path):
    own = {"name": "gaussian", "label": "own", "budget": {"gradients": 6000}, "burn_in": 70}
    samplers = ["mala", {"name": "rwm", "burn_in": 30}]
    keys = NORMAL | {"target": ["gaussian", own], "samplers": samplers}
    summary = (whole := sweep(tmp_path, **keys, budget={"gradients": 100})).squeeze()
    calls = (summary.density_calls + summary.gradient_calls).transpose(..., "target")
    assert (calls == [200, 12_000]).all()
    assert summary.burn_in.transpose("sampler", ...).values.tolist() == [[100, 70], [30, 30]]

    table = headline(MethodComparison(View(whole)), BY_ERROR)
    best = summary.method_calls_to_low_error.sel(target="own")
    [(row, column)] = table.bold
    assert column == best.idxmin().item()
    assert table.display[column][row].split()[0] == f"{best.min().item() / 2:,.0f}"
    assert table.caption.startswith("The gradients")
    assert table.display["mala"][1] == "> 100"
    assert table.latex().count(r"\textbf") == 1
    assert best.min() in table.data["method_calls_to_low_error"].tolist()
    assert " calls" not in plain_answer(whole)

    with pytest.raises(InputError, match=r"target\[0\]: another target has a `budget`"):
        sweep(tmp_path, **keys)


def test_a_models_own_key_named_budget_stays_its_own(tmp_path):
    (tmp_path / "spend.py").write_text("def log_density(x, budget): return -(x @ x) / budget")
    summary = sweep(
        tmp_path, **NORMAL | {"target": [{"name": "spend.py", "budget": 2}], "draws": 50}
    )
    assert summary.budget.isnull().all()


@pytest.mark.slow
@pytest.mark.parametrize("code", [STEPWISE, WHOLE], ids=["stepwise", "whole"])
def test_a_budget_pays_for_as_many_steps_as_the_sampler_charges_for(tmp_path, code):
    (tmp_path / "own.py").write_text(code)
    keys = {"target": "gaussian", "dimension": 3, "seeds": 2, "burn_in": 40}
    samplers = {"name": "own.py", "cost": [0.1, 0.25, 2.5]}
    summary = sweep(tmp_path, **keys, samplers=samplers, budget={"calls": 1000}).squeeze()
    np.testing.assert_allclose(summary.density_calls, 1000, atol=2)
    np.testing.assert_allclose(summary.draws_made.mean("seed"), [10_000, 4000, 400], rtol=0.003)
    assert summary.mean_ess_per_call.notnull().all()


@pytest.mark.parametrize(
    ("keys", "message"),
    [({"cost": -1}, "a number of calls, from 0"), ({"preconditioned": "auto"}, "work of its own")],
)
def test_a_charge_that_cannot_be_right_is_refused(tmp_path, keys, message):
    (tmp_path / "own.py").write_text(STEPWISE)
    with pytest.raises(InputError, match=message):
        build_run("gaussian", {"name": str(tmp_path / "own.py"), **keys}, dimension=3)
