"""Named parameters from the file to ArviZ. Means are held to 5 standard errors (1 in 100,000)."""

import json
import re
from pathlib import Path

import arviz
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from support import run_files, sweep

import chainsweep
from chainsweep.errors import InputError
from chainsweep.experiment.grid import build_grid
from chainsweep.mcmc.chain.start import start_of
from chainsweep.models.python import routes
from chainsweep.report.build import write_report
from chainsweep.store import runs

pytestmark = pytest.mark.slow

# Every marginal is known: the correlation of a uniform 2 by 2 matrix is uniform on (-1, 1).
KNOWN = """
    from scipy import stats

    def parameters(counts):
        return {
            "x": {"shape": (2, 3)},
            "rate": {"lower": 0},
            "shares": {"shape": len(counts), "constraint": "simplex"},
            "cuts": {"shape": 2, "constraint": "ordered", "lower": 0, "upper": 1},
            "L": {"shape": 2, "constraint": "correlation_cholesky"},
        }

    def log_density(x, rate, shares, cuts, L, counts):
        normal = stats.norm.logpdf(x, np.arange(6).reshape(2, 3)).sum()
        return normal + stats.gamma.logpdf(rate, 3) + counts @ np.log(shares)

    def monitor(L, rate):
        return {"correlation": L @ L.T, "twice": 2 * rate}

    def criterion(rate):
        return rate < 3
"""
MEANS = {"x[1, 0]": 3, "rate": 3, "shares[0]": 0.2, "shares[2]": 0.5, "cuts[0]": 1 / 3}
MEANS |= {"L[1, 0]": 0, "L[1, 1]": np.pi / 4, "correlation[0, 1]": 0, "twice": 6}
SCALE = """
    parameters = {"mu": {"shape": 2}, "sigma": {"lower": 0}}
    def log_density(mu, sigma):
        return -mu @ mu / 2 - sigma
"""
SHORT = {"burn_in": 300, "draws": 2000}


@pytest.fixture
def known(write, tmp_path):
    (tmp_path / "d.json").write_text(json.dumps({"counts": [1, 2, 4], "unused": [[1], [2, 3]]}))
    return {"name": write("t.py", KNOWN), "data": str(tmp_path / "d.json")}


def grid_of(file, **keys):
    return build_grid({"target": file, "samplers": "nuts"} | keys, Path())


def test_results_are_in_the_users_names_and_units(known, tmp_path):
    keys = {"seeds": 2, "criteria": {"name": "user", "window": 2}, **SHORT}
    summary = sweep(tmp_path, target=known, samplers="nuts", **keys).squeeze()
    assert summary.trusted, summary.trust_reason.item()
    found = summary.swap_dims(coordinate="coordinate_name").sel(coordinate_name=list(MEANS))
    assert (abs(found.posterior_mean - list(MEANS.values())) < 5 * found.mcse).all()
    assert summary.violation_rate.mean() == pytest.approx(8.5 * np.exp(-3), abs=0.05)

    posterior = chainsweep.open_trace(tmp_path / "results/trial").posterior
    shapes = {"x": (2, 3), "rate": (), "shares": (3,), "cuts": (2,), "L": (2, 2)}
    shapes |= {"correlation": (2, 2), "twice": ()}
    assert {name: posterior[name].shape[2:] for name in posterior.data_vars} == shapes
    assert posterior.shares.sum("shares_dim_0").values == pytest.approx(1)
    assert set(MEANS) <= set(arviz.summary(posterior.to_dataset(), kind="stats").index)
    alone = chainsweep.sample(target=known, sampler="nuts", seed=1, **SHORT).posterior
    xr.testing.assert_equal(alone.to_dataset(), posterior.to_dataset().sel(chain=[1]))
    with zarr.storage.ZipStore(run_files(tmp_path / "results")[0]) as store:
        raw = xr.open_zarr(store, group="posterior").load()
    assert all((raw[name] == posterior[name].sel(chain=raw.chain)).all() for name in shapes)

    write_report(tmp_path / "results/trial")
    table = pd.read_csv(tmp_path / "results/trial/tables/estimates.csv", index_col="name")
    assert table.posterior_mean["rate"] == pytest.approx(posterior.rate.mean().item())
    assert (tmp_path / "results/trial/figures/marginals.png").is_file()


def test_what_is_recorded_in_part_or_not_at_all_keeps_its_name(write, tmp_path):
    source = """
        parameters = {"theta": {"shape": 9}, "wide": {"shape": 2}}
        def log_density(theta, wide):
            return -theta @ theta / 2 - wide[0] ** 2 / 2 - wide[1] ** 2 / 1e8
    """
    keys = {"target": write("t.py", source), "samplers": "rwm", "h": 0.5, "seeds": 2, **SHORT}
    summary = sweep(tmp_path, record={"coordinates": [2, 7]}, **keys).squeeze()
    assert summary.coordinate_name.values.tolist() == ["theta[2]", "theta[7]"]
    assert "wide[1]" in summary.trust_reason.item()
    assert "coordinate" not in summary.trust_reason.item() + summary.trust_remedy.item()
    theta = chainsweep.open_trace(tmp_path / "results/trial").posterior.theta
    assert theta.theta_dim_0.values.tolist() == [2, 7]
    for wanted, names in (
        (5, "theta[0] theta[4] theta[8] wide[0] wide[1]"),
        ("wide", "wide[0] wide[1]"),
    ):
        setup = grid_of(keys["target"], record={"coordinates": wanted}).setups[0]
        assert setup.recorded.names == names.split()


def test_starts_and_draws_are_given_by_name(write, tmp_path):
    def starts(source, **keys):
        grid = grid_of(write("t.py", source), **keys)
        points = np.array([start_of(grid.run(0, seed)) for seed in range(20)])
        return grid.setups[0].target.transform().to_user(points)

    usual = starts(SCALE.replace("- sigma", "- sigma + np.log(mu[0] - 1)"))
    assert (usual[:, 0] > 1).all() and (abs(np.log(usual[:, 2])) < 2).all()
    partly = starts(SCALE, start={"sigma": 30})
    assert partly[:, 2] == pytest.approx(30) and len(set(partly[:, 0])) == 20
    assert starts(SCALE, start=[1, 2, 3])[0] == pytest.approx([1, 2, 3])
    own = SCALE + "    def start(rng): return {'mu': [5, 6], 'sigma': 7}"
    assert starts(own)[0] == pytest.approx([5, 6, 7])

    exact = SCALE + "    def draw(rng): return {'mu': rng.normal(size=2), 'sigma': rng.gamma(K)}"
    for shape, is_right in (1, True), (2, False):
        target = write("t.py", exact.replace("K", str(shape)))
        summary = sweep(tmp_path, target=target, samplers="nuts", seeds=1, **SHORT).squeeze()
        assert summary.trusted == is_right
    assert "the mean of sigma" in summary.trust_reason.item()


def test_a_gradient_by_hand_is_in_the_users_units_and_is_checked(write, tmp_path):
    source = SCALE + "    def grad_log_density(mu): return {'sigma': -1.0, 'mu': -mu}"
    density, out = grid_of(write("t.py", source)).setups[0].target.density(), np.zeros(3)
    density.value_and_grad(np.array([1.0, 2.0, np.log(5)]), out)
    assert out == pytest.approx([-1, -2, 1 - 5])
    with pytest.raises(InputError, match="along sigma grad_log_density gives"):
        sweep(tmp_path, target=write("t.py", source.replace("-1.0", "-2.0")), samplers="nuts")


@pytest.mark.slow
def test_what_cannot_be_traced_runs_but_gives_no_gradient(write, capsys):
    source = SCALE.replace("- sigma", "- np.linalg.eigvals(sigma * np.eye(2))[0].real")
    with pytest.raises(InputError, match=r"nuts needs a gradient.*t\.py, line 4"):
        grid_of(write("t.py", source))
    tree = chainsweep.sample(target=write("t.py", source), sampler="rwm", h=1, **SHORT)
    sigma = tree.posterior.sigma.values
    assert abs(sigma.mean() - 1) < 5 * chainsweep.diagnostics.mcse_mean(sigma)
    (notice,) = (at for at in capsys.readouterr().err.splitlines() if "Compiling" not in at)
    assert "t.py, line 4" in notice
    assert tree.attrs["compiled"]  # by Numba


@pytest.mark.parametrize(
    ("old", "new", "keys", "message"),
    [
        ("", "", {"start": {"sigma": -1}}, "start: sigma is -1, but must lie strictly between 0"),
        ("", "", {"start": 0}, "start: sigma is 0"),
        ("", "", {"start": {"sigm": 1}}, "did you mean 'sigma'"),
        ("", "", {"start": {"mu": [1, 2, 3]}}, "mu has the shape (2,), but got (3,)"),
        ("", "", {"dimension": 4}, "dimension is 4"),
        ("", "", {"record": {"coordinates": ["nu"]}}, "unknown parameter 'nu'"),
        ("mu, sigma):", "mu, sigam):", {}, "did you mean 'sigam'"),
        ("mu, sigma):", "mu, sigma, tau):", {}, "none of the parameters (mu, sigma)"),
        ('"lower": 0', '"lower": 2, "upper": 1', {}, "sigma: lower (2) must be below upper (1)"),
        ("-mu @ mu", "-mu * mu", {}, "log_density of t.py gave an array of shape (2,)"),
        (
            "    def",
            "    def start(rng): return {'sigma': -1}\n    def",
            {},
            "start of t.py: sigma",
        ),
        ("    def", "    def draw(rng): return {'sigma': 1}\n    def", {}, "no value for mu"),
        ("    def", "    def monitor(mu): return {'mu': mu}\n    def", {}, "'mu' is taken"),
        ("    def", "    log_concave = True\n    def", {}, "and sigma is"),
    ],
)
def test_a_mistake_is_refused_by_name(write, old, new, keys, message):
    with pytest.raises(InputError, match=re.escape(message)):
        grid_of(write("t.py", SCALE.replace(old, new)), **keys)


@pytest.mark.parametrize(
    "line", ["parameters = {'scale': 2.0}", "parameters = ['a']", "def parameters(x): return x"]
)
def test_a_file_of_x_may_use_the_word_for_something_else(write, line):
    file = write("t.py", f"{line}\ndef log_density(x, scale=1): return -x @ x")
    assert grid_of(file, dimension=2).setups[0].recorded.names == ["x[0]", "x[1]"]


def test_a_dimension_may_size_the_parameters(write):
    source = SCALE.replace("parameters =", "def parameters(dimension): return").replace(
        "2}", "dimension}"
    )
    assert grid_of(write("t.py", source), dimension=[2, 5]).axes["dimension"] == [3, 6]


def test_planning_compiles_no_traced_function(write, monkeypatch):
    compiled, compile_density = [], routes.compile_density
    monkeypatch.setattr(
        routes, "compile_density", lambda at: compiled.append(1) or compile_density(at)
    )
    file = write("t.py", "def log_density(x, scale): return -x @ x / scale")
    grid = grid_of({"name": file, "scale": list(range(1, 30))}, dimension=2)
    assert not any(setup.notice for setup in grid.setups)
    assert not compiled
    assert grid.setups[3].target.density().log_density(np.ones(2)) == -0.5
    assert len(compiled) == 1


def test_a_long_run_is_cut_into_chunks_and_read_back_whole(known, tmp_path, monkeypatch):
    monkeypatch.setattr(runs, "PIECE_ENTRIES", 3000)
    monkeypatch.setattr(runs, "CHUNK_ENTRIES", 300)
    keys = {"target": known, "burn_in": 200, "draws": 500}
    summary = sweep(tmp_path, samplers="nuts", seeds=1, **keys).squeeze()
    stored = chainsweep.open_trace(tmp_path / "results/trial").posterior.to_dataset()
    xr.testing.assert_equal(
        stored, chainsweep.sample(sampler="nuts", **keys).posterior.to_dataset()
    )
    table = np.hstack([stored[name].values.reshape(500, -1) for name in stored])
    assert summary.posterior_mean.values == pytest.approx(table.mean(axis=0))
    with runs.StoredRun(run_files(tmp_path / "results")[0]) as run:
        assert (run.layout.rows, run.layout.width) == (142, 3)
        assert np.array_equal([run.column(k) for k in range(table.shape[1])], table.T)
