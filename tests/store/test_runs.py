"""The zip that we write directly, against the libraries that users read it with."""

import shutil
import zipfile
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import xarray as xr
import zarr
from hypothesis import given
from hypothesis import strategies as st
from zarr.storage import ZipStore

from chainsweep.errors import DamagedRunError, NewerFormatError
from chainsweep.store.checkpoints import load_arrays, save_arrays
from chainsweep.store.files import FORMAT
from chainsweep.store.runs import Layout, StoredRun, columns, write_run

SEED = 2**63 - 1
LAYOUTS = {
    "short": Layout(12, 2, (), {}).chunked(),
    "ragged": Layout(25, 5, ("norm2", "other"), rows=10, width=2, statistics={}),
    "long": Layout(140_000, 16, ("norm2",), {}).chunked(),
}


def write(folder, layout):
    """Store random draws, and return the file with what it should hold."""
    rng = np.random.default_rng(0)
    values = rng.standard_normal((layout.draws, layout.coordinates + len(layout.functions)))
    lp, accepted = rng.standard_normal(layout.draws), np.zeros(layout.draws, bool)
    accepted[-3:] = True  # so that some chunks hold nothing but the fill value
    whole, cuts = layout.split(values, lp, accepted), range(layout.rows, layout.draws, layout.rows)
    draws = SimpleNamespace(layout=layout, pieces=lambda strip: np.split(whole[strip], cuts))
    settings = {"functions": layout.functions, "seed": SEED}
    attributes = {"id": "run", "settings": settings, "measures": {"draws_made": 1}, "hit": np.inf}
    path = folder / "run.zarr.zip"
    with path.open("wb") as file:
        write_run(
            file, draws, 50 * np.arange(layout.coordinates), {"probes/mean": np.eye(2)}, attributes
        )
    return path, values, lp, accepted


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("consolidated", [True, False])
@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_xarray_reads_what_was_written(tmp_path, layout, consolidated):
    path, values, lp, accepted = write(tmp_path, layout)
    with ZipStore(path, mode="r") as store:
        tree = xr.open_datatree(store, engine="zarr", consolidated=consolidated).load()
    posterior = tree["posterior"]
    assert posterior["x"].dims == ("chain", "draw", "coordinate")
    for label in "coordinate", "coordinate_index":
        assert posterior[label].values.tolist() == list(range(0, 50 * layout.coordinates, 50))
    assert [group["chain"].item() for group in (posterior, tree["sample_stats"])] == [SEED, SEED]
    assert ("coordinate_index" in posterior["x"].coords) == (not layout.functions)
    found = np.column_stack([posterior[name][0] for name in ("x", *layout.functions)])
    np.testing.assert_array_equal(found, values)
    np.testing.assert_array_equal(tree["sample_stats/lp"][0], lp)
    np.testing.assert_array_equal(tree["sample_stats/accepted"][0], accepted, strict=True)
    assert (tree.attrs["format_version"], float(tree.attrs["hit"])) == (FORMAT, np.inf)


def test_zarr_would_write_the_same_entries(tmp_path):
    path, *_ = write(tmp_path, LAYOUTS["ragged"])
    theirs = {}
    with ZipStore(path, mode="r") as store:
        ours = zarr.open_array(store, path="posterior/x", mode="r")
        zarr.from_array(theirs, data=ours, name="posterior/x")
    with zipfile.ZipFile(path) as archive:
        names = archive.namelist()
    assert len(names) == len(set(names))
    assert {name for name in names if name.startswith("posterior/x/")} == {
        name for name in theirs if name.startswith("posterior/x/")
    }


@given(*[st.integers(1, 9)] * 4, st.sampled_from([(), ("norm2",)]))
def test_any_layout_reads_back(tmp_path_factory, draws, coordinates, rows, width, functions):
    layout = Layout(
        draws, coordinates, functions, {}, rows=min(rows, draws), width=min(width, coordinates)
    )
    path, values, lp, accepted = write(tmp_path_factory.getbasetemp(), layout)
    with StoredRun(path) as run:
        table = np.concatenate([columns(run, strip) for strip in run.layout.strips()])
        np.testing.assert_array_equal(table.T, np.column_stack([values, lp, accepted]))
        np.testing.assert_array_equal(list(map(run.column, range(len(values.T)))), values.T)


def test_one_coordinate_of_a_long_run_is_read_alone(tmp_path, monkeypatch):
    path, values, *_ = write(tmp_path, LAYOUTS["long"])
    sizes = []
    with StoredRun(path) as run:
        read = run.zip.read
        monkeypatch.setattr(run.zip, "read", lambda key: sizes.append(len(read(key))) or read(key))
        np.testing.assert_array_equal(run.column(7), values[:, 7])
    assert sum(sizes) < path.stat().st_size / 16


def damaged_copies(path):
    """Change each byte in turn, in ways that vary; then cut the file short, and zero a block."""
    whole, masks = path.read_bytes(), (1, 14, 8, 12, 255, 16, 128)
    with path.open("r+b", buffering=0) as file:
        for at, byte in enumerate(whole):
            file.seek(at)
            file.write(bytes([byte ^ masks[at % len(masks)]]))
            yield
            file.seek(at)
            file.write(bytes([byte]))
    for at in range(0, len(whole), 97):
        for content in whole[:at], whole[:at] + bytes(97) + whole[at + 97 :], whole[at + 1 :]:
            path.write_bytes(content)
            yield


def harmless_share(path, read):
    """Any damage is either named, or changes nothing that is read."""
    expected, outcomes = read(), []
    for _ in damaged_copies(path):
        outcomes.append(0)
        with suppress(DamagedRunError):
            assert read() == expected
            outcomes[-1] = 1
    return np.mean(outcomes)


def test_a_damaged_run_is_never_read_as_data(tmp_path):
    path, *_ = write(tmp_path, LAYOUTS["short"])

    def read():
        with StoredRun(path) as run:
            return run.attributes, [columns(run, strip).tolist() for strip in run.layout.strips()]

    assert harmless_share(path, read) < 0.7


def test_a_damaged_checkpoint_is_never_read_as_data(tmp_path):
    path = tmp_path / "state.npz"
    save_arrays(path, {"long": np.arange(1200.0), "last": np.array(3)})

    def read():
        return {name: (array.shape, array.tobytes()) for name, array in load_arrays(path).items()}

    assert harmless_share(path, read) < 0.1


def test_verify_finds_a_lost_chunk_and_a_misnamed_run(tmp_path):
    path, *_ = write(tmp_path, LAYOUTS["ragged"])
    copy = shutil.copy(path, tmp_path / "other.zarr.zip")
    with StoredRun(copy) as run, pytest.raises(DamagedRunError, match="it holds run run"):
        run.verify()
    path.write_bytes(path.read_bytes().replace(b"lp/c.0.1", b"lp/c.0.9"))
    with StoredRun(path) as run, pytest.raises(DamagedRunError, match=r"lp/c\.0\.1"):
        run.verify()


def write_again(path, copy):
    with StoredRun(path) as run, copy.open("wb") as file:
        write_run(file, run, run.indices, run.extras, run.attributes)
    return copy


def test_a_run_that_is_written_again_has_the_same_bytes(tmp_path):
    path, *_ = write(tmp_path, LAYOUTS["ragged"])
    assert write_again(path, tmp_path / "copy.zip").read_bytes() == path.read_bytes()


def test_a_run_in_format_1_gains_its_labels_and_loses_nothing(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format-1.zip"), tmp_path)
    path = max(tmp_path.rglob("*.zarr.zip"))
    with StoredRun(path) as old, StoredRun(write_again(path, tmp_path / "copy.zip")) as new:
        assert old.attributes["format_version"] == 1
        assert new.attributes == old.attributes | {"format_version": FORMAT}
        chunks = {entry for entry in old.entries() if not entry[0].endswith(".json")}
        assert len(chunks) > 4 and chunks < set(new.entries())
        assert new.read_array("posterior/chain").item() == old.attributes["settings"]["seed"]


def test_a_newer_run_is_refused_by_name(tmp_path, monkeypatch):
    monkeypatch.setattr("chainsweep.store.runs.FORMAT", 99)
    path, *_ = write(tmp_path, LAYOUTS["short"])
    with pytest.raises(NewerFormatError, match=r"run\.zarr\.zip has format 99.*upgrade"):
        StoredRun(path)
