"""Wall time from command to report, beside the BlackJAX, ArviZ and Zarr script that it replaces."""

import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from statistics import median

import peer

GRID = {
    "target": "gaussian",
    "samplers": [
        {"name": "rwm", "h": [1.5, 3, 6, 12], "h_power": -1},
        {"name": "mala", "h": [0.7, 1.4, 2.8, 4], "h_power": -1 / 3},
    ],
    "dimension": [1000, 100, 10],
    "seeds": 8,
    "start": "stationary",
    "burn_in": 0,
    "draws": 100_000,
    "record": {"coordinates": list(range(peer.RECORDED))},
}
LONG = {
    "target": "gaussian",
    "samplers": "mala",
    "dimension": 1000,
    "h": 0.27,
    "seeds": 56,
    "draws": 1_000_000,
    "record": {"thin": 100},
}


def script(entry, dimension, folder):
    """One compilation for all the steps and seeds; no hit times, R-hat or report."""
    import arviz
    import numpy as np
    import xarray as xr

    jax = peer.double_precision_jax()

    @jax.jit
    def chain(seed, h):
        here, there = jax.random.split(jax.random.key(seed))
        kernel = peer.algorithm(entry["name"], peer.gaussian, h)
        return peer.scan(kernel, there, jax.random.normal(here, (dimension,)), GRID["draws"])

    for h in entry["h"]:
        for seed in range(GRID["seeds"]):
            x, lp, _ = (
                np.asarray(part)[None] for part in chain(seed, h * dimension ** entry["h_power"])
            )
            trace = xr.Dataset({"x": (["chain", "draw", "i"], x), "lp": (["chain", "draw"], lp)})
            trace.to_zarr(folder / f"{entry['name']} {dimension} {h} {seed}", consolidated=False)
            arviz.ess(trace)
            arviz.ess(trace[["x"]], method="tail")
            arviz.mcse(trace[["x"]])


def time_script(folder):
    began = time.perf_counter()
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        jobs = [
            pool.submit(script, entry, d, folder)
            for d in GRID["dimension"]
            for entry in GRID["samplers"]
        ]
        for job in jobs:
            job.result()
    return time.perf_counter() - began


def time_command(folder, results, keys, workers=2):
    (folder / "sweep.yaml").write_text(json.dumps(keys))
    command = [sys.executable, "-m", "chainsweep", "run", "sweep.yaml", "--results", results]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / "compiled")}
    began = time.perf_counter()
    subprocess.run(
        [*command, f"--workers={workers}"],
        cwd=folder,
        env=environment,
        check=True,
        capture_output=True,
    )
    return time.perf_counter() - began


def measure():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        theirs = time_script(folder)
        cold = time_command(folder, "cold", GRID)
        warm = median(time_command(folder, results, GRID) for results in ("a", "b", "c"))
        idle = time_command(folder, "c", GRID)
        one, two = (time_command(folder, f"long{workers}", LONG, workers) for workers in (1, 2))
    return [
        (
            "192 runs of 100,000 draws, two workers",
            f"{theirs / warm:.1f}× the script: {warm:.1f} s against {theirs:.0f} s",
        ),
        ("the same with a cold compile cache", f"{theirs / cold:.1f}× the script: {cold:.1f} s"),
        ("the same command again, with nothing to do", f"{idle:.1f} s"),
        ("two workers on a long sweep", f"{one / two:.2f}× one: {two:.0f} s against {one:.0f} s"),
    ]


if __name__ == "__main__":
    for label, result in measure():
        print(f"{label}: {result}")
