"""A fit that names no length stops when it has enough, and a cheap one keeps all its draws."""

from pathlib import Path

import numpy as np
import pytest
from support import sweep

import chainsweep
from chainsweep.experiment.grid import build_grid

# A standard normal in x, however many `terms` it sums on the way.
MODEL = """import numpy as np
def log_density(x, terms):
    angles = x[0] + np.arange(terms)
    return -0.5 * x @ x + np.sum(np.sin(angles) ** 2 + np.cos(angles) ** 2) - terms
"""


def keys_for(folder, terms, **more):
    (folder / "model.py").write_text(MODEL)
    target = {"name": str(folder / "model.py"), "terms": terms}
    return {"target": target, "samplers": "nuts", "dimension": 2, **more}


def lengths(keys):
    setup = build_grid(keys, Path()).setups[0]
    return setup.burn_in, setup.draws


def test_only_a_costly_fit_starts_short(tmp_path):
    found = [lengths(keys_for(tmp_path, 4**power)) for power in range(1, 8)]
    assert found[0] == (10_000, 10_000) and found[-1] == (1250, 1250)
    assert found == sorted(found, reverse=True)


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ({"draws": 10_000}, (10_000, 10_000)),
        ({"burn_in": 300}, (300, 10_000)),
        ({"extend": 1}, (10_000, 10_000)),
        ({"budget": {"calls": 50}}, (10_000, 50)),
        ({"record": {"thin": 500}}, (10_000, 10_000)),
        ({"samplers": {"name": "nuts", "draws": 70}}, (10_000, 70)),
        ({"samplers": {"name": "nuts", "length_power": 1}}, (20_000, 20_000)),
        ({"samplers": "mala", "h": "auto"}, (10_000, 10_000)),
    ],
)
def test_a_length_that_is_named_or_presumed_is_kept(tmp_path, more, expected):
    assert lengths(keys_for(tmp_path, 10_000, **more)) == expected


@pytest.mark.slow
@pytest.mark.parametrize(("terms", "draws"), [(1000, 10_000), (50_000, 1250)])
def test_draws_double_while_they_are_cheap_by_either_door(tmp_path, terms, draws):
    keys = keys_for(tmp_path, terms, seeds=2)
    summary = sweep(tmp_path, **keys).squeeze()
    assert summary["trusted"] and summary["draws"] == draws and summary["burn_in"] == 1250
    stored = chainsweep.open_trace(tmp_path / "results/trial")["posterior/x"]
    np.testing.assert_array_equal(chainsweep.sample(keys)["posterior/x"], stored)


@pytest.mark.slow
def test_a_costly_fit_goes_on_until_it_has_enough(tmp_path):
    """Short steps that are never doubled make a random walk, whose ESS is about a twentieth."""
    sampler = {"name": "nuts", "max_depth": 1, "h": 0.5}
    keys = keys_for(tmp_path, 150_000, seeds=2, samplers=sampler)
    summary = sweep(tmp_path, **keys).squeeze()
    assert summary["trusted"] and 1250 < summary["draws"] <= 10_000
    assert 1250 < chainsweep.sample(keys)["posterior"].sizes["draw"] < 10_000
