"""The program that holds Dask's cluster, for as long as the driver keeps its standard input open.

Were the cluster in the driver's own process, its workers would run the user's script again,
its nannies would change the user's environment, and after `kill -9` none would cancel its jobs.
"""

import asyncio
import logging
import os
import pickle
import signal
import sys
from contextlib import AsyncExitStack, suppress
from importlib.util import find_spec
from typing import Any

from chainsweep.errors import ChainsweepError
from chainsweep.sweep.dask import config
from chainsweep.sweep.dask.config import HostOptions
from chainsweep.sweep.dask.private import KEY, one_line

DASHBOARD_ROUTES = ["distributed.http.scheduler.info", "distributed.http.statics"]


async def _start(request: HostOptions, stack: AsyncExitStack) -> Any:
    options: dict[str, Any] = {"local_directory": str(request.folder), **config.NO_PAGE}
    config.configure(**{"scheduler.http.routes": DASHBOARD_ROUTES * bool(request.dashboard)})
    if request.dashboard:
        options |= {"dashboard": True, "dashboard_address": f"127.0.0.1:{request.dashboard}"}
    common = {"security": config.mutual_tls(request.folder / KEY), "protocol": "tls://"}
    common |= {"asynchronous": True, "silence_logs": False}
    if request.queue:
        from chainsweep.sweep.dask.fleet import queue_cluster

        cluster = await queue_cluster(request, options, common)
        stack.push_async_callback(cluster.close)
    else:
        from distributed import LocalCluster

        cluster = await LocalCluster(
            n_workers=request.workers,
            threads_per_worker=1,
            host="127.0.0.1",
            processes=True,
            worker_class=config.nanny(request.preload),
            memory_limit=0,  # Dask would pause a large run's worker for good
            local_directory=str(request.folder),
            scheduler_kwargs=options,
            **common,
        )
    if request.dashboard:
        page = "status" if find_spec("bokeh") else "info/main/workers.html (charts need bokeh)"
        port = cluster.scheduler.http_server.port
        request.news.write("notice", f"Dashboard: http://127.0.0.1:{port}/{page}")
    request.news.write("address", cluster.scheduler_address)
    return cluster


async def _replace_nannies(cluster: Any) -> None:
    """A nanny gives up if its worker dies while starting, and LocalCluster starts no other."""
    for tries_left in 2, 1, 0:
        for name, nanny in list(cluster.workers.items()):
            if nanny.status.name in ("closed", "failed"):
                del cluster.workers[name]
        try:
            await cluster  # starts those that are missing
            return
        except Exception:
            if not tries_left:
                raise


async def _serve(request: HostOptions) -> None:
    over, loop = asyncio.Event(), asyncio.get_running_loop()
    reading = loop.run_in_executor(None, os.read, sys.stdin.fileno(), 1)
    reading.add_done_callback(lambda _: over.set())
    loop.add_signal_handler(signal.SIGTERM, over.set)
    try:
        async with AsyncExitStack() as stack:
            cluster = await _start(request, stack)
            while not over.is_set():
                if not request.queue:
                    await _replace_nannies(cluster)
                with suppress(TimeoutError):
                    await asyncio.wait_for(over.wait(), 1)
    except Exception as error:
        logging.getLogger("distributed").exception("The cluster failed")
        doing = "listen for workers" if request.queue else "start the workers"
        cause = f"cannot {doing}: {one_line(error.__cause__ or error)}"
        with suppress(ChainsweepError):
            request.news.write("error", str(error) if isinstance(error, ChainsweepError) else cause)
        await over.wait()
    finally:
        os.killpg(0, signal.SIGTERM)  # reaches what users' code has started, too
        config.leave(0, request.folder)


if __name__ == "__main__":
    asked = pickle.load(sys.stdin.buffer)
    # It would log a traceback for each connection that closes with a cancelled job.
    logging.getLogger("distributed.batched").setLevel(logging.WARNING)
    if not asked.queue:
        config.start_forkserver(asked.preload)  # it imports while this process does
    asyncio.run(_serve(asked))
