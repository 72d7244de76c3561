"""Runs that hang: in Python, in compiled code, and in C code that holds the GIL."""

import sys

import pytest
from support import SMALL, Quiet, write_experiment
from sweep.dask import toys

from chainsweep.errors import InputError
from chainsweep.experiment.load import load_experiment
from chainsweep.pipeline.stages import choose_cells
from chainsweep.store.results import Results
from chainsweep.sweep import vetting
from chainsweep.sweep.dask.connect import open_pool
from chainsweep.sweep.dask.settings import choose_cluster
from chainsweep.sweep.driver import run_sweep
from chainsweep.sweep.plan import Plan
from chainsweep.sweep.workers import Workers
from chainsweep.usercode.calling import hangs


def mapped(pool, folder, items):
    """The costs put them all in a few batches, so that some wait behind those that hang."""
    for index, outcome in pool.map(toys.hang, folder, items, [1e-6] * len(items)):
        yield items[index], outcome


@pytest.mark.parametrize(("workers", "hung"), [(2, ["gil", "compiled", "python"]), (0, ["python"])])
@pytest.mark.slow
def test_a_timeout_fails_the_hung_alone_and_once(tmp_path, workers, hung):
    said, items = [], [*range(5), *hung, "beating", "compiling", *range(5, 20)]
    with open_pool(choose_cluster(None, workers), tmp_path, notify=said.append) as pool:
        found = list(mapped(pool.with_timeout(2), tmp_path, items))
    assert len(found) == len(items)
    for item, outcome in found:
        assert "no progress for 2 s" in outcome.cause if item in hung else outcome == item
        assert (tmp_path / str(item)).stat().st_size == 1
    assert {message.split()[0] for message in said} == set(hung)


@pytest.mark.slow
def test_without_a_timeout_a_hung_run_is_named_and_waited_for(tmp_path, monkeypatch):
    (tmp_path / "impatient.py").write_text(f"import {hangs.__name__} as h; h.STALL_SECONDS = 1")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("DASK_DISTRIBUTED__WORKER__PRELOAD", "['impatient']")
    said, found = [], {}

    def notify(message):
        said.append(message)
        if len(said) == 2:
            (tmp_path / "gate").touch()

    items = ["gil", "python", *range(10)]
    with open_pool(choose_cluster(None, 2), tmp_path, notify=notify) as pool:
        for index, outcome in pool.map(toys.hang, tmp_path, items, [9] * 12):
            found[items[index]] = outcome
            if len(found) == 11:
                break
    assert found == {item: item for item in items[1:]}
    warning = "has made no progress for 1 s. Set `timeout` in the experiment to make it fail."
    assert sorted(said) == [f"gil {warning}", f"python {warning}"]


def test_a_pause_in_the_debugger_is_no_stall_and_quitting_it_ends_the_sweep(tmp_path):
    import bdb

    class Debugger(bdb.Bdb):
        def user_line(self, frame):
            toys.nap(0.6, None)
            self.set_continue() if frame.f_locals["item"] == 0 else self.set_quit()

    def work(_, item):
        Debugger().set_trace()
        item += 0
        return item

    tracer = sys.gettrace()
    with open_pool(choose_cluster(None, 0), tmp_path, notify=pytest.fail) as pool:
        outcomes = pool.with_timeout(0.3).map(work, None, [0, 1], [1, 1])
        assert next(outcomes) == (0, 0)
        with pytest.raises(KeyboardInterrupt):
            next(outcomes)
    sys.settrace(tracer)


ENDLESS = """
def log_density(x, endless):
    while endless and x[int(x[0] * 0) :][0] > 1:  # such a slice leaves it to Numba
        endless = endless * 3 % 7
    return -0.5 * (x * x).sum()
"""


@pytest.mark.slow
def test_a_compiled_density_that_never_returns_fails_by_name(tmp_path, monkeypatch):
    (tmp_path / "endless.py").write_text(ENDLESS)
    keys = SMALL | {"target": {"name": "endless.py", "endless": [0, 1]}, "h": 1, "start": 0}
    monkeypatch.setattr(vetting, "SILENT_SECONDS", 5)  # the check before the sweep hangs too
    experiment = load_experiment(write_experiment(tmp_path, **keys, timeout="5s"))
    plan, display = Plan(experiment, Results(tmp_path / "results")), Quiet()
    with Workers(choose_cluster(None, 2)) as workers:
        run_sweep(plan, workers, display, choose_cells)
    sound, endless = plan.manifest["cells"]
    assert sound["across"]
    assert set(plan.manifest["failures"]) == set(endless["runs"])
    assert "endless=1, h=1.0, seed=1 has timed out" in "".join(display.said)


def test_the_timeout_is_read_and_renames_no_run(tmp_path):
    def read(**keys):
        experiment = load_experiment(write_experiment(tmp_path, **SMALL, **keys))
        return experiment.timeout, experiment.grid.run(0, 0).run_id

    _, name = read()
    for written, seconds in (None, None), ("10m", 600), (90, 90), ("1.5 h", 5400), (2.5, 3):
        assert read(timeout=written) == (seconds, name)
    for bad in 0, -5, "soon", "10ms", True, [1], "1:30":
        with pytest.raises(InputError, match=r"trial\.yaml: timeout: "):
            read(timeout=bad)
