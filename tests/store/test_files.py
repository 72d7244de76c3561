import csv
import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr

from chainsweep.errors import NewerFormatError
from chainsweep.store.files import to_json, whole_file
from chainsweep.store.problems import remembered
from chainsweep.store.results import Results
from chainsweep.store.spreadsheets import write_csv
from chainsweep.store.summaries import read_summary, write_summary


def test_an_interrupted_file_leaves_the_old_one_and_nothing_else(tmp_path):
    (path := tmp_path / "file").write_text("old")
    with pytest.raises(KeyboardInterrupt), whole_file(path) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert [found.read_text() for found in tmp_path.iterdir()] == ["old"]


def test_json_is_standard():
    text = to_json({"a": [np.inf, np.float64("nan")], "b": np.array([1.5, -np.inf])})
    assert json.loads(text) == {"a": ["inf", "nan"], "b": [1.5, "-inf"]}


def test_a_summary_is_whole_until_the_next_one_is(tmp_path, monkeypatch):
    def write_then_stop(*arguments, **options):
        to_zarr(*arguments, **options)
        assert read_summary(tmp_path)["ess"] == 1
        raise KeyboardInterrupt

    to_zarr = xr.Dataset.to_zarr
    write_summary(tmp_path, xr.Dataset({"ess": 1.0}))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(xr.Dataset, "to_zarr", write_then_stop)
        write_summary(tmp_path, xr.Dataset({"ess": 2.0}))
    assert read_summary(tmp_path)["ess"] == 1
    write_summary(tmp_path, xr.Dataset({"ess": 3.0}))
    assert read_summary(tmp_path)["ess"] == 3
    assert [path.name for path in tmp_path.iterdir()] == ["summary.zarr"]


def test_a_newer_summary_is_refused_by_name(tmp_path):
    write_summary(tmp_path, xr.Dataset({"ess": 1.0}))
    zarr.open_group(tmp_path / "summary.zarr").attrs["format_version"] = 2
    with pytest.raises(NewerFormatError, match=r"summary\.zarr has format 2"):
        read_summary(tmp_path)


def test_a_problem_is_solved_once_and_again_if_damaged(tmp_path):
    results = Results(tmp_path)
    assert remembered(results, "key", lambda: {"x": 1})["x"] == 1
    assert remembered(results, "key", lambda: {"x": 2})["x"] == 1
    (results.problems / "key.npz").write_bytes(b"")
    assert remembered(results, "key", lambda: {"x": 3})["x"] == 3


def test_a_label_is_never_a_formula(tmp_path):
    write_csv(tmp_path / "runs.csv", pd.DataFrame({"=label": ["=1+1", "rwm"], "lp": [-1.5, 2]}))
    rows = list(csv.reader((tmp_path / "runs.csv").read_text().splitlines()))
    assert rows == [["'=label", "lp"], ["'=1+1", "-1.5"], ["rwm", "2.0"]]
