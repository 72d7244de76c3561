"""The program that a queue's job runs: one Dask worker, with a thread for each core.

It differs from `dask worker` in how it is configured, and in that a job which cannot work says why.
"""

import argparse
import asyncio
import os
import socket
import sys
from pathlib import Path

from chainsweep.sweep.dask import config, forkserver
from chainsweep.sweep.dask.private import KEY, one_line


def parse_options() -> argparse.Namespace:
    """Read the command line that dask-jobqueue writes."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("address", help="the scheduler's")
    parser.add_argument("--folder", type=Path, required=True, help="the pool's private folder")
    parser.add_argument("--log", type=Path, help="a file for a copy of Dask's log")
    parser.add_argument("--name", required=True)
    parser.add_argument("--nworkers", type=int, required=True)
    parser.add_argument("--preload", action="append", default=[])
    parser.add_argument("--death-timeout", type=float, default=60)
    for option in ("interface", "local-directory", "worker-port", "lifetime", "lifetime-stagger"):
        parser.add_argument(f"--{option}")
    return parser.parse_known_args()[0]  # it also writes --nthreads and --memory-limit


async def _serve(options: argparse.Namespace) -> None:
    config.configure(**{"comm.timeouts.connect": f"{options.death_timeout}s"})
    if options.log:
        config.copy_log(options.log)
    try:
        worker = await config.dask_worker(
            options.address,
            name=options.name,
            nthreads=options.nworkers,
            security=config.mutual_tls(options.folder / KEY),
            interface=options.interface,  # if None, that which leads to the scheduler
            port=options.worker_port,
            local_directory=options.local_directory or str(options.folder),
            death_timeout=options.death_timeout,
            lifetime=options.lifetime,
            lifetime_stagger=options.lifetime_stagger,
        )
    except Exception as error:
        print(
            f"cannot reach the driver at {options.address} from {socket.gethostname()}; "
            f"check `interface`, `host` and any firewall: {one_line(error.__cause__ or error)}",
            file=sys.stderr,
        )
        os._exit(1)
    while worker.status.name in ("running", "closing_gracefully"):
        await asyncio.sleep(0.5)
    os._exit(0)  # Dask would wait for the tasks in progress


if __name__ == "__main__":
    given, node = parse_options(), socket.gethostname()
    if not given.folder.is_dir():
        sys.exit(f"{node} cannot see {given.folder}; the results folder must be shared")
    forkserver.start(given.preload)
    asyncio.run(_serve(given))
