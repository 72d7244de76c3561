"""A longer run goes on from a shorter one, and ends with the bits of one long run."""

import shutil

import pytest
from support import SMALL, run_files, stored, sweep

from chainsweep.mcmc.chain.chain import Chain
from chainsweep.store import runs
from chainsweep.sweep import storing

ONE = {key: value for key, value in SMALL.items() if key != "draws"} | {"h": 0.5, "seeds": 1}
NAMED = """
parameters = {"mu": {"shape": 2}, "sigma": {"lower": 0}}
def log_density(mu, sigma):
    return -(mu @ mu) / 2 - sigma
"""
OWN = """
def propose(x, h, target, rng):
    return x + h**0.5 * rng.standard_normal(len(x)), 0.0
"""


@pytest.fixture
def steps(monkeypatch):
    """The steps that chains have really taken."""

    def counting(chain, block, room):
        before, written = chain.time, run(chain, block, room)
        taken.append(chain.time - before)
        return written

    run, taken = Chain._run, []
    monkeypatch.setattr(Chain, "_run", counting)
    monkeypatch.setattr(storing, "LEAST_SECONDS", 0)
    monkeypatch.setattr(runs, "PIECE_ENTRIES", 5000)
    return taken


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("keys", "lengths"),
    [
        ({}, [500, 501, 2001, 23_456]),
        ({"record": {"thin": 7, "coordinates": 1, "functions": "norm2"}}, [4099, 9000]),
        ({"dimension": 700, "h": 0.005}, [900, 5000]),
        ({"budget": True}, [1500, 4001, 9000]),
        slow({"samplers": "nuts", "h": "auto", "budget": True}, [9000, 50_000]),
        slow({"target": "inverse_problem", "samplers": "ei_mala", "dimension": 30}, [700, 9000]),
        slow({"target": "named.py", "samplers": "own.py"}, [700, 5000]),
        slow({"coupling": {"lag": 400}}, [500, 1000]),
    ],
    ids=str,
)
def test_a_longer_run_takes_only_the_steps_that_it_lacks(tmp_path, steps, keys, lengths):
    def run(length):
        own = {"budget": {"calls": length}} if "budget" in keys else {"draws": length}
        summary = sweep(tmp_path, **ONE | keys | own)
        return f"{summary['run_id'].item()}.zarr.zip", summary["draws_made"].item()

    (tmp_path / "named.py").write_text(NAMED)
    (tmp_path / "own.py").write_text(OWN)
    _, before = run(lengths[0])
    for length in lengths[1:]:
        steps.clear()
        name, draws = run(length)
        assert sum(steps) == draws - before
        before = draws
    continued = stored(tmp_path / "results")[name]
    shutil.rmtree(tmp_path / "results")
    run(lengths[-1])
    assert stored(tmp_path / "results") == {name: continued}


def test_a_damaged_shorter_run_is_passed_over(tmp_path, steps):
    sweep(tmp_path, **ONE, draws=500)
    (file,) = run_files(tmp_path / "results")
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)
    steps.clear()
    assert sweep(tmp_path, **ONE, draws=800)["status"].item() == "ok"
    assert sum(steps) == 1000
