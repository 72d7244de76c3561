"""The driver runs in the user's own process, and may borrow the user's own Client."""

import os
import subprocess
import sys

import pytest
from distributed import Client, LocalCluster
from sweep.dask import toys

from chainsweep.errors import InputError
from chainsweep.sweep.dask.config import TRIES
from chainsweep.sweep.dask.connect import open_pool
from chainsweep.sweep.dask.settings import choose_cluster

PRELUDE = """
import asyncio, copy, logging, operator, os, pathlib, signal, sys, threading
from chainsweep.sweep.dask.connect import open_pool
from chainsweep.sweep.dask.settings import choose_cluster

def sweep(workers=1):
    with open_pool(choose_cluster(None, workers), pathlib.Path("results"), notify=print) as pool:
        print(dict(pool.map(operator.add, 1, [1], [1])))
"""
UNGUARDED = """
import dask, distributed

def state():
    loggers = [logging.getLogger(name) for name in ("", "distributed", "tornado")]
    return (
        dict(os.environ), copy.deepcopy(dask.config.config), os.getcwd(),
        [(log.level, [(h, h.filters[:]) for h in log.handlers]) for log in loggers],
        list(map(signal.getsignal, (signal.SIGINT, signal.SIGTERM, signal.SIGCHLD))),
    )

async def notebook():
    sweep()

print("once")
before = state()
aside = threading.Thread(target=sweep)
aside.start()
aside.join()
asyncio.run(notebook())
print(state() == before)
"""


def python(*arguments, cwd):
    done = subprocess.run(
        [sys.executable, *arguments], cwd=cwd, capture_output=True, text=True, timeout=300
    )
    return done.stdout, done.stderr


def test_a_script_runs_once_and_finds_its_process_as_it_left_it(tmp_path):
    (tmp_path / "script.py").write_text(PRELUDE + UNGUARDED)
    said = python("script.py", cwd=tmp_path)
    assert said == ("once\n{0: 2}\n{0: 2}\nTrue\n", "")


def test_no_workers_means_no_dask(tmp_path):
    program = PRELUDE + "sweep(0); print({'dask', 'distributed'} & set(sys.modules))"
    assert python("-c", program, cwd=tmp_path) == ("{0: 2}\nset()\n", "")


def test_the_log_has_every_part_of_dask_and_is_shown_when_verbose(tmp_path):
    said, log = [], tmp_path / "logs/dask.log"
    cluster = choose_cluster(None, 1)
    with open_pool(cluster, tmp_path, notify=said.append, log=log, verbose=True) as pool:
        assert dict(pool.map(toys.misbehave, tmp_path, ["once"], [1])) == {0: "once"}
    assert said == [line.rstrip() for line in log.read_text().splitlines()]
    for words in ("distributed.scheduler", "distributed.worker", "was killed by signal 9"):
        assert words in log.read_text()


def local_cluster(**options):
    loopback = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    return LocalCluster(**loopback, scheduler_kwargs={"dashboard": False}, **options)


def test_a_clients_workers_survive_crashes_and_hangs_and_it_stays_open(tmp_path):
    with local_cluster(n_workers=2, threads_per_worker=2, processes=False) as cluster:
        with Client(cluster, set_as_default=False) as client:
            with open_pool(choose_cluster(client, None), tmp_path, notify=print) as pool:
                found = dict(pool.map(toys.misbehave, tmp_path, ["_exit", 1, "once"], [9] * 3))
                assert ("worker died" in found[0].cause, found[1], found[2]) == (True, 1, "once")
                assert (tmp_path / "_exit").stat().st_size == TRIES
                pool = pool.with_timeout(2)
                found = dict(pool.map(toys.hang, tmp_path, ["gil", 1, 2], [9] * 3))
                assert ("no progress" in found[0].cause, found[1], found[2]) == (True, 1, 2)
            assert client.submit(abs, -1).result() == 1
            assert len(client.nthreads()) == 2
            with pytest.raises(InputError, match="leave out `workers`"):
                choose_cluster(client, 2)
        with pytest.raises(InputError, match="must be open"):
            choose_cluster(client, None)
        with pytest.raises(InputError, match=r"expected a file or a distributed\.Client"):
            choose_cluster(cluster, None)


@pytest.mark.slow
def test_an_adaptive_cluster_grows(tmp_path):
    """Its workers have nannies, and the runs' costs are far too low."""
    before, seen = dict(os.environ), set()  # the nannies change it
    try:
        with (
            local_cluster(n_workers=1, threads_per_worker=1) as cluster,
            Client(cluster, set_as_default=False) as client,
            open_pool(choose_cluster(client, None), tmp_path, notify=print) as pool,
        ):
            cluster.adapt(minimum=1, maximum=3)
            for _, worker in pool.map(toys.nap_on_dask_worker, 0.2, range(2000), [1e-3] * 2000):
                seen.add(worker)
                if len(seen) == 3:
                    break
    finally:
        os.environ.clear()
        os.environ.update(before)
    assert len(seen) == 3
