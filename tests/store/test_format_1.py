"""Results in format 1 open, whole, in every release. Never rebuild the archives."""

import errno
import itertools
import shutil
import zipfile
from pathlib import Path

import pytest
import xarray as xr
from support import run_files, sweep_file

import chainsweep
from chainsweep.errors import DamagedRunError, StoreError
from chainsweep.experiment.load import load_experiment
from chainsweep.report.terminal import plain_answer
from chainsweep.store.garbage import collect_garbage
from chainsweep.store.manifests import read_manifest, run_ids
from chainsweep.store.results import Results
from chainsweep.store.runs import damaged_runs
from chainsweep.store.summaries import read_summary
from chainsweep.summary.aggregate import summarise
from chainsweep.sweep.plan import Plan

LAST_DRAWS = [[-1.526675415100989, 0.2831386673711297], [-0.413783652823295, -0.09428952581160571]]


@pytest.fixture
def folder(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format-1.zip"), tmp_path)
    return tmp_path / "results/first"


def test_runs_manifest_and_summary_open(folder):
    manifest, results, stored = read_manifest(folder), Results(folder.parent), read_summary(folder)
    assert not list(damaged_runs(results, run_ids(manifest)))
    x = chainsweep.open_trace(folder)["posterior/x"].values
    assert x[:, -1].tolist() == LAST_DRAWS
    assert stored["acceptance"].values.ravel().tolist() == [43 / 60, 46 / 60]
    assert stored["posterior_mean"].squeeze()[:, :2].values == pytest.approx(x.mean(axis=1))
    names = ["status", "ess", "rhat", "first_hit", "q95"]
    xr.testing.assert_equal(summarise(manifest, results)[names], stored[names])


def traces(folder):
    places = itertools.product(["mala", "hmc"], [2, 3])
    trees = (chainsweep.open_trace(folder, sampler=name, dimension=d) for name, d in places)
    return [
        (tree["posterior/x"].values.tolist(), tree["sample_stats/lp"].values.tolist())
        for tree in trees
    ]


def test_a_sweep_migrates_old_runs_and_samples_only_those_that_lack_measurements(tmp_path):
    """Those are hmc's, which counted no divergences, and any with an unrecorded coordinate."""
    shutil.unpack_archive(Path(__file__).with_name("format-1-wide.zip"), tmp_path)
    folder = tmp_path / "results/wide"
    before, draws = read_summary(folder), traces(folder)
    assert "mala" in plain_answer(before)
    plan = Plan(load_experiment(tmp_path / "wide.yaml"), Results(folder.parent)).refresh()
    assert plan.census().done == 8
    files = {path.name: path.read_bytes() for path in run_files(folder.parent)}
    after = sweep_file(tmp_path / "wide.yaml", folder.parent)
    fresh = sweep_file(tmp_path / "wide.yaml", tmp_path / "fresh")

    assert traces(folder) == draws
    kept = (after["seconds"] == before["seconds"]).all(["h", "seed"])
    assert kept.values.tolist() == [[True, False], [False, False]]
    assert ((after["cpu"] == "").all(["h", "seed"]) == kept).all()
    for name in "run_id", "ess_bulk", "acceptance", "rhat":
        assert after[name].equals(before[name])
    for name in "ess", "ess_per_call", "score_z", "reference_spread_z", "trusted":
        xr.testing.assert_allclose(after[name], fresh[name])
    assert not list(damaged_runs(Results(folder.parent), run_ids(read_manifest(folder))))
    superseded = sorted(folder.parent.glob("runs/superseded/*"))
    assert len(superseded) == 6 and all(at.read_bytes() == files[at.name] for at in superseded)
    assert set(superseded) < collect_garbage(Results(folder.parent), delete=True).keys()
    assert traces(folder) == draws


def test_a_passing_system_error_condemns_no_run(folder, monkeypatch):
    def stale(*arguments):
        raise OSError(errno.ESTALE, "Stale file handle")

    results = Results(folder.parent)
    monkeypatch.setattr(zipfile.ZipFile, "read", stale)
    with pytest.raises(StoreError, match="Stale file handle") as caught:
        list(damaged_runs(results, run_ids(read_manifest(folder))))
    assert not isinstance(caught.value, DamagedRunError)
    assert not results.damaged.exists()
