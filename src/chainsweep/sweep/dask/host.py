"""The program that holds Dask's cluster, for as long as the driver keeps its standard input open.

Were the cluster in the driver's own process, it would change the user's Dask configuration and
logging, and after `kill -9` nothing would cancel its jobs. Standard input is a socket, on which
the host replies with the scheduler's "address", and then any "notice" or "error".
"""

import asyncio
import logging
import os
import shutil
import signal
from contextlib import AsyncExitStack, suppress
from importlib.util import find_spec
from multiprocessing.connection import Connection
from typing import Any

from chainsweep.errors import ChainsweepError
from chainsweep.sweep.dask import config, forkserver
from chainsweep.sweep.dask.private import KEY, one_line

DASHBOARD_ROUTES = ["distributed.http.scheduler.info", "distributed.http.statics"]


def _say(kind: str, text: str) -> None:
    with suppress(OSError):  # the driver may have gone
        driver.send((kind, text))


async def _start(asked: config.HostOptions, stack: AsyncExitStack) -> None:
    folder = str(asked.folder)
    options: dict[str, Any] = {"local_directory": folder, **config.NO_PAGE}
    config.configure(**{"scheduler.http.routes": DASHBOARD_ROUTES * bool(asked.dashboard)})
    if asked.dashboard:
        options |= {"dashboard": True, "dashboard_address": f"127.0.0.1:{asked.dashboard}"}
    tls = {"security": config.mutual_tls(asked.folder / KEY), "protocol": "tls://"}
    if asked.queue:
        from chainsweep.sweep.dask.fleet import queue_cluster

        cluster = await queue_cluster(asked, _say, options, tls)
        stack.push_async_callback(cluster.close)
        scheduler = cluster.scheduler
    else:
        local = tls | {"host": "127.0.0.1", "port": 0}
        scheduler = await config.scheduler_class()(**options, **local)
        scheduler.worker_ttl = float("inf")  # this machine may sleep
        await config.dask_worker(
            scheduler.address, nthreads=asked.workers, local_directory=folder, **local
        )
    if asked.dashboard:
        page = "status" if find_spec("bokeh") else "info/main/workers.html (charts need bokeh)"
        _say("notice", f"Dashboard: http://127.0.0.1:{scheduler.http_server.port}/{page}")
    _say("address", scheduler.address)


async def _serve(asked: config.HostOptions) -> None:
    over, loop = asyncio.Event(), asyncio.get_running_loop()
    loop.run_in_executor(None, driver.poll, None).add_done_callback(lambda _: over.set())
    loop.add_signal_handler(signal.SIGTERM, over.set)
    try:
        async with AsyncExitStack() as stack:
            await _start(asked, stack)
            await over.wait()
    except Exception as error:
        logging.getLogger("distributed").exception("The cluster failed")
        doing = "listen for workers" if asked.queue else "start the workers"
        cause = f"cannot {doing}: {one_line(error.__cause__ or error)}"
        _say("error", str(error) if isinstance(error, ChainsweepError) else cause)
        await over.wait()
    finally:
        shutil.rmtree(asked.folder, ignore_errors=True)
        os._exit(0)  # Dask would wait for the tasks in progress


if __name__ == "__main__":
    driver = Connection(0)
    request = driver.recv()
    # It would log a traceback for each connection that closes with a cancelled job.
    logging.getLogger("distributed.batched").setLevel(logging.WARNING)
    if not request.queue:
        forkserver.start(request.preload)  # it imports while this process does
    asyncio.run(_serve(request))
