"""After one fit: new data, the pointwise log likelihood and LOO, against closed forms and ArviZ."""

import tracemalloc

import arviz
import numpy as np
import pytest
from scipy import stats
from studying import NORMAL
from support import sweep, write_experiment

import chainsweep
from chainsweep.diagnostics import loo
from chainsweep.experiment import grid

Y = np.random.default_rng(0).normal(1.5, 1, 12)
SCALED = NORMAL.replace("log_density(mu, y)", "log_density(mu, y, scale)")
SCALED = SCALED.replace("-0.5 * mu**2", "-0.5 * (mu / scale) ** 2")


def exact_loo(y, scale):
    variance = 1 / (len(y) - 1 + scale**-2)
    return stats.norm.logpdf(y, variance * (y.sum() - y), np.sqrt(1 + variance))


@pytest.fixture
def keys(tmp_path, write):
    np.savetxt(tmp_path / "y.csv", Y, header="y", comments="")
    target = {"name": write("model.py", SCALED), "data": str(tmp_path / "y.csv"), "n": len(Y)}
    return {"target": target | {"scale": 1}, "samplers": "nuts", "burn_in": 200, "draws": 2000}


def test_models_are_compared_by_loo_and_checked_against_their_data(command, tmp_path, keys):
    keys["target"]["scale"] = [0.1, 3]
    write_experiment(tmp_path, **keys)
    said = " ".join(command("run", "trial.yaml", "--workers=0").split())
    assert "By LOO, scale = 3 is ahead of scale = 0.1" in said
    assert "the real mean of y is higher than in almost all new data from scale = 0.1" in said
    folder = tmp_path / "results/trial"
    assert (folder / "figures/predictive_check.png").exists() and (
        folder / "tables/loo.tex"
    ).exists()

    found, exact = chainsweep.open_summary(folder).squeeze(), [exact_loo(Y, at) for at in (0.1, 3)]
    np.testing.assert_allclose(found.elpd_loo, np.sum(exact, 1), atol=0.1)
    np.testing.assert_allclose(found.elpd_loo_se, np.std(exact, 1) * np.sqrt(12), atol=0.05)
    gaps = np.subtract(*exact)
    np.testing.assert_allclose(found.elpd_difference, [gaps.sum(), 0], atol=0.15)
    np.testing.assert_allclose(found.elpd_difference_se, [gaps.std() * np.sqrt(12), 0], atol=0.05)
    assert (found.pareto_k < 0.5).all() and not found.high_pareto_k.any()

    trace = chainsweep.open_trace(folder, scale=3)
    mu = trace["posterior"]["mu"].values[..., None]
    np.testing.assert_allclose(trace["log_likelihood"]["y"], stats.norm.logpdf(Y, mu))
    np.testing.assert_allclose(trace["observed_data"]["y"], Y)
    errors = (trace["posterior_predictive"]["y"].values - mu).ravel()
    assert stats.kstest(errors, "norm").pvalue > 0.001
    theirs = arviz.loo(trace if arviz.__version__ >= "1" else arviz.from_datatree(trace))
    assert found.elpd_loo[1] == pytest.approx(
        getattr(theirs, "elpd", None) or theirs.elpd_loo, abs=1e-3
    )
    assert chainsweep.open_trace(folder, scale=3, seed=2)["log_likelihood"]["chain"] == [2]

    assert "0 files" in command("gc")
    for file in tmp_path.glob("results/runs/*/*"):
        if b"log_likelihood" in file.read_bytes():
            file.unlink()
    assert "0 runs to do" in command("sample", "trial.yaml", "--workers=0")
    assert chainsweep.open_trace(folder, scale=3).equals(trace)


def test_an_outlier_is_flagged_and_other_data_are_not_compared(tmp_path, keys):
    np.savetxt(tmp_path / "far.csv", [0, 40], header="y", comments="")
    np.savetxt(tmp_path / "log.csv", np.log(Y + 9), header="y", comments="")
    own = keys.pop("target")
    targets = [own | {"data": f"{at}.csv", "label": at} for at in ("y", "log", "far")]
    targets[2]["n"] = 2
    found = sweep(tmp_path, target=targets, **keys).squeeze()
    assert found.high_pareto_k.values.tolist() == [0, 0, 2] and found.pareto_k[2] > 0.7
    assert len({*found.loo_data.values}) == 3 and not found.elpd_difference.any()


def test_past_the_limit_a_trace_keeps_spaced_draws_and_loo_streams(tmp_path, keys, monkeypatch):
    monkeypatch.setattr(grid, "PREDICTED", (1200, 1200))
    found, trace = sweep(tmp_path, **keys), chainsweep.open_trace(tmp_path / "results/trial")
    terms = trace["log_likelihood"]["y"]
    assert terms.shape == (4, 25, 12) and found.loo_draws.item() == 4000
    mu = trace["posterior"]["mu"].sel(draw=terms.draw).values[..., None]
    np.testing.assert_allclose(terms, stats.norm.logpdf(Y, mu))
    assert found.elpd_loo.item() == pytest.approx(exact_loo(Y, 1).sum(), abs=0.1)


def test_loo_of_many_observations_holds_few_of_them_at_once(monkeypatch):
    rng = np.random.default_rng(0)
    y, count = np.r_[rng.normal(size=39_999), 250], 40_000
    mus = rng.normal(y.sum() / (count + 1), (count + 1) ** -0.5, 500)
    loo.leave_one_out(lambda: rng.normal(size=(50, 2)), 50, 2, 1)  # which imports ArviZ
    monkeypatch.setattr(loo, "MOST_ENTRIES", 2**15)
    tracemalloc.start()
    found = loo.leave_one_out(lambda: (-0.5 * (y - mu) ** 2 for mu in mus), len(mus), count, 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    exact = exact_loo(y, 1) + 0.5 * np.log(2 * np.pi)
    assert peak < 8 * count * len(mus) / 20 and np.isfinite(found.pareto_k[-1])
    assert found.elpd.sum() == pytest.approx(exact.sum(), abs=0.5)


@pytest.mark.parametrize(
    "helper",
    [
        "def draw_data(n):\n    return np.random.normal(size=n)",
        "def draw_data(rng, size):\n    return rng.normal(size=size)",
    ],
)
def test_a_helper_of_the_same_name_and_a_key_called_level_still_work(tmp_path, write, helper):
    source = f"{helper}\ndef log_density(x, level, power):\n    return -level * power * x @ x"
    target = {"name": write("model.py", source), "level": [1, 2], "power": [1]}
    found = sweep(tmp_path, target=target, samplers="nuts", dimension=1, burn_in=200, draws=500)
    assert found.trusted.all() and "elpd_loo" not in found


def test_sample_gives_the_groups_unless_told_not_to(keys):
    assert chainsweep.sample(**keys)["posterior_predictive"]["y"].shape == (1, 2000, 12)
    assert set(chainsweep.sample(**keys, predictive=False)) == {"posterior", "sample_stats"}


def test_another_models_file_as_simulator_never_lends_its_likelihood(tmp_path, keys, write):
    other = write("other.py", NORMAL.replace("return -0.5 * (y - mu) ** 2", "return -(y**2)"))
    keys["target"]["simulator"] = other
    assert sweep(tmp_path, **keys).elpd_loo.item() == pytest.approx(exact_loo(Y, 1).sum(), abs=0.1)
    write("model.py", SCALED.split("def draw_prior")[0])
    assert "elpd_loo" not in sweep(tmp_path, **keys)
