import re

import arviz
import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr
from support import sweep
from zarr.storage import ZipStore

import chainsweep
from chainsweep.errors import InputError, StoreError

OLD_ARVIZ = arviz.__version__.startswith("0.")
KEYS = {"target": "gaussian", "burn_in": 200, "draws": 900}
KEYS["record"] = {"coordinates": [2, 0], "thin": 3, "functions": ["norm2"]}
CELL = {"sampler": "rwm", "dimension": 3, "h": 0.5}


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("traces")
    samplers = ["rwm", {"name": "rwm", "label": "tuned", "h": "auto"}]
    summary = sweep(folder, samplers=samplers, dimension=3, h=[0.5, 1], seeds=[7, 3], **KEYS)
    return folder / "results/trial", summary


def test_a_stored_trace_is_the_chain_that_sample_gives(swept):
    stored = chainsweep.open_trace(swept[0], seed=3, **CELL)
    xr.testing.assert_equal(stored, chainsweep.sample(seed=3, **CELL, **KEYS))


def test_seeds_are_stacked_as_chains(swept):
    folder, summary = swept
    x = chainsweep.open_trace(folder, **CELL)["posterior"]["x"]
    assert x.sizes == {"chain": 2, "draw": 300, "coordinate": 2}
    assert x["coordinate"].values.tolist() == [2, 0]
    means = summary["posterior_mean"].sel(CELL).sel(seed=x["chain"].values)
    np.testing.assert_allclose(x.mean("draw"), means[:, :2])


def test_a_sampler_that_runs_once_is_found_at_any_h_or_none(swept):
    anywhere = chainsweep.open_trace(swept[0], sampler="tuned")
    xr.testing.assert_equal(anywhere, chainsweep.open_trace(swept[0], sampler="tuned", h=1))


def test_the_summarys_own_labels_choose_a_cell(swept):
    folder, summary = swept
    labels = {dim: summary[dim][0] for dim in ("sampler", "dimension", "h", "seed")}
    assert chainsweep.open_trace(folder, **labels)["posterior"].sizes["chain"] == 1


@pytest.mark.parametrize(
    ("place", "message"),
    [
        ({"sampler": "rwm"}, "several cells match"),
        (CELL | {"h": 0.7}, "no cell matches"),
        (CELL | {"seed": 0}, "seed 0 is not one"),
        (CELL | {"seed": []}, "seed"),
        (CELL | {"h": [0.5, 1]}, "single value"),
        ({"samplr": "rwm"}, "sampler"),
    ],
)
def test_a_bad_choice_is_explained(swept, place, message):
    with pytest.raises(InputError, match=message):
        chainsweep.open_trace(swept[0], **place)


def test_a_folder_without_an_experiment_is_named(tmp_path):
    with pytest.raises(StoreError, match="holds no experiment"):
        chainsweep.open_trace(tmp_path)


def for_arviz(tree):
    return arviz.from_datatree(tree) if OLD_ARVIZ else tree


def without_chainsweep(folder, summary):
    (path,) = folder.parent.rglob(f"{summary['run_id'].sel(CELL).sel(seed=3).item()}.zarr.zip")
    with ZipStore(path, mode="r") as store:
        return xr.open_datatree(store, engine="zarr").load()


DOORS = {
    "open_trace": lambda folder, summary: chainsweep.open_trace(folder, **CELL),
    "sample": lambda folder, summary: chainsweep.sample(seed=3, **CELL, **KEYS),
    "xarray": without_chainsweep,
}


@pytest.mark.parametrize("door", DOORS.values(), ids=DOORS)
def test_arviz_gives_the_summarys_numbers_under_the_summarys_names(swept, door):
    run = swept[1].sel(CELL).sel(seed=3).swap_dims(coordinate="coordinate_name")
    tree = door(*swept)
    assert tree["posterior/coordinate_index"].values.tolist() == [2, 0]
    table = arviz.summary(for_arviz(tree).sel(chain=[3]), round_to="none")
    assert sorted(table.index) == ["norm2", "x[0]", "x[2]"]
    for theirs, ours in ("mean", "posterior_mean"), ("ess_bulk", "ess_bulk"):
        np.testing.assert_allclose(table[theirs], run[ours].loc[list(table.index)], rtol=1e-6)


@pytest.mark.parametrize("door", DOORS.values(), ids=DOORS)
@pytest.mark.slow
def test_arviz_plots_each_coordinate_under_its_own_label(swept, door):
    tree = door(*swept)
    options = {"compact": False} if OLD_ARVIZ else {"backend": "matplotlib"}
    arviz.plot_trace(for_arviz(tree), var_names=["x"], **options)
    figure = plt.gcf()
    plt.close(figure)
    drawn = {
        re.search(r"\d+", axis.get_title())[0]: axis.lines[0].get_ydata().tolist()
        for axis in (figure.axes[1::2] if OLD_ARVIZ else figure.axes)
    }
    x = tree["posterior/x"].values[0]
    assert drawn == {"2": x[:, 0].tolist(), "0": x[:, 1].tolist()}


@pytest.mark.parametrize(
    ("header", "labels"),
    [
        ("age,body mass,bp", ["x[bp]", "x[age]"]),
        ("dose,age,dose", ["x[2]", "x[0]"]),
    ],
)
def test_arviz_shows_the_names_of_columns_if_they_differ(tmp_path, header, labels):
    (tmp_path / "A.csv").write_text(f"{header}\n1.5,2,0\n0.5,1,3\n")
    target = {"name": "lasso", "A": tmp_path / "A.csv", "y": [1, 2]}
    tree = chainsweep.sample(**CELL, target=target, draws=100, record={"coordinates": [2, 0]})
    assert list(arviz.summary(for_arviz(tree)).index) == labels
    assert tree["posterior/x"]["coordinate_index"].values.tolist() == [2, 0]
