"""What differs between the driver's machine and the nodes, though the results are the same."""

import shutil
from types import SimpleNamespace

import pytest
from support import SMALL, Quiet, write_experiment

from chainsweep.experiment.load import load_experiment
from chainsweep.pipeline.stages import choose_cells
from chainsweep.store.results import Results
from chainsweep.sweep import driver, workers
from chainsweep.sweep.dask import tasks
from chainsweep.sweep.dask.connect import open_pool
from chainsweep.sweep.dask.settings import Running, choose_cluster
from chainsweep.sweep.plan import Plan


def test_a_wheel_and_a_checkout_of_the_same_source_are_one_version(tmp_path, monkeypatch):
    checkout = tasks.source_hash.__wrapped__()
    wheel = shutil.copytree(tasks.PACKAGE, tmp_path / "chainsweep")
    (wheel / "bundle/config").mkdir(parents=True)
    (wheel / "bundle/config/example.py").write_text("x = 1")
    monkeypatch.setattr(tasks, "PACKAGE", wheel)
    assert tasks.source_hash.__wrapped__() == checkout
    (wheel / "errors.py").write_text("x = 1")
    assert tasks.source_hash.__wrapped__() != checkout


@pytest.mark.parametrize("forgetful", ["driver", "worker"])
def test_a_machine_that_remembers_a_run_as_absent_is_given_a_minute(
    tmp_path, monkeypatch, forgetful
):
    """The workers are this process, behind a stand-in for NFS's memory of missing files."""
    plan = Plan(load_experiment(write_experiment(tmp_path, **SMALL)), Results(tmp_path / "results"))
    pauses, stamp, compare = [], plan.results.stamp, driver.across_seeds

    def late(function):
        return lambda *arguments: function(*arguments) if sum(pauses) >= 60 else None

    def here(_, *arguments, **options):
        return open_pool(choose_cluster(None, 0), *arguments, **options)

    monkeypatch.setattr(driver, "time", SimpleNamespace(sleep=pauses.append))
    monkeypatch.setattr(workers, "open_pool", here)
    if forgetful == "worker":
        monkeypatch.setattr(driver, "across_seeds", late(compare))
    else:
        work = driver.Work
        monkeypatch.setattr(driver, "Work", lambda grid, _: work(grid, Results(plan.results.root)))
        monkeypatch.setattr(plan.results, "stamp", late(stamp))
    elsewhere = Running(address="tcp://127.0.0.1:1")  # never opened, since `here` stands in
    driver.run_sweep(plan, workers.Workers(elsewhere), Quiet(), choose_cells)
    assert 60 <= sum(pauses) <= 70
    assert plan.refresh().manifest["finished"]
    assert all(cell["across"] for cell in plan.manifest["cells"])
