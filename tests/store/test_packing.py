import pickle

import numpy as np
import pytest
import xarray as xr
from support import sweep

from chainsweep import open_summary
from chainsweep.report.terminal import plain_answer
from chainsweep.store import manifests
from chainsweep.store.manifests import places_along_h, read_manifest
from chainsweep.store.results import Results
from chainsweep.store.summaries import read_summary
from chainsweep.summary.aggregate import save, summarise

SAMPLERS = [
    {"name": "rwm", "label": "a", "h": [0.5, 7, 1e6]},
    {"name": "rwm", "label": "tuned", "h": "auto"},
    {"name": "rwm", "label": "b", "h": [0.01, 2]},
    {"name": "rwm", "label": "c", "h": 2},
    {"name": "rwm", "label": "d", "h": [1, 1.5, 3], "record": {"coordinates": [1]}},
]


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    """The folders in which the same runs are summarised whole, and packed."""
    folder = tmp_path_factory.mktemp("own")
    target = {"name": "gaussian", "precision": {"sweep": [1, 2]}}
    sweep(folder, target=target, samplers=SAMPLERS, dimension=2, seeds=2, burn_in=300, draws=4000)
    whole, packed = folder / "results/trial", folder / "packed"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(manifests, "SPARSE", 1)
        patch.setattr(manifests, "MOST_UNPACKED", 0)
        save(summarise(read_manifest(whole), Results(whole.parent)), packed)
    return whole, packed


@pytest.fixture(scope="module")
def opened(both):
    whole, packed = map(read_summary, both)
    assert whole["is_best"].sum() > 4
    return whole, packed


def test_packing_changes_no_answer_and_no_row(both, opened):
    whole, packed = opened
    xr.testing.assert_identical(packed.drop_vars("own_h"), whole)
    assert plain_answer(packed) == plain_answer(whole)
    assert len({(folder / "runs.csv").read_text() for folder in both}) == 1


@pytest.mark.parametrize(
    "choose",
    [
        lambda values: values.sel(sampler="a", h=7),
        lambda values: values.sel(sampler="c", h=7, dimension=2, precision=1, seed=0),
        lambda values: values.sel(sampler=["d", "tuned"], h=[3, 0.5, 3], seed=1),
        lambda values: values.isel(h=slice(None, None, -2)).isel(h=-1).transpose(),
        lambda values: values.isel(h=xr.DataArray([7, 0, 4, 4, 2], dims="sampler")),
        lambda values: values.isel(h=[]),
        lambda values: pickle.loads(pickle.dumps(values)).squeeze(),
    ],
)
def test_it_is_selected_from_as_any_summary_is(opened, choose):
    whole, packed = (summary[["status", "ess_bulk", "trusted"]] for summary in opened)
    xr.testing.assert_identical(choose(packed), choose(whole))


def test_users_open_it_on_the_usual_axes(both, opened):
    for path in both[1], f"{both[1]}/summary.zarr/":
        xr.testing.assert_identical(open_summary(path)["ess"], opened[0]["ess"])


def test_on_disk_each_sampler_has_only_its_own_step_sizes(both):
    stored = xr.open_zarr(both[1] / "summary.zarr")
    assert dict(stored["h"].sizes) == {"sampler": 5, "h_position": 4}
    cell = stored.sel(sampler="a").set_xindex("h").sel(h=7)
    assert np.array_equal(cell["step"], np.full((1, 2, 2), 7))


def test_only_a_large_grid_that_is_mostly_empty_is_packed():
    assert places_along_h([{at} for at in range(1000)]) == 2
    assert places_along_h([{at} for at in range(70)]) == 70
    assert places_along_h([set(range(100))] * 1000) == 100
    assert places_along_h([set()]) == 1
