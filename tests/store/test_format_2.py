"""Results in format 2, from before draws were pooled, open whole. Never rebuild the archive."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.figure import Figure
from support import run_files, sweep_file

import chainsweep
from chainsweep.report.build import write_report
from chainsweep.store.manifests import read_manifest, run_ids
from chainsweep.store.results import Results
from chainsweep.store.runs import damaged_runs
from chainsweep.summary.aggregate import summarise


@pytest.fixture
def results(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format-2.zip"), tmp_path)
    return tmp_path / "results"


def traces(folder):
    samplers = read_manifest(folder)["axes"]["sampler"]
    return [chainsweep.open_trace(folder, sampler=name).load() for name in samplers]


@pytest.mark.parametrize("name", ["walks", "growth"])
def test_runs_manifest_and_summary_open(results, name):
    manifest, stored = read_manifest(results / name), chainsweep.open_summary(results / name)
    assert not list(damaged_runs(Results(results), run_ids(manifest)))
    means = [tree["sample_stats/lp"].mean("draw") for tree in traces(results / name)]
    np.testing.assert_allclose(stored["mean_lp"].values.reshape(-1, 2), means)
    names = ["status", "ess", "rhat", "q95", "total_ess", "mean_ess_per_call"]
    xr.testing.assert_allclose(summarise(manifest, Results(results))[names], stored[names])
    for plot in chainsweep.plots.efficiency, chainsweep.plots.acceptance:
        assert plot(stored, Figure().add_subplot()).has_data()
    for plot in chainsweep.plots.trace, chainsweep.plots.marginal:
        assert plot(stored, Figure().add_subplot(), results=results).lines


@pytest.mark.slow
@pytest.mark.parametrize("stage", ["as stored", "summarised again"])
def test_a_report_on_the_old_statistics_has_the_pooled_intervals(results, stage):
    folder = results / "growth"
    again = summarise(read_manifest(folder), Results(results))
    write_report(folder, None if stage == "as stored" else again)
    table = pd.read_csv(folder / "tables/estimates.csv", index_col="name")
    for name, draws in traces(folder)[0]["posterior"].data_vars.items():
        ends = table.loc[name, ["q05", "q95"]].astype(float)
        np.testing.assert_allclose(ends, np.quantile(draws, [0.05, 0.95]))


def test_the_next_sweep_brings_the_statistics_up_to_date_and_samples_nothing(results, command):
    before, draws = chainsweep.open_summary(results / "walks"), traces(results / "walks")
    assert "0 pending" in command("status", "walks.yaml")
    after = sweep_file(results.parent / "walks.yaml", results)
    for kept in "run_id", "seconds", "ess_bulk":
        np.testing.assert_array_equal(after[kept], before[kept])
    assert all(map(xr.DataTree.equals, traces(results / "walks"), draws))
    assert len(run_files(results)) == 6
    assert after["pooled_q05"].notnull().all() and after["ess_of_squares"].notnull().any()


@pytest.mark.slow
def test_a_users_model_is_sampled_again_beside_its_old_runs(results):
    files = {path: path.read_bytes() for path in run_files(results)}
    before = chainsweep.open_summary(results / "growth")
    after = sweep_file(results.parent / "growth.yaml", results)
    assert not {*before["run_id"].values.flat} & {*after["run_id"].values.flat}
    assert (after["status"] == "ok").all()
    assert all(path.read_bytes() == content for path, content in files.items())
