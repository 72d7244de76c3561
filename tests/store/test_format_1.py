"""Results in format 1 open, whole, in every release. Never rebuild the archive."""

import errno
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from support import sweep_file

import chainsweep
from chainsweep.errors import DamagedRunError, StoreError
from chainsweep.store.manifests import read_manifest, run_ids
from chainsweep.store.results import Results
from chainsweep.store.summaries import read_summary
from chainsweep.summary.aggregate import summarise
from chainsweep.sweep.housekeeping import damaged_runs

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


def test_a_run_keeps_its_name_exactly_as_long_as_it_keeps_its_draws(folder, tmp_path):
    """If this fails, the draws have changed: raise the version of the part that changed them."""
    fresh = sweep_file(tmp_path / "first.yaml", tmp_path / "fresh")
    same_names = (fresh["run_id"] == read_summary(folder)["run_id"]).all()
    last = chainsweep.open_trace(tmp_path / "fresh/first")["posterior/x"].values[:, -1]
    assert same_names == np.array_equal(last, LAST_DRAWS)


def test_a_passing_system_error_condemns_no_run(folder, monkeypatch):
    def stale(*arguments):
        raise OSError(errno.ESTALE, "Stale file handle")

    results = Results(folder.parent)
    monkeypatch.setattr(zipfile.ZipFile, "read", stale)
    with pytest.raises(StoreError, match="Stale file handle") as caught:
        list(damaged_runs(results, run_ids(read_manifest(folder))))
    assert not isinstance(caught.value, DamagedRunError)
    assert not results.damaged.exists()
