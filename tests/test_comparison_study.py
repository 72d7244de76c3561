"""The comparison for a methods paper, run as a user would and held against independent truth."""

import re
import runpy
import shutil

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import ROOT, chainsweep
from typesetting import typeset

from chainsweep.store.summaries import read_summary

EXAMPLES = ROOT / "config/examples"
MODELS = ("bioassay", "schools")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("comparison")
    done = chainsweep("run", EXAMPLES / "comparison.yaml", "--workers", 0, cwd=folder)
    assert done.returncode == 0, done.stderr
    assert "was not checked" not in done.stdout + done.stderr
    return folder / "results/comparison"


@pytest.fixture(scope="module")
def summary(folder):
    return read_summary(folder).isel(h=0)


def reference(model):
    return pd.read_csv(EXAMPLES / f"{model}_reference.csv", index_col="name")


def problem(summary, target):
    """At the one dimension that it has."""
    part = summary.sel(target=target)
    return part.isel(dimension=(part.status != "absent").any(["sampler", "seed"])).squeeze()


def test_the_manual_shows_the_file():
    shown = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/comparing.md").read_text(), re.S)[0]
    assert shown in (EXAMPLES / "comparison.yaml").read_text()


def test_the_references_are_what_their_script_writes(tmp_path):
    for name in "write_references", *MODELS:
        shutil.copy(EXAMPLES / f"{name}.py", tmp_path)
    runpy.run_path(str(tmp_path / "write_references.py"))
    for model in MODELS:
        written = pd.read_csv(tmp_path / f"{model}_reference.csv", index_col="name")
        pd.testing.assert_frame_equal(written, reference(model), rtol=1e-4)


@pytest.mark.slow
def test_the_schools_reference_is_that_of_the_models_own_density():
    """Importance sampling, to five standard errors in each of 20 moments. False alarms: 1e-5."""
    rng, count = np.random.default_rng(0), 100_000
    laws = stats.norm(0, 5), stats.halfcauchy(scale=5), *[stats.norm()] * 8
    draws = np.column_stack([law.rvs(count, rng) for law in laws])
    density = runpy.run_path(str(EXAMPLES / "schools.py"))["log_density"]
    logs = np.array([density(mu, tau, np.array(z)) for mu, tau, *z in draws.tolist()])
    logs -= sum(law.logpdf(column) for law, column in zip(laws, draws.T, strict=True))
    weights = np.exp(logs - logs.max())[:, None]
    z = (draws - reference("schools")["mean"].values) / reference("schools")["sd"].values
    misses = weights * np.c_[z, z * z - 1]
    assert (abs(misses.mean(axis=0)) < 5 * misses.std(axis=0) / count**0.5).all()


@pytest.mark.slow
def test_every_run_spends_the_budget_and_no_more_than_a_step_over(summary):
    ran = summary.status != "absent"
    calls = (summary.density_calls + summary.gradient_calls).values[ran.values]
    budget = summary.budget.max().item()
    assert len(calls) == 4 * 7 * 4 and not (summary.status == "failed").any()
    assert (budget <= calls).all() and (calls < budget + 2 * 2**10).all()


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("sampler", ["tamed_mala", "nuts", "emcee_sampler"])
def test_exact_samplers_find_the_means_of_quadrature(summary, model, sampler):
    """Each of 36 means is allowed five standard errors. False alarms: under 1 in 1,000."""
    cell, truth = problem(summary, model).sel(sampler=sampler), reference(model)
    cell = cell.swap_dims(coordinate="coordinate_name")
    cell = cell.isel(
        coordinate_name=[[*cell.coordinate_name.values].index(at) for at in truth.index]
    )
    variance = np.maximum((cell.mcse**2).mean("seed"), cell.posterior_mean.var("seed", ddof=1))
    error = np.sqrt(variance / cell.sizes["seed"]).values
    assert (abs(cell.posterior_mean.mean("seed").values - truth["mean"]) < 5 * error).all()
    assert (error < 0.1 * truth["sd"]).all()


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS)
def test_the_last_error_is_the_one_that_the_estimates_and_the_reference_give(summary, model):
    cells, truth = problem(summary, model), reference(model)
    at = [[*cells.coordinate_name.values[0]].index(name) for name in truth.index]
    means, sds = (cells[name].values[..., at] for name in ("posterior_mean", "posterior_sd"))
    shift, spread = (means - truth["mean"].values) / truth["sd"].values, sds / truth["sd"].values
    errors = np.maximum(shift**2, (spread**2 + shift**2 - 1) ** 2 / 2).max(axis=-1)
    np.testing.assert_allclose(cells.final_squared_error, np.median(errors, axis=1), rtol=0.05)


@pytest.mark.slow
def test_gradients_beat_the_ensemble_in_ten_dimensions(summary):
    for target in "ill_conditioned_gaussian", "skew_normal", "schools":
        places = problem(summary, target).method_error_rank
        assert places.sel(method_name="emcee_sampler") == 4
    assert summary.overall_error_rank.notnull().all()
    assert summary.overall_rank.sel(method_name="mclmc").isnull()


@pytest.mark.slow
def test_the_answer_fits_a_screen_and_the_tables_fit_a_paper(folder, tmp_path):
    assert len((folder / "answer.txt").read_text().splitlines()) <= 45
    tables = [file.read_text() for file in sorted(folder.glob("tables/*.tex"))]
    complaints, text = typeset(tmp_path, tables)
    assert complaints == [] and "bioassay" in text
