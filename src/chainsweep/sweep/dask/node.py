"""The program that a queue's job runs: Dask's nannies, one for each core.

It differs from `dask worker` in that the workers are forked with their imports done, and that
a job which cannot work says why.
"""

import argparse
import asyncio
import multiprocessing
import signal
import sys
from pathlib import Path

from chainsweep.sweep.dask import config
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
    for option in ("nthreads", "memory-limit"):
        parser.add_argument(f"--{option}", help="ignored")
    return parser.parse_args()


async def _serve(options: argparse.Namespace) -> None:
    config.configure(**{"comm.timeouts.connect": f"{options.death_timeout}s"})
    from distributed.utils import parse_ports

    if options.log:
        config.copy_log(options.log)
    # Wait for the fork server, so that slow imports do not count against `death_timeout`.
    await asyncio.to_thread(multiprocessing.Process().start)
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, config.leave, 0)
    ports = parse_ports(options.worker_port)  # nannies take those that the workers can spare
    nannies = [
        config.nanny(options.preload, options.log)(
            options.address,
            name=f"{options.name}-{number}",
            nthreads=1,
            security=config.mutual_tls(options.folder / KEY),
            interface=options.interface,  # if None, that which leads to the scheduler
            worker_port=options.worker_port,
            port=[*ports[options.nworkers :], 0],
            local_directory=options.local_directory or str(options.folder),
            death_timeout=options.death_timeout,
            lifetime=options.lifetime,
            lifetime_stagger=options.lifetime_stagger,
            memory_limit=0,  # Dask would pause a large run's worker for good
        )
        for number in range(options.nworkers)
    ]
    try:
        await asyncio.gather(*nannies)
    except Exception as error:
        cause = one_line(error.__cause__ or error)
        if isinstance(error, TimeoutError) or "Timed out" in cause:
            cause = (
                f"cannot reach the driver at {options.address}; "
                "check `interface` or `host`, and any firewall"
            )
        print(f"the workers cannot start: {cause}", file=sys.stderr)
        config.leave(1)
    endings = [asyncio.create_task(nanny.finished()) for nanny in nannies]
    await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
    config.leave(0)


if __name__ == "__main__":
    given = parse_options()
    if not given.folder.is_dir():
        sys.exit(f"this node cannot see {given.folder}; the results folder must be shared")
    config.start_forkserver(given.preload)
    asyncio.run(_serve(given))
