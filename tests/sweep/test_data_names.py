"""A run's name follows the data of users' code, however they are read."""

import pickle
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import run_files, sweep_file, write_experiment

import chainsweep
from chainsweep.errors import ChainError
from chainsweep.experiment.load import load_experiment
from chainsweep.mcmc import user_part as part
from chainsweep.store.results import Results
from chainsweep.sweep.job import Work, ensure_run
from chainsweep.sweep.plan import Plan
from chainsweep.usercode.loading import loader
from chainsweep.usercode.loading.fingerprint import TIGHT, close, sketch

HEAD = """
import os, sqlite3, sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
import numpy as np
HERE = Path(__file__).parent
def variable(): return float(os.environ["CENTRE"])
def table():
    connection = sqlite3.connect("centre.db")
    value = connection.execute("select value from centre").fetchone()[0]
    connection.close()
    return value
def threaded():
    with ThreadPoolExecutor() as pool:
        return float(pool.submit((HERE / "centre.txt").read_text).result())
"""
# The import keeps these from being compiled, which would only take time.
DENSITY = "\ndef log_density(x):\n import math\n return -0.5 * (x[0] - ({})) ** 2\n"
MONITOR = DENSITY.format(0) + "def monitor(x): return x[0] + variable()"
SAMPLER = "\ndef propose(x, h, target, rng):\n import math\n return x + ({}) * rng.normal(), 0.0\n"
SHORT = {"dimension": 1, "h": 4, "seeds": 1, "burn_in": 0, "draws": 100, "start": 0}


class Study:
    def __init__(self, folder, monkeypatch):
        self.folder, self.monkeypatch = folder, monkeypatch
        folder.mkdir()
        self.set(3)

    def set(self, value):
        self.monkeypatch.setenv("CENTRE", repr(value))
        (self.folder / "centre.txt").write_text(repr(value))
        with closing(sqlite3.connect(self.folder / "centre.db")) as database, database:
            database.execute("drop table if exists centre")
            database.execute("create table centre as select ? as value", [value])

    def write(self, source):
        (self.folder / "mine.py").write_text(HEAD + source)
        is_sampler = "def propose" in source
        parts = ("gaussian", "mine.py") if is_sampler else ("mine.py", "rwm")
        write_experiment(self.folder, target=parts[0], samplers=parts[1], **SHORT)

    def plan(self):
        return Plan(load_experiment(self.folder / "trial.yaml"), Results(self.folder / "results"))

    def to_do(self):
        before = sorted(self.folder.rglob("*"))
        count = self.plan().refresh().census().to_do
        assert sorted(self.folder.rglob("*")) == before
        return count

    def run(self):
        summary = sweep_file(self.folder / "trial.yaml", self.folder / "results")
        assert summary.status.item() == "ok", summary.error.item()


@pytest.fixture
def study(tmp_path, monkeypatch):
    return Study(tmp_path / "study", monkeypatch)


@pytest.mark.parametrize(
    "source",
    [
        "C = variable()" + DENSITY.format("C"),
        "C = np.array([table()])" + DENSITY.format("C[0] * (x[0] > 1e6)"),  # no chain sees this
        "import pandas\nC = pandas.DataFrame({'c': [threaded()]})" + DENSITY.format("0 * len(C)"),
        DENSITY.format("table()"),
        DENSITY.format("threaded()"),
        DENSITY.format("1 if abs(x[0]) < 0.8 else variable()"),  # only a stored state shows it
        MONITOR,
        "C = table()" + SAMPLER.format("C"),
        SAMPLER.format("variable()"),
    ],
)
@pytest.mark.slow
def test_other_data_give_other_names_and_the_old_data_the_old_names(study, source):
    study.write(source)
    study.run()
    assert study.to_do() == 0
    study.set(3.001)
    assert study.to_do() == 1
    study.run()
    assert study.to_do() == 0
    study.set(3)
    assert study.to_do() == 0
    assert len(run_files(study.folder / "results")) == 2


def test_moving_or_other_last_bits_rerun_nothing(study, monkeypatch):
    study.write(
        "C = np.full(9, variable())" + DENSITY.format("C[0] + 0 * threaded() * len(sys.argv)")
    )
    study.run()
    study.folder = shutil.move(study.folder, study.folder.with_name("moved"))
    monkeypatch.setattr("sys.argv", ["another", "command"])
    study.set(3 + 1e-14)
    assert study.to_do() == 0
    study.set(3 + 1e-8)  # as the inverse of an ill-conditioned matrix may differ
    assert study.to_do() == 1
    monkeypatch.setattr(part, "arithmetic", lambda: np.array(0.0))
    assert study.to_do() == 0


@pytest.mark.parametrize(
    "source", ["C = variable()" + DENSITY.format("C"), SAMPLER.format("table()")]
)
def test_a_worker_with_other_data_stores_nothing(study, source):
    study.write(source)
    plan = study.plan()
    parcel = pickle.dumps(Work(plan.experiment.grid, plan.results))
    study.set(4)
    loader._latest.clear()
    with pytest.raises(ChainError, match=r"mine\.py holds or gives other values"):
        ensure_run(pickle.loads(parcel), (0, 0))
    assert not list(study.folder.glob("results/*/*"))


def test_a_name_that_omits_the_data_is_kept_while_they_give_the_stored_lp(study, monkeypatch):
    study.write("C = variable()" + DENSITY.format("C"))
    with monkeypatch.context() as patch:  # which names runs as format 1 did
        patch.setattr("chainsweep.sweep.data_names._has_runs", lambda *_: True)
        study.run()
    shutil.rmtree(study.folder / "results/problems")
    assert study.to_do() == 0
    study.set(4)
    assert study.to_do() == 1


def test_a_second_call_compiles_the_new_value(study):
    study.write("C = variable()\ndef log_density(x): return -(x[0] - C) ** 2")
    for centre in 3, 30:
        study.set(centre)
        keys = {"dimension": 1, "h": 1, "burn_in": 500, "draws": 500}
        tree = chainsweep.sample(target=str(study.folder / "mine.py"), sampler="rwm", **keys)
        assert tree.attrs["compiled"]
        assert np.allclose(tree.sample_stats.lp, -((tree.posterior.x[..., 0] - centre) ** 2))


@given(st.integers(2, 40_000), st.integers(-12, 12), st.integers(0, 2**32))
def test_a_sketch_forgives_rounding_but_no_edit(size, power, seed):
    rng = np.random.default_rng(seed)
    data = rng.uniform(1, 2, size) * 10.0**power
    edited, swapped, (i, j) = data.copy(), data.copy(), rng.choice(size, 2, replace=False)
    edited[i] *= 1 + 1e-5
    swapped[[i, j]] = data[[j, i]]
    assert close(sketch([data]), sketch([data * (1 + 1e-14 * rng.standard_normal(size))]), TIGHT)
    for other in edited, swapped, data[None], np.where(data == data[i], np.nan, data):
        assert not close(sketch([data]), sketch([other]), TIGHT)
