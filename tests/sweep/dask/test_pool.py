import os
import signal

import numpy as np
import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sweep.dask import toys

from chainsweep.errors import ClusterError, DiskFullError
from chainsweep.sweep.dask.calls import ItemFailure
from chainsweep.sweep.dask.config import TRIES
from chainsweep.sweep.dask.connect import open_pool
from chainsweep.sweep.dask.pool import BATCH_SECONDS, MOST_ITEMS, batches
from chainsweep.sweep.dask.settings import choose_cluster


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    results, cluster = tmp_path_factory.mktemp("results"), choose_cluster(None, 8)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPENBLAS_NUM_THREADS", "8")
        patch.setenv("NUMBA_NUM_THREADS", "8")
        with open_pool(cluster, results, preload=["wave"], most_workers=2, notify=print) as pool:
            yield pool


def outcomes(pool, work, shared, items, cost=0.0, progress=None):
    pairs = list(pool.map(work, shared, items, np.full(len(items), cost), progress))
    assert sorted(index for index, _ in pairs) == list(range(len(items)))
    return {items[index]: outcome for index, outcome in pairs}


@settings(derandomize=True, database=None, deadline=None, max_examples=50)
@given(st.lists(st.floats(1e-6, 3), max_size=60), st.integers(1, 20), st.integers(1, 40))
def test_batches_hold_each_item_once_longest_first_and_reach_every_worker(costs, copies, workers):
    costs = np.array(costs * copies)
    groups = batches(range(len(costs)), costs, workers)
    order = [index for group in groups for index in group]
    assert order == np.argsort(-costs, kind="stable").tolist()
    assert len(groups) >= min(workers, len(costs))
    for group in groups:
        assert len(group) <= MOST_ITEMS
        assert len(group) == 1 or costs[group].sum() <= BATCH_SECONDS[1] + 1e-9


def test_every_item_comes_back_once(pool):
    assert outcomes(pool, toys.add, 5, range(5000)) == {i: i + 5 for i in range(5000)}
    assert outcomes(pool, toys.add, 5, []) == {}


def test_underestimated_items_are_shared_between_the_workers(pool):
    workers = set(outcomes(pool, toys.nap, 0.1, range(16), cost=1e-4).values())
    assert len(workers) == 2
    assert os.getpid() not in workers


def test_overestimated_items_come_to_share_batches(pool, monkeypatch):
    def counting(function, calls, **options):
        tasks.extend(calls)
        return submit(function, calls, **options)

    tasks, submit = [], pool.client.map
    monkeypatch.setattr(pool.client, "map", counting)
    assert outcomes(pool, toys.add, 5, range(1000), cost=1e4) == {i: i + 5 for i in range(1000)}
    assert len(tasks) < 500


@pytest.mark.slow
def test_a_batch_that_overruns_hands_back_its_other_items(pool):
    found = outcomes(pool, toys.nap_if_first, 3.1, range(8))
    assert sorted(found) == list(range(8))


def test_workers_have_one_thread_and_only_the_imports_asked_for(pool):
    assert outcomes(pool, toys.loaded, ["wave", "pandas", "scipy.stats", "bokeh"], [0]) == {
        0: ["wave"]
    }
    blas, numba = outcomes(pool, toys.threads, None, [0])[0]
    assert set(blas) == {1}
    assert numba == "1"


def test_an_exception_fails_its_item_alone_and_at_once(pool, tmp_path):
    found = outcomes(pool, toys.misbehave, tmp_path, ["raise", 1, "ours", "exit", "unpicklable", 2])
    assert (found[1], found[2]) == (1, 2)
    assert found["raise"].cause == "ValueError: two lines"
    assert "in misbehave" in found["raise"].details
    assert found["ours"].cause == "the density is NaN"
    assert found["exit"].cause == "SystemExit: 3"
    assert "cannot pickle" in found["unpicklable"].cause
    assert {file.stat().st_size for file in tmp_path.iterdir()} == {1}


def test_only_items_that_keep_killing_workers_fail(pool, tmp_path):
    items = [*range(10), "_exit", "once", "segfault", "orphan", *range(10, 20)]
    found = outcomes(pool, toys.misbehave, tmp_path, items)
    failed = {item for item in items if found[item] != item}
    assert failed == {"_exit", "segfault", "orphan"}
    for item in failed:
        assert "worker died" in found[item].cause
        assert TRIES <= (tmp_path / item).stat().st_size <= TRIES + 1


def test_retries_go_on_only_while_the_checkpoint_advances(pool, tmp_path):
    def progress(item):
        return (tmp_path / item).stat().st_size if item == "long" else 1

    found = outcomes(pool, toys.misbehave, tmp_path, ["long", "_exit"], 9, progress)
    assert found["long"] == "long"
    assert isinstance(found["_exit"], ItemFailure)
    assert (tmp_path / "_exit").stat().st_size == 2 * TRIES


def test_shared_data_is_loaded_once_by_each_worker_and_its_replacement(pool, tmp_path):
    found = outcomes(pool, toys.use_counted, toys.Counted(tmp_path), [*range(9), "long"], cost=9)
    assert {found[item] for item in range(9)} == {20_000_000}
    loads = [file.stat().st_size for file in tmp_path.glob("*.loads")]
    assert len(loads) >= TRIES
    assert set(loads) == {1}


def test_a_full_disk_ends_the_map_but_not_the_pool(pool, tmp_path):
    with pytest.raises(DiskFullError, match="no room"):
        outcomes(pool, toys.misbehave, tmp_path, [1, "disk", 2])
    assert outcomes(pool, toys.add, 1, [1]) == {1: 2}


@pytest.mark.parametrize(
    ("shared", "cause"),
    [(toys.Unloadable(int, "x"), "invalid literal"), (toys.Unloadable(os._exit, 1), "keep dying")],
)
def test_shared_data_that_cannot_be_loaded_is_an_error(pool, shared, cause):
    with pytest.raises(ClusterError, match=cause):
        outcomes(pool, toys.add, shared, range(1000))


def orphans(pool, folder):
    outcomes(pool, toys.misbehave, folder, ["orphan"])
    found = [psutil.Process(int(file.stem)) for file in folder.glob("*.orphan")]
    assert len(found) == TRIES
    return found


def test_the_workers_parent_is_replaced_too_and_leaves_nothing(pool, tmp_path):
    left, worker = orphans(pool, tmp_path), outcomes(pool, toys.nap, 0, [0])[0]
    for process in [parent := psutil.Process(worker).parent(), *parent.children()]:
        process.kill()
    assert outcomes(pool, toys.add, 1, [1, 2]) == {1: 2, 2: 3}
    toys.until(lambda: not any(map(toys.alive, left)), 30)


@pytest.mark.slow
def test_what_a_crashed_worker_forked_ends_with_the_pool(tmp_path):
    with open_pool(choose_cluster(None, 1), tmp_path, notify=print) as pool:
        left = orphans(pool, tmp_path)
    toys.until(lambda: not any(map(toys.alive, left)), 30)


@pytest.mark.slow
def test_holding_the_gil_is_not_taken_for_death(start_driver, monkeypatch, tmp_path):
    monkeypatch.setenv("DASK_DISTRIBUTED__SCHEDULER__WORKER_TTL", "1s")
    driver = start_driver(7)  # Dask waits ten heartbeats at least, which take 5 s
    assert driver.communicate(timeout=120) == ("[(0, 7), (1, 7)]\n[]\n", "")
    assert len(list(tmp_path.glob("*.pid"))) == 2


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_nothing_outlives_the_driver(start_driver, tmp_path, number):
    driver = start_driver(600)
    toys.until(lambda: len(list(tmp_path.glob("*.pid"))) == 2)
    family = psutil.Process(driver.pid).children(recursive=True)
    assert len(family) == 4  # the host, its fork server, and two workers
    os.killpg(driver.pid, number)
    assert driver.communicate(timeout=60) == ("", "")
    toys.until(lambda: not any(map(toys.alive, family)))
    assert [*(tmp_path / "tmp").iterdir(), *(tmp_path / "cwd").iterdir()] == []


@pytest.mark.slow
def test_workers_that_cannot_start_say_why(tmp_path):
    with (
        pytest.raises(ClusterError, match="No module named 'absent'"),
        open_pool(choose_cluster(None, 1), tmp_path, preload=["absent"], notify=print) as pool,
    ):
        outcomes(pool, toys.add, 1, [1])


@pytest.mark.slow
def test_the_death_of_the_host_is_an_error_and_ends_its_workers(start_driver, tmp_path):
    driver = start_driver(600)
    toys.until(lambda: len(list(tmp_path.glob("*.pid"))) == 2)
    host, *others = psutil.Process(driver.pid).children(recursive=True)
    host.kill()
    assert "ClusterError: lost the connection" in driver.communicate(timeout=60)[1]
    toys.until(lambda: not any(map(toys.alive, others)))
