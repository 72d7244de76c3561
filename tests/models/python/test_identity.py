"""A model's identity follows what decides its draws, and nothing else."""

import decimal
import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from loading import python_model
from support import run_files, write_experiment
from threadpoolctl import threadpool_limits

from chainsweep.errors import ChainError
from chainsweep.experiment.load import load_experiment
from chainsweep.store.results import Results
from chainsweep.store.runs import StoredRun
from chainsweep.sweep.job import Work, ensure_run

MODEL = """
    import os
    import pandas as pd
    parameters = {"mu": {}, "sd": {"lower": 0}}
    table = pd.DataFrame({"y": [1.0, 2.0]})
    table.attrs["limit"] = 3.2
    LIMIT = 4.2
    def unused(): return 1
    def log_density(mu, sd):
        spare = 2 * mu  # a comment
        return -np.sum((table["y"].to_numpy() - mu) ** 2) / sd - sd
    def monitor(mu):
        limits = table.attrs["limit"], globals()["LIMIT"], float(os.environ["LIMIT"])
        return {"beyond": np.array([1.0 * (mu > limit) for limit in limits])}
    def start(rng): return {"mu": rng.normal(0, 7)}
"""


@pytest.fixture
def identity(write, monkeypatch):
    monkeypatch.setenv("LIMIT", "5.2")
    return lambda source, name="t.py": python_model(Path(write(name, source)), {}, None).identity


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("# a comment", "# another\n"),
        ("return 1", "return 2"),
        ("spare = 2 * mu", "other = 3 * mu + len(table)"),
    ],
)
def test_an_edit_that_changes_no_draw_keeps_it_in_any_folder(identity, old, new):
    assert identity(MODEL.replace(old, new), "moved/other.py") == identity(MODEL)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("3.2", "3.6"),
        ("4.2", "4.6"),
        ("2.0]", "2.0000000001]"),
        ('"lower": 0', '"lower": 0, "upper": 1e3'),
        ('"beyond"', '"past"'),
        ("0, 7", "0, 8"),
        ("    def unused", "    def draw(rng): return {'mu': 0, 'sd': 1}\n    def unused"),
    ],
)
def test_an_edit_that_may_change_a_draw_changes_it(identity, old, new):
    assert identity(MODEL.replace(old, new)) != identity(MODEL)


def test_a_threshold_in_the_environment_changes_it(identity, monkeypatch):
    before = identity(MODEL)
    monkeypatch.setenv("LIMIT", "5.6")
    assert identity(MODEL) != before


@pytest.mark.parametrize(
    "source",
    [
        "def log_density(x): return -x[int(x[0] * 0) :][0] ** 2 if x[0] < 1e9 else -{}",
        "def log_density(x): return -x @ x\ndef precision(dimension): return {}",
        # The `except` cannot be traced, so the recording leaves it out.
        "import math\ndef log_density(x):\n try: return -math.sqrt(1e9 - x[0])\n"
        " except ValueError: return -{} * x[int(x[0] * 0) :][0]",
    ],
)
def test_what_no_recording_holds_counts_too(identity, source):
    first, second, again = (identity("dimension = 1\n" + source.format(n)) for n in (1, 2, 1))
    assert first == again != second


THIRD = "from decimal import Decimal\ndimension = 1\ndef third(): return float(Decimal(1) / 3)\n"
UNTRACED = "def log_density(x): return -third() * x[int(x[0] * 0) :][0] ** 2"


@pytest.mark.parametrize(
    "source",
    [
        UNTRACED,
        "def log_density(x): return -x @ x\ndef start(dimension, rng): return [third()]",
        "def log_density(x): return -x @ x\ndef precision(dimension): return third()",
    ],
)
def test_a_librarys_setting_counts_wherever_it_is_made(identity, source):
    found = []
    for digits in 28, 3, 28, 15:  # the last is only another rounding
        with decimal.localcontext(prec=digits):
            found.append(identity(THIRD + source))
    assert found[0] == found[2] == found[3] != found[1]


def test_a_worker_that_lacks_a_librarys_setting_is_refused(write):
    with decimal.localcontext(prec=1):
        parcel = pickle.dumps(python_model(Path(write("t.py", THIRD + UNTRACED)), {}, None))
        assert pickle.loads(parcel).compare([]) is None
    with pytest.raises(ChainError, match="a library's setting"):
        pickle.loads(parcel).compare([])


def test_the_number_of_threads_renames_no_run(tmp_path, write):
    source = """
        X = np.random.default_rng(0).normal(size=(200_000, 2))
        norm = X[:, 0] @ X[:, 0]
        def log_density(x): return -x[0] ** 2 / norm - (X[:, 1] @ X[:, 1]) * x[0] ** 4
    """
    file = write_experiment(tmp_path, target=write("t.py", source), samplers="nuts", dimension=1)
    keys = set()
    for threads in 1, 2:
        with threadpool_limits(threads):
            keys.add(load_experiment(file).grid.setups[0].key)
    assert len(keys) == 1


# A worker is another process, where `getpid` makes the data round otherwise, or differ outright.
WORKER = """
    import os
    def here(value, elsewhere): return value if os.getpid() == {pid} else elsewhere
    centre = here(0.1, np.nextafter(0.1, 1))
    def log_density(x): return -(x[0] - centre) ** 2 - {term}
"""


def run_on_a_worker(tmp_path, write, term, meanwhile=lambda: None):
    """The draws of a run as the driver makes it, and as a worker does that has the same grid."""
    keys = {"samplers": "rwm", "dimension": 1, "h": 1, "seeds": 1, "burn_in": 0, "draws": 100}
    source = WORKER.format(pid=os.getpid(), term=term)
    grid = load_experiment(write_experiment(tmp_path, target=write("t.py", source), **keys)).grid
    parcel = pickle.dumps(Work(grid, results := Results(tmp_path / "results")))

    def draws(work):
        ensure_run(work, (0, 0))
        with StoredRun(results.run_path(grid.run(0, 0).run_id)) as run:
            found = dict(run.entries())
        shutil.rmtree(results.root)
        return {name: content for name, content in found.items() if name.startswith("posterior")}

    on_driver = draws(Work(grid, results))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "getpid", os.getppid)
        load_experiment(tmp_path / "trial.yaml")  # so that the driver's loading is forgotten
        meanwhile()
        return on_driver, draws(pickle.loads(parcel))


@pytest.mark.parametrize("term", ["0", "here(0.3, np.nextafter(0.3, 1)) * x[0] ** 4"])
def test_a_worker_that_rounds_otherwise_gives_the_drivers_bits(tmp_path, write, term):
    on_driver, on_worker = run_on_a_worker(tmp_path, write, term)
    assert on_driver and on_driver == on_worker


def test_a_worker_with_other_data_stores_nothing(tmp_path, write, monkeypatch):
    monkeypatch.setenv("SLOPE", "1")
    term = "float(os.environ['SLOPE']) * x[0]"
    with pytest.raises(ChainError, match=r"t\.py"):
        run_on_a_worker(tmp_path, write, term, lambda: monkeypatch.setenv("SLOPE", "2"))
    assert not run_files(tmp_path / "results")


def test_a_second_model_compiles_the_new_value(write, monkeypatch):
    source = "import os\nC = float(os.environ['C'])\ndef log_density(x): return -(x[0] - C) ** 2"
    for centre in 3, 30:
        monkeypatch.setenv("C", str(centre))
        model = python_model(Path(write("t.py", source)), {}, 1)
        assert model.function().density().log_density(np.zeros(1)) == -(centre**2)
