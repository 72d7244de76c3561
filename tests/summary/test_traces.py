import numpy as np
import pytest
import xarray as xr
from support import sweep

import chainsweep
from chainsweep.errors import InputError, StoreError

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
    assert x["coordinate_index"].values.tolist() == [2, 0]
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


def test_arviz_reads_a_trace_and_agrees_with_the_summary(swept):
    import arviz

    folder, summary = swept
    tree = chainsweep.open_trace(folder, **CELL)
    data = arviz.from_datatree(tree) if arviz.__version__.startswith("0.") else tree
    assert len(arviz.summary(data)) == 3
    ess = np.asarray(arviz.ess(data.sel(chain=[3]))["x"])
    np.testing.assert_allclose(ess, summary["ess_bulk"].sel(CELL).sel(seed=3)[:2], rtol=1e-6)
