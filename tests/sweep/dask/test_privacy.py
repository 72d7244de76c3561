import asyncio
import os
import re
import socket
import subprocess
import sys
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import psutil
import pytest
from distributed.comm import connect
from sweep.dask import toys

from chainsweep.sweep.dask.config import mutual_tls
from chainsweep.sweep.dask.connect import open_pool
from chainsweep.sweep.dask.private import KEY, new_key, private_folder
from chainsweep.sweep.dask.settings import choose_cluster

RECORDER = """
import os, sys

def record(event, args):
    if event in ("socket.connect", "socket.bind", "socket.sendto", "socket.getaddrinfo"):
        host = args[0] if event == "socket.getaddrinfo" else args[1][0]
        with open({log!r}, "a") as log:
            print(os.getpid(), host, file=log)

sys.addaudithook(record)
"""


def test_only_loopback_is_used_and_only_with_the_key(start_driver, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(RECORDER.format(log=str(tmp_path / "sockets")))
    driver = psutil.Process(start_driver(600, path=[tmp_path]).pid)
    toys.until(lambda: len(list(tmp_path.glob("*.pid"))) == 2)

    (folder,) = tmp_path.glob("tmp/chainsweep-pool-*")
    assert folder.stat().st_mode & 0o777 == 0o700
    assert (folder / KEY).stat().st_mode & 0o777 == 0o600

    # Dask's scheduler and its worker each have an HTTP port too.
    assert [at.ip for at in listening(driver)] == ["127.0.0.1"] * 4

    (address,) = re.findall(r"Scheduler at: +(\S+)", (tmp_path / "results/dask.log").read_text())
    assert identity(address, mutual_tls(folder / KEY), timeout=30)["type"].endswith("Scheduler")
    (tmp_path / "other.pem").write_bytes(new_key())
    stranger = mutual_tls(tmp_path / "other.pem")
    stranger.tls_ca_file = str(folder / KEY)  # so that it is the scheduler that refuses
    with pytest.raises(OSError):
        identity(address, stranger)
    with pytest.raises(OSError):
        identity(address.replace("tls://", "tcp://"), None)
    with pytest.raises(OSError):
        fetch(address.replace("tls://", "http://"))

    records = [line.split() for line in (tmp_path / "sockets").read_text().splitlines()]
    assert len({process for process, _ in records}) >= 2
    assert {host for _, host in records} == {"127.0.0.1"}


def listening(driver):
    return [
        connection.laddr
        for process in (driver, *driver.children(recursive=True))
        if toys.alive(process)
        for connection in process.net_connections()
        if connection.status == psutil.CONN_LISTEN
    ]


def identity(address, security, timeout=1):
    async def ask():
        arguments = security.get_connection_args("client") if security else {}
        comm = await connect(address, timeout=timeout, **arguments)
        try:
            await comm.write({"op": "identity"})
            return await comm.read()
        finally:
            comm.abort()

    return asyncio.run(ask())


def fetch(url):
    with build_opener(ProxyHandler({})).open(url, timeout=30) as page:
        return page.read().decode()


def test_nothing_needs_to_reach_a_worker(tmp_path):
    """As behind a firewall that lets connections go only from the nodes to the driver."""

    def stop_listening(dask_worker):
        for listener in dask_worker.listeners:
            listener.stop()
        for comm in list(dask_worker._comms):
            asyncio.get_running_loop().call_later(0.1, comm.abort)

    with open_pool(choose_cluster(None, 1), tmp_path, notify=print) as pool:
        (worker,) = pool.client.run(stop_listening)
        assert int(worker.rpartition(":")[2]) not in [at.port for at in listening(psutil.Process())]
        assert dict(pool.map(toys.nap, 0.1, range(4), [9] * 4)).keys() == set(range(4))


def test_no_port_serves_a_page(tmp_path):
    before = set(listening(psutil.Process()))
    with open_pool(choose_cluster(None, 1), tmp_path, notify=print):
        ports, not_found = set(listening(psutil.Process())) - before, set()
        for at in ports:
            for page in ("", "health", "status", "metrics", "info/main/workers.html"):
                with pytest.raises(OSError) as refusal:
                    fetch(f"http://127.0.0.1:{at.port}/{page}")
                if isinstance(refusal.value, HTTPError):
                    not_found.add((at, refusal.value.code))
    assert [code for _, code in not_found] == [404, 404]


def test_the_dashboard_is_served_on_loopback_when_asked_for(cluster_from, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    notices = []
    cluster = cluster_from(scheduler="local", workers=1, dashboard=port)
    with open_pool(cluster, tmp_path, notify=notices.append):
        url = notices[0].split()[1]
        assert url.startswith(f"http://127.0.0.1:{port}/")
        assert "<html" in fetch(url)
        bound = {at.ip for at in listening(psutil.Process()) if at.port == port}
        assert bound == {"127.0.0.1"}


def test_stale_keys_are_removed_and_others_kept(tmp_path):
    with subprocess.Popen([sys.executable, "-Sc", ""]) as ended:
        pass
    here = socket.gethostname()
    owners = [f"{ended.pid}@{here}", "1@long-gone", f"{os.getpid()}@{here}", "1@elsewhere"]
    folders = [tmp_path / f"chainsweep-pool-{owner}@x" for owner in owners]
    for folder in folders:
        folder.mkdir()
        (folder / KEY).touch()
    os.utime(folders[1], (0, 0))
    with private_folder(tmp_path) as own:
        assert own.is_dir()
    assert set(tmp_path.iterdir()) == set(folders[2:])
