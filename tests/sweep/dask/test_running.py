"""A scheduler and workers that were started by Dask's own commands."""

import os
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from sweep.dask import toys

from chainsweep.errors import ClusterError
from chainsweep.sweep.dask.connect import open_pool
from chainsweep.sweep.dask.private import new_key

LOOPBACK = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
WORKER = ["--no-nanny", "--nthreads=3"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@contextmanager
def dask_command(role, key, *arguments, path, **variables):
    tls = [f"--tls-{part}={key}" for part in ("ca-file", "cert", "key")]
    with subprocess.Popen(
        [sys.executable, "-m", f"distributed.cli.dask_{role}", *LOOPBACK, *tls, *arguments],
        env=os.environ | {"PYTHONPATH": str(path), "TMPDIR": str(key.parent)} | variables,
        stderr=subprocess.DEVNULL,
    ) as process:
        try:
            yield
        finally:
            process.kill()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A scheduler that cannot import chainsweep. Gives its address and its folder."""
    folder, port = tmp_path_factory.mktemp("site"), free_port()
    (folder / "key.pem").write_bytes(new_key())
    (folder / "chainsweep.py").write_text("raise ModuleNotFoundError('absent', name='chainsweep')")
    with dask_command("scheduler", folder / "key.pem", f"--port={port}", path=folder):
        toys.until(lambda: answers(port))
        yield f"tls://127.0.0.1:{port}", folder


def answers(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def borrow(site, cluster_from, tmp_path):
    address, folder = site
    files = dict.fromkeys(["tls-ca-file", "tls-cert"], str(folder / "key.pem"))
    return lambda notify=print, **keys: open_pool(
        cluster_from(address=address, **files, **keys), tmp_path / "results", notify=notify
    )


def test_a_scheduler_without_workers_is_reported(borrow):
    notices = []
    with borrow(notices.append, timeout=2) as pool, pytest.raises(ClusterError, match="no workers"):
        list(pool.map(toys.add, 1, [1], [1]))
    assert "Waiting for workers" in notices[0]


@pytest.mark.slow
def test_unusable_workers_are_passed_over_unless_there_are_no_others(
    site, borrow, tmp_path, monkeypatch
):
    (address, folder), said = site, []
    with dask_command("worker", folder / "key.pem", address, *WORKER, path=folder):
        with borrow(timeout=2) as pool:
            pool.client.wait_for_workers(1, timeout=120)
            with pytest.raises(ClusterError, match=r"127\.0\.0\.1.*lacks chainsweep"):
                list(pool.map(toys.add, 1, [1], [1]))
        sound = Path(__file__).parents[2]
        with (
            dask_command("worker", folder / "key.pem", address, *WORKER, path=sound),
            borrow(said.append, timeout=2) as pool,
        ):
            pool.client.wait_for_workers(2, timeout=120)
            found = dict(pool.map(toys.add, 1, range(40), [9] * 40))
            assert found == {item: item + 1 for item in range(40)}
            assert ["lacks chainsweep" in notice for notice in said] == [True]
            assert len(pool.client.nthreads()) == 2
    assert list((tmp_path / "results/.cluster").iterdir()) == []


@pytest.mark.slow
def test_another_version_and_an_unshared_folder_are_named(site, borrow, tmp_path):
    address, folder = site
    faults = {"version": "another version of chainsweep", "results": "cannot see .*absent"}
    sound = Path(__file__).parents[2]
    with dask_command("worker", folder / "key.pem", address, *WORKER, path=sound):
        for field, cause in faults.items():
            with borrow(timeout=2) as pool:
                pool.client.wait_for_workers(1, timeout=120)
                pool.options = pool.options._replace(**{field: str(tmp_path / "absent")})
                with pytest.raises(ClusterError, match=cause):
                    list(pool.map(toys.add, 1, [1], [1]))


@pytest.mark.slow
def test_a_node_is_passed_over_only_if_its_crashed_runs_succeed_on_another(site, borrow):
    def node(name, host):
        arguments = address, "--no-nanny", "--nthreads=1", f"--host={host}"
        return dask_command("worker", folder / "key.pem", *arguments, path=sound, NODE=name)

    (address, folder), sound, said = site, Path(__file__).parents[2], []
    with node("good", "127.0.0.1"), node("bad", "127.0.0.2"), borrow(said.append) as pool:
        toys.until(lambda: len(pool.client.nthreads()) == 2)
        assert "worker died" in dict(pool.map(toys.crash_on, None, ["always"], [9]))[0].cause
        assert said == []
        found = dict(pool.map(toys.crash_on, "bad", range(60), [9] * 60))
        assert found == dict.fromkeys(range(60), "good")
        assert said[0] == "Going on without 127.0.0.2: runs crash there, not elsewhere."
        assert set(dict(pool.map(toys.crash_on, None, range(9), [9] * 9)).values()) == {"good"}


def test_an_address_where_nothing_answers_is_reported(cluster_from, tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        cluster = cluster_from(address=f"127.0.0.1:{deaf.getsockname()[1]}", timeout=1)
        with (
            pytest.raises(ClusterError, match="cannot reach the scheduler"),
            open_pool(cluster, tmp_path, notify=print),
        ):
            pass
