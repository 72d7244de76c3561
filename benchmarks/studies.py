"""Simulation studies of eight schools: beside simuk, and at 100,000 replicates."""

import json
import runpy
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import numpy as np
import psutil

import chainsweep
from chainsweep.diagnostics import calibration

EXAMPLE = Path(__file__).parents[1] / "config/examples/hierarchy.py"
EQUAL_CHAINS = {"samplers": "nuts", "seeds": 1, "burn_in": 1000, "draws": 1000}
PEERS_FITS = 20
PYMC = """
import numpy as np
import pymc as pm

with pm.Model() as model:
    mu, tau = pm.Normal("mu", 0, 5), pm.HalfNormal("tau", 5)
    theta = mu + tau * pm.Normal("z", shape=8)
    pm.Normal("y", theta, np.array([15.0, 10, 16, 11, 9, 11, 10, 18]), observed=np.zeros(8))
"""


def peers_seconds(file, sampler):
    """CPU seconds a fit. Its start and a first fit, which compiles, are not counted."""
    import simuk

    model = runpy.run_path(file)["model"]
    options = {"draws": 1000, "tune": 1000, "chains": 1, "nuts_sampler": sampler}
    for count in 1, PEERS_FITS:
        began = sum(psutil.Process().cpu_times()[:4])
        simuk.SBC(model, num_simulations=count, sample_kwargs=options, seed=count).run_simulations()
    return (sum(psutil.Process().cpu_times()[:4]) - began) / PEERS_FITS


def command(folder, name, keys):
    """The CPU seconds of `chainsweep run`, its wall time, and its largest process in MB.

    Workers are not the command's own children, so all its processes are watched.
    """
    (folder / f"{name}.yaml").write_text(json.dumps(keys))
    arguments = [sys.executable, "-m", "chainsweep", "run", f"{name}.yaml", f"--results={name}"]
    began, seconds, peak = time.perf_counter(), {}, 0
    run = psutil.Popen(arguments, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while run.poll() is None:
        with suppress(psutil.Error):
            for process in run, *run.children(recursive=True):
                seconds[process.pid] = sum(process.cpu_times()[:2])
                peak = max(peak, process.memory_info().rss)
        time.sleep(0.1)
    assert run.returncode == 0
    return sum(seconds.values()), time.perf_counter() - began, peak / 1e6


def false_alarms(summary, size):
    """The share of the studies into which a large one divides that are called miscalibrated."""
    ranks = np.c_[summary.calibration_rank.squeeze(), summary.log_likelihood_rank.squeeze()]
    critical = calibration.critical_gamma(calibration.FALSE_ALARMS / ranks.shape[1], size)
    parts = ranks.reshape(-1, size, ranks.shape[1])
    return np.mean([min(map(calibration.gamma, part.T)) <= critical for part in parts]), len(parts)


def measure():
    with tempfile.TemporaryDirectory() as name:
        (file := (folder := Path(name)) / "schools.py").write_text(PYMC)
        theirs = min(peers_seconds(file, sampler) for sampler in ("pymc", "nutpie"))
        equal = EQUAL_CHAINS | {"target": "schools.py", "extend": 0}
        command(folder, "warm", equal | {"replicates": 2})
        rows = [(f"simuk {version('simuk')}, with its faster sampler", f"{theirs:.2f} CPU s a fit")]
        for count in 1000, 10_000:
            cpu, wall, _ = command(folder, f"pymc{count}", equal | {"replicates": count})
            result = f"{theirs * count / cpu:.0f}× simuk: {cpu:.0f} CPU s, in {wall:.0f} s"
            rows.append((f"{count:,} fits of the same PyMC model, from command to report", result))
        target = {"name": str(EXAMPLE), "tau_scale": 5}
        cpu, wall, _ = command(
            folder, "usual", {"target": target, "samplers": "nuts", "replicates": 1000}
        )
        rows.append(
            (
                "1,000 fits in NumPy, with the default four chains",
                f"{cpu:.0f} CPU s, in {wall:.0f} s",
            )
        )
        for count in 10_000, 100_000:
            _, wall, peak = command(
                folder, f"n{count}", EQUAL_CHAINS | {"target": target, "replicates": count}
            )
            files = sum(path.is_file() for path in (folder / f"n{count}").rglob("*"))
            result = f"{wall:.0f} s, {files} files, {peak:.0f} MB in the largest process"
            rows.append((f"{count:,} fits in NumPy, of one chain", result))
        summary = chainsweep.open_summary(folder / "n100000/n100000")
    shares = (false_alarms(summary, size) for size in (100, 1000))
    found = " and ".join(f"{share:.1%} of {count:,}" for share, count in shares)
    rows.append(("called miscalibrated, when split into studies of 100 and of 1,000", found))
    return [*rows, ("the p-value of all 100,000", f"{summary.calibration_p.item():.2f}")]
