import csv
import errno
import fcntl
import json
import os

import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr

from chainsweep.errors import NewerFormatError, StoreError
from chainsweep.store.files import FORMAT, to_json, whole_file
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
    zarr.open_group(tmp_path / "summary.zarr").attrs["format_version"] = FORMAT + 1
    with pytest.raises(NewerFormatError, match=rf"summary\.zarr has format {FORMAT + 1}"):
        read_summary(tmp_path)


@pytest.mark.parametrize("chunk", ["ess/c/0", "best/c", "seed/c/0"])
@pytest.mark.parametrize("damage", [os.remove, lambda path: os.truncate(path, 5)])
def test_a_damaged_summary_never_reads_as_nan(tmp_path, chunk, damage):
    summary = xr.Dataset({"ess": ("seed", [1.0, np.nan]), "best": np.nan}, {"seed": [3, 4]})
    write_summary(tmp_path, summary.assign(none=("criterion", [])))
    assert read_summary(tmp_path)["ess"][0] == 1
    damage(tmp_path / "summary.zarr" / chunk)
    with pytest.raises(StoreError, match="is damaged"):
        read_summary(tmp_path)


@pytest.mark.parametrize("code", [524, errno.ENOSYS, errno.ENOLCK, errno.EIO])
def test_a_file_system_without_locks_still_serves(tmp_path, monkeypatch, code):
    def refuse(*arguments):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(fcntl, "flock", refuse)
    lock = Results(tmp_path).hold("trial", print)
    if code == errno.EIO:
        with pytest.raises(StoreError, match="cannot lock"), lock:
            pass
    else:
        with lock as held:
            assert held is None


def test_a_label_is_never_a_formula(tmp_path):
    write_csv(tmp_path / "runs.csv", pd.DataFrame({"=label": ["=1+1", "rwm"], "lp": [-1.5, 2]}))
    rows = list(csv.reader((tmp_path / "runs.csv").read_text().splitlines()))
    assert rows == [["'=label", "lp"], ["'=1+1", "-1.5"], ["rwm", "2.0"]]
