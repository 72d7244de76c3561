"""The converter loses nothing of what releases stored, as zarr and json read it."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from zarr.storage import ZipStore

import chainsweep
from chainsweep.store import vocabulary as words
from chainsweep.store.manifests import read_manifest, run_ids
from chainsweep.store.results import Results
from chainsweep.store.runs import StoredRun

FOLDERS = ["format-1/first", "format-1-wide/wide", "format-2/walks", "format-2/growth"]


@pytest.fixture(scope="module", params=FOLDERS)
def folder(request, tmp_path_factory):
    (archive, name), root = request.param.split("/"), tmp_path_factory.mktemp("legacy")
    shutil.unpack_archive(Path(__file__).with_name(f"{archive}.zip"), root)
    return root / "results" / name


def test_a_summary_keeps_all_and_gains_todays_measurements(folder):
    stored, read = xr.open_zarr(folder / "summary.zarr").load(), chainsweep.open_summary(folder)
    for name in stored.variables:
        xr.testing.assert_identical(read[name], stored[name])
    assert stored.attrs.items() <= read.attrs.items()
    assert {*words.PER_RUN, *words.POOLED, *words.ACROSS_SEEDS, *words.PER_SETUP} <= {*read}
    assert (read["compiled_by"] == "").all() and read["pooled_q05"].isnull().all()
    assert read["pooled_q05"].dims == ("sampler", "dimension", "h", "coordinate")
    assert (read["draws_made"] == read["draws"]).all()
    assert (read["method"] == read["sampler"]).all()


def test_a_manifest_keeps_all(folder):
    stored, read = json.loads((folder / "manifest.json").read_text()), read_manifest(folder)
    assert read["cells"] == stored.pop("groups")
    for old, new in zip(stored.pop("setups"), read["setups"], strict=True):
        assert new == new | old and "budget" in new
    np.testing.assert_array_equal(read["axes"].pop("h"), np.array(stored["axes"].pop("h"), float))
    assert read == read | stored and len(read["methods"]) == len(read["axes"]["sampler"])


def test_a_run_keeps_every_array_and_attribute(folder):
    for path in map(Results(folder.parent).run_path, run_ids(read_manifest(folder))):
        with ZipStore(path, mode="r") as store, StoredRun(path) as run:
            tree = xr.open_datatree(store, engine="zarr").load()
            arrays = [(group, name) for group in tree.children.values() for name in group.variables]
            assert len(arrays) >= 6
            for group, name in arrays:
                np.testing.assert_array_equal(run.read_array(f"{group.name}/{name}"), group[name])
            old, new = dict(tree.attrs), dict(run.attributes)
        if old["format_version"] == 1:
            assert (new.pop("wall_time_cpu"), new.pop("cpu")) == (old.pop("cpu"), "")
            calls = [old["measures"].pop("density_calls"), old["measures"]["gradient_calls"]]
            assert new["measures"]["density_calls"] == max(calls)
        measures = new.pop("measures")
        assert measures == measures | old.pop("measures") and "steps_at_cost" in measures
        assert new == new | old
