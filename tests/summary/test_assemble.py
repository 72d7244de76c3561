import csv
import subprocess
import sys
import warnings

import numpy as np
import pytest
import xarray as xr
from support import sweep

from chainsweep.errors import DamagedRunError
from chainsweep.store import vocabulary as words
from chainsweep.store.manifests import read_manifest
from chainsweep.store.results import Results
from chainsweep.summary.aggregate import runs_table, summarise

ODD = '=1+1, "é" <b>{0}'
SHORT = {"seeds": 2, "burn_in": 300, "draws": 1500}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("mixed")


@pytest.fixture(scope="module")
def mixed(folder):
    samplers = [
        {"name": "rwm", "h": [1, 1e6]},
        {"name": "rwm", "label": ODD, "h": [1, 2], "h_power": -1, "record": {"coordinates": [1]}},
        {"name": "rwm", "label": "tuned", "h": "auto"},
    ]
    criteria = ["radial", {"name": "radial", "label": "never", "q": 1e-9}]
    keys = {"dimension": [2, 3], "record": {"functions": ["norm2"]}, "criteria": criteria}
    return sweep(folder, target="gaussian", samplers=samplers, **keys, **SHORT)


def reopened(folder):
    with warnings.catch_warnings(action="error"):
        return xr.open_zarr(folder / "results/trial/summary.zarr").load()


def rows(folder):
    with (folder / "results/trial/runs.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_h_is_the_union_and_cells_outside_a_samplers_grid_are_absent(mixed):
    assert mixed["h"].values.tolist() == [1, 2, 1e6]
    assert mixed["status"].sel(dimension=2, seed=0).values.tolist() == [
        ["ok", "absent", "stuck"],
        ["ok", "ok", "absent"],
        ["ok", "ok", "ok"],
    ]
    absent = mixed.sel(sampler="rwm", h=2)
    for name in ("ess", "step", "posterior_mean", "first_hit", "rhat", "mean_ess_per_call"):
        assert absent[name].isnull().all()
    assert not absent["trusted"].any()
    assert mixed["step"].sel(sampler=ODD, dimension=2, h=1, seed=0) == 0.5


def test_a_tuned_sampler_repeats_along_h(mixed):
    tuned = mixed.sel(sampler="tuned")
    for name in ("run_id", "ess", "posterior_mean", "rhat", "sustained_hit", "trust_reason"):
        assert tuned[name].isel(h=0, drop=True).equals(tuned[name].isel(h=2, drop=True))


def test_nan_never_stands_for_a_bad_result(mixed):
    stuck = mixed.sel(sampler="rwm", h=1e6, dimension=3)
    for name in ("ess", "ess_bulk", "ess_tail", "ess_lp", "ess_per_call", "mean_ess_per_step"):
        assert (stuck[name] == 0).all()
    assert (stuck["mcse"] == np.inf).all()
    assert (mixed["first_hit"].sel(criterion="never", h=1) == np.inf).all()
    assert (mixed["first_hit"].sel(criterion="radial", h=1) < np.inf).all()


def test_coordinates_and_functions_are_labelled_and_padded(mixed):
    run = mixed.sel(sampler=ODD, dimension=3, h=2, seed=0)
    assert run["coordinate_name"].values.tolist()[1:] == ["norm2", "", ""]
    np.testing.assert_equal(run["coordinate_index"].values, [1, np.nan, np.nan, np.nan])
    assert run["posterior_mean"].notnull().values.tolist() == [True, True, False, False]
    assert run["ess"] <= min(run["ess_bulk"].min(), run["ess_lp"], run["ess_unrecorded"])


def test_plain_xarray_reads_back_the_same_summary(mixed, folder):
    stored = reopened(folder)
    xr.testing.assert_equal(stored, mixed)
    assert stored["trusted"].dtype == bool
    assert all(stored[name].attrs["description"] == words.MEANINGS[name] for name in stored)


def test_the_table_has_one_row_a_run_and_no_formulas(mixed, folder):
    table = rows(folder)
    assert len(table) == len({row["run_id"] for row in table}) == 20
    assert {row["sampler"] for row in table} == {"rwm", f"'{ODD}", "tuned"}
    assert [row["h"] for row in table if row["sampler"] == "tuned"] == [""] * 4
    assert {row["first_hit[never]"] for row in table} == {"inf"}
    assert {row["trusted"] for row in table} == {"False"}


def test_summarising_imports_nothing_slow(mixed, folder):
    script = """if True:
        import pathlib, sys
        from chainsweep.store.manifests import read_manifest
        from chainsweep.summary.aggregate import Results, save, summarise
        results = Results(pathlib.Path("results"))
        save(summarise(read_manifest(results.folder("trial")), results), results.folder("trial"))
        print(sorted({"numba", "matplotlib"} & sys.modules.keys()))
    """
    assert subprocess.check_output([sys.executable, "-c", script], cwd=folder).strip() == b"[]"


def test_failed_pending_and_lost_runs(tmp_path):
    sweep(tmp_path, target="gaussian", samplers="rwm", h=1, dimension=2, **SHORT | {"seeds": 3})
    results = Results(tmp_path / "results")
    manifest = read_manifest(results.folder("trial"))
    _, failed, lost = manifest["cells"][0]["runs"]
    manifest["failures"][failed] = {"cause": "it broke", "details": ""}
    results.run_path(lost).unlink()
    with pytest.raises(DamagedRunError, match="deleted or damaged"):
        summarise(manifest, results)

    summary = summarise(manifest | {"finished": False}, results)
    assert runs_table(summary)["status"].tolist() == ["ok", "failed", "pending"]
    assert runs_table(summary)["error"].tolist() == ["", "it broke", ""]
    assert summary["ess"].isnull().values.ravel().tolist() == [False, True, True]
    assert summary["trust_reason"].item() == "1 of 3 seeds failed; 1 of 3 seeds pending"


def test_no_step_and_no_criteria(tmp_path):
    sampler = {"name": "imh", "proposal": "normal", "scale": 1.3}
    keys = {"dimension": [1, 2], "criteria": []}
    summary = sweep(tmp_path, target="gaussian", samplers=[sampler], **keys, **SHORT)
    assert np.isnan(summary["h"].item())
    assert summary.sizes["criterion"] == 0
    assert summary["trusted"].all()
    assert summary["scaling_exponent"] < 0
    assert "no criterion" in summary["hit_reason"].item()
    xr.testing.assert_equal(reopened(tmp_path), summary)
    assert len(rows(tmp_path)) == 4


@pytest.mark.parametrize("precision", [[1, 100], [[1, 1], [100, 100]]])
def test_answers_follow_a_swept_key(tmp_path, precision):
    target = {"name": "gaussian", "precision": {"sweep": precision}}
    keys = {"samplers": "rwm", "h": [0.03, 3], "dimension": 2, **SHORT, "draws": 5000}
    summary = sweep(tmp_path, target=target, start="stationary", **keys)
    assert summary["ess"].dims == ("sampler", "dimension", "h", "precision", "seed")
    assert summary["scaling_exponent"].dims == ("sampler", "precision")
    assert summary["best_h"].values.ravel().tolist() == [3, 0.03]
    xr.testing.assert_equal(reopened(tmp_path), summary)
    assert len({(row["precision"], row["h"], row["seed"]) for row in rows(tmp_path)}) == 8


@pytest.mark.slow
def test_coupled_runs_bring_their_own_variables(tmp_path):
    keys = {"target": "gaussian", "samplers": "rwm", "h": [0.5, 1], "dimension": 2}
    keys |= {"burn_in": 0, "draws": 10}
    met = sweep(tmp_path, coupling={"kind": "reflection", "lag": 50}, seeds=100, **keys)
    assert (met["meeting_time"] >= 50).all()
    assert (met["tv_bound"].diff("time") <= 0).all()
    assert (met["tv_bound"].isel(time=-1) == 0).all()
    assert "mean_distance" not in met
    xr.testing.assert_equal(reopened(tmp_path), met)

    drawn = sweep(tmp_path, coupling={"kind": "synchronous", "max_steps": 200}, seeds=2, **keys)
    assert (drawn["mean_distance"].isel(time=0) > 0).all()
    assert "meeting_time" not in drawn
