"""A chain that is stopped again and again ends with the bits of one that never was."""

import itertools
import math
import shutil
from contextlib import suppress

import numpy as np
import pytest
from support import SMALL, stored, sweep

from chainsweep.mcmc.chain import runner
from chainsweep.store import runs
from chainsweep.store.checkpoints import Checkpoints, save_arrays
from chainsweep.sweep import job

pytestmark = pytest.mark.slow

ONE = SMALL | {"h": 0.5, "seeds": 1, "burn_in": 300, "draws": 1003}


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(runs, "PIECE_ENTRIES", 150)
    monkeypatch.setattr(runs, "CHUNK_ENTRIES", 100)


@pytest.fixture
def resumed(tmp_path, monkeypatch):
    """Stop a sweep at every second checkpoint, calling `between` each time."""

    def save_and_stop(checkpoints, position, parts):
        save(checkpoints, position, parts)
        if next(saves) % 2:
            raise KeyboardInterrupt

    def run(keys, between=lambda life, folder: None):
        sweep(tmp_path, **keys)
        expected = stored(tmp_path / "results")
        shutil.rmtree(tmp_path / "results")
        monkeypatch.setattr(runner, "FIRST_SECONDS", 0)
        monkeypatch.setattr(job, "CHECKPOINT_SECONDS", 0)
        monkeypatch.setattr(job, "CHECKPOINT_SHARE", math.inf)
        monkeypatch.setattr(Checkpoints, "save", save_and_stop)
        for life in range(5000):
            with suppress(KeyboardInterrupt):
                sweep(tmp_path, **keys)
                break
            between(life, *(tmp_path / "results/partial").iterdir())
        assert life > 5
        assert len(expected) == 1
        assert stored(tmp_path / "results") == expected
        assert list((tmp_path / "results/partial").iterdir()) == []

    save, saves = Checkpoints.save, itertools.count()
    return run


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"record": {"thin": 7, "functions": "norm2"}},
        {"burn_in": 0, "draws": 1000, "record": {"thin": 2}},
        {"h": "auto"},
        {"samplers": {"name": "rwm", "preconditioned": "auto"}, "h": "auto"},
        {"coupling": {"lag": 400}},
        {"draws": None, "budget": {"calls": 2400}, "record": {"thin": 8}},
        {"draws": None, "budget": {"calls": 9000}, "samplers": "nuts"},
        {"coupling": {}},
        {"coupling": {"kind": "gcrn", "max_steps": 900}},
        {"samplers": "hmc", "h": "auto"},
        {"target": "inverse_problem", "samplers": "ei_mala", "dimension": 20},
        {"target": "lasso", "samplers": "mixture_gibbs"},
        {"target": "lasso", "samplers": "gibbs"},
    ],
    ids=str,
)
def test_a_resumed_chain_has_the_same_bits(resumed, keys):
    resumed({key: value for key, value in (ONE | keys).items() if value is not None})


@pytest.mark.parametrize(
    "harm",
    [
        lambda folder: (folder / "state.npz").write_bytes(b"PK"),
        lambda folder: save_arrays(folder / "state.npz", {"position": 9, "0": np.ones(9)}),
        lambda folder: (folder / "draws-0.npz").write_bytes(b""),
        lambda folder: (folder / "draws-0.npz").unlink(),
    ],
    ids=["state", "another release's state", "piece", "lost piece"],
)
def test_a_damaged_checkpoint_costs_only_time(resumed, harm):
    resumed(ONE, lambda life, folder: life == 8 and harm(folder))
